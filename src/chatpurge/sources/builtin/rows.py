"""The rows of the built-in chats table that own something: chats, folders and files."""

import json
import math
import uuid
from typing import NamedTuple

from boto3.dynamodb.conditions import Attr, ConditionBase
from boto3.dynamodb.types import Binary
from pydantic import AliasChoices, Field

from chatpurge.aws.dynamo import EXISTS, Row, Write
from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys
from chatpurge.core.config import FORMAT_VERSION, STOPS_OLD_LIBRARIES
from chatpurge.core.keys import Key
from chatpurge.core.model import Stored, Subject
from chatpurge.core.rules import Dates
from chatpurge.ledger.hiding import Target

VISIBLE = EXISTS & Attr("hidden_at").not_exists()

# What the pipeline reads of a row. Titles, names and settings are not among them.
IDS_ONLY = (
    *(keys.PARTITION, keys.SORT, "account", "id", "user", "chat_id", "folder_id"),
    *("scratch", "created_at", "chat_created_at", "hidden_at"),
    *("active_at", "written_at", "appends_until", "ends_at", "expired_at"),
)

# In format version 1, a chat's `messages` was its count of messages. A library of that version cannot parse
# this text as a number, so it raises an error that quotes the text, and never misreads or misfiles a message.
_STOPS_OLD_LIBRARIES = {"messages": STOPS_OLD_LIBRARIES}

# Moving a chat in the index of activity costs two write units. So the index holds the time of the last write
# rounded up to a step of five minutes, and a busy chat moves only once in each step.
ACTIVITY_STEP = 300 * clock.SECOND
# Until a chat has this many messages, the index holds the exact time. A job that makes thousands of chats of
# one turn would otherwise put them all in one step, and a page of a sidebar has to read a whole step.
FIRST_TURN = 2


class Tail(NamedTuple):
    """The number of a chat's next message, and the token of its vacant row: see `store/vacant_rows.py`."""

    number: int
    token: str | None = None


