"""A row that another chat reaches through another index, or that is another source's root, stays for it."""

import pytest

from chatpurge.core import clock
from chatpurge.deployment.context import Pipeline
from chatpurge.deployment.settings import Settings
from tests.library.kit import place_hold, release_hold
from tests.mapped.apps import schema
from tests.mapped.test_other_apps import app_of
from tests.mapped.test_shared_rows import BY_ID, CREATED, MESSAGES, chats, left

KEYS = {"partition": "pk", "sort": "sk"}
INDEX = {"name": "by_ref", "partition": "ref", "sort": "seq"}
QUOTES = {
    "a partition": {"partition": "quoted#{chat}"},
    "a prefix": {"partition": "quoted#c2", "sort_prefix": "{chat}#"},
    "one key": {"partition": "quoted#{chat}", "sort": "{chat}#1"},
    "a match": {"partition": "quoted#c2", "match": {"seq": "{chat}#1"}},
    "an ambiguous match": {"partition": "quoted#c2", "match": {"by": "{user}-{chat}"}},
}


@pytest.fixture
def table(world):
    """Returns the app. `app.attach(name=mapping, ..)` deploys each mapping as a source on its one table."""
    app = app_of({}, {"pk": "S", "sk": "S"}, account="acme", mode="enforce")
    index = schema("", ref="S", seq="S")
    app.schema["AttributeDefinitions"] += index["AttributeDefinitions"]
    app.schema["GlobalSecondaryIndexes"] = [
        {"IndexName": "by_ref", "KeySchema": index["KeySchema"], "Projection": {"ProjectionType": "ALL"}}
    ]

    def attach(**mappings):
        sources = {name: app.source | {"mapping": {"keys": KEYS} | one} for name, one in mappings.items()}
        world.settings = Settings.from_context({"sources": sources})
        world.pipeline = Pipeline(world.stores, world.settings)

    app.attach = attach
    return app.create(world.dynamodb, world.s3)


def threads(sort="thread"):
    return {"match": {"pk": "{*}", "sk": sort + "#{chat}"}, "values": {"user": "owner"}, "created": CREATED}


@pytest.mark.parametrize("quotes", QUOTES)
@pytest.mark.parametrize(("first", "last"), [("c1", "c2"), ("c2", "c1")])
def test_a_row_that_two_indexes_reach_goes_with_the_last_chat(table, purge, finish, quotes, first, last):
    table.attach(app={"chat": BY_ID, "rows": MESSAGES | {"quotes": QUOTES[quotes] | {"index": INDEX}}})
    for chat in ("c1", "c2"):
        table.put(pk=f"chat#{chat}", sk="root", owner="u-1", at=clock.now())
        table.put(pk=f"chat#{chat}", sk="own")
    table.put(pk="chat#c1", sk="quoted", ref="quoted#c2", seq="c2#1", by="u-1-c2")

    purge(first)
    finish()
    assert left(table) == {(f"chat#{last}", "root"), (f"chat#{last}", "own"), ("chat#c1", "quoted")}
    purge(last)
    finish()
    assert table.state() == {}


def test_a_held_chat_of_another_source_keeps_what_it_reaches_through_an_index(world, table, purge, finish):
    quotes = {"quotes": QUOTES["a partition"] | {"index": INDEX}}
    table.attach(app={"chat": BY_ID, "rows": MESSAGES}, other={"chat": threads(), "rows": quotes})
    table.put(pk="chat#c1", sk="root", owner="u1", at=clock.now())
    table.put(pk="threads", sk="thread#t1", owner="u2", at=clock.now())
    table.put(pk="chat#c1", sk="quoted", ref="quoted#t1", seq="1")
    table.put(pk="chat#c1", sk="quoted by nobody", ref="quoted#t10", seq="1")
    hold = place_hold(world, user_id="u2")

    purge("c1", "t1")
    finish()
    assert (left(table), chats(world, "c1")) == ({("chat#c1", "quoted")}, [("confirmed", "", True)])
    release_hold(world, hold)
    finish()
    assert table.state() == {}


def test_an_index_that_leads_only_to_the_chat_itself_costs_no_scan(world, table, purge, finish):
    table.attach(app={"chat": BY_ID, "rows": MESSAGES | {"quotes": QUOTES["a partition"] | {"index": INDEX}}})
    table.put(pk="chat#c1", sk="root", owner="u1", at=clock.now())
    table.put(pk="chat#c1", sk="quoted", ref="quoted#c1", seq="1")
    table.put(pk="elsewhere", sk="quoted", ref="quoted#c1", seq="2")
    table.put(pk="chat#c1", sk="not a quote", ref="other#c2", seq="1")
    with world.hook("Scan", pytest.fail):
        purge("c1")
        finish()
    assert table.state() == {}


@pytest.mark.parametrize("hide", [False, True])
def test_a_rule_spares_another_sources_root_in_its_range(world, table, purge, finish, hide):
    table.attach(
        app={"chat": BY_ID, "rows": {"messages": MESSAGES["messages"] | {"hide": hide}}},
        other={"chat": threads(), "rows": {"replies": {"partition": "replies#{chat}"}}},
    )
    table.put(pk="chat#c1", sk="root", owner="u1", at=clock.now())
    table.put(pk="chat#c1", sk="message")
    table.put(pk="chat#c1", sk="thread#t1", owner="u2", at=clock.now())
    table.put(pk="replies#t1", sk="1")

    purge("c1")
    finish()
    assert left(table) == {("chat#c1", "thread#t1"), ("replies#t1", "1")}
    assert chats(world, "c1") == [("confirmed", "", True)]
    purge("t1")
    finish()
    assert table.state() == {}


def test_a_root_that_two_sources_read_is_kept_by_a_hold_on_either_chat(world, table, purge, finish):
    by_ticket = {"match": {"ticket": "{chat}"}, "values": {"user": "agent"}, "created": CREATED}
    table.attach(app={"chat": BY_ID, "rows": MESSAGES}, other={"chat": by_ticket})
    table.put(pk="chat#c1", sk="root", owner="u1", ticket="t1", agent="u2", at=clock.now())
    table.put(pk="chat#c1", sk="message")
    hold = place_hold(world, chat_id="t1")

    purge("c1")
    finish()
    assert (chats(world, "c1"), '"t1"' in str(world.rows())) == ([("hidden", "hold", False)], True)
    release_hold(world, hold)
    world.run_for(days=1)
    assert (table.state(), world.rows()) == ({}, {})
