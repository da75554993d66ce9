"""Links to a deployment's pages, got as its users get them, and a person who uses those pages."""

import chatpurge
from chatpurge.web.visit import _AreaTranslator
from tests import tables
from tests.browser import look


def admin_link(deployed, account, *, actor="ann", lang=None):
    with deployed.acting_as("app"):
        return chatpurge.connect().account(account).admin_link(actor=actor, lang=lang)


def console_link(deployed, role="operator", *, lang=None):
    """With that role's managed policy alone."""
    return deployed.api(role).post("/v1/console-links", lang=lang)["url"]


def stored(deployed, account):
    """The chats of which a row is left, and those of which an object is left."""
    config = deployed.config
    rows = tables.read_table(deployed.client("dynamodb"), config.chats_table)
    objects = tables.read_bucket(deployed.client("s3"), config.bucket, f"accounts/{account}/")
    own = [key for key in rows if key[0].split("#")[1] == account]
    in_rows = {pk.split("#")[2] if pk.startswith("C#") else sk.split("#")[1] for pk, sk in own}
    return in_rows, {key.split("/")[3] for key, _ in objects}


class Person:
    """Uses a page that `open_link` has opened. Labels are given in English, whatever the page's language."""

    def __init__(self, page, area, lang):
        self.page, self._ = page, _AreaTranslator(area, lang)

    @property
    def text(self):
        return self.page.inner_text("main")

    @property
    def figures(self):
        """The page's large numbers, by their labels."""
        pairs = (one.split("\n") for one in self.page.locator(".figures > div").all_inner_texts())
        return {pair[0]: pair[-1] for pair in pairs}

    def press(self, element):
        with self.page.expect_navigation():
            element.click()

    def follow(self, label, within=None):
        self.press((within or self.page).get_by_role("link", name=self._(label)).first)

    def send(self, label, **fields):
        for name, value in fields.items():
            self.page.locator(f"main #{name}").fill(value)
        self.press(self.page.get_by_role("button", name=self._(label), exact=True))

    def find(self, text):
        self.page.get_by_role("searchbox").fill(text)
        with self.page.expect_navigation():
            self.page.keyboard.press("Enter")

    def fetch(self, label, role="link"):
        with self.page.expect_download() as download:
            self.page.get_by_role(role, name=self._(label), exact=True).click()
        return download.value.path().read_bytes()

    def see(self, screen, *texts):
        shown = self.text
        assert [text for text in texts if text not in shown] == [], shown
        look(self.page, screen)
