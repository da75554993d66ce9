"""DynamoDB's TTL, which really deletes rows here: on time in some worlds, and days late in others."""

import heapq
from unittest import mock

from tests.simulation.product import clock

_TABLES = ("ledger", "audit")


class TimeToLive:
    def __init__(self, world, rng, lapsed):
        """`lapsed(table, row)` is called for each row that has been deleted."""
        self._world, self._rng, self._lapsed = world, rng, lapsed
        self.most_days_late = 0
        self._due = []

    def note(self, change):
        expires_at = change.after.get("expires_at") if change.store in _TABLES and change.after else None
        if expires_at is not None and expires_at != (change.before or {}).get("expires_at"):
            # Rows that expire together are not deleted together, nor in any order.
            delay = self.most_days_late and self._rng.randrange(self.most_days_late * clock.DAY)
            heapq.heappush(
                self._due, (expires_at * clock.SECOND + delay, change.store, change.key, expires_at)
            )

    def deletes_an_outcome_by(self, instant):
        return any(at <= instant and key[0].startswith("OUTCOME#") for at, _, key, _ in self._due)

    def delete_what_is_due(self):
        dynamodb, now = self._world.dynamodb, clock.now()
        while self._due and self._due[0][0] <= now:
            _, table, key, expires_at = heapq.heappop(self._due)
            item = dynamodb.tables[table].get(key)
            if item is not None and item.row.get("expires_at") == expires_at:
                # It is no part of the product's call that may be under way.
                with mock.patch.object(self._world, "observe", _ignore):
                    named = {name: item[name] for name in ("pk", "sk")}
                    self._world.send(dynamodb.delete_item, {"TableName": table, "Key": named})
                self._lapsed(table, item.row)


def _ignore(changes):
    pass
