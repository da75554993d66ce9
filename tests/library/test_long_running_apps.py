"""An app's process can outlive a chat's purge record, and its worker threads can outlive its main thread."""

import subprocess
import sys
import threading

import pytest

from chatpurge import Gone
from chatpurge.aws import parallel
from chatpurge.store.state import State
from tests.world import World

CALLS = {
    "append": lambda chat, state: chat.append("user", "from the old handle"),
    "messages": lambda chat, state: chat.messages(),
    "export": lambda chat, state: chat.export(),
    "files": lambda chat, state: chat.files(),
    "rename": lambda chat, state: chat.rename("Old"),
    "edit": lambda chat, state: chat.edit_message("m1", "from the old handle"),
    "attach": lambda chat, state: chat.attach("b", b"2"),
    "save state": lambda chat, state: state.put("n", [], b"1"),
}


def test_a_deleted_chats_handle_never_reaches_a_later_chat_with_its_id():
    with World(receipt_days=1, audit_days=1, backup_days=0, default_retention_days=60) as world:
        account = world.account()
        old = account.create_chat("u1", chat_id="c1")
        state = State(world.stores, "acme", "c1", "test", old._row)
        old.delete()
        world.settle()
        world.advance(days=45)
        world.lapse()
        later = account.create_chat("u2", chat_id="c1")
        later.append("user", "another user's", "m1")
        before = world.content()
        reached = []
        for name, call in CALLS.items():
            try:
                call(old, state)
                reached.append(name)
            except Gone:
                pass
        assert reached == []
        old.delete()
        assert world.content() == before


def test_a_deleted_folders_handle_never_reaches_a_later_folder_with_its_id(world):
    account = world.account()
    old = account.create_folder("Old", "f1")
    old.delete()
    world.settle()
    world.advance(days=500)
    world.lapse()
    account.create_folder("Later", "f1").attach("a", b"1")
    chat = account.create_chat("u1")
    before = world.content()
    for call in (
        old.files,
        lambda: old.rename("Other"),
        lambda: old.attach("b", b"2"),
        lambda: chat.export(to_folder=old),
    ):
        with pytest.raises(Gone):
            call()
    old.delete()
    assert world.content() == before


AFTER_THE_MAIN_THREAD = """
import threading
from chatpurge.aws.parallel import each, together

def work():
    threading.main_thread().join()
    print(each(abs, [-1, -2], 4), together(lambda: 3, lambda: 4, threads=4))

threading.Thread(target=work).start()
"""


def test_parallel_calls_work_after_the_main_thread_has_ended():
    ran = subprocess.run(
        [sys.executable, "-c", AFTER_THE_MAIN_THREAD], capture_output=True, text=True, check=True
    )
    assert (ran.stdout, ran.stderr) == ("[1, 2] [3, 4]\n", "")


@pytest.mark.parametrize("allowed", [0, 1])
def test_each_call_runs_once_when_the_system_refuses_more_threads(monkeypatch, allowed):
    start, room, ran, last_has_run = threading.Thread.start, iter(range(allowed)), [], threading.Event()

    def limited(thread):
        if next(room, None) is None:
            raise RuntimeError("can't start new thread")
        start(thread)

    def call(number):
        if number == 0 and allowed:
            last_has_run.wait(30)
        ran.append(number)
        if number == 3:
            last_has_run.set()
        return -number

    monkeypatch.setattr(threading.Thread, "start", limited)
    assert parallel.each(call, range(4), 4) == [0, -1, -2, -3]
    assert sorted(ran) == [0, 1, 2, 3]
