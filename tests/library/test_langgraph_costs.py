"""Listing a thread's checkpoints takes few calls, and what was pruned is not read again."""

import pytest
from langgraph.checkpoint.base import empty_checkpoint

from chatpurge.frameworks.langgraph import Checkpointer
from chatpurge.store.state import State
from tests.races.scene import meanwhile

THREAD = {"configurable": {"thread_id": "c1", "checkpoint_ns": ""}}


@pytest.fixture
def saver(world):
    saver = Checkpointer(world.account(), "u1")
    for number in range(70):
        saver.put(THREAD, empty_checkpoint() | {"id": f"{number:03d}"}, {"step": number}, {})
    return saver


def state_keys(world):
    return [key for key in world.rows() if key[1].startswith("STATE#")]


def test_a_listing_shares_its_checks_of_the_chat(world, saver):
    with world.hook("*", lambda _: None) as calls:
        assert [one.metadata["step"] for one in saver.list(THREAD)] == [*range(70)][::-1]
    assert calls.calls == 8


def test_a_slow_listing_stops_once_the_chat_is_deleted(world, saver):
    listing = saver.list(THREAD)
    next(listing), next(listing)
    saver.delete_thread("c1")
    world.advance(seconds=2)
    assert list(listing) == []


def test_pruned_checkpoints_leave_no_row_after_the_cooldown(world, saver):
    saver.prune(["c1"])
    assert len(state_keys(world)) == 70
    world.settle()
    assert [world.rows()[key]["ids"] for key in state_keys(world)] == [["069"]]
    assert [one.metadata["step"] for one in saver.list(THREAD)] == [69]


def test_a_key_that_is_used_again_while_its_empty_row_is_erased_keeps_its_value(world):
    world.account().create_chat("u1", chat_id="c1")
    state = State(world.stores, "acme", "c1", "test")
    state.put("n", [], b"old")
    state.delete([*state.entries()])
    with meanwhile(
        world, "DeleteItem", lambda: state.put("n", [], b"new"), when=lambda p: "STATE#" in str(p)
    ):
        world.settle()
    assert state.values([*state.entries()]) == [b"new"]
    assert not any(key[1].startswith("OLD#") for key in world.rows())


def test_a_copy_of_a_thread_takes_no_call_for_each_checkpoint(world, saver):
    def steps(thread_id):
        return [one.metadata["step"] for one in saver.list({"configurable": {"thread_id": thread_id}})]

    def calls_to_copy(target):
        with world.hook("*", lambda _: None) as calls:
            saver.copy_thread("c1", target)
        assert steps(target) == steps("c1")
        return calls.calls

    of_seventy = calls_to_copy("long")
    saver.prune(["c1"])
    assert of_seventy - calls_to_copy("short") <= 8
    # One of the seventy keys is in use in the target.
    saver.copy_thread("long", "short")
    assert steps("short") == [*range(70)][::-1]
