import json
from datetime import timedelta

import pytest

from chatpurge import Gone
from chatpurge.core import clock
from chatpurge.purge.triggers import inbound_events
from tests.operations.sample import DENIED, actions, as_json, chats, deliver, event, hold, stored_chats

TICKET = ("--ticket", "OPS-1")


def close_and_reopen(world):
    assert world.cli("offboard", "acme", *TICKET, "--yes", "--wait").code == 0
    world.advance(seconds=5)
    assert world.cli("reopen", "acme", *TICKET).code == 0


def test_an_event_hides_nothing_in_its_grace_period_and_leaves_nothing_after_it(world, sample):
    deliver(world, event(world))
    world.run_for(hours=71, minutes=59)
    sample.assert_gone()
    assert sample.account.chat("c1").messages()
    assert "acme: can be cancelled until 2026-06-04 12:00:00 UTC" in world.cli("status").out
    assert world.receipt()["state"] == "scheduled"

    world.run_for(minutes=5)
    sample.assert_gone(sample.everything)
    receipt = world.receipt()
    assert (receipt["state"], receipt["grace_ends_at"]) == ("confirmed", "2026-06-04T12:00:00Z")
    assert receipt["members"]["kinds"] == {"chat": 4, "folder": 2}
    with pytest.raises(Gone):
        chats(world, "new")


def test_a_cancelled_offboarding_loses_nothing_whatever_is_delivered_again(world, sample):
    earlier, message = event(world, at=world.now - timedelta(hours=1)), event(world)
    deliver(world, message)
    world.advance(hours=1)
    between = event(world)
    world.advance(hours=1)
    assert world.cli("offboard", "acme", "--cancel", *TICKET, "--dry-run").code == 0
    assert world.receipt()["state"] == "scheduled"
    assert as_json(world.cli("offboard", "acme", "--cancel", *TICKET, "--json"))["state"] is None
    for late in (message, earlier, between):
        deliver(world, late)
    world.run_for(days=4)
    sample.assert_gone()
    assert actions(world) == ["Account Scheduled", "Account Cancelled"]


def test_a_new_event_after_a_cancellation_counts(world):
    chats(world, "a")
    deliver(world, event(world))
    world.cli("offboard", "acme", "--cancel", *TICKET)
    world.advance(seconds=2)
    deliver(world, event(world))
    world.run_for(days=4)
    assert not world.content()


def test_duplicates_and_stragglers_neither_shorten_nor_lengthen_the_grace_period(world):
    chats(world, "a")
    late = event(world, at=world.now - timedelta(days=10))
    deliver(world, late)
    world.advance(hours=1)
    for message in (late, event(world), event(world, at=world.now - timedelta(days=20))):
        deliver(world, message)
    assert world.receipt()["grace_ends_at"] == "2026-06-04T12:00:00Z"
    assert actions(world) == ["Account Scheduled"]


@pytest.mark.parametrize("dry_run", [(), ("--dry-run",)])
def test_there_is_nothing_to_cancel_outside_a_grace_period(world, dry_run):
    chats(world, "a")
    assert world.cli("offboard", "acme", "--cancel", *TICKET, *dry_run).code == 1
    deliver(world, event(world))
    world.run_for(hours=72, seconds=1)
    result = world.cli("offboard", "acme", "--cancel", *TICKET, *dry_run)
    assert result.code == 1
    assert "grace period" in result.err
    assert world.receipt()["state"] == "hidden"


def test_a_cancellation_that_comes_as_the_grace_period_ends_wins_whole(world):
    chats(world, "a")
    deliver(world, event(world))
    world.advance(hours=72)
    before = world.content()

    def cancel(_):
        world.api("POST", "/v1/offboardings/cancel", account_id="acme", ticket="T")

    with world.hook("TransactWriteItems", cancel, times=1):
        world.run_for(hours=1)
    assert world.content() == before
    assert actions(world).count("Account Cancelled") == 1
    assert world.account().chat("a")


def test_the_command_asks_first_and_then_needs_no_grace_period(world, sample):
    deliver(world, event(world))
    preview = as_json(world.cli("offboard", "acme", *TICKET, "--dry-run", "--json"))["preview"]
    assert (preview["chats"], preview["folders"], preview["files"]) == (4, 2, 5)
    assert world.cli("offboard", "acme", *TICKET, stdin="no\n").code == 1
    sample.assert_gone()
    for _ in range(2):
        assert world.cli("offboard", "acme", *TICKET, stdin="y\n").code == 0
    world.settle()
    sample.assert_gone(sample.everything)
    assert world.receipt()["ticket"] == "OPS-1"
    assert actions(world).count("Account Hidden") == 1


def test_an_account_reopens_only_once_its_erasure_is_confirmed(world):
    chats(world, "a")
    assert "not closed" in world.cli("reopen", "acme", *TICKET).err
    world.cli("offboard", "acme", *TICKET, "--yes")
    world.run_for(seconds=15)
    assert "confirmed" in world.cli("reopen", "acme", *TICKET).err
    world.settle()
    assert world.cli("reopen", "acme", *TICKET).code == 0
    chats(world, "b")
    receipt = world.receipt()
    assert (receipt["state"], receipt["reopened_at"] is not None) == ("confirmed", True)
    assert "opened again" in world.cli("receipt", "acme").out


