"""A temporary chat has an end of its own, which nothing extends."""

from datetime import timedelta

import pytest

from chatpurge import Gone, InvalidInput
from chatpurge.core import clock, keys
from chatpurge.purge.triggers import sweep
from chatpurge.sources.builtin import expiry

HOUR = timedelta(hours=1)


def hidden(world):
    return {row["id"] for row in world.rows("ledger").values() if row.get("kind") == "chat"}


def test_it_is_gone_at_its_end_whatever_is_written_and_whatever_the_period(world):
    account = world.account()
    chat = account.create_chat("u1", chat_id="short", expires_in=HOUR)
    account.create_chat("u1", chat_id="plain")
    file = chat.attach("a", b"1")
    account.set_retention(60, actor="admin")
    world.advance(minutes=59)
    chat.append("user", "still here")
    assert account.chat("short").expires_at == chat.expires_at == chat.created_at + HOUR
    assert "Expires=60&" in file.download_url() or "Expires=59&" in file.download_url()
    world.advance(minutes=1)
    for call in (
        *(chat.messages, file.read, lambda: account.chat("short"), lambda: chat.append("user", "late")),
        lambda: account.create_chat("u1", chat_id="short"),
    ):
        with pytest.raises(Gone):
            call()
    assert [one.id for one in account.chats()] == [one.id for one in account.chats("u1")] == ["plain"]


def test_the_next_sweep_hides_it_though_the_account_was_put_off_and_nothing_of_it_stays(world):
    account = world.account()
    account.create_chat("u1", chat_id="plain")
    # More accounts than a sweep searches early, and all of them fall due before this one.
    for number in range(13):
        world.account(f"other{number}").create_chat("u1")
    world.advance(minutes=11)
    world.sweep()
    before = world.content()
    account.create_chat("u1", chat_id="short", expires_in=HOUR).append("user", "secret")
    for _ in range(3):
        world.advance(minutes=15)
        world.sweep()
    assert hidden(world) == set()
    world.advance(minutes=15)
    world.sweep()
    assert hidden(world) == {"short"}
    world.settle()
    assert world.content() == before


def test_the_accounts_period_ends_it_if_that_comes_first(world):
    chat = world.account().create_chat("u1", chat_id="long", expires_in=timedelta(days=40))
    assert chat.expires_at == chat.created_at + timedelta(days=28)
    world.advance(days=28)
    world.sweep()
    assert hidden(world) == {"long"}


def test_workers_share_a_backlog_of_them(make_world, monkeypatch):
    monkeypatch.setattr(expiry, "PAGE", 2)
    world = make_world(lanes=32, purge_write_units=4000)
    for number in range(20):
        world.account().create_chat("u1", chat_id=f"c{number}", expires_in=HOUR)
        world.advance(minutes=1)
    world.advance(minutes=55)
    shares = []

    def delegate(share):
        shares.append(share)
        return sweep.work_on(world.pipeline, share)

    sweep.sweep(world.pipeline, clock.Deadline(60), delegate=delegate)
    assert hidden(world) == {f"c{number}" for number in range(16)}
    assert len({share.cursor for share in shares[:4]}) == 4


def test_a_held_one_leaves_the_sweeps_way(world):
    world.account().create_chat("u1", chat_id="short", expires_in=HOUR)
    world.api("POST", "/v1/holds", account_id="acme", chat_id="short", ticket="T-1")
    world.advance(hours=1)
    world.sweep()
    world.sweep()
    assert [keys.BY_AGE.partition in row for row in world.rows().values()] == [False, False]


@pytest.mark.parametrize("wrong", [3600, "1h", timedelta(0), -HOUR, timedelta(days=3651), timedelta.max])
def test_a_wrong_lifetime_is_refused(world, wrong):
    with pytest.raises(InvalidInput, match="expires_in must be"):
        world.account().create_chat("u1", expires_in=wrong)
    assert not world.rows()


def test_an_imported_one_counts_from_its_creation(world):
    began = clock.to_datetime(clock.now()) - 2 * HOUR
    with pytest.raises(InvalidInput, match="has expired already"):
        world.account().create_chat("u1", created_at=began, expires_in=HOUR)
    assert (
        world.account().create_chat("u1", created_at=began, expires_in=3 * HOUR).expires_at
        == began + 3 * HOUR
    )
