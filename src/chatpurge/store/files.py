"""Files: their rows, their bytes, and the ways to hand them to a browser."""

import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Protocol, cast
from urllib.parse import quote

from boto3.dynamodb.conditions import Attr
from boto3.s3.transfer import TransferConfig
from botocore.exceptions import ClientError

from chatpurge.aws.clients import error_code
from chatpurge.aws.dynamo import ABSENT, Row
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition
from chatpurge.core import clock, keys, validate
from chatpurge.core.errors import Conflict, Gone, InvalidInput
from chatpurge.core.model import Subject
from chatpurge.ledger import object_notes, reopening, user_entries
from chatpurge.sources.builtin.rows import VISIBLE, ChatRow, FileRow, FolderRow
from chatpurge.store import encoding, parents, user_deletion, visibility

MAX_NAME_BYTES = 1024
# S3's limit for one request.
MAX_FILE_BYTES = 5 * 1024**3
_DOWNLOAD_SECONDS = 300
_MEDIA_TYPE = re.compile(r"(?=[ -~]{3,255}\Z)[\w.+-]+/[\w.+-]+( *;.*)?")
# A copy is one request wherever S3 allows, since the app's policy cannot abort a multipart upload.
_COPYING = TransferConfig(multipart_threshold=MAX_FILE_BYTES, multipart_chunksize=1024**3)


class FolderHandle(Protocol):
    """A `Folder`. That class uses this module, so this module cannot import it."""

    _row: FolderRow


@dataclass(frozen=True)
class Upload:
    """A presigned POST: send `fields`, then the file as `file`, to `url`."""

    file_id: str
    url: str
    fields: dict[str, str] = field(repr=False)


