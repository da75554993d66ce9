"""Whose a row or an object of the built-in store is, read from its key alone."""

import re
from typing import NamedTuple

from chatpurge.aws.dynamo import Row
from chatpurge.core import keys
from chatpurge.core.keys import Key

# No encoded id is longer, so a longer name can never be made into an over-long key.
_ID = r"~?[A-Za-z0-9_-]{1,171}"
_ROW = re.compile(rf"([ACF])#({_ID})(?:#({_ID}))? ([A-Z]+)#(?:\d+#)?({_ID})")
_STATE_ROW = re.compile(rf"C#({_ID})#({_ID}) {keys.STATE_ROWS}(?:{_ID}#)+")
_OBJECT = re.compile(rf"accounts/({_ID})/(chats|folders)/({_ID})/(?:(files|scratch)/({_ID})/data$)?")


class KeyOwner(NamedTuple):
    account: str
    kind: str
    id: str
    row: Key
    # A sandbox writes objects that have no row, and a revision has no row that says it lives.
    needs_row: bool = True

    @property
    def tombstone(self) -> Key:
        return keys.record(self.account, self.kind, self.id)


# Outermost first. Empty if the key is not one of ours.
Chain = tuple[KeyOwner, ...]


def _chat(account: str, chat_id: str) -> KeyOwner:
    return KeyOwner(account, "chat", chat_id, keys.chat(account, chat_id))


def _folder(account: str, folder_id: str) -> KeyOwner:
    return KeyOwner(account, "folder", folder_id, keys.folder(account, folder_id))


def _file(parent: KeyOwner, file_id: str, needs_row: bool = True) -> KeyOwner:
    chat_id, folder_id = (parent.id, None) if parent.kind == "chat" else (None, parent.id)
    row = keys.file(parent.account, chat_id, folder_id, file_id)
    return KeyOwner(parent.account, "file", file_id, row, needs_row)


def _decoded(*parts: str | None) -> list[str]:
    """The ids, or none if one of them is not as `keys.encode` would have written it."""
    given = [part for part in parts if part is not None]
    try:
        ids = [keys.decode(part) for part in given]
    except ValueError:
        return []
    return ids if list(map(keys.encode, ids)) == given else []


def of_row(row: Row) -> Chain:
    key = f"{row[keys.PARTITION]} {row[keys.SORT]}"
    if (match := _STATE_ROW.fullmatch(key)) and (ids := _decoded(match[1], match[2])):
        return (_chat(*ids),)
    match = _ROW.fullmatch(key)
    if match is None or not (ids := _decoded(match[2], match[3], match[5])):
        return ()
    account, own_id, tag = ids[0], ids[-1], f"{match[4]}#"
    if (match[1] == "A") != (match[3] is None):
        return ()
    if match[1] == "A":
        make = {keys.CHAT_ROWS: _chat, keys.FOLDER_ROWS: _folder}.get(tag)
        return (make(account, own_id),) if make else ()
    parent = (_chat if match[1] == "C" else _folder)(account, ids[1])
    if tag == keys.MEMBER_ROWS:
        return parent, _chat(account, own_id)
    if tag == keys.REVISION_ROWS:
        revision_id = own_id.rpartition("-")[0]
        start = Key(row[keys.PARTITION], row[keys.SORT].rpartition("-")[0])
        return parent, KeyOwner(account, "revision", revision_id, start, needs_row=False)
    return (parent, _file(parent, own_id)) if tag == keys.FILE_ROWS else (parent,)


def of_object(key: str) -> Chain:
    match = _OBJECT.match(key)
    if match is None or not (ids := _decoded(match[1], match[3])):
        return ()
    parent = (_chat if match[2] == "chats" else _folder)(*ids)
    # File ids are plain, so a sandbox's own names are never decoded.
    return (parent, _file(parent, match[5], match[4] == "files")) if match[4] else (parent,)
