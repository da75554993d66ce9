"""A chat, as the app holds it. Every call checks again that the chat is still alive."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, overload

from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys, rules, validate
from chatpurge.core.errors import InvalidInput
from chatpurge.core.model import AccountPolicy
from chatpurge.sources.builtin.rows import ChatRow
from chatpurge.store import (
    activity,
    appending,
    editing,
    encoding,
    export,
    files,
    last_append,
    messages,
    revisions,
    saved_conversation,
    scratch,
    tracking,
    user_deletion,
    vacant_rows,
    visibility,
)
from chatpurge.store.files import File, Upload
from chatpurge.store.folder import Folder
from chatpurge.store.messages import Message
from chatpurge.store.scratch import SandboxFile, ScratchAccess

MAX_TITLE_BYTES = 1024

Format = Literal["markdown", "json"]


def check_title(title: str) -> str:
    return encoding.check_label("title", title, max_bytes=MAX_TITLE_BYTES, min_bytes=0)


class Chat:
    """One chat. `title` and `expires_at` are as they were when the chat was fetched."""

    def __init__(self, stores: Stores, row: ChatRow, policy: AccountPolicy) -> None:
        self._stores = stores
        self._row = self._as_fetched = row
        self.id: str = row.id
        self.user: str = row.user
        self.title: str = encoding.label(row.title, row.title_json)
        self.metadata: Any = encoding.from_json(row.metadata or "null")
        self.folder_id: str | None = row.folder_id
        self.created_at: datetime = clock.to_datetime(row.created_at)
        self.expires_at: datetime = clock.to_datetime(rules.end(policy, row.expiry_dates).at)

    def __repr__(self) -> str:
        return f"Chat({self.id!r})"

    @property
    def active_at(self) -> datetime:
        """When the chat was last written to, as of when it was fetched. This can take one read."""
        look_up_activity([self])
        return clock.to_datetime(self._as_fetched.last_active)

    def _open(self) -> ChatRow:
        return visibility.reread(self._stores, self._row)

    def rename(self, title: str) -> None:
        changes = encoding.label_fields("title", check_title(title))
        revisions.replace_fields(self._stores, self._row, "title", changes)
        self.title = title

    def set_metadata(self, metadata: Any) -> None:
        """Replace the chat's metadata as a whole."""
        text = messages.metadata_text(metadata)
        revisions.replace_fields(self._stores, self._row, "metadata", {"metadata": text})
        self.metadata = encoding.from_json(text or "null")

    def append(self, role: str, content: Any, message_id: str | None = None, metadata: Any = None) -> Message:
        """Add a message. If `message_id` was used before, the first message stays and is returned."""
        message, self._row = appending.append(self._stores, self._row, role, content, message_id, metadata)
        return message

    def messages(
        self,
        last: int | None = None,
        *,
        first: int | None = None,
        before: str | None = None,
        after: str | None = None,
    ) -> list[Message]:
        """The messages, oldest first. `before` and `after` are message ids; `first` or `last` is a count."""
        if first is not None and last is not None:
            raise InvalidInput("give first or last, not both")
        for name, most in (("first", first), ("last", last)):
            if most is not None:
                validate.whole_number(name, most, low=0, high=1_000_000)
        validate.optional_identifier("before", before)
        validate.optional_identifier("after", after)
        found, self._row = messages.read(
            self._stores, self._row, first=first, last=last, after=after, before=before
        )
        return found

    def edit_message(self, message_id: str, content: Any, metadata: Any = None) -> Message:
        """Replace a message's content. It keeps its place and role, and by default its metadata."""
        validate.identifier("message_id", message_id)
        return editing.edit(self._stores, self._row, message_id, content, metadata)

    def delete_message(self, message_id: str) -> None:
        editing.delete(self._stores, self._row, validate.identifier("message_id", message_id))

    def truncate(self, from_message_id: str) -> None:
        """Delete that message and all after it."""
        row = messages.find(self._stores, self._row, validate.identifier("from_message_id", from_message_id))
        editing.truncate(self._stores, self._row, vacant_rows.number_of(row))

    def attach(self, name: str, data: bytes, content_type: str | None = None) -> File:
        """Store a file. If the chat is in a folder, the folder owns the file, which outlives the chat."""
        known = files.described(name, content_type, len(files.check_data(data)))
        chat = activity.reread_to_write(self._stores, self._row)
        row = files.create(self._stores, chat.account, known, folder_id=chat.folder_id, chat=chat)
        return files.fill(self._stores, row, data)

    def upload(self, name: str, *, max_bytes: int, content_type: str | None = None) -> Upload:
        """Like `attach`, but a browser sends the bytes."""
        known = files.described(name, content_type)
        validate.whole_number("max_bytes", max_bytes, low=1, high=files.MAX_FILE_BYTES)
        chat = activity.reread_to_write(self._stores, self._row)
        row = files.create(self._stores, chat.account, known, folder_id=chat.folder_id, chat=chat)
        return files.presign_upload(self._stores, row, max_bytes)

    def write_scratch(self, name: str, data: bytes) -> File:
        """Write a file that goes with the chat, even in a folder. The same name again overwrites it."""
        files.check_name(name)
        files.check_data(data)
        return scratch.write(self._stores, self._row, name, data)

    def scratch_access(self) -> ScratchAccess:
        access = scratch.grant(self._stores, self._row.account, self._row.id)
        # Checked after issuing, so that every credential handed out dates from before the chat went.
        self._open()
        return access

    def sandbox_files(self) -> list[SandboxFile]:
        """The files that a sandbox has written with the credentials of `scratch_access`, sorted by name."""
        return scratch.sandbox_files(self._stores, self._row)

    def files(self) -> list[File]:
        """The chat's scratch files and attachments, even those that its folder owns. Oldest first."""
        chat = self._open()
        rows = files.rows_in(self._stores, keys.chat_partition(chat.account, chat.id))
        if chat.folder_id is not None:
            in_folder = files.rows_in(self._stores, keys.folder_partition(chat.account, chat.folder_id))
            rows += [row for row in in_folder if row.chat_id == chat.id]
        return files.living(self._stores, chat.account, rows)

    @overload
    def export(self, format: Format = "markdown", to_folder: None = None) -> str: ...

    @overload
    def export(self, format: Format = "markdown", *, to_folder: Folder | str) -> File: ...

    def export(self, format: Format = "markdown", to_folder: Folder | str | None = None) -> str | File:
        """The chat as text or, with `to_folder`, as a file of that folder, which has no retention period."""
        validate.choice("format", format, export.EXTENSIONS)
        chat = self._open()
        # The saved state is read first, because reading the messages then checks that the chat is alive.
        saved = saved_conversation.current_messages(self._stores, chat)
        document = export.render(chat, self.messages(), format, saved)
        if to_folder is None:
            return document
        folder_id = files.living_folder(self._stores, chat.account, "to_folder", to_folder)
        title, data = encoding.label(chat.title, chat.title_json), document.encode()
        name = f"{(title or chat.id)[:200]}.{export.EXTENSIONS[format]}"
        known = files.described(name, export.CONTENT_TYPES[format], len(data))
        row = files.create(self._stores, chat.account, known, folder_id=folder_id, chat=chat)
        return files.fill(self._stores, row, data)

    def delete(self, actor: str | None = None) -> None:
        user_deletion.delete(self._stores, self._row, actor)

    def _track(self, **copy: Any) -> None:
        tracking.track(self._stores, self._row.account, chat_id=self._row.id, folder_id=None, **copy)


def look_up_activity(chats: Sequence[Chat]) -> None:
    """Make, side by side, the reads that `active_at` may need for these chats of one account."""
    rows = (
        last_append.with_exact_activity(chats[0]._stores, [chat._as_fetched for chat in chats])
        if chats
        else []
    )
    for chat, row in zip(chats, rows, strict=True):
        chat._as_fetched = row
