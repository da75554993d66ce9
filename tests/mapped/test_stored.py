"""What our own tables hold of an attached app. Purges that are open across an upgrade depend on it."""

import json

import pytest

from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys
from chatpurge.store.connecting import Deployment
from tests.mapped.test_other_apps import TENANTS, add, app_of

USER = "ann@example.com"


@pytest.fixture
def app(world, attach):
    app = app_of(TENANTS, {"pk": "S", "sk": "S"}, bucket="example-app")
    root = {
        "pk": f"USER#{USER}",
        "sk": "CHAT#c1",
        "entity": "chat",
        "tenantId": "acme",
        "created": 1_700_000_000,
    }
    add(app, "c1", USER, 0, [root | {"icon": b"\xff"}], [f"acme/{USER}/c1/a.txt"])
    attach(app)
    world.cli("source", "plan", "app")
    return app


def test_a_hidden_chat_is_stored_as_pinned(world, app, purge):
    purge("c1")
    listing, part = (row for _, row in sorted(world.rows().items()))
    subject = json.loads(listing.pop("subject"))
    (record,) = (row for row in world.rows("ledger").values() if row.get("source") == "app")
    variant, token = "024dc3c7f205a8bdd4ed468981d1d826", listing["token"]

    assert subject.items() <= record.items()
    assert listing == {"pk": "P#app", "sk": f"acme#c1#{variant}", "token": token, "version": 1}
    assert json.loads(subject.pop("locator")) == {
        "table": "example-app",
        "key": [f"USER#{USER}", "CHAT#c1"],
        "values": {"account": ["acme"], "chat": ["c1"], "user": [USER]},
    }
    assert subject == {
        "account": "acme",
        "kind": "chat",
        "id": "c1",
        "variant": variant,
        "source": "app",
        "user": "f50451ea3b05240c4cb932798de45865",
        "created_at": 1_700_000_000_000,
    }
    assert json.loads(part.pop("text")) == [["chat", app.items[0] | {"icon": {"B": "/w=="}}]]
    assert part == {"pk": f"P#app#acme#{variant}", "sk": f"{token}#000", "version": 1}


def test_a_purge_in_observe_mode_is_noted_as_pinned(world, app, attach, purge):
    attach(app, mode="observe")
    purge("c1")
    notes = [row for row in world.rows("ledger").values() if row["pk"].startswith("OBSERVED")]
    assert notes == [{"pk": "OBSERVED#app", "sk": "acme", "at": clock.now(), "version": 1}]


def test_a_finished_purge_of_a_user_keeps_only_their_digest(world, app, purge, finish):
    request = purge(user_id=USER)
    finish()
    kept = str([world.rows(table) for table in ("chats", "ledger", "audit")])
    assert (world.receipt(request_id=request)["state"], app.state()) == ("confirmed", {})
    assert keys.user_digest("acme", USER) in kept
    assert "example.com" not in kept


@pytest.mark.parametrize(("attached", "taken_for_gone"), [("acme", False), (None, False), ("other", True)])
def test_a_copy_of_an_attached_chat_stays_before_any_function_has_met_its_account(
    make_world, attached, taken_for_gone
):
    world = make_world(connections={"openai": {"provider": "openai", "secret": "key"}})
    config = world.config.model_copy(update={"sources": {"app": attached}})
    account = Deployment(Stores(config, world.stores.clients, threads=1)).account("acme")
    account.track(connection="openai", remote_id="resp_1", chat_id="c1")
    rows = world.rows("ledger").values()
    assert [row["remote_id"] for row in rows if "remote_id" in row] == ["resp_1"]
    assert [row["id"] for row in rows if row.get("state") == "hidden"] == ["c1"] * taken_for_gone
