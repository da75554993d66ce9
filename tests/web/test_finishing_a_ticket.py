"""Support finishes a ticket on the pages that the purge leads to. Each test also reads the stores."""

import json
import random
import re

import pytest

from chatpurge.cli.verifying import verified
from chatpurge.ledger import session_lists
from tests.mapped import apps
from tests.operations.sample import QUICK, chats, hold, purge, stored_chats
from tests.web.client import Pages
from tests.web.test_console import csv_rows, preview
from tests.world import START


@pytest.fixture
def world(make_world):
    return make_world(web=True, **QUICK)


@pytest.fixture
def support(world, pages):
    chats(world, "c1")
    chats(world, "c2", user="u2")
    return pages.sign_in("support")


def follow(visitor, name, page=None):
    return visitor.get(next(one for one in (page or visitor.page).links if one.startswith(f"./{name}?")))


def figures(page):
    return dict(re.findall(r"<dt>([^<]*)</dt><dd>([\d,]+)</dd></div>", page.body))


def signed(visitor, page):
    file = follow(visitor, "signed-receipt", page).body
    return json.loads(verified(file, visitor.get("public-key").body).payload)


@pytest.mark.parametrize(("kind", "known", "number"), [("chat", "c1", 1200), ("user", "u1", 12)])
def test_ids_that_match_nothing_are_named_and_counted_apart(world, support, kind, known, number):
    unknown = [f"=nobody-{one:04}" for one in range(number)]
    rows = [{f"{kind}_id": f"'{one}"} for one in unknown]
    asked = preview(support, kind=kind, ids="\n".join([known, *unknown]))
    assert [one for one in unknown if one not in asked.text] == []
    assert csv_rows(support.post("preview", asked.form("purge")[2] | {"download": ""})) == rows
    assert stored_chats(world) == {"c1", "c2"}

    address = support.submit("purge", on=asked, ticket="SUP-1").url
    world.settle()
    page = support.get(address)
    assert stored_chats(world) == {"c2"}
    assert figures(page) == {"Erased": "1", "Matched nothing": f"{number:,}"}
    assert [one for one in unknown if one not in page.text] == []
    assert csv_rows(follow(support, "unmatched-csv")) == rows
    assert unknown[-1] in follow(support, "receipt", page).text
    if kind == "user":
        assert "nobody" not in repr([world.rows(table) for table in ("ledger", "audit", "sessions")])


def test_a_later_session_names_the_users_from_their_list(world, support):
    purge(world, user_ids=["u1", "typo-1", "typo-2"], request_id="r")
    world.settle()
    where = {"account": "acme", "kind": "request", "id": "r"}
    assert "typo" not in support.get("progress", **where).text
    assert "not the users who are missing" in support.submit("progress", ids="u2").text
    assert "1 of 2 are shown" in support.submit("progress", ids="typo-2").text
    assert support.get("unmatched-csv", **where).status == 409
    assert "typo-2" in support.get("receipt", **where).text

    support.get("progress", **where)
    support.submit("progress", list=("list.csv", b"user_id\nu1\ntypo-1\ntypo-2\n"))
    assert [row["user_id"] for row in csv_rows(follow(support, "unmatched-csv"))] == ["typo-1", "typo-2"]
    assert stored_chats(world) == {"c2"}


def test_the_longest_list_is_kept_for_its_own_session_only(world, pages, support):
    dice = random.Random(1)
    ids = [dice.randbytes(64).hex() for _ in range(20_000)]
    own, other = (one.cookies["chatpurge_console"] for one in (support, pages.sign_in("support")))
    session_lists.keep(world.stores, own, "acme", "r", ids)
    assert session_lists.read(world.stores, own, "acme", "r") == ids
    assert session_lists.read(world.stores, other, "acme", "r") == []


def test_the_receipt_at_the_end_names_its_user(world, pages, support):
    chats(world, "c3", user="maria")
    preview(support, kind="user", ids="maria")
    address = support.submit("purge", ticket="SUP-1").url
    world.settle()
    page = support.get(address)
    assert "User maria" in follow(support, "receipt").text
    assert (signed(support, page)["user_id"], stored_chats(world)) == ("maria", {"c1", "c2"})

    later = pages.sign_in("support")
    assert "maria" not in later.get("search", q="SUP-1").text
    assert later.submit("progress", ids="u1").status == 400
    assert signed(later, later.submit("progress", ids="maria"))["user_id"] == "maria"


def test_a_user_who_was_never_purged_is_said_to_be_not_purged(world, support):
    page = support.get("progress", account="acme", kind="user", id="u1")
    assert ("Not purged" in page.text, figures(page)) == (True, {"Still stored": "1"})
    assert [one for one in ("Hidden", "The work goes on", 'data-live="3') if one in page.body] == []
    assert "No purge is on record" in support.get("progress", account="acme", kind="user", id="u9").text
    assert stored_chats(world) == {"c1", "c2"}


def test_what_a_hold_keeps_is_not_counted_as_erased(world, support):
    hold(world, chat_id="c2")
    purge(world, chat_ids=["c1", "c2"], request_id="r")
    world.run_for(minutes=10)
    page = support.get("progress", account="acme", kind="request", id="r")
    assert (figures(page), stored_chats(world)) == ({"Held": "1", "Erased": "1"}, {"c2"})


def test_a_receipt_has_a_way_back_a_download_and_the_other_language(world, support):
    purge(world, chat_ids=["c1"], request_id="r")
    world.settle()
    progress = support.get("search", q="r")
    back, page, _, japanese = follow(support, "receipt").links
    assert support.get(back).url == progress.url
    assert b"<nav" not in support.get(page).body
    assert '<html lang="ja">' in support.get(japanese).body


def test_requests_stay_newest_first_across_their_pages(world, pages, support):
    made = [f"req-{number:02}" for number in random.Random(1).sample(range(45), 45)]
    for request_id in made:
        world.advance(seconds=1)
        purge(world, chat_ids=["none"], request_id=request_id)
    world.settle()
    support = pages.sign_in("support")
    text = support.get("show", account="acme").text
    while "Next page" in support.page.text:
        assert support.page.links[-1].endswith("#requests-list")
        text += support.get(support.page.links[-1]).text
    assert re.findall(r"req-\d\d", text) == made[::-1]
    assert (text.count("Nothing to erase"), stored_chats(world)) == (45, {"c1", "c2"})


def test_a_preview_says_that_an_observed_app_keeps_its_chats(make_world):
    app = apps.preset("genu", START)
    world = make_world(web=True, **QUICK, sources={"genu": app.source | {"mode": "observe"}})
    before, chat_id = app.create(world.dynamodb, world.s3).state(), app.chats[0].id
    chats(world, "c1")
    chats(world, "c1", account="other")
    support = Pages(world).sign_in("support")
    asked = preview(support, kind="chat", ids=chat_id).text
    assert "Nothing is deleted in genu (app), which is only observed." in asked
    assert [one for one in ("Nothing that is stored matches", "asked all the same") if one in asked] == []
    printed = world.cli("purge", "acme", "--chat", chat_id, "--ticket", "T-1", "--dry-run")
    assert "Deletes nothing in genu (app), which is only observed." in printed.out + printed.err
    assert world.api("POST", "/v1/previews", account_id="other", chat_ids=["c1"])["stores"] == []
    support.submit("purge", ticket="SUP-1")
    world.settle()
    assert app.state() == before
