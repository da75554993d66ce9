"""Dispatch, leases and turns. The test plays Step Functions: wait, take a turn, loop if there is more."""

import re

import pytest

from chatpurge.purge.erasing import lanes
from tests.guarantees.ways import standing
from tests.library.kit import DENIED, full_chat, record
from tests.world import Crash

WORKFLOW = "arn:aws:states:us-east-1:123456789012:stateMachine:erase"


def dispatch(world, **options):
    # As the dispatcher's handler does.
    world.pipeline.terms.refresh()
    started = []

    def start(params):
        assert re.fullmatch(r"[A-Za-z0-9_-]{1,80}", params["name"])
        started.append(lanes.Turn.model_validate_json(params["input"]))
        return {}

    with world.hook("StartExecution", start):
        assert lanes.dispatch(world.stores, WORKFLOW, **options) == len(started)
    return started


def execute(world, turn):
    while turn.more:
        world.advance(seconds=turn.wait_seconds)
        turn, _ = lanes.run_turn(world.pipeline, turn)
    return turn


def leases(world):
    return {sk: row["holder"] for (pk, sk), row in world.rows("ledger").items() if pk == "LEASE"}


@pytest.fixture
def due(world):
    """The lane of a chat whose cooldown has just ended."""
    full_chat(world.account()).delete()
    world.advance(minutes=15)
    return record(world, "c1")["lane"]


def test_guarantee_6_an_execution_starts_only_for_work_due_within_a_minute_and_waits_for_it(world):
    assert dispatch(world) == []
    full_chat(world.account()).delete()
    world.advance(seconds=839)
    assert dispatch(world) == []
    world.advance(seconds=1)
    [turn] = dispatch(world)
    assert (turn.lane, turn.wait_seconds) == (record(world, "c1")["lane"], 60)

    assert execute(world, turn).turn == 1
    assert (world.content(), leases(world)) == ({}, {})
    world.advance(hours=1)
    execute(world, *dispatch(world))
    assert standing(world, chat_id="c1") == ("confirmed", None)
    assert dispatch(world) == []


def test_guarantee_6_a_busy_lane_gets_one_execution_however_many_chats_it_has(world):
    for number in range(12):
        world.account().create_chat(user="u1", chat_id=f"c{number}").delete()
    world.advance(minutes=15)
    busy = {row["lane"] for row in world.rows("ledger").values() if row.get("kind") == "chat"}
    assert len(busy) > 1
    started = dispatch(world)
    assert sorted(turn.lane for turn in started) == sorted(busy)
    assert dispatch(world) == []
    for turn in started:
        execute(world, turn)
    assert world.content() == {}


def test_guarantee_6_the_lease_of_a_dead_worker_lapses_and_the_work_goes_on(world, due):
    def die(_):
        raise Crash

    with world.hook("DeleteObjects", die, after=True), pytest.raises(Crash):
        execute(world, *dispatch(world))
    world.advance(seconds=329)
    assert dispatch(world) == []
    world.advance(seconds=1)
    execute(world, *dispatch(world))
    assert world.content() == {}


def test_guarantee_6_a_stalled_execution_leaves_the_lane_to_its_successor(world, due):
    [stalled] = dispatch(world)
    world.advance(minutes=6)
    [successor] = dispatch(world)
    before = world.content()
    execute(world, stalled)
    assert (world.content(), leases(world)) == (before, {due: successor.lease})


def test_guarantee_6_an_execution_that_fails_to_start_holds_no_lease(world, due):
    with world.hook("StartExecution", lambda _: DENIED), pytest.raises(Exception, match="AccessDenied"):
        lanes.dispatch(world.stores, WORKFLOW)
    assert [turn.lane for turn in dispatch(world)] == [due]


def test_guarantee_6_an_execution_stays_for_work_that_falls_due_soon(make_world):
    world = make_world(lanes=1)
    for chat_id in ("c1", "c2"):
        world.account().create_chat(user="u1", chat_id=chat_id).delete()
        world.advance(seconds=45)
    world.advance(seconds=810)
    following, done = lanes.run_turn(world.pipeline, *dispatch(world))
    assert (done["Erased"], following.more, following.wait_seconds) == (1, True, 45)
    execute(world, following)
    assert world.content() == {}


def test_guarantee_6_an_execution_ends_before_its_history_fills_and_another_goes_on(world, due):
    [turn] = dispatch(world)
    with world.hook("DeleteObjects", lambda _: DENIED):
        last, _ = lanes.run_turn(world.pipeline, turn.model_copy(update={"turn": 500}))
    assert (last.more, leases(world)) == (False, {})
    execute(world, *dispatch(world))
    assert world.content() == {}


def test_guarantee_6_a_lane_whose_ledger_refuses_writes_waits_and_does_not_spin(world, due):
    [turn] = dispatch(world)
    on_records = lambda params: "PURGE#" in str(params)  # noqa: E731
    with (
        world.hook("TransactWriteItems", lambda _: DENIED),
        world.hook("PutItem", lambda _: DENIED, when=on_records),
    ):
        following, _ = lanes.run_turn(world.pipeline, turn)
    assert (following.more, following.wait_seconds) == (True, 30)
    execute(world, following)
    assert standing(world, chat_id="c1") == ("erased", None)