def end_of_step(at: int) -> int:
    return -(-at // ACTIVITY_STEP) * ACTIVITY_STEP


def as_read(condition: ConditionBase, values: Row) -> ConditionBase:
    """The condition, and that the attributes still have these values. None means that one is absent."""
    for name, value in values.items():
        absent, same = Attr(name).not_exists(), Attr(name).eq(value)
        # A chat or folder that was registered over HTTP has no title or name, which is read as an empty one.
        condition &= absent if value is None else (absent | same) if value == "" else same
    return condition


def at_most(name: str, value: int) -> ConditionBase:
    return Attr(name).not_exists() | Attr(name).lte(value)


def new_nonce(field: str) -> Row:
    """A random id for a new title, name or metadata, by which `old_content.py` recognises it later."""
    return {f"{field}_nonce": uuid.uuid4().hex}


def with_units(row: Row, index_entries: int = 0) -> Row:
    """Note what deleting the row will cost, so that the eraser can keep to its cap without reading it."""
    keys_and_names = 200
    binary = {name: len(bytes(row[name])) for name, value in row.items() if isinstance(value, bytes | Binary)}
    text = json.dumps(row | binary, ensure_ascii=False, default=str)
    size = len(text.encode()) + sum(binary.values()) + keys_and_names
    return {**row, "units": math.ceil(size / 1024) + index_entries}


class SubjectRow(Stored):
    version: int = FORMAT_VERSION
    account: str
    id: str
    created_at: int
    hidden_at: int | None = None
    # How often content in this chat or folder was replaced: see `ledger/replacements.py`.
    revisions: int | None = None
    # Never stored. Identifies restored old content that readers must skip: see `old_content.py`.
    replaced: frozenset[str] = Field(frozenset(), exclude=True)
    # Never stored. When this process read the row. The lambda lets a benchmark replace the clock.
    read_at: int = Field(default_factory=lambda: clock.now(), exclude=True)

    @property
    def key(self) -> Key:
        raise NotImplementedError

    @property
    def subject(self) -> Subject:
        raise NotImplementedError

    def is_same_as(self, current: Subject) -> bool:
        """False if `current` only reuses this row's id, as it may once the purge record's TTL has run out."""
        existed = (current.created_at or 0) <= max(self.read_at, self.created_at)
        return existed and current.user == self.subject.user

    def index_keys(self) -> Row:
        return {}

    def stored(self) -> Row:
        """The attributes to write when the row is created."""
        row = self.row() | self.index_keys()
        for field in [name for name in row if row[name] and f"{name}_nonce" in type(self).model_fields]:
            row |= new_nonce(field)
        return with_units(row, len(self.index_keys()))

    def upgrade(self) -> tuple[Row, Row]:
        """The changes that bring the row to this format version, and the values that it must still have."""
        return {"version": FORMAT_VERSION}, {"version": self.version}

    def hiding(self, stores: Stores) -> Write:
        return stores.chats.update(self.key, {"hidden_at": clock.now()}, when=VISIBLE)

    def unlisting(self, stores: Stores) -> list[Write]:
        return []

    def target(self, stores: Stores, *, singly: bool = False) -> Target:
        """This row's subject, with the writes that hide it.

        `singly` also marks a chat as hidden in its folder's listing. That is not needed if the chat expires
        or goes with its parent, since a listing checks both by itself.
        """
        user_id = self.user if isinstance(self, ChatRow) else None
        if self.hidden_at is not None:
            return Target(self.subject, user_id=user_id)
        writes = [self.hiding(stores), *(self.unlisting(stores) if singly else ())]
        dates = self.expiry_dates if isinstance(self, ChatRow) else None
        return Target(self.subject, writes, user_id, dates=dates)


class ChatRow(SubjectRow):
    user: str
    # See `store/newest_state.py`. An upgraded row has none, because an older library may still write state.
    state_sum: int | None = None
    folder_id: str | None = None
    title: str = ""
    # Only where the title or name holds a lone surrogate: see `store/encoding.py`.
    title_json: str | None = None
    title_nonce: str | None = None
    metadata: str | None = None
    metadata_nonce: str | None = None
    # How many messages were ever appended. While the row has `appends_until`, there may be more.
    message_count: int = Field(0, validation_alias=AliasChoices("message_count", "messages"))
    # The sort key in the index of activity. It never goes back, and no acknowledged write is later. If it was
    # rounded up, `written_at` is the exact time of the last write that changed this row.
    active_at: int | None = None
    written_at: int | None = None
    # A temporary chat's own end.
    ends_at: int | None = None
    # Set by the first reader who finds the chat idle for too long, so that no stalled write revives it.
    expired_at: int | None = None
    # Until this time, which is never after `active_at`, a message can be appended without changing this row.
    appends_until: int | None = None
    # Never stored. What this process has learnt from the chat's last message.
    tail: Tail | None = Field(None, exclude=True)
    # How many scratch files were ever created.
    scratch_files: int | None = None

    @property
    def key(self) -> Key:
        return keys.chat(self.account, self.id)

    @property
    def subject(self) -> Subject:
        return Subject(
            account=self.account,
            kind="chat",
            id=self.id,
            user=keys.user_digest(self.account, self.user),
            folder_id=self.folder_id,
            created_at=self.created_at,
        )

    def index_keys(self) -> Row:
        return {
            keys.BY_AGE.partition: keys.account_partition(self.account),
            keys.BY_USER.partition: keys.user_key(self.account, self.user),
        }

    @property
    def last_active(self) -> int:
        """When the chat was last written to, or else created. If `is_rounded`, the end of that step."""
        # A running agent on a library of format version 1 can still move `active_at` alone.
        if (
            self.written_at is not None
            and end_of_step(self.written_at) == self.active_at
            and not self.is_rounded
        ):
            return self.written_at
        return self.active_at or self.created_at

    @property
    def is_rounded(self) -> bool:
        """Whether only the last message has the exact time of the last write: see `store/last_append.py`."""
        return self.allows_append_at((self.written_at or 0) + 1)

    @property
    def is_recent(self) -> bool:
        """Whether the chat was alive so lately that the ledger would still have the record of its purge."""
        return clock.now() < max(self.read_at, self.written_at or 0) + clock.HOUR

    @property
    def dates(self) -> Row:
        return {"created_at": self.created_at, "ends_at": self.ends_at}

    def allows_append_at(self, at: int) -> bool:
        return self.appends_until is not None and at <= self.appends_until

    def stored(self) -> Row:
        # Older libraries write no note before an object (see `ledger/object_notes.py`), and never could open
        # this chat. An upgraded row lacks the field.
        return super().stored() | _STOPS_OLD_LIBRARIES | {"notes_objects": True, "state_sum": 0}

    def upgrade(self) -> tuple[Row, Row]:
        if self.version == FORMAT_VERSION:
            return super().upgrade()
        changes = {"version": FORMAT_VERSION, "message_count": self.message_count, **_STOPS_OLD_LIBRARIES}
        return changes, {"messages": self.message_count}

    def activity(self, *, exact: bool = False, vacating: bool = False) -> Row:
        """The changes that note a write now. `vacating` covers the appends in the rest of this step too."""
        now = clock.now()
        active_at = max(now if exact else end_of_step(now), self.active_at or 0)
        written_at = None if exact and active_at == now else max(now, self.written_at or 0)
        return {"active_at": active_at, "written_at": written_at} | (
            {"appends_until": active_at} if vacating else {}
        )

    def writing(
        self,
        stores: Stores,
        changes: Row | None = None,
        *,
        most_counted: int | None = None,
        add: Row | None = None,
    ) -> Write:
        """The change to this row that goes into every transaction that writes a message or a value of state.

        It refuses the transaction if the chat was hidden, however long the writer has stalled, or if the row
        counts more messages than `most_counted`. It also notes the activity, unless `changes` do, and
        upgrades a row of format version 1.
        """
        upgraded, expected = self.upgrade()
        changes = upgraded | self.activity() | (changes or {})
        # The writer checked the chat's expiry by these times, which `backdating` or a reader can change.
        expected |= self.dates | {"expired_at": None}
        allowed = as_read(VISIBLE, expected) & at_most("active_at", changes["active_at"])
        if most_counted is not None:
            allowed &= at_most("message_count", most_counted)
        return stores.chats.update(self.key, changes, add=add, when=allowed).named("chat")

    def hiding(self, stores: Stores, when: ConditionBase = VISIBLE) -> Write:
        # Leaving the indexes is what keeps a sweep from meeting a hidden or held chat again.
        changes = {"hidden_at": clock.now(), **dict.fromkeys(self.index_keys())}
        # The purge record finds the folder's row for the chat by this time, which a copied thread changes.
        as_found = as_read(when, {"created_at": self.created_at})
        write = stores.chats.update(self.key, changes, when=as_found)
        return write.touching_indexes(len(self.index_keys()) + 1)

    @property
    def expiry_dates(self) -> Dates:
        """Expiry counts from `active_at`, because only that is never earlier than an acknowledged write."""
        return Dates(self.created_at, self.active_at or self.created_at, self.ends_at)

    def member_row(self) -> Row:
        """The row by which the chat's folder lists it."""
        return self.model_dump(include={"version", "account", "id", "user", "folder_id", "created_at"})

    def unlisting(self, stores: Stores) -> list[Write]:
        """Mark the folder's row for this chat, so that listings skip it without another read."""
        if self.folder_id is None:
            return []
        key = keys.folder_member(self.account, self.folder_id, self.created_at, self.id)
        # The write has every field and no condition, so a missing row cannot stop the hiding.
        return [stores.chats.update(key, self.member_row() | {"hidden_at": clock.now()})]


class FolderRow(SubjectRow):
    name: str = ""
    name_json: str | None = None
    name_nonce: str | None = None
    settings: str = "null"

    @property
    def key(self) -> Key:
        return keys.folder(self.account, self.id)

    @property
    def subject(self) -> Subject:
        return Subject(account=self.account, kind="folder", id=self.id, created_at=self.created_at)


class FileRow(SubjectRow):
    """A file. Its folder owns it if it has a `folder_id`, and otherwise its chat does."""

    folder_id: str | None = None
    chat_id: str | None = None
    chat_created_at: int | None = None
    user: str | None = None
    scratch: bool = False
    name: str = ""
    name_json: str | None = None
    # None where the bytes come later or can change.
    size: int | None = None
    content_type: str | None = None

    @property
    def key(self) -> Key:
        return keys.file(self.account, self.chat_id, self.folder_id, self.id)

    @property
    def object_key(self) -> str:
        return keys.file_object(
            keys.file_prefix(self.account, self.chat_id, self.folder_id, self.id, self.scratch)
        )

    @property
    def subject(self) -> Subject:
        return Subject(
            account=self.account,
            kind="file",
            id=self.id,
            user=None if self.user is None else keys.user_digest(self.account, self.user),
            chat_id=self.chat_id,
            folder_id=self.folder_id,
            scratch=self.scratch or None,
            created_at=self.created_at,
        )

    def index_keys(self) -> Row:
        entries = {keys.BY_FILE.partition: keys.file_key(self.account, self.id)}
        if self.folder_id is not None and self.chat_id is not None:
            entries[keys.BY_ORIGIN.partition] = keys.origin_key(self.account, self.chat_id)
        return entries
