"""The records that the ledger keeps. Their fields are stored, so `docs/format.md` lists them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, field_serializer, model_validator

from chatpurge.core import keys

VERSION = 1
BUILTIN = "builtin"
# In place of a digest, for a chat that went before its user was learnt. A hold on any user covers it.
UNKNOWN_USER = "unknown"
# The user id under which LangGraph threads were stored if their runs named no user. They may be anybody's.
ANONYMOUS = "anonymous"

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


class Rewritten(Stored):
    """What is read and written back whole. It carries along the fields that a later release has added."""

    model_config = ConfigDict(extra="allow")

    @model_validator(mode="before")
    @classmethod
    def _without_keys(cls, row: Any) -> Any:
        # These say where the row is, and whoever writes it works them out again.
        placing = (keys.PARTITION, keys.SORT, keys.DUE.partition)
        return {name: row[name] for name in row if name not in placing} if isinstance(row, dict) else row

    def row(self) -> dict[str, Any]:
        # Not as JSON, which would turn an unknown field's number, set or bytes into something else.
        return self.model_dump(exclude_none=True)


class AccountPolicy(Rewritten):
    version: int = VERSION
    account: str
    days: int
    # For each former period, the instant up to which it still applies.
    until: dict[int, int] = {}
    revision: int = 0
    closed_at: int | None = None
    # Counts reopenings. It is the id of the purge record of the present or next offboarding.
    generation: int = 0
    # Offboarding events dated before either of these are void.
    reopened_at: int | None = None
    cancelled_at: int | None = None
    # The time of the latest one that was acted on, so that a duplicate is known.
    events_until: int | None = None
    # A mapped source holds chats of this account.
    attached: bool | None = None
    # When the sweep next looks at it, and until when every sweep does: see `ledger/sweep_times.py`.
    due_at: int = 0
    watch_until: int | None = None

    @field_serializer("until")
    def _with_text_keys(self, until: dict[int, int]) -> dict[str, int]:
        return {str(days): instant for days, instant in until.items()}


class Subject(Stored):
    """What a purge is about, with all that is needed to find it once its rows are gone."""

    account: str
    kind: Kind
    id: str
    variant: str = ""
    source: str = BUILTIN
    # A digest: see `keys.user_digest`.
    user: str | None = None
    # For a file or a revision: the chat that it came from, whoever owns it now.
    chat_id: str | None = None
    folder_id: str | None = None
    scratch: bool | None = None
    created_at: int | None = None
    # A mapped source's own note of where the chat is. It may name a user, so confirming drops it.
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
    """Why something is purged, and on whose word."""

    reason: Reason
    actor: str | None = None
    ticket: str | None = None
    request_id: str | None = None


class Selection(Rewritten):
    """Which subjects of an account a source should find. Users and `created_before` may be combined."""

    chat_ids: tuple[str, ...] | None = None
    file_id: str | None = None
    folder_id: str | None = None
    in_folder: str | None = None
    user: str | None = None
    # Several users. Like `chat_ids`, they are stored apart from the record: see `id_lists`.
    user_digests: tuple[str, ...] | None = None
    created_before: int | None = None
    # `created_before` is only the time of a user's request, so a chat that may have existed then is covered.
    up_to_request: bool | None = None
    everything: bool = False
    with_files: bool = False
    # Never stored. For a `user`: the kinds that a source may look for in an index alone.
    by_index: tuple[Literal["chat", "file"], ...] | None = None

    @property
    def by_user(self) -> bool:
        return self.user is not None or self.user_digests is not None

    def user_filter(self, account: str) -> Callable[[str | None], bool]:
        """Whether what a user made is selected. If no user is named, anybody's is."""
        if self.user_digests is None:
            return lambda user: self.user in (None, user)
        digests = frozenset(self.user_digests)
        return lambda user: user is not None and keys.user_digest(account, user) in digests


class Tally(Rewritten):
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
    # Of a request for users, in hexadecimal: bit n is set if the nth user of its list has a chat or a file.
    matched_users: str | None = None
    last_erased_at: int | None = None
    last_confirmed_at: int | None = None
    # By state, the latest due time of members that are under way; and the earliest of those that wait.
    busy_until: dict[str, int] = {}
    next_retry_at: int | None = None


