"""A session of the OpenAI Agents SDK whose items are a chat's messages."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, NamedTuple, cast

from agents.items import TResponseInputItem
from agents.memory import SessionABC, SessionSettings, await_session_mutation
from agents.memory.session_settings import coerce_session_settings, resolve_session_limit

from chatpurge import aio
from chatpurge.core import validate
from chatpurge.core.errors import Gone, InvalidInput
from chatpurge.store import appending, editing, encoding, messages
from chatpurge.store.account import Account
from chatpurge.store.chat import Chat
from chatpurge.store.messages import Message

__all__ = ["Session"]

# In a message's metadata: the item's fields beside its role and content, or True if the content is the item.
_ITEM = "openai_agents_item"
# The most that `chat.messages` takes. A larger or negative limit means all, as in the SDK's sessions.
_LARGEST_LIMIT = 1_000_000


class _Tail(NamedTuple):
    """The last items, in the form that the SDK's compaction asks its own sessions for."""

    items: list[TResponseInputItem]
    complete: bool
    replace_suffix: Callable[[int, list[TResponseInputItem]], Awaitable[bool]]


class Session(SessionABC):
    """The chat is created on first use. Once it is gone, every call raises `chatpurge.Gone`."""

    def __init__(
        self,
        account: Account | aio.Account,
        chat_id: str,
        *,
        user: str,
        session_settings: SessionSettings | dict[str, Any] | None = None,
    ) -> None:
        self.session_id = validate.identifier("chat_id", chat_id)
        self.session_settings = coerce_session_settings(session_settings or {})
        self._account, self._user = aio.blocking(account), validate.identifier("user", user)

    @cached_property
    def _chat(self) -> Chat:
        return self._account.open_chat(self.session_id, user=self._user)

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        limit = resolve_session_limit(limit, self.session_settings)
        # Told of the limit, the runner drops a tool's output whose call the limit cut off.
        if (window := self._take_history_window()) is not None:
            window.limit = limit
        return list(map(_as_item, await aio.in_thread(self._last, limit)))

    _windowed_get_items = get_items

    def _last(self, limit: int | None) -> list[Message]:
        return self._chat.messages(limit if limit is not None and 0 <= limit <= _LARGEST_LIMIT else None)

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        await await_session_mutation(aio.in_thread(self._append, list(map(_as_message, items))))

    def _append(self, said: Sequence[tuple[str, Any, Any]]) -> None:
        # One transaction, since a model refuses a history that has a tool's call without its output.
        self._chat._row = appending.append_all(self._chat._stores, self._chat._row, said)

    async def _get_compaction_snapshot(self, limit: int, **_: object) -> _Tail:
        """Let the SDK replace the last items. It would otherwise clear and refill, and a crash loses all."""
        found = await aio.in_thread(self._last, limit + 1)
        tail = found[-limit:]
        return _Tail(list(map(_as_item, tail)), len(found) <= limit, partial(self._replace_suffix, tail))

    async def _replace_suffix(self, tail: list[Message], start: int, new: list[TResponseInputItem]) -> bool:
        old, said = tail[start:], list(map(_as_message, new))

        def replace() -> bool:
            if not old or _versions(self._last(len(old))) != _versions(old):
                return False
            # The new items are added before the old ones are deleted, so that a crash loses nothing.
            self._append(said)
            for message in reversed(old):
                with suppress(Gone):
                    self._chat.delete_message(message.id)
            return True

        return await await_session_mutation(aio.in_thread(replace))

    async def pop_item(self) -> TResponseInputItem | None:
        return await await_session_mutation(aio.in_thread(self._pop))

    def _pop(self) -> TResponseInputItem | None:
        while found := self._chat.messages(last=1):
            # Another caller may get this one first. If it is the chat that went, the next read says so.
            with suppress(Gone):
                self._chat.delete_message(found[0].id)
                return _as_item(found[0])
        return None

    async def clear_session(self) -> None:
        """Delete the messages. The chat lives on, since the SDK also clears a session to compact it."""
        await await_session_mutation(
            aio.in_thread(lambda: editing.truncate(self._chat._stores, self._chat._row, 0))
        )


def _versions(found: Sequence[Message]) -> list[object]:
    return [(message.id, message.edited_at) for message in found]


def _as_message(item: Mapping[str, Any]) -> tuple[str, Any, Any]:
    """An SDK item as a message's role, content and metadata, in the form that an app would append."""
    rest = {_ITEM: {name: value for name, value in item.items() if name not in ("role", "content")}}
    if "content" in item:
        # The rest may not fit into metadata, or may not be plain JSON.
        with suppress(InvalidInput):
            messages.metadata_text(rest)
            role = validate.identifier("role", item.get("role"))
            return role, encoding.allowing_non_finite(item["content"]), rest
    role = "item"
    with suppress(InvalidInput):
        role = validate.identifier("role", item.get("role") or item.get("type"))
    return role, encoding.allowing_non_finite(item), {_ITEM: True}


def _as_item(message: Message) -> TResponseInputItem:
    rest = message.metadata.get(_ITEM, {}) if isinstance(message.metadata, dict) else {}
    item = message.content if rest is True else {"role": message.role, "content": message.content, **rest}
    return cast(TResponseInputItem, item)
