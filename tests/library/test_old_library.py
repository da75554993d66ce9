"""A backend that connected before the upgrade, and still runs the library of format version 1.

It may go on with chats that only it has written. For any other chat it gets an error. Once an account is
migrated, it also gets an error for creating anything there.
"""

import importlib
import json

import pytest
from pydantic import ValidationError

from chatpurge import Gone
from chatpurge.core import clock, keys
from chatpurge.core.clock import Deadline
from chatpurge.core.config import parameter_name
from chatpurge.ledger import open_markers, user_entries
from chatpurge.purge.repair import entries_backfill
from chatpurge.store import backdating
from chatpurge.store.state import State
from tests.library import released_library
from tests.races.scene import meanwhile

LONG = "A long answer, which compresses well. " * 200
STOPPED = pytest.raises(ValidationError, match="upgrade chatpurge")


@pytest.fixture(scope="session")
def old(tmp_path_factory):
    return released_library.load("c48d418", tmp_path_factory.mktemp("released"))


def publish(world, **changes):
    value = json.dumps(world.config.model_dump() | changes)
    name = parameter_name(world.config.name)
    world.admin.client("ssm").put_parameter(Name=name, Value=value, Type="String", Overwrite=True)


@pytest.fixture
def old_account(world, old):
    publish(world, version=1, open_markers=True, revisions=True, providers={"openai": "openai"})
    account = old.connect(session=world.session).account("acme")
    publish(world)
    return account


@pytest.fixture
def old_chat(old_account):
    chat = old_account.create_chat("u1", "Title", "c1")
    chat.append("user", LONG, "m1")
    return chat


def old_state(old, chat):
    state = importlib.import_module(f"{old.__name__}.store.state").State(
        chat._stores, "acme", chat.id, "test"
    )
    state.open()
    return state


def said(chat):
    return [message.content for message in chat.messages()]


def test_it_cannot_connect_again(world, old, old_account):
    with pytest.raises(old.ChatpurgeError, match="upgrade chatpurge"):
        old.connect(session=world.session)


UPGRADING_WRITES = {
    "append": lambda world, chat: chat.append("assistant", LONG),
    "edit": lambda world, chat: chat.edit_message("m1", LONG + "!"),
    "delete a message": lambda world, chat: chat.delete_message("m1"),
    "rename": lambda world, chat: chat.rename("New"),
    "save state": lambda world, chat: State(world.stores, "acme", "c1", "test").put("n", [], LONG.encode()),
}


@pytest.mark.parametrize("write", UPGRADING_WRITES)
def test_it_gets_errors_and_changes_nothing_once_this_release_has_written(
    world, old_account, old_chat, write
):
    file = old_chat.attach("a", b"1")
    chat = world.account().chat("c1")
    assert said(chat) == [LONG]
    UPGRADING_WRITES[write](world, chat)
    before = world.content()
    for call in (
        *(old_chat.messages, old_chat.export, old_chat.files, old_chat.scratch_access, file.read),
        old_account.chats,
        lambda: old_account.open_chat("c1", user="u1"),
        lambda: old_chat.append("user", "more"),
        lambda: old_chat.append("user", "." * 100_000),
        lambda: old_chat.truncate("m1"),
        lambda: old_chat.rename("Other"),
        lambda: old_chat.attach("b", b"2"),
        lambda: old_chat.upload("b", max_bytes=1),
        lambda: old_chat.write_scratch("b", b"2"),
    ):
        with STOPPED:
            call()
    assert world.content() == before
    chat.append("user", "last")
    assert world.rows()[keys.chat("acme", "c1")]["message_count"] == 2 + (write == "append")


def test_it_cannot_open_or_replace_a_new_chat(world, old_account):
    old_account.create_folder("so that the account is from before the upgrade")
    world.account().create_chat("u1", chat_id="new")
    before = world.content()
    for call in (old_account.chat, lambda chat_id: old_account.create_chat("u2", chat_id=chat_id)):
        with STOPPED:
            call("new")
    assert world.content() == before


def test_its_stalled_append_overwrites_nothing(world, old_chat):
    chat = world.account().chat("c1")
    with meanwhile(world, "TransactWriteItems", lambda: chat.append("assistant", "new")), STOPPED:
        old_chat.append("user", "old")
    assert said(chat) == [LONG, "new"]


