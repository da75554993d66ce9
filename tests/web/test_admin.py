"""The admin's pages, and the guard on a shorter period that the library and the API share with them."""

import re
from datetime import timedelta

import pytest

from chatpurge import Conflict, InvalidInput
from chatpurge.ledger import history
from chatpurge.operations import purging
from tests.mapped import apps
from tests.operations.sample import chats, hold, purge, stored_chats
from tests.web.client import Pages
from tests.world import START


def aged(world, account="acme", **days_by_id):
    for chat_id, days in days_by_id.items():
        world.account(account).create_chat(
            user=f"user-{chat_id}",
            title="Secret title",
            chat_id=chat_id,
            created_at=world.now - timedelta(days),
        )


def living(world):
    return {chat.id for chat in world.account().chats()}


def test_a_longer_period_is_saved_at_once(world, pages):
    aged(world, old=20)
    visitor = pages.sign_in()
    assert "14 days 28 days Current Default 60 days" in visitor.page.text
    page = visitor.submit("retention", days=60)
    assert "Saved. Chats are kept for 60 days." in page.text
    assert "1 June 2026, 12:00 From 28 days to 60 days ann" in page.text
    assert "Saved." not in visitor.get("retention").text
    assert world.account().retention_days == 60


def test_a_shorter_period_asks_first_and_then_takes_what_it_said(world, pages):
    aged(world, a=20, b=14, young=13)
    aged(world, "other", theirs=20)
    visitor = pages.sign_in()
    question = visitor.submit("retention", days=14).text
    for said in ("2 chats will be deleted now", "other users' chats", "cannot be undone"):
        assert said in question
    assert living(world) == {"a", "b", "young"}
    visitor.submit("shorten")
    world.settle()
    assert stored_chats(world) == {"young", "theirs"}


def test_it_asks_again_if_the_count_has_grown(world, pages):
    aged(world, a=20, nearly=13.99)
    visitor = pages.sign_in()
    assert "1 chat will be deleted" in visitor.submit("retention", days=14).text
    world.advance(minutes=20)
    again = visitor.submit("shorten")
    assert (again.status, living(world)) == (409, {"a", "nearly"})
    assert "More chats would be deleted" in again.text
    assert "2 chats will be deleted" in again.text
    visitor.submit("shorten")
    assert living(world) == set()


def test_it_asks_again_if_someone_else_changed_the_period(world, pages):
    aged(world, a=20)
    visitor = pages.sign_in()
    visitor.submit("retention", days=14)
    world.account().set_retention(60, actor="bob")
    assert "Someone else has just changed" in visitor.submit("shorten").text
    assert world.account().retention_days == 60


def test_what_looked_longer_is_not_saved_once_it_is_shorter(world, pages):
    world.account().set_retention(14, actor="bob")
    visitor = pages.sign_in()
    world.account().set_retention(60, actor="bob")
    assert "The period is now 60 days" in visitor.submit("retention", days=28).text
    assert world.account().retention_days == 60


@pytest.mark.parametrize("days", ["15", "", "x", "-1", "9" * 5000], ids=len)
def test_a_period_that_is_not_on_offer_is_refused(world, pages, days):
    assert pages.sign_in().submit("retention", days=days).status == 400
    assert world.account().retention_days == 28


def test_the_library_and_the_api_have_the_same_guard(world):
    aged(world, a=20, b=20, young=1)
    account = world.account()
    for stale in ({"expect_expiring": 1}, {"expect_days": 60}):
        with pytest.raises(Conflict, match="nothing was changed"):
            account.set_retention(14, actor="ann", **stale)
        world.api("PUT", "/v1/retention", 409, account_id="acme", retention_days=14, **stale)
    with pytest.raises(InvalidInput, match="expect_expiring"):
        account.set_retention(14, actor="ann", expect_expiring="2")
    assert living(world) == {"a", "b", "young"}
    assert account.set_retention(14, actor="ann", expect_expiring=3, expect_days=28) == 2
    assert account.set_retention(14, actor="ann", expect_expiring=3, expect_days=28) == 0
    assert living(world) == {"young"}


def test_a_change_between_the_count_and_the_write_is_noticed(world):
    aged(world, a=20)
    account = world.account()
    with (
        world.hook("TransactWriteItems", lambda _: account.set_retention(60, actor="bob"), times=1),
        pytest.raises(Conflict),
    ):
        account.set_retention(14, actor="ann", expect_days=28)
    assert living(world) == {"a"}


@pytest.fixture
def attached(make_world):
    def attach(mode):
        app = apps.preset("genu", START)
        world = make_world(web=True, sources={"app": app.source | {"mode": mode}})
        return world, app.create(world.dynamodb, world.s3)

    return attach


