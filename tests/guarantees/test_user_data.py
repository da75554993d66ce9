"""What outside stores keep of a user alone, and what they cannot delete."""

import json
from datetime import timedelta

import pytest

from chatpurge.connectors.breaker import Fault
from chatpurge.connectors.protocol import Kept
from chatpurge.core import clock
from chatpurge.core.copies import Attempt
from chatpurge.deployment.terms import TermsHistory
from chatpurge.evidence.receipt_phrases import translated
from chatpurge.purge.triggers import inbound_events
from tests.guarantees.test_7_changes_of_settings import redeploy

ANN, BOB = "ann@example.com", "bob@example.com"
DECISION = {"account_id": "acme", "ticket": "T-1"}
PLAIN = {"provider": "lambda", "function": "plain"}
CONNECTIONS = {"memory": {"provider": "lambda", "function": "memory", "users": True}, "plain": PLAIN}
RECORDS = Kept(after=("chat",), what="Long-term records", bound="until_deleted", goes_with_user=True)
SNAPSHOTS = Kept(after=("chat", "user"), what="Snapshots", bound="up_to", days=500)


class Memory:
    """A store of users' records, each an account, a user and a date."""

    kinds = frozenset({"chat", "user", "account"})
    keeps = (RECORDS, SNAPSHOTS)

    def __init__(self):
        self.records, self.batches, self.answer = set(), [], None

    def erase(self, subjects, deadline, owners):
        self.batches.append(subjects)
        return [self.answer(one) if self.answer else self._erase(one) for one in subjects]

    def _erase(self, subject):
        found = {one for one in self.records if one[0] == subject.account and subject.kind != "chat"}
        if subject.kind == "user":
            found = {one for one in found if one[1] == subject.user_id and one[2] < subject.created_before}
        self.records -= found
        return Attempt("deleted" if found else "not_found")

    def users(self):
        return sorted((account, user) for account, user, _ in self.records)


EVERYONE = [("acme", ANN), ("acme", BOB), ("other", ANN)]


@pytest.fixture
def world(make_world):
    world = make_world(connections=CONNECTIONS)
    world.memory_store = world.pipeline.connectors["memory"] = Memory()
    world.told = []
    world.pipeline.deleter.notify = lambda name, ids, **_: world.told.append(ids) or Attempt("not_found")
    for account, user in EVERYONE:
        world.account(account).create_chat(user=user, chat_id=user[:3])
        world.memory_store.records.add((account, user, world.now))
    world.advance(hours=1)
    return world


def purge(world, **selection):
    return world.api("POST", "/v1/purges", **DECISION, **selection)["request_id"]


def kept(receipt):
    return {one["what"] for one in receipt["remaining_copies"] if one["holder"].endswith("memory")}


def user_leaves(world):
    event = {"source": "account-system", "detail-type": "User Offboarded", "time": world.now.isoformat()}
    event["detail"] = {"account_id": "acme", "user_id": ANN}
    inbound_events.receive(world.pipeline, json.dumps(event), clock.now())


@pytest.mark.parametrize(
    "start", [user_leaves, lambda w: purge(w, user_id=ANN), lambda w: purge(w, user_ids=[ANN, "nobody"])]
)
def test_a_users_purge_erases_what_they_had_by_then_and_forgets_their_id(world, start):
    start(world)
    world.advance(seconds=5)
    newer = ("acme", ANN, world.now)
    before = {one for one in world.memory_store.records if one[:2] != ("acme", ANN)}
    world.memory_store.records.add(newer)
    world.run_for(seconds=world.config.cooldown_seconds - 10)
    assert world.memory_store.batches == []
    world.settle()
    assert world.memory_store.records == before | {newer}
    asked = [(one.kind, one.user_id) for batch in world.memory_store.batches for one in batch]
    assert (asked.count(("user", ANN)), asked.count(("chat", ANN))) == (2, 2)
    assert {one["kind"] for one in world.told} == {"chat"}
    assert ANN not in repr(world.rows("ledger")) + repr(world.rows("audit"))
    receipt = world.receipt(user_id=ANN)
    assert (receipt["state"], kept(receipt)) == ("confirmed", {"Snapshots"})
    assert [one["outcome"] for one in receipt["copies"] if one["kind"] == "user"] == ["deleted"]
    assert all(translated(note, "ja") != note for note in receipt["notes"])


@pytest.mark.parametrize("takes_users", [True, False])
def test_a_list_of_users_leaves_no_id_however_often_it_is_sent(world, takes_users):
    if not takes_users:
        # As Langfuse without its `user` setting.
        world.memory_store.kinds = frozenset({"chat"})
        world.pipeline.terms = TermsHistory(world.stores, world.pipeline._present_terms)
    for _ in range(2):
        purge(world, user_ids=[ANN], request_id="r1")
        world.settle()
        assert ANN not in repr(world.rows("ledger")) + repr(world.rows("audit"))


def test_a_purge_of_some_chats_leaves_it_and_says_so(world):
    requests = [
        purge(world, created_before=world.now.isoformat()),
        purge(world, chat_ids=["bob"]),
    ]
    world.settle()
    assert world.memory_store.users() == EVERYONE
    for request in requests:
        receipt = world.receipt(request_id=request)
        assert (receipt["state"], kept(receipt)) == ("confirmed", {"Snapshots", "Long-term records"})


