"""A root row that makes no sense is never taken, is reported, and widens no purge."""

import json
from contextlib import suppress
from itertools import count

import pytest

from chatpurge.core import clock, keys
from chatpurge.purge.erasing import batch
from chatpurge.purge.triggers import inbound_events
from chatpurge.sources.mapped.attachment import Attachment
from tests.library.kit import offboard, place_hold
from tests.mapped.apps import without
from tests.mapped.test_other_apps import app_of
from tests.world import Crash

IN_MILLISECONDS = {"value": "at", "format": "epoch_milliseconds"}


def odd_rows(app):
    long_ago = clock.now() - 100 * clock.DAY
    dates = {"seconds": long_ago // 1000, "micros": long_ago * 1000, "zero": 0, "text": "May", "none": None}
    for chat, created in dates.items():
        app.put(PK="bo", SK=f"bo#CONV#{chat}", CreateTime=created)
    app.put(PK="bo", SK="bo#CONV#", CreateTime=long_ago)
    app.put(PK="bo", SK="bo#CONV#" + "x" * 129, CreateTime=long_ago)
    app.put(PK="bo", SK="bo#RELATED_DOCUMENT##1")


def test_a_row_that_is_not_understood_is_reported_and_never_expires(world, bedrock, purge):
    odd_rows(bedrock)
    before = bedrock.state()
    world.sweep()
    purge(created_before=cutoff(world))
    world.run_for(minutes=30)

    assert bedrock.state() == without(before, *bedrock.older_than(28))
    found = world.api("POST", "/v1/surveys", source="app")["chats"]
    assert sorted((one["id"] or "", one["problem"]) for one in found if one["problem"]) == [
        ("", "EmptyValue"),
        ("", "IdTooLong"),
        ("micros", "ImplausibleDate"),
        ("none", "UnreadableDate"),
        ("seconds", "ImplausibleDate"),
        ("text", "UnreadableDate"),
        ("zero", "ImplausibleDate"),
    ]


def test_a_purge_by_date_stays_open_until_each_date_can_be_read(world, bedrock, purge, finish):
    before = bedrock.state()
    for chat in ("old", "young"):
        bedrock.put(PK="bo", SK=f"bo#CONV#{chat}", CreateTime="May")
    request = purge(created_before=clock.to_datetime(clock.now() - 500 * clock.DAY).isoformat())
    finish()
    assert outcomes(world, request) == ("hidden", {"old": "not_understood", "young": "not_understood"})

    bedrock.put(PK="bo", SK="bo#CONV#old", CreateTime=clock.now() - 600 * clock.DAY)
    bedrock.put(PK="bo", SK="bo#CONV#young", CreateTime=clock.now() - clock.DAY)
    finish()
    assert outcomes(world, request) == ("confirmed", {"old": "purged"})
    assert without(bedrock.state(), rows=[("bo", "bo#CONV#young")]) == before != bedrock.state()


def cutoff(world):
    return clock.to_datetime(clock.now() - 28 * clock.DAY).isoformat()


@pytest.mark.parametrize(
    ("command", "not_understood"),
    [
        (("purge", "acme", "--chat", "good", "--chat", "text", "--chat", "seconds"), 2),
        (("purge", "acme", "--user", "bo"), 7),
        (("offboard", "acme"), 7),
    ],
    ids=["by id", "by user", "offboarding"],
)
def test_a_request_takes_all_but_the_chats_that_are_not_understood_and_stays_open(
    world, bedrock, command, not_understood
):
    odd_rows(bedrock)
    bedrock.put(PK="bo", SK="bo#CONV#good", CreateTime=clock.now())
    before = bedrock.state()

    done = world.cli(*command, "--ticket", "T-1", "--yes", "--json")
    if command[0] == "offboard":
        # The sweep takes a closed account's chats whatever their age.
        world.sweep()
    world.run_for(hours=2)

    assert done.code == 0, done.err
    answer = json.loads(done.out)
    assert (answer["preview"]["not_understood"], answer["preview"].get("absent", 0)) == (not_understood, 0)
    assert f"says why): {not_understood}" in done.err
    others = bedrock.chats if command[0] == "offboard" else []
    assert bedrock.state() == without(before, *others, rows=[("bo", "bo#CONV#good")])
    receipt = world.receipt(request_id=answer["request_id"]) if "request_id" in answer else world.receipt()
    assert (receipt["state"], receipt["waiting_on"]) == ("hidden", "error")
    assert [one["error"] for one in world.api("GET", "/v1/status")["overdue"]] == ["NotUnderstood"]


def test_an_open_request_finishes_once_the_date_is_mended(world, bedrock, purge, finish):
    before = bedrock.state()
    bedrock.put(PK="bo", SK="bo#CONV#c1", CreateTime="May")
    request = purge("c1")
    world.run_for(hours=1)
    bedrock.put(PK="bo", SK="bo#CONV#c1", CreateTime=clock.now() - clock.DAY)
    finish()
    receipt = world.receipt(request_id=request)
    assert (receipt["state"], receipt["members"]["outcomes"]) == ("confirmed", {"purged": 1})
    assert bedrock.state() == before


def outcomes(world, request):
    receipt = world.receipt(request_id=request)
    return receipt["state"], {item["id"]: item["outcome"] for item in receipt["items"]}


def test_an_open_request_gives_each_id_an_outcome_and_takes_no_later_chat(world, bedrock, finish):
    bedrock.put(PK="bo", SK="bo#CONV#bad", CreateTime="May")
    ids = ["bad", "later", "built-in"]
    answer = world.api("POST", "/v1/purges", account_id="acme", ticket="T-1", chat_ids=ids)
    finish()
    bedrock.put(PK="al", SK="al#CONV#later", CreateTime=clock.now())
    world.account().create_chat(user="al", title="New", chat_id="built-in")
    before = bedrock.state(), world.content()
    finish()

    assert (bedrock.state(), world.content()) == before
    assert not answer["all_hidden"]
    assert outcomes(world, answer["request_id"]) == (
        "hidden",
        {"bad": "not_understood", "later": "not_found", "built-in": "not_found"},
    )


def test_waiting_reads_only_the_row_and_is_overdue_however_short_the_turns(
    world, bedrock, purge, monkeypatch
):
    monkeypatch.setattr("chatpurge.purge.erasing.awaiting_members.TURN_SECONDS", 0)
    monkeypatch.setattr("chatpurge.ledger.members.PAGE", 2)
    odd_rows(bedrock)
    purge("text", "none", "zero")
    with world.hook("Scan", lambda params: None) as scans:
        world.run_for(hours=2)
    assert scans.calls == 0
    assert [one["error"] for one in world.api("GET", "/v1/status")["overdue"]] == ["NotUnderstood"]


@pytest.mark.parametrize(
    ("minutes", "stays", "expected"),
    [
        (-60, False, ("confirmed", {"c1": "purged"})),
        (-5, True, ("confirmed", {})),
        (30, True, ("hidden", {"c1": "not_understood"})),
    ],
    ids=["before the event", "after the event", "after the row was seen"],
)
def test_the_mended_date_decides_whether_a_late_user_offboarding_covers_it(
    world, bedrock, finish, minutes, stays, expected
):
    bedrock.put(PK="bo@example.com", SK="bo@example.com#CONV#c1", CreateTime="May")
    asked_at, minute = clock.now(), 60 * clock.SECOND
    event = {
        "source": "account-system",
        "detail-type": "User Offboarded",
        "account": "123456789012",
        "time": clock.to_datetime(asked_at - 10 * minute).isoformat(),
        "detail": {"account_id": "acme", "user_id": "bo@example.com"},
    }
    inbound_events.receive(world.pipeline, json.dumps(event), asked_at)
    [request] = [row["id"] for row in world.rows("ledger").values() if row.get("kind") == "request"]
    world.run_for(hours=1)
    bedrock.put(PK="bo@example.com", SK="bo@example.com#CONV#c1", CreateTime=asked_at + minutes * minute)
    before = bedrock.state()
    finish()

    root = ("bo@example.com", "bo@example.com#CONV#c1")
    assert bedrock.state() == (before if stays else without(before, rows=[root]))
    assert outcomes(world, request) == expected
    assert ("bo@example.com" in str(world.rows("ledger"))) == (expected[0] != "confirmed")


@pytest.mark.parametrize(("fate", "outcome"), [("deleted", "not_found"), ("expired", "purged")])
def test_an_open_request_finishes_if_the_row_goes_another_way(world, bedrock, purge, finish, fate, outcome):
    before = bedrock.state()
    bedrock.put(PK="bo", SK="bo#CONV#c1", CreateTime="May")
    request = purge("c1")
    world.run_for(minutes=1)
    if fate == "deleted":
        bedrock.delete(PK="bo", SK="bo#CONV#c1")
    else:
        bedrock.put(PK="bo", SK="bo#CONV#c1", CreateTime=clock.now() - 100 * clock.DAY)
        world.sweep()
    finish()
    assert outcomes(world, request) == ("confirmed", {"c1": outcome})
    assert bedrock.state() == without(before, *(bedrock.older_than(28) if fate == "expired" else ()))


def test_a_mended_mapping_finishes_an_offboarding_through_crashes(world, bedrock, attach, finish):
    right = Attachment.model_validate(bedrock.source).rules.model_dump(mode="json", exclude_defaults=True)
    wrong = right | {"chat": right["chat"] | {"created": right["chat"]["created"] | {"format": "iso8601"}}}
    before = attach(bedrock, preset=None, mapping=wrong).state()
    offboard(world)
    finish()
    said = world.cli("receipt", "acme").out
    assert bedrock.state() == before
    assert f"{len(bedrock.chats)} chats can still be opened" in said
    assert "Hidden from users" not in said

    attach(bedrock)
    world.advance(hours=1)

    def crash(_):
        raise Crash

    with world.hook("TransactWriteItems", crash, after=True) as crashes, suppress(Crash):
        world.erase()
    finish()
    receipt = world.receipt()
    assert crashes.calls
    assert (receipt["state"], receipt["members"]["outcomes"]) == ("confirmed", {"purged": len(bedrock.chats)})
    assert bedrock.state() == without(before, *bedrock.chats)


def ids_in(attribute, created=IN_MILLISECONDS):
    match = {"PK": "chat#{number}", "owner": "{user}"}
    return {
        "keys": {"partition": "PK"},
        "chat": {"match": match, "values": {"chat": attribute}, "created": created},
    }


def small_app(mapping):
    return app_of(mapping, {"PK": "S"}, [{"PK": "settings"}], account="acme")


@pytest.mark.parametrize("created", [IN_MILLISECONDS, None], ids=["dated", "dateless"])
def test_a_row_in_which_the_mapping_now_reads_an_id_is_taken_and_no_later_chat(
    world, attach, purge, finish, created
):
    app = attach(small_app(ids_in("title", created)))
    app.put(PK="chat#1", owner="bo", title="Private words " * 20, id="c1", at=clock.now() - clock.DAY)
    request = purge(user_id="bo")
    finish()
    assert outcomes(world, request)[0] == "hidden"
    assert "Private" not in str(world.rows("ledger"))

    app.put(PK="chat#2", owner="bo", title="Later", id="c2", at=clock.now())
    before = attach(app, mapping=ids_in("id", created)).state()
    finish()
    assert outcomes(world, request) == ("confirmed", {"c1": "purged"})
    assert app.state() == without(before, rows=[("chat#1",)])


def test_a_request_waits_for_its_chat_that_another_purge_hid_under_a_hold(world, attach, purge, finish):
    app = attach(small_app(ids_in("title")))
    app.put(PK="chat#1", owner="bo", title="", id="c1", at=clock.now() - clock.DAY)
    place_hold(world, user_id="bo")
    request = purge(user_id="bo")
    attach(app, mapping=ids_in("id"))
    purge("c1")
    finish()
    assert outcomes(world, request) == ("hidden", {"c1": "held"})


@pytest.mark.parametrize("selector", [{"user_id": "zed"}, {"chat_ids": ["z1", "later"]}, None])
def test_a_date_that_is_part_of_the_key_can_be_mended(world, genu, purge, finish, selector):
    created, wrong = clock.now() - clock.DAY, str(clock.now() // 1000)
    genu.put(id="user#zed", createdDate=wrong, chatId="chat#z1")
    genu.put(id="chat#z1", createdDate=f"{created}#0", content="Hello")
    request = purge(**selector) if selector else offboard(world)
    finish()
    genu.put(id="user#zed", createdDate=str(created), chatId="chat#z1")
    genu.delete(id="user#zed", createdDate=wrong)
    if selector:
        genu.put(id="user#zed", createdDate=str(clock.now()), chatId="chat#later")
    before = genu.state()
    finish()

    assert genu.state() == without(before, rows=[("user#zed", str(created)), ("chat#z1", f"{created}#0")])
    assert (world.receipt(request_id=request) if request else world.receipt())["state"] == "confirmed"


@pytest.mark.parametrize("after", [False, True])
@pytest.mark.parametrize("crash_at", range(1, 11))
def test_a_crash_at_any_write_after_the_mending_abandons_nothing(
    world, attach, purge, finish, monkeypatch, crash_at, after
):
    monkeypatch.setattr("chatpurge.purge.erasing.awaiting_members.TURN_SECONDS", 0)
    monkeypatch.setattr("chatpurge.ledger.members.PAGE", 1)
    app = attach(small_app(ids_in("title")), scan_segments=1)
    before = app.state()
    for number, title in enumerate(["c0", "", ""]):
        app.put(PK=f"chat#{number}", owner="bo@x.example", title=title, id=f"c{number}", at=clock.now() - 1)
    request = purge(user_id="bo@x.example")
    attach(app, mapping=ids_in("id"), scan_segments=1)
    writes = count(1)

    def crash(_):
        if next(writes) == crash_at:
            raise Crash

    def is_a_write(params):
        return request in str(params) and any(word in str(params) for word in ("'Item'", "'Delete'"))

    with world.hook("*", crash, after=after, when=is_a_write), pytest.raises(Crash):
        world.run_for(minutes=10)
    finish()
    receipt = world.receipt(request_id=request)
    assert (receipt["state"], receipt["members"]["outcomes"]) == ("confirmed", {"purged": 3})
    assert app.state() == before
    assert "bo@x.example" not in str(world.rows("ledger"))


def test_a_hold_does_not_excuse_an_offboardings_chat_that_is_still_visible(world, bedrock, finish):
    bedrock.put(PK="bo", SK="bo#CONV#", CreateTime=clock.now())
    place_hold(world, chat_id="another")
    offboard(world)
    finish()
    assert [one["error"] for one in world.api("GET", "/v1/status")["overdue"]] == ["NotUnderstood"]


def test_a_parked_copy_does_not_pass_for_the_root_that_was_written_again(world, bedrock, purge, finish):
    bedrock.put(PK="bo", SK="bo#CONV#c1", CreateTime=clock.now() - clock.DAY)
    place_hold(world, user_id="bo")
    purge("c1")
    bedrock.put(PK="bo", SK="bo#CONV#c1", CreateTime="May")
    request = purge(user_id="bo")
    finish()
    assert world.receipt(request_id=request)["members"]["outcomes"] == {"held": 1, "not_understood": 1}


def test_a_source_that_is_only_observed_again_keeps_the_request_open(world, bedrock, attach, purge, finish):
    bedrock.put(PK="bo", SK="bo#CONV#c1", CreateTime="May")
    request = purge("c1")
    bedrock.put(PK="bo", SK="bo#CONV#c1", CreateTime=clock.now())
    before = attach(bedrock, mode="observe").state()
    finish()
    assert (outcomes(world, request), bedrock.state()) == (("hidden", {"c1": "not_understood"}), before)


def test_one_that_is_written_after_an_offboarding_is_a_sweep_error(world, bedrock, finish):
    offboard(world)
    finish()
    bedrock.put(PK="bo", SK="bo#CONV#late", CreateTime="May")
    before = bedrock.state()
    assert world.sweep()["SweepErrors"] == 1
    finish()
    assert bedrock.state() == before


def test_a_row_with_two_faults_is_followed_through_both_mendings(world, bedrock, purge, finish):
    before, created = bedrock.state(), clock.now() - clock.DAY
    bedrock.put(PK="bo", SK="bo#CONV#", CreateTime="May")
    request = purge(user_id="bo")
    bedrock.put(PK="bo", SK="bo#CONV#c1", CreateTime="May")
    bedrock.delete(PK="bo", SK="bo#CONV#")
    finish()
    assert outcomes(world, request) == ("hidden", {"c1": "not_understood"})
    bedrock.put(PK="bo", SK="bo#CONV#c1", CreateTime=created)
    finish()
    assert (outcomes(world, request), bedrock.state()) == (("confirmed", {"c1": "purged"}), before)


def test_another_users_later_chat_of_the_same_id_is_not_taken_for_the_mended_one(
    world, bedrock, purge, finish
):
    bedrock.put(PK="bo", SK="bo#CONV#c1", CreateTime="May")
    request = purge("c1")
    finish()
    bedrock.put(PK="al", SK="al#CONV#c1", CreateTime=clock.now())
    bedrock.delete(PK="bo", SK="bo#CONV#c1")
    before = bedrock.state()
    finish()
    assert (outcomes(world, request), bedrock.state()) == (("confirmed", {"c1": "not_found"}), before)


def test_a_worker_that_was_overtaken_drops_no_chat_that_is_still_visible(world, bedrock, purge, finish):
    for chat in ("c1", "c2"):
        bedrock.put(PK="bo", SK=f"bo#CONV#{chat}", CreateTime="May")
    request = purge(user_id="bo")
    bedrock.put(PK="bo", SK="bo#CONV#c1", CreateTime=clock.now() - clock.DAY)
    calls = count()

    def turn():
        batch.erase_batch(world.pipeline, [keys.record("acme", "request", request)], clock.Deadline(60))

    def overtake(_):
        if next(calls) == 0:
            for _ in range(3):
                turn()

    with world.hook("Query", overtake, when=lambda params: "MEMBERS#" in str(params)):
        turn()
    finish()
    assert outcomes(world, request) == ("hidden", {"c1": "purged", "c2": "not_understood"})


def test_a_new_search_whose_end_is_not_saved_can_be_done_again(world, bedrock, purge, finish):
    bedrock.put(PK="bo", SK="bo#CONV#c1", CreateTime="May")
    request = purge(user_id="bo")
    bedrock.put(PK="bo", SK="bo#CONV#c1", CreateTime=clock.now() - clock.DAY)

    def crash(_):
        raise Crash

    saving = world.hook("*", crash, when=lambda params: "'phase': {'S': 'counting'}" in str(params))
    with saving, pytest.raises(Crash):
        world.run_for(minutes=5)
    finish()
    assert outcomes(world, request) == ("confirmed", {"c1": "purged"})
