"""Requests to an OpenSearch index, alias or pattern.

The danger is an answer that quietly leaves something out, so one counts only if every shard gave it. No
request fetches a document: they count, delete, and aggregate the values of id fields.
"""

import os
import re
from collections.abc import Collection, Iterable
from typing import Any

from chatpurge.connectors import opensearch_mappings
from chatpurge.connectors.breaker import Fault
from chatpurge.connectors.channel import Channel
from chatpurge.connectors.connections import OpenSearchConnection
from chatpurge.connectors.opensearch_queries import Query, all_of, any_of, exists
from chatpurge.core import validate

# Few enough for a delete to end within its request, since one that outlives it could outlast a new hold.
DOCUMENTS_A_DELETE = 2000
IDS_A_PAGE = 1000
# A pattern that matches no index, or passes over a closed one, must not read as "nothing found".
_EVERY_INDEX = "allow_no_indices=false&ignore_unavailable=false&expand_wildcards=all"


class Index:
    def __init__(self, connection: OpenSearchConnection, channel: Channel) -> None:
        self._connection = connection
        self._channel = channel

    def prepare(self, fields: Collection[str], ids: Iterable[str], deadline: float) -> list[str]:
        """Checks every index, makes all that was written to them visible, and gives their names."""
        # An attached app's ids may be longer than ours. Java counts a length in units of UTF-16.
        longest = max([validate.MAX_ID_BYTES, *(len(id.encode("utf-16-le")) // 2 for id in ids)])
        indices = self._call("GET", "_mapping", None, deadline)
        if not indices:
            raise Fault("OpenSearch:NoSuchIndex")
        multi_fields = {}
        for index in indices.values():
            if not isinstance(index, dict) or "mappings" not in index:
                raise Fault("OpenSearch:BadAnswer")
            for field in fields:
                if made_from := opensearch_mappings.check_keyword(index["mappings"], field, longest):
                    multi_fields[field] = made_from
            if self._connection.created_field:
                opensearch_mappings.check_date(index["mappings"], self._connection.created_field)
        self._refresh(deadline)
        # A multi-field that was added to the mapping later is empty in the older documents.
        unfilled = [all_of(exists(whole), but=exists(part)) for part, whole in multi_fields.items()]
        if unfilled and self.count(any_of(unfilled), deadline):
            raise Fault("OpenSearch:FieldNotFilled")
        return list(indices)

    def may_have_cold_indexes(self, seen: list[str], deadline: float) -> bool:
        """Whether some of the indexes may be in Amazon's cold storage, where a search silently skips them."""
        name = self._connection.index
        if not self._connection.is_amazons or seen == [name]:
            return False
        stem = name.removesuffix("*")
        if not name.endswith("*") or not all(one.startswith(stem) for one in seen):
            # An alias or a data stream. Its older indexes are named like the present ones, up to a number.
            stem = os.path.commonprefix(seen).rstrip("0123456789.-_")  # noqa: RUF071
        body = {"filters": {"index_pattern": f"{stem}*"}}
        reply = self._channel.send("POST", "_cold/indices/_search", {}, deadline, body=body)
        if reply.status == 200:
            return reply.body.get("indices") != []
        # With 403 the eraser may not look. Any other refusal says that the domain has no such route.
        return reply.status == 403

    def count(self, query: Query, deadline: float) -> int:
        count = self._read("_count", {"query": query}, deadline).get("count")
        if not isinstance(count, int):
            raise Fault("OpenSearch:BadAnswer")
        return count

    def ids_in(self, query: Query, fields: Iterable[str], deadline: float) -> dict[str, set[str]]:
        """Every value that these fields have in the matching documents."""
        values: dict[str, set[str]] = {field: set() for field in fields}
        unfinished: dict[str, dict[str, Any]] = {field: {} for field in values}
        while unfinished:
            named = {f"ids{number}": field for number, field in enumerate(unfinished)}
            aggregations = {
                name: {
                    "composite": {"size": IDS_A_PAGE, "sources": [{"id": {"terms": {"field": field}}}]}
                    | unfinished[field]
                }
                for name, field in named.items()
            }
            answer = self._read("_search", {"query": query, "size": 0, "aggs": aggregations}, deadline)
            unfinished = {}
            for name, field in named.items():
                page = answer.get("aggregations", {}).get(name)
                if page is None:
                    raise Fault("OpenSearch:BadAnswer")
                values[field].update(bucket["key"]["id"] for bucket in page["buckets"])
                if len(page["buckets"]) == IDS_A_PAGE:
                    unfinished[field] = {"after": page["after_key"]}
        return values

    def try_rights(self, deadline: float) -> None:
        """Check that the eraser may aggregate and delete, with queries that match nothing."""
        self.ids_in(any_of([]), [self._connection.chat_field], deadline)
        self._call("POST", "_delete_by_query", {"query": any_of([])}, deadline)

    def delete(self, query: Query, deadline: float) -> None:
        body = {"query": query, "max_docs": DOCUMENTS_A_DELETE, "conflicts": "proceed"}
        answer = self._call("POST", "_delete_by_query", body, deadline)
        if answer.get("failures"):
            raise Fault("OpenSearch:ShardsFailed")
        if answer.get("timed_out"):
            raise Fault("OpenSearch:TimedOut")
        # After any other conflict, the read that follows finds what it left.
        if answer.get("version_conflicts") and not answer.get("deleted"):
            raise Fault("OpenSearch:VersionConflict")
        self._refresh(deadline)

    def _read(self, action: str, body: Query, deadline: float) -> dict[str, Any]:
        answer = self._call("POST", action, body, deadline)
        shards = answer.get("_shards", {})
        if not shards.get("total"):
            raise Fault("OpenSearch:BadAnswer")
        # A shard that has no live copy is left out of `successful`, and may not be counted as failed.
        if shards.get("failed") or shards.get("successful") != shards["total"]:
            raise Fault("OpenSearch:ShardsFailed")
        if answer.get("timed_out") or answer.get("terminated_early"):
            raise Fault("OpenSearch:TimedOut")
        return answer

    def _refresh(self, deadline: float) -> None:
        # Its `total` counts replicas that are not assigned, so only `failed` tells.
        if self._call("POST", "_refresh", None, deadline).get("_shards", {}).get("failed") != 0:
            raise Fault("OpenSearch:ShardsFailed")

    def _call(self, method: str, action: str, body: Query | None, deadline: float) -> dict[str, Any]:
        path = f"{self._connection.index}/{action}?{_EVERY_INDEX}"
        reply = self._channel.send(method, path, {}, deadline, body=body)
        if reply.status == 200:
            return reply.body
        # Only the error's type, since its reason can quote a document.
        kind = str(reply.error.get("type"))
        if kind == "index_not_found_exception":
            raise Fault("OpenSearch:NoSuchIndex")
        is_named = re.fullmatch(r"[a-z_]{1,50}_exception", kind) and not reply.refuses_key
        raise Fault(f"OpenSearch:{kind}" if is_named else reply.code)
