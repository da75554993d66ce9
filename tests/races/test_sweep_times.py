"""A sweep looks only at the accounts that are due, and nothing that expires slips past it for long."""

from datetime import timedelta

import pytest

from chatpurge.aws.dynamo import marshal
from chatpurge.core import keys
from chatpurge.ledger import accounts, sweep_times
from chatpurge.sources.builtin import expiry


@pytest.fixture
def only_what_is_due(monkeypatch):
    """As in a deployment with too many accounts for any to be looked at early."""
    monkeypatch.setattr(expiry, "ACCOUNTS_AT_LEAST", 0)


@pytest.fixture
def indexes(world):
    if world.on_moto:
        pytest.skip("moto's indexes cannot lag")
    return world.memory.dynamodb


def hidden(world):
    return {row["id"] for row in world.rows("ledger").values() if row.get("kind") == "chat"}


def sweep_after(world, **duration):
    world.advance(**duration)
    assert not world.sweep()["SweepErrors"]
    return hidden(world)


def import_chat(world, account, chat_id, **age):
    account.create_chat(user="u1", chat_id=chat_id, created_at=world.now - timedelta(**age))


def calls_of_a_sweep(world):
    with world.hook("*", lambda params: None) as hook:
        world.sweep()
    return hook.calls


def test_a_sweep_with_nothing_due_makes_as_many_calls_for_many_accounts_as_for_few(world):
    calls = []
    for numbers in (range(15), range(15, 90)):
        for number in numbers:
            world.account(f"a{number}").create_chat(user="u1")
        world.sweep()
        world.advance(minutes=15)
        calls.append(calls_of_a_sweep(world))
    assert calls[0] == calls[1] < 70


def test_an_account_is_due_when_its_oldest_chat_or_copy_expires(world, account, only_what_is_due):
    account.create_chat(user="u1", chat_id="c1")
    world.advance(hours=2)
    account.track(connection="openai", remote_id="r1")
    assert sweep_after(world, days=27, hours=21) == set()
    assert sweep_after(world, minutes=59) == set()
    assert sweep_after(world, minutes=1) == {"c1"}
    world.sweep()
    world.advance(hours=2)
    assert world.sweep()["Hidden"] == 1


def test_an_account_stays_due_until_its_expired_chats_are_hidden(world, account, only_what_is_due):
    account.create_chat(user="u1", chat_id="c1")
    world.advance(days=28)
    with world.hook("TransactWriteItems", lambda _: {"Error": {"Code": "AccessDeniedException"}}):
        assert world.sweep()["SweepErrors"] == 1
    assert sweep_after(world, seconds=1) == {"c1"}


def test_a_period_that_is_shortened_while_the_sweep_looks_is_not_put_off(world, account, only_what_is_due):
    import_chat(world, account, "c1", days=20)

    def is_putting_off(params):
        return params["Key"]["sk"] == {"S": "POLICY"}

    with world.hook(
        "UpdateItem", lambda _: account.set_retention(14, actor="a"), when=is_putting_off
    ) as hook:
        world.sweep()
    assert hook.calls == 1
    assert sweep_after(world, minutes=15) == {"c1"}


def test_a_period_that_the_first_release_shortens_is_seen_by_the_next_sweep(world, account, only_what_is_due):
    import_chat(world, account, "c1", days=20)
    world.sweep()
    row = {"version": 1, "account": "acme", "days": 14, "revision": 2, "lane": "accounts", "due_at": 0}
    world.dynamodb.put_item(TableName="ledger", Item=marshal(row | keys.account("acme")._asdict()))
    assert sweep_after(world, minutes=15) == {"c1"}


def test_an_import_that_the_index_does_not_show_yet_is_swept_on_time(
    world, account, indexes, only_what_is_due
):
    import_chat(world, account, "first", days=27, hours=20)
    indexes.lag()
    import_chat(world, account, "late", days=27, hours=23)
    world.sweep()
    indexes.catch_up()
    assert sweep_after(world, hours=1) == {"late"}


def test_an_import_brings_forward_an_account_that_was_put_off(world, account, only_what_is_due):
    world.sweep()
    import_chat(world, account, "c1", days=27, hours=23)
    assert sweep_after(world, hours=1) == {"c1"}


def test_a_bulk_import_writes_the_accounts_row_once(world, account):
    for number in range(5):
        import_chat(world, account, f"c{number}", days=27, hours=23)
    assert accounts.read(world.stores, "acme").revision == 2


def test_an_import_that_leaves_no_trace_is_swept_within_a_day(world, account, monkeypatch, only_what_is_due):
    monkeypatch.setattr(sweep_times, "expect_import", lambda *_: None)
    world.sweep()
    import_chat(world, account, "c1", days=27, hours=23)
    assert sweep_after(world, hours=23) == set()
    assert sweep_after(world, hours=1) == {"c1"}


@pytest.mark.parametrize("limit", [1, 2, 5, 100])
def test_a_listing_misses_no_account_that_moves_in_the_due_index_meanwhile(world, limit):
    names = [f"a{number}" for number in range(8)]
    for name in names[:5]:
        world.deployment.create_account(name)
    world.sweep()
    for name in names[5:]:
        world.deployment.create_account(name)
    listed, cursor = accounts.list_page(world.stores, None, limit)
    while cursor:
        world.account("a4").set_retention(14 if len(listed) % 2 else 60, actor="a")
        sweep_after(world, minutes=15)
        more, cursor = accounts.list_page(world.stores, cursor, limit)
        listed += more
    assert set(listed) == set(names)
    assert sorted(policy.account for policy in accounts.every(world.stores)) == names
