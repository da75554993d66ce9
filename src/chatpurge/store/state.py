"""Keyed state in a chat, beside its messages: what an agent framework saves between turns.

The danger is that saving overwrites what a hold covers. So a row is replaced only if it is as it was read,
and its old value becomes a revision in the same transaction. A deleted value leaves an empty row. The eraser
deletes that row with the revision, unless the key has been used again by then.
"""

import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

from boto3.dynamodb.conditions import Attr
from boto3.dynamodb.conditions import Key as KeyCondition
from botocore.exceptions import ClientError

from chatpurge.aws.clients import error_code
from chatpurge.aws.dynamo import ABSENT, Refused, Row, tries
from chatpurge.aws.parallel import chunks, each, together
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition, key_of
from chatpurge.core import clock, keys, validate
from chatpurge.core.config import FORMAT_VERSION
from chatpurge.core.errors import Conflict, Gone, InvalidInput, too_many_writers
from chatpurge.core.keys import Key
from chatpurge.ledger import object_notes, replacements
from chatpurge.sources.builtin.rows import ChatRow, with_units
from chatpurge.store import compression, files, revisions, visibility
from chatpurge.store.messages import SPILL_BYTES
from chatpurge.store.newest_state import Newest, new_summand

MAX_VALUE_BYTES = 100 * 1024**2
MAX_NAME_BYTES = 8 * 1024
_LARGEST_PAGE = 512
_FIRST_BATCH, _LARGEST_BATCH = 1, 64


@dataclass(frozen=True)
class Entry:
    """The key and the row of one value. Pass it to `State.values` to get the value."""

    name: str = field(repr=False)
    ids: tuple[str, ...]
    row: Row = field(repr=False)


@dataclass
class _Insert:
    key: Key
    row: Row
    tried: bool = False
    is_stored: bool = False


def _entry(row: Row) -> Entry:
    return Entry(row["name"], tuple(row["ids"]), row)


def _batches(groups: Iterable[Sequence[Entry]]) -> Iterator[list[Sequence[Entry]]]:
    """Gather groups into batches that start small and grow. A value in S3 can be huge, and ends a batch."""
    batch, size = [], _FIRST_BATCH
    for group in groups:
        batch.append(group)
        if len(batch) == size or any("content" not in entry.row for entry in group):
            yield batch
            batch, size = [], min(8 * size, _LARGEST_BATCH)
    if batch:
        yield batch


