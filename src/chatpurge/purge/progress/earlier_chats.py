"""A user's chats that were erased before a request for that user. No source lists them any more."""

from collections.abc import Collection, Sequence
from itertools import islice

from botocore.exceptions import ClientError

from chatpurge.aws.clients import error_code
from chatpurge.aws.parallel import each
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_index, key_of
from chatpurge.core import keys
from chatpurge.core.keys import Key
from chatpurge.core.model import PurgeRecord
from chatpurge.ledger import id_lists, records

MOST = 20_000
_MOST_USERS = 1000


def of_request(
    stores: Stores, request: PurgeRecord, members: Collection[Key] = ()
) -> list[PurgeRecord] | None:
    """The purge records of the earlier chats of the request's users, leaving out `members`.

    None if they cannot be looked up. A receipt then lists the copies of the whole account.
    """
    found = indexed(stores, id_lists.user_digests(stores, request), request.hidden_at)
    if found is None:
        return None
    chats = [key for key in found if key.sk.startswith("chat#") and key not in members]
    return list(records.read_many(stores, chats).values())


def indexed(stores: Stores, users: Sequence[str], up_to: int | None = None) -> list[Key] | None:
    """The keys of these users' records, by digest. None if they are too many, or not indexed yet."""
    index = keys.PURGES_BY_USER
    if len(users) > _MOST_USERS:
        return None

    def of_user(user: str) -> list[Key]:
        entries = stores.ledger.rows(in_index(index, user, up_to=up_to), index=index)
        # A revision is a part of a chat, and the chat's own purge covers it.
        whole = (row for row in entries if not row[keys.SORT].startswith("revision#"))
        return [key_of(row) for row in islice(whole, MOST + 1)]

    try:
        found = [key for own in each(of_user, users, stores.threads) for key in own]
    except ClientError as error:
        # After an upgrade, DynamoDB refuses the index until it has filled it.
        if error_code(error) == "ValidationException":
            return None
        raise
    return found if len(found) <= MOST else None
