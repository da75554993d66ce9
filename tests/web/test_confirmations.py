"""The console acts on what it showed and what was typed, and signing out always signs out."""

from datetime import UTC, datetime

import pytest

from chatpurge.evidence.translation import Translator
from chatpurge.ledger import holds
from tests.operations.sample import DENIED, QUICK, chats, hold, purge, stored_chats
from tests.provider_mock import ProviderMock
from tests.web.client import Pages


@pytest.fixture
def world(make_world):
    return make_world(web=True, **QUICK)


@pytest.fixture
def operator(pages):
    return pages.sign_in("operator")


def test_the_hold_form_and_the_purge_form_read_a_pasted_id_alike(world, operator):
    chats(world, "c1")
    operator.get("hold")
    page = operator.submit("hold", account="acme ", user="u1 ", ticket="L-1")
    assert (page.status, "was taken off" in page.text, holds.placed(world.stores)) == (400, True, [])
    assert "The hold is in force" in operator.submit("hold").text
    operator.get("purge")
    assert (
        "to be hidden but not erased: 1"
        in operator.submit("preview", account="acme ", kind="user", ids="u1 ").text
    )
    operator.submit("purge", ticket="T-1")
    world.settle()
    assert stored_chats(world) == {"c1"}


def test_a_hold_on_an_unknown_account_has_to_be_asked_for_twice(world, operator):
    operator.get("hold")
    assert "no account with this id" in operator.submit("hold", account="acne", ticket="L-1").text
    assert holds.placed(world.stores) == []
    page = operator.submit("hold", as_given="1")
    assert ("covers nothing" in page.text, "notice done" in page.body) == (True, False)
    assert "These holds keep nothing" in operator.get("overview").text


def test_a_holds_page_names_what_it_came_too_late_for(world, operator):
    chats(world, "gone", "alive")[0].delete()
    world.settle()
    operator.get("hold", account="acme", user="u1")
    page = operator.submit("hold", ticket="L-1")
    assert ("Came too late for: 1" in page.text, "Chat gone 1 June 2026" in page.text) == (True, True)


def test_a_release_shows_its_count_and_asks_again_if_that_has_grown(world, operator):
    first, second = chats(world, "c1", "c2")
    held = hold(world)
    first.delete()
    assert "Chat: 1" in operator.get("release", id=held).text
    second.delete()
    assert "Chat: 2" in operator.submit("release", ticket="L-1").text
    world.settle()
    assert stored_chats(world) == {"c1", "c2"}
    operator.submit("release")
    world.settle()
    assert stored_chats(world) == set()


def test_what_is_written_after_a_preview_is_not_purged_unseen(world, operator):
    chats(world, "shown")
    world.account().create_folder("Work", folder_id="f1")
    form = operator.get("purge", account="acme")
    of_user = operator.submit("preview", kind="user", ids="u1")
    of_folder = operator.submit("preview", on=form, kind="folder", id="f1")
    world.advance(minutes=1)
    world.account().create_chat("u1", chat_id="later", folder_id="f1")
    operator.submit("purge", on=of_user, ticket="T-1")
    assert "The list has changed" in operator.submit("purge", on=of_folder, ticket="T-1").text
    world.settle()
    assert stored_chats(world) == {"later"}
    operator.submit("purge")
    world.settle()
    assert stored_chats(world) == set()


def test_waive_on_a_requests_row_waives_that_request_and_shows_in_its_trails(make_world):
    with ProviderMock("openai") as provider:
        world = make_world(web=True, **QUICK, connections={"openai": provider.connection()})
        world.admin.client("secretsmanager").create_secret(Name="provider-key", SecretString=provider.key)
        provider.fail(400, method="DELETE", times=None)
        for n in "12":
            chats(world, f"c{n}", user=f"u{n}")
            world.account().track(connection="openai", remote_id=provider.add("response"), chat_id=f"c{n}")
            purge(world, chat_ids=[f"c{n}"], request_id=f"r{n}", ticket=f"SUP-{n}")
        world.run_for(minutes=2)
        operator = Pages(world).sign_in("operator")
        page = operator.get(next(one for one in operator.page.links if "waive" in one and "r1" in one))
        assert ("c1 Chat r1 SUP-1" in page.text, "SUP-2" in page.text) == (True, False)
        assert "1 copy is waived" in operator.submit("waive", ticket="T-1").text
        trails = {one: operator.get("audit", account="acme", about=one).text for one in ("c1", "u1", "c2")}
        assert [one for one, text in trails.items() if "Copy Waived" in text] == ["c1", "u1"]


