"""The end of a grace period against a cancellation, and a reopening against a stalled worker."""

import json

import pytest

from chatpurge import Conflict
from chatpurge.core import clock, keys
from chatpurge.purge.triggers import inbound_events, offboarding
from tests.races.scene import (
    DECISION,
    assert_gone,
    full_chat,
    index_proposing,
    meanwhile,
    naming,
    offboard,
    record,
    to_second_pass,
    track,
)


def send_event(world):
    event = {
        "source": "account-system",
        "detail-type": "Account Offboarded",
        "detail": {"account_id": "acme"},
    }
    inbound_events.receive(world.pipeline, json.dumps(event | {"time": world.now.isoformat()}), clock.now())


def cancel(world, expect=200):
    world.api("POST", "/v1/offboardings/cancel", expect, **DECISION)


def reopen(world):
    world.api("POST", "/v1/reopenings", **DECISION)


@pytest.mark.parametrize(
    ("operation", "text"), [("GetItem", "POLICY"), ("TransactWriteItems", "Account Hidden")]
)
def test_a_cancellation_that_commits_first_beats_the_end_of_grace(world, account, operation, text):
    chat = full_chat(world)
    before = world.content()
    send_event(world)
    world.advance(seconds=world.config.grace_seconds)
    with meanwhile(world, operation, lambda: cancel(world), when=naming(text)):
        world.erase()
    world.settle()
    assert (world.content(), len(chat.messages())) == (before, 1)


def test_a_cancellation_that_commits_second_is_refused(world, account):
    chat = full_chat(world)
    send_event(world)
    world.advance(seconds=world.config.grace_seconds)
    with meanwhile(world, "TransactWriteItems", world.erase):
        cancel(world, expect=409)
    assert_gone(chat)
    world.settle()
    assert world.content() == {}


def test_a_stalled_end_of_grace_does_not_cut_short_the_grace_of_a_later_event(world, account):
    chat = full_chat(world)
    send_event(world)
    world.advance(seconds=world.config.grace_seconds)
    with meanwhile(world, "GetItem", lambda: cancel(world), lambda: send_event(world), when=naming("POLICY")):
        world.erase()
    assert (record(world, "account", "0")["state"], len(chat.messages())) == ("scheduled", 1)


@pytest.mark.parametrize("state", ["in its grace", "cancelled"])
def test_rule_8_a_proposed_offboarding_hides_nothing_unless_its_grace_is_over(world, account, state):
    chat = full_chat(world)
    send_event(world)
    if state == "cancelled":
        cancel(world)
        world.advance(seconds=world.config.grace_seconds)
    with index_proposing(world, keys.DUE, keys.record("acme", "account", "0")) as hook:
        world.erase()
    assert (hook.calls, len(chat.messages())) == (1, 1)


STALLS = {
    "listing chats": ("Query", naming("'A#acme'", "CHAT#")),
    "looking for members": ("Query", lambda params: params["TableName"] == "chats"),
    "listing uploads": ("ListMultipartUploads", naming("accounts/acme/")),
    "listing objects": ("ListObjectVersions", naming("accounts/acme/")),
    "listing pointers": ("Query", naming("'COPY#acme'")),
    "marking": ("TransactWriteItems", naming("Account Confirmed")),
}


@pytest.mark.parametrize("stall", STALLS)
def test_an_eraser_that_stalls_across_a_reopening_takes_nothing_new(world, account, stall):
    offboard(world)
    if stall != "listing chats":
        to_second_pass(world)
    new = {}

    def move_in():
        full_chat(world)
        track(world, "new", chat_id="c1")
        world.s3.create_multipart_upload(Bucket="files", Key=keys.scratch_prefix("acme", "c1") + "big")
        new.update(world.content())

    operation, when = STALLS[stall]
    with meanwhile(world, operation, world.settle, lambda: reopen(world), move_in, when=when):
        world.erase()
    world.settle()
    assert (world.content(), world.provider.copies) == (new, {"new"})
    assert record(world, "account", "0")["state"] == "confirmed"


def test_reopening_does_not_turn_a_pending_copy_into_a_confirmed_receipt(world, account):
    full_chat(world)
    offboard(world)
    world.settle()
    track(world, "late", chat_id="c1")
    world.advance(seconds=1)
    try:
        offboarding.reopen(world.stores, "acme", actor="operator", ticket="T-1")
    except Conflict:
        assert record(world, "chat", "c1")["state"] == "erased"
    assert world.receipt()["state"] == "erased"
    world.settle()
    assert (world.receipt()["state"], world.provider.copies) == ("confirmed", set())
