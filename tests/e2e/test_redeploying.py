"""A deploy cannot drop a key, a store or a longer period by leaving it out."""

import json

import pytest

import chatpurge
from chatpurge.local import LocalError
from tests.e2e.deployed import SETTINGS

FIRST, SECOND = (f"arn:aws:kms:us-east-1:000000000000:key/{name}" for name in ("first", "second"))
KEPT = {
    "retention_choices": [28, 365],
    "default_retention_days": 365,
    "log_days": 90,
    "kms_key_arn": FIRST,
    "connections": {"old": {"provider": "vertex"}},
}


def table_key(deployed):
    table = deployed.client("dynamodb").describe_table(TableName=deployed.config.chats_table)["Table"]
    return table["SSEDescription"]["KMSMasterKeyArn"]


def state(deployed):
    functions = deployed.client("lambda").list_functions()["Functions"]
    groups = deployed.client("logs").describe_log_groups()["logGroups"]
    return {
        "config": deployed.config,
        "key": table_key(deployed),
        "code": {one["FunctionName"]: one["CodeSha256"] for one in functions},
        "logs": {one["logGroupName"]: one.get("retentionInDays") for one in groups},
    }


def changed_by_the_last_deploy(deployed):
    """The resources that it finished updating before it was refused."""
    pages = deployed.client("cloudformation").get_paginator("describe_stack_events")
    newest_first = list(pages.paginate(StackName=deployed.stack_name).search("StackEvents[]"))
    steps = [(one["LogicalResourceId"], one["ResourceStatus"]) for one in newest_first]
    refused = steps.index(("KeyCheck", "UPDATE_FAILED"))
    begun = steps.index((deployed.stack_name, "UPDATE_IN_PROGRESS"), refused)
    return {id for id, status in steps[refused:begun] if status == "UPDATE_COMPLETE"}


def test_a_setting_is_changed_on_purpose_or_not_at_all(deployed):
    file = chatpurge.connect().account("acme").create_chat(user="u1", title="Churn").attach("a.csv", b"1,2")
    assert deployed.outputs["LambdaConcurrency"].startswith("Enough")
    deployed.redeploy(**KEPT)
    before = state(deployed)

    # `local up` has a default of its own for `grace_seconds`, which must not count as naming it.
    with pytest.raises(LocalError) as refusal:
        deployed.stack.up({"cooldown_seconds": SETTINGS["cooldown_seconds"], "kms_key_arn": SECOND})
    assert str(refusal.value).startswith(f"Stored files may be encrypted with {FIRST}")
    assert (
        "leaves out retention_choices, default_retention_days, grace_seconds, log_days, connections.old, so"
        in str(refusal.value)
    )
    assert state(deployed) == before
    changed = changed_by_the_last_deploy(deployed)
    assert any(id.startswith("FunctionsCheckKeys") for id in changed)
    assert [id for id in changed if any(part in id for part in ("Table", "Config", "Log", "Policies"))] == []

    # The refusal does not use up the check: the same template is refused again.
    again = deployed.stack.cdk("deploy", "--app", "cdk.out", "--require-approval=never", "--method=direct")
    with again, pytest.raises(LocalError, match="leaves out retention_choices"):
        again.finish()

    changes = {"kms_key_arn": SECOND, "other_kms_key_arns": json.dumps([FIRST]), "default_retention_days": 28}
    deployed.redeploy(**KEPT | changes | {"connections": {}})
    config = deployed.config
    assert (table_key(deployed), config.default_retention_days, config.providers) == (SECOND, 28, {})
    assert file.read() == b"1,2"
