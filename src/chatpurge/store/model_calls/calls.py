"""What one call to a provider left there, whichever SDK made it. No I/O.

Only what the call made or added to counts. A file or store that it merely read may be another
owner's, and must not be kept for this chat or erased with it. The other danger is claiming
too much, so a call that is not understood is recorded in a way that receipts list as unknown.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

# The id is in the first event. A few more are allowed for, since proxies send pings.
_EVENTS_TO_WAIT = 3


class StoredCopy(NamedTuple):
    kind: str
    # None if a model saw the content, and nothing that we can delete was stored.
    remote_id: str | None
    model: str | None


@dataclass(frozen=True)
class PartOf:
    """Content in a copy that existed before the call. The call cannot claim one that nobody tracked."""

    kind: str
    remote_id: str
    # What that copy generated, if the content has an id of its own.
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
    """Each method returns only the copies that no earlier one returned.

    A subclass for each API says in `__init__` what the request shows, and in `_find` what the answer does.
    """

    # An event without one of these names nothing that was generated.
    _MARKS: tuple[bytes, ...] = ()

    def __init__(self, model: object = None) -> None:
        self._model = text(model)
        # The kind of what it makes. With `_wants_id`, the provider stores that and the answer names it.
        self._kind: str | None = None
        self._wants_id = False
        self._has_id = False
        # What is true of the call whatever its answer, and even if none arrives.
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
        """Reads the next piece of a server-sent event stream, cut anywhere."""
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
        """That the provider saw the content, where no stored copy says so already."""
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
    """None if any step is missing, since a request's body is whatever the caller passed."""
    for name in path:
        node = node.get(name) if isinstance(node, Mapping) else None
    return node


def member_of(route: str, collections: Mapping[str, str]) -> PartOf | None:
    """The copy named by a route of the form `{collection}/{id}`, whatever follows."""
    for collection, kind in collections.items():
        if route.startswith(f"{collection}/"):
            return PartOf(
                kind,
                route.removeprefix(f"{collection}/").partition("/")[0],
                is_added=not route.endswith("/search"),
            )
    return None


def mentions(node: object, remote_id: str) -> bool:
    if isinstance(node, Mapping):
        return mentions(list(node.values()), remote_id)
    if isinstance(node, list | tuple):
        return any(mentions(child, remote_id) for child in node)
    return node == remote_id
