"""Crashes, refusals and rows that make no sense: nothing is lost, and nothing is claimed."""

from contextlib import suppress

import pytest

from chatpurge.core import clock
from chatpurge.core.clock import Deadline
from chatpurge.ledger import records
from chatpurge.purge.erasing.batch import erase_batch
from tests.mapped import apps
from tests.mapped.apps import without
from tests.world import Crash


def test_a_crash_after_each_write_strands_nothing(world, helpdesk, purge):
    chat, before = helpdesk.chats[0], helpdesk.state()
    world.cli("source", "plan", "app")
    purge(chat, account="north")
    world.advance(minutes=16)

    def destroys(params):
        return "Delete" in str(params) and ("example-helpdesk" in str(params) or "P#app" in str(params))

    def crash(_):
        raise Crash

    with world.hook("*", crash, after=True, when=destroys) as crashes:
        for _ in range(12):
            with suppress(Crash):
                world.erase()
            if world.receipt("north", chat_id=chat.id)["state"] != "hidden":
                break
            world.advance(minutes=2)

    assert crashes.calls >= 6
    assert (helpdesk.state(), world.rows()) == (without(before, chat), {})


def test_an_object_that_cannot_be_deleted_keeps_its_pointers_and_delays_no_other(world, genu, purge, finish):
    stuck, other, before = genu.chats[1], genu.chats[2], genu.state()
    (key,) = stuck.keys
    purge(stuck, other)
    refusal = {"Errors": [{"Key": key, "Code": "AccessDenied"}]}
    with world.hook("DeleteObjects", lambda params: refusal, when=lambda params: key in str(params)):
        world.first_pass()

    receipt = world.receipt(chat_id=stuck.id)
    assert (receipt["state"], receipt["waiting_on"]) == ("hidden", "error")
    assert genu.state() == without(
        before, other, rows=[row for row in stuck.rows if row[0] == "user#user-ab"]
    )
    finish()
    assert genu.state() == without(before, stuck, other)


@pytest.mark.parametrize(
    ("operation", "answer"), [("DeleteObjects", {}), ("BatchWriteItem", {"UnprocessedItems": {}})]
)
def test_a_delete_that_only_says_it_worked_is_not_believed(world, bedrock, purge, operation, answer):
    chat = bedrock.chats[1]
    purge(chat)
    with world.hook(operation, lambda params: answer, when=lambda params: "example-bedrock" in str(params)):
        world.first_pass()
    receipt = world.receipt(chat_id=chat.id)
    assert (receipt["state"], receipt["waiting_on"]) == ("hidden", "error")


def test_markers_and_unfinished_uploads_go_too(world, bedrock, purge, finish):
    chat, before = bedrock.chats[1], bedrock.state()
    where = {"Bucket": bedrock.buckets[0], "Key": min(chat.keys)}
    world.s3.delete_object(**where)
    world.s3.create_multipart_upload(**where)
    purge(chat)
    finish()
    assert bedrock.state() == without(before, chat)


def test_an_empty_pointer_stops_the_purge_and_takes_nothing_of_others(world, helpdesk, purge):
    helpdesk.put(ref="T/t1", seq=3, runs=[{"id": ""}])
    helpdesk.put(ref="R/", seq=1)
    world.cli("source", "plan", "app")
    purge("t1", account="north")
    before = helpdesk.state()
    world.first_pass()

    assert helpdesk.state() == before
    assert [one["error"] for one in world.api("GET", "/v1/status")["failing"] if one["kind"] == "chat"] == [
        "EmptyValue"
    ]


@pytest.mark.parametrize("hidden", [False, True])
def test_an_id_that_starts_another_takes_none_of_its_rows(world, bedrock, purge, finish, hidden):
    for chat in ("a", "a#b"):
        bedrock.put(PK="bo", SK=f"bo#CONV#{chat}", CreateTime=clock.now())
        bedrock.put(PK="bo", SK=f"bo#RELATED_DOCUMENT#{chat}#source#1")
    if hidden:
        world.api("POST", "/v1/holds", account_id="acme", ticket="L-1", chat_id="a#b")
        purge("a#b")
    before = bedrock.state()
    purge("a")
    finish()
    assert bedrock.state() == without(
        before, rows=[("bo", "bo#CONV#a"), ("bo", "bo#RELATED_DOCUMENT#a#source#1")]
    )


def test_an_id_that_another_account_has_taken_since_is_left_alone(world, helpdesk, purge):
    world.cli("source", "plan", "app")
    purge("t1", account="north")
    helpdesk.put(ref="T/t1", seq=0, org="south", opened=world.now.isoformat())
    before = helpdesk.state()
    world.first_pass()

    assert helpdesk.state() == before
    assert world.receipt("north", chat_id="t1")["waiting_on"] == "error"


def test_going_back_to_observe_stops_open_purges_until_enforce_returns(world, genu, attach, purge, finish):
    chat, before = genu.chats[1], genu.state()
    purge(chat)
    hidden = genu.state()
    attach(genu, mode="observe")
    world.first_pass()

    assert genu.state() == hidden
    assert world.receipt(chat_id=chat.id)["waiting_on"] == "error"
    attach(genu)
    finish()
    assert genu.state() == without(before, chat)


def test_a_purge_of_an_observed_source_takes_nothing_and_its_receipt_always_says_so(
    world, attach, purge, finish
):
    app = attach(apps.preset("genu", world.now), mode="observe")
    before = app.state()
    observed = purge(user_id="user-a")
    world.settle()
    assert app.state() == before

    attach(app)
    enforced = purge(app.chats[3])
    said = {
        request: any(
            "observe mode" in one["what"] for one in world.receipt(request_id=request)["remaining_copies"]
        )
        for request in (observed, enforced)
    }
    assert said == {observed: True, enforced: False}


def test_a_request_whose_members_are_all_confirmed_is_not_said_to_have_passed_a_source_by(
    world, genu, attach, purge, finish
):
    chat, before = genu.chats[1], genu.state()
    request = purge(chat)
    world.first_pass()
    world.advance(hours=2)
    (member,) = records.of_subject(world.stores, "acme", "chat", chat.id)
    erase_batch(world.pipeline, [member.key], Deadline(60))
    assert records.of_subject(world.stores, "acme", "request", request)[0].state == "erased"
    assert genu.state() == without(before, chat)
    said = world.receipt(request_id=request)

    attach(genu, mode="observe")
    for _ in range(2):
        receipt = world.receipt(request_id=request)
        assert (receipt["state"], receipt["remaining_copies"]) == ("confirmed", said["remaining_copies"])
        finish()


def test_check_leaves_parked_rows_alone(world, genu, purge):
    purge(genu.chats[0])
    assert world.cli("check").code == 0
