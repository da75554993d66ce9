"""Every kind of connection: what it stores, and for a model provider the routes that delete it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta


@dataclass(frozen=True)
class Kind:
    """One kind of stored thing. A copy's route is `{collection}/{id}` under its connection's base URL."""

    # None if there is no route that we can call.
    collection: str | None
    deletable: bool = True
    # The field and value by which a 2xx body says "deleted". None if the provider sends an empty body.
    proof: tuple[str, object] | None = ("deleted", True)
    # It may still be running, and a POST to its route and `cancel_suffix` stops it.
    cancellable: bool = False
    cancel_suffix: str = "/cancel"
    # It may be running, with no way to cancel it. The provider refuses the delete until it has finished.
    may_be_busy: bool = False
    # What follows the route in a delete.
    delete_query: str = ""
    # Deleting it does not delete its `/items`, so those are deleted first.
    has_items: bool = False
    # The provider answers 403 both for a missing copy and for a key that may not touch it. Only
    # after this time, when it has dropped the copy by itself, can that answer mean "not there".
    forbidden_means_missing_after: timedelta | None = None
    # Text in a 403 answer by which this provider says what others say with 404: the copy does not exist, or
    # belongs to another project.
    forbidden_means_missing_if: str | None = None
    # The provider's SDK names a copy `{collection}/{id}`, so that form is accepted as an id too.
    named_by_path: bool = False
    headers: Mapping[str, str] = field(default_factory=dict)


_RESPONSE = Kind("responses", cancellable=True)
_NO_ROUTE = Kind(None, deletable=False)

# Every provider has `response`, the default of `track`, if only to record that a model saw content.
KINDS: dict[str, dict[str, Kind]] = {
    "openai": {
        "response": _RESPONSE,
        "completion": Kind("chat/completions"),
        "conversation": Kind("conversations", has_items=True),
        "file": Kind("files"),
        "vector_store": Kind("vector_stores", headers={"OpenAI-Beta": "assistants=v2"}),
        "container": Kind("containers"),
        "batch": Kind("batches", deletable=False, cancellable=True),
        "thread": Kind("threads", headers={"OpenAI-Beta": "assistants=v2"}),
        "agent_session": Kind("agents/sessions", may_be_busy=True, headers={"OpenAI-Beta": "agents=v1"}),
    },
    "bedrock": {
        "response": _RESPONSE,
        # The vendors' clients can create these here, and Bedrock's guide gives no delete that we rely on.
        "completion": _NO_ROUTE,
        "conversation": _NO_ROUTE,
        "file": _NO_ROUTE,
        "vector_store": _NO_ROUTE,
        "container": _NO_ROUTE,
        "batch": _NO_ROUTE,
        "thread": _NO_ROUTE,
        "agent_session": _NO_ROUTE,
        "session": _NO_ROUTE,
        "memory_store": _NO_ROUTE,
        # Its output is in the bucket that the call named, and Bedrock has no way to delete its record.
        "async_invoke": _NO_ROUTE,
    },
    "anthropic": {
        "response": _NO_ROUTE,
        "file": Kind("files", proof=("type", "file_deleted")),
        "batch": Kind("messages/batches", proof=("type", "message_batch_deleted"), cancellable=True),
        "session": Kind(
            "sessions",
            proof=("type", "session_deleted"),
            may_be_busy=True,
            headers={"anthropic-beta": "managed-agents-2026-04-01"},
        ),
        "memory_store": Kind(
            "memory_stores",
            proof=("type", "memory_store_deleted"),
            headers={"anthropic-beta": "agent-memory-2026-07-22"},
        ),
    },
    "gemini": {
        "response": _NO_ROUTE,
        "interaction": Kind("interactions", proof=None, cancellable=True),
        "file": Kind(
            "files", proof=None, forbidden_means_missing_after=timedelta(days=2), named_by_path=True
        ),
        "cache": Kind(
            "cachedContents",
            proof=None,
            forbidden_means_missing_if="CachedContent not found",
            named_by_path=True,
        ),
        "batch": Kind("batches", proof=None, cancellable=True, cancel_suffix=":cancel", named_by_path=True),
        # Without `force`, a store that holds documents is refused.
        "file_search_store": Kind(
            "fileSearchStores",
            proof=None,
            delete_query="?force=True",
            forbidden_means_missing_if="does not exist",
            named_by_path=True,
        ),
    },
    "vertex": {"response": _NO_ROUTE, "interaction": _NO_ROUTE, "cache": _NO_ROUTE, "batch": _NO_ROUTE},
    "s3vectors": {"vector": Kind(None)},
    # These are told of every purge, so there is nothing to track.
    "lambda": {},
    "opensearch": {},
    "agentcore_memory": {},
    "langfuse": {},
    "postgres": {},
}

# The providers whose stores know a user by the id itself. See `protocol.py`.
NEEDS_USER_IDS = frozenset({"agentcore_memory", "langfuse", "opensearch"})
# These stores file a chat under its user, so two users' chats with the same id are erased separately.
FILES_BY_USER = frozenset({"agentcore_memory"})
# The user's own stores whose copies are tracked. The app can write under one of their keys again after a
# purge.
APP_CHOOSES_KEYS = frozenset({"s3vectors"})


def is_told(provider: str) -> bool:
    """Whether the store is told of each purge and finds the data itself, with nothing tracked for it."""
    return not KINDS.get(provider)


def is_own_store(provider: str) -> bool:
    """Whether it is a store of the user's own, and not a model provider from the retention catalogue."""
    return is_told(provider) or provider in APP_CHOOSES_KEYS
