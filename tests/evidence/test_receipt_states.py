"""Each state of a purge has its own words, and every view gives the same facts."""

import re

import pytest

from chatpurge.core.receipt import Receipt
from chatpurge.evidence.receipt_views import as_html, as_text
from tests.guarantees.test_7_every_store import INDEX, MEMORY, SEARCH, Outside
from tests.operations.sample import as_json, chats, hold, purge
from tests.operations.test_receipts import Page
from tests.web.client import Pages


def words(receipt, lang="en"):
    """Of the operator's text, and of the customer's page."""
    receipt = Receipt.model_validate(receipt)
    return [" ".join(one.split()) for one in (as_text(receipt, lang), Page(as_html(receipt, lang)).text)]


def test_a_user_who_was_never_purged_is_not_purged(world):
    chats(world, "a", "b")
    receipt = world.receipt(user_id="u1")
    assert receipt["status"] == "not_purged"
    for view in words(receipt):
        assert "Not purged No erasure is on record for this user, who has 2 chats" in view
        assert not re.search("(?i)hidden|not erased yet", view)
    assert "消去未着手" in words(receipt, "ja")[1]


def test_a_request_for_one_user_names_that_user(world):
    chats(world, "a")
    purge(world, user_id="u1", request_id="r")
    world.settle()
    for view in words(world.receipt(request_id="r", user_id="u1")):
        assert "The data requested for user u1 was erased" in view


def test_a_request_that_matched_nothing_is_not_called_confirmed(world):
    chats(world, "a")
    purge(world, chat_ids=["typo"], request_id="r")
    world.settle()
    receipt = world.receipt(request_id="r")
    assert (receipt["status"], "State Matched nothing" in words(receipt)[0]) == ("matched_nothing", True)


def test_a_failing_store_is_being_retried_only_once_it_has_failed(world):
    outside = Outside(world)
    outside.deploy(connections={"search": SEARCH})
    outside.is_down = True
    chats(world, "a")[0].delete()
    assert world.receipt(chat_id="a")["status"] == "in_progress"
    world.first_pass()
    assert world.receipt(chat_id="a")["status"] == "being_retried"
    outside.is_down = False
    world.run_for(hours=6)
    assert world.receipt(chat_id="a")["status"] == "confirmed"


def test_a_customers_page_for_a_held_chat_is_neutral_and_true(make_world):
    world = make_world(connections={"openai": {"provider": "openai", "secret": "key"}})
    chats(world, "a")
    world.account().track(
        connection="openai", kind="response", remote_id="resp_1", model="gpt-6-luna", chat_id="a"
    )
    hold(world, chat_id="a")
    purge(world, chat_ids=["a"])
    world.first_pass()
    receipt = world.receipt(chat_id="a")
    page = words(receipt)[1]
    assert receipt["status"] == "held"
    assert "It has not been deleted yet." in page
    assert "What stayed All that is not erased yet" in page
    assert not re.search(r"(?i)\btried|trying|\bhold|\bheld", page)


def test_exposure_of_an_account_names_its_connected_stores(make_world):
    connections = {
        "memory": MEMORY,
        "index": INDEX | {"mode": "observe"},
        "theirs": INDEX | {"account": "other", "index": "x"},
    }
    world = make_world(connections=connections)
    chats(world, "a")
    own = as_json(world.cli("exposure", "--provider", "openai", "--account", "acme", "--json"))["own_copies"]
    stores = {one["holder"]: one["deletable"] for one in own if one["id"].startswith("connection:")}
    assert stores == {"Connection memory": True, "Connection index": False}
    kept = [one["what"] for one in own if one["holder"] == "Connection memory" and not one["deletable"]]
    assert "long-term memory" in "".join(kept)


def test_the_providers_page_gives_the_demos_stand_in_the_terms_that_receipts_do(make_world):
    stand_in = {"provider": "openai", "secret": "key", "base_url": "http://127.0.0.1:9/v1"}
    text = Pages(make_world(web=True, connections={"openai": stand_in})).sign_in().get("providers").text
    assert ("Abuse-monitoring log" in text, "terms of one provider are unknown" in text) == (True, False)


def test_show_lists_a_removed_store_for_a_living_chat_that_it_may_have(world):
    outside = Outside(world)
    outside.deploy(connections={"search": SEARCH})
    world.pipeline.terms.refresh()
    chats(world, "old")
    world.advance(hours=1)
    outside.deploy()
    world.pipeline.terms.refresh()
    world.advance(hours=1)
    chats(world, "new")

    def holders(chat_id):
        return {
            one["holder"]
            for one in world.api("GET", "/v1/places", account_id="acme", chat_id=chat_id)["places"]
        }

    assert holders("old") - holders("new") == {"Connection search"}


@pytest.mark.parametrize("by", ["user", "ids"])
def test_the_receipt_of_400_chats_and_four_connections_takes_a_handful_of_queries(world, by):
    Outside(world).deploy(connections={name: SEARCH | {"function": name} for name in "abcd"})
    ids = [f"c{number}" for number in range(400)]
    folder = world.account().create_folder("Q3")
    world.account().create_chat(user="u1", chat_id=ids[0], folder_id=folder.id).attach("a.txt", b"1")
    chats(world, *ids[1:])
    purge(world, request_id="r", **({"user_id": "u1"} if by == "user" else {"chat_ids": ids}))
    world.settle()
    with world.hook("Query", lambda _: None) as queries:
        receipt = world.receipt(request_id="r")
    assert (receipt["state"], len(receipt["copies"]), receipt["stayed"]["folder_files"]) == (
        "confirmed",
        1600,
        1,
    )
    assert queries.calls <= 25
