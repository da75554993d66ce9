"""Erasing what a restore or a late upload brought back takes nothing that lives, and misses nothing."""

from datetime import timedelta

import pytest

from chatpurge import Gone
from chatpurge.core import clock, keys
from chatpurge.core.clock import Deadline
from chatpurge.core.model import Selection
from chatpurge.ledger import records
from chatpurge.purge.repair import scheduled_check
from chatpurge.sources.builtin.search import Search
from chatpurge.store.backdating import backdate
from tests.guarantees.test_4_late_uploads import deliver, land, purge
from tests.guarantees.test_4_restores import check, restore_whole
from tests.library.kit import offboard, place_hold
from tests.library.test_editing import LARGE, said, traces
from tests.library.test_revisions_elsewhere import restore


def make_older(world):
    backdate(world.stores, "acme", "c1", clock.now() - clock.DAY)


def as_an_earlier_release_stored_it(world):
    bare = {
        key: {name: value for name, value in row.items() if not name.endswith("_nonce")}
        for key, row in world.rows().items()
    }
    restore(world, bare)


def test_guarantee_2_a_chat_that_is_imported_again_after_a_restore_keeps_its_title(world):
    def imported(title, made=world.now - timedelta(days=1)):
        return world.account().create_chat("u1", title, "c1", created_at=made, metadata=title)

    chat = imported("first")
    chat.rename("second")
    chat.set_metadata("second")
    world.settle()
    restore_whole(world, {})
    imported("second")
    check(world)
    chat = world.account().chat("c1")
    assert (chat.title, chat.metadata) == ("second", "second")


@pytest.mark.parametrize("when", ["before the edit", "after the restore"])
@pytest.mark.parametrize("is_old", [False, True], ids=["new row", "earlier release's row"])
def test_guarantee_4_an_old_title_is_recognised_in_a_chat_that_was_made_older(world, when, is_old):
    chat = world.account().create_chat("u1", "<OLD>", "c1")
    if is_old:
        as_an_earlier_release_stored_it(world)
    backup = world.rows()
    if when == "before the edit":
        make_older(world)
    chat.rename("<NEW>")
    world.settle()
    restore_whole(world, backup)
    if when == "after the restore":
        make_older(world)
    assert world.account().chat("c1").title == ""
    check(world)
    assert traces(world) == set()


def test_guarantee_1_a_folders_old_name_stays_unread_after_its_count_of_revisions_lapsed(world):
    folder = world.account().create_folder("first", "f1")
    folder.rename("<OLD>")
    world.settle()
    world.advance(days=500)
    world.lapse()
    backup = world.rows()
    folder.rename("<NEW>")
    restore_whole(world, backup)
    assert world.account().folder("f1").name == ""


def test_guarantee_2_a_deletion_takes_no_message_that_has_its_place_since_a_restore(world):
    chat = world.account().create_chat("u1", chat_id="c1")
    backup = world.rows()
    chat.delete_message(chat.append("user", "<OLD>").id)
    old_table = world.rows()
    restore_whole(world, backup)
    chat.append("user", "<NEW>")
    restore(world, {key: row for key, row in old_table.items() if key not in world.rows()})
    world.settle()
    assert (said(chat), traces(world)) == (["<NEW>"], {"NEW"})


def test_guarantee_2_the_check_spares_a_chat_that_takes_an_id_as_its_tombstone_lapses(world):
    world.account().create_chat("u1", chat_id="c1").delete()
    world.settle()
    world.s3.create_multipart_upload(Bucket="files", Key=keys.scratch_prefix("acme", "c1") + "slow")
    world.advance(days=500)

    def reuse(_):
        world.lapse()
        world.account().create_chat("u2", chat_id="c1").append("user", "<NEW>")

    with world.hook(
        "BatchGetItem", reuse, when=lambda call: "chats" in call["RequestItems"], times=1
    ) as hook:
        check(world)
    assert (hook.calls, said(world.account().chat("c1"))) == (1, ["<NEW>"])


