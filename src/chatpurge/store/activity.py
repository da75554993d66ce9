"""Noting that a chat is in use, for writes that store no message and no state. Those note it themselves."""

from chatpurge.aws.dynamo import Refused, tries
from chatpurge.aws.stores import Stores
from chatpurge.core.errors import too_many_writers
from chatpurge.core.model import AccountPolicy
from chatpurge.sources.builtin.rows import ChatRow
from chatpurge.store import visibility


def reread_to_write(stores: Stores, chat: ChatRow) -> ChatRow:
    """Read the row again before a write of a file, a title or metadata. Raises `Gone` if the chat is gone.

    Only an account that counts from last activity pays for noting such a write. It is noted first, so that a
    write that returns has kept the chat.
    """
    current, policy = visibility.reread_with_policy(stores, chat)
    if policy.counted_from == "creation":
        return current
    note(stores, current, policy)
    return visibility.reread(stores, chat)


def note(stores: Stores, chat: ChatRow, policy: AccountPolicy) -> tuple[ChatRow, AccountPolicy]:
    """Count now as activity, or raise `Gone`. Returns the row with its new times, and the policy.

    Both arguments must come from a `View` that this call has just read. The write checks only the chat's row,
    so an older one could hide that the chat has expired, or that its folder or account is gone.
    """
    for _ in tries():
        times = chat.activity()
        try:
            stores.db.commit(chat.writing(stores, times))
        except Refused:
            chat, policy = visibility.reread_dates(stores, chat)
        else:
            return chat.but(**times), policy
    raise too_many_writers("chat", chat.id)
