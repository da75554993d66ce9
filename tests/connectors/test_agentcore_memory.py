"""What is particular to AgentCore Memory, against the mock on its model."""

import itertools
import time
from dataclasses import replace

import pytest

from chatpurge.connectors.agentcore_calls import MemoryCalls
from chatpurge.connectors.breaker import Fault
from chatpurge.connectors.protocol import Subject
from chatpurge.core import keys
from chatpurge.core.clock import Deadline
from tests.agentcore_mock import FACTS, SUMMARIES
from tests.connectors.stores import DELETED, NOT_FOUND, Memory, waiting
from tests.guarantees.ways import standing
from tests.library.kit import place_hold, release_hold

LONG_TERM = "Long-term memories of the user that were drawn from the chat"


@pytest.fixture
def app(deploy):
    return deploy(Memory())


def test_a_summary_goes_with_its_chat_and_facts_go_with_their_user(app):
    memory = app.store.mock
    memory.page_size = 1
    app.chat("c1")
    memory.add_record("/summaries/acme/u1/c1/", SUMMARIES)
    users = app.chat("c10") | {memory.add_record("/summaries/acme/u1/c10/", SUMMARIES)}
    users |= {memory.add_record("/facts/acme/u1/") for _ in range(3)}
    staying = {memory.add_record(f"/facts/{actor}/") for actor in ("acme/u10", "acme2/u1", "acme/u1/x")}
    staying.add(memory.add_record("/summaries/acme2/u1/c1/", SUMMARIES))
    app.delete("c1")
    assert (memory.stored(), app.outcome()) == (users | staying, DELETED)
    assert LONG_TERM in app.remains(chat_id="c1")

    request = app.world.api("POST", "/v1/purges", account_id="acme", user_id="u1", ticket="T-1")["request_id"]
    app.world.advance(seconds=120)
    staying |= app.chat("later") | {memory.add_record("/facts/acme/u1/")}
    app.world.run_for(hours=8)
    assert memory.stored() == staying
    assert LONG_TERM not in app.remains(request_id=request)
    assert {given["includePayloads"] for name, given in memory.served if name == "ListEvents"} == {False}


def test_a_namespace_that_several_actors_share_is_left_alone(app):
    memory = app.store.mock
    memory.namespaces = {FACTS: "/{tenant}/facts/{actorId}/", SUMMARIES: "/summaries/{sessionId}/"}
    app.chat()
    memory.add_record("/eu/facts/acme/u1/")
    staying = {memory.add_record("/summaries/c1/", SUMMARIES), memory.add_record("/eu/facts/acme2/u1/")}
    app.decide("offboardings")
    assert memory.stored() == staying


def test_a_namespace_in_which_the_actor_has_no_clear_end_is_an_error(app):
    app.store.mock.namespaces[FACTS] = "/facts/{actorId}-{sessionId}"
    app.chat()
    assert app.trial(chat_id="c1")["error"] == "AgentCore:UnclearNamespace"


@pytest.mark.parametrize(("account", "user"), [("acme", "eu/u1"), ("acme/eu", "u1")])
def test_an_actor_that_two_accounts_could_mean_is_nobodys(app, account, user):
    kept = app.chat(account=account, user=user)
    app.chat("empty", account=account, user=user, items=0)
    app.decide("offboardings", account)
    assert (app.store.stored(), app.outcome(account=account)) == (kept, waiting("AmbiguousId"))
    assert app.outcome("empty", account) == NOT_FOUND


def test_an_id_that_the_service_refuses_is_not_called_absent(app):
    app.chat("c 1", items=0)
    app.delete("c 1")
    assert app.outcome("c 1") == (True, {("undeletable", "UnusableId")})


@pytest.mark.parametrize("digest", [keys.user_digest("acme", "u1"), None])
def test_a_chat_whose_user_is_not_named_is_found_among_its_accounts_actors(app, digest):
    app.store.mock.page_size = 2
    staying = {
        app.store.put(*one) for one in (("acm", "c1", "u1"), ("acme", "c10", "u0"), ("acme2", "c1", "u1"))
    }
    app.chat()
    subject = Subject("acme", "chat", "c1", user_digest=digest)
    (answer,) = app.world.pipeline.connectors["store"].erase([subject], Deadline(300).at, None)
    assert (answer.outcome, app.store.stored()) == ("deleted", staying)


def test_it_stays_within_the_quotas(app):
    app.chat("long", items=25)
    for number in range(25):
        app.chat(f"c{number}", items=1)
    app.delete("long", *(f"c{number}" for number in range(25)))
    assert (app.store.stored(), app.store.mock.throttled) == (set(), 0)


