"""Old content that a restore has put back in a living chat or folder: recognising it, and erasing it.

A stamp is a digest that identifies one write of a message, a value of state or a field. The ledger keeps the
stamps of replaced content: see `ledger/replacements.py`. The danger is that the app may write new content at
the same key at any moment. So each delete is conditional on the stamp that was just read.

The empty row of a deleted value of state is erased in the same way, since the app can reuse its key.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from boto3.dynamodb.conditions import ConditionBase

from chatpurge.aws.dynamo import EXISTS, Refused, Row, Write
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import key_of
from chatpurge.core import keys
from chatpurge.core.keys import Key
from chatpurge.core.model import Subject
from chatpurge.ledger.replacements import ONE_MORE, Replaced
from chatpurge.sources.builtin.rows import VISIBLE, ChatRow, as_read, at_most, new_nonce

# The fields of a chat's or folder's row that can be replaced, each with what its absence looks like.
EMPTY: dict[str, Row] = {
    "title": {"title": "", "title_json": None},
    "metadata": {"metadata": None},
    "name": {"name": "", "name_json": None},
}
# `replaces` tells apart two writes of one nonce, which a request that is sent twice can make.
_OF_A_ROW = ("nonce", "replaces")
STAMP_ATTRIBUTES = (keys.PARTITION, keys.SORT, "created_at", *_OF_A_ROW, *(f"{one}_nonce" for one in EMPTY))


class OldContent(NamedTuple):
    key: Key
    # None if the whole row is old content.
    field: str | None
    # The attributes that its stamp was made of, with their values.
    stamped: tuple[tuple[str, object], ...]


def stamp(row: Row) -> str:
    """The stamp of a message or a value of state."""
    return keys.digest(row[keys.SORT], *(row.get(name) or "-" for name in _OF_A_ROW))


def field_stamp(owner: Row, field: str) -> str:
    """The stamp of a title, a name or metadata. Older rows have no nonce, so their date is used."""
    return keys.digest(field, owner.get(f"{field}_nonce") or str(owner["created_at"]))


def redate(stores: Stores, chat: ChatRow, created_at: int) -> Write:
    """Change a chat's time of creation, and keep the stamps that were made of the old time.

    Commit `vacant_rows.voiding` with it, which has the ledger count one more revision too.
    """
    nonces = {"title_nonce": chat.title_nonce, "metadata_nonce": chat.metadata_nonce}
    kept = {name: nonce or str(chat.created_at) for name, nonce in nonces.items()}
    unchanged = as_read(VISIBLE, nonces | {"created_at": chat.created_at})
    # An append since the row was read may have made the chat's first vacant row: see `store/vacant_rows.py`.
    unchanged &= at_most("message_count", chat.message_count)
    return stores.chats.update(chat.key, kept | {"created_at": created_at}, add=ONE_MORE, when=unchanged)


def stamps(row: Row) -> dict[str, str | None]:
    """The stamps of the content in any row of the table, each with its field, or None for the whole row."""
    if row[keys.SORT].startswith((keys.MESSAGE_ROWS, keys.STATE_ROWS)):
        return {stamp(row): None}
    if row[keys.SORT].startswith((keys.CHAT_ROWS, keys.FOLDER_ROWS)) and "created_at" in row:
        return {field_stamp(row, field): field for field in EMPTY}
    return {}


def find(stores: Stores, revision: Subject, replaced: Sequence[Replaced]) -> list[OldContent]:
    """Find content that the revision replaced and a restore has put back, in its own chat or folder only."""
    account, chat_id = revision.account, revision.chat_id
    own_row = keys.chat(account, chat_id) if chat_id else keys.folder(account, str(revision.folder_id))
    partition = keys.owner_partition(account, chat_id, revision.folder_id)
    places = {
        one.stamp: Key(partition, one.sort_key) if one.sort_key else own_row for one in replaced if one.stamp
    }
    found = []
    for row in stores.chats.get_many(places.values(), STAMP_ATTRIBUTES).values():
        for field in (field for own, field in stamps(row).items() if own in places):
            names = _OF_A_ROW if field is None else ("created_at", f"{field}_nonce")
            found.append(OldContent(key_of(row), field, tuple((name, row.get(name)) for name in names)))
    return found


def still_empty(stores: Stores, emptied: Mapping[Key, str]) -> list[OldContent]:
    """Find the empty rows of deleted state, given their nonces. Keys with a new value are left out."""
    rows = stores.chats.get_many(emptied, (keys.PARTITION, keys.SORT, "nonce", "deleted"))
    return [
        OldContent(key, None, (("nonce", row["nonce"]),))
        for key, row in rows.items()
        if "deleted" in row and row["nonce"] == emptied[key]
    ]


def erase(stores: Stores, restored: Sequence[OldContent]) -> dict[OldContent, str]:
    for key, field, stamped in restored:
        unchanged: ConditionBase = as_read(EXISTS, dict(stamped))
        # Refused if the app has written there meanwhile. That write has scheduled its own erasure.
        with suppress(Refused):
            if field is None:
                stores.db.commit(stores.chats.delete(key, when=unchanged))
            else:
                stores.db.commit(stores.chats.update(key, EMPTY[field] | new_nonce(field), when=unchanged))
    return {}
