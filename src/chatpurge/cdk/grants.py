"""What each function may do to the stores. Only the eraser deletes content, and it reads no object.

CDK's `grant_*` methods are too wide for that: `grant_write_data` includes deletes.
"""

from collections.abc import Iterator
from typing import Any

from aws_cdk import ArnFormat, Stack
from aws_cdk import aws_iam as iam

from chatpurge.cdk.lambdas import Functions
from chatpurge.cdk.monitoring import NAMESPACE
from chatpurge.cdk.storage import DELETE, READ, WRITE, Storage, on_table
from chatpurge.cdk.tokens import as_arn
from chatpurge.connectors.connections import (
    AgentCoreMemoryConnection,
    BedrockConnection,
    KeyedConnection,
    LambdaConnection,
    OpenSearchConnection,
    PostgresConnection,
    S3VectorsConnection,
)
from chatpurge.core import keys
from chatpurge.deployment.settings import Settings
from chatpurge.store import ids_only

_NO_CONTENT = {"ForAllValues:StringNotEquals": {"dynamodb:Attributes": ["content", *ids_only.CONTENT]}}
_ONLY_IDS = {"ForAllValues:StringEquals": {"dynamodb:Attributes": list(ids_only.ATTRIBUTES)}}
# A request that names no attribute passes those conditions. Without these two, it could return a whole row.
_PROJECTED = {"StringEqualsIfExists": {"dynamodb:Select": "SPECIFIC_ATTRIBUTES"}}
_RETURNS_NOTHING = {"StringEqualsIfExists": {"dynamodb:ReturnValues": "NONE"}}


def grant_functions(functions: Functions, storage: Storage, settings: Settings, *, emulated: bool) -> None:
    # An update can blank or remove an attribute, which destroys it as surely as a delete.
    mark = [
        _on_chats(storage, ["UpdateItem"], _NO_CONTENT | _RETURNS_NOTHING),
        on_table(storage.ledger, *READ, *WRITE, *DELETE),
        on_table(storage.audit, "PutItem"),
    ]
    hide = [on_table(storage.chats, *READ), *mark]
    list_objects = storage.on_bucket("ListBucketVersions", "ListBucketMultipartUploads")
    put_metrics = iam.PolicyStatement(
        actions=["cloudwatch:PutMetricData"],
        resources=["*"],
        conditions={"ForAllValues:StringEquals": {"cloudwatch:namespace": NAMESPACE}},
    )

    functions.expire.allow(*hide, put_metrics)
    functions.offboard.allow(*hide)
    functions.dispatch.allow(on_table(storage.ledger, *READ, *WRITE, "DeleteItem"), put_metrics)
    functions.dispatch.allow(on_table(storage.audit, "Scan"))
    keep_history = on_table(storage.ledger, "PutItem")
    keep_history.add_condition("ForAllValues:StringLike", {"dynamodb:LeadingKeys": [f"{keys.HISTORY}*"]})
    functions.announce.allow(keep_history)
    principals = [
        Stack.of(storage).format_arn(service="iam", region="", resource=kind, resource_name="*")
        for kind in ("role", "user")
    ]
    functions.serve.allow(
        *mark,
        *_reading_no_content(storage),
        on_table(storage.audit, "Query", indexes=False),
        list_objects,
        iam.PolicyStatement(actions=["lambda:InvokeFunction"], resources=[functions.expire.function_arn]),
        # For a connection's dry run. Whatever it is asked, the eraser destroys only what is due.
        iam.PolicyStatement(actions=["lambda:InvokeFunction"], resources=[functions.erase.function_arn]),
        # To tell staff from the chat app, which read receipts by one route.
        iam.PolicyStatement(
            actions=["iam:GetRole", "iam:SimulatePrincipalPolicy"],
            # The emulator authorises a simulation against `*`, and AWS against the principal.
            resources=["*"] if emulated else principals,
        ),
    )
    functions.register.allow(
        # The emulator does not see the projection of a batch, and takes it for a read of whole rows.
        _on_chats(storage, ["BatchGetItem", "Query"], _ONLY_IDS if emulated else _ONLY_IDS | _PROJECTED),
        _on_chats(storage, ["ConditionCheckItem", "UpdateItem"], _ONLY_IDS | _RETURNS_NOTHING),
        storage.on_ledger_as_app(),
        on_table(storage.audit, "PutItem"),
    )
    functions.erase.allow(
        *hide,
        on_table(storage.chats, *DELETE),
        # It blanks an old title or name that a restore has put back in a living row.
        on_table(storage.chats, "UpdateItem"),
        list_objects,
        storage.on_objects("accounts/*", "AbortMultipartUpload", "DeleteObject", "DeleteObjectVersion"),
        put_metrics,
        *_on_connections(Stack.of(storage), settings),
    )
    functions.check_store.allow(*hide, on_table(storage.chats, "Scan"), list_objects, put_metrics)
    functions.notice_upload.add_event_source(storage.new_objects)
    reopen = on_table(storage.ledger, "GetItem", "BatchGetItem", "ConditionCheckItem", "PutItem")
    reopen.add_condition("ForAllValues:StringLike", {"dynamodb:LeadingKeys": ["ACCOUNT#*", "PURGE#*"]})
    functions.notice_upload.allow(
        reopen, on_table(storage.audit, "PutItem"), storage.on_bucket("ListBucketVersions")
    )
    for function in functions.pipeline:
        function.allow(*storage.on_key("dynamodb", "Decrypt"))


