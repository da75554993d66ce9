"""Each job of the console, without a browser, and with the stores read afterwards."""

import csv
import io
import json

import pytest
from openpyxl import Workbook

from chatpurge.cli.verifying import verified
from chatpurge.operations.roles import STAFF
from chatpurge.web.routing import console
from tests.mapped import apps
from tests.operations.sample import (
    QUICK,
    Sample,
    actions,
    chats,
    deliver,
    event,
    hold,
    purge,
    s3_refusing,
    stored_chats,
)
from tests.provider_mock import ProviderMock
from tests.web.client import Pages

MARKUP = '<b a="1">&x'


@pytest.fixture(autouse=True)
def _unhurried(monkeypatch):
    for module in ("searching", "console_lists", "looking_up"):
        monkeypatch.setattr(f"chatpurge.operations.{module}.PAGE_SECONDS", 600)


@pytest.fixture
def world(make_world):
    return make_world(web=True, **QUICK)


@pytest.fixture
def sample(world):
    return Sample(world)


@pytest.fixture
def operator(pages):
    return pages.sign_in("operator")


def preview(visitor, **values):
    visitor.get("purge", account="acme")
    return visitor.submit("preview", **values)


def workbook(*cells):
    book, file = Workbook(), io.BytesIO()
    for cell in cells:
        book.active.append([cell])
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize(
    ("choice", "said", "gone"),
    [
        ({"ids": " c1\r\n\r\nnone\r\nc1"}, "erased already or unknown: 1", "c1 c1.file"),
        ({"list": ("a.csv", b"Leavers\nname;Chat ID\nx;c1\n")}, "stay in their folders: 1", "c1 c1.file"),
        ({"list": ("a.xlsx", workbook("chat_id", "c10", "c2"))}, "Chats 2", "c10 c2"),
        (
            {"list": ("a.csv", "会話\nc2\n".encode("cp932")), "column": "会話", "encoding": "cp932"},
            "Chats 1",
            "c2",
        ),
        ({"kind": "user", "ids": "u2", "with_files": "1"}, "Folder files 1", "c2 c2.file"),
        ({"kind": "user", "ids": "u2\nu9"}, "nothing is stored: 1 u9", "c2"),
        ({"kind": "folder", "id": "f2", "ids": "c1"}, "Work folders 1", "f2 c1.export c10.export"),
        ({"kind": "before", "before": "2026-05-20"}, "20 May 2026, 00:00", "old"),
    ],
)
def test_a_purge_takes_what_its_preview_said_and_nothing_else(world, sample, operator, choice, said, gone):
    assert said in preview(operator, **choice).text
    world.settle()
    sample.assert_gone()
    operator = Pages(world).sign_in("operator")
    preview(operator, **choice)
    assert "data-live=" in operator.submit("purge", ticket="SUP-1").body
    world.settle()
    sample.assert_gone(gone)
    assert 'data-state="confirmed"' in operator.get(operator.page.url).body


def test_confirming_twice_makes_one_request_whose_signed_receipt_verifies(world, sample, operator):
    asked = preview(operator, kind="user", ids="u2")
    first = operator.submit("purge", ticket="SUP-1")
    world.advance(seconds=1)
    chats(world, "later", user="u2")
    assert operator.submit("purge", on=asked, ticket="SUP-1").url == first.url
    assert operator.submit("purge", on=asked, ticket="SUP-2").url == first.url
    world.settle()
    assert actions(world).count("Request Received") == 1
    assert {"c2", "later"} & stored_chats(world) == {"later"}
    signed = operator.get(next(one for one in first.links if "signed-receipt" in one)).body
    receipt = json.loads(verified(signed, operator.get("public-key").body).payload)
    assert (receipt["state"], receipt["ticket"]) == ("confirmed", "SUP-1")
    assert "c2" in operator.get(next(one for one in first.links if one.startswith("./receipt"))).text


