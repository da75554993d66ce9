"""Outbound events: one for each audit record of a purge."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, Field

from chatpurge.aws.dynamo import Row
from chatpurge.aws.parallel import chunks
from chatpurge.aws.stores import Stores
from chatpurge.core import clock
from chatpurge.core.keys import SORT
from chatpurge.ledger.audit import Entry

if TYPE_CHECKING:
    from types_boto3_events.type_defs import PutEventsRequestEntryTypeDef

SOURCE = "chatpurge"
_MAX_ENTRIES = 10
_NAMES = (
    "^((Chat|File|Folder|Account|Copy|Request) (Hidden|Erased|Confirmed|Unconfirmed)"
    "|Account (Scheduled|Cancelled|Reopened)|Request Received|Copy Waived)$"
)


class Announcement(BaseModel):
    """The `detail` of an outbound event. More fields may be added."""

    version: int = 1
    audit_id: str = Field(description="The same in a repeated delivery.")
    at: datetime
    account_id: str
    kind: str = Field(description="chat, file, folder, account, copy or request.")
    id: str
    chat_id: str | None = None
    folder_id: str | None = None
    reason: str | None = None
    request_id: str | None = None
    ticket: str | None = Field(
        None, description="The ticket of the event or command that asked for the purge."
    )


class Outbound(BaseModel):
    """A step of a purge. It may come twice, and out of order."""

    source: Literal["chatpurge"]
    name: str = Field(alias="detail-type", pattern=_NAMES)
    detail: Announcement


def _events(stores: Stores, row: Row) -> Iterator["PutEventsRequestEntryTypeDef"]:
    """The row's event. If several senders asked for the purge, each of their tickets gets an event."""
    entry = Entry.model_validate(row)
    detail = entry.model_dump(include={"kind", "id", "chat_id", "folder_id", "reason", "request_id"})
    detail |= {"at": clock.to_datetime(entry.at), "account_id": entry.account}
    if entry.kind == "folder":
        detail["folder_id"] = entry.id
    for number, ticket in enumerate(entry.tickets or [entry.ticket]):
        # Receivers drop an event whose `audit_id` they have seen.
        own = {"ticket": ticket, "audit_id": f"{row[SORT]}#{number}" if number else row[SORT]}
        yield {
            "EventBusName": stores.config.bus,
            "Source": SOURCE,
            "DetailType": entry.action,
            "Detail": Announcement.model_validate(detail | own).model_dump_json(exclude_none=True),
        }


def announce(stores: Stores, rows: Mapping[str, Row]) -> str | None:
    """Send audit rows, given by stream position, in order. Returns the first position that did not go."""
    events = [
        (at, event) for at, row in rows.items() if row.get("announce") for event in _events(stores, row)
    ]
    for batch in chunks(events, _MAX_ENTRIES):
        answer = stores.clients["events"].put_events(Entries=[event for _, event in batch])
        for (position, _), entry in zip(batch, answer["Entries"], strict=True):
            if entry.get("ErrorCode"):
                return position
    return None
