"""Extends the TTL of existing receipts, so that each outlives the backups and other copies that it lists.

The eraser already gives each new receipt a TTL that is long enough for all known findings. So the ledger is
scanned only when the needed time grows. For example, the first backup of a plan that keeps backups for seven
years causes a scan, and the plan's later backups do not.
"""

from collections.abc import Sequence

from boto3.dynamodb.conditions import Attr

from chatpurge.aws.dynamo import Refused, Row, Write
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import key_of
from chatpurge.core import clock, keys
from chatpurge.core.clock import Deadline
from chatpurge.core.model import PurgeRecord
from chatpurge.core.paging import in_time, pages
from chatpurge.ledger import findings, members

# This is Lambda's longest timeout. After it, no function that started before the finding can still be writing
# short TTLs, so only a scan that begins that much later counts as complete.
_LONGEST_RUN = 15 * 60 * clock.SECOND
_ROWS_A_PAGE = 1000


def extend(stores: Stores, days: int, deadline: Deadline) -> None:
    stored, now = findings.read_upkeep(stores), clock.now()
    upkeep = stored.but(kept_days=min(stored.kept_days, max(days, stores.config.receipt_days)))
    if days <= upkeep.kept_days:
        if (done := findings.Upkeep(alarmed=upkeep.alarmed, kept_days=upkeep.kept_days)) != stored:
            findings.save_upkeep(stores, done)
        return
    if days != upkeep.wanted_days:
        upkeep = upkeep.but(wanted_days=days, wanted_since=now, cursor=None)
    if upkeep.cursor is None:
        upkeep = upkeep.but(scan_began_at=now)
    wanted = (keys.PARTITION, keys.SORT, keys.TTL, "confirmed_at")
    scan = pages(
        lambda at: stores.ledger.page(None, attributes=wanted, limit=_ROWS_A_PAGE, cursor=at), upkeep.cursor
    )
    for page in in_time(scan, deadline):
        _extend_rows(stores, page.rows, days)
        upkeep = upkeep.but(cursor=page.cursor)
        if page.cursor is None and (upkeep.scan_began_at or 0) > (upkeep.wanted_since or 0) + _LONGEST_RUN:
            upkeep = findings.Upkeep(alarmed=upkeep.alarmed, kept_days=days)
        findings.save_upkeep(stores, upkeep)


def _extend_rows(stores: Stores, rows: Sequence[Row], days: int) -> None:
    rows = [
        row for row in rows if keys.TTL in row and row[keys.PARTITION].startswith(keys.RECEIPT_PARTITIONS)
    ]
    parents = members.parents_of(stores, list(filter(members.is_link, rows)))
    # Only its TTL tells a link from those of a later request with the same id. So a link is extended only as
    # far as its own parent, and not at all once that has lapsed.
    writes = [
        [write]
        for row in rows
        if key_of(row) in parents or not members.is_link(row)
        if (write := _extension(stores, row, days, parents.get(key_of(row))))
    ]
    for failure in stores.db.commit_each(writes):
        # A refused write means that the row is gone, or was rewritten by a function that knew of the finding.
        if failure is not None and not isinstance(failure, Refused):
            raise failure


def _extension(stores: Stores, row: Row, days: int, parent: PurgeRecord | None) -> Write | None:
    if "confirmed_at" in row:
        needed = until = int(row["confirmed_at"]) + days * clock.DAY
    else:
        # This row is a part of a receipt, such as a member, and has no confirmation time. It must outlive its
        # purge record, so the time is counted from now unless that record's confirmation is known.
        needed = ((parent and parent.confirmed_at) or clock.now()) + days * clock.DAY
        until = needed + members.SPARE
    if row[keys.TTL] >= needed // clock.SECOND:
        return None
    later = until // clock.SECOND
    return stores.ledger.update(key_of(row), {keys.TTL: later}, when=Attr(keys.TTL).lt(later))
