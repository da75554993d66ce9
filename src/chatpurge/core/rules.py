"""The decisions, with no I/O: when a chat expires, what a hold covers, what a pass may claim.

Two invariants carry the product.

- An account's cutoffs never move back, whatever happens to its period or to what that is counted from. So
  "expired" can be decided from one reading of the policy, and is never undone.
- A record becomes `erased` only on a pass that read the stores empty, and `confirmed` only on a later
  pass that found nothing at all.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from chatpurge.core import keys
from chatpurge.core.clock import DAY, HOUR, SECOND
from chatpurge.core.config import Policy
from chatpurge.core.model import (
    ANONYMOUS,
    UNKNOWN_USER,
    AccountPolicy,
    CountedFrom,
    Expiry,
    Hold,
    PassResult,
    PurgeRecord,
    Subject,
    Tally,
    Wait,
    WaitingOn,
)

# How long an old period keeps applying after a change. The margin exceeds clock skew plus commit time, so a
# chat that any reader saw as expired under the old period stays expired.
MARGIN = 60 * SECOND
# Later than any date.
_FOR_EVER = 2**62


class Dates(NamedTuple):
    """What a chat's expiry depends on."""

    created_at: int
    # None if it is unknown. The chat then never counts as idle.
    active_at: int | None
    # A temporary chat's own end.
    ends_at: int | None = None


class Cutoffs(NamedTuple):
    """A chat has expired if one of its dates is at or before the cutoff for that date."""

    created: int
    active: int
    now: int

    def have_passed(self, dates: Dates) -> bool:
        return any(date is not None and date <= limit for date, limit in zip(dates, self, strict=True))

    def cover(self, other: "Cutoffs") -> bool:
        """Whether every chat that the other cutoffs expire has expired by these."""
        return other.created <= self.created and other.active <= self.unwritten and other.now <= self.now

    @property
    def counts_activity(self) -> bool:
        return self.active > -_FOR_EVER

    @property
    def unwritten(self) -> int:
        """The cutoff for what is created and never written to again, such as an account's provider copy."""
        return max(self.created, self.active)


def _periods(account: AccountPolicy, counted_from: CountedFrom) -> Iterator[tuple[int, int]]:
    """The present and former periods that count from this date, each with the time until which it applies."""
    if account.counted_from == counted_from:
        yield account.days, _FOR_EVER
    yield from (account.until if counted_from == "creation" else account.idle_until).items()


def cutoffs(account: AccountPolicy, now: int) -> Cutoffs:
    """Read `now` before reading the policy."""

    def latest(counted_from: CountedFrom) -> int:
        periods = _periods(account, counted_from)
        return max((min(now, until) - days * DAY for days, until in periods), default=-_FOR_EVER)

    return Cutoffs(latest("creation"), latest("last_activity"), now)


def cutoff(account: AccountPolicy, now: int) -> int:
    return cutoffs(account, now).unwritten


def period_ends(account: AccountPolicy, counted_from: CountedFrom, date: int) -> list[Expiry]:
    """The ends of the periods that count from this date, and that run out while they still apply."""
    return [
        Expiry(at=date + days * DAY, by=counted_from, days=days)
        for days, until in _periods(account, counted_from)
        if date + days * DAY <= until
    ]


def end(account: AccountPolicy, dates: Dates) -> Expiry:
    """When a chat expires unless it is written to. One of its dates must count under some rule."""
    ends = [
        *([] if dates.ends_at is None else [Expiry(at=dates.ends_at, by="own_end")]),
        *period_ends(account, "creation", dates.created_at),
        *([] if dates.active_at is None else period_ends(account, "last_activity", dates.active_at)),
    ]
    return min(ends, key=lambda one: one.at)


def expiry(account: AccountPolicy, created_at: int) -> int:
    """When something expires that is never written to after its creation."""
    return end(account, Dates(created_at, created_at)).at


def with_period(
    account: AccountPolicy, days: int, now: int, counted_from: CountedFrom | None = None
) -> AccountPolicy:
    field = "until" if account.counted_from == "creation" else "idle_until"
    former: dict[int, int] = getattr(account, field)
    until = {**former, account.days: max(former.get(account.days, 0), now + MARGIN)}
    return account.but(days=days, counted_from=counted_from or account.counted_from, **{field: until})


def is_held(subject: Subject, holds: Iterable[Hold]) -> bool:
    return any(_covers(hold, subject) for hold in holds)