@pytest.mark.parametrize(("typed", "left"), [("u1 ", "plain"), ("u1\r\nu9", "odd")])
def test_an_id_from_a_link_is_purged_exactly_unless_it_is_edited(world, operator, typed, left):
    user = "u1 "
    chats(world, "plain", user="u1")
    chats(world, "odd", user=user)
    page = operator.get("show", account="acme", user=user)
    operator.get(next(one for one in page.links if one.startswith("./purge?")))
    operator.submit("preview", ids=typed)
    operator.submit("purge", ticket="SUP-1")
    world.settle()
    assert stored_chats(world) == {left}


def test_a_long_list_is_sent_in_parts(world, operator, monkeypatch):
    monkeypatch.setattr("chatpurge.operations.client.IDS_PER_PART", 2)
    chats(world, *"abcdef")
    preview(operator, ids="\n".join("abcde"))
    operator.submit("purge", ticket="SUP-1")
    world.settle()
    assert stored_chats(world) == {"f"}


@pytest.mark.parametrize(
    ("choice", "said"),
    [
        ({"account": "Acme", "ids": "c1"}, "no account with this id"),
        ({}, "Either type the ids or upload"),
        ({"ids": "c1", "list": ("a.csv", b"c2")}, "Either type the ids or upload"),
        ({"list": ("a.csv", b"chat_id\nc1\n1.2E+15\n")}, "a.csv: line 3 has a number in scientific"),
        ({"list": ("a.csv", b"a,b\n1,2\n")}, "with “Column”"),
        ({"ids": "x" * 129}, "too long to be an id"),
        ({"ids": "\n".join(map(str, range(20_001)))}, "more than 20,000 ids"),
        ({"kind": "before", "before": "2026-06-02"}, "today or an earlier day"),
        ({"kind": "file"}, "Give the id"),
    ],
)
def test_a_wrong_choice_is_explained_on_the_form(world, operator, choice, said):
    chats(world, "c1")
    page = preview(operator, **choice)
    assert (page.status, said in page.text) == (400, True)
    assert page.form("preview")[2]["account"] == choice.get("account", "acme")


def test_a_purge_needs_a_ticket_and_the_plan_that_was_previewed(world, sample, operator):
    other = preview(operator, ids="c2").form("purge")[2]["plan"]
    own = preview(operator, ids="c1").form("purge")[2]["plan"]
    assert "Give a reference" in operator.submit("purge", ticket="for Ms Sato").text
    mixed = f"{own.partition('.')[0]}.{other.partition('.')[2]}"
    assert operator.submit("purge", ticket="T-1", plan=mixed).status == 403
    world.settle()
    sample.assert_gone()


def test_support_is_offered_only_chats_and_users(world, sample, pages):
    support = pages.sign_in("support")
    assert "Older chats" not in support.get("purge").text
    assert preview(support, kind="folder", id="f1").status == 403
    preview(support, ids="c2")
    support.submit("purge", ticket="SUP-1")
    world.settle()
    sample.assert_gone("c2")


def test_offboarding_needs_the_id_typed_and_the_account_can_be_reopened(world, sample, operator):
    assert "Chats 4" in operator.get("offboard", account="acme").text
    assert "not this account's id" in operator.submit("offboard", typed="other", ticket="T-1").text
    sample.assert_gone()
    assert "Account Hidden" not in actions(world)
    operator.submit("offboard", typed="acme", ticket="T-1")
    world.settle()
    sample.assert_gone(sample.everything)
    operator = Pages(world).sign_in("operator")
    assert "kind=account" in operator.get("search", q="T-1").url
    operator.get("reopen", account="acme")
    assert "open, and empty" in operator.submit("reopen", ticket="T-2").text
    chats(world, "new")


def test_a_scheduled_offboarding_is_cancelled_from_the_overview(world, sample, operator):
    deliver(world, event(world))
    operator.get(next(one for one in operator.get("overview").links if "cancel-offboarding" in one))
    assert "Nothing was lost" in operator.submit("cancel-offboarding", ticket="T-1").text
    assert "None is scheduled" in operator.get("overview").text
    world.run_for(days=4)
    sample.assert_gone()


