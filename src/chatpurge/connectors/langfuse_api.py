"""Requests to a Langfuse project. No read asks for inputs, outputs or metadata."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, urlencode, urlsplit

from pydantic import AliasChoices, AwareDatetime, BaseModel, Field, ValidationError

from chatpurge.connectors.breaker import Fault
from chatpurge.connectors.channel import Channel
from chatpurge.connectors.connections import LangfuseConnection
from chatpurge.connectors.replies import Reply
from chatpurge.core import clock

OBSERVATIONS_A_PAGE = 1000
_OLD_TRACES_A_PAGE = 100
# If Langfuse refuses a delete and does not say for how long.
_DELETE_LIMIT_SECONDS = 3600.0
# Servers refuse a URL from 8 KB on.
_URL_BYTES = 6000

Condition = dict[str, Any]
_Model = TypeVar("_Model", bound=BaseModel)


class Period(NamedTuple):
    """The start times that a search covers. None leaves that end open."""

    since: int | None = None
    before: int | None = None


class Observation(BaseModel):
    trace_id: str = Field(validation_alias="traceId", min_length=1)
    started_at: AwareDatetime = Field(validation_alias=AliasChoices("startTime", "timestamp"))
    session: str | None = Field(None, validation_alias="sessionId")
    user: str | None = Field(None, validation_alias="userId")
    tags: list[str] | None = None


class _OldTrace(Observation):
    """A trace in the data model of Langfuse 3, where the trace itself has the session, user and tags."""

    trace_id: str = Field(validation_alias="id", min_length=1)


class _Meta(BaseModel):
    cursor: str | None = None
    pages: int = Field(0, validation_alias="totalPages")


class _Observations(BaseModel):
    data: list[Observation]
    meta: _Meta


class _OldTraces(BaseModel):
    data: list[_OldTrace]
    meta: _Meta


@dataclass(frozen=True)
class Page:
    observations: Sequence[Observation]
    has_more: bool
    # True if the page is from the API of Langfuse 3. The observations API may not know its traces.
    is_old: bool = False


class LangfuseApi:
    def __init__(self, connection: LangfuseConnection, channel: Channel) -> None:
        self._project = connection.project
        self._channel = channel
        # Langfuse Cloud has been migrated, and allows too few reads to ask everything twice.
        self._is_self_hosted = not f".{urlsplit(connection.base_url).hostname}".endswith(".langfuse.com")
        self._no_deletes_until = 0

    def check_project(self, deadline: float) -> None:
        """Raise `Fault` unless the key belongs to the project in the settings.

        Another project's key would find nothing, or the wrong traces.
        """
        reply = self._get("projects", {}, deadline)
        if reply.status != 200:
            raise Fault(reply.code)
        projects = reply.body.get("data")
        if not isinstance(projects, list):
            raise Fault("Langfuse:BadAnswer")
        if [one.get("id") for one in projects if isinstance(one, dict)] != [self._project]:
            raise Fault("Langfuse:WrongProject")

    def search(self, conditions: Sequence[Condition], period: Period, deadline: float) -> Iterator[Page]:
        yield from self._observations(conditions, period, deadline)
        if self._is_self_hosted:
            yield from self._old_traces(conditions, period, deadline)

    def whole_traces(self, ids: set[str], deadline: float) -> dict[str, list[Observation]]:
        traces = defaultdict(list)
        for some in fitting_a_url(sorted(ids)):
            for page in self._observations([any_of("traceId", some)], Period(), deadline):
                for seen in page.observations:
                    traces[seen.trace_id].append(seen)
        return traces

    def delete(self, ids: Sequence[str], deadline: float) -> None:
        if (wait := self._no_deletes_until - clock.now()) > 0:
            raise Fault("Langfuse:DeleteLimit", wait / clock.SECOND)
        try:
            # Deletes have a limit of their own, which must not hold back the reads.
            body = {"traceIds": list(ids)}
            reply = self._channel.send("DELETE", "api/public/traces", {}, deadline, optional=True, body=body)
        except Fault as fault:
            if fault.code != "Http429":
                raise
            seconds = fault.retry_after_seconds or _DELETE_LIMIT_SECONDS
            self._no_deletes_until = clock.now() + round(seconds * clock.SECOND)
            raise Fault("Langfuse:DeleteLimit", seconds) from None
        if reply.status >= 300:
            raise Fault(reply.code)

    def _observations(
        self, conditions: Sequence[Condition], period: Period, deadline: float
    ) -> Iterator[Page]:
        """Yield pages of matching observations. A page may be empty and still not be the last."""
        query = {
            "fields": "core,basic,trace_context",
            "limit": OBSERVATIONS_A_PAGE,
            "filter": _json(conditions),
        }
        query |= _bounds(period, "fromStartTime", "toStartTime")
        while True:
            page = _parsed(_Observations, self._get("v2/observations", query, deadline))
            yield Page(page.data, has_more=bool(page.meta.cursor))
            if not page.meta.cursor:
                return
            query["cursor"] = page.meta.cursor

    def _old_traces(self, conditions: Sequence[Condition], period: Period, deadline: float) -> Iterator[Page]:
        """After an upgrade from Langfuse 3, only this route shows a trace that is not backfilled yet."""
        times = [condition("datetime", "timestamp", *one) for one in _bounds(period, ">=", "<").items()]
        query = {"fields": "core", "limit": _OLD_TRACES_A_PAGE, "filter": _json([*conditions, *times])}
        for number in count(1):
            reply = self._get("traces", query | {"page": number}, deadline)
            if reply.status in (404, 405, 410):
                # The server has left the old data model behind.
                return
            page = _parsed(_OldTraces, reply)
            yield Page(page.data, has_more=number < page.meta.pages, is_old=True)
            if number >= page.meta.pages:
                return

    def _get(self, route: str, query: dict[str, Any], deadline: float) -> Reply:
        path = f"api/public/{route}?{urlencode(query, quote_via=quote)}".removesuffix("?")
        return self._channel.send("GET", path, {}, deadline)


def _parsed(model: type[_Model], reply: Reply) -> _Model:
    if reply.status != 200:
        raise Fault(reply.code)
    try:
        return model.model_validate(reply.body)
    except ValidationError:
        raise Fault("Langfuse:BadAnswer") from None


def _bounds(period: Period, lower: str, upper: str) -> dict[str, str]:
    ends = {lower: period.since, upper: period.before}
    return {name: clock.to_datetime(at).isoformat() for name, at in ends.items() if at is not None}


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def condition(type: str, column: str, operator: str, value: object) -> Condition:
    return {"type": type, "column": column, "operator": operator, "value": value}


def any_of(column: str, values: Sequence[str], type: str = "stringOptions") -> Condition:
    return condition(type, column, "any of", list(values))


def fitting_a_url(values: Iterable[str]) -> Iterator[list[str]]:
    some: list[str] = []
    size = 0
    for value in values:
        its_size = len(quote(_json(value) + ",", safe=""))
        if some and size + its_size > _URL_BYTES:
            yield some
            some, size = [], 0
        some.append(value)
        size += its_size
    if some:
        yield some
