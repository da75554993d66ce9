from collections import Counter

import pytest

from chatpurge.aws.dynamo import marshal
from chatpurge.core import keys
from chatpurge.purge.repair import check
from tests.operations.sample import as_json, chats, hold, purge, stored_chats


def restore(world, backup):
    for row in backup.values():
        world.dynamodb.put_item(TableName="chats", Item=marshal(row))


def put(world, key):
    world.s3.put_object(Bucket="files", Key=key, Body=b"1")


def findings(world, *flags, code=1):
    found = as_json(world.cli("check", "--json", *flags), code)["findings"]
    return {(one["problem"], one["kind"], one["id"]): (one["rows"], one["objects"]) for one in found}


def test_purges_under_way_are_not_findings_at_any_stage(world, sample):
    hold(world, chat_id="c2")
    purge(world, chat_ids=["c1"], with_files=True)
    sample.account.folder("f1").delete()
    world.api("POST", "/v1/offboardings", account_id="other", ticket="T")
    for seconds in (0, 5, 7, 60):
        assert findings(world, code=0) == {}
        world.run_for(seconds=seconds)
    assert "living owner" in world.cli("check").out


def test_a_chat_that_is_deleted_between_two_of_its_reads_is_not_a_finding(world):
    [chat] = chats(world, "a")
    with world.hook("BatchGetItem", lambda _: chat.delete(), after=True, times=1) as hook:
        assert findings(world, code=0) == {}
    assert hook.calls == 1


@pytest.mark.parametrize("page", [1000, 3])
def test_repair_erases_again_exactly_what_a_restore_brought_back(world, sample, monkeypatch, page):
    monkeypatch.setattr(check, "PAGE", page)
    backup = world.rows()
    purge(world, chat_ids=["c1"], with_files=True)
    purge(world, folder_id="f1")
    world.settle()
    restore(world, backup)
    restored = world.content()

    expected = {("chat", one) for one in ("c1", "c10", "c2", "old")}
    expected |= {("folder", "f1"), ("file", sample.files["c1.export"])}
    assert findings(world).keys() == {("under_tombstone", *subject) for subject in expected}
    assert world.cli("check", "--repair", "--dry-run").code == 1
    assert world.cli("check", "--repair", stdin="n\n").code == 1
    assert world.content() == restored

    assert len(findings(world, "--repair", "--yes", "--ticket", "INC-7", code=0)) == len(expected)
    assert list(sample.account.chats()) == []
    assert world.receipt(chat_id="c1")["state"] == "hidden"
    assert world.content().keys() == restored.keys()
    world.settle()
    sample.assert_gone("c1 c1.file c1.export f1 old old.file c10 c10.file c2 c2.file")
    assert findings(world, code=0) == {}


@pytest.mark.parametrize("kept", ["", "MESSAGE#"], ids=["all rows", "only messages"])
def test_repair_erases_an_offboarded_account_again(world, sample, kept):
    backup = world.rows()
    world.cli("offboard", "acme", "--ticket", "T", "--yes")
    world.settle()
    restore(world, {key: row for key, row in backup.items() if key[1].startswith(kept)})
    assert findings(world, "--repair", "--yes", "--wait", code=0)
    sample.assert_gone(sample.everything)
    assert world.receipt()["state"] == "confirmed"


def test_repair_after_a_reopening_spares_the_new_data(world):
    chats(world, "old")
    backup = world.rows()
    world.cli("offboard", "acme", "--ticket", "T", "--yes", "--wait")
    world.cli("reopen", "acme", "--ticket", "T")
    chats(world, "new")
    restore(world, backup)
    assert findings(world, "--repair", "--yes", "--wait", code=0).keys() == {
        ("under_tombstone", "chat", "old")
    }
    assert stored_chats(world) == {"new"}


def test_repair_hides_a_held_chat_and_erases_none_of_it(world):
    [chat] = chats(world, "a")
    backup = world.rows()
    chat.delete()
    world.settle()
    restore(world, backup)
    hold(world, user_id="u1")
    findings(world, "--repair", "--yes", "--wait", code=0)
    assert world.rows().keys() == backup.keys()
    assert world.receipt(chat_id="a")["waiting_on"] == "hold"


def test_repair_takes_late_uploads_and_only_reports_what_has_no_tombstone(world):
    chats(world, "gone", "alive")[0].delete()
    world.settle()
    world.dynamodb.put_item(
        TableName="chats", Item=marshal({"pk": "C#acme#lost", "sk": "MESSAGE#0000000001"})
    )
    for partition in ("somebody's", f"{keys.HIDDEN}acme#a"):
        world.dynamodb.put_item(TableName="chats", Item=marshal({"pk": partition, "sk": "row"}))
    for key in (
        "accounts/acme/chats/lost/scratch/secret name",
        "accounts/acme/chats/alive/scratch/sandbox/data",
        f"accounts/acme/chats/alive/scratch/{'x' * 900}/data",
        "accounts/acme/chats/alive/files/rowless/data",
        # It decodes to "gone", but the eraser would never look there.
        "accounts/acme/chats/~Z29uZQ/x",
        "secret.txt",
    ):
        put(world, key)
    before = world.content()
    put(world, "accounts/acme/chats/gone/scratch/late")
    world.s3.create_multipart_upload(Bucket="files", Key="accounts/acme/chats/gone/scratch/slow")

    assert "secret" not in world.cli("check").out
    assert findings(world, "--repair", "--yes", "--wait") == {
        ("under_tombstone", "chat", "gone"): (0, 2),
        ("no_owner", "chat", "lost"): (1, 1),
        ("no_owner", "file", "rowless"): (0, 1),
        ("unrecognised", None, None): (1, 2),
    }
    assert world.content() == before


def test_paging_the_bucket_misses_no_owner_and_gives_away_no_scratch_name(world):
    names = {
        "a": ["secret"],
        "b": ["secret1", "secret2"],
        "c": [f"😀secret{n}" for n in range(5)],
        "d": ["s"],
    }
    bucket = [f"accounts/acme/chats/{chat_id}/scratch/{name}" for chat_id in names for name in names[chat_id]]

    def two_keys(call):
        # As S3 does. moto lists nothing after a marker that is not itself a key.
        rest = [key for key in bucket if key > call.get("KeyMarker", "")]
        versions = [{"Key": key, "VersionId": "1"} for key in rest[:2]]
        return {"Versions": versions, "IsTruncated": len(rest) > 2}

    objects, cursor = Counter(), None
    with world.hook("ListObjectVersions", two_keys):
        for _ in range(12):
            found, cursor = check.check_page(world.stores, {}, cursor, None)
            objects.update({one.id: one.objects for one in found})
            if cursor is None:
                break
            assert "secret" not in cursor
    assert (cursor, objects) == (None, {"a": 1, "b": 2, "c": 2, "d": 1})