class Progress(Rewritten):
    """Where the work on a record with members stands."""

    # A request's. It may name a user, so it is dropped once no search needs it.
    selection: Selection | None = None
    id_parts: int = 0
    # How many users the parts name, if they name users and not chats.
    users: int | None = None
    # It takes all of their chats, and an outside store keeps data of users: see `purge/listing/user_data.py`.
    whole_users: bool | None = None
    fingerprint: str | None = None
    phase: Literal["listing", "relisting", "counting"] = "listing"
    relist_after: int | None = None
    # The listing went by an index, and a chat that it found there and hid: see `user_indexes`.
    by_index: bool | None = None
    witness: str | None = None
    # So did the last listing, and this is when the indexes are asked again: see `later_looks`.
    look_again_at: int | None = None
    # The edition of the terms under which its stores were last gone through: see `listing/asking_again.py`.
    edition: int | None = None
    # While it catches up with a later edition: the sources that it has not searched yet.
    new_sources: list[str] | None = None
    # Where the search for confirmed purges that must ask a store again stands.
    asking_at: str | None = None
    cursor: str | None = None
    # Every source was searched, and only the ids that were not found remain to be linked.
    searched: bool = False
    listed: int = 0
    # The error code of a member that this round of listing could not hide.
    missed: str | None = None
    # Some member is not understood, and so is still visible.
    not_understood: bool | None = None
    # How often the listing was begun anew because such a member had changed.
    search: int | None = None
    partial: Tally | None = None
    tally: Tally | None = None


class PurgeRecord(Subject, Cause, Rewritten):
    """The duty to erase a subject. Once confirmed, it is its receipt and its tombstone."""

    version: int = VERSION
    state: State
    waiting_on: WaitingOn | None = None
    # Changes with every write, and every write is conditional on it.
    token: str = ""
    urgent: bool = False
    due_at: int | None = None
    # When the pass that is now waiting first fell due.
    owed_at: int | None = None
    scheduled_at: int | None = None
    grace_ends_at: int | None = None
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
    # See `PassResult`.
    left_to_others: bool | None = None
    # For the daily summaries: it once waited for a hold, and it is in one of them.
    was_held: bool | None = None
    counted: bool | None = None
    # It came back under its tombstone with another `created_at`, and was stored before that too.
    redated: bool | None = None
    progress: Progress | None = None
    # The id behind `user`, only where an outside store needs it. Confirming drops it.
    user_id: str | None = None
    # Of a request or a user: the date that it selects by.
    created_before: int | None = None
    # Of a confirmed request: the copies that remain, as JSON.
    remaining: str | None = None
    # The edition of the terms under which it was confirmed, which says which stores were asked.
    edition: int | None = None
    # When it was last opened again, to ask the stores that had not answered.
    asked_again_at: int | None = None
    # When the rows that its receipt needs were last kept from lapsing, and where that work or its
    # undoing stands: see `erasing/keeping_evidence.py`.
    pinned_at: int | None = None
    pin_cursor: str | None = None
    unpin_cursor: str | None = None
    expires_at: int | None = None

    @property
    def by_user(self) -> bool:
        """Whether it is a request for one user or for several."""
        return self.kind == "request" and bool(self.user or (self.progress and self.progress.users))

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
    """What a receipt's lines were made from, before the copy was tracked or tried again."""

    provider: str
    region: str | None = None
    model: str | None = None
    outcome: CopyOutcome
    error: str | None = None
    tracked_at: int
    settled_at: int | None = None


class Copy(Rewritten):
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
    # Of a chat in a store that files chats under their users: that user's digest.
    for_user: str | None = None
    tracked_at: int
    # On an outcome that replaced an earlier one: the `tracked_at` of the first, and those that differed.
    first_tracked_at: int | None = None
    former: list[FormerOutcome] | None = None
    token: str = ""
    outcome: CopyOutcome = "pending"
    error: str | None = None
    # On a pointer: its connection asked not to be called about it before this.
    retry_at: int | None = None
    # On a pointer: its connector's note of how far it has come.
    resume: str | None = None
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
        """An outcome's copy, to be tried again."""
        return self.but(
            token="", outcome="pending", error=None, settled_at=None, expires_at=None, former=None
        )

    def with_former(self) -> list["Copy"]:
        """It, and the outcomes that it has replaced. A receipt goes on naming what each of them left."""
        return [self, *(self.but(**dict(one), former=None) for one in self.former or ())]

    def replacing(self, before: "Copy | None") -> "Copy":
        """Of outcomes that differ only in their dates, the latest speaks for all."""
        if before is None:
            return self
        former = [
            FormerOutcome.model_validate(dict(one)) for one in before.with_former() if one._sort != self._sort
        ]
        return self.but(first_tracked_at=before.known_since, former=former or None)

    @property
    def _sort(self) -> tuple[str | None, ...]:
        return self.provider, self.region, self.model, self.outcome, self.error


@dataclass(frozen=True)
class Wait:
    """Why a record cannot go further now. Without a reason, it is only a matter of time."""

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
    # Neither this nor `empty`: there is more to do, at once.
    wait: Wait | None = None
    # A folder or account still lists a member, so nothing of its own was touched.
    members_left: bool = False
    # Rows or files stayed, because another chat reaches them too.
    left_to_others: bool = False
    # Another chat of the account has the same id, and still needs what outside stores file under that id.
    id_in_use: Literal["unsure", "alive", "held"] | None = None
