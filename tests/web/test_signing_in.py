"""Links and sessions, and forms that are sent twice."""

import base64
from urllib.parse import parse_qs, urlsplit

import pytest
from botocore.exceptions import ConnectionClosedError
from urllib3 import encode_multipart_formdata

from chatpurge import Conflict, Gone, InvalidInput
from chatpurge.ledger import sessions
from chatpurge.web.http import Request
from tests.operations.sample import as_json
from tests.world import OPERATOR


def test_opening_a_link_uses_nothing_up_and_it_signs_in_once(pages):
    link, scanner, first, second = pages.link(), pages.stranger(), pages.stranger(), pages.stranger()
    assert [scanner.send(method, link).status for method in ("HEAD", "GET", "GET")] == [200] * 3
    assert scanner.get("retention").status == 401
    first.get(link), second.get(link)
    assert "Keep chats for" in first.submit("sign-in").text
    assert "This link no longer works" in second.submit("sign-in").text
    assert second.get(link).status == 401


def test_of_two_who_sign_in_at_the_same_moment_one_gets_in(world, pages):
    link, first, second = pages.link(), pages.stranger(), pages.stranger()
    first.get(link), second.get(link)
    token = first.page.form("sign-in")[2]["token"]
    with world.hook(
        "TransactWriteItems", lambda _: sessions.sign_in(world.stores, token, ("admin",), ""), times=1
    ):
        assert second.submit("sign-in").status == 401
    assert [sort for _, sort in world.rows("sessions")] == ["SESSION"]


def test_a_double_click_signs_in_once_though_the_first_answer_is_dropped(world, pages):
    visitor = pages.stranger()
    offer = visitor.get(pages.link())
    for seconds, status in [(0, 200), (59, 200), (1, 401)]:
        world.advance(seconds=seconds)
        visitor.cookies.clear()
        assert visitor.submit("sign-in", on=offer).status == status
    assert [sort for _, sort in world.rows("sessions")] == ["SESSION"]


def test_a_form_gets_past_a_connection_that_died_while_the_function_was_idle(world, pages, monkeypatch):
    visitor, http = pages.sign_in(), pages.site.api._http
    send, failures = http.send, [ConnectionClosedError(endpoint_url="")]

    def dying(request):
        if failures:
            raise failures.pop()
        return send(request)

    monkeypatch.setattr(http, "send", dying)
    visitor.submit("retention", days=60)
    assert (failures, world.account().retention_days) == ([], 60)


def test_an_address_without_its_last_slash_leads_to_the_first_page(pages):
    assert pages.sign_in().get("../admin").url.endswith("/admin/retention")


@pytest.mark.parametrize(("seconds", "status"), [(299, 200), (300, 401)])
def test_a_link_lasts_five_minutes(world, pages, seconds, status):
    visitor = pages.stranger()
    visitor.get(pages.link())
    world.advance(seconds=seconds)
    assert visitor.submit("sign-in").status == status


def test_a_link_is_no_session_and_fits_only_its_own_pages(pages):
    link, visitor = pages.link(), pages.stranger()
    visitor.cookies["chatpurge_admin"] = parse_qs(urlsplit(link).query)["token"][0]
    assert visitor.get("retention").status == 401
    assert visitor.get(link.replace("/admin/", "/console/")).status == 401
    assert visitor.post("sign-in", {"token": visitor.cookies["chatpurge_admin"]}).status == 401
    assert visitor.get(link).status == 200


def test_no_token_is_stored_or_logged_and_scripts_cannot_read_the_cookie(world, pages, caplog):
    link, visitor = pages.link(), pages.stranger()
    stored = str(world.rows("sessions"))
    _, action, values = visitor.get(link).form("sign-in")
    answer = pages.serve("POST", f"/admin/{action[2:]}", {}, f"token={values['token']}".encode())
    (cookie,) = answer["cookies"]
    session, _, flags = cookie.partition("=")[2].partition("; ")
    assert flags == "Max-Age=3600; Secure; HttpOnly; SameSite=Lax"
    visitor.cookies["chatpurge_admin"] = session
    with world.hook("Query", lambda _: {"Error": {"Code": "InternalFailure"}}):
        assert "Something went wrong" in visitor.get("retention").text
    stored += str([world.rows(table) for table in ("sessions", "ledger", "audit")])
    stored += str([vars(record) for record in caplog.records])
    assert "A page failed" in stored
    assert [token for token in (values["token"], session) if token in stored] == []


