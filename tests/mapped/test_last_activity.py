"""An attached app's chats in an account that counts from last activity."""

from datetime import timedelta

import pytest

from chatpurge import Deployment, InvalidInput
from chatpurge.aws.stores import Stores
from chatpurge.deployment.context import Pipeline
from chatpurge.deployment.settings import Settings
from chatpurge.sources.mapped import table
from chatpurge.sources.mapped.mapping import Mapping
from tests.mapped.apps import App, schema
from tests.races.scene import meanwhile, naming

CREATED, ACTIVE = ({"value": name, "format": "epoch_seconds"} for name in ("created", "updated"))
UNDATED = {
    "keys": {"partition": "PK", "sort": "SK"},
    "chat": {"match": {"PK": "THREAD#{chat}", "SK": "THREAD"}, "created": CREATED},
    "rows": {"steps": {"partition": "THREAD#{chat}"}},
}
DATED = UNDATED | {"chat": UNDATED["chat"] | {"active": ACTIVE}}
INDEXES = {
    setting: {"name": f"by-{date}", "partition": "type", "values": ["chat"]}
    for setting, date in (("expiry_index", "created"), ("activity_index", "updated"))
}
SWITCH = {"account_id": "acme", "retention_days": 28, "counted_from": "last_activity"}


@pytest.fixture
def app(world):
    layout = schema("example-app", PK="S", SK="S")
    kinds = {"type": "S", "created": "N", "updated": "N"}
    layout["AttributeDefinitions"] += [{"AttributeName": n, "AttributeType": t} for n, t in kinds.items()]
    layout["GlobalSecondaryIndexes"] = [
        {
            "IndexName": f"by-{date}",
            "KeySchema": schema("-", **{"type": "S", date: "N"})["KeySchema"],
            "Projection": {"ProjectionType": "ALL"},
        }
        for date in ("created", "updated")
    ]
    return App(layout, [], [], [], {}).create(world.dynamodb, world.s3)


def deploy(world, **mapping_or_preset):
    source = {"table": "example-app", "account": "acme", "mode": "enforce", **mapping_or_preset}
    world.settings = Settings.from_context({"allow_last_activity": True, "sources": {"app": source}})
    resources = {"region", "chats_table", "ledger_table", "audit_table", "bucket", "api_url"}
    world.config = world.settings.config(world.config.model_dump(include=resources))
    world.stores = Stores(world.config, world.stores.clients, threads=1)
    world.pipeline, world.deployment = Pipeline(world.stores, world.settings), Deployment(world.stores)


def write(world, app, chat_id, created, updated):
    """The dates are in days from now."""
    dates = {"created": created, "updated": updated}
    known = {
        name: int(world.now.timestamp()) + days * 86400 for name, days in dates.items() if days is not None
    }
    app.put(PK=f"THREAD#{chat_id}", SK="THREAD", type="chat", **known)


def in_app(world):
    rows = world.dynamodb.scan(TableName="example-app")["Items"]
    return {row["PK"]["S"].removeprefix("THREAD#") for row in rows if row["SK"]["S"] == "THREAD"}


def switched(world, **source):
    deploy(world, **source)
    world.api("PUT", "/v1/retention", **SWITCH)


@pytest.mark.parametrize("indexes", [{}, {"expiry_index": INDEXES["expiry_index"]}, INDEXES])
def test_idle_chats_go_and_a_switch_back_counts_and_takes_the_busy(world, app, indexes):
    switched(world, mapping=DATED | indexes)
    world.advance(days=40)
    for chat in (("idle", -39, -28), ("busy", -39, -27), ("young", -27, -27)):
        write(world, app, *chat)
    world.sweep()
    assert in_app(world) == {"busy", "young"}
    assert world.receipt(chat_id="idle")["expired"]["by"] == "last_activity"
    [place] = [
        one
        for one in world.api("GET", "/v1/places", account_id="acme", chat_id="busy")["places"]
        if one["count"]
    ]
    assert place["kept_by"] == "last_activity"
    back = SWITCH | {"counted_from": "creation"}
    assert world.api("PUT", "/v1/retention", **back, dry_run=True)["chats_in_apps"] == 1
    world.api("PUT", "/v1/retention", **back, expect_expiring=0, expect=409)
    world.api("PUT", "/v1/retention", **back, expect_expiring=1)
    world.sweep()
    assert in_app(world) == {"young"}


