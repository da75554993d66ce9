"""The chats of a folder whose purges are not confirmed yet.

A chat's first pass deletes the row by which its folder lists it. A folder that is deleted afterwards would
then be confirmed while a late upload of that chat still waits for the second pass. So a row here names the
chat from before its first pass until its purge is confirmed, and again when that purge is reopened.
"""

from collections.abc import Iterable

from chatpurge.aws.dynamo import Row, Write
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition
from chatpurge.core import clock, keys
from chatpurge.core.keys import Key
from chatpurge.core.model import VERSION, PurgeRecord
from chatpurge.ledger import records

_PAGE = 1000


def _partition(account: str, folder_id: str) -> str:
    # Under the account's prefix, because the chat app may write there, and it reopens purges.
    return f"{keys.account(account).pk}#purging#{keys.encode(folder_id)}"


def _keys(purges: Iterable[PurgeRecord]) -> list[Key]:
    # A chat that its folder's deletion hid is a member of that deletion already.
    return [
        Key(_partition(one.account, one.folder_id), keys.encode(one.id))
        for one in purges
        if one.kind == "chat" and one.folder_id is not None and one.reason != "folder_deleted"
    ]


def _row(stores: Stores) -> Row:
    # The TTL only removes a row that a stalled eraser wrote after another had confirmed the purge.
    return {
        "version": VERSION,
        keys.TTL: (clock.now() + stores.config.receipt_days * clock.DAY) // clock.SECOND,
    }


def note(stores: Stores, due: Iterable[PurgeRecord]) -> None:
    """Call it before a pass. A purge that waits is noted at every try, so its row outlasts a long hold."""
    unsure = (one for one in due if one.state == "hidden" or one.waiting_on is not None)
    if rows := dict.fromkeys(_keys(unsure), _row(stores)):
        stores.ledger.put_many(rows)


def note_reopened(stores: Stores, purges: Iterable[PurgeRecord]) -> list[Write]:
    return [stores.ledger.put(key, _row(stores)) for key in _keys(purges)]


def forget_if_confirmed(stores: Stores, record: PurgeRecord) -> list[Write]:
    return [stores.ledger.delete(key) for key in _keys([record]) if record.state == "confirmed"]


def some_unconfirmed(stores: Stores, folder: PurgeRecord) -> list[PurgeRecord]:
    """Up to a page of the unconfirmed purges of the folder's chats. It is empty only if there are none."""
    for page in stores.ledger.pages(in_partition(_partition(folder.account, folder.id)), limit=_PAGE):
        wanted = (keys.record(folder.account, "chat", keys.decode(row[keys.SORT])) for row in page.rows)
        known = records.read_many(stores, wanted).values()
        if found := [one for one in known if one.state != "confirmed" and one.folder_id == folder.id]:
            return found
    return []
