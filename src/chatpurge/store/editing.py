"""Editing, deleting and truncating messages.

Nothing is destroyed here: see `revisions`. A message's row is replaced only if it is as it was read, so no
content is overwritten without being kept.
"""

import uuid
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from boto3.dynamodb.conditions import Attr

from chatpurge.aws.dynamo import Refused, Row, tries
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import key_of
from chatpurge.core import clock, keys
from chatpurge.core.config import FORMAT_VERSION
from chatpurge.core.errors import Conflict, Gone, too_many_writers
from chatpurge.ledger import replacements
from chatpurge.sources.builtin.rows import ChatRow, with_units
from chatpurge.store import messages, revisions, vacant_rows, visibility
from chatpurge.store.messages import Message


def edit(stores: Stores, chat: ChatRow, message_id: str, content: Any, metadata: Any) -> Message:
    changes = {} if metadata is None else {"metadata": messages.metadata_text(metadata)}
    # The message is looked up first, so that a wrong id leaves no object behind.
    old = messages.find(stores, chat, message_id)
    with messages.stored_content(stores, chat, content) as (stored, text):
        try:
            for _ in tries():
                kept = {name: value for name, value in old.items() if name not in ("content", "size")}
                new = kept | changes | stored | {"id": message_id, "edited_at": clock.now()}
                if _replace(stores, chat, [(old, new)]):
                    return messages.as_message(new, text)
                old = messages.find(stores, chat, message_id)
                # The SDK sent the edit twice. Repeating it would schedule the erasure of the current object.
                if old["nonce"] == stored["nonce"]:
                    return messages.as_message(old, text)
            raise too_many_writers("chat", chat.id)
        except (Gone, Conflict):
            messages.discard_unless_stored(stores, chat, new)
            raise


def delete(stores: Stores, chat: ChatRow, message_id: str) -> None:
    for _ in tries():
        old = messages.find(stores, chat, message_id)
        if _replace(stores, chat, [(old, _placeholder(old))]):
            return
    raise too_many_writers("chat", chat.id)


def truncate(stores: Stores, chat: ChatRow, first: int) -> None:
    """Delete the messages from number `first` on. The last goes first, so an interruption leaves no gap."""
    last = vacant_rows.tail(visibility.reread(stores, chat), vacant_rows.last_rows(stores, chat)).number - 1
    while True:
        for _ in tries():
            listed = messages.rows(stores, chat, first, last, backwards=True, limit=revisions.MOST_ROWS)
            if not (doomed := list(islice(listed, revisions.MOST_ROWS))):
                return
            if _replace(stores, chat, [(old, _placeholder(old)) for old in doomed]):
                last = vacant_rows.number_of(doomed[-1]) - 1
                break
        else:
            raise too_many_writers("chat", chat.id)


def _placeholder(old: Row) -> Row:
    """The empty row that replaces a deleted message. IAM lets only the eraser delete the row itself."""
    kept = {name: old[name] for name in ("role", "created_at")} | {"id": messages.id_of(old)}
    return kept | {"content": '""', "nonce": uuid.uuid4().hex, "deleted": True}


def _replace(stores: Stores, chat: ChatRow, changes: Sequence[tuple[Row, Row]]) -> bool:
    """Replace each old row with its new one. Returns False if another writer changed one of them first."""
    chat = visibility.reread(stores, chat)
    # The count keeps a new message from taking the number of one whose row the eraser has deleted.
    count = max(chat.message_count, *(vacant_rows.number_of(old) + 1 for old, _ in changes))
    writes = [chat.writing(stores, {"message_count": count}, most_counted=count, add=replacements.ONE_MORE)]
    kept = []
    for old, new in changes:
        if "deleted" not in new and not revisions.is_current(chat, old):
            # A restore put it back after the caller's handle was made. An edit would keep its old metadata.
            raise Gone(f"message {messages.id_of(old)!r} was deleted")
        row = with_units(new | {"version": FORMAT_VERSION} | revisions.in_place_of(old))
        writes.append(stores.chats.put(key_of(old), row, when=Attr("nonce").eq(old["nonce"])))
        revision = messages.as_revision(chat, old) | {"number": vacant_rows.number_of(old)}
        if "deleted" in new:
            revision["placeholder"] = old[keys.SORT]
        kept.append(revision)
    with suppress(Refused):
        stores.db.commit(*writes, *revisions.keep(stores, chat, kept))
        return True
    return False
