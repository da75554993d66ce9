"""Noting that a chat is in use, by a write that has no message or state to store."""

from chatpurge.aws.dynamo import Refused, tries
from chatpurge.aws.stores import Stores
from chatpurge.core.errors import too_many_writers
from chatpurge.core.model import AccountPolicy
from chatpurge.sources.builtin.rows import ChatRow
from chatpurge.store import visibility


def note(stores: Stores, chat: ChatRow) -> tuple[ChatRow, AccountPolicy]:
    """Count now as activity, or raise `Gone`. Returns the row, without its content, and the policy."""
    for _ in tries():
        try:
            stores.db.commit(visibility.reread_dates(stores, chat)[0].writing(stores))
        except Refused:
            continue
        return visibility.reread_dates(stores, chat)
    raise too_many_writers("chat", chat.id)
