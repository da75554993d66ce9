"""Offboarding events from the account system.

The danger is that one message erases a customer's or a user's data, and that messages come twice, late or
malformed. So one that does not fit its schema is refused whole, and a repeat starts nothing new.
"""

from functools import partial
from typing import Annotated, Any, Literal, Self

from aws_lambda_powertools import Logger
from aws_lambda_powertools.utilities.batch import BatchProcessor, EventType, process_partial_response
from aws_lambda_powertools.utilities.batch.types import PartialItemFailureResponse
from aws_lambda_powertools.utilities.data_classes.sqs_event import SQSRecord
from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    TypeAdapter,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from chatpurge.aws.clients import where_raised
from chatpurge.aws.parallel import try_each
from chatpurge.core import clock, keys, validate
from chatpurge.core.clock import Deadline
from chatpurge.core.errors import InvalidInput
from chatpurge.core.model import Cause, Selection
from chatpurge.deployment.context import Pipeline
from chatpurge.ledger import accounts
from chatpurge.purge.triggers import given_ids, offboarding, requests

logger = Logger(child=True)

_SKEW = 5 * 60 * clock.SECOND
MOST_ACCOUNTS = 100
# How long one event spends hiding chats. The eraser hides the rest.
_HIDING_SECONDS = 2

Id = Annotated[
    str,
    Field(min_length=1, max_length=validate.MAX_ID_BYTES, description="1 to 128 bytes in UTF-8."),
    AfterValidator(lambda value: validate.identifier("an id", value)),
]

Ticket = Annotated[
    str,
    Field(description="Your own reference, not free text. The purge's events and its receipt carry it."),
    AfterValidator(validate.ticket),
]

Fault = Literal["fields", "future_time", "source", "padded_id"]


class Malformed(InvalidInput):
    """An event that no retry could help. `places` names the fields that are wrong."""

    def __init__(self, fault: Fault, places: list[str], why: str = "") -> None:
        super().__init__(f"malformed event: {', '.join(places)} {why}".rstrip())
        self.fault: Fault = fault
        self.places = places


class AccountDetail(BaseModel):
    account_id: Id
    ticket: Ticket | None = None
    # A user's event sent under the wrong name must not erase a whole account.
    user_id: None = Field(None, description="Must be absent.")
    account_ids: None = Field(None, description="Must be absent: send one event for each account.")

    @property
    def accounts(self) -> list[str]:
        return [self.account_id]


class UserDetail(BaseModel):
    model_config = ConfigDict(
        json_schema_extra={"oneOf": [{"required": ["account_id"]}, {"required": ["account_ids"]}]}
    )

    account_id: Id | None = None
    account_ids: list[Id] | None = Field(
        None, min_length=1, max_length=MOST_ACCOUNTS, description="In place of `account_id`."
    )
    user_id: Id
    with_files: StrictBool | None = Field(None, description="Also erase the user's files in work folders.")
    ticket: Ticket | None = None

    @model_validator(mode="after")
    def _names_its_accounts_once(self) -> Self:
        validate.exactly_one(account_id=self.account_id, account_ids=self.account_ids)
        return self

    @property
    def accounts(self) -> list[str]:
        return [self.account_id] if self.account_id else list(dict.fromkeys(self.account_ids or ()))


class _Event(BaseModel):
    model_config = ConfigDict(hide_input_in_errors=True)

    source: str
    account: str = Field("", description="The sender's AWS account. EventBridge fills it in.")
    time: AwareDatetime = Field(description="Not in the future. EventBridge fills it in if it is left out.")


class AccountOffboarded(_Event):
    """Erase all of an account once the grace period is over, and close its id."""

    name: Literal["Account Offboarded"] = Field(alias="detail-type")
    detail: AccountDetail


class UserOffboarded(_Event):
    """Purge the chats that a user created up to `time`. There is no grace period."""

    name: Literal["User Offboarded"] = Field(alias="detail-type")
    detail: UserDetail


Inbound: TypeAdapter[AccountOffboarded | UserOffboarded] = TypeAdapter(
    Annotated[AccountOffboarded | UserOffboarded, Field(discriminator="name")]
)


