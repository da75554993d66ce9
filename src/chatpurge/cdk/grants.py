"""What each function may do to the stores. Only the eraser deletes content, and it reads no object.

CDK's `grant_*` methods are too wide for that: `grant_write_data` includes deletes.
"""

from collections.abc import Iterator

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

_CONTENT_ATTRIBUTES = ("content", "metadata", "name", "settings", "title")


def grant_functions(functions: Functions, storage: Storage, settings: Settings, *, emulated: bool) -> None:
    # An update can blank or remove an attribute, which destroys it as surely as a delete.
    mark = on_table(storage.chats, "UpdateItem")
    mark.add_condition("ForAllValues:StringNotEquals", {"dynamodb:Attributes": list(_CONTENT_ATTRIBUTES)})
    hide = [
        on_table(storage.chats, *READ),
        mark,
        on_table(storage.ledger, *READ, *WRITE, *DELETE),
        on_table(storage.audit, "PutItem"),
    ]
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
        *hide,
        on_table(storage.chats, "Scan"),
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
