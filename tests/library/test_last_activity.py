"""An account that counts from last activity: what keeps a chat, and what a switch of rule may do."""

import asyncio
from contextlib import ExitStack
from datetime import timedelta
from unittest import mock

import pytest

from chatpurge import Conflict, Gone, InvalidInput, aio
from chatpurge.aws.stores import Stores
from chatpurge.core import keys
from chatpurge.sources.builtin import counting
from chatpurge.store import activity, visibility
from chatpurge.store.connecting import Deployment
from chatpurge.store.state import State
from tests.races.scene import SETTINGS, meanwhile, naming

DAY = timedelta(days=1)


@pytest.fixture
def world(make_world):
    return make_world(allow_last_activity=True, **SETTINGS)


@pytest.fixture
def account(world):
    world.account().set_retention(28, actor="admin", counted_from="last_activity")
    return world.account()


def hidden(world, kind="chat"):
    return {row["id"] for row in world.rows("ledger").values() if row.get("kind") == kind and "state" in row}


def listed(account):
    ids = [chat.id for chat in account.chats()]
    assert ids == [chat.id for chat in account.chats("u1")]
    return set(ids)


def chat_with_message(account, chat_id, **more):
    chat = account.create_chat("u1", chat_id=chat_id, **more)
    chat.append("user", "first", "m1")
    return chat


WRITES = {
    "append": lambda world, chat: chat.append("user", "more"),
    "edit": lambda world, chat: chat.edit_message("m1", "other"),
    "delete a message": lambda world, chat: chat.delete_message("m1"),
    "save state": lambda world, chat: State(world.stores, "acme", chat.id, "test").put("n", [], b"1"),
    "rename": lambda world, chat: chat.rename("New"),
    "set metadata": lambda world, chat: chat.set_metadata({"a": 1}),
    "attach": lambda world, chat: chat.attach("a", b"1"),
    "upload": lambda world, chat: chat.upload("a", max_bytes=1),
    "scratch": lambda world, chat: chat.write_scratch("a", b"1"),
    "note": lambda world, chat: activity.note(
        world.stores, *visibility.reread_dates(world.stores, chat._row)
    ),
}


@pytest.mark.parametrize("write", WRITES)
def test_a_write_starts_the_period_again_and_reading_does_not(world, account, write):
    busy, read = chat_with_message(account, "busy"), chat_with_message(account, "read")
    world.advance(days=20)
    WRITES[write](world, account.chat("busy"))
    read.messages(), read.files(), read.export(), account.open_chat("read", user="u1")
    assert account.chat("busy").expires_at == world.now + 28 * DAY
    world.advance(days=8)
    assert listed(account) == {"busy"}
    world.sweep()
    assert hidden(world) == {"read"}
    world.advance(days=20, seconds=-1)
    world.sweep()
    assert (hidden(world), listed(account)) == ({"read"}, {"busy"})
    world.advance(seconds=1)
    with pytest.raises(Gone):
        WRITES[write](world, busy)
    world.settle()
    assert world.content() == {}


def test_noting_a_write_costs_one_update_and_one_more_read(world, account):
    chat = chat_with_message(account, "c1")
    with world.hook("*", lambda _: None) as hook:
        chat.rename("New")
    # Two reads of the chat, which take two calls each, and two writes.
    assert hook.calls == 6


def test_an_old_handle_can_write_to_a_chat_that_others_kept_alive(world, account):
    old = chat_with_message(account, "c1")
    world.advance(days=20)
    account.chat("c1").append("user", "second")
    world.advance(days=20)
    old.append("user", "third")
    assert [one.content for one in old.messages()] == ["first", "second", "third"]


def test_every_listing_pages_through_busy_old_chats_in_order(world, account):
    folder = account.create_folder("f", "f1")
    for number in range(4):
        chat_with_message(account, f"old{number}", folder_id=folder.id)
        world.advance(seconds=1)
    world.advance(days=20)
    for chat_id in ("old0", "old2", "old3"):
        account.chat(chat_id).append("user", "more")
    account.create_chat("u1", chat_id="new", folder_id=folder.id)
    world.advance(days=8, seconds=-2)
    world.sweep()
    for selection in ({}, {"user": "u1"}, {"folder_id": "f1"}):
        ids, cursor = [], None
        while page := account.chats(**selection, limit=1, cursor=cursor):
            ids, cursor = [*ids, page[0].id], page.cursor
            if cursor is None:
                break
        assert ids == ["new", "old3", "old2", "old0"]


