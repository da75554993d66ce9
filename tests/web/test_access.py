"""Guarantee 9 for the pages. These try every registered route, so a new page is covered as it is added."""

from urllib.parse import urlsplit

import pytest

from chatpurge.core.errors import Forbidden, SignedOut
from chatpurge.operations.api.page_calls import PageCall, answer
from chatpurge.operations.call import Service
from chatpurge.operations.roles import STAFF
from chatpurge.web.app import AREAS
from tests.operations.sample import chats, hold, purge

ROLES = ("admin", *STAFF)
OPEN = {("GET", "sign-in"), ("POST", "sign-in"), ("POST", "sign-out"), ("GET", "signed-out")}
ROUTES = [
    (area.name, method, name, route.roles)
    for area in AREAS.values()
    for (method, name), route in area.routes.items()
    if (method, name) not in OPEN
]
# Under every name by which a page might take them.
VICTIM = {
    **dict.fromkeys(("account", "account_id", "confirm"), "victim"),
    **dict.fromkeys(("id", "chat", "chat_id", "q"), "erased"),
    **{"kind": "chat", "days": "14", "expect_days": "28", "expect_expiring": "9", "ticket": "T-2"},
}


@pytest.fixture(autouse=True)
def _victim(world):
    chats(world, "alive-one", "erased", "held-one", account="victim")
    purge(world, account_id="victim", chat_ids=["erased"], ticket="SECRET-1")
    hold(world, "victim", chat_id="held-one")
    world.advance(days=15)


def stores(world):
    return world.content(), world.rows("ledger"), world.rows("audit")


def attempt(visitor, guard, area, method, name):
    """With the visitor's token under this area's cookie too, as if it had been copied there."""
    for token in [one for cookie, one in visitor.cookies.items() if cookie.partition("_")[2] in AREAS]:
        visitor.cookies[f"chatpurge_{area}"] = token
    address = f"../{area}/{name}"
    return visitor.get(address, **VICTIM) if method == "GET" else visitor.post(address, VICTIM | guard)


def guard_of(visitor):
    return visitor.page.form("sign-out")[2]


def test_only_signing_in_and_out_needs_no_session():
    assert [route for route in ROUTES if not route[3]] == []


@pytest.mark.parametrize("session", ["none", "made up", "expired", "signed out", "revoked"])
def test_every_route_turns_away_a_session_that_is_not_alive(world, pages, session):
    visitors = {"admin": pages.sign_in(account="victim"), "console": pages.sign_in("operator")}
    guards = {area: guard_of(one) for area, one in visitors.items()}
    for area, visitor in visitors.items():
        kept = dict(visitor.cookies)
        if session == "signed out":
            visitor.submit("sign-out")
        visitor.cookies = {"none": {}, "made up": {f"chatpurge_{area}": "x" * 43}}.get(session, kept)
    if session == "expired":
        world.advance(hours=1)
    if session == "revoked":
        world.api("POST", "/v1/console-links/revoke")
    before = stores(world)
    for area, method, name, _ in ROUTES:
        page = attempt(visitors[area], guards[area], area, method, name)
        assert (page.status, "To get back in" in page.text) == (401, True), (area, method, name)
    assert stores(world) == before


@pytest.mark.parametrize("role", ROLES)
def test_every_route_refuses_and_does_not_offer_itself_to_another_role(world, pages, role):
    visitor = pages.sign_in(role, account="victim")
    offered = {urlsplit(link).path for link in visitor.page.links}
    guard, before = guard_of(visitor), stores(world)
    for area, method, name, roles in ROUTES:
        if role not in roles:
            assert attempt(visitor, guard, area, method, name).status == 403, (area, method, name)
            assert not (role in AREAS[area].roles and method == "GET" and f"./{name}" in offered)
    assert stores(world) == before


@pytest.mark.parametrize("role", ["admin", "operator"])
def test_every_form_needs_its_own_sessions_guard_and_its_own_site(world, pages, role):
    visitor, other = pages.sign_in(role, account="victim"), pages.sign_in(role, account="victim")
    own, before = guard_of(visitor), stores(world)
    for _, method, name, roles in ROUTES:
        if method == "POST" and role in roles:
            for guard in ({}, guard_of(other)):
                assert visitor.post(name, VICTIM | guard).status == 403, name
            assert visitor.post(name, VICTIM | own, {"sec-fetch-site": "cross-site"}).status == 403, name
    assert stores(world) == before


def test_no_route_shows_or_changes_anything_for_another_accounts_admin(world, pages):
    def of_victim():
        return [{key: row for key, row in table.items() if "victim" in str(key)} for table in stores(world)]

    before = of_victim()
    for area, method, name, _ in ROUTES:
        visitor = pages.sign_in(account="acme")
        page = attempt(visitor, guard_of(visitor), area, method, name)
        assert page.status < 500, (area, method, name)
        assert not any(word in page.text for word in ("victim", "SECRET-1", "alive-one", "held-one"))
    assert of_victim() == before


@pytest.mark.parametrize("role", ROLES)
def test_the_api_gives_the_pages_no_more_than_the_session_has(world, pages, role):
    """So a fault in the pages' own checks opens nothing."""
    token = pages.sign_in(role).cookies["chatpurge_admin" if role == "admin" else "chatpurge_console"]
    service = Service(world.pipeline, lambda: None, lambda: None)

    def ask(name, token=token, **arguments):
        return answer(service, PageCall(token=token, name=name, arguments=arguments))

    victim = {"account_id": "victim"}
    refused = {
        "sessions.make_link": {},
        "signing_in.console_link": {"body": {}},
        "signing_in.admin_link": {"body": victim},
        "retention_page.deletions": victim,
        "purging.offboard": {"body": victim | {"ticket": "T"}},
    }
    for name, arguments in refused.items():
        if (role, name) != ("operator", "purging.offboard"):
            with pytest.raises(Forbidden):
                ask(name, **arguments)
    with pytest.raises(SignedOut):
        ask("reading.get_status", token="")


def test_every_answer_carries_the_protective_headers_and_loads_nothing(pages):
    visitors = {"admin": pages.sign_in(account="victim"), "console": pages.sign_in("operator")}
    seen = [pages.stranger().get("retention"), pages.stranger().get("/elsewhere")]
    for area, method, name, roles in ROUTES:
        if method == "GET" and {"admin", "operator"} & set(roles):
            seen.append(attempt(visitors[area], {}, area, method, name))
    for page in seen:
        assert page.status < 500, page.url
        assert (page.headers["cache-control"], page.headers["referrer-policy"]) == ("no-store", "no-referrer")
        policy = page.headers["content-security-policy"]
        assert "default-src 'none'" in policy
        assert "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
        assert [one for _, one, _ in page.forms if one.startswith("/")] == []
        assert [one for one in page.links if one.startswith("/")] == []