@pytest.mark.parametrize("mode", ["enforce", "observe"])
def test_an_attached_apps_chats_are_counted_if_they_would_go(attached, mode):
    world, app = attached(mode)
    aged(world, own=20)
    # The app still shows the chats that are overdue, so they go at the same sweep.
    theirs = sum(chat.days >= 14 for chat in app.chats)
    assert 0 < sum(chat.days >= 28 for chat in app.chats) < theirs < len(app.chats)
    going, before = 1 + theirs * (mode == "enforce"), app.state()
    visitor = Pages(world).sign_in()
    assert ("Its chats are not deleted, whatever the period" in visitor.page.text) == (mode == "observe")
    question = visitor.submit("retention", days=14).text
    assert re.search(rf"\b{going} chats? will be deleted", question)
    assert ("are not deleted, and are not counted" in question) == (mode == "observe")
    assert ("Every chat that is older" in question) == (mode == "enforce")
    assert (f"at a search that starts when you confirm: {theirs} " in question) == (mode == "enforce")
    world.api("PUT", "/v1/retention", 409, account_id="acme", retention_days=14, expect_expiring=going - 1)
    assert app.state() == before

    saved = visitor.submit("shorten").text
    assert "1 chat can no longer be opened" in saved
    assert (f"{theirs} chats of connected apps go" in saved) == (mode == "enforce")
    assert len(purged_chats(world)) == going
    assert (app.state() == before) == (mode == "observe")


def purged_chats(world):
    return [
        row["id"] for row in world.rows("ledger").values() if row.get("kind") == "chat" and "state" in row
    ]


def test_saving_a_shorter_period_starts_the_sweep_and_says_how_many_went(world, pages):
    aged(world, a=20, b=15, young=1)
    visitor = pages.sign_in()
    visitor.submit("retention", days=14)
    assert "2 chats can no longer be opened" in visitor.submit("shorten").text
    listed = re.findall(r"(\w+) Chat Period ended", visitor.get("deletions").text)
    assert sorted(listed) == sorted(purged_chats(world)) == ["a", "b"]


def test_the_chats_of_a_deleted_folder_are_not_counted_again(world, pages):
    account = world.account()
    folder = account.create_folder("Plans", folder_id="f1")
    account.create_chat("u1", chat_id="filed", folder_id="f1", created_at=world.now - timedelta(27.5))
    aged(world, a=27.5)
    folder.delete()
    assert living(world) == {"a"}
    for _ in ("before the eraser has marked the folder's chats", "after it has"):
        visitor = pages.sign_in()
        assert "Within 24 hours 1 " in visitor.page.text
        assert "1 chat will be deleted now" in visitor.submit("retention", days=14).text
        world.erase()


def test_the_second_of_two_admins_is_told_that_their_choice_was_not_saved(world, pages):
    world.account().set_retention(60, actor="bob")
    first, second = pages.sign_in(), pages.sign_in(actor="bob")
    first.submit("retention", days=14)
    first.submit("shorten")
    page = second.submit("retention", days=28)
    assert "Your choice was not saved. The period is now 14 days." in page.text
    assert (page.status, world.account().retention_days) == (409, 14)


def test_a_form_that_is_sent_again_does_not_say_saved_above_another_period(world, pages):
    world.account().set_retention(14, actor="bob")
    visitor = pages.sign_in()
    form = visitor.page
    assert "Saved." in visitor.submit("retention", days=28).text
    world.account().set_retention(60, actor="bob")
    again = visitor.submit("retention", on=form, days=28).text
    assert "It is now 60 days. If you have just sent your form again, it was not saved again." in again
    assert "Saved." not in again + visitor.get("retention").text
    assert world.account().retention_days == 60


@pytest.mark.parametrize("view", ["recent", "all"])
def test_a_deletion_through_the_api_is_one_row_and_an_unknown_id_is_not_called_deleted(world, pages, view):
    chats(world, "real", "stays")
    for chat_id in ("real", "real", "typo"):
        world.api("POST", "/v1/deletions", account_id="acme", chat_id=chat_id)
    world.run_for(hours=3)
    text = pages.sign_in().get("deletions", view=view).text
    rows = re.findall(r"(\S+) (\w+) Deleted in the app [^A-Z]+June[^A-Z]+ (Confirmed|Nothing found)", text)
    assert sorted(rows) == [("real", "Chat", "Confirmed"), ("typo", "Chat", "Nothing found")]
    assert (purged_chats(world), stored_chats(world)) == (["real"], {"stays"})


def test_an_attached_app_that_cannot_be_counted_is_owned_up_to(attached, monkeypatch):
    world, _ = attached("enforce")
    aged(world, own=20)
    monkeypatch.setattr(purging, "WORK_SECONDS", 0)
    question = Pages(world).sign_in().submit("retention", days=14).text
    assert "At least 1 chat will be deleted" in question
    assert "there may be more" in question


