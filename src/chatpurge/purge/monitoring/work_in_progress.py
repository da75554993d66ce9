"""For `run --wait`: is any work still moving? It is asked often, so it stops at the first that is."""

import heapq
from collections.abc import Iterator
from itertools import chain, islice

from boto3.dynamodb.conditions import Attr

from chatpurge.aws.dynamo import Row
from chatpurge.aws.parallel import each
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_index, key_of
from chatpurge.core import clock, keys
from chatpurge.core.clock import Deadline
from chatpurge.ledger import lane_use

# Of all lanes together.
_PAGE = 1600
_READ_AT_ONCE = 25


def next_moving(stores: Stores, begun_by: int, deadline: Deadline) -> Row | None:
    """The purge due soonest, of those begun by this time that wait only for time.

    Later ones are left out, or a wait on a busy deployment would never end.
    """
    config = stores.config
    one_purge = (config.cooldown_seconds + config.second_pass_seconds) * clock.SECOND

    lanes = lane_use.names(stores)
    limit = max(_READ_AT_ONCE, _PAGE // len(lanes))

    def lane(name: str) -> Iterator[Row]:
        # A large parent counts its members less often, so it can be due later than any of them.
        due = in_index(keys.DUE, name, up_to=clock.now() + one_purge + clock.HOUR)
        rows = stores.ledger.rows(due, index=keys.DUE, where=Attr("waiting_on").not_exists(), limit=limit)
        # The first page now, so that the lanes are read side by side.
        return chain(list(islice(rows, 1)), rows)

    def counts(row: Row) -> bool:
        if "due_at" not in row or "waiting_on" in row:
            return False
        if "grace_ends_at" in row:
            # Nobody waits out a grace period of days.
            return bool(row["grace_ends_at"] <= begun_by + one_purge)
        return bool(row.get("hidden_at", 0) <= begun_by)

    candidates = heapq.merge(*each(lane, lanes, stores.threads), key=lambda row: row["due_at"])
    while batch := list(islice(candidates, _READ_AT_ONCE)):
        if moving := list(filter(counts, stores.ledger.get_many(map(key_of, batch)).values())):
            return min(moving, key=lambda row: (row["due_at"], row[keys.SORT]))
        if deadline.passed:
            # Not knowing must not pass for having finished.
            return batch[-1]
    return None