def test_busy_old_chats_and_temporary_chats_do_not_make_sweeps_dearer(make_world):
    def cost(chats):
        world = make_world(allow_last_activity=True)
        account = world.account()
        account.set_retention(28, actor="admin", counted_from="last_activity")
        busy = [account.create_chat("u1") for _ in range(chats)]
        world.advance(days=20)
        for chat in busy:
            chat.append("user", "more")
            account.create_chat("u1", expires_in=20 * DAY)
        world.advance(days=9)
        world.sweep()
        account.create_chat("u1", chat_id="due", expires_in=DAY)
        world.advance(days=1)
        sent = []
        with ExitStack() as stack:
            for operation in ("Query", "BatchGetItem", "UpdateItem", "TransactWriteItems"):
                stack.enter_context(world.hook(operation, sent.append))
            world.sweep()
        assert hidden(world) == {"due"}
        return len(sent), repr(sent).count("CHAT#")

    assert cost(1) == cost(30)


def test_a_write_that_lands_before_the_sweeps_hiding_keeps_the_chat(world, account):
    chat = chat_with_message(account, "c1")
    world.advance(days=28, seconds=-1)
    write = chat._row.model_validate(world.rows()[keys.chat("acme", "c1")]).writing(world.stores)
    world.advance(seconds=2)
    with meanwhile(
        world, "TransactWriteItems", lambda: world.stores.db.commit(write), when=naming("hidden_at")
    ):
        world.sweep()
    world.sweep()
    assert (hidden(world), listed(account)) == (set(), {"c1"})


@pytest.mark.parametrize("witness", ["read", "listing", "sweep"])
def test_a_stalled_write_does_not_bring_back_a_chat_that_was_seen_gone(world, account, witness):
    chat = chat_with_message(account, "c1")
    world.advance(days=28, seconds=-1)

    def see_it_gone():
        world.advance(seconds=2)
        if witness == "read":
            with pytest.raises(Gone):
                account.chat("c1")
        elif witness == "listing":
            assert account.chats() == []
        else:
            world.sweep()

    with meanwhile(world, "TransactWriteItems", see_it_gone), pytest.raises(Gone):
        chat.append("user", "late")
    assert listed(account) == set()


def test_a_reader_who_loses_to_a_write_gets_the_chat(world, account):
    chat_with_message(account, "c1")
    world.advance(days=28, seconds=-1)
    write = account.chat("c1")._row.writing(world.stores)
    world.advance(seconds=2)
    with meanwhile(world, "UpdateItem", lambda: world.stores.db.commit(write)):
        assert account.chat("c1").expires_at > world.now + 27 * DAY


def test_a_switch_to_last_activity_brings_no_chat_back_and_keeps_the_busy(world):
    account = world.account()
    expired = chat_with_message(account, "expired")
    world.advance(days=1)
    busy = chat_with_message(account, "busy")
    world.advance(days=26)
    expired.append("user", "more"), busy.append("user", "more")
    world.advance(days=1)
    assert account.counted_from == "creation"
    assert account.set_retention(28, actor="admin", counted_from="last_activity") == 0
    account.set_retention(60, actor="admin")
    assert account.counted_from == "last_activity"
    world.advance(days=40)
    assert listed(account) == {"busy"}
    world.sweep()
    assert hidden(world) == {"expired"}


@pytest.mark.parametrize("swept", [False, True])
def test_a_switch_to_creation_is_counted_guarded_and_final(world, account, swept):
    chats = [chat_with_message(account, chat_id) for chat_id in ("busy1", "busy2", "idle")]
    world.advance(days=20)
    chats[0].append("user", "more"), chats[1].append("user", "more")
    account.create_chat("u1", chat_id="young")
    account.create_chat("u1", chat_id="ended", expires_in=DAY)
    world.advance(days=10)
    if swept:
        world.sweep()
    switch = {"actor": "admin", "counted_from": "creation"}
    assert account.set_retention(28, **switch, dry_run=True) == 2
    assert account.set_retention(60, **switch, dry_run=True) == 0
    for wrong in ({"expect_expiring": 1}, {"expect_counted_from": "creation"}):
        with pytest.raises(Conflict, match="nothing was changed"):
            account.set_retention(28, **switch, **wrong)
    assert listed(account) == {"busy1", "busy2", "young"}
    assert account.set_retention(28, **switch, expect_expiring=2, expect_counted_from="last_activity") == 2
    account.set_retention(60, actor="admin", counted_from="last_activity")
    assert listed(account) == {"young"}
    world.sweep()
    assert hidden(world) == {"busy1", "busy2", "idle", "ended"}


