"""Recording that a provider holds a copy. A copy is always accepted, however late it is tracked.

This module checks what the app passed, and `ledger/pointers.py` stores it.
"""

from collections.abc import Sequence

from chatpurge.aws.parallel import chunks
from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys, validate
from chatpurge.core.errors import InvalidInput
from chatpurge.core.kinds import APP_CHOOSES_KEYS, KINDS
from chatpurge.core.model import Copy, Subject
from chatpurge.ledger import pointers

MAX_NAME_BYTES = 512
# What S3 Vectors allows.
MAX_KEY_BYTES = 1024
MAX_IDS = 10_000
# Each id needs up to three writes, for its pointer and its claim. A transaction holds 100 writes, and the
# owner needs a few.
IDS_A_TRANSACTION = 28


def track(
    stores: Stores,
    account: str,
    *,
    connection: str,
    kind: str,
    remote_id: str | Sequence[str] | None,
    model: str | None,
    chat_id: str | None,
    folder_id: str | None,
    user: str | None = None,
) -> None:
    parts = checked(stores, account, connection=connection, kind=kind, remote_id=remote_id, model=model)
    check_owner(chat_id, folder_id, user)
    record(stores, account, parts, chat_id, folder_id, user)


def record(
    stores: Stores,
    account: str,
    parts: Sequence[list[Copy]],
    chat_id: str | None,
    folder_id: str | None,
    user: str | None,
) -> None:
    """Write the pointers to copies that `checked` has made."""
    policy = pointers.policy_for_tracking(stores, account)
    digest = None if user is None else keys.user_digest(account, user)
    for made in parts:
        pointers.track(stores, policy, owner_of(made[0], chat_id, folder_id).but(user=digest), made)


def check_owner(chat_id: str | None, folder_id: str | None, user: str | None) -> None:
    validate.optional_identifier("chat_id", chat_id)
    validate.optional_identifier("folder_id", folder_id)
    if validate.optional_identifier("user", user) is not None and chat_id is None:
        raise InvalidInput("user says whose chat it is, so it needs chat_id")


def checked(
    stores: Stores,
    account: str,
    *,
    connection: str,
    kind: str,
    remote_id: str | Sequence[str] | None,
    model: str | None,
) -> list[list[Copy]]:
    """The copies that the app has described, in parts that each fit one transaction."""
    provider = provider_of(stores, connection)
    validate.choice("kind", kind, KINDS[provider])
    if model is not None:
        validate.text("model", model, max_bytes=MAX_NAME_BYTES)
    remote_ids = _remote_ids(remote_id, provider)
    copy = Copy(
        account=account,
        path="",
        connection=connection,
        provider=provider,
        # By the time of the purge, the connection may be gone or lead elsewhere.
        region=(stores.config.regions or {}).get(connection),
        kind=kind,
        model=model,
        tracked_at=clock.now(),
    )
    return [[copy.but(remote_id=one) for one in part] for part in chunks(remote_ids, IDS_A_TRANSACTION)]


def _remote_ids(given: object, provider: str) -> list[str | None]:
    is_key = provider in APP_CHOOSES_KEYS
    if given is None and is_key:
        raise InvalidInput(f"a copy in {provider} needs a remote_id, because it is deleted by its key")
    if given is None:
        return [None]
    several = given if isinstance(given, list | tuple) else [given]
    if len(several) > MAX_IDS:
        raise InvalidInput(f"remote_id may list up to {MAX_IDS:,} ids, not {len(several):,}")
    most = MAX_KEY_BYTES if is_key else MAX_NAME_BYTES
    return list(dict.fromkeys(validate.text("remote_id", one, max_bytes=most) for one in several))


def owner_of(copy: Copy, chat_id: str | None, folder_id: str | None) -> Subject:
    if chat_id is not None:
        return Subject(account=copy.account, kind="chat", id=chat_id)
    if folder_id is not None:
        return Subject(account=copy.account, kind="folder", id=folder_id)
    # A call that stored nothing has nothing to delete, so a day of them can share a row.
    since = copy.tracked_at if copy.remote_id else copy.tracked_at // clock.DAY * clock.DAY
    return Subject(account=copy.account, kind="copy", id=f"{since:013d}-{copy.sort_key[-16:]}")


def provider_of(stores: Stores, connection: str) -> str:
    usable = {name: provider for name, provider in stores.config.providers.items() if KINDS.get(provider)}
    if not isinstance(connection, str) or connection not in usable:
        names = ", ".join(sorted(usable)) or "it has none"
        raise InvalidInput(f"connection must name a model provider of this deployment ({names})")
    return usable[connection]
