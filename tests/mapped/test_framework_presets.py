"""Frameworks' presets, on what the real packages wrote. For Chainlit, see `data/write_chainlit.py`."""

import asyncio
import json
import operator
import os
from datetime import timedelta
from typing import Annotated, TypedDict

import pytest
import time_machine

from chatpurge.core.phrases import Phrase, Say
from chatpurge.deployment.settings import Settings
from chatpurge.evidence.receipt_phrases import translated
from chatpurge.sources.mapped import prefix_table, table
from tests.library.kit import place_hold, release_hold
from tests.mapped import apps
from tests.mapped.test_plan import plan
from tests.operations.test_export import export  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
AGES = {"c1": 40, "c10": 1, "c2": 30}


def written(world, app, write, ages):
    app.create(world.dynamodb, world.s3)
    app.write = write
    for chat_id, days in ages.items():
        before = app.state()
        for ago in (timedelta(days=days), timedelta(hours=1)):
            with time_machine.travel(world.now - ago, tick=False):
                write(chat_id)
        new = app.state().keys() - before.keys()
        own = [{name[1] for name in new if name[0] == kind} for kind in ("row", "object")]
        app.chats.append(apps.Chat(chat_id, None, days, *own))
    return app


def chainlit(world):
    text = (apps.DATA / "chainlit.json").read_text()
    for days in (100, 40, 30, 2, 1, 0):
        then, now = (start - timedelta(days=days) for start in (apps.AS_OF, world.now - timedelta(days=1)))
        text = text.replace(f"{then:%Y-%m-%d}T", f"{now:%Y-%m-%d} ")
    data = json.loads(text)
    chats = [
        apps.Chat(one["id"], one["user"], one["days"], set(map(tuple, one["rows"])), set(one["keys"]))
        for one in data["chats"]
    ]
    objects = [("elements", key, b"file") for chat in chats for key in chat.keys]
    source = {"preset": "chainlit", "table": "threads", "bucket": "elements", "account": "acme"}
    app = apps.App(apps.schema("threads", PK="S", SK="S"), data["items"], objects, chats, source)
    return app.create(world.dynamodb, world.s3)


def langgraph(world):
    from langgraph.checkpoint.base import id as checkpoint_ids
    from langgraph.graph import START, StateGraph
    from langgraph_checkpoint_aws import DynamoDBSaver

    class State(TypedDict):
        said: Annotated[list, operator.add]

    inner = (
        StateGraph(State).add_node("tool", lambda _: {"said": [os.urandom(360_000)]}).add_edge(START, "tool")
    )
    outer = StateGraph(State).add_node("agent", inner.compile()).add_edge(START, "agent")
    offload = {"bucket_name": "states", "key_prefix": "graph"}
    graph = outer.compile(DynamoDBSaver("threads", session=world.admin, s3_offload_config=offload))

    def write(chat_id):
        # Its ids never go back in time, and this clock does.
        checkpoint_ids._last_v6_timestamp = None
        graph.invoke({"said": ["hello"]}, {"configurable": {"thread_id": chat_id}})

    source = {
        "preset": "langgraph",
        "table": "threads",
        "bucket": "states",
        "prefix": "graph",
        "account": "acme",
    }
    app = apps.App(apps.schema("threads", PK="S", SK="S"), [], [], [], source)
    return written(world, app, write, AGES | {"c1/checkpoints/x": 2})


def strands(world):
    from strands import Agent
    from strands.models import Model
    from strands.session import S3SessionManager, SnapshotSessionManager
    from strands.storage import S3Storage

    class Scripted(Model):
        update_config = structured_output = None

        def get_config(self):
            return {}

        async def stream(self, *_, **__):
            yield {"messageStart": {"role": "assistant"}}
            yield {"contentBlockDelta": {"delta": {"text": "Answer"}}}
            yield {"contentBlockStop": {}}
            yield {"messageStop": {"stopReason": "end_turn"}}

    def write(chat_id):
        where = {"prefix": "app/ann", "boto_session": world.admin}
        managers = [SnapshotSessionManager(chat_id, storage=S3Storage("sessions", **where))]
        # One has only snapshots. The others are in both layouts, as after a migration.
        managers += [S3SessionManager(chat_id, "sessions", **where)] if chat_id != "c2" else []
        for manager in managers:
            asyncio.run(Agent(Scripted(), session_manager=manager, callback_handler=None).invoke_async("Hi"))

    source = {"preset": "strands", "bucket": "sessions", "prefix": "app/ann", "account": "acme"}
    strangers = [
        ("sessions", key, b"x") for key in ("app/ann/session_logs/a.txt", "app/ann2/session_c1/session.json")
    ]
    return written(world, apps.App(None, [], strangers, [], source), write, AGES)