@pytest.fixture
def ten_calls_a_batch(monkeypatch):
    calls, wait_turn = [], MemoryCalls._wait_turn

    def counted(self, operation, arguments, deadline):
        calls.append(deadline)
        assert len(calls) < 2000, "it spins"
        if calls.count(deadline) > 10:
            raise Fault("OutOfTime")
        wait_turn(self, operation, arguments, deadline)

    monkeypatch.setattr(MemoryCalls, "_wait_turn", counted)


def test_deletes_that_do_nothing_do_not_pass_for_progress(app, ten_calls_a_batch):
    app.chat(items=12)
    app.store.ignore_deletes()
    subject, errors = Subject("acme", "chat", "c1", user_id="u1"), []
    for _ in range(4):
        (answer,) = app.world.pipeline.connectors["store"].erase([subject], Deadline(300).at, None)
        subject = replace(subject, state=answer.state)
        errors.append(answer.error)
    assert errors == [None, "StillThere", "StillThere", "StillThere"]
    app.store.heal()
    app.delete()
    assert (app.store.stored(), app.outcome()) == (set(), DELETED)


def test_a_first_pass_that_ends_late_does_not_count_as_the_second(app, ten_calls_a_batch):
    app.chat(items=0)
    actors = sorted((f"acme/someone{number}" for number in range(4)), key=keys.digest)
    for actor in actors:
        app.store.mock.add_event(actor, "old")
    app.store.mock.fail(503, path=f"{actors[-1].removeprefix('acme/')}/", times=None)
    app.decide("offboardings")
    assert len(app.store.stored()) == 1
    app.store.mock.add_event(actors[0], "late")
    app.store.heal()
    app.world.run_for(hours=4)
    assert (app.store.stored(), app.world.receipt()["state"]) == (set(), "confirmed")


def test_work_that_outlasts_a_batch_goes_on_at_once_from_where_it_stopped(app, ten_calls_a_batch):
    app.chat(items=0)
    app.store.mock.page_size = 3
    for user, session in itertools.product(range(6), range(2)):
        app.store.put("acme", f"old{session}", f"someone{user}")
    staying = {app.store.put("acme2", "old0", "u0")}
    app.world.api("POST", "/v1/offboardings", account_id="acme", ticket="T-1")
    with app.world.hook("TransactWriteItems", lambda params: written.append(str(params))):
        written = []
        app.world.run_for(minutes=25)
    assert app.store.stored() == staying
    assert "someone" not in "".join(written)
    app.world.run_for(hours=4)
    receipt = app.world.receipt()
    assert (receipt["state"], {one["outcome"] for one in receipt["copies"] if one["kind"] == "account"}) == (
        "confirmed",
        {"deleted"},
    )


def test_when_it_is_throttled_the_rest_of_the_batch_waits(app):
    app.chat("c1"), app.chat("c2")
    app.store.mock.fail(429, path="/sessions/", times=None)
    subjects = [Subject("acme", "chat", one, user_id="u1") for one in ("c1", "c2")]
    answers = app.world.pipeline.connectors["store"].erase(subjects, Deadline(300).at, None)
    assert [one.error for one in answers] == ["AgentCore:ThrottledException"] * 2
    assert sum("/sessions/" in one for one in app.store.mock.calls()) == 1


def test_a_dry_run_shows_that_the_eraser_may_not_delete(app):
    app.chat()
    app.store.mock.denied = {"DeleteEvent"}
    assert app.trial(chat_id="c1")["error"] == "AgentCore:AccessDeniedException"


def test_a_dry_run_shows_that_no_actor_fits_the_pattern(deploy):
    app = deploy(Memory(), actor="{account}:{user}")
    app.chat()
    assert app.trial(chat_id="c1")["error"] == "AgentCore:NoActorFits"


def test_an_accounts_receipt_does_not_list_erased_memories_once_its_outcomes_have_lapsed(app):
    app.chat()
    app.decide("offboardings")
    app.world.run_for(hours=8)
    said = {line["what"] for line in app.world.receipt()["remaining_copies"]}
    app.world.advance(days=900)
    app.world.lapse()
    receipt = app.world.receipt()
    assert (receipt["copies"], app.store.mock.stored()) == ([], set())
    assert {line["what"] for line in receipt["remaining_copies"]} == said


def test_a_memory_that_is_extracted_after_the_request_goes_if_it_was_said_before(app):
    memory, said_at = app.store.mock, time.time()
    app.chat()
    app.world.advance(seconds=1)
    app.world.api("POST", "/v1/purges", account_id="acme", user_id="u1", ticket="T-1")
    app.world.advance(seconds=120)
    memory.add_record("/facts/acme/u1/", said_at=said_at)
    later = memory.add_record("/facts/acme/u1/")
    app.world.run_for(hours=8)
    assert memory.stored() == {later}


