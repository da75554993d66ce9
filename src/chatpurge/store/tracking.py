"""Recording that a provider holds a copy. A copy is always accepted, however late it is tracked.

The transaction that writes the pointer also changes the owner's purge record, or checks that there is none.
So a pass that began before the pointer existed can never confirm the record.
"""

from collections.abc import Sequence
from contextlib import suppress

from boto3.dynamodb.conditions import Attr

from chatpurge.aws.dynamo import ABSENT, Refused, Write, tries
from chatpurge.aws.parallel import chunks
from chatpurge.aws.stores import Stores
from chatpurge.connectors.kinds import APP_CHOOSES_KEYS, KINDS
from chatpurge.core import clock, keys, validate
from chatpurge.core.errors import Conflict, InvalidInput
from chatpurge.core.keys import Key
from chatpurge.core.model import UNKNOWN_USER, VERSION, AccountPolicy, Cause, Copy, Subject
from chatpurge.ledger import accounts, audit, hiding, owners, pointers, records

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
    provider = provider_of(stores, connection)
    validate.choice("kind", kind, KINDS[provider])
    validate.optional_identifier("chat_id", chat_id)
    validate.optional_identifier("folder_id", folder_id)
    if validate.optional_identifier("user", user) is not None and chat_id is None:
        raise InvalidInput("user says whose chat it is, so it needs chat_id")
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
    policy = accounts.ensure(stores, account)
    if policy.closed_at is None and not {account, None}.isdisjoint(stores.config.sources.values()):
        # The settings attach an app to this account. The account's row says so only after a function has come
        # across the account.
        policy = policy.but(attached=True)
    digest = None if user is None else keys.user_digest(account, user)
    for part in chunks(remote_ids, IDS_A_TRANSACTION):
        made = [copy.but(remote_id=one) for one in part]
        _track_together(stores, policy, _owner(made[0], chat_id, folder_id).but(user=digest), made)


def _remote_ids(given: object, provider: str) -> list[str | None]:
    is_key = provider in APP_CHOOSES_KEYS
    if given is None and not is_key:
        return [None]
    several = given if isinstance(given, list | tuple) else [given]
    if len(several) > MAX_IDS:
        raise InvalidInput(f"remote_id may list up to {MAX_IDS:,} ids, not {len(several):,}")
    most = MAX_KEY_BYTES if is_key else MAX_NAME_BYTES
    return list(dict.fromkeys(validate.text("remote_id", one, max_bytes=most) for one in several))


def _owner(copy: Copy, chat_id: str | None, folder_id: str | None) -> Subject:
    if chat_id is not None:
        return Subject(account=copy.account, kind="chat", id=chat_id)
    if folder_id is not None:
        return Subject(account=copy.account, kind="folder", id=folder_id)
    # A call that stored nothing has nothing to delete, so a day of them can share a row.
    since = copy.tracked_at if copy.remote_id else copy.tracked_at // clock.DAY * clock.DAY
    return Subject(account=copy.account, kind="copy", id=f"{since:013d}-{copy.sort_key[-16:]}")


def _track_together(stores: Stores, policy: AccountPolicy, owner: Subject, made: list[Copy]) -> None:
    for _ in tries(20):
        with suppress(Refused):
            if _record(stores, policy, owner, made):
                return
    raise Conflict(f"the purge record of {owner.kind} {owner.id!r} kept changing; track the copy again")


def provider_of(stores: Stores, connection: str) -> str:
    usable = {name: provider for name, provider in stores.config.providers.items() if KINDS.get(provider)}
    if not isinstance(connection, str) or connection not in usable:
        names = ", ".join(sorted(usable)) or "it has none"
        raise InvalidInput(f"connection must name a model provider of this deployment ({names})")
    return usable[connection]


def _record(stores: Stores, policy: AccountPolicy, owner: Subject, made: list[Copy]) -> bool:
    """Write the pointers. Returns False if a purge of the owner began meanwhile, so the caller must retry."""
    if known := records.of_subject(stores, owner.account, owner.kind, owner.id):
        stores.db.commit(*pointers.write(stores, made, known[0].path), *pointers.reopen(stores, known))
        return True
    row = None
    if owner.kind == "copy":
        alive, proof_of_absence = policy.closed_at is None, []
    else:
        own_row = owners.own_row(owner)
        row = stores.chats.get(own_row)
        if row is not None and owner.kind == "chat":
            owner = owner.but(
                folder_id=row.get("folder_id"), user=keys.user_digest(owner.account, row["user"])
            )
        # An attached app's chats are in its own table, so a missing row does not mean that the chat is gone.
        alive = row is not None or (owner.kind == "chat" and _may_live_in_an_app(stores, policy))
        proof_of_absence = [stores.chats.check(own_row, ABSENT)]
    pointing = pointers.write(stores, made, owner.path)
    if not alive:
        # If nothing says whose chat it was, a hold on any user has to cover it.
        owner = owner.but(user=owner.user or UNKNOWN_USER) if owner.kind == "chat" else owner
        record = hiding.new_record(stores, owner, Cause(reason="late_copy"), urgent=True).but(tracked=True)
        stores.db.commit(
            *pointing, records.save(stores, record), audit.about(stores, record, "Hidden"), *proof_of_absence
        )
        return True
    writes = [*pointing, records.no_tombstone(stores, owner.key)]
    if owner.kind != "copy":
        # The marker tells the eraser that this owner has pointers, which saves a query for each owner that
        # has none. It also lets a purge find them if a restore from backup has lost the owner's row.
        marker_key = keys.tracked_marker(owner.account, owner.kind, owner.id)
        if row is not None:
            marker = owner.model_dump(include={"folder_id", "user"}, exclude_none=True)
            writes.append(stores.ledger.put(marker_key, {"version": VERSION, **marker}))
        else:
            writes.append(_mark_attached_chat(stores, marker_key, owner.user))
    stores.db.commit(*writes)
    # The key of an attached chat's purge record is known only to its source, so the transaction could not
    # check that there is none. That is checked here, afterwards.
    return not (policy.attached and records.of_subject(stores, owner.account, owner.kind, owner.id))


def _mark_attached_chat(stores: Stores, marker: Key, user: str | None) -> Write:
    """A call that names no user keeps the one that an earlier call named. Two users make it unknown."""
    if user is None:
        return stores.ledger.update(marker, {"version": VERSION})
    earlier = (stores.ledger.get(marker) or {}).get("told_user")
    unchanged = Attr("told_user").not_exists() if earlier is None else Attr("told_user").eq(earlier)
    told = user if earlier in (None, user) else UNKNOWN_USER
    return stores.ledger.update(marker, {"version": VERSION, "told_user": told}, when=unchanged)


def _may_live_in_an_app(stores: Stores, policy: AccountPolicy) -> bool:
    if not policy.attached or policy.closed_at is None:
        return bool(policy.attached)
    # Until it is confirmed, the offboarding covers every pointer of the account. Afterwards nothing would.
    offboarding = records.read(stores, keys.record(policy.account, "account", str(policy.generation)))
    return offboarding is None or offboarding.state != "confirmed"