def test_a_hold_says_what_it_covers_and_keeps_that_until_it_is_released(world, sample, pages):
    legal = pages.sign_in("legal")
    legal.get("hold", account="acme", user="u2")
    assert legal.submit("hold", chat="c2", ticket="L-1").status == 400
    assert "1 chat and 1 folder file" in legal.submit("hold", chat="", ticket="L-1").text
    release = next(one for one in legal.page.links if "release" in one)
    legal.get("hold", account="acme", chat="mistyped")
    assert "covers nothing" in legal.submit("hold", ticket="L-2").text
    purge(world, chat_ids=["c1", "c2"])
    world.run_for(minutes=10)
    sample.assert_gone("c1 c1.file", hidden="c2")
    assert "A hold, until it is released" in legal.get("show", account="acme", chat="c2").text
    legal.get(release)
    legal.submit("release", ticket="L-1")
    world.run_for(minutes=10)
    sample.assert_gone("c1 c1.file c2")


def test_the_pause_stops_erasure_until_it_is_resumed(world, sample, operator):
    assert "Nothing is late or failing" in operator.page.text
    operator.get("pause")
    assert "Erasure is paused" in operator.submit("pause").text
    purge(world, chat_ids=["c2"])
    world.run_for(minutes=10)
    sample.assert_gone(hidden="c2")
    operator.get("resume")
    operator.submit("resume", ticket="OPS-1")
    world.run_for(minutes=10)
    sample.assert_gone("c2")
    assert "Erasure Resumed" in operator.get("audit").text


def test_a_failing_purge_is_on_the_overview_and_a_retry_finishes_it(world, sample, operator):
    world.account().chat("c1").delete()
    with s3_refusing(world, "c1"):
        world.run_for(minutes=10)
    assert "AccessDenied" in operator.get("overview").text
    assert "1 purge is tried again" in operator.submit("retry").text
    world.erase()
    sample.assert_gone("c1 c1.file")


def test_only_the_copies_that_were_shown_are_waived(make_world):
    with ProviderMock("openai") as provider:
        world = make_world(web=True, **QUICK, connections={"openai": provider.connection()})
        world.admin.client("secretsmanager").create_secret(Name="provider-key", SecretString=provider.key)
        provider.fail(400, method="DELETE", times=None)

        def stuck(chat_id):
            [chat] = chats(world, chat_id)
            world.account().track(connection="openai", remote_id=provider.add("response"), chat_id=chat_id)
            chat.delete()
            world.run_for(minutes=1)

        stuck("c1")
        operator = Pages(world).sign_in("operator")
        assert "./waive?account=acme&chat=c1" in operator.page.links
        operator.get("waive", account="acme")
        stuck("c2")
        assert "The list has changed" in operator.submit("waive", ticket="T-1").text
        assert "Copy Waived" not in actions(world)
        operator.get("waive", account="acme", chat="c1")
        assert "1 copy is waived" in operator.submit("waive", ticket="T-1").text
        world.run_for(minutes=2)
        copies = [world.receipt(chat_id=one)["copies"][0] for one in ("c1", "c2")]
        assert [one["waived_by_ticket"] for one in copies] == ["T-1", None]


def test_one_box_finds_each_kind_of_thing(world, sample, operator):
    request = purge(world, user_id="u2", ticket="SUP-9")["request_id"]
    held = hold(world, chat_id="old")
    world.run_for(minutes=10)
    leads = {
        "CME": "show?account=acme",
        " c10 ": "show?account=acme&chat=c10",
        "c2": "show?account=acme&chat=c2",
        "u2": "show?account=acme&user=u2",
        request: f"progress?account=acme&kind=request&id={request}",
        "SUP-9": f"progress?account=acme&kind=request&id={request}",
        held: "holds?account=acme",
        "LEGAL-1": "holds?account=acme",
    }
    for text, address in leads.items():
        page = operator.get("search", q=text)
        assert (page.status, page.url.rpartition("/")[2]) == (200, address)
    both = {one for one in operator.get("search", q="u1").links if one.startswith("./show")}
    assert both == {"./show?account=acme&user=u1", "./show?account=other&user=u1"}
    assert operator.get("search", q="u1", account="other").url.endswith("account=other&user=u1")
    assert "Nothing was found" in operator.get("search", q="Secret title").text
    assert "no account with this id" in operator.get("search", q="u1", account="none").text


def csv_rows(page):
    return list(csv.DictReader(io.StringIO(page.body.decode("utf-8-sig"))))


