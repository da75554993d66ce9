"""The exact time of a chat's last write, which only its last message has if the chat's row was left alone."""

from collections.abc import Sequence
from contextlib import suppress

from botocore.exceptions import BotoCoreError, ClientError

from chatpurge.aws.dynamo import Refused
from chatpurge.aws.parallel import each
from chatpurge.aws.stores import Stores
from chatpurge.core import rules
from chatpurge.sources.builtin.rows import VISIBLE, ChatRow, as_read
from chatpurge.store import vacant_rows


def with_exact_activity(stores: Stores, chats: Sequence[ChatRow]) -> list[ChatRow]:
    """The same rows, with a `last_active` that is exact as of when they were read. Do not write with them."""
    rounded = [chat for chat in chats if chat.is_rounded]
    found = each(lambda chat: _with_last_append(stores, chat), rounded, stores.threads)
    by_id = {chat.id: chat for chat in found}
    return [by_id.get(chat.id, chat) for chat in chats]


def _with_last_append(stores: Stores, chat: ChatRow) -> ChatRow:
    earlier = (
        row
        for row in vacant_rows.from_the_end(stores, chat)
        if not vacant_rows.is_vacant(row) and row["created_at"] <= chat.read_at
    )
    last = next(earlier, None)
    written_at = max(chat.written_at or 0, int(last["created_at"]) if last else 0)
    exact = chat.but(written_at=written_at, appends_until=None)
    if last is not None and not chat.allows_append_at(chat.read_at - rules.MARGIN):
        _save(stores, chat, written_at, vacant_rows.number_of(last) + 1)
    return exact


def _save(stores: Stores, chat: ChatRow, written_at: int, count: int) -> None:
    """Copy the time to the row of a chat that has gone quiet, so that no later sidebar has to look it up."""
    changes = {"written_at": written_at, "message_count": max(count, chat.message_count)}
    names = ("written_at", "message_count", "appends_until")
    unchanged = as_read(VISIBLE, {name: getattr(chat, name) for name in names})
    # The caller is only reading, and has its answer.
    with suppress(Refused, ClientError, BotoCoreError):
        write = stores.chats.update(chat.key, changes | {"appends_until": None}, when=unchanged)
        stores.db.commit(write, conflict_tries=1)
