"""Reads the purges that are failing or overdue."""

import heapq
from collections.abc import Sequence
from datetime import datetime
from itertools import islice
from typing import NamedTuple, get_args

from pydantic import BaseModel, Field

from chatpurge.aws.dynamo import Row
from chatpurge.aws.parallel import each
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_index, key_of
from chatpurge.core import clock, keys, rules
from chatpurge.core.keys import Index
from chatpurge.core.model import Hold, WaitingOn
from chatpurge.ledger import holds, lane_use, records
from chatpurge.purge.repair import retrying

# A list of overdue purges stops after this many of each lane or reason, and after this many in all.
_LISTED, LISTED_IN_ALL = 100, 1100
# Of the purges that wait on an error, or on a provider, this many of the oldest and of the newest are read.
_FAILING_AT_EACH_END = 1000


class Overdue(BaseModel):
    account_id: str
    kind: str
    id: str
    state: str
    waiting_on: str | None
    store: str | None
    error: str | None
    attempts: int
    owed_since: datetime
    next_attempt: datetime
    request_id: str | None = Field(None, description="The request that began this purge, if one did.")
    folder_id: str | None = None
    retried_at: datetime | None = Field(None, description="When an operator last asked for a retry.")
    being_retried: bool = Field(False, description="The eraser has not tried it since `retried_at`.")


class Found(NamedTuple):
    # The oldest first.
    purges: list[Overdue]
    # False if there may be more than were read.
    complete: bool


def overdue_before(stores: Stores) -> int:
    return clock.now() - stores.config.overdue_seconds * clock.SECOND


def overdue(stores: Stores, lanes: Sequence[str] = ()) -> Found:
    """The oldest purges that are more than `overdue_seconds` late, whether or not the eraser has tried."""
    listings = [(keys.DUE, lane) for lane in lanes or lane_use.awake(stores)]
    listings += [(keys.WAITING, why) for why in get_args(WaitingOn) if why != "hold"]
    late, limit = overdue_before(stores), max(10, min(_LISTED, LISTED_IN_ALL // len(listings)))

    def candidates(listing: tuple[Index, str]) -> list[tuple[int, keys.Key]]:
        index, partition = listing
        page = stores.ledger.page(in_index(index, partition, up_to=late), index=index, limit=limit)
        return [(row[index.sort], key_of(row)) for row in page.rows]

    lists = each(candidates, listings, stores.threads)
    oldest = [key for _, key in islice(heapq.merge(*lists), LISTED_IN_ALL)]
    complete = len(oldest) < LISTED_IN_ALL and all(len(one) < limit for one in lists)
    return Found(_read(stores, oldest, late), complete)


def failing(stores: Stores) -> Found:
    """The purges that wait on an error or a provider, overdue or not."""
    wanted, complete = [], True
    for reason in retrying.FAILURES:
        waiting = in_index(keys.WAITING, reason)
        oldest = stores.ledger.page(waiting, index=keys.WAITING, limit=_FAILING_AT_EACH_END)
        found = set(map(key_of, oldest.rows))
        if oldest.cursor is not None:
            # Reading the newest too keeps a long outage from hiding a failure that has just begun.
            newest = stores.ledger.page(
                waiting, index=keys.WAITING, limit=_FAILING_AT_EACH_END, backwards=True
            )
            complete &= newest.cursor is None or not found.isdisjoint(map(key_of, newest.rows))
            found.update(map(key_of, newest.rows))
        wanted += sorted(found)
    # The index lags, so it can still list a purge that has since succeeded.
    purges = [one for one in _read(stores, wanted, clock.now()) if one.waiting_on in retrying.FAILURES]
    return Found(purges, complete)


def _read(stores: Stores, wanted: Sequence[keys.Key], owed_by: int) -> list[Overdue]:
    rows = stores.ledger.get_many(wanted)
    in_force = holds.in_force(stores) if rows else []
    found = (
        _describe(row)
        for row in rows.values()
        if "due_at" in row and _owed_at(row) <= owed_by and not _is_held(row, in_force)
    )
    return sorted(found, key=lambda one: one.owed_since)


def _owed_at(row: Row) -> int:
    # The time that a purge spends under a hold does not make it late.
    counts_from_first_try = row.get("waiting_on") != "hold" and "owed_at" in row
    return int(row["owed_at" if counts_from_first_try else "due_at"])


def _describe(row: Row) -> Overdue:
    """Reads the row and not a parsed record, so that a record of a later release is shown too."""
    kind, encoded_id, _ = row[keys.SORT].split("#", 2)
    account = keys.decode(row[keys.PARTITION].split("#")[1])
    return Overdue(
        account_id=account,
        kind=kind,
        id=account if kind == "account" else keys.decode(encoded_id),
        state=str(row.get("state")),
        waiting_on=row.get("waiting_on"),
        store=row.get("error_store"),
        error=row.get("error"),
        attempts=row.get("attempts", 0),
        owed_since=clock.to_datetime(_owed_at(row)),
        next_attempt=clock.to_datetime(int(row["due_at"])),
        request_id=row.get("request_id"),
        folder_id=row.get("folder_id"),
        retried_at=clock.optional_datetime(int(row.get("retried_at", 0)) or None),
        being_retried=retrying.awaits_its_retry(row),
    )


def _is_held(row: Row, in_force: list[Hold]) -> bool:
    try:
        record = records.parse(row)
    except records.UnknownVersion:
        return False
    if record.progress is not None and (
        record.progress.phase != "counting" or record.progress.not_understood
    ):
        # It still has members to hide. A hold does not stop hiding, so it does not excuse being late.
        return False
    # A folder, an account or a request can wait for a hold on one of its members.
    inside = record.waiting_on == "hold" and any(hold.account == record.account for hold in in_force)
    return inside or rules.is_held(record, in_force)
