"""How the CLI learns which path prefix its credentials may use."""

import pytest
from botocore.stub import Stubber

from chatpurge.operations.api import callers
from tests.operations.sample import chats


@pytest.fixture
def paths(world, monkeypatch):
    called, serve = [], world._serve

    def noting(method, url, *rest):
        called.append(url[url.index("/", 8) :] if "://" in url else url)
        return serve(method, url, *rest)

    chats(world, "a")
    monkeypatch.setattr(world, "_serve", noting)
    return called


def test_a_role_is_found_in_one_call_and_kept(world, paths, monkeypatch):
    monkeypatch.setattr(callers, "prefixed_roles", lambda *_, **__: ["legal"])
    world.role = "legal"
    hold = world.cli("hold", "place", "acme", "--ticket", "T").out.strip()
    assert paths == ["/v1/holds", "/v1/roles", "/legal/v1/holds"]
    paths.clear()
    assert world.cli("hold", "release", hold, "--yes").code == 0
    assert paths == ["/v1/holds/release", "/v1/roles", *["/legal/v1/holds/release"] * 2]


def test_an_operator_never_asks(world, paths):
    assert world.cli("status").code == 0
    assert paths == ["/v1/status"]


def test_the_cli_still_works_if_iam_cannot_tell(world, paths, monkeypatch):
    monkeypatch.setattr(callers, "prefixed_roles", lambda *_, **__: [])
    world.role = "legal"
    assert world.cli("status").code == 0
    assert paths[-1] == "/legal/v1/status"


def test_the_roles_are_those_whose_own_route_iam_allows(world):
    clients, user = {"iam": world.admin.client("iam")}, "arn:aws:iam::123456789012:user/ann"
    stage = "arn:aws:execute-api:eu-west-1:123456789012:abc/$default"
    with Stubber(clients["iam"]) as iam:
        for role in ("support", "legal", "auditor", "export"):
            route = callers.iam_patterns(role)[-1]
            assert f"/{role}/v1/" in route
            decision = "allowed" if role in ("support", "export") else "implicitDeny"
            iam.add_response(
                "simulate_principal_policy",
                {"EvaluationResults": [{"EvalActionName": "execute-api:Invoke", "EvalDecision": decision}]},
                {
                    "PolicySourceArn": user,
                    "ActionNames": ["execute-api:Invoke"],
                    "ResourceArns": [f"{stage}/{route}"],
                },
            )
        found = callers.prefixed_roles(clients, user, region="eu-west-1", owner="123456789012", api_id="abc")
    assert found == ["support", "export"]
