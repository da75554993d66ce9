"""A source that is gone for good: its purges can be let off, and their receipts then say what stays."""

from contextlib import suppress

import pytest

from chatpurge.core import clock
from chatpurge.purge.repair import waiving
from tests.guarantees.test_7_changes_of_settings import redeploy
from tests.library.kit import place_hold, release_hold
from tests.mapped import apps
from tests.world import Crash


@pytest.fixture
def app(world):
    app = apps.preset("bedrock-chat", world.now).create(world.dynamodb, world.s3)
    redeploy(world, sources={"app": app.source | {"mode": "enforce"}})
    return app


def waive(world, *more, account="acme"):
    return world.cli("waive", account, "--source", "app", "--ticket", "T-9", "--yes", *more)


def outcome(world, **subject):
    receipt = world.receipt(**subject)
    notes = [copy["note"] or "" for copy in receipt["remaining_copies"] if copy["bound"] == "until_deleted"]
    return receipt["state"], any("T-9" in note for note in notes)


def test_a_waiver_ends_the_purges_of_a_removed_source_and_their_receipts_say_so(world, app, purge):
    done, stuck = app.chats[:2]
    earlier = purge(done)
    world.run_for(hours=3)
    request = purge(stuck)
    world.account().create_chat(user="u1", chat_id="own")
    world.api("POST", "/v1/offboardings", account_id="acme", ticket="T-2")
    redeploy(world)
    world.run_for(hours=3)
    in_the_app, hidden = app.state(), world.content()
    subjects = [{"chat_id": stuck.id}, {"request_id": request}, {}]

    assert (waive(world, "--dry-run").code, waive(world, account="other").code) == (0, 1)
    world.run_for(hours=3)
    assert [outcome(world, **one) for one in subjects] == [("hidden", False)] * 3
    assert world.content() == hidden != {}

    assert waive(world).code == 0
    world.run_for(hours=5)
    assert (app.state(), world.content()) == (in_the_app, {})
    assert [outcome(world, **one) for one in subjects] == [("confirmed", True)] * 3
    headline = " ".join(world.cli("receipt", "acme", "--chat", stuck.id).out.split())
    assert "copies in our other stores" in headline
    untouched = [{"chat_id": done.id}, {"request_id": earlier}, {"chat_id": "own"}]
    assert [outcome(world, **one) for one in untouched] == [("confirmed", False)] * 3
    assert [row["ticket"] for row in world.rows("audit").values() if row["action"] == "Source Waived"] == [
        "T-9"
    ]


def test_a_hold_outlasts_a_waiver_and_a_waiver_ends_when_its_source_comes_back(world, app, purge):
    held, free = app.chats[:2]
    purge(held, free)
    hold = place_hold(world, chat_id=held.id)
    assert waive(world).code == 2
    redeploy(world)
    world.run_for(hours=1)
    waive(world)
    world.run_for(hours=3)
    assert [outcome(world, chat_id=one.id)[0] for one in (held, free)] == ["hidden", "confirmed"]
    hidden = world.content()

    redeploy(world, sources={"app": app.source | {"mode": "enforce"}})
    redeploy(world)
    release_hold(world, hold)
    world.run_for(hours=3)
    assert (outcome(world, chat_id=held.id)[0], world.content()) == ("hidden", hidden) != ("hidden", {})


@pytest.mark.parametrize("selector", [{"user_id": "bo"}, {"chat_ids": ["odd"]}, None])
def test_a_waiver_covers_chats_that_were_not_understood(world, app, purge, selector):
    app.put(PK="bo", SK="bo#CONV#odd", CreateTime="May")
    app.put(PK="bo", SK="bo#CONV#good", CreateTime=clock.now() - clock.DAY)
    if selector is None:
        world.api("POST", "/v1/offboardings", account_id="acme", ticket="T-2")
    subject = {} if selector is None else {"request_id": purge(**selector)}
    world.run_for(hours=3)
    redeploy(world)
    assert waive(world).code == 0
    world.run_for(hours=5)
    assert outcome(world, **subject) == ("confirmed", True)
    assert not [row for row in world.rows("ledger").values() if "bo#" in str(row) or "'bo'" in str(row)]


