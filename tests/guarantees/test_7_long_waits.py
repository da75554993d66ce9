"""However long a purge waits, and whoever uses its ids later, its receipt says what happened."""

from contextlib import contextmanager
from datetime import datetime
from functools import partial

import pytest

from chatpurge.core import clock, keys
from chatpurge.ledger import copies, members, missing_copies
from chatpurge.purge.erasing import keeping_evidence
from chatpurge.retention import tracked_copies
from chatpurge.retention.discovery import keeping_receipts
from tests.library.kit import offboard, place_hold, record, release_hold
from tests.operations.sample import chats, purge, stored_chats
from tests.operations.test_signatures import signed
from tests.world import Crash


def years_pass(world):
    world.advance(days=900)
    world.lapse()


def listed(receipt):
    return {copy["remote_id"]: copy["outcome"] for copy in receipt["copies"]}


def shown_places(world, chat_id):
    return world.api("GET", "/v1/places", account_id="acme", chat_id=chat_id)["places"]


def pinned(world):
    return [key for key, row in world.rows("ledger").items() if row.get("expires_at") == keys.NO_LAPSE]


@pytest.mark.parametrize("in_small_turns", [False, True])
@pytest.mark.parametrize("parent", ["ids", "user", "earlier chat", "folder", "folder in a request"])
def test_a_copy_that_stays_is_on_the_receipt_of_a_parent_that_was_held_for_years(
    connect, store_copy, monkeypatch, tmp_path, parent, in_small_turns
):
    if in_small_turns:
        monkeypatch.setattr(members, "PAGE", 1)
        monkeypatch.setattr(keeping_evidence, "PAGE", 1)
        monkeypatch.setattr(keeping_evidence, "TURN_SECONDS", 0)
    world = connect()
    account = world.account()
    folder = account.create_folder("F", folder_id="f1")
    free, _ = (account.create_chat("u1", chat_id=name, folder_id="f1") for name in ("free", "held"))
    batch, response = (store_copy(account, kind, chat_id="free") for kind in ("batch", "response"))
    held = place_hold(world, chat_id="held")
    if parent == "earlier chat":
        free.delete()
        world.settle()
    if parent == "folder":
        folder.delete()
    else:
        selections = {"ids": {"chat_ids": ["free", "held"]}, "folder in a request": {"folder_id": "f1"}}
        purge(world, request_id="r", **selections.get(parent, {"user_id": "u1"}))
    world.settle()
    years_pass(world)
    release_hold(world, held)
    world.settle()

    receipt = signed(
        world, tmp_path / "r.jws", *(("--folder", "f1") if parent == "folder" else ("--request", "r"))
    )
    assert (receipt["state"], stored_chats(world)) == ("confirmed", set())
    assert listed(receipt) == {batch: "undeletable", response: "deleted"}
    assert any("atch" in line["what"] for line in receipt["remaining_copies"])
    assert pinned(world) == []


def test_a_chat_that_is_held_between_its_passes_keeps_its_outcomes(connect, store_copy):
    world = connect()
    [chat] = chats(world, "c1")
    batch = store_copy(world.account(), "batch", chat_id="c1")
    chat.delete()
    world.first_pass()
    held = place_hold(world, chat_id="c1")
    world.settle()
    years_pass(world)
    release_hold(world, held)
    world.settle()
    assert listed(world.receipt(chat_id="c1")) == {batch: "undeletable"}
    assert pinned(world) == []


def test_a_purge_that_never_waits_pins_nothing(connect, store_copy):
    world = connect()
    chats(world, "c1")
    store_copy(world.account(), chat_id="c1")
    with world.hook("*", lambda _: None, when=lambda params: str(keys.NO_LAPSE) in str(params)) as pins:
        purge(world, chat_ids=["c1"], request_id="r")
        world.settle()
    assert (pins.calls, world.receipt(request_id="r")["state"]) == (0, "confirmed")


def test_a_request_id_that_is_used_again_inherits_no_members(world):
    chats(world, "old")
    purge(world, user_id="u1", request_id="r")
    world.settle()
    world.advance(days=405)
    world.lapse()
    chats(world, "new", user="u2")
    purge(world, user_id="u2", request_id="r")
    world.settle()
    assert [item["id"] for item in world.receipt(request_id="r")["items"]] == ["new"]


@pytest.mark.parametrize("is_deleted_too", [False, True])
def test_a_request_can_be_signed_after_its_chats_ids_were_used_again(world, tmp_path, is_deleted_too):
    chats(world, "gone")[0].delete()
    world.settle()
    world.advance(days=300)
    purge(world, chat_ids=["gone", "never"], request_id="r")
    world.settle()
    world.advance(days=105)
    world.lapse()
    for chat in chats(world, "gone", "never", user="u2"):
        if is_deleted_too:
            chat.delete()
    receipt = signed(world, tmp_path / "r.jws", "--request", "r")
    assert receipt["state"] == "confirmed"
    assert {one["id"]: one["outcome"] for one in receipt["items"]} == {
        "gone": "already_gone",
        "never": "not_found",
    }


