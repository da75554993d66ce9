"""From when the summaries and the history are complete, so that a report claims no more than was kept."""

from contextlib import suppress

from boto3.dynamodb.conditions import Attr
from pydantic import Field

from chatpurge.aws.dynamo import ABSENT, Refused
from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys
from chatpurge.core.clock import Deadline
from chatpurge.core.model import VERSION, Stored
from chatpurge.ledger import accounts, history, holds

# A deploy replaces the functions one by one, and an eraser of the release before then runs to its timeout.
_DEPLOY = clock.HOUR // 4


class Coverage(Stored):
    version: int = VERSION
    revision: int = 0
    # Both are 0 for a deployment that had no account before it kept them.
    summaries_since: int
    history_since: int
    receipt_days: int
    # For each former `receipt_days`, until when rows were given that life.
    until: dict[str, int] = Field(default_factory=dict)
    # The same for `audit_days`. An earlier release did not note it.
    audit_days: int | None = None
    audit_until: dict[str, int] = Field(default_factory=dict)
    # The search of the audit table for what the stream did not bring.
    search_started_at: int = 0
    search_cursor: str | None = None

    def lapsed_before(self, now: int) -> int:
        return _lapsed_before(now, self.receipt_days, self.until)

    def audit_lapsed_before(self, now: int, audit_days: int) -> int:
        # Until a dispatch has noted a change, rows may still be given the former life.
        return _lapsed_before(now, min(audit_days, self.audit_days or audit_days), self.audit_until)


def _lapsed_before(now: int, present_days: int, former_until: dict[str, int]) -> int:
    former = (min(now - int(days) * clock.DAY, until) for days, until in former_until.items())
    return max([now - present_days * clock.DAY, *former])


def read(stores: Stores) -> Coverage | None:
    row = stores.ledger.get(keys.COVERAGE)
    return None if row is None else Coverage.model_validate(row)


def records_since(stores: Stores, now: int) -> int:
    """A purge record that was confirmed before this may have lapsed, under any `receipt_days` there was."""
    kept = read(stores)
    return max(now - stores.config.receipt_days * clock.DAY, kept.lapsed_before(now) if kept else 0)


def _first(stores: Stores, now: int) -> Coverage:
    names, more = accounts.list_page(stores, None, 1)
    since = now + _DEPLOY if names or more else 0
    return Coverage(summaries_since=since, history_since=since, receipt_days=stores.config.receipt_days)


def maintain(stores: Stores, deadline: Deadline) -> None:
    """Note when keeping began, and copy the records that the stream has not brought.

    Those are the ones from before an upgrade, and any that it gave up on. The search comes round twice
    in the life of an audit row.
    """
    now, config = clock.now(), stores.config
    stored = read(stores)
    coverage = stored or _first(stores, now)
    if coverage.receipt_days != config.receipt_days:
        until = coverage.until | {str(coverage.receipt_days): now + _DEPLOY}
        coverage = coverage.but(receipt_days=config.receipt_days, until=until)
    if coverage.audit_days != config.audit_days:
        former = {} if coverage.audit_days is None else {str(coverage.audit_days): now + _DEPLOY}
        coverage = coverage.but(audit_days=config.audit_days, audit_until=coverage.audit_until | former)
    window = config.audit_days * clock.DAY
    if coverage.search_cursor is not None or now - coverage.search_started_at >= window // 2:
        if coverage.search_cursor is None:
            holds.keep_history(stores)
        started_at = coverage.search_started_at if coverage.search_cursor else now
        cursor = history.keep_page(stores, coverage.search_cursor)
        while cursor is not None and not deadline.passed:
            cursor = history.keep_page(stores, cursor)
        coverage = coverage.but(search_started_at=started_at, search_cursor=cursor)
        if cursor is None and started_at < coverage.summaries_since:
            # What has not lapsed by now was there when the search passed.
            coverage = coverage.but(history_since=min(coverage.history_since, clock.now() - window))
    if coverage != stored:
        unchanged = ABSENT if stored is None else Attr("revision").eq(stored.revision)
        row = coverage.but(revision=coverage.revision + 1).row()
        with suppress(Refused):
            stores.db.commit(stores.ledger.put(keys.COVERAGE, row, when=unchanged))
