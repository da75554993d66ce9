"""The records that the ledger keeps. Their fields are stored, so `docs/format.md` lists them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, field_validator, model_validator

from chatpurge.core import keys
from chatpurge.core.config import STOPS_OLD_LIBRARIES

VERSION = 1
BUILTIN = "builtin"
# Stands in for a user's digest when a chat was deleted before its user was known. A hold on any user covers
# such a chat.
UNKNOWN_USER = "unknown"
# The user id under which LangGraph threads were stored if their runs named no user. They may be anybody's.
ANONYMOUS = "anonymous"

CountedFrom = Literal["creation", "last_activity"]
# What ended a chat: its account's period, counted in one of the two ways, or a temporary chat's own end.
ExpiredBy = Literal[CountedFrom, "own_end"]
Kind = Literal["chat", "file", "folder", "account", "copy", "request", "revision", "user"]
State = Literal["scheduled", "hidden", "erased", "confirmed"]
WaitingOn = Literal["hold", "pause", "provider", "error"]
Reason = Literal[
    "expired",
    "deleted",
    "purged",
    "folder_deleted",
    "offboarded",
    "user_offboarded",
    "late_copy",
    "repaired",
    "edited",
]


class Stored(BaseModel):
    # A function uses few of the models, and building them all would lengthen its cold start.
    model_config = ConfigDict(frozen=True, defer_build=True)

    def but(self, **changes: Any) -> Self:
        if unknown := changes.keys() - type(self).model_fields.keys():
            raise TypeError(f"{type(self).__name__} has no field {', '.join(sorted(unknown))}")
        return self.model_copy(update=changes)

    def row(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)


class AccountPolicy(Stored):
    version: int = VERSION
    account: str
    days: int
    counted_from: CountedFrom = "creation"
    # For each former period in days, the time until which it still applies. `until` has the periods that were
    # counted from creation, and `idle_until` those counted from last activity. See `rules.cutoffs`.
    until: dict[int, int] = {}
    idle_until: dict[int, int] = {}
    revision: int = 0
    closed_at: int | None = None
    # How often the account was reopened. The number is also the id of the purge record of its current or next
    # offboarding.
    generation: int = 0
    # An offboarding event that is dated before either of these two times is ignored.
    reopened_at: int | None = None
    cancelled_at: int | None = None
    # The time of the latest offboarding event that was acted on. It is used to recognise duplicates.
    events_until: int | None = None
    # A mapped source holds chats of this account.
    attached: bool | None = None
    # When the sweep next checks the account, and until when every sweep checks it. See
    # `ledger/sweep_times.py`.
    due_at: int = 0
    watch_until: int | None = None
    # Since when no older library can create anything in the account, and the chats table for which its user
    # entries are complete. Both are ignored if an older library has rewritten the row since: see
    # `purge/repair/entries_backfill.py`.
    fenced_at: int | None = None
    entries_for: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _unless_unfenced(cls, row: Any) -> Any:
        """The fence is a NULL in `closed_at`. An older library that rewrites the row drops only that."""
        is_unfenced = isinstance(row, dict) and "closed_at" not in row
        return row | {"fenced_at": None, "entries_for": None} if is_unfenced else row

    @property
    def has_counted_activity(self) -> bool:
        """Whether the account counts from last activity, or ever did."""
        return self.counted_from == "last_activity" or bool(self.idle_until)

    @field_validator("until", mode="before")
    @classmethod
    def _only_periods(cls, until: dict[Any, Any]) -> dict[Any, Any]:
        return {days: at for days, at in until.items() if days != STOPS_OLD_LIBRARIES}

    def row(self) -> dict[str, Any]:
        row = super().row()
        if self.has_counted_activity:
            # An older library would count from creation, and save the row without the fields that it lacks.
            return row | {"until": row["until"] | {STOPS_OLD_LIBRARIES: 0}}
        return {name: value for name, value in row.items() if name not in ("counted_from", "idle_until")}


class Subject(Stored):
    """What a purge is about, with all that is needed to find it once its rows are gone."""

    account: str
    kind: Kind
    id: str
    variant: str = ""
    source: str = BUILTIN
    # A digest: see `keys.user_digest`.
    user: str | None = None
    # For a file, a revision or a copy: the chat that it came from, whoever owns it now.
    chat_id: str | None = None
    folder_id: str | None = None
    scratch: bool | None = None
    created_at: int | None = None
    # Where an attached app stores the chat, as its source encodes that. The text may name a user, so it is
    # dropped when the purge is confirmed.
    locator: str | None = None

    @property
    def key(self) -> keys.Key:
        return keys.record(self.account, self.kind, self.id, self.variant)

    @property
    def path(self) -> str:
        return keys.owner_path(self.kind, self.id, self.folder_id)

    @property
    def own_chat_id(self) -> str | None:
        return self.id if self.kind == "chat" else self.chat_id


class Cause(Stored):
    """Why something is purged, and who asked for it."""

    reason: Reason
    actor: str | None = None
    ticket: str | None = None
    request_id: str | None = None


class Expiry(Stored):
    """When a chat expires, and by which rule."""

    at: int
    by: ExpiredBy
    # The period. None for a temporary chat's own end.
    days: int | None = None


class Selection(Stored):
    """Which subjects of an account a source should find. Users and `created_before` may be combined."""

    chat_ids: tuple[str, ...] | None = None
    file_id: str | None = None
    folder_id: str | None = None
    in_folder: str | None = None
    user: str | None = None
    # For a purge of several users. Like `chat_ids`, the list is stored in separate rows: see
    # `ledger/id_lists.py`.
    user_digests: tuple[str, ...] | None = None
    created_before: int | None = None
    # True if `created_before` is just the time at which the user's purge was requested, and not a date that
    # somebody chose. A chat with an inexact creation time is then selected if it may have existed by that
    # time.
    up_to_request: bool | None = None
    everything: bool = False
    with_files: bool = False
    # The files of a folder's erased chats are only counted, so one page is enough. This is never stored.
    may_stop_early: bool | None = None

    @property
    def by_user(self) -> bool:
        return self.user is not None or self.user_digests is not None

    def user_filter(self, account: str) -> Callable[[str | None], bool]:
        """A test of whether a user's data is selected. If the selection names no user, every user passes."""
        if self.user_digests is None:
            return lambda user: self.user in (None, user)
        digests = frozenset(self.user_digests)
        return lambda user: user is not None and keys.user_digest(account, user) in digests


