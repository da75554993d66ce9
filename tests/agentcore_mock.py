"""A stand-in for Bedrock AgentCore Memory on a loopback port, built on botocore's model of the service.

    with AgentCoreMock() as memory:
        memory.add_event("acme/u1", "c1")
        memory.add_record("/facts/acme/u1/")
        memory.connection()                    # for the `connections` setting

`AgentCoreService` is the same memory without the port, for a test that hands its `operations()` to the
connector in place of a client.

The model gives its routes, and checks every request and answer. What it does with them follows the
service's guide, and was not captured from AWS.
"""

import itertools
import re
import time
from collections import defaultdict
from datetime import UTC, datetime
from functools import cache, partial
from urllib.parse import parse_qsl, unquote, urlsplit

import botocore.session
from botocore.exceptions import ClientError
from botocore.validate import validate_parameters

from tests.loopback import Answer, LoopbackServer

MEMORY = "chats-0123456789"
FACTS, SUMMARIES = "facts-0123456789", "summaries-0123456789"
# The default quotas, in calls a second.
_QUOTAS = {"ListEvents": 200, "ListMemoryRecords": 30, "GetMemory": 50}
_SESSION_QUOTAS = {"DeleteEvent": 5, "ListEvents": 20}
_STATUS = {"Validation": 400, "AccessDenied": 403, "ResourceNotFound": 404, "Throttled": 429, "Service": 500}


class _Refusal(Exception):
    pass


@cache
def _operations():
    session = botocore.session.get_session()
    data, control = (session.get_service_model(f"bedrock-agentcore{plane}") for plane in ("", "-control"))
    served = [
        name for name in data.operation_names if hasattr(AgentCoreService, f"_{botocore.xform_name(name)}")
    ]
    return [*map(data.operation_model, served), control.operation_model("GetMemory")]


def _check(value, shape):
    """What botocore's own validation leaves to the service."""
    limits = shape.metadata
    size = value if isinstance(value, int) else len(value) if isinstance(value, str | list) else 0
    is_wrong = size > limits.get("max", size) or value not in limits.get("enum", [value])
    if is_wrong or ("pattern" in limits and not re.fullmatch(limits["pattern"], value)):
        raise _Refusal("Validation")
    if shape.type_name == "structure":
        for name, member in value.items():
            _check(member, shape.members[name])
    if shape.type_name == "list":
        for member in value:
            _check(member, shape.member)


class AgentCoreService:
    def __init__(self):
        self.namespaces = {FACTS: "/facts/{actorId}/", SUMMARIES: "/summaries/{actorId}/{sessionId}/"}
        # An event's id to its actor and session. A record's to its namespace, its strategy, the time it was
        # written and the time of the conversation that it came from.
        self.events, self.records = {}, {}
        self.page_size = 100
        # The service does not say what its tokens are. An offset is the kind that a delete shifts.
        self.pages_by_offset = False
        self.ignores_deletes = False
        # The ARN of the Kinesis stream that gets each record.
        self.stream = None
        self._event_times = {}
        self._numbers = itertools.count(1)

    @property
    def actors(self):
        """It forgets an actor whose events are gone, whatever records are left."""
        return {actor for actor, _ in self.events.values()}

    def stored(self):
        return {*self.events, *self.records}

    def add_event(self, actor, session, *, at=1.0):
        id = f"{next(self._numbers):019}#abc123"
        self.events[id], self._event_times[id] = (actor, session), at
        return id

    def add_record(self, namespace, strategy=FACTS, *, said_at=None):
        id = f"mem-{next(self._numbers):036}"
        self.records[id] = (namespace, strategy, time.time(), said_at or time.time())
        return id

    def operations(self):
        """The methods of a boto3 client of either plane, by name. They check no request and no quota."""
        names = (botocore.xform_name(one.name) for one in _operations())
        return {name: partial(self._as_client, name) for name in names}

    def _as_client(self, name, **given):
        try:
            return _with_times(getattr(self, f"_{name}")(given), partial(datetime.fromtimestamp, tz=UTC))
        except _Refusal as refusal:
            raise ClientError({"Error": {"Code": f"{refusal}Exception"}}, name) from None

    def _page(self, given, name, items):
        """`items` are by key, and a token is the last key of a page or an offset."""
        keys = [key for key in sorted(items) if key.encode().hex() > given.get("nextToken", "")]
        offset = int(given.get("nextToken", 0)) if self.pages_by_offset else None
        keys = keys if offset is None else sorted(items)[offset:]
        page = keys[: min(given.get("maxResults", 20), self.page_size)]
        token = {}
        if len(page) < len(keys):
            token["nextToken"] = page[-1].encode().hex() if offset is None else str(offset + len(page))
        return {name: [items[key] for key in page], **token}

    def _get_memory(self, given):
        strategies = [
            {
                "strategyId": id,
                "name": "a",
                "type": "CUSTOM",
                "namespaces": [one],
                "namespaceTemplates": [one],
            }
            for id, one in self.namespaces.items()
        ]
        arn = f"arn:aws:bedrock-agentcore:us-east-1:123456789012:memory/{MEMORY}"
        memory = {"arn": arn, "id": MEMORY, "name": "chats", "eventExpiryDuration": 90, "status": "ACTIVE"}
        if self.stream:
            content = [{"type": "MEMORY_RECORDS", "level": "FULL_CONTENT"}]
            kinesis = {"dataStreamArn": self.stream, "contentConfigurations": content}
            memory["streamDeliveryResources"] = {"resources": [{"kinesis": kinesis}]}
        return {"memory": {**memory, "createdAt": 1.0, "updatedAt": 1.0, "strategies": strategies}}

    def _list_actors(self, given):
        return self._page(given, "actorSummaries", {one: {"actorId": one} for one in self.actors})

    def _list_sessions(self, given):
        if given["actorId"] not in self.actors:
            raise _Refusal("ResourceNotFound")
        sessions = {
            session: {"actorId": actor, "sessionId": session, "createdAt": 1.0}
            for actor, session in self.events.values()
            if actor == given["actorId"]
        }
        return self._page(given, "sessionSummaries", sessions)

    def _list_events(self, given):
        where = {name: given[name] for name in ("memoryId", "actorId", "sessionId")}
        said = [{"conversational": {"role": "USER", "content": {"text": "secret"}}}]
        payload = said if given.get("includePayloads", True) else []
        events = {
            id: {**where, "eventId": id, "eventTimestamp": self._event_times[id], "payload": payload}
            for id, its in self.events.items()
            if its == (given["actorId"], given["sessionId"])
        }
        return self._page(given, "events", events)

    def _delete_event(self, given):
        if self.events.get(given["eventId"]) != (given["actorId"], given["sessionId"]):
            raise _Refusal("ResourceNotFound")
        if not self.ignores_deletes:
            del self.events[given["eventId"]]
        return {"eventId": given["eventId"]}

    def _list_memory_records(self, given):
        # Either is taken for a plain prefix, which is the widest reading that the service has had.
        prefix = given.get("namespace") or given["namespacePath"]
        records = {
            id: {
                "memoryRecordId": id,
                "content": {"text": "secret"},
                "memoryStrategyId": strategy,
                "namespaces": [namespace],
                "createdAt": at,
                "timestamp": said_at,
            }
            for id, (namespace, strategy, at, said_at) in self.records.items()
            if namespace.startswith(prefix)
        }
        return self._page(given, "memoryRecordSummaries", records)

    def _batch_delete_memory_records(self, given):
        ids = [one["memoryRecordId"] for one in given["records"]]
        gone = [id for id in ids if self.ignores_deletes or self.records.pop(id, None)]
        return {
            "successfulRecords": [{"memoryRecordId": id, "status": "SUCCEEDED"} for id in gone],
            "failedRecords": [{"memoryRecordId": id, "status": "FAILED"} for id in ids if id not in gone],
        }


