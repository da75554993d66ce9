"""What is particular to Langfuse, against its mock."""

from urllib.parse import parse_qs, urlsplit

import pytest

from chatpurge.connectors.protocol import Subject
from chatpurge.core import clock
from chatpurge.core.clock import Deadline
from chatpurge.purge.erasing.other_owners import OtherOwners
from tests.connectors.stores import DELETED, OUT_OF_REACH, Traces, waiting

ACME = ["account:acme"]
IN_IDS = {"account_tag": None, "session": "{account}:{chat}", "user": "{account}:{user}"}


@pytest.fixture
def app(deploy):
    return deploy(Traces(), user="{user}")


def test_chats_share_calls_and_none_is_repeated_while_langfuse_works(app):
    langfuse, chat_ids = app.store.mock, [f"{'長' * 40}{number}" for number in range(30)]
    going = {id for one in chat_ids for id in app.chat(one, items=4)}
    for one in chat_ids:
        app.world.account().chat(one).delete()
    app.world.first_pass()
    assert (langfuse.stored(), app.outcome(chat_ids[0])) == (going, waiting("StillRunning"))
    app.world.run_for(hours=4)
    assert (langfuse.stored(), app.outcome(chat_ids[0])) == (set(), DELETED)
    assert [len(ids) for _, ids in langfuse.deletes] == [50, 50, 20]
    fields = {
        one
        for request in langfuse.requests
        for one in parse_qs(urlsplit(request.path).query).get("fields", ())
    }
    assert fields == {"core,basic,trace_context", "core"}


def test_at_the_daily_limit_it_waits_as_long_as_it_is_told(app):
    langfuse = app.store.mock
    langfuse.deletes_a_day = 1
    app.chat("c1"), app.chat("c2"), app.chat("c3")
    for one in ("c1", "c2", "c3"):
        app.delete(one)
    assert (app.outcome("c1"), app.outcome("c3")) == (DELETED, waiting("Langfuse:DeleteLimit"))
    assert langfuse.refused == 1
    app.world.run_for(hours=44)
    assert (langfuse.stored(), app.outcome("c2"), app.outcome("c3")) == (set(), DELETED, DELETED)


def test_a_large_chat_goes_in_parts_through_short_and_empty_pages(app, monkeypatch):
    monkeypatch.setattr("chatpurge.connectors.langfuse.TRACES_A_TRY", 3)
    app.store.mock.page_size = 2
    staying = app.chat(account="acme2", items=5)
    app.chat(items=7)
    app.delete()
    app.world.run_for(hours=4)
    assert (app.store.stored(), app.outcome()) == (staying, DELETED)


def test_a_trace_that_is_also_in_a_session_of_nobody_known_stays_and_keeps_the_purge_open(deploy):
    app = deploy(Traces(), session="chat-{chat}")
    app.chat(items=0)
    shared = app.store.share(chats=["chat-c1", "another-apps"])
    app.delete()
    assert (app.store.stored(), app.outcome()) == ({shared}, waiting("Langfuse:SharedTrace"))


def test_guarantee_7_a_chat_older_than_the_plan_shows_is_not_called_gone(app):
    app.world.account().set_retention(60, actor="admin")
    hidden = app.chat()
    app.world.advance(days=31)
    app.store.put("acme", "c1", "u1"), app.chat("young")
    app.delete("c1", "young")
    assert (app.store.stored(), app.outcome(), app.outcome("young")) == (hidden, OUT_OF_REACH, DELETED)
    assert len(app.remains(chat_id="c1") - app.remains(chat_id="young")) == 1