class Tally(Stored):
    """How far the members of a folder, an account or a request have come."""

    total: int = 0
    kinds: dict[str, int] = {}
    outcomes: dict[str, int] = {}
    states: dict[str, int] = {}
    waiting: dict[WaitingOn, int] = {}
    rows: int = 0
    objects: int = 0
    uploads: int = 0
    left_to_others: int = 0
    # For a request for several users, a bit set in hexadecimal. Bit n is set if the nth user in the request's
    # list has a chat or a file.
    matched_users: str | None = None
    last_erased_at: int | None = None
    last_confirmed_at: int | None = None
    # `busy_until` has, for each state, the latest due time of the members that nothing blocks.
    # `next_retry_at` is the earliest due time of the members that something blocks.
    busy_until: dict[str, int] = {}
    next_retry_at: int | None = None


class Progress(Stored):
    """How far a folder, an account or a request has come in listing and counting its members."""

    # What a request selects. It may name a user, so it is dropped once no search needs it.
    selection: Selection | None = None
    id_parts: int = 0
    # The number of users in the request's id list, if that is a list of users and not of chats.
    users: int | None = None
    # The request covers all chats of its users, so it also covers what outside stores keep about those users.
    # See `purge/listing/user_data.py`.
    whole_users: bool | None = None
    # The request takes its users' folder files too. Later rounds need this after `selection` is dropped.
    with_files: bool | None = None
    # A request for users has made the round of listing that comes before it may say `erased`.
    listed_again: bool | None = None
    fingerprint: str | None = None
    phase: Literal["listing", "relisting", "counting"] = "listing"
    relist_after: int | None = None
    # The edition of the deployment's settings under which the members were last listed. A later edition may
    # have more stores to ask: see `purge/listing/asking_again.py`.
    edition: int | None = None
    # While the members are listed again for a later edition, the sources that were added and are not searched
    # yet.
    new_sources: list[str] | None = None
    # The cursor of the search for confirmed purges that have to ask a store again.
    asking_at: str | None = None
    # The cursor of the listing, the count or a later round: see `purge/listing/later_rounds.py`.
    cursor: str | None = None
    # Every source was searched, and only the ids that were not found remain to be linked.
    searched: bool = False
    listed: int = 0
    # The error code of a member that this round of listing could not hide.
    missed: str | None = None
    # The mapping cannot read some member, so that member could not be hidden and is still visible.
    not_understood: bool | None = None
    # How often the listing was restarted because an unreadable member had changed.
    search: int | None = None
    partial: Tally | None = None
    tally: Tally | None = None


