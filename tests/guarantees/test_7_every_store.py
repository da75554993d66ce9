"""Guarantee 7: every store that the deployment ever had is on a receipt, and purging again asks the rest."""

import json
from datetime import timedelta

import pytest

from chatpurge.aws.stores import Stores
from chatpurge.core import keys
from chatpurge.core.copies import Attempt
from chatpurge.core.model import Selection
from chatpurge.core.receipt import Receipt
from chatpurge.deployment.context import Pipeline
from chatpurge.evidence import receipt_views, receipts
from chatpurge.purge.listing import asking_again
from chatpurge.retention import former_tables, store_answers
from tests import tables
from tests.guarantees.test_7_changes_of_settings import purge, redeploy
from tests.mapped import apps

SEARCH = {"provider": "lambda", "function": "search"}
MEMORY = {"provider": "lambda", "function": "memory", "users": True}
INDEX = {
    "provider": "opensearch",
    "base_url": "http://127.0.0.1:9",
    "index": "chats",
    "account": "acme",
    "chat_field": "chat_id",
}


class Outside:
    """What the stores behind the connections hold: a kind and an id for each thing."""

    def __init__(self, world):
        self.world, self.held, self.asked, self.is_down = world, set(), [], False

    def deploy(self, **settings):
        keeps_user_ids = any(one.get("users") for one in settings.get("connections", {}).values())
        self.world.config = self.world.config.model_copy(update={"keeps_user_ids": keeps_user_ids})
        redeploy(self.world, **settings)
        self.world.pipeline.deleter.notify = lambda name, ids, **_: self._erase(ids["kind"], ids["id"])
        for name, one in self.world.settings.connections.items():
            if one.provider == "opensearch" and one.mode == "enforce":
                is_right = one.chat_field == "chat_id"
                self.world.pipeline.connectors[name].erase = lambda subjects, *_, is_right=is_right: [
                    self._erase(one.kind, one.id) if is_right else Attempt("not_found") for one in subjects
                ]

    def _erase(self, kind, own_id):
        if self.is_down:
            return Attempt("pending", "Http500")
        self.asked.append((kind, own_id))
        found = set(self.held) if kind == "account" else self.held & {(kind, own_id)}
        self.held -= found
        return Attempt("deleted" if found else "not_found")


@pytest.fixture
def outside(world):
    outside = Outside(world)
    world.pipeline.terms.refresh()
    account = world.account()
    account.create_folder("Q3", folder_id="f1")
    account.create_chat(user="u1", chat_id="c1", folder_id="f1")
    world.advance(hours=1)
    outside.between = world.now.isoformat()
    world.advance(hours=1)
    account.create_chat(user="u2", chat_id="c10")
    outside.held = {("chat", "c1"), ("chat", "c10")}
    return outside


def answers(receipt):
    return {one["name"]: one["why"] or one["answer"] for one in receipt["stores"][1:]}


def text(receipt, lang="en"):
    return " ".join(receipt_views.as_text(Receipt.model_validate(receipt), lang).split())


def problems(world):
    return [(one["name"], one["problem"]) for one in world.api("GET", "/v1/status")["stores"]]


def selections(outside):
    return {
        "id": {"chat_ids": ["c1"]},
        "user": {"user_id": "u1"},
        "users": {"user_ids": ["u1", "nobody"]},
        "date": {"created_before": outside.between},
        "folder": {"folder_id": "f1"},
    }


@pytest.mark.parametrize("way", ["id", "user", "users", "date", "folder"])
@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        ({}, SEARCH, "added_later"),
        ({"search": INDEX | {"mode": "observe"}}, INDEX, "observed"),
        ({"search": INDEX | {"chat_field": "chatId"}}, INDEX, "unproven"),
    ],
    ids=["added", "enforced", "corrected"],
)
def test_purging_again_asks_a_store_that_has_not_answered(world, outside, way, before, after, said):
    outside.deploy(connections=before)
    # Erased too, but covered by none of the requests.
    world.account().chat("c10").delete()
    first = purge(world, **selections(outside)[way])
    world.run_for(hours=4)
    outside.deploy(connections={"search": after})
    assert outside.held == {("chat", "c1"), ("chat", "c10")}
    assert answers(world.receipt(**first)) == {"search": said}

    again = purge(world, **selections(outside)[way])
    assert world.receipt(**again)["state"] != "confirmed"
    world.run_for(hours=1)

    assert outside.held == {("chat", "c10")}
    for subject in (again, {"chat_id": "c1"}, {"user_id": "u1"}):
        receipt = world.receipt(**subject)
        assert (receipt["state"], answers(receipt)) == ("confirmed", {"search": "answered"})
        assert "Already gone" not in text(receipt)
        assert "Data in this store" not in text(receipt)
    assert answers(world.receipt(chat_id="c10")) == {"search": said}


