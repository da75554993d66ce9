"""A receipt's JSON. Fields are added, and never changed or taken away."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from chatpurge.core.copies import Outcome, RemainingCopy
from chatpurge.core.model import Kind, Reason, State, WaitingOn

MemberOutcome = Literal["purged", "pending", "held", "already_gone", "not_found", "not_understood", "living"]

# A note by which the wording of a receipt knows what it must not claim.
READABLE_UNTIL_ERASED = (
    "An attached app that keeps no row for a chat can still read the chat until it is erased."
)


class Erased(BaseModel):
    """At least this much. A pass that crashes loses its count, and not its work."""

    rows: int = 0
    object_versions: int = 0
    unfinished_uploads: int = 0


class Members(BaseModel):
    total: int
    complete: bool = Field(description="False while members are still being listed or counted.")
    kinds: dict[str, int]
    outcomes: dict[str, int]
    states: dict[str, int]
    waiting: dict[WaitingOn, int]


class Item(BaseModel):
    kind: Kind
    id: str
    outcome: MemberOutcome
    state: State | None
    waiting_on: WaitingOn | None


class ProviderCopy(BaseModel):
    connection: str
    provider: str
    kind: str
    remote_id: str | None
    model: str | None
    outcome: Outcome
    error: str | None
    tracked_at: datetime
    settled_at: datetime | None
    waived_by_ticket: str | None


Answer = Literal["answered", "pending", "unproven", "not_asked"]
WhyNotAsked = Literal[
    "removed", "added_later", "observed", "waived", "unknown_user", "former_table", "no_match"
]
OfUnknownUser = Literal["chats", "folder_files", "provider_copies"]


class StoreAnswer(BaseModel):
    """Whether one store that the deployment has or had was asked about what the receipt covers."""

    name: str = Field(description="The name of the source or the connection in the settings.")
    kind: Literal["source", "connection"]
    provider: str | None = Field(None, description="Of a connection.")
    part: str | None = Field(
        None,
        description="Which table or bucket of a source, or which lookup of a connection.",
    )
    answer: Answer = Field(
        description="`unproven`: it found nothing, and has never found anything under the same settings."
    )
    why: WhyNotAsked | None = Field(None, description="Only for `not_asked`.")

    @property
    def may_hold_data(self) -> bool:
        return self.answer == "unproven" or self.why not in (None, "no_match")


class UserNotFound(BaseModel):
    position: int = Field(description="In the request's list of users, from 1, with repeats left out.")
    digest: str = Field(description="All that the ledger keeps of the id.")
    user_id: str | None = Field(None, description="Only if the caller gave the list again.")


class Stayed(BaseModel):
    folder_files: int | None = Field(
        description="Files from these chats that folders keep. Null if not counted."
    )
    held: int = Field(description="Chats, files and folders that wait for a hold.")
    of_unknown_user: list[OfUnknownUser] = Field(
        [],
        description="On a receipt for users: what the account has whose user is unknown, and may be theirs.",
    )


class UserHistory(BaseModel):
    since: datetime = Field(description="Chats that were erased before this may be missing.")
    reasons: dict[Reason, int] = Field(description="How many chats went for each reason.")
    tickets: list[str]


class NotLookedAt(BaseModel):
    store: str
    what: str | None = Field(description="Null if none of it was looked at.")
    error: str


class Discovery(BaseModel):
    """The last look for backups and other copies that AWS makes. What it found is among the remaining."""

    looked_at: datetime | None = Field(description="Null if no look has finished yet.")
    since_erasure: bool = Field(description="If false, a copy made since that look is not listed yet.")
    could_not_look: list[NotLookedAt] = Field(description="Copies there may be missing from the receipt.")


class Receipt(BaseModel):
    version: int = 1
    deployment: str
    issued_at: datetime
    account_id: str
    kind: Literal[Kind, "user"]
    id: str
    state: State = Field(description="Only `confirmed` is final.")
    waiting_on: WaitingOn | None
    reason: Reason
    ticket: str | None
    request_id: str | None
    grace_ends_at: datetime | None
    hidden_at: datetime | None
    erase_after: datetime
    erased_at: datetime | None
    confirmed_at: datetime | None
    reopened_at: datetime | None = Field(description="When the account's id was opened for new data.")
    erased: Erased
    members: Members | None
    earlier_chats: int | None = Field(
        None, description="Its users' chats that were purged before it, if counted."
    )
    items: list[Item] = Field(description="One page of a request's members.")
    cursor: str | None = Field(description="Pass it back for the next page of `items`.")
    copies: list[ProviderCopy]
    copies_complete: bool = Field(
        description="If false, `remaining_copies` covers the whole account instead."
    )
    stayed: Stayed
    remaining_copies: list[RemainingCopy]
    last_copy_lapses_at: datetime | None = Field(
        description="Null unless everything that remains has an end, and every store was asked."
    )
    notes: list[str]
    issuer: str | None = None
    user_id: str | None = Field(None, description="Only if the caller named the user. No record has the id.")
    users: int | None = Field(None, description="How many users a request selected.")
    history: UserHistory | None = Field(None, description="Only on a user's receipt.")
    created_before: datetime | None = Field(None, description="A request covers no chat from then on.")
    discovery: Discovery | None = None
    stores: list[StoreAnswer] | None = Field(
        None, description="Model providers are under `copies`. Null in a file that an earlier release signed."
    )
    users_not_found: list[UserNotFound] | None = Field(
        None, description="The users of a request for whom nothing was found. Null if that is not known."
    )
    more_users_not_found: int = Field(0, description="How many more there are than `users_not_found` lists.")

    @property
    def unmatched_users(self) -> int:
        return len(self.users_not_found or ()) + self.more_users_not_found

    def unchecked(self, answer: Answer) -> list[StoreAnswer]:
        """The stores with this answer that may still hold some of what the receipt covers."""
        return [one for one in self.stores or () if one.answer == answer and one.may_hold_data]
