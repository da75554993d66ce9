"""The tables and the bucket, and the IAM statements that reach them."""

from collections.abc import Sequence
from typing import cast

from aws_cdk import CfnResource, Duration, RemovalPolicy, Stack
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_lambda_event_sources as sources
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from chatpurge.cdk.logical_ids import pin
from chatpurge.core import keys
from chatpurge.deployment.settings import Settings

# IAM authorises each action of a transaction separately, so these also cover transactions.
READ = ("GetItem", "BatchGetItem", "Query", "ConditionCheckItem")
WRITE = ("PutItem", "UpdateItem")
DELETE = ("DeleteItem", "BatchWriteItem")

_LEDGER_BACKUP_DAYS = 35


class Storage(Construct):
    def __init__(self, scope: Construct, id: str, settings: Settings) -> None:
        super().__init__(scope, id)
        self._disposable = settings.disposable
        self._key = kms.Key.from_key_arn(self, "Key", settings.kms_key_arn) if settings.kms_key_arn else None
        self._key_arns = settings.kms_key_arns

        # The chats table has no stream, because a stream keeps deleted rows for a day. It has no TTL, because
        # TTL would delete rows that are under a hold.
        self.chats: dynamodb.ITable = self._table(
            "ChatsTable", keys.CHATS_INDEXES, backup_days=settings.backup_days
        )
        if settings.chats_table:
            # The stack's own table stays in the template, so that removing the setting goes back to it.
            self.chats = dynamodb.Table.from_table_name(self, "RestoredChats", settings.chats_table)
        self.ledger = self._table(
            "LedgerTable", keys.LEDGER_INDEXES, backup_days=_LEDGER_BACKUP_DAYS, ttl=keys.TTL
        )
        # The audit table has no backups, because they would keep rows for longer than `audit_days`.
        self.audit = self._table(
            "AuditTable", (), backup_days=0, ttl=keys.TTL, stream=dynamodb.StreamViewType.NEW_IMAGE
        )

        cors = s3.CorsRule(
            allowed_methods=[s3.HttpMethods.GET, s3.HttpMethods.POST],
            allowed_origins=list(settings.cors_origins),
            allowed_headers=["*"],
        )
        # The bucket has no lifecycle rule, not even to abort old multipart uploads, because a rule would also
        # destroy data that is under a hold. The eraser aborts uploads, and `check` finds any that it missed.
        self.bucket = s3.Bucket(
            self,
            "FilesBucket",
            versioned=True,
            enforce_ssl=True,
            block_public_access=s3.BlockPublicAccess.BLOCK_ALL,
            object_ownership=s3.ObjectOwnership.BUCKET_OWNER_ENFORCED,
            encryption=s3.BucketEncryption.KMS if self._key else s3.BucketEncryption.S3_MANAGED,
            encryption_key=self._key,
            bucket_key_enabled=True if self._key else None,
            cors=[cors] if settings.cors_origins else None,
        )
        self._pin(self.bucket)
        # This feeds the function that looks for late uploads. It runs at most two invocations at a time, so
        # that it cannot use up the account's Lambda concurrency.
        self.new_objects = sources.SqsEventSource(
            self._queue_of_new_objects(),
            batch_size=100,
            max_batching_window=Duration.seconds(5),
            max_concurrency=2,
            report_batch_item_failures=True,
        )

    def _queue_of_new_objects(self) -> sqs.Queue:
        # An event contains the object's key, and a key that a sandbox chose may contain user content. So
        # events are kept only briefly and have no dead-letter queue. If an event is lost, the scheduled check
        # finds its object.
        queue = sqs.Queue(
            self,
            "NewObjects",
            encryption=sqs.QueueEncryption.SQS_MANAGED,
            enforce_ssl=True,
            retention_period=Duration.hours(1),
            visibility_timeout=Duration.minutes(3),
        )
        # The bucket depends on this policy, so the policy cannot name the bucket.
        from_s3 = iam.PolicyStatement(
            principals=[iam.ServicePrincipal("s3.amazonaws.com")],
            actions=["sqs:SendMessage"],
            resources=[queue.queue_arn],
            conditions={"StringEquals": {"aws:SourceAccount": Stack.of(self).account}},
        )
        queue.add_to_resource_policy(from_s3)
        # CDK's `add_event_notification` would add a function that may change the notifications of any bucket.
        bucket = cast(s3.CfnBucket, self.bucket.node.default_child)
        created = s3.CfnBucket.QueueConfigurationProperty(event="s3:ObjectCreated:*", queue=queue.queue_arn)
        bucket.notification_configuration = s3.CfnBucket.NotificationConfigurationProperty(
            queue_configurations=[created]
        )
        bucket.node.add_dependency(queue)
        return queue

    def _table(
        self,
        id: str,
        indexes: Sequence[keys.Index],
        *,
        backup_days: int,
        ttl: str | None = None,
        stream: dynamodb.StreamViewType | None = None,
    ) -> dynamodb.Table:
        table = dynamodb.Table(
            self,
            id,
            partition_key=_string(keys.PARTITION),
            sort_key=_string(keys.SORT),
            billing_mode=dynamodb.BillingMode.PAY_PER_REQUEST,
            point_in_time_recovery_specification=dynamodb.PointInTimeRecoverySpecification(
                point_in_time_recovery_enabled=backup_days > 0, recovery_period_in_days=backup_days or None
            ),
            time_to_live_attribute=ttl,
            stream=stream,
            deletion_protection=not self._disposable,
        )
        if self._key:
            # The key is set on the raw resource. If CDK knew of it, CDK would let the stream's reader use the
            # key through any service.
            cast(
                dynamodb.CfnTable, table.node.default_child
            ).sse_specification = dynamodb.CfnTable.SSESpecificationProperty(
                sse_enabled=True, sse_type="KMS", kms_master_key_id=self._key.key_arn
            )
        projection = dynamodb.ProjectionType
        for index in indexes:
            table.add_global_secondary_index(
                index_name=index.name,
                partition_key=_string(index.partition),
                sort_key=dynamodb.Attribute(name=index.sort, type=dynamodb.AttributeType.NUMBER),
                projection_type=projection.INCLUDE if index.include else projection.KEYS_ONLY,
                non_key_attributes=list(index.include) or None,
            )
        self._pin(table)
        return table

    def _pin(self, store: Construct) -> None:
        pin(self, store, store.node.id)
        resource = cast(CfnResource, store.node.default_child)
        resource.apply_removal_policy(RemovalPolicy.DESTROY if self._disposable else RemovalPolicy.RETAIN)

    def on_ledger_as_app(self) -> iam.PolicyStatement:
        """The app may use only these partitions. Holds, the pause switch and leases are in others."""
        ledger = on_table(self.ledger, *READ, *WRITE, indexes=False)
        ledger.add_condition(
            "ForAllValues:StringLike", {"dynamodb:LeadingKeys": list(keys.APP_LEDGER_PARTITIONS)}
        )
        return ledger

    def on_bucket(self, *actions: str) -> iam.PolicyStatement:
        return iam.PolicyStatement(
            actions=[f"s3:{name}" for name in actions], resources=[self.bucket.bucket_arn]
        )

    def on_objects(self, pattern: str, *actions: str) -> iam.PolicyStatement:
        return iam.PolicyStatement(
            actions=[f"s3:{name}" for name in actions], resources=[self.bucket.arn_for_objects(pattern)]
        )

    def on_key(self, service: str, *actions: str) -> list[iam.PolicyStatement]:
        return on_keys(Stack.of(self), self._key_arns, service, *actions)


def on_table(table: dynamodb.ITable, *actions: str, indexes: bool = True) -> iam.PolicyStatement:
    resources = [table.table_arn]
    if indexes and "Query" in actions:
        resources.append(f"{table.table_arn}/index/*")
    return iam.PolicyStatement(actions=[f"dynamodb:{name}" for name in actions], resources=resources)


def table_arn(stack: Stack, name: str) -> str:
    return stack.format_arn(service="dynamodb", resource="table", resource_name=name)


def on_keys(stack: Stack, arns: Sequence[str], service: str, *actions: str) -> list[iam.PolicyStatement]:
    """Allows using these KMS keys, but only through this service. The list is empty if there are no keys."""
    if not arns:
        return []
    via = {"StringEquals": {"kms:ViaService": f"{service}.{stack.region}.amazonaws.com"}}
    return [iam.PolicyStatement(actions=[f"kms:{name}" for name in actions], resources=arns, conditions=via)]


def _string(name: str) -> dynamodb.Attribute:
    return dynamodb.Attribute(name=name, type=dynamodb.AttributeType.STRING)
