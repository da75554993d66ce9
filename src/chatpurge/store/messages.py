"""The rows of a chat's messages, and reading them. `appending.py` and `editing.py` write them."""

import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from boto3.dynamodb.conditions import Attr, ConditionBase
from boto3.dynamodb.conditions import Key as KeyCondition
from botocore.exceptions import ClientError

from chatpurge.aws.clients import error_code
from chatpurge.aws.dynamo import Refused, Row
from chatpurge.aws.parallel import each, together
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition
from chatpurge.core import clock, keys
from chatpurge.core.errors import Gone, NotFound
from chatpurge.ledger import object_notes
from chatpurge.sources.builtin.rows import VISIBLE, ChatRow
from chatpurge.store import compression, encoding, files, revisions, vacant_rows, visibility
from chatpurge.store.vacant_rows import is_vacant, number_of

MAX_MESSAGE_BYTES = 10 * 1024**2
# Larger content is stored in the bucket.
SPILL_BYTES = compression.MOST_BYTES
# If a read or a write ends later than this after the check of its chat began, the chat is checked again. No
# cooldown is shorter.
BRIEFLY = clock.SECOND
MAX_METADATA_BYTES = 8 * 1024
# The id that the library gives a message if the app gave none: its number and a random part.
OWN_ID = re.compile(r"msg-([0-9]{1,10})-[0-9a-f]{8}")
NOT_DELETED = Attr("deleted").not_exists()


@dataclass(frozen=True)
class Message:
    role: str
    content: Any = field(repr=False)
    id: str
    created_at: datetime
    metadata: Any = field(default=None, repr=False)
    edited_at: datetime | None = None


def metadata_text(metadata: Any) -> str | None:
    return None if metadata is None else encoding.to_json("metadata", metadata, max_bytes=MAX_METADATA_BYTES)


@contextmanager
def stored_content(stores: Stores, chat: ChatRow, content: Any) -> Iterator[tuple[Row, str]]:
    """The fields of a row that has this content, and its text. Commit the row inside the block."""
    nonce = uuid.uuid4().hex
    text = encoding.to_json("content", content, max_bytes=MAX_MESSAGE_BYTES, nonce=nonce)
    if len(body := text.encode()) <= SPILL_BYTES:
        yield {"nonce": nonce, **compression.packed(text)}, text
        return
    visibility.reread(stores, chat)
    # The object is written before its row, so that no reader meets a message without content. The eraser
    # finds it under the chat's prefix even if the row is never written.
    key = keys.message_object(chat.account, chat.id, nonce)
    object_notes.write(stores, chat.account, chat.id)
    stores.bucket.client.put_object(Bucket=stores.bucket.name, Key=key, Body=body)
    try:
        yield {"nonce": nonce}, text
    except Gone:
        files.erase_again(stores, [chat.subject])
        raise


def discard_unless_stored(stores: Stores, chat: ChatRow, refused: Row) -> None:
    """Schedule the erasure of a refused row's object, or it would stay after its message is deleted."""
    if "content" in refused:
        return
    with suppress(Gone, NotFound):
        # A request that is sent twice can be refused because it worked the first time.
        if find(stores, chat, refused["id"])["nonce"] == refused["nonce"]:
            return
    with suppress(Gone, Refused):
        old = as_revision(visibility.reread(stores, chat), refused)
        stores.db.commit(
            stores.chats.check(chat.key, VISIBLE), *revisions.keep(stores, chat, [old], in_rows=False)
        )


def as_revision(chat: ChatRow, row: Row) -> Row:
    key = keys.message_object(chat.account, chat.id, row["nonce"])
    named = {} if "content" in row else {"object": revisions.object_name(chat, key)}
    return row | named | {"what": "message", "id": id_of(row)}


def id_of(row: Row) -> str:
    return str(row.get("id") or f"msg-{number_of(row)}-{row['nonce'][:8]}")


def find(stores: Stores, chat: ChatRow, message_id: str) -> Row:
    """The row of the message with this id. Raises `Gone` if the message was deleted."""
    seen = stores.chats.get(keys.message_id(chat.account, chat.id, message_id))
    own = OWN_ID.fullmatch(message_id)
    row = None
    if seen is not None and "number" not in seen:
        # The first release noted only that an id was used.
        row = next(stores.chats.rows(_span(chat), where=Attr("id").eq(message_id), backwards=True), None)
    elif (number := seen["number"] if seen else own and own[1]) is not None:
        row = stores.chats.get(keys.message(chat.account, chat.id, int(number)))
    if row is not None and revisions.is_current(chat, row) and id_of(row) == message_id:
        return row
    visibility.reread(stores, chat)
    if seen is not None or (row is not None and not is_vacant(row) and not revisions.is_current(chat, row)):
        raise Gone(f"message {message_id!r} was deleted")
    raise NotFound(f"there is no message {message_id!r} in chat {chat.id!r}")


