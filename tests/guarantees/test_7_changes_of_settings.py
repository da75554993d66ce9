"""Guarantee 7: no change of settings makes a purge forget a store, or a receipt a copy."""

from datetime import timedelta

import pytest

from chatpurge.aws.stores import Stores
from chatpurge.core.config import Policy
from chatpurge.deployment.context import Pipeline
from chatpurge.deployment.settings import Settings
from tests.mapped import apps
from tests.operations.sample import deliver, event

VERTEX = {"gcp": {"provider": "vertex"}, "openai": {"provider": "openai", "secret": "key"}}
SHORTER_LOG = {"source": "Our contract", "checked": "2026-06-01", "remove": ["abuse-log"]}


def redeploy(world, **settings):
    world.advance(seconds=1)
    world.settings = Settings.from_context(settings)
    config = world.config.model_copy(update=world.settings.model_dump(include=set(Policy.model_fields)))
    world.pipeline = Pipeline(Stores(config, world.stores.clients, threads=1), world.settings)
    # As the dispatcher does within the minute.
    world.pipeline.terms.refresh()
    world.advance(seconds=1)


def said(world, **subject):
    return {name: value for name, value in world.receipt(**subject).items() if name != "issued_at"}


def purge(world, **selection):
    return {
        "request_id": world.api("POST", "/v1/purges", account_id="acme", ticket="T-1", **selection)[
            "request_id"
        ]
    }


@pytest.fixture
def app(world):
    app = apps.preset("genu", world.now)
    app.create(world.dynamodb, world.s3)
    redeploy(world, sources={"app": app.source | {"mode": "enforce"}})
    return app


def without_the_source(world, app, how):
    redeploy(world, sources={"app": app.source | {"mode": "observe"}} if how == "SourceObserved" else {})


@pytest.mark.parametrize("how", ["UnknownSource", "SourceObserved"])
def test_guarantee_7_confirmed_receipts_keep_a_sources_remaining_copies(world, app, how):
    subjects = [purge(world, chat_ids=[app.chats[0].id]), {"chat_id": app.chats[0].id}, {}]
    world.api("POST", "/v1/offboardings", account_id="acme", ticket="T-2")
    world.run_for(hours=4)
    before = [said(world, **subject) for subject in subjects]
    assert all(one["state"] == "confirmed" and len(one["remaining_copies"]) > 1 for one in before)
    without_the_source(world, app, how)
    assert [said(world, **subject) for subject in subjects] == before


@pytest.mark.parametrize("how", ["UnknownSource", "SourceObserved"])
@pytest.mark.parametrize("in_grace", [False, True])
def test_guarantee_7_an_offboarding_waits_for_a_source_that_has_gone(world, app, how, in_grace):
    world.account().create_chat(user="u1")
    if in_grace:
        deliver(world, event(world))
    else:
        world.api("POST", "/v1/offboardings", account_id="acme", ticket="T-2")
    before = app.state()
    without_the_source(world, app, how)
    world.run_for(hours=80 if in_grace else 4)

    assert (app.state(), world.content()) == (before, {})
    assert [world.receipt()[fact] for fact in ("state", "waiting_on")] == ["hidden", "error"]
    [late] = world.api("GET", "/v1/status")["overdue"]
    assert (late["store"], late["error"]) == ("app", how)

    redeploy(world, sources={"app": app.source | {"mode": "enforce"}})
    world.run_for(hours=5)
    receipt = world.receipt()
    assert (receipt["state"], receipt["members"]["total"]) == ("confirmed", len(app.chats) + 1)
    assert not [copy for copy in receipt["remaining_copies"] if "observe" in copy["what"]]


def test_guarantee_7_a_later_purge_says_that_a_source_was_removed(world, app):
    redeploy(world)
    request = purge(world, user_id="user-a")
    world.run_for(hours=1)
    receipt = world.receipt(**request)
    assert receipt["state"] == "confirmed"
    assert f"Source app (table {app.source['table']}) was removed" in receipt["notes"][-1]


@pytest.mark.parametrize(
    "change", [{"backup_days": 1}, {"backup_days": 0}, {"catalogue": {"openai": SHORTER_LOG}}]
)
def test_guarantee_7_shorter_terms_move_no_date(make_world, change):
    world = make_world(connections=VERTEX)
    for chat_id in ("old", "new"):
        world.account().create_chat(user="u1", chat_id=chat_id)
        world.account().track(connection="openai", model="gpt-6-luna", chat_id=chat_id)
    world.account().chat("old").delete()
    world.run_for(hours=2)
    before = said(world, chat_id="old")
    redeploy(world, connections=VERTEX, **change)
    world.account().chat("new").delete()
    world.run_for(hours=2)

    def terms(receipt):
        return {(copy["what"], copy["days"]) for copy in receipt["remaining_copies"]}

    assert said(world, chat_id="old") == before
    assert terms(before) - terms(said(world, chat_id="new"))


@pytest.mark.parametrize(("days_later", "kept_for"), [(3, 35), (8, 7)])
def test_guarantee_7_longer_backups_prolong_only_a_copy_that_still_exists(world, days_later, kept_for):
    world.account().create_chat(user="u1", chat_id="c1").delete()
    world.run_for(days=days_later)
    redeploy(world, backup_days=35)
    assert [copy["days"] for copy in world.receipt(chat_id="c1")["remaining_copies"]] == [kept_for]


