"""Look for the copies of chats that AWS itself makes, such as backups, replicas and logs."""

from typing import Any

from chatpurge.aws import metrics
from chatpurge.retention.discovery import looking
from functions import wiring


def _alarm(copies: int) -> None:
    metrics.publish(wiring.stores(), {"NewCopiesWithoutEnd": copies})


@wiring.with_deadline()
def handler(event: Any, context: Any) -> None:
    connect = looking.clients_of(wiring.stores().clients.session)
    looking.look(wiring.pipeline(), connect, _alarm, wiring.deadline())
    metrics.publish(wiring.stores(), {"DiscoverRuns": 1})
