"""Outside stores hear of an attached app's chats and users as they do of the built-in store's."""

import pytest

from chatpurge.aws.stores import Stores
from chatpurge.deployment.context import Pipeline
from chatpurge.deployment.settings import Settings
from tests.agentcore_mock import AgentCoreMock
from tests.guarantees.test_user_data import CONNECTIONS, DECISION, Memory
from tests.operations.test_signatures import signed


def deploy(world, app, connection, mode="enforce"):
    given = {"sources": {"app": app.source | {"mode": mode}}, "connections": {"memory": connection}}
    world.settings = Settings.from_context(given)
    config = world.config.model_copy(update=world.settings.published_names)
    world.pipeline = Pipeline(Stores(config, world.stores.clients, threads=1), world.settings)


def connect(world, app, mode="enforce"):
    deploy(world, app, CONNECTIONS["memory"], mode)
    store = world.pipeline.connectors["memory"] = Memory()
    store.records = {("acme", chat.user, world.now) for chat in app.chats}
    world.pipeline.terms.refresh()
    world.advance(seconds=1)
    return store


@pytest.mark.parametrize("name", ["genu", "bedrock"])
def test_a_store_gets_the_real_ids_of_their_chats_and_users(request, world, name, purge, finish, tmp_path):
    app = request.getfixturevalue(name)
    store, user = connect(world, app), app.chats[0].user
    others = [one for one in store.users() if one[1] != user]
    request_id = purge(user_id=user)
    finish()
    asked = {(one.kind, one.chat_id, one.user_id) for batch in store.batches for one in batch}
    assert asked == {("user", None, user), *(("chat", c.id, user) for c in app.chats if c.user == user)}
    assert (store.users(), bool(others)) == (others, True)
    for subject in (("--request", request_id), ("--user", user)):
        assert signed(world, tmp_path / "receipt.jws", *subject)["state"] == "confirmed"


@pytest.mark.parametrize(
    ("mode", "is_theirs", "is_kept"),
    [("enforce", True, True), ("enforce", False, False), ("observe", False, True)],
)
def test_a_held_chat_keeps_its_users_data_or_if_unseen_anyones(
    world, genu, purge, finish, mode, is_theirs, is_kept
):
    store, user = connect(world, genu, mode), genu.chats[0].user
    held = next(chat for chat in genu.chats if (chat.user == user) == is_theirs)
    world.api("POST", "/v1/holds", **DECISION, chat_id=held.id)
    purge(user_id=user)
    finish()
    assert (("acme", user) in store.users()) == is_kept


def test_two_users_chats_of_one_id_each_go_from_a_store_that_files_by_user(
    world, bedrock, purge, finish, monkeypatch
):
    monkeypatch.setattr("chatpurge.purge.erasing.asking_connectors.CONNECTION_SECONDS", 300)
    with AgentCoreMock() as memory:
        deploy(world, bedrock, memory.connection())
        for user in ("al", "bo"):
            bedrock.put(PK=user, SK=f"{user}#CONV#c1", CreateTime=int(world.now.timestamp()) * 1000)
            memory.add_event(f"acme/{user}", "c1")
        staying = {memory.add_event("acme/al", "c10"), memory.add_event("acme/cy", "c1")}
        world.advance(seconds=1)
        purge("c1")
        finish()
        assert (memory.stored(), world.receipt(chat_id="c1")["state"]) == (staying, "confirmed")