def test_purging_a_user_again_without_the_index_spares_other_users(world, outside, monkeypatch):
    purge(world, chat_ids=["c1", "c10"])
    world.run_for(hours=4)
    outside.deploy(connections={"search": SEARCH})
    monkeypatch.setattr("chatpurge.purge.progress.earlier_chats._MOST_USERS", 0)
    purge(world, user_id="u1")
    world.run_for(hours=4)
    assert outside.held == {("chat", "c10")}


def test_purging_a_chat_again_erases_what_the_app_wrote_after_the_confirmation(world, outside):
    outside.deploy(connections={"search": SEARCH})
    purge(world, chat_ids=["c1"])
    world.run_for(hours=4)
    outside.held.add(("chat", "c1"))
    outside.asked.clear()
    again = purge(world, chat_ids=["c1"])
    assert world.receipt(**again)["state"] != "confirmed"
    world.run_for(hours=4)
    assert (outside.held, set(outside.asked)) == ({("chat", "c10")}, {("chat", "c1")})
    assert world.receipt(**again)["state"] == world.receipt(chat_id="c1")["state"] == "confirmed"
    assert "had been erased before it came" not in text(world.receipt(**again))


def test_a_users_repeated_deletion_opens_no_receipt_again(world, outside):
    outside.deploy(connections={"search": SEARCH})
    purge(world, user_id="u1")
    world.run_for(hours=4)
    outside.asked.clear()
    world.role = "app"
    world.api("POST", "/v1/deletions", account_id="acme", chat_id="c1", actor="u1")
    world.run_for(hours=4)
    assert outside.asked == []


@pytest.mark.parametrize(
    ("first", "later", "connections"),
    [
        ("builtin", "observe", {"search": SEARCH}),
        ("attached", "observe", {"search": SEARCH}),
        ("attached", "removed", {"search": SEARCH}),
        ("attached", "observe", {}),
        ("attached", "removed", {}),
    ],
)
def test_purging_again_spares_an_id_that_an_unenforced_app_may_use(world, outside, first, later, connections):
    app = apps.preset("genu", world.now)
    app.create(world.dynamodb, world.s3)
    chat = min(app.chats, key=lambda one: one.days)
    if first == "builtin":
        outside.deploy(connections=connections)
        world.account().create_chat(user="u1", chat_id=chat.id)
    else:
        outside.deploy(connections=connections, sources={"app": app.source | {"mode": "enforce"}})
    outside.held.add(("chat", chat.id))
    purge(world, chat_ids=[chat.id])
    world.run_for(hours=4)

    sources = {"app": app.source | {"mode": "observe"}} if later == "observe" else {}
    outside.deploy(connections={"search": SEARCH}, sources=sources)
    outside.held.add(("chat", chat.id))
    purge(world, chat_ids=[chat.id])
    world.run_for(hours=4)
    assert outside.held == {("chat", "c1"), ("chat", "c10"), ("chat", chat.id)}


def test_offboarding_again_erases_what_the_app_wrote_after_the_confirmation(world, outside):
    outside.deploy(connections={"search": SEARCH})
    for _ in range(2):
        outside.held.add(("chat", "c1"))
        assert world.cli("offboard", "acme", "--ticket", "T-1", "--yes").code == 0
        world.run_for(hours=6)
        assert (outside.held, world.receipt()["state"]) == (set(), "confirmed")


def test_a_purge_by_date_asks_no_store_about_the_chats_that_it_has_answered_for(world, outside):
    outside.deploy(connections={"search": SEARCH})
    purge(world, chat_ids=["c1"])
    world.run_for(hours=4)
    outside.asked.clear()
    purge(world, created_before=outside.between)
    world.run_for(hours=4)
    assert outside.asked == []


def test_purging_again_waits_for_a_hold_and_for_no_store_that_has_gone(world, outside):
    outside.deploy(connections={"old": SEARCH | {"function": "old"}})
    purge(world, chat_ids=["c1"])
    world.run_for(hours=4)
    outside.held.add(("chat", "c1"))
    outside.deploy(connections={"search": SEARCH})
    hold = world.api("POST", "/v1/holds", account_id="acme", user_id="u1", ticket="L-1")
    again = purge(world, chat_ids=["c1"])
    world.run_for(hours=4)
    assert (("chat", "c1") in outside.held, world.receipt(**again)["waiting_on"]) == (True, "hold")

    assert world.cli("hold", "release", hold["id"], "--ticket", "L-1", "--yes").code == 0
    world.run_for(hours=4)
    receipt = world.receipt(**again)
    assert (outside.held, receipt["state"]) == ({("chat", "c10")}, "confirmed")
    assert answers(receipt) == {"old": "answered", "search": "answered"}


