"""An id with invisible edges is read in one way, and a hold on one keeps what it was meant to keep."""

import pytest

from chatpurge.core.errors import InvalidInput
from chatpurge.ledger import holds
from tests.operations.sample import as_json, chats, deliver, event, purge, stored_chats

PASTED = ["u1 ", " u1", "u1\n", "\ufeffu1", "u1\u200b", "u1\u00a0", "\u3000u1"]


@pytest.mark.parametrize("pasted", PASTED)
def test_every_route_and_flag_points_out_a_pasted_id_and_changes_nothing(world, pasted):
    chats(world, "c1")
    before = world.content(), world.rows("ledger")
    for method, path, more in (
        ("POST", "/v1/holds", {"ticket": "T", "user_id": pasted}),
        ("POST", "/v1/purges", {"ticket": "T", "user_id": pasted}),
        ("POST", "/v1/previews", {"user_ids": ["u2", pasted]}),
        ("POST", "/v1/exports", {"ticket": "T", "user_id": pasted}),
        ("GET", "/v1/places", {"user_id": pasted}),
    ):
        assert "give 'u1'" in world.api(method, path, 400, account_id="acme", **more)["message"]
    for command in (("hold", "place"), ("purge", "--yes")):
        result = world.cli(*command, "acme", "--user", pasted, "--ticket", "T")
        assert (result.code, "give 'u1'" in result.err) == (2, True)
    with pytest.raises(InvalidInput, match="user_id has a space"):
        deliver(world, event(world, "User Offboarded", user_id=pasted))
    assert (world.content(), world.rows("ledger")) == before


def test_an_id_that_is_stored_with_its_edges_means_itself(world):
    chats(world, "plain")
    chats(world, "odd", user="u1 ")
    purge(world, user_id="u1 ")
    world.settle()
    purge(world, user_id="u1 ")
    world.settle()
    assert stored_chats(world) == {"plain"}


@pytest.mark.parametrize(("account", "code"), [("acne", 1), ("acne ", 2)])
def test_a_hold_on_an_unknown_account_is_placed_only_on_purpose_and_stays_pointed_out(world, account, code):
    chats(world, "c1")
    assert world.cli("hold", "place", account, "--ticket", "T").code == code
    assert holds.placed(world.stores) == []
    assert world.cli("hold", "place", account, "--ticket", "T", "--as-given").code == 0
    assert "keeps nothing" in world.cli("hold", "list").err
    assert "keeps nothing" in world.cli("status").out


@pytest.mark.parametrize("scope", [{"user_id": "u1 "}, {"chat_id": "\u200bc1"}])
def test_a_hold_that_was_stored_with_edges_keeps_the_plain_id(world, scope):
    chats(world, "c1")
    chats(world, "c2", user="u2")
    held = holds.place(world.stores, "acme", ticket="L-1", actor="legal", **scope)
    purge(world, chat_ids=["c1", "c2"])
    world.settle()
    assert stored_chats(world) == {"c1"}
    assert [one["id"] for one in as_json(world.cli("hold", "list", "--json"))["holds"]] == [held.id]
    export = world.api("POST", "/v1/exports", account_id="acme", ticket="T", hold_id=held.id)
    assert {export["hold"]["user_id"], export["hold"]["chat_id"]} - {None} <= {"u1", "c1"}
    world.api("POST", "/v1/holds/release", id=held.id)
    world.settle()
    assert stored_chats(world) == set()