def _span(chat: ChatRow, first: int = 0, last: int = 10**10 - 1) -> ConditionBase:
    low, high = (keys.message(chat.account, chat.id, number) for number in (first, last))
    return in_partition(low.pk) & KeyCondition(keys.SORT).between(low.sk, high.sk)


def rows(stores: Stores, chat: ChatRow, first: int, last: int, **options: Any) -> Iterator[Row]:
    """The rows of the messages numbered from `first` to `last`."""
    return (row for row in _listed(stores, chat, first, last, **options) if revisions.is_current(chat, row))


def _listed(
    stores: Stores, chat: ChatRow, first: int = 0, last: int = 10**10 - 1, **options: Any
) -> Iterator[Row]:
    if first <= last:
        yield from stores.chats.rows(_span(chat, first, last), where=NOT_DELETED, **options)


def read(
    stores: Stores,
    handle: ChatRow,
    *,
    first: int | None,
    last: int | None,
    after: str | None,
    before: str | None,
) -> tuple[list[Message], ChatRow]:
    """Read messages, and return them with the chat's current row. Raises `Gone` if the chat is gone."""

    def wanted_rows(chat: ChatRow) -> list[Row]:
        """The rows of the messages, and the vacant rows that were read with them."""
        ends = {}
        if after is not None:
            ends["first"] = number_of(find(stores, chat, after)) + 1
        if before is not None:
            ends["last"] = number_of(find(stores, chat, before)) - 1
        most, backwards = first if last is None else last, last is not None
        # The query asks for a few more, or each placeholder of a deleted message would cost a call.
        listed = _listed(stores, chat, **ends, backwards=backwards, limit=most and most + 10)
        found, said = [], 0
        for row in () if most == 0 else listed:
            if revisions.is_current(chat, row):
                found.append(row)
                if (said := said + 1) == most:
                    break
            elif is_vacant(row) and not ends:
                found.append(row)
        return found[:: -1 if backwards else 1]

    def with_tail(found: list[Row], chat: ChatRow) -> ChatRow:
        if first is None and any(map(is_vacant, found)):
            return chat.but(tail=vacant_rows.tail(chat, found))
        is_known = handle.tail is not None and handle.tail.number >= chat.message_count
        return chat.but(tail=handle.tail) if is_known else chat

    found, chat = None, handle
    if after is None and before is None:
        started = clock.now()
        found, now = together(
            lambda: wanted_rows(handle), lambda: visibility.refreshed(stores, handle), threads=stores.threads
        )
        if clock.now() - started <= BRIEFLY and _is_whole(found, now, first, last):
            return from_rows(stores, now, found), with_tail(found, now)
    while True:
        try:
            found = wanted_rows(chat) if found is None else found
            said = from_rows(stores, chat, found)
        finally:
            # Checked after the read, so that a chat that went meanwhile is not returned in part.
            now = visibility.reread(stores, handle)
        if now.replaced <= chat.replaced:
            return said, with_tail(found, now)
        # A restore has put old content back since the handle was made.
        found, chat = None, now


def _is_whole(found: Sequence[Row], chat: ChatRow, first: int | None, last: int | None) -> bool:
    """Whether these rows are all the messages that were asked for, with their content.

    Then the eraser has removed none, so it does not matter whether the chat was checked before or after them.
    """
    said = [row for row in found if not is_vacant(row)]
    count, next_token = vacant_rows.tail(chat, found)
    if len(said) != first and next_token is None and chat.appends_until is not None:
        # Nothing shows where the messages end.
        return False
    numbers = range(count)[:first] if last is None else range(max(0, count - last), count)
    is_complete = len(said) == len(numbers) and [*map(number_of, said)] == [*numbers]
    return is_complete and not chat.replaced and all("content" in row for row in said)


def from_rows(stores: Stores, chat: ChatRow, found: Sequence[Row]) -> list[Message]:
    """Turn rows into messages. A row whose S3 object was erased is skipped: a restore can bring one back."""

    def fetch(nonce: str) -> str | None:
        bucket, key = stores.bucket, keys.message_object(chat.account, chat.id, nonce)
        try:
            return str(bucket.client.get_object(Bucket=bucket.name, Key=key)["Body"].read(), "utf-8")
        except ClientError as error:
            if error_code(error) != "NoSuchKey":
                raise
            return None

    found = [row for row in found if not is_vacant(row)]
    nonces = [row["nonce"] for row in found if "content" not in row]
    spilled = dict(zip(nonces, each(fetch, nonces, stores.threads), strict=True))
    texts = (
        compression.unpacked(row).decode() if "content" in row else spilled[row["nonce"]] for row in found
    )
    return [as_message(row, text) for row, text in zip(found, texts, strict=True) if text]


def as_message(row: Row, text: str) -> Message:
    return Message(
        role=row["role"],
        content=encoding.from_json(text, row["nonce"]),
        id=id_of(row),
        created_at=clock.to_datetime(int(row["created_at"])),
        metadata=encoding.from_json(row.get("metadata", "null")),
        edited_at=clock.optional_datetime(row.get("edited_at")),
    )
