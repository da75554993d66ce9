"""A work folder. It has no retention period, and neither have its files."""

from datetime import datetime
from typing import Any

from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys, validate
from chatpurge.sources.builtin.rows import FolderRow
from chatpurge.store import encoding, files, revisions, tracking, user_deletion, visibility
from chatpurge.store.files import File


class Folder:
    def __init__(self, stores: Stores, row: FolderRow) -> None:
        self._stores = stores
        self._row = row
        self.id: str = row.id
        self.name: str = encoding.label(row.name, row.name_json)
        self.settings: Any = encoding.from_json(row.settings)
        self.created_at: datetime = clock.to_datetime(row.created_at)

    def __repr__(self) -> str:
        return f"Folder({self.id!r})"

    def _open(self) -> FolderRow:
        return visibility.reread_folder(self._stores, self._row)

    def rename(self, name: str) -> None:
        changes = encoding.label_fields("name", files.check_name(name))
        revisions.replace_fields(self._stores, self._row, "name", changes)
        self.name = name

    def attach(
        self, name: str, data: bytes, content_type: str | None = None, *, user: str | None = None
    ) -> File:
        """Store a file. With `user`, a hold on that user covers it, as does their purge with files."""
        known = files.described(name, content_type, len(files.check_data(data)))
        validate.optional_identifier("user", user)
        folder = self._open()
        row = files.create(self._stores, folder.account, known, folder_id=folder.id, user=user)
        return files.fill(self._stores, row, data)

    def files(self) -> list[File]:
        folder = self._open()
        rows = files.rows_in(self._stores, keys.folder_partition(folder.account, folder.id))
        return files.living(self._stores, folder.account, rows)

    def delete(self, actor: str | None = None) -> None:
        """Delete the folder, its files and every chat in it."""
        user_deletion.delete(self._stores, self._row, actor)

    def _track(self, **copy: Any) -> None:
        tracking.track(self._stores, self._row.account, chat_id=None, folder_id=self._row.id, **copy)