class PurgeRecord(Subject, Cause):
    """The duty to erase a subject. Once confirmed, the record is the subject's receipt and tombstone."""

    version: int = VERSION
    state: State
    waiting_on: WaitingOn | None = None
    # An optimistic lock. Every write changes the token, and requires that it is still the one that was read.
    token: str = ""
    urgent: bool = False
    due_at: int | None = None
    # When the pass that is now waiting first fell due.
    owed_at: int | None = None
    scheduled_at: int | None = None
    grace_ends_at: int | None = None
    # For an account: the tickets of others who asked for the same offboarding, and await its confirmation.
    more_tickets: tuple[str, ...] | None = None
    hidden_at: int | None = None
    erase_after: int
    erased_at: int | None = None
    confirm_after: int | None = None
    confirmed_at: int | None = None
    attempts: int = 0
    error: str | None = None
    error_store: str | None = None
    # When an operator last asked for a retry of this failing purge. The retry also sets `attempts` to 0.
    retried_at: int | None = None
    rows: int = 0
    objects: int = 0
    uploads: int = 0
    tracked: bool | None = None
    # For these two, see `PassResult`.
    left_to_others: bool | None = None
    no_objects: bool | None = None
    # For the daily summaries: whether the purge ever waited for a hold, and whether a summary has counted it.
    was_held: bool | None = None
    counted: bool | None = None
    # For a chat that a sweep hid: the rule by which it had expired. Earlier releases did not record it.
    expiry: Expiry | None = None
    # The chat reappeared after its purge with a different `created_at`, so it was also stored before the date
    # that this record now shows.
    redated: bool | None = None
    progress: Progress | None = None
    # The user's id in clear, kept only if an outside store needs it. It is dropped when the purge is
    # confirmed.
    user_id: str | None = None
    # For a request or a user: only data that was created before this time is erased.
    created_before: int | None = None
    # For a confirmed request: the copies that remain, as JSON.
    remaining: str | None = None
    # The edition of the deployment's settings under which the purge was confirmed. It tells which stores were
    # asked.
    edition: int | None = None
    # When the confirmed purge was last reopened to ask stores that had not answered.
    asked_again_at: int | None = None
    # While a purge waits, the rows that its receipt needs are pinned so that TTL does not delete them. These
    # are the time of the last pinning, and the cursors of an unfinished pinning or unpinning. See
    # `purge/erasing/keeping_evidence.py`.
    pinned_at: int | None = None
    pin_cursor: str | None = None
    unpin_cursor: str | None = None
    expires_at: int | None = None

    @property
    def by_user(self) -> bool:
        """Whether it is a request for one user or for several."""
        return self.kind == "request" and bool(self.user or (self.progress and self.progress.users))

    @property
    def tickets(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.ticket, *(self.more_tickets or ()))))

    @property
    def is_being_retried(self) -> bool:
        """An operator asked for a retry, and the eraser has not tried the purge since."""
        return self.retried_at is not None and self.attempts == 0


class Hold(Stored):
    version: int = VERSION
    id: str
    account: str
    chat_id: str | None = None
    # In clear, so that operators can see whom it covers. Releasing the hold deletes the row.
    user_id: str | None = None
    ticket: str
    actor: str
    placed_at: int


