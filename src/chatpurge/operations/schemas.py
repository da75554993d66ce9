"""The API's requests and answers."""

import re
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StrictInt,
    ValidationInfo,
    model_validator,
)

from chatpurge.core import clock, keys, validate
from chatpurge.core.errors import InvalidInput
from chatpurge.core.model import CountedFrom, Hold, Kind, Selection, State, WaitingOn
from chatpurge.core.receipt import Members, ProviderCopy
from chatpurge.ledger.audit import Entry
from chatpurge.ledger.id_lists import IDS_PER_PART, MAX_PARTS
from chatpurge.purge.monitoring import status
from chatpurge.purge.monitoring.dead_letters import DeadLetters
from chatpurge.purge.progress.purges_under_hold import Loss
from chatpurge.purge.repair.check import Finding
from chatpurge.retention.store_answers import StoreToAsk

MAX_PREVIEWED_IDS = 20_000


def _identifier(value: str, info: ValidationInfo) -> str:
    return validate.identifier(info.field_name or "an id", value)


Id = Annotated[str, Field(description="1 to 128 bytes in UTF-8."), AfterValidator(_identifier)]
Ticket = Annotated[
    str, Field(description="A short reference, not free text."), AfterValidator(validate.ticket)
]

# RFC 3339, or 0, or epoch seconds or milliseconds from 2001 to 2033. No date like 20260331 matches those.
_TIME = re.compile(r"\d{4}-.*|0|1\d{9}(\d{3})?(\.\d+)?")


def _written_as_a_time(value: object, info: ValidationInfo) -> object:
    # pydantic reads any number as epoch seconds, so `20260331` would become a day in 1970.
    if not _TIME.fullmatch(str(value)):
        raise InvalidInput.coded("not_a_time", info.field_name or "a time")
    return value


def _in_range(value: datetime, info: ValidationInfo) -> datetime:
    return validate.usable_year(info.field_name or "a time", value)


Time = Annotated[AwareDatetime, BeforeValidator(_written_as_a_time), AfterValidator(_in_range)]


class Problem(BaseModel):
    error: str | None = Field(None, description="A name to branch on. API Gateway's own answers have none.")
    message: str
    code: str | None = Field(None, description="What is wrong, for a caller that words the error itself.")
    field: str | None = Field(None, description="The field or query name that the error is about.")
    params: dict[str, Any] | None = Field(None, description="The values that `message` names.")


class Body(BaseModel):
    # A misspelt field is refused. Ignoring one could widen a purge.
    model_config = ConfigDict(extra="forbid")


class AccountBody(Body):
    account_id: Id


class Decision(AccountBody):
    ticket: Ticket


class SetRetention(AccountBody):
    retention_days: StrictInt
    counted_from: CountedFrom | None = Field(None, description="If it is left out, it stays as it is.")
    actor: Id | None = Field(None, description="The admin who asked. The caller checks their role.")
    dry_run: StrictBool = False
    expect_expiring: StrictInt | None = Field(None, description="A conflict if more chats would expire.")
    expect_days: StrictInt | None = Field(None, description="A conflict if the period is another by now.")
    expect_counted_from: CountedFrom | None = Field(None, description="A conflict if it is another by now.")
    expect_all_counted: StrictBool = Field(False, description="A conflict if an attached app is not counted.")


class Retention(BaseModel):
    account_id: str
    retention_days: int
    counted_from: CountedFrom = "creation"
    choices: list[int]
    may_count_from_last_activity: bool = False
    exists: bool
    closed: bool
    attached: bool = Field(description="A mapped source holds chats of this account.")


class RetentionChange(Retention):
    """`retention_days` is the period now in force, so after a dry run it is still `from_days`."""

    from_days: int
    to_days: int
    from_rule: CountedFrom = "creation"
    to_rule: CountedFrom = "creation"
    chats_expiring: int = Field(description="Chats that expire at once because of it, attached apps' too.")
    chats_in_apps: int = Field(
        description="Those of `chats_expiring` that attached apps show until the sweep hides them."
    )
    all_counted: bool = Field(
        description="False if an attached app could not be read in time, and is left out."
    )
    dry_run: bool

    @property
    def is_stricter(self) -> bool:
        """Whether some chat would expire sooner than before."""
        return self.to_days < self.from_days or (self.from_rule, self.to_rule) == (
            "last_activity",
            "creation",
        )