def test_a_switch_to_last_activity_is_not_blamed_for_chats_that_had_expired_already(world, app):
    deploy(world, mapping=DATED)
    write(world, app, "expired", -39, -1)
    world.api("PUT", "/v1/retention", **SWITCH, expect_expiring=0)
    world.sweep()
    assert in_app(world) == set()


def test_with_an_index_of_activity_busy_old_chats_are_not_read(world, app, monkeypatch):
    monkeypatch.setattr(table, "PAGE", 2)
    switched(world, mapping=DATED | INDEXES)
    world.advance(days=40)
    for number in range(20):
        write(world, app, f"busy{number}", -39, -1)
    with world.hook("Query", lambda _: None, when=naming("example-app")) as queries:
        world.sweep()
    assert queries.calls == 2


def test_a_write_that_races_the_sweep_keeps_the_chat(world, app):
    switched(world, mapping=DATED)
    world.advance(days=40)
    write(world, app, "c1", -39, -29)
    with meanwhile(
        world, "TransactWriteItems", lambda: write(world, app, "c1", -39, 0), when=naming("THREAD#c1")
    ):
        world.sweep()
    world.settle()
    assert in_app(world) == {"c1"}


def test_without_the_date_the_rule_is_refused_for_the_apps_account_only(world, app):
    deploy(world, mapping=UNDATED)
    assert world.api("PUT", "/v1/retention", **SWITCH, expect=400)["code"] == "no_activity_date"
    with pytest.raises(InvalidInput, match="app names no date of last activity"):
        world.account().set_retention(28, actor="admin", counted_from="last_activity")
    assert not world.api("GET", "/v1/retention", account_id="acme")["may_count_from_last_activity"]
    world.account("other").set_retention(28, actor="admin", counted_from="last_activity")


@pytest.mark.parametrize("mapping", [DATED, UNDATED])
def test_a_chat_whose_activity_is_unknown_stays_and_alarms(world, app, mapping):
    switched(world, mapping=DATED)
    deploy(world, mapping=mapping)
    world.advance(days=40)
    write(world, app, "old", -39, None)
    write(world, app, "young", -1, None)
    assert world.sweep() == {"SweepErrors": 1}
    assert in_app(world) == {"old", "young"}
    assert "finds no such time" in " ".join(world.cli("source", "plan", "app").out.split())


def test_a_chainlit_thread_counts_from_its_last_step(world, app):
    switched(world, preset="chainlit")
    world.advance(days=40)
    for chat_id, steps in (("idle", (39, 29)), ("busy", (39, 1))):
        app.put(PK=f"THREAD#{chat_id}", SK="THREAD", userId="ann")
        for days in steps:
            at = (world.now - timedelta(days)).isoformat()
            app.put(PK=f"THREAD#{chat_id}", SK=f"STEP#{days}", createdAt=at)
    world.sweep()
    assert in_app(world) == {"busy"}


@pytest.mark.parametrize(
    ("mapping", "problem"),
    [
        (UNDATED | INDEXES, "activity_index: needs `chat.active`"),
        (DATED | {"activity_index": INDEXES["activity_index"]}, "activity_index: needs"),
        (DATED | {"chat": DATED["chat"] | {"created": None}}, "chat.active: nothing expires"),
        (
            DATED | {"chat": DATED["chat"] | {"match": {"PK": "THREAD#{chat}"}, "whole_partition": True}},
            "chat.active: needs `from_partition`",
        ),
    ],
)
def test_a_mapping_that_could_misjudge_activity_is_refused(mapping, problem):
    with pytest.raises(ValueError, match=problem):
        Mapping.model_validate(mapping)
