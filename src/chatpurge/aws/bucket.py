"""One S3 bucket: listing and deleting versions and unfinished uploads.

A deleted version cannot be brought back. So deleting names each version by its id, never by a prefix, and
a listing refuses an empty prefix, which would hand the whole bucket to a caller that deletes what it lists.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import dropwhile
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote_plus

from botocore.exceptions import ClientError

from chatpurge.aws.clients import Clients, error_code
from chatpurge.core import clock

MAX_DELETE = 1000
_MAX_LISTED = 1000
# A shared listing reads up to this many names for each prefix, which is quicker than one more call.
_NEIGHBOURS_A_PREFIX = 50


class Version(NamedTuple):
    """An object version or a delete marker."""

    key: str
    id: str


class Upload(NamedTuple):
    key: str
    id: str


class Written(NamedTuple):
    """When a version, a delete marker or an upload was made."""

    key: str
    at: int
    is_latest: bool
    is_delete_marker: bool


class _Listed(NamedTuple):
    key: str
    id: str
    part: str
    fields: dict[str, Any]


Entry = TypeVar("Entry", bound=Version | Upload)

# The operation, the name of an entry's id, and the parts of the answer that hold entries.
_LISTINGS: dict[type, tuple[str, str, tuple[str, ...]]] = {
    Version: ("list_object_versions", "VersionId", ("Versions", "DeleteMarkers")),
    Upload: ("list_multipart_uploads", "UploadId", ("Uploads",)),
}


def parent_of(prefix: str) -> str:
    return prefix.removesuffix("/").rpartition("/")[0]


def _decoder(listing: dict[str, Any]) -> Callable[[str], str]:
    return unquote_plus if listing.get("EncodingType") == "url" else str


@dataclass(frozen=True)
class Bucket:
    clients: Clients
    name: str

    @property
    def client(self) -> Any:
        return self.clients["s3"]

    def entries(
        self,
        kind: type[Entry],
        prefix: str | None,
        *,
        after: str | None = None,
        keep: Callable[[str], bool] = lambda key: True,
        enough: int | None = 1,
        one_key: bool = False,
    ) -> tuple[list[Entry], bool]:
        """List versions or uploads until `enough` pass `keep`. Returns them, and whether more follow.

        A prefix of None is the whole bucket. To go on erasing, delete the entries and list again: paging
        while deleting can skip some.
        """
        kept: list[Entry] = []
        for page, truncated in self._pages(kind, prefix, after):
            kept += [kind(one.key, one.id) for one in page if keep(one.key)]
            # A key sorts before every other that starts with it.
            more = truncated and not (one_key and any(one.key != prefix for one in page))
            if not more or (enough is not None and len(kept) >= enough):
                break
        return kept, more

    def found_empty(self, siblings: Sequence[str]) -> set[str]:
        """Those of the prefixes that one listing shows to hold no version and no delete marker.

        The prefixes must be siblings, such as `chats/a/` and `chats/b/`. S3 lists the occupied ones in order,
        so a prefix past the end of the page does not count as empty. The page starts at the first sibling, so
        that it tells about that one even among many living chats.
        """
        parents = {parent_of(prefix) for prefix in siblings}
        if len(parents) != 1 or "" in parents or not all(prefix.endswith("/") for prefix in siblings):
            raise ValueError("these prefixes are not siblings")
        answer = self.client.list_object_versions(
            Bucket=self.name,
            Prefix=os.path.commonprefix([prefix.removesuffix("/") for prefix in siblings]),  # noqa: RUF071
            KeyMarker=min(siblings).removesuffix("/"),
            Delimiter="/",
            MaxKeys=min(_MAX_LISTED, _NEIGHBOURS_A_PREFIX * len(siblings)),
            EncodingType="url",
        )
        occupied = {_decoder(answer)(one["Prefix"]) for one in answer.get("CommonPrefixes", ())}
        last = max(occupied, default="")
        return {prefix for prefix in siblings if prefix < last or not answer["IsTruncated"]} - occupied

    def history(self, kind: type[Version | Upload], prefix: str) -> list[Written]:
        return [
            Written(
                one.key,
                clock.to_instant(one.fields.get("LastModified") or one.fields["Initiated"]),
                one.fields.get("IsLatest", True),
                one.part == "DeleteMarkers",
            )
            for page, _ in self._pages(kind, prefix, None)
            for one in page
        ]

    def _pages(
        self, kind: type, prefix: str | None, after: str | None
    ) -> Iterator[tuple[list[_Listed], bool]]:
        """Yield each page of a listing, with whether another follows."""
        if prefix == "":
            raise ValueError("an empty prefix would list the whole bucket")
        operation, id_name, parts = _LISTINGS[kind]
        markers = {"KeyMarker": after} if after else {}
        while True:
            # Unencoded, a key with a control character makes the whole answer unreadable as XML. botocore
            # decodes only where it asked for the encoding itself, and it never does for uploads.
            answer = getattr(self.client, operation)(
                Bucket=self.name, Prefix=prefix or "", EncodingType="url", **markers
            )
            decode = _decoder(answer)
            page = [
                _Listed(decode(e["Key"]), e[id_name], part, e) for part in parts for e in answer.get(part, ())
            ]
            yield page, bool(answer.get("IsTruncated"))
            if not answer.get("IsTruncated"):
                return
            markers = {"KeyMarker": decode(answer["NextKeyMarker"])}
            if next_id := answer.get(f"Next{id_name}Marker"):
                markers[f"{id_name}Marker"] = next_id

    def versions_before(self, key: str, version_id: str | None) -> list[Version]:
        """The key's versions that are older than this one, or all. Empty if this version has gone."""
        found, _ = self.entries(Version, key, keep=key.__eq__, enough=None, one_key=True)
        # S3 lists them newest first.
        return found if version_id is None else list(dropwhile(lambda one: one.id != version_id, found))[1:]

    def sizes(self, prefix: str) -> dict[str, int]:
        """The size of each current object under the prefix, by key."""
        sizes: dict[str, int] = {}
        resume: dict[str, Any] = {}
        while True:
            page = self.client.list_objects_v2(Bucket=self.name, Prefix=prefix, **resume)
            sizes |= {entry["Key"]: entry["Size"] for entry in page.get("Contents", ())}
            if not page.get("IsTruncated"):
                return sizes
            resume = {"ContinuationToken": page["NextContinuationToken"]}

    def abort(self, uploads: Sequence[Upload]) -> dict[Upload, str]:
        """Abort unfinished uploads, and return the error code of each that S3 refused."""
        refused = {}
        for upload in uploads:
            try:
                self.client.abort_multipart_upload(Bucket=self.name, Key=upload.key, UploadId=upload.id)
            except ClientError as error:
                if error_code(error) != "NoSuchUpload":
                    refused[upload] = error_code(error)
        return refused

    def delete(self, versions: Sequence[Version]) -> dict[Version, str]:
        """Delete up to 1,000 versions, and return the error code of each that S3 refused."""
        # XML cannot carry every character that a key can, and one such key spoils a whole batch.
        batch = [version for version in versions if version.key.isprintable()]
        refused: dict[Version, str] = {}
        if batch:
            objects = [{"Key": version.key, "VersionId": version.id} for version in batch]
            answer = self.client.delete_objects(Bucket=self.name, Delete={"Objects": objects, "Quiet": True})
            codes = {(e["Key"], e.get("VersionId")): e.get("Code", "Error") for e in answer.get("Errors", ())}
            refused = {v: code for v in batch if (code := codes.get(v) or codes.get((v.key, None)))}
        for version in versions:
            if not version.key.isprintable():
                try:
                    self.client.delete_object(Bucket=self.name, Key=version.key, VersionId=version.id)
                except ClientError as error:
                    refused[version] = error_code(error)
        return refused