class File:
    def __init__(self, stores: Stores, row: FileRow, size: int | None = None) -> None:
        self._stores = stores
        self._row = row
        self.id: str = row.id
        self.name: str = encoding.label(row.name, row.name_json)
        self.created_at: datetime = clock.to_datetime(row.created_at)
        # None until an upload has arrived.
        self.size: int | None = row.size if size is None else size
        self.content_type: str | None = row.content_type

    def __repr__(self) -> str:
        return f"File({self.id!r})"

    def _open(self) -> visibility.View:
        view = visibility.of_files(self._stores, self._row.account, [self._row])
        view.file(self._row)
        return view

    def read(self) -> bytes:
        self._open()
        bucket = self._stores.bucket
        try:
            data: bytes = bucket.client.get_object(Bucket=bucket.name, Key=self._row.object_key)[
                "Body"
            ].read()
        except ClientError as error:
            if error_code(error) == "NoSuchKey":
                self._open()
                raise Conflict(f"file {self.id!r} has not been uploaded") from error
            raise
        return data

    def download_url(self) -> str:
        """A link that works for five minutes, and not past the expiry of a chat that owns the file."""
        view = self._open()
        seconds = _DOWNLOAD_SECONDS
        if self._row.folder_id is None and self._row.chat_id is not None:
            left = view.expiry(self._row.chat_id) - view.now
            seconds = max(1, min(seconds, left // clock.SECOND))
        bucket = self._stores.bucket
        disposition = f"attachment; filename*=UTF-8''{quote(self._row.name, safe='')}"
        request = {
            "Bucket": bucket.name,
            "Key": self._row.object_key,
            "ResponseContentDisposition": disposition,
        }
        return str(bucket.client.generate_presigned_url("get_object", Params=request, ExpiresIn=seconds))

    def copy_to(self, folder: FolderHandle | str) -> "File":
        """A copy that the folder owns, and that has no retention period. S3 copies the bytes itself."""
        row = self._row
        origin = {"chat_id": row.chat_id, "chat_created_at": row.chat_created_at, "user": row.user}
        known = described(self.name, self.content_type) | origin
        return copy(self._stores, row.account, row.object_key, known, folder, self._open)

    def delete(self, actor: str | None = None) -> None:
        user_deletion.delete(self._stores, self._row, actor)


def check_name(name: str) -> str:
    return encoding.check_label("name", name, max_bytes=MAX_NAME_BYTES)


def described(name: str, content_type: str | None, size: int | None = None) -> Row:
    """The fields of a new file's row."""
    if content_type is not None and not (
        isinstance(content_type, str) and _MEDIA_TYPE.fullmatch(content_type)
    ):
        raise InvalidInput("content_type must be a media type such as text/csv, in at most 255 characters")
    return encoding.label_fields("name", check_name(name)) | {"content_type": content_type, "size": size}


def check_data(data: bytes) -> bytes:
    if not isinstance(data, bytes | bytearray):
        raise InvalidInput(f"data must be bytes, not {type(data).__name__}")
    if len(data) > MAX_FILE_BYTES:
        raise InvalidInput(f"data must be at most {MAX_FILE_BYTES} bytes, not {len(data)}")
    return data


def create(
    stores: Stores,
    account: str,
    known: Row,
    *,
    folder_id: str | None,
    chat: ChatRow | None = None,
    user: str | None = None,
    scratch: bool = False,
) -> FileRow:
    """Write a file's row. It comes before the object, so that every object has a row that names it."""
    origin = (
        {"chat_id": chat.id, "chat_created_at": chat.created_at, "user": chat.user}
        if chat
        else {"user": user}
    )
    own = {"account": account, "id": uuid.uuid4().hex, "created_at": clock.now()}
    row = FileRow.model_validate(own | origin | known | {"folder_id": folder_id, "scratch": scratch})
    writes = [stores.chats.put(row.key, row.stored(), when=ABSENT)]
    writes += user_entries.add(stores, row.subject, row.created_at)
    if chat is not None and scratch:
        # Refused if another scratch file was made after `chat` was read. It may have the same name.
        count = Attr("scratch_files")
        unchanged = count.eq(chat.scratch_files) if chat.scratch_files else count.not_exists()
        changes = {"scratch_files": (chat.scratch_files or 0) + 1}
        writes.append(stores.chats.update(chat.key, changes, when=VISIBLE & unchanged))
    elif chat is not None:
        writes.append(stores.chats.check(chat.key, VISIBLE).named("chat"))
    parents.create_under(stores, account, [folder_id, chat.folder_id if chat else None], *writes)
    return row


def living_folder(stores: Stores, account: str, field: str, folder: FolderHandle | str) -> str:
    row = getattr(folder, "_row", None)
    if isinstance(row, FolderRow):
        if row.account != account:
            raise InvalidInput(f"{field} must be a folder of the chat's or file's own account")
        return visibility.reread_folder(stores, row).id
    folder_id = validate.identifier(field, cast(str, folder))
    return visibility.View(stores, account, folders=[folder_id]).folder(folder_id).id


def copy(
    stores: Stores,
    account: str,
    key: str,
    known: Row,
    folder: FolderHandle | str,
    require_source: Callable[[], object],
) -> File:
    bucket = stores.bucket
    folder_id = living_folder(stores, account, "folder", folder)
    require_source()
    if (size := bucket.sizes(key).get(key)) is None:
        require_source()
        raise Conflict("the file has not been uploaded")
    row = create(stores, account, known | {"size": size}, folder_id=folder_id)
    with _or_deleted(stores, row):
        extra = {"MetadataDirective": "REPLACE", **_headers(row)}
        bucket.client.copy(
            {"Bucket": bucket.name, "Key": key}, bucket.name, row.object_key, extra, Config=_COPYING
        )
        copied = _written(stores, row, size)
        # The original is checked again, since a purge of it may have searched before the copy's row existed.
        require_source()
        return copied


@contextmanager
def _or_deleted(stores: Stores, row: FileRow) -> Iterator[None]:
    """If writing a new file's bytes fails, delete its row, which a folder would otherwise list for ever."""
    try:
        yield
    except Exception:
        with suppress(Exception):
            File(stores, row)._open()
            user_deletion.delete(stores, row, None)
        raise


def fill(stores: Stores, row: FileRow, data: bytes) -> File:
    with _or_deleted(stores, row):
        return write(stores, row, data)[0]


def write(stores: Stores, row: FileRow, data: bytes) -> tuple[File, str]:
    """Store a file's bytes. Returns the file and the id of its new S3 version."""
    _note_object(stores, row)
    answer = stores.bucket.client.put_object(
        Bucket=stores.bucket.name, Key=row.object_key, Body=data, **_headers(row)
    )
    return _written(stores, row, len(data)), answer["VersionId"]


def _note_object(stores: Stores, row: FileRow) -> None:
    if row.folder_id is None and row.chat_id is not None:
        object_notes.write(stores, row.account, row.chat_id)


def _headers(row: FileRow) -> dict[str, Any]:
    return {} if row.content_type is None else {"ContentType": row.content_type}


def _written(stores: Stores, row: FileRow, size: int) -> File:
    file = File(stores, row, size)
    try:
        file._open()
    except Gone:
        kind, owner_id = ("folder", row.folder_id) if row.folder_id else ("chat", row.chat_id)
        owner = Subject.model_validate({"account": row.account, "kind": kind, "id": owner_id})
        erase_again(stores, [row.subject, owner])
        raise
    return file


def erase_again(stores: Stores, owners: Sequence[Subject]) -> None:
    """An object was written after its owner was hidden. Open the owner's purge again to erase it."""
    reopening.reopen(stores, [owner.key for owner in owners])


def presign_upload(stores: Stores, row: FileRow, max_bytes: int) -> Upload:
    fields = {} if row.content_type is None else {"Content-Type": row.content_type}
    _note_object(stores, row)
    post = stores.bucket.client.generate_presigned_post(
        stores.bucket.name,
        row.object_key,
        Fields=dict(fields),
        Conditions=[["content-length-range", 0, max_bytes], *filter(None, [fields])],
        ExpiresIn=stores.config.upload_seconds,
    )
    # Checked after signing, so that every URL handed out dates from before the file's owner went.
    File(stores, row)._open()
    return Upload(row.id, post["url"], post["fields"])


def rows_in(stores: Stores, partition: str) -> list[FileRow]:
    return [FileRow.model_validate(row) for row in stores.chats.rows(in_partition(partition, keys.FILE_ROWS))]


def living_rows(stores: Stores, account: str, rows: Sequence[FileRow]) -> list[FileRow]:
    """The rows of the files that are not gone, oldest first."""
    view = visibility.of_files(stores, account, rows)
    alive = []
    for row in sorted(rows, key=lambda row: (row.created_at, row.id)):
        with suppress(Gone):
            alive.append(view.file(row))
    return alive


def living(stores: Stores, account: str, rows: Sequence[FileRow]) -> list[File]:
    alive = living_rows(stores, account, rows)
    sizes: dict[str, int] = {}
    # One listing for each owner, and not a request for each file.
    for prefix in {row.object_key.rsplit("/", 2)[0] + "/" for row in alive if row.size is None}:
        sizes |= stores.bucket.sizes(prefix)
    return [File(stores, row, sizes.get(row.object_key)) for row in alive]
