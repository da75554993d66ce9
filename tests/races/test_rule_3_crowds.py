"""Rule 3 with many writers: they all get through, and none leaves anything under a parent that went."""

import pickle

import pytest
from botocore.exceptions import ClientError

from chatpurge import Conflict, Gone
from chatpurge.core import keys
from chatpurge.ledger import open_markers
from tests.races.crowd import Crowd, cancelled
from tests.races.scene import hold, meanwhile, naming, offboard, release, to_first_pass
from tests.world import Crash


def markers(world):
    return {key for key in world.rows("ledger") if key[1].startswith("OPEN#")}


def chat_ids(world):
    return {row["id"] for key, row in world.rows().items() if key[1].startswith(keys.CHAT_ROWS)}


@pytest.fixture
def folder(account):
    return account.create_folder("work", "f1")


def test_64_writers_all_create_their_chats_in_one_folder(world, folder):
    crowd = Crowd(world).run(64, 2, lambda w, n: world.account().create_chat("u", "", f"{w}-{n}", "f1"))
    assert crowd.failures == []
    assert chat_ids(world) == {f"{w}-{n}" for w in range(64) for n in range(2)}
    assert markers(world)
    assert crowd.seconds < 2


@pytest.mark.parametrize("parent", ["account", "folder"])
def test_a_parent_that_goes_amid_a_crowd_leaves_nothing(world, folder, parent):
    def work(writer, number):
        if (writer, number) == (0, 2):
            offboard(world) if parent == "account" else folder.delete()
        elif writer % 2:
            world.account().create_chat("u", folder_id="f1")
        else:
            folder.attach("a", b"a")

    crowd = Crowd(world).run(16, 4, work)
    assert {type(failure) for failure in crowd.failures} == {Gone}
    world.settle()
    assert world.content() == {}
    assert not any(parent in key[1] for key in markers(world))


@pytest.mark.parametrize(("writers", "names"), [(8, 1), (8, 8)])
def test_writers_of_one_scratch_name_make_one_file(world, writers, names):
    chat = world.account().create_chat("u1")
    crowd = Crowd(world).run(writers, 1, lambda w, _: chat.write_scratch(f"{w % names}.py", b"x"))
    assert crowd.failures == []
    assert sorted(file.name for file in chat.files()) == sorted(f"{n}.py" for n in range(names))
    assert len({key for key, _ in world.objects()}) == names


@pytest.fixture
def busy_folder(world, account, monkeypatch):
    """Both it and its account have their markers."""
    monkeypatch.setattr(open_markers, "SLOTS", 1)
    folder = account.create_folder("work", "f1")

    def conflict(params):
        return cancelled(*["TransactionConflict"] * len(params["TransactItems"]))

    with world.hook("TransactWriteItems", conflict, times=1):
        account.create_chat("u1", chat_id="c0", folder_id="f1")
    assert markers(world) == {keys.open_marker("acme", None, 32), keys.open_marker("acme", "f1", 32)}
    return folder


def crash(_):
    raise Crash


@pytest.mark.parametrize("crashes", [False, True])
@pytest.mark.parametrize("until", ["hidden", "listed", "confirmed"])
@pytest.mark.parametrize("parent", ["account", "folder"])
def test_a_writer_that_stalls_with_a_marker_leaves_nothing(
    world, account, busy_folder, parent, until, crashes
):
    going = (lambda: offboard(world)) if parent == "account" else busy_folder.delete
    steps = {"hidden": [], "listed": [world.erase], "confirmed": [world.settle]}[until]
    crashes = crashes and until != "confirmed"
    with (
        meanwhile(world, "TransactWriteItems", going, *steps, when=naming("OPEN#")),
        world.hook("TransactWriteItems", crash, after=True, when=lambda _: crashes),
        pytest.raises(Crash if crashes else Gone),
    ):
        account.create_chat("u1", chat_id="late", folder_id="f1" if parent == "folder" else None)
    assert ("late" in chat_ids(world)) == (until != "confirmed")
    assert account.chats() == []
    world.settle()
    assert world.content() == {}
    assert markers(world) == ({keys.open_marker("acme", None, 32)} if parent == "folder" else set())
    assert world.receipt(**{"folder_id": "f1"} if parent == "folder" else {})["state"] == "confirmed"


def test_a_chat_that_lands_just_before_the_markers_go_is_found_and_its_hold_kept(world, account, busy_folder):
    stalled = []
    with (
        world.hook("TransactWriteItems", lambda params: crash(stalled.append(params))),
        pytest.raises(Crash),
    ):
        account.create_chat("u1", chat_id="late", folder_id="f1")
    hold_id = hold(world, chat_id="late")
    busy_folder.delete()
    world.erase()
    to_first_pass(world)
    with meanwhile(
        world, "DeleteItem", lambda: world.dynamodb.transact_write_items(**stalled[0]), when=naming("OPEN#")
    ):
        world.settle()
    assert (chat_ids(world), world.receipt(folder_id="f1")["state"]) == ({"late"}, "hidden")
    release(world, hold_id)
    world.settle()
    assert world.content() == {}


def test_a_marker_that_lapses_during_a_creation_does_not_fail_it(world, account, busy_folder):
    def lapse():
        for marker in markers(world):
            world.stores.db.commit(world.stores.ledger.delete(keys.Key(*marker)))

    with meanwhile(world, "TransactWriteItems", lapse):
        account.create_chat("u1", chat_id="c1", folder_id="f1")
    assert chat_ids(world) == {"c0", "c1"}


@pytest.mark.parametrize(
    "reason", ["TransactionConflict", "ThrottlingError", "ProvisionedThroughputExceeded"]
)
@pytest.mark.parametrize("write", ["create", "append", "delete"])
def test_a_cancelled_transaction_is_tried_again_and_ends_in_our_own_error(world, account, write, reason):
    chat = account.create_chat("u1")
    call = {"create": lambda: account.create_chat("u1"), "append": lambda: chat.append("user", "hi")}.get(
        write, chat.delete
    )
    before = world.content()
    with (
        world.hook("TransactWriteItems", lambda _: cancelled("None", reason)),
        pytest.raises(Conflict) as caught,
    ):
        call()
    assert isinstance(caught.value, ClientError)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert world.content() == before
    with world.hook("TransactWriteItems", lambda _: cancelled("None", reason), times=7):
        call()
    assert world.content() != before


def test_a_chat_that_is_erased_between_two_reads_is_gone_and_not_unknown(world, account):
    chat = account.create_chat("u1")
    with (
        meanwhile(world, "BatchGetItem", chat.delete, world.settle, when=naming("CHAT#")),
        pytest.raises(Gone, match="is gone"),
    ):
        account.chat(chat.id)
