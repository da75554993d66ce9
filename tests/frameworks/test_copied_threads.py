"""A copy of a thread does not outlast its source, under any rule."""

from datetime import timedelta
from importlib import import_module

import pytest

from chatpurge import Gone

HOUR = timedelta(hours=1)


@pytest.fixture
def world(make_world):
    return make_world(allow_last_activity=True)


@pytest.fixture
def saver(world):
    return import_module("tests.frameworks.scripted.langgraph").Checkpointer(world.account(), user="u1")


def config(thread_id):
    return {"configurable": {"thread_id": thread_id, "checkpoint_ns": ""}}


def save(saver, thread_id):
    saver.put(config(thread_id), import_module("langgraph.checkpoint.base").empty_checkpoint(), {}, {})


def hidden(world):
    return {row["id"] for row in world.rows("ledger").values() if row.get("kind") == "chat"}


@pytest.mark.parametrize("exists", [False, True])
def test_a_copy_of_a_temporary_chat_ends_with_it(world, saver, exists):
    account = world.account()
    source = account.create_chat("u1", chat_id="source", expires_in=HOUR)
    save(saver, "source")
    world.advance(minutes=30)
    handle = account.create_chat("u1", chat_id="copy") if exists else None
    for _ in range(4 * exists):
        handle.append("user", "more")
    saver.copy_thread("source", "copy")
    assert saver.get_tuple(config("copy")) is not None
    assert account.chat("copy").expires_at == source.expires_at
    world.advance(minutes=30)
    calls = [handle.messages, lambda: handle.append("user", "late")] if exists else []
    for call in (lambda: account.chat("copy"), *calls):
        with pytest.raises(Gone):
            call()
    world.sweep()
    assert hidden(world) == {"source", "copy"}


@pytest.mark.parametrize("exists", [False, True])
def test_a_copy_of_a_busy_old_chat_has_its_activity_until_it_is_written_to(world, saver, exists):
    account = world.account()
    account.set_retention(28, actor="admin", counted_from="last_activity")
    for _ in range(2):
        save(saver, "source")
        world.advance(days=20)
    for target in ("copy", "continued"):
        if exists:
            account.create_chat("u1", chat_id=target)
        saver.copy_thread("source", target)
        assert account.chat(target).expires_at == account.chat("source").expires_at
    save(saver, "continued")
    world.advance(days=8)
    world.sweep()
    assert hidden(world) == {"source", "copy"}
    assert account.set_retention(28, actor="admin", counted_from="creation") == 1
