"""Receipts for outsiders: by user and by ticket, in two languages, and silent about holds."""

import re
from datetime import datetime

import pytest

from chatpurge.core.clock import Deadline
from chatpurge.evidence import receipt_user
from chatpurge.ledger import coverage
from tests.guarantees.test_7_changes_of_settings import redeploy
from tests.operations.sample import QUICK, as_json, chats, hold, outcomes, purge
from tests.operations.test_receipts import Page, track


@pytest.fixture
def page(tmp_path):
    def write(world, *arguments):
        result = world.cli("receipt", "acme", *arguments, "--html", tmp_path / "page.html")
        assert result.code == 0, result.err
        return " ".join(Page((tmp_path / "page.html").read_text("utf-8")).text.split())

    return write


def test_a_japanese_page_has_the_whole_truth_in_its_headline_and_no_english(connected, provider, page):
    chats(connected, "a")
    track(connected, provider, "a")
    purge(connected, user_id="u1")
    connected.settle()
    text = page(connected, "--user", "u1", "--lang", "ja", "--timezone", "Pacific/Auckland")
    assert (
        "当社のバックアップおよびOpenAIが保有する複製（把握している限り2026年7月2日までに消滅予定）" in text
    )
    assert all(one in text for one in ("u1", "T-1", "外部事業者で削除したもの", "残存する複製 保有者と内容"))
    assert not re.search("[a-z]{2} [a-z]{2,} [a-z]{2}", text.replace("gpt-6-luna", ""))
    english = page(connected, "--ticket", "T-1", "--user", "u1")
    assert "User u1" in english
    assert english.index("Deleted at providers") < english.index("Copies that remain")
    assert not re.search(r"(?i)\b(lane|pass|tombstone|sweep|purged?|ledger|cooldown)\b", english)


def test_a_page_reveals_a_hold_only_when_asked(make_world, page):
    world = make_world(**QUICK, issuer="株式会社サンプル")
    chats(world, "a", "b")
    hold(world, chat_id="a")
    purge(world, user_id="u1")
    world.run_for(minutes=2)
    for subject in (("--chat", "a"), ("--ticket", "T-1"), ("--user", "u1")):
        text = page(world, *subject)
        assert "株式会社サンプル" in text
        assert not re.search(r"(?i)\bhold|\bheld\b|release", text)
        assert "ホールド" not in page(world, *subject, "--lang", "ja")
        assert "訴訟ホールド" in page(world, *subject, "--lang", "ja", "--show-holds")


@pytest.mark.parametrize("paged", [False, True])
def test_a_users_receipt_covers_every_chat_and_is_not_confirmed_while_one_lives(world, monkeypatch, paged):
    if paged:
        monkeypatch.setattr(receipt_user, "ITEMS_A_PAGE", 1)
    chats(world, "expired")
    world.advance(days=29)
    world.sweep()
    chats(world, "deleted", "asked", "alive")[0].delete()
    chats(world, "theirs", user="u10")[0].delete()
    chats(world, "elsewhere", account="other")[0].delete()
    purge(world, chat_ids=["asked"])
    world.settle()

    def read():
        return as_json(world.cli("receipt", "acme", "--user", "u1", "--json"))

    gone = dict.fromkeys(("expired", "deleted", "asked"), "purged")
    receipt = read()
    assert outcomes(receipt) == gone | {"alive": "living"}
    assert (receipt["state"], receipt["confirmed_at"], receipt["last_copy_lapses_at"]) == (
        "hidden",
        None,
        None,
    )
    assert receipt["history"]["reasons"] == {"expired": 1, "deleted": 1, "purged": 1}
    assert receipt["history"]["since"].startswith("2025-05-26")
    assert "1 chat that is still stored" in world.cli("receipt", "acme", "--user", "u1").out
    world.account().chat("alive").delete()
    assert (read()["state"], outcomes(read())["alive"]) == ("hidden", "pending")
    world.settle()
    assert (read()["state"], outcomes(read())) == ("confirmed", gone | {"alive": "purged"})
    assert world.cli("receipt", "acme", "--user", "U1").code == 1


def test_a_ticket_finds_its_one_request(world):
    chats(world, "a", "b", "c")
    purge(world, chat_ids=["a"], request_id="first", ticket="T-1")
    purge(world, chat_ids=["b"], request_id="second", ticket="T-10")
    assert world.receipt(ticket="T-1")["id"] == "first"
    world.api("GET", "/v1/receipts", 404, account_id="other", ticket="T-1")
    world.api("GET", "/v1/receipts", 400, account_id="acme", request_id="first", user_id="u1")
    purge(world, chat_ids=["c"], request_id="third", ticket="T-1")
    message = world.api("GET", "/v1/receipts", 409, account_id="acme", ticket="T-1")["message"]
    assert ("first" in message, "second" in message, "third" in message) == (True, False, True)
    world.cli("offboard", "acme", "--ticket", "T-2", "--yes")
    assert world.receipt(ticket="T-2")["kind"] == "account"


def test_records_go_back_no_further_after_their_period_is_raised(make_world):
    world = make_world(**QUICK, receipt_days=100)
    chats(world, "a")
    coverage.maintain(world.stores, Deadline(60))
    raised_at = world.now
    redeploy(world, receipt_days=400)
    coverage.maintain(world.pipeline.stores, Deadline(60))
    since = datetime.fromisoformat(world.receipt(user_id="u1")["history"]["since"])
    assert (raised_at - since).days == 99
