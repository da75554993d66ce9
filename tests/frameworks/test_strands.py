import asyncio
from importlib import import_module

import pytest

from chatpurge import Gone


@pytest.fixture
def scripted():
    return import_module("tests.frameworks.scripted.strands")


def transcript(world):
    return [(one.role, one.content[0].get("text")) for one in world.account().chat("c1").messages()]


@pytest.mark.filterwarnings("ignore:The conversation_manager parameter")
def test_state_and_images_are_restored_and_the_chat_has_what_left_the_context(world, scripted):
    from strands.agent.conversation_manager import SlidingWindowConversationManager as Window

    image = [{"text": "b"}, {"image": {"format": "png", "source": {"bytes": b"\x89PNG"}}}]
    first = scripted.agent(world.account(), conversation_manager=Window(2), state={"plan": "pro"})
    first("a")
    first(image)
    second = scripted.agent(world.account(), conversation_manager=Window(2))
    assert (second.state.get(), second.messages[0]["content"]) == ({"plan": "pro"}, image)
    assert transcript(world) == [("user", "a"), ("assistant", "re: a"), ("user", "b"), ("assistant", "re: b")]
    assert scripted.agent(world.account(), agent_id="another").messages == []


def test_an_interrupted_tool_is_resumed_by_another_process(world, scripted):
    from strands import tool

    @tool(context=True)
    def ask(tool_context) -> str:
        """Ask the user."""
        return tool_context.interrupt("approval")

    [interrupt] = scripted.agent(world.account(), tools=[ask])("call").interrupts
    resumed = scripted.agent(world.account(), tools=[ask])
    resumed([{"interruptResponse": {"interruptId": interrupt.id, "response": "yes"}}])
    assert resumed.messages[2]["content"][0]["toolResult"]["content"] == [{"text": "yes"}]


def test_what_a_guardrail_redacts_is_erased(world, scripted):
    manager = scripted.SessionManager(world.account(), "c1", user="u1", save_latest_on="message")
    scripted.Agent(model=scripted.ScriptedModel(), session_manager=manager, callback_handler=None)(
        "forbidden"
    )
    assert transcript(world) == [("user", "[redacted]"), ("assistant", "no")]
    assert "forbidden" in repr(world.content())
    world.settle()
    assert "forbidden" not in repr(world.content())


def test_snapshots_are_listed_and_restored_until_the_session_is_deleted(world, scripted):
    manager = scripted.SessionManager(world.account(), "c1", user="u1", snapshot_trigger=lambda **_: True)
    agent = scripted.Agent(model=scripted.ScriptedModel(), session_manager=manager, callback_handler=None)
    for text in "ab":
        agent(text)
        world.advance(seconds=1)
    first, _ = asyncio.run(manager.list_snapshot_ids(agent))
    asyncio.run(manager.restore_snapshot(agent, snapshot_id=first))
    agent("c")
    assert agent.model.shown == ["a", "re: a", "c"]

    asyncio.run(manager.delete_session())
    with pytest.raises(Gone):
        asyncio.run(manager.list_snapshot_ids(agent))
    world.settle()
    assert world.content() == {}


def test_a_graph_of_agents_keeps_its_state_in_the_chat(world, scripted, exported):
    from strands.multiagent import GraphBuilder

    builder = GraphBuilder()
    builder.add_node(scripted.Agent(model=scripted.ScriptedModel(), callback_handler=None), "only")
    builder.set_max_node_executions(1)
    builder.set_session_manager(scripted.SessionManager(world.account(), "c1", user="u1"))
    builder.build()("<TASK>")
    assert b"re: <TASK>" in exported("--chat", "c1")


def turns(*texts):
    return [turn for text in texts for turn in (("user", text), ("assistant", f"re: {text}"))]


def question(text, tracking_id="m1"):
    return {"role": "user", "content": [{"text": text}], "tracking_id": tracking_id}


@pytest.mark.parametrize("tracking_id", ["m1", "長" * 50])
@pytest.mark.parametrize("truncated", [False, True])
@pytest.mark.parametrize("again", ["a", "edited"])
def test_a_message_that_is_sent_again_is_stored(world, scripted, again, truncated, tracking_id):
    scripted.agent(world.account())([question("a", tracking_id)])
    chat = world.account().chat("c1")
    for _ in range(2):
        if truncated:
            chat.truncate(chat.messages()[0].id)
        scripted.agent(world.account())([question(again, tracking_id)])
    expected = turns(again) if truncated else turns("a", again, again)
    assert transcript(world) == expected
    assert scripted.talk(world.account(), "c1", "u1", "z") == [*(text for _, text in expected), "z"]


