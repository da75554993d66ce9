"""Finds, in one call of the OpenAI API, the copies that it left at the provider. No I/O."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from chatpurge.connectors.generated_copies import in_output, mentions, results_of_batch
from chatpurge.store.model_calls.calls import (
    UNKNOWN,
    Call,
    Found,
    PartOf,
    StoredCopy,
    field,
    member_of,
    seen_by,
    text,
)

_COLLECTIONS = {
    "responses": "response",
    "chat/completions": "completion",
    "conversations": "conversation",
    "files": "file",
    "vector_stores": "vector_store",
    "containers": "container",
    "batches": "batch",
    "threads": "thread",
    "agents/sessions": "agent_session",
}
ACCEPTS_STORE = ("responses", "chat/completions")
_STORES_NOTHING = re.compile(
    r"embeddings|moderations|completions|images/\w+|audio/(speech|transcriptions|translations)"
    r"|responses/(compact|input_tokens)"
)
# A multipart upload is recorded as a file when it is completed, so its parts are not recorded.
_NOTHING_TO_RECORD = re.compile(r".+/(cancel|pause|resume)|uploads|uploads/[^/]+/parts")


class OpenAICall(Call):
    _MARKS = (b"container_id", b"file_path")

    def __init__(self, method: str, route: str, body: Mapping[str, Any], *, bedrock: bool) -> None:
        super().__init__(body.get("model") or field(body, "agent", "model"))
        self._route, self._body = route, body
        self._polls = method == "get" and bool(re.fullmatch(r"responses/[^/]+", route))
        self._polls_batch = method == "get" and bool(re.fullmatch(r"batches/[^/]+", route))
        if method in ("get", "delete") or _NOTHING_TO_RECORD.fullmatch(route):
            return
        if kind := _kind_made(route):
            self._kind = kind
            # A background response is kept while it runs, whatever `store` says.
            declined = body.get("store") is False and not body.get("background")
            # OpenAI may store a completion by a project's setting. Bedrock documents no such default.
            unasked = bedrock and kind == "completion" and not body.get("store")
            self._wants_id = not declined and not unasked
            if conversation := text(body.get("conversation")) or text(field(body, "conversation", "id")):
                self._exposed.append(PartOf("conversation", conversation))
        elif _STORES_NOTHING.fullmatch(route):
            self._exposed.append(seen_by(self._model))
        else:
            self._expose_model()
            self._exposed.append(member_of(route, _COLLECTIONS) or UNKNOWN)

    @property
    def reads_body(self) -> bool:
        return self._kind is not None or self._polls or self._polls_batch

    def _find(self, document: dict[str, Any]) -> Iterator[Found]:
        if self._polls_batch:
            # A batch's results are files, whose ids appear only after the batch has run.
            for file in results_of_batch(document):
                yield self._fetched("batch", StoredCopy("file", file, None))
            return
        wrapper = {"file": "file", "agent_session": "session"}.get(self._kind or "", "response")
        subject = document.get(wrapper, document)
        if not isinstance(subject, dict):
            return
        # The request's name for the model comes first: on Bedrock it holds the inference profile.
        self._model = self._model or text(subject.get("model")) or text(field(subject, "agent", "model"))
        # `threads/runs` creates a thread but returns the run, which has the thread's id in `thread_id`.
        yield from self._made((self._kind == "thread" and subject.get("thread_id")) or subject.get("id"))
        given = subject.get("tools") if self._polls else self._body
        for kind, remote_id in self._made_on_the_side(subject):
            if remote_id is None:
                continue
            if not mentions(given, remote_id):
                made = StoredCopy(kind, remote_id, self._model)
                yield self._fetched("response", made) if self._polls else made
            elif kind == "container":
                yield PartOf(kind, remote_id)

    def _fetched(self, kind: str, generated: StoredCopy) -> PartOf:
        """Marks output that the call only fetched. The response or batch may belong to another chat."""
        return PartOf(kind, self._route.partition("/")[2], generated, is_added=False)

    def _made_on_the_side(self, subject: dict[str, Any]) -> Iterator[tuple[str, str | None]]:
        # What a background response generates shows only when it is fetched.
        if self._kind == "response" or (self._polls and subject.get("background")):
            yield from in_output([subject.get(name) for name in ("output", "item", "annotation")])
        elif self._route == "threads":
            for store in field(subject, "tool_resources", "file_search", "vector_store_ids") or ():
                yield "vector_store", text(store)


def _kind_made(route: str) -> str | None:
    if re.fullmatch(r"uploads/[^/]+/complete", route):
        return "file"
    return "thread" if route == "threads/runs" else _COLLECTIONS.get(route)
