"""Chats whose content is elsewhere: `PUT /v1/chats`, `GET /v1/chats` and `POST /v1/copies`."""

from datetime import datetime, timedelta
from functools import partial

import pytest

from chatpurge import Gone
from chatpurge.ledger import accounts
from tests.operations.sample import DENIED, QUICK, hold
from tests.world import Crash

THROTTLED = {
    "Error": {"Code": "TransactionCanceledException", "Message": ""},
    "CancellationReasons": [{"Code": "ThrottlingError"}],
}


@pytest.fixture
def world(connected):
    connected.role = "app"
    return connected


def put(world, chat_id="c1", expect=200, **more):
    return world.api(
        "PUT", "/v1/chats", expect, **{"account_id": "acme", "user_id": "u1"} | more, chat_id=chat_id
    )


def get(world, chat_id="c1", expect=200, account="acme"):
    return world.api("GET", "/v1/chats", expect, account_id=account, chat_id=chat_id)


def track(world, remote_ids, expect=200, **owner):
    named = {"account_id": "acme", "connection": "openai", "remote_ids": remote_ids}
    return world.api("POST", "/v1/copies", expect, **named | owner)


def ends(answer):
    return datetime.fromisoformat(answer["expires_at"])


def ago(world, **duration):
    return (world.now - timedelta(**duration)).isoformat()


def everything(world):
    return world.content(), world.rows("ledger"), world.rows("audit")


def test_a_registered_chat_is_an_ordinary_chat_and_reading_it_changes_nothing(world):
    answer = put(world)
    assert ends(answer) == world.now + timedelta(days=28)
    world.advance(days=1)
    before = everything(world)
    assert get(world) == answer
    assert everything(world) == before
    get(world, "c10", 404)
    get(world, "c1", 404, account="other")

    [chat] = world.account().chats(user="u1")
    assert (chat.id, chat.title, chat.messages(), chat.expires_at) == ("c1", "", [], ends(answer))
    chat.rename("Churn")
    chat.append("user", "Why?")
    assert put(world) == answer
    assert (world.account().chat("c1").title, len(chat.messages())) == ("Churn", 1)


def test_it_is_gone_the_instant_it_expires_and_its_copies_go_with_it(world, provider):
    put(world, "c10")
    staying = world.content()
    answer = put(world, created_at=ago(world, days=27))
    going, kept = provider.add("response"), provider.add("response")
    assert track(world, [going, going], chat_id="c1", model="gpt-5") == {"tracked": 1}
    track(world, [kept], chat_id="c10")

    world.advance(days=1, milliseconds=-1)
    assert put(world) == get(world) == answer
    world.advance(milliseconds=1)
    assert get(world, expect=410)["error"] == put(world, expect=410)["error"] == "Gone"
    world.settle()
    assert (world.content(), provider.stored()) == (staying, {kept})
    receipt = world.receipt(chat_id="c1")
    assert (receipt["state"], receipt["reason"]) == ("confirmed", "expired")
    put(world, expect=410)


def test_a_hold_on_its_user_keeps_its_copies_and_the_backend_still_hears_410(world, provider):
    put(world)
    track(world, [remote_id := provider.add("response")], chat_id="c1")
    world.role = "operator"
    hold(world, user_id="u1")
    world.api("POST", "/v1/deletions", account_id="acme", user_id="u1")
    world.settle()
    assert "hold" not in get(world, expect=410)["message"]
    assert provider.stored() == {remote_id}


def test_a_repeat_is_activity_and_reading_is_not(make_world):
    world = make_world(**QUICK, allow_last_activity=True)
    world.account().set_retention(14, actor="admin", counted_from="last_activity")
    put(world, "busy")
    put(world, "idle")
    put(world, "temporary", expires_in_seconds=11 * 86400)
    world.advance(days=10)
    assert ends(put(world, "busy")) == world.now + timedelta(days=14)
    assert ends(put(world, "temporary", expires_in_seconds=11 * 86400)) == world.now + timedelta(days=1)
    get(world, "idle")
    # The first call for an old chat comes with a write too.
    assert ends(put(world, "old", created_at=ago(world, days=100))) == world.now + timedelta(days=14)
    world.advance(days=4)
    put(world, "idle", 410)
    put(world, "temporary", 410)
    world.settle()
    assert {row["id"] for row in world.rows().values() if "id" in row} == {"busy", "old"}


