"""What the function `discover` may do: describe and list, never read content, and write its findings."""

from aws_cdk import ArnFormat, Stack
from aws_cdk import aws_iam as iam

from chatpurge.cdk.lambdas import Functions
from chatpurge.cdk.monitoring import NAMESPACE
from chatpurge.cdk.storage import Storage, on_keys, on_table, table_arn
from chatpurge.core import keys
from chatpurge.deployment.settings import Settings

# IAM cannot limit these actions to a resource. `DescribeLogGroups` is among them because Bedrock may log to
# any group.
_WITHOUT_RESOURCE = [
    "backup:ListBackupVaults",
    "backup:ListRecoveryPointsByResource",
    "bedrock:GetAccountDataRetention",
    "bedrock:GetModelInvocationLoggingConfiguration",
    "dynamodb:ListBackups",
    "logs:DescribeLogGroups",
]
_OF_TABLES = (
    "DescribeContinuousBackups",
    "DescribeKinesisStreamingDestination",
    "DescribeTable",
    "ListExports",
)


def grant_discovery(functions: Functions, storage: Storage, settings: Settings, *, emulated: bool) -> None:
    stack, sources = Stack.of(storage), settings.sources.values()

    def allow(actions: list[str], resources: list[str]) -> iam.PolicyStatement:
        return iam.PolicyStatement(actions=actions, resources=resources)

    tables = [storage.chats.table_arn] + [
        table_arn(stack, name) for name in sorted({one.table for one in sources if one.table})
    ]
    buckets = [storage.bucket.bucket_arn] + [
        f"arn:{stack.partition}:s3:::{name}"
        for name in sorted({name for one in sources for name in one.named_buckets.values()})
    ]
    recovery_points, vaults = (
        stack.format_arn(
            service="backup", resource=kind, resource_name="*", arn_format=ArnFormat.COLON_RESOURCE_NAME
        )
        for kind in ("recovery-point", "backup-vault")
    )
    own_rows = on_table(storage.ledger, "GetItem", "Query", "PutItem", indexes=False)
    own_rows.add_condition("ForAllValues:StringLike", {"dynamodb:LeadingKeys": [f"{keys.FINDINGS}*"]})
    # This lets discovery extend the TTL of receipts. It also scans the ledger, which holds no content.
    extend_ttl = on_table(storage.ledger, "UpdateItem", indexes=False)
    extend_ttl.add_condition(
        "ForAllValues:StringEquals", {"dynamodb:Attributes": [keys.PARTITION, keys.SORT, keys.TTL]}
    )
    alarm = allow(["cloudwatch:PutMetricData"], ["*"])
    alarm.add_condition("ForAllValues:StringEquals", {"cloudwatch:namespace": NAMESPACE})
    functions.discover.allow(
        allow(_WITHOUT_RESOURCE, ["*"]),
        allow([f"dynamodb:{action}" for action in _OF_TABLES], tables),
        allow(["dynamodb:DescribeExport"], [f"{table}/export/*" for table in tables]),
        allow(["backup:DescribeRecoveryPoint"], [recovery_points, *(f"{one}/backup/*" for one in tables)]),
        allow(["backup:ListRecoveryPointsByBackupVault"], [vaults]),
        allow(
            ["kinesis:DescribeStreamSummary"],
            [stack.format_arn(service="kinesis", resource="stream", resource_name="*")],
        ),
        allow(["s3:GetBucketObjectLockConfiguration", "s3:GetReplicationConfiguration"], buckets),
        # These are for the bucket that Bedrock logs to. Its name is not known at deploy time.
        allow(["s3:GetBucketVersioning", "s3:GetLifecycleConfiguration"], [f"arn:{stack.partition}:s3:::*"]),
        own_rows,
        on_table(storage.ledger, "Scan", "BatchGetItem", indexes=False),
        extend_ttl,
        alarm,
    )
    if emulated:
        # The emulator finds a call's table only in a `TableName` parameter. These calls have none, so it
        # authorises them against `*`.
        functions.discover.allow(allow(["dynamodb:DescribeExport", "dynamodb:ListExports"], ["*"]))
    # DynamoDB needs the KMS key of an encrypted table even to describe the table.
    source_keys = sorted({one.kms_key_arn for one in sources if one.kms_key_arn})
    functions.discover.allow(*on_keys(stack, source_keys, "dynamodb", "Decrypt"))
    functions.serve.add_environment("CHATPURGE_DISCOVER_FUNCTION", functions.discover.function_name)
    functions.serve.allow(allow(["lambda:InvokeFunction"], [functions.discover.function_arn]))
