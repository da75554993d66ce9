"""The setting `lanes` changes under open purges, while backends go on with the number that they read."""

import pytest
from botocore.exceptions import ClientError

from chatpurge import Deployment
from chatpurge.aws.dynamo import marshal
from chatpurge.aws.stores import Stores
from chatpurge.core import keys
from chatpurge.core.clock import Deadline
from chatpurge.core.errors import InvalidInput
from chatpurge.deployment.context import Pipeline
from chatpurge.deployment.settings import Settings
from chatpurge.ledger import audit, holds
from chatpurge.purge.erasing import lanes
from chatpurge.purge.monitoring import status
from chatpurge.purge.repair import retrying
from tests.guarantees.test_6_lanes import dispatch
from tests.library.kit import DENIED
from tests.races.scene import SETTINGS, naming


def deploy(world, count):
    """`world.deployment` stays a backend that read the setting before."""
    world.config = world.config.model_copy(update={"lanes": count})
    world.stores = Stores(world.config, world.stores.clients, threads=1)
    world.pipeline = Pipeline(world.stores, world.settings)


def delete_chats(deployment, prefix, count=12):
    for number in range(count):
        deployment.account("acme").create_chat("u1", chat_id=f"{prefix}{number}").delete()


def purges(world):
    return {row["id"]: row for (pk, _), row in world.rows("ledger").items() if pk == "PURGE#acme"}


def states(world):
    return [row["state"] for row in purges(world).values()]


def run_schedule(world, minutes):
    """Only what is deployed finds the work: the dispatcher each minute, and the executions that it starts."""
    turns = []
    for _ in range(minutes):
        turns += dispatch(world, scheduled=True)
        lanes.look_for_strays(world.stores)
        world.advance(minutes=1)
        turns = [turn for turn in (lanes.run_turn(world.pipeline, one)[0] for one in turns) if turn.more]


@pytest.fixture
def make_world(make_world):
    return lambda **settings: make_world(**{"second_pass_seconds": 300} | settings)


@pytest.mark.parametrize(("before", "after"), [(4, 16), (16, 4), (16, 1), (7, 9)])
def test_guarantee_6_a_change_of_lanes_strands_and_delays_nothing(make_world, before, after):
    world = make_world(lanes=before)
    world.account().create_chat("u1", chat_id="stays").append("user", "hello")
    staying = world.content()
    run_schedule(world, 1)
    delete_chats(world.deployment, "open")
    deploy(world, after)
    delete_chats(world.deployment, "cached")
    delete_chats(Deployment(world.stores), "new")
    assert max(keys.number_of_lane(row["lane"]) for row in purges(world).values()) >= min(before, after)
    assert world.api("GET", "/v1/status")["working"] == 36
    assert world.api("GET", "/v1/reports", since="2026-06-01T00:00Z")["open"]["purges"] == 36

    run_schedule(world, 15)
    assert (world.content(), states(world)) == (staying, ["erased"] * 36)
    run_schedule(world, 5)
    assert states(world) == ["confirmed"] * 36
    for whose in ({}, {"account_id": "acme"}):
        assert world.api("GET", "/v1/reports", since="2026-06-01T00:00Z", **whose)["purges"]["count"] == 36


def test_guarantee_6_lanes_that_no_dispatch_heard_of_are_found_within_64_minutes(make_world):
    world = make_world(lanes=256)
    deploy(world, 4)
    delete_chats(world.deployment, "c", 1)
    assert keys.number_of_lane(purges(world)["c0"]["lane"]) >= 4
    for _ in range(64):
        world.advance(minutes=1)
        lanes.look_for_strays(world.stores)
    run_schedule(world, 1)
    assert world.content() == {}


def test_guarantee_6_late_work_in_a_lane_that_was_given_up_is_overdue(make_world):
    world = make_world(lanes=16)
    run_schedule(world, 1)
    deploy(world, 4)
    delete_chats(world.deployment, "c")
    world.advance(hours=2)
    assert {one.id for one in status.overdue(world.stores)} == set(purges(world))


def test_guarantee_6_a_deleted_folder_does_not_wait_for_quiet_lanes(make_world):
    world = make_world(lanes=64)
    folder = world.account().create_folder("Q3", folder_id="f1")
    world.account().create_chat("u1", chat_id="c1", folder_id="f1")
    run_schedule(world, 1)
    folder.delete()
    run_schedule(world, 1)
    assert purges(world)["c1"]["state"] == "hidden"


