"""A ticket from its list to its receipt, in Chromium, with the real buttons."""

from pathlib import Path
from urllib.parse import urljoin

import pytest

from tests.browser import look
from tests.operations.sample import QUICK, chats, hold, purge, stored_chats

pytestmark = pytest.mark.slow

OTHER = {"en": "ja", "ja": "en"}


def downloaded(page, selector):
    with page.expect_download() as download:
        page.locator(selector).click()
    return Path(download.value.path()).read_text("utf-8-sig")


@pytest.mark.parametrize("lang", ["en", "ja"])
def test_a_list_of_users_from_the_upload_to_the_receipt(serve, open_link, lang):
    pages = serve(**QUICK)
    world, unknown = pages.world, [f"leaver-{number}@example.com" for number in range(12)]
    chats(world, "c1")
    chats(world, "c2", user="u2")
    page = open_link(pages.link("support", lang=OTHER[lang]))
    page.goto(urljoin(page.url, "purge"))
    page.fill("#account", "acme")
    page.fill("#ids", "c9")
    page.locator("#account").press("Enter")
    page.wait_for_url("**/preview")
    page.go_back()
    assert (page.input_value("#account"), page.input_value("#ids")) == ("acme", "c9")

    page.fill("#ids", "")
    data = "\n".join(["user_id", "u1", *unknown]).encode()
    page.set_input_files("#list", {"name": "leavers.csv", "mimeType": "text/csv", "buffer": data})
    page.locator(".language").click()
    page.wait_for_url(f"**/purge?lang={lang}")
    page.locator("button.primary").click()
    page.get_by_role("alert").wait_for()
    look(page, "ticket-wrong-kind")
    page.check("[value=user]")
    page.locator("button.primary").click()
    page.locator(".id-list").wait_for()
    page.locator("main [name=redisplay]").click()
    assert page.input_value("#ids").split() == ["u1", *unknown]
    page.locator("button.primary").click()
    page.locator(".id-list").wait_for()
    look(page, "ticket-preview")
    assert downloaded(page, "[name=download]").split() == ["user_id", *unknown]
    page.fill("#ticket", "SUP-1")
    page.keyboard.press("Enter")
    page.wait_for_url("**/progress?*")
    world.settle()
    page.reload()
    look(page, "ticket-progress")
    assert downloaded(page, "[href*=unmatched-csv]").split() == ["user_id", *unknown]
    assert stored_chats(world) == {"c2"}
    page.locator("a.button[href^='./receipt']").click()
    look(page, "ticket-receipt")
    page.locator("nav a").first.click()
    page.wait_for_url("**/progress?*")


@pytest.mark.parametrize("lang", ["en", "ja"])
def test_the_pages_of_a_user_the_list_of_requests_and_a_downloaded_report(serve, open_link, lang):
    pages = serve(**QUICK)
    world = pages.world
    chats(world, "c1")
    chats(world, "c2", user="u2")
    hold(world, chat_id="c1")
    for number in range(21):
        purge(world, chat_ids=["none"], request_id=f"r{number}")
    purge(world, user_id="u2", request_id="one")
    world.run_for(minutes=5)
    page = open_link(pages.link("operator", lang=lang))
    for name, address in {
        "not-purged": "progress?account=acme&kind=user&id=u1",
        "no-record": "progress?account=acme&kind=user&id=u9",
        "name-the-user": "progress?account=acme&kind=request&id=one",
        "holds-mistyped": "holds?account=acne",
        "requests": "show?account=acme",
    }.items():
        page.goto(urljoin(page.url, address))
        look(page, f"ticket-{name}")
    page.locator("[rel=next]").click()
    page.wait_for_url("**#requests-list")
    page.wait_for_function("() => scrollY > 0")

    page.goto(urljoin(page.url, "reports"))
    report = downloaded(page, "button[value=html]")
    page.goto("about:blank")
    page.set_content(report)
    page.set_viewport_size({"width": 360, "height": 800})
    assert min(cell.bounding_box()["width"] for cell in page.locator("td:visible").all()) > 200
    look(page, "ticket-report")
