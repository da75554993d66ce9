"""Rule 8: an index only finds candidates. Also holds against a batch, and two erasers on one."""

from collections import Counter

import pytest

from chatpurge.core import keys
from chatpurge.ledger import holds
from tests.races.scene import (
    DECISION,
    aged_chat,
    full_chat,
    hold,
    index_proposing,
    land,
    meanwhile,
    naming,
    record,
    replicas_far_behind,
    to_first_pass,
    to_second_pass,
    track,
)

C1 = keys.record("acme", "chat", "c1")


def erase_proposed(world, *stale):
    with index_proposing(world, keys.DUE, *stale) as hook:
        world.erase()
    assert hook.calls == 1


@pytest.mark.parametrize("stage", ["in its cooldown", "between the passes", "confirmed"])
def test_rule_8_a_proposed_record_that_is_not_due_is_left_alone(world, account, stage):
    full_chat(world).delete()
    if stage != "in its cooldown":
        world.settle() if stage == "confirmed" else world.first_pass()
        land(world, keys.scratch_prefix("acme", "c1") + "late")
    before = world.content(), world.rows("ledger")
    erase_proposed(world, C1)
    assert (world.content(), world.rows("ledger")) == before


def test_rule_8_a_parent_that_is_due_for_its_listing_keeps_its_cooldown(world, account):
    folder = account.create_folder("work")
    folder.attach("a.csv", b"a")
    folder.delete()
    before = world.content()
    world.run_for(seconds=world.config.cooldown_seconds - 1)
    assert world.content() == before
    world.run_for(seconds=1)
    assert world.content() == {}


def test_rule_8_the_record_and_the_holds_are_read_consistently(world, account):
    full_chat(world, "c10").delete()
    hold(world, chat_id="c10")
    held = world.content()
    full_chat(world).delete()
    with replicas_far_behind(world):
        world.settle()
    assert world.content() == held


def test_rule_8_the_age_index_cannot_expire_a_chat_that_its_row_says_is_young(world, account):
    aged_chat(world, days=27)
    before = world.content()
    with index_proposing(world, keys.BY_AGE, keys.chat("acme", "c1")) as hook:
        world.settle()
    assert (hook.calls, world.content()) == (1, before)


def test_rule_8_a_file_that_its_index_has_not_seen_yet_is_still_purged(world, account):
    chat = full_chat(world)
    staying = world.content()
    file = chat.attach("a.csv", b"a")
    with replicas_far_behind(world):
        request_id = world.api("POST", "/v1/purges", **DECISION, file_id=file.id)["request_id"]
        world.erase()
    assert world.receipt(request_id=request_id)["state"] == "hidden"
    world.settle()
    assert world.content() == staying


def test_rule_8_a_purge_with_files_that_starts_late_still_gives_their_index_time(world, account):
    """The request is recorded, but hiding fails for longer than a cooldown, so the chat writes on."""
    account.create_folder("work", "f1")
    staying = world.content()
    chat = account.create_chat("u1", chat_id="c1", folder_id="f1")
    throttled = {"Error": {"Code": "ProvisionedThroughputExceededException"}}
    with world.hook("BatchGetItem", lambda _: throttled, when=naming("CHAT#c1")):
        world.api("POST", "/v1/purges", **DECISION, chat_ids=["c1"], with_files=True)
    world.advance(hours=1)
    chat.attach("a.csv", b"a")
    with replicas_far_behind(world):
        world.run_for(seconds=5)
    world.settle()
    assert world.content() == staying


@pytest.mark.parametrize("stop", ["chat", "user", "account", "pause"])
def test_rule_8_a_hold_placed_after_the_index_was_read_stops_the_batch(world, account, stop):
    full_chat(world).delete()
    track(world, "copy", chat_id="c1")
    before = world.content()
    to_first_pass(world)

    def place():
        if stop == "pause":
            world.api("PUT", "/v1/pause", paused=True)
        else:
            hold(world, **{"chat": {"chat_id": "c1"}, "user": {"user_id": "u1"}, "account": {}}[stop])

    with meanwhile(world, "BatchGetItem", place, when=naming(C1.sk)):
        world.erase()
    assert (world.content(), world.provider.copies) == (before, {"copy"})


