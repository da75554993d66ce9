"""Receipts do not overclaim: as JSON, as text and as a page. Each is made by the real pipeline."""

from html.parser import HTMLParser

import pytest

from chatpurge.core.phrases import Say
from chatpurge.core.receipt import Receipt, RemainingCopy
from chatpurge.evidence.receipt_views import as_html, as_text
from chatpurge.purge.progress import purge_progress
from chatpurge.retention import tracked_copies
from tests.operations.sample import QUICK, chats, deliver, event, hold, outcomes, purge, s3_refusing

FINAL = ("and confirmed gone", "Confirmed by a second check")
ERASED = ("erased from our live systems", "Erased from our live systems")
DATED = ("last known one lapses by",)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data if self.lasttag != "style" else ""


def assert_says(receipt, *phrases, never=()):
    receipt = Receipt.model_validate(receipt)
    assert max(map(len, as_text(receipt).splitlines())) <= 80
    for view in (as_text(receipt), Page(as_html(receipt, show_holds=True)).text):
        view = " ".join(view.split())
        assert [phrase for phrase in (*phrases, Say.untracked_calls.value) if phrase not in view] == []
        assert [phrase for phrase in never if phrase in view] == []


def track(world, provider, chat_id, kind="response", model="gpt-6-luna"):
    world.account().track(
        connection="openai", kind=kind, remote_id=provider.add(kind), model=model, chat_id=chat_id
    )


def test_a_receipt_says_at_each_stage_only_what_has_happened(world):
    chats(world, "a")
    deliver(world, event(world))
    never = (*FINAL, *ERASED, *DATED)
    assert_says(world.receipt(), "can still be cancelled", never=(*never, "Hidden from users"))
    world.run_for(hours=72, seconds=1)
    assert_says(world.receipt(), "Not erased yet", "Hidden from users", "Not known yet", never=never)
    world.run_for(seconds=15)
    assert_says(world.receipt(), "not final", *ERASED, never=FINAL)
    world.settle()
    assert_says(world.receipt(), *FINAL, "lapses by 11 June 2026", "Up to 7 days")
    world.advance(days=8)
    assert_says(world.receipt(), "was due to lapse by 11 June 2026", never=DATED)


def test_a_living_subject_has_no_receipt(world):
    chats(world, "a")
    for subject in ((), ("--chat", "a"), ("--folder", "f"), ("--request", "r")):
        result = world.cli("receipt", "acme", *subject)
        assert (result.code, result.out) == (1, "")


def test_waiting_work_says_what_it_waits_for_and_gives_no_end(world):
    chats(world, "failing", "held", "paused")
    hold(world, chat_id="held")
    purge(world, chat_ids=["failing", "held"], request_id="r")
    with s3_refusing(world, "failing"):
        world.run_for(seconds=11)
    world.cli("pause")
    never = (*FINAL, *ERASED, *DATED, "Not before")
    assert_says(
        world.receipt(request_id="r"), "A step failed", "A legal hold keeps", "Held (1) held", never=never
    )
    assert_says(world.receipt(chat_id="held"), "Held, not erased", "On release", never=never)
    purge(world, chat_ids=["paused"])
    world.run_for(seconds=11)
    assert_says(world.receipt(chat_id="paused"), "paused erasure", never=never)


def test_a_request_that_took_nothing_claims_no_erasure(world):
    chats(world, "a")[0].delete()
    world.settle()
    purge(world, chat_ids=["typo"], request_id="none")
    receipt = world.receipt(request_id="none")
    assert receipt["remaining_copies"] == []
    assert_says(receipt, "Nothing found", "Not found (1) typo", never=(*FINAL, *ERASED, "Hidden from"))
    purge(world, chat_ids=["a", "typo"], request_id="gone")
    receipt = world.receipt(request_id="gone")
    assert receipt["erased"]["rows"] == 0
    assert_says(receipt, "had been erased before", "1 id in the request matched nothing", never=["Destroyed"])


def test_without_backups_nothing_is_said_to_remain(make_world):
    world = make_world(**QUICK, backup_days=0)
    chats(world, "a")[0].delete()
    world.settle()
    assert_says(world.receipt(chat_id="a"), *FINAL, never=("remain", "lapse"))


def test_a_copy_that_the_provider_still_has_keeps_the_receipt_open_and_endless(connected, provider):
    [chat] = chats(connected, "a")
    track(connected, provider, "a")
    provider.fail(403, method="DELETE", times=None)
    chat.delete()
    connected.run_for(minutes=1)
    receipt = connected.receipt(chat_id="a")
    assert (receipt["state"], receipt["waiting_on"], receipt["last_copy_lapses_at"]) == (
        "erased",
        "provider",
        None,
    )
    assert_says(
        receipt, "Not deleted yet (Http403)", "At least 30 days", "No end date", never=(*FINAL, *DATED)
    )
    provider.heal()
    connected.cli("retry", "--wait")
    assert_says(
        connected.receipt(chat_id="a"), *FINAL, "Deleted", "lapses by 1 July 2026", never=["At least"]
    )

    track(connected, provider, "a", model="gpt-of-tomorrow")
    assert_says(connected.receipt(chat_id="a"), "not final", never=FINAL)
    connected.settle()
    assert_says(connected.receipt(chat_id="a"), *FINAL, "Unknown", "no date can be given", never=DATED)


