"""A stand-in for Langfuse's public API on a loopback port.

    with LangfuseMock() as langfuse:
        langfuse.add_trace(session="c1", user="u1", tags=["account:acme"])
        langfuse.connection()                  # its `secret` must hold `langfuse.key`

Its routes, filters and field groups follow the client that Langfuse generates from its API definition, in
the `langfuse` package 5.3. The plan's window, the refused filters and the answer to a slow query follow the
server's source. Its bodies are synthetic.
"""

import itertools
import json
import math
import time
from base64 import b64encode
from datetime import UTC, datetime
from urllib.parse import parse_qsl, urlsplit

from tests.provider_mock import Answer, LoopbackServer

PROJECT = "project1"
_DAY = 86400
_FIRST_DATA = datetime(2023, 1, 1, tzinfo=UTC).timestamp()
_GROUPS = {
    "core": ("id", "traceId", "startTime", "projectId", "type"),
    "basic": ("name", "userId", "sessionId"),
    "io": ("input", "output"),
    "metadata": ("metadata",),
    "trace_context": ("tags",),
}
_TEXT_COLUMNS = ("traceId", "sessionId", "userId")
_TESTS = {
    ("string", "starts with"): lambda text, given: text.startswith(given),
    ("string", "ends with"): lambda text, given: text.endswith(given),
    ("stringOptions", "none of"): lambda text, given: text not in given,
    ("stringOptions", "any of"): lambda text, given: text in given,
    ("arrayOptions", "any of"): lambda tags, given: bool(set(tags) & set(given)),
}


def _seconds(text, default):
    return datetime.fromisoformat(text).timestamp() if text else default


