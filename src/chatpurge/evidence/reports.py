"""Builds the report for a span of days, from the daily summaries and the history of decisions.

It never reads the records of confirmed purges, so its cost does not grow with their number.
"""

from collections import Counter, defaultdict
from datetime import date, datetime
from functools import partial
from typing import Self

from pydantic import BaseModel, Field

from chatpurge.aws.stores import Stores
from chatpurge.core import clock
from chatpurge.core.model import WaitingOn
from chatpurge.core.paging import pages
from chatpurge.ledger import audit, coverage, history, holds, open_purges, summaries
from chatpurge.ledger.summaries import Totals

# This limit keeps a report, also when signed, within Lambda's 6 MB response limit.
_DECISION_BYTES = 2_000_000


class Figures(BaseModel):
    """Counts and durations of purges. A duration runs from hiding to the first confirmation."""

    count: int
    late: int = Field(description="Confirmed over `overdue_seconds` after it could have been, and not held.")
    held: int = Field(description="Waited for a hold.")
    median_seconds_at_most: int | None = Field(description="From buckets: up to an eighth too high.")
    worst_seconds: int | None
    worst_account_id: str | None
    worst_id: str | None

    @classmethod
    def of(cls, totals: Totals, **labels: object) -> Self:
        figures = {
            "median_seconds_at_most": totals.median_at_most,
            "worst_seconds": totals.worst_seconds if totals.count else None,
            "worst_account_id": totals.worst_account,
        }
        return cls.model_validate(dict(totals) | figures | labels)


class CauseFigures(Figures):
    reason: str
    kind: str


class DayFigures(Figures):
    day: date
    complete: bool = Field(description="False if purges of that day may be missing, or it is not over.")
    by_reason: dict[str, int]


class Decision(BaseModel):
    at: datetime
    topic: str = Field(description="period, hold, waiver, offboarding, export or pause.")
    action: str
    account_id: str | None
    id: str | None
    ticket: str | None
    actor: str | None
    verified_identity: str | None
    details: dict[str, bool | int | str] | None


class Open(BaseModel):
    """The work that is open when the report is issued, regardless of the report's span."""

    purges: int
    overdue: int
    waiting: dict[WaitingOn, int]
    complete: bool = Field(description="If false, there were too many to count, and these are lower bounds.")
    holds: int
    paused: bool


class Report(BaseModel):
    version: int = 1
    deployment: str
    issuer: str | None
    issued_at: datetime
    account_id: str | None
    first_day: date = Field(description="Days are in UTC, and both ends are included.")
    last_day: date
    purges_complete_from: datetime = Field(description="Purges confirmed before this may be missing.")
    decisions_complete_from: datetime
    purges: Figures = Field(description="Of everything but requests, whose members are counted here.")
    requests: Figures
    not_erased: int = Field(0, description="Chats left in a waived source. No other figure has them.")
    causes: list[CauseFigures]
    days: list[DayFigures]
    decision_counts: dict[str, int] = Field(description="Of those listed, by action.")
    decisions: list[Decision]
    decisions_truncated: bool
    open: Open


def _date(day: int) -> date:
    return clock.to_datetime(day * clock.DAY).date()


def report(stores: Stores, account: str | None, first_day: int, last_day: int, issuer: str | None) -> Report:
    now, start, end = clock.now(), first_day * clock.DAY, (last_day + 1) * clock.DAY
    purges_from = decisions_from = now
    if (kept := coverage.read(stores)) is not None:
        # A summary expires at the end of a day, so the day on which `receipt_days` runs out is still
        # complete.
        lapsed = kept.lapsed_before(now) // clock.DAY * clock.DAY
        purges_from = max(start, lapsed, kept.summaries_since)
        decisions_from = max(start, lapsed, kept.history_since)

    by_cause: dict[tuple[str, str], Totals] = defaultdict(Totals)
    by_day: dict[int, dict[str, Totals]] = {
        day: defaultdict(Totals) for day in range(first_day, last_day + 1)
    }
    not_erased = 0
    for summary in summaries.read(stores, account, first_day, last_day):
        for line, totals in summary.totals.items():
            reason, kind = line.split("#")
            if reason == summaries.NOT_ERASED:
                not_erased += totals.count
                continue
            by_cause[reason, kind] = by_cause[reason, kind].plus(totals)
            if kind != "request":
                by_day[summary.day][reason] = by_day[summary.day][reason].plus(totals)

    decisions, truncated = _decisions(stores, account, start, end)
    return Report(
        deployment=stores.config.name,
        issuer=issuer,
        issued_at=clock.to_datetime(now),
        account_id=account,
        first_day=_date(first_day),
        last_day=_date(last_day),
        purges_complete_from=clock.to_datetime(purges_from),
        decisions_complete_from=clock.to_datetime(decisions_from),
        purges=Figures.of(summaries.total(one for (_, kind), one in by_cause.items() if kind != "request")),
        requests=Figures.of(summaries.total(one for (_, kind), one in by_cause.items() if kind == "request")),
        not_erased=not_erased,
        causes=[CauseFigures.of(by_cause[line], reason=line[0], kind=line[1]) for line in sorted(by_cause)],
        days=[
            DayFigures.of(
                summaries.total(reasons.values()),
                day=_date(day),
                complete=purges_from <= day * clock.DAY <= now - clock.DAY,
                by_reason={reason: reasons[reason].count for reason in sorted(reasons)},
            )
            for day, reasons in by_day.items()
        ],
        decision_counts=Counter(one.action for one in decisions),
        decisions=decisions,
        decisions_truncated=truncated,
        open=_open(stores, account),
    )


def _decisions(stores: Stores, account: str | None, start: int, end: int) -> tuple[list[Decision], bool]:
    """The oldest decisions that fit in `_DECISION_BYTES`, and whether any were left out."""
    decisions: list[Decision] = []
    size = 0
    for page in pages(partial(history.page, stores, account, start, end)):
        for entry in audit.checked(stores, page.items):
            renamed = {"at": clock.to_datetime(entry.at), "account_id": entry.account}
            decision = Decision.model_validate(dict(entry) | renamed | {"topic": history.topic(entry)})
            size += len(decision.model_dump_json().encode())
            if size > _DECISION_BYTES:
                return decisions, True
            decisions.append(decision)
    return decisions, False


def _open(stores: Stores, account: str | None) -> Open:
    counts = open_purges.count(stores, account)
    return Open(**counts._asdict(), holds=len(holds.placed(stores, account)), paused=holds.is_paused(stores))