@pytest.mark.parametrize("separator", ["/", ":"])
@pytest.mark.parametrize("by_offset", [False, True])
def test_guarantee_3_offboarding_erases_the_records_of_users_who_have_no_events(deploy, separator, by_offset):
    app = deploy(Memory(), actor=f"{{account}}{separator}{{user}}")
    memory = app.store.mock
    memory.page_size, memory.pages_by_offset = 2, by_offset
    app.chat(items=0)
    for number in range(7):
        memory.add_record(f"/facts/acme{separator}dormant{number}/")
    memory.add_record(f"/summaries/acme{separator}other/old/", SUMMARIES)
    staying = {memory.add_record(f"/facts/{account}{separator}u1/") for account in ("acm", "acme2")}
    app.world.api("POST", "/v1/offboardings", account_id="acme", ticket="T-1")
    app.world.run_for(minutes=40)
    assert memory.stored() == staying
    app.world.run_for(hours=4)
    assert app.world.receipt()["state"] == "confirmed"


def test_guarantee_7_an_account_is_not_called_gone_if_a_namespace_cannot_be_listed(deploy):
    app = deploy(Memory(), actor="{account}:{user}")
    app.store.mock.namespaces = {FACTS: "{actorId}"}
    app.chat(items=0)
    dormant = app.store.mock.add_record("acme:dormant")
    app.decide("offboardings")
    own = [one["error"] for one in app.world.receipt()["copies"] if one["kind"] == "account"]
    assert (app.store.stored(), own) == ({dormant}, ["OutOfReach"])


def test_a_summary_that_names_no_actor_goes_if_its_session_names_the_account(deploy):
    app = deploy(Memory(), session="{account}_{chat}")
    memory = app.store.mock
    memory.namespaces = {SUMMARIES: "/summaries/{sessionId}/"}
    app.chat(items=0), app.chat("eu_c1", items=0)
    memory.add_record("/summaries/acme_c1/", SUMMARIES)
    others = ("acme_c10", "acme2_c1", "acme_eu_c1")
    staying = {memory.add_record(f"/summaries/{one}/", SUMMARIES) for one in others}
    app.delete("c1", "eu_c1")
    assert (memory.stored(), app.outcome()) == (staying, DELETED)


def test_guarantee_7_a_receipt_names_the_stream_of_records_also_once_it_is_turned_off(app):
    app.store.mock.stream = "arn:aws:kinesis:us-east-1:123456789012:stream/memories"
    app.chat("c1"), app.chat("c2")
    app.delete("c1")
    app.store.mock.stream = None
    app.delete("c2")
    assert ["Kinesis" in str(app.remains(chat_id=one)) for one in ("c1", "c2")] == [True, True]


def test_a_users_events_in_other_users_chats_go_with_the_user_once_no_chat_needs_them(app):
    memory = app.store.mock
    staying = set()
    for chat_id in ("erased", "living", "held"):
        own = app.chat(chat_id, user="u2")
        guests = {memory.add_event(actor, chat_id) for actor in ("acme/u1", "acme/u10", "acme2/u1")}
        staying |= (
            own | guests if chat_id != "erased" else {e for e in guests if memory.events[e][0] != "acme/u1"}
        )
    app.world.api("POST", "/v1/holds", account_id="acme", chat_id="held", ticket="L-1")
    app.delete("erased", "held")

    request = app.world.api("POST", "/v1/purges", account_id="acme", user_id="u1", ticket="T-1")["request_id"]
    app.world.advance(seconds=120)
    staying.add(memory.add_event("acme/u1", "no-chat-yet", at=time.time()))
    app.world.run_for(hours=8)
    assert (memory.stored(), app.world.receipt(request_id=request)["state"]) == (staying, "confirmed")


@pytest.mark.parametrize("hold", [{"chat_id": "c1"}, {"user_id": "u2"}])
def test_guarantee_5_a_hold_that_came_after_a_chats_purge_keeps_a_guests_events_in_it(app, hold):
    app.chat("c1", user="u2")
    guests = app.store.mock.add_event("acme/u1", "c1")
    app.delete("c1")
    placed = place_hold(app.world, **hold)
    request = app.world.api("POST", "/v1/purges", account_id="acme", user_id="u1", ticket="T-1")["request_id"]
    app.world.run_for(hours=8)
    assert (app.store.mock.stored(), standing(app.world, request_id=request)) == (
        {guests},
        ("erased", "hold"),
    )
    release_hold(app.world, placed)
    app.world.run_for(hours=8)
    assert (app.store.mock.stored(), app.world.receipt(request_id=request)["state"]) == (set(), "confirmed")