def test_rule_8_a_hold_placed_during_one_batch_stops_the_next(world, account):
    full_chat(world).delete()
    to_first_pass(world)
    with meanwhile(world, "DeleteObjects", lambda: hold(world, chat_id="c1")):
        world.erase()
    land(world, keys.scratch_prefix("acme", "c1") + "late")
    left = world.content()
    world.settle()
    assert world.content() == left
    assert world.receipt(chat_id="c1")["waiting_on"] == "hold"


def test_rule_8_a_held_record_is_looked_at_again_even_if_its_wake_up_is_lost(world, account):
    full_chat(world).delete()
    hold_id = hold(world, chat_id="c1")
    world.settle()
    assert record(world, "chat", "c1")["waiting_on"] == "hold"
    holds.release(world.stores, hold_id, actor="operator")
    world.run_for(days=1)
    assert world.content() == {}


@pytest.mark.parametrize(
    "operation", ["ListObjectVersions", "DeleteObjects", "BatchWriteItem", "TransactWriteItems"]
)
@pytest.mark.parametrize("rival", ["erase", "settle"])
def test_two_erasers_on_one_batch_erase_it_once_and_nothing_else(world, account, operation, rival):
    full_chat(world, "c10")
    staying = world.content()
    full_chat(world).delete()
    to_first_pass(world)
    with meanwhile(world, operation, getattr(world, rival)):
        world.erase()
    assert record(world, "chat", "c1")["state"] == ("erased" if rival == "erase" else "confirmed")
    world.settle()
    assert world.content() == staying
    actions = Counter(row["action"] for row in world.rows("audit").values())
    assert actions == {"Chat Hidden": 1, "Chat Erased": 1, "Chat Confirmed": 1}


def test_a_stalled_eraser_cannot_confirm_after_its_rival_found_a_late_object(world, account):
    full_chat(world).delete()
    to_second_pass(world)
    late = lambda: land(world, keys.scratch_prefix("acme", "c1") + "late")  # noqa: E731
    with meanwhile(world, "TransactWriteItems", late, world.erase, when=naming("Chat Confirmed")):
        world.erase()
    assert (world.content(), record(world, "chat", "c1")["state"]) == ({}, "erased")


def test_two_listers_of_one_request_do_not_lose_a_member(world, account):
    """The API's own listing misses the file, and ends after the eraser's, which found it."""
    file = full_chat(world).attach("a.csv", b"a")
    with (
        index_proposing(world, keys.BY_FILE),
        world.hook("BatchWriteItem", lambda _: world.erase(), when=naming("not_found"), times=1),
    ):
        request_id = world.api("POST", "/v1/purges", **DECISION, file_id=file.id)["request_id"]
    assert world.receipt(request_id=request_id)["state"] == "hidden"
    world.settle()
    assert [item["outcome"] for item in world.receipt(request_id=request_id)["items"]] == ["purged"]


def test_rule_8_a_folder_s_purge_with_files_looks_again_before_its_chats_are_erased(world, account):
    """An export is found through its chat, and the chat through the folder's listing."""
    account.create_folder("other", "f10")
    staying = world.content()
    account.create_folder("work", "f1")
    full_chat(world, folder_id="f1").export(to_folder="f10")
    with replicas_far_behind(world):
        world.api("POST", "/v1/purges", **DECISION, folder_id="f1", with_files=True)
        world.erase()
    world.run_for(seconds=world.config.cooldown_seconds - 1)
    world.advance(seconds=1)
    erase_proposed(world, C1)
    world.settle()
    assert world.content() == staying