def test_the_audit_is_filtered_and_paged_and_its_csv_has_the_same_records(world, pages, monkeypatch):
    monkeypatch.setattr("chatpurge.web.console.audit._A_PAGE", 2)
    monkeypatch.setattr("chatpurge.web.console.audit._A_CALL", 2)
    for chat in chats(world, "=c1", "c2", "c3"):
        chat.delete()
    world.advance(days=2)
    chats(world, "c4", user="u2")[0].delete()
    hold(world)
    auditor = pages.sign_in("auditor")

    def ids(**filters):
        page = auditor.get("audit", account="acme", **filters)
        typed = page.form("audit")[2] | filters
        shown = page.body.count('data-label="Time"')
        while "Next page" in page.text:
            page = auditor.get(page.links[-1])
            shown += page.body.count('data-label="Time"')
        rows = csv_rows(auditor.get("audit-csv", **typed))
        assert shown == len(rows)
        return sorted(row["id"][:4] for row in rows)

    assert ids() == ["'=c1", "c2", "c3", "c4", "hold"]
    assert ids(until="2026-06-01") == ["'=c1", "c2", "c3"]
    assert ids(since="2026-06-02", topic="Chat") == ids(about="u2") == ["c4"]
    assert ids(about="LEGAL-1") == ["hold"]
    monkeypatch.setattr("chatpurge.web.console.audit.MOST_BYTES", 300)
    assert auditor.get("audit-csv", account="acme").status == 409


def test_a_report_is_shown_and_downloaded_in_each_form(world, sample, operator):
    purge(world, chat_ids=["c1", "c2"])
    world.run_for(minutes=10)
    assert "2 erasures are recorded as confirmed" in operator.get("overview").text
    assert "0 erasures" in operator.get("reports", account="other").text
    page, rows, signed = (f"report-file?format={one}" for one in ("html", "csv", "jws"))
    assert b"2 erasures" in operator.get(page).body
    assert [row["count"] for row in csv_rows(operator.get(rows)) if row["row"] == "purges"] == ["2"]
    payload = verified(operator.get(signed).body, operator.get("public-key").body).payload
    assert json.loads(payload)["purges"]["count"] == 2
    assert "records are kept for" in operator.get("reports", since="2020-01-01").text


def test_exposure_follows_the_choices(world, operator):
    chats(world, "c1")
    text = operator.get("exposure", provider="openai", account="acme").text
    assert "Stored response" in text
    assert "28 days from the chat's creation" in text
    assert "Stored response" not in operator.get("exposure", provider="openai", no_store="1").text


def test_an_attached_apps_plan_counts_and_deletes_nothing(world, make_world):
    app = apps.preset("genu", world.now)
    world = make_world(web=True, sources={"genu": app.source})
    app.create(world.dynamodb, world.s3)
    before, operator = app.state(), Pages(world).sign_in("operator")
    text = operator.get(operator.get("apps").links[-1]).text
    assert f"14 days {len(app.older_than(14))} " in text
    assert app.state() == before


@pytest.mark.parametrize("role", STAFF)
def test_whatever_a_role_is_offered_opens_and_shows_ids_as_text_and_no_content(world, pages, role):
    account = world.account(MARKUP)
    account.create_chat(user=MARKUP, chat_id=MARKUP, title="Secret").append("user", "Secret")
    hold(world, MARKUP, user_id=MARKUP)
    purge(world, account_id=MARKUP, chat_ids=[MARKUP], request_id=MARKUP)
    deliver(world, event(world, account_id=MARKUP))
    visitor = pages.sign_in(role)
    seen, waiting = set(), ["./overview", "./search?q=%3Cb"]
    while waiting:
        if (address := waiting.pop()) not in seen and address.startswith("./") and "lang=" not in address:
            seen.add(address)
            page = visitor.get(address)
            assert page.status == 200, (address, page.text)
            assert "Secret" not in str(page.body)
            assert page.headers.get("content-disposition") or "<b a=" not in page.body
            waiting += page.links
            for method, action, _ in page.forms:
                roles = console.routes[method, action[2:].partition("?")[0]].roles
                assert role in roles or action == "./sign-out"
    assert len(seen) > 10