def test_purging_again_asks_a_store_that_was_waived(world, outside):
    outside.deploy(connections={"search": SEARCH})
    outside.is_down = True
    purge(world, chat_ids=["c1"])
    world.run_for(hours=1)
    assert world.cli("waive", "acme", "--chat", "c1", "--ticket", "T-9", "--yes").code == 0
    world.run_for(hours=4)
    assert answers(world.receipt(chat_id="c1")) == {"search": "waived"}
    outside.is_down = False
    again = purge(world, chat_ids=["c1"])
    world.run_for(hours=1)
    assert (outside.held, answers(world.receipt(**again))) == ({("chat", "c10")}, {"search": "answered"})


def test_offboarding_again_asks_a_new_connection_and_searches_a_new_source(world, outside):
    world.api("POST", "/v1/offboardings", account_id="acme", ticket="T-1")
    world.run_for(hours=4)
    app = apps.preset("genu", world.now)
    app.create(world.dynamodb, world.s3)
    outside.deploy(connections={"search": SEARCH}, sources={"app": app.source | {"mode": "enforce"}})
    assert answers(world.receipt()) == {"app": "added_later", "search": "added_later"}

    asking_again.offboard_again(world.pipeline, "acme", actor="op", ticket="T-2")
    world.run_for(hours=4)
    receipt = world.receipt()
    assert (receipt["state"], outside.held) == ("confirmed", set())
    assert answers(receipt) == {"app": "answered", "search": "answered"}
    assert receipt["members"]["kinds"]["chat"] == len(app.chats) + 2
    assert all(world.receipt(chat_id=chat.id)["state"] == "confirmed" for chat in app.chats)


@pytest.mark.parametrize("way", ["id", "user"])
def test_an_open_request_asks_a_new_store_for_its_confirmed_members(world, outside, way):
    world.account().create_chat(user="u1", chat_id="c2")
    # With this, the request keeps the user's id.
    world.config = world.config.model_copy(update={"keeps_user_ids": True})
    redeploy(world)
    hold = world.api("POST", "/v1/holds", account_id="acme", chat_id="c2", ticket="L-1")
    request = purge(world, **({"chat_ids": ["c1", "c2"]} if way == "id" else {"user_id": "u1"}))
    world.run_for(hours=4)
    assert world.receipt(chat_id="c1")["state"] == "confirmed"
    outside.held |= {("chat", "c2"), ("user", "u1")}
    outside.deploy(connections={"memory": MEMORY})
    world.run_for(days=2)
    assert outside.held == {("chat", "c2"), ("chat", "c10"), ("user", "u1")}

    assert world.cli("hold", "release", hold["id"], "--ticket", "L-1", "--yes").code == 0
    world.run_for(hours=4)
    receipt = world.receipt(**request)
    assert outside.held == {("chat", "c10"), *([("user", "u1")] if way == "id" else [])}
    assert (receipt["state"], answers(receipt)) == ("confirmed", {"memory": "answered"})
    assert "user_id" not in world.rows("ledger")["PURGE#acme", f"request#{request['request_id']}#"]


def test_a_request_that_kept_no_user_id_says_so_and_the_next_one_erases_the_users_data(world, outside):
    first = purge(world, user_id="u1")
    world.first_pass()
    outside.held.add(("user", "u1"))
    outside.deploy(connections={"memory": MEMORY})
    world.run_for(hours=4)
    assert outside.held == {("chat", "c10"), ("user", "u1")}
    assert answers(world.receipt(**first)) == {"memory": "unknown_user"}

    purge(world, user_id="u1")
    world.run_for(hours=4)
    receipt = world.receipt(user_id="u1")
    assert (outside.held, answers(receipt)) == ({("chat", "c10")}, {"memory": "answered"})
    assert [one for one in receipt["remaining_copies"] if "memory" in one["holder"]] == []


@pytest.mark.parametrize("was_observed", [False, True])
def test_an_open_request_searches_a_source_that_is_added_or_enforced(world, outside, was_observed):
    app = apps.preset("genu", world.now)
    app.create(world.dynamodb, world.s3)
    if was_observed:
        outside.deploy(sources={"app": app.source | {"mode": "observe"}})
    attached = app.chats[0].id
    request = purge(world, chat_ids=["c1", attached, "later"])
    world.first_pass()
    world.account().create_chat(user="u1", chat_id="later")
    outside.deploy(sources={"app": app.source | {"mode": "enforce"}})
    world.run_for(hours=4)

    receipt = world.receipt(**request)
    outcomes = sorted((one["id"], one["outcome"]) for one in receipt["items"])
    assert outcomes == sorted([("c1", "purged"), (attached, "purged"), ("later", "not_found")])
    assert (receipt["state"], answers(receipt)) == ("confirmed", {"app": "answered"})
    assert "switched on" not in text(receipt)
    assert attached not in repr(app.state())
    assert all(chat.id in repr(app.state()) for chat in app.chats[1:])
    assert world.account().chat("later").id == "later"