def test_events_dated_before_a_reopening_are_ignored_and_later_ones_are_not(world):
    chats(world, "a")
    stale = [event(world), event(world, "User Offboarded", user_id="u1")]
    close_and_reopen(world)
    world.account().create_chat(user="u1", chat_id="imported", created_at=world.now - timedelta(days=1))
    for message in stale:
        deliver(world, message)
    world.run_for(days=4)
    assert stored_chats(world) == {"imported"}
    deliver(world, event(world))
    world.run_for(days=4)
    assert not world.content()
    assert world.receipt()["reopened_at"] is None


def test_an_event_for_an_unknown_account_closes_its_id(world):
    deliver(world, event(world))
    world.run_for(days=4)
    with pytest.raises(Gone):
        chats(world, "a")


def test_a_hold_does_not_stop_the_closing_but_keeps_the_data(world):
    chats(world, "a")
    hold(world)
    deliver(world, event(world))
    world.run_for(hours=73)
    assert stored_chats(world) == {"a"}
    with pytest.raises(Gone):
        world.account().chat("a")


def test_a_users_event_takes_their_chats_up_to_its_time_however_late_and_often_it_comes(world, sample):
    message = event(world, "User Offboarded", at=world.now - timedelta(hours=60), user_id="u1")
    for _ in range(2):
        deliver(world, message)
        world.settle()
    sample.assert_gone("old c1 c1.file")
    assert actions(world).count("Request Received") == 1
    assert world.receipt(chat_id="c1")["reason"] == "user_offboarded"
    assert "u1" not in {value for row in world.rows("ledger").values() for value in map(str, row.values())}


def test_a_users_event_takes_a_chat_of_its_own_second_but_none_made_after_it_was_queued(world):
    world.advance(milliseconds=200)
    chats(world, "before")
    message, queued_at = event(world, "User Offboarded", user_id="u1"), clock.now()
    world.advance(milliseconds=200)
    chats(world, "after")
    inbound_events.receive(world.pipeline, json.dumps(message), queued_at)
    world.settle()
    assert stored_chats(world) == {"after"}


def receive_batch(world, bodies):
    """The ids to deliver again, and the dead letters with their problems."""
    sqs = world.admin.client("sqs")
    url = sqs.create_queue(QueueName="dead-letters")["QueueUrl"]
    messages = [
        {"messageId": str(number), "body": body, "attributes": {"SentTimestamp": str(clock.now())}}
        for number, body in enumerate(bodies)
    ]
    answer = inbound_events.receive_batch(world.pipeline, {"Records": messages}, url)
    again = [failure["itemIdentifier"] for failure in answer["batchItemFailures"]]
    dead = {}
    while found := sqs.receive_message(QueueUrl=url, MessageAttributeNames=["All"]).get("Messages"):
        dead[found[0]["Body"]] = found[0]["MessageAttributes"]["problem"]["StringValue"]
    return again, dead


def test_a_malformed_event_goes_to_the_dead_letters_and_blocks_no_other(world):
    chats(world, "a")
    malformed = {
        "not json": "body",
        "[]": "body",
        json.dumps(event(world, "Account Hidden")): "detail-type",
        json.dumps(event(world) | {"detail": {}}): "detail.account_id",
        json.dumps(event(world, account_id=7)): "detail.account_id",
        json.dumps(event(world, account_id="")): "detail.account_id",
        json.dumps(event(world, account_id="あ" * 43)): "detail.account_id",
        json.dumps(event(world, user_id="u1")): "detail.user_id",
        json.dumps(event(world, "User Offboarded")): "detail.user_id",
        json.dumps(event(world, "User Offboarded", user_id="")): "detail.user_id",
        json.dumps(event(world) | {"time": "yesterday"}): "time",
        json.dumps(event(world, at=world.now + timedelta(hours=1))): "future",
        json.dumps(event(world, source="chatpurge")): "source",
    }
    again, dead = receive_batch(world, [*malformed, json.dumps(event(world, account_id="other", plan="x"))])
    assert again == []
    assert dead.keys() == malformed.keys()
    assert [body for body, problem in dead.items() if malformed[body] not in problem] == []
    assert world.receipt("other")["state"] == "scheduled"
    assert actions(world) == []


def test_an_event_that_met_an_outage_is_delivered_again_and_alone(world):
    bodies = [json.dumps(event(world, account_id=name)) for name in ("acme", "other")]
    with world.hook("TransactWriteItems", lambda _: DENIED, times=1):
        assert receive_batch(world, bodies) == (["0"], {})
    assert world.receipt("other")["state"] == "scheduled"


def test_an_account_does_not_reopen_over_a_provider_copy_that_is_still_there(connected, provider):
    chats(connected, "a")
    assert connected.cli("offboard", "acme", *TICKET, "--yes", "--wait").code == 0
    connected.account().track(connection="openai", remote_id=provider.add("response"), chat_id="a")
    assert "once its erasure is confirmed" in connected.cli("reopen", "acme", *TICKET).err
    connected.settle()
    # A chat that has no purge reopens none.
    connected.account().track(connection="openai", remote_id=provider.add("response"), chat_id="unknown")
    assert "provider copies" in connected.cli("reopen", "acme", *TICKET).err
    connected.settle()
    assert (connected.cli("reopen", "acme", *TICKET).code, provider.stored()) == (0, set())
