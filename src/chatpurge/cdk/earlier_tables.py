"""What `dispatch` needs in order to tell whether an earlier chats table is gone or empty."""

from typing import cast

from aws_cdk import Stack
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_iam as iam

from chatpurge.cdk.lambdas import Function
from chatpurge.cdk.storage import Storage, on_table, table_arn
from chatpurge.deployment.settings import Settings


def grant_earlier_tables(dispatch: Function, storage: Storage, settings: Settings) -> None:
    # A synth does not know the names of the restored tables that earlier deploys used.
    any_table = table_arn(Stack.of(storage), "*")
    dispatch.allow(iam.PolicyStatement(actions=["dynamodb:DescribeTable"], resources=[any_table]))
    if settings.chats_table:
        count_rows = on_table(cast(dynamodb.ITable, storage.node.find_child("ChatsTable")), "Scan")
        count_rows.add_condition("StringEquals", {"dynamodb:Select": "COUNT"})
        dispatch.allow(count_rows)
