"""A Langfuse project, whose traces carry a chat's id as their session's.

Langfuse deletes whole traces, by id and in the background, and its cloud allows few such calls a day. One
danger is to delete a trace that another owner still needs, so every observation of a trace is checked before
it goes. The other is to call gone what is not. So only a later read makes a trace `deleted`, and a subject
that is older than what the project's plan shows is `undeletable`, whatever that read finds.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from pydantic import BaseModel

from chatpurge.aws.parallel import chunks
from chatpurge.connectors.access import Access
from chatpurge.connectors.breaker import Breaker, Fault
from chatpurge.connectors.channel import Channel
from chatpurge.connectors.connections import LangfuseConnection
from chatpurge.connectors.langfuse_api import LangfuseApi, Period
from chatpurge.connectors.langfuse_traces import Trace, TraceNames
from chatpurge.connectors.owners import Owners
from chatpurge.connectors.protocol import HELD, OUT_OF_REACH, SHARED, Kept, Subject, SubjectKind
from chatpurge.core import clock
from chatpurge.core.copies import Attempt

# The most that Langfuse advises.
TRACES_A_DELETE = 50
# Reads are limited too, to as few as 30 a minute. The rest is left for a later try.
TRACES_A_TRY = 500
# Langfuse usually needs 15 minutes. Until this has passed, no second call is spent on a subject.
ASK_AGAIN_AFTER = clock.HOUR
# Langfuse's SDK drops a longer id, so the app has stored such a chat under another, or under none.
_LONGEST_ID = 200
# Langfuse answers 422 when its database gives up on a query. The others are ours or a proxy's.
_TOO_SLOW = ("Http422", "Timeout", "Http504", "Http524")
_FIRST_SLICE_DAYS = 64
# Langfuse did not exist yet, so one last slice covers whatever is dated earlier.
_OLDEST_SLICE = clock.to_instant(datetime(2023, 1, 1, tzinfo=UTC))


class _State(BaseModel):
    """How far the work on a subject has come.

    A search covers all time at once. If that is too slow for the server, it goes back in slices of time.
    """

    # When its traces were last sent to be deleted, or 0 if some were found and none is awaited.
    asked_at: int | None = None
    slice_days: int | None = None
    # Everything from this time on has been dealt with.
    done_from: int | None = None
    # Why something stays in the slices that are done.
    stays: str | None = None

    @classmethod
    def of(cls, subject: Subject) -> "_State":
        text = subject.state or "{}"
        # Open purges of the last release hold the bare time.
        return cls(asked_at=int(text)) if text.isdigit() else cls.model_validate_json(text)

    @property
    def is_awaited(self) -> bool:
        return clock.now() < (self.asked_at or 0) + ASK_AGAIN_AFTER

    def period(self, now: int) -> Period:
        if self.slice_days is None:
            return Period()
        since = (self.done_from or now) - self.slice_days * clock.DAY
        return Period(since if since > _OLDEST_SLICE else None, self.done_from)

    def pending(self, error: str | None, retry_after_seconds: float | None = None) -> Attempt:
        return Attempt("pending", error, retry_after_seconds, self.model_dump_json(exclude_none=True))


@dataclass
class _Found:
    traces: set[str] = field(default_factory=set)
    # Why something else stays that is the subject's, or may be.
    stays: str | None = None
    complete: bool = True

    def spare(self, trace_id: str, reason: str) -> None:
        self.traces.remove(trace_id)
        self.stays = _graver(self.stays, reason)


def _graver(*reasons: str | None) -> str | None:
    """The most serious reason why traces stay: an error, then a hold, then another owner."""
    return max(reasons, key=lambda one: {None: 0, SHARED: 1, HELD: 2}.get(one, 3))


class Langfuse:
    def __init__(self, connection: LangfuseConnection, access: Access) -> None:
        self._connection = connection
        self._names = TraceNames(connection)
        self.matching_kinds: set[SubjectKind] = set()
        self._breaker = Breaker()
        self._api = LangfuseApi(connection, Channel(connection, access, self._breaker, timeout_seconds=10))

    @property
    def kinds(self) -> frozenset[SubjectKind]:
        return frozenset[SubjectKind]({"chat", "account"}).union(("user",) if self._connection.user else ())

    @property
    def keeps(self) -> tuple[Kept, ...]:
        what = "Dataset items and exports made from the traces, and Langfuse's own backups"
        return (Kept(after=tuple(sorted(self.kinds)), what=what, bound="unknown"),)

    def erase(self, subjects: Sequence[Subject], deadline: float, owners: Owners) -> list[Attempt | None]:
        answers = {one: answer for one in subjects if (answer := self._without_asking(one))}
        states = {one: _State.of(one) for one in subjects if one not in answers}
        if states:
            with self._breaker.guard(deadline):
                self._api.check_project(deadline)
        now, moved = clock.now(), set[Subject]()
        while waiting := [one for one in states if one not in answers]:
            period = states[waiting[0]].period(now)
            alike = {one: states[one] for one in waiting if states[one].period(now) == period}
            try:
                answers |= self._erase_period(alike, period, owners, deadline)
                moved.update(alike)
            except Fault as fault:
                is_out_of_time = clock.seconds_until(deadline) <= 0
                for one, state in alike.items():
                    answers[one] = (
                        state.pending(None) if is_out_of_time and one in moved else _failed(state, fault)
                    )
        return [answers[one] for one in subjects]

    def remaining(self, subjects: Sequence[Subject], deadline: float, owners: Owners) -> list[int | None]:
        for one in subjects:
            if (answer := self._without_asking(one)) and answer.error:
                raise Fault(answer.error)
        self._api.check_project(deadline)
        wanted = [one for one in subjects if not self._without_asking(one)]
        found = self._find(wanted, Period(), owners, deadline, is_dry_run=True)
        for its in found.values():
            if its.stays and its.stays not in (SHARED, HELD):
                raise Fault(its.stays)
        return [len(found[one].traces) if one in found else 0 for one in subjects]

    def _without_asking(self, subject: Subject) -> Attempt | None:
        if self._connection.account not in (None, subject.account):
            return Attempt("not_found")
        if subject.kind == "user" and (subject.user_id is None or subject.created_before is None):
            return Attempt("undeletable", "UnknownUser")
        if subject.kind != "account" and len(self._names.of(subject)) > _LONGEST_ID:
            return Attempt("undeletable", "UnusableId")
        return None

    def _erase_period(
        self, states: dict[Subject, _State], period: Period, owners: Owners, deadline: float
    ) -> dict[Subject, Attempt]:
        """Search one period, and delete the traces found.

        A subject gets no answer if this period is done and an earlier one is next.
        """
        with self._breaker.guard(deadline):
            found = self._find(list(states), period, owners, deadline, is_dry_run=False)
        answers, due = {}, {}
        for one, its in found.items():
            state = states[one]
            if its.traces and not state.is_awaited:
                due[one] = its.traces
            elif its.traces or not its.complete:
                answers[one] = state.pending("StillRunning")
            else:
                state.stays, state.done_from = _graver(state.stays, its.stays), period.since
                state.asked_at = None if state.asked_at is None else 0
                if period.since is None:
                    answers[one] = self._outcome(one, state)
        return answers | self._delete(due, states, deadline)

    def _outcome(self, subject: Subject, state: _State) -> Attempt:
        """The subject's outcome, once all time has been searched and nothing is left that may be deleted."""
        if state.stays not in (None, SHARED):
            return state.model_copy(update={"stays": None}).pending(state.stays)
        if not self._is_wholly_visible(subject):
            return Attempt("undeletable", OUT_OF_REACH)
        if state.stays:
            return Attempt("undeletable", SHARED)
        return Attempt("not_found" if state.asked_at is None else "deleted")

    def _is_wholly_visible(self, subject: Subject) -> bool:
        """Whether all of the subject's traces are recent enough for the project's plan to show them.

        Langfuse keeps older traces but hides them. A user's or an account's traces can have any age.
        """
        days = self._connection.visible_days
        if days == "all":
            return True
        if subject.kind != "chat" or subject.created_at is None:
            return False
        return clock.to_instant(subject.created_at) > clock.now() - days * clock.DAY

    def _find(
        self,
        subjects: Sequence[Subject],
        period: Period,
        owners: Owners,
        deadline: float,
        *,
        is_dry_run: bool,
    ) -> dict[Subject, _Found]:
        """A bounded number of traces, each of which may go with its subject."""
        most = sys.maxsize if is_dry_run else TRACES_A_TRY
        found = {one: _Found() for one in subjects}
        old: dict[str, Trace] = {}
        for sought, conditions in self._names.searches(subjects):
            for page in self._api.search(conditions, period, deadline):
                old |= {seen.trace_id: [seen] for seen in page.observations if page.is_old}
                for one in sought:
                    own = (seen for seen in page.observations if self._names.may_be_of(one, seen))
                    found[one].traces.update(seen.trace_id for seen in own)
                if page.has_more and sum(len(found[one].traces) for one in sought) >= most:
                    for one in sought:
                        found[one].complete = False
                    break
        for one in sorted(found, key=lambda one: (_State.of(one).is_awaited, len(found[one].traces))):
            if len(found[one].traces) > most:
                found[one] = _Found(set(sorted(found[one].traces)[:most]), complete=False)
            most -= len(found[one].traces)
        traces = old | self._api.whole_traces({id for its in found.values() for id in its.traces}, deadline)
        for one, its in found.items():
            self._spare_unclear(one, its, traces)
            if its.traces:
                self.matching_kinds.add(one.kind)
            if any(self._names.names_user(one, traces[id]) for id in its.traces):
                self.matching_kinds.add("user")
            self._spare_needed(one, its, traces, owners, is_dry_run=is_dry_run)
        return found

    def _spare_unclear(self, subject: Subject, its: _Found, traces: dict[str, Trace]) -> None:
        for id in sorted(its.traces):
            if id not in traces:
                # It went between the two reads, or the second missed it. The next try tells which.
                its.complete = False
                its.traces.remove(id)
            elif self._names.is_anothers(subject, traces[id]):
                its.traces.remove(id)
            elif obstacle := self._names.obstacle(subject, traces[id]):
                its.spare(id, obstacle)

    def _spare_needed(
        self, subject: Subject, its: _Found, traces: dict[str, Trace], owners: Owners, *, is_dry_run: bool
    ) -> None:
        named = {id: self._names.others(subject, traces[id]) for id in its.traces}
        everyone = {one for others in named.values() for one in others}
        sharing = {one for one in everyone if one.kind == subject.kind}
        if sharing and subject.kind == "user" and subject.created_before and not is_dry_run:
            owners.give_up(subject.as_owner(), subject.created_before)
        needs, held = owners.needs(sharing), owners.held({one for one in everyone if one.kind != "account"})
        for id, others in named.items():
            last_seen = max(seen.started_at for seen in traces[id])
            own = [
                needs[one] for one in others & needs.keys() if (needs[one].since or last_seen) <= last_seen
            ]
            if any(not need.waits_for_hold for need in own):
                its.spare(id, SHARED)
            elif own or others & held:
                its.spare(id, HELD)

    def _delete(
        self, due: dict[Subject, set[str]], states: dict[Subject, _State], deadline: float
    ) -> dict[Subject, Attempt]:
        """Ask Langfuse to delete the traces, with several subjects in one call.

        The smallest subjects come first, so that a day's limited calls finish as many as they can.
        """
        ids = list(dict.fromkeys(id for traces in sorted(due.values(), key=len) for id in sorted(traces)))
        sent: set[str] = set()
        fault = Fault("StillRunning")
        try:
            for some in chunks(ids, TRACES_A_DELETE):
                self._api.delete(some, deadline)
                sent.update(some)
        except Fault as failure:
            fault = failure
        answers = {}
        for one, traces in due.items():
            # It counts as found even after a failure: a call whose answer was lost may have been accepted.
            states[one].asked_at = clock.now() if traces <= sent else 0
            reason = Fault("StillRunning") if traces <= sent else fault
            answers[one] = states[one].pending(reason.code, reason.retry_after_seconds)
        return answers


def _failed(state: _State, fault: Fault) -> Attempt:
    if fault.code in _TOO_SLOW:
        state.slice_days = max(1, state.slice_days // 2) if state.slice_days else _FIRST_SLICE_DAYS
    return state.pending(fault.code, fault.retry_after_seconds)
