"""Check a slice of the built-in store."""

from typing import Any

from chatpurge.aws import metrics
from chatpurge.core.clock import Deadline
from chatpurge.purge.repair import scheduled_check
from functions import wiring

# Of every five minutes, which bounds what a check takes from the table.
_SECONDS = 60


def handler(event: Any, context: Any) -> None:
    found = scheduled_check.run_slice(wiring.stores(), wiring.settings(), Deadline(_SECONDS))
    metrics.publish(wiring.stores(), {"CheckRuns": 1, "CheckFound": int(found)})
