"""Every LangGraph thread has its real user, so that user's holds, purges and exports find it."""

import asyncio
from dataclasses import dataclass
from importlib import import_module

import pytest

from chatpurge import Conflict, Gone, InvalidInput
from chatpurge.ledger import anonymous_chats

HELLO = {"messages": [("user", "hello")]}


@dataclass
class Context:
    user_id: str


@pytest.fixture
def scripted():
    return import_module("tests.frameworks.scripted.langgraph")


@pytest.fixture
def app(world, scripted):
    def build(node=scripted.answer, user=None, **options):
        return scripted.graph(scripted.Checkpointer(world.account(), user), node, **options)

    return build


def thread(thread_id="c1", **more):
    return {"configurable": {"thread_id": thread_id, **more}}


def owners(world):
    return {chat.id: chat.user for chat in world.account().chats()}


def test_a_new_thread_with_no_user_is_refused_before_any_node_runs(world, app):
    with pytest.raises(InvalidInput, match="needs a user"):
        app(pytest.fail).invoke(HELLO, thread())
    with pytest.raises(InvalidInput, match="needs a user"):
        app().update_state(thread(), HELLO)
    assert world.content() == {}


@pytest.mark.parametrize("context", [{"user_id": "u1"}, Context("u1")])
def test_the_user_comes_from_the_config_then_the_context_then_the_checkpointer(world, app, context):
    shared = app(user="default")
    shared.invoke(HELLO, thread("a", user_id="u0"), context=context)
    shared.invoke(HELLO, thread("b"), context=context)
    asyncio.run(shared.ainvoke(HELLO, thread("c"), context=context))
    shared.invoke(HELLO, thread("d"))
    assert owners(world) == {"a": "u0", "b": "u1", "c": "u1", "d": "default"}


@pytest.mark.parametrize("awaited", [False, True])
@pytest.mark.parametrize("named_by", ["config", "context", "checkpointer", "chat"])
def test_threads_that_a_node_starts_are_its_users(world, app, named_by, awaited):
    def starting(child, thread_id):
        async def node(_):
            return await child.ainvoke(HELLO, thread(thread_id), durability="exit")

        return node if awaited else lambda _: child.invoke(HELLO, thread(thread_id), durability="exit")

    if named_by == "chat":
        world.account().create_chat("u1", chat_id="c1")
    child = app(starting(app(user="default"), "grandchild"))
    parent = app(starting(child, "child"), "u1" if named_by == "checkpointer" else None)
    config = thread(user_id="u1") if named_by == "config" else thread()
    options = {"context": Context("u1") if named_by == "context" else None, "durability": "exit"}
    asyncio.run(parent.ainvoke(HELLO, config, **options)) if awaited else parent.invoke(
        HELLO, config, **options
    )
    assert owners(world) == {"c1": "u1", "child": "u1", "grandchild": "u1"}


def test_another_user_cannot_read_or_write_a_thread_however_they_are_named(world, app):
    last = app()
    last.invoke(HELLO, thread(), context=Context("u1"))
    checkpoint, before = last.get_state(thread()).config, world.content()
    for call in (
        lambda: app(pytest.fail).invoke(HELLO, thread(), context=Context("u2")),
        lambda: app(pytest.fail, "u2").invoke(HELLO, thread()),
        lambda: app(user="u2").get_state(thread()),
        lambda: app(user="u2").get_state(checkpoint),
        lambda: app(user="u2").update_state(thread(), HELLO),
        lambda: [*app().get_state_history(thread(user_id="u2"))],
    ):
        with pytest.raises(Conflict, match="another user's"):
            call()
    assert world.content() == before
    assert [*app(user="u2").checkpointer.list(None)] == []
    with pytest.raises(Conflict, match="another user's"):
        app(lambda _: last.get_state(thread()).values).invoke(HELLO, thread("c2", user_id="u2"))


def test_a_checkpointer_with_a_user_serves_other_users_ancestors_and_subgraphs(app, scripted):
    from langgraph.types import interrupt

    config = thread(user_id="u1")
    app(scripted.graph(None, interrupt), "guest", state=scripted.DeltaMessages).invoke(HELLO, config)
    fresh = app(scripted.graph(None, interrupt), "guest", state=scripted.DeltaMessages)
    state = fresh.get_state(config, subgraphs=True)
    assert len(state.values["messages"]) == len(state.tasks[0].state.values["messages"]) == 1
    with pytest.raises(Conflict, match="another user's"):
        fresh.get_state(thread())


def test_a_run_on_a_thread_that_is_gone_is_refused_before_any_node_runs(world, app):
    app().invoke(HELLO, thread(user_id="u1"))
    world.account().chat("c1").delete()
    for _ in range(2):
        with pytest.raises(Gone):
            app(pytest.fail).invoke(HELLO, thread(user_id="u1"))
        world.settle()


def test_a_stored_anonymous_thread_is_no_named_users_unless_the_app_says_so(world, app):
    app(user="anonymous").invoke(HELLO, thread())
    assert len(app().invoke(HELLO, thread())["messages"]) == 4
    with pytest.raises(Conflict, match="stored with no user"):
        app().invoke(HELLO, thread(), context=Context("u2"))
    for thread_id in ("c1", "c2"):
        app(user="anonymous").invoke(HELLO, thread(thread_id), context=Context("u1"))
    assert owners(world) == {"c1": "anonymous", "c2": "u1"}


def test_a_hold_on_any_user_keeps_an_anonymous_thread_and_it_is_known_to_exist(world, app):
    assert not anonymous_chats.any_stored(world.account()._stores, "acme")
    app(user="anonymous").invoke(HELLO, thread())
    hold = world.api("POST", "/v1/holds", account_id="acme", ticket="T-1", user_id="u1")["id"]
    world.advance(days=29)
    world.settle()
    assert "hello" in repr(world.content())
    assert anonymous_chats.any_stored(world.account()._stores, "acme")
    world.api("POST", "/v1/holds/release", id=hold)
    world.settle()
    assert world.content() == {}
    assert not anonymous_chats.any_stored(world.account()._stores, "acme")
