"""Registering existing chats in bulk: `POST /v1/imports` and `chatpurge import`."""

import json
from datetime import timedelta
from io import BytesIO
from unittest import mock

import pytest

from chatpurge.cli import confirmation
from tests.operations.sample import DENIED, QUICK, hold
from tests.operations.test_registering import ago, everything, get, put

STORE = {"provider": "lambda", "function": "erase-messages"}
COUNTS = ("living", "expiring", "known", "gone")


@pytest.fixture
def told():
    """The ids of the chats that the backend's store was told to erase."""
    return set()


@pytest.fixture
def world(make_world, told):
    world = make_world(**QUICK, allow_last_activity=True, connections={"db": STORE})

    def erase(params):
        event = json.loads(params["Payload"])
        is_new = event["id"] not in told
        told.add(event["id"])
        answer = {"outcome": "deleted" if is_new else "not_found"}
        return {"StatusCode": 200, "Payload": BytesIO(json.dumps(answer).encode())}

    with world.hook("Invoke", erase):
        yield world


def chat(world, chat_id, days, **more):
    return {"chat_id": chat_id, "user_id": "u1", "created_at": ago(world, days=days)} | more


def send(world, chats, expect=200, **options):
    return world.api("POST", "/v1/imports", expect, account_id="acme", chats=chats, **options)


def counts(answer):
    return {name: answer[name] for name in COUNTS if answer[name]}


def stored(world):
    return {row["id"] for row in world.rows().values() if "user" in row}


def table(world, path, **days):
    rows = (f"{chat_id},u1,{ago(world, days=age)}" for chat_id, age in days.items())
    (path / "chats.csv").write_text("\n".join(["chat_id,user_id,created_at", *rows]))
    return path / "chats.csv"


def test_the_preview_writes_nothing_and_the_expired_chats_go_through_their_connectors(world, told):
    chats = [
        chat(world, "c1", 28),
        chat(world, "c10", 27.999),
        chat(world, "c100", 400, folder_id="f1"),
        chat(world, "held", 40, user_id="u2"),
        chat(world, "temporary", 1, expires_in_seconds=3600),
        chat(world, "young", 1, folder_id="f1"),
    ]
    world.pipeline.terms.refresh()
    before = everything(world)
    plan = send(world, chats, dry_run=True)
    assert (counts(plan), plan["expiring_soon"], plan["exists"]) == ({"living": 2, "expiring": 4}, 1, False)
    assert ([store["name"] for store in plan["stores"]], everything(world)) == (["db"], before)

    for expected in ({}, {"expect_expiring": 3}):
        assert "4 of these chats" in send(world, chats, 409, **expected)["message"]
    assert everything(world) == before

    hold(world, user_id="u2")
    assert counts(send(world, chats, expect_expiring=4)) == counts(plan)
    get(world, "c1", 410)
    get(world, "c10")
    world.run_for(seconds=60)
    assert (told, stored(world)) == ({"c1", "c100", "temporary"}, {"c10", "held", "young"})
    receipt = world.receipt(chat_id="c100")
    assert (receipt["state"], receipt["reason"]) == ("confirmed", "expired")
    assert counts(send(world, chats)) == {"known": 2, "gone": 4}
    entries = world.api("GET", "/v1/audit", account_id="acme")["entries"]
    assert [one["details"] for one in entries if one["action"] == "Chats Imported"] == [
        {"living": 2, "expiring": 4}
    ]


def test_the_schedule_purges_them_if_the_import_dies_before_it_asks_for_a_sweep(world, told, monkeypatch):
    monkeypatch.setattr("chatpurge.sources.builtin.expiry.ACCOUNTS_AT_LEAST", 0)
    put(world, "young")
    world.advance(hours=1)
    world.sweep()
    with mock.patch("chatpurge.operations.call.Call.sweep_now"):
        send(world, [chat(world, "old", 90)], expect_expiring=1)
    world.advance(minutes=15)
    world.settle()
    assert (told, stored(world)) == ({"old"}, {"young"})


def test_an_import_never_changes_a_chat_that_is_registered(world):
    for chat_id in ("theirs", "moved", "newer", "lasting"):
        put(world, chat_id)
    world.account().create_folder("Deleted", "f1").delete()
    before = everything(world)
    chats = [
        chat(world, "theirs", 90, user_id="u2"),
        chat(world, "moved", 0, folder_id="f2"),
        chat(world, "newer", 90),
        chat(world, "lasting", 0, expires_in_seconds=1),
        chat(world, "orphan", 1, folder_id="f1"),
    ]
    answer = send(world, chats)
    assert (counts(answer), everything(world)) == ({}, before)
    assert list(answer["refused"].values()) == [
        *("other_user", "other_folder", "later_creation", "later_end", "folder_gone")
    ]