def test_purging_a_user_again_spares_a_living_chat_that_has_an_erased_ones_id(world, outside):
    app = apps.preset("genu", world.now)
    app.create(world.dynamodb, world.s3)
    reused = app.chats[0].id
    world.account().create_chat(user="u1", chat_id=reused)
    purge(world, user_id="u1")
    world.run_for(hours=4)
    outside.held.add(("chat", reused))
    outside.deploy(connections={"search": SEARCH}, sources={"app": app.source | {"mode": "enforce"}})
    again = purge(world, user_id="u1")
    world.run_for(hours=4)
    receipt = world.receipt(**again)
    assert outside.held == {("chat", "c10"), ("chat", reused)}
    assert (receipt["state"], answers(receipt)["search"]) == ("confirmed", "added_later")


def test_a_removed_store_is_on_later_receipts_as_not_asked(world, outside):
    outside.deploy(connections={"memory": MEMORY})
    outside.deploy()
    world.account().create_chat(user="u3", chat_id="since").delete()
    request = purge(world, user_id="u1")
    world.run_for(hours=4)

    for subject in (request, {"chat_id": "c1"}, {"user_id": "u1"}):
        receipt = world.receipt(**subject)
        assert (answers(receipt), receipt["last_copy_lapses_at"]) == ({"memory": "removed"}, None)
        assert "Erased, with stores unchecked" in text(receipt)
        assert "memory: Not asked: it has been disconnected" in text(receipt)
        assert "未照会：接続が解除されています" in text(receipt, "ja")
    places = world.api("GET", "/v1/places", account_id="acme", chat_id="c1")["places"]
    assert [one["bound"] for one in places if one["holder"] == "Connection memory"] == ["until_deleted"]
    # The store was gone before this chat began.
    assert answers(world.receipt(chat_id="since")) == {}


def test_an_open_request_does_not_wait_for_a_removed_source_that_it_has_searched(world, outside):
    app = apps.preset("genu", world.now)
    app.create(world.dynamodb, world.s3)
    outside.deploy(sources={"app": app.source | {"mode": "enforce"}})
    request = purge(world, chat_ids=["c1"])
    world.first_pass()
    outside.deploy(connections={"search": SEARCH})
    world.run_for(hours=4)
    assert (world.receipt(**request)["state"], outside.held) == ("confirmed", {("chat", "c10")})


@pytest.mark.parametrize("way", ["id", "user", "date"])
def test_purging_again_goes_on_where_its_time_ran_out(world, outside, way, monkeypatch):
    app = apps.preset("genu", world.now)
    app.create(world.dynamodb, world.s3)
    ids = [world.account().create_chat(user="u7", chat_id=f"d{number}").id for number in range(5)]
    world.advance(seconds=1)
    selection = {
        "id": {"chat_ids": ids},
        "user": {"user_id": "u7"},
        "date": {"created_before": world.now.isoformat()},
    }
    purge(world, **selection[way])
    world.run_for(hours=4)
    outside.held = {("chat", one) for one in (*ids, "other")}
    outside.deploy(connections={"search": SEARCH}, sources={"app": app.source | {"mode": "enforce"}})
    monkeypatch.setattr("chatpurge.ledger.members.PAGE", 2)
    monkeypatch.setattr("chatpurge.operations.purging._HIDING_SECONDS", 0)
    monkeypatch.setattr("chatpurge.purge.erasing.awaiting_members.TURN_SECONDS", 0)
    again = purge(world, **selection[way])
    world.run_for(hours=4)
    assert (world.receipt(**again)["state"], outside.held) == ("confirmed", {("chat", "other")})


def test_the_status_shows_a_provider_that_does_not_know_fresh_copies(connect):
    world = connect()
    chat = world.account().create_chat(user="u1", chat_id="c1")
    world.account().track(connection="main", remote_id="resp_of_another_project", chat_id="c1")
    chat.delete()
    world.run_for(hours=4)
    [problem] = world.api("GET", "/v1/status")["stores"]
    assert (problem["name"], problem["problem"], problem["alarms"]) == ("main", "copies_not_found", True)