@pytest.mark.parametrize("owner", ["user", "account"])
def test_guarantee_2_a_late_upload_takes_nothing_that_was_written_since_the_purge(world, owner):
    upload = world.account().create_chat("u1", chat_id="c1").upload("a.zip", max_bytes=9)
    purge(world, user_id="u1") if owner == "user" else offboard(world)
    world.settle()
    if owner == "account":
        world.api("POST", "/v1/reopenings", account_id="acme", ticket="T")
    world.account().create_chat("u1", chat_id="c2").attach("new", b"1")
    staying = world.content()
    land(world, upload.fields["key"])
    world.settle()
    assert deliver(world, upload.fields["key"], *(key for key, _ in world.objects())) == []
    check(world)
    assert world.content() == staying


def test_guarantee_2_a_late_upload_does_not_reopen_an_offboarding_as_its_account_is_reopened(world):
    upload = world.account().create_chat("u1", chat_id="c1").upload("a.zip", max_bytes=9)
    offboard(world)
    world.settle()
    staying = {}

    def reopen(_):
        world.api("POST", "/v1/reopenings", account_id="acme", ticket="T")
        world.account().create_chat("u1", chat_id="c2").attach("new", b"1")
        staying.update({key: one for key, one in world.content().items() if key[0] != upload.fields["key"]})

    world.s3.put_object(Bucket="files", Key=upload.fields["key"], Body=b"late")
    with world.hook("TransactWriteItems", reopen, times=1):
        assert deliver(world, upload.fields["key"]) == [0]
    assert deliver(world, upload.fields["key"]) == []
    world.settle()
    assert world.content() == staying


def test_guarantee_2_a_folders_purge_spares_the_export_of_an_earlier_chat_with_the_same_id(world):
    account = world.account()
    earlier = account.create_chat("u1", chat_id="c1")
    earlier.export(to_folder=account.create_folder("elsewhere", "f10"))
    earlier.delete()
    world.settle()
    world.advance(days=500)
    world.lapse()
    staying = world.content()
    account.create_folder("work", "f1")
    account.create_chat("u2", chat_id="c1", folder_id="f1")
    purge(world, folder_id="f1", with_files=True)
    world.settle()
    assert world.content() == staying


def test_guarantee_3_a_folders_purge_takes_the_export_of_a_chat_that_a_late_upload_reopened(world):
    account = world.account()
    elsewhere = account.create_folder("elsewhere", "f10")
    staying = world.content()
    account.create_folder("work", "f1")
    chat = account.create_chat("u1", chat_id="c1", folder_id="f1")
    chat.export(to_folder=elsewhere)
    chat.delete()
    world.settle()
    land(world, keys.scratch_prefix("acme", "c1") + "slow")
    purge(world, folder_id="f1", with_files=True)
    world.settle()
    assert world.content() == staying


@pytest.mark.parametrize("how", ["an earlier handle", "a purge"])
def test_guarantee_3_a_chat_that_was_made_older_leaves_no_row_in_its_folder(world, how):
    world.account().create_folder("work", "f1")
    staying = world.content()
    chat = world.account().create_chat("u1", chat_id="c1", folder_id="f1")
    if how == "an earlier handle":
        make_older(world)
        chat.delete()
    else:
        hides = lambda call: "hidden_at" in repr(call) and "CHAT#" in repr(call)  # noqa: E731
        with world.hook("TransactWriteItems", lambda _: make_older(world), when=hides, times=1) as hook:
            purge(world, chat_ids=["c1"])
            world.erase()
        assert hook.calls == 1
    world.settle()
    assert world.content() == staying


def test_an_edit_between_a_readers_two_reads_costs_no_listing_of_earlier_edits(world):
    chat = world.account().create_chat("u1", "first", "c1")
    with (
        world.hook("BatchGetItem", lambda _: chat.rename("second"), after=True, times=1),
        world.hook("Query", lambda _: None) as listings,
    ):
        assert (world.account().chat("c1").title, listings.calls) == ("second", 0)


def test_guarantee_1_an_earlier_handle_cannot_edit_a_deleted_message_back_into_view(world):
    chat = world.account().create_chat("u1", chat_id="c1")
    chat.append("user", "text", "m1", metadata="<OLD>")
    backup = world.rows()
    chat.delete_message("m1")
    restore_whole(world, backup)
    with pytest.raises(Gone):
        chat.edit_message("m1", "<NEW>")
    assert said(chat) == []


