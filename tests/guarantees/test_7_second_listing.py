"""The second pass lists S3 unless the ledger shows that nobody began an object for the chat."""

import json

import pytest

from chatpurge.aws.dynamo import marshal
from chatpurge.core import keys
from chatpurge.purge.repair import late_uploads
from chatpurge.store.state import State
from tests.library.kit import DENIED, LARGE, record

PREFIX = keys.chat_prefix("acme", "c1")
WRITERS = {
    "attachment": lambda chat: chat.attach("a.csv", b"1"),
    "scratch file": lambda chat: chat.write_scratch("a.py", b"1"),
    "large message": lambda chat: chat.append("user", LARGE),
    "large edit": lambda chat: chat.edit_message("m1", LARGE),
    "large state": lambda chat: State(chat._stores, "acme", "c1", "app").put("n", [], LARGE.encode() * 2),
}
GRANTS = {
    "upload URL": lambda chat: chat.upload("a.csv", max_bytes=9),
    "credentials": lambda chat: chat.scratch_access(),
}


class Crash(BaseException):
    pass


def crash(_):
    raise Crash


@pytest.fixture
def chat(world):
    chat = world.account().create_chat("u1", chat_id="c1")
    chat.append("user", "hello", message_id="m1")
    return chat


def land(world):
    world.s3.put_object(Bucket="files", Key=f"{PREFIX}late", Body=b"1")


def listings(world, seconds):
    world.advance(seconds=seconds)
    with world.hook("ListObjectVersions", lambda _: None) as listed:
        world.erase()
    return listed.calls


def assert_second_pass_finds_a_late_object(world, chat):
    chat.delete()
    listings(world, world.config.cooldown_seconds)
    assert record(world, "c1")["state"] == "erased"
    land(world)
    listings(world, world.config.second_pass_seconds)
    assert (record(world, "c1")["state"], world.content()) == ("erased", {})


def test_guarantee_7_a_chat_without_objects_is_listed_before_it_is_erased_and_not_again(world, chat):
    chat.delete()
    assert (listings(world, world.config.cooldown_seconds), record(world, "c1")["state"]) == (1, "erased")
    assert listings(world, world.config.second_pass_seconds) == 0
    assert (record(world, "c1")["state"], world.content()) == ("confirmed", {})
    assert "no_objects" not in record(world, "c1")


@pytest.mark.parametrize("writer", WRITERS)
def test_guarantee_4_an_object_that_was_under_way_when_its_writer_crashed_is_found(world, chat, writer):
    with world.hook("PutObject", crash), pytest.raises(Crash):
        WRITERS[writer](chat)
    assert_second_pass_finds_a_late_object(world, chat)


@pytest.mark.parametrize("grant", GRANTS)
def test_guarantee_4_a_restore_from_before_a_grant_does_not_hide_its_upload(world, chat, grant):
    backup = world.rows()
    GRANTS[grant](chat)
    for key in world.rows().keys() - backup.keys():
        world.stores.db.commit(world.stores.chats.delete(keys.Key(*key)))
    for row in backup.values():
        world.stores.db.client.put_item(TableName="chats", Item=marshal(row))
    assert_second_pass_finds_a_late_object(world, chat)


def test_guarantee_4_a_chat_that_an_older_library_could_write_to_is_listed_twice(world, chat):
    world.stores.db.commit(world.stores.chats.update(keys.chat("acme", "c1"), {"notes_objects": None}))
    assert_second_pass_finds_a_late_object(world, chat)


def test_guarantee_4_a_chat_whose_note_may_have_lapsed_is_listed_twice(world, chat):
    chat.scratch_access()
    world.advance(days=world.config.receipt_days + 5)
    world.lapse()
    world.sweep()
    listings(world, world.config.cooldown_seconds)
    assert listings(world, world.config.second_pass_seconds) == 1


def test_guarantee_7_notes_that_cannot_be_read_are_not_taken_for_absent(world, chat):
    chat.scratch_access()
    with world.hook("BatchGetItem", lambda _: DENIED, when=lambda params: "#objects#" in str(params)) as read:
        assert_second_pass_finds_a_late_object(world, chat)
    assert read.calls


def test_guarantee_4_an_object_that_bypassed_the_library_during_the_first_pass_is_erased(world, chat):
    def land_and_report(_):
        land(world)
        event = {"Records": [{"s3": {"bucket": {"name": "files"}, "object": {"key": f"{PREFIX}late"}}}]}
        late_uploads.receive_batch(world.stores, {"Records": [{"messageId": "1", "body": json.dumps(event)}]})

    chat.delete()
    with world.hook("BatchWriteItem", land_and_report, times=1):
        world.run_for(hours=4)
    assert (record(world, "c1")["state"], world.content()) == ("confirmed", {})
