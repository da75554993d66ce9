"""A chat's messages. The chat's row counts them, which orders them whatever the writers' clocks say."""

import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from typing import Any

from boto3.dynamodb.conditions import Attr, ConditionBase
from boto3.dynamodb.conditions import Key as KeyCondition
from botocore.exceptions import ClientError

from chatpurge.aws.clients import error_code
from chatpurge.aws.dynamo import ABSENT, Refused, Row, tries
from chatpurge.aws.parallel import chunks, each, together
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition
from chatpurge.core import clock, keys, validate
from chatpurge.core.config import FORMAT_VERSION
from chatpurge.core.errors import Gone, NotFound, too_many_writers
from chatpurge.ledger import object_notes
from chatpurge.sources.builtin.rows import VISIBLE, ChatRow, with_units
from chatpurge.store import compression, encoding, files, revisions, visibility

MAX_MESSAGE_BYTES = 10 * 1024**2
# Larger content is stored in the bucket.
SPILL_BYTES = compression.MOST_BYTES
_APPEND_TRIES = 40
# If reading messages side by side with their chat takes longer than this, the chat is checked again.
_OVERLAP = clock.SECOND
MAX_METADATA_BYTES = 8 * 1024
# The id that the library gives a message if the app gave none: its number and a random part.
_OWN_ID = re.compile(r"msg-([0-9]{1,10})-[0-9a-f]{8}")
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


@contextmanager
def _new_row(
    stores: Stores, chat: ChatRow, role: str, content: Any, metadata: Any, message_id: str | None = None
) -> Iterator[tuple[Row, str]]:
    validate.identifier("role", role)
    validate.optional_identifier("message_id", message_id)
    fields = {"role": role, "id": message_id, "metadata": metadata_text(metadata), "created_at": clock.now()}
    with stored_content(stores, chat, content) as (stored, text):
        given = {name: value for name, value in fields.items() if value is not None}
        yield with_units({"version": FORMAT_VERSION, **given, **stored}), text


def append(
    stores: Stores, chat: ChatRow, role: str, content: Any, message_id: str | None, metadata: Any
) -> tuple[Message, ChatRow]:
    """Add a message. Returns it with the chat's updated row, which saves the next append a read."""
    with _new_row(stores, chat, role, content, metadata, message_id) as (row, text):
        after = _commit(stores, chat, [row], message_id)
    if after is None:
        return _sent_before(stores, chat, row), chat
    key = keys.message(chat.account, chat.id, after.message_count - 1)
    return as_message(row | key._asdict(), text), after


def append_all(stores: Stores, chat: ChatRow, said: Sequence[tuple[str, Any, Any]]) -> ChatRow:
    """Add messages, each given as role, content and metadata. Up to `MOST_ROWS` share one transaction."""
    with ExitStack() as stack:
        new = [stack.enter_context(_new_row(stores, chat, *one))[0] for one in said]
        for some in chunks(new, revisions.MOST_ROWS):
            chat = _commit(stores, chat, some, None) or chat
    return chat


def _commit(stores: Stores, handle: ChatRow, new: Sequence[Row], message_id: str | None) -> ChatRow | None:
    """Store new messages. Returns the chat's updated row, or None if the message's id was used before.

    The first try relies on the count in `handle`, the caller's copy of the row. The transaction checks it.
    """
    if message_id is not None and _is_own_id(stores, handle, message_id):
        return None
    visibility.require_writable(stores, handle)
    chat, free = handle, 0
    for left in tries(_APPEND_TRIES):
        if left < _APPEND_TRIES - 1:
            chat = visibility.reread(stores, handle)
        count = max(chat.message_count, free)
        places = [keys.message(chat.account, chat.id, count + number) for number in range(len(new))]
        # The account's row stays out of this transaction: every message of the account would collide on it.
        writes = [
            chat.writing(stores, appended=count + len(new) - chat.message_count),
            *(stores.chats.put(*one, when=ABSENT).named("place") for one in zip(places, new, strict=True)),
        ]
        if message_id is not None:
            key = keys.message_id(chat.account, chat.id, message_id)
            seen = {"version": FORMAT_VERSION, "number": count}
            writes.append(stores.chats.put(key, seen, when=ABSENT).named("repeat"))
        try:
            stores.db.commit(*writes)
        except Refused as refusal:
            if "place" in refusal.labels and "chat" not in refusal.labels:
                free = last_number(stores, chat) + 1
            if refusal.labels != {"repeat"}:
                continue
            return None
        return chat.but(version=FORMAT_VERSION, message_count=count + len(new))
    raise too_many_writers("chat", handle.id)


