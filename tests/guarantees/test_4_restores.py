"""What a restore of the chats table brings back is never read, and is erased without anyone asking."""

import pytest

from chatpurge import Gone
from chatpurge.core import keys
from chatpurge.core.clock import Deadline
from chatpurge.purge.progress import purge_progress
from chatpurge.purge.repair import scheduled_check
from chatpurge.store.state import State
from tests.library.kit import furnish, place_hold, release_hold
from tests.library.test_editing import LARGE, said, traces
from tests.library.test_revisions_elsewhere import restore
from tests.world import Crash


def restore_whole(world, backup):
    """As a new table has it: without what was written since."""
    for pk, sk in world.rows().keys() - backup.keys():
        world.dynamodb.delete_item(TableName="chats", Key={"pk": {"S": pk}, "sk": {"S": sk}})
    restore(world, backup)


def check(world):
    """Whether it alarms."""
    alarms = scheduled_check.run_slice(world.stores, world.settings, Deadline(60))
    world.settle()
    return alarms


def state(world):
    return State(world.stores, "acme", "c1", "test")


def furnished(world, what):
    """Only `what` is marked as old."""

    def text(name):
        return "<OLD>" if name == what else "kept"

    account = world.account()
    account.create_folder(text("name"), "f1")
    chat = account.create_chat("u1", text("title"), "c1", "f1", metadata=text("metadata"))
    chat.append("user", "<BEFORE>")
    chat.append("user", text("message") + text("large") + LARGE * (what == "large"), "m1")
    state(world).put("n", [], text("state").encode())
    return chat


CHANGES = {
    "edit": ("message", lambda world, chat: chat.edit_message("m1", "<NEW>")),
    "edit of a large one": ("large", lambda world, chat: chat.edit_message("m1", "<NEW>")),
    "delete": ("message", lambda world, chat: chat.delete_message("m1")),
    "truncate": ("message", lambda world, chat: chat.truncate("m1")),
    "title": ("title", lambda world, chat: (chat.rename("between"), chat.rename("<NEW>"))),
    "metadata": ("metadata", lambda world, chat: chat.set_metadata("<NEW>")),
    "folder's name": ("name", lambda world, chat: world.account().folder("f1").rename("<NEW>")),
    "state": ("state", lambda world, chat: state(world).put("n", [], b"<NEW>")),
    "deleted state": ("state", lambda world, chat: state(world).delete([*state(world).entries()])),
}


def readable(world, old_handle):
    account, saved = world.account(), state(world)
    listed = [(one.title, one.metadata, one.export("json")) for one in account.chats()]
    names = [one.name for one in account.folders()]
    return repr([listed, names, old_handle.export("json"), saved.values([*saved.entries()])])


def without_old(content):
    return {key: value for key, value in content.items() if "<OLD>" not in repr(value) and key[0] != "A#acme"}


@pytest.mark.parametrize("how", CHANGES)
@pytest.mark.parametrize("erased", [True, False], ids=["after the erasure", "in the cooldown"])
@pytest.mark.parametrize("put_back", [restore_whole, restore], ids=["new table", "copied back"])
def test_guarantees_1_4_old_content_is_never_read_and_is_erased_again(world, how, erased, put_back):
    what, change = CHANGES[how]
    chat = furnished(world, what)
    backup, untouched = world.rows(), without_old(world.rows())
    change(world, chat)
    if erased:
        world.settle()
    put_back(world, backup)
    shown = readable(world, chat)
    assert ("<OLD>" in shown, "<BEFORE>" in shown, "kept" in shown) == (False, True, True)

    assert not check(world)
    untouched = {key: row for key, row in untouched.items() if what != "large" or row.get("id") != "m1"}
    assert (traces(world) - {"NEW"}, without_old(world.rows())) == ({"BEFORE"}, untouched)
    assert readable(world, chat) == shown
    assert world.cli("check").code == ("<NEW>" in repr(world.objects()))


@pytest.mark.parametrize("how", [one for one in CHANGES if "large" not in one])
def test_guarantees_2_5_restored_old_content_waits_for_a_cooldown_and_a_hold(world, how):
    what, change = CHANGES[how]
    chat = furnished(world, what)
    backup = world.rows()
    change(world, chat)
    world.settle()
    restore_whole(world, backup)
    scheduled_check.run_slice(world.stores, world.settings, Deadline(60))
    world.run_for(seconds=world.config.cooldown_seconds - 1)
    hold = place_hold(world, **({} if what == "name" else {"user_id": "u1"}))
    world.settle()
    assert world.rows() == backup
    release_hold(world, hold)
    world.settle()
    assert "OLD" not in traces(world)


