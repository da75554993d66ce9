"""Counts the purges that are open now, in the whole deployment or in one account.

No index lists one account's open purges. The indexes of due and of waiting work have those of all accounts,
and the account's own partition has its finished purges too. Either can be the larger by far. So a short page
of the indexes is read first, then a short page of the account, and only then the rest of the indexes.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple, get_args

from chatpurge.aws.dynamo import Row
from chatpurge.aws.parallel import each
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_index, in_partition
from chatpurge.core import clock, keys
from chatpurge.core.model import WaitingOn
from chatpurge.ledger import lane_use

_REASONS: tuple[WaitingOn, ...] = get_args(WaitingOn)
# A lane has more entries than this only in a backlog. They cost under ten read units.
_FIRST_ENTRIES = 500
# They cost about twenty read units, which are spent in vain on a large account.
_FIRST_RECORDS = 200
# A count of waiting purges stops after this many pages of 1 MB.
_COUNTED_PAGES = 3


class Counts(NamedTuple):
    purges: int
    overdue: int
    waiting: dict[WaitingOn, int]
    # If false, there were too many to count, and the others are lower bounds.
    complete: bool


class _Listing(NamedTuple):
    by: keys.Index
    partition: str
    most_pages: int


def count(stores: Stores, account: str | None) -> Counts:
    late = clock.now() - stores.config.overdue_seconds * clock.SECOND
    own = None if account is None else keys.record(account, "chat", "-").pk
    lanes = lane_use.names(stores)
    listings = [_Listing(keys.DUE, lane, lane_use.pages_for_each(len(lanes))) for lane in lanes]
    listings += [_Listing(keys.WAITING, why, _COUNTED_PAGES) for why in _REASONS]

    def read(listing: _Listing, cursor: str | None) -> tuple[Counter[str], str | None]:
        index, limit = listing.by, None if cursor else _FIRST_ENTRIES
        pages = stores.ledger.pages(in_index(index, listing.partition), cursor, index=index, limit=limit)
        counts = Counter[str]()
        for page in islice(pages, listing.most_pages if cursor else 1):
            counts += _counted(index, (row for row in page.rows if own in (None, row[keys.PARTITION])), late)
        return counts, page.cursor

    first = each(lambda listing: read(listing, None), listings, stores.threads)
    longer = [(listing, cursor) for listing, (_, cursor) in zip(listings, first, strict=True) if cursor]
    if longer and own is not None:
        records = stores.ledger.page(in_partition(own), limit=_FIRST_RECORDS)
        if records.cursor is None:
            return _totals((_counted(index, records.rows, late) for index in (keys.DUE, keys.WAITING)), True)
    rest = each(lambda one: read(*one), longer, stores.threads)
    return _totals((counts for counts, _ in (*first, *rest)), not any(cursor for _, cursor in rest))


def _counted(index: keys.Index, rows: Iterable[Row], late: int) -> Counter[str]:
    """Counts the rows that this index lists. A purge that waits for a hold is never overdue."""
    counts = Counter[str]()
    for row in (row for row in rows if index.partition in row and index.sort in row):
        reason, is_late = row.get("waiting_on"), row[index.sort] <= late
        if index == keys.DUE:
            counts.update(purges=1, overdue=int(is_late and reason is None))
        else:
            counts.update({str(reason): 1}, overdue=int(is_late and reason != "hold"))
    return counts


def _totals(parts: Iterable[Counter[str]], complete: bool) -> Counts:
    counts = sum(parts, Counter[str]())
    return Counts(counts["purges"], counts["overdue"], {why: counts[why] for why in _REASONS}, complete)
