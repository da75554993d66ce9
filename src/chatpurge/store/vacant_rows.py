"""The vacant row after a chat's last message, which lets an append be a plain write and not a transaction.

The danger of a plain write is a writer that stalls until its chat is purged, and then stores content that
nothing erases. So a plain write never creates a message's row. It fills a vacant row, which holds only ids,
and which the writer knew of before it found the chat alive. The purge must then see that row and delete it,
and from then on DynamoDB refuses the write. The row's random token stops the writer from filling another
vacant row that has since been made at the same key, so no token may be written twice.

A writer makes the next vacant row beside its message. If it stalls past the purge, it opens the purge again.
If it crashes first, the scheduled check does.
"""

import uuid
from collections.abc import Iterable, Iterator

from boto3.dynamodb.conditions import Attr

from chatpurge.aws import resending
from chatpurge.aws.dynamo import ABSENT, Row, Write
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition
from chatpurge.core import keys
from chatpurge.core.config import FORMAT_VERSION
from chatpurge.core.model import Subject
from chatpurge.ledger import replacements
from chatpurge.sources.builtin.rows import FIRST_TURN, ChatRow, Tail

NO_MESSAGE = ABSENT | Attr("vacant").exists()
# A writer that failed can leave a second vacant row, so this many rows nearly always reach a message.
_PAGE = 3


def is_vacant(row: Row) -> bool:
    return "vacant" in row


def number_of(row: Row) -> int:
    return int(row[keys.SORT].removeprefix(keys.MESSAGE_ROWS))


def _new(chat: ChatRow, token: str) -> Row:
    return {"version": FORMAT_VERSION, "vacant": token, "chat_dates": chat.dates}


def make(stores: Stores, chat: ChatRow, number: int) -> str:
    """Make a vacant row, and return its token. Raises `Refused` if there is a row with that number."""
    key, token = keys.message(chat.account, chat.id, number), uuid.uuid4().hex
    # A request that was sent again after the purge would bring back a token that a stalled writer may hold.
    with resending.forbidden():
        stores.db.commit(stores.chats.put(key, _new(chat, token), when=ABSENT))
    return token


def from_the_end(stores: Stores, chat: ChatRow) -> Iterator[Row]:
    """The rows of a chat's messages, last first and without content, vacant and deleted ones too."""
    listing = in_partition(keys.chat_partition(chat.account, chat.id), keys.MESSAGE_ROWS)
    attributes = (keys.SORT, "vacant", "chat_dates", "created_at")
    return stores.chats.rows(listing, attributes=attributes, backwards=True, limit=_PAGE)


def last_rows(stores: Stores, chat: ChatRow) -> list[Row]:
    """The vacant rows at the end of a chat, and the row of the message before them."""
    found = []
    for row in from_the_end(stores, chat):
        found.append(row)
        if not is_vacant(row):
            break
    return found


def tail(chat: ChatRow, rows: Iterable[Row]) -> Tail:
    """Where the next message goes. `rows` include the chat's last rows, and were read no later than `chat`.

    The chat's row counts every message that was deleted, so the number of an erased one is never used again.
    """
    by_number = {number_of(row): row for row in rows}
    number = max([chat.message_count, *(one + 1 for one, row in by_number.items() if not is_vacant(row))])
    row = by_number.get(number, {})
    # A row with other dates was made before the chat was backdated, or for an earlier chat with this id.
    is_usable = chat.version == FORMAT_VERSION and row.get("chat_dates") == chat.dates
    return Tail(number, row["vacant"] if is_usable else None)


def voiding(stores: Stores, chat: ChatRow) -> list[Write]:
    """The writes that make every handle read the chat's row again. Commit them with the new dates in `chat`.

    Readers notice that the ledger counts a revision, and writers that their vacant row has another token.
    """
    revision = Subject(account=chat.account, kind="revision", id="dates", chat_id=chat.id)
    counted = replacements.count(stores, revision, chat.revisions, chat.created_at)
    if chat.message_count <= FIRST_TURN or chat.version != FORMAT_VERSION:
        # No writer can hold a token of such a chat.
        return [counted]
    key = keys.message(chat.account, chat.id, tail(chat, last_rows(stores, chat)).number)
    return [counted, stores.chats.put(key, _new(chat, uuid.uuid4().hex), when=NO_MESSAGE)]
