"""A chat's scratch space: files that the app writes by name, and a sandbox's credentials and output."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from chatpurge.aws.dynamo import CONFLICT_TRIES, Refused, tries
from chatpurge.aws.stores import Stores
from chatpurge.core import keys
from chatpurge.core.errors import Gone, too_many_writers
from chatpurge.ledger import object_notes
from chatpurge.sources.builtin.rows import VISIBLE, ChatRow, FileRow
from chatpurge.store import activity, encoding, files, revisions, visibility
from chatpurge.store.files import File
from chatpurge.store.folder import Folder


@dataclass(frozen=True)
class ScratchAccess:
    uri: str
    # The keyword arguments of `boto3.Session`.
    credentials: dict[str, str] = field(repr=False)
    expires_at: datetime


def grant(stores: Stores, account: str, chat_id: str) -> ScratchAccess:
    config = stores.config
    prefix = keys.scratch_prefix(account, chat_id)
    bucket = f"arn:{config.scratch_role_arn.split(':')[1]}:s3:::{config.bucket}"
    statements: list[dict[str, object]] = [
        {
            "Action": [
                "s3:GetObject",
                "s3:PutObject",
                "s3:AbortMultipartUpload",
                "s3:ListMultipartUploadParts",
            ],
            "Resource": f"{bucket}/{prefix}*",
        },
        {
            "Action": "s3:ListBucket",
            "Resource": bucket,
            "Condition": {"StringLike": {"s3:prefix": f"{prefix}*"}},
        },
        # A session has only what both this policy and the role allow, and the role names the key.
        {"Action": ["kms:Decrypt", "kms:GenerateDataKey"], "Resource": "*"},
    ]
    policy = {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **one} for one in statements]}
    object_notes.write(stores, account, chat_id)
    issued = stores.clients["sts"].assume_role(
        RoleArn=config.scratch_role_arn,
        RoleSessionName=f"scratch-{keys.digest(account, chat_id)}",
        Policy=json.dumps(policy),
        DurationSeconds=config.upload_seconds,
    )["Credentials"]
    credentials = {
        "aws_access_key_id": issued["AccessKeyId"],
        "aws_secret_access_key": issued["SecretAccessKey"],
        "aws_session_token": issued["SessionToken"],
    }
    return ScratchAccess(f"s3://{config.bucket}/{prefix}", credentials, issued["Expiration"])


def write(stores: Stores, chat: ChatRow, name: str, data: bytes) -> File:
    for _ in tries(CONFLICT_TRIES):
        # The chat is read before its files. If the listing misses a new file, the chat's count of scratch
        # files has changed, and creating a second file of that name is refused.
        chat = activity.reread_to_write(stores, chat)
        named = [row for row in _rows(stores, chat) if encoding.label(row.name, row.name_json) == name]
        for earlier in files.living_rows(stores, chat.account, named):
            with suppress(Gone, Refused):
                return _overwrite(stores, chat, earlier, data)
        with suppress(Refused):
            known = files.described(name, None)
            row = files.create(stores, chat.account, known, folder_id=None, chat=chat, scratch=True)
            return files.fill(stores, row, data)
    raise too_many_writers("chat", chat.id)


def _rows(stores: Stores, chat: ChatRow) -> list[FileRow]:
    return [row for row in files.rows_in(stores, keys.chat_partition(chat.account, chat.id)) if row.scratch]


def _overwrite(stores: Stores, chat: ChatRow, row: FileRow, data: bytes) -> File:
    """Write a new version, and schedule the erasure of all older ones, even one that a crashed write left."""
    file, version = files.write(stores, row, data)
    name = revisions.object_name(chat, row.object_key)
    old = {"what": "file", "id": row.id, "object": name, "replaced_by": version}
    stores.db.commit(stores.chats.check(chat.key, VISIBLE), *revisions.keep(stores, chat, [old]))
    return file


class SandboxFile:
    """A file that a sandbox wrote. `name` is its key under the sandbox's `uri`."""

    def __init__(self, stores: Stores, chat: ChatRow, name: str, size: int) -> None:
        self._stores, self._chat = stores, chat
        self._key = keys.scratch_prefix(chat.account, chat.id) + name
        self.name: str = name
        self.size: int = size

    def _open(self) -> None:
        visibility.reread(self._stores, self._chat)

    def read(self) -> bytes:
        bucket = self._stores.bucket
        try:
            data: bytes = bucket.client.get_object(Bucket=bucket.name, Key=self._key)["Body"].read()
            return data
        finally:
            self._open()

    def copy_to(self, folder: Folder | str) -> File:
        chat = self._chat
        origin = {"chat_id": chat.id, "chat_created_at": chat.created_at, "user": chat.user}
        known = files.described(self.name.rpartition("/")[2], None) | origin
        return files.copy(self._stores, chat.account, self._key, known, folder, self._open)


def sandbox_files(stores: Stores, chat: ChatRow) -> list[SandboxFile]:
    prefix = keys.scratch_prefix(chat.account, chat.id)
    # The app's own files are left out. Their rows are read before and after the objects, because a file's row
    # is written before its object and erased after it.
    of_the_app = _rows(stores, chat)
    sizes = stores.bucket.sizes(prefix)
    taken = {row.object_key for row in (*of_the_app, *_rows(stores, chat))}
    visibility.reread(stores, chat)
    own = sorted(key for key in sizes if key not in taken and not key.endswith("/"))
    return [SandboxFile(stores, chat, key.removeprefix(prefix), sizes[key]) for key in own]
