"""Rule 3: creating checks the parents and the tombstone in its transaction, and fan-out misses no member.

Rule 4: other reads and writes check every owner, and a write needs a chat row that is there and visible.
"""

import pytest

from chatpurge import Gone
from chatpurge.core import keys
from chatpurge.core.clock import Deadline
from chatpurge.purge.erasing.batch import erase_batch
from tests.races.scene import (
    DECISION,
    full_chat,
    hold,
    meanwhile,
    naming,
    offboard,
    refusing_deletes,
    release,
    replicas_far_behind,
    to_first_pass,
    track,
)
from tests.world import Crash

CREATIONS = {
    "chat": lambda account, folder, chat: account.create_chat("u1", folder_id=folder.id),
    "folder": lambda account, folder, chat: account.create_folder("new"),
    "folder's file": lambda account, folder, chat: folder.attach("a.csv", b"a"),
    "attachment": lambda account, folder, chat: chat.attach("a.csv", b"a"),
    "scratch file": lambda account, folder, chat: chat.write_scratch("a.py", b"a"),
    "upload URL": lambda account, folder, chat: chat.upload("a.zip", max_bytes=9),
}
PARENTS = {
    "account": list(CREATIONS),
    "folder": ["chat", "folder's file", "attachment", "scratch file", "upload URL"],
    "chat": ["attachment", "scratch file", "upload URL"],
}


@pytest.mark.parametrize(("parent", "child"), [(p, c) for p, children in PARENTS.items() for c in children])
def test_rule_3_nothing_is_created_under_a_parent_that_went_before_the_commit(world, account, parent, child):
    folder = account.create_folder("work", "f1")
    chat = account.create_chat("u1", folder_id="f1")
    before = set(world.content())
    going = {"account": lambda: offboard(world), "folder": folder.delete, "chat": chat.delete}[parent]
    with meanwhile(world, "TransactWriteItems", going), pytest.raises(Gone):
        CREATIONS[child](account, folder, chat)
    assert set(world.content()) == before


@pytest.mark.parametrize("kind", ["chat", "folder"])
def test_rule_3_an_id_that_was_erased_before_the_commit_is_not_created_again(world, account, kind):
    def create():
        return (
            account.create_chat("u1", chat_id="x") if kind == "chat" else account.create_folder("work", "x")
        )

    with meanwhile(world, "TransactWriteItems", lambda: create().delete(), world.settle), pytest.raises(Gone):
        create()
    assert world.content() == {}


@pytest.mark.parametrize("parent", ["folder", "account", "user"])
def test_rule_3_fan_out_finds_members_that_no_index_or_replica_has_seen(world, account, parent):
    full_chat(world, "c10", user="u10")
    outside = world.content()
    folder = account.create_folder("work", "f1")
    staying = {"folder": outside, "account": {}, "user": world.content()}[parent]
    full_chat(world, folder_id="f1")
    with replicas_far_behind(world):
        if parent == "user":
            world.api("POST", "/v1/purges", **DECISION, user_id="u1")
        else:
            folder.delete() if parent == "folder" else offboard(world)
        world.settle()
    assert world.content() == staying
    assert world.receipt(chat_id="c1")["state"] == "confirmed"


@pytest.mark.parametrize("parent", ["folder", "account", "user"])
def test_rule_3_a_member_that_was_hidden_earlier_is_still_listed(world, account, parent):
    folder = account.create_folder("work", "f1")
    staying = world.content() if parent == "user" else {}
    full_chat(world, folder_id="f1").delete()
    hold_id = hold(world, chat_id="c1")
    if parent == "user":
        subject = {"request_id": world.api("POST", "/v1/purges", **DECISION, user_id="u1")["request_id"]}
    else:
        subject = {"folder_id": "f1"} if parent == "folder" else {}
        folder.delete() if parent == "folder" else offboard(world)
    before = set(world.content())
    world.settle()
    assert set(world.content()) == before
    receipt = world.receipt(**subject)
    assert (receipt["state"], receipt["members"]["kinds"]["chat"]) == ("hidden", 1)
    release(world, hold_id)
    world.settle()
    assert world.content() == staying