def test_a_crash_after_erasing_a_late_write_leaves_the_later_date(world):
    [chat] = chats(world, "c1")
    chat.scratch_access()
    chat.delete()
    world.first_pass()
    world.advance(hours=2)
    world.s3.put_object(Bucket="files", Key=keys.chat_prefix("acme", "c1") + "late", Body=b"1")
    late = clock.now()

    def crash(_):
        raise Crash

    with world.hook("DeleteObjects", crash, after=True), pytest.raises(Crash):
        world.erase()
    assert world.content() == {}
    world.settle()
    assert record(world, "c1")["state"] == "confirmed"
    assert record(world, "c1")["erased_at"] >= late


@pytest.fixture
def wrong_project(connect, provider, store_copy):
    """A purge has run while the provider answered 404 for a response that it has."""
    world = connect()
    chats(world, "c1")
    copy = store_copy(world.account(), chat_id="c1")
    objects = dict(provider.objects)
    provider.objects.clear()
    purge(world, chat_ids=["c1"], request_id="r")
    world.settle()
    provider.objects.update(objects)
    assert listed(world.receipt(request_id="r")) == {copy: "not_found"}
    assert list(missing_copies.suspect_connections(world.stores)) == ["main"]
    return world, copy


def test_retry_deletes_what_a_key_of_another_project_did_not_find(wrong_project, provider):
    world, copy = wrong_project
    world.api("POST", "/v1/retries")
    world.settle()
    assert (provider.stored(), missing_copies.suspect_connections(world.stores)) == (set(), {})
    receipt = world.receipt(request_id="r")
    assert (receipt["state"], listed(receipt)) == ("confirmed", {copy: "deleted"})


def test_so_does_the_next_deletion_that_works_unless_a_hold_has_come(wrong_project, provider, store_copy):
    world, copy = wrong_project
    held = place_hold(world, user_id="u1")
    [chat] = chats(world, "c2", user="u2")
    store_copy(world.account(), chat_id="c2")
    chat.delete()
    world.settle()
    assert (provider.stored(), missing_copies.suspect_connections(world.stores)) == ({copy}, {})
    release_hold(world, held)
    world.settle()
    assert provider.stored() == set()


@pytest.mark.parametrize(("kind", "days"), [("completion", 0), ("container", 0), ("response", 31)])
def test_a_copy_that_may_well_be_gone_makes_no_connection_suspect(connect, kind, days):
    world = connect()
    [chat] = chats(world, "c1")
    world.account().track(connection="main", kind=kind, remote_id="gone", chat_id="c1")
    chat.delete()
    world.advance(days=days)
    world.settle()
    assert listed(world.receipt(chat_id="c1")) == {"gone": "not_found"}
    assert missing_copies.suspect_connections(world.stores) == {}


@contextmanager
def key_of_another_project(provider):
    objects = dict(provider.objects)
    provider.objects.clear()
    yield
    provider.objects.update(objects)


def delete_a_chat_with_a_copy(world, store_copy, chat_id):
    [chat] = chats(world, chat_id)
    store_copy(world.account(), chat_id=chat_id)
    chat.delete()
    world.settle()


def test_an_old_response_is_tried_again_once_a_young_one_has_made_the_key_suspect(
    connect, provider, store_copy
):
    world = connect()
    chats(world, "old")
    store_copy(world.account(), chat_id="old")
    world.advance(days=31)
    [young] = chats(world, "young")
    store_copy(world.account(), chat_id="young")
    with key_of_another_project(provider):
        world.settle()
        assert missing_copies.suspect_connections(world.stores) == {}
        young.delete()
        world.settle()
    delete_a_chat_with_a_copy(world, store_copy, "later")
    assert provider.stored() == set()


def test_a_copy_that_is_really_gone_is_tried_again_only_once(connect, store_copy):
    world, confirmed_at = connect(), []
    for chat_id in ("c1", "c2"):
        [chat] = chats(world, chat_id)
        world.account().track(connection="main", remote_id=f"gone-{chat_id}", chat_id=chat_id)
        chat.delete()
        world.settle()
        delete_a_chat_with_a_copy(world, store_copy, f"after-{chat_id}")
        confirmed_at.append(record(world, "c1")["confirmed_at"])
    assert confirmed_at[0] == confirmed_at[1]


