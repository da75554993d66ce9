"""Each way of looking up is proven on its own, and a right setting raises no alarm."""

import pytest

from tests.connectors import conftest
from tests.connectors.stores import Index, Memory, Traces
from tests.connectors.test_contract import case

deploy = conftest.deploy

RIGHT = {
    "opensearch": {"user_field": "user_id", "created_field": "created"},
    "langfuse": {"user": "{user}", "visible_days": "all"},
    "agentcore_memory": {},
}
WRONG = {"opensearch": {"user_field": "file_id"}, "langfuse": {"user": "user-{user}"}}


def store_of(request, name):
    if name == "opensearch":
        return Index(request.getfixturevalue("opensearch"))
    return Traces() if name == "langfuse" else Memory()


def doubts(app, answer):
    """The unproven parts on a request's receipt, and those in the status."""
    stores = app.world.receipt(request_id=answer["request_id"])["stores"]
    in_status = app.world.api("GET", "/v1/status")["stores"]
    return [one["part"] for one in stores if one["answer"] != "answered"], [one["part"] for one in in_status]


@pytest.mark.parametrize("name", [case(name) for name in WRONG])
def test_a_wrong_lookup_by_user_is_noticed_once_it_is_used(request, deploy, name):
    app = deploy(store_of(request, name), **RIGHT[name] | WRONG[name])
    app.chat("c1"), app.chat("c2")
    own = app.store.share(users=["u1"])
    assert doubts(app, app.decide("purges", chat_ids=["c1"])) == ([], [])
    assert doubts(app, app.decide("purges", user_id="u1")) == (["lookup by user"], ["lookup by user"])
    assert app.store.stored() == {own}


@pytest.mark.parametrize("name", [case(name) for name in RIGHT])
def test_a_chats_data_that_names_its_user_proves_the_lookup_by_user(request, deploy, name):
    app = deploy(store_of(request, name), **RIGHT[name])
    app.chat("c1")
    assert doubts(app, app.decide("purges", user_id="u1")) == ([], [])
    assert app.store.stored() == set()


@pytest.mark.parametrize("name", [case("opensearch")])
@pytest.mark.parametrize(("field", "unproven"), [("folder_id", []), ("file_id", ["lookup by folder"])])
def test_a_chats_document_proves_only_a_right_folder_field(request, deploy, name, field, unproven):
    app = deploy(store_of(request, name), folder_field=field)
    app.world.account().create_folder("Q3", folder_id="f1")
    app.world.account().create_chat(user="u1", chat_id="c1", folder_id="f1")
    app.store.add(tenant="acme", chat_id="c1", folder_id="f1")
    assert doubts(app, app.decide("purges", folder_id="f1")) == (unproven, unproven)


@pytest.mark.parametrize("request_id", ["r1", "r2", "r3", "r4", "r5", "r6", "r7", "r8"])
def test_a_chats_session_proves_the_lookup_by_chat_even_if_its_users_purge_erased_it(deploy, request_id):
    """The request's id decides the lane of the user's record, and so which of the two purges comes first."""
    app = deploy(Memory())
    app.chat("c1")
    assert doubts(app, app.decide("purges", user_id="u1", request_id=request_id)) == ([], [])
    assert app.store.stored() == set()


def test_a_session_of_no_known_chat_proves_nothing_about_the_lookup_by_chat(deploy):
    app = deploy(Memory())
    app.chat("c1", items=0), app.store.put("acme", "session-c1", "u1")
    assert doubts(app, app.decide("purges", user_id="u1")) == (["lookup by chat"], ["lookup by chat"])
