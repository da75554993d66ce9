"""A note in the ledger for each chat that may get an object. It spares the other chats a second S3 listing.

The danger is to confirm a purge while an object has arrived since its first pass. So the library writes the
note before it stores an object under a chat's prefix, and before it issues an upload URL or credentials for
that prefix. However long the writer stalls, a chat that has no note at some instant has no such object at
that instant. The note is not in the chat's row, because a restore of the chats table would take it back.
"""

from collections.abc import Iterable

from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys
from chatpurge.core.keys import Key
from chatpurge.core.model import Subject
from chatpurge.ledger.note_lifetime import lasting, lifetime


def _key(account: str, chat_id: str) -> Key:
    """The key starts like the account's own partition, so that the app's IAM policy lets it write there."""
    return Key(f"{keys.account(account).pk}#objects#{keys.encode(chat_id)}", "NOTE")


def write(stores: Stores, account: str, chat_id: str) -> None:
    """Call this before anything that can put an object under the chat's prefix."""
    stores.db.commit(stores.ledger.put(_key(account, chat_id), lasting(stores)))


def without_note(stores: Stores, chats: Iterable[Subject]) -> set[Key]:
    """The keys of the purge records of those chats that are sure never to have had a note."""
    # A hold or the rule of last activity can keep a chat for longer than its note, so old chats are left out.
    since = clock.now() - lifetime(stores)
    purges = {_key(chat.account, chat.id): chat.key for chat in chats if (chat.created_at or 0) > since}
    noted = stores.ledger.get_many(purges)
    return {purge for key, purge in purges.items() if key not in noted}
