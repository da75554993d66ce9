"""Rule 7: a record alone finds its subject's data. Rule 9: a file's row comes before its object."""

import pytest

from chatpurge import Gone
from chatpurge.core import keys
from tests.races.scene import (
    full_chat,
    hold,
    land,
    meanwhile,
    offboard,
    record,
    release,
    to_first_pass,
    track,
)
from tests.world import Crash


@pytest.mark.parametrize("kind", ["chat's file", "folder's file", "scratch file"])
def test_rule_7_the_second_pass_finds_a_file_s_object_after_its_row_is_gone(world, account, kind):
    account.create_folder("work", "f1")
    chat = account.create_chat("u1", folder_id="f1" if kind == "folder's file" else None)
    chat.attach("stays.csv", b"stays")
    staying = world.content_but_counts()
    file = (chat.write_scratch if kind == "scratch file" else chat.attach)("goes.csv", b"goes")
    [(key, _)] = world.objects().keys() - staying.keys()
    file.delete()
    world.first_pass()
    assert world.content_but_counts() == staying
    land(world, key)
    world.settle()
    assert world.content_but_counts() == staying


def test_rule_7_a_hold_on_the_user_is_obeyed_after_the_chat_s_rows_are_gone(world, account):
    full_chat(world).delete()
    world.first_pass()
    land(world, keys.scratch_prefix("acme", "c1") + "late")
    late = world.content()
    hold_id = hold(world, user_id="u1")
    world.settle()
    assert world.content() == late
    release(world, hold_id)
    world.settle()
    assert world.content() == {}


def test_rule_7_a_chat_s_copy_is_found_under_its_folder_after_its_rows_are_gone(world, account):
    account.create_folder("work", "f1")
    staying = world.content()
    chat = full_chat(world, folder_id="f1")
    track(world, "stuck", chat_id="c1")
    world.provider.failing = {"stuck"}
    chat.delete()
    world.first_pass()
    assert world.content() == staying
    world.provider.failing = set()
    world.settle()
    assert world.provider.copies == set()


@pytest.mark.parametrize("write", ["attach", "write_scratch"])
def test_rule_9_a_crash_just_after_the_object_leaves_a_row_that_points_to_it(world, account, write):
    chat = account.create_chat("u1")
    staying = world.content_but_counts()

    def crash(_):
        raise Crash

    with world.hook("PutObject", crash, after=True), pytest.raises(Crash):
        getattr(chat, write)("a.csv", b"a")
    [file] = chat.files()
    assert file.read() == b"a"
    file.delete()
    world.settle()
    assert world.content_but_counts() == staying


def test_rule_9_an_upload_url_has_its_row_before_anything_is_uploaded(world, account):
    account.create_folder("work", "f1")
    chat = account.create_chat("u1", folder_id="f1")
    staying = world.content()
    upload = chat.upload("a.zip", max_bytes=9)
    [file] = chat.files()
    assert file.id == upload.file_id
    file.delete()
    land(world, upload.fields["key"])
    world.settle()
    assert world.content() == staying


@pytest.mark.parametrize("owner", ["file", "chat", "folder", "account"])
def test_an_upload_that_lands_between_the_passes_costs_one_more_pass(world, account, owner):
    folder = account.create_folder("work", "f1")
    chat = account.create_chat("u1", chat_id="c1", folder_id="f1" if owner == "folder" else None)
    upload = chat.upload("a.zip", max_bytes=9)
    [file] = chat.files()
    purge, subject = {
        "file": (file.delete, {"file_id": file.id}),
        "chat": (chat.delete, {"chat_id": "c1"}),
        "folder": (folder.delete, {"folder_id": "f1"}),
        "account": (lambda: offboard(world), {}),
    }[owner]
    purge()
    world.first_pass()
    land(world, upload.fields["key"])
    world.run_for(seconds=world.config.second_pass_seconds + 120)
    assert (world.objects(), world.receipt(**subject)["state"]) == ({}, "erased")
    world.settle()
    assert world.receipt(**subject)["state"] == "confirmed"


@pytest.mark.parametrize("write", ["attachment", "folder's file", "large message"])
def test_an_object_that_the_library_writes_after_the_confirmation_is_erased(world, account, write):
    folder = account.create_folder("work", "f1")
    chat = account.create_chat("u1", folder_id="f1" if write == "folder's file" else None)

    def purge():
        chat.delete()
        folder.delete()
        world.settle()

    with meanwhile(world, "PutObject", purge), pytest.raises(Gone):
        chat.append("user", "x" * 70_000) if write == "large message" else chat.attach("a.csv", b"a")
    assert len(world.objects()) == 1
    subject = {"folder_id": "f1"} if write == "folder's file" else {"chat_id": chat.id}
    assert world.receipt(**subject)["state"] == "hidden"
    world.settle()
    assert world.content() == {}


def test_a_multipart_upload_that_completes_during_a_pass_is_erased_by_that_pass(world, account):
    account.create_chat("u1", chat_id="c1").delete()
    place = {"Bucket": world.config.bucket, "Key": keys.scratch_prefix("acme", "c1") + "big"}
    place["UploadId"] = world.s3.create_multipart_upload(**place)["UploadId"]
    parts = [{"PartNumber": 1, "ETag": world.s3.upload_part(**place, PartNumber=1, Body=b"a")["ETag"]}]
    to_first_pass(world)
    complete = lambda: world.s3.complete_multipart_upload(**place, MultipartUpload={"Parts": parts})  # noqa: E731
    with meanwhile(world, "ListMultipartUploads", complete):
        world.erase()
    assert (world.content(), record(world, "chat", "c1")["state"]) == ({}, "erased")