def test_a_question_that_the_app_puts_back_into_the_agent_is_stored(world, scripted):
    agent = scripted.agent(world.account())
    agent([question("a")])
    world.account().chat("c1").truncate("m1")
    agent.messages[:] = [question("edited")]
    agent()
    assert transcript(world) == turns("edited")
    assert scripted.talk(world.account(), "c1", "u1", "z") == ["edited", "re: edited", "z"]


def test_a_guardrail_redacts_the_message_that_was_sent_again_and_not_the_first(world, scripted):
    for text in ("a", "forbidden"):
        scripted.agent(world.account())([question(text)])
    assert transcript(world) == [*turns("a"), ("user", "[redacted]"), ("assistant", "no")]


@pytest.mark.parametrize("from_the_chat", [False, True])
def test_the_messages_that_an_agent_starts_with_are_in_the_chat_once(world, scripted, from_the_chat):
    chat = world.account().create_chat("u1", chat_id="c1")
    for role, text in turns("a") if from_the_chat else ():
        chat.append(role, [{"text": text}])
    for text in "bc":
        given = [{"role": role, "content": [{"text": said}]} for role, said in turns("a")]
        scripted.agent(world.account(), messages=given)(text)
    assert transcript(world) == turns("a", "b", "c")


@pytest.mark.parametrize("kind", ["graph", "swarm"])
def test_every_turn_of_a_graph_or_a_swarm_is_in_the_chat(world, scripted, kind):
    from strands.multiagent import GraphBuilder, Swarm

    def build():
        manager = scripted.SessionManager(world.account(), "c1", user="u1")
        agent = scripted.Agent(model=scripted.ScriptedModel(), callback_handler=None, name="only")
        if kind == "swarm":
            return Swarm([agent], session_manager=manager)
        builder = GraphBuilder()
        builder.add_node(agent, "only")
        return builder.set_max_node_executions(1).set_session_manager(manager).build()

    first, expected = build(), []
    for orchestrator, task in ((first, "a"), (first, "a"), (build(), "b")):
        [answer] = orchestrator(task).results["only"].get_agent_results()
        expected += [("user", task), ("assistant", answer.message["content"][0]["text"])]
    assert transcript(world) == expected


def test_what_the_app_edits_or_deletes_is_in_no_snapshot_and_reaches_no_model(world, scripted):
    manager = scripted.SessionManager(world.account(), "c1", user="u1", snapshot_trigger=lambda **_: True)
    running = scripted.Agent(model=scripted.ScriptedModel(), session_manager=manager, callback_handler=None)
    for text in ("<OLD> a", "<OLD> b"):
        running(text)
    chat = world.account().chat("c1")
    said = chat.messages()
    chat.edit_message(said[0].id, "a")
    chat.edit_message(said[1].id, [{"text": "re: a"}])
    chat.truncate(said[2].id)
    manager.sync_agent(running)
    world.settle()
    assert "<OLD>" not in repr(world.content())
    assert scripted.talk(world.account(), "c1", "u1", "c") == ["a", "re: a", "c"]


def test_a_snapshot_that_holds_its_messages_itself_is_restored(world, scripted, monkeypatch):
    from chatpurge.frameworks.strands_transcript import Transcript

    with monkeypatch.context() as patch:
        patch.setattr(Transcript, "taken_out_of", lambda _, data: data)
        for text in ("a", "<OLD>"):
            scripted.talk(world.account(), "c1", "u1", text)
    chat = world.account().chat("c1")
    chat.truncate(chat.messages()[2].id)
    assert scripted.talk(world.account(), "c1", "u1", "b") == ["a", "re: a", "b"]
    world.settle()
    assert "<OLD>" not in repr(world.content())


def test_a_tool_may_return_nan_and_the_infinities(world, scripted, exported):
    from strands import tool

    numbers = [float("nan"), float("inf"), -float("inf")]

    @tool
    def ask() -> dict:
        """Divide."""
        return {"status": "success", "content": [{"json": numbers}]}

    scripted.agent(world.account(), tools=[ask])("call")
    [result] = scripted.agent(world.account()).messages[2]["content"]
    assert repr(result["toolResult"]["content"]) == repr([{"json": numbers}])
    assert b'["NaN", "Infinity", "-Infinity"]' in exported("--chat", "c1")


def test_a_continuation_that_strands_merges_into_the_last_message_replaces_it(world, scripted):
    from strands.hooks import MessageAddedEvent

    agent = scripted.agent(world.account())
    for blocks in ([{"text": "a"}], [{"text": "a"}, {"text": "and b"}]):
        agent.messages[-1:] = [question("") | {"content": blocks}]
        asyncio.run(agent.hooks.invoke_callbacks_async(MessageAddedEvent(agent, agent.messages[-1])))
    assert [one.content for one in world.account().chat("c1").messages()] == [blocks]
