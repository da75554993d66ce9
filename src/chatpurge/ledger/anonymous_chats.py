"""Chats that are stored under the user id `anonymous`, as LangGraph threads were whose runs named no user.

Any user may have written them, and no purge or export of a user finds them. So a user's receipt and a user's
export have to say that they exist.
"""

from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_index, key_of
from chatpurge.core import keys
from chatpurge.core.model import ANONYMOUS
from chatpurge.ledger import records


def any_visible(stores: Stores, account: str) -> bool:
    """Whether the account has one that has not been hidden."""
    listed = in_index(keys.BY_USER, keys.user_key(account, ANONYMOUS))
    return bool(stores.chats.first_page(listed, index=keys.BY_USER, limit=1).rows)


def any_stored(stores: Stores, account: str) -> bool:
    """Whether the account has one that has not been erased, such as a hidden one that a hold keeps."""
    if any_visible(stores, account):
        return True
    index = keys.PURGES_BY_USER
    # The newest first, because those are the likeliest to be still waiting.
    purged = in_index(index, keys.user_digest(account, ANONYMOUS))
    for page in stores.ledger.pages(purged, index=index, backwards=True):
        chats = (key for key in map(key_of, page.rows) if key.sk.startswith("chat#"))
        if any(record.state == "hidden" for record in records.read_many(stores, chats).values()):
            return True
    return False
