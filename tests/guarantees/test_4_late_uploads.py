"""An upload that outlasts every pass is erased, and nobody has to ask."""

import json
from urllib.parse import quote_plus

import pytest

from chatpurge.core import keys
from chatpurge.core.clock import Deadline
from chatpurge.purge.progress import purge_progress
from chatpurge.purge.repair import late_uploads, scheduled_check
from tests.library.kit import everything, offboard, place_hold, release_hold


def deliver(world, *object_keys, bucket="files"):
    """S3's events, as the queue hands them over. Returns the numbers of those that will come again."""
    events = (
        {"s3": {"bucket": {"name": bucket}, "object": {"key": quote_plus(key, "/")}}} for key in object_keys
    )
    batch = [{"messageId": str(n), "body": json.dumps({"Records": [one]})} for n, one in enumerate(events)]
    answer = late_uploads.receive_batch(world.stores, {"Records": batch})
    return [int(one["itemIdentifier"]) for one in answer["batchItemFailures"]]


def land(world, key):
    world.s3.put_object(Bucket="files", Key=key, Body=b"late")
    assert deliver(world, key) == []


def uploading(world, folder_id=None):
    account = world.account()
    world.account("other").create_chat("u1", chat_id="c1").attach("stays", b"1")
    staying = world.content()
    folder = folder_id and account.create_folder("work", folder_id)
    chat = account.create_chat("u1", chat_id="c1", folder_id=folder_id)
    return staying, folder, chat, chat.upload("a.zip", max_bytes=9)


def purge(world, **selection):
    world.api("POST", "/v1/purges", account_id="acme", ticket="T", request_id="r1", **selection)


@pytest.mark.parametrize("owner", ["chat", "user", "folder", "folder by request", "account"])
@pytest.mark.parametrize("counted_afresh", [5000, 0], ids=["small", "large"])
def test_guarantee_4_a_late_upload_reopens_every_receipt_that_speaks_for_it(
    world, monkeypatch, owner, counted_afresh
):
    monkeypatch.setattr(purge_progress, "COUNTED_AFRESH", counted_afresh)
    staying, folder, chat, upload = uploading(world, "f1" if "folder" in owner else None)
    delete, subjects = {
        "chat": (chat.delete, [{"chat_id": "c1"}]),
        "user": (lambda: purge(world, user_id="u1"), [{"chat_id": "c1"}, {"request_id": "r1"}]),
        "folder": (lambda: folder.delete(), [{"folder_id": "f1"}]),
        "folder by request": (
            lambda: purge(world, folder_id="f1"),
            [{"folder_id": "f1"}, {"request_id": "r1"}],
        ),
        "account": (lambda: offboard(world), [{"chat_id": "c1"}, {}]),
    }[owner]
    delete()
    world.run_for(days=20)
    landed_at = world.now.isoformat()[:19]
    land(world, upload.fields["key"])
    late = world.content()

    world.run_for(seconds=world.config.cooldown_seconds - 1)
    assert world.content() == late
    assert {world.receipt(**one)["state"] for one in subjects} == {"hidden"}
    world.settle()
    assert world.content() == staying
    for receipt in (world.receipt(**one) for one in subjects):
        assert (receipt["state"], receipt["erased_at"][:19] > landed_at) == ("confirmed", True)


@pytest.mark.parametrize("deleted", ["chat", "file", "folder", "file and folder"])
@pytest.mark.parametrize("scope", [{"user_id": "u1"}, {"chat_id": "c1"}], ids=["user", "chat"])
def test_guarantee_5_a_hold_keeps_a_late_upload(world, deleted, scope):
    _, folder, chat, upload = uploading(world, None if deleted == "chat" else "f1")
    things = {"chat": chat, "file": chat.files()[0], "folder": folder}
    for name in deleted.split(" and "):
        things[name].delete()
    world.settle()
    clean, hold = world.content(), place_hold(world, **scope)
    land(world, upload.fields["key"])
    late = world.content()
    world.run_for(days=2)
    assert world.content() == late
    release_hold(world, hold)
    world.settle()
    assert world.content() == clean


def test_guarantee_5_a_hold_keeps_an_upload_that_lands_in_a_folder_during_its_second_pass(world):
    _, folder, _, upload = uploading(world, "f1")
    folder.delete()
    world.run_for(minutes=30)
    place_hold(world, chat_id="elsewhere")

    def lands(_):
        world.s3.put_object(Bucket="files", Key=upload.fields["key"], Body=b"late")

    in_folder = lambda call: call["Prefix"] == keys.folder_prefix("acme", "f1")  # noqa: E731
    with world.hook("ListObjectVersions", lands, after=True, when=in_folder, times=1):
        world.settle()
    assert upload.fields["key"] in {key for key, _ in world.objects()}


def test_guarantee_4_an_upload_that_lands_during_the_confirming_pass_voids_it(world):
    staying, _, chat, upload = uploading(world)
    chat.delete()
    world.first_pass()
    with world.hook("ListObjectVersions", lambda _: land(world, upload.fields["key"]), after=True, times=1):
        world.settle()
    assert world.content() == staying


def test_guarantee_4_an_unfinished_upload_is_found_between_rounds_of_the_check(world):
    staying, _, chat, _ = uploading(world)
    chat.delete()
    world.settle()
    scheduled_check.run_slice(world.stores, world.settings, Deadline(60))
    world.s3.create_multipart_upload(Bucket="files", Key=keys.scratch_prefix("acme", "c1") + "slow")
    with world.hook("Scan", lambda _: None) as scans:
        scheduled_check.run_slice(world.stores, world.settings, Deadline(60))
    world.settle()
    assert (world.content(), scans.calls) == (staying, 0)


def test_a_sandboxs_ordinary_uploads_cost_one_read(world):
    world.account().create_chat("u1", chat_id="c1")
    calls = []
    with world.hook("*", lambda call: calls.append(list(call["RequestItems"]))):
        assert deliver(world, *(f"{keys.scratch_prefix('acme', 'c1')}{n}" for n in range(100))) == []
    assert calls == [["ledger"]]


def test_an_event_that_is_stale_or_not_ours_changes_nothing(world):
    _, _, chat, upload = uploading(world)
    chat.delete()
    world.settle()
    before = everything(world)
    assert deliver(world, upload.fields["key"], "secret.txt") == deliver(world, "accounts/", bucket="b") == []
    odd = [
        {"messageId": "1", "body": body}
        for body in ('{"Event": "s3:TestEvent"}', "[]", "{", '{"Records": [1]}')
    ]
    assert late_uploads.receive_batch(world.stores, {"Records": odd}) == {"batchItemFailures": []}
    assert everything(world) == before


def test_guarantee_8_a_failure_brings_back_only_its_own_event_and_logs_no_name(world, caplog):
    for chat_id in ("c1", "c2"):
        world.account().create_chat("u1", chat_id=chat_id).delete()
    world.settle()
    late = [keys.scratch_prefix("acme", one) + "秘密 a+b%.txt" for one in ("c1", "c2")]
    for key in late:
        world.s3.put_object(Bucket="files", Key=key, Body=b"late")
    refusal = {"Error": {"Code": "AccessDenied", "Message": late[0]}}
    with world.hook("ListObjectVersions", lambda _: refusal, when=lambda call: "/c1/" in call["Prefix"]):
        assert deliver(world, *late) == [0]
    world.settle()
    assert [key for key, _ in world.objects()] == late[:1]
    assert "秘密" not in repr(
        [[vars(one) for one in caplog.records], world.rows("ledger"), world.rows("audit")]
    )