@pytest.mark.parametrize("name", ["cancel-offboarding", "reopen"])
def test_an_open_account_is_offered_neither_cancelling_nor_reopening(world, operator, name):
    chats(world, "c1")
    page = operator.get(name, account="acme")
    assert ("Only an" in page.text, [one for one in page.forms if name in one[1]]) == (True, [])


def test_a_download_is_a_button_of_the_form_and_its_file_is_named_for_what_was_typed(world, operator):
    chats(world, "c1")
    form = operator.get("reports").body.partition('action="./reports"')[2].partition("</form>")[0]
    assert form.count('formaction="./report-file"') == 3
    typed = {"since": "2026-05-30", "until": "2026-05-31", "format": "csv"}
    file = operator.get("report-file", account="acme", **typed)
    assert file.headers["content-disposition"].endswith("report-acme-2026-05-30-2026-05-31.csv")
    assert "no account with this id" in operator.get("report-file", account="acne", **typed).text


def test_the_audit_of_tomorrow_is_empty_and_an_actor_is_shown_whole(world, operator, monkeypatch):
    actor = "https://idp.example/users/7"
    monkeypatch.setattr("tests.world.OPERATOR", "arn:aws:iam::123456789012:root")
    world.api("PUT", "/v1/retention", account_id="acme", retention_days=60, actor=actor)
    assert f"root for {actor}" in operator.get("audit", account="acme").text
    assert "No record matches" in operator.get("audit", account="acme", since="2026-06-02").text


def test_the_hour_that_comes_twice_is_told_apart():
    _ = Translator("any", "en", "America/New_York")
    times = [_.moment(datetime(2026, 11, 1, hour, 30, tzinfo=UTC)).partition(", ")[2] for hour in (5, 6, 7)]
    assert times == ["01:30 (UTC-0400)", "01:30 (UTC-0500)", "02:30"]


def is_signed_in(pages, cookies, area="console"):
    visitor = pages.stranger(area)
    visitor.cookies = dict(cookies)
    return visitor.get("./").status != 401


def test_signing_out_in_the_tab_of_an_earlier_session_ends_both(pages, operator):
    first_tab, first = operator.page, dict(operator.cookies)
    operator.get(pages.link("operator"))
    operator.submit("sign-in")
    second = dict(operator.cookies)
    assert is_signed_in(pages, second)
    assert operator.submit("sign-out", on=first_tab).status == 200
    assert (is_signed_in(pages, first), is_signed_in(pages, second)) == (False, False)


def test_signing_out_needs_no_audit_table_and_no_other_site_can_do_it(world, pages, operator):
    page, cookies = operator.page, dict(operator.cookies)
    assert operator.post("sign-out", {}, {"sec-fetch-site": "cross-site"}).status == 403
    assert is_signed_in(pages, cookies)
    with world.hook("*", lambda _: DENIED, when=lambda params: "'audit'" in str(params)) as hook:
        assert operator.submit("sign-out", on=page).status == 200
    assert (hook.calls, is_signed_in(pages, cookies)) == (1, False)


def test_offboarding_signs_an_admin_out_for_good(world, pages):
    chats(world, "c1")
    cookies = pages.sign_in().cookies
    world.api("POST", "/v1/offboardings", account_id="acme", ticket="T")
    assert not is_signed_in(pages, cookies, "admin")
    world.settle()
    world.api("POST", "/v1/reopenings", account_id="acme", ticket="T")
    assert not is_signed_in(pages, cookies, "admin")
    assert is_signed_in(pages, pages.sign_in().cookies, "admin")
