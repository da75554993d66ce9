"""Wrapping a model provider's client, so that its calls are tracked for a chat, a folder or an account."""

from functools import partial
from typing import Any, Protocol

from chatpurge.core import keys
from chatpurge.core.errors import InvalidInput
from chatpurge.core.kinds import KINDS
from chatpurge.core.model import Copy
from chatpurge.ledger import copies, key_claims
from chatpurge.store import tracking
from chatpurge.store.account import Account
from chatpurge.store.chat import Chat
from chatpurge.store.folder import Folder
from chatpurge.store.model_calls import recording
from chatpurge.store.model_calls.calls import StoredCopy
from chatpurge.store.model_calls.recording import Client


class _Awaited(Protocol):
    """A handle of `chatpurge.aio`."""

    @property
    def _blocking(self) -> Chat | Folder | Account: ...


def tracked(
    client: Client, owner: Chat | Folder | Account | _Awaited, *, connection: str, store: bool | None = None
) -> Client:
    """Return a client like the one given, which tracks its calls and what they store against `owner`.

    It takes the clients of `openai`, `anthropic`, `google-genai` and boto3's `bedrock-runtime`, and
    LangChain's and Strands' models that hold one.

    `client` is unchanged, and the two share one connection pool. `store=False` becomes the default
    of calls that do not set `store` themselves. If `client` is tracked already, the result
    keeps nothing of that: its calls belong to `owner` alone.
    """
    if hasattr(owner, "_blocking"):
        owner = owner._blocking
    # `recording` refuses an owner of any other type.
    known = _of_connection(owner, connection) if hasattr(owner, "_stores") else {}
    return recording.tracked(client, owner, connection=connection, store=store, **known)


def _of_connection(owner: Chat | Folder | Account, connection: str) -> dict[str, Any]:
    """What the recorder needs to know of a connection. An unknown one is refused before any copy is made."""
    provider, config = tracking.provider_of(owner._stores, connection), owner._stores.config
    if "response" not in KINDS[provider]:
        raise InvalidInput(f"connection {connection!r} is for {provider}, which is no model provider")
    reached: str | None = provider
    if provider == "openai":
        reached = None if config.compatible is None else config.compatible.get(connection, provider)
    return {
        "provider": provider,
        "kinds": KINDS[provider],
        "reaches": reached,
        "region": (config.regions or {}).get(connection),
        # Each of an account's own copies is kept under the time when it was tracked, so no key finds it.
        "own_copy": None if isinstance(owner, Account) else partial(_own_copy, owner, connection),
        "has_owner": lambda kind, remote_id: key_claims.has_owner(
            owner._stores, connection=connection, provider=provider, kind=kind, remote_id=remote_id
        ),
    }


def _own_copy(owner: Chat | Folder, connection: str, kind: str, remote_id: str) -> StoredCopy | None:
    if isinstance(owner, Chat):
        path = keys.owner_path("chat", owner.id, owner.folder_id)
    else:
        path = keys.owner_path("folder", owner.id, None)
    wanted = Copy(
        account=owner._row.account,
        path=path,
        connection=connection,
        provider="",
        kind=kind,
        remote_id=remote_id,
        tracked_at=0,
    )
    ledger = owner._stores.ledger
    # The pointer is read first, because the eraser replaces a copy's pointer with its outcome row.
    row = ledger.get(copies.pointer_key(wanted)) or ledger.get(copies.outcome_key(wanted))
    return None if row is None else StoredCopy(kind, remote_id, row.get("model"))
