"""What a look finds, what it says of what it cannot see, and when it alarms."""

import json
import re
from datetime import timedelta

import pytest
from botocore.exceptions import ClientError

from chatpurge.core.clock import Deadline
from chatpurge.evidence.receipt_phrases import translated
from chatpurge.ledger import findings
from chatpurge.operations import discovering
from chatpurge.retention.discovery import buckets, looking, recovery_points, tables
from functions import discover, wiring
from tests.discovery.aws_account import table_arn
from tests.discovery.kit import BEDROCK, look
from tests.web.client import Pages

EXPIRING = {"Status": "Enabled", "Filter": {}, "Expiration": {"Days": 30}}


def present(discovered):
    there = [one for one in discovered["findings"] if not one["gone_at"]]
    return sorted(((one["topic"], one["bound"], one["days"]) for one in there), key=str)


def failed(discovered):
    return {(one["topic"], one["store"]): one["error"] for one in discovered["asked"] if one["error"]}


def everything(world):
    aws = world.aws
    aws.recovery["chats"], aws.kinesis["chats"] = 35, 36
    aws.stream("NEW_IMAGE")
    aws.tables["chats"]["Replicas"] = [{"RegionName": "us-east-1"}, {"RegionName": "eu-west-1"}]
    aws.back_up()
    aws.back_up(BackupType="SYSTEM", BackupExpiryDateTime=world.now + timedelta(35))
    aws.back_up(BackupStatus="DELETED")
    aws.back_up("another-apps")
    aws.export()
    aws.recovery_point(table_arn("chats"), days=90)
    aws.recovery_point("arn:aws:s3:::files", days=20, kind="recovery-point:continuous")
    aws.replicate()
    aws.locks["files"] = {"Rule": {"DefaultRetention": {"Mode": "COMPLIANCE", "Years": 1}}}
    aws.log_calls(days=14)


def test_every_kind_of_copy_is_found_with_its_end(world):
    everything(world)
    assert present(look(world)) == [
        ("backups", "until_deleted", None),
        ("backups", "up_to", None),
        ("exports", "until_deleted", None),
        ("invocation_logging", "up_to", 17),
        ("kinesis", "up_to", 1.5),
        ("object_lock", "at_least", 365),
        ("point_in_time_recovery", "up_to", 35),
        ("recovery_points", "up_to", 20),
        ("recovery_points", "up_to", None),
        ("replicas", "unknown", None),
        ("replication", "until_deleted", None),
        ("stream", "up_to", 1),
    ]


def test_what_holds_no_chat_is_no_finding(world):
    world.aws.recovery["chats"] = 7
    world.aws.stream("KEYS_ONLY")
    world.aws.replicate(Filter={"Prefix": "logs/"})
    world.aws.log_calls()
    world.aws.logging["us-east-1"]["textDataDeliveryEnabled"] = False
    discovered = look(world)
    assert (discovered["findings"], discovered["complete"], len(discovered["asked"])) == ([], True, 12)


def test_a_look_that_finds_nothing_new_adds_nothing_and_stores_no_backups_name(world):
    everything(world)
    first = look(world)["findings"]
    entries = {key for key in world.rows("ledger") if key[0] == "FOUND"}
    assert look(world)["findings"] == first
    assert {key for key in world.rows("ledger") if key[0] == "FOUND"} == entries
    assert world.aws.calls["describe_export"] == 1
    assert "SECRET" not in repr(world.rows("ledger"))


@pytest.mark.parametrize("code", ["AccessDeniedException", "ThrottlingException"])
def test_a_failing_call_is_said_and_takes_no_finding_away(world, code):
    everything(world)
    before = look(world)["findings"]
    for operation in sorted(set(world.aws.calls) - {"describe_export"}):
        world.aws.failing = {operation: code}
        discovered = look(world)
        assert set(failed(discovered).values()) == {code}, operation
        assert (discovered["findings"], discovered["complete"]) == (before, False), operation


