"""Chats whose content is in a backend's own store. Each is an ordinary chat's row, with no messages.

The danger is that a purge of such a chat erases the backend's content through the connections. So nothing
here starts one by accident: only an import, which has a preview, accepts a chat that has expired, and a copy
of a chat that was never registered goes to `early_copies.py`.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal, NamedTuple, cast, get_args

from chatpurge.aws.dynamo import Refused
from chatpurge.aws.parallel import each
from chatpurge.aws.stores import Stores
from chatpurge.core import clock, rules
from chatpurge.core.errors import Conflict, Gone, InvalidInput, NotFound
from chatpurge.core.model import AccountPolicy
from chatpurge.ledger import accounts, pointers
from chatpurge.sources.builtin.rows import VISIBLE, ChatRow, FolderRow, as_read, at_most
from chatpurge.store import activity, creating, early_copies, ids_only, tracking, visibility

Mismatch = Literal["other_user", "other_folder", "later_end", "later_creation", "folder_gone"]
_Outcome = Literal["living", "expiring", "known", "gone"] | Mismatch

# An account's chats share a partition. More writers would use up its throughput, and throttle the live app.
_WRITERS = 8

# What stops a repeated call, with the field at fault. No message names the user whose chat it is.
_CONFLICTS = {
    "other_user": ("user_id", "is another user's"),
    "other_folder": ("folder_id", "is not in that folder, and a chat's folder never changes"),
    "later_end": ("expires_in_seconds", "was registered with a later end, which cannot be changed"),
}


class Described(NamedTuple):
    """A chat as its backend describes it."""

    id: str
    user: str
    folder_id: str | None
    created_at: int | None
    active_at: int | None
    lifetime: timedelta | None

    def row(self, account: str) -> ChatRow:
        created_at = clock.now() if self.created_at is None else self.created_at
        # A chat that was never written to stays out of the index of activity, which saves a write.
        was_written_to = self.active_at is not None and self.active_at > created_at
        return ChatRow(
            account=account,
            id=self.id,
            user=self.user,
            folder_id=self.folder_id,
            created_at=created_at,
            active_at=self.active_at if was_written_to else None,
            ends_at=creating.own_end(created_at, self.lifetime),
        )

    def mismatch(self, stored: ChatRow) -> Mismatch | None:
        """How a stored chat contradicts this description. What the description leaves out cannot."""
        if self.user != stored.user:
            return "other_user"
        if self.folder_id not in (None, stored.folder_id):
            return "other_folder"
        wanted_end = creating.own_end(stored.created_at, self.lifetime)
        if wanted_end is not None and (stored.ends_at is None or stored.ends_at > wanted_end):
            return "later_end"
        if self.created_at is not None and stored.created_at > self.created_at + rules.MARGIN:
            return "later_creation"
        return None


class Living(NamedTuple):
    row: ChatRow
    policy: AccountPolicy

    @property
    def expires_at(self) -> int:
        return rules.end(self.policy, self.row.expiry_dates).at


def read(stores: Stores, account: str, chat_id: str) -> Living:
    view = visibility.View(ids_only.of(stores), account, chats=[chat_id], ids_only=True)
    return Living(view.chat(chat_id), view.policy)


def register(stores: Stores, account: str, chat: Described) -> Living:
    """Create the chat, or note activity in it if it exists. Raises `Gone` if it is gone."""
    stores = ids_only.of(stores)
    # The first call may have failed halfway, so a repeat hands over early copies too, even if it is late.
    # They are looked for after the chat was found. A read beside that one could come before a copy's note.
    try:
        living = _create_or_note(stores, account, chat)
    except Gone:
        early_copies.hand_over(stores, account, [chat.id])
        raise
    early_copies.hand_over(stores, account, [chat.id])
    return living


def _create_or_note(stores: Stores, account: str, chat: Described) -> Living:
    view = visibility.View(stores, account, chats=[chat.id], ids_only=True)
    try:
        stored = Living(view.chat(chat.id), view.policy)
    except NotFound:
        new = Living(chat.row(account), view.policy)
        if new.expires_at <= clock.now():
            raise InvalidInput(
                f"chat {chat.id!r} would have expired already, and was not registered. "
                "POST /v1/imports registers such chats, and has them purged"
            ).about("created_at", "expired_already") from None
        _ensure_folder(stores, account, chat.folder_id)
        if _create(stores, new.row):
            return new
        stored = read(stores, account, chat.id)
    if (mismatch := chat.mismatch(stored.row)) in _CONFLICTS:
        at_fault, words = _CONFLICTS[mismatch]
        raise Conflict(f"chat {chat.id!r} {words}").about(at_fault, mismatch)
    return Living(*activity.note(stores, *stored))


def _create(stores: Stores, row: ChatRow | FolderRow) -> bool:
    """False if another call has just taken the id."""
    try:
        if isinstance(row, FolderRow):
            creating.folder(stores, row)
        else:
            creating.chat(stores, row, even_if_expired=True)
    except Conflict:
        # The id is in use only if a row has it. Otherwise DynamoDB was too busy.
        if stores.chats.get(row.key) is None:
            raise
        return False
    return True


def _ensure_folder(stores: Stores, account: str, folder_id: str | None) -> None:
    """A backend has folders of its own, so the first use of one creates it here, without a name."""
    if folder_id is not None:
        try:
            visibility.View(stores, account, folders=[folder_id], ids_only=True).folder(folder_id)
        except NotFound:
            _create(stores, FolderRow(account=account, id=folder_id, created_at=clock.now()))


def track(
    stores: Stores,
    account: str,
    *,
    chat_id: str | None,
    folder_id: str | None,
    user: str | None = None,
    **copy: Any,
) -> None:
    """As `tracking.track`, except that an unknown chat or folder is taken to be new, and not erased."""
    stores = ids_only.of(stores)
    parts = tracking.checked(stores, account, **copy)
    tracking.check_owner(chat_id, folder_id, user)
    # An attached app's chats are in its own table, and need no registering.
    if (
        chat_id
        and _is_unknown(stores, account, chat_id)
        and not pointers.policy_for_tracking(stores, account).attached
        and not _is_gone_folder(stores, account, folder_id)
    ):
        early_copies.keep(stores, chat_id, parts)
        # A call that registered the chat meanwhile may have looked for early copies too soon.
        if not _is_unknown(stores, account, chat_id):
            early_copies.hand_over(stores, account, [chat_id])
        return
    if chat_id is None:
        # A copy is always accepted for what is gone, and is then erased too.
        with suppress(Gone):
            _ensure_folder(stores, account, folder_id)
    tracking.record(stores, account, parts, chat_id, folder_id, user)


def _is_unknown(stores: Stores, account: str, chat_id: str) -> bool:
    try:
        read(stores, account, chat_id)
    except Gone as gone:
        return isinstance(gone, NotFound)
    return False


def _is_gone_folder(stores: Stores, account: str, folder_id: str | None) -> bool:
    try:
        if folder_id is not None:
            visibility.View(stores, account, folders=[folder_id], ids_only=True).folder(folder_id)
    except Gone as gone:
        return not isinstance(gone, NotFound)
    return False


@dataclass
class Plan:
    """What an import would do to each chat, or has done."""

    policy: AccountPolicy
    chats: Sequence[Described]
    outcomes: dict[str, _Outcome]
    # The registered chats that were written to later than their rows say, each with that later time.
    written_since: Sequence[tuple[ChatRow, int]] = ()

    def count(self, *outcomes: _Outcome) -> int:
        return sum(one in outcomes for one in self.outcomes.values())

    @property
    def refused(self) -> dict[str, Mismatch]:
        return {name: cast(Mismatch, one) for name, one in self.outcomes.items() if one in get_args(Mismatch)}

    def rows(self, *outcomes: _Outcome) -> list[ChatRow]:
        return [chat.row(self.policy.account) for chat in self.chats if self.outcomes[chat.id] in outcomes]

    def expiring_by(self, instant: int) -> int:
        """How many of the living chats have expired by then."""
        return sum(Living(row, self.policy).expires_at <= instant for row in self.rows("living"))


def plan(stores: Stores, account: str, chats: Sequence[Described]) -> Plan:
    """Sort the chats of an import, and write nothing."""
    ids, folders = [chat.id for chat in chats], sorted({chat.folder_id for chat in chats if chat.folder_id})
    view = visibility.View(
        ids_only.of(stores), account, chats=ids, folders=folders, ids_only=True, read_only=True
    )
    policy = accounts.require_open(view.policy)
    if policy.counted_from == "last_activity" and any(chat.active_at is None for chat in chats):
        raise InvalidInput(
            f"account {account!r} counts from a chat's last activity, so every chat needs active_at"
        )
    outcomes = {chat.id: _outcome(view, chat) for chat in chats}
    known = ((view.chat(chat.id), chat.active_at or 0) for chat in chats if outcomes[chat.id] == "known")
    written_since = [(row, at) for row, at in known if at > (row.active_at or row.created_at)]
    return Plan(policy, chats, outcomes, written_since)


def _outcome(view: visibility.View, chat: Described) -> _Outcome:
    try:
        return chat.mismatch(view.chat(chat.id)) or "known"
    except NotFound:
        pass
    except Gone:
        return "gone"
    if chat.folder_id is not None:
        try:
            with suppress(NotFound):
                view.folder(chat.folder_id)
        except Gone:
            return "folder_gone"
    return (
        "expiring" if Living(chat.row(view.policy.account), view.policy).expires_at <= view.now else "living"
    )


def _note_later_activity(stores: Stores, chat: ChatRow, active_at: int) -> None:
    """Without this, a chat that was used between two imports would expire by the first one's date."""
    is_behind = as_read(VISIBLE, chat.dates | {"expired_at": None}) & at_most("active_at", active_at)
    # It is refused if the chat has gone, or has a still later time by now.
    with suppress(Refused):
        stores.db.commit(stores.chats.update(chat.key, {"active_at": active_at}, when=is_behind))


