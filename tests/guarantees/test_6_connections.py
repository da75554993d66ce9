"""Connections share a batch fairly, keep what they have done, and alarm when they stop.

A larger backlog: `.venv/bin/python -m tests.guarantees.test_6_connections 5000`.
"""

import sys
from collections import Counter
from contextlib import contextmanager
from unittest import mock

import pytest

from chatpurge.core import clock
from chatpurge.core.clock import Deadline
from chatpurge.core.copies import Attempt
from chatpurge.core.model import PassResult, Wait
from chatpurge.purge.erasing import lanes
from chatpurge.purge.monitoring import status
from chatpurge.purge.repair import retrying
from tests.simulation.memory_world import MemoryWorld

DELETED = Attempt("deleted")


@contextmanager
def backlog(chats, **functions):
    """Deleted chats in one lane. A function is the seconds that a call lasts, and its answer."""
    connections = {name: {"provider": "lambda", "function": name} for name in functions}
    connections["openai"] = {"provider": "openai", "secret": "unused"}
    with MemoryWorld(connections=connections, lanes=1) as world:
        world.functions, world.calls = functions, []

        def notify(connection, ids, *, deadline):
            assert deadline - clock.now() / clock.SECOND >= 10
            world.calls.append((connection, ids["id"], clock.now()))
            seconds, answer = functions[connection]
            world.advance(seconds=seconds)
            return answer

        world.pipeline.deleter.notify = notify
        for number in range(chats):
            world.account().create_chat(user="u1", chat_id=f"c{number}").delete()
        world.advance(seconds=world.config.cooldown_seconds)
        yield world


def purges(world):
    return [row for (_, sk), row in world.rows("ledger").items() if sk.startswith("chat#") and "state" in row]


def states(world):
    return Counter((row["state"], row.get("waiting_on")) for row in purges(world))


def calls(world, connection):
    return Counter(chat for name, chat, _ in world.calls if name == connection)


def each_chat(chats, times):
    return {f"c{number}": times for number in range(chats)}


def one_batch(world):
    return lanes.drain(world.pipeline, "requested-0", Deadline(0))["steps"]


def overdue(world):
    return [(one.id, one.waiting_on, one.error, one.store) for one in status.overdue(world.stores)]


def test_guarantee_6_five_connections_drain_and_each_is_asked_once_in_each_pass():
    with backlog(60, **dict.fromkeys("abcde", (0.2, DELETED))) as world:
        for _ in range(2):
            assert 0 in [one_batch(world) for _ in range(8)]
            world.advance(hours=1)
        assert states(world) == {("confirmed", None): 60}
        assert [calls(world, name) for name in "abcde"] == [each_chat(60, 2)] * 5
        last_call = {(name, chat): at for name, chat, at in world.calls}
        confirm_after = {row["id"]: row["confirm_after"] for row in purges(world)}
        assert all(at >= confirm_after[chat] for (_, chat), at in last_call.items())


def test_guarantee_6_a_slow_connection_leaves_the_others_their_time():
    with backlog(20, slow=(9, DELETED), quick=(0.1, DELETED)) as world:
        one_batch(world)
        assert (len(calls(world, "slow")), calls(world, "quick")) == (1, each_chat(20, 1))


@pytest.mark.parametrize("retry_after", [None, 86400])
def test_guarantee_6_a_broken_connection_delays_neither_pass_of_another(retry_after):
    broken = (0, Attempt("pending", "Lambda:FunctionError", retry_after))
    with backlog(10, broken=broken, slow=(2, DELETED)) as world:
        world.run_for(seconds=25)
        assert calls(world, "slow") == each_chat(10, 1)
        world.run_for(minutes=61)
        assert calls(world, "slow") == each_chat(10, 2)
        assert {one[1:] for one in overdue(world)} == {("provider", "Lambda:FunctionError", "broken")}
        if retry_after:
            assert calls(world, "broken") == each_chat(10, 1)

        world.functions["broken"] = (0, DELETED)
        retrying.make_due(world.stores, ["provider"], None, Deadline(5))
        world.erase()
        assert states(world) == {("confirmed", None): 10}
        assert calls(world, "slow") == each_chat(10, 2)


