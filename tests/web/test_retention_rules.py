"""The rule of last activity and temporary chats, on the pages, the command line, receipts and reports."""

from datetime import timedelta

import pytest

from chatpurge.ledger import history
from tests.web.client import Pages


@pytest.fixture
def world(make_world):
    return make_world(web=True, allow_last_activity=True)


@pytest.fixture
def busy(world):
    """The account counts from last activity. Its one chat is 30 days old, and was written to 10 days ago."""
    world.account().set_retention(28, actor="ann", counted_from="last_activity")
    chat = world.account().create_chat("u1", chat_id="busy")
    world.advance(days=20)
    chat.append("user", "more")
    world.advance(days=10)
    return chat


def living(world):
    return {chat.id for chat in world.account().chats()}


def words(result):
    return " ".join((result.out + result.err).split())


def test_the_page_offers_the_rule_only_where_it_is_allowed(make_world):
    visitor = Pages(make_world(web=True)).sign_in()
    assert "Count from" not in visitor.page.text
    assert visitor.submit("retention", days=28, counted_from="last_activity").status == 400
    assert visitor.submit("retention", on=visitor.get("retention"), days=28, counted_from="x").status == 400


def test_a_switch_to_last_activity_is_saved_at_once_and_shown(world, pages):
    page = pages.sign_in().submit("retention", days=28, counted_from="last_activity")
    for said in (
        "Saved. Chats are kept for 28 days. The period starts again",
        "Chats are deleted 28 days after their last activity.",
        "From 28 days to 28 days from last activity ann",
    ):
        assert said in page.text
    assert "after they were created" not in page.text
    assert "最終更新から28日後に削除" in pages.sign_in(lang="ja").page.text
    assert "28 days from last activity" in pages.sign_in("operator").get("accounts").text


def test_a_switch_to_creation_asks_first_even_with_a_longer_period(world, busy, pages):
    visitor = pages.sign_in()
    assert (
        "Count 60 days from creation?" in visitor.submit("retention", days=60, counted_from="creation").text
    )
    visitor.get("retention")
    question = visitor.submit("retention", days=28, counted_from="creation").text
    for said in ("1 chat will be deleted now", "still in use", "Switch and delete"):
        assert said in question
    assert living(world) == {"busy"}
    assert "1 chat can no longer be opened" in visitor.submit("shorten").text
    assert (living(world), world.account().counted_from) == (set(), "creation")


def test_a_form_from_before_someone_elses_switch_saves_nothing(world, pages):
    visitor = pages.sign_in()
    world.account().set_retention(28, actor="bob", counted_from="last_activity")
    page = visitor.submit("retention", days=60, counted_from="creation")
    assert (page.status, world.account().retention_days) == (409, 28)
    assert "The period is now 28 days from last activity." in page.text


def test_the_page_counts_what_expires_soon_by_each_chats_own_date(world, busy, pages):
    world.account().create_chat("u1", expires_in=timedelta(hours=1))
    world.sweep()
    assert "Within 24 hours 1 Within 3 days 1 Within 7 days 1" in pages.sign_in().page.text
    world.advance(days=12)
    assert "Within 24 hours 0 Within 3 days 0 Within 7 days 1" in pages.sign_in().page.text


def test_the_command_switches_only_on_a_yes(world, busy):
    assert "28 days from their last activity" in words(world.cli("retention", "show", "acme"))
    switch = ("retention", "set", "acme", 28, "--counted-from", "creation")
    refused = world.cli(*switch)
    assert refused.code != 0
    assert "creation, not its last activity. Chats that expire at once: 1" in words(refused)
    assert "60 days from their last activity" in words(world.cli("retention", "set", "acme", 60))
    assert living(world) == {"busy"}
    assert "Chats that expired: 1." in words(world.cli(*switch, "--yes"))
    history.keep(world.stores, world.rows("audit").values())
    report = words(world.cli("report", "acme", "--since", "7d"))
    assert "counted from last activity" in report
    assert "now counted from creation" in report


def test_show_and_receipts_say_which_rule_applies(world, busy, pages):
    world.account().create_chat("u1", chat_id="short", expires_in=timedelta(hours=1))
    world.account("other").create_chat("u1", chat_id="plain")
    shown = words(world.cli("show", "acme"))
    assert "starts again with each write Goes: by 2026-07-19" in shown
    assert "own end Goes: by 2026-07-01" in shown
    assert "The temporary chat's own end" in pages.sign_in("operator").get("show", account="acme").text
    world.advance(days=28)
    world.sweep()
    for account, chat_id, expired, said in (
        ("acme", "busy", ("2026-07-19T12:00:00Z", "last_activity", 28), "28 days from its last activity"),
        ("acme", "short", ("2026-07-01T13:00:00Z", "own_end", None), "A temporary chat, which ended at"),
        ("other", "plain", ("2026-07-29T12:00:00Z", "creation", 28), "28 days from its creation"),
    ):
        assert tuple(world.receipt(account, chat_id=chat_id)["expired"].values()) == expired
        assert said in words(world.cli("receipt", account, "--chat", chat_id))
    rows = (row for row in world.rows("audit").values() if row["action"] == "Chat Hidden")
    assert {row["id"]: row.get("details", {}).get("expired_by") for row in rows} == {
        "busy": "last_activity",
        "short": "own_end",
        "plain": None,
    }