@pytest.mark.parametrize(
    ("repeat", "code"),
    [
        ({"user_id": "u2"}, "other_user"),
        ({"folder_id": "f2"}, "other_folder"),
        ({"expires_in_seconds": 60}, "later_end"),
    ],
)
def test_a_repeat_that_contradicts_the_chat_is_refused_and_is_no_activity(world, repeat, code):
    put(world, folder_id="f1")
    world.advance(hours=1)
    before = everything(world)
    answer = put(world, expect=409, **repeat)
    assert (answer["code"], answer["field"], "u1" in answer["message"]) == (code, *repeat, False)
    assert everything(world) == before


def test_a_repeat_reads_the_chat_once(world):
    put(world, "c10")
    with world.hook("*", lambda _: None) as first:
        put(world)
    with world.hook("*", lambda _: None) as repeat:
        put(world)
    assert (first.calls, repeat.calls) == (7, 4)


def test_a_repeat_that_is_overtaken_by_a_deletion_hears_410(world):
    put(world)
    with world.hook("UpdateItem", lambda _: world.account().chat("c1").delete(), times=1) as hook:
        put(world, expect=410)
    assert hook.calls == 1


def test_a_repeat_never_moves_the_date_of_creation(world):
    first = put(world, created_at=ago(world, days=5))
    assert put(world, created_at=ago(world, days=0)) == put(world, created_at=ago(world, days=90)) == first


def test_of_two_first_calls_at_once_one_user_gets_the_chat(world):
    put(world, "other")
    for chat_id, user, status in (("c1", "u1", 200), ("c2", "u2", 409)):
        with world.hook(
            "TransactWriteItems", lambda _, id=chat_id: world.account().create_chat("u1", "T", id), times=1
        ):
            put(world, chat_id, status, user_id=user)
        assert (get(world, chat_id)["user_id"], world.account().chat(chat_id).title) == ("u1", "T")


def test_a_folder_is_created_by_its_first_use_and_takes_its_chats_and_copies(world, provider):
    put(world, "c10")
    staying = world.content()
    track(world, [provider.add("file")], kind="file", folder_id="f1")
    put(world, folder_id="f1")
    track(world, [provider.add("response")], chat_id="c1")
    world.settle()
    assert ([chat.id for chat in world.account().chats(folder_id="f1")], len(provider.stored())) == (
        ["c1"],
        2,
    )

    world.api("POST", "/v1/deletions", account_id="acme", folder_id="f1")
    get(world, expect=410)
    put(world, "c2", 410, folder_id="f1")
    world.settle()
    assert (world.content(), provider.stored()) == (staying, set())


def test_a_copy_of_a_chat_that_is_gone_is_accepted_and_erased(world, provider):
    put(world)
    world.api("POST", "/v1/deletions", account_id="acme", chat_id="c1")
    world.settle()
    track(world, [provider.add("response")], chat_id="c1")
    world.settle()
    assert provider.stored() == set()


def delete(world, chat_id="c1"):
    world.api("POST", "/v1/deletions", account_id="acme", chat_id=chat_id)


def import_one(world):
    chat = {"chat_id": "c1", "user_id": "u1", "created_at": ago(world, days=1), "folder_id": "f1"}
    world.api("POST", "/v1/imports", account_id="acme", chats=[chat, chat | {"chat_id": "c2"}])


@pytest.mark.parametrize("register", [put, partial(put, folder_id="f1"), import_one, None])
def test_a_copy_of_an_unregistered_chat_starts_no_purge_and_later_goes_with_the_chat(
    world, provider, register
):
    going, kept = {provider.add("response") for _ in range(30)}, provider.add("response")
    track(world, sorted(going), chat_id="c1", model="gpt-5")
    track(world, None, chat_id="c1", model="gpt-5")
    track(world, [kept], chat_id="c10")
    world.settle()
    get(world, expect=404)
    if register:
        register(world)
        world.settle()
    assert provider.stored() == going | {kept}

    delete(world)
    world.settle()
    assert provider.stored() == {kept}
    receipt = world.receipt(chat_id="c1")
    assert receipt["state"] == "confirmed"
    assert {one["remote_id"] for one in receipt["copies"]} - {None} == going


def test_a_repeat_that_finds_the_chat_gone_still_hands_over_its_early_copy(world, provider):
    track(world, [provider.add("response")], chat_id="c1")
    with world.hook("Query", lambda _: DENIED, when=lambda params: "#early" in str(params)):
        put(world, expect=500)
    world.account().chat("c1").delete()
    put(world, expect=410)
    world.settle()
    assert provider.stored() == set()