@pytest.mark.parametrize("scope", [{}, {"user_id": ANN}, {"chat_id": "ann"}, {"chat_id": "later"}])
def test_a_hold_on_the_account_the_user_or_a_chat_of_theirs_keeps_it(world, scope):
    request = purge(world, user_id=ANN)
    world.advance(seconds=5)
    world.account().create_chat(user=ANN, chat_id="later")
    hold = world.api("POST", "/v1/holds", **DECISION, **scope)
    world.settle()
    assert world.memory_store.users() == EVERYONE
    assert world.receipt(request_id=request)["waiting_on"] == "hold"
    world.api("POST", "/v1/holds/release", id=hold["id"], ticket="T-1")
    world.settle()
    assert world.memory_store.users() == EVERYONE[1:]
    assert world.receipt(request_id=request)["state"] == "confirmed"


def test_a_hold_on_another_users_chat_keeps_only_the_account(world):
    hold = world.api("POST", "/v1/holds", **DECISION, chat_id="bob")
    purge(world, user_id=ANN)
    world.settle()
    assert world.memory_store.users() == EVERYONE[1:]
    world.api("POST", "/v1/offboardings", **DECISION)
    world.settle()
    assert world.memory_store.users() == EVERYONE[1:]
    world.api("POST", "/v1/holds/release", id=hold["id"], ticket="T-1")
    world.settle()
    assert world.memory_store.users() == EVERYONE[2:]
    assert (world.receipt()["state"], kept(world.receipt())) == ("confirmed", {"Snapshots"})


def test_a_mistyped_user_still_matches_nothing(world):
    request = purge(world, user_id="nobody")
    world.settle()
    assert "No stored data matched" in world.cli("receipt", "acme", "--request", request).out
    request = purge(world, user_id=ANN)
    world.settle()
    assert "1 chat and 1 user's own data" in world.cli("receipt", "acme", "--request", request).out


def test_a_store_gets_its_own_note_back_even_after_an_outage(world):
    def outage(_):
        raise Fault("Http503")

    store = world.memory_store
    world.account().chat("ann").delete()
    store.answer = lambda _: Attempt("pending", "StillRunning", 600, state="asked")
    world.first_pass()
    store.answer = outage
    world.run_for(seconds=600)
    copies = {
        one["connection"]: (one["outcome"], one["error"]) for one in world.receipt(chat_id="ann")["copies"]
    }
    assert copies == {"memory": ("pending", "Http503"), "plain": ("not_found", None)}
    store.answer = lambda one: Attempt("deleted" if one.state == "asked" else "not_found")
    world.settle()
    assert [batch[0].state for batch in (store.batches[0], store.batches[-1])] == [None, None]
    receipt = world.receipt(chat_id="ann")
    assert {one["outcome"] for one in receipt["copies"]} == {"deleted", "not_found"}


def test_what_a_store_keeps_is_shown_and_outlasts_its_connection(world):
    places = world.api("GET", "/v1/places", account_id="acme", chat_id="ann")["places"]
    shown = {(one["holder"], one["what"]): one["goes_at"] for one in places}
    assert shown["Connection memory", "Anything that this store has of the chats"] is not None
    assert shown["Connection memory", "Long-term records"] is None
    assert shown["Connection memory", "Snapshots"][:4] == "2027"
    keepers = {one["what"]: one["kept_by"] for one in places}
    assert (keepers["Long-term records"], keepers["Snapshots"]) == ("user", "store")
    world.account().chat("ann").delete()
    world.settle()
    said = world.receipt(chat_id="ann")
    [snapshots] = [one for one in said["remaining_copies"] if one["what"] == "Snapshots"]
    assert snapshots["lapses_at"] > (world.now + timedelta(days=499)).isoformat()
    [record] = [row for row in world.rows("ledger").values() if row.get("state") == "confirmed"]
    assert record["expires_at"] > (world.now + timedelta(days=500)).timestamp()
    redeploy(world, connections={})
    assert world.receipt(chat_id="ann")["remaining_copies"] == said["remaining_copies"]


def test_a_purge_waits_for_a_removed_store_until_it_is_waived(world):
    request = purge(world, user_id=ANN)
    world.advance(seconds=5)
    redeploy(world, connections={})
    world.settle()
    assert world.receipt(request_id=request)["waiting_on"] == "provider"
    world.api("POST", "/v1/waivers", **DECISION)
    world.settle()
    receipt = world.receipt(request_id=request)
    assert (receipt["state"], kept(receipt)) == (
        "confirmed",
        {"Data in this store", "Snapshots", RECORDS.what},
    )


def test_a_sweep_just_after_a_removal_does_not_wait_for_the_connection(world):
    world.pipeline.terms.refresh()
    world.advance(days=28)
    world.settings = world.settings.model_copy(update={"connections": {}})
    world.pipeline = type(world.pipeline)(world.stores, world.settings)
    with world.hook("*", lambda _: world.advance(milliseconds=1), after=True):
        world.sweep()
    world.advance(seconds=60)
    world.settle()
    assert world.receipt(chat_id="ann")["state"] == "confirmed"


@pytest.mark.parametrize("users", [False, True])
def test_a_function_hears_of_a_user_only_if_it_asks_to(make_world, users):
    world, told = make_world(connections={"own": PLAIN | {"users": users}}), []
    world.pipeline.deleter.notify = lambda name, ids, **_: told.append(ids) or Attempt("deleted")
    world.account().create_chat(user=ANN, chat_id="c1")
    purge(world, user_id=ANN)
    world.erase()
    assert (ANN in repr(world.rows("ledger"))) == users
    world.first_pass()
    chat = {"account_id": "acme", "kind": "chat", "id": "c1", "chat_id": "c1", "folder_id": None}
    user = {"kind": "user", "id": ANN, "chat_id": None, "created_before": "2026-06-01T12:00:00.001000+00:00"}
    assert sorted(told, key=len) == [chat, *[chat | user] * users]
