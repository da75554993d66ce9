"""What an operation asks of AWS does not grow with each chat, account or hold. Two sizes are counted."""

from functools import partial

import pytest

from benchmarks.wide.meter import Meter
from chatpurge.core.copies import Attempt
from chatpurge.ledger import accounts, holds, open_purges, owners
from tests.operations.sample import DENIED, QUICK, chats, purge

CONNECTIONS = {
    "openai": {"provider": "openai", "secret": "unused"},
    "search": {"provider": "lambda", "function": "search"},
}


@pytest.fixture
def world(make_world):
    world = make_world(**QUICK, connections=CONNECTIONS)
    if world.memory is None:
        pytest.skip("units are counted by the stores in memory")
    world.pipeline.deleter.delete = world.pipeline.deleter.notify = lambda *_, **__: Attempt("deleted")
    return world


def cost(world, ask):
    """The answer, and what it costs once the deployment's own rows have been made."""
    ask()
    watchers, answer = (world.session.watcher, world.admin.watcher), world.memory.answer
    meter = Meter(world)
    try:
        return ask(), meter.read()
    finally:
        (world.session.watcher, world.admin.watcher), world.memory.answer = watchers, answer


def tracked_chats(world, numbers, account="acme"):
    made = chats(world, *(f"c{number:03d}" for number in numbers), account=account)
    for chat in made:
        world.account(account).track(connection="openai", remote_id=chat.id, model="gpt-5", chat_id=chat.id)
    return made


@pytest.mark.parametrize("attached", [False, True])
def test_showing_an_account_takes_no_call_for_each_living_chat(world, attached):
    accounts.ensure(world.stores, "acme", attached=attached)
    calls = []
    for numbers in (range(5), range(5, 50)):
        tracked_chats(world, numbers)
        shown, used = cost(world, lambda: world.api("GET", "/v1/places", account_id="acme"))
        counts = {one["holder"]: one["count"] for one in shown["places"] if one["count"]}
        assert list(counts.values()) == [numbers.stop] * 2
        calls.append(used["calls"])
    assert calls[0] == calls[1]


def test_showing_a_user_takes_no_call_for_each_erased_chat(world):
    calls, said = [], []
    for numbers in (range(5), range(5, 30)):
        for chat in tracked_chats(world, numbers):
            chat.delete()
        world.run_for(minutes=5)
        shown, used = cost(world, lambda: world.api("GET", "/v1/places", account_id="acme", user_id="u1"))
        said.append([(one["holder"], one["what"]) for one in shown["places"]])
        calls.append(used["calls"])
    assert (calls[0], said[0]) == (calls[1], said[1])
    assert any(one["kept_by"] == "provider" for one in shown["places"])


def test_a_receipt_reads_its_own_copies_and_not_the_rest_of_the_account(world):
    own = tracked_chats(world, range(40))
    purge(world, chat_ids=[chat.id for chat in own], request_id="r")
    world.run_for(minutes=5)
    costs = []
    for numbers in (range(100, 110), range(110, 200)):
        tracked_chats(world, numbers)
        receipt, used = cost(world, lambda: world.receipt(request_id="r"))
        assert {one["remote_id"] for one in receipt["copies"]} >= {chat.id for chat in own}
        costs.append((used["calls"], used["reads"]))
    assert costs[0] == costs[1]
    # The record of each member is read once.
    assert used["reads"] < 2 * len(own)


def test_a_page_of_accounts_does_not_read_the_holds_of_all_others(world, monkeypatch):
    monkeypatch.setattr("chatpurge.operations.looking_up.ACCOUNTS_A_PAGE", 4)
    for name in ("a", "b", "c", "d", "z"):
        world.deployment.create_account(name)
    world.sweep()
    for name in ("a", "a", "c "):
        holds.place(world.stores, name, ticket="L-1", actor="legal")
    costs = []
    for more in (20, 180):
        for _ in range(more):
            holds.place(world.stores, "z", ticket="L-2", actor="legal")
        page, used = cost(world, lambda: world.api("GET", "/v1/accounts"))
        assert {one["account_id"]: one["holds"] for one in page["accounts"]} == {
            "a": 2,
            "b": 0,
            "c": 1,
            "d": 0,
        }
        costs.append((used["calls"], used["reads"]))
    assert costs[0] == costs[1]