def test_guarantee_7_a_users_receipt_covers_their_earlier_chats_for_as_long_as_it_lasts(make_world):
    world = make_world(connections=VERTEX)
    account = world.account()
    folder = account.create_folder("Q3")
    earlier = account.create_chat(user="u1", chat_id="earlier", folder_id=folder.id)
    earlier.attach("a.csv", b"1")
    folder.attach("b.csv", b"2", user="u1")
    folder.attach("c.csv", b"3", user="u2")
    account.track(connection="openai", model="gpt-6-luna", chat_id="earlier")
    account.track(connection="gcp", model="unlisted", chat_id="earlier")
    earlier.delete()
    world.run_for(hours=2)
    for user in ("u1", "u2"):
        account.create_chat(user=user)
    preview = world.api("POST", "/v1/previews", account_id="acme", user_id="u1")
    request, neighbour = purge(world, user_id="u1"), purge(world, user_id="u2")
    world.run_for(hours=2)

    receipt = world.receipt(**request)
    at_providers = world.receipt(chat_id="earlier")["remaining_copies"][1:]
    assert len(at_providers) > 1
    assert receipt["remaining_copies"][1:] == at_providers
    assert (receipt["state"], receipt["last_copy_lapses_at"]) == ("confirmed", None)
    assert (preview["files_staying"], receipt["stayed"]["folder_files"]) == (2, 2)
    assert len(world.receipt(**neighbour)["remaining_copies"]) == 1

    # As TTL does, hours or years before it removes the request.
    for pk, sk in world.rows("ledger"):
        if sk.startswith("chat#") or pk.startswith("OUTCOME#"):
            world.dynamodb.delete_item(TableName="ledger", Key={"pk": {"S": pk}, "sk": {"S": sk}})
    assert sorted(world.receipt(**request)["remaining_copies"], key=str) == sorted(
        receipt["remaining_copies"], key=str
    )


def test_guarantee_7_a_users_request_waits_for_an_earlier_chats_copy(make_world):
    world = make_world(
        connections={"openai": {"provider": "openai", "secret": "missing", "base_url": "http://127.0.0.1:9"}}
    )
    chat = world.account().create_chat(user="u1", chat_id="earlier")
    world.account().track(connection="openai", remote_id="resp_1", chat_id="earlier")
    chat.delete()
    world.first_pass()
    request = purge(world, user_id="u1")
    world.run_for(hours=2)
    receipt = world.receipt(**request)
    assert (receipt["state"], receipt["waiting_on"]) == ("erased", "provider")
    assert [copy["outcome"] for copy in receipt["copies"]] == ["pending"]
    assert "Request Confirmed" not in [row["action"] for row in world.rows("audit").values()]


def test_an_account_keeps_a_period_that_is_no_longer_on_offer(world, monkeypatch):
    monkeypatch.setattr("chatpurge.sources.mapped.table.PAGE", 1)
    world.dynamodb.create_table(
        TableName="tickets",
        BillingMode="PAY_PER_REQUEST",
        KeySchema=[{"AttributeName": "id", "KeyType": "HASH"}],
        AttributeDefinitions=[
            {"AttributeName": name, "AttributeType": kind}
            for name, kind in (("id", "S"), ("type", "S"), ("at", "N"))
        ],
        GlobalSecondaryIndexes=[
            {
                "IndexName": "oldest",
                "KeySchema": [
                    {"AttributeName": "type", "KeyType": "HASH"},
                    {"AttributeName": "at", "KeyType": "RANGE"},
                ],
                "Projection": {"ProjectionType": "KEYS_ONLY"},
            }
        ],
    )
    for days in (20, 18, 16, 10):
        at = int((world.now - timedelta(days=days)).timestamp())
        item = {"id": {"S": f"acme#c{days}"}, "type": {"S": "chat"}, "at": {"N": str(at)}}
        world.dynamodb.put_item(TableName="tickets", Item=item)
    mapping = {
        "keys": {"partition": "id"},
        "chat": {"match": {"id": "{account}#{chat}"}, "created": {"value": "at", "format": "epoch_seconds"}},
        "expiry_index": {"name": "oldest", "partition": "type", "values": ["chat"]},
    }
    world.account().set_retention(14, actor="admin")
    source = {"mapping": mapping, "table": "tickets", "mode": "enforce"}
    redeploy(world, retention_choices=[28, 60], sources={"app": source})
    world.sweep()
    assert [item["id"]["S"] for item in world.dynamodb.scan(TableName="tickets")["Items"]] == ["acme#c10"]


def test_guarantee_7_a_purge_waits_for_a_function_that_was_removed_while_it_was_open(world):
    redeploy(world, connections={"vectors": {"provider": "lambda", "function": "erase-embeddings"}})
    world.account().create_chat(user="u1", chat_id="open").delete()
    redeploy(world)
    world.account().create_chat(user="u1", chat_id="later").delete()
    world.run_for(hours=8)

    assert [said(world, chat_id="open")[fact] for fact in ("state", "waiting_on")] == ["erased", "provider"]
    assert said(world, chat_id="later")["state"] == "confirmed"
    [late] = world.api("GET", "/v1/status")["overdue"]
    assert (late["id"], late["store"], late["error"]) == ("open", "vectors", "UnknownConnection")


@pytest.mark.parametrize("later", [{}, {"tokyo": {"provider": "bedrock", "region": "eu-west-1"}}])
def test_a_call_keeps_its_region_when_its_connection_is_removed_or_moved(make_world, later):
    world = make_world(connections={"tokyo": {"provider": "bedrock", "region": "ap-northeast-1"}})
    chat = world.account().create_chat(user="u1", chat_id="c1")
    world.account().track(connection="tokyo", model="anthropic.claude-fable-5", chat_id="c1")
    chat.delete()

    redeploy(world, connections=later)
    world.run_for(hours=3)

    remaining = world.receipt(chat_id="c1")["remaining_copies"]
    assert {one["place"] for one in remaining if one["holder"] == "AWS"} == {"ap-northeast-1 (Japan)"}
