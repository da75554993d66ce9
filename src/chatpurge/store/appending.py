"""Appending messages. Each takes the number after the last, which orders them whatever the clocks say.

DynamoDB must refuse the message of a writer that has stalled past the chat's purge. So a message either fills
a vacant row (see `vacant_rows.py`), or is written in a transaction that checks the chat's row. That costs
twice as much, and is used where there is no vacant row or several rows must be written together.

A plain write can land just after the chat was hidden. If the append took under a second, it returns as if it
had come just before the deletion, which it overlapped. Its message is erased with the chat.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

from boto3.dynamodb.conditions import Attr

from chatpurge.aws.dynamo import ABSENT, Refused, Row, tries
from chatpurge.aws.parallel import attempt, chunks, together
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import key_of
from chatpurge.core import clock, keys, validate
from chatpurge.core.config import FORMAT_VERSION
from chatpurge.core.errors import Gone, NotFound, too_many_writers
from chatpurge.ledger import replacements
from chatpurge.sources.builtin import old_content
from chatpurge.sources.builtin.rows import FIRST_TURN, ChatRow, Tail, with_units
from chatpurge.store import files, messages, revisions, vacant_rows, visibility
from chatpurge.store.messages import Message

_TRIES = 40


def append(
    stores: Stores, chat: ChatRow, role: str, content: Any, message_id: str | None, metadata: Any
) -> tuple[Message, ChatRow]:
    """Add a message. Returns it with the chat's updated row, which saves the next append two reads."""
    with _new_row(stores, chat, role, content, metadata, message_id) as (row, text):
        stored = _commit(stores, chat, [row], message_id)
    if stored is None:
        return _sent_before(stores, chat, row), chat
    number, chat = stored
    return messages.as_message(row | keys.message(chat.account, chat.id, number)._asdict(), text), chat


def append_all(stores: Stores, chat: ChatRow, said: Sequence[tuple[str, Any, Any]]) -> ChatRow:
    """Add messages, each given as role, content and metadata. Up to `MOST_ROWS` share one transaction."""
    with ExitStack() as stack:
        new = [stack.enter_context(_new_row(stores, chat, *one))[0] for one in said]
        for some in chunks(new, revisions.MOST_ROWS):
            _, chat = _commit(stores, chat, some, None) or (None, chat)
    return chat


@contextmanager
def _new_row(
    stores: Stores, chat: ChatRow, role: str, content: Any, metadata: Any, message_id: str | None = None
) -> Iterator[tuple[Row, str]]:
    validate.identifier("role", role)
    validate.optional_identifier("message_id", message_id)
    metadata = messages.metadata_text(metadata)
    fields = {"role": role, "id": message_id, "metadata": metadata, "created_at": clock.now()}
    with messages.stored_content(stores, chat, content) as (stored, text):
        given = {name: value for name, value in fields.items() if value is not None}
        yield with_units({"version": FORMAT_VERSION, **given, **stored}), text


def _commit(
    stores: Stores, handle: ChatRow, new: Sequence[Row], message_id: str | None
) -> tuple[int, ChatRow] | None:
    """Returns the first new message's number and the chat's row, or None if the id was used before."""
    if message_id is not None and _is_own_id(stores, handle, message_id):
        return None
    for left in tries(_TRIES):
        checked_at = clock.now()
        chat, tail = _checked(stores, handle, trusting=left == _TRIES - 1)
        try:
            return tail.number, _write(stores, chat, tail, new, message_id, checked_at)
        except Refused as refusal:
            if refusal.labels == {"repeat"}:
                return None
    raise too_many_writers("chat", handle.id)


def _checked(stores: Stores, handle: ChatRow, *, trusting: bool) -> tuple[ChatRow, Tail]:
    """Find where the next message goes, and only after that check that the chat is alive.

    `trusting` takes the place from the handle if it knows one. The write is refused if that is out of date.
    """
    tail = handle.tail or (Tail(handle.message_count) if handle.appends_until is None else None)
    if trusting and tail and handle.is_recent:
        visibility.require_writable(stores, handle)
        return handle, tail
    last_rows = vacant_rows.last_rows(stores, handle)
    chat = visibility.reread(stores, handle)
    return chat, vacant_rows.tail(chat, last_rows)


