from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chatpurge import Conflict, Deployment, Gone
from chatpurge.aws.stores import Stores
from chatpurge.core import rules
from chatpurge.core.clock import DAY, SECOND
from chatpurge.core.model import AccountPolicy
from tests.library.kit import TICK, audited, everything, go_to, ids, noting, places, record


def aged(world, account, *days):
    return [
        account.create_chat(user="u1", chat_id=f"age{age}", created_at=world.now - timedelta(days=age))
        for age in days
    ]


def test_the_default_period_is_28_days_and_reading_it_creates_nothing(world):
    assert world.account().retention_days == 28
    assert everything(world) == ({}, {}, {})


@pytest.mark.parametrize("days", [14, 28, 60])
def test_a_chat_expires_exactly_one_period_after_it_was_created(world, days):
    account = world.deployment.create_account("acme", retention_days=days)
    chat = account.create_chat(user="u1")
    assert chat.expires_at == world.now + timedelta(days=days)

    go_to(world, chat.expires_at - TICK)
    assert world.sweep()["Hidden"] == 0
    assert ids(account.chats()) == [account.chat(chat.id).id]

    go_to(world, chat.expires_at)
    assert account.chats() == []
    with pytest.raises(Gone, match="expired"):
        account.chat(chat.id)
    assert world.sweep()["Hidden"] == 1


def test_writing_to_a_chat_does_not_extend_it(world):
    chat = world.account().create_chat(user="u1")
    go_to(world, chat.expires_at - TICK)
    chat.append("user", "still here")
    chat.rename("new")
    chat.attach("a.csv", b"1")
    assert world.account().chat(chat.id).expires_at == chat.expires_at
    go_to(world, chat.expires_at)
    with pytest.raises(Gone):
        chat.messages()


def test_each_account_has_its_own_period_for_all_its_users(world):
    short = world.deployment.create_account("short", retention_days=14)
    with noting(world) as kept:
        world.account("long").create_chat(user="u1", chat_id="c1")
    short.create_chat(user="u1", chat_id="c1")
    short.create_chat(user="u2", chat_id="c2")
    world.advance(days=14)
    world.settle()
    assert places(world) == kept


def test_shortening_applies_at_once_and_says_how_many_chats_go(world):
    account = world.deployment.create_account("acme", retention_days=60)
    aged(world, account, 59, 14)
    young = account.create_chat(user="u1", created_at=world.now - timedelta(days=14) + TICK)

    assert account.set_retention(14, actor="admin") == 2

    assert account.retention_days == 14
    assert ids(account.chats()) == [young.id]
    assert account.chat(young.id).expires_at == world.now + TICK
    [entry] = audited(world, action="Retention Changed")
    assert (entry["actor"], entry["details"]) == ("admin", {"from_days": 60, "to_days": 14})


def test_a_dry_run_counts_only_living_chats_and_changes_nothing(world):
    account = world.account()
    _, deleted, _, _ = aged(world, account, 27, 21, 20, 1)
    deleted.delete()
    world.advance(days=1)
    before = everything(world)
    assert account.set_retention(14, actor="admin", dry_run=True) == 1
    assert account.set_retention(60, actor="admin", dry_run=True) == 0
    assert everything(world) == before


def test_lengthening_extends_living_chats(world):
    account = world.account()
    [chat] = aged(world, account, 27)
    assert account.set_retention(60, actor="admin") == 0
    assert account.chat(chat.id).expires_at == chat.created_at + timedelta(days=60)
    go_to(world, chat.created_at + timedelta(days=60) - TICK)
    world.sweep()
    assert ids(account.chats()) == [chat.id]
    assert record(world, chat.id) is None


def test_the_old_period_holds_for_one_minute_after_lengthening(world):
    account = world.account()
    edge = world.now - timedelta(days=28) + timedelta(seconds=60)
    inside = account.create_chat(user="u1", created_at=edge)
    outside = account.create_chat(user="u1", created_at=edge + TICK)
    account.set_retention(60, actor="admin")
    assert account.chat(inside.id).expires_at == inside.expires_at
    world.advance(days=1)
    assert ids(account.chats()) == [outside.id]


def test_setting_the_same_period_again_changes_nothing(world):
    account = world.deployment.create_account("acme")
    before = everything(world)
    assert account.set_retention(28, actor="admin") == 0
    assert everything(world) == before


@pytest.mark.parametrize(
    "first_write",
    [
        lambda account: account.create_chat(user="u1"),
        lambda account: account.create_folder("F"),
        lambda account: account.record_network_access("c1", host="example.com"),
        lambda account: account.set_retention(28, actor="admin"),
    ],
)
def test_a_new_default_affects_new_accounts_only(world, first_write):
    first_write(world.account("old"))
    config = world.config.model_copy(update={"default_retention_days": 14})
    redeployed = Deployment(Stores(config, world.stores.clients, threads=1))
    redeployed.account("new").create_chat(user="u1")
    assert [redeployed.account(name).retention_days for name in ("old", "new")] == [28, 14]
    assert world.account("new").retention_days == 14


def test_the_choices_are_a_setting(make_world):
    account = make_world(retention_choices=(7, 90), default_retention_days=7).account()
    assert account.retention_days == 7
    account.set_retention(90, actor="admin")
    with pytest.raises(ValueError, match="one of 7, 90, not 28"):
        account.set_retention(28, actor="admin")
    assert account.retention_days == 90


def test_an_import_keeps_its_date_and_expires_by_it(world):
    account = world.deployment.create_account("acme", retention_days=60)
    [chat] = aged(world, account, 45)
    assert account.chat(chat.id).expires_at == world.now + timedelta(days=15)


def test_creating_an_account_again_never_changes_its_period(world):
    world.deployment.create_account("acme", retention_days=60)
    assert world.deployment.create_account("acme").retention_days == 60
    assert world.deployment.create_account("acme", retention_days=60).retention_days == 60
    with pytest.raises(Conflict, match="60 days"):
        world.deployment.create_account("acme", retention_days=14)
    assert world.account().retention_days == 60


PERIODS = st.sampled_from([14, 28, 60])
GAPS = st.one_of(st.integers(0, 120 * SECOND), st.integers(0, 70 * DAY))
HISTORIES = st.lists(st.tuples(GAPS, PERIODS), max_size=8)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


@seeded
@given(PERIODS, HISTORIES)
def test_the_cutoff_never_moves_back(days, history):
    policy, now = AccountPolicy(account="acme", days=days), 1000 * DAY
    cutoffs = [rules.cutoff(policy, now)]
    for gap, days in history:
        now += gap
        cutoffs.append(rules.cutoff(policy, now))
        changed = rules.with_period(policy, days, now)
        # A reader with a fast clock may still have seen the old policy.
        assert rules.cutoff(changed, now + rules.MARGIN) >= rules.cutoff(policy, now + rules.MARGIN)
        policy = changed
        cutoffs.append(rules.cutoff(policy, now))
        assert now - days * DAY <= cutoffs[-1] <= now - 14 * DAY
    assert cutoffs == sorted(cutoffs)


@seeded
@given(PERIODS, HISTORIES, st.sampled_from([0, 14 * DAY, 28 * DAY]), GAPS)
def test_expires_at_is_the_instant_at_which_the_cutoff_reaches_the_chat(days, history, age, younger):
    policy, now = AccountPolicy(account="acme", days=days), 1000 * DAY
    for gap, days in history:
        now += gap
        policy = rules.with_period(policy, days, now)
    created_at = now - age + younger
    expiry = rules.expiry(policy, created_at)
    assert rules.cutoff(policy, expiry - 1) < created_at <= rules.cutoff(policy, expiry)