class AgentCoreMock(AgentCoreService, LoopbackServer):
    def __init__(self):
        AgentCoreService.__init__(self)
        LoopbackServer.__init__(self)
        self.denied = set()
        self.throttled = 0
        # Each operation that it served, with its arguments.
        self.served = []
        self._times = defaultdict(list)

    def connection(self, **settings):
        return {"provider": "agentcore_memory", "memory": MEMORY, "base_url": self.origin, **settings}

    def error(self, status, message):
        name = next((name for name, one in _STATUS.items() if one == status), "Service")
        return Answer(status, {"__type": f"{name}Exception", "message": message})

    def answer(self, request):
        url = urlsplit(request.path)
        for operation in _operations():
            route = re.fullmatch(
                re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", operation.http["requestUri"]), url.path
            )
            if route and request.method == operation.http["method"]:
                in_path = {name: unquote(value) for name, value in route.groupdict().items()}
                try:
                    return self._serve(
                        request, operation, in_path | dict(parse_qsl(url.query)) | request.json
                    )
                except _Refusal as refusal:
                    return self.error(_STATUS[str(refusal)], "Refused")
        return Answer(404, b"<UnknownOperationException/>")

    def _serve(self, request, operation, arguments):
        if not self.is_signed(request, "bedrock-agentcore", None) or operation.name in self.denied:
            raise _Refusal("AccessDenied")
        validate_parameters(arguments, operation.input_shape)
        _check(arguments, operation.input_shape)
        self._count((operation.name,), _QUOTAS.get(operation.name, 20))
        if operation.name in _SESSION_QUOTAS:
            session = (operation.name, arguments["actorId"], arguments["sessionId"])
            self._count(session, _SESSION_QUOTAS[operation.name])
        if arguments["memoryId"] != MEMORY:
            raise _Refusal("ResourceNotFound")
        self.served.append((operation.name, arguments))
        body = getattr(self, f"_{botocore.xform_name(operation.name)}")(arguments)
        # botocore takes a time as a number only in an answer.
        validate_parameters(_with_times(body, lambda _: "2026-01-01"), operation.output_shape)
        return Answer(operation.http["responseCode"], body)

    def _count(self, quota, most):
        now = time.time()
        self._times[quota] = [*(at for at in self._times[quota] if now - at < 1), now]
        if len(self._times[quota]) > most:
            self.throttled += 1
            raise _Refusal("Throttled")


def _with_times(value, written_as):
    if isinstance(value, dict):
        return {name: _with_times(one, written_as) for name, one in value.items()}
    if isinstance(value, list):
        return [_with_times(one, written_as) for one in value]
    return written_as(value) if isinstance(value, float) else value
