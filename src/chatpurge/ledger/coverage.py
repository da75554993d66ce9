"""Records since when the daily summaries and the history of decisions are complete.

A report uses these times to say which of its figures may be too low.
"""

from contextlib import suppress
from functools import partial

from boto3.dynamodb.conditions import Attr
from pydantic import Field

from chatpurge.aws.dynamo import ABSENT, Refused
from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys
from chatpurge.core.clock import Deadline
from chatpurge.core.model import VERSION, Stored
from chatpurge.core.paging import in_time, pages
from chatpurge.ledger import accounts, history, holds

# For this long after a deploy, a function that started before it may still run with the old code and
# settings.
_ROLLOUT_TIME = clock.HOUR // 4


class Coverage(Stored):
    version: int = VERSION
    revision: int = 0
    # Both are 0 if the deployment had no accounts when this row was created, so nothing can be missing.
    summaries_since: int
    history_since: int
    receipt_days: int
    # Maps each earlier value of `receipt_days` to the last time at which a row may have been written with it.
    until: dict[str, int] = Field(default_factory=dict)
    # The same pair of fields for `audit_days`. A row stored by an earlier release lacks them.
    audit_days: int | None = None
    audit_until: dict[str, int] = Field(default_factory=dict)
    # The progress of the scan that `maintain` runs over the audit table.
    search_started_at: int = 0
    search_cursor: str | None = None

    def lapsed_before(self, now: int) -> int:
        return _lapsed_before(now, self.receipt_days, self.until)

    def audit_lapsed_before(self, now: int, audit_days: int) -> int:
        # If the setting has changed and `maintain` has not run since, either value may apply. Assume the
        # shorter.
        return _lapsed_before(now, min(audit_days, self.audit_days or audit_days), self.audit_until)


def _lapsed_before(now: int, present_days: int, former_until: dict[str, int]) -> int:
    former = (min(now - int(days) * clock.DAY, until) for days, until in former_until.items())
    return max([now - present_days * clock.DAY, *former])


def read(stores: Stores) -> Coverage | None:
    row = stores.ledger.get(keys.COVERAGE)
    return None if row is None else Coverage.model_validate(row)


def records_since(stores: Stores, now: int) -> int:
    """The time before which a confirmed purge's record may have expired, given all past settings."""
    kept = read(stores)
    return max(now - stores.config.receipt_days * clock.DAY, kept.lapsed_before(now) if kept else 0)


def _first(stores: Stores, now: int) -> Coverage:
    names, more = accounts.list_page(stores, None, 1)
    since = now + _ROLLOUT_TIME if names or more else 0
    return Coverage(summaries_since=since, history_since=since, receipt_days=stores.config.receipt_days)


def maintain(stores: Stores, deadline: Deadline) -> None:
    """Record changes of `receipt_days` and `audit_days`, and backfill the history from the audit table.

    The table's stream normally delivers each decision to `history.keep`. The backfill copies those from
    before an upgrade, and any that the stream failed to deliver. It runs twice in every `audit_days`, so it
    sees each row before the row expires.
    """
    now, config = clock.now(), stores.config
    stored = read(stores)
    coverage = stored or _first(stores, now)
    if coverage.receipt_days != config.receipt_days:
        until = coverage.until | {str(coverage.receipt_days): now + _ROLLOUT_TIME}
        coverage = coverage.but(receipt_days=config.receipt_days, until=until)
    if coverage.audit_days != config.audit_days:
        former = {} if coverage.audit_days is None else {str(coverage.audit_days): now + _ROLLOUT_TIME}
        coverage = coverage.but(audit_days=config.audit_days, audit_until=coverage.audit_until | former)
    window = config.audit_days * clock.DAY
    if coverage.search_cursor is not None or now - coverage.search_started_at >= window // 2:
        if coverage.search_cursor is None:
            holds.keep_history(stores)
        started_at = coverage.search_started_at if coverage.search_cursor else now
        scan = pages(partial(history.scan_for_decisions, stores), coverage.search_cursor)
        for page in in_time(scan, deadline):
            history.keep(stores, page.rows)
            coverage = coverage.but(search_started_at=started_at, search_cursor=page.cursor)
        if coverage.search_cursor is None and started_at < coverage.summaries_since:
            # The scan has now seen every audit row that is still unexpired, so the history is complete for
            # that window.
            coverage = coverage.but(history_since=min(coverage.history_since, clock.now() - window))
    if coverage != stored:
        unchanged = ABSENT if stored is None else Attr("revision").eq(stored.revision)
        row = coverage.but(revision=coverage.revision + 1).row()
        with suppress(Refused):
            stores.db.commit(stores.ledger.put(keys.COVERAGE, row, when=unchanged))
