"""With many lanes, the sweep shares its steps out among invocations of its own function."""

import io
import json
from datetime import timedelta
from types import SimpleNamespace
from unittest import mock

import pytest

from chatpurge.ledger import holds
from chatpurge.sources.builtin import expiry
from functions import expire, wiring


@pytest.fixture
def world(make_world, monkeypatch):
    monkeypatch.setattr(expiry, "PAGE", 3)
    monkeypatch.setattr(expiry, "ACCOUNTS_AT_ONCE", 4)
    monkeypatch.setattr(expiry, "ACCOUNTS_AT_LEAST", 1)
    return make_world(lanes=32, purge_write_units=4000)


def fill(world, sizes):
    """Chats a millisecond apart, so that some lie on the borders of spans. Returns those that expire."""
    born = world.now - timedelta(days=27)
    for name, size in sizes.items():
        for number in range(size):
            at = born + timedelta(milliseconds=number)
            world.account(name).create_chat("u1", chat_id=f"c{number}", created_at=at)
        world.account(name).create_chat("u1", chat_id="young", created_at=born + timedelta(milliseconds=61))
    world.advance(days=1, milliseconds=60)
    return {(name, f"c{number}") for name, size in sizes.items() for number in range(size)}


def run_handler(world, fails=lambda number: False):
    """Returns what each worker hid, and the metrics."""
    hidden = []

    def invoke(FunctionName, Payload):
        assert FunctionName == "expire"
        answer = {"hidden": 0} if fails(len(hidden)) else expire.handler(json.loads(Payload), None)
        failure = {"FunctionError": "Unhandled"} if fails(len(hidden)) else {}
        hidden.append(answer["hidden"])
        return {"Payload": io.BytesIO(json.dumps(answer).encode()), **failure}

    parts = {
        "paced_pipeline": lambda urgent: world.pipeline,
        "stores": mock.Mock(),
        "start_lanes": mock.Mock(),
    }
    with (
        mock.patch.multiple(wiring, **parts),
        mock.patch.object(expire, "_lambda", return_value=SimpleNamespace(invoke=invoke)),
        mock.patch.object(expire.metrics, "publish") as publish,
    ):
        expire.handler(
            {}, SimpleNamespace(function_name="expire", get_remaining_time_in_millis=lambda: 900_000)
        )
    return hidden, publish.call_args.args[1]


def hidden_chats(world):
    return {(row["account"], row["id"]) for row in world.rows().values() if "hidden_at" in row}


def test_guarantee_6_workers_hide_what_has_expired_in_every_account_and_nothing_else(world):
    expired = fill(world, {"large": 61, **{f"small-{number}": number % 5 for number in range(20)}})
    by_worker, metrics = run_handler(world)
    assert hidden_chats(world) == expired
    assert metrics == {"Hidden": len(expired), "SweepErrors": 0, "SweepRuns": 1}
    assert sum(by_worker) > len(expired) - 13
    assert not world.api("GET", "/v1/status")["sweeps"][0]["running"]


@pytest.mark.parametrize("days_late", [0, 2])
def test_guarantee_6_one_large_account_keeps_all_workers_busy(world, days_late):
    expired = fill(world, {"large": 61}) | ({("large", "young")} if days_late else set())
    world.advance(days=days_late)
    with mock.patch.object(expiry, "gather", wraps=expiry.gather) as steps:
        run_handler(world)
    assert hidden_chats(world) == expired
    # One after another, its pages would take 20.
    assert steps.call_count <= 6


def test_guarantee_6_a_worker_that_fails_alarms_and_another_does_its_share(world):
    expired = fill(world, {"large": 61})
    by_worker, metrics = run_handler(world, fails=lambda number: number == 1)
    assert hidden_chats(world) == expired
    assert metrics["SweepErrors"] == 1
    assert sum(by_worker) == len(expired) - expiry.PAGE


def test_guarantee_6_a_sweep_that_gets_no_worker_does_the_round_itself(world):
    """As when a backlog's erasers have used up the AWS account's concurrency."""
    expired = fill(world, {"large": 61, **{f"small-{number}": number % 5 for number in range(20)}})
    by_worker, metrics = run_handler(world, fails=lambda number: True)
    assert hidden_chats(world) == expired
    assert metrics == {"Hidden": len(expired), "SweepErrors": len(by_worker), "SweepRuns": 1}
    assert not world.api("GET", "/v1/status")["sweeps"][0]["running"]


def test_an_idle_sweep_invokes_no_worker(world):
    fill(world, {"acme": 0})
    assert run_handler(world)[0] == []


@pytest.mark.parametrize("others", [0, 30])
def test_guarantee_5_a_batch_of_many_accounts_sees_their_holds_among_few_or_many(world, others):
    names = [f"b{number}" for number in range(6)]
    for name in ["a"] * others + ["b1", "b5", "b50"]:
        world.account(name).set_retention(14, actor="u1")
        world.api("POST", "/v1/holds", account_id=name, user_id=f"u{len(world.rows('audit'))}", ticket="T-1")
    assert [hold.account for hold in holds.of_accounts(world.stores, names)] == ["b1", "b5"]
