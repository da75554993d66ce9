import asyncio
import operator
import uuid
from collections import Counter
from importlib import import_module
from typing import Annotated, TypedDict

import pytest

from chatpurge import Gone, InvalidInput


@pytest.fixture
def scripted():
    return import_module("tests.frameworks.scripted.langgraph")


@pytest.fixture
def saver(world, scripted):
    return scripted.Checkpointer(world.account())


class Notes(TypedDict):
    notes: Annotated[list, operator.add]


def note(text):
    return lambda state: {"notes": [text]}


def test_it_passes_the_conformance_suite(world, scripted):
    from langgraph.checkpoint.conformance import checkpointer_test, validate

    @checkpointer_test(name="chatpurge")
    async def checkpointer():
        yield scripted.Checkpointer(world.account(), user="u1")

    results = asyncio.run(validate(checkpointer)).results
    assert [failure for one in results.values() for failure in one.failures] == []
    base = {"put", "put_writes", "get_tuple", "list", "delete_thread"}
    assert {name for name, one in results.items() if one.passed} == base | {"copy_thread", "prune"}


@pytest.mark.parametrize("awaited", [False, True])
def test_interrupts_in_a_subgraph_are_resumed_by_other_processes(world, scripted, awaited):
    from langgraph.types import Command, interrupt

    def invoke(value):
        inner = scripted.graph(
            None, note("inner"), lambda _: {"notes": [interrupt(1), interrupt(2)]}, state=Notes
        )
        app = scripted.graph(scripted.Checkpointer(world.account()), inner, note("last"), state=Notes)
        config = scripted.config()
        return asyncio.run(app.ainvoke(value, config)) if awaited else app.invoke(value, config)

    assert [one.value for one in invoke({"notes": []})["__interrupt__"]] == [1]
    assert [one.value for one in invoke(Command(resume="a"))["__interrupt__"]] == [2]
    world.settle()
    assert invoke(Command(resume="b")) == {"notes": ["inner", "a", "b", "last"]}
    assert [(chat.id, chat.user) for chat in world.account().chats()] == [("c1", "u1")]


def test_time_travel_gives_the_history_that_langgraphs_own_saver_does(saver, scripted):
    from langgraph.checkpoint.memory import InMemorySaver

    def history(checkpointer):
        app, config = scripted.graph(checkpointer, note("a"), note("b"), state=Notes), scripted.config()
        app.invoke({"notes": []}, config)
        [middle] = (one for one in app.get_state_history(config) if one.next == ("node1",))
        assert app.invoke(None, middle.config) == {"notes": ["a", "b"]}
        assert app.invoke(None, app.update_state(middle.config, {"notes": ["x"]})) == {
            "notes": ["a", "x", "b"]
        }
        return [
            (one.values, one.next, [task.result for task in one.tasks])
            for one in app.get_state_history(config)
        ]

    assert history(saver) == history(InMemorySaver())


def test_tasks_that_finished_are_not_run_again_after_another_failed(saver, scripted):
    from langgraph.graph import START, StateGraph
    from langgraph.types import Send

    runs = Counter()

    def work(number):
        runs[number] += 1
        if (number, runs[number]) == (19, 1):
            raise ZeroDivisionError
        return {"notes": [number]}

    builder = StateGraph(Notes).add_node("work", work)
    app = builder.add_conditional_edges(START, lambda _: [Send("work", n) for n in range(20)]).compile(saver)
    config = scripted.config() | {"max_concurrency": 1}
    with pytest.raises(ZeroDivisionError):
        app.invoke({"notes": []}, config)
    assert app.invoke(None, config) == {"notes": list(range(20))}
    assert runs - Counter(range(20)) == {19: 1}


def test_a_state_larger_than_any_message_is_kept_whole(saver, scripted):
    large = bytes(range(256)) * 48 * 1024
    app = scripted.graph(saver, note(large), state=Notes)
    app.invoke({"notes": []}, scripted.config())
    assert app.get_state(scripted.config()).values == {"notes": [large]}


def test_a_turn_takes_at_most_13_calls_and_loading_a_thread_3(world, saver, scripted):
    app, config = scripted.graph(saver, scripted.answer), scripted.config()
    app.invoke({"messages": ["a"]}, config)
    calls = []
    with world.hook("*", calls.append):
        app.invoke({"messages": ["b"]}, config | {"max_concurrency": 1}, durability="sync")
        assert len(calls) <= 13
        calls.clear()
        app.get_state(config)
    assert len(calls) == 3


def test_pruning_erases_old_checkpoints_and_the_thread_goes_on(world, saver, scripted):
    app, config = scripted.graph(saver, lambda _: {"a": "<NEW>"}, state=dict), scripted.config()
    for _ in range(9):
        app.invoke({"a": "<OLD>"}, config)
    with pytest.raises(InvalidInput, match="not one string"):
        saver.prune("c1")
    saver.prune(["c1"])
    assert [one.values for one in app.get_state_history(config)] == [{"a": "<NEW>"}]
    assert "<OLD>" in repr(world.content())
    world.settle()
    assert "<OLD>" not in repr(world.content())
    assert app.invoke({}, config) == {"a": "<NEW>"}


def test_pruning_keeps_what_a_delta_channel_is_rebuilt_from(saver, scripted):
    from langgraph.channels import DeltaChannel

    def extend(notes, writes):
        return notes + [one for write in writes for one in write]

    class Deltas(TypedDict):
        notes: Annotated[list, DeltaChannel(extend, snapshot_frequency=5)]

    app, config = scripted.graph(saver, note("re"), state=Deltas), scripted.config()
    for number in range(4):
        app.invoke({"notes": [number]}, config)
    saver.prune(["c1"])
    assert 1 < len([*saver.list(config)]) < 12
    assert app.get_state(config).values == {"notes": [0, "re", 1, "re", 2, "re", 3, "re"]}


