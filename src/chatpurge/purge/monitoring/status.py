"""What the pipeline is doing, and what is late."""

import heapq
from collections.abc import Sequence
from datetime import datetime
from itertools import islice
from typing import get_args

from boto3.dynamodb.conditions import Attr, ConditionBase
from pydantic import BaseModel, Field

from chatpurge.aws.dynamo import Row
from chatpurge.aws.parallel import each
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_index, key_of
from chatpurge.core import clock, keys, rules
from chatpurge.core.keys import Index
from chatpurge.core.model import Hold, WaitingOn
from chatpurge.deployment.context import Pipeline
from chatpurge.ledger import holds, lane_use, records
from chatpurge.purge.progress import store_health
from chatpurge.purge.progress.store_health import StoreProblem
from chatpurge.purge.repair import scheduled_check
from chatpurge.purge.repair.check import Finding
from chatpurge.purge.triggers import sweep

# Counts stop after this many pages of 1 MB.
_COUNTED_PAGES = 3
# Lists stop after this many records of each lane or reason, and after this many in all.
_LISTED, _LISTED_IN_ALL = 100, 1100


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


class Sweep(BaseModel):
    source: str
    running: bool
    finished_at: datetime | None
    errors: int


class ScheduledCheck(BaseModel):
    every_days: int
    running: bool
    finished_at: datetime | None
    found: dict[str, int] = Field(description="By the last one: rows, objects and copies, by problem.")
    found_so_far: dict[str, int] = Field(description="By the one that is running.")
    examples: list[Finding] = Field(description="The first few. Their counts may be partial.")


class Scheduled(BaseModel):
    account_id: str
    grace_ends_at: datetime


class Status(BaseModel):
    deployment: str
    paused: bool
    holds: int
    working: int = Field(description="Records that will move without anybody's help.")
    waiting: dict[WaitingOn, int]
    scheduled: list[Scheduled] = Field(description="Offboardings that can still be cancelled.")
    sweeps: list[Sweep]
    check: ScheduledCheck | None = Field(None, description="Null if `check_days` is 0 and no check has run.")
    overdue: list[Overdue] = Field(description="The oldest, and not all if there are many.")
    failing: list[Overdue] = Field(description="Waiting on an error or a provider, and not overdue yet.")
    stores: list[StoreProblem] = Field([], description="Stores where a purge may finish and leave data.")


def _count(
    stores: Stores, index: Index, partition: str, most_pages: int, where: ConditionBase | None = None
) -> int:
    pages = stores.ledger.pages(in_index(index, partition), index=index, where=where, count_only=True)
    return sum(page.count for page in islice(pages, most_pages))


def status(pipeline: Pipeline) -> Status:
    stores = pipeline.stores
    pipeline.terms.refresh()
    # Before the records: once a sweep has finished, all that it hid is there to be counted.
    rounds = {name: sweep.read_round(stores, name) for name in pipeline.sources}
    moving = Attr("waiting_on").not_exists()
    lanes = lane_use.names(stores)
    pages = lane_use.pages_for_each(len(lanes))
    counts = each(lambda lane: _count(stores, keys.DUE, lane, pages, moving), lanes, stores.threads)
    scheduled = _scheduled(stores)
    return Status(
        deployment=stores.config.name,
        paused=holds.is_paused(stores),
        holds=len({hold.id for hold in holds.in_force(stores)}),
        working=max(0, sum(counts) - len(scheduled)),
        scheduled=scheduled,
        waiting={why: _count(stores, keys.WAITING, why, _COUNTED_PAGES) for why in get_args(WaitingOn)},
        sweeps=[
            Sweep(
                source=name,
                running=state.outstanding,
                finished_at=clock.optional_datetime(state.finished_at or None),
                errors=state.errors,
            )
            for name, state in rounds.items()
        ],
        overdue=overdue(stores, lanes),
        failing=_failing(stores),
        stores=store_health.problems(pipeline),
        check=_check(stores, pipeline.settings.check_days),
    )