@pytest.mark.parametrize("stuck", ["its objects", "its own row"])
def test_rule_3_a_member_stays_listed_until_the_last_of_it_is_erased(world, account, stuck):
    folder = account.create_folder("work", "f1")
    full_chat(world, folder_id="f1").delete()

    def keep_the_chat_row(params):
        requests = params["RequestItems"]["chats"]
        left = [request for request in requests if "'CHAT#c1'" in repr(request)]
        if done := [request for request in requests if request not in left]:
            world.dynamodb.batch_write_item(RequestItems={"chats": done})
        return {"UnprocessedItems": {"chats": left}}

    throttled = world.hook("BatchWriteItem", keep_the_chat_row, when=naming("DeleteRequest", "'CHAT#c1'"))
    with refusing_deletes(world) if stuck == "its objects" else throttled:
        world.first_pass()
        folder.delete()
        world.first_pass()
        assert world.receipt(folder_id="f1")["state"] == "hidden"
    world.settle()
    assert world.content() == {}


@pytest.mark.parametrize("cause", ["cutoff", "folder", "account"])
def test_rule_4_reads_and_writes_are_refused_before_the_chat_row_is_marked(world, account, cause):
    folder = account.create_folder("work", "f1")
    chat = full_chat(world, folder_id="f1")
    [file] = chat.files()
    {"cutoff": lambda: world.advance(days=28), "folder": folder.delete, "account": lambda: offboard(world)}[
        cause
    ]()
    before = world.content()
    assert "hidden_at" not in before["A#acme", "CHAT#c1"]
    for call in (
        *(chat.messages, chat.files, chat.export, chat.scratch_access, file.read, file.download_url),
        lambda: account.chat("c1"),
        lambda: chat.append("user", "more"),
        lambda: chat.rename("other"),
        lambda: chat.attach("a.csv", b"a"),
    ):
        with pytest.raises(Gone):
            call()
    assert account.chats() == []
    assert world.content() == before


@pytest.mark.parametrize("stage", ["hidden", "erased"])
@pytest.mark.parametrize("write", ["append", "rename"])
def test_rule_4_a_write_is_refused_if_the_chat_went_after_it_was_checked(world, account, write, stage):
    chat = full_chat(world)
    left = []
    steps = [chat.delete, *[world.settle] * (stage == "erased"), lambda: left.append(world.content())]
    call = {"append": lambda: chat.append("user", "more"), "rename": lambda: chat.rename("other")}[write]
    with meanwhile(world, "TransactWriteItems", *steps), pytest.raises(Gone):
        call()
    assert [world.content()] == left
    assert bool(left[0]) == (stage == "hidden")


def test_rule_4_a_busy_account_row_delays_no_message(world, account):
    chat = account.create_chat("u1")
    busy = {
        "Error": {"Code": "TransactionCanceledException"},
        "CancellationReasons": [{"Code": "TransactionConflict"}],
    }
    with world.hook("TransactWriteItems", lambda _: busy, when=naming("ACCOUNT#acme")):
        chat.append("user", "hello")
    assert [message.content for message in chat.messages()] == ["hello"]


def test_rule_3_a_request_keeps_a_member_that_it_hid_just_before_a_crash(world, account):
    """After an outage, the chat's lane can come before the request's, which then finds no row to list."""
    full_chat(world)
    track(world, "stuck", chat_id="c1")
    world.provider.failing = {"stuck"}

    def crash(_):
        raise Crash

    with (
        world.hook("TransactWriteItems", crash, when=naming("Chat Hidden"), after=True),
        pytest.raises(Crash),
    ):
        world.api("POST", "/v1/purges", **DECISION, user_id="u1", request_id="r1")
    to_first_pass(world)
    erase_batch(world.pipeline, [keys.record("acme", "chat", "c1")], Deadline(60))
    world.erase()
    receipt = world.receipt(request_id="r1")
    assert (receipt["state"], receipt["waiting_on"]) == ("erased", "provider")
