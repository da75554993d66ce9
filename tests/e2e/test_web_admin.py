"""An admin's jobs in Chromium, on the deployed stack and in both languages."""

from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs, urlsplit

import pytest
from botocore.exceptions import ClientError
from playwright.sync_api import expect

import chatpurge
from chatpurge.core.errors import ChatpurgeError
from chatpurge.evidence.translation import Translator
from tests import tables
from tests.browser import look
from tests.e2e.pages import admin_link, console_link


def stored(deployed, account):
    """The chats of which a row or an object is left."""
    config = deployed.config
    rows = tables.read_table(deployed.client("dynamodb"), config.chats_table)
    objects = tables.read_bucket(deployed.client("s3"), config.bucket, f"accounts/{account}/")
    own = [key for key in rows if key[0].split("#")[1] == account]
    in_rows = {pk.split("#")[2] if pk.startswith("C#") else sk.split("#")[1] for pk, sk in own}
    return in_rows, {key.split("/")[3] for key, _ in objects}


@pytest.mark.parametrize("lang", ["en", "ja"])
def test_an_admin_lengthens_and_shortens_the_period_and_reads_a_receipt(deployed, open_link, lang):
    _, account = Translator("admin", lang), chatpurge.connect().account(f"pages-{lang}")

    def create(chat_id, days):
        created_at = datetime.now(UTC) - timedelta(days=days)
        account.create_chat(user=f"u-{chat_id}", chat_id=chat_id, created_at=created_at).attach("a", b"1")

    def choose(days):
        page.get_by_role("radio", name=_.plural("{count} day", "{count} days", days)).check()
        page.get_by_role("button", name=_("Save")).click()

    def going(number):
        said = _.plural("{count} chat will be deleted now", "{count} chats will be deleted now", number)
        return page.get_by_role("heading", name=said)

    create("old", 26), create("young", 10)
    page = open_link(admin_link(deployed, account.id, lang=lang))
    look(page, "deployed-retention")
    choose(60)
    page.get_by_role("status").wait_for()
    assert account.retention_days == 60

    choose(14)
    going(1).wait_for()
    look(page, "deployed-shorten")
    create("imported", 20)
    page.get_by_role("button", name=_("Shorten and delete")).click()
    going(2).wait_for()
    assert (account.retention_days, len(list(account.chats()))) == (60, 3)
    page.get_by_role("button", name=_("Shorten and delete")).dblclick()
    page.get_by_role("status").wait_for()
    expect(page.get_by_role("cell", name="ann")).to_have_count(2)

    deployed.api().post("/v1/runs")
    for chat_id in ("old", "imported"):
        deployed.await_receipt(account.id, "confirmed", chat_id=chat_id)
    assert stored(deployed, account.id) == ({"young"}, {"young"})

    page.get_by_role("link", name=_("Deletions"), exact=True).click()
    page.wait_for_url("**/deletions")
    expect(page.locator(".badge.done")).to_have_count(2)
    look(page, "deployed-deletions")
    with page.expect_download() as saving:
        page.get_by_role("link", name=f"{_('Download')} old").click()
    assert f'<html lang="{lang}">' in saving.value.path().read_text("utf-8")
    page.get_by_role("link", name=f"{_('Open')} old").click()
    expect(page.locator(".facts")).to_contain_text("old", timeout=60_000)
    look(page, "deployed-receipt")
    page.go_back()
    page.get_by_role("link", name=_("Model providers")).click()
    page.wait_for_url("**/providers")
    look(page, "deployed-providers")
    page.locator("header button").click()
    page.wait_for_url("**/signed-out")
    assert page.go_back().status == 401


def test_one_browser_holds_both_sessions_also_at_the_apis_own_address_and_no_token_is_kept(
    deployed, open_link
):
    endpoint, outputs = deployed.stack.variables["AWS_ENDPOINT_URL"], deployed.outputs
    direct = f"{endpoint}/_aws/execute-api/{outputs['WebApiId']}/$default"
    links = [deployed.cli_json("console", role="support")["url"], admin_link(deployed, "web-both")]
    assert all(link.startswith("http://127.0.0.1:") for link in links)
    page = open_link(links[0].replace(outputs["WebUrl"], direct), ignore_https_errors=True)
    page.goto(links[1].replace(outputs["WebUrl"], direct))
    page.locator("main button").click()
    page.wait_for_url("**/admin/retention")
    assert page.goto(f"{direct}/console/overview").status == 200
    expect(page.locator(".who .badge")).to_have_text("Support")

    tokens = [parse_qs(urlsplit(link).query)["token"][0] for link in links]
    tokens += [one["value"] for one in page.context.cookies() if one["httpOnly"]]
    kept = str(tables.read_table(deployed.client("dynamodb"), deployed.config.sessions_table))
    kept += deployed.logs("render") + deployed.logs("serve")
    assert (len(tokens), [token for token in tokens if token in kept]) == (4, [])
    assert page.goto(f"{outputs['WebUrl']}/_ministack/health").status == 404

    deployed.api("app").post("/v1/admin-links/revoke", account_id="web-both", actor="ann")
    assert page.goto(f"{direct}/admin/retention").status == 401
    assert page.goto(f"{direct}/console/overview").status == 200


def test_guarantee_9_the_app_cannot_make_a_staff_session(deployed):
    with pytest.raises(ChatpurgeError, match="may not call"):
        console_link(deployed, "app")
    row = {"pk": {"S": "SESSION#mine"}, "sk": {"S": "SESSION"}, "role": {"S": "operator"}}
    with pytest.raises(ClientError, match="AccessDenied"):
        deployed.client("dynamodb", "app").put_item(TableName=deployed.config.sessions_table, Item=row)