class LangfuseMock(LoopbackServer):
    key = "pk-lf-test:sk-lf-test"

    def __init__(self, *, delay_seconds=600, deletes_a_day=50):
        super().__init__()
        self.delay_seconds, self.deletes_a_day = delay_seconds, deletes_a_day
        self.page_size = 1000
        self.ignores_deletes = self.ignores_filters = False
        # As on the smallest plan. What is older is hidden from reads, and kept.
        self.visible_days = 30
        # A search of a longer time than this is too slow, unless it names its traces.
        self.searchable_days = None
        # The ids of traces from Langfuse 3 that only the old route shows. With None, there is no such route.
        self.not_backfilled = None
        # The time and the trace ids of each delete that it accepted, and how many it refused.
        self.deletes, self.refused = [], 0
        self._observations = []
        self._going_at = {}
        self._numbers = itertools.count(1)

    def connection(self, **settings):
        own = {"base_url": self.origin, "secret": "langfuse-keys", "project": PROJECT}
        return {"provider": "langfuse", **own, "account_tag": "account:{account}", **settings}

    def stored(self):
        with self._lock:
            return {one["traceId"] for one in self._living()}

    def add_trace(self, session=None, user=None, tags=(), *, trace=None):
        """Adds an observation, to a new trace unless one is given."""
        with self._lock:
            number = next(self._numbers)
            ids = {"id": f"{number:016x}", "traceId": trace or f"{number:032x}", "projectId": PROJECT}
            owners = {"sessionId": session or "", "userId": user or "", "tags": list(tags)}
            content = {"input": "secret", "output": "secret", "metadata": {"about": "secret"}}
            started = datetime.now(UTC).isoformat()
            self._observations.append(
                {**ids, **owners, **content, "type": "SPAN", "name": "a", "startTime": started}
            )
            return ids["traceId"]

    def _living(self):
        gone = {trace for trace, at in self._going_at.items() if at <= time.time()}
        return [one for one in self._observations if one["traceId"] not in gone]

    def answer(self, request):
        if request.headers["Authorization"] != f"Basic {b64encode(self.key.encode()).decode()}":
            return self.error(401, "Invalid credentials")
        if len(request.path) > 8192:
            return self.error(414, "URI too long")
        url = urlsplit(request.path)
        match request.method, url.path.removeprefix("/api/public"):
            case "GET", "/projects":
                organization = {"id": "org1", "name": "Example"}
                project = {"id": PROJECT, "name": "Chat", "organization": organization, "metadata": {}}
                return Answer(200, {"data": [project]})
            case "GET", "/v2/observations":
                return self._list(dict(parse_qsl(url.query)))
            case "GET", "/traces" if self.not_backfilled is not None:
                return self._list_old(dict(parse_qsl(url.query)))
            case "DELETE", "/traces":
                return self._delete(request.json["traceIds"])
        return Answer(404, b"<html>Not found</html>", {"Content-Type": "text/html"})

    def _matching(self, query):
        """The observations, or the answer that refuses the search."""
        found, conditions = self._living(), json.loads(query.get("filter", "[]"))
        times = {one["operator"]: one["value"] for one in conditions if one["type"] == "datetime"}
        since = _seconds(query.get("fromStartTime") or times.get(">="), 0)
        before = _seconds(query.get("toStartTime") or times.get("<"), math.inf)
        if self.visible_days is not None:
            since = max(since, time.time() - self.visible_days * _DAY)
        days = (min(before, time.time()) - max(since, _FIRST_DATA)) / _DAY
        if days > (self.searchable_days or math.inf) and all(
            one["column"] != "traceId" for one in conditions
        ):
            return Answer(422, {"message": "Narrow your request", "error": "Request timed out"})
        for one in [] if self.ignores_filters else (one for one in conditions if one["type"] != "datetime"):
            test = _TESTS.get((one["type"], one["operator"]))
            columns = ("tags",) if one["type"] == "arrayOptions" else _TEXT_COLUMNS
            if test is None or one["column"] not in columns or int(query.get("limit", 50)) > 1000:
                return self.error(400, "Invalid request data")
            found = [seen for seen in found if test(seen[one["column"]], one["value"])]
        return [one for one in found if since <= _seconds(one["startTime"], 0) < before]

    def _list_old(self, query):
        if isinstance(found := self._matching(query), Answer):
            return found
        traces = {
            one["traceId"]: {"id": one["traceId"], "timestamp": one["startTime"]}
            | {name: one[name] or None for name in ("sessionId", "userId", "tags")}
            for one in found
        }
        size, number = min(int(query["limit"]), self.page_size), int(query["page"])
        data = list(traces.values())[(number - 1) * size : number * size]
        return Answer(
            200, {"data": data, "meta": {"page": number, "totalPages": math.ceil(len(traces) / size)}}
        )

    def _list(self, query):
        if isinstance(found := self._matching(query), Answer):
            return found
        limit = int(query.get("limit", 50))
        found = [one for one in found if one["traceId"] not in (self.not_backfilled or ())]
        if "cursor" not in query and self.page_size < 1000:
            # As the real one may: an empty page that is not the last.
            return Answer(200, {"data": [], "meta": {"cursor": "0"}})
        found = [one for one in found if one["id"] > query.get("cursor", "")]
        page = found[: min(limit, self.page_size)]
        groups = {"core", *query.get("fields", "basic").split(",")}
        data = [{name: one[name] for group in groups for name in _GROUPS[group]} for one in page]
        return Answer(
            200, {"data": data, "meta": {"cursor": page[-1]["id"]} if len(page) < len(found) else {}}
        )

    def _delete(self, ids):
        now = time.time()
        today = [at for at, _ in self.deletes if now - at < _DAY]
        if len(today) >= self.deletes_a_day:
            self.refused += 1
            return Answer(
                429, {"message": "Rate limit exceeded"}, {"Retry-After": int(today[0] + _DAY - now) + 1}
            )
        self.deletes.append((now, ids))
        for id in [] if self.ignores_deletes else ids:
            self._going_at.setdefault(id, now + self.delay_seconds)
        return Answer(200, {"message": "Traces deleted successfully"})
