"""Keeps the receipts that are confirmed already for as long as a finding's date that they can now name.

The eraser keeps each new receipt for as long as any finding outlasts an erasure. So the ledger is scanned
only when that time grows, as with the first backup of a plan that keeps them for years, and not for each.
"""

from collections.abc import Iterable

from boto3.dynamodb.conditions import Attr

from chatpurge.aws.dynamo import Refused, Row, Write
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import key_of
from chatpurge.core import clock, keys
from chatpurge.core.clock import Deadline
from chatpurge.core.paging import in_time, pages
from chatpurge.ledger import findings, members

# No function runs for longer, so by then none is left that has not heard of the finding.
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


def _extend_rows(stores: Stores, rows: Iterable[Row], days: int) -> None:
    writes = [[write] for row in rows if (write := _extension(stores, row, days))]
    for failure in stores.db.commit_each(writes):
        # A refusal means that the row has gone or was written anew, by someone who knew of the finding.
        if failure is not None and not isinstance(failure, Refused):
            raise failure


def _extension(stores: Stores, row: Row, days: int) -> Write | None:
    if keys.TTL not in row or not row[keys.PARTITION].startswith(keys.RECEIPT_PARTITIONS):
        return None
    if "confirmed_at" in row:
        needed = until = int(row["confirmed_at"]) + days * clock.DAY
    else:
        # What a receipt is made of outlasts its record, and does not say when that was confirmed.
        needed = clock.now() + days * clock.DAY
        until = needed + members.SPARE
    if row[keys.TTL] >= needed // clock.SECOND:
        return None
    later = until // clock.SECOND
    return stores.ledger.update(key_of(row), {keys.TTL: later}, when=Attr(keys.TTL).lt(later))
