"""The built-in store's part of an export."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from operator import attrgetter
from tempfile import SpooledTemporaryFile
from typing import Any, TypeVar

from boto3.dynamodb.conditions import Attr

from chatpurge.aws.bucket import Version
from chatpurge.aws.dynamo import Row
from chatpurge.aws.parallel import chunks, each
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import Rows, in_index, in_partition, key_of
from chatpurge.core import clock, keys
from chatpurge.core.errors import Gone
from chatpurge.evidence.export.archive import (
    CHUNK_BYTES,
    Archive,
    as_json,
    directory_name,
    file_name,
    json_with_list,
    read_back,
)
from chatpurge.evidence.export.scope import Scope
from chatpurge.ledger import user_entries
from chatpurge.sources.builtin import by_user
from chatpurge.sources.builtin.rows import ChatRow, FileRow, FolderRow, SubjectRow
from chatpurge.store import compression, encoding, export, messages, revisions, saved_conversation, visibility
from chatpurge.store.saved_conversation import Said, SavedConversation, fingerprint

# The number is small because each chat's first page of messages can be a megabyte.
_CHATS_AT_ONCE = 16
_FILES_AT_ONCE = 50

_AGENTS_STATE = "The agent's saved state"
_ALSO_STORED = "Also stored: from the agent's earlier steps, other branches and subgraphs"
_NOT_SHOWN = b"\n# Not shown\n\nThe app encrypted or encoded what its agent saved in this chat.\n"

AnyRow = TypeVar("AnyRow", bound=SubjectRow)


@dataclass(frozen=True)
class _Fetched:
    """The results of one chat's small reads, which run in parallel for several chats."""

    chat: ChatRow
    hidden: bool
    first_messages: Rows
    files: list[FileRow]
    scratch_keys: list[str]


def _is_encrypted(message: messages.Message) -> bool:
    """Whether the Agents SDK's `EncryptedSession` encrypted this message."""
    return isinstance(message.content, dict) and message.content.get("__enc__") == 1