def _covers(hold: Hold, subject: Subject) -> bool:
    if hold.account != subject.account or subject.kind == "request":
        return False
    if subject.kind == "account":
        return True
    if hold.chat_id is not None:
        return hold.chat_id == subject.own_chat_id
    if hold.user_id is not None:
        return subject.user == keys.user_digest(hold.account, hold.user_id) or has_unknown_user(subject)
    return True


def has_unknown_user(subject: Subject) -> bool:
    """Whether the subject could belong to any user, so that a hold on any user has to keep it."""
    if subject.user is None:
        # A file that was put straight into a folder, or a tracked copy that names no chat.
        return subject.kind in ("file", "copy")
    return subject.user in (UNKNOWN_USER, keys.user_digest(subject.account, ANONYMOUS))


def poll_interval(policy: Policy) -> int:
    return max(SECOND, min(30 * SECOND, policy.cooldown_seconds * SECOND // 5))


def _backoff(reason: WaitingOn, attempts: int, policy: Policy) -> int:
    doubled: int = 2 ** min(attempts, 20)
    if reason in ("hold", "pause"):
        # Releasing a hold or ending a pause makes the record due. This retry is only a fallback in case that
        # write fails.
        return min(policy.second_pass_seconds * SECOND * doubled, DAY)
    return min(poll_interval(policy) * doubled, HOUR)


def waiting(record: PurgeRecord, wait: Wait, now: int, policy: Policy) -> PurgeRecord:
    if wait.reason is None:
        return _due(record, max(now, wait.until or now))
    if wait == Wait("pause") and record.error is not None and record.waiting_on in ("error", "provider"):
        # Nothing is tried during a pause, so a failing purge keeps its error. Resuming makes it due.
        return record.but(due_at=now + _backoff("pause", 0, policy))
    attempts = record.attempts if wait.reason == record.waiting_on else 0
    # Time spent under a hold is not lateness.
    owed_at = record.owed_at if record.waiting_on != "hold" else None
    return record.but(
        waiting_on=wait.reason,
        due_at=max(now + _backoff(wait.reason, attempts, policy), wait.until or 0),
        owed_at=owed_at or record.due_at or now,
        attempts=attempts + 1,
        error=wait.error,
        error_store=wait.store,
    )


def _due(record: PurgeRecord, at: int | None) -> PurgeRecord:
    return record.but(
        due_at=at, waiting_on=None, owed_at=None, attempts=0, error=None, error_store=None, retried_at=None
    )


def despite_provider(record: PurgeRecord, started: int, now: int, *, more: bool) -> PurgeRecord:
    """Bring the due time forward, so that one failing connection delays neither the other connections nor the
    confirming pass.

    `more` says that another connection still has work to do.
    """
    if more:
        # This try was not the failing connection's, so it does not lengthen the backoff.
        return record.but(due_at=now, attempts=max(1, record.attempts - 1))
    if record.due_at and record.confirm_after and started < record.confirm_after < record.due_at:
        return record.but(due_at=record.confirm_after)
    return record


def with_lateness(
    before: PurgeRecord, after: PurgeRecord, now: int, policy: Policy, *, moved: bool, behind: str | None
) -> PurgeRecord:
    """Keep track of how late a purge is when its steps report no obstacle and yet make no progress.

    Such a step does not reset `owed_at`. Once the purge is more than `overdue_seconds` late, it is marked as
    waiting on an error or a provider, so that operators can find it. `moved` says that a connection made
    progress, and `behind` names a connection that ran out of time.
    """
    if after.waiting_on is not None or after.due_at is None:
        return after
    if moved or _has_moved(before, after) or _is_on_schedule(after):
        return after.but(owed_at=None)
    owed_at = None if before.waiting_on == "hold" else before.owed_at
    due_at = after.due_at
    if not _is_further_in_members(before, after):
        if owed_at is not None and behind is None:
            due_at = max(due_at, now + poll_interval(policy))
        owed_at = owed_at or before.due_at
    after = after.but(owed_at=owed_at, due_at=due_at)
    if owed_at is None or now - owed_at < policy.overdue_seconds * SECOND:
        return after
    if behind is not None:
        return after.but(waiting_on="provider", error="OutOfTime", error_store=behind)
    return after.but(waiting_on="error", error="NoProgress", error_store=after.source)


def _has_moved(before: PurgeRecord, after: PurgeRecord) -> bool:
    erased_more = (after.rows, after.objects, after.uploads) != (before.rows, before.objects, before.uploads)
    return erased_more or (before.state, after.state) == ("hidden", "erased")


def _is_on_schedule(record: PurgeRecord) -> bool:
    """Whether the record only waits for its cooldown, its next pass or its members.

    A member that is late is reported through its own record.
    """
    if record.due_at in (record.erase_after, record.confirm_after):
        return True
    progress = record.progress
    if progress is None or progress.phase != "counting" or progress.cursor is not None:
        return False
    return progress.tally is not None and bool(progress.tally.busy_until)


def _is_further_in_members(before: PurgeRecord, after: PurgeRecord) -> bool:
    """Whether a parent got further in listing or counting its members.

    Such a step does not make the parent late. It does not clear earlier lateness either, because a listing
    can restart for ever.
    """
    if before.progress is None or after.progress is None:
        return False
    was, progress = before.progress, after.progress
    next_phase = progress.phase not in (was.phase, "listing")
    return next_phase or progress.searched or progress.cursor not in (None, was.cursor)


def pass_began(record: PurgeRecord, now: int) -> int:
    """The earliest instant of the pass that a step at `now` belongs to. A pass can take many steps."""
    confirming = record.confirm_after is not None and now >= record.confirm_after
    return (confirming and record.confirm_after) or record.erase_after


def unerased(record: PurgeRecord) -> PurgeRecord:
    """Withdraw the claim that nothing is left."""
    return record.but(state="hidden", erased_at=None, confirm_after=None, confirmed_at=None, expires_at=None)


def rehidden(record: PurgeRecord, now: int, policy: Policy) -> PurgeRecord:
    """The record for data that was written again after its purge. That data gets a new cooldown."""
    erase_after = now + policy.cooldown_seconds * SECOND
    return _due(unerased(record), erase_after).but(erase_after=erase_after)


def reopened(record: PurgeRecord, now: int) -> PurgeRecord:
    """The record after a provider copy was tracked late. Our own stores still count as erased."""
    if record.state == "hidden":
        return record
    # A record that is already waiting or due keeps its place in the count of overdue work.
    return record.but(
        state="erased", due_at=min(now, record.due_at or now), confirmed_at=None, expires_at=None
    )


def confirmed(record: PurgeRecord, now: int, keep_until: int) -> PurgeRecord:
    return _due(record, None).but(
        state="confirmed",
        confirmed_at=now,
        locator=None,
        user_id=None,
        expires_at=None if record.kind == "account" else keep_until // SECOND,
    )


def after_pass(
    record: PurgeRecord,
    result: PassResult,
    others: Wait | None,
    *,
    started: int,
    now: int,
    keep_until: int,
    policy: Policy,
) -> PurgeRecord:
    """The record after a pass over its own stores. `others` is what its copies or members still wait for."""
    record = record.but(
        rows=record.rows + result.rows,
        objects=record.objects + result.objects,
        uploads=record.uploads + result.uploads,
    )
    if not result.empty:
        return waiting(unerased(record) if result.found else record, result.wait or Wait(None), now, policy)
    record = record.but(left_to_others=result.left_to_others or record.left_to_others or None)
    confirm_after = record.confirm_after
    if confirm_after is None or result.found:
        confirm_after = now + policy.second_pass_seconds * SECOND
        record = record.but(state="erased", erased_at=now, confirm_after=confirm_after)
    if others is not None and others.reason is not None:
        return waiting(record, others, now, policy)
    if others is not None:
        return waiting(record, Wait(None, others.until), now, policy)
    if started < confirm_after:
        return _due(record, confirm_after)
    return confirmed(record, now, keep_until)


def members_wait(tally: Tally, now: int, policy: Policy) -> Wait | None:
    """What a parent waits for, or None once every member is confirmed."""
    # Counting members costs reads, so a parent waits one more millisecond for each member that it has.
    soonest = now + poll_interval(policy) + tally.total
    if tally.outcomes.get("not_understood"):
        return Wait("error", soonest, error="NotUnderstood", store="hiding")
    if tally.busy_until:
        return Wait(None, max(soonest, tally.busy_until.get("hidden") or max(tally.busy_until.values())))
    reason = worst_wait(tally)
    return None if reason is None else Wait(reason, max(soonest, tally.next_retry_at or 0), store="members")


def worst_wait(tally: Tally) -> WaitingOn | None:
    order: tuple[WaitingOn, ...] = ("error", "provider", "pause", "hold")
    return next((reason for reason in order if tally.waiting.get(reason)), None)
