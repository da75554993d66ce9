"""Reading what an agent framework saved in a chat's state, for a person to read.

No framework is imported, and no class that a value names is built: whoever exports may have none of them
installed, and building an object from stored data could run code.

Nothing here checks that the chat is alive, since an export under a hold reads hidden chats. Callers check.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, groupby
from typing import Any, NamedTuple

from chatpurge.aws.stores import Stores
from chatpurge.core import keys
from chatpurge.sources.builtin.rows import ChatRow
from chatpurge.store import encoding
from chatpurge.store.state import Entry, State

_ROLES = {"human": "user", "ai": "assistant", "chat": "assistant", "function": "tool"} | {
    role: role for role in ("user", "assistant", "system", "developer", "tool")
}
# LangGraph keeps a run's input, or a state that has no schema, whole in one of these.
_WHOLE_STATES = ("__start__", "__root__")
# These only say which node runs next.
_ROUTING = ("branch:", "join:", "start:", "__no_writes__")
# LangGraph's extension type for the snapshot of a `DeltaChannel`, and the id that removes every message.
_DELTA_SNAPSHOT = 7
_REMOVE_ALL = "__remove_all__"


class Said(NamedTuple):
    """A message or, under the name of its channel or key, any other value."""

    role: str
    content: Any
    is_message: bool = True
    id: str | None = None


@dataclass
class SavedConversation:
    # The messages and values that the agent has now.
    current: list[Said] = field(default_factory=list)
    # What only earlier steps, other branches and subgraphs hold. The oldest comes first.
    other: list[Said] = field(default_factory=list)
    # How many values only the app can decode, because it encrypts or pickles them.
    unreadable: int = 0


def current_messages(stores: Stores, chat: ChatRow) -> list[Said]:
    """A LangGraph thread's messages. The other frameworks keep theirs as the chat's own."""
    reader = _Reader(stores, chat)
    return [one for one in reader.latest_state() if one.is_message]


def everything(stores: Stores, chat: ChatRow) -> SavedConversation:
    """All the messages and values that frameworks saved in a chat, without duplicates."""
    reader = _Reader(stores, chat)
    current = sorted(reader.latest_state(), key=lambda one: not one.is_message)
    shown = set(map(fingerprint, current))
    other: dict[str, Said] = {}
    for said in reader.newest_first():
        if (key := fingerprint(said)) not in shown:
            # Reading goes from new to old, so a duplicate moves to the place of its oldest occurrence.
            other.pop(key, None)
            other[key] = said
    return SavedConversation(current, [*other.values()][::-1], len(reader.unreadable))


def fingerprint(said: Said) -> str:
    return keys.digest(said.role, encoding.for_reading(said.content))


class _Reader:
    def __init__(self, stores: Stores, chat: ChatRow) -> None:
        self._langgraph, self._strands = (
            State(stores, chat.account, chat.id, framework, known=chat)
            for framework in ("langgraph", "strands")
        )
        self.unreadable: set[str] = set()

    def _load(self, entry: Entry) -> Any:
        import ormsgpack  # The Lambda functions import the library, and are bundled without it.

        def plain(code: int, data: bytes) -> Any:
            """An object is stored as its module, its class and its fields."""
            value = unpack(data)
            return value if code == _DELTA_SNAPSHOT or len(value) < 3 else value[2]

        def unpack(data: bytes) -> Any:
            return ormsgpack.unpackb(data, ext_hook=plain, option=ormsgpack.OPT_NON_STR_KEYS)

        kind, _, data = (self._langgraph.value_unchecked(entry) or b"").partition(b"\n")
        try:
            if kind in (b"msgpack", b"json"):
                return _with_text_keys(unpack(data) if kind == b"msgpack" else json.loads(data))
        except ValueError:
            pass
        self.unreadable.add(entry.row[keys.SORT])
        return None

    def _checkpoint(self, checkpoint_id: str | None) -> tuple[Any, list[Entry]]:
        """A checkpoint of the root graph, with the entries of its tasks' writes. With no id, the newest."""
        entries = self._langgraph.entries("", [checkpoint_id] if checkpoint_id else [], first_page=8)
        for _, of_checkpoint in groupby(entries, lambda entry: entry.ids[0]):
            *of_tasks, last = of_checkpoint
            if len(last.ids) == 1:
                return self._load(last), of_tasks
        return None, []

    def _writes(self, of_tasks: Sequence[Entry]) -> list[tuple[str, Any]]:
        writes = [
            ((path, entry.ids[1], number), channel, value)
            for entry in of_tasks
            for number, (path, channel, value) in self._load(entry) or ()
        ]
        return [(channel, value) for _, channel, value in sorted(writes, key=lambda write: write[0])]

    def latest_state(self) -> list[Said]:
        saved, _ = self._checkpoint(None)
        if saved is None:
            return []
        values = dict(saved["checkpoint"]["channel_values"])
        # A `DeltaChannel` has only its last snapshot, in some ancestor, and what was written since.
        deltas = set(saved["metadata"].get("counters_since_delta_snapshot", ()))
        missing = (deltas & saved["checkpoint"]["channel_versions"].keys()) - values.keys()
        since: list[tuple[str, Any]] = []
        while missing and saved["parent"]:
            saved, of_tasks = self._checkpoint(saved["parent"])
            if saved is None:
                break
            since[:0] = [write for write in self._writes(of_tasks) if write[0] in missing]
            seeds = saved["checkpoint"]["channel_values"]
            values |= {channel: seeds[channel] for channel in missing & seeds.keys()}
            missing -= seeds.keys()
        by_channel = {channel: [*_said_in(channel, value)] for channel, value in values.items()}
        for channel, value in since:
            by_channel[channel] = _after_write(by_channel.get(channel, []), channel, value)
        return [said for of_channel in by_channel.values() for said in of_channel]

    def newest_first(self) -> Iterator[Said]:
        # The root graph is read last, so that it decides the order of messages that a subgraph also has.
        in_subgraphs = (entry for entry in self._langgraph.entries() if entry.name)
        for entry in chain(in_subgraphs, self._langgraph.entries("")):
            yield from reversed([*_all_said(self._channels(entry))])
        for entry in self._strands.entries():
            yield from reversed([*_in_strands_snapshot(self._strands.value_unchecked(entry) or b"")])

    def _channels(self, entry: Entry) -> Iterable[tuple[str, Any]]:
        if len(entry.ids) > 1:
            return self._writes([entry])
        saved = self._load(entry)
        return saved["checkpoint"]["channel_values"].items() if saved else ()