def test_a_copy_whose_chat_is_never_registered_expires_and_leaves_the_chats_id_alone(world, provider):
    track(world, [provider.add("response")], chat_id="c1")
    world.advance(days=27)
    world.settle()
    assert len(provider.stored()) == 1
    world.advance(days=1)
    world.settle()
    assert provider.stored() == set()
    put(world)


@pytest.mark.parametrize("mishap", ["registered meanwhile", "first call failed"])
def test_an_early_copy_is_handed_over_whatever_the_order_and_a_hold_on_the_chat_keeps_it(
    world, provider, mishap
):
    put(world, "c10")
    remote_id, is_note = provider.add("response"), lambda params: "#early" in str(params)
    if mishap == "registered meanwhile":
        with world.hook("PutItem", lambda _: put(world) and None, when=is_note, times=1):
            track(world, [remote_id], chat_id="c1")
    else:
        track(world, [remote_id], chat_id="c1")
        with world.hook("Query", lambda _: DENIED, when=is_note):
            put(world, expect=500)
        put(world)
    world.role = "operator"
    hold_id = hold(world, chat_id="c1")
    world.advance(days=29)
    world.settle()
    assert provider.stored() == {remote_id}
    world.api("POST", "/v1/holds/release", id=hold_id)
    world.settle()
    assert provider.stored() == set()


@pytest.mark.parametrize("held_on_day", [0, 28])
def test_a_hold_on_an_unregistered_chat_keeps_its_early_copy_and_no_other(world, provider, held_on_day):
    held = provider.add("response")
    track(world, [held], chat_id="c1")
    track(world, [provider.add("response")], chat_id="c10")
    track(world, [provider.add("response")])
    world.role = "operator"
    world.advance(days=held_on_day)
    hold_id = hold(world, chat_id="c1")
    world.advance(days=29)
    world.settle()
    assert provider.stored() == {held}
    put(world)
    world.api("POST", "/v1/holds/release", id=hold_id)
    world.settle()
    assert provider.stored() == {held}
    delete(world)
    world.settle()
    assert provider.stored() == set()


def test_releasing_a_hold_on_an_unregistered_chat_erases_its_expired_copy_at_once(world, provider):
    held = provider.add("response")
    track(world, [held], chat_id="c1")
    world.role = "operator"
    hold_id = hold(world, chat_id="c1")
    for _ in range(3):
        world.advance(days=29)
        world.settle()
    assert provider.stored() == {held}
    world.api("POST", "/v1/holds/release", id=hold_id)
    world.api("POST", "/v1/runs")
    world.settle()
    assert provider.stored() == set()
    put(world)


def test_a_hold_on_another_user_does_not_keep_an_early_copy_from_going_with_its_chat(world, provider):
    kept = provider.add("response")
    track(world, [provider.add("response")], chat_id="c1")
    track(world, [kept], chat_id="c10")
    put(world)
    delete(world)
    world.role = "operator"
    hold(world, user_id="u2")
    world.settle()
    assert provider.stored() == {kept}


def test_an_early_copy_goes_with_a_chat_in_a_folder_although_an_app_was_attached(world, provider):
    accounts.ensure(world.stores, "acme", attached=True)
    kept = provider.add("response")
    track(world, [provider.add("response")], chat_id="c1")
    track(world, [kept], chat_id="c10")
    put(world, folder_id="f1")
    delete(world)
    world.settle()
    assert provider.stored() == {kept}
    assert [row["remote_id"] for (pk, _), row in world.rows("ledger").items() if pk == "COPY#acme"] == [kept]


def test_a_chat_that_the_library_creates_takes_its_early_copy_over(world, provider):
    kept = provider.add("response")
    track(world, [provider.add("response")], chat_id="c1")
    track(world, [kept], chat_id="c10")
    with world.hook("Query", pytest.fail):
        world.account().create_chat("u1", chat_id="c2")
    chat = world.account().create_chat("u1", chat_id="c1")
    world.settle()
    assert len(provider.stored()) == 2
    chat.delete()
    world.settle()
    assert provider.stored() == {kept}


