"""Lanes: starting a workflow execution for each that has work, and one turn of such an execution."""

import math
import threading
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from pydantic import BaseModel

from chatpurge.aws.parallel import each, overlapping
from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys, rules
from chatpurge.core.clock import Deadline
from chatpurge.core.keys import Key
from chatpurge.deployment.context import Pipeline
from chatpurge.ledger import lane_use, leases, records
from chatpurge.purge.erasing.batch import erase_batch

# An execution waits only for work that is due within this time. During a longer Wait state, it would miss new
# work that is due sooner.
HORIZON = 60 * clock.SECOND
TURN_SECONDS = 60
# The eraser's timeout and a little more, so that a lease outlasts the worker that holds it.
_LEASE_SECONDS = 330
# Far below the 25,000 history events at which an execution fails.
_MAX_TURNS = 500
# The longest time for which the scheduled dispatch skips quiet lanes. A copy that is tracked late makes its
# record due at once, and may wait this long in such a lane.
_LONGEST_QUIET_SECONDS = 15 * 60
_MAX_BATCH = 100
# A batch spends about half of its time waiting between steps that must run in order, so several batches
# overlap.
_BATCHES_AT_ONCE = 3


class Turn(BaseModel):
    """The state of an execution. It holds no id of any customer."""

    lane: str
    lease: str
    wait_seconds: int = 0
    turn: int = 0
    more: bool = True


def _seconds_to_wait(stores: Stores, due_at: int | None) -> int | None:
    now = clock.now()
    if due_at is None or due_at > now + HORIZON:
        return None
    if due_at <= now:
        return 0
    # A little longer than need be, so that a trickle of deletions is erased in batches.
    return math.ceil(max(due_at - now, rules.poll_interval(stores.config)) / clock.SECOND)


def dispatch(stores: Stores, workflow_arn: str, *, scheduled: bool = False) -> int:
    """Start an execution for each lane that has work due soon and no live lease. Returns how many.

    A scheduled call skips the lanes after the first four while they are marked as quiet, so that many idle
    lanes cost little. Any other caller has just made work due. Such a call clears the quiet mark and never
    sets it, because the index may not show the new work yet.
    """
    use, now = lane_use.include(stores, stores.config.lanes), clock.now()
    if not scheduled and now < use.quiet_until:
        lane_use.note_quiet(stores, use, now)
    started, due_at = _start_each(stores, workflow_arn, keys.lanes())
    is_quiet = now < use.quiet_until and min(due_at, default=math.inf) > now + HORIZON
    if use.most == keys.FIRST_LANES or (scheduled and is_quiet):
        return started
    later, busy = keys.lanes(use.most, keys.FIRST_LANES), leases.live(stores)
    more, later_due_at = _start_each(stores, workflow_arn, [lane for lane in later if lane not in busy])
    # A record that is written from now on is not due before its cooldown ends, so the lanes can be skipped
    # for that long.
    config = stores.config
    quiet_for = min(config.cooldown_seconds, config.overdue_seconds, _LONGEST_QUIET_SECONDS) * clock.SECOND
    soonest = min([now + quiet_for, *due_at, *later_due_at]) if busy.isdisjoint(keys.lanes(use.most)) else now
    if scheduled and max(soonest - HORIZON, use.quiet_until) > now:
        lane_use.note_quiet(stores, use, soonest - HORIZON)
    return started + more


def _start_each(stores: Stores, workflow_arn: str, names: Sequence[str]) -> tuple[int, list[int]]:
    """Returns how many executions were started, and the first due time of each lane that has a record."""

    def start(lane: str) -> tuple[bool, int | None]:
        due_at = records.next_due(stores, lane)
        wait = _seconds_to_wait(stores, due_at)
        turn = Turn(lane=lane, lease=uuid.uuid4().hex, wait_seconds=wait or 0)
        if wait is None or not leases.acquire(stores, lane, turn.lease, wait + _LEASE_SECONDS):
            return False, due_at
        try:
            stores.clients["stepfunctions"].start_execution(
                stateMachineArn=workflow_arn, name=f"{lane}-{turn.lease}", input=turn.model_dump_json()
            )
        except Exception:
            leases.release(stores, lane, turn.lease)
            raise
        return True, due_at

    found = each(start, names, stores.threads)
    return sum(started for started, _ in found), [due_at for _, due_at in found if due_at is not None]


def look_for_strays(stores: Stores) -> None:
    """Check a few of the lanes that are not known to be in use: different ones each minute, all in an hour.

    A backend may write to such a lane if it read a higher `lanes` setting that no dispatch ever saw, as after
    a failed deploy.
    """
    minute = clock.now() // (60 * clock.SECOND) % (keys.MOST_LANES // keys.FIRST_LANES)
    end, known = (minute + 1) * keys.FIRST_LANES, lane_use.count(stores)

    def in_use(names: Sequence[str]) -> list[int]:
        due = each(lambda lane: records.next_due(stores, lane), names, stores.threads)
        return [keys.number_of_lane(lane) for lane, at in zip(names, due, strict=True) if at is not None]

    if found := in_use(keys.lanes(end, max(end - keys.FIRST_LANES, known))):
        lane_use.include(stores, 1 + max(found + in_use(keys.lanes(keys.MOST_LANES, end))))


def drain(pipeline: Pipeline, lane: str, deadline: Deadline) -> Counter[str]:
    """Work through what is due in a lane, until nothing more moves or the time is up."""
    config = pipeline.config
    if config.lanes > keys.FIRST_LANES:
        # Readers must know of the added lanes before this worker writes audit rows or summaries to their
        # shards.
        lane_use.include(pipeline.stores, config.lanes)
    sharing = max(keys.FIRST_LANES, config.lanes, keys.number_of_lane(lane) + 1)
    # Under a tight write cap, a smaller batch still ends within the eraser's timeout.
    in_hand = max(5, config.purge_write_units // (5 * sharing))
    size = min(_MAX_BATCH, in_hand)
    # An attached app needs its table's capacity, so only one batch at a time calls it.
    most = 1 if pipeline.settings.sources else min(_BATCHES_AT_ONCE, pipeline.stores.threads)
    erase = partial(erase_batch, pipeline, deadline=deadline, alone=threading.Lock())

    def batches() -> Iterator[list[Key]]:
        for batch in records.due(pipeline.stores, lane, clock.now(), size):
            yield batch
            if deadline.passed:
                return

    done: Counter[str] = Counter()
    while True:
        moved = sum(overlapping(erase, batches(), min(most, in_hand // size)), Counter[str]())
        done += moved
        if deadline.passed or not moved["steps"]:
            return done


def run_turn(pipeline: Pipeline, turn: Turn) -> tuple[Turn, Counter[str]]:
    stores = pipeline.stores
    if not leases.acquire(stores, turn.lane, turn.lease, _LEASE_SECONDS):
        return turn.model_copy(update={"more": False}), Counter()
    done = drain(pipeline, turn.lane, Deadline(TURN_SECONDS))
    wait = _seconds_to_wait(stores, records.next_due(stores, turn.lane))
    if wait == 0 and not done["steps"]:
        # The index is behind, or the ledger refuses writes. Neither is helped by spinning.
        wait = rules.poll_interval(stores.config) // clock.SECOND
    more = wait is not None and turn.turn < _MAX_TURNS
    more = more and leases.acquire(stores, turn.lane, turn.lease, (wait or 0) + _LEASE_SECONDS)
    if not more:
        leases.release(stores, turn.lane, turn.lease)
    return turn.model_copy(update={"more": more, "wait_seconds": wait or 0, "turn": turn.turn + 1}), done
