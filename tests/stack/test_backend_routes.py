"""The routes for chats whose content is elsewhere: their function, their throttles, and what IAM allows."""

from contextlib import contextmanager
from datetime import timedelta

import pytest

from chatpurge.store import ids_only
from tests.attribute_access import allows, requests_of
from tests.library.kit import furnish

TABLES = {"chats": "ChatsTable", "ledger": "LedgerTable", "audit": "AuditTable"}
BACKEND = ("PUT /v1/chats", "GET /v1/chats", "POST /v1/copies")


@contextmanager
def recorded(world):
    seen = []

    def record(model, params, **_):
        if is_on:
            seen.extend(requests_of(model.name, params))

    is_on = True
    events = world.stores.db.client.meta.events
    events.register("before-parameter-build", record)
    try:
        yield seen
    finally:
        is_on = False
        events.unregister("before-parameter-build", record)


def denied(template, holder, seen):
    statements = template.statements()[holder]
    return [one for one in seen if not allows(statements, TABLES[one[0]], *one[1:])]


def test_a_backends_calls_have_their_own_function_and_throttles(default):
    routes = {one["RouteKey"]: one for one in default.of_type("ApiGatewayV2::Route").values()}
    integrations = default.of_type("ApiGatewayV2::Integration")

    def function(route):
        return integrations[route["Target"].removeprefix("integrations/${")[:-1]]["IntegrationUri"]

    assert {key for key, route in routes.items() if "FunctionsRegister" in function(route)} == set(BACKEND)
    [stage] = (one for one in default.resources.values() if one["Type"] == "AWS::ApiGatewayV2::Stage")
    rates = {key: one["ThrottlingRateLimit"] for key, one in stage["Properties"]["RouteSettings"].items()}
    assert rates == dict.fromkeys(BACKEND, 100) | {"POST /v1/imports": 10}
    assert {default.resources[id]["Properties"].get("RouteKey") for id in stage["DependsOn"]} >= rates.keys()
    assert "ReservedConcurrentExecutions" not in default.function("register")


def test_the_settings_raise_the_throttles_and_cap_the_function(customised):
    limits = customised.one("ApiGatewayV2::Stage", "Api")["RouteSettings"]["PUT /v1/chats"]
    assert limits == {"ThrottlingRateLimit": 400, "ThrottlingBurstLimit": 800}
    assert customised.function("register")["ReservedConcurrentExecutions"] == 50


def test_the_register_function_may_do_all_that_its_routes_send(default, make_world):
    world = make_world(allow_last_activity=True, connections={"v": {"provider": "vertex"}})
    own = furnish(world)
    own.loose.rename("again")
    own.account.set_retention(14, actor="admin", counted_from="last_activity")
    acme, yesterday = {"account_id": "acme"}, (world.now - timedelta(days=1)).isoformat()
    chat = acme | {"user_id": own.loose.user}
    own.account.create_chat("u1", chat_id="deleted").delete()
    with recorded(world) as seen:
        world.api("PUT", "/v1/chats", account_id="new", chat_id="c1", user_id="u1")
        for _ in range(2):
            world.api("PUT", "/v1/chats", **chat, chat_id="loose")
            world.api("PUT", "/v1/chats", **chat, chat_id="c1", folder_id="new", created_at=yesterday)
            world.api("PUT", "/v1/chats", **chat, chat_id="c2", folder_id="f1", expires_in_seconds=60)
        world.api("PUT", "/v1/chats", 410, **chat, chat_id="deleted")
        for owner in (
            {},
            {"chat_id": "loose"},
            {"chat_id": "deleted"},
            {"folder_id": "f9"},
            {"chat_id": "c3"},
        ):
            world.api("POST", "/v1/copies", **acme, connection="v", remote_ids=["r1"], **owner)
        world.api("PUT", "/v1/chats", **chat, chat_id="c3")
        world.advance(days=15)
        world.api("GET", "/v1/chats", 410, **acme, chat_id="c1")

    assert {table for table, _, _ in seen} == set(TABLES)
    assert denied(default, "register", seen) == []


def test_serve_may_do_all_that_an_import_sends(default, world, monkeypatch):
    monkeypatch.setattr("chatpurge.operations.call.Call.sweep_now", lambda _: None)
    old = {"user_id": "u1", "created_at": (world.now - timedelta(days=40)).isoformat()}
    chats = [old | {"chat_id": "c1", "folder_id": "f1"}, old | {"chat_id": "c2", "expires_in_seconds": 60}]
    with recorded(world) as seen:
        world.api("POST", "/v1/imports", account_id="acme", chats=chats, expect_expiring=2)
    assert "chats" in {table for table, _, _ in seen}
    assert denied(default, "serve", seen) == []


@pytest.mark.parametrize("holder", ["register", "serve"])
def test_guarantee_9_the_api_can_neither_read_nor_write_content(default, world, holder):
    world.account().create_folder("secret\ud800", "f1", {"prompt": "secret"})
    chat = world.account().create_chat("u1", "secret\ud800", "c1", "f1", metadata="secret")
    chat.append("user", "secret", metadata="secret")
    chat.attach("secret\ud800", b"")
    content = {name for row in world.rows().values() for name, value in row.items() if "secret" in str(value)}
    assert content >= set(ids_only.CONTENT)

    key = {"Key": {"pk": {"S": "any"}, "sk": {"S": "any"}}}
    attempts = [
        *((action, key) for action in ("GetItem", "BatchGetItem", "Query", "PutItem", "DeleteItem")),
        ("Scan", {}),
        ("UpdateItem", key | {"ReturnValues": "ALL_OLD"}),
        ("ConditionCheckItem", key | {"ReturnValuesOnConditionCheckFailure": "ALL_OLD"}),
    ]
    for name in content:
        named = {"ExpressionAttributeNames": {"#a": name}, "ProjectionExpression": "#a"}
        attempts += [
            (one, key | named) for one in ("BatchGetItem", "Query", "UpdateItem", "ConditionCheckItem")
        ]
        attempts.append(("Scan", named))
    statements = default.statements()[holder]
    assert [one for one in attempts if allows(statements, "ChatsTable", *one)] == []
    assert not default.actions(holder, "FilesBucket") & {"s3:GetObject", "s3:PutObject"}
