"""The rows of the built-in chats table that own something: chats, folders and files."""

import json
import math
import uuid

from boto3.dynamodb.conditions import Attr, ConditionBase
from boto3.dynamodb.types import Binary
from pydantic import AliasChoices, Field

from chatpurge.aws.dynamo import EXISTS, Row, Write
from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys
from chatpurge.core.config import FORMAT_VERSION
from chatpurge.core.keys import Key
from chatpurge.core.model import Stored, Subject
from chatpurge.ledger.hiding import Target

VISIBLE = EXISTS & Attr("hidden_at").not_exists()

# What the pipeline reads of a row. Titles, names and settings are not among them.
IDS_ONLY = (
    *(keys.PARTITION, keys.SORT, "account", "id", "user", "chat_id", "folder_id"),
    *("scratch", "created_at", "chat_created_at", "hidden_at"),
    *("active_at", "written_at", "ends_at", "expired_at"),
)

# In format version 1, a chat's `messages` was its count of messages. A library of that version cannot parse
# this text as a number, so it raises an error that quotes the text, and never misreads or misfiles a message.
_STOPS_OLD_LIBRARIES = {"messages": "format 2: upgrade chatpurge"}

# Moving a chat in the index of activity costs two write units. So the index holds the time of the last write
# rounded up to a step of five minutes, and a busy chat moves only once in each step.
ACTIVITY_STEP = 300 * clock.SECOND
# Until a chat has this many messages, the index holds the exact time. A job that makes thousands of chats of
# one turn would otherwise put them all in one step, and a page of a sidebar has to read a whole step.
_FIRST_TURN = 2


def end_of_step(at: int) -> int:
    return -(-at // ACTIVITY_STEP) * ACTIVITY_STEP


def as_read(condition: ConditionBase, values: Row) -> ConditionBase:
    """The condition, and that the attributes still have these values. None means that one is absent."""
    for name, value in values.items():
        absent, same = Attr(name).not_exists(), Attr(name).eq(value)
        # A chat or folder that was registered over HTTP has no title or name, which is read as an empty one.
        condition &= absent if value is None else (absent | same) if value == "" else same
    return condition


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
    # Never stored. When this process read the row.
    read_at: int = Field(default_factory=clock.now, exclude=True)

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
        return Target(
            self.subject, [self.hiding(stores), *(self.unlisting(stores) if singly else ())], user_id
        )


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
    # How many messages were ever appended, which is also the number of the next one.
    message_count: int = Field(0, validation_alias=AliasChoices("message_count", "messages"))
    # The sort key in the index of activity. If it was rounded up, `written_at` is the exact time.
    active_at: int | None = None
    written_at: int | None = None
    # A temporary chat's own end.
    ends_at: int | None = None
    # Set by the first reader who finds that the chat was idle for too long, so that no stalled write revives it.
    expired_at: int | None = None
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
        """When the chat was last written to, or else created."""
        # A running agent on a library of format version 1 can still move `active_at` alone.
        if self.written_at is not None and end_of_step(self.written_at) == self.active_at:
            return self.written_at
        return self.active_at or self.created_at

    def stored(self) -> Row:
        # Older libraries write no note before an object (see `ledger/object_notes.py`), and never could open
        # this chat. An upgraded row lacks the field.
        return super().stored() | _STOPS_OLD_LIBRARIES | {"notes_objects": True, "state_sum": 0}

    def upgrade(self) -> tuple[Row, Row]:
        if self.version == FORMAT_VERSION:
            return super().upgrade()
        changes = {"version": FORMAT_VERSION, "message_count": self.message_count, **_STOPS_OLD_LIBRARIES}
        return changes, {"messages": self.message_count}

    def writing(self, stores: Stores, *, appended: int = 0, add: Row | None = None) -> Write:
        """The change to this row that goes into every transaction that writes a message or a value of state.

        It refuses the transaction if the chat was hidden, however long the writer has stalled. It also notes
        the activity, and upgrades a row of format version 1.
        """
        now, count = clock.now(), self.message_count + appended
        changes, expected = self.upgrade()
        # The writer checked the chat's expiry by these times, which `backdating` or a reader can change.
        expected |= {"created_at": self.created_at, "ends_at": self.ends_at, "expired_at": None}
        if appended:
            changes["message_count"] = count
            if self.version == FORMAT_VERSION:
                expected["message_count"] = self.message_count
        if appended and count <= _FIRST_TURN:
            changes |= {"active_at": now, "written_at": None}
        else:
            changes |= {"active_at": end_of_step(now), "written_at": now}
        return stores.chats.update(self.key, changes, add=add, when=as_read(VISIBLE, expected)).named("chat")

    def hiding(self, stores: Stores, when: ConditionBase = VISIBLE) -> Write:
        # Leaving the indexes is what keeps a sweep from meeting a hidden or held chat again.
        changes = {"hidden_at": clock.now(), **dict.fromkeys(self.index_keys())}
        # The purge record finds the folder's row for the chat by this time, which a copied thread changes.
        as_found = as_read(when, {"created_at": self.created_at})
        write = stores.chats.update(self.key, changes, when=as_found)
        return write.touching_indexes(len(self.index_keys()) + 1)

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
