"""The one client of the operations, for the CLI and for the pages.

It does everything that takes more than one call: following cursors, sending a long list in parts, adding
up a preview and assembling a signed file. How a single call travels is up to the `run` that it is given.

    client.run(holds.list_holds, account_id="acme").holds
"""

import base64
import math
import uuid
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from pydantic import BaseModel, Field

from chatpurge.aws.parallel import chunks
from chatpurge.core import paging
from chatpurge.core.clock import Deadline
from chatpurge.core.errors import Conflict
from chatpurge.core.receipt import Receipt
from chatpurge.evidence.signing import encoded
from chatpurge.ledger.id_lists import IDS_PER_PART
from chatpurge.operations import purging, reading, schemas, signing
from chatpurge.operations.call import Call
from chatpurge.operations.schemas import MAX_PREVIEWED_IDS
from chatpurge.retention.store_answers import StoreToAsk

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")
Paged = TypeVar("Paged", bound=paging.HasCursor)

_COUNTED = ("chats", "folders", "files", "copies", "held", "files_staying", "not_understood")


class Run(Protocol):
    """Makes one call. The operation's arguments are given by name."""

    def __call__(
        self,
        operation: Callable[Concatenate[Call, Arguments], Answer],
        /,
        *by_position: Arguments.args,
        **arguments: Arguments.kwargs,
    ) -> Answer: ...


class TooLarge(Conflict):
    """The answer does not fit in the time or the size that the caller has for it."""


class Selector(schemas.Preview):
    """What to purge. Its list of ids may be longer than one call accepts."""

    chat_ids: list[schemas.Id] | None = Field(None, min_length=1)
    user_ids: list[schemas.Id] | None = Field(None, min_length=1)

    @property
    def users(self) -> list[str]:
        return self.user_ids or ([self.user_id] if self.user_id else [])

    @property
    def is_by_user(self) -> bool:
        return bool(self.users)

    def in_parts(self, size: int) -> list[dict[str, Any]]:
        """Split the list of ids into parts such as `{"chat_ids": [...]}`. With no list, return `[{}]`."""
        field = "user_ids" if self.user_ids else "chat_ids"
        return [{field: part} for part in chunks(getattr(self, field) or [], size)] or [{}]

    def without_list(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True, exclude={"chat_ids", "user_ids"})


class Totals(BaseModel):
    """The sum of a preview's pages. `schemas.Counts` explains the counts."""

    chats: int
    folders: int
    files: int
    copies: int
    held: int
    files_staying: int
    not_understood: int
    previewed_at: datetime
    stores: list[StoreToAsk]
    folders_skipped: bool = False
    # `absent_chats` and `absent_users` are the listed ids that matched nothing. `absent` counts those chats.
    absent: int | None = None
    absent_chats: list[str] | None = None
    absent_users: list[str] | None = None
    # False if time ran out, so that the purge may erase more.
    complete: bool = True

    @property
    def unmatched(self) -> list[str]:
        return self.absent_chats or self.absent_users or []

    @property
    def sizes(self) -> dict[str, int]:
        return {"chats": self.chats, "folders": self.folders, "files": self.files}

    def exceeds(self, confirmed: Mapping[str, int]) -> bool:
        """Whether a purge would now erase more than the `sizes` that a person confirmed."""
        return any(number > confirmed[name] for name, number in self.sizes.items())


def new_request_id() -> str:
    return f"req-{uuid.uuid4().hex[:20]}"


def payload_of(jws: str) -> bytes:
    """Decode the payload of a signed file, without verifying its signature."""
    return base64.urlsafe_b64decode(jws.split(".")[1] + "==")


class Client:
    def __init__(self, run: Run, deadline: Deadline | None = None) -> None:
        self.run = run
        self.deadline = deadline or Deadline(math.inf)

    def pages(
        self,
        operation: Callable[Concatenate[Call, Arguments], Paged],
        /,
        *by_position: Arguments.args,
        **arguments: Arguments.kwargs,
    ) -> Iterator[Paged]:
        """The operation's pages until the deadline. If the last one has a cursor, time ran out."""

        def read(cursor: str | None) -> Paged:
            given: dict[str, Any] = dict(arguments)
            if "body" in given:
                given["body"] = given["body"].model_copy(update={"cursor": cursor})
            else:
                given["cursor"] = cursor
            return self.run(operation, *by_position, **given)

        return paging.in_time(paging.pages(read), self.deadline)

    def within(self, seconds: float) -> "Client":
        return Client(self.run, self.deadline.at_most(seconds))

    def preview(self, selector: Selector) -> Totals:
        pages: list[schemas.Counts] = []
        complete = True
        for part in selector.in_parts(MAX_PREVIEWED_IDS):
            pages += self.pages(purging.preview, body=schemas.Preview(**selector.without_list(), **part))
            complete = complete and pages[-1].cursor is None
        counts = {name: sum(getattr(page, name) for page in pages) for name in _COUNTED}
        totals = Totals.model_validate(dict(pages[0]) | counts | {"complete": complete})
        totals.folders_skipped = any(page.folders_skipped for page in pages)
        if complete and selector.user_ids:
            found = {user for page in pages for user in page.users_found}
            totals.absent_users = [user for user in selector.user_ids if user not in found]
        elif complete and selector.chat_ids:
            found = {chat for page in pages for chat in page.chats_found}
            totals.absent_chats = [chat for chat in selector.chat_ids if chat not in found]
            totals.absent = len(totals.absent_chats)
        return totals

    def purge(
        self, selector: Selector, *, request_id: str, ticket: str, previewed_at: datetime | None = None
    ) -> schemas.Accepted:
        """Submit a purge. A long list is uploaded in parts first, which purge nothing by themselves."""
        parts = selector.in_parts(IDS_PER_PART)
        # The request is built first, so that a wrong ticket is refused before any part is sent.
        request = schemas.Purge(
            **selector.without_list(),
            **(parts[0] if len(parts) == 1 else {"id_parts": len(parts)}),
            request_id=request_id,
            ticket=ticket,
            previewed_at=previewed_at if selector.is_by_user else None,
        )
        for number, part in enumerate(parts if request.id_parts else ()):
            body = schemas.PurgeIds(account_id=request.account_id, request_id=request_id, part=number, **part)
            self.run(purging.send_purge_ids, body=body)
        return self.run(purging.purge, body=request)

    def receipt(self, *, most_items: float = math.inf, **subject: Any) -> Receipt:
        """Join a receipt's pages. The summary is taken from the last page, because that one is the newest.

        The receipt has a cursor if it stopped at `most_items` or at the deadline.
        """
        items = []
        for page in self.pages(reading.get_receipt, **subject):
            items += page.items
            if len(items) >= most_items:
                break
        return page.model_copy(update={"items": items})

    def signed_receipt(self, *, most_bytes: float = math.inf, **subject: Any) -> str:
        """The receipt as a compact JWS."""
        payload = bytearray()
        for part in self.pages(signing.get_signed_receipt, **subject):
            payload += part.text.encode()
            # Base64 makes it a third longer.
            if len(payload) * 4 / 3 > most_bytes:
                raise TooLarge("the signed receipt is too large")
        if part.cursor is not None:
            raise TooLarge("the signed receipt could not be read in time")
        return f"{part.header}.{encoded(bytes(payload))}.{part.signature}"