def test_a_large_requests_receipt_does_not_query_for_each_chat(world, outside):
    outside.deploy(connections={"search": SEARCH})
    ids = [world.account().create_chat(user="u7", chat_id=f"d{number}").id for number in range(40)]
    request = purge(world, user_id="u7")
    world.account().chat("c10").delete()
    world.run_for(hours=4)
    with world.hook("Query", lambda params: None, when=lambda params: "OUTCOME#" in repr(params)) as queries:
        receipt = world.receipt(**request)
    assert (sorted(one["remote_id"] for one in receipt["copies"]), queries.calls) == (sorted(ids), 1)


def test_a_removed_source_is_on_a_later_receipt_that_may_concern_it(world, outside):
    app = apps.preset("genu", world.now)
    app.create(world.dynamodb, world.s3)
    outside.deploy(sources={"app": app.source | {"mode": "enforce"}})
    outside.deploy()
    requests = [
        purge(world, user_id="u1"),
        purge(world, chat_ids=["c10", "unknown"]),
        purge(world, chat_ids=["c10"]),
    ]
    world.run_for(hours=4)
    assert [answers(world.receipt(**one)) for one in requests] == [{"app": "removed"}, {"app": "removed"}, {}]


def test_an_open_request_for_a_user_leaves_a_new_source_without_dates_to_the_next_request(world, outside):
    world.dynamodb.create_table(
        TableName="notes",
        BillingMode="PAY_PER_REQUEST",
        KeySchema=[{"AttributeName": "id", "KeyType": "HASH"}],
        AttributeDefinitions=[{"AttributeName": "id", "AttributeType": "S"}],
    )
    request = purge(world, user_id="u1")
    world.first_pass()
    world.dynamodb.put_item(TableName="notes", Item={"id": {"S": "u1#later"}})
    mapping = {"keys": {"partition": "id"}, "chat": {"match": {"id": "{user}#{chat}"}, "created": None}}
    outside.deploy(
        sources={"app": {"mapping": mapping, "table": "notes", "account": "acme", "mode": "enforce"}}
    )
    outside.deploy(sources=dict(world.settings.sources), connections={"search": SEARCH})
    world.run_for(hours=4)
    receipt = world.receipt(**request)
    assert (receipt["state"], answers(receipt)["app"]) == ("confirmed", "added_later")
    assert world.dynamodb.scan(TableName="notes")["Count"] == 1

    again = purge(world, user_id="u1")
    world.run_for(hours=4)
    assert answers(world.receipt(**again))["app"] == "answered"
    assert world.dynamodb.scan(TableName="notes")["Count"] == 0


def test_a_wrong_prefix_leaves_a_sources_bucket_unproven(world, outside):
    app = apps.preset("genu", world.now)
    app.create(world.dynamodb, world.s3)
    outside.deploy(sources={"app": app.source | {"mode": "enforce", "prefix": "wrong/"}})
    request = purge(world, chat_ids=[chat.id for chat in app.chats])
    world.run_for(hours=4)
    receipt = world.receipt(**request)
    assert [(one["part"], one["answer"]) for one in receipt["stores"][1:]] == [
        (f"table {app.source['table']}", "answered"),
        (f"bucket {app.source['bucket']}", "unproven"),
    ]
    assert problems(world) == [("app", "unproven")]
    assert "Erased, with stores unchecked" in text(receipt)


def test_a_request_that_outlives_its_members_does_not_call_its_list_of_copies_complete(world, outside):
    outside.deploy(connections={"search": SEARCH})
    request = purge(world, chat_ids=["c1"])
    world.run_for(hours=4)
    # As TTL does.
    for pk, sk in world.rows("ledger"):
        if pk.startswith("OUTCOME#") or (pk.startswith("PURGE#") and sk.startswith("chat#")):
            world.dynamodb.delete_item(TableName="ledger", Key={"pk": {"S": pk}, "sk": {"S": sk}})
    receipt = world.receipt(**request)
    assert (receipt["copies"], receipt["copies_complete"]) == ([], False)
    assert answers(receipt) == {"search": "answered"}


def test_an_accounts_receipt_keeps_its_dates_while_its_outcomes_lapse_one_by_one(connect):
    world = connect()
    for chat_id in ("early", "late"):
        chat = world.account().create_chat(user="u1", chat_id=chat_id)
        world.account().track(connection="main", remote_id=f"resp_{chat_id}", chat_id=chat_id)
        chat.delete()
        world.run_for(hours=4)
        world.advance(days=10)
    world.api("POST", "/v1/offboardings", account_id="acme", ticket="T-1")
    world.run_for(hours=4)

    def last_end():
        lines = world.receipt()["remaining_copies"]
        return max(
            one["lapses_at"] for one in lines if one["lapses_at"] and "openai" in one["holder"].lower()
        )

    before = last_end()
    world.advance(days=395)
    # TTL keeps no order, so the later outcome may go first.
    for (pk, sk), row in world.rows("ledger").items():
        if pk.startswith("OUTCOME#") and "resp_late" in repr(row):
            world.dynamodb.delete_item(TableName="ledger", Key={"pk": {"S": pk}, "sk": {"S": sk}})
    assert last_end() >= before