def test_it_asks_again_if_an_exact_number_cannot_be_checked(attached, monkeypatch):
    world, _ = attached("enforce")
    aged(world, own=20)
    visitor = Pages(world).sign_in()
    visitor.submit("retention", days=14)
    monkeypatch.setattr(purging, "WORK_SECONDS", 0)
    assert "could not be checked" in visitor.submit("shorten").text
    assert world.account().retention_days == 28
    visitor.submit("shorten")
    assert world.account().retention_days == 14


def test_it_counts_what_expires_in_the_next_days(world, pages):
    aged(world, expired=27.9, a=27.5, b=26, c=22, d=22, later=10)
    world.advance(hours=4)
    assert "Within 24 hours 1 Within 3 days 2 Within 7 days 4" in pages.sign_in().page.text


def follow_pages(visitor):
    while True:
        yield visitor.page
        following = [link for link in visitor.page.links if "cursor=" in link and "lang=" not in link]
        if not following:
            return
        visitor.get(following[0])


def test_changes_are_paged_outlast_the_audit_trail_and_name_no_staff(world, pages):
    for number in range(7):
        world.account().set_retention((60, 28)[number % 2], actor=f"admin-{number}")
        history.keep(world.stores, world.rows("audit").values())
        world.advance(days=10)
    world.api("PUT", "/v1/retention", account_id="acme", retention_days=14)
    text = " ".join(page.text for page in follow_pages(pages.sign_in()))
    found = re.findall(r"to \d+ days (admin-\d|The service provider)", text)
    assert found == ["The service provider", *(f"admin-{number}" for number in range(6, -1, -1))]
    assert "arn:" not in text


@pytest.mark.parametrize("view", ["recent", "all"])
def test_deletions_are_paged_and_each_is_listed_once(world, pages, view):
    ids = [f"chat-{number:02d}" for number in range(30)]
    for chat in chats(world, *ids):
        chat.delete()
        world.account().record_network_access(chat.id, host="example.com")
        world.advance(seconds=1)
    visitor = pages.sign_in()
    visitor.get("deletions", view=view)
    listed = [re.findall(r"(chat-\d+) Chat Deleted in the app", page.text) for page in follow_pages(visitor)]
    expected = ids[::-1] if view == "recent" else ids
    assert listed == [expected[:25], expected[25:]]


def test_no_page_tells_of_a_hold_or_shows_content_and_markup_stays_text(world, pages):
    odd = '<script>alert("x")</script>&/?#'
    aged(world, **{odd: 1, "kept": 1})
    hold(world, chat_id="kept")
    purge(world, chat_ids=[odd, "kept"], request_id="r")
    world.run_for(hours=3)
    visitor = pages.sign_in(actor=odd)
    seen = [visitor.submit("retention", days=60), listing := visitor.get("deletions")]
    assert re.search(r"kept Chat On request [^A-Z]+June[^A-Z]+ Hidden", listing.text)
    assert re.search(re.escape(odd) + r" Chat On request [^A-Z]+June[^A-Z]+ Confirmed", listing.text)
    receipts = [link for link in listing.links if link.startswith("./receipt") and "download" not in link]
    seen += [*map(visitor.get, receipts), visitor.get("receipt", kind="user", id="user-kept")]
    assert [page.status for page in seen] == [200] * 6
    for page in seen:
        assert "<script>alert" not in page.body
        assert not re.search(r"(?i)legal|\bheld\b|\b(a|on) hold\b|Secret title", page.text), page.url


def test_a_receipt_can_be_downloaded_and_a_missing_one_is_explained(world, pages):
    chats(world, "a")[0].delete()
    visitor = pages.sign_in(lang="ja")
    saved = visitor.get("receipt", kind="chat", id="a", download=1)
    assert saved.headers["content-disposition"] == "attachment; filename*=UTF-8''receipt-chat-a.html"
    assert "データ消去証明書" in saved.body.decode()
    missing = visitor.get("receipt", kind="chat", id="b", lang="en")
    assert (missing.status, "There is no receipt for this id" in missing.text) == (404, True)


def test_providers_are_those_in_use_and_unknown_terms_are_not_passed_off_as_openais(make_world):
    connections = {
        "tokyo": {"provider": "bedrock", "region": "ap-northeast-1"},
        "local": {"provider": "openai", "secret": "key", "base_url": "https://llm.example.com/v1"},
    }
    text = Pages(make_world(web=True, connections=connections)).sign_in().get("providers").text
    assert "Amazon Bedrock" in text
    assert "Stored response, input included 30 days from the call Can be deleted" in text
    assert "The terms of one provider are unknown" in text
    assert "OpenAI What it may keep" not in text