def _with_text_keys(value: Any) -> Any:
    """Turn every key into text, since MessagePack allows keys that JSON does not."""
    if isinstance(value, dict):
        return {str(key): _with_text_keys(inner) for key, inner in value.items()}
    return [_with_text_keys(inner) for inner in value] if isinstance(value, list | tuple) else value


def _all_said(channels: Iterable[tuple[str, Any]]) -> Iterator[Said]:
    for channel, value in channels:
        yield from (said for said in _said_in(channel, value) if said.role != "remove")


def _said_in(channel: str, value: Any) -> Iterator[Said]:
    if channel.startswith(_ROUTING) or value in (None, {}):
        return
    if (overwritten := _overwritten_with(value)) is not None:
        value = overwritten
    if message := _as_message(channel, value):
        yield message
    elif channel in _WHOLE_STATES and isinstance(value, dict):
        yield from _all_said(value.items())
    elif isinstance(value, list):
        yield from (_as_message(channel, one) or Said(channel, one, is_message=False) for one in value)
    else:
        yield Said(channel, value, is_message=False)


def _overwritten_with(value: Any) -> Any:
    match value:
        case {"__overwrite__": new} | {"type": "__overwrite__", "value": new}:
            return new or []
    return None


def _as_message(channel: str, value: Any) -> Said | None:
    """The value as a message, if it has any of the forms that LangChain accepts for one."""
    match value:
        case str() if channel == "messages":
            return Said("user", value)
        case [str(role), str() | list() as content] if role in _ROLES:
            return Said(_ROLES[role], content)
        case {"type": "remove", "id": str(removed)}:
            return Said("remove", None, id=removed)
        case {"content": content} if isinstance(kind := value.get("role") or value.get("type"), str):
            kind = kind.removesuffix("MessageChunk").lower()
            if kind in _ROLES or "role" in value:
                if calls := value.get("tool_calls"):
                    blocks = (
                        content if isinstance(content, list) else [{"type": "text", "text": content or ""}]
                    )
                    content = [*blocks, *calls]
                return Said(_ROLES.get(kind, kind), content, id=value.get("id"))
    return None


def _after_write(before: list[Said], channel: str, value: Any) -> list[Said]:
    """Apply a write to a channel as LangGraph does: a message with a known id is replaced or removed."""
    after = [] if _overwritten_with(value) is not None else before
    for said in _said_in(channel, value):
        place = next((n for n, one in enumerate(after) if said.id and one.id == said.id), len(after))
        if said.id == _REMOVE_ALL:
            after.clear()
        else:
            after[place : place + 1] = [] if said.role == "remove" else [said]
    return after


def _with_strands_bytes(value: dict[str, Any]) -> Any:
    """Unwrap Strands' encoding of bytes to plain base64, which is how an export gives bytes."""
    return value.get("data") if value.get("__bytes_encoded__") is True else value


def _in_strands_snapshot(data: bytes) -> Iterator[Said]:
    try:
        snapshot = json.loads(data, object_hook=_with_strands_bytes)
    except ValueError:
        return
    match snapshot:
        case {"scope": "agent", "data": dict(saved)}:
            # A message with no content of its own is one of the chat's.
            own = [one for one in saved.get("messages", ()) if "content" in one]
            yield from _all_said([("messages", own), *saved.get("state", {}).items()])
        case {"scope": "multiAgent", "data": {"state": dict(saved)}}:
            if task := saved.get("current_task"):
                yield Said("user", [{"text": task}] if isinstance(task, str) else task)
            for node in saved.get("node_results", {}).values():
                yield from _said_in("messages", node["result"].get("message"))
