"""Finds, in one call of Anthropic's API, the copies that it left at the provider. No I/O."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from chatpurge.connectors.generated_copies import mentions
from chatpurge.store.model_calls.calls import (
    UNKNOWN,
    Call,
    StoredCopy,
    field,
    member_of,
    seen_by,
    text,
)

_COLLECTIONS = {
    "files": "file",
    "messages/batches": "batch",
    "sessions": "session",
    "memory_stores": "memory_store",
}
_NOTHING_TO_RECORD = re.compile(r".+/(cancel|archive|redact|pause|unpause)")
# With any of these a message may be kept on the server, in a form that we cannot delete.
_KEEPS_STATE = ("container", "thread", "resumption")


class AnthropicCall(Call):
    _MARKS = (b"code_execution_output", b'"container"')

    def __init__(self, method: str, route: str, body: Mapping[str, Any]) -> None:
        super().__init__(body.get("model"))
        self._body = body
        self._may_run_code = False
        if method in ("get", "delete") or _NOTHING_TO_RECORD.fullmatch(route):
            return
        if route in _COLLECTIONS:
            self._kind, self._wants_id = _COLLECTIONS[route], True
            if models := [text(field(request, "params", "model")) for request in _each(body.get("requests"))]:
                self._model = models[0]
                self._exposed += [seen_by(model) for model in models if model != self._model]
            if any(_offers_code(field(request, "params")) for request in _each(body.get("requests"))):
                self._exposed.append(UNKNOWN)
        elif route in ("messages", "messages/count_tokens", "complete"):
            self._may_run_code = route == "messages" and bool(body.get("tools"))
            self._exposed.append(seen_by(self._model))
            # If the model refuses the request, the server passes it on to these models. The value `default`
            # names no model, so it is recorded as unknown.
            self._exposed += [seen_by(text(field(one, "model"))) for one in _each(body.get("fallbacks"))]
            keeps_state = any(body.get(name) not in (None, {"type": "disabled"}) for name in _KEEPS_STATE)
            if keeps_state or (body.get("stream") and _offers_code(body)):
                self._exposed.append(UNKNOWN)
        else:
            self._exposed.append(member_of(route, _COLLECTIONS) or UNKNOWN)

    @property
    def reads_body(self) -> bool:
        return self._kind is not None or self._may_run_code

    def _find(self, document: dict[str, Any]) -> Iterator[StoredCopy]:
        self._model = self._model or text(field(document, "agent", "model", "id"))
        yield from self._made(document.get("id"))
        if self._may_run_code:
            if any(field(part, "container") for part in (document, *map(document.get, ("message", "delta")))):
                yield UNKNOWN
            for file in _generated_files([document.get("content"), document.get("content_block")]):
                if not mentions(self._body, file):
                    yield StoredCopy("file", file, self._model)


def _each(value: object) -> list[object]:
    return list(value) if isinstance(value, list | tuple) else [value] if value else []


def _offers_code(request: object) -> bool:
    """Whether the model may run code, which leaves a container and files.

    Their ids are only in the answer, which the app may never read to its end, and no message can be fetched.
    """
    types = (text(field(tool, "type")) or "" for tool in _each(field(request, "tools")))
    return any(one.startswith("code_execution") for one in types)


def _generated_files(node: object) -> Iterator[str]:
    match node:
        case list():
            for child in node:
                yield from _generated_files(child)
        case {"type": "code_execution_output" | "bash_code_execution_output", "file_id": str(file)}:
            yield file
        case dict():
            yield from _generated_files(node.get("content"))