def _sent_before(stores: Stores, chat: ChatRow, repeat: Row) -> Message:
    discard_unless_stored(stores, chat, repeat)
    chat = visibility.reread(stores, chat)
    for message in from_rows(stores, chat, [find(stores, chat, repeat["id"])]):
        return message
    raise Gone(f"message {repeat['id']!r} was deleted")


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


def _is_own_id(stores: Stores, chat: ChatRow, message_id: str) -> bool:
    """Whether the library gave this id to a living message. Only ids from the app have a `SEEN` row."""
    with suppress(Gone, NotFound):
        return bool(
            _OWN_ID.fullmatch(message_id) and find(stores, visibility.reread(stores, chat), message_id)
        )
    return False


def number_of(row: Row) -> int:
    return int(row[keys.SORT].removeprefix(keys.MESSAGE_ROWS))


def last_number(stores: Stores, chat: ChatRow) -> int:
    """The number of the last message, or -1. A chat's row that was restored may count too few messages."""
    last = next(stores.chats.rows(_span(chat), attributes=(keys.SORT,), backwards=True, limit=1), None)
    return -1 if last is None else number_of(last)


def id_of(row: Row) -> str:
    return str(row.get("id") or f"msg-{number_of(row)}-{row['nonce'][:8]}")


def find(stores: Stores, chat: ChatRow, message_id: str) -> Row:
    """The row of the message with this id. Raises `Gone` if the message was deleted."""
    seen = stores.chats.get(keys.message_id(chat.account, chat.id, message_id))
    own = _OWN_ID.fullmatch(message_id)
    row = None
    if seen is not None and "number" not in seen:
        # The first release noted only that an id was used.
        row = next(stores.chats.rows(_span(chat), where=Attr("id").eq(message_id), backwards=True), None)
    elif (number := seen["number"] if seen else own and own[1]) is not None:
        row = stores.chats.get(keys.message(chat.account, chat.id, int(number)))
    if row is not None and revisions.is_current(chat, row) and id_of(row) == message_id:
        return row
    visibility.reread(stores, chat)
    if seen is not None or (row is not None and not revisions.is_current(chat, row)):
        raise Gone(f"message {message_id!r} was deleted")
    raise NotFound(f"there is no message {message_id!r} in chat {chat.id!r}")


def _span(chat: ChatRow, first: int = 0, last: int = 10**10 - 1) -> ConditionBase:
    low, high = (keys.message(chat.account, chat.id, number) for number in (first, last))
    return in_partition(low.pk) & KeyCondition(keys.SORT).between(low.sk, high.sk)


def rows(
    stores: Stores, chat: ChatRow, first: int = 0, last: int = 10**10 - 1, **options: Any
) -> Iterator[Row]:
    """The rows of the messages numbered from `first` to `last`."""
    found = stores.chats.rows(_span(chat, first, last), where=NOT_DELETED, **options) if first <= last else ()
    return (row for row in found if revisions.is_current(chat, row))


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
        ends = {}
        if after is not None:
            ends["first"] = number_of(find(stores, chat, after)) + 1
        if before is not None:
            ends["last"] = number_of(find(stores, chat, before)) - 1
        most, backwards = first if last is None else last, last is not None
        # The query asks for a few more, or each placeholder of a deleted message would cost a call.
        listed = rows(stores, chat, **ends, backwards=backwards, limit=most and most + 10)
        return list(islice(listed, most))[:: -1 if backwards else 1]

    found, chat = None, handle
    if after is None and before is None:
        started = clock.now()
        found, now = together(
            lambda: wanted_rows(handle), lambda: visibility.reread(stores, handle), threads=stores.threads
        )
        if clock.now() - started <= _OVERLAP and _is_whole(found, now, first, last):
            return from_rows(stores, now, found), now
    while True:
        try:
            said = from_rows(stores, chat, wanted_rows(chat) if found is None else found)
        finally:
            # Checked after the read, so that a chat that went meanwhile is not returned in part.
            now = visibility.reread(stores, handle)
        if now.replaced <= chat.replaced:
            return said, now
        # A restore has put old content back since the handle was made.
        found, chat = None, now


def _is_whole(found: Sequence[Row], chat: ChatRow, first: int | None, last: int | None) -> bool:
    """Whether these rows are all that the chat's row counts, with their content.

    Then the eraser has removed none, so it does not matter whether the chat was checked before or after them.
    """
    count = chat.message_count
    numbers = range(count)[:first] if last is None else range(max(0, count - last), count)
    is_complete = len(found) == len(numbers) and [*map(number_of, found)] == [*numbers]
    return is_complete and not chat.replaced and all("content" in row for row in found)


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
