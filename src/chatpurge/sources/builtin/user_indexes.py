"""Finding one user's chats without reading their account.

A visible chat is in the chats table's index of users, and a hidden one has a record in the ledger's. That
holds whichever release wrote or hid it. The danger is that an index lags, so that a purge misses a chat
and its receipt claims too much. So a purge that went by the indexes looks again later, and reads the account
instead unless both show a *witness*: a write made after the request, such as the hiding of one of its chats.

If that write is missing from an index, the index is lagging. If it is there, other partitions of the index
may still lag: see `listing/index_rechecks.py`.
"""

from boto3.dynamodb.conditions import Key as KeyCondition
from botocore.exceptions import ClientError

from chatpurge.aws.clients import error_code
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_index, key_of
from chatpurge.core import keys
from chatpurge.core.model import PurgeRecord
from chatpurge.core.paging import Page, StageCursor
from chatpurge.ledger import records
from chatpurge.sources.builtin.rows import IDS_ONLY

PAGE = 200


def are_filled(stores: Stores, account: str, user: str) -> bool:
    own = in_index(keys.PURGES_BY_USER, keys.user_digest(account, user))
    try:
        stores.ledger.page(own, index=keys.PURGES_BY_USER, limit=1)
    except ClientError as error:
        # After an upgrade, DynamoDB refuses the index until it has filled it.
        if error_code(error) != "ValidationException":
            raise
        return False
    return True


def is_cursor(position: str) -> bool:
    """Whether this is a cursor of `chat_ids`, which is a JSON list. A table's cursor is a JSON object."""
    return position.startswith("[")


def chat_ids(stores: Stores, account: str, user: str, cursor: str | None) -> Page[str]:
    """A page of ids of chats that may be the user's, erased chats included.

    Visible chats are listed first. One that is hidden during the listing then shows up among the hidden.
    """
    at, found = StageCursor.read(cursor), []
    if at.stage == 0:
        visible = in_index(keys.BY_USER, keys.user_key(account, user))
        page = stores.chats.page(visible, index=keys.BY_USER, limit=PAGE, cursor=at.position)
        found = [keys.decode(row[keys.SORT].removeprefix(keys.CHAT_ROWS)) for row in page.rows]
        if page.cursor is not None:
            return Page(found, at.but(position=page.cursor).text())
        at = StageCursor(stage=1)
    purged = in_index(keys.PURGES_BY_USER, keys.user_digest(account, user))
    page = stores.ledger.page(purged, index=keys.PURGES_BY_USER, limit=PAGE, cursor=at.position)
    for kind, own_id, variant in (row[keys.SORT].split("#", 2) for row in page.rows):
        if kind == "chat" and not variant:
            found.append(keys.decode(own_id))
    return Page(list(dict.fromkeys(found)), page.cursor and at.but(position=page.cursor).text())


def have_caught_up(stores: Stores, request: PurgeRecord, user: str, witness: str | None) -> bool:
    """Whether both indexes show a write that was made after the request."""
    if witness is None:
        return _shows_record(stores, request) and _shows_a_newer_chat(stores, request)
    account = request.account
    record = records.read(stores, keys.record(account, "chat", witness))
    if not (record and record.created_at and record.hidden_at) or record.hidden_at < (request.hidden_at or 0):
        return False
    return not _shows_chat(stores, account, user, witness, record.created_at) and _shows_record(
        stores, record
    )


def _shows_a_newer_chat(stores: Stores, request: PurgeRecord) -> bool:
    """Checks the first chat created after the request, which has had the most time to reach the index."""
    account, created_at = request.account, KeyCondition(keys.BY_AGE.sort)
    newer = in_index(keys.BY_AGE, keys.account_partition(account)) & created_at.gt(request.hidden_at)
    entries = stores.chats.first_page(newer, index=keys.BY_AGE, limit=1).rows
    rows = stores.chats.get_many(map(key_of, entries), IDS_ONLY).values()
    return any(_shows_chat(stores, account, row["user"], row["id"], row["created_at"]) for row in rows)


def _shows_chat(stores: Stores, account: str, user: str, chat_id: str, created_at: int) -> bool:
    entries = in_index(keys.BY_USER, keys.user_key(account, user))
    entries &= KeyCondition(keys.BY_USER.sort).eq(created_at)
    return keys.chat(account, chat_id) in map(key_of, stores.chats.rows(entries, index=keys.BY_USER))


def _shows_record(stores: Stores, record: PurgeRecord) -> bool:
    index = keys.PURGES_BY_USER
    entries = in_index(index, str(record.user)) & KeyCondition(index.sort).eq(record.hidden_at)
    return record.key in map(key_of, stores.ledger.rows(entries, index=index))
