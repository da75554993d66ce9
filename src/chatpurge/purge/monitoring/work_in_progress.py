"""Tells `--wait` whether any purge is still moving. It is asked often, so it stops at the first one."""

import heapq
from collections.abc import Iterator
from itertools import chain, islice

from boto3.dynamodb.conditions import Attr

from chatpurge.aws.dynamo import Row
from chatpurge.aws.parallel import each
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_index, key_of
from chatpurge.core import clock, keys, rules
from chatpurge.core.clock import Deadline
from chatpurge.ledger import lane_use
from chatpurge.purge.repair import retrying

# The size of one page of all lanes together.
_PAGE = 1600
_READ_AT_ONCE = 25


def next_moving(stores: Stores, begun_by: int, deadline: Deadline) -> Row | None:
    """The purge that is due soonest, of those that wait only for time or for the retry that was asked for.

    Purges that began after `begun_by` are left out, or a wait on a busy deployment would never end.
    """
    config = stores.config
    one_purge = (config.cooldown_seconds + config.second_pass_seconds) * clock.SECOND

    lanes = lane_use.names(stores)
    limit = max(_READ_AT_ONCE, _PAGE // len(lanes))

    # A retry makes a purge due by this time, so a failing purge that is due later is not being retried.
    retries_due_by = clock.now() + rules.poll_interval(config)
    may_move = Attr("waiting_on").not_exists() | Attr("waiting_on").is_in(list(retrying.FAILURES))

    def lane(name: str) -> Iterator[Row]:
        # A large request, folder or account is checked less often, so it can be due later than all its
        # members.
        due = in_index(keys.DUE, name, up_to=clock.now() + one_purge + clock.HOUR)
        listed = stores.ledger.rows(due, index=keys.DUE, where=may_move, limit=limit)
        rows = (row for row in listed if "waiting_on" not in row or row["due_at"] <= retries_due_by)
        # The first page is read here, so that the lanes are read side by side.
        return chain(list(islice(rows, 1)), rows)

    def counts(row: Row) -> bool:
        if "due_at" not in row or ("waiting_on" in row and not retrying.awaits_its_retry(row)):
            return False
        if "grace_ends_at" in row:
            # `--wait` must not wait through an offboarding's grace period, which lasts for days.
            return bool(row["grace_ends_at"] <= begun_by + one_purge)
        return bool(row.get("hidden_at", 0) <= begun_by)

    candidates = heapq.merge(*each(lane, lanes, stores.threads), key=lambda row: row["due_at"])
    while batch := list(islice(candidates, _READ_AT_ONCE)):
        if moving := list(filter(counts, stores.ledger.get_many(map(key_of, batch)).values())):
            return min(moving, key=lambda row: (row["due_at"], row[keys.SORT]))
        if deadline.passed:
            # Time ran out, so the caller must not conclude that all has finished.
            return batch[-1]
    return None