def _write(
    stores: Stores, chat: ChatRow, tail: Tail, new: Sequence[Row], message_id: str | None, checked_at: int
) -> ChatRow:
    """Store the messages, side by side with the next vacant row if the next append is likely to use one."""
    end, is_plain = tail.number + len(new), message_id is None and len(new) == 1
    wants_vacant_row = chat.appends_until is not None or (is_plain and end > FIRST_TURN)
    # An older library can still open a chat of version 1, and would take a vacant row for a message.
    if not (wants_vacant_row and chat.version == FORMAT_VERSION):
        return _in_transaction(stores, chat, tail, new, message_id, vacating=False).but(tail=Tail(end))
    fills = is_plain and tail.token is not None
    calls: list[Callable[[], Any]]
    if fills:
        calls = [partial(_fill, stores, chat, tail, new[0])]
    else:
        calls = [partial(_in_transaction, stores, chat, tail, new, message_id, vacating=True)]
    if fills and not chat.allows_append_at(clock.now()):
        calls.append(partial(_note_activity, stores, chat))
    calls.append(partial(vacant_rows.make, stores, chat, end))
    # Each call but the last returns the chat's row as it left it. Only the first, which stores the messages,
    # has to succeed: activity is noted again below, and the next append can do without a vacant row.
    *chats, token = together(*(partial(attempt, call) for call in calls), threads=stores.threads)
    written_by = clock.now()
    latest = chat if isinstance(chats[-1], Exception) else chats[-1]
    if written_by - checked_at >= messages.BRIEFLY:
        latest = _checked_again(stores, chat)
    if isinstance(chats[0], Exception):
        raise chats[0]
    if fills:
        latest = _active_until(stores, latest, written_by)
    # While this writer was slow, others may have used the next number and deleted that message.
    is_next = latest.message_count <= end and latest.dates == chat.dates
    return latest.but(tail=Tail(end, None if isinstance(token, Exception) else token) if is_next else None)


def _in_transaction(
    stores: Stores, chat: ChatRow, tail: Tail, new: Sequence[Row], message_id: str | None, *, vacating: bool
) -> ChatRow:
    end = tail.number + len(new)
    changes = chat.activity(exact=end <= FIRST_TURN, vacating=vacating) | {"message_count": end}
    # The account's row stays out of this transaction: every message of the account would collide on it.
    writes = [chat.writing(stores, changes, most_counted=tail.number)]
    for number, row in enumerate(new, tail.number):
        key = keys.message(chat.account, chat.id, number)
        writes.append(stores.chats.put(key, row, when=vacant_rows.NO_MESSAGE))
    if message_id is not None:
        seen = {"version": FORMAT_VERSION, "number": tail.number}
        key = keys.message_id(chat.account, chat.id, message_id)
        writes.append(stores.chats.put(key, seen, when=ABSENT).named("repeat"))
    stores.db.commit(*writes)
    return chat.but(version=FORMAT_VERSION, **changes)


def _fill(stores: Stores, chat: ChatRow, tail: Tail, row: Row) -> ChatRow:
    key = keys.message(chat.account, chat.id, tail.number)
    try:
        stores.db.commit(stores.chats.put(key, row, when=Attr("vacant").eq(tail.token)))
    except Refused:
        # A request that the SDK sends twice is refused because it worked the first time.
        if not _was_stored(stores, chat, row | key._asdict()):
            raise
    return chat


def _was_stored(stores: Stores, chat: ChatRow, row: Row) -> bool:
    """Whether this very row was ever in the table, even if its message has been edited or erased since."""
    there = stores.chats.get(key_of(row)) or {}
    if "nonce" in there and "replaces" not in there:
        return bool(there["nonce"] == row["nonce"])
    return old_content.stamp(row) in replacements.by_stamp(stores, chat.account, "chat", chat.id)


def _note_activity(stores: Stores, chat: ChatRow) -> ChatRow:
    changes = chat.activity(vacating=True)
    stores.db.commit(chat.writing(stores, changes))
    return chat.but(**changes)


def _active_until(stores: Stores, chat: ChatRow, written_by: int) -> ChatRow:
    """See to it that the chat's row is no older than the message, since a chat's expiry may count from it."""
    for _ in tries():
        if chat.allows_append_at(written_by):
            return chat
        with suppress(Refused):
            return _note_activity(stores, chat)
        chat = visibility.reread(stores, chat)
    raise too_many_writers("chat", chat.id)


def _checked_again(stores: Stores, chat: ChatRow) -> ChatRow:
    try:
        return visibility.reread(stores, chat)
    except Gone:
        # The new vacant row may have landed after the purge.
        files.erase_again(stores, [chat.subject])
        raise


def _sent_before(stores: Stores, chat: ChatRow, repeat: Row) -> Message:
    messages.discard_unless_stored(stores, chat, repeat)
    chat = visibility.reread(stores, chat)
    for message in messages.from_rows(stores, chat, [messages.find(stores, chat, repeat["id"])]):
        return message
    raise Gone(f"message {repeat['id']!r} was deleted")


def _is_own_id(stores: Stores, chat: ChatRow, message_id: str) -> bool:
    """Whether the library gave this id to a living message. Only ids from the app have a `SEEN` row."""
    with suppress(Gone, NotFound):
        is_shaped_so = messages.OWN_ID.fullmatch(message_id)
        return bool(is_shaped_so and messages.find(stores, visibility.reread(stores, chat), message_id))
    return False