def test_guarantee_6_one_connections_retry_after_is_not_anothers():
    later, blip = Attempt("pending", "StillRunning", 86400), Attempt("pending", "Lambda:FunctionError")
    with backlog(1, later=(0, later), blip=(0, blip)) as world:
        world.erase()
        world.functions["blip"] = (0, DELETED)
        world.run_for(minutes=5)
        assert (calls(world, "later"), calls(world, "blip")) == ({"c0": 1}, {"c0": 2})


def test_guarantee_6_purges_that_a_connection_does_not_reach_in_time_are_overdue():
    with backlog(30, slow=(9, DELETED)) as world:
        for _ in range(9):
            one_batch(world)
            world.advance(minutes=10)
        late = overdue(world)
        assert {one[1:] for one in late} == {("provider", "OutOfTime", "slow")}
        assert {one[0] for one in late} == each_chat(30, 1).keys() - calls(world, "slow").keys()
        world.run_for(hours=2)
        assert (states(world), overdue(world)) == ({("confirmed", None): 30}, [])


def test_guarantee_6_a_function_that_had_no_time_after_a_late_copy_is_still_asked_again():
    with backlog(2, slow=(9, DELETED)) as world:
        world.run_for(hours=2)
        for chat in ("c0", "c1"):
            world.account().track(connection="openai", remote_id=f"late-{chat}", chat_id=chat)
        world.run_for(hours=2)
        assert (states(world), calls(world, "slow")) == ({("confirmed", None): 2}, each_chat(2, 3))


def sweeping(world, swept):
    def erase(records, holds, deadline):
        world.advance(seconds=1)
        return {record.key: swept() for record in records}

    return mock.patch.object(world.pipeline.sources["builtin"], "erase", erase)


def batches_for(world, minutes):
    for _ in range(minutes // 5):
        one_batch(world)
        world.advance(minutes=5)


@pytest.mark.parametrize("rows", [0, 1])
def test_guarantee_6_unfinished_work_is_overdue_only_if_it_does_not_move(rows):
    with backlog(1) as world:
        with sweeping(world, lambda: PassResult(found=True, rows=rows)):
            batches_for(world, 55)
            assert overdue(world) == []
            batches_for(world, 15)
        assert overdue(world) == ([] if rows else [("c0", "error", "NoProgress", "builtin")])
        world.run_for(hours=2)
        assert (states(world), overdue(world), world.content()) == ({("confirmed", None): 1}, [], {})


def test_guarantee_6_a_failure_that_comes_and_goes_does_not_restart_the_count():
    answers = iter([PassResult(wait=Wait("error", error="Throttled")), PassResult(wait=Wait(None))] * 7)
    with backlog(1) as world, sweeping(world, lambda: next(answers)):
        batches_for(world, 70)
        assert [one[0] for one in overdue(world)] == ["c0"]


def test_guarantee_6_a_folder_that_lists_its_members_again_and_again_is_overdue():
    with backlog(0) as world:
        world.account().create_folder("F", folder_id="f1").delete()
        with sweeping(world, lambda: PassResult(found=True, members_left=True, wait=Wait(None))):
            batches_for(world, 80)
        assert overdue(world) == [("f1", "error", "NoProgress", "builtin")]


def test_guarantee_6_a_retry_does_not_hide_that_work_is_overdue():
    with backlog(1, broken=(0, Attempt("pending", "Lambda:FunctionError"))) as world:
        world.run_for(minutes=61)
        retrying.make_due(world.stores, ["provider"], None, Deadline(5))
        assert [one[0] for one in overdue(world)] == ["c0"]


def test_guarantee_6_tracking_a_late_copy_does_not_hide_that_work_is_overdue():
    with MemoryWorld() as world:
        world.account().create_chat(user="u1", chat_id="c0").delete()
        world.first_pass()
        world.advance(hours=3)
        world.account().track(connection="openai", remote_id="late", chat_id="c0")
        assert [one[0] for one in overdue(world)] == ["c0"]


if __name__ == "__main__":
    with backlog(int(sys.argv[1]), **dict.fromkeys("abcde", (0.05, DELETED))) as large:
        for name in ("first", "confirming"):
            began, steps = clock.now(), list(iter(lambda: one_batch(large), 0))
            seconds = (clock.now() - began) // clock.SECOND
            figures = f"{len(steps)} batches, {sum(steps)} steps, {len(large.calls)} calls so far"
            sys.stdout.write(f"{name} pass: {figures}, {seconds} virtual seconds, {dict(states(large))}\n")
            large.advance(hours=1)
