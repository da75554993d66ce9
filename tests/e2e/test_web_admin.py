"""An admin's jobs in Chromium, on the deployed stack and in both languages."""

import json
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest
from botocore.exceptions import ClientError
from playwright.sync_api import expect

import chatpurge
from chatpurge.core.errors import ChatpurgeError
from tests import tables
from tests.browser import look
from tests.e2e.pages import Person, admin_link, console_link, stored
from tests.mapped import apps

SHARED = "pages-two-admins"


def attached_app(deployed, mode, keeps):
    """The sample GenU app with only the chats that `keeps` accepts, in a table and a bucket of its own."""
    app, name = apps.preset("genu", datetime.now(UTC), SHARED), f"pages-{mode}"
    others = [chat for chat in app.chats if not keeps(chat)]
    rows, keys = ({one for chat in others for one in getattr(chat, part)} for part in ("rows", "keys"))
    items = json.dumps([item for item in app.items if app.key(item) not in rows])
    app.items = json.loads(items.replace(app.source["bucket"], name))
    app.objects = [(name, key, body) for _, key, body in app.objects if key not in keys]
    app.chats = list(filter(keeps, app.chats))
    app.schema["TableName"] = name
    app.source |= {"table": name, "bucket": name, "mode": mode}
    return app.create(deployed.client("dynamodb"), deployed.client("s3"))


@contextmanager
def set_up_outside(deployed):
    # No chat of the enforced app is overdue, so the scheduled sweeps leave it as it is until the test begins.
    enforced = attached_app(deployed, "enforce", lambda chat: chat.days < 28)
    observed = attached_app(deployed, "observe", lambda chat: chat.days >= 28)
    sources = {"pages-enforced": enforced.source, "pages-observed": observed.source}
    yield SimpleNamespace(enforced=enforced, observed=observed, settings={"sources": sources})


def create(account, chat_id, days):
    created_at = datetime.now(UTC) - timedelta(days=days)
    account.create_chat(user=f"u-{chat_id}", chat_id=chat_id, created_at=created_at).attach("a", b"1")


def period(_, days):
    return _.plural("{count} day", "{count} days", days)


def choose(admin, days):
    admin.page.get_by_role("radio", name=period(admin._, days)).check()
    admin.send("Save")


@pytest.mark.parametrize("lang", ["en", "ja"])
def test_an_admin_lengthens_and_shortens_the_period_and_reads_a_receipt(deployed, open_link, lang):
    account = chatpurge.connect().account(f"pages-{lang}")

    def going(number):
        said = _.plural("{count} chat will be deleted now", "{count} chats will be deleted now", number)
        return page.get_by_role("heading", name=said)

    create(account, "old", 26), create(account, "young", 10)
    page = open_link(admin_link(deployed, account.id, lang=lang))
    admin = Person(page, "admin", lang)
    _ = admin._
    look(page, "deployed-retention")
    choose(admin, 60)
    page.get_by_role("status").wait_for()
    assert account.retention_days == 60

    choose(admin, 14)
    going(1).wait_for()
    look(page, "deployed-shorten")
    create(account, "imported", 20)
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


def test_two_admins_change_the_period_over_an_enforced_app_an_observed_app_and_a_hold(
    deployed, outside, open_link
):
    api, account = deployed.api(), chatpurge.connect().account(SHARED)
    enforced, observed = outside.enforced, outside.observed
    (in_app,), before = enforced.older_than(14), (enforced.state(), observed.state())
    for chat_id, days in (("old", 20), ("kept", 20), ("young", 1)):
        create(account, chat_id, days)
    hold = api.post("/v1/holds", account_id=SHARED, chat_id="kept", ticket="LEGAL-1")
    ann, kenji = admins = [
        Person(open_link(admin_link(deployed, SHARED, actor=actor, lang=lang)), "admin", lang)
        for actor, lang in (("ann", "en"), ("kenji", "ja"))
    ]
    for admin in admins:
        admin.see("deployed-apps", admin._("A connected app is only observed"))

    choose(kenji, 60)
    choose(ann, 14)
    assert "Someone else has just changed the period" in ann.text
    choose(kenji, 14)
    for admin in admins:
        _ = admin._
        admin.see(
            "deployed-shorten-apps",
            _.plural("{count} chat will be deleted", "{count} chats will be deleted", 3),
            _("As soon as you confirm: {number}", number=2),
            _("From connected apps, at a search that starts when you confirm: {number}", number=1),
            _("The chats of a connected app that is only observed are not deleted, and are not counted."),
        )
    kenji.follow(kenji._("Keep {period}", period=period(kenji._, 60)))
    assert (account.retention_days, enforced.state(), observed.state()) == (60, *before)

    ann.send("Shorten and delete")
    ann.see("deployed-saved", "2 chats can no longer be opened", "1 chat of a connected app goes")
    assert {chat.id for chat in account.chats()} == {"young"}
    choose(kenji, 28)
    not_saved = kenji._("Your choice was not saved. The period is now {period}.", period=period(kenji._, 14))
    kenji.see("deployed-not-saved", not_saved)
    assert account.retention_days == 14

    for chat_id in ("old", in_app.id):
        deployed.await_receipt(SHARED, "confirmed", chat_id=chat_id)
    deployed.await_receipt(SHARED, waiting_on="hold", chat_id="kept")
    assert stored(deployed, SHARED) == ({"kept", "young"},) * 2
    assert enforced.state() == apps.without(before[0], in_app, keys=in_app.shared_keys)
    assert observed.state() == before[1]
    for admin in admins:
        admin.follow("Deletions", within=admin.page.locator("header"))
        rows, _ = admin.page.locator("tbody tr").all(), admin._
        states = {row.locator("code").inner_text(): row.locator(".badge").inner_text() for row in rows}
        assert states == {"old": _("Confirmed"), in_app.id: _("Confirmed"), "kept": _("Hidden")}
        look(admin.page, "deployed-deletions-held")
        admin.follow(f"{_('Open')} kept")
        admin.see("deployed-receipt-held", "kept")
        assert "LEGAL-1" not in admin.page.content()

    api.post("/v1/holds/release", id=hold["id"])
    deployed.await_receipt(SHARED, "confirmed", chat_id="kept")
    assert stored(deployed, SHARED) == ({"young"},) * 2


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
