"""Guarantee 7: a copy that is tracked long after a purge takes nothing off a receipt, and blocks none."""

import pytest

from chatpurge.core.copies import Attempt
from tests.guarantees.test_7_changes_of_settings import purge, redeploy
from tests.mapped import apps

OPENAI = {"openai": {"provider": "openai", "secret": "key"}}
VECTORS = {"vectors": {"provider": "lambda", "function": "erase"}}


def answer(world, attempt):
    world.pipeline.deleter.delete = world.pipeline.deleter.notify = lambda *_, **__: attempt


def track(world, chat_id, remote_id):
    world.account().track(connection="openai", remote_id=remote_id, model="gpt-5", chat_id=chat_id)


def listed(receipt):
    return sorted((copy["connection"], copy["remote_id"]) for copy in receipt["copies"])


@pytest.mark.parametrize("ending", ["deleted", "waived"])
def test_guarantee_7_a_reopened_accounts_receipt_keeps_copies_that_are_deleted_again(make_world, ending):
    world = make_world(connections=OPENAI | VECTORS)
    answer(world, Attempt("deleted"))
    world.account().create_chat(user="u1", chat_id="c1")
    track(world, "c1", "resp_1")
    world.api("POST", "/v1/offboardings", account_id="acme", ticket="T-1")
    world.run_for(hours=4)
    world.api("POST", "/v1/reopenings", account_id="acme", ticket="T-2")
    before = listed(world.receipt())
    assert {("openai", "resp_1"), ("vectors", "c1")} <= set(before)

    world.advance(hours=1)
    track(world, "c1", "resp_1")
    track(world, "c1", "resp_2")
    if ending == "waived":
        answer(world, Attempt("pending", "Http403"))
        world.erase()
        world.api("POST", "/v1/waivers", account_id="acme", ticket="T-3")
    world.run_for(hours=4)

    assert world.receipt(chat_id="c1")["state"] == "confirmed"
    assert listed(world.receipt()) == before


def test_guarantee_7_a_late_copy_of_a_confirmed_chat_does_not_wait_for_its_removed_source(make_world):
    world = make_world(connections=OPENAI)
    app = apps.preset("genu", world.now)
    app.create(world.dynamodb, world.s3)
    redeploy(world, connections=OPENAI, sources={"app": app.source | {"mode": "enforce"}})
    confirmed, still_open = (chat.id for chat in app.chats[:2])
    purge(world, chat_ids=[confirmed])
    world.run_for(hours=4)
    purge(world, chat_ids=[still_open])
    world.first_pass()
    redeploy(world, connections=OPENAI)
    answer(world, Attempt("deleted"))

    track(world, confirmed, "resp_late")
    world.run_for(hours=4)

    receipt = world.receipt(chat_id=confirmed)
    assert (receipt["state"], listed(receipt)) == ("confirmed", [("openai", "resp_late")])
    waiting = world.receipt(chat_id=still_open)
    assert (waiting["state"], waiting["waiting_on"]) == ("erased", "error")
