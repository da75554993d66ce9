"""What makes a turn cheap: compression, reads side by side, and an index that moves seldom."""

import random
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from chatpurge import Gone
from chatpurge.aws.parallel import together
from chatpurge.core import keys
from chatpurge.store import messages, visibility
from chatpurge.store.compression import MOST_BYTES, DamagedRow
from chatpurge.store.state import State
from tests.library.test_activity import paged
from tests.races.scene import meanwhile, naming

LONG = "長い答え, which compresses well. " * 300
FIRST = keys.message("acme", "c", 0)


@pytest.fixture
def chat(world):
    return world.account().create_chat("u1", chat_id="c")


def said(chat, **options):
    return [message.content for message in chat.messages(**options)]


def test_long_content_is_compressed_and_short_content_is_not(world, chat):
    message = chat.append("user", LONG)
    row = world.rows()[FIRST]
    assert (zlib.decompress(bytes(row["content"])).decode(), row["units"]) == (f'"{LONG}"', 1)
    assert said(chat) == [LONG]
    chat.edit_message(message.id, "short")
    assert (world.rows()[FIRST]["content"], said(chat)) == ('"short"', ["short"])


@pytest.mark.parametrize("value", [b"", b"a" * MOST_BYTES, random.Random(1).randbytes(5000)], ids=len)
def test_state_is_read_back_and_is_never_stored_larger(world, chat, value):
    state = State(world.stores, "acme", "c", "test")
    state.put("n", [], value)
    [entry] = state.entries()
    assert state.values([entry]) == [value]
    assert len(bytes(entry.row["content"])) <= min(len(value), 5000)


@pytest.mark.parametrize(
    "damage",
    [
        {"content": zlib.compress(b"0" * 50_000_000), "size": 50_000_000},
        {"content": zlib.compress(b'"abc"'), "size": 4},
        {"content": zlib.compress(b'"abc"')[:-2], "size": 5},
        {"content": b"not zlib"},
        {"content": '"text"'},
    ],
)
def test_a_damaged_row_is_an_error(world, chat, damage):
    chat.append("user", LONG)
    world.stores.db.commit(world.stores.chats.update(FIRST, damage))
    with pytest.raises(DamagedRow):
        chat.messages()


def test_handles_with_old_counts_lose_no_message(world, chat):
    other = world.account().chat("c")
    for number in range(6):
        (chat if number % 3 else other).append("user", number)
    assert said(chat) == [*range(6)]


@pytest.fixture
def checks_first(monkeypatch):
    """Of calls that are made side by side, the last is answered first."""

    def backwards(*calls, threads):
        return [call() for call in calls[::-1]][::-1]

    for module in (messages, visibility):
        monkeypatch.setattr(module, "together", backwards)


def test_a_chat_that_is_erased_after_its_tombstone_was_read_is_gone(world, chat, checks_first):
    with (
        meanwhile(world, "BatchGetItem", chat.delete, world.settle, when=naming("CHAT#")),
        pytest.raises(Gone, match="is gone"),
    ):
        world.account().chat("c")


@pytest.mark.parametrize("options", [{}, {"last": 2}, {"first": 2}])
def test_a_chat_that_loses_a_row_after_its_check_is_not_returned_in_part(world, chat, checks_first, options):
    for number in range(3):
        chat.append("user", number)

    def erase_one():
        world.stores.db.commit(world.stores.chats.delete(keys.message("acme", "c", 1)))

    with meanwhile(world, "Query", chat.delete, erase_one), pytest.raises(Gone):
        chat.messages(**options)


def test_a_read_that_stalls_after_its_check_is_checked_again(world, chat, checks_first):
    chat.append("user", "hi")
    with meanwhile(world, "Query", chat.delete, lambda: world.advance(seconds=2)), pytest.raises(Gone):
        chat.messages()


def test_calls_are_made_in_turn_once_python_starts_no_more_threads(monkeypatch):
    def refuse(*_):
        raise RuntimeError("cannot schedule new futures after interpreter shutdown")

    monkeypatch.setattr(ThreadPoolExecutor, "submit", refuse)
    assert together(lambda: 1, lambda: 2, threads=2) == [1, 2]


def test_a_busy_chat_changes_its_row_once_in_five_minutes(world, chat):
    rows = set()
    for _ in range(60):
        world.advance(seconds=10)
        chat.append("user", "hi")
        rows.add(repr(world.rows()[keys.chat("acme", "c")]))
        assert world.account().chat("c").active_at == world.now
    # The first turn's two messages, and two steps.
    assert len(rows) == 4


@pytest.mark.parametrize("limit", [1, 2, 5])
@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_activity_is_exact_within_and_across_steps(world, seed, limit):
    account, rng, written = world.account(), random.Random(seed), {}
    for _ in range(70):
        world.advance(seconds=rng.choice([0, 1, 30, 100]))
        chat = account.open_chat(f"c{rng.randrange(14)}", user="u1")
        if chat.id in written:
            chat.append("user", "hi")
        written[chat.id] = world.now
    expected = sorted(written, key=lambda one: (written[one], one), reverse=True)
    assert paged(account, user="u1", limit=limit) == expected
