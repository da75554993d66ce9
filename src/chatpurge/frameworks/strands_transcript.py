"""Keeping a Strands agent's messages as a chat's messages.

One danger is losing a turn. An app may send a message again under its `tracking_id`, while a chat uses each
id only once, so every later use gets an id of its own.

The other is that a message which the app deletes or edits lives on in a snapshot. So a stored snapshot has
the id of the chat's message in place of its content, and gets the content back when it is read.
"""

import hashlib
import json
import uuid
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count, takewhile
from typing import Any

from strands.types.content import Message
from strands.types.session import encode_bytes_values

from chatpurge.core import keys, validate
from chatpurge.core.errors import Gone, InvalidInput
from chatpurge.store import encoding, messages
from chatpurge.store.chat import Chat

# In a stored snapshot's message, in place of `content`.
_REFERENCE = "chatpurge_message_id"


class Transcript:
    def __init__(self, chat: Chat) -> None:
        self._chat = chat
        # The ids of the chat's messages, oldest first, by tracking id and the digest of their content.
        self._ids: dict[tuple[str, str], list[str]] = defaultdict(list)
        self._known: set[str] = set()
        # The messages that `catch_up` stored. Strands may still send an event for them.
        self._caught_up: dict[str, Message] = {}

    def add(self, message: Message, history: Sequence[Message], agent_id: str) -> None:
        """Store a message that Strands has added. `history` is the agent's messages, including this one."""
        tracking_id = _tracking_id(message)
        if self._caught_up.pop(tracking_id, None) is message:
            return
        place = next((n for n in reversed(range(len(history))) if history[n] is message), len(history))
        self.catch_up(history[:place], agent_id)
        used = self._used_ids(tracking_id)
        is_alone = all(one.get("tracking_id") != tracking_id for one in history[:place])
        if used and is_alone and self._extends_last_message(message, used[-1]):
            self.replace(tracking_id, message)
        else:
            self._append(message, len(used), agent_id)

    def add_once(self, message: Message, agent_id: str) -> None:
        if not self._is_stored(message):
            self._append(message, 0, agent_id)

    def catch_up(self, history: Sequence[Message], agent_id: str) -> None:
        """Store the last messages that came with no event, such as those of `Agent(messages=...)`."""
        new = [*takewhile(lambda message: not self._is_stored(message), reversed(history))][::-1]
        if new and len(new) == len(history):
            new = self._without_the_chats_own(new)
        for message in new:
            self._append(message, 0, agent_id)
            self._caught_up[_tracking_id(message)] = message

    def add_if_put_back(self, history: Sequence[Message], agent_id: str) -> None:
        """Store a question that the app sent again by putting it at the end of `agent.messages`."""
        for last in history[-1:]:
            is_question = last["role"] == "user" and not any("toolResult" in one for one in last["content"])
            if is_question and (used := self._used_ids(_tracking_id(last))):
                stored = self._find(used[-1])
                if stored is None or _digest(as_blocks(stored.content)) != _digest(last["content"]):
                    self._append(last, len(used), agent_id)

    def replace(self, tracking_id: str, message: Message) -> None:
        for message_id in self._used_ids(tracking_id)[-1:]:
            # The app may have deleted it.
            with suppress(Gone):
                self._chat.edit_message(message_id, encoding.allowing_non_finite(message["content"]))
            self._note(message, message_id)

    def _append(self, message: Message, earlier_uses: int, agent_id: str) -> None:
        content = encoding.allowing_non_finite(message["content"])
        for use in count(earlier_uses):
            message_id = _message_id(_tracking_id(message), use)
            stored = self._chat.append(message["role"], content, message_id, {"agent_id": agent_id})
            # If another process has just used the id, its message is returned and this one was not stored.
            if _digest(stored.content) == _digest(message["content"]):
                break
        self._note(message, message_id)

    def _note(self, message: Mapping[str, Any], message_id: str) -> None:
        self._known.add(message["tracking_id"])
        if message_id not in (ids := self._ids[message["tracking_id"], _digest(message["content"])]):
            ids.append(message_id)

    def _is_stored(self, message: Message) -> bool:
        """Whether the message was ever stored, even if the app has deleted it since."""
        tracking_id = _tracking_id(message)
        return tracking_id in self._known or bool(self._used_ids(tracking_id))

    def _used_ids(self, tracking_id: str) -> list[str]:
        table, chat = self._chat._stores.chats, self._chat._row
        ids = (_message_id(tracking_id, use) for use in count())
        return [*takewhile(lambda one: table.get(keys.message_id(chat.account, chat.id, one)), ids)]

    def _extends_last_message(self, message: Message, message_id: str) -> bool:
        """Whether this is the last message with more content, which Strands announces as a new message."""
        for last in self._chat.messages(last=1):
            old, new = as_blocks(last.content), message["content"]
            return last.id == message_id and len(old) < len(new) and _digest(old) == _digest(new[: len(old)])
        return False

    def _without_the_chats_own(self, given: list[Message]) -> list[Message]:
        """Drop the leading messages that the chat already ends with. An app may start an agent with them."""
        stored = self._chat.messages(last=len(given))
        ends = [(one.role, _digest(as_blocks(one.content))) for one in stored]
        starts = [(one["role"], _digest(one["content"])) for one in given]
        shared = next((n for n in range(len(ends), 0, -1) if ends[-n:] == starts[:n]), 0)
        for message, own in zip(given[:shared], stored[len(stored) - shared :], strict=True):
            self._note(message, own.id)
        return given[shared:]

    def taken_out_of(self, data: bytes) -> bytes:
        """Replace a snapshot's content with message ids. Other content, such as a summary, stays."""
        snapshot, history = _parsed(data)
        later: Counter[tuple[str, str]] = Counter()
        for message in reversed(history):
            key = (message.get("tracking_id", ""), _digest(message["content"]))
            if ids := self._ids.get(key):
                later[key] += 1
                message[_REFERENCE] = ids[max(len(ids) - later[key], 0)]
                del message["content"]
        return _serialized(snapshot) if history else data

    def put_back_into(self, data: bytes) -> bytes:
        """The snapshot as Strands saved it, with the app's edits and without what the app has deleted."""
        snapshot, history = _parsed(data)
        if not history:
            return data
        recent = {one.id: one for one in self._chat.messages(last=len(history))}
        history[:] = [message for message in history if self._put_back(message, recent)]
        return _serialized(snapshot)

    def _put_back(self, message: dict[str, Any], recent: Mapping[str, messages.Message]) -> bool:
        """Fill in a snapshot message's content. Returns False if the chat no longer has the message."""
        message_id = message.pop(_REFERENCE, None)
        if message_id is None:
            if not (used := self._used_ids(_tracking_id(message))):
                # It is the agent's own, such as a summary. `catch_up` is not to store it.
                self._known.add(message["tracking_id"])
                return True
            message_id = used[-1]
        if (stored := recent.get(message_id) or self._find(message_id)) is None:
            return False
        content = encode_bytes_values(as_blocks(stored.content))
        if "content" not in message or stored.edited_at is not None:
            message["content"] = content
        self._note(message | {"content": content}, message_id)
        return True

    def _find(self, message_id: str) -> messages.Message | None:
        stores, chat = self._chat._stores, self._chat._row
        try:
            return next(
                iter(messages.from_rows(stores, chat, [messages.find(stores, chat, message_id)])), None
            )
        except Gone:
            # This raises if it is the chat that went, and not only the message.
            self._chat._open()
            return None


