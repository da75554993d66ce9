"""The purges that a hold covers: which it came too late for, and which its release lets go on.

A batch reads the holds once, before it erases. So a hold cannot stop a batch that is already running, and
the person who placed it has to learn what that batch may have destroyed.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Literal, NamedTuple

from boto3.dynamodb.conditions import Attr

from chatpurge.aws.dynamo import Row
from chatpurge.aws.parallel import chunks, each
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_index, in_partition, key_of
from chatpurge.core import keys, rules
from chatpurge.core.clock import Deadline
from chatpurge.core.model import Hold, PurgeRecord
from chatpurge.ledger import holds, lane_use, records
from chatpurge.purge.progress import earlier_chats

_PAGE = 1000
_MOST_PAGES = 30
# More than the batches that one eraser has in hand.
_DUE_IN_A_LANE = 500

Loss = Literal["erased", "maybe_erased"]


class Purges(NamedTuple):
    found: list[PurgeRecord]
    # If false, reading stopped early.
    complete: bool


def covered(stores: Stores, hold: Hold, deadline: Deadline) -> Purges:
    """The purges that the hold covers, whether open or finished."""
    spellings = holds.in_both_spellings([hold])
    found: dict[keys.Key, PurgeRecord] = {}
    pages = _candidates(stores, spellings)
    for rows in islice(pages, _MOST_PAGES):
        for row in rows:
            with suppress(records.UnknownVersion):
                record = records.parse(row)
                # An account's record is only the sum of its members, which are counted themselves.
                if record.kind != "account" and rules.is_held(record, spellings):
                    found[record.key] = record
        if deadline.passed:
            break
    return Purges(list(found.values()), next(pages, None) is None)


def _candidates(stores: Stores, spellings: list[Hold]) -> Iterator[list[Row]]:
    """Yield pages of the records that the hold may cover.

    In a large account the due ones come early, since a batch may be erasing them now.
    """
    hold, ledger = spellings[0], stores.ledger
    partition = keys.record(hold.account, "chat", "-").pk

    if hold.chat_id is not None:
        for one in spellings:
            yield list(ledger.rows(in_partition(*keys.record(hold.account, "chat", str(one.chat_id)))))
        from_chat = Attr("chat_id").is_in([one.chat_id for one in spellings])
        for prefix in ("file#", "revision#", "copy#"):
            yield from (page.rows for page in ledger.pages(in_partition(partition, prefix), where=from_chat))
        return
    first = ledger.page(in_partition(partition), limit=_PAGE)
    yield first.rows
    if first.cursor is None:
        return

    def due_in(lane: str) -> list[Row]:
        # A batch takes the records that have been due for longest, so one page of the lane has them.
        due, own = in_index(keys.DUE, lane, up_to=hold.placed_at), Attr(keys.PARTITION).eq(partition)
        return ledger.page(due, index=keys.DUE, where=own, limit=_DUE_IN_A_LANE).rows

    lanes = each(due_in, lane_use.names(stores), stores.threads)
    yield list(ledger.get_many(key_of(row) for rows in lanes for row in rows).values())
    users = [keys.user_digest(hold.account, one.user_id) for one in spellings if one.user_id is not None]
    if users and (indexed := earlier_chats.indexed(stores, users)) is not None:
        yield from (list(ledger.get_many(part).values()) for part in chunks(indexed, _PAGE))
    else:
        yield from (page.rows for page in ledger.pages(in_partition(partition), first.cursor, limit=_PAGE))


def loss(record: PurgeRecord, hold: Hold) -> Loss | None:
    """Whether the subject was, or may have been, erased despite the hold. None if the hold came in time."""
    if record.state in ("erased", "confirmed"):
        return "erased"
    has_begun = record.rows or record.objects or record.uploads or record.waiting_on in ("error", "provider")
    # A pass moves the due time, so a record that is still due since before the hold may be in a batch now.
    was_due = max(record.erase_after, record.due_at or 0) <= hold.placed_at
    return "maybe_erased" if has_begun or was_due else None


def freed_by_release(stores: Stores, hold: Hold, deadline: Deadline) -> Purges:
    """The open purges that no other hold covers."""
    others = [one for one in holds.in_force(stores, hold.account) if one.id != hold.id]
    found, complete = covered(stores, hold, deadline)
    # A deleted folder keeps all its files while one chat or file in it is held.
    around = {keys.record(hold.account, "folder", one.folder_id) for one in found if one.folder_id}
    purges = {one.key: one for one in found} | records.read_many(stores, around)
    free = [one for one in purges.values() if one.state != "confirmed" and not rules.is_held(one, others)]
    return Purges(free, complete)