@pytest.mark.parametrize(
    ("code", "expected"),
    [("AccessDeniedException", [("recovery_points", "unknown", None)]), ("ThrottlingException", [])],
)
def test_only_a_refusal_leaves_a_new_copy_without_a_known_end(world, code, expected):
    world.aws.recovery_point(table_arn("chats"), days=30)
    world.aws.failing = {"describe_recovery_point": code}
    assert present(look(world)) == expected
    world.aws.failing = {}
    assert present(look(world)) == [("recovery_points", "up_to", None)]


def test_a_look_that_runs_out_of_time_says_so(world):
    world.aws.back_up()
    look(world)
    world.look(seconds=0)
    discovered = world.api("GET", "/v1/discovery")
    assert {one["error"] for one in discovered["asked"]} == {"OutOfTime"}
    assert present(discovered) == [("backups", "until_deleted", None)]


def test_a_slow_look_closes_nothing_that_a_later_one_found(world):
    def later_look(operation, params, send):
        if operation == "get_account_data_retention":
            world.aws.intercept = lambda operation, params, send: send(params)
            world.aws.back_up()
            look(world)
        return send(params)

    world.aws.stream("NEW_IMAGE")
    world.aws.intercept = later_look
    discovered = look(world)
    assert present(discovered) == [("backups", "until_deleted", None), ("stream", "up_to", 1)]
    assert len(discovered["findings"]) == 2


def test_a_recovery_point_that_outstays_its_end_has_none(world):
    world.aws.recovery_point(table_arn("chats"), days=1)
    look(world)
    world.advance(days=2)
    assert present(look(world)) == [("recovery_points", "until_deleted", None)]


@pytest.mark.parametrize(
    ("rules", "versioned", "days"),
    [
        (None, False, None),
        ([EXPIRING], False, 31),
        ([EXPIRING | {"Filter": {"Prefix": "calls/"}}], False, 31),
        ([EXPIRING | {"Filter": {"Prefix": "other/"}}], False, None),
        ([EXPIRING | {"Filter": {"ObjectSizeLessThan": 9}}], False, None),
        ([EXPIRING | {"Status": "Disabled"}], False, None),
        ([EXPIRING], True, None),
        ([EXPIRING | {"NoncurrentVersionExpiration": {"NoncurrentDays": 5}}], True, 37),
        (
            [EXPIRING | {"NoncurrentVersionExpiration": {"NoncurrentDays": 5, "NewerNoncurrentVersions": 1}}],
            True,
            None,
        ),
    ],
)
def test_logs_in_a_bucket_end_only_if_a_rule_removes_every_version(world, rules, versioned, days):
    world.aws.logging["us-east-1"] = {"s3Config": {"bucketName": "logs", "keyPrefix": "calls"}}
    world.aws.lifecycles = {"logs": rules} if rules else {}
    world.aws.versioned = {"logs"} if versioned else set()
    assert present(look(world)) == [("invocation_logging", "up_to" if days else "until_deleted", days)]


def test_bedrock_is_asked_in_our_region_and_in_those_of_the_connections(make_world):
    asked = look(make_world(connections={"tokyo": BEDROCK["tokyo"]}))["asked"]
    assert {one["store"]: one["text"][:5] for one in asked if one["topic"] == "retention_mode"} == {
        "Bedrock in us-east-1": "none:",
        "Bedrock in ap-northeast-1": "none:",
    }


def test_each_new_copy_without_an_end_alarms_once_even_if_cloudwatch_fails_at_first(world):
    world.aws.stream("NEW_IMAGE")
    look(world)
    world.aws.back_up()
    world.aws.export()
    world.aws.failing = {"alarm": "InternalFailure"}
    with pytest.raises(ClientError):
        look(world)
    assert len(world.api("GET", "/v1/discovery")["findings"]) == 3
    world.aws.failing = {}
    for more in (lambda: None, world.aws.export, lambda: None, world.aws.back_up):
        more()
        look(world)
    assert world.aws.alarms == [2, 1]