def test_a_copy_that_was_shared_at_first_and_then_missed_is_tried_again(connect, provider, store_copy):
    world = connect()
    first, second = chats(world, "c1", "c2")
    copy = store_copy(world.account(), "file", chat_id="c1")
    track = partial(world.account().track, connection="main", kind="file", remote_id=copy)
    track(chat_id="c2")
    first.delete()
    world.settle()
    second.delete()
    world.advance(minutes=10)
    held = place_hold(world, chat_id="c1")
    track(chat_id="c1")
    world.settle()
    with key_of_another_project(provider):
        release_hold(world, held)
        world.settle()
    assert listed(world.receipt(chat_id="c1")) == {copy: "not_found"}
    delete_a_chat_with_a_copy(world, store_copy, "later")
    assert provider.stored() == set()


def test_a_retry_just_before_the_outcome_is_written_does_not_forget_the_copy(
    connect, provider, store_copy, monkeypatch
):
    world, note = connect(), missing_copies.note
    [chat] = chats(world, "c1")
    store_copy(world.account(), chat_id="c1")

    def note_and_retry(stores, *arguments):
        note(stores, *arguments)
        missing_copies.try_again(stores, None, clock.Deadline(60))

    with key_of_another_project(provider), monkeypatch.context() as patch:
        patch.setattr(missing_copies, "note", note_and_retry)
        chat.delete()
        world.settle()
    world.api("POST", "/v1/retries")
    world.settle()
    assert provider.stored() == set()


def test_outcomes_outlive_a_record_that_a_waiting_request_kept(connect, store_copy):
    world = connect()
    chats(world, "c1", "c2")
    store_copy(world.account(), chat_id="c1")
    held = place_hold(world, chat_id="c2")
    purge(world, chat_ids=["c1", "c2"], request_id="r")
    world.run_for(days=9)
    assert record(world, "c1")["expires_at"] == keys.NO_LAPSE
    release_hold(world, held)
    world.settle()

    [outcome] = [row for (pk, _), row in world.rows("ledger").items() if pk.startswith("OUTCOME#")]
    margin = outcome["expires_at"] - record(world, "c1")["expires_at"]
    assert margin == members.SPARE // clock.SECOND


@pytest.mark.parametrize("extended_on_day", [300, 404, 406])
def test_keeping_receipts_longer_gives_a_reused_request_id_no_old_members(world, extended_on_day):
    def extend_if(day):
        if day == extended_on_day:
            keeping_receipts.extend(world.stores, 500, clock.Deadline(60))

    chats(world, "old")
    purge(world, user_id="u1", request_id="r")
    world.settle()
    world.advance(days=300)
    extend_if(300)
    world.advance(days=104)
    world.lapse()
    extend_if(404)
    if extended_on_day == 300:
        assert [item["id"] for item in world.receipt(request_id="r")["items"]] == ["old"]
        world.advance(days=100)
        world.lapse()
    chats(world, "new", user="u2")
    purge(world, user_id="u2", request_id="r")
    world.settle()
    world.advance(days=2)
    extend_if(406)
    assert [item["id"] for item in world.receipt(request_id="r")["items"]] == ["new"]


def test_an_offboardings_dates_are_the_same_before_and_after_a_late_calls_outcome(connect):
    world = connect()
    chats(world, "c1")
    account = world.account()
    offboard(world)
    world.settle()
    account.track(connection="main", kind="response", remote_id=None, model="gpt-6-luna", chat_id="c1")
    # As an eraser does that crashes between the summary and the outcome.
    [pointer] = copies.all_pending(world.stores, "acme", "")
    copies.note_usage(world.stores, [pointer.but(outcome="seen")])
    before = world.receipt()["remaining_copies"]
    world.settle()
    assert list(copies.all_pending(world.stores, "acme", "")) == []
    assert world.receipt()["remaining_copies"] == before


def test_a_folders_receipt_keeps_the_copies_of_a_chat_that_went_long_before_it(connect, store_copy):
    world = connect()
    folder = world.account().create_folder("Q3", folder_id="f1")
    chat = world.account().create_chat("u1", chat_id="c1", folder_id="f1")
    copy = store_copy(world.account(), chat_id="c1")
    chat.delete()
    world.settle()
    world.advance(days=300)
    folder.delete()
    world.settle()
    assert listed(world.receipt(folder_id="f1")) == {copy: "deleted"}
    world.advance(days=200)
    world.lapse()
    assert listed(world.receipt(folder_id="f1")) == {copy: "deleted"}


def test_show_lists_the_copies_of_a_chat_whose_pass_failed_after_its_last_delete(connect):
    world = connect()
    [chat] = chats(world, "c1")
    world.account().track(connection="main", kind="batch", remote_id="batch_1", chat_id="c1")
    chat.delete()
    world.advance(minutes=16)

    def fail(_):
        raise RuntimeError

    with world.hook("BatchWriteItem", fail, after=True, when=lambda p: "CHAT#" in repr(p)):
        world.erase()
    assert (world.content(), record(world, "c1")["state"]) == ({}, "hidden")
    assert any("batch" in place["what"].lower() for place in shown_places(world, "c1"))


