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
from chatpurge.ledger import id_lists, records, user_entries

MOST = 20_000
_MOST_USERS = 1000


def of_request(
    stores: Stores, request: PurgeRecord, members: Collection[Key] = ()
) -> list[PurgeRecord] | None:
    """The purge records of the earlier chats of the request's users, leaving out `members`.

    None if they cannot be looked up. A receipt then lists the copies of the whole account.
    """
    found = indexed(
        stores, id_lists.user_digests(stores, request), request.hidden_at, exact_in=request.account
    )
    if found is None:
        return None
    chats = [key for key in found if key.sk.startswith("chat#") and key not in members]
    return list(records.read_many(stores, chats).values())


def indexed(
    stores: Stores, users: Sequence[str], up_to: int | None = None, *, exact_in: str | None = None
) -> list[Key] | None:
    """The keys of these users' records, by digest. None if they are too many, or not indexed yet.

    The index can lag. With the users' account as `exact_in`, no record of the built-in store is missing.
    """
    index = keys.PURGES_BY_USER
    if len(users) > _MOST_USERS:
        return None

    def of_user(user: str) -> list[Key]:
        entries = stores.ledger.rows(in_index(index, user, up_to=up_to), index=index)
        # A revision is a part of a chat, and the chat's own purge covers it.
        whole = (row for row in entries if not row[keys.SORT].startswith("revision#"))
        known = [key_of(row) for row in islice(whole, MOST + 1)]
        if exact_in is None or len(known) > MOST:
            return known
        return [*known, *_not_indexed(stores, exact_in, user, known, up_to)]

    try:
        found = [key for own in each(of_user, users, stores.threads) for key in own]
    except ClientError as error:
        # After an upgrade, DynamoDB refuses the index until it has filled it.
        if error_code(error) == "ValidationException":
            return None
        raise
    return found if len(found) <= MOST else None


def _not_indexed(
    stores: Stores, account: str, user: str, known: Sequence[Key], up_to: int | None
) -> list[Key]:
    """The user's records that the index does not show yet. Their entries lead to them without any lag."""
    entries = user_entries.record_keys(stores, account, user)
    late = records.read_many(stores, sorted(entries.difference(known))).values()
    return [one.key for one in late if one.user == user and (up_to is None or (one.hidden_at or 0) <= up_to)]