def test_guarantee_5_a_release_resumes_erasure_in_a_quiet_lane_although_the_index_lags(make_world):
    world = make_world(lanes=64)
    hold = world.api("POST", "/v1/holds", account_id="acme", ticket="T-1", as_given=True)
    delete_chats(world.deployment, "c", 1)
    run_schedule(world, 17)
    held = purges(world)["c0"]
    assert (held["waiting_on"], keys.number_of_lane(held["lane"]) >= 4) == ("hold", True)

    holds.release(world.stores, hold["id"], actor="legal")
    retrying.make_due(world.stores, ["hold"], "acme", Deadline(60))
    as_it_was = {"Items": [marshal(held)], "Count": 1}
    with world.hook("Query", lambda _: as_it_was, when=naming(f"'{held['lane']}'")) as lagging:
        assert dispatch(world) == []
    assert lagging.calls == 1
    run_schedule(world, 1)
    assert world.content() == {}


def test_guarantee_6_the_schedule_starts_a_quiet_lane_that_a_call_failed_to_start(make_world):
    world = make_world(lanes=64, **SETTINGS)
    delete_chats(world.deployment, "c", 1)
    run_schedule(world, 22)
    world.account().track(connection="openai", model="gpt-5", chat_id="c0")
    assert states(world) != ["confirmed"]
    with world.hook("StartExecution", lambda _: DENIED), pytest.raises(ClientError):
        lanes.dispatch(world.stores, "workflow")
    assert [turn.lane for turn in dispatch(world, scheduled=True)] == [purges(world)["c0"]["lane"]]


def test_an_idle_dispatcher_reads_256_lanes_once_in_a_cooldown(make_world):
    world = make_world(lanes=256)
    with world.hook("Query", lambda _: None, when=lambda params: params.get("IndexName") == "due") as queries:
        for _ in range(14):
            assert dispatch(world, scheduled=True) == status.overdue(world.stores) == []
            world.advance(minutes=1)
    assert queries.calls == 504 + 14 * 2 * 8


def test_the_audit_trail_is_whole_and_in_order_over_its_shards(make_world, monkeypatch):
    monkeypatch.setattr(audit, "_PAGE", 4)
    monkeypatch.setattr(audit, "_MIN_ROWS_PER_SHARD", 2)
    world = make_world(lanes=16)
    run_schedule(world, 1)
    ids = [f"c{number}" for number in range(60)]
    for chat_id in ids:
        world.account().create_chat("u1", chat_id=chat_id).delete()
        world.account("acme/1").create_chat("u1", chat_id=f"other-{chat_id}").delete()
        world.advance(seconds=1)
    deploy(world, 4)
    assert {pk for pk, _ in world.rows("audit")} >= {"A#acme", "A#acme/1", "A#acme/2", "A#acme/3"}

    pages = [world.api("GET", "/v1/audit", account_id="acme")]
    while cursor := pages[-1]["cursor"]:
        pages.append(world.api("GET", "/v1/audit", account_id="acme", cursor=cursor))
    assert [entry["id"] for page in pages for entry in page["entries"]] == ids

    newest_first, after = [], "~"
    while after:
        rows, after = audit.rows_after(world.stores, "acme", after, backwards=True)
        newest_first += [row["id"] for row in rows]
    assert newest_first == ids[::-1]


def test_the_audit_trail_has_the_rows_of_a_backend_whose_lanes_no_dispatch_heard_of(make_world):
    """Unlike a chat's deletion, these leave no record in a later lane by which the number is found."""
    world = make_world(lanes=256)
    deploy(world, 4)
    world.account().create_chat("u1", chat_id="c0")
    world.account().record_network_access("c0", host="example.com", allowed=True)
    world.advance(seconds=1)
    world.account().create_folder("Q3", folder_id="f1").delete()
    assert "A#acme" not in {pk for pk, _ in world.rows("audit")}
    entries = world.api("GET", "/v1/audit", account_id="acme")["entries"]
    assert [entry["action"] for entry in entries] == ["Network Access", "Folder Hidden"]


@pytest.mark.parametrize("count", [0, 257])
def test_a_number_of_lanes_out_of_bounds_is_refused(count):
    with pytest.raises(InvalidInput, match="wrong setting lanes"):
        Settings.from_context({"lanes": count})
