from itertools import pairwise

import pytest

from chatpurge.aws.dynamo import marshal
from chatpurge.core import clock, keys
from chatpurge.core.clock import Deadline
from chatpurge.purge.erasing import lanes
from chatpurge.purge.erasing.batch import erase_batch
from chatpurge.purge.monitoring import status
from chatpurge.sources.builtin import erasing, expiry
from tests.guarantees.ways import naming, standing
from tests.library.kit import DENIED, audited, everything, full_chat, noting, places, record


def overdue(world):
    return [(one.id, one.waiting_on) for one in status.overdue(world.stores)]


def test_guarantee_6_hiding_and_the_duty_to_erase_are_one_transaction(world):
    chat = full_chat(world.account())
    before, sent = everything(world), []
    with world.hook("TransactWriteItems", lambda _: DENIED), pytest.raises(Exception, match="AccessDenied"):
        chat.delete()
    assert everything(world) == before

    with world.hook("TransactWriteItems", sent.append):
        chat.delete()
    [transaction] = sent
    tables = [write["TableName"] for item in transaction["TransactItems"] for write in item.values()]
    assert sorted(tables) == ["audit", "chats", "ledger"]


def test_guarantee_6_a_step_that_runs_twice_counts_once(world):
    full_chat(world.account()).delete()
    world.advance(minutes=15)
    batch = [keys.record("acme", "chat", "c1")]
    again = lambda _: erase_batch(world.pipeline, batch, Deadline(60)).clear()  # noqa: E731
    with world.hook("DeleteObjects", again, times=1):
        world.erase()
    world.settle()
    assert world.content() == {}
    assert [row["action"] for row in audited(world)] == ["Chat Hidden", "Chat Erased", "Chat Confirmed"]


def test_guarantee_6_a_chat_too_large_for_one_invocation_resumes(world, monkeypatch):
    monkeypatch.setattr(erasing, "ROWS_PER_PAGE", 4)
    chat = world.account().create_chat(user="u1", chat_id="c1")
    # With the chat's own row and the vacant one after its messages, these make fifteen rows.
    for number in range(13):
        chat.append("user", number)
    chat.delete()
    world.advance(minutes=15)
    progress = []
    for _ in range(4):
        lanes.drain(world.pipeline, record(world, "c1")["lane"], Deadline(0))
        progress.append((len(world.rows()), record(world, "c1")["state"]))
    assert progress == [(11, "hidden"), (7, "hidden"), (3, "hidden"), (0, "erased")]
    assert record(world, "c1")["rows"] == 15


def test_guarantee_6_a_sweep_too_large_for_one_invocation_resumes(world, monkeypatch):
    monkeypatch.setattr(expiry, "PAGE", 2)
    monkeypatch.setattr(expiry, "ACCOUNTS_AT_ONCE", 2)
    for account, chats in (("a", 7), ("b", 1), ("c", 3)):
        for _ in range(chats):
            world.account(account).create_chat(user="u1")
            world.advance(seconds=1)
    world.advance(days=28)
    with noting(world) as young:
        world.account("a").create_chat(user="u1")

    hidden = [world.sweep(seconds=0)["Hidden"] for _ in range(4)]

    assert sum(hidden) == 11
    assert max(hidden) <= 4
    world.first_pass()
    assert places(world) == young


def test_guarantee_6_a_sweep_reads_no_living_chat_and_scans_nothing(world):
    world.account().create_chat(user="u1", chat_id="old")
    world.advance(days=28)
    world.account().create_chat(user="u1", chat_id="living")
    answers = []
    world.stores.db.client.meta.events.register(
        "after-call", lambda model, parsed, **_: answers.append((model.name, parsed))
    )
    assert world.sweep()["Hidden"] == 1
    assert "CHAT#old" in str(answers)
    assert "living" not in str(answers)
    assert "Scan" not in [name for name, _ in answers]


def test_guarantee_6_an_account_that_cannot_be_swept_delays_no_other(world):
    for account in ("a", "broken", "c"):
        world.account(account).create_chat(user="u1")
    world.advance(days=28)
    with world.hook("Query", lambda _: DENIED, when=naming("A#broken")):
        assert world.sweep() == {"Hidden": 2, "SweepErrors": 1}
    assert world.sweep() == {"Hidden": 1}