def _check(stores: Stores, every_days: int) -> ScheduledCheck | None:
    state = scheduled_check.read(stores)
    # A restore starts a check whatever the setting says.
    if not (every_days or state.table):
        return None
    return ScheduledCheck(
        every_days=every_days,
        running=state.cursor is not None,
        finished_at=clock.optional_datetime(state.finished_at),
        found=state.last.counts,
        found_so_far=state.so_far.counts,
        examples=list(state.so_far.examples or state.last.examples),
    )


def _scheduled(stores: Stores) -> list[Scheduled]:
    def accounts_in(lane: str) -> list[keys.Key]:
        where = Attr(keys.SORT).begins_with("account#")
        pages = stores.ledger.pages(in_index(keys.DUE, lane), index=keys.DUE, where=where, backwards=True)
        return [key_of(row) for page in islice(pages, _COUNTED_PAGES) for row in page.rows]

    found = each(accounts_in, [lane for lane in keys.lanes() if lane.startswith("requested")], stores.threads)
    rows = stores.ledger.get_many(key for own in found for key in own).values()
    scheduled = (
        Scheduled(account_id=row["account"], grace_ends_at=clock.to_datetime(int(row["grace_ends_at"])))
        for row in rows
        if row.get("state") == "scheduled"
    )
    return sorted(scheduled, key=lambda one: (one.grace_ends_at, one.account_id))


def overdue(stores: Stores, lanes: Sequence[str] = ()) -> list[Overdue]:
    """The oldest work that is later than `overdue_seconds`: never reached, or reached and not finished."""
    listings = [(keys.DUE, lane) for lane in lanes or lane_use.awake(stores)]
    listings += [(keys.WAITING, why) for why in get_args(WaitingOn) if why != "hold"]
    return _owed(stores, listings, _late(stores))


def _late(stores: Stores) -> int:
    return clock.now() - stores.config.overdue_seconds * clock.SECOND


def _failing(stores: Stores) -> list[Overdue]:
    late = clock.to_datetime(_late(stores))
    failing = _owed(stores, [(keys.WAITING, "error"), (keys.WAITING, "provider")], clock.now())
    return [one for one in failing if one.owed_since > late]


def _owed(stores: Stores, listings: list[tuple[Index, str]], late: int) -> list[Overdue]:
    def candidates(listing: tuple[Index, str]) -> list[tuple[int, keys.Key]]:
        index, partition = listing
        page = stores.ledger.page(in_index(index, partition, up_to=late), index=index, limit=limit)
        return [(row[index.sort], key_of(row)) for row in page.rows]

    limit = max(10, min(_LISTED, _LISTED_IN_ALL // len(listings)))
    oldest = islice(heapq.merge(*each(candidates, listings, stores.threads)), _LISTED_IN_ALL)
    rows = stores.ledger.get_many(key for _, key in oldest)
    in_force = holds.in_force(stores) if rows else []
    found = (
        _describe(row)
        for row in rows.values()
        if "due_at" in row and _owed_at(row) <= late and not _is_held(row, in_force)
    )
    return sorted(found, key=lambda one: one.owed_since)


def _owed_at(row: Row) -> int:
    # Time under a hold is not lateness.
    counts_from_first_try = row.get("waiting_on") != "hold" and "owed_at" in row
    return int(row["owed_at" if counts_from_first_try else "due_at"])


def _describe(row: Row) -> Overdue:
    """From the key and the fields that every version has, so that a record of a later one is shown too."""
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
    )


def _is_held(row: Row, in_force: list[Hold]) -> bool:
    try:
        record = records.parse(row)
    except records.UnknownVersion:
        return False
    if record.progress is not None and (
        record.progress.phase != "counting" or record.progress.not_understood
    ):
        # It still has members to hide, and a hold excuses no lateness in that.
        return False
    # A parent can wait for a hold on something inside it.
    inside = record.waiting_on == "hold" and any(hold.account == record.account for hold in in_force)
    return inside or rules.is_held(record, in_force)