def test_the_command_looks_and_lists_every_page(world, monkeypatch):
    monkeypatch.setattr(discovering, "FINDINGS_A_PAGE", 3)
    monkeypatch.setattr(findings, "PER_ENTRY", 2)
    assert "No look has finished" in world.cli("discover", "--last").out
    made = [world.aws.back_up() for _ in range(7)]
    world.aws.failing = {"list_exports": "AccessDeniedException"}
    listed = json.loads(world.cli("discover", "--json").out)
    assert ([one["resource"] for one in listed["findings"]], listed["complete"]) == (made[::-1], False)
    text = world.cli("discover", "--last").out
    assert re.search(r"Exports to S3 +could not look \(AccessDeniedException\)", text)
    assert f"{made[-1]}: NO END" in text
    world.role = "auditor"
    assert (world.cli("discover", "--last").code, world.cli("discover").code) == (0, 1)


def test_the_console_lists_findings_and_what_could_not_be_looked_at(make_world):
    world = make_world(web=True)
    everything(world)
    world.aws.failing = {"list_exports": "AccessDeniedException"}
    visitor = Pages(world).sign_in("operator")
    assert "No look has finished yet" in visitor.get("discovery").text
    text = visitor.submit("discovery").text
    for words in (
        "On-demand backups of table chats",
        "No end",
        "Exports to S3 Could not look",
        "17 days after",
    ):
        assert words in text
    assert "テーブル chats のレプリカ" in visitor.get("discovery", lang="ja").text
    assert "Look now" not in Pages(world).sign_in("auditor").get("discovery").text


def test_every_phrase_has_its_japanese():
    modules = (buckets, tables)
    constants = [text for one in modules for name, text in vars(one).items() if name.isupper()]
    phrases = {one for one in constants if isinstance(one, str) and one[0].isupper()} | {
        *findings.TITLES.values()
    }
    assert [one for one in phrases if translated(one, "ja") == one] == []


def test_real_clients_find_what_moto_has(moto_world):
    world, dynamodb = moto_world, moto_world.dynamodb
    backup = dynamodb.create_backup(TableName="chats", BackupName="before")["BackupDetails"]["BackupArn"]
    stream = {"StreamEnabled": True, "StreamViewType": "OLD_IMAGE"}
    dynamodb.update_table(TableName="chats", StreamSpecification=stream)
    world.aws.replicate(Prefix="")
    world.s3.put_bucket_replication(Bucket="files", ReplicationConfiguration=world.aws.replication["files"])
    looking.look(world.pipeline, looking.clients_of(world.session), world.aws.alarm, Deadline(60))
    found = {one["topic"]: one["resource"] for one in world.api("GET", "/v1/discovery")["findings"]}
    assert (found.keys(), found["backups"]) == ({"backups", "stream", "replication"}, backup)


def test_years_of_recovery_points_are_read_again_in_turns_and_each_when_its_end_has_come(world, monkeypatch):
    def read_by_a_look():
        read.clear()
        world.advance(hours=1)
        world.look()
        return set(read)

    def still_there():
        return {one.resource: one for one in world.pipeline.findings.refresh().findings if not one.gone_at}

    read, lasting = [], recovery_points._lasting
    monkeypatch.setattr(recovery_points, "_READ_AGAIN", 10, raising=False)
    monkeypatch.setattr(
        recovery_points, "_lasting", lambda *both: read.append(both[1]["RecoveryPointArn"]) or lasting(*both)
    )
    points = [world.aws.recovery_point(table_arn("chats"), days=30) for _ in range(40)]
    every, first = read_by_a_look(), still_there()
    turns = [read_by_a_look() for _ in range(4)]
    assert (len(every), sum(map(len, turns)), set().union(*turns)) == (40, 40, every)
    assert still_there() == first
    for point in points:
        world.aws.keep(point, 90)
    world.advance(days=30)
    assert read_by_a_look() == every
    assert {arn for arn, one in still_there().items() if one.ends_at > first[arn].ends_at} == every


def test_only_a_look_that_is_finished_is_a_heartbeat(world, monkeypatch):
    published = []
    monkeypatch.setattr(wiring, "stores", lambda: world.stores)
    monkeypatch.setattr(wiring, "pipeline", lambda: world.pipeline)
    monkeypatch.setattr(looking, "clients_of", lambda _: world.aws.connect)
    monkeypatch.setattr(discover.metrics, "publish", lambda _, values: published.append(values))
    discover.handler({}, None)
    monkeypatch.setattr(findings, "save_look", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        discover.handler({}, None)
    assert published == [{"DiscoverRuns": 1}]
