"""The writes that give the eraser a copy to delete: a pointer, a claim, and the owner's purge reopened.

The transaction that writes the pointer also changes the owner's purge record, or checks that there is none.
So a pass that began before the pointer existed can never confirm the record.
"""

from collections.abc import Iterable
from contextlib import suppress
from itertools import chain

from boto3.dynamodb.conditions import Attr

from chatpurge.aws.dynamo import ABSENT, Refused, Write, tries
from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys
from chatpurge.core.errors import Conflict
from chatpurge.core.keys import Key
from chatpurge.core.model import (
    BUILTIN,
    UNKNOWN_USER,
    VERSION,
    AccountPolicy,
    Cause,
    Copy,
    PurgeRecord,
    Subject,
)
from chatpurge.ledger import (
    accounts,
    audit,
    copies,
    hiding,
    key_claims,
    owners,
    records,
    reopening,
    user_entries,
)


def policy_for_tracking(stores: Stores, account: str) -> AccountPolicy:
    policy = accounts.ensure(stores, account)
    if not {account, None}.isdisjoint(stores.config.sources.values()):
        # The settings attach an app to this account. The account's row says so only after a function has come
        # across the account.
        policy = policy.but(attached=True)
    return policy


def track(stores: Stores, policy: AccountPolicy, owner: Subject, made: list[Copy]) -> None:
    """Write pointers in one transaction, whether their owner lives, is being purged or is gone."""
    for _ in tries(20):
        with suppress(Refused):
            if _record(stores, policy, owner, made):
                return
        if policy.closed_at is not None:
            # The write may have been refused because the account was reopened.
            policy = policy_for_tracking(stores, policy.account)
    raise Conflict(f"the purge record of {owner.kind} {owner.id!r} kept changing; track the copy again")


def _record(stores: Stores, policy: AccountPolicy, owner: Subject, made: list[Copy]) -> bool:
    """Write the pointers. Returns False if a purge of the owner began meanwhile, so the caller must retry."""
    if known := records.of_subject(stores, owner.account, owner.kind, owner.id):
        opening = reopening.for_late_copy(stores, known, max(copy.tracked_at for copy in made))
        stores.db.commit(*_write(stores, made, known[0].path), *opening, *_enter_if_unknown(stores, known[0]))
        return True
    row = None
    if owner.kind == "copy":
        alive, proof_of_absence = policy.closed_at is None, []
    else:
        own_row = owners.own_row(owner)
        # A retry runs this in the API, which may read no content.
        row = stores.chats.get_many([own_row], (keys.PARTITION, keys.SORT, "user", "folder_id")).get(own_row)
        if row is not None and owner.kind == "chat":
            owner = owner.but(
                folder_id=row.get("folder_id"), user=keys.user_digest(owner.account, row["user"])
            )
        # An attached app's chats are in its own table, so a missing row does not mean that the chat is gone.
        # Only a built-in chat can be in a folder.
        alive = row is not None or (
            owner.kind == "chat" and bool(policy.attached) and owner.folder_id is None
        )
        proof_of_absence = [stores.chats.check(own_row, ABSENT)]
    pointing = _write(stores, made, owner.path)
    if not alive:
        # If nothing says whose chat it was, a hold on any user has to cover it.
        owner = owner.but(user=owner.user or UNKNOWN_USER) if owner.kind == "chat" else owner
        record = hiding.new_record(stores, owner, Cause(reason="late_copy"), urgent=True).but(tracked=True)
        hidden = [records.save(stores, record), audit.about(stores, record, "Hidden")]
        stores.db.commit(*pointing, *hidden, *_enter_if_unknown(stores, record), *proof_of_absence)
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
            if policy.closed_at is not None:
                # A record of its own would call the chat erased, though an app may still have it.
                writes += reopening.of_offboarding(stores, policy)
    stores.db.commit(*writes)
    # The key of an attached chat's purge record is known only to its source, so the transaction could not
    # check that there is none. That is checked here, afterwards.
    return not (policy.attached and records.of_subject(stores, owner.account, owner.kind, owner.id))


def _enter_if_unknown(stores: Stores, purge: PurgeRecord) -> list[Write]:
    """An entry lets users' receipts say that a copy may be theirs. The purge's next pass gives it a TTL."""
    is_unknown = (purge.kind, purge.source, purge.user) == ("chat", BUILTIN, UNKNOWN_USER)
    return user_entries.add(stores, purge, clock.now()) if is_unknown else []


def move(stores: Stores, copy: Copy, path: str) -> None:
    """Give a pointer to another path. The copy always has an owner, and a failed call can be repeated."""
    old, unchanged = copies.pointer_key(copy), Attr("token").eq(copy.token)
    stores.db.commit(*_write(stores, [copy], path), stores.ledger.check(old, unchanged))
    claims = key_claims.abandon(stores, copy) if key_claims.applies_to(copy) else []
    stores.db.commit(stores.ledger.delete(old, when=unchanged), *claims)


def _mark_attached_chat(stores: Stores, marker: Key, user: str | None) -> Write:
    """A call that names no user keeps the one that an earlier call named. Two users make it unknown."""
    if user is None:
        return stores.ledger.update(marker, {"version": VERSION})
    earlier = (stores.ledger.get(marker) or {}).get("told_user")
    unchanged = Attr("told_user").not_exists() if earlier is None else Attr("told_user").eq(earlier)
    told = user if earlier in (None, user) else UNKNOWN_USER
    return stores.ledger.update(marker, {"version": VERSION, "told_user": told}, when=unchanged)


def _write(stores: Stores, made: Iterable[Copy], path: str) -> list[Write]:
    placed = [copy.but(path=path) for copy in made]
    # Two spellings of one id share a claim, and a transaction may write a row only once.
    claimed = {key_claims.key_of(copy): copy for copy in placed if key_claims.applies_to(copy)}
    claims = key_claims.claim(stores, list(claimed.values()))
    return [*(copies.point(stores, copy) for copy in placed), *chain(*claims)]