class BuiltinExport:
    def __init__(self, stores: Stores, scope: Scope, archive: Archive, on_chat: Callable[[], None]) -> None:
        self._stores, self._scope, self._archive, self._on_chat = stores, scope, archive, on_chat
        self._account = scope.account
        self._of_user = None if scope.user is None else Attr("user").eq(scope.user)
        # How many values the app has encrypted or encoded, so that nobody else can read them.
        self.encoded_values = 0

    def write(self) -> None:
        for page in self._chat_rows():
            for chats in chunks([ChatRow.model_validate(row) for row in page], _CHATS_AT_ONCE):
                self._write_chats(chats)
        self._write_folders()

    def _write_chats(self, chats: Sequence[ChatRow]) -> None:
        self._scope.require_its_hold(self._stores)
        view = visibility.View(self._stores, self._account, chats=[chat.id for chat in chats], read_only=True)
        allowed = self._allowed(chats, lambda chat: view.chat(chat.id))
        for fetched in each(lambda one: self._fetch(*one), allowed, self._stores.threads):
            self._write_chat(fetched)

    def _allowed(
        self, rows: Iterable[AnyRow], require: Callable[[AnyRow], AnyRow]
    ) -> list[tuple[AnyRow, bool]]:
        """Returns the rows that may be exported, each with whether it is hidden."""
        allowed = []
        for row in rows:
            try:
                # `require` strips old content that a table restore has put back. If the hold covers the row,
                # that content is exported too.
                shown = require(row)
                allowed.append((row if self._scope.is_held(row.subject) else shown, False))
            except Gone:
                if self._scope.is_held(row.subject):
                    allowed.append((row, True))
        return allowed

    def _chat_rows(self) -> Iterator[Sequence[Row]]:
        table, chat_id = self._stores.chats, self._scope.chat_id
        if chat_id is not None:
            yield list(table.get_many([keys.chat(self._account, chat_id)]).values())
        elif (own := self._users_rows("chat")) is not None:
            yield from own
        else:
            listing = in_partition(keys.account_partition(self._account), keys.CHAT_ROWS)
            yield from (page.rows for page in table.pages(listing, where=self._of_user))

    def _users_rows(self, kind: str) -> Iterator[list[Row]] | None:
        """Pages of the user's chats or folder files. None if the whole account has to be read for them."""
        stores, account, user = self._stores, self._account, self._scope.user
        if user is None or not user_entries.are_complete(stores, account):
            return None
        return by_user.pages_of_rows(stores, account, keys.user_digest(account, user), kind, attributes=())

    def _fetch(self, chat: ChatRow, hidden: bool) -> _Fetched:
        table, partition = self._stores.chats, keys.chat_partition(self._account, chat.id)
        files = [FileRow.model_validate(row) for row in table.rows(in_partition(partition, keys.FILE_ROWS))]
        versions, _ = self._stores.bucket.entries(
            Version, keys.scratch_prefix(self._account, chat.id), enough=None
        )
        # An object that has a file row is exported as a file, unless it was deleted. A sandbox wrote the
        # others.
        scratch_keys = sorted({version.key for version in versions} - {file.object_key for file in files})
        return _Fetched(
            chat, hidden, table.page(in_partition(partition, keys.MESSAGE_ROWS)), files, scratch_keys
        )

    def _message_rows(self, fetched: _Fetched) -> Iterator[Row]:
        first = fetched.first_messages
        listing = in_partition(keys.chat_partition(self._account, fetched.chat.id), keys.MESSAGE_ROWS)
        return chain(
            first.rows, self._stores.chats.rows(listing, cursor=first.cursor) if first.cursor else ()
        )

    def _message(self, chat: ChatRow, row: Row, about: dict[str, Any]) -> messages.Message | None:
        for message in messages.from_rows(self._stores, chat, [row]):
            return message
        self._archive.add_missing(message_id=messages.id_of(row), **about)
        return None

    def _write_chat(self, fetched: _Fetched) -> None:
        chat, archive = fetched.chat, self._archive
        directory = f"chats/{directory_name(chat.id)}"
        about: dict[str, Any] = {"chat_id": chat.id, "hidden": fetched.hidden}
        state = in_partition(keys.chat_partition(self._account, chat.id), keys.STATE_ROWS)
        has_state = bool(self._stores.chats.first_page(state, limit=1).rows)
        saved = saved_conversation.everything(self._stores, chat) if has_state else SavedConversation()
        self._write_conversation(directory, fetched, saved, about)
        self._write_files(directory, fetched.files)
        for number, key in enumerate(fetched.scratch_keys, start=1):
            name = key.removeprefix(keys.scratch_prefix(self._account, chat.id))
            path = f"{directory}/sandbox/{number}/{file_name(name.rpartition('/')[2])}"
            archive.add_object(path, self._stores.bucket, key, name=name, **about)
        rows = self._stores.chats.rows(state) if has_state else ()
        for number, row in enumerate((row for row in rows if revisions.is_current(chat, row)), start=1):
            self._write_state(f"{directory}/state/{number}", chat, row, **about)
        self._write_revisions(directory, chat)
        self._on_chat()

    def _write_conversation(
        self, directory: str, fetched: _Fetched, saved: SavedConversation, about: dict[str, Any]
    ) -> None:
        chat, archive = fetched.chat, self._archive
        other = {fingerprint(one): one for one in saved.other}
        self.encoded_values += saved.unreadable
        with SpooledTemporaryFile(CHUNK_BYTES, dir=str(archive.directory)) as markdown:
            markdown.write(export.heading(chat).encode())

            def said() -> Iterator[bytes]:
                # Messages are read one at a time, since a row can point to ten megabytes in the bucket.
                for row in (row for row in self._message_rows(fetched) if revisions.is_current(chat, row)):
                    if message := self._message(chat, row, about):
                        if other:
                            other.pop(fingerprint(Said(message.role, message.content)), None)
                        self.encoded_values += _is_encrypted(message)
                        markdown.write(export.turn(message).encode())
                        yield as_json({"id": message.id} | export.message_fields(message))
                for one in (one for one in saved.current if one.is_message):
                    markdown.write(export.turn(one).encode())
                    yield as_json({"id": one.id} | export.saved_fields(one))

            head = export.chat_fields(chat) | {"folder_id": chat.folder_id, "hidden": fetched.hidden}
            archive.add(f"{directory}/chat.json", json_with_list(head, "messages", said()), **about)
            values = [one for one in saved.current if not one.is_message]
            for title, section in ((_AGENTS_STATE, values), (_ALSO_STORED, [*other.values()])):
                if section:
                    markdown.write(f"\n# {title}\n{''.join(map(export.turn, section))}".encode())
            if saved.unreadable:
                markdown.write(_NOT_SHOWN)
            archive.add(f"{directory}/chat.md", read_back(markdown), **about)

    def _write_state(self, path: str, chat: ChatRow, row: Row, **about: Any) -> None:
        """Writes a piece of an agent's state exactly as its framework saved it."""
        about |= {name: row[name] for name in ("framework", "name", "ids")}
        if "content" in row:
            self._archive.add(path, [compression.unpacked(row)], **about)
        else:
            key = keys.state_object(self._account, chat.id, row["nonce"])
            self._archive.add_object(path, self._stores.bucket, key, **about)

    def _write_revisions(self, directory: str, owner: ChatRow | FolderRow) -> None:
        """Writes the edited, replaced and deleted content of a chat or a folder, if the hold covers it."""
        if not self._scope.is_held(owner.subject):
            return
        stores, chat = self._stores, owner if isinstance(owner, ChatRow) else None
        partition = keys.owner_partition(self._account, owner.id, None if chat else owner.id)
        about: dict[str, Any] = {"chat_id" if chat else "folder_id": owner.id, "hidden": True}
        written: set[Version] = set()
        for row in stores.chats.rows(in_partition(partition, keys.REVISION_ROWS)):
            path, what = f"{directory}/old/{directory_name(row[keys.SORT].partition('#')[2])}", row["what"]
            if what == "listing":
                # This row only records a chat's old position in its folder, and holds no content.
                continue
            fields = {"what": what, "replaced_at": clock.to_datetime(row["replaced_at"]).isoformat()}
            if chat is not None and what == "message":
                if not (message := self._message(chat, row, about)):
                    continue
                fields |= {"id": message.id, "deleted": "placeholder" in row} | export.message_fields(message)
            elif chat is not None and what == "state":
                self._write_state(f"{path}/state", chat, row, **about)
            elif what == "file":
                fields["file_id"] = row["id"]
                key = keys.chat_prefix(self._account, owner.id) + row["object"]
                for number, version in enumerate(
                    stores.bucket.versions_before(key, row["replaced_by"]), start=1
                ):
                    if version not in written:
                        written.add(version)
                        self._archive.add_object(f"{path}/{number}", stores.bucket, key, version.id, **about)
            elif what == "metadata":
                fields[what] = encoding.from_json(row[what])
            else:
                fields[what] = encoding.label(row[what], row.get(f"{what}_json"))
            self._archive.add(f"{path}.json", [as_json(fields)], **about)

    def _write_files(self, directory: str, files: Sequence[FileRow]) -> None:
        for some in chunks(files, _FILES_AT_ONCE):
            view = visibility.of_files(self._stores, self._account, some, read_only=True)
            for file, hidden in self._allowed(some, view.file):
                name = encoding.label(file.name, file.name_json)
                path = f"{directory}/files/{directory_name(file.id)}/{file_name(name)}"
                about = {"file_id": file.id, "name": name, "chat_id": file.chat_id, "hidden": hidden}
                self._archive.add_object(path, self._stores.bucket, file.object_key, **about)

    def _write_folders(self) -> None:
        table, scope = self._stores.chats, self._scope
        if scope.chat_id is not None:
            origin = in_index(keys.BY_ORIGIN, keys.origin_key(self._account, scope.chat_id))
            self._write_in_folders(
                table.get_many(map(key_of, table.rows(origin, index=keys.BY_ORIGIN))).values()
            )
            return
        if (own := self._users_rows("file")) is not None:
            for rows in own:
                scope.require_its_hold(self._stores)
                self._write_in_folders(rows)
            return
        for row in table.rows(in_partition(keys.account_partition(self._account), keys.FOLDER_ROWS)):
            folder = FolderRow.model_validate(row)
            directory = f"folders/{directory_name(folder.id)}"
            # A folder's name and settings are the account's, and no part of one user's data.
            if scope.user is None:
                self._write_folder(directory, folder)
                self._write_revisions(directory, folder)
            listing = in_partition(keys.folder_partition(self._account, folder.id), keys.FILE_ROWS)
            for page in table.pages(listing, where=self._of_user):
                scope.require_its_hold(self._stores)
                self._write_files(directory, [FileRow.model_validate(row) for row in page.rows])

    def _write_in_folders(self, rows: Iterable[Row]) -> None:
        by_folder = attrgetter("folder_id")
        for folder_id, files in groupby(sorted(map(FileRow.model_validate, rows), key=by_folder), by_folder):
            self._write_files(f"folders/{directory_name(folder_id)}", list(files))

    def _write_folder(self, directory: str, folder: FolderRow) -> None:
        view = visibility.View(self._stores, self._account, folders=[folder.id])
        for shown, hidden in self._allowed([folder], lambda one: view.folder(one.id)):
            fields: dict[str, Any] = {
                "id": folder.id,
                "name": encoding.label(shown.name, shown.name_json),
                "settings": encoding.from_json(folder.settings),
                "created_at": clock.to_datetime(folder.created_at).isoformat(),
                "hidden": hidden,
            }
            self._archive.add(
                f"{directory}/folder.json", [as_json(fields)], folder_id=folder.id, hidden=hidden
            )
