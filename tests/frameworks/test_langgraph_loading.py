"""A checkpointer loads the checkpoint that it saved last by its key, but never in place of a newer one."""

import pytest

from chatpurge import Gone
from chatpurge.aws.dynamo import marshal
from chatpurge.aws.parallel import together
from chatpurge.core import keys
from chatpurge.frameworks.langgraph import Checkpointer
from chatpurge.store import state
from tests.frameworks.scripted.langgraph import answer, config, graph
from tests.library.kit import LARGE

SIZES = pytest.mark.parametrize("padding", ["", LARGE], ids=["in a row", "in the bucket"])


def server(world):
    return graph(Checkpointer(world.account()), answer)


def say(app, text):
    app.invoke({"messages": [("user", text)]}, config(), durability="sync")


def load(world, app):
    """The first letter of each question, and how many queries loading took."""
    with world.hook("Query", lambda _: None) as queries:
        messages = app.get_state(config()).values.get("messages", [])
    return "".join(message.content[0] for message in messages[::2]), queries.calls


def restore(world, backup):
    for key in world.rows().keys() - backup.keys():
        world.stores.db.commit(world.stores.chats.delete(keys.Key(*key)))
    for row in backup.values():
        world.stores.db.client.put_item(TableName="chats", Item=marshal(row))


@SIZES
def test_a_thread_that_nobody_else_writes_to_loads_without_a_query(world, padding):
    app = server(world)
    for said in ("a", "ab", "abc"):
        say(app, said[-1] + padding)
        assert load(world, app) == (said, 0)


@SIZES
def test_servers_that_take_turns_see_each_others_turns(world, padding):
    one, other = server(world), server(world)
    for app, text in zip([one, other, one, one, other, one], "abcdef", strict=True):
        say(app, text + padding)
    assert [load(world, app)[0] for app in (one, other)] == ["abcdef", "abcdef"]


def test_servers_that_always_take_turns_stop_reading_by_key(world):
    servers = [server(world), server(world)]
    for turn in range(4):
        say(servers[turn % 2], "a")
    with world.hook("GetItem", lambda _: None, when=lambda params: "STATE#" in str(params)) as by_key:
        for turn in range(6):
            say(servers[turn % 2], "a")
    assert by_key.calls == 0


def test_a_write_of_another_server_in_the_middle_of_a_turn_is_not_passed_over(world):
    app, other = server(world), Checkpointer(world.account())
    say(app, "a")
    saved = other.get_tuple(config())
    other.put(saved.config, saved.checkpoint | {"id": "2-later"}, saved.metadata, {})
    app.checkpointer.put(saved.config, saved.checkpoint | {"id": "2-earlier"}, saved.metadata, {})
    assert app.checkpointer.get_tuple(config()).checkpoint["id"] == "2-later"


@SIZES
def test_a_restore_or_a_prune_is_seen(world, padding):
    app = server(world)
    say(app, "a" + padding)
    backup = world.rows()
    say(app, "b")
    restore(world, backup)
    assert load(world, app)[0] == "a"
    say(app, "c")
    say(app, "d")
    app.checkpointer.prune(["c1"], strategy="delete")
    assert load(world, app)[0] == ""


@SIZES
def test_guarantee_1_a_restore_does_not_bring_back_what_another_server_pruned(world, padding):
    """The restored row has the very sum that the first server remembers."""
    app = server(world)
    say(app, "a" + padding)
    backup = world.rows()
    server(world).checkpointer.prune(["c1"], strategy="delete")
    restore(world, backup)
    assert load(world, app)[0] == ""


def test_a_chat_that_an_older_library_may_write_to_is_always_queried(world):
    world.account().create_chat("u1", chat_id="c1")
    world.stores.db.commit(world.stores.chats.update(keys.chat("acme", "c1"), {"state_sum": None}))
    app = server(world)
    say(app, "a")
    assert load(world, app) == ("a", 1)


@pytest.fixture
def last_call_first(monkeypatch):
    """Calls that run side by side may end in either order."""
    monkeypatch.setattr(state, "together", lambda *calls, threads: together(*calls[::-1], threads=1)[::-1])


@pytest.mark.parametrize(("seconds", "objects"), [(0, 1), (2, 0)])
def test_guarantee_4_an_upload_beside_the_check_gets_no_row_and_is_erased(
    world, last_call_first, seconds, objects
):
    chat = world.account().create_chat("u1", chat_id="c1")
    saved = state.State(world.stores, "acme", "c1", "app")
    saved.open()
    chat.delete()
    world.advance(seconds=seconds)
    rows = world.rows()
    with pytest.raises(Gone):
        saved.put("name", [], 2 * LARGE.encode(), usually_new=True)
    assert (world.rows(), len(world.objects())) == (rows, objects)
    world.settle()
    assert world.content() == {}


def test_guarantee_1_a_slow_read_by_key_returns_nothing_of_a_chat_that_went(world, last_call_first):
    app = server(world)
    say(app, "a" + LARGE)

    def delete(_):
        world.account().chat("c1").delete()
        world.advance(seconds=2)

    with world.hook("GetObject", delete):
        assert load(world, app) == ("", 0)