def test_a_renamed_connection_is_the_same_store(world, outside):
    outside.deploy(connections={"search": INDEX})
    purge(world, chat_ids=["c1"])
    world.run_for(hours=4)
    outside.deploy(connections={"renamed": INDEX})
    assert answers(world.receipt(chat_id="c1")) == {"renamed": "answered"}


def test_an_empty_answer_is_no_proof_until_the_store_has_found_something(world, outside):
    outside.deploy(connections={"search": INDEX})
    outside.held.remove(("chat", "c1"))
    assert problems(world) == []
    request = purge(world, chat_ids=["c1"])
    world.run_for(hours=4)
    receipt = world.receipt(**request)
    assert (answers(receipt), problems(world)) == ({"search": "unproven"}, [("search", "unproven")])
    assert "Erased, with stores unchecked" in text(receipt)
    assert "存在しないことの証明になりません" in text(receipt, "ja").replace(" ", "")
    signed = world.api("GET", "/v1/signed-receipts", account_id="acme", **request)
    assert answers(json.loads(signed["text"])) == {"search": "unproven"}

    purge(world, chat_ids=["c10"])
    world.run_for(hours=4)
    receipt = world.receipt(**request)
    assert (answers(receipt), problems(world)) == ({"search": "answered"}, [])
    assert "Nothing to delete in our other stores - search chat c1: Held nothing" in text(receipt)
    assert "Not deleted" not in text(receipt)


@pytest.mark.parametrize("minutes", [20, 240])
def test_a_functions_later_find_is_no_proof_of_its_earlier_empty_answer(world, outside, minutes):
    outside.deploy(connections={"search": SEARCH})
    held, outside.held = outside.held, set()
    purge(world, chat_ids=["c1"])
    world.run_for(minutes=minutes)
    # Its owner corrects the function, which changes no setting.
    outside.held = held
    purge(world, chat_ids=["c10"])
    world.run_for(hours=4)
    said = "unproven" if ("chat", "c1") in outside.held else "answered"
    assert (answers(world.receipt(chat_id="c1")), problems(world)) == ({"search": said}, [])
    assert said == "unproven" or minutes == 20

    purge(world, chat_ids=["c1"])
    world.run_for(hours=4)
    assert (outside.held, answers(world.receipt(chat_id="c1"))) == (set(), {"search": "answered"})


def test_a_store_that_is_proven_costs_a_purge_no_write(world, outside):
    outside.deploy(connections={"search": SEARCH})
    purge(world, chat_ids=["c1"])
    world.run_for(hours=4)
    outside.deploy(connections={"search": SEARCH})
    calls = []
    with world.hook("*", lambda params: calls.append(params), when=lambda params: "PROOFS" in repr(params)):
        world.account().chat("c10").delete()
        world.run_for(hours=4)
    assert outside.held == set()
    assert [sorted(one) for one in calls] == [["ConsistentRead", "Key", "TableName"]]


@pytest.mark.parametrize("how", ["emptied", "deleted"])
def test_a_former_chats_table_is_listed_until_it_is_gone(world, outside, how):
    world.account().chat("c10").delete()
    world.run_for(hours=4)
    config = world.config.model_copy(update={"chats_table": "restored"})
    world.dynamodb.create_table(**tables.definition("restored", keys.CHATS_INDEXES))
    rows = world.dynamodb.scan(TableName="chats")["Items"]
    for row in rows:
        world.dynamodb.put_item(TableName="restored", Item=row)
    world.pipeline = Pipeline(Stores(config, world.stores.clients, threads=1), world.settings)
    world.pipeline.terms.refresh()
    world.advance(seconds=1)
    request = purge(world, user_id="u1")
    world.run_for(days=10)
    former_tables.look(world.pipeline)

    def lines(**subject):
        return [
            one for one in world.receipt(**subject)["remaining_copies"] if "former table chats" in one["what"]
        ]

    for subject in (request, {"chat_id": "c1"}, {"user_id": "u1"}):
        assert [one["bound"] for one in lines(**subject)] == ["until_deleted"]
        assert world.receipt(**subject)["last_copy_lapses_at"] is None
    assert "以前のテーブル chats" in text(world.receipt(**request), "ja")
    assert (lines(chat_id="c10"), problems(world)) == ([], [("builtin", "former_table")])

    if how == "deleted":
        world.dynamodb.delete_table(TableName="chats")
    for row in rows if how == "emptied" else ():
        world.dynamodb.delete_item(TableName="chats", Key={"pk": row["pk"], "sk": row["sk"]})
    former_tables.look(world.pipeline)
    receipt = Receipt.model_validate(world.receipt(**request))
    assert [one["bound"] for one in lines(**request)] == ["up_to"]
    assert (receipt.last_copy_lapses_at, problems(world)) == (world.now + timedelta(days=35), [])


