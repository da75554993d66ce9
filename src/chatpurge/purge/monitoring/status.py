"""The status of a deployment: what the pipeline is doing, and what is failing or late."""

from collections.abc import Sequence
from datetime import datetime
from itertools import islice
from typing import get_args

from boto3.dynamodb.conditions import Attr, ConditionBase
from pydantic import BaseModel, Field

from chatpurge.aws.parallel import each
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_index, key_of
from chatpurge.core import clock, keys
from chatpurge.core.keys import Index
from chatpurge.core.model import WaitingOn
from chatpurge.deployment.context import Pipeline
from chatpurge.ledger import claims_backfill, holds, lane_use
from chatpurge.ledger.claims_backfill import ClaimsMigration
from chatpurge.purge.monitoring import failure_causes, late_purges
from chatpurge.purge.monitoring.failure_causes import FailureCause, RetryResult
from chatpurge.purge.monitoring.late_purges import LISTED_IN_ALL, Found, Overdue
from chatpurge.purge.progress import store_health
from chatpurge.purge.progress.store_health import StoreProblem
from chatpurge.purge.repair import entries_backfill, retrying, scheduled_check
from chatpurge.purge.repair.check import Finding
from chatpurge.purge.repair.entries_backfill import Migration
from chatpurge.purge.triggers import sweep

# Counts stop after this many pages of 1 MB.
_COUNTED_PAGES = 3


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
    overdue_complete: bool = Field(description="If false, more may be overdue than `overdue` lists.")
    causes: list[FailureCause] = Field(description="Why purges fail or are overdue, and what to do.")
    last_retry: RetryResult | None = Field(description="What came of a retry in the last hour.")
    stores: list[StoreProblem] = Field([], description="Stores where a purge may finish and leave data.")
    migration: Migration | None = Field(None, description="Null unless an upgrade or a restore needs one.")
    claims_migration: ClaimsMigration | None = Field(None, description="Null unless an upgrade needs one.")


def _count(
    stores: Stores, index: Index, partition: str, most_pages: int, where: ConditionBase | None = None
) -> int:
    pages = stores.ledger.pages(in_index(index, partition), index=index, where=where, count_only=True)
    return sum(page.count for page in islice(pages, most_pages))


def status(pipeline: Pipeline) -> Status:
    stores = pipeline.stores
    pipeline.terms.refresh()
    # The sweeps are read before the records, so that all that a finished sweep hid is counted.
    rounds = {name: sweep.read_round(stores, name) for name in pipeline.sources}
    moving = Attr("waiting_on").not_exists()
    lanes = lane_use.names(stores)
    pages = lane_use.pages_for_each(len(lanes))
    counts = each(lambda lane: _count(stores, keys.DUE, lane, pages, moving), lanes, stores.threads)
    scheduled = scheduled_offboardings(stores)
    failing, late = late_purges.failing(stores), late_purges.overdue(stores, lanes)
    not_failing = [one for one in late.purges if one.waiting_on not in retrying.FAILURES]
    threshold = clock.to_datetime(late_purges.overdue_before(stores))
    all_late = [*not_failing, *(one for one in failing.purges if one.owed_since <= threshold)]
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
        overdue=sorted(all_late, key=lambda one: one.owed_since)[:LISTED_IN_ALL],
        failing=[one for one in failing.purges if one.owed_since > threshold][:LISTED_IN_ALL],
        overdue_complete=(late.complete or not not_failing)
        and failing.complete
        and len(all_late) <= LISTED_IN_ALL,
        causes=[*failure_causes.group(failing), *failure_causes.group(Found(not_failing, late.complete))],
        last_retry=failure_causes.last_retry(stores, failing),
        stores=store_health.problems(pipeline),
        check=_check(stores, pipeline.settings.check_days),
        migration=entries_backfill.under_way(stores),
        claims_migration=claims_backfill.under_way(stores),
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


def scheduled_offboardings(stores: Stores) -> list[Scheduled]:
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
    """The purges that the overdue alarm counts."""
    return late_purges.overdue(stores, lanes).purges
