"""Which further copies an OpenAI response or batch has generated, as its own document shows. No I/O.

The wrapper reads this from what the app reads. The eraser reads it too, since the app may have stopped early.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from chatpurge.core.copies import Attempt

# The state of a pointer whose generated copies have pointers of their own.
LISTED = "listed"
# The state of a pointer whose response was deleted although it could not be read.
DELETED_UNREAD = "deleted unread"
_UNFINISHED = ("queued", "validating", "in_progress", "finalizing", "cancelling")


@dataclass(frozen=True)
class HasGenerated(Attempt):
    """The copy stays pending until these kinds and ids have pointers, because only it shows them."""

    copies: tuple[tuple[str, str | None], ...] = ()


# Receipts list a call that has no id and no model as a copy with no end date.
UNREAD = HasGenerated("pending", state=DELETED_UNREAD, copies=(("response", None),))


def is_unfinished(document: Mapping[str, Any]) -> bool:
    return document.get("status") in _UNFINISHED


def of_stored(document: Mapping[str, Any]) -> list[tuple[str, str]]:
    """The kinds and ids that a stored response or batch generated. What its tools were given is left out."""
    made = (one for one in in_output(document.get("output")) if not mentions(document.get("tools"), one[1]))
    return list(dict.fromkeys([*made, *(("file", file) for file in results_of_batch(document))]))


def results_of_batch(document: Mapping[str, Any]) -> list[str]:
    files = (document.get(f"{name}_file_id") for name in ("output", "error"))
    return [file for file in files if file and isinstance(file, str)]


def in_output(node: object) -> Iterator[tuple[str, str]]:
    """Yields the containers and files that a response generated.

    Files inside a container are skipped, since they are deleted with it. A `file_citation` is skipped, since
    it names a file that was only searched.
    """
    match node:
        case list():
            for child in node:
                yield from in_output(child)
        case {"type": "code_interpreter_call", "container_id": str(container)} | {
            "type": "shell_call",
            "environment": {"container_id": str(container)},
        } if container:
            yield "container", container
        case {"type": "file_path", "file_id": str(file)} if file:
            yield "file", file
        case dict():
            yield from in_output([node.get("content"), node.get("annotations")])


def mentions(node: object, remote_id: str) -> bool:
    if isinstance(node, Mapping):
        return mentions(list(node.values()), remote_id)
    if isinstance(node, list | tuple):
        return any(mentions(child, remote_id) for child in node)
    return node == remote_id