def _exactly_one(body: BaseModel, *names: str) -> None:
    validate.exactly_one(**{name: getattr(body, name) for name in names})


class Deletion(AccountBody):
    chat_id: Id | None = None
    folder_id: Id | None = None
    file_id: Id | None = None
    user_id: Id | None = Field(None, description="All the chats that this user has now, and their own data.")
    with_files: StrictBool = Field(False, description="With `user_id`: also their files in work folders.")
    actor: Id | None = Field(
        None, description="The user who asked. The caller checks that it is theirs to delete."
    )
    request_id: Id | None = Field(None, description="Send the same one again to repeat a call safely.")

    @model_validator(mode="after")
    def _names_one_thing(self) -> Self:
        _exactly_one(self, "chat_id", "folder_id", "file_id", "user_id")
        if self.with_files and self.user_id is None:
            raise ValueError("with_files goes only with user_id")
        return self

    def selection(self) -> Selection:
        if self.user_id is not None:
            return Selection(user=self.user_id, with_files=self.with_files)
        chat_ids = None if self.chat_id is None else (self.chat_id,)
        return Selection(chat_ids=chat_ids, folder_id=self.folder_id, file_id=self.file_id)


def _digests(account: str, user_ids: list[str] | None) -> tuple[str, ...] | None:
    if user_ids is None:
        return None
    return tuple(keys.user_digest(account, one) for one in dict.fromkeys(user_ids))


class _Selecting(AccountBody):
    chat_ids: list[Id] | None = Field(None, min_length=1, max_length=IDS_PER_PART)
    folder_id: Id | None = None
    file_id: Id | None = None
    user_id: Id | None = None
    user_ids: list[Id] | None = Field(None, min_length=1, max_length=IDS_PER_PART)
    created_before: Time | None = None
    with_files: StrictBool = Field(
        False, description="Also take the folder files that came from the selection."
    )

    def selection(self) -> Selection:
        before = self.created_before and validate.past_instant(
            "created_before", self.created_before, clock.now()
        )
        return Selection(
            chat_ids=None if self.chat_ids is None else tuple(dict.fromkeys(self.chat_ids)),
            folder_id=self.folder_id,
            file_id=self.file_id,
            user=self.user_id,
            user_digests=_digests(self.account_id, self.user_ids),
            created_before=before,
            with_files=self.with_files,
        )


_SELECTORS = ("chat_ids", "folder_id", "file_id", "user_id", "user_ids", "created_before")


class Preview(_Selecting):
    chat_ids: list[Id] | None = Field(None, min_length=1, max_length=MAX_PREVIEWED_IDS)
    user_ids: list[Id] | None = Field(None, min_length=1, max_length=MAX_PREVIEWED_IDS)
    everything: Literal[True] | None = Field(None, description="What offboarding would take.")
    cursor: str | None = None

    @model_validator(mode="after")
    def _selects_one_way(self) -> Self:
        _exactly_one(self, *_SELECTORS, "everything")
        return self

    def selection(self) -> Selection:
        return super().selection().but(everything=bool(self.everything))


class Counts(BaseModel):
    """Counts of what is not erased yet. Add up the pages until `cursor` is null."""

    chats: int
    folders: int
    files: int
    copies: int = Field(description="Provider copies that belong to no chat or folder.")
    held: int = Field(description="Of those, how many a hold would keep. They are hidden all the same.")
    files_staying: int
    folders_skipped: bool = Field(
        False, description="More files may stay: with many folders, only a user's known chats are asked."
    )
    not_understood: int = Field(description="Further chats, in attached apps, that would not be purged.")
    previewed_at: datetime = Field(description="Send the first page's with the purge.")
    stores: list[StoreToAsk] = Field(
        description="The outside stores that the purge will ask, and the observed apps. Not counted."
    )
    users_found: list[str] = Field(description="Those of `user_ids` of whom this page found anything.")
    chats_found: list[str] = Field(description="Those of `chat_ids` that this page found.")
    cursor: str | None


class Purge(_Selecting):
    ticket: Ticket
    request_id: Id | None = Field(None, description="Send the same one again to repeat a call safely.")
    id_parts: StrictInt | None = Field(None, ge=1, le=MAX_PARTS, description="Parts sent to /v1/purge-ids.")
    previewed_at: Time | None = Field(None, description="What a selected user has created since then stays.")

    @model_validator(mode="after")
    def _selects_one_way(self) -> Self:
        _exactly_one(self, *_SELECTORS, "id_parts")
        if self.id_parts and self.request_id is None:
            raise InvalidInput("id_parts needs the request_id that the parts were sent under")
        return self


