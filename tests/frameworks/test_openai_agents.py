import asyncio
from importlib import import_module

import pytest

from chatpurge import InvalidInput
from tests.world import Crash


@pytest.fixture
def scripted():
    return import_module("tests.frameworks.scripted.openai_agents")


@pytest.fixture
def session(world, scripted):
    return scripted.Session(world.account(), "c1", user="u1")


def said(*texts):
    return [{"role": "user", "content": text} for text in texts]


def test_a_run_with_a_tool_is_remembered_as_the_sdks_own_session_does(world, scripted, session):
    from agents import SQLiteSession, function_tool
    from agents.testing import assistant_message, function_call

    @function_tool
    def churn() -> str:
        return "4%"

    own = SQLiteSession("c1")
    for one in (session, own):
        scripted.run(one, "a", [[function_call("churn", {}, call_id="1")], [assistant_message("b")]], [churn])
    assert asyncio.run(session.get_items()) == asyncio.run(own.get_items())
    own.close()
    roles = [message.role for message in world.account().chat("c1").messages()]
    assert roles == ["user", "function_call", "function_call_output", "assistant"]


def test_the_apps_own_messages_and_items_of_any_size_are_history(world, session):
    world.account().create_chat(user="u1", chat_id="c1").append("user", "a", metadata=[1])
    items = [*said(*map(str, range(50))), {"role": "user", "content": "b", "more": "." * 9000}]
    asyncio.run(session.add_items(items))
    assert asyncio.run(session.get_items()) == said("a") + items
    assert asyncio.run(session.get_items(2)) == items[-2:]
    session.session_settings = import_module("agents").SessionSettings(limit=1)
    assert asyncio.run(session.get_items()) == items[-1:]


def test_items_are_stored_together_or_not_at_all(world, session):
    with pytest.raises(InvalidInput, match="JSON cannot hold"):
        asyncio.run(session.add_items(said("a", object())))

    def crash(_):
        raise Crash

    with world.hook("TransactWriteItems", crash, after=True), pytest.raises(Crash):
        asyncio.run(session.add_items(said("b", "c")))
    assert asyncio.run(session.get_items()) == said("b", "c")


def test_what_is_popped_or_cleared_is_erased_and_the_chat_lives_on(world, session):
    async def use():
        await session.add_items(said("<OLD> a", "<OLD> b"))
        assert [await session.pop_item()] == said("<OLD> b")
        await session.clear_session()
        assert await session.pop_item() is None
        await session.add_items(said("c"))

    asyncio.run(use())
    world.settle()
    assert "<OLD>" not in repr(world.content())
    assert asyncio.run(session.get_items()) == said("c")


def test_a_compaction_that_crashes_loses_no_history(world, session):
    asyncio.run(session.add_items(said("a", "b")))
    tail, commits = asyncio.run(session._get_compaction_snapshot(3)), []

    def crash_at_the_second(call):
        commits.append(call)
        if len(commits) == 2:
            raise Crash

    with world.hook("TransactWriteItems", crash_at_the_second), pytest.raises(Crash):
        asyncio.run(tail.replace_suffix(0, said("summary")))
    assert asyncio.run(session.get_items()) == said("a", "b", "summary")
    # The history is no longer what was summarized.
    assert not asyncio.run(tail.replace_suffix(0, said("again")))
    assert asyncio.run(session.get_items()) == said("a", "b", "summary")
