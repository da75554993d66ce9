"""Tables and a bucket like the stack's, and their contents read directly, for tests and benchmarks."""

from botocore.exceptions import ClientError

from chatpurge.aws.dynamo import unmarshal
from chatpurge.core import keys


def create_stores(session, config):
    dynamodb, s3 = session.client("dynamodb"), session.client("s3")
    for table, indexes in (
        (config.chats_table, keys.CHATS_INDEXES),
        (config.ledger_table, keys.LEDGER_INDEXES),
        (config.audit_table, ()),
    ):
        dynamodb.create_table(**definition(table, indexes))
    if config.sessions_table:
        dynamodb.create_table(**definition(config.sessions_table, ()))
    create_bucket(s3, config.bucket)


def definition(table, indexes):
    types = {keys.PARTITION: "S", keys.SORT: "S"}
    types |= {index.partition: "S" for index in indexes} | {index.sort: "N" for index in indexes}
    return {
        "TableName": table,
        "BillingMode": "PAY_PER_REQUEST",
        "KeySchema": _key_schema(keys.PARTITION, keys.SORT),
        "AttributeDefinitions": [{"AttributeName": a, "AttributeType": t} for a, t in types.items()],
        **({"GlobalSecondaryIndexes": [_index(index) for index in indexes]} if indexes else {}),
    }


def create_bucket(s3, bucket):
    s3.create_bucket(Bucket=bucket)
    s3.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})


def _key_schema(partition, sort):
    return [{"AttributeName": partition, "KeyType": "HASH"}, {"AttributeName": sort, "KeyType": "RANGE"}]


def _index(index):
    projection = {"ProjectionType": "KEYS_ONLY"}
    if index.include:
        projection = {"ProjectionType": "INCLUDE", "NonKeyAttributes": list(index.include)}
    return {
        "IndexName": index.name,
        "KeySchema": _key_schema(index.partition, index.sort),
        "Projection": projection,
    }


def read_table(dynamodb, table):
    """Every row, by (pk, sk)."""
    items = dynamodb.get_paginator("scan").paginate(TableName=table, ConsistentRead=True).search("Items[]")
    return {(row[keys.PARTITION], row[keys.SORT]): row for row in map(unmarshal, items)}


def read_bucket(s3, bucket, prefix=""):
    """Bodies by (key, version id). A delete marker's is None, and an unfinished upload's is "upload"."""
    found = {}
    for page in s3.get_paginator("list_object_versions").paginate(Bucket=bucket, Prefix=prefix):
        for entry in page.get("Versions", ()):
            try:
                answer = s3.get_object(Bucket=bucket, Key=entry["Key"], VersionId=entry["VersionId"])
            except ClientError as error:
                # On a deployed stack, the eraser may have deleted it since the listing.
                if error.response["Error"]["Code"] not in ("NoSuchVersion", "NoSuchKey"):
                    raise
            else:
                found[entry["Key"], entry["VersionId"]] = answer["Body"].read()
        found |= {(entry["Key"], entry["VersionId"]): None for entry in page.get("DeleteMarkers", ())}
    for page in s3.get_paginator("list_multipart_uploads").paginate(Bucket=bucket, Prefix=prefix):
        found |= {(entry["Key"], entry["UploadId"]): "upload" for entry in page.get("Uploads", ())}
    return found


def refuse_oversize_batches(session):
    """The emulators accept batches that AWS refuses."""

    def limit(operation, size, most):
        def check(params, **_):
            if size(params) > most:
                # Not an `Exception`, so that no handler in the pipeline can swallow it.
                raise SystemExit(f"{operation} with {size(params)} entries; AWS takes {most}")

        session.events.register(f"before-parameter-build.*.{operation}", check)

    limit("BatchWriteItem", lambda params: sum(map(len, params["RequestItems"].values())), 25)
    limit(
        "BatchGetItem", lambda params: sum(len(part["Keys"]) for part in params["RequestItems"].values()), 100
    )
    limit("TransactWriteItems", lambda params: len(params["TransactItems"]), 100)
    limit("DeleteObjects", lambda params: len(params["Delete"]["Objects"]), 1000)
    limit("PutEvents", lambda params: len(params["Entries"]), 10)
