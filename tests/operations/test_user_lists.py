"""Many users in one request."""

import pytest

from chatpurge.core import keys
from chatpurge.ledger import id_lists, records
from tests.operations.sample import chats, purge, stored_chats

LEAVERS = [f"leaver{number}@example.com" for number in range(300)]


def request(world, request_id="r"):
    return records.read(world.stores, keys.record("acme", "request", request_id))


def digests(*users):
    return tuple(keys.user_digest("acme", user) for user in users)


@pytest.mark.parametrize(
    ("users", "with_files", "gone"),
    [
        (["u2", "u", "U1"], False, "c2"),
        (["u2", "nobody"], True, "c2 c2.file"),
        (["u1", "u2"], False, "old c1 c1.file c10 c2"),
    ],
)
def test_a_list_takes_what_its_users_made_and_nothing_else(world, sample, users, with_files, gone):
    purge(world, user_ids=users, with_files=with_files)
    world.settle()
    sample.assert_gone(gone)


def test_300_users_are_one_request_that_keeps_only_their_digests(world):
    for number in (0, 150, 299):
        chats(world, f"c{number}", user=LEAVERS[number])
    chats(world, "stays")
    preview = world.api("POST", "/v1/previews", account_id="acme", user_ids=LEAVERS)
    assert (preview["chats"], preview["users_found"]) == (3, [LEAVERS[0], LEAVERS[150], LEAVERS[299]])

    assert purge(world, user_ids=LEAVERS, request_id="r")["all_hidden"]
    assert "leaver" not in str(world.rows("ledger")) + str(world.rows("audit"))
    world.advance(seconds=1)
    chats(world, "later", user=LEAVERS[0])
    purge(world, user_ids=LEAVERS, request_id="r")
    purge(world, 409, user_ids=LEAVERS[1:], request_id="r")
    purge(world, 409, chat_ids=list(digests(*LEAVERS)), request_id="r")
    world.settle()

    assert stored_chats(world) == {"stays", "later"}
    receipt = world.receipt(request_id="r")
    assert (receipt["state"], receipt["members"]["outcomes"]) == ("confirmed", {"purged": 3})
    assert id_lists.user_digests(world.stores, request(world)) == digests(*LEAVERS)
    entries = world.api("GET", "/v1/audit", account_id="acme")["entries"]
    assert [one["details"]["users"] for one in entries if one["action"] == "Request Received"] == [300]


def test_a_request_of_one_user_or_of_none_gives_its_digests_too(world):
    chats(world, "a")
    purge(world, user_id="u1", request_id="one")
    purge(world, chat_ids=["a"], request_id="none")
    assert id_lists.user_digests(world.stores, request(world, "one")) == digests("u1")
    assert id_lists.user_digests(world.stores, request(world, "none")) == ()


def test_users_come_in_parts_that_cannot_be_mixed_with_chats(world):
    for name in "abc":
        chats(world, name, user=f"user-{name}")

    def send(request_id, part, expect=200, **ids):
        world.api("PUT", "/v1/purge-ids", expect, account_id="acme", request_id=request_id, part=part, **ids)

    send("mixed", 0, 400, user_ids=["user-c"], chat_ids=["c"])
    send("mixed", 0, user_ids=["user-c"])
    send("mixed", 1, chat_ids=["c"])
    assert "all user_ids" in purge(world, 400, request_id="mixed", id_parts=2)["message"]
    send("r", 0, user_ids=["user-a"])
    send("r", 1, user_ids=["user-b"])
    purge(world, request_id="r", id_parts=2)
    world.settle()
    assert stored_chats(world) == {"c"}
    assert "user-" not in str(world.rows("ledger"))