class State:
    """One framework's values in one chat. A key is a name, which may be content, and ids that sort under it.

    Keep one `State` for as long as the chat is in use. It caches the chat's row, which saves calls.
    """

    def __init__(
        self, stores: Stores, account: str, chat_id: str, framework: str, known: ChatRow | None = None
    ) -> None:
        self._stores, self._framework = stores, framework
        self._account, self._chat_id = account, validate.identifier("chat_id", chat_id)
        self._chat = known
        # Every write updates the chat's row, so parallel writes conflict. Waiting is cheaper than retrying.
        self._committing = threading.RLock()
        self._waiting: deque[_Insert] = deque()
        self._alive_at = 0
        self._newest: Newest | None = None
        # False while another chat's state is copied here, since the copy keeps that chat's last activity.
        self.is_activity = True
        # The creation time of the chat for which this object has written a note in `object_notes`.
        self._noted: int | None = None

    def open(self) -> ChatRow:
        """Read the chat's row again. Raises `Gone` if the chat was deleted or has expired."""
        folders = [self._chat.folder_id] if self._chat and self._chat.folder_id else []
        view = visibility.View(self._stores, self._account, chats=[self._chat_id], folders=folders)
        self._chat, self._alive_at = view.chat(self._chat_id), view.now
        return self._chat

    @property
    def chat(self) -> ChatRow:
        """The chat's row as it was last read. Its user and folder never change."""
        return self._chat or self.open()

    def _key(self, name: str | None, ids: Sequence[str] = ()) -> Key:
        if name is not None:
            validate.text("a state's name", name, max_bytes=MAX_NAME_BYTES, min_bytes=0)
        for one in ids:
            validate.identifier("an id in a state's key", one)
        return keys.state(self._account, self._chat_id, self._framework, name, ids)

    def entries(
        self,
        name: str | None = None,
        ids: Sequence[str] = (),
        *,
        before: str | None = None,
        first_page: int = _LARGEST_PAGE,
    ) -> Iterator[Entry]:
        """List the entries under `name` and `ids`, highest key first. The next id must be below `before`.

        Every row of a page is paid for, so `first_page` is how many the caller expects to need.
        This does not check that the chat is alive. Before handing anything out, call `values` or `open`.
        """
        start = self._key(name, ids)
        listing = in_partition(*start)
        if before is not None:
            # Without its separator, the bound sorts below every key that has that id.
            bound = self._key(name, [*ids, before]).sk[:-1]
            listing = in_partition(start.pk) & KeyCondition(keys.SORT).between(start.sk, bound)
        chat, limit, cursor = self.chat, first_page, None
        while True:
            page = self._stores.chats.page(listing, backwards=True, limit=limit, cursor=cursor)
            yield from (_entry(row) for row in page.rows if revisions.is_current(chat, row))
            if (cursor := page.cursor) is None:
                return
            limit = min(8 * limit, _LARGEST_PAGE)

    def entries_from_newest(self, name: str) -> Iterator[Entry]:
        """Like `entries`, for a caller that mostly needs only the first. It prepares `known_newest`."""
        state_sum, before = self.chat.state_sum, self._newest
        entries = self.entries(name, first_page=1)
        first = list(islice(entries, 1))
        if state_sum is None or (before is not None and before.state_sum != state_sum):
            # Another process writes to this chat too, so reading by a remembered key would often be in vain.
            self._newest = None
        else:
            empty = Newest(state_sum, name)
            self._newest = empty.with_row(first[0].row) if first else empty
        yield from chain(first, entries)

    def known_newest(self, name: str, id_count: int) -> tuple[Entry, bytes] | None:
        """The highest entry under `name` and its value, read side by side with the check of the chat.

        The answer is None unless that entry is known for sure, and has so many ids.
        """
        known, started = self._newest, clock.now()
        if known is None or (row := known.row) is None:
            return None
        if (known.name, len(row["ids"]), known.state_sum) != (name, id_count, self.chat.state_sum):
            return None

        def read() -> bytes | None:
            stored = row if known.is_in_bucket else self._stores.chats.get(key_of(row))
            if stored is None or stored["nonce"] != row["nonce"]:
                return None
            return self.value_unchecked(_entry(stored))

        value, chat = together(read, self.open, threads=self._stores.threads)
        if clock.now() > started + clock.SECOND:
            # A slow read must not return the state of a chat that has been deleted meanwhile.
            self.open()
        is_sure = chat.state_sum == known.state_sum and not chat.replaced
        return (_entry(row), value) if is_sure and value is not None else None

    def values(self, entries: Sequence[Entry]) -> list[bytes]:
        found = self._values(entries)
        if not all(revisions.is_current(self.chat, entry.row) for entry in entries):
            raise Conflict(f"chat {self._chat_id!r} was restored from a backup meanwhile; read it again")
        return found

    def values_in_turn(
        self, groups: Iterable[Sequence[Entry]]
    ) -> Iterator[tuple[Sequence[Entry], list[bytes]]]:
        """Each group of entries with its values. Many groups share one check that the chat is alive."""
        for batch in _batches(groups):
            values, checked_at = iter(self.values([entry for group in batch for entry in group])), clock.now()
            for group in batch:
                # A slow caller must not go on receiving the state of a chat that has been deleted.
                if clock.now() > checked_at + clock.SECOND:
                    self.open()
                    checked_at = clock.now()
                yield group, list(islice(values, len(group)))

    def _values(self, entries: Sequence[Entry]) -> list[bytes]:
        spilled = any("content" not in entry.row for entry in entries)
        try:
            return each(self._value, [entry.row for entry in entries], self._stores.threads if spilled else 1)
        finally:
            # Checked after the read, so that nothing is returned of a chat that went meanwhile.
            self.open()

    def value_unchecked(self, entry: Entry) -> bytes | None:
        """Reads a value even if the chat is hidden. Returns None if its object has been erased."""
        try:
            return self._value(entry.row)
        except ClientError as error:
            if error_code(error) != "NoSuchKey":
                raise
            return None

    def _value(self, row: Row) -> bytes:
        if "content" in row:
            return compression.unpacked(row)
        bucket, key = self._stores.bucket, keys.state_object(self._account, self._chat_id, row["nonce"])
        value: bytes = bucket.client.get_object(Bucket=bucket.name, Key=key)["Body"].read()
        return value

    def put(
        self,
        name: str,
        ids: Sequence[str],
        value: bytes,
        *,
        merge: Callable[[bytes], bytes] | None = None,
        usually_new: bool = False,
    ) -> None:
        """Store a value. `merge` makes it from the key's old value, if any. `usually_new` saves a read."""
        key, chat = self._key(name, ids), self.chat
        fields, is_small = {"name": name, "ids": list(ids)}, len(value) <= SPILL_BYTES
        # If the chat was alive a moment ago, a new object is uploaded during the check. Its row still waits
        # for the check, and the chat's purge erases the object if the chat has gone meanwhile.
        was_just_alive = clock.now() < self._alive_at + clock.SECOND
        is_early = was_just_alive and usually_new and merge is None and not is_small
        if not is_early:
            self._writable()
        if usually_new and is_small and self._insert(_Insert(key, fields | self._store(value))):
            return
        # Before a merge the row is always read. Otherwise an object could be written that no row ever names.
        read_first = not usually_new or is_small or merge is not None
        stored: dict[bytes, Row] = {}
        try:
            if is_early:
                threads = self._stores.threads
                together(self._writable, lambda: stored.update({value: self._store(value)}), threads=threads)
            for _ in tries():
                old = self._stores.chats.get(key) if read_first else None
                read_first, wanted = True, value
                if old and revisions.is_current(self.chat, old) and (merge is not None or "content" in old):
                    [before] = self._values([_entry(old)])
                    # `_values` has read the chat again, and may have found that a restore put this row back.
                    is_current = revisions.is_current(self.chat, old)
                    if is_current and (wanted := value if merge is None else merge(before)) == before:
                        return
                if wanted not in stored:
                    stored[wanted] = self._store(wanted)
                if old is not None and old["nonce"] == stored[wanted]["nonce"]:
                    # The SDK sent the last try twice.
                    return
                if self._commit([(key, old, fields | stored[wanted])]):
                    return
        except Gone:
            if any("content" not in one for one in stored.values()):
                files.erase_again(self._stores, [chat.subject])
            raise
        raise too_many_writers("chat", self._chat_id)

    def put_all(self, values: Iterable[tuple[Entry, bytes]]) -> None:
        """Store values under the keys of these entries, in order. Small new ones share transactions."""
        small: list[tuple[Entry, bytes]] = []
        for entry, value in values:
            if len(value) > SPILL_BYTES or len(small) == revisions.MOST_ROWS:
                self._put_together(small)
                small = []
            if len(value) > SPILL_BYTES:
                self.put(entry.name, entry.ids, value, usually_new=True)
            else:
                small.append((entry, value))
        self._put_together(small)

    def _put_together(self, values: Sequence[tuple[Entry, bytes]]) -> None:
        if not values:
            return
        self._writable()
        rows = [
            (
                self._key(one.name, one.ids),
                None,
                {"name": one.name, "ids": list(one.ids)} | self._store(value),
            )
            for one, value in values
        ]
        if not self._commit(rows):
            for entry, value in values:
                self.put(entry.name, entry.ids, value)

    def _insert(self, own: _Insert) -> bool:
        """Commit a new row in one transaction with the rows that other threads are waiting to insert.

        Returns False if it may not have been stored: a key was in use, or the shared transaction failed.
        """
        self._waiting.append(own)
        with self._committing:
            while not own.tried:
                some = [self._waiting.popleft() for _ in range(min(len(self._waiting), revisions.MOST_ROWS))]
                for one in some:
                    one.tried = True
                # A transaction may name a key only once.
                unique = {one.key: one for one in some}.values()
                is_stored = self._commit([(one.key, None, one.row) for one in unique])
                for one in unique:
                    one.is_stored = is_stored
        return own.is_stored

    def _store(self, value: bytes) -> Row:
        if len(value) > MAX_VALUE_BYTES:
            raise InvalidInput(f"a state must be at most {MAX_VALUE_BYTES} bytes, not {len(value)}")
        nonce = uuid.uuid4().hex
        if len(value) <= SPILL_BYTES:
            return {"nonce": nonce, **compression.packed(value)}
        # The object is written before its row, so that no reader meets a row without its value.
        key = keys.state_object(self._account, self._chat_id, nonce)
        if self._noted != (created_at := self.chat.created_at):
            object_notes.write(self._stores, self._account, self._chat_id)
            self._noted = created_at
        self._stores.bucket.client.put_object(Bucket=self._stores.bucket.name, Key=key, Body=value)
        return {"nonce": nonce}

    def delete(self, entries: Sequence[Entry]) -> None:
        """Deletes in the given order. A value that was replaced since it was found is deleted too."""
        for some in chunks([entry.row for entry in entries], revisions.MOST_ROWS):
            for _ in tries():
                self._writable()
                empty = {"nonce": uuid.uuid4().hex, "deleted": True}
                if not some or self._commit([(key_of(old), old, empty) for old in some]):
                    break
                again = self._stores.chats.get_many(map(key_of, some)).values()
                some = [row for row in again if "deleted" not in row]
            else:
                raise too_many_writers("chat", self._chat_id)

    def _writable(self) -> ChatRow:
        now = clock.now()
        visibility.require_writable(self._stores, self.chat)
        self._alive_at = now
        return self.chat

    def _commit(self, changes: Sequence[tuple[Key, Row | None, Row]]) -> bool:
        """Write each key's new row over its old one. Returns False if another writer was first."""
        table, chat, now = self._stores.chats, self.chat, clock.now()
        writes, kept, rows = [], [], []
        for key, old, new in changes:
            own = {"version": FORMAT_VERSION, "framework": self._framework, "saved_at": now}
            row = with_units(own | new | revisions.in_place_of(old))
            rows.append(row | key._asdict())
            writes.append(table.put(key, row, when=ABSENT if old is None else Attr("nonce").eq(old["nonce"])))
            if old is not None and "deleted" not in old:
                spilled = keys.state_object(chat.account, chat.id, old["nonce"])
                named = {} if "content" in old else {"object": revisions.object_name(chat, spilled)}
                emptied = {"emptied": key.sk, "emptied_nonce": new["nonce"]} if "deleted" in new else {}
                kept.append(old | {"what": "state"} | named | emptied)
        summand = 0 if chat.state_sum is None else new_summand()
        counts = (replacements.ONE_MORE if kept else {}) | ({"state_sum": summand} if summand else {})
        unchanged = None if self.is_activity else {"active_at": chat.active_at, "written_at": chat.written_at}
        writes.append(chat.writing(self._stores, unchanged, add=counts))
        if kept:
            writes += revisions.keep(self._stores, chat, kept)
        try:
            with self._committing:
                self._stores.db.commit(*writes)
                self._newest = self._newest and self._newest.after(rows, summand)
                if (state_sum := self.chat.state_sum) is not None:
                    self._chat = self.chat.but(state_sum=state_sum + summand)
        except Refused as refusal:
            if "chat" in refusal.labels:
                # This raises `Gone`, unless the chat's row was only upgraded or backdated.
                self._chat = visibility.reread(self._stores, chat)
            return False
        if chat.version != FORMAT_VERSION:
            self._chat = chat.but(version=FORMAT_VERSION)
        return True