CopyOutcome = Literal["pending", "deleted", "not_found", "undeletable", "waived", "seen"]


class FormerOutcome(Stored):
    """An earlier outcome of a copy that was tracked or tried again. Receipts still list what it left."""

    provider: str
    region: str | None = None
    model: str | None = None
    outcome: CopyOutcome
    error: str | None = None
    tracked_at: int
    settled_at: int | None = None


class Copy(Stored):
    """A copy at a provider: a pointer while it is pending, an outcome afterwards."""

    version: int = VERSION
    account: str
    path: str
    connection: str
    provider: str
    region: str | None = None
    kind: str
    remote_id: str | None = None
    model: str | None = None
    # The digest of the chat's user, if the store files chats under their users.
    for_user: str | None = None
    # Of a copy that the account owns: the chat that it was tracked for. See `store/early_copies.py`.
    for_chat: str | None = None
    tracked_at: int
    # If this outcome replaced earlier ones: when the copy was first tracked, and the earlier outcomes that
    # differ from this one.
    first_tracked_at: int | None = None
    former: list[FormerOutcome] | None = None
    token: str = ""
    outcome: CopyOutcome = "pending"
    error: str | None = None
    # On a pointer: the store asked not to be called again before this time, as with `Retry-After`.
    retry_at: int | None = None
    # On a pointer: the connector's own cursor, from which it continues.
    resume: str | None = None
    # On a pointer: its claim needs no backfill. An older library leaves this out.
    claim_checked: bool | None = None
    settled_at: int | None = None
    ticket: str | None = None
    expires_at: int | None = None

    @property
    def known_since(self) -> int:
        return self.first_tracked_at or self.tracked_at

    @property
    def sort_key(self) -> str:
        # One row for each remote id; without one, a row for each model.
        what = ("id", self.remote_id) if self.remote_id else ("model", self.model or "-")
        whose = (self.for_user,) if self.for_user else ()
        return keys.own_copies(self.path) + keys.digest(self.connection, self.kind, *what, *whose)

    def as_pointer(self) -> "Copy":
        """Turn an outcome back into a pending pointer, so that the deletion is tried again."""
        return self.but(
            token="", outcome="pending", error=None, settled_at=None, expires_at=None, former=None
        )

    def with_former(self) -> list["Copy"]:
        """This outcome and those that it replaced. A receipt still lists what each of them left."""
        return [self, *(self.but(**dict(one), former=None) for one in self.former or ())]

    def replacing(self, before: "Copy | None") -> "Copy":
        """This outcome with `before` added to its history.

        Of outcomes that differ only in their dates, only the latest is kept.
        """
        if before is None:
            return self
        former = [
            FormerOutcome.model_validate(dict(one))
            for one in before.with_former()
            if one._without_dates != self._without_dates
        ]
        return self.but(first_tracked_at=before.known_since, former=former or None)

    @property
    def _without_dates(self) -> tuple[str | None, ...]:
        return self.provider, self.region, self.model, self.outcome, self.error


@dataclass(frozen=True)
class Wait:
    """Why a purge cannot continue now. If `reason` is None, nothing blocks it and it only needs more time."""

    reason: WaitingOn | None
    until: int | None = None
    error: str | None = None
    store: str | None = None


@dataclass
class PassResult:
    """What one pass did to one subject in its source."""

    # True only if every store was read after the last delete, and held nothing.
    empty: bool = False
    found: bool = False
    rows: int = 0
    objects: int = 0
    uploads: int = 0
    # If there is no `wait` and `empty` is false, there is more to erase and the next pass can start at once.
    wait: Wait | None = None
    # The folder or account still has a member, so none of its own data was erased.
    members_left: bool = False
    # Rows or files stayed, because another chat reaches them too.
    left_to_others: bool = False
    # The chat had no object, and could get one only after a note: see `ledger/object_notes.py`.
    no_objects: bool = False
    # Another chat of the account has the same id, and still needs what outside stores file under that id.
    id_in_use: Literal["unsure", "alive", "held"] | None = None
