"""The API's requests and answers for chats whose content is elsewhere."""

from datetime import datetime
from typing import Annotated, Self

from pydantic import BaseModel, Field, StrictBool, StrictInt, model_validator

from chatpurge.core.errors import InvalidInput
from chatpurge.operations.schemas import AccountBody, Body, Id, Time
from chatpurge.retention.store_answers import StoreToAsk
from chatpurge.store.creating import LONGEST_LIFE
from chatpurge.store.registering import Mismatch

MAX_IMPORTED_CHATS = 500
# More could outlast the `register` function's timeout.
MAX_REMOTE_IDS = 1000

Count = Annotated[StrictInt, Field(ge=0)]


class _NamedChat(Body):
    chat_id: Id
    user_id: Id
    folder_id: Id | None = Field(None, description="It never changes. An unknown folder is created.")
    expires_in_seconds: StrictInt | None = Field(
        None,
        ge=1,
        le=int(LONGEST_LIFE.total_seconds()),
        description="Makes the chat temporary: it ends this long after its creation.",
    )


class PutChat(_NamedChat, AccountBody):
    created_at: Time | None = Field(None, description="By default now. Only the first call sets it.")


class RegisteredChat(BaseModel):
    account_id: str
    chat_id: str
    user_id: str
    folder_id: str | None
    created_at: datetime
    expires_at: datetime = Field(description="A deletion or a shorter period can end the chat sooner.")


class TrackCopies(AccountBody):
    connection: str
    chat_id: Id | None = Field(None, description="It need not be registered yet, and it may be gone.")
    folder_id: Id | None = Field(None, description="Counts only without `chat_id`.")
    kind: str = "response"
    remote_ids: list[str] | None = Field(
        None,
        min_length=1,
        max_length=MAX_REMOTE_IDS,
        description="Without any, the call records only that a model saw the content.",
    )
    model: str | None = None


class Tracked(BaseModel):
    tracked: int = Field(description="The number of different `remote_ids`.")


class ExistingChat(_NamedChat):
    created_at: Time
    active_at: Time | None = Field(
        None, description="When it was last written to. Needed if the account counts from last activity."
    )

    @model_validator(mode="after")
    def _dates_are_in_order(self) -> Self:
        if self.active_at is not None and self.active_at < self.created_at:
            raise InvalidInput("active_at must not be before created_at")
        return self


class Import(AccountBody):
    chats: list[ExistingChat] = Field(min_length=1, max_length=MAX_IMPORTED_CHATS)
    dry_run: StrictBool = False
    expect_expiring: Count = Field(0, description="A conflict if more chats would expire at once.")

    @model_validator(mode="after")
    def _names_each_chat_once(self) -> Self:
        seen: set[str] = set()
        for chat in self.chats:
            if chat.chat_id in seen:
                raise InvalidInput(f"chats lists {chat.chat_id!r} twice")
            seen.add(chat.chat_id)
        return self


class Imported(BaseModel):
    """Each chat is in exactly one of `living`, `expiring`, `known`, `gone` and `refused`."""

    account_id: str
    exists: bool = Field(description="False if the account was unknown. Importing creates it.")
    retention_days: int
    counted_from: str
    living: int = Field(description="New chats that have not expired.")
    expiring: int = Field(description="New chats that have expired already. They are registered and purged.")
    expiring_soon: int = Field(description="Those of `living` that expire within an hour.")
    known: int = Field(description="Chats that were registered before, and stay as they are.")
    gone: int = Field(description="Chats that were registered before, and have been deleted or have expired.")
    refused: dict[str, Mismatch] = Field(description="By id, the chats that were left out, and why.")
    stores: list[StoreToAsk] = Field(description="The outside stores that a purge of these chats will ask.")
    dry_run: bool
