"""The runbook's bad day: the chats table is restored from a backup, and erasure is left paused."""

import json
from types import SimpleNamespace

import pytest

import chatpurge
from tests.e2e.deployed import eventually
from tests.e2e.evidence import alarm_notices, content, without
from tests.e2e.planting import Planted
from tests.tables import read_table

ACME = "restore"


def copy_table(dynamodb, source, target):
    """Stands in for a backup taken now and restored later."""
    table = dynamodb.describe_table(TableName=source)["Table"]
    indexes = [
        {part: index[part] for part in ("IndexName", "KeySchema", "Projection")}
        for index in table["GlobalSecondaryIndexes"]
    ]
    dynamodb.create_table(
        TableName=target,
        BillingMode="PAY_PER_REQUEST",
        KeySchema=table["KeySchema"],
        AttributeDefinitions=table["AttributeDefinitions"],
        GlobalSecondaryIndexes=indexes,
    )
    dynamodb.get_waiter("table_exists").wait(TableName=target, WaiterConfig={"Delay": 2, "MaxAttempts": 150})
    for item in (
        dynamodb.get_paginator("scan").paginate(TableName=source, ConsistentRead=True).search("Items[]")
    ):
        dynamodb.put_item(TableName=target, Item=item)


@pytest.fixture(scope="module")
def story(deployed):
    dynamodb, planted = deployed.client("dynamodb"), Planted(deployed)
    account = chatpurge.connect().account(ACME)
    planted.chat(account, "purged")
    planted.chat(account, "stays")
    lost_table, restored_table = deployed.config.chats_table, deployed.own_name("restored")
    copy_table(dynamodb, lost_table, restored_table)
    deployed.cli(
        "purge", ACME, "--chat", "purged", "--request-id", "r1", "--ticket", "SUP-6", "--yes", "--wait"
    )
    # Its row is not in the backup, so its object will have no owner, and no tombstone either.
    account.create_chat("u1", chat_id="after-backup").attach("new.csv", b"new")
    lost_rows = read_table(dynamodb, lost_table)

    # Paused first, since the scheduled check starts by itself on the restored table.
    deployed.cli("pause", "--ticket", "INC-1")
    with alarm_notices(deployed) as inbox:
        try:
            deployed.redeploy(chats_table=restored_table, overdue_seconds=1)
            account = chatpurge.connect().account(ACME)
            restored = content(deployed)
            # The schedule would, within five minutes.
            deployed.client("lambda").invoke(FunctionName=f"{deployed.stack_name}-check_store")
            readable = {chat.id for chat in account.chats()}
            deployed.await_receipt(ACME, waiting_on="pause", chat_id="purged")
            check = deployed.cli("check", "--json", check=False)
            eventually(lambda: len(deployed.api().get("/v1/status")["overdue"]) > 1, "the work to be overdue")
            status = deployed.cli_json("status", "--overdue")
            # The schedule would, within a minute.
            deployed.client("lambda").invoke(FunctionName=f"{deployed.stack_name}-dispatch")
            alarm = f"{deployed.stack_name}-overdue"
            notices = inbox.take_until(lambda found: alarm in repr(found), "the alarm")
            while_paused = content(deployed)
        finally:
            deployed.cli("resume", "--ticket", "INC-1")
        deployed.await_receipt(ACME, "confirmed", request_id="r1")
        deployed.cli("run", "--wait")
        after, overdue_after = content(deployed), deployed.api().get("/v1/status")["overdue"]
    return SimpleNamespace(**locals())


def findings(done):
    return {
        (one["account_id"], one["id"], one["problem"], one["repaired"])
        for one in json.loads(done.stdout)["findings"]
    }


def test_check_reports_what_a_restore_orphaned(story):
    assert findings(story.check) == {(ACME, "after-backup", "no_owner", False)}
    assert story.check.returncode == 1


def test_guarantee_4_what_a_restore_brought_back_is_erased_without_a_repair_being_asked_for(story):
    assert story.readable == {"stays"}
    came_back = story.planted.keys((ACME, "purged"), (ACME, "purged", "files")) & story.restored.keys()
    assert story.after == without(story.restored, came_back)
    print(f"{len(came_back)} restored rows were erased again")


def test_a_repointed_deployment_leaves_its_own_table_alone(deployed, story):
    assert read_table(deployed.client("dynamodb"), story.lost_table) == story.lost_rows


def test_a_pause_erases_nothing_and_its_work_is_listed_as_overdue(story):
    assert story.while_paused.keys() == story.restored.keys()
    overdue = [(one["account_id"], one["id"], one["waiting_on"]) for one in story.status["overdue"]]
    # The request that first purged the chat is open again too.
    assert sorted(overdue) == [(ACME, "purged", "pause"), (ACME, "r1", "pause")]
    assert story.overdue_after == []


def test_overdue_work_raises_an_alarm_on_the_topic(story):
    messages = [json.loads(notice["Message"]) for notice in story.notices]
    assert (story.alarm, "ALARM") in {(one["AlarmName"], one["NewStateValue"]) for one in messages}
