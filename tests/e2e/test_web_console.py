"""The staff's jobs in Chromium, on the deployed stack and in both languages."""

import json
from contextlib import contextmanager
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

import chatpurge
from chatpurge.cli.verifying import verified
from chatpurge.evidence.translation import Translator
from tests.browser import look
from tests.e2e.deployed import eventually
from tests.e2e.pages import console_link
from tests.e2e.test_web_admin import stored
from tests.mapped import apps
from tests.provider_mock import ProviderMock


@contextmanager
def set_up_outside(deployed):
    with ProviderMock("openai") as mock:
        deployed.client("secretsmanager").create_secret(Name="console-key", SecretString=mock.key)
        mock.fail(400, method="DELETE", times=None)
        app = apps.preset("genu", datetime.now(UTC), "console-corp")
        app.source["table"] = app.schema["TableName"] = "console-app"
        deployed.client("dynamodb").create_table(**app.schema)
        settings = {
            "connections": {"console": mock.connection(secret="console-key")},
            "sources": {"console": app.source | {"mode": "observe"}},
        }
        yield SimpleNamespace(mock=mock, settings=settings)


@pytest.mark.parametrize("lang", ["en", "ja"])
def test_the_staff_do_each_of_their_jobs(deployed, outside, open_link, lang):
    _, api, app = Translator("console", lang), deployed.api(), chatpurge.connect()
    account, leaving, staying = (app.account(f"console-{lang}-{one}") for one in "abc")
    for chat_id in ("c1", "c10", "held", "stuck"):
        account.create_chat(user=f"u-{lang}-{chat_id}", chat_id=chat_id).attach("a", b"1")
    for other in (leaving, staying):
        other.create_chat(user="u1", chat_id="c1").attach("a", b"1")
    account.track(connection="console", remote_id=outside.mock.add("response"), chat_id="stuck")
    account.chat("stuck").delete()
    page = open_link(console_link(deployed, lang=lang))

    def follow(label):
        with page.expect_navigation():
            page.get_by_role("link", name=_(label)).first.click()

    def send(label, **fields):
        for name, value in fields.items():
            page.locator(f"main #{name}").fill(value)
        with page.expect_navigation():
            page.get_by_role("button", name=_(label), exact=True).click()

    def find(text):
        page.get_by_role("searchbox").fill(text)
        with page.expect_navigation():
            page.keyboard.press("Enter")

    def fetch(label, role="link"):
        with page.expect_download() as download:
            page.get_by_role(role, name=_(label), exact=True).click()
        return download.value.path().read_bytes()

    def see(name, text):
        assert text in page.inner_text("main")
        look(page, f"console-{name}")

    find(f"u-{lang}-held")
    see("show", account.id)
    follow("Place a hold")
    send("Place the hold", ticket="LEGAL-1")
    see("holds", _.plural("{count} chat", "{count} chats", 1))
    holds = page.url

    find(account.id)
    follow("Purge")
    page.fill("#account", account.id)
    page.set_input_files("#list", {"name": "a.csv", "mimeType": "text/csv", "buffer": b"chat_id\nc1\nheld\n"})
    look(page, "console-purge")
    send("Preview")
    see("preview", _("Under a hold, to be hidden but not erased: {number}", number=1))
    send("Purge for good", ticket=f"SUP-{lang}")
    see("progress", f"SUP-{lang}")

    find(leaving.id)
    follow("Offboard")
    send("Offboard for good", typed=account.id, ticket="OPS-1")
    see("offboard", _("That is not this account's id."))
    send("Offboard for good", typed=leaving.id)

    follow("Overview")
    follow("Pause erasure")
    send("Pause erasure")
    assert api.get("/v1/status")["paused"]
    deployed.send_event("Account Offboarded", {"account_id": staying.id})
    eventually(lambda: deployed.receipt(staying.id), "the offboarding to be scheduled")
    page.reload()
    page.get_by_role("link", name=f"{_('Cancel')} {staying.id}").click()
    send("Cancel the offboarding", ticket="OPS-2")
    follow("Overview")
    follow("Resume erasure")
    send("Resume erasure")

    deployed.await_receipt(account.id, waiting_on="provider", chat_id="stuck")
    deployed.await_receipt(account.id, "erased", "confirmed", chat_id="c1")
    assert stored(deployed, account.id) == ({"c10", "held"},) * 2

    def is_failing():
        api.post("/v1/runs", sweep=False)
        return account.id in {one["account_id"] for one in api.get("/v1/status")["failing"]}

    # The receipt names a pending copy before its deletion has been tried.
    eventually(is_failing, "the provider to refuse")
    page.reload()
    see("overview", _("Provider fails"))
    send("Retry all now")
    find(account.id)
    follow("Waive copies")
    see("waive", "Http400")
    send("Waive", ticket="OPS-3")
    page.goto(holds)
    follow("Release")
    send("Release the hold", ticket="LEGAL-1")

    follow("Audit")
    send("Filter", account=account.id, about="OPS-3")
    see("audit", "Copy Waived")
    assert fetch("Download CSV", "button").count(b"Copy Waived") == 1
    follow("Exposure")
    see("exposure", _("Cannot be deleted"))
    follow("Attached apps")
    page.get_by_role("link", name=f"{_('Make a plan')} console").click()
    page.wait_for_url("**/plan?*")
    see("plan", "console-app")

    find(f"SUP-{lang}")
    deployed.await_receipt(account.id, "confirmed", ticket=f"SUP-{lang}")
    # With no reload.
    page.locator("[data-state=confirmed]").wait_for()
    key = fetch("Download the public key")
    receipt = json.loads(verified(fetch("Download the signed receipt"), key).payload)
    assert (receipt["state"], sorted(one["id"] for one in receipt["items"])) == ("confirmed", ["c1", "held"])
    follow("Reports")
    see("reports", "OPS-3")
    assert verified(fetch("Download signed", "button"), key).kind == "report"

    deployed.await_receipt(leaving.id, "confirmed")
    deployed.await_receipt(account.id, "confirmed", chat_id="stuck")
    left = [stored(deployed, one.id) for one in (account, leaving, staying)]
    assert left == [({"c10"},) * 2, (set(),) * 2, ({"c1"},) * 2]
