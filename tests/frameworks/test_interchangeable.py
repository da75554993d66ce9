"""The same seeded calls go to each adapter and to its framework's own store, and the answers must be equal.

The intended differences (expiry, `Gone` and the user) have tests of their own.
"""

import asyncio
import copy
import json
import operator
import random
from importlib import import_module
from types import SimpleNamespace
from typing import Annotated, TypedDict

import pytest

from chatpurge.store.messages import SPILL_BYTES

SEEDS = range(4)
TEXTS = ["", "a", "会話", "a\x00b", "." * (SPILL_BYTES + 1)]
VALUES = [*TEXTS, None, 0, 2**40, 1.5, float("nan"), float("inf"), [], {"a": [1, {"b": None}]}]


def scripted(framework):
    return import_module(f"tests.frameworks.scripted.{framework}")


def comparable(value):
    """NaN is not equal to itself."""
    return json.dumps(value, sort_keys=True, default=repr)


def assert_same_answers(play, ours, theirs):
    for step, (own, expected) in enumerate(zip(play(ours), play(theirs), strict=True)):
        assert comparable(own) == comparable(expected), f"step {step}"


# LangGraph


def saver_calls(seed, saver):
    from langgraph.checkpoint.base import empty_checkpoint

    dice = random.Random(seed)

    def place(**more):
        chosen = {"thread_id": dice.choice(["t", "t1"]), "checkpoint_ns": dice.choice(["", "", "sub:1"])}
        return {"configurable": chosen | more}

    def some_id():
        return f"{dice.randrange(8):02d}"

    for step in range(70):
        match dice.choice(["put", "put", "writes", "writes", "get", "get", "list"]):
            case "put":
                values, versions = {"x": dice.choice([*VALUES, b"\xff", {1}])}, {"x": step}
                own = {"id": some_id(), "ts": "", "channel_values": values, "channel_versions": versions}
                config = place(checkpoint_id=dice.choice([None, some_id()]), tag=dice.choice("ab"))
                yield saver.put(config, empty_checkpoint() | own, {"step": step % 3}, versions)
            case "writes":
                channels = dice.sample(["x", "y", "__error__", "__interrupt__"], dice.randrange(4))
                writes = [(channel, dice.choice(VALUES)) for channel in channels]
                saver.put_writes(place(checkpoint_id=some_id()), writes, dice.choice("pq"), dice.choice("~a"))
            case "get":
                yield saver.get_tuple(dice.choice([place(), place(checkpoint_id=some_id())]))
            case "list":
                options = {
                    "filter": dice.choice([None, {}, {"step": 1}, {"tag": "a"}, {"absent": None}]),
                    "before": dice.choice([None, place(), place(checkpoint_id=some_id())]),
                }
                config = dice.choice([place(), place(checkpoint_id=some_id()), place(checkpoint_id="")])
                yield [*saver.list(config, limit=dice.choice([None, -1, 0, 1, 3]), **options)]
                # LangGraph promises no order between threads or namespaces.
                wide = dice.choice([None, {"configurable": {"thread_id": "t"}}])
                yield sorted(map(comparable, saver.list(wide, **options)))


class Notes(TypedDict):
    notes: Annotated[list, operator.add]


def graph_calls(seed, saver):
    from langgraph.types import Command, interrupt

    def ask(state):
        return {"notes": [interrupt("?")] if state["notes"][-1] == "ask" else []}

    dice, graph = random.Random(seed), scripted("langgraph").graph
    app = graph(saver, graph(None, ask, state=Notes), lambda _: {"notes": ["done"]}, state=Notes)
    config = {"configurable": {"thread_id": "t"}}
    app.invoke({"notes": ["first"]}, config)
    for step in range(8):
        earlier = dice.choice([one for one in app.get_state_history(config) if one.values["notes"]]).config
        durability = dice.choice(["sync", "async", "exit"])
        match dice.choice(["run", "ask", "resume", "update", "fork", "replay"]):
            case "run" | "ask" as said:
                app.invoke({"notes": [said]}, config, durability=durability)
            case "resume":
                app.invoke(Command(resume=step), config, durability=durability)
            case "update" | "fork" as how:
                app.update_state(config if how == "update" else earlier, {"notes": [step]}, "node0")
            case "replay":
                app.invoke(None, earlier, durability=durability)
        yield [
            (one.values, one.next, one.metadata["source"], [asked.value for asked in one.interrupts])
            for one in app.get_state_history(config)
        ]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("calls", [saver_calls, graph_calls])
def test_the_checkpointer_answers_as_in_memory_saver(world, calls, seed):
    from langgraph.checkpoint.memory import InMemorySaver

    ours = scripted("langgraph").Checkpointer(world.account(), user="u1")
    assert_same_answers(lambda saver: calls(seed, saver), ours, InMemorySaver())


# The OpenAI Agents SDK


class Compactor:
    """In place of the OpenAI client, for `responses.compact`."""

    def __init__(self):
        self.responses, self.inputs = self, []

    async def compact(self, **request):
        self.inputs.append(request["input"])
        summary = {"type": "compaction", "encrypted_content": f"summary {len(self.inputs)}"}
        return SimpleNamespace(output=[summary], usage=None)


