"""Files that folders keep: whose hold covers them, and which receipts count them."""

import pytest

from chatpurge.evidence import folder_files
from tests.library.kit import place_hold, release_hold


@pytest.mark.parametrize("deleted", ["folder", "file"])
def test_guarantee_5_any_users_hold_keeps_a_file_that_has_no_user(world, deleted):
    folder = world.account().create_folder("work", "f1")
    folder.attach("named", b"1", user="u2").delete()
    assert not folder_files.may_be_anyones(world.stores, "acme")
    world.settle()
    file = folder.attach("anyone's", b"2")
    objects, hold = world.objects(), place_hold(world, user_id="u1")
    {"folder": folder, "file": file}[deleted].delete()
    world.settle()
    assert (world.objects(), folder_files.may_be_anyones(world.stores, "acme")) == (objects, True)
    release_hold(world, hold)
    world.settle()
    assert (world.objects(), folder_files.may_be_anyones(world.stores, "acme")) == ({}, False)


def test_guarantee_7_a_receipt_counts_a_file_that_anothers_hold_keeps_in_a_deleted_folder(world):
    account = world.account()
    folder = account.create_folder("work", "f1")
    folder.attach("held", b"1", user="u1")
    account.create_chat("u2", chat_id="c2").export(to_folder=folder)
    hold = place_hold(world, user_id="u1")
    folder.delete()
    world.api("POST", "/v1/purges", account_id="acme", ticket="T", request_id="r1", user_id="u2")

    def staying():
        world.settle()
        subjects = ({"request_id": "r1"}, {"user_id": "u2"}, {"chat_id": "c2"})
        return [world.receipt(**one)["stayed"]["folder_files"] for one in subjects]

    assert (staying(), len(world.objects())) == ([1, 1, 1], 2)
    release_hold(world, hold)
    assert (staying(), world.objects()) == ([0, 0, 0], {})


def test_guarantee_3_a_folders_purge_with_files_takes_what_its_erased_chats_exported_elsewhere(world):
    account = world.account()
    elsewhere = account.create_folder("elsewhere", "f10")
    neighbour = account.create_chat("u1", folder_id="f10")
    neighbour.export(to_folder=elsewhere)
    neighbour.delete()
    world.settle()
    staying = world.content()
    account.create_folder("work", "f1")
    chat = account.create_chat("u1", folder_id="f1")
    chat.export(to_folder=elsewhere)
    chat.delete()
    world.settle()
    world.api("POST", "/v1/purges", account_id="acme", ticket="T", folder_id="f1", with_files=True)
    world.settle()
    assert world.content() == staying