@pytest.mark.parametrize("has_memory", [False, True])
def test_a_request_for_users_says_which_of_them_matched_nothing(make_world, has_memory):
    world = make_world(connections={"memory": MEMORY} if has_memory else {})
    outside = Outside(world)
    outside.deploy(connections={"memory": MEMORY} if has_memory else {})
    outside.held = {("user", "remembered")}
    for user in ("u1", "u2"):
        world.account().create_chat(user=user)
    users = ["u1", "typo-1", "remembered", "u2", "typo-2"]
    request = purge(world, user_ids=users)
    world.run_for(hours=4)

    receipt = Receipt.model_validate(world.receipt(**request))
    named = receipts.with_user_ids(receipt, users)
    unknown = ["typo-1", "typo-2"] if has_memory else ["typo-1", "remembered", "typo-2"]
    assert [(one.position, one.user_id) for one in named.users_not_found] == [
        (users.index(one) + 1, one) for one in unknown
    ]
    words = text(named.model_dump())
    assert f"The data of {5 - len(unknown)} of the 5 users in the request was erased" in words
    assert f"Users that matched nothing ({len(unknown)}) {' '.join(unknown)}" in words
    assert "No. 2 in the request" in text(receipt.model_dump())
    assert not any(one.id in words for one in receipt.items if one.kind == "user")
    assert "typo" not in repr(world.rows("ledger"))


def test_a_request_too_large_to_read_counts_its_unmatched_users(world, outside, monkeypatch):
    monkeypatch.setattr("chatpurge.purge.progress.purge_progress.COUNTED_AFRESH", 1)
    monkeypatch.setattr("chatpurge.ledger.members.PAGE", 2)
    monkeypatch.setattr("chatpurge.evidence.receipts.MOST_USERS_LISTED", 2)
    outside.deploy(connections={"memory": MEMORY})
    outside.held.add(("user", "remembered"))
    request = purge(world, user_ids=["typo-1", "u1", "remembered", "typo-2", "u2", "typo-3"])
    world.run_for(hours=4)
    receipt = world.receipt(**request)
    assert ([one["position"] for one in receipt["users_not_found"]], receipt["more_users_not_found"]) == (
        [1, 4],
        1,
    )
    assert "The data of 3 of the 6 users in the request was erased" in text(receipt)
    assert "3 users in the request matched nothing" in text(receipt)
    assert "先頭の一部" in text(receipt, "ja")


def test_a_request_still_counts_its_unmatched_users_when_its_members_have_lapsed(world, outside):
    request = purge(world, user_ids=["u1", "typo", "u2"])
    world.run_for(hours=4)
    for pk, sk in world.rows("ledger"):
        if pk.startswith("PURGE#") and sk.startswith("chat#"):
            world.dynamodb.delete_item(TableName="ledger", Key={"pk": {"S": pk}, "sk": {"S": sk}})
    assert [one["position"] for one in world.receipt(**request)["users_not_found"]] == [2]


def test_a_store_that_did_not_look_makes_no_mistyped_user_a_match(world, outside):
    users = {"user_field": "user_id", "created_field": "created", "mode": "observe"}
    outside.deploy(connections={"search": INDEX | users})
    request = purge(world, user_ids=["u1", "typo"])
    world.run_for(hours=4)
    assert "The data of 1 of the 2 users in the request was erased" in text(world.receipt(**request))


def test_purging_again_asks_a_store_that_could_not_reach_everything(world, outside):
    outside.deploy(connections={"search": INDEX})
    purge(world, chat_ids=["c10"])
    world.run_for(hours=4)
    connector = world.pipeline.connectors["search"]
    erase, connector.erase = (
        connector.erase,
        lambda some, *_: [Attempt("undeletable", "OutOfReach")] * len(some),
    )
    purge(world, chat_ids=["c1"])
    world.run_for(hours=4)
    connector.erase = erase
    again = purge(world, chat_ids=["c1"])
    world.run_for(hours=4)
    receipt = world.receipt(**again)
    assert (outside.held, [one["outcome"] for one in receipt["copies"]]) == (set(), ["deleted"])