class PurgeIds(AccountBody):
    request_id: Id
    part: StrictInt = Field(ge=0, lt=MAX_PARTS)
    chat_ids: list[Id] | None = Field(None, min_length=1, max_length=IDS_PER_PART)
    user_ids: list[Id] | None = Field(None, min_length=1, max_length=IDS_PER_PART)

    @model_validator(mode="after")
    def _lists_one_kind(self) -> Self:
        _exactly_one(self, "chat_ids", "user_ids")
        return self

    def selection(self) -> Selection:
        chat_ids = None if self.chat_ids is None else tuple(self.chat_ids)
        return Selection(chat_ids=chat_ids, user_digests=_digests(self.account_id, self.user_ids))


class Stored(BaseModel):
    stored: int


class Accepted(BaseModel):
    account_id: str
    request_id: str
    all_hidden: bool = Field(description="If false, the rest of the selection is hidden in the background.")


class Deleted(Accepted):
    found: bool = Field(description="False if nothing is known by this id. True if it was deleted before.")


class Offboarding(BaseModel):
    account_id: str
    state: State | None = Field(description="Null if the account is open and no offboarding is scheduled.")


class PlaceHold(Decision):
    chat_id: Id | None = None
    user_id: Id | None = None
    as_given: StrictBool = Field(
        False, description="Place it even on an unknown account, or on an unknown id with invisible edges."
    )


class ReleaseHold(Body):
    id: Id
    ticket: Ticket | None = None
    dry_run: StrictBool = False
    expect_freed: StrictInt | None = Field(None, description="A conflict if `frees.total` is more by now.")


class HoldView(BaseModel):
    id: str
    account_id: str
    chat_id: str | None
    user_id: str | None
    ticket: str
    actor: str
    placed_at: datetime
    warning: str | None = None

    @classmethod
    def of(cls, hold: Hold, **more: object) -> Self:
        fields = dict(hold) | {"account_id": hold.account, "placed_at": clock.to_datetime(hold.placed_at)}
        return cls.model_validate(fields | more)


class Covered(BaseModel):
    """What the hold covers in the built-in store now, hidden or not. It also covers data created later."""

    chats: int
    folders: int
    files: int = Field(description="Files in folders. A chat's own files go with it.")
    copies: int = Field(description="Provider copies that belong to no chat or folder.")
    complete: bool = Field(description="If false, counting stopped early and there may be more.")
    attached: bool = Field(
        description="The account also has chats in an attached app, which are not counted."
    )


class Lost(BaseModel):
    kind: str
    id: str
    outcome: Loss = Field(description="`maybe_erased`: a batch may be at it, or has erased a part of it.")
    erased_at: datetime | None


class TooLate(BaseModel):
    """Data that was erased, or may have been, before the hold was placed. It covers `receipt_days`."""

    erased: int
    maybe_erased: int
    subjects: list[Lost] = Field(description="The first 100: the uncertain ones, and then the latest.")
    complete: bool = Field(description="If false, reading stopped early and there may be more.")


class PlacedHold(HoldView):
    covers: Covered
    too_late: TooLate


class Holds(BaseModel):
    holds: list[HoldView]


class SetPause(Body):
    paused: StrictBool
    ticket: Ticket | None = None


class Retry(Body):
    account_id: Id | None = None
    store: str | None = Field(None, description="Only the purges that fail at this store or connection.")
    error: str | None = Field(None, description="Only the purges that fail with this code.")


class Woken(BaseModel):
    woken: int
    more: bool = Field(description="Time ran out. Call /v1/retries to wake the rest now.")


class Retried(Woken):
    failing: int = Field(description="How many of `woken` have an error. The status shows their result.")
    paused: bool = Field(description="If true, nothing is tried until erasure is resumed.")


class Pause(Woken):
    paused: bool


class PauseView(BaseModel):
    paused_at: datetime
    actor: str | None
    ticket: str | None


class Roles(BaseModel):
    roles: list[str] = Field(description="Those whose path prefix IAM allows. Empty if IAM could not tell.")