def test_the_report_of_a_small_account_does_not_read_the_backlog_of_others(world, monkeypatch):
    def open_work(**account):
        return world.api("GET", "/v1/reports", since=world.now.isoformat(), **account)["open"]

    held, failing, late, done = chats(world, "held", "failing", "late", "done")
    holds.place(world.stores, "acme", chat_id="held", ticket="L-1", actor="legal")
    world.account().track(connection="openai", remote_id="r", chat_id="failing")
    world.pipeline.deleter.delete = lambda *_, **__: Attempt("pending", DENIED["Error"]["Code"])
    for chat in (held, failing, done):
        chat.delete()
    world.run_for(minutes=5)
    late.delete()
    world.advance(days=3)
    waiting = {"hold": 1, "pause": 0, "provider": 1, "error": 0}
    expected = {"purges": 3, "overdue": 2, "waiting": waiting, "complete": True, "holds": 1, "paused": False}
    assert open_work(account_id="acme") == expected

    monkeypatch.setattr(open_purges, "_FIRST_ENTRIES", 2)
    monkeypatch.setattr(open_purges, "_FIRST_RECORDS", 10)
    costs = []
    for numbers in (range(30), range(30, 300)):
        for chat in chats(world, *map(str, numbers), account="busy"):
            chat.delete()
        found, used = cost(world, lambda: open_work(account_id="acme"))
        assert found == expected
        assert open_work(account_id="busy")["purges"] == numbers.stop
        assert open_work() == expected | {"purges": 3 + numbers.stop}
        costs.append((used["calls"], used["reads"]))
    assert costs[0] == costs[1]


def test_a_check_asks_small_accounts_together(world):
    def check():
        pages, cursor = [], None
        while not pages or cursor:
            found, cursor = owners.marked_in_any_account(world.stores, cursor)
            pages.append([(one.account, one.id) for one in found])
        return pages

    expected = [
        (name, chat.id) for name in ("big", "large") for chat in tracked_chats(world, range(11), name)
    ]
    for numbers in (range(4), range(4, 40)):
        for name in map(str, numbers):
            expected += [(name, chat.id) for chat in tracked_chats(world, [1], name)]
        pages, used = cost(world, check)
        assert sorted(one for page in pages for one in page) == sorted(expected)
        # One query for each account, and a second for each of the two large ones.
        assert (len(pages), used["calls"] - numbers.stop) == (3, 7)


def test_signing_a_receipt_reads_each_chat_back_and_asks_nothing_else_of_it(world):
    tracked_chats(world, [999])
    for folder in range(5):
        world.account().create_folder("Folder", f"f{folder}")
    calls = []
    for name, numbers in (("few", range(20)), ("many", range(20, 60))):
        purge(world, chat_ids=[chat.id for chat in tracked_chats(world, numbers)], request_id=name)
        world.run_for(minutes=5)
        ask = partial(world.api, "GET", "/v1/signed-receipts", account_id="acme", request_id=name)
        calls.append(cost(world, ask)[1]["calls"] - len(numbers))
    assert calls[0] == calls[1]


@pytest.mark.parametrize(("text", "an_account"), [("T-1", 3), ("ann@example.com", 2)])
def test_a_search_asks_each_account_a_few_queries_and_no_folder(world, text, an_account):
    for numbers in (range(2), range(2, 20)):
        for number in numbers:
            folder = world.account(f"a{number}").create_folder("Folder")
        folder.attach("a.csv", b"1", user=text)
        found, used = cost(world, lambda: world.api("GET", "/v1/search", text=text))
        assert {hit["account_id"] for hit in found["hits"]} == {"a1", f"a{number}"}
        assert used["operations"]["Query"] == an_account * numbers.stop + 5
