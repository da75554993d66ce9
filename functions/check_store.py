"""Run the next part of the scheduled check of the built-in store, and of the backfill of user entries."""

from typing import Any

from chatpurge.aws import metrics
from chatpurge.purge.repair import entries_backfill, scheduled_check
from functions import wiring

# The function runs every five minutes. Giving each job one minute limits the load on the chats table.
_SECONDS = 60


@wiring.with_deadline(2 * _SECONDS)
def handler(event: Any, context: Any) -> None:
    stores = wiring.stores()
    try:
        found = scheduled_check.run_slice(stores, wiring.settings(), wiring.deadline().at_most(_SECONDS))
        metrics.publish(stores, {"CheckRuns": 1, "CheckFound": int(found)})
    finally:
        entries_backfill.advance(stores, wiring.deadline().at_most(_SECONDS))
