"""The operations of a backend that keeps its chats' content in a store of its own.

The danger is that registering an old chat erases it. So an import of chats that have expired must say how
many it expects, which a dry run tells.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from chatpurge.core import clock, rules, validate
from chatpurge.core.errors import Conflict
from chatpurge.core.model import Selection
from chatpurge.ledger import accounts, audit
from chatpurge.operations import registration_schemas as schemas
from chatpurge.operations.call import Call, TryAgain
from chatpurge.operations.roles import operation
from chatpurge.retention import store_answers
from chatpurge.store import registering


@contextmanager
def _contention_as_try_again() -> Iterator[None]:
    """A backend takes a 409 for final. So a conflict that passes, and that has no code, becomes a 429."""
    try:
        yield
    except Conflict as conflict:
        if conflict.code is None:
            raise TryAgain(str(conflict)) from None
        raise


def _instant(field: str, given: datetime | None) -> int | None:
    """The backend's clock may be a little ahead of ours."""
    if given is None:
        return None
    now = clock.now()
    is_skewed = now < clock.to_instant(given) <= now + rules.MARGIN
    return now if is_skewed else validate.past_instant(field, given, now)


def _described(chat: schemas.PutChat | schemas.ExistingChat, place: str = "") -> registering.Described:
    """`place` is where the chat is in the request, for errors."""
    if isinstance(chat, schemas.PutChat):
        # A backend makes this call when it writes to a chat, so the first call is activity too.
        active_at: int | None = clock.now()
    else:
        active_at = _instant(f"{place}active_at", chat.active_at)
    return registering.Described(
        id=chat.chat_id,
        user=chat.user_id,
        folder_id=chat.folder_id,
        created_at=_instant(f"{place}created_at", chat.created_at),
        active_at=active_at,
        lifetime=None if chat.expires_in_seconds is None else timedelta(seconds=chat.expires_in_seconds),
    )


def _answer(living: registering.Living) -> schemas.RegisteredChat:
    row = living.row
    return schemas.RegisteredChat(
        account_id=row.account,
        chat_id=row.id,
        user_id=row.user,
        folder_id=row.folder_id,
        created_at=clock.to_datetime(row.created_at),
        expires_at=clock.to_datetime(living.expires_at),
    )


@operation("operator", "app")
def put_chat(call: Call, body: schemas.PutChat) -> schemas.RegisteredChat:
    chat = _described(body)
    with _contention_as_try_again():
        return _answer(registering.register(call.stores, body.account_id, chat))


@operation("operator", "auditor", "app")
def get_chat(call: Call, account_id: str, chat_id: str) -> schemas.RegisteredChat:
    validate.identifier("account_id", account_id)
    with _contention_as_try_again():
        return _answer(registering.read(call.stores, account_id, validate.identifier("chat_id", chat_id)))


@operation("operator", "app")
def track_copies(call: Call, body: schemas.TrackCopies) -> schemas.Tracked:
    named = body.model_dump(include={"connection", "kind", "model", "chat_id", "folder_id"})
    with _contention_as_try_again():
        registering.track(call.stores, body.account_id, remote_id=body.remote_ids, **named)
    return schemas.Tracked(tracked=len(set(body.remote_ids or ())))


@operation("operator", "app")
def import_chats(call: Call, body: schemas.Import) -> schemas.Imported:
    account = body.account_id
    chats = [_described(chat, f"chats.{at}.") for at, chat in enumerate(body.chats)]
    plan = registering.plan(call.stores, account, chats)
    stores = store_answers.to_ask(call.pipeline, account, Selection(chat_ids=()))
    if not body.dry_run:
        _require_agreed(plan.count("expiring"), body.expect_expiring, stores)
        if plan.count("living", "expiring"):
            # The record comes first, so that an import that fails halfway has one too.
            details = {"living": plan.count("living"), "expiring": plan.count("expiring")}
            entry = audit.write(call.stores, "Chats Imported", account, actor=call.actor(), details=details)
            call.stores.db.commit(entry)
        with _contention_as_try_again():
            plan = registering.carry_out(call.stores, plan)
        if plan.count("expiring"):
            call.sweep_now()
    return schemas.Imported(
        account_id=account,
        exists=accounts.exists(plan.policy),
        retention_days=plan.policy.days,
        counted_from=plan.policy.counted_from,
        living=plan.count("living"),
        expiring=plan.count("expiring"),
        expiring_soon=plan.expiring_by(clock.now() + clock.HOUR),
        known=plan.count("known"),
        gone=plan.count("gone"),
        refused=plan.refused,
        stores=stores,
        dry_run=body.dry_run,
    )


def _require_agreed(expiring: int, expected: int, stores: list[store_answers.StoreToAsk]) -> None:
    if expiring > expected:
        raise Conflict(
            f"{expiring:,} of these chats would expire at once, and expect_expiring is {expected:,}; "
            "none of them was registered"
        )
    if expiring and (observed := [store.name for store in stores if not store.enforced]):
        # Their purges would end without deleting anything there, and nothing would come back for them.
        raise Conflict(
            f"connection {observed[0]} is only observed, so the chats that have expired would stay in it. "
            "Enforce it first; none of these chats was registered"
        )
