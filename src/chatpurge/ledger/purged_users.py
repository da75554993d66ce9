"""Users who were purged while they shared something in an outside store with another user.

A user's id stays usable, so nothing else says that a user has gone: their purge record is keyed by its
request, and lapses. The last owner of the shared item may be purged years later, so these rows have no TTL.
A row holds a digest and a date.
"""

from collections.abc import Iterable
from contextlib import suppress

from boto3.dynamodb.conditions import Attr

from chatpurge.aws.dynamo import ABSENT, Refused
from chatpurge.aws.stores import Stores
from chatpurge.core import keys
from chatpurge.core.keys import Key
from chatpurge.core.model import VERSION


def _key(account: str, user_id: str) -> Key:
    return Key(f"PURGED_USERS#{keys.encode(account)}", keys.user_digest(account, user_id))


def note(stores: Stores, account: str, user_id: str, before: int) -> None:
    """The date never moves back, whichever of two purges of the user comes here last."""
    is_later = ABSENT | Attr("created_before").lt(before)
    row = {"version": VERSION, "created_before": before}
    with suppress(Refused):
        stores.db.commit(stores.ledger.put(_key(account, user_id), row, when=is_later))


def purged_before(stores: Stores, account: str, user_ids: Iterable[str]) -> dict[str, int]:
    """For each of these users who has a row, the date before which nothing is theirs any longer."""
    wanted = {_key(account, one): one for one in user_ids}
    return {wanted[key]: int(row["created_before"]) for key, row in stores.ledger.get_many(wanted).items()}
