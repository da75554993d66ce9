"""The admin's pages with attached apps and a stale form, as Chromium shows them."""

from datetime import timedelta
from urllib.parse import urljoin

import pytest

from tests.browser import look
from tests.mapped import apps
from tests.world import START

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("lang", ["en", "ja"])
def test_an_enforced_app_beside_an_observed_one(serve, open_link, lang):
    enforced = apps.preset("genu", START)
    observed = enforced.source | {"table": "other-app", "bucket": "other-app", "mode": "observe"}
    pages = serve(sources={"app": enforced.source | {"mode": "enforce"}, "other": observed})
    world = pages.world
    enforced.create(world.dynamodb, world.s3)
    world.account().create_chat("u1", chat_id="own", created_at=world.now - timedelta(20))
    page = open_link(pages.link(lang=lang))
    page.get_by_role("radio").first.check()
    page.keyboard.press("Enter")
    page.wait_for_url("**/shorten?*")
    look(page, "shorten-with-apps")
    page.locator("button.danger").click()
    page.wait_for_url("**/retention?saved=14")
    look(page, "saved-with-apps")
    assert world.account().retention_days == 14
    world.api("POST", "/v1/deletions", account_id="acme", chat_id="mistyped")
    page.goto(urljoin(page.url, "deletions"))
    look(page, "deletions-nothing-found")
