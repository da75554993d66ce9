"""Grants the functions access to attached apps: reading in any mode, and deleting only in mode `enforce`."""

from collections.abc import Collection

from aws_cdk import Stack
from aws_cdk import aws_iam as iam

from chatpurge.cdk.lambdas import Functions
from chatpurge.cdk.storage import on_keys, table_arn
from chatpurge.deployment.settings import Settings
from chatpurge.sources.mapped.attachment import Attachment

_LIST = ("ListBucketVersions", "ListBucketMultipartUploads")


def grant_sources(functions: Functions, settings: Settings, *, emulated: bool) -> None:
    sources = settings.sources.values()
    erased_from = {bucket for one in sources if one.enforced for bucket in one.named_buckets.values()}
    for source in sources:
        _grant(functions, source, erased_from, emulated)


def exporting(stack: Stack, sources: Collection[Attachment]) -> list[iam.PolicyStatement]:
    """Allows exporting from these sources, in few statements, as a managed policy holds 6,144 characters."""
    buckets = sorted({bucket for source in sources for bucket in _buckets(stack, source)})
    return [
        *_reading(stack, sources),
        *_allow("s3", buckets, "ListBucket", *_LIST),
        *_allow("s3", sorted({key for source in sources for key in _objects(stack, source)}), "GetObject"),
    ]


def _allow(service: str, resources: list[str], *actions: str) -> list[iam.PolicyStatement]:
    names = [f"{service}:{action}" for action in actions]
    return [iam.PolicyStatement(actions=names, resources=resources)] if resources else []


def _tables(stack: Stack, source: Attachment) -> list[str]:
    return [] if source.table is None else [table_arn(stack, source.table)]


def _objects(stack: Stack, source: Attachment) -> list[str]:
    starts = {(name, "") for name in source.buckets.values()}
    starts |= {(source.bucket, source.fixed_prefix)} if source.bucket else set()
    return [f"arn:{stack.partition}:s3:::{name}/{start}*" for name, start in sorted(starts)]


def _buckets(stack: Stack, source: Attachment) -> list[str]:
    return [f"arn:{stack.partition}:s3:::{name}" for name in sorted(set(source.named_buckets.values()))]


def _reading(stack: Stack, sources: Collection[Attachment]) -> list[iam.PolicyStatement]:
    tables = [
        table + part for source in sources for table in _tables(stack, source) for part in ("", "/index/*")
    ]
    key_arns = [one.kms_key_arn for one in sources if one.kms_key_arn]
    read = _allow("dynamodb", tables, "BatchGetItem", "Query", "Scan")
    return read + on_keys(stack, key_arns, "dynamodb", "Decrypt")


def _grant(functions: Functions, source: Attachment, erased_from: set[str], emulated: bool) -> None:
    stack = Stack.of(functions)
    tables, read = _tables(stack, source), _reading(stack, [source])
    list_objects = _allow("s3", _buckets(stack, source), *_LIST)
    # A source that has no table keeps its chats only in a bucket, so listing the bucket finds and dates them.
    find = read if tables else list_objects

    functions.expire.allow(*find)
    functions.serve.allow(*read, *list_objects, *_allow("dynamodb", tables, "DescribeTable"))
    if not source.enforced:
        if erased_from.intersection(source.named_buckets.values()):
            # This source shares a bucket with an enforced one. Before the eraser deletes an object there, it
            # checks whether a chat of this source also uses the object.
            functions.erase.allow(*find)
        return

    # Hiding moves a chat's root row into our own table. So the functions that hide may delete only inside a
    # transaction.
    move = _allow("dynamodb", tables if source.has_root_rows else [], "DeleteItem")
    for statement in () if emulated else move:
        statement.add_condition(
            "ForAnyValue:StringEquals", {"dynamodb:EnclosingOperation": ["TransactWriteItems"]}
        )
    functions.expire.allow(*move)
    functions.serve.allow(*move)
    functions.offboard.allow(*find, *move)
    functions.erase.allow(
        *read,
        *_allow("dynamodb", tables, "DeleteItem", "BatchWriteItem"),
        *list_objects,
        *_allow("s3", _objects(stack, source), "AbortMultipartUpload", "DeleteObject", "DeleteObjectVersion"),
    )