@pytest.mark.parametrize("second_model", [None, "gpt-5", "gpt-5-mini"])
def test_a_chat_with_a_lapsed_id_inherits_no_copies(connect, store_copy, second_model):
    world = connect()
    account = world.account()
    first = account.create_chat("u1", chat_id="c1")
    store_copy(account, "batch", chat_id="c1")
    account.track(connection="main", kind="response", model="gpt-5", chat_id="c1")
    first.delete()
    world.settle()
    world.advance(days=world.config.receipt_days + 5)
    world.lapse()
    assert len(copies.outcomes(world.stores, "acme", "")) == 2

    # Its twin has the same history, under an id that is new.
    for chat_id in ("c1", "twin"):
        account.create_chat(f"user-of-{chat_id}", chat_id=chat_id)
        store_copy(account, "file", chat_id=chat_id)
        if second_model:
            account.track(connection="main", kind="response", model=second_model, chat_id=chat_id)
    shown = [shown_places(world, one) for one in ("c1", "twin")]
    purge(world, chat_ids=["c1", "twin"])
    world.settle()

    receipts = [world.receipt(chat_id=one) for one in ("c1", "twin")]
    assert [list(listed(one).values()) for one in receipts] == [["deleted"], ["deleted"]]
    for own, twins in (shown, [one["remaining_copies"] for one in receipts]):
        assert sorted(line["what"] for line in own) == sorted(line["what"] for line in twins)


def test_a_reopened_request_keeps_the_erasure_date_of_a_member_that_has_lapsed(connect, store_copy):
    world = connect()
    chats(world, "first", "last")
    held = place_hold(world, chat_id="last")
    purge(world, request_id="r", chat_ids=["first", "last"])
    world.settle()
    world.advance(days=2)
    release_hold(world, held)
    world.settle()
    erased_at = world.receipt(request_id="r")["erased_at"]
    world.stores.db.commit(world.stores.ledger.delete(keys.record("acme", "chat", "last")))
    store_copy(world.account(), "response", chat_id="first")
    world.settle()
    assert world.receipt(request_id="r")["erased_at"] == erased_at
    stored = world.rows("ledger")[keys.record("acme", "request", "r")]
    assert clock.to_datetime(int(stored["erased_at"])) == datetime.fromisoformat(erased_at)


def test_an_earlier_chats_outcomes_do_not_hide_that_a_list_was_cut(connect, store_copy, monkeypatch):
    monkeypatch.setattr(tracked_copies, "MAX_LISTED", 5)
    world = connect()
    for kind, count in (("response", 20), ("batch", 4)):
        world.advance(days=world.config.receipt_days + 5)
        world.lapse()
        chat = world.account().create_chat("u1", chat_id="c1")
        for _ in range(count):
            store_copy(world.account(), kind, chat_id="c1")
        chat.delete()
        world.settle()
    receipt = world.receipt(chat_id="c1")
    assert not receipt["copies_complete"]
    assert any("atch" in line["what"] for line in receipt["remaining_copies"])


def test_a_users_receipt_mentions_a_forgotten_chats_second_copy_while_it_is_held(connect, store_copy):
    world = connect()
    store_copy(world.account(), chat_id="forgotten")
    world.settle()
    world.advance(days=world.config.receipt_days - 10)
    held = place_hold(world, user_id="u10")
    store_copy(world.account(), chat_id="forgotten")
    world.run_for(hours=3)
    years_pass(world)
    chats(world, "c1")
    assert world.receipt(user_id="u1")["stayed"]["of_unknown_user"] == ["provider_copies"]
    release_hold(world, held)
    world.settle()
    assert world.receipt(user_id="u1")["stayed"]["of_unknown_user"] == []
    assert "expires_at" in world.rows("ledger")["ACCOUNT#acme#users", "unknown#chat#forgotten"]


def test_a_copy_that_is_missed_again_can_be_retried_for_as_long_again(connect, store_copy, provider):
    world = connect()
    [chat] = chats(world, "c1")
    store_copy(world.account(), "file", chat_id="c1")
    objects = dict(provider.objects)
    provider.objects.clear()
    chat.delete()
    for _ in range(2):
        world.settle()
        world.advance(days=300)
        world.lapse()
        world.api("POST", "/v1/retries")
    provider.objects.update(objects)
    world.settle()
    assert (provider.stored(), list(listed(world.receipt(chat_id="c1")).values())) == (set(), ["deleted"])
