"""Run the next part of the scheduled check of the built-in store, and of the migrations."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from chatpurge.aws import metrics
from chatpurge.aws.stores import Stores
from chatpurge.core.clock import Deadline
from chatpurge.ledger import claims_backfill
from chatpurge.purge.repair import entries_backfill, scheduled_check
from functions import wiring

# The function runs every five minutes. Giving each job one minute limits the load on the chats table.
_SECONDS = 60


@wiring.with_deadline(3 * _SECONDS)
def handler(event: Any, context: Any) -> None:
    stores = wiring.stores()

    def migrate(advance: Callable[[Stores, Deadline], None]) -> None:
        advance(stores, wiring.deadline().at_most(_SECONDS))

    # The migrations run afterwards, the claims first, even if an earlier job fails.
    with ExitStack() as afterwards:
        afterwards.callback(migrate, entries_backfill.advance)
        afterwards.callback(migrate, claims_backfill.advance)
        found = scheduled_check.run_slice(stores, wiring.settings(), wiring.deadline().at_most(_SECONDS))
        metrics.publish(stores, {"CheckRuns": 1, "CheckFound": int(found)})
