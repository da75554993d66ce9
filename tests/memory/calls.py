"""What the tests of the stores in memory share."""

import re

from boto3.dynamodb.types import TypeDeserializer, TypeSerializer
from botocore.exceptions import ClientError

from chatpurge.core import keys
from tests import tables

_serialize, _deserialize = TypeSerializer().serialize, TypeDeserializer().deserialize


def typed(row):
    return _serialize(row)["M"]


def untyped(item):
    return item and _deserialize({"M": item})


def key(sk="a", pk="p"):
    return typed({"pk": pk, "sk": sk})


def outcome(call, **params):
    """The answer, or the error's code and each reason for which a transaction was cancelled."""
    try:
        return call(**params)
    except ClientError as error:
        reasons = [reason["Code"] for reason in error.response.get("CancellationReasons", ())]
        return " ".join([error.response["Error"]["Code"], *reasons])


def table_of(session, *rows):
    """The client, once the table `rows` holds these. Its sparse index `by_age` includes `text`."""
    dynamodb = session.client("dynamodb")
    index = keys.Index("by_age", "group", "age", ("text",))
    dynamodb.create_table(**tables.definition("rows", [index]))
    for row in rows:
        dynamodb.put_item(TableName="rows", Item=typed({"pk": "p", "sk": "a"} | row))
    return dynamodb


def bucket_of(session, *object_keys, versioned=True):
    s3 = session.client("s3")
    if versioned:
        tables.create_bucket(s3, "files")
    else:
        s3.create_bucket(Bucket="files")
    for number, name in enumerate(object_keys):
        s3.put_object(Bucket="files", Key=name, Body=b"%d" % number)
    return s3


def with_placeholders(values, **request):
    """A request on `rows`, in whose expressions `#x` is the attribute x, and `:x` is `values["x"]`."""
    text = " ".join(value for name, value in request.items() if name.endswith("Expression"))
    maps = {
        "ExpressionAttributeNames": {f"#{name}": name for name in re.findall(r"#(\w+)", text)},
        "ExpressionAttributeValues": typed(
            {f":{name}": values[name] for name in re.findall(r":(\w+)", text)}
        ),
    }
    return {"TableName": "rows", **request} | {name: found for name, found in maps.items() if found}