@pytest.mark.parametrize(
    ("bound", "days", "words"),
    [
        ("at_least", 1, "At least 1 day"),
        ("until_deleted", None, "Until it is deleted"),
        ("unknown", None, "Unknown"),
        ("up_to", 0.5, "Up to 12 hours"),
    ],
)
def test_a_copy_without_a_date_is_never_given_one(bound, days, words):
    at = "2026-06-01T12:00:00Z"
    receipt = dict.fromkeys(Receipt.model_fields) | dict.fromkeys(
        ("issued_at", "hidden_at", "erase_after", "erased_at", "confirmed_at"), at
    )
    receipt |= {"version": 1, "deployment": "d", "account_id": "acme", "kind": "chat", "id": "a"}
    receipt |= {"state": "confirmed", "reason": "expired", "erased": {}, "items": [], "copies": []}
    receipt["more_users_not_found"] = 0
    receipt |= {
        "copies_complete": True,
        "stayed": {"folder_files": 0, "held": 0},
        "notes": [Say.untracked_calls.value],
    }
    receipt["remaining_copies"] = [
        RemainingCopy(holder="P", what="Log", bound=bound, days=days, place="Here")
    ]
    assert_says(receipt, words, "no date can be given", never=("By ", *DATED))


def test_a_folders_receipt_counts_what_its_chats_left_in_other_folders(world, sample):
    sample.account.folder("f1").delete()
    world.settle()
    assert_says(world.receipt(folder_id="f1"), "covers 3 chats", "1 file in work folders")
    sample.account.folder("f2").delete()
    assert world.receipt(folder_id="f1")["stayed"]["folder_files"] == 1
    world.settle()
    assert world.receipt(folder_id="f1")["stayed"]["folder_files"] == 0


@pytest.mark.parametrize(
    ("module", "limit"),
    [(tracked_copies, "LOOKED_UP"), (purge_progress, "COUNTED_AFRESH"), (tracked_copies, "MAX_LISTED")],
)
def test_a_receipt_too_large_to_list_its_copies_says_so_and_still_covers_them(
    connected, provider, monkeypatch, module, limit
):
    monkeypatch.setattr(module, limit, 1)
    chats(connected, "a", "b")
    track(connected, provider, "a")
    track(connected, provider, "b", model="gpt-of-tomorrow")
    purge(connected, chat_ids=["a", "b"], request_id="r")
    assert_says(connected.receipt(request_id="r"), "Not every copy is listed", never=["No stored copy"])
    connected.settle()
    receipt = connected.receipt(request_id="r")
    assert (receipt["state"], receipt["last_copy_lapses_at"]) == ("confirmed", None)
    assert outcomes(receipt) == {"a": "purged", "b": "purged"}
    assert_says(receipt, "Not every copy is listed", "gpt-of-tomorrow")


def test_the_text_shortens_long_lists_and_the_page_has_every_id(world, tmp_path):
    taken, absent = [f"chat-{n:02}" for n in range(12)], [f"typo-{n:02}" for n in range(12)]
    chats(world, *taken)
    purge(world, chat_ids=taken + absent, request_id="r")
    text = world.cli("receipt", "acme", "--request", "r").out
    assert [one for one in taken + absent if one not in text] == taken[10:]
    assert "and 2 more" in text
    assert world.cli("receipt", "acme", "--request", "r", "--html", tmp_path / "r.html").out == ""
    assert set(Page((tmp_path / "r.html").read_text("utf-8")).text.split()) >= {*taken, *absent}


def test_ids_stay_text_and_the_page_needs_nothing_from_outside(connected, provider):
    markup, escape = '<img src=x onerror="a()">{{7*7}}', "a\x1b[2J\nState    confirmed"
    chats(connected, markup, escape, account=markup)
    connected.account(markup).track(connection="openai", remote_id=markup, model=markup, chat_id=markup)
    purge(connected, account_id=markup, chat_ids=[markup, escape], request_id=markup)
    receipt = Receipt.model_validate(connected.receipt(markup, request_id=markup))
    page = Page(as_html(receipt))
    assert page.text.count(markup) >= 6
    assert not page.tags & {"img", "script", "link", "a", "iframe"}
    assert page.attributes <= {
        "lang",
        "charset",
        "http-equiv",
        "name",
        "content",
        "class",
        "datetime",
        "data-label",
    }
    assert not any(outside in as_html(receipt) for outside in ("url(", "@import"))
    assert "\x1b" not in as_text(receipt)
    assert "\nState    confirmed" not in as_text(receipt)
