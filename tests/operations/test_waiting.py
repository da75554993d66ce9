"""`--wait` always ends, and not before the work has."""

import itertools
import time
from datetime import timedelta

import pytest

from chatpurge import Gone
from chatpurge.purge.monitoring import work_in_progress
from chatpurge.purge.progress import purge_progress
from tests.operations.sample import (
    QUICK,
    as_json,
    chats,
    deliver,
    event,
    hold,
    s3_refusing,
    stored_chats,
)

WAIT = ("--ticket", "T", "--yes", "--wait", "--json")
COMMANDS = {
    "chats": ("purge", "acme", "--chat", "a", "--chat", "b", *WAIT),
    "files": ("purge", "acme", "--user", "u1", "--with-files", *WAIT),
    "folder": ("purge", "acme", "--folder", "f", *WAIT),
    "offboard": ("offboard", "acme", *WAIT),
}
each_command = pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)


@pytest.fixture
def two_chats(world):
    world.account().create_folder("Folder", folder_id="f")
    for chat_id in "ab":
        world.account().create_chat(user="u1", chat_id=chat_id, folder_id="f").write_scratch("s", b"1")


@each_command
@pytest.mark.parametrize("counted_afresh", [5000, 0], ids=["small", "large"])
def test_it_ends_with_the_final_receipt(world, two_chats, command, counted_afresh, monkeypatch):
    monkeypatch.setattr(purge_progress, "COUNTED_AFRESH", counted_afresh)
    start = world.now
    result = world.cli(*command)
    assert as_json(result)["state"] == "confirmed"
    assert "Confirming" in result.err
    assert (stored_chats(world), world.objects()) == (set(), {})
    assert timedelta(seconds=30) <= world.now - start < timedelta(seconds=60)


@each_command
@pytest.mark.parametrize("obstacle", ["hold", "error"])
def test_it_sees_the_rest_through_when_one_chat_must_wait(world, two_chats, command, obstacle):
    if obstacle == "hold":
        hold(world, chat_id="a")
    with s3_refusing(world, "a" if obstacle == "error" else "none"):
        receipt = as_json(world.cli(*command), code=1)
    assert (receipt["state"], receipt["waiting_on"]) == ("hidden", obstacle)
    assert stored_chats(world) == {"a"}
    assert world.receipt(chat_id="b")["state"] == "confirmed"


@each_command
@pytest.mark.parametrize("obstacle", ["hold", "pause"])
def test_it_ends_when_everything_must_wait(world, two_chats, command, obstacle):
    hold(world) if obstacle == "hold" else world.cli("pause")
    assert as_json(world.cli(*command), code=1)["waiting_on"] == obstacle
    assert stored_chats(world) == {"a", "b"}
    with pytest.raises(Gone):
        world.account().chat("a")


@pytest.mark.parametrize("selector", ["--chat", "--folder", "--file"])
def test_finding_none_of_the_ids_is_a_failure(world, selector):
    chats(world, "a")
    result = world.cli("purge", "acme", selector, "typo", "--ticket", "T", "--yes", "--wait")
    assert result.code == 1
    assert "Nothing found" in result.out


def test_run_waits_until_what_expired_is_confirmed_or_held(world):
    chats(world, "a", "held")
    hold(world, chat_id="held")
    world.advance(days=28)
    chats(world, "new")
    status = as_json(world.cli("run", "--wait", "--json"))
    assert (status["working"], status["waiting"]["hold"]) == (0, 1)
    assert world.receipt(chat_id="a")["state"] == "confirmed"
    assert stored_chats(world) == {"held", "new"}


def test_run_without_wait_only_starts_the_work(world):
    chats(world, "a")
    world.advance(days=28)
    assert as_json(world.cli("run", "--json"))["working"] == 1
    assert world.receipt(chat_id="a")["state"] == "hidden"


def test_run_ends_though_users_keep_deleting(world, monkeypatch):
    monkeypatch.setattr(work_in_progress, "_READ_AT_ONCE", 1)
    chats(world, "first")[0].delete()
    sleep, numbers = time.sleep, itertools.count()

    def delete_another(seconds):
        number = next(numbers)
        assert number < 30
        chats(world, f"later-{number}")[0].delete()
        sleep(seconds)

    with monkeypatch.context() as patch:
        patch.setattr(time, "sleep", delete_another)
        assert as_json(world.cli("run", "--wait", "--json"))["working"] > 0
    assert world.receipt(chat_id="first")["state"] == "confirmed"


@pytest.mark.parametrize(("grace_seconds", "state"), [(20, "confirmed"), (600, "scheduled")])
def test_run_waits_out_only_a_grace_period_that_is_about_to_end(make_world, grace_seconds, state):
    world = make_world(**QUICK, grace_seconds=grace_seconds)
    chats(world, "a")
    deliver(world, event(world))
    assert world.cli("run", "--wait").code == 0
    assert world.receipt()["state"] == state


def test_run_fails_if_work_failed(world):
    chats(world, "a")[0].delete()
    with s3_refusing(world, "a"):
        result = world.cli("run", "--wait")
    assert result.code == 1
    assert "AccessDenied" in result.out


@pytest.mark.parametrize("command", [("run", "--wait"), COMMANDS["chats"]], ids=["run", "purge"])
def test_it_gives_up_if_the_eraser_never_comes(world, monkeypatch, command):
    chats(world, "a")[0].delete()
    monkeypatch.setattr(world, "erase", lambda: None)
    monkeypatch.setattr("chatpurge.cli.waiting._STALLED_SECONDS", 5)
    result = world.cli(*command)
    assert result.code == 1
    assert "nothing has moved" in result.err


def test_a_wait_of_75_minutes_asks_about_once_a_minute_and_reads_no_content(make_world):
    world = make_world()
    chats(world, "a")
    holds_read = lambda call: call.get("ExpressionAttributeValues", {}).get(":v0") == {"S": "HOLDS"}  # noqa: E731
    with (
        world.hook("Query", lambda _: None, when=holds_read) as polls,
        world.hook("Query", lambda _: None, when=lambda call: call["TableName"] == "chats") as content,
    ):
        assert world.cli("purge", "acme", "--chat", "a", *WAIT).code == 0
    assert 75 <= polls.calls < 100
    assert content.calls < 10