class Status(status.Status):
    pause: PauseView | None
    holds_on_no_account: list[HoldView] = Field(description="They keep nothing. At most 100 are listed.")
    dead_letters: DeadLetters = Field(description="Offboarding events that were not acted on.")
    all_clear: bool = Field(description="Erasure is running, and nothing is failing, late or in doubt.")


class Freed(BaseModel):
    """Expired or deleted data that only this hold protects. Releasing the hold erases it."""

    total: int
    kinds: dict[str, int]
    complete: bool = Field(description="If false, counting stopped early and there may be more.")


class Released(HoldView, Woken):
    frees: Freed | None = Field(None, description="Counted only with `dry_run` or `expect_freed`.")
    dry_run: bool = False


class Waive(Decision):
    chat_id: Id | None = None
    folder_id: Id | None = None
    request_id: Id | None = None
    kind: Kind | None = Field(None, description="With `id`: any purge, as `GET /v1/status` names it.")
    id: Id | None = None
    connection: str | None = None
    remote_id: str | None = None
    source: Id | None = Field(None, description="Give up on this removed source, and on no provider copy.")
    dry_run: StrictBool = False
    expect_digest: str | None = Field(None, description="A conflict if other copies match by now.")

    def purge(self) -> tuple[Kind, str] | None:
        """The one purge whose copies are meant, if any is named."""
        if (self.kind is None) != (self.id is None):
            raise InvalidInput("kind and id go together")
        validate.at_most_one(
            chat_id=self.chat_id, folder_id=self.folder_id, request_id=self.request_id, id=self.id
        )
        ids: list[tuple[Kind | None, str | None]] = [
            *(("chat", self.chat_id), ("folder", self.folder_id)),
            *(("request", self.request_id), (self.kind, self.id)),
        ]
        return next(((kind, one) for kind, one in ids if kind and one), None)


class WaivedCopy(ProviderCopy):
    owner_kind: str
    owner_id: str
    request_id: str | None = Field(description="The request that began its owner's purge, if one did.")
    request_ticket: str | None


class Waived(BaseModel):
    copies: list[WaivedCopy]
    digest: str = Field("", description="Of the copies that match. Send it back as `expect_digest`.")
    purges: int = Field(0, description="At least this many waited for the `source`.")
    more: bool = Field(description="More copies may match than one call takes.")
    dry_run: bool


class Run(Body):
    sweep: StrictBool = Field(
        True, description="Ask for a new sweep. Otherwise only start what is outstanding."
    )
    begun_by: Time | None = Field(None, description="Leave later purges out of the answer.")


class _Followed(BaseModel):
    done: bool = Field(description="All is confirmed, or waits on a hold, the pause, a provider or an error.")
    next_step_seconds: float = Field(description="Nothing is due sooner.")
    position: str = Field(description="Stays the same while nothing moves.")


class Activity(_Followed):
    at: datetime
    sweeping: bool


class Progress(_Followed):
    state: State
    waiting_on: WaitingOn | None
    members: Members | None


class Check(Body):
    cursor: str | None = None
    repair: StrictBool = False
    ticket: Ticket | None = None


class Findings(BaseModel):
    findings: list[Finding]
    cursor: str | None


class AuditEntry(BaseModel):
    at: datetime
    action: str
    account_id: str | None
    kind: str | None
    id: str | None
    chat_id: str | None
    folder_id: str | None
    user_digest: str | None
    reason: str | None
    actor: str | None
    ticket: str | None
    request_id: str | None
    details: dict[str, bool | int | str] | None
    verified_identity: str | None = Field(
        None, description="The caller that IAM authenticated. Any other part of `actor` was only named."
    )

    @classmethod
    def of(cls, entry: Entry) -> Self:
        renamed = {"at": clock.to_datetime(entry.at), "account_id": entry.account, "user_digest": entry.user}
        return cls.model_validate(dict(entry) | renamed)

    def csv_row(self) -> dict[str, object]:
        details = " ".join(f"{name}={value}" for name, value in sorted((self.details or {}).items()))
        return self.model_dump(mode="json") | {"details": details}


class Audit(BaseModel):
    entries: list[AuditEntry]
    window_from: datetime = Field(description="From then on every record is listed.")
    decisions_from: datetime = Field(
        description="From then on: changes of period, holds, waivers, offboarding, exports and pauses."
    )
    cursor: str | None