@pytest.mark.parametrize("make", [chainlit, langgraph, strands])
def test_the_plan_and_the_sweep_take_exactly_the_chats_begun_before_the_period(
    world, attach, monkeypatch, make
):
    monkeypatch.setattr(table, "PAGE", 7)
    monkeypatch.setattr(prefix_table, "PAGE", 1)
    app = attach(make(world), mode="observe")
    before, old = app.state(), app.older_than(28)
    assert all(chat.keys for chat in old)
    world.settle()
    made = plan(world)
    assert (made["chats"], made["present"]["chat_ids"]) == (len(app.chats), ["c1", "c2"])
    assert made["present"]["rows"] == sum(len(chat.rows) for chat in old)
    assert made["present"]["objects"] == sum(len(chat.keys) for chat in old)
    assert app.state() == before

    attach(app)
    world.advance(days=1)
    world.settle()
    assert app.state() == apps.without(before, *old)
    assert world.receipt(chat_id="c1")["state"] == "confirmed"


def test_a_chainlit_user_s_purge_takes_their_threads_and_a_late_update(world, attach, purge, finish):
    app = attach(chainlit(world))
    before = app.state()
    purge(user_id="ann")
    world.first_pass()
    app.put(PK="THREAD#c1", SK="THREAD", createdAt=world.now.isoformat())
    app.upload("ann/c1/late")
    finish()
    assert app.state() == apps.without(before, *app.chats[:2])


@pytest.mark.parametrize("make", [langgraph, strands])
def test_a_chat_of_no_known_user_is_kept_by_any_user_s_hold(world, attach, purge, finish, export, make):  # noqa: F811
    app = attach(make(world))
    before, hold = app.state(), place_hold(world, user_id="bob")
    by_user = purge(user_id="ann")
    purge("c1")
    finish()
    assert app.state() == before
    assert Say.readable_until_erased.value in world.receipt(chat_id="c1")["notes"]
    assert "can no longer be opened" not in world.cli("receipt", "acme", "--chat", "c1").out
    [admitted] = [
        one for one in world.receipt(request_id=by_user)["remaining_copies"] if "whose" in one["what"]
    ]
    assert "whose" not in translated(Phrase(**admitted["phrases"]["what"]), "ja")
    assert "whose" in world.cli("show", "acme", "--user", "ann", "--json").out
    assert "c10" in world.cli("show", "acme", "--chat", "c10", "--json").out
    assert (plan(world)["chats"], plan(world)["hidden_chats"]) == (len(app.chats) - 1, 1)
    with pytest.raises(AssertionError, match="nothing to export"):
        export("--hold", getattr(hold, "id", hold))
    names = {one["name"].split("/", 3)[3] for one in export("--chat", "c10") if "name" in one}
    assert names == app.chats[1].keys

    release_hold(world, hold)
    finish()
    assert app.state() == apps.without(before, app.chats[0])


def test_a_thread_whose_states_are_in_a_bucket_that_the_source_lacks_is_not_called_erased(
    world, attach, purge, finish
):
    app = attach(langgraph(world), bucket=None, prefix=None)
    before = app.state()
    purge("c1")
    finish()
    assert (app.state(), world.receipt(chat_id="c1")["state"]) == (before, "hidden")


def test_a_session_begun_again_is_not_dated_by_what_the_app_deleted(world, attach):
    app = attach(strands(world))
    for key in app.chats[0].keys | app.chats[2].keys:
        world.s3.delete_object(Bucket="sessions", Key=key)
    app.write("c1")
    assert plan(world)["present"]["chat_ids"] == ["c2"]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ({"mapping": {"prefixes": [{"prefix": "s_{chat}"}]}}, "must end with /"),
        ({"mapping": {"prefixes": [{"prefix": "{user}/"}]}}, "must hold {chat}"),
        ({"mapping": {"prefixes": [{"prefix": "{chat}/"}, {"prefix": "old/{chat}/"}]}}, "inside another"),
        ({"preset": "strands", "prefix": "a*"}, "may not hold"),
        ({"preset": "strands", "table": "threads"}, "bucket alone"),
        ({"preset": "langgraph"}, "`table` is needed"),
    ],
)
def test_a_source_that_could_reach_too_far_is_refused(source, cause):
    with pytest.raises(Exception, match=cause):
        Settings.from_context({"sources": {"app": {"bucket": "theirs", "account": "acme"} | source}})