def _on_chats(storage: Storage, actions: list[str], conditions: dict[str, Any]) -> iam.PolicyStatement:
    statement = on_table(storage.chats, *actions, indexes=False)
    statement.add_conditions(conditions)
    return statement


def _reading_no_content(storage: Storage) -> list[iam.PolicyStatement]:
    # An attached app's rows are moved to these partitions. Whoever hides them has to read them anyway.
    moved_rows = {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": [f"{keys.HIDDEN}*"]}}
    return [
        _on_chats(storage, ["BatchGetItem", "Query", "Scan"], _NO_CONTENT | _PROJECTED),
        _on_chats(storage, ["ConditionCheckItem"], _NO_CONTENT | _RETURNS_NOTHING),
        _on_chats(storage, ["BatchGetItem", "Query"], moved_rows),
        # The indexes hold only keys.
        iam.PolicyStatement(actions=["dynamodb:Query"], resources=[f"{storage.chats.table_arn}/index/*"]),
    ]


def _on_connections(stack: Stack, settings: Settings) -> Iterator[iam.PolicyStatement]:
    for connection in settings.connections.values():
        match connection:
            case (
                KeyedConnection(secret=name)
                | PostgresConnection(secret=name)
                | OpenSearchConnection(secret=str(name))
            ):
                # Secrets Manager adds six characters to the name; `*` would match other secrets too.
                secret = stack.format_arn(
                    service="secretsmanager",
                    resource="secret",
                    resource_name=f"{name}-??????",
                    arn_format=ArnFormat.COLON_RESOURCE_NAME,
                )
                yield iam.PolicyStatement(
                    actions=["secretsmanager:GetSecretValue"], resources=[as_arn(name, secret)]
                )
            case BedrockConnection():
                project = connection.resource(partition=stack.partition, account=stack.account)
                yield iam.PolicyStatement(actions=list(connection.actions), resources=[project])
            case S3VectorsConnection():
                index = connection.resource(
                    partition=stack.partition, region=stack.region, account=stack.account
                )
                # The read is what shows that a vector has gone. IAM cannot keep it to the keys.
                yield iam.PolicyStatement(
                    actions=["s3vectors:DeleteVectors", "s3vectors:GetVectors"], resources=[index]
                )
            case OpenSearchConnection(domain=str()):
                paths = connection.resources(
                    partition=stack.partition, region=stack.region, account=stack.account
                )
                for action, resources in paths.items():
                    yield iam.PolicyStatement(actions=[action], resources=resources)
            case AgentCoreMemoryConnection():
                memory = connection.resource(
                    partition=stack.partition, region=stack.region, account=stack.account
                )
                yield iam.PolicyStatement(actions=connection.actions, resources=[memory])
            case LambdaConnection():
                arn = connection.resource(
                    partition=stack.partition, region=stack.region, account=stack.account
                )
                yield iam.PolicyStatement(
                    actions=["lambda:InvokeFunction"], resources=[as_arn(connection.function, arn)]
                )
