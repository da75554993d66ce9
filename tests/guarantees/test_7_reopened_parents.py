"""Guarantee 7: a folder, an account or a request is never further along than a chat in it."""

import pytest

from chatpurge.core import keys
from chatpurge.core.copies import Attempt
from chatpurge.ledger import reopening
from tests.guarantees.test_7_changes_of_settings import purge, redeploy
from tests.library.kit import place_hold, release_hold

OPENAI = {"openai": {"provider": "openai", "secret": "key"}}
SEARCH = {"search": {"provider": "lambda", "function": "erase"}}


@pytest.fixture
def world(make_world):
    world = make_world(connections=OPENAI)
    answer(world, Attempt("deleted"))
    world.account().create_folder("F", folder_id="f1")
    world.account().create_chat("u1", chat_id="c1", folder_id="f1")
    return world


def answer(world, attempt):
    world.pipeline.deleter.delete = world.pipeline.deleter.notify = lambda *_, **__: attempt


def unconfirmed(world):
    rows = world.rows("ledger").values()
    return {row["id"] for row in rows if row.get("state") in ("hidden", "erased")}


def late_copy(world):
    world.account().track(connection="openai", remote_id="resp_1", chat_id="c1")


def late_object(world):
    reopening.reopen(world.stores, [keys.record("acme", "chat", "c1")])


def new_store(world):
    redeploy(world, connections=OPENAI | SEARCH)
    purge(world, chat_ids=["c1"], request_id="again")


@pytest.mark.parametrize("reopen", [late_copy, late_object, new_store])
def test_every_parent_is_open_for_as_long_as_a_reopened_chat(world, reopen):
    purge(world, chat_ids=["c1"], request_id="of-chat")
    world.run_for(hours=3)
    purge(world, folder_id="f1", request_id="of-folder")
    world.run_for(hours=3)
    world.api("POST", "/v1/offboardings", account_id="acme", ticket="T-1")
    world.run_for(hours=3)
    assert unconfirmed(world) == set()

    hold = place_hold(world, chat_id="c1")
    reopen(world)
    answer(world, Attempt("deleted"))
    world.run_for(hours=3)
    assert unconfirmed(world) - {"again"} == {"c1", "of-chat", "f1", "of-folder", "0"}

    release_hold(world, hold)
    world.run_for(hours=4)
    assert unconfirmed(world) == set()


def test_a_folder_waits_for_the_second_pass_of_a_chat_that_was_erased_before_it(world):
    chat = world.account().chat("c1")
    scratch = chat.scratch_access().uri.split("/", 3)[3]
    chat.delete()
    world.first_pass()
    world.s3.put_object(Bucket=world.config.bucket, Key=scratch + "late", Body=b"x")
    hold = place_hold(world, chat_id="c1")
    world.account().folder("f1").delete()
    world.run_for(hours=5)
    receipt = world.receipt(folder_id="f1")
    assert (receipt["state"], receipt["waiting_on"], len(world.objects())) == ("erased", "hold", 1)

    release_hold(world, hold)
    world.run_for(hours=3)
    assert (world.receipt(folder_id="f1")["state"], world.content()) == ("confirmed", {})
    assert not [key for key in world.rows("ledger") if "#purging#" in key[0]]
