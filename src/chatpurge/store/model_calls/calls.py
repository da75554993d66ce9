"""Works out what one call left at its provider, whichever SDK made it. No I/O.

Only what the call created or added to counts. A file or store that it only read may belong to another owner,
and must not be kept for this chat or erased with it. The other danger is claiming too much, so a call that we
do not understand is recorded so that receipts list it as unknown.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

# A stream's first event has the id. We wait for a few more, because proxies may send pings first.
_EVENTS_TO_WAIT = 3


class StoredCopy(NamedTuple):
    kind: str
    # None if a model saw the content, and nothing that we can delete was stored.
    remote_id: str | None
    model: str | None


@dataclass(frozen=True)
class PartOf:
    """Content inside a copy that existed before the call, such as a message added to a conversation.

    If nobody has tracked that copy, the call's owner does not become its owner.
    """

    kind: str
    remote_id: str
    # A separate copy that the existing one generated, such as the output file of a batch.
    generated: StoredCopy | None = None
    # False if the call only searched or fetched it.
    is_added: bool = True

    @property
    def unclaimed(self) -> StoredCopy:
        return StoredCopy(self.kind, None, None)


Found = StoredCopy | PartOf


def seen_by(model: str | None) -> StoredCopy:
    return StoredCopy("response", None, model)


# Without a model, a receipt lists copies under unknown terms, with no end date.
UNKNOWN = seen_by(None)


class Call:
    """One call to a provider. Each method returns only the copies that no earlier method returned.

    There is a subclass for each API. It examines the request in `__init__`, and the response in `_find`.
    """

    # After the id has arrived, a stream event is parsed only if it contains one of these strings.
    _MARKS: tuple[bytes, ...] = ()

    def __init__(self, model: object = None) -> None:
        self._model = text(model)
        # The kind of copy that the call creates. If `_wants_id` is set, the provider stores that copy and the
        # response has its id.
        self._kind: str | None = None
        self._wants_id = False
        self._has_id = False
        # What the request alone reveals. It is recorded even if no response arrives.
        self._exposed: list[Found] = []
        self._returned: set[Found] = set()
        self._line = bytearray()
        self._data: list[bytes] = []
        self._events = 0

    @property
    def reads_body(self) -> bool:
        return self._kind is not None

    @property
    def awaits_id(self) -> bool:
        return self._wants_id and self._events < _EVENTS_TO_WAIT

    def read_document(self, data: bytes | str) -> list[Found]:
        try:
            document = json.loads(data)
        except ValueError:
            return []
        return self._new(self._find(document)) if isinstance(document, dict) else []

    def read_events(self, chunk: bytes) -> list[Found]:
        """Reads the next chunk of a server-sent event stream. A chunk may end in the middle of an event."""
        found = []
        for piece in chunk.splitlines(keepends=True):
            self._line += piece
            if not piece.endswith(b"\n"):
                continue
            line = bytes(self._line).rstrip()
            self._line.clear()
            if line.startswith(b"data:"):
                self._data.append(line.removeprefix(b"data:"))
            elif not line and self._data:
                event = b"\n".join(self._data)
                self._data.clear()
                self._events += 1
                # Nearly all events are text deltas, not worth parsing a second time.
                if self._wants_id or any(mark in event for mark in self._MARKS):
                    found += self.read_document(event)
        return found

    def exposure(self) -> list[Found]:
        """Returns entries which record that the provider saw the content, unless a stored copy shows that."""
        unnamed = [StoredCopy(self._kind, None, self._model)] if self._kind and not self._has_id else []
        return self._new([*unnamed, *self._exposed])

    def _find(self, document: dict[str, Any]) -> Iterator[Found]:
        return iter(())

    def _made(self, remote_id: object) -> Iterator[StoredCopy]:
        if self._wants_id and self._kind and text(remote_id):
            self._wants_id, self._has_id = False, True
            yield StoredCopy(self._kind, text(remote_id), self._model)

    def _expose_model(self) -> None:
        if self._model:
            self._exposed.append(seen_by(self._model))

    def _new(self, copies: Iterable[Found]) -> list[Found]:
        new = [copy for copy in dict.fromkeys(copies) if copy not in self._returned]
        self._returned.update(new)
        return new


def text(value: object) -> str | None:
    return value if isinstance(value, str) and value else None


def field(node: object, *path: str) -> Any:
    """Returns the value at `path`, or None. A request body can have any shape that the caller gave it."""
    for name in path:
        node = node.get(name) if isinstance(node, Mapping) else None
    return node


def member_of(route: str, collections: Mapping[str, str]) -> PartOf | None:
    """Returns the copy that a route names. For example, `vector_stores/vs_1/files` names the store `vs_1`."""
    for collection, kind in collections.items():
        if route.startswith(f"{collection}/"):
            return PartOf(
                kind,
                route.removeprefix(f"{collection}/").partition("/")[0],
                is_added=not route.endswith("/search"),
            )
    return None
