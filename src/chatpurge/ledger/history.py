"""Copies the audit records of decisions to the ledger, so that they last as long as receipts.

A decision is something that a person chose, such as a hold or a change of period (see `ACTIONS`). The chat
app writes some of these records, and its IAM role may neither read nor write the copies. So the functions
make the copies from the audit table, and a later audit row never replaces an existing copy.

The `Hold Placed` record is kept while the hold is in force, and for `receipt_days` after its release.
"""

from collections.abc import Iterable
from contextlib import suppress
from numbers import Number

from boto3.dynamodb.conditions import Attr, ConditionBase
from boto3.dynamodb.conditions import Key as KeyCondition
from pydantic import ValidationError

from chatpurge.aws.dynamo import ABSENT, Refused, Row, Write
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import Rows, cursor_at, in_partition
from chatpurge.core import clock, keys
from chatpurge.core.paging import Page
from chatpurge.ledger import audit
from chatpurge.ledger.audit import Entry

_OFFBOARDING = ("Scheduled", "Cancelled", "Hidden", "Erased", "Confirmed", "Unconfirmed", "Reopened")
# The actions that count as decisions, each with the topic under which a report lists it.
ACTIONS = {
    "Retention Changed": "period",
    "Hold Placed": "hold",
    "Hold Released": "hold",
    "Copy Waived": "waiver",
    "Source Waived": "waiver",
    "Export Started": "export",
    "Export Finished": "export",
    "Erasure Paused": "pause",
    "Erasure Resumed": "pause",
    **{f"Account {step}": "offboarding" for step in _OFFBOARDING},
}
_USER_OFFBOARDED = ("Request Received", "user_offboarded")
_PAGE = 1000
# The prefix of a `trail` cursor that points into the copies. A cursor into the audit table starts with a
# digit.
_AMONG_COPIES = "kept:"


def topic(entry: Entry) -> str | None:
    """The topic of a decision, or None if the entry is not a decision."""
    return "offboarding" if (entry.action, entry.reason) == _USER_OFFBOARDED else ACTIONS.get(entry.action)


def keep(stores: Stores, audit_rows: Iterable[Row]) -> None:
    for row in audit_rows:
        # The app's role can put any row in the audit table. A malformed row must not block the others.
        with suppress(ValidationError):
            entry = Entry.model_validate(row)
            if topic(entry) is not None and _matches_its_key(entry, row):
                for write in copies(stores, row, kept_from=entry.at, when=ABSENT):
                    with suppress(Refused):
                        stores.db.commit(write)


def _matches_its_key(entry: Entry, row: Row) -> bool:
    start = keys.audit(entry.account, entry.at, "")
    is_dated = 0 <= entry.at <= clock.now() + clock.DAY and isinstance(row.get(keys.TTL), Number)
    return is_dated and row[keys.PARTITION] == start.pk and row[keys.SORT].startswith(start.sk)


def copies(
    stores: Stores, row: Row, *, kept_from: int | None, when: ConditionBase | None = None
) -> list[Write]:
    """Build the writes that copy an audit row to its account's history and to the deployment's.

    The copies expire `receipt_days` after `kept_from`, or never if that is None. `row` may itself be a copy.
    """
    entry = Entry.model_validate(row)
    copy = entry.row() | {"audit_expires_at": row["audit_expires_at" if _is_copy(row) else keys.TTL]}
    if kept_from is not None:
        copy[keys.TTL] = (kept_from + (stores.config.receipt_days + 1) * clock.DAY) // clock.SECOND
    partitions = dict.fromkeys([keys.history_partition(entry.account), keys.history_partition(None)])
    return [stores.ledger.put(keys.Key(one, row[keys.SORT]), copy, when=when) for one in partitions]


def _is_copy(row: Row) -> bool:
    return bool(row[keys.PARTITION].startswith(keys.HISTORY))


def find(stores: Stores, account: str, action: str, subject_id: str, at: int) -> Row | None:
    """Find the record of a decision made within a minute after `at`: its copy, or else the audit row."""
    first, end = (keys.audit(account, instant, "").sk for instant in (at, at + 60 * clock.SECOND))
    wanted = Attr("action").eq(action) & Attr("id").eq(subject_id)
    for table, partition in (
        (stores.ledger, keys.history_partition(account)),
        (stores.audit, keys.audit_partition(account)),
    ):
        for row in table.rows(
            in_partition(partition) & KeyCondition(keys.SORT).between(first, end), where=wanted
        ):
            return row
    return None


def scan_for_decisions(stores: Stores, cursor: str | None) -> Rows:
    """Scan one page of the whole audit table, and return the rows that are decisions."""
    action, reason = _USER_OFFBOARDED
    kept = Attr("action").is_in(list(ACTIONS)) | (Attr("action").eq(action) & Attr("reason").eq(reason))
    return stores.audit.page(None, where=kept, cursor=cursor)


def page(stores: Stores, account: str | None, since: int, until: int, after: str | None) -> Page[Row]:
    """Read a page of the decisions in the ledger, oldest first. With no account, the whole deployment's."""
    if until < since:
        return Page([])
    partition = keys.history_partition(account)
    first, end = (keys.audit(account, max(instant, 0), "").sk for instant in (since, until))
    resume = cursor_at(keys.Key(partition, after)._asdict()) if after and after > first else None
    found = stores.ledger.page(
        in_partition(partition) & KeyCondition(keys.SORT).between(first, end), limit=_PAGE, cursor=resume
    )
    now = clock.now() // clock.SECOND
    rows = [row for row in found.rows if keys.TTL not in row or row[keys.TTL] > now]
    return Page(rows, found.rows[-1][keys.SORT] if found.cursor and found.rows else None)


def trail(stores: Stores, account: str | None, since: int, after: str | None) -> Page[Entry]:
    """Read a page of the audit trail: first the copies of expired audit rows, then the audit table."""
    if after is not None and not after.startswith(_AMONG_COPIES):
        return audit.page(stores, account, since, after)
    now = clock.now()
    rows, following = page(stores, account, since, now + 1, after and after.removeprefix(_AMONG_COPIES))
    lapsed = (row for row in rows if row["audit_expires_at"] <= now // clock.SECOND)
    entries = [entry for entry in audit.checked(stores, lapsed) if entry.account == account]
    if following is not None:
        return Page(entries, _AMONG_COPIES + following)
    recent, following = audit.page(stores, account, since, None)
    return Page([*entries, *recent], following)