def test_a_waived_purge_finishes_whichever_write_a_crash_follows(world, app, purge):
    chat = app.chats[0]
    purge(chat)
    redeploy(world)
    world.run_for(hours=1)
    world.api("POST", "/v1/waivers", account_id="acme", source="app", ticket="T-9")
    in_the_app = app.state()

    crashes = []

    def crash(params):
        crashes.append(params)
        raise Crash

    for _ in range(20):
        with suppress(Crash), world.hook("TransactWriteItems", crash, after=True):
            world.run_for(hours=3)
            break
        assert world.receipt(chat_id=chat.id)["state"] == "hidden" or world.content() == {}
    assert len(crashes) >= 3
    assert (outcome(world, chat_id=chat.id), app.state(), world.content()) == (
        ("confirmed", True),
        in_the_app,
        {},
    )


def test_the_receipt_of_an_id_in_two_sources_names_the_waiver_of_either(world, app, purge):
    chat = app.chats[0]
    world.account().create_chat(user="u1", chat_id=chat.id)
    purge(chat)
    redeploy(world)
    world.run_for(hours=3)
    assert waive(world).code == 0
    world.run_for(hours=5)
    assert outcome(world, chat_id=chat.id) == ("confirmed", True)


def test_a_later_offboarding_waits_for_a_chat_that_a_removed_source_left_hidden(world, app, purge):
    purge(app.chats[0])
    redeploy(world)
    world.api("POST", "/v1/offboardings", account_id="acme", ticket="T-2")
    world.run_for(hours=3)
    assert (outcome(world), bool(world.content())) == (("hidden", False), True)
    assert waive(world).code == 0
    world.run_for(hours=5)
    assert (outcome(world), world.content()) == (("confirmed", True), {})


@pytest.mark.parametrize("by", ["user", "date"])
def test_a_later_request_waits_for_such_a_chat_only_if_it_covers_it(world, app, purge, by):
    chat = app.chats[0]
    purge(chat)
    redeploy(world)
    covering, other = {
        "user": ({"user_id": chat.user}, {"user_id": "somebody-else"}),
        "date": ({"created_before": world.now.isoformat()}, {"created_before": "2001-01-01T00:00:00Z"}),
    }[by]
    requests = [purge(**covering), purge(**other)]
    world.run_for(hours=3)
    assert [world.receipt(request_id=one)["state"] for one in requests] == ["hidden", "confirmed"]
    assert waive(world).code == 0
    world.run_for(hours=5)
    assert (outcome(world, request_id=requests[0]), world.content()) == (("confirmed", True), {})


@pytest.mark.parametrize("was_hidden", [True, False])
@pytest.mark.parametrize("later", ["offboarding", "request"])
def test_later_purges_say_that_a_waived_chats_rows_remain_in_a_source_that_is_back(
    world, app, purge, was_hidden, later
):
    if not was_hidden:
        redeploy(world)
        world.pipeline.terms.refresh()
        world.api("POST", "/v1/purges", account_id="acme", ticket="T-1", chat_ids=["nobody"])
        waiving.waive_source(world.pipeline, "acme", "app", actor="op", ticket="T-9")
    else:
        purge(app.chats[0])
        redeploy(world)
        world.run_for(hours=1)
        waive(world)
    world.run_for(hours=3)
    redeploy(world, sources={"app": app.source | {"mode": "enforce"}})
    world.advance(days=500)
    world.lapse()

    if later == "offboarding":
        world.api("POST", "/v1/offboardings", account_id="acme", ticket="T-2")
    subject = {"request_id": purge(user_id=app.chats[0].user)} if later == "request" else {}
    world.run_for(hours=4)
    assert outcome(world, **subject) == ("confirmed", was_hidden)
    answers = {one["why"] for one in world.receipt(**subject)["stores"] if one["name"] == "app"}
    assert answers == {"waived" if was_hidden else None}
