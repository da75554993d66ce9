"""The screens that need no deployment, as Chromium shows them."""

from datetime import timedelta
from urllib.parse import urljoin

import pytest

from tests.browser import look

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("lang", ["en", "ja"])
def test_signing_in_and_out_with_the_keyboard(serve, open_link, lang):
    link = serve().link("support", lang=lang)
    page = open_link(link, sign_in=False, timezone_id="Asia/Tokyo")
    look(page, "sign-in")
    page.keyboard.press("Enter")
    page.wait_for_url("**/some/prefix/console/overview")
    assert page.reload().status == 200
    assert "Asia/Tokyo" in page.inner_text("footer")
    page.goto(page.url + "s")
    look(page, "not-found")
    page.locator("header button").press("Enter")
    page.wait_for_url("**/signed-out")
    assert page.goto(link).status == 401
    look(page, "used-link")


@pytest.mark.parametrize("lang", ["en", "ja"])
def test_the_admins_pages_when_they_are_full(serve, open_link, lang):
    connections = {
        "openai": {"provider": "openai", "secret": "key"},
        "tokyo": {"provider": "bedrock", "region": "ap-northeast-1"},
    }
    pages = serve(issuer="Example Chat", connections=connections)
    world, account = pages.world, pages.world.account()
    account.create_chat(user="u1", chat_id="9f2c41d07be84a55a0c3e6d1f4b7a982").delete()
    account.set_retention(60, actor="kenji")
    world.run_for(hours=3)
    account.set_retention(28, actor="maria")
    for number, days in enumerate((27.5, 26, 25.5, 22, 15, 2)):
        account.create_chat(user="u1", chat_id=f"c{number}", created_at=world.now - timedelta(days))
    account.create_chat(user="u1", chat_id="<b>" + "x" * 125).delete()
    page = open_link(pages.link(lang=lang))
    look(page, "retention")
    page.get_by_role("radio").first.check()
    page.keyboard.press("Enter")
    page.wait_for_url("**/shorten?*")
    world.account().set_retention(60, actor="kenji")
    page.locator("button.danger").press("Enter")
    page.get_by_role("alert").wait_for()
    look(page, "shorten-again")
    for name, address in {"deletions": "receipt?kind=chat&id=none", "providers": "providers"}.items():
        page.goto(urljoin(page.url, address))
        look(page, name)


@pytest.mark.parametrize("lang", ["en", "ja"])
def test_the_pages_around_a_hold_and_a_download_of_what_was_typed(serve, open_link, lang):
    pages = serve()
    world, account = pages.world, pages.world.account()
    gone, due = (account.create_chat(user="u1", chat_id=one) for one in ("gone", "due"))
    gone.delete()
    world.run_for(hours=3)
    due.delete()
    world.advance(minutes=20)
    world.api("PUT", "/v1/pause", paused=True, ticket="INC-9")
    world.api("POST", "/v1/holds", account_id="acne", ticket="L-0", as_given=True)
    page = open_link(pages.link("operator", lang=lang))
    look(page, "overview-paused")
    page.goto(urljoin(page.url, "hold"))
    for name, text in (("account", "acme"), ("user", "u1 "), ("ticket", "L-1")):
        page.fill(f"#{name}", text)
    page.locator("main button").click()
    look(page, "hold-slip")
    assert page.input_value("#user") == "u1"
    page.locator("main button").click()
    page.wait_for_url("**/hold-details?*")
    look(page, "hold-details")
    page.locator(".heading .actions a").click()
    look(page, "release")
    page.goto(urljoin(page.url, "reports"))
    look(page, "reports")
    page.fill("#account", "acme")
    page.fill("#since", "2026-05-30")
    with page.expect_download() as download:
        page.locator("button[value=csv]").click()
    assert download.value.suggested_filename == "report-acme-2026-05-30-2026-06-01.csv"