def wrapped(session, wrappers):
    from agents import OpenAIResponsesCompactionSession
    from agents.extensions.memory.encrypt_session import EncryptedSession

    if "compacted" in wrappers:
        session = OpenAIResponsesCompactionSession("c1", session, client=Compactor(), compaction_mode="input")
    return EncryptedSession("c1", session, "a test's key") if "encrypted" in wrappers else session


@pytest.fixture
def sessions(world):
    from agents import SQLiteSession

    opened = []

    def both(settings):
        opened.append(SQLiteSession("c1", session_settings=settings))
        ours = scripted("openai_agents").Session(world.account(), "c1", user="u1", session_settings=settings)
        return ours, opened[-1]

    yield both
    for one in opened:
        one.close()


def session_calls(seed, session):
    dice = random.Random(seed)

    def item():
        value = dice.choice([*VALUES, "half \ud83d"])
        return dice.choice(
            [
                {"role": "user", "content": value},
                {"role": "assistant", "content": [{"type": "output_text", "text": "b"}], "score": value},
                {"type": "function_call_output", "call_id": "1", "output": value},
                {"role": value, "content": "odd role"},
                {"id": "only an id"},
            ]
        )

    for _ in range(40):
        match dice.choice(["add", "add", "add", "get", "get", "pop", "pop", "clear"]):
            case "add":
                call = session.add_items([item() for _ in range(dice.choice([0, 1, 3, 3, 45]))])
            case "get":
                call = session.get_items(dice.choice([None, -1, 0, 1, 5, 1_000_001, 2**31 - 1]))
            case "pop":
                call = session.pop_item()
            case "clear":
                call = session.clear_session()
        yield asyncio.run(call)


@pytest.mark.parametrize(("seed", "settings"), [*enumerate([None, {"limit": 2}, {"limit": -1}, {}])])
@pytest.mark.parametrize("wrappers", ["", "compacted"])
def test_the_session_answers_as_sqlite_session(sessions, wrappers, seed, settings):
    assert_same_answers(lambda one: session_calls(seed, wrapped(one, wrappers)), *sessions(settings))


@pytest.mark.parametrize("settings", [None, {"limit": 6}])
@pytest.mark.parametrize("wrappers", ["", "compacted", "encrypted", "compacted encrypted"])
def test_twelve_turns_go_as_with_sqlite_session_under_the_sdks_own_wrappers(sessions, wrappers, settings):
    from agents import function_tool
    from agents.testing import assistant_message, function_call

    @function_tool
    def churn() -> float:
        return float("nan")

    def turns(stored):
        session = wrapped(stored, wrappers)
        for turn in range(12):
            steps = [[function_call("churn", {}, call_id=f"call-{turn}")]] * (turn % 2)
            steps += [[assistant_message(f"re: {turn}")]]
            yield scripted("openai_agents").run(session, str(turn), steps, [churn])
        yield (items := asyncio.run(session.get_items(-1)))
        if "compacted" in wrappers and settings is None:
            assert items[0]["type"] == "compaction"
        yield asyncio.run(session.pop_item())

    assert_same_answers(turns, *sessions(settings))


# Strands


def agent_calls(seed, manager):
    from strands import tool

    dice, own = random.Random(seed), scripted("strands")

    @tool
    def ask() -> dict:
        """Look it up."""
        return {"status": "success", "content": [{"json": dice.choice(VALUES)}]}

    def start(**options):
        model = own.ScriptedModel()
        return own.Agent(
            model=model, session_manager=manager(), tools=[ask], callback_handler=None, **options
        )

    given = [{"role": role, "content": [{"text": "given"}]} for role in ("user", "assistant")]
    agent = start(messages=given[: dice.choice([0, 2])])
    for step in range(10):
        image = {"image": {"format": "png", "source": {"bytes": bytes([step])}}}
        again = [{"role": "user", "content": [{"text": dice.choice("ab")}], "tracking_id": "again"}]
        agent.state.set("step", step)
        prompt = dice.choice(["call", "forbidden", TEXTS[-1], [{"text": "see"}, image], again, again])
        agent(copy.deepcopy(prompt))
        yield agent.model.shown
        if dice.random() < 0.7:
            agent = start()
        yield [(one["role"], one["content"]) for one in agent.messages], agent.state.get()
        yield [
            one["tracking_id"] == "again" for one in agent.messages if one["content"] != [{"text": "given"}]
        ]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", ["messages", "snapshots"])
def test_the_session_manager_answers_as_strands_file_sessions(world, tmp_path, kind, seed):
    from strands.session import FileSessionManager, SnapshotSessionManager
    from strands.storage import LocalFileStorage

    def ours():
        return scripted("strands").SessionManager(world.account(), "c1", user="u1")

    def theirs():
        if kind == "snapshots":
            return SnapshotSessionManager("c1", storage=LocalFileStorage(str(tmp_path)))
        return FileSessionManager("c1", str(tmp_path))

    assert_same_answers(lambda manager: agent_calls(seed, manager), ours, theirs)
    if kind == "messages":
        in_files = [one.to_message() for one in theirs().list_messages("c1", "default")]
        in_chat = [(one.role, one.content) for one in world.account().chat("c1").messages()]
        assert comparable(in_chat) == comparable([(one["role"], one["content"]) for one in in_files])