def test_an_offboarded_account_takes_no_chat_and_every_copy(world, provider):
    put(world)
    world.role = "operator"
    world.api("POST", "/v1/offboardings", account_id="acme", ticket="T-1")
    world.settle()
    put(world, "c2", 410)
    for owner in ({}, {"chat_id": "c2"}, {"folder_id": "f1"}):
        track(world, [provider.add("response")], **owner)
    world.settle()
    assert (world.content(), provider.stored()) == ({}, set())


def test_bad_input_names_its_cause_and_changes_nothing(world):
    put(world, "c10")
    before = everything(world)
    for wrong, said in [
        ({"title": "Secret"}, "title"),
        ({"user_id": ""}, "user_id"),
        ({"user_id": 7}, "user_id"),
        ({"created_at": "2026-05-01T00:00:00"}, "timezone"),
        ({"created_at": ago(world, minutes=-2)}, "future"),
        ({"created_at": ago(world, days=28), "folder_id": "f1"}, "/v1/imports"),
        ({"created_at": ago(world, hours=2), "expires_in_seconds": 3600}, "/v1/imports"),
        *(({"expires_in_seconds": one}, "expires_in_seconds") for one in (0, "60", 1.5, 10**12)),
    ]:
        assert said in put(world, expect=400, **wrong)["message"]
    for wrong, said in [
        ({"connection": "typo"}, "openai"),
        ({"kind": "typo"}, "response"),
        ({"remote_ids": []}, "remote_ids"),
        ({"remote_ids": "resp_1"}, "remote_ids"),
        ({"remote_ids": ["r"] * 1001}, "1000"),
        ({"remote_ids": [""]}, "remote_id"),
    ]:
        body = {"account_id": "acme", "connection": "openai", "chat_id": "c10"} | wrong
        assert said in world.api("POST", "/v1/copies", 400, **body)["message"]
    assert everything(world) == before


def test_a_backends_clock_may_be_a_little_ahead(world):
    assert datetime.fromisoformat(put(world, created_at=ago(world, seconds=-5))["created_at"]) == world.now


def test_throttling_is_a_429_and_never_passes_for_another_users_chat(world):
    put(world, "c10")
    with world.hook("TransactWriteItems", lambda _: THROTTLED):
        assert put(world, expect=429)["error"] == "TryAgain"
    with pytest.raises(Gone):
        world.account().chat("c1")
    put(world)


@pytest.mark.parametrize("missed_by", ["a race", "a crash"])
def test_a_chats_purge_takes_the_early_copy_that_its_creation_missed(world, provider, missed_by):
    going, kept = provider.add("response"), provider.add("response")
    track(world, [kept], chat_id="c10")

    def of_the_chat(params):
        return "'chats'" in repr(params)

    def track_meanwhile(_):
        track(world, [going], chat_id="c1")

    def crash(_):
        raise Crash

    create = partial(world.account().create_chat, user="u1", chat_id="c1")
    if missed_by == "a race":
        with world.hook("TransactWriteItems", track_meanwhile, times=1, when=of_the_chat):
            create()
    else:
        track(world, [going], chat_id="c1")
        with pytest.raises(Crash), world.hook("TransactWriteItems", crash, after=True, when=of_the_chat):
            create()
    world.account().chat("c1").delete()
    world.settle()
    receipt = world.receipt(chat_id="c1")
    assert provider.stored() == {kept}
    assert (receipt["state"], [one["remote_id"] for one in receipt["copies"]]) == ("confirmed", [going])


def test_a_copy_of_an_unknown_chat_is_erased_if_its_folder_is_gone(world, provider):
    world.account().create_folder("Q3", folder_id="f1").delete()
    world.account().create_folder("Q4", folder_id="f2")
    world.settle()
    going, kept = provider.add("response"), provider.add("response")
    for remote_id, chat_id, folder_id in ((going, "c1", "f1"), (kept, "c2", "f2")):
        track(world, [remote_id], chat_id=chat_id, folder_id=folder_id)
    world.settle()
    assert provider.stored() == {kept}


def test_a_users_receipt_says_that_copies_wait_for_their_chats(world, provider):
    put(world)
    track(world, [provider.add("response")], chat_id="c2")
    world.role = "operator"
    request = world.api("POST", "/v1/purges", account_id="acme", user_id="u1", ticket="T-1")
    world.settle()

    def of_unknown_user():
        return world.receipt(request_id=request["request_id"])["stayed"]["of_unknown_user"]

    assert of_unknown_user() == ["provider_copies"]
    world.account().create_chat(user="u2", chat_id="c2")
    assert of_unknown_user() == []