def test_a_function_that_finds_chats_has_not_proven_its_lookup_by_user(world, outside):
    outside.deploy(connections={"memory": MEMORY})
    purge(world, folder_id="f1")
    world.run_for(hours=4)
    assert (outside.held, problems(world)) == ({("chat", "c10")}, [])
    request = purge(world, user_id="u2")
    world.run_for(hours=4)
    receipt = world.receipt(**request)
    assert [(one["part"], one["answer"]) for one in receipt["stores"][1:]] == [("lookup by user", "unproven")]
    assert "ユーザーによる検索" in text(receipt, "ja").replace(" ", "")
    assert (problems(world), answers(world.receipt(chat_id="c10"))) == (
        [("memory", "unproven")],
        {"memory": "answered"},
    )

    # Its owner corrects the function, which changes no setting.
    outside.held.add(("user", "u2"))
    again = purge(world, user_id="u2")
    world.run_for(hours=4)
    assert (outside.held, answers(world.receipt(**again)), problems(world)) == (
        set(),
        {"memory": "answered"},
        [],
    )


def test_a_chats_receipt_names_what_a_store_keeps_of_its_user(make_world):
    world = make_world(connections={"memory": MEMORY, "search": SEARCH})
    outside = Outside(world)
    outside.deploy(connections={"memory": MEMORY, "search": SEARCH})
    world.account().create_chat(user="u1", chat_id="c1").delete()
    world.run_for(hours=4)

    def keepers(receipt):
        return [one["holder"] for one in receipt["remaining_copies"] if "long-term memory" in one["what"]]

    receipt = world.receipt(chat_id="c1")
    assert (keepers(receipt), receipt["last_copy_lapses_at"]) == (["Connection memory"], None)
    assert "長期記憶" in text(receipt, "ja").replace(" ", "")
    to_ask = store_answers.to_ask(world.pipeline, "acme", Selection(user="u1"))
    assert [(one.name, one.of_user) for one in to_ask] == [("memory", True), ("search", False)]

    request = purge(world, user_id="u1")
    world.run_for(hours=4)
    assert keepers(world.receipt(**request)) == keepers(world.receipt(user_id="u1")) == []


def test_a_users_receipt_says_that_things_of_unknown_user_exist(world, outside):
    request = purge(world, user_id="u1")
    world.run_for(hours=4)
    assert world.receipt(**request)["stayed"]["of_unknown_user"] == []
    world.account().folder("f1").attach("a.csv", b"1")
    world.account().create_chat(user="anonymous")
    for subject in (request, {"user_id": "u1"}):
        receipt = world.receipt(**subject)
        assert receipt["stayed"]["of_unknown_user"] == ["chats", "folder_files"]
        assert "data whose user is unknown" in text(receipt)
        assert "ユーザーが不明なデータ" in text(receipt, "ja").replace(" ", "")


def test_a_waiver_for_an_earlier_chat_with_the_same_id_does_not_spare_the_new_chat(world, outside):
    outside.deploy(connections={"search": SEARCH})
    outside.is_down = True
    world.account().chat("c10").delete()
    world.run_for(hours=1)
    assert world.cli("waive", "acme", "--connection", "search", "--ticket", "T-9", "--yes").code == 0
    outside.is_down = False
    world.run_for(hours=3)
    assert answers(world.receipt(chat_id="c10")) == {"search": "waived"}
    world.advance(days=401)
    world.lapse()

    world.account().create_chat(user="u3", chat_id="c10").delete()
    world.run_for(hours=3)
    assert outside.held == {("chat", "c1")}
    assert answers(world.receipt(chat_id="c10")) == {"search": "answered"}


def test_an_accounts_receipt_still_doubts_a_corrected_function_once_its_answers_have_lapsed(world, outside):
    outside.deploy(connections={"search": SEARCH})
    outside.held = set()
    world.api("POST", "/v1/offboardings", account_id="acme", ticket="T-1")
    world.run_for(hours=4)
    outside.held = {("chat", "later")}
    world.account("acme1").create_chat("u1", chat_id="later").delete()
    world.run_for(hours=4)
    assert (outside.held, answers(world.receipt())) == (set(), {"search": "unproven"})
    world.advance(days=2 * world.config.receipt_days)
    world.lapse()
    assert answers(world.receipt()) == {"search": "unproven"}


def test_a_copy_that_is_tracked_before_its_chat_exists_starts_no_purge_in_a_told_store(make_world):
    connections = {"search": SEARCH, "model": {"provider": "vertex"}}
    world = make_world(connections=connections)
    outside = Outside(world)
    outside.deploy(connections=connections)
    outside.held = {("chat", "new"), ("chat", "other")}
    world.account().track(connection="model", remote_id="r1", chat_id="new")
    world.run_for(hours=4)
    assert (outside.held, outside.asked) == ({("chat", "new"), ("chat", "other")}, [])

    world.account().create_chat(user="u1", chat_id="new").delete()
    world.run_for(hours=4)
    assert outside.held == {("chat", "other")}
    assert "r1" in {one["remote_id"] for one in world.receipt(chat_id="new")["copies"]}