def test_guarantee_6_a_hundred_chats_that_cannot_be_erased_delay_no_other(make_world):
    world = make_world(lanes=1)
    account = world.account()
    account.create_chat(user="u1", chat_id="stuck").delete()
    model = record(world, "stuck")
    for number in range(99):
        twin = model | {"id": f"stuck{number}", "sk": f"chat#stuck{number}#"}
        world.dynamodb.put_item(TableName="ledger", Item=marshal(twin))
    stuck = places(world)
    world.advance(seconds=1)
    full_chat(account).delete()
    world.advance(minutes=15)
    with world.hook("ListObjectVersions", lambda _: DENIED, when=naming("chats/stuck")) as hook:
        lanes.drain(world.pipeline, "requested-0", Deadline(600))
    # One listing that they share, and then one each.
    assert hook.calls == 1 + 100
    assert places(world) == stuck
    assert standing(world, chat_id="c1") == ("erased", None)


def test_guarantee_6_a_failed_batch_call_is_not_charged_to_the_others_in_it(make_world):
    world = make_world(lanes=1)
    with noting(world) as stuck:
        full_chat(world.account(), "stuck").delete()
    full_chat(world.account(), "c1").delete()
    world.advance(minutes=15)
    with world.hook("DeleteObjects", lambda _: DENIED, when=naming("chats/stuck/")):
        world.erase()
    assert places(world) == stuck
    assert standing(world, chat_id="c1") == ("erased", None)


def test_guarantee_6_a_backlog_does_not_delay_a_requested_purge(make_world):
    world = make_world(lanes=1)
    account = world.account()
    with noting(world) as backlog:
        account.create_chat(user="u1")
    account.create_chat(user="u1", chat_id="expired-then-requested")
    world.advance(days=28)
    world.sweep()
    account.create_chat(user="u1").delete()
    world.api("POST", "/v1/purges", account_id="acme", chat_ids=["expired-then-requested"], ticket="T-1")
    world.advance(minutes=15)
    lanes.drain(world.pipeline, "requested-0", Deadline(60))
    assert places(world) == backlog


def test_guarantee_6_a_failing_purge_backs_off_to_an_hour_and_never_gives_up(world):
    full_chat(world.account()).delete()
    tried = []

    def refuse(_):
        tried.append(clock.now() // clock.SECOND)
        return DENIED

    with world.hook("DeleteObjects", refuse):
        world.run_for(hours=4)
    assert [b - a for a, b in pairwise(tried)] == [30, 60, 120, 240, 480, 960, 1920, 3600, 3600]
    world.run_for(hours=2)
    assert world.content() == {}
    assert standing(world, chat_id="c1") == ("confirmed", None)


@pytest.mark.parametrize("trouble", ["error", "pause", None], ids=["broken", "paused", "never runs"])
def test_guarantee_6_a_broken_or_paused_eraser_claims_nothing_and_its_work_is_overdue(world, trouble):
    full_chat(world.account()).delete()
    before = world.content()
    if trouble == "pause":
        world.api("PUT", "/v1/pause", paused=True, ticket="T-1")
    wait = world.run_for if trouble else world.advance
    with world.hook("DeleteObjects", lambda _: DENIED, when=lambda _: trouble == "error"):
        wait(minutes=74)
        assert overdue(world) == []
        wait(minutes=2)
    assert overdue(world) == [("c1", trouble)]
    assert standing(world, chat_id="c1") == ("hidden", trouble)
    assert [row["action"] for row in audited(world, kind="chat")] == ["Chat Hidden"]
    assert world.content() == before


def test_guarantee_6_a_record_of_an_unknown_version_is_refused_and_delays_no_other(make_world):
    world = make_world(lanes=1)
    with noting(world) as kept:
        full_chat(world.account(), "future").delete()
    full_chat(world.account(), "c1").delete()
    later = record(world, "future") | {"version": 2, "new_field": "kept"}
    world.dynamodb.put_item(TableName="ledger", Item=marshal(later))
    world.settle()
    assert places(world) == kept
    stored = record(world, "future")
    assert (stored["state"], stored["error"], stored["new_field"]) == ("hidden", "UnknownVersion", "kept")
    assert overdue(world) == [("future", "error")]


def test_guarantee_6_a_row_of_an_unknown_version_is_not_erased(world):
    chat = world.account().create_chat(user="u1", chat_id="c1")
    world.dynamodb.put_item(TableName="chats", Item=marshal({"pk": "C#acme#c1", "sk": "NEW#1", "version": 3}))
    stored = places(world)
    chat.delete()
    world.first_pass()
    assert places(world) == stored
    assert standing(world, chat_id="c1") == ("hidden", "error")
