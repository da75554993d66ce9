"""Start the lanes that have work, and report what is overdue."""

from typing import Any

from chatpurge.aws import metrics
from chatpurge.ledger import coverage
from chatpurge.purge.erasing import lanes
from chatpurge.purge.monitoring import status
from chatpurge.purge.progress import store_health
from chatpurge.retention import former_tables
from functions import wiring


@wiring.with_deadline()
def handler(event: Any, context: Any) -> None:
    stores = wiring.stores()
    try:
        wiring.start_lanes(scheduled=True)
        # This records a change of settings within a minute of the deploy, even if no other function runs.
        pipeline = wiring.pipeline()
        pipeline.terms.refresh()
        unproven = sum(one.alarms for one in store_health.problems(pipeline))
        metrics.publish(stores, {"DispatchRuns": 1, "UnprovenStores": unproven})
        lanes.look_for_strays(stores)
        coverage.maintain(stores, wiring.deadline().at_most(15))
        former_tables.look(pipeline)
    finally:
        metrics.publish(stores, {"Overdue": len(status.overdue(stores))})