def test_a_chat_that_is_registered_during_the_import_stays_its_users(world, told):
    put(world, "other")
    with world.hook("TransactWriteItems", lambda _: world.account().create_chat("u2", chat_id="c1"), times=1):
        answer = send(world, [chat(world, "c1", 90)], expect_expiring=1)
    world.settle()
    assert (counts(answer), answer["refused"], told) == ({}, {"c1": "other_user"}, set())


def test_an_account_that_counts_from_activity_needs_it_and_keeps_a_busy_old_chat(world, told):
    world.account().set_retention(14, actor="admin", counted_from="last_activity")
    assert "active_at" in send(world, [chat(world, "busy", 300)], 400, dry_run=True)["message"]
    chats = [
        chat(world, id, 300, active_at=ago(world, days=days)) for id, days in (("busy", 13), ("idle", 14))
    ]
    assert counts(send(world, chats, expect_expiring=1)) == {"living": 1, "expiring": 1}
    world.settle()
    assert (told, stored(world)) == ({"idle"}, {"busy"})
    world.advance(days=1)
    world.settle()
    assert (told, world.content()) == ({"idle", "busy"}, {})


def test_expired_chats_are_not_purged_past_a_store_that_is_only_observed(make_world):
    tables = [{"table": "messages", "account": "account_id", "chat": "chat_id"}]
    db = {"provider": "postgres", "secret": "app-db", "mode": "observe", "tables": tables}
    world = make_world(connections={"db": db})
    assert "only observed" in send(world, [chat(world, "old", 90)], 409, expect_expiring=1)["message"]
    assert world.content() == {}
    assert counts(send(world, [chat(world, "young", 1)])) == {"living": 1}


def test_a_bad_list_is_refused_whole(world):
    good = chat(world, "c1", 1)
    for chats, said in [
        ([], "chats"),
        ([good, good], "twice"),
        ([good, chat(world, "c2", -1)], "future"),
        ([good, chat(world, "c2", 1, active_at=ago(world, days=2))], "active_at"),
        ([good, {"chat_id": "c2", "user_id": "u1"}], "chats.1.created_at"),
        ([chat(world, f"c{number}", 1) for number in range(501)], "500"),
    ]:
        assert said in send(world, chats, 400)["message"]
    assert world.content() == {}


def test_the_command_shows_what_expires_and_asks(world, told, tmp_path, monkeypatch):
    monkeypatch.setattr("chatpurge.cli.importing.MAX_IMPORTED_CHATS", 2)
    file = table(world, tmp_path, a=1, b=30, c=2, d=3, e=60)
    declined = world.cli("import", "acme", file, stdin="n\n")
    assert (declined.code, "are purged: 2\n" in declined.err, "28 days" in declined.err) == (1, True, True)
    assert world.cli("import", "acme", file, "--dry-run", "--yes").code == 0
    assert world.content() == {}

    done = world.cli("import", "acme", file, "--json", "--wait", stdin="y\n")
    assert (done.code, told, stored(world)) == (0, {"b", "e"}, {"a", "c", "d"})
    assert counts(json.loads(world.cli("import", "acme", file, "--json").out)) == {"known": 3, "gone": 2}


@pytest.mark.parametrize("change", ["period", "time"])
def test_the_command_purges_no_more_than_it_showed(world, told, tmp_path, change):
    def meanwhile(*_, **__):
        if change == "period":
            world.account().set_retention(14, actor="admin")
        else:
            world.advance(days=9)

    with mock.patch.object(confirmation, "confirm", meanwhile):
        result = world.cli("import", "acme", table(world, tmp_path, a=20, b=30))
    world.settle()
    assert (result.code, "2 of these chats" in result.err, told, world.content()) == (1, True, set(), {})


def test_a_chat_that_was_shown_as_about_to_expire_does_not_stop_the_command(world, told, tmp_path):
    file = table(world, tmp_path, a=28 - timedelta(minutes=5) / timedelta(days=1))
    with mock.patch.object(confirmation, "confirm", side_effect=lambda *_, **__: world.advance(minutes=10)):
        result = world.cli("import", "acme", file)
    world.settle()
    assert (result.code, "within the hour: 1" in result.err, told) == (0, True, {"a"})


def test_the_command_can_be_run_again_after_an_outage_and_fails_if_it_left_a_chat_out(world, tmp_path):
    put(world, "theirs", user_id="u2")
    file = table(world, tmp_path, a=1, b=2, theirs=0)
    with world.hook("TransactWriteItems", lambda _: DENIED, when=lambda params: "'b'" in str(params)):
        assert "safe to run this again" in world.cli("import", "acme", file).err
    again = world.cli("import", "acme", file)
    assert (again.code, "another user: 1 (theirs)" in again.err) == (1, True)
    assert stored(world) == {"a", "b", "theirs"}
