"""Rule 5: a parent goes last, and a hold on anything in it keeps all that is its own."""

import pytest

from chatpurge.aws.dynamo import marshal
from chatpurge.core import keys
from tests.races.scene import (
    DECISION,
    full_chat,
    hold,
    land,
    meanwhile,
    naming,
    offboard,
    release,
    to_second_pass,
    track,
)


def own_data(world, account, parent):
    """A parent with something of its own in each store; how to purge it; how to ask for its receipt."""
    if parent == "account":
        land(world, "accounts/acme/ownerless")
        return None, lambda: offboard(world), {}
    folder = account.create_folder("work", "f1")
    folder.attach("a.csv", b"a")
    track(world, "of-folder", folder_id="f1")
    return "f1", folder.delete, {"folder_id": "f1"}


@pytest.mark.parametrize("parent", ["folder", "account"])
def test_rule_5_a_parent_is_not_erased_while_a_member_is_stuck(world, account, parent):
    folder_id, purge, subject = own_data(world, account, parent)
    own, copies = set(world.content()), set(world.provider.copies)
    full_chat(world, folder_id=folder_id)
    purge()
    denied = {"Error": {"Code": "AccessDenied"}}
    with world.hook("Query", lambda _: denied, when=naming("C#acme#c1")):
        world.first_pass()
    assert set(world.content()) >= own
    assert world.provider.copies == copies
    assert world.receipt(**subject)["state"] == "hidden"
    world.settle()
    assert (world.content(), world.provider.copies) == ({}, set())


@pytest.mark.parametrize("parent", ["folder", "account"])
def test_rule_5_a_member_that_appears_after_the_listing_goes_before_its_parent(world, account, parent):
    """A restore from backup can put rows back."""
    folder_id, purge, subject = own_data(world, account, parent)
    own = world.content()
    account.create_chat("u1", "title", "c1", folder_id)
    restored = {key: row for key, row in world.rows().items() if key not in own}
    for key in restored:
        world.dynamodb.delete_item(TableName="chats", Key=marshal(keys.Key(*key)._asdict()))
    purge()
    world.erase()
    for row in restored.values():
        world.dynamodb.put_item(TableName="chats", Item=marshal(row))
    world.first_pass()
    assert set(world.content()) == {*own, *restored}
    assert world.receipt(**subject)["state"] == "hidden"
    world.settle()
    assert world.content() == {}


@pytest.mark.parametrize("scope", [{"chat_id": "c1"}, {"user_id": "u1"}])
def test_rule_5_a_hold_on_where_one_file_came_from_keeps_the_whole_folder(world, account, scope):
    _, purge, subject = own_data(world, account, "folder")
    chat = full_chat(world, folder_id="f1")
    chat.attach("evidence.csv", b"evidence")
    chat.delete()
    world.settle()
    before = set(world.content())
    purge()
    world.erase()
    hold_id = hold(world, **scope)
    world.settle()
    assert (set(world.content()), world.provider.copies) == (before, {"of-folder"})
    assert world.receipt(**subject)["waiting_on"] == "hold"
    release(world, hold_id)
    world.settle()
    assert (world.content(), world.provider.copies) == ({}, set())


def test_rule_5_any_hold_in_an_account_keeps_what_is_the_account_s_own(world, account):
    _, purge, _ = own_data(world, account, "account")
    own = world.content()
    full_chat(world, user="u10")
    hold(world, user_id="u1")
    purge()
    world.settle()
    assert world.content() == own


def test_rule_5_offboarding_leaves_a_hold_that_was_placed_during_its_last_pass(world, account):
    offboard(world)
    to_second_pass(world)
    with meanwhile(world, "ListMultipartUploads", lambda: hold(world, user_id="u1")):
        world.erase()
    assert world.receipt()["state"] == "confirmed"
    world.api("POST", "/v1/reopenings", **DECISION)
    full_chat(world).delete()
    before = world.content()
    world.settle()
    assert world.content() == before
    assert len(world.api("GET", "/v1/holds")["holds"]) == 1


def test_rule_5_a_request_is_not_announced_as_erased_before_its_members(world, account):
    account.create_chat("u1", chat_id="c1")
    world.api("POST", "/v1/purges", **DECISION, chat_ids=["c1"])
    world.erase()
    assert {row["action"] for row in world.rows("audit").values()} == {"Request Received", "Chat Hidden"}
