"""Notes by which a purge recognises the root rows that it covers and that the mapping cannot read."""

from collections.abc import Sequence
from typing import Self

from chatpurge.core import clock, keys, validate
from chatpurge.core.model import UNKNOWN_USER, Stored, Subject
from chatpurge.sources.mapped.app import App
from chatpurge.sources.mapped.chats import Chat
from chatpurge.sources.mapped.table import RowKey


class UnreadableChat(Stored):
    key: RowKey
    # A digest, as in `Subject`.
    user: str | None
    # A digest of what the mapping made of the row.
    reading: str
    seen_at: int

    @classmethod
    def of(cls, subject: Subject) -> Self:
        return cls.model_validate_json(subject.locator or "")


def _reading(chat: Chat) -> str:
    parts = (chat.table, chat.account, chat.user, chat.id, chat.created_at, chat.problem)
    return keys.digest(*map(str, parts))


def about(chat: Chat, earlier: UnreadableChat | None) -> Subject:
    seen_at = earlier.seen_at if earlier else clock.now()
    subject = chat.subject
    note = UnreadableChat(key=chat.root_key, user=subject.user, reading=_reading(chat), seen_at=seen_at)
    # An id that is too long is likely to be some other text.
    is_an_id = 0 < len(chat.id.encode()) <= validate.MAX_ID_BYTES
    return subject.but(id=subject.id if is_an_id else subject.variant, locator=note.model_dump_json())


def any_changed(app: App, not_understood: Sequence[Subject]) -> bool:
    readings = {note.key: note.reading for note in map(UnreadableChat.of, not_understood)}
    return readings != {item.key: _reading(chat) for chat, item in app.chats(app.table.get_many(readings))}


class Earlier:
    """The unreadable chats of an earlier search.

    Correcting a row can change its key or its id, so a chat is recognised by its key, or by its id and user.
    """

    def __init__(self, not_understood: Sequence[Subject]) -> None:
        noted = [(one.id, UnreadableChat.of(one)) for one in not_understood]
        self._by_id = {(chat_id, note.user or UNKNOWN_USER): note for chat_id, note in noted}
        self._by_key = {note.key: note for _, note in noted}

    def get(self, chat: Chat) -> UnreadableChat | None:
        user = chat.subject.user or UNKNOWN_USER
        by_id = self._by_id.get((chat.id, user)) or self._by_id.get((chat.id, UNKNOWN_USER))
        return self._by_key.get(chat.root_key) or by_id