def test_a_longer_period_from_creation_brings_no_idle_chat_back_and_ends_the_busy_in_time(world, account):
    busy, _ = chat_with_message(account, "busy"), chat_with_message(account, "idle")
    world.advance(days=20)
    busy.append("user", "more")
    world.advance(days=9)
    account.set_retention(60, actor="admin", counted_from="creation")
    world.sweep()
    world.advance(days=30)
    world.sweep()
    assert (hidden(world), listed(account)) == ({"idle"}, {"busy"})
    world.advance(days=1)
    world.sweep()
    assert hidden(world) == {"idle", "busy"}


def test_a_shorter_period_counts_only_the_idle_and_errs_on_the_high_side(world, account):
    chats = [chat_with_message(account, f"c{number}") for number in range(4)]
    world.advance(days=15)
    for chat in chats[1:]:
        chat.append("user", "more")
    assert account.set_retention(14, actor="admin", dry_run=True) == 1
    with mock.patch.object(counting, "MOST_READ", 2):
        assert account.set_retention(14, actor="admin", dry_run=True) == 3


def test_a_temporary_chat_is_counted_once_and_only_while_it_lives(world):
    for chat_id, days in (("ended", 15), ("lives", 21)):
        world.account().create_chat("u1", chat_id=chat_id, expires_in=days * DAY)
    world.advance(days=20)
    assert world.account().set_retention(14, actor="admin", dry_run=True) == 1


def test_the_accounts_own_copies_count_from_their_tracking(world, account):
    account.track(connection="openai", remote_id="resp_1")
    world.advance(days=28, seconds=-1)
    world.sweep()
    assert not hidden(world, "copy")
    world.advance(seconds=1)
    world.sweep()
    assert len(hidden(world, "copy")) == 1


def test_a_chat_that_a_restore_lost_counts_from_its_last_copy(world, account):
    account.create_chat("u1", chat_id="c1")
    for remote_id in ("resp_1", "resp_2"):
        account.track(connection="openai", remote_id=remote_id, chat_id="c1")
        world.advance(days=15)
    key = {name: {"S": part} for name, part in keys.chat("acme", "c1")._asdict().items()}
    world.dynamodb.delete_item(TableName="chats", Key=key)
    world.sweep()
    assert hidden(world) == set()
    world.advance(days=13)
    world.sweep()
    assert hidden(world) == {"c1"}


@pytest.mark.parametrize("first", ["read", "sweep"])
def test_a_chat_of_the_first_release_counts_from_its_last_message(world, account, first):
    chat = chat_with_message(account, "c1")
    world.advance(days=10)
    chat.append("user", "second")
    as_stored_then = {"version": 1, "messages": 2} | dict.fromkeys(
        ("message_count", "active_at", "written_at")
    )
    world.stores.db.commit(world.stores.chats.update(keys.chat("acme", "c1"), as_stored_then))
    world.advance(days=27)
    if first == "sweep":
        world.sweep()
    assert account.chat("c1").expires_at == world.now + DAY
    world.advance(days=1)
    world.sweep()
    assert hidden(world) == {"c1"}


def redeployed(world, **changes):
    return Deployment(Stores(world.config.model_copy(update=changes), world.stores.clients, threads=1))


def test_without_the_setting_no_account_can_switch_and_one_that_has_keeps_its_rule(world, account):
    deployment = redeployed(world, allow_last_activity=False)
    for dry_run in (True, False):
        with pytest.raises(InvalidInput, match="does not allow counting from last activity"):
            deployment.account("other").set_retention(
                28, actor="admin", counted_from="last_activity", dry_run=dry_run
            )
    own = deployment.account("acme")
    own.set_retention(60, actor="admin", counted_from="last_activity")
    assert (own.retention_days, own.counted_from) == (60, "last_activity")
    own.set_retention(60, actor="admin", counted_from="creation")
    with pytest.raises(InvalidInput, match="does not allow"):
        own.set_retention(60, actor="admin", counted_from="last_activity")


@pytest.mark.parametrize("field", ["counted_from", "expect_counted_from"])
@pytest.mark.parametrize("wrong", ["activity", "", 1, ["creation"]])
def test_an_unknown_rule_is_refused(world, field, wrong):
    with pytest.raises(InvalidInput, match=f"{field} must be one of creation, last_activity"):
        world.account().set_retention(28, actor="admin", **{field: wrong})


def test_asyncio_has_the_same(world):
    async def run():
        account = aio.Account(world.account())
        await account.set_retention(14, actor="admin", counted_from="last_activity")
        chat = await account.create_chat("u1", expires_in=DAY)
        return await account.counted_from, chat.expires_at

    assert asyncio.run(run()) == ("last_activity", world.now + DAY)
