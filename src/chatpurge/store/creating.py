"""Storing a new chat or folder, under an id that nothing has or had."""

from datetime import timedelta

from chatpurge.aws.dynamo import ABSENT, Refused, Write
from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys, rules
from chatpurge.core.errors import Conflict, Gone, InvalidInput
from chatpurge.core.model import AccountPolicy
from chatpurge.ledger import accounts, records, sweep_times, user_entries
from chatpurge.sources.builtin import expiry_queues
from chatpurge.sources.builtin.rows import ChatRow, FolderRow
from chatpurge.store import early_copies, parents, visibility

SHORTEST_LIFE, LONGEST_LIFE = timedelta(seconds=1), timedelta(days=3650)


def own_end(created_at: int, expires_in: timedelta | None) -> int | None:
    """The `ends_at` of a chat that is to expire this long after its creation."""
    if expires_in is None:
        return None
    if not isinstance(expires_in, timedelta):
        raise InvalidInput(f"expires_in must be a timedelta, not {type(expires_in).__name__}")
    if not SHORTEST_LIFE <= expires_in <= LONGEST_LIFE:
        raise InvalidInput(f"expires_in must be from one second to {LONGEST_LIFE.days} days")
    return created_at + expires_in // timedelta(milliseconds=1)


def chat(stores: Stores, row: ChatRow, *, even_if_expired: bool = False) -> AccountPolicy:
    """Store a chat and return its account's policy. An imported chat's row may have past dates.

    Raises `InvalidInput` if it has expired already, `Conflict` if the id is in use, and `Gone` if the id, the
    folder or the account is gone. It reads no content.
    """
    folders = [row.folder_id] if row.folder_id else []
    has_copies = early_copies.marker(row.account, row.id)
    view = visibility.View(stores, row.account, folders=folders, ids_only=True, also=[has_copies])
    if not even_if_expired:
        _require_unexpired(row, view)
    more = []
    if row.folder_id is not None:
        view.folder(row.folder_id)
        member = keys.folder_member(row.account, row.folder_id, row.created_at, row.id)
        more.append(stores.chats.put(member, row.member_row()))
    if row.ends_at is not None:
        more.append(expiry_queues.remind(stores, row, "ends", row.ends_at))
    if row.ends_at is not None or row.created_at < view.now - rules.MARGIN:
        sweep_times.expect_import(stores, accounts.require_open(view.policy), row.created_at, row.ends_at)
    policy = _create(stores, row, view.policy, row.folder_id, *more)
    if view.has(has_copies):
        early_copies.hand_over(stores, row.account, [row.id])
    return policy


def _require_unexpired(row: ChatRow, view: visibility.View) -> None:
    if row.ends_at is not None and row.ends_at <= row.read_at:
        raise InvalidInput("created_at plus expires_in must be in the future: the chat has expired already")
    if view.cutoffs.have_passed(row.expiry_dates._replace(ends_at=None)):
        is_too_old = row.created_at <= view.cutoffs.created and row.active_at is not None
        field = "created_at" if is_too_old or row.active_at is None else "active_at"
        cutoff = clock.to_datetime(view.cutoffs.created if is_too_old else view.cutoffs.unwritten)
        raise InvalidInput(f"{field} must be after {cutoff.isoformat()}: an older chat has expired already")


def folder(stores: Stores, row: FolderRow) -> None:
    _create(stores, row, accounts.read(stores, row.account), None)


def _create(
    stores: Stores, row: ChatRow | FolderRow, policy: AccountPolicy, folder_id: str | None, *more: Write
) -> AccountPolicy:
    subject = row.subject
    if not accounts.exists(policy):
        policy = accounts.ensure(stores, row.account)
    accounts.require_open(policy)
    new = stores.chats.put(row.key, row.stored(), when=ABSENT)
    more += tuple(user_entries.add(stores, subject, row.read_at))
    try:
        parents.create_under(
            stores, row.account, [folder_id], new, records.no_tombstone(stores, subject.key), *more
        )
    except Refused as refusal:
        if "tombstone" in refusal.labels:
            raise Gone(f"{subject.kind} {row.id!r} is gone, and its id cannot be used again") from None
        # These raise `Gone` if the holder of the id has expired and is only waiting for the sweep.
        if isinstance(row, ChatRow):
            visibility.View(stores, row.account, chats=[row.id], ids_only=True).chat(row.id)
        else:
            visibility.View(stores, row.account, folders=[row.id], ids_only=True).folder(row.id)
        raise Conflict(f"{subject.kind}_id {row.id!r} is in use") from None
    return policy