def test_a_copy_is_its_users_and_expires_with_the_original(world, saver, scripted):
    scripted.talk(world.account(), "c1", "u1", "a")
    world.advance(days=27)
    saver.copy_thread("c1", "c2")
    assert scripted.talk(world.account(), "c2", "u1", "b") == ["a", "re: a", "b"]
    assert Counter(one.config["configurable"]["thread_id"] for one in saver.list(None)) == {"c1": 3, "c2": 6}
    world.advance(days=1)
    assert saver.get_tuple(scripted.config("c2")) is None
    with pytest.raises(Gone):
        saver.copy_thread("c1", "c3")


def test_a_deleted_thread_reads_as_empty_and_refuses_a_run(world, saver, scripted):
    app, config = scripted.graph(saver, scripted.answer), scripted.config(uuid.UUID(int=1), 7)
    app.invoke({"messages": ["a"]}, config)
    assert world.account().chat(str(uuid.UUID(int=1))).user == "7"
    saver.delete_thread(uuid.UUID(int=1))
    assert (app.get_state(config).values, [*app.get_state_history(config)]) == ({}, [])
    with pytest.raises(Gone):
        asyncio.run(app.ainvoke({"messages": ["b"]}, config))
    world.settle()
    assert world.content() == {}


def test_the_beta_transcript_channel_is_refused(saver, scripted):
    from langgraph.channels.transcript import TranscriptChannel

    class Transcribed(TypedDict):
        messages: Annotated[list, TranscriptChannel(list)]

    with pytest.raises((TypeError, ValueError), match="get_transcript"):
        scripted.graph(saver, scripted.answer, state=Transcribed).invoke(
            {"messages": ["a"]}, scripted.config()
        )


@pytest.mark.parametrize("in_folder", [False, True])
def test_a_copy_into_a_chat_that_was_created_first_expires_with_the_original(
    world, saver, scripted, in_folder
):
    account = world.account()
    folder_id = account.create_folder("f", "f1").id if in_folder else None
    empty = world.content()
    scripted.talk(account, "c1", "u1", "a")
    world.advance(days=27)
    account.create_chat("u1", "A fork", "c2", folder_id)
    elsewhere = scripted.graph(scripted.Checkpointer(account), scripted.answer)
    elsewhere.get_state(scripted.config("c2"))

    saver.copy_thread("c1", "c2")
    assert len(elsewhere.invoke({"messages": ["b"]}, scripted.config("c2"))["messages"]) == 4
    assert account.chat("c2").expires_at == account.chat("c1").expires_at
    assert [chat.title for chat in account.chats(folder_id=folder_id) if chat.id == "c2"] == ["A fork"]
    assert world.cli("check").code == 0
    world.advance(days=1)
    assert saver.get_tuple(scripted.config("c2")) is None
    world.settle()
    assert world.content() == empty


def remove_first_turn(app, config):
    from langchain_core.messages import RemoveMessage

    first_turn = app.get_state(config).values["messages"][:2]
    app.update_state(config, {"messages": [RemoveMessage(one.id) for one in first_turn]})


def test_pruning_erases_a_removed_message_that_a_subgraph_saw(world, saver, scripted):
    inner = scripted.graph(None, scripted.graph(None, scripted.answer))
    app, config = scripted.graph(saver, inner), scripted.config()
    for text in ("<OLD>", "b"):
        app.invoke({"messages": [text]}, config)
    remove_first_turn(app, config)
    saver.prune(["c1"])
    world.settle()
    assert "<OLD>" not in repr(world.content())
    assert [one.content for one in app.get_state(config).values["messages"]] == ["b", "re: b"]


def test_pruning_keeps_an_interrupted_subgraph_and_one_with_its_own_memory(saver, scripted):
    from langgraph.types import Command, interrupt

    remembers = scripted.graph(True, note("seen"), state=Notes)
    asks = scripted.graph(None, note("before"), lambda _: {"notes": [interrupt(1)]}, state=Notes)

    def count(_):
        return {"notes": [len(remembers.invoke({"notes": []})["notes"])]}

    app, config = scripted.graph(saver, count, state=Notes), scripted.config()
    for _ in range(2):
        final = app.invoke({"notes": []}, config)
        saver.prune(["c1"])
    assert final == {"notes": [1, 2]}

    app, config = scripted.graph(saver, asks, state=Notes), scripted.config("c2")
    app.invoke({"notes": []}, config)
    saver.prune(["c2"])
    assert app.get_state(config, subgraphs=True).tasks[0].state.values == {"notes": ["before"]}
    assert app.invoke(Command(resume="yes"), config) == {"notes": ["before", "yes"]}


def test_pruning_erases_what_a_delta_channel_was_overwritten_without(world, saver, scripted):
    from langgraph.types import Overwrite

    app, config = scripted.graph(saver, scripted.answer, state=scripted.DeltaMessages), scripted.config()
    for text in ("<OLD>", "b"):
        app.invoke({"messages": [("user", text)]}, config)
    app.update_state(config, {"messages": Overwrite(app.get_state(config).values["messages"][2:])})
    saver.prune(["c1"])
    world.settle()
    assert "<OLD>" not in repr(world.content())
    assert [one.content for one in app.get_state(config).values["messages"]] == ["b", "re: b"]
