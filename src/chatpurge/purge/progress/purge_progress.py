"""How far one purge has come. A parent is never further on than its slowest member."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from chatpurge.aws.stores import Stores
from chatpurge.core import keys, rules
from chatpurge.core.errors import NotFound
from chatpurge.core.model import Hold, Kind, PurgeRecord, State, Tally, WaitingOn
from chatpurge.core.paging import pages
from chatpurge.core.receipt import Members
from chatpurge.ledger import accounts, id_lists, members, records
from chatpurge.ledger.members import Member
from chatpurge.purge.progress import earlier_chats

# If a purge has more members than this, the eraser's last count is used, and they are not read again.
COUNTED_AFRESH = 5000
_ORDER: tuple[State, ...] = ("scheduled", "hidden", "erased", "confirmed")


@dataclass(frozen=True)
class PurgeProgress:
    record: PurgeRecord
    state: State
    waiting_on: WaitingOn | None
    tally: Tally | None = None
    # Every member is listed and counted.
    complete: bool = True
    # None if the members were not read.
    members: Sequence[Member] | None = None
    # For a request for users, their chats that were erased before it. None if those are not known.
    earlier: Sequence[PurgeRecord] | None = ()

    @property
    def subjects(self) -> list[PurgeRecord] | None:
        """The records that a request's receipt covers, or None if they are not all known."""
        if self.members is None or self.earlier is None:
            return None
        has_lapsed = any(one.record is None and one.outcome == "purged" for one in self.members)
        # A request that was confirmed before any member's record lapsed has stored what they left.
        if has_lapsed and self.record.remaining is None:
            return None
        return [*(one.record for one in self.members if one.record is not None), *self.earlier]

    @property
    def count(self) -> int:
        return (self.tally.total if self.tally else 0) + len(self.earlier or ())

    @property
    def erased_at(self) -> int | None:
        """When the last of it was erased, if all of it is."""
        parts = (self.record.erased_at, self.tally.last_erased_at if self.tally else None)
        latest = max(filter(None, (*parts, *(one.erased_at for one in self.earlier or ()))), default=None)
        return latest or self.record.hidden_at

    @property
    def summary(self) -> Members | None:
        return None if self.tally is None else Members(**dict(self.tally), complete=self.complete)

    @property
    def has_stopped(self) -> bool:
        """Whether it is confirmed, or can only go on after a release, a resume or a repair."""
        if self.state == "confirmed":
            return True
        if self.tally is None or not self.complete:
            # Listing goes on under a hold or the pause. Only an error stops it.
            return self.record.waiting_on == "error" if self.tally else self.waiting_on is not None
        return self.waiting_on is not None and not self.tally.busy_until

    @property
    def next_due_at(self) -> int | None:
        moving = [m.record for m in self.members or () if m.record is not None and m.waiting_on is None]
        return min((one.due_at for one in (self.record, *moving) if one.due_at is not None), default=None)


def find(stores: Stores, account: str, kind: Kind, subject_id: str | None) -> list[PurgeRecord]:
    """The subject's records, the least advanced first. Mapped sources may hold several chats of one id."""
    if subject_id is not None:
        if known := records.of_subject(stores, account, kind, subject_id):
            return sorted(known, key=lambda one: (_ORDER.index(one.state), one.waiting_on is None))
        raise NotFound.coded("no_purge", kind=kind, id=subject_id, account=account)
    # After a reopening, the last offboarding is that of the generation before.
    present = accounts.read(stores, account).generation
    for generation in range(present, max(present - 2, -1), -1):
        if record := records.read(stores, keys.record(account, "account", str(generation))):
            return [record]
    raise NotFound.coded("not_offboarded", account=account)


def of(stores: Stores, record: PurgeRecord, holds: Sequence[Hold]) -> PurgeProgress:
    own = _with_members(stores, record, holds)
    if not record.by_user:
        return own
    listed = [one.record.key for one in own.members or () if one.record is not None]
    earlier = earlier_chats.of_request(stores, record, set(listed))
    unfinished = [one for one in earlier or () if one.state != "confirmed"]
    waits = (members.waiting_on(one, holds) for one in unfinished)
    return replace(
        own,
        earlier=earlier,
        state=min([own.state, *(one.state for one in unfinished)], key=_ORDER.index),
        waiting_on=own.waiting_on or next(filter(None, waits), None),
    )


def _with_members(stores: Stores, record: PurgeRecord, holds: Sequence[Hold]) -> PurgeProgress:
    waiting_on = members.waiting_on(record, holds)
    progress = record.progress
    if progress is None or record.state == "scheduled":
        return PurgeProgress(record, record.state, waiting_on)
    listed = progress.phase == "counting"
    tally = progress.tally or Tally(total=progress.listed, states={"hidden": progress.listed})
    counted = listed and progress.tally is not None
    last_count = PurgeProgress(record, record.state, rules.worst_wait(tally) or waiting_on, tally, counted)
    if size(record) > COUNTED_AFRESH:
        return last_count

    seen = [one for page in pages(lambda at: members.page(stores, record, at, holds)) for one in page.items]
    tally = members.count(record, seen)
    # A request erases nothing itself. So after its last search, only its members decide its state.
    only_members = record.kind == "request" and listed
    states = [member.state for member in seen] + ([] if only_members else [record.state])
    if record.by_user and seen and record.state != "confirmed":
        # Before each of `erased` and `confirmed`, it has to list again: see `purge/listing/later_rounds.py`.
        states.append("erased" if progress.listed_again else record.state)
    state: State = min(states, key=_ORDER.index, default="confirmed") if listed else "hidden"
    if state == "confirmed" and record.kind != "request":
        # A finished folder's or account's links lapse in time, and then only its own count is true.
        return last_count
    waiting_on = rules.worst_wait(tally) or (None if only_members else waiting_on)
    return PurgeProgress(record, state, waiting_on, tally, listed, seen)


def size(record: PurgeRecord) -> int:
    """About how many members it has, without reading them."""
    progress = record.progress
    if progress is None:
        return 0
    counted = progress.tally.total if progress.tally else 0
    return max(progress.listed, counted, (progress.id_parts - 1) * id_lists.IDS_PER_PART)
