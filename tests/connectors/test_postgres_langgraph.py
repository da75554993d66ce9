"""The presets, on tables that langgraph-checkpoint-postgres created and filled."""

import operator
from typing import Annotated, TypedDict

import pytest
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import START, StateGraph
from langgraph.store.postgres import PostgresStore

from chatpurge.core import clock
from tests.connectors.stores import DELETED
from tests.postgres import MARKS

pytestmark = MARKS
SAVER = {"preset": "langgraph_saver", "thread": "{account}:{chat}"}
MEMORIES = {"preset": "langgraph_store", "namespace": "memories.{account}.{user}"}
NOTES = {"preset": "langgraph_store", "namespace": "notes.{account}.{chat}"}
SHARED_BY_ALL = {"preset": "langgraph_store", "namespace": "handbook.{account}"}
VECTORS = {"dims": 2, "embed": lambda texts: [[1.0, float(len(text))] for text in texts]}


class State(TypedDict):
    messages: Annotated[list, operator.add]


def graph_of(node):
    return StateGraph(State).add_node("step", node).add_edge(START, "step")


def test_a_thread_goes_from_every_table_of_the_saver_with_its_subgraphs(on_tables):
    app = on_tables("", SAVER)
    db, threads = app.store.db, {"acme:c1", "acme:c10", "acme2:c1"}

    def stored():
        tables = "SELECT table_name FROM information_schema.columns WHERE column_name = 'thread_id'"
        return [{id for [id] in db.run(f"SELECT thread_id FROM {name}")} for [name] in db.run(tables)]

    with PostgresSaver.from_conn_string(db.owner_url) as saver:
        saver.setup()
        graph = graph_of(graph_of(lambda _: {"messages": ["answer"]}).compile()).compile(checkpointer=saver)
        for thread in threads:
            graph.invoke({"messages": ["secret"]}, {"configurable": {"thread_id": thread}})
        app.chat("c1", items=0)
        assert stored() == [threads] * 3
        app.delete()
        assert (stored(), app.outcome()) == ([threads - {"acme:c1"}] * 3, DELETED)
        assert graph.get_state({"configurable": {"thread_id": "acme:c10"}}).values["messages"][0] == "secret"
    app.decide("offboardings")
    assert (stored(), app.world.receipt()["state"]) == ([{"acme2:c1"}] * 3, "confirmed")


@pytest.fixture(params=[VECTORS, None], ids=["with vectors", "without"])
def app(on_tables, request):
    app = on_tables("", MEMORIES, NOTES, SHARED_BY_ALL)
    db, tables = app.store.db, ("store", "store_vectors") if request.param else ("store",)

    def put(*namespaces, later=False):
        for namespace in namespaces:
            store.put(tuple(namespace.split(".")), "later" if later else "key", {"text": "secret"})
        # The server dates an item by the real clock, and the world's clock is another.
        moment = clock.to_datetime(clock.now() + (60_000 if later else -60_000))
        db.run("UPDATE store SET created_at = %s WHERE key = %s", moment, "later" if later else "key")
        return set(namespaces)

    def stored():
        first, *rest = ({prefix for [prefix] in db.run(f"SELECT prefix FROM {one}")} for one in tables)
        assert all(one == first for one in rest)
        return first

    with PostgresStore.from_conn_string(db.owner_url, index=request.param) as store:
        store.setup()
        app.put, app.stored = put, stored
        yield app


def test_a_users_earlier_items_and_their_chats_go_from_the_store(app):
    app.chat("c1", user="u_1", items=0)
    app.put("memories.acme.u_1", "memories.acme.u_1.likes", "notes.acme.c1", "notes.acme.c1.draft")
    staying = app.put("memories.acme.u_10", "memories.acme.ux1", "memories.acme.u_1-x", "memories.acme2.u_1")
    staying |= app.put("notes.acme.c10", "handbook.acme") | app.put("memories.acme.u_1.new", later=True)
    app.world.advance(seconds=1)
    assert app.trial(user_id="u_1")["warnings"] == []
    request = app.decide("purges", user_id="u_1")["request_id"]
    assert (app.stored(), app.world.receipt(request_id=request)["state"]) == (staying, "confirmed")


def test_an_offboarding_takes_only_the_listed_namespaces_of_its_account(app):
    app.chat(items=0)
    app.put("memories.acme.u1", "memories.acme.u2.likes", "notes.acme.c9", "handbook.acme", "handbook.acme.x")
    staying = app.put("memories.acme2.u1", "memories.acm.e", "handbook.acme2", "other.acme.u1")
    app.decide("offboardings")
    assert (app.stored(), app.world.receipt()["state"]) == (staying, "confirmed")


def test_an_id_with_a_dot_reaches_no_other_owners_namespace(app):
    app.chat("c1.draft", items=0), app.chat(account="acme.u1", items=0)
    staying = app.put("notes.acme.c1.draft", "memories.acme.u1.likes", "handbook.acme.u1")
    app.delete("c1.draft"), app.decide("offboardings", account="acme.u1")
    assert (app.stored(), app.outcome("c1.draft")) == (staying, (True, {("undeletable", "UnusableId")}))