def test_guarantee_3_truncating_takes_the_messages_that_a_copied_back_row_does_not_count(world):
    chat = world.account().create_chat("u1", chat_id="c1")
    chat.append("user", "<BEFORE>")
    chat.append("user", "<OLD>", "m1")
    backup = world.rows()
    chat.append("user", "<OLD>")
    restore(world, backup)
    chat.truncate("m1")
    world.settle()
    assert (said(chat), traces(world)) == (["<BEFORE>"], {"BEFORE"})


def test_guarantee_2_a_restore_that_no_sweep_saw_keeps_the_objects_of_lost_rows(world):
    chat = world.account().create_chat("u1", chat_id="c1")
    backup = world.rows()
    chat.append("user", LARGE)
    restore_whole(world, backup)
    before = world.content()
    world.advance(days=2)
    world.settings = world.settings.model_copy(update={"chats_table": "chats"})
    check(world)
    assert world.content() == before


def test_counting_the_files_that_a_folder_leaves_reads_one_page_of_purge_records(world):
    more = {"Items": [], "Count": 0, "LastEvaluatedKey": {"pk": {"S": "p"}, "sk": {"S": "s"}}}
    search = Search(world.stores, "acme", Selection(folder_id="f1", with_files=True, may_stop_early=True))
    world.account().create_folder("work", "f1")
    with world.hook("Query", lambda _: more, when=lambda call: call["TableName"] == "ledger", times=1):
        last = search.page(search.page(search.page(None).cursor).cursor)
    assert (last.cursor, last.stopped_early) == (None, True)


def test_guarantee_5_a_hold_keeps_an_upload_that_lands_in_a_folder_during_its_first_pass(world):
    world.account().create_folder("work", "f1").delete()
    place_hold(world, chat_id="elsewhere")
    prefix = keys.folder_prefix("acme", "f1")

    def lands(_):
        world.s3.put_object(Bucket="files", Key=f"{prefix}files/erased/data", Body=b"late")

    with world.hook("ListObjectVersions", lands, after=True, when=lambda c: c["Prefix"] == prefix, times=1):
        world.settle()
    assert [key for key, _ in world.objects()] == [f"{prefix}files/erased/data"]


def test_guarantee_2_an_edit_that_is_sent_twice_around_another_is_not_taken_for_old_content(world):
    chat = world.account().create_chat("u1")
    chat.append("user", "<OLD>", "m1")

    def works_unseen(call):
        world.dynamodb.transact_write_items(TransactItems=call["TransactItems"])
        chat.edit_message("m1", "<OLD>")

    with world.hook("TransactWriteItems", works_unseen, times=1):
        chat.edit_message("m1", "<NEW>")
    world.settle()
    assert (said(chat), traces(world)) == (["<NEW>"], {"NEW"})


@pytest.mark.parametrize("found", ["row", "object"])
def test_guarantee_7_the_check_reopens_every_purge_that_speaks_for_what_it_finds(world, found):
    world.account().create_chat("u1", chat_id="c1")
    backup = world.rows()
    purge(world, user_id="u1")
    world.settle()
    if found == "row":
        restore(world, backup)
    else:
        offboard(world)
        world.settle()
        world.s3.put_object(Bucket="files", Key=keys.scratch_prefix("acme", "c1") + "slow", Body=b"late")
    scheduled_check.run_slice(world.stores, world.settings, Deadline(60))
    purges = [keys.record("acme", "chat", "c1"), keys.record("acme", "request", "r1")]
    assert [records.read(world.stores, key).state for key in purges] == ["hidden", "hidden"]
    world.settle()
    assert world.content() == {}


def test_guarantee_7_a_chats_receipt_counts_its_deleted_export_until_that_is_erased(world):
    chat = world.account().create_chat("u1", chat_id="c1")
    export = chat.export(to_folder=world.account().create_folder("work", "f1"))
    chat.delete()
    world.settle()
    export.delete()
    assert world.receipt(chat_id="c1")["stayed"]["folder_files"] == 1
    world.settle()
    assert (world.receipt(chat_id="c1")["stayed"]["folder_files"], world.objects()) == (0, {})