@pytest.mark.parametrize(("visible_days", "outcome"), [(90, "undeletable"), ("all", "deleted")])
@pytest.mark.parametrize(("what", "selection"), [("purges", {"user_id": "u1"}), ("offboardings", {})])
def test_guarantee_7_a_user_or_an_account_is_called_gone_only_if_the_plan_shows_all(
    deploy, visible_days, outcome, what, selection
):
    app = deploy(Traces(), user="{user}", visible_days=visible_days)
    app.store.mock.visible_days = None if visible_days == "all" else visible_days
    app.world.account().set_retention(60, actor="admin")
    app.chat(), app.store.share(users=["u1"])
    app.world.advance(days=31)
    request = app.decide(what, **selection).get("request_id")
    copies = app.world.receipt(**({"request_id": request} if selection else {}))["copies"]
    outcomes = {(one["kind"] == "chat", one["outcome"]) for one in copies}
    assert (app.store.stored(), outcomes) == (set(), {(True, "deleted"), (False, outcome)})


def test_traces_that_the_backfill_from_version_3_has_not_reached_go_too(app):
    app.store.mock.page_size = 2
    staying = app.chat("c10") | app.chat(account="acme2")
    app.store.mock.not_backfilled = app.chat(items=3) | staying
    app.store.put("acme", "c1", "u1")
    app.delete()
    assert (app.store.stored(), app.outcome()) == (staying, DELETED)


def test_an_account_that_has_the_project_to_itself_is_offboarded(deploy):
    app = deploy(Traces(), account="acme", account_tag=None, user="{user}")
    add = app.store.mock.add_trace
    app.chat(), add("forgotten"), add(None, "u2")
    nobodys = add()
    app.decide("offboardings")
    assert (app.store.stored(), app.world.receipt()["state"]) == ({nobodys}, "confirmed")


def test_a_search_that_is_too_slow_goes_back_in_slices_of_time(deploy):
    app = deploy(Traces(), visible_days="all")
    app.store.mock.visible_days, app.store.mock.searchable_days = None, 40
    app.store.put("acme", "c1", "u1")
    app.world.advance(days=200)
    app.chat()
    staying = app.chat("c10")
    app.delete()
    app.world.run_for(hours=8)
    assert (app.store.stored(), app.outcome()) == (staying, DELETED)


def test_a_purge_that_the_last_release_began_goes_on(app):
    subject = Subject("acme", "chat", "c1", created_at=app.world.now, state=str(clock.now()))
    (answer,) = app.world.pipeline.connectors["store"].erase(
        [subject], Deadline(300).at, OtherOwners(app.world.pipeline)
    )
    assert answer.outcome == "deleted"


def test_a_server_that_ignores_the_filter_loses_nothing_else(app):
    app.store.mock.ignores_filters = True
    app.chat()
    staying = app.chat("c10") | app.chat(account="acme2") | {app.store.mock.add_trace()}
    app.delete()
    assert (app.store.stored(), app.outcome()) == (staying, DELETED)


def test_of_a_user_only_earlier_traces_without_a_session_go(app):
    add = app.store.mock.add_trace
    app.chat(items=0), add(None, "u1", ACME)
    in_a_session = add("somebody-elses-chat", "u2", ACME, trace=add(None, "u1", ACME))
    staying = {in_a_session, add(None, "u10", ACME), add(None, "u1", ["account:acme2"])}
    app.world.advance(seconds=1)
    request = app.world.api("POST", "/v1/purges", account_id="acme", user_id="u1", ticket="T-1")["request_id"]
    app.world.advance(seconds=120)
    staying.add(add(None, "u1", ACME))
    app.world.run_for(hours=8)
    assert (app.store.stored(), app.world.receipt(request_id=request)["state"]) == (staying, "confirmed")


def test_with_the_account_in_the_ids_only_what_can_be_nobody_elses_goes(deploy):
    app = deploy(Traces(), **IN_IDS)
    add = app.store.mock.add_trace
    app.chat("c1", items=0), app.chat("eu:c1", items=0)
    add("acme:c1"), add("acme:forgotten", "anonymous"), add(None, "acme:u2"), add("acme:eu:c1", "acme:u1")
    unclear = add("acme:eu:c1")
    staying = {add("acme2:c1"), add("c1"), add("x:acme:c1")}
    app.decide("offboardings")
    assert app.store.stored() == {unclear, *staying}
    assert (app.outcome("c1"), app.outcome("eu:c1")) == (DELETED, waiting("AmbiguousId"))
