"""What the function `discover` may do, on the template."""

from tests.discovery.aws_account import AwsAccount
from tests.stack.conftest import listed

OF_A_TABLE = {
    *(f"dynamodb:Describe{name}" for name in ("ContinuousBackups", "Export", "KinesisStreamingDestination")),
    *("dynamodb:DescribeTable", "dynamodb:ListExports", "backup:DescribeRecoveryPoint"),
}
OF_A_BUCKET = {"s3:GetBucketObjectLockConfiguration", "s3:GetReplicationConfiguration"}
LOOKING = {
    *OF_A_TABLE,
    *OF_A_BUCKET,
    *("dynamodb:ListBackups", "backup:ListRecoveryPointsByResource", "kinesis:DescribeStreamSummary"),
    *("backup:ListBackupVaults", "backup:ListRecoveryPointsByBackupVault"),
    *("bedrock:GetAccountDataRetention", "bedrock:GetModelInvocationLoggingConfiguration"),
    *("logs:DescribeLogGroups", "s3:GetBucketVersioning", "s3:GetLifecycleConfiguration"),
}
ON_THE_LEDGER = {
    f"dynamodb:{name}" for name in ("GetItem", "BatchGetItem", "Query", "PutItem", "Scan", "UpdateItem")
}
# S3 names these actions otherwise than their calls.
CALLED = {
    "GetReplicationConfiguration": "GetBucketReplication",
    "GetBucketObjectLockConfiguration": "GetObjectLockConfiguration",
    "GetLifecycleConfiguration": "GetBucketLifecycleConfiguration",
}


def test_guarantee_9_discovery_reads_no_content(either):
    own = {"logs:CreateLogStream", "logs:PutLogEvents", "cloudwatch:PutMetricData"}
    assert either.actions("discover") - {"kms:Decrypt"} == LOOKING | ON_THE_LEDGER | own
    for action in ON_THE_LEDGER:
        assert either.statement("discover", action)["Resource"] == "${LedgerTable.Arn}"
    for statement in either.statements()["discover"]:
        if "kms:Decrypt" in listed(statement["Action"]):
            assert statement["Condition"]["StringEquals"]["kms:ViaService"].startswith("dynamodb.")


def test_it_has_a_right_for_each_call_that_it_makes_and_no_other():
    calls = {
        name.title().replace("_", "")
        for name in vars(AwsAccount)
        if name.startswith(("_get", "_list", "_desc"))
    }
    names = (action.partition(":")[2] for action in LOOKING)
    assert {CALLED.get(name, name) for name in names} == calls


def test_it_writes_only_findings_and_when_rows_lapse(default):
    assert default.statement("discover", "dynamodb:PutItem")["Condition"] == {
        "ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["FOUND*"]}
    }
    assert default.statement("discover", "dynamodb:UpdateItem")["Condition"] == {
        "ForAllValues:StringEquals": {"dynamodb:Attributes": ["pk", "sk", "expires_at"]}
    }


def test_it_may_look_at_every_table_and_bucket_that_holds_chats(default, customised):
    assert default.actions("discover", "ChatsTable") == OF_A_TABLE
    for table in ("restored-chats", "watched-table", "graph-table", "purged-table"):
        assert customised.actions("discover", table) == OF_A_TABLE
    for bucket in ("FilesBucket", "watched-files", ":::bare", "purged-files"):
        assert customised.actions("discover", bucket) == OF_A_BUCKET


def test_it_runs_every_hour_and_when_the_api_asks(default):
    schedule = default.one("Scheduler::Schedule", "WorkflowDiscover")
    assert schedule["ScheduleExpression"] in ("rate(60 minutes)", "rate(1 hour)")
    assert "FunctionsDiscover" in schedule["Target"]["Arn"]
    assert default.actions("serve", "FunctionsDiscover") == {"lambda:InvokeFunction"}
