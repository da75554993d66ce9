"""Makes waiting purges due now, after a release, a resume, a repair or a waiver.

A retry changes only when a failing purge is next tried. The purge keeps its error until it succeeds, so that
nothing reports a failure as over just because someone has asked for a retry.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from boto3.dynamodb.conditions import Attr

from chatpurge.aws.dynamo import Refused, Row, Write
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import Rows, in_index, key_of
from chatpurge.core import clock, keys, rules
from chatpurge.core.clock import Deadline
from chatpurge.core.model import VERSION, Stored, WaitingOn
from chatpurge.ledger import records

PAGE = 500
FAILURES: tuple[WaitingOn, ...] = ("error", "provider")
# The `error_store` of a folder, an account or a request that only waits for its members.
MEMBERS = "members"
_LAST_RETRY = keys.Key("CONTROL", "RETRY")


class MadeDue(NamedTuple):
    records: int
    # How many of those records have an error of their own.
    failing: int
    # Time ran out. The records that were not reached fall due by themselves later.
    more: bool


class LastRetry(Stored):
    version: int = VERSION
    at: int
    purges: int


def waiting_for(stores: Stores, reason: WaitingOn, account: str | None) -> Iterator[Rows]:
    """Pages of the keys of waiting records. Those that have waited longest come first."""
    partition = None if account is None else keys.record(account, "account", "0").pk
    where = None if partition is None else Attr(keys.PARTITION).eq(partition)
    return stores.ledger.pages(in_index(keys.WAITING, reason), index=keys.WAITING, where=where, limit=PAGE)


def make_due(
    stores: Stores,
    reasons: Sequence[WaitingOn],
    account: str | None,
    deadline: Deadline,
    *,
    store: str | None = None,
    error: str | None = None,
) -> MadeDue:
    """`store` and `error` choose among the failing purges. The eraser still checks cooldowns and holds."""

    def is_chosen(row: Row) -> bool:
        matches = store in (None, row.get("error_store")) and error in (None, row.get("error"))
        return "owed_at" in row and (matches or row.get("error_store") == MEMBERS)

    made_due = failing = 0
    for reason in reasons:
        for page in waiting_for(stores, reason, account):
            rows = page.rows
            if reason in FAILURES:
                rows = list(filter(is_chosen, stores.ledger.get_many(map(key_of, rows)).values()))
            results = stores.db.commit_each([[_due_now(stores, row, reason)] for row in rows])
            if failure := next((r for r in results if r is not None and not isinstance(r, Refused)), None):
                raise failure
            written = [row for row, result in zip(rows, results, strict=True) if result is None]
            made_due += len(written)
            failing += sum(reason in FAILURES and row.get("error_store") != MEMBERS for row in written)
            if page.cursor is not None and deadline.passed:
                return MadeDue(made_due, failing, more=True)
    return MadeDue(made_due, failing, more=False)


def _due_now(stores: Stores, row: Row, reason: WaitingOn) -> Write:
    now = clock.now()
    # A parent comes after its members, or it would find them still waiting and wait again.
    is_parent = row[keys.SORT].startswith(("folder#", "account#", "request#"))
    # An overdue purge stays overdue until the eraser has tried it. Time under a hold does not count as late.
    since = now if reason == "hold" else min(now, int(row["owed_at"]))
    changes: dict[str, Any] = {
        "due_at": now + rules.poll_interval(stores.config) if is_parent else since,
        "token": records.new_token(),
    }
    changes |= {"retried_at": now, "attempts": 0} if reason in FAILURES else {"waiting_on": None}
    if reason == "hold":
        changes["owed_at"] = None
    return stores.ledger.update(key_of(row), changes, when=Attr("waiting_on").eq(reason))


def awaits_its_retry(row: Row) -> bool:
    """`PurgeRecord.is_being_retried`, for a row that may be of a later release."""
    if "retried_at" not in row or row.get("attempts"):
        return False
    # The eraser counts no attempt on a record that it cannot read. It only puts that record off by an hour.
    is_unreadable = row.get("error") == records.UnknownVersion.__name__
    return not (is_unreadable and row["due_at"] >= row["retried_at"] + clock.HOUR)


def save_last(stores: Stores, retry: LastRetry) -> None:
    stores.db.commit(stores.ledger.put(_LAST_RETRY, retry.row()))


def read_last(stores: Stores) -> LastRetry | None:
    row = stores.ledger.get(_LAST_RETRY)
    return None if row is None else LastRetry.model_validate(row)