@pytest.mark.parametrize(
    ("options", "left"),
    [
        ([], set()),
        (["--account", "acme"], {"other's ann", "staff"}),
        (["--account", "acme", "--actor", "ann"], {"bob", "other's ann", "staff"}),
        (["--actor", OPERATOR], set()),
        (["--actor", f"{OPERATOR}-2"], {"ann", "bob", "other's ann", "staff"}),
    ],
)
def test_a_revocation_ends_just_the_sessions_and_links_that_it_names(world, pages, options, left):
    who = {
        "ann": {},
        "bob": {"actor": "bob"},
        "other's ann": {"account": "other"},
        "staff": {"role": "legal"},
    }
    visitors = {name: pages.sign_in(**one) for name, one in who.items()}
    links = {name: pages.link(**one) for name, one in who.items()}
    assert world.cli("console", "--revoke", *options).code == 0
    assert {name for name, one in visitors.items() if one.get("./").status == 200} == left
    assert {name for name, one in links.items() if pages.stranger().get(one).status == 200} == left
    assert {pages.sign_in(**one).page.status for one in who.values()} == {200}


@pytest.mark.parametrize("role", ["operator", "support", "legal", "auditor"])
def test_the_console_link_has_the_role_of_the_callers_policy_and_never_more(world, pages, role):
    world.role = role
    link = as_json(world.cli("console", "--json"))
    assert link["role"] == role
    assert role.title() in pages.stranger().get(link["url"]).text
    for options in (["--role", "operator"], ["--account", "acme"], ["--revoke"]):
        assert (world.cli("console", *options).code == 0) == (role == "operator")


def test_the_app_makes_admin_links_and_no_staff_link(world, pages):
    world.role = "app"
    with world.gateway():
        link = world.account().admin_link(actor="ann", lang="ja")
        with pytest.raises(InvalidInput, match="lang"):
            world.account().admin_link(actor="ann", lang="fr")
    visitor = pages.stranger()
    visitor.get(link)
    assert "保持期間" in visitor.submit("sign-in").text
    assert world.cli("console").code == 1
    assert {row["role"] for row in world.rows("sessions").values()} == {"admin"}


def test_there_is_no_link_to_a_closed_account_or_without_the_setting(make_world):
    world = make_world()
    with world.gateway(), pytest.raises(Conflict, match="web=true"):
        world.account().admin_link(actor="ann")
    world = make_world(web=True)
    world.account().create_chat(user="u1")
    world.api("POST", "/v1/offboardings", account_id="acme", ticket="T")
    with world.gateway(), pytest.raises(Gone):
        world.account().admin_link(actor="ann")


def test_a_form_that_is_sent_again_does_nothing_and_leads_to_the_same_place(world, pages):
    visitor = pages.sign_in()
    question = visitor.submit("retention", days=14)
    visitor.submit("shorten")
    world.account().set_retention(28, actor="bob")
    again = visitor.submit("shorten", on=question)
    assert (again.status, again.url.partition("?")[0].endswith("/retention")) == (200, True)
    assert "It is now 28 days. If you have just sent your form again, it was not saved again." in again.text
    assert world.account().retention_days == 28


def test_a_form_that_failed_part_way_is_not_carried_out_again(world, pages):
    visitor = pages.sign_in()
    question = visitor.submit("retention", days=14)
    with world.hook("TransactWriteItems", lambda _: 1 / 0, after=True):
        assert visitor.submit("shorten").status == 500
    world.account().set_retention(28, actor="bob")
    assert "sent already" in visitor.submit("shorten", on=question).text
    assert world.account().retention_days == 28


@pytest.mark.parametrize("prefix", ["", "/settings/retention", "/_aws/execute-api/abc/$default"])
def test_the_pages_work_under_any_prefix(pages, prefix):
    visitor = pages.stranger()
    visitor.get(pages.link().replace("pages.test", f"elsewhere.test{prefix}"))
    page = visitor.submit("sign-in")
    assert (page.status, page.url) == (200, f"https://elsewhere.test{prefix}/admin/retention")


def test_an_upload_keeps_its_bytes():
    data = bytes(range(256)) + b"\r\n--\r\n\n"
    body, kind = encode_multipart_formdata(
        {"list": ("一覧.xlsx", data), "none": ("", b""), "account": "会社"}
    )
    event = {"rawPath": "/console/x", "headers": {"Content-Type": kind}, "isBase64Encoded": True}
    event |= {"body": base64.b64encode(body).decode(), "requestContext": {"http": {"method": "POST"}}}
    request = Request(event)
    assert (request.form, request.uploads) == ({"account": "会社"}, {"list": ("一覧.xlsx", data)})
