"""The shortcut for DynamoDB's reads must return exactly what botocore would."""

import json
import zlib
from base64 import b64encode
from decimal import Decimal
from types import SimpleNamespace

import boto3
import pytest
from botocore.awsrequest import AWSResponse
from botocore.exceptions import ClientError

from chatpurge.aws.clients import Clients
from chatpurge.aws.dynamo import marshal, unmarshal

# Some attributes have the names of DynamoDB's types.
ROW = {
    "pk": '会話 "\\\n',
    "S": 1,
    "B": "YQ==",
    "BS": {b"\xff"},
    "data": b"\x00\xfe",
    "inner": {"B": [b"a", None, True, Decimal("1.5"), {"BS": ["YQ=="]}], "S": {"x"}},
}
ITEM = marshal(ROW)
KEY = marshal({"pk": b"\xff"})
CALLS = [
    ("get_item", {"TableName": "chats", "Key": KEY, "ConsistentRead": True}, {"Item": ITEM}),
    ("query", {"TableName": "chats", "Limit": 2}, {"Items": [ITEM], "Count": 1, "LastEvaluatedKey": KEY}),
    (
        "batch_get_item",
        {"RequestItems": {"chats": {"Keys": (KEY,)}}},
        {"Responses": {"chats": [ITEM]}, "UnprocessedKeys": {"chats": {"Keys": [KEY]}}},
    ),
    (
        "transact_write_items",
        {"TransactItems": [{"Put": {"TableName": "chats", "Item": ITEM}}], "ClientRequestToken": "t"},
        {},
    ),
]


def answering(client, *answers):
    """Each answer is a status, a body, and perhaps the body of which the checksum is given."""
    sent, answers = [], iter(answers)

    def answer(request, **_):
        sent.append((request.headers["X-Amz-Target"], json.loads(request.body)))
        status, body, *whole = next(answers)
        headers = {"x-amz-crc32": str(zlib.crc32(*whole or [body]))}
        return AWSResponse("", status, headers, SimpleNamespace(stream=lambda: [body]))

    client.meta.events.register("before-send", answer)
    return sent


def as_json(answer):
    return json.dumps(answer, default=lambda data: b64encode(data).decode()).encode()


@pytest.fixture
def session(world):
    return boto3.Session()


@pytest.mark.parametrize(("name", "request_", "answer"), CALLS)
def test_a_call_sends_and_returns_what_botocore_would(session, name, request_, answer):
    results = []
    for client in (Clients(session)["dynamodb"], session.client("dynamodb")):
        sent = answering(client, (200, as_json(answer)))
        results.append((sent, getattr(client, name)(**request_)))
    assert results[0] == results[1]
    assert results[0][1].items() >= answer.items()


def test_rows_come_back_as_they_were():
    assert unmarshal(ITEM) == ROW


def test_a_damaged_answer_is_asked_for_again_and_not_taken_for_an_empty_one(session):
    client, whole = Clients(session)["dynamodb"], as_json({"Item": ITEM})
    sent = answering(client, (200, whole[:20], whole), (200, whole))
    assert client.get_item(TableName="chats", Key=KEY)["Item"] == ITEM
    assert len(sent) == 2


def test_a_refused_transaction_keeps_its_reasons_and_gets_a_token(session):
    client, reasons = Clients(session)["dynamodb"], [{"Code": "ConditionalCheckFailed"}]
    refusal = {"__type": "x#TransactionCanceledException", "CancellationReasons": reasons}
    sent = answering(client, (400, as_json(refusal)))
    with pytest.raises(ClientError) as raised:
        client.transact_write_items(TransactItems=[])
    assert raised.value.response["CancellationReasons"] == reasons
    assert sent[0][1]["ClientRequestToken"]
