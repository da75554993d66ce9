"""Under a high write cap, one eraser works on several batches at once. These tests use real threads."""

import math
import threading

import pytest

from chatpurge.aws.parallel import overlapping
from chatpurge.aws.stores import Stores
from chatpurge.core import keys
from chatpurge.core.clock import Deadline
from chatpurge.deployment.context import Pipeline
from chatpurge.ledger import holds, summaries
from chatpurge.purge.erasing import lanes
from chatpurge.purge.erasing.batch import erase_batch
from tests.races.scene import full_chat, hold, naming, record, to_first_pass, track

# Only a broken test waits for this long.
PATIENCE = 60
BATCH = 5


@pytest.fixture
def busy(make_world, monkeypatch):
    """Five batches are due in one lane."""
    monkeypatch.setattr(lanes, "_MAX_BATCH", BATCH)
    world = make_world(purge_write_units=40_000)
    full_chat(world, "living")
    world.staying, world.lane = world.content(), "requested-0"
    names = (f"c{n}" for n in range(1000))
    ours = (one for one in names if keys.lane(keys.record("acme", "chat", one), requested=True) == world.lane)
    world.doomed = [next(ours) for _ in range(5 * BATCH)]
    for chat_id in world.doomed:
        full_chat(world, chat_id).delete()
        world.advance(milliseconds=1)
    to_first_pass(world)
    return world


def drain(world, deadline=None):
    pipeline = Pipeline(Stores(world.config, world.stores.clients, threads=4), world.settings)
    return lanes.drain(pipeline, world.lane, deadline or Deadline(math.inf))


def meeting_after_the_holds(monkeypatch, action=None):
    """The first three batches go on only when all of them have read the holds."""
    barrier, seats, read = threading.Barrier(3, action, PATIENCE), threading.Semaphore(3), holds.of_accounts

    def of_accounts(*arguments):
        found = read(*arguments)
        if seats.acquire(blocking=False):
            barrier.wait()
        return found

    monkeypatch.setattr(holds, "of_accounts", of_accounts)


def states(world):
    return [record(world, "chat", chat_id)["state"] for chat_id in world.doomed]


def test_overlapping_batches_erase_and_count_each_chat_once(busy, monkeypatch):
    meeting_after_the_holds(monkeypatch)
    assert drain(busy) == {"steps": 25, "Erased": 25}
    assert busy.content() == busy.staying
    busy.advance(seconds=busy.config.second_pass_seconds)
    assert drain(busy) == {"steps": 25, "Confirmed": 25}
    days = summaries.read(busy.stores, "acme", 0, 99_999)
    assert summaries.total(one for day in days for one in day.totals.values()).count == 25


def test_a_hold_placed_while_batches_overlap_stops_every_later_one(busy, monkeypatch):
    later = busy.doomed[3 * BATCH :]
    held = {place: value for place, value in busy.content().items() if owner(place) in later}
    meeting_after_the_holds(monkeypatch, lambda: hold(busy))
    drain(busy)
    assert states(busy) == ["erased"] * 3 * BATCH + ["hidden"] * 2 * BATCH
    assert busy.content() == busy.staying | held


def owner(place):
    first, second = place
    return first.split("/")[3] if "/" in first else (first if first[0] == "C" else second).split("#")[-1]


def test_no_batch_starts_after_the_deadline_and_those_under_way_are_saved(busy, monkeypatch):
    deadline = Deadline(math.inf)
    meeting_after_the_holds(monkeypatch, lambda: setattr(deadline, "at", -math.inf))
    assert drain(busy, deadline)["Erased"] == 3 * BATCH
    assert states(busy) == ["erased"] * 3 * BATCH + ["hidden"] * 2 * BATCH


def test_a_batch_is_alone_at_the_providers_and_at_the_summaries(world, account):
    full_chat(world).delete()
    track(world, "copy", chat_id="c1")
    inside, seen = [], []

    class Alone:
        def __enter__(self):
            inside.append(True)

        def __exit__(self, *_):
            inside.pop()

    world.provider.after_delete = lambda: seen.append(("provider", any(inside)))
    with world.hook("*", lambda _: seen.append(("summary", any(inside))), when=naming("SUMMARY")):
        for wait in (world.config.cooldown_seconds, world.config.second_pass_seconds):
            world.advance(seconds=wait)
            erase_batch(world.pipeline, [keys.record("acme", "chat", "c1")], Deadline(60), Alone())
    assert set(seen) == {("provider", True), ("summary", True)}


def test_a_failure_among_overlapping_calls_is_raised():
    with pytest.raises(ZeroDivisionError):
        list(overlapping(lambda number: 1 / number, [2, 1, 0], 2))