def test_its_append_just_before_the_upgrade_of_a_chat_is_kept(world, old_chat):
    chat = world.account().chat("c1")
    with meanwhile(world, "TransactWriteItems", lambda: old_chat.append("user", "old")):
        State(world.stores, "acme", "c1", "test").put("n", [], b"1")
    chat.append("assistant", "new")
    assert said(chat) == [LONG, "old", "new"]


def test_its_running_agent_never_reads_compressed_state_and_loses_nothing(world, old, old_chat):
    theirs, ours = old_state(old, old_chat), State(world.stores, "acme", "c1", "test")
    ours.put("n", ["1"], LONG.encode())
    with STOPPED:
        theirs.values([*theirs.entries()])
    with STOPPED:
        theirs.put("n", ["1"], b"over it")
    world.advance(seconds=7)
    theirs.put("n", ["2"], b"its own", usually_new=True)
    assert ours.values([*ours.entries()]) == [b"its own", LONG.encode()]
    assert world.account().chat("c1").active_at == world.now


def test_its_copies_are_still_tracked_and_its_deletions_still_erase_everything(world, old_account, old_chat):
    chat = world.account().chat("c1")
    chat.append("assistant", LONG)
    old_account.track(connection="openai", remote_id="resp_1", chat_id="c1")
    assert [row["remote_id"] for row in world.rows("ledger").values() if "remote_id" in row] == ["resp_1"]
    old_chat.delete()
    with pytest.raises(Gone):
        chat.messages()
    world.settle()
    assert world.content() == {}


def migrate(world):
    for _ in range(2):
        entries_backfill.advance(world.stores, Deadline(60))
        world.advance(days=1)
    assert user_entries.are_complete(world.stores, "acme")
    assert world.api("GET", "/v1/status")["migration"] is None


def purge_everything_of_u1(world):
    world.api(
        "POST", "/v1/purges", account_id="acme", ticket="T", user_id="u1", with_files=True, request_id="r"
    )
    world.run_for(hours=3)
    assert world.receipt(request_id="r")["state"] == "confirmed"
    assert [key for key in world.content() if key != keys.folder("acme", "f1")] == []


CREATIONS = {
    "chat": lambda account: account.create_chat("u1"),
    "file": lambda account: account.folder("f1").attach("a", b"a", user="u1"),
}


@pytest.fixture(params=CREATIONS)
def create(request, old_account):
    old_account.create_folder("work", "f1")
    return lambda: CREATIONS[request.param](old_account)


@pytest.mark.parametrize("migrated", [False, True])
def test_a_users_purge_finds_what_it_creates_while_backends_are_restarted(world, create, migrated):
    entries_backfill.advance(world.stores, Deadline(60))
    create()
    assert "Migration: " in world.cli("status").out
    if migrated:
        migrate(world)
    purge_everything_of_u1(world)


@pytest.mark.parametrize("with_markers", [False, True])
def test_its_creation_fails_after_the_migration_however_long_it_has_stalled(world, old, create, with_markers):
    def mark(slots):
        for slot in slots if with_markers else ():
            world.stores.db.commit(open_markers.put(world.stores, keys.open_marker("acme", None, slot)))

    mark(range(32))
    ours = {open_markers.any_slot() for _ in range(500)}
    before = world.content()
    with (
        meanwhile(world, "TransactWriteItems", lambda: migrate(world), lambda: mark(ours)),
        pytest.raises(old.ChatpurgeError),
    ):
        create()
    assert world.content() == before


def test_it_still_tracks_and_deletes_after_the_migration(world, old_account, old_chat):
    migrate(world)
    old_account.track(connection="openai", remote_id="resp_1", chat_id="c1")
    assert [row["remote_id"] for row in world.rows("ledger").values() if "remote_id" in row] == ["resp_1"]
    old_chat.delete()
    world.settle()
    assert world.content() == {}


@pytest.mark.parametrize("steps", range(1, 8))
def test_a_change_of_period_lets_it_create_again_and_nothing_is_missed(world, old_account, create, steps):
    entries_backfill.advance(world.stores, Deadline(60))
    world.advance(hours=1)
    for _ in range(steps):
        entries_backfill.advance(world.stores, Deadline(0))
    old_account.set_retention(60, actor="admin")
    create()
    entries_backfill.advance(world.stores, Deadline(60))
    purge_everything_of_u1(world)


def test_backdating_leaves_its_chat_readable(world, old_chat):
    for number in range(3):
        old_chat.append("user", number)
    backdating.backdate(world.stores, "acme", "c1", clock.now() - clock.DAY)
    assert said(old_chat) == [LONG, 0, 1, 2]
