"""The offboarding events that were not acted on, and that wait in the dead-letter queue.

An event's body comes from outside and may hold anything, so only its ids, its name and its source are shown.
Listing leaves every message in the queue. A message is deleted only after an operator's decision is audited.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any

from botocore.exceptions import BotoCoreError, ClientError
from pydantic import BaseModel, Field

from chatpurge.aws.clients import error_code
from chatpurge.core import clock, validate
from chatpurge.core.clock import Deadline
from chatpurge.core.errors import InvalidInput, NotFound
from chatpurge.deployment.context import Pipeline
from chatpurge.ledger import audit
from chatpurge.purge.triggers import inbound_events

if TYPE_CHECKING:
    from types_boto3_sqs.type_defs import MessageTypeDef

# SQS gives at most ten messages a call, and may give the same ones again.
_CALLS_TO_LIST = 3
_LISTING_SECONDS = 3
# With no wait, SQS asks only some of its servers, and can miss every message of a short queue.
_WAIT_SECONDS = 1
# A search for one message hides those that it has passed, for at most this long.
_HIDDEN_SECONDS = 30


class DeadLetter(BaseModel):
    id: str
    queued_at: datetime
    name: str | None = Field(description="The event's `detail-type`.")
    source: str | None
    account_id: str | None
    account_ids: list[str] = Field([], description="If it names several accounts.")
    user_id: str | None
    with_files: bool = False
    fault: inbound_events.Fault | None = Field(description="Null if it is valid, and can be delivered again.")
    fields: list[str] = Field(description="The fields that `fault` is about.")
    problem: str


class DeadLetters(BaseModel):
    count: int = Field(0, description="About how many events are in the queue.")
    events: list[DeadLetter] = Field([], description="Up to 30 of them.")
    error: str | None = Field(None, description="Why the queue could not be read.")


def read(pipeline: Pipeline, url: str) -> DeadLetters:
    found: dict[str, DeadLetter] = {}
    deadline = Deadline(_LISTING_SECONDS)
    try:
        sizes = pipeline.stores.clients["sqs"].get_queue_attributes(
            QueueUrl=url,
            AttributeNames=["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"],
        )
        count = sum(map(int, sizes["Attributes"].values()))
        for _ in range(_CALLS_TO_LIST):
            if len(found) >= count or deadline.passed:
                break
            found |= {one["MessageId"]: _describe(pipeline, one) for one in _receive(pipeline, url, hide=0)}
    except (BotoCoreError, ClientError) as error:
        # The rest of the status is still worth showing.
        return DeadLetters(error=error_code(error))
    events = sorted(found.values(), key=lambda one: (one.queued_at, one.id))
    return DeadLetters(count=max(count, len(events)), events=events)


def resolve(
    pipeline: Pipeline, url: str, event_id: str, deadline: Deadline, *, deliver: bool, actor: str, ticket: str
) -> DeadLetter:
    """Takes one event out of the queue. With `deliver`, it is first acted on as if it had just arrived."""
    stores = pipeline.stores
    with _found(pipeline, url, event_id, deadline) as message:
        letter = _describe(pipeline, message)
        if deliver:
            inbound_events.receive(pipeline, message["Body"], clock.to_instant(letter.queued_at))
        details = letter.model_dump(include={"account_id", "fault"}, exclude_none=True)
        action = "Event Delivered" if deliver else "Event Dismissed"
        entry = audit.write(stores, action, None, id=event_id, actor=actor, ticket=ticket, details=details)
        stores.db.commit(entry)
        stores.clients["sqs"].delete_message(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"])
    return letter


@contextmanager
def _found(pipeline: Pipeline, url: str, event_id: str, deadline: Deadline) -> Iterator["MessageTypeDef"]:
    """SQS cannot fetch a message by its id, so this receives messages until it has that one."""
    hidden: dict[str, MessageTypeDef] = {}
    try:
        while event_id not in hidden:
            if deadline.passed or not (more := _receive(pipeline, url, hide=_HIDDEN_SECONDS)):
                raise NotFound(f"event {event_id!r} was not found in the dead-letter queue")
            hidden |= {one["MessageId"]: one for one in more}
        yield hidden[event_id]
        del hidden[event_id]
    finally:
        # If this fails, the messages become visible again by themselves.
        with suppress(BotoCoreError, ClientError):
            for one in hidden.values():
                pipeline.stores.clients["sqs"].change_message_visibility(
                    QueueUrl=url, ReceiptHandle=one["ReceiptHandle"], VisibilityTimeout=0
                )


def _receive(pipeline: Pipeline, url: str, *, hide: int) -> list["MessageTypeDef"]:
    answer = pipeline.stores.clients["sqs"].receive_message(
        QueueUrl=url,
        MaxNumberOfMessages=10,
        VisibilityTimeout=hide,
        WaitTimeSeconds=_WAIT_SECONDS,
        MessageSystemAttributeNames=["SentTimestamp"],
    )
    return answer.get("Messages", [])


def _describe(pipeline: Pipeline, message: "MessageTypeDef") -> DeadLetter:
    queued_at, refusal = int(message["Attributes"]["SentTimestamp"]), None
    try:
        # The bus and SQS attach no reason to what they send here, so the event is checked again.
        inbound_events.checked(pipeline, message["Body"], queued_at)
    except inbound_events.Malformed as error:
        refusal = error
    event = None
    with suppress(ValueError, RecursionError):
        event = json.loads(message["Body"])
    return DeadLetter(
        id=message["MessageId"],
        queued_at=clock.to_datetime(queued_at),
        name=_id_at(event, "detail-type"),
        source=_id_at(event, "source"),
        account_id=_id_at(event, "detail", "account_id"),
        account_ids=_ids_in(_at(event, "detail", "account_ids")),
        user_id=_id_at(event, "detail", "user_id"),
        with_files=_at(event, "detail", "with_files") is True,
        fault=refusal.fault if refusal else None,
        fields=refusal.places if refusal else [],
        problem=str(refusal or "the event is valid now, and was not acted on when it arrived"),
    )


def _at(event: Any, *path: str) -> Any:
    for name in path:
        event = event.get(name) if isinstance(event, dict) else None
    return event


def _id_at(event: Any, *path: str) -> str | None:
    with suppress(InvalidInput):
        return validate.identifier("an id", _at(event, *path))
    return None


def _ids_in(given: Any) -> list[str]:
    some = given[: inbound_events.MOST_ACCOUNTS] if isinstance(given, list) else []
    return list(filter(None, map(_id_at, some)))