def as_blocks(content: Any) -> Any:
    """Content as Strands' list of blocks. An app's own messages, and a graph's task, may be plain text."""
    return [{"text": content}] if isinstance(content, str) else content


def _tracking_id(message: Any) -> str:
    """The message's tracking id. A message that has none is given one, as Strands would do."""
    if not message.get("tracking_id"):
        message["tracking_id"] = str(uuid.uuid4())
    tracking_id: str = message["tracking_id"]
    return tracking_id


def _message_id(tracking_id: str, earlier_uses: int) -> str:
    # An id of the form that the library makes may be another message's, though no row notes it as used.
    if not earlier_uses and not messages.OWN_ID.fullmatch(tracking_id):
        with suppress(InvalidInput):
            return validate.identifier("tracking_id", tracking_id)
    return f"{_digest(tracking_id)[:32]}-{earlier_uses}"


def _digest(content: object) -> str:
    """A hash of content, which is the same whether it comes from a message, a snapshot or the chat."""
    return hashlib.sha256(json.dumps(encode_bytes_values(content)).encode()).hexdigest()


def _parsed(data: bytes) -> tuple[Any, list[dict[str, Any]]]:
    """A snapshot and its messages. A context manager's archive keeps other values in the same storage."""
    with suppress(ValueError):
        match snapshot := json.loads(data):
            case {"scope": "agent", "data": {"messages": list(history)}}:
                return snapshot, history
    return None, []


def _serialized(snapshot: object) -> bytes:
    return encoding.with_surrogates_escaped(json.dumps(snapshot, ensure_ascii=False)).encode()