@pytest.mark.parametrize("during", [None, "DeleteItem", "UpdateItem"])
def test_guarantee_2_what_is_written_in_its_place_after_the_restore_stays(world, during):
    chat = furnished(world, "title")
    backup = world.rows()
    chat.rename("lost")
    state(world).put("n", [], b"lost")
    chat.delete_message(chat.append("user", "lost").id)
    world.settle()
    restore_whole(world, backup)

    def write(_):
        chat.rename("<NEW>")
        state(world).put("n", [], b"<NEW>", merge=lambda old: old + b"merged")
        chat.append("user", "<NEW>")

    if during is None:
        write(None)
    with world.hook(during, write, when=lambda call: call["TableName"] == "chats", times=1):
        check(world)
    saved = state(world)
    assert (world.account().chat("c1").title, saved.values([*saved.entries()])) == ("<NEW>", [b"<NEW>"])
    assert (said(chat), traces(world)) == (["<BEFORE>", "keptkept", "<NEW>"], {"BEFORE", "NEW"})


def test_a_restored_message_cannot_be_had_by_its_id(world):
    chat = furnished(world, "message")
    backup = world.rows()
    chat.delete_message("m1")
    restore_whole(world, backup)
    with pytest.raises(Gone):
        chat.append("user", "again", "m1")


def test_guarantee_2_rows_that_are_copied_back_let_no_append_overwrite_a_newer_message(world):
    chat = world.account().create_chat("u1")
    backup = world.rows()
    chat.append("user", "one")
    restore(world, backup)
    chat.append("user", "two")
    assert said(chat) == ["one", "two"]


def test_an_edit_between_a_readers_two_reads_is_not_taken_for_a_restore(world):
    chat = world.account().create_chat("u1", "first", "c1")
    with world.hook("BatchGetItem", lambda _: chat.rename("second"), after=True, times=1):
        assert world.account().chat("c1").title == "second"


def test_guarantee_4_rows_that_are_copied_back_go_within_a_week_and_reopen_their_request(world, monkeypatch):
    monkeypatch.setattr(purge_progress, "COUNTED_AFRESH", 0)
    own = furnish(world)
    backup = world.rows()
    own.attached.delete()
    world.api("POST", "/v1/purges", account_id="acme", ticket="T", request_id="r1", user_id="u2")
    world.settle()
    check(world)
    clean = world.content()
    restore(world, backup)
    world.advance(days=7)
    assert not scheduled_check.run_slice(world.stores, world.settings, Deadline(60))
    assert world.receipt(request_id="r1")["state"] == "hidden"
    world.settle()
    assert (world.content(), world.receipt(request_id="r1")["state"]) == (clean, "confirmed")


def test_guarantee_4_a_hold_on_one_chat_of_an_offboarded_account_keeps_no_other_that_came_back(world):
    for chat_id in ("held", "c1"):
        world.account().create_chat("u1", chat_id=chat_id).append("user", "text")
    backup = world.rows()
    place_hold(world, chat_id="held")
    world.api("POST", "/v1/offboardings", account_id="acme", ticket="T")
    world.settle()
    clean = world.content()
    restore(world, {key: row for key, row in backup.items() if key not in clean})
    check(world)
    assert world.content() == clean


def test_the_files_of_a_chat_that_a_restore_lost_expire_and_any_users_hold_keeps_them(world):
    world.account().create_folder("work", "f1").attach("stays", b"1")
    backup, staying = world.rows(), world.content()
    world.account().create_chat("u1").attach("lost", b"2")
    restore_whole(world, backup)
    lost = world.content()
    world.advance(days=27)
    assert (check(world), world.content()) == (True, lost)
    hold = place_hold(world, user_id="u9")
    world.advance(days=7)
    assert (check(world), world.content()) == (False, lost)
    release_hold(world, hold)
    world.settle()
    assert world.content() == staying


def crashed_write(world):
    def crash(_):
        raise Crash

    chat = world.account().create_chat("u1", chat_id="c1")
    chat.append("user", "<BEFORE>" + LARGE)
    state(world).put("n", [], ("<AFTER>" + LARGE).encode())
    staying = world.content()
    with world.hook("PutObject", crash, after=True), pytest.raises(Crash):
        chat.append("user", "<OLD>" + LARGE)
    return staying


def test_guarantee_3_the_object_of_a_write_that_crashed_goes_while_its_chat_lives(world):
    staying = crashed_write(world)
    before = world.content()
    check(world)
    assert world.content() == before
    hold = place_hold(world, user_id="u1")
    for _ in range(2):
        world.advance(days=7)
        assert (check(world), world.content()) == (False, before)
    release_hold(world, hold)
    world.settle()
    assert world.content() == staying


def test_guarantee_2_after_a_restore_an_object_without_a_row_stays_for_the_row_to_be_copied_back(world):
    crashed_write(world)
    world.stores.ledger.put_many({keys.CHATS_TABLE: {"table": "the one before"}})
    before = world.content()
    world.advance(days=7)
    check(world)
    assert world.content() == before