def carry_out(stores: Stores, planned: Plan) -> Plan:
    """Store the new chats. No read returns those that have expired, and the sweep starts their purges."""
    stores, account = ids_only.of(stores), planned.policy.account
    rows, threads = planned.rows("living", "expiring"), min(stores.threads, _WRITERS)

    def ensure_folder(folder_id: str | None) -> None:
        with suppress(Gone):
            _ensure_folder(stores, account, folder_id)

    def create(row: ChatRow) -> bool:
        with suppress(Gone):
            return _create(stores, row)
        return False

    each(lambda known: _note_later_activity(stores, *known), planned.written_since, threads)
    if rows:
        accounts.ensure(stores, account)
    each(ensure_folder, dict.fromkeys(row.folder_id for row in rows), threads)
    missed = {row.id for row, made in zip(rows, each(create, rows, threads), strict=True) if not made}
    if missed:
        # Somebody registered or deleted these meanwhile.
        again = plan(stores, account, [chat for chat in planned.chats if chat.id in missed])
        if again.count("living", "expiring"):
            raise Conflict("some of the chats kept changing; send them again")
        planned = Plan(planned.policy, planned.chats, planned.outcomes | again.outcomes)
    left_out = planned.refused
    early_copies.hand_over(stores, account, [chat.id for chat in planned.chats if chat.id not in left_out])
    return planned
