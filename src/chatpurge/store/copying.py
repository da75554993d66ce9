"""Giving a chat the dates of another whose content it gets, so that the copy does not outlast its source.

The dates are stored before any content, so a copy that is interrupted cannot outlast it either.
"""

from contextlib import suppress

from chatpurge.aws.dynamo import Refused, Row, tries
from chatpurge.aws.stores import Stores
from chatpurge.core.errors import Conflict, too_many_writers
from chatpurge.core.model import AccountPolicy
from chatpurge.ledger import sweep_times
from chatpurge.ledger.replacements import ONE_MORE
from chatpurge.sources.builtin import expiry_queues
from chatpurge.sources.builtin.rows import VISIBLE, ChatRow, as_read, at_most
from chatpurge.store import backdating, creating, vacant_rows, visibility


def prepare(stores: Stores, source: ChatRow, target_id: str) -> AccountPolicy:
    """Create the target with the source's user, folder and dates, or give those dates to one that exists.

    An existing target keeps an earlier creation, an earlier end and a later activity of its own.
    """
    shared = {"account", "user", "folder_id", "created_at", "ends_at"}
    new = ChatRow(id=target_id, active_at=source.expiry_dates.active_at, **source.model_dump(include=shared))
    with suppress(Conflict):
        return creating.chat(stores, new)
    # The activity comes first. Without it, an earlier creation could make the target count as idle.
    policy = _take_end_and_activity(stores, source, target_id)
    backdating.backdate(stores, source.account, target_id, source.created_at)
    return policy


def _take_end_and_activity(stores: Stores, source: ChatRow, target_id: str) -> AccountPolicy:
    for _ in tries():
        view = visibility.View(stores, source.account, chats=[target_id])
        target = view.chat(target_id)
        if target.user != source.user:
            raise Conflict(f"chat {target_id!r} is another user's")
        changes: Row = {}
        active_at = source.active_at or source.created_at
        if view.policy.counted_from == "last_activity" and active_at > (target.active_at or 0):
            changes["active_at"] = active_at
        more = []
        if source.ends_at is not None and (target.ends_at is None or source.ends_at < target.ends_at):
            changes["ends_at"] = source.ends_at
            more.append(expiry_queues.remind(stores, target, "ends", source.ends_at))
        if not changes:
            return view.policy
        sweep_times.expect_import(stores, view.policy, source.created_at, source.ends_at)
        read = {"active_at": target.active_at, "expired_at": None} | target.dates
        # An append since the row was read may have made the chat's first vacant row.
        unchanged = as_read(VISIBLE, read) & at_most("message_count", target.message_count)
        more += vacant_rows.voiding(stores, target.but(**changes))
        with suppress(Refused):
            stores.db.commit(stores.chats.update(target.key, changes, add=ONE_MORE, when=unchanged), *more)
            return view.policy
    raise too_many_writers("chat", target_id)
