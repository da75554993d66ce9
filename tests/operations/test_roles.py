"""Guarantee 9: every operation has a principal, and what is not allowed to it by name is refused."""

import json

import pytest
from botocore.stub import Stubber

from chatpurge.core.errors import Forbidden
from chatpurge.operations import holds, purging, reading, schemas
from chatpurge.operations.api import callers, routes
from chatpurge.operations.call import Call, Principal, Service
from chatpurge.operations.roles import roles_of
from tests.operations.sample import chats, hold, purge

LOOK_UP = {
    "show",
    "listAccounts",
    "listRequests",
    "search",
    "getFailures",
    "getRetention",
    "getReceipt",
    "getSignedReceipt",
    "getPublicKey",
    "getProgress",
    "getStatus",
    "getCatalogue",
    "getExposure",
    "getDiscovered",
    "listHolds",
    "consoleLink",
}
ALLOWED = {
    "app": {"adminLink", "revokeAdmins", "getRetention", "setRetention", "delete", "getReceipt"}
    | {"putChat", "getChat", "trackCopies", "importChats"},
    "admin": {"getRetention", "setRetention", "getReceipt"},
    "auditor": LOOK_UP | {"getChat", "getAudit", "getReport", "getSignedReport"},
    "support": LOOK_UP | {"preview", "sendPurgeIds", "purge"},
    "export": {"startExport", "finishExport"},
    "legal": LOOK_UP | {"getAudit", "getReport", "getSignedReport", "placeHold", "releaseHold"},
}


def call(world, role, account=None):
    return Call(Service(world.pipeline, lambda: None, lambda: None), Principal(role, "someone", account))


@pytest.mark.parametrize("role", ALLOWED)
def test_guarantee_9_a_role_has_exactly_its_operations(world, role):
    assert {one.id for one in routes.ROUTES if role in roles_of(one.operation)} == ALLOWED[role]
    for route in routes.ROUTES:
        if route.id not in ALLOWED[role]:
            with pytest.raises(Forbidden):
                route.operation(call(world, role, "acme"), account_id="acme")


def test_guarantee_9_an_admin_reaches_one_account(world):
    def shorten(account, bound_to):
        body = schemas.SetRetention(account_id=account, retention_days=14)
        return purging.set_retention(call(world, "admin", bound_to), body=body)

    assert shorten("acme", "acme").retention_days == 14
    for refused in (
        lambda: shorten("other", "acme"),
        lambda: shorten("other", None),
        lambda: reading.get_receipt(call(world, "admin", "acme"), "other"),
        lambda: holds.list_holds(call(world, "auditor", "acme")),
    ):
        with pytest.raises(Forbidden):
            refused()
    assert world.account("other").retention_days == 28


def test_guarantee_9_a_prefix_gives_no_more_than_its_role_even_if_iam_lets_it_through(world):
    chats(world, "a")
    answer = world.api("POST", "/legal/v1/purges", 403, account_id="acme", chat_ids=["a"], ticket="T-1")
    assert answer["error"] == "Forbidden"
    assert [chat.id for chat in world.account().chats()] == ["a"]


def test_support_purges_a_chat_with_the_cli_and_not_by_date(world):
    chats(world, "a", "b")
    world.advance(seconds=5)
    world.role = "support"
    by_date = world.cli("purge", "acme", "--created-before", world.now.isoformat(), "--ticket", "T", "--yes")
    assert (by_date.code, "only chats and users" in by_date.err) == (1, True)
    assert world.cli("hold", "place", "acme", "--ticket", "T-1").code == 1
    assert world.cli("purge", "acme", "--chat", "a", "--ticket", "T-1", "--yes").code == 0
    assert [chat.id for chat in world.account().chats()] == ["b"]


def test_legal_places_a_hold_with_the_cli_and_purges_nothing(world):
    chats(world, "a")
    world.role = "legal"
    assert world.cli("hold", "place", "acme", "--ticket", "T-1").code == 0
    assert world.cli("purge", "acme", "--chat", "a", "--ticket", "T-1", "--yes").code == 1
    assert [chat.id for chat in world.account().chats()] == ["a"]


@pytest.mark.parametrize("subject", [{"chat_id": "a"}, {"request_id": "r"}])
def test_guarantee_9_a_receipt_does_not_tell_the_app_of_a_hold(world, subject):
    chats(world, "a", "b")
    hold(world, chat_id="a")
    purge(world, chat_ids=["a", "b"], request_id="r")
    world.run_for(hours=3)
    for_staff = world.receipt(**subject)
    world.role = "app"
    for_app = world.receipt(**subject)

    assert (for_staff["waiting_on"], for_staff["stayed"]["held"]) == ("hold", 1)
    assert (for_app.keys(), for_app["state"], for_app["stayed"].pop("held")) == (
        for_staff.keys(),
        "hidden",
        0,
    )
    assert '"hold"' not in json.dumps(for_app)
    assert '"held"' not in json.dumps(for_app)


ROLE = "arn:aws:iam::123456789012:role/team/backend"


@pytest.mark.parametrize(
    ("decision", "expected"), [("allowed", True), ("implicitDeny", False), (None, False)]
)
def test_holds_are_shown_on_the_shared_route_only_if_iam_says_so(world, decision, expected):
    clients = {"iam": world.admin.client("iam")}
    role = {"Path": "/team/", "RoleName": "backend", "RoleId": "A" * 20, "Arn": ROLE, "CreateDate": world.now}
    asked = {
        "PolicySourceArn": ROLE,
        "ActionNames": ["execute-api:Invoke"],
        "ResourceArns": ["arn:aws:execute-api:eu-west-1:123456789012:abc/$default/GET/v1/holds"],
    }
    where = {"region": "eu-west-1", "owner": "123456789012", "api_id": "abc"}
    with Stubber(clients["iam"]) as iam:
        iam.add_response("get_role", {"Role": role}, {"RoleName": "backend"})
        if decision is None:
            iam.add_client_error("simulate_principal_policy", "Throttling")
        else:
            results = [{"EvalActionName": "execute-api:Invoke", "EvalDecision": decision}]
            iam.add_response("simulate_principal_policy", {"EvaluationResults": results}, asked)
        caller = "arn:aws:sts::123456789012:assumed-role/backend/i-1"
        assert callers.may_list_holds(clients, caller, **where) is expected
        assert not callers.may_list_holds(clients, caller.replace("123456789012", "999999999999"), **where)
