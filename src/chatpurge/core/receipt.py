"""A receipt's JSON. Fields are added, and never changed or taken away."""

from collections import Counter
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError, WrapValidator, computed_field

from chatpurge.core import clock, earlier_english
from chatpurge.core.copies import Bound, Outcome
from chatpurge.core.facts import Fact, Line
from chatpurge.core.model import Copy, ExpiredBy, Expiry, Kind, Reason, State, WaitingOn
from chatpurge.core.phrases import Phrase

MemberOutcome = Literal["purged", "pending", "held", "already_gone", "not_found", "not_understood", "living"]

Status = Literal[
    "not_purged", "matched_nothing", "observed_only", "scheduled", "held", "paused", "being_retried",
    "in_progress", "erased", "confirmed",
]  # fmt: skip


def _unless_unknown(phrases: Any, validate: Any) -> Any:
    """Parse the phrases, or give None if a later release signed unknown codes. The English is then shown."""
    try:
        return validate(phrases)
    except ValidationError:
        return None


class RemainingCopy(BaseModel):
    """A copy that nobody on our side can delete."""

    holder: str
    what: str
    bound: Bound
    days: float | None = None
    # Set only for the bounds `exactly` and `up_to`: no other bound gives an end.
    lapses_at: datetime | None = None
    place: str
    note: str | None = None
    assumed: bool = Field(False, description="It follows from `assume_models`, and not from a tracked call.")
    phrases: Annotated[Line | None, WrapValidator(_unless_unknown)] = Field(
        None, description="The same words as codes. Null in a file that an earlier release signed."
    )

    @classmethod
    def of(cls, fact: Fact) -> Self:
        return cls(**dict(fact) | fact.english(), phrases=fact.line)

    @property
    def line(self) -> Line:
        return self.phrases or Line.model_validate(dict(self))


class Erased(BaseModel):
    """At least this much. A pass that crashes loses its count, and not its work."""

    rows: int = 0
    object_versions: int = 0
    unfinished_uploads: int = 0


class Expired(BaseModel):
    """When a chat expired, and by which rule."""

    at: datetime
    by: ExpiredBy = Field(description="What the period was counted from, or a temporary chat's `own_end`.")
    days: int | None = Field(description="The period. Null for `own_end`.")

    @classmethod
    def of(cls, expiry: Expiry | None) -> Self | None:
        return (
            None if expiry is None else cls(at=clock.to_datetime(expiry.at), by=expiry.by, days=expiry.days)
        )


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

    @classmethod
    def of(cls, copy: Copy) -> Self:
        return cls(
            **copy.model_dump(include={"connection", "provider", "kind", "remote_id", "model", "error"}),
            outcome="undeletable" if copy.outcome in ("waived", "seen") else copy.outcome,
            tracked_at=clock.to_datetime(copy.tracked_at),
            settled_at=clock.optional_datetime(copy.settled_at),
            waived_by_ticket=copy.ticket,
        )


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
    note_phrases: Annotated[list[Phrase] | None, WrapValidator(_unless_unknown)] = Field(
        None, description="The notes as codes. Null in a file that an earlier release signed."
    )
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
    expired: Expired | None = Field(None, description="Only for an expired chat whose rule is on record.")

    @computed_field(description="How things stand, in one word. It is the word that pages show.")  # type: ignore[prop-decorator]
    @property
    def status(self) -> Status:
        if self.outcomes.get("living"):
            return "not_purged"
        if self.found_nothing:
            is_observed = any(one.why == "observed" for one in self.stores or ())
            return "observed_only" if is_observed else "matched_nothing"
        if self.waiting_on in ("hold", "pause"):
            return "held" if self.waiting_on == "hold" else "paused"
        # A purge also waits on `provider` for a copy that has not been tried yet.
        errors = [one.error for one in self.copies if one.outcome == "pending"]
        if self.waiting_on == "error" or (self.waiting_on == "provider" and (any(errors) or not errors)):
            return "being_retried"
        return "in_progress" if self.state == "hidden" else self.state

    @property
    def outcomes(self) -> dict[str, int]:
        """The members' outcomes, without the members that stand for users who matched nothing."""
        counts = self.members.outcomes if self.members else {}
        return dict(Counter(counts) - Counter(purged=self.empty_users))

    @property
    def empty_users(self) -> int:
        """Each user id in a request gets a member for that user's own data, even a mistyped id."""
        return self.unmatched_users if self.members and "user" in self.members.kinds else 0

    @property
    def found_nothing(self) -> bool:
        members = self.members
        if self.kind != "request" or self.earlier_chats or not (members and members.complete):
            return False
        # Only the stores' answers tell whether a member for a user's own data stands for anything.
        is_answered = self.state == "confirmed" and self.copies_complete
        is_empty = is_answered and all(copy.outcome == "not_found" for copy in self.copies)
        return not members.kinds or (set(members.kinds) == {"user"} and is_empty)

    @property
    def phrased_notes(self) -> list[Phrase]:
        known = self.note_phrases or []
        return [*known, *map(earlier_english.phrase, self.notes[len(known) :])]

    @property
    def unmatched_users(self) -> int:
        return len(self.users_not_found or ()) + self.more_users_not_found

    def unchecked(self, answer: Answer) -> list[StoreAnswer]:
        """The stores with this answer that may still hold some of what the receipt covers."""
        return [one for one in self.stores or () if one.answer == answer and one.may_hold_data]
