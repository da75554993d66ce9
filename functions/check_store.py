"""Run the next part of the scheduled check of the built-in store."""

from typing import Any

from chatpurge.aws import metrics
from chatpurge.purge.repair import scheduled_check
from functions import wiring

# The function runs every five minutes. Stopping after one minute limits the load on the chats table.
_SECONDS = 60


@wiring.with_deadline(_SECONDS)
def handler(event: Any, context: Any) -> None:
    found = scheduled_check.run_slice(wiring.stores(), wiring.settings(), wiring.deadline())
    metrics.publish(wiring.stores(), {"CheckRuns": 1, "CheckFound": int(found)})