def receive_batch(
    pipeline: Pipeline, batch: dict[str, Any], dead_letters_url: str
) -> PartialItemFailureResponse:
    """Names the SQS messages to deliver again. No message holds up another."""

    def handle(record: SQSRecord) -> None:
        try:
            receive(pipeline, record.body, int(record.attributes.sent_timestamp))
        except InvalidInput as error:
            logger.warning(str(error), extra={"message_id": record.message_id})
            # The event is moved at once, so that the alarm does not wait for retries that cannot help.
            pipeline.stores.clients["sqs"].send_message(
                QueueUrl=dead_letters_url,
                MessageBody=record.body,
                MessageAttributes={"problem": {"DataType": "String", "StringValue": str(error)}},
            )

    # Given a logger, or left to raise, the processor would log each error's text, which can quote a value.
    processor = BatchProcessor(EventType.SQS, raise_on_entire_batch_failure=False)
    answer = process_partial_response(batch, handle, processor)
    for failure, (_, error, _) in zip(answer["batchItemFailures"], processor.exceptions, strict=True):
        fields = where_raised(error) if error else {}
        logger.warning(
            "An event will be tried again", extra={"message_id": failure["itemIdentifier"], **fields}
        )
    return answer


def _place(problem: ErrorDetails) -> str:
    if problem["type"].startswith("union_tag"):
        return "detail-type"
    if problem["loc"][1:] == ("detail",) and problem["type"] == "value_error":
        return "detail.account_id or detail.account_ids"
    return ".".join(map(str, problem["loc"][1:])) or "body"


def checked(pipeline: Pipeline, body: str, queued_at: int) -> AccountOffboarded | UserOffboarded:
    """Parses an event, and raises `Malformed` if it must not be acted on."""
    try:
        event = Inbound.validate_json(body)
    except ValidationError as error:
        raise Malformed("fields", sorted({_place(problem) for problem in error.errors()})) from None
    if clock.to_instant(event.time) > queued_at + _SKEW:
        raise Malformed("future_time", ["time"], "is in the future")
    if event.source not in pipeline.settings.offboarding_sources:
        raise Malformed("source", ["source"], "is not among offboarding_sources")
    # An id with a stray space would match nothing, and nobody would learn that the data has stayed.
    for account in event.detail.accounts:
        ids: dict[given_ids.IdKind, str | None] = {"account": account, "user": event.detail.user_id}
        for kind, given in ids.items():
            if given and given_ids.slips(pipeline, account, kind, [given]):
                why = "has a space or an invisible character at an end"
                raise Malformed("padded_id", [f"{kind}_id"], why)
    return event


def receive(pipeline: Pipeline, body: str, queued_at: int) -> None:
    """Acts on one event. Raises `InvalidInput` for one that no retry could help."""
    event = checked(pipeline, body, queued_at)
    event_at, detail = clock.to_instant(event.time), event.detail
    actor = f"event:{event.account}:{event.source}"
    if isinstance(detail, AccountDetail):
        pipeline.terms.refresh()
        offboarding.schedule(pipeline.stores, detail.account_id, event_at, actor=actor, ticket=detail.ticket)
        return
    # The time is cut to the second. The user's chats of that second go too, unless made after it was queued.
    created_before = min(event_at + clock.SECOND, queued_at + 1)
    selection = Selection(
        user=detail.user_id, created_before=created_before, with_files=bool(detail.with_files)
    )
    cause = Cause(reason="user_offboarded", actor=actor, ticket=detail.ticket)
    deadline = Deadline(_HIDING_SECONDS)
    # An account that fails does not keep the others waiting. The event is then delivered again.
    purge = partial(_purge_user, pipeline, event_at, selection, cause, deadline)
    for failure in filter(None, try_each(purge, detail.accounts, threads=1)):
        raise failure


def _purge_user(
    pipeline: Pipeline, event_at: int, selection: Selection, cause: Cause, deadline: Deadline, account: str
) -> None:
    if offboarding.predates(event_at, accounts.read(pipeline.stores, account).reopened_at):
        return
    # The same event is the same request, however often it is delivered. An event of the same second that
    # asks for more, or has another ticket, is a request of its own.
    options = [cause.ticket or "", str(selection.with_files)] if cause.ticket or selection.with_files else []
    request_id = f"event-{keys.digest(account, str(selection.user), str(event_at), *options)}"
    if not requests.exists(pipeline, account, request_id):
        # A listing reads at least one page, and a page for each of 100 accounts could outlast the function.
        time_left = None if deadline.passed else deadline
        requests.submit(pipeline, account, request_id, selection, cause, deadline=time_left)
