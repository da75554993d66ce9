"""Writes a ZIP with a manifest of SHA-256 digests. Memory use does not grow with the archive's size.

The file is written under a temporary name, and is renamed only when it is complete.
"""

import hashlib
import os
import pickle
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryFile
from typing import IO, Any

from botocore.exceptions import ClientError

from chatpurge.aws.bucket import Bucket
from chatpurge.aws.clients import error_code
from chatpurge.core import clock, keys
from chatpurge.core.errors import InvalidInput
from chatpurge.store import encoding

MANIFEST = "manifest.json"
CHUNK_BYTES = 1024**2

_UNSAFE = re.compile(r'[\x00-\x1f\x7f-\x9f<>:"/\\|?*~\u202a-\u202e\u2066-\u2069]')
_WINDOWS_DEVICE = re.compile(r"(con|conin\$|conout\$|prn|aux|nul|(com|lpt)[\d¹²³])\s*(\..*)?", re.IGNORECASE)
_PLAIN_ID = re.compile(r"[a-z0-9_-]{1,64}")
_NAME_BYTES = 120
_LONGEST_EXTENSION = 16


def file_name(name: str) -> str:
    """Makes a file name safe on every system. Two names can collide, so give each its own directory."""
    stem, extension = os.path.splitext(_UNSAFE.sub("_", encoding.printable(name)).strip(" ."))
    if len(extension) > _LONGEST_EXTENSION:
        # The last dot is part of the name, as in "2026.04.01 minutes of the sales meeting".
        stem, extension = stem + extension, ""
    safe = stem.encode()[: _NAME_BYTES - len(extension.encode())].decode(errors="ignore") + extension
    safe = safe.rstrip(" .")
    return f"_{safe}" if not safe or _WINDOWS_DEVICE.fullmatch(safe) else safe


def directory_name(identifier: str) -> str:
    """Returns a safe name that differs for different ids, even on a case-insensitive file system."""
    if _PLAIN_ID.fullmatch(identifier) and not _WINDOWS_DEVICE.fullmatch(identifier):
        return identifier
    return f"{file_name(identifier[:40])}~{keys.digest(identifier)[:16]}"


def as_json(value: object) -> bytes:
    return encoding.for_reading(value).encode()


def json_with_list(head: dict[str, Any], name: str, items: Iterable[bytes]) -> Iterator[bytes]:
    """One JSON object whose last field is a list of any length, with an item on each line."""
    yield as_json(head | {name: []}).removesuffix(b"]}")
    for number, item in enumerate(items):
        yield (b",\n" if number else b"\n") + item
    yield b"\n]}\n"


def read_back(spool: IO[bytes]) -> Iterator[bytes]:
    spool.seek(0)
    return iter(partial(spool.read, CHUNK_BYTES), b"")


class _EntriesOnDisk:
    """Replaces `ZipFile.filelist`, which would keep 500 bytes in memory for every entry."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool, self._count = spool, 0

    def append(self, entry: zipfile.ZipInfo) -> None:
        pickle.dump(entry, self._spool)
        self._count += 1

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[zipfile.ZipInfo]:
        self._spool.seek(0)
        return (pickle.load(self._spool) for _ in range(self._count))


class Archive:
    def __init__(
        self, file: zipfile.ZipFile, manifest: IO[bytes], directory: Path, progress: Callable[[int], None]
    ) -> None:
        self._zip, self._manifest, self._progress = file, manifest, progress
        # Temporary files go here, because the system's temporary directory may be small or less well
        # protected.
        self.directory = directory
        self.files = self.bytes = self.missing = 0

    def add(self, path: str, chunks: Iterable[bytes], *, compress: bool = True, **about: Any) -> None:
        size, digest = self._write(path, chunks, compress)
        self.files, self.bytes = self.files + 1, self.bytes + size
        self._manifest.write(as_json({"path": path, "bytes": size, "sha256": digest, **about}) + b"\n")

    def add_object(
        self, path: str, bucket: Bucket, key: str, version: str | None = None, /, **about: Any
    ) -> None:
        pinned: dict[str, Any] = {} if version is None else {"VersionId": version}
        try:
            body = bucket.client.get_object(Bucket=bucket.name, Key=key, **pinned)["Body"]
        except ClientError as error:
            if error_code(error) != "NoSuchKey":
                raise
            # The object was never uploaded, or its writer deleted it.
            self.add_missing(**about)
        else:
            # Most large files are compressed already, and compressing them again would be the slowest step.
            self.add(path, iter(partial(body.read, CHUNK_BYTES), b""), compress=False, **about)

    def add_missing(self, **about: Any) -> None:
        self.missing += 1
        self._manifest.write(as_json({"path": None, "missing": True, **about}) + b"\n")

    def finish(self, head: dict[str, Any]) -> str:
        """Returns the manifest's own digest."""
        self._manifest.seek(0)
        lines = (line.rstrip() for line in self._manifest)
        return self._write(MANIFEST, json_with_list(head, "files", lines), True)[1]

    def _write(self, path: str, chunks: Iterable[bytes], compress: bool) -> tuple[int, str]:
        entry = zipfile.ZipInfo(path, clock.to_datetime(clock.now()).timetuple()[:6])
        entry.compress_type = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
        digest = hashlib.sha256()
        with self._zip.open(entry, "w", force_zip64=True) as stream:
            for chunk in chunks:
                stream.write(chunk)
                digest.update(chunk)
                self._progress(len(chunk))
        self._zip.NameToInfo.clear()
        return entry.file_size, digest.hexdigest()


@contextmanager
def writing(path: Path, progress: Callable[[int], None]) -> Iterator[Archive]:
    if path.exists():
        raise InvalidInput(f"{path} exists already; give --to a new name")
    if not path.parent.is_dir():
        raise InvalidInput(f"there is no directory {path.parent}")
    with ExitStack() as stack:
        # Only the current user can read a `NamedTemporaryFile`, and the archive keeps that mode.
        partial_file = stack.enter_context(
            NamedTemporaryFile(dir=path.parent, prefix=f"{path.name}.", suffix=".partial", delete=False)
        )
        stack.callback(Path(partial_file.name).unlink, missing_ok=True)
        manifest, entries = (stack.enter_context(TemporaryFile(dir=path.parent)) for _ in range(2))
        with zipfile.ZipFile(partial_file, "w") as file:
            file.filelist = _EntriesOnDisk(entries)  # type: ignore[assignment]
            yield Archive(file, manifest, path.parent, progress)
        partial_file.flush()
        os.fsync(partial_file.fileno())
        partial_file.close()
        os.replace(partial_file.name, path)
