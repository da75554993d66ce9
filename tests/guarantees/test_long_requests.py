"""However long a request stays open, DynamoDB's TTL takes none of its ids or links."""

import pytest

from chatpurge.core import clock, keys
from chatpurge.ledger import id_lists, members, records
from chatpurge.purge.erasing import awaiting_members, keeping_evidence
from tests.guarantees.test_7_changes_of_settings import redeploy
from tests.guarantees.test_user_data import ANN, BOB, CONNECTIONS, Memory
from tests.mapped import apps
from tests.operations.sample import chats, hold, purge, stored_chats

MEMORY = {"memory": CONNECTIONS["memory"]}


def wait(world, days, *, step):
    for _ in range(days // step):
        world.advance(days=step)
        world.lapse()
        world.erase()


def purge_while_listing_fails(world, **selection):
    def reads_chats(params):
        return params["TableName"] not in ("ledger", "audit")

    with world.hook("Query", lambda _: {"Error": {"Code": "AccessDeniedException"}}, when=reads_chats):
        purge(world, **selection)


def attach_an_app(world, **settings):
    app = apps.preset("genu", world.now)
    app.create(world.dynamodb, world.s3)
    sources = {"app": app.source | {"mode": "enforce"}}
    redeploy(world, sources=sources, **settings)
    return app, sources


@pytest.mark.parametrize("named", [{"chat_ids": ["a", "b"]}, {"user_ids": [ANN, BOB]}, {"user_id": ANN}])
def test_a_request_finishes_when_its_source_returns_after_more_than_a_receipts_period(
    world, monkeypatch, named
):
    # A page a turn, so that pinning has to resume.
    monkeypatch.setattr(members, "PAGE", 1)
    monkeypatch.setattr(awaiting_members, "TURN_SECONDS", 0)
    monkeypatch.setattr(keeping_evidence, "TURN_SECONDS", 0)
    app, sources = attach_an_app(world)
    chats(world, "a", "b", user=ANN)
    chats(world, "stays")
    world.advance(hours=1)
    before = app.state()
    purge_while_listing_fails(world, request_id="r", **named)
    redeploy(world)
    wait(world, world.config.receipt_days + 60, step=20)
    assert world.receipt(request_id="r")["waiting_on"] == "error"

    redeploy(world, sources=sources)
    world.run_for(hours=8)
    receipt = world.receipt(request_id="r")
    assert (receipt["state"], receipt["members"]["outcomes"]) == ("confirmed", {"purged": 2})
    assert (stored_chats(world), app.state()) == ({"stays"}, before)


def send(world, part, expect=200, request_id="r", **named):
    where = {"account_id": "acme", "request_id": request_id, "part": part}
    return world.api("PUT", "/v1/purge-ids", expect, **where, **named)


def test_users_memories_go_when_a_source_returns_after_weeks(make_world):
    world, memory = make_world(connections=MEMORY), Memory()
    _, sources = attach_an_app(world, connections=MEMORY)
    memory.records = {("acme", user, world.now) for user in (ANN, BOB, "stays")}
    chats(world, "a", user=ANN)
    world.advance(hours=1)
    purge_while_listing_fails(world, user_ids=[ANN, BOB], request_id="r")
    redeploy(world, connections=MEMORY)
    world.pipeline.connectors["memory"] = memory
    wait(world, 20, step=1)
    assert world.receipt(request_id="r")["waiting_on"] == "error"

    redeploy(world, sources=sources, connections=MEMORY)
    world.pipeline.connectors["memory"] = memory
    world.run_for(hours=8)
    assert (world.receipt(request_id="r")["state"], memory.users()) == ("confirmed", [("acme", "stays")])
    assert "@example.com" not in repr(world.rows("ledger"))


@pytest.mark.parametrize("named", [{"user_ids": ["u1", "u2"]}, {"chat_ids": ["a", "b"]}])
def test_a_list_lasts_as_long_as_the_receipt_of_a_request_that_was_held(world, named):
    chats(world, "a")
    held = hold(world)
    purge(world, request_id="r", **named)
    world.advance(days=200)
    world.api("POST", "/v1/holds/release", id=held)
    world.settle()
    kept_until = world.rows("ledger")[keys.id_list("acme", "r", 0)]["expires_at"]
    purge(world, request_id="r", **named)
    receipt_ends = records.read(world.stores, keys.record("acme", "request", "r")).expires_at
    assert receipt_ends * clock.SECOND > clock.now() + 399 * clock.DAY
    assert world.rows("ledger")[keys.id_list("acme", "r", 0)]["expires_at"] == kept_until >= receipt_ends


def test_keeping_brings_back_no_users_ids_that_another_worker_has_forgotten(make_world):
    world = make_world(connections=MEMORY)
    chats(world, "a", user=ANN)
    purge_while_listing_fails(world, user_ids=[ANN, BOB], request_id="r")
    request = records.read(world.stores, keys.record("acme", "request", "r"))
    world.advance(days=3)
    with world.hook("UpdateItem", lambda _: id_lists.forget_user_ids(world.stores, request)):
        id_lists.keep(world.stores, request, clock.now())
    assert keys.user_id_list("acme", "r", 0) not in world.rows("ledger")


def test_only_the_ids_of_the_users_whom_a_request_names_are_kept(make_world):
    world = make_world(connections=MEMORY)
    attach_an_app(world, connections=MEMORY)
    send(world, 0, user_ids=[ANN, BOB])
    send(world, 0, request_id="never-started", user_ids=["unused@example.com"])
    purge_while_listing_fails(world, id_parts=1, request_id="r")
    redeploy(world, connections=MEMORY)
    purge(world, 409, user_ids=["refused@example.com"], request_id="r")
    send(world, 0, 409, user_ids=["refused@example.com"])
    wait(world, 10, step=1)
    assert [row["user_ids"] for row in world.rows("ledger").values() if "user_ids" in row] == [[ANN, BOB]]


@pytest.mark.parametrize("first", [{"user_id": ANN}, {"chat_ids": ["a"]}, {"user_ids": [ANN, BOB]}])
def test_a_purge_that_is_refused_stores_no_ids(make_world, first):
    world = make_world(connections=MEMORY)
    chats(world, "a", user=ANN)
    chats(world, "stays")
    purge(world, request_id="r", **first)
    before = world.rows("ledger")
    purge(world, 409, chat_ids=["stays"], request_id="r")
    purge(world, 409, user_ids=[BOB], request_id="r")
    purge(world, 409, user_ids=[ANN, BOB], with_files=True, request_id="r")
    assert world.rows("ledger") == before


def stalled_for_weeks(world):
    _, sources = attach_an_app(world)
    chats(world, "a", user=ANN)
    world.advance(hours=1)
    purge_while_listing_fails(world, user_id=ANN, request_id="r")
    redeploy(world)
    wait(world, 40, step=20)
    return sources


def test_links_that_cannot_be_pinned_do_not_stop_the_listing(world):
    sources = stalled_for_weeks(world)
    key = keys.record("acme", "chat", "a")
    world.stores.db.commit(world.stores.ledger.update(key, {"version": 2}))
    world.advance(days=2)
    redeploy(world, sources=sources)
    world.run_for(hours=2)
    assert records.read(world.stores, keys.record("acme", "request", "r")).progress.phase == "counting"
