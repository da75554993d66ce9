import pytest

from chatpurge.aws.dynamo import marshal
from chatpurge.core import keys
from chatpurge.core.clock import Deadline
from chatpurge.purge.repair import check, scheduled_check
from functions import check_store, wiring
from tests.world import Crash


@pytest.fixture
def world(make_world, monkeypatch):
    monkeypatch.setattr(check, "PAGE", 2)
    return make_world(check_days=7)


@pytest.fixture
def damage(world):
    """Three rows come back under a tombstone, beside living chats. One object has no owner."""
    chat = world.account().create_chat(user="u1", chat_id="back")
    chat.append("user", "one")
    chat.append("user", "two")
    backup = world.rows()
    chat.delete()
    world.settle()
    for row in backup.values():
        world.dynamodb.put_item(TableName="chats", Item=marshal(row))
    for number in range(4):
        world.account().create_chat(user="u1", chat_id=f"c{number}")
    world.s3.put_object(Bucket="files", Key="accounts/acme/chats/stray/messages/1", Body=b"1")
    # Its first row opens the purge again, and the rows on later pages are then on their way out.
    return {"under_tombstone": 1, "no_owner": 1}


def run(world, seconds=60):
    return scheduled_check.run_slice(world.stores, world.settings, Deadline(seconds))


def status(world):
    return world.api("GET", "/v1/status")["check"]


def scans(world, seconds=60):
    with world.hook("Scan", lambda _: None) as hook:
        run(world, seconds)
    return hook.calls


def test_slices_find_everything_once_and_erase_only_what_has_a_tombstone(world, damage):
    before = world.content()
    assert scans(world, 0) == 1
    assert (status(world)["running"], status(world)["finished_at"]) == (True, None)
    while status(world)["running"]:
        assert scans(world, 0) <= 1
    assert status(world)["found"] == damage
    assert [one["id"] for one in status(world)["examples"]] == ["back", "stray"]
    assert [one["repaired"] for one in status(world)["examples"]] == [True, False]
    assert world.content().keys() == before.keys()
    assert "last finished 2026-06-01" in (said := world.cli("status").out)
    assert "chat back" in said
    world.settle()
    assert world.content() == {key: value for key, value in before.items() if "back" not in repr(key)}


def test_a_round_starts_every_check_days_and_a_clean_one_clears_the_status(world, damage):
    run(world)
    world.settle()
    world.s3.delete_objects(
        Bucket="files",
        Delete={
            "Objects": [
                {"Key": one["Key"], "VersionId": one["VersionId"]}
                for one in world.s3.list_object_versions(Bucket="files")["Versions"]
            ]
        },
    )
    world.advance(days=6, hours=20)
    assert scans(world) == 0
    assert status(world)["found"] == damage
    world.advance(minutes=15)
    assert not run(world)
    assert status(world)["found"] == {}
    assert "found nothing" in world.cli("status").out


def test_a_slice_that_dies_after_a_finding_loses_no_alarm(world, damage, monkeypatch):
    def die(_):
        raise Crash

    with (
        world.hook("PutItem", die, after=True, when=lambda params: "finished_at" in params["Item"]),
        pytest.raises(Crash),
    ):
        run(world)
    published = []
    monkeypatch.setattr(wiring, "stores", lambda: world.stores)
    monkeypatch.setattr(wiring, "settings", lambda: world.settings)
    monkeypatch.setattr(check_store.metrics, "publish", lambda _, values: published.append(values))
    for minutes in (5, 60):
        world.advance(minutes=minutes)
        check_store.handler({}, None)
    assert published == [{"CheckRuns": 1, "CheckFound": 1}, {"CheckRuns": 1, "CheckFound": 0}]


def test_a_slice_that_was_overtaken_does_not_put_the_round_back(world, damage):
    run(world, 0)
    with world.hook("Scan", lambda _: run(world), times=1):
        run(world, 0)
    assert (status(world)["running"], status(world)["found"]) == (False, damage)


def test_a_round_starts_anew_on_a_restored_table(world, damage):
    row = {**keys.CHECK._asdict(), "revision": 1, "table": "before", "cursor": "[3, null]"}
    world.dynamodb.put_item(TableName="ledger", Item=marshal(row))
    run(world)
    assert status(world)["found"] == damage


def test_it_runs_every_week_by_default(make_world):
    world = make_world()
    assert (scans(world), status(world)["every_days"]) == (1, 7)


def test_without_check_days_the_stacks_own_table_is_not_read(make_world):
    assert scans(make_world(check_days=0)) == 0


def test_without_check_days_a_restored_table_is_checked_once(make_world):
    world = make_world(check_days=0, chats_table="chats")
    assert [scans(world), scans(world)] == [1, 0]
