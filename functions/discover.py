"""Look for the copies that AWS itself makes."""

from typing import Any

from chatpurge.aws import metrics
from chatpurge.core.clock import Deadline
from chatpurge.retention.discovery import looking
from functions import wiring

# Leaves a page the time to finish within the timeout of 5 minutes.
_SECONDS = 4 * 60


def _alarm(copies: int) -> None:
    metrics.publish(wiring.stores(), {"NewCopiesWithoutEnd": copies})


def handler(event: Any, context: Any) -> None:
    connect = looking.clients_of(wiring.stores().clients.session)
    looking.look(wiring.pipeline(), connect, _alarm, Deadline(_SECONDS))
    metrics.publish(wiring.stores(), {"DiscoverRuns": 1})
