"""S3 in dictionaries. Methods take and give what the boto3 client's do."""

import hashlib
from collections import defaultdict
from datetime import UTC, datetime
from io import BytesIO
from itertools import count
from urllib.parse import unquote

from botocore.response import StreamingBody

from tests.memory.common import Change, at_most, aws_error, only_known

# What stands in `buckets` in place of a body.
MARKER, UPLOAD = "marker", "upload"
KEY_BYTES = 1024
_HEADERS = {"ContentType", "ContentDisposition", "ContentEncoding", "CacheControl", "Metadata"}
_IGNORED = {"ChecksumAlgorithm", "ContentLength", "ServerSideEncryption", "SSEKMSKeyId"}


def _bytes(body):
    body = body.read() if hasattr(body, "read") else body
    return body.encode() if isinstance(body, str) else bytes(body)


def _etag(body):
    return f'"{hashlib.md5(body, usedforsecurity=False).hexdigest()}"'


class MemoryS3:
    def __init__(self, changes=None):
        # Bodies by bucket and then by (key, version or upload id), oldest first.
        self.buckets = {}
        # A list, if given, gets a `Change` for each write.
        self.changes = changes
        self.page_size = 1000
        self._versioning = {}
        # The rest is by (bucket, key, version or upload id), or a start of that.
        self._headers = {}
        self._parts = defaultdict(dict)
        self._versions = defaultdict(list)
        # Kept after a delete, so that a listing can go on from a version that is gone.
        self._ages = {}
        self._numbers = count()

    # Buckets

    def create_bucket(self, Bucket, CreateBucketConfiguration=None):
        self.buckets.setdefault(Bucket, {})
        return {}

    def head_bucket(self, Bucket):
        if Bucket not in self.buckets:
            raise aws_error("404")
        return {}

    def put_bucket_versioning(self, Bucket, VersioningConfiguration, ChecksumAlgorithm=None):
        self._entries(Bucket)
        self._versioning[Bucket] = VersioningConfiguration["Status"]
        return {}

    def get_bucket_versioning(self, Bucket):
        self._entries(Bucket)
        return {"Status": self._versioning[Bucket]} if Bucket in self._versioning else {}

    def _entries(self, bucket):
        if bucket not in self.buckets:
            raise aws_error("NoSuchBucket")
        return self.buckets[bucket]

    def _add(self, bucket, key, body, headers):
        only_known(headers, _HEADERS | _IGNORED)
        entries, number = self._entries(bucket), next(self._numbers)
        if len(key.encode()) > KEY_BYTES:
            raise aws_error("KeyTooLongError")
        version = f"v{number:06d}" if body is UPLOAD or self._versioning.get(bucket) == "Enabled" else "null"
        self._remove(bucket, key, version)
        entries[key, version], self._ages[bucket, key, version] = body, number
        kept = {name: value for name, value in headers.items() if name in _HEADERS}
        self._headers[bucket, key, version] = kept | {
            "LastModified": datetime.now(UTC).replace(microsecond=0)
        }
        if body is not UPLOAD:
            self._versions[bucket, key].append(version)
        self._tell(Change(bucket, (key, version), None, body))
        return version

    def _remove(self, bucket, key, version):
        body = self._entries(bucket).pop((key, version), None)
        if body is not None:
            if body is not UPLOAD:
                self._versions[bucket, key].remove(version)
            self._tell(Change(bucket, (key, version), body, None))
        return body

    def _tell(self, change):
        if self.changes is not None:
            self.changes.append(change)

    def _named(self, bucket, version):
        return {"VersionId": version} if bucket in self._versioning else {}

    def _latest(self, bucket, key):
        return next(reversed(self._versions[bucket, key]), None)

    def _exists(self, bucket, key):
        return isinstance(self._entries(bucket).get((key, self._latest(bucket, key))), bytes)

    # Objects

    def put_object(self, Bucket, Key, Body=b"", IfNoneMatch=None, **headers):
        if IfNoneMatch and self._exists(Bucket, Key):
            raise aws_error("PreconditionFailed")
        body = _bytes(Body)
        return {"ETag": _etag(body)} | self._named(Bucket, self._add(Bucket, Key, body, headers))

    def _read(self, bucket, key, version):
        place = key, version or self._latest(bucket, key)
        body = self._entries(bucket).get(place)
        if not isinstance(body, bytes):
            raise aws_error("NoSuchKey" if not version else "MethodNotAllowed" if body else "NoSuchVersion")
        headers = {"ContentType": "binary/octet-stream", "Metadata": {}} | self._headers[bucket, *place]
        return body, headers | {"ContentLength": len(body), "ETag": _etag(body)} | self._named(
            bucket, place[1]
        )

    def get_object(self, Bucket, Key, VersionId=None, ChecksumMode=None):
        body, headers = self._read(Bucket, Key, VersionId)
        return headers | {"Body": StreamingBody(BytesIO(body), len(body))}

    def head_object(self, Bucket, Key, VersionId=None, ChecksumMode=None):
        body = self.buckets.get(Bucket, {}).get((Key, VersionId or self._latest(Bucket, Key)))
        if not isinstance(body, bytes):
            # The answer has no body that could hold a code.
            raise aws_error("405" if body and VersionId else "404")
        return self._read(Bucket, Key, VersionId)[1]

    def copy_object(self, Bucket, Key, CopySource, MetadataDirective="COPY", **headers):
        if isinstance(CopySource, str):
            path, _, version = CopySource.partition("?versionId=")
            bucket, _, key = unquote(path).lstrip("/").partition("/")
            CopySource = {"Bucket": bucket, "Key": key, "VersionId": version}
        body, old = self._read(CopySource["Bucket"], CopySource["Key"], CopySource.get("VersionId"))
        if MetadataDirective == "COPY":
            headers = {name: value for name, value in old.items() if name in _HEADERS}
        version = self._add(Bucket, Key, body, headers)
        return {"CopyObjectResult": {"ETag": _etag(body)}} | self._named(Bucket, version)

    def delete_object(self, Bucket, Key, VersionId=None):
        if not VersionId and Bucket in self._versioning:
            return {"DeleteMarker": True, "VersionId": self._add(Bucket, Key, MARKER, {})}
        if self._entries(Bucket).get((Key, VersionId)) is not UPLOAD:
            self._remove(Bucket, Key, VersionId or "null")
        return {"VersionId": VersionId} if VersionId else {}

    def delete_objects(self, Bucket, Delete, ChecksumAlgorithm=None):
        at_most(1000, [tuple(entry.values()) for entry in Delete["Objects"]])
        for entry in Delete["Objects"]:
            self.delete_object(Bucket, **entry)
        return {} if Delete.get("Quiet") else {"Deleted": list(map(dict, Delete["Objects"]))}

    # Multipart uploads

    def create_multipart_upload(self, Bucket, Key, **headers):
        return {"Bucket": Bucket, "Key": Key, "UploadId": self._add(Bucket, Key, UPLOAD, headers)}

    def _upload(self, bucket, key, upload):
        if self._entries(bucket).get((key, upload)) is not UPLOAD:
            raise aws_error("NoSuchUpload")
        return self._parts[bucket, key, upload]

    def upload_part(self, Bucket, Key, UploadId, PartNumber, Body, ChecksumAlgorithm=None):
        body = self._upload(Bucket, Key, UploadId)[PartNumber] = _bytes(Body)
        return {"ETag": _etag(body)}

    def complete_multipart_upload(self, Bucket, Key, UploadId, MultipartUpload):
        parts = self._upload(Bucket, Key, UploadId)
        body = b"".join(parts[part["PartNumber"]] for part in MultipartUpload["Parts"])
        headers = {
            name: value for name, value in self._headers[Bucket, Key, UploadId].items() if name in _HEADERS
        }
        self._remove(Bucket, Key, UploadId)
        return self.put_object(Bucket, Key, body, **headers)

    def abort_multipart_upload(self, Bucket, Key, UploadId):
        self._upload(Bucket, Key, UploadId)
        self._remove(Bucket, Key, UploadId)
        return {}

    # Listing

    def _page(self, bucket, uploads, prefix, key_marker, id_marker, most, next_id):
        """By key. One key's versions come newest first, and its uploads oldest first."""

        def order(place):
            return place[0], self._ages[bucket, *place] * (1 if uploads else -1)

        places = [
            place
            for place, body in self._entries(bucket).items()
            if (body is UPLOAD) == uploads and place[0].startswith(prefix)
        ]
        start = order((key_marker, id_marker)) if id_marker else (key_marker, float("inf"))
        places = sorted((place for place in places if order(place) > start), key=order)
        page = places[: min(most, self.page_size)]
        if len(page) == len(places):
            return page, {"IsTruncated": False}
        return page, {"IsTruncated": True, "NextKeyMarker": page[-1][0], next_id: page[-1][1]}

    def _listed(self, bucket, key, version):
        body = self.buckets[bucket][key, version]
        entry = {"Key": key, "LastModified": self._headers[bucket, key, version]["LastModified"]}
        return entry if body is MARKER else entry | {"Size": len(body), "ETag": _etag(body)}

    def _rolled_up(self, bucket, prefix, delimiter, after, most):
        """A key with no delimiter after the prefix takes its places on the page, and is not given."""
        keys = (key for (key, _), body in self._entries(bucket).items() if body is not UPLOAD)
        tails = [key.removeprefix(prefix).partition(delimiter) for key in keys if key.startswith(prefix)]
        groups = {prefix + head + cut for head, cut, _ in tails if cut}
        names = sorted([*groups, *(prefix + head for head, cut, _ in tails if not cut)])
        names = [name for name in names if name > after]
        page = [{"Prefix": name} for name in names[:most] if name in groups]
        return {"IsTruncated": len(names) > most} | ({"CommonPrefixes": page} if page else {})

    def list_object_versions(
        self,
        Bucket,
        Prefix="",
        KeyMarker="",
        VersionIdMarker="",
        MaxKeys=1000,
        EncodingType=None,
        Delimiter="",
    ):
        if Delimiter:
            return self._rolled_up(Bucket, Prefix, Delimiter, KeyMarker, min(MaxKeys, self.page_size))
        page, answer = self._page(
            Bucket, False, Prefix, KeyMarker, VersionIdMarker, MaxKeys, "NextVersionIdMarker"
        )
        for key, version in page:
            part = "DeleteMarkers" if self.buckets[Bucket][key, version] is MARKER else "Versions"
            entry = {"VersionId": version, "IsLatest": version == self._latest(Bucket, key)}
            answer.setdefault(part, []).append(self._listed(Bucket, key, version) | entry)
        return answer

    def list_multipart_uploads(
        self, Bucket, Prefix="", KeyMarker="", UploadIdMarker="", MaxUploads=1000, EncodingType=None
    ):
        page, answer = self._page(
            Bucket, True, Prefix, KeyMarker, UploadIdMarker, MaxUploads, "NextUploadIdMarker"
        )
        for key, upload in page:
            started = self._headers[Bucket, key, upload]["LastModified"]
            answer.setdefault("Uploads", []).append({"Key": key, "UploadId": upload, "Initiated": started})
        return answer

    def list_objects_v2(
        self, Bucket, Prefix="", StartAfter="", ContinuationToken="", MaxKeys=1000, EncodingType=None
    ):
        after = ContinuationToken or StartAfter
        keys = {key for key, _ in self._entries(Bucket) if key.startswith(Prefix) and key > after}
        keys = sorted(key for key in keys if self._exists(Bucket, key))
        page = keys[: min(MaxKeys, self.page_size)]
        answer = {"KeyCount": len(page), "IsTruncated": len(page) < len(keys)}
        if page:
            answer["Contents"] = [self._listed(Bucket, key, self._latest(Bucket, key)) for key in page]
        return answer | ({"NextContinuationToken": page[-1]} if answer["IsTruncated"] else {})
