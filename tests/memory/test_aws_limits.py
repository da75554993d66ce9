"""The limits and habits that AWS documents. moto forgives many of them, and the stores in memory do not."""

import pytest
from botocore.exceptions import ParamValidationError

from chatpurge.core.keys import Key
from tests.memory.calls import bucket_of, key, outcome, table_of, typed, with_placeholders
from tests.memory.common import Misuse
from tests.tables import read_table

BATCHES = {
    "batch_write_item": (
        25,
        lambda keys: {"RequestItems": {"rows": [{"PutRequest": {"Item": k}} for k in keys]}},
    ),
    "batch_get_item": (100, lambda keys: {"RequestItems": {"rows": {"Keys": keys}}}),
    "transact_write_items": (
        100,
        lambda keys: {"TransactItems": [{"Put": {"TableName": "rows", "Item": k}} for k in keys]},
    ),
}
PARTITION = with_placeholders({"p": "p"}, KeyConditionExpression="pk = :p")
INDEX = with_placeholders({"g": "g"}, KeyConditionExpression="#group = :g", IndexName="by_age")


@pytest.mark.parametrize("operation", BATCHES)
def test_a_batch_has_a_largest_size_and_names_a_row_once(memory, operation):
    table_of(memory)
    # Not through the client, which has a guard of its own for the tests on moto.
    call, (most, batch) = getattr(memory.memory.dynamodb, operation), BATCHES[operation]
    keys = [key(str(number)) for number in range(most + 1)]
    call(**batch(keys[:most]))
    for refused in (keys, keys[:1] * 2, []):
        with pytest.raises(Misuse):
            call(**batch(refused))


def test_one_call_deletes_at_most_1000_objects(memory):
    bucket_of(memory)
    objects = [{"Key": str(number), "VersionId": "null"} for number in range(1001)]
    memory.memory.s3.delete_objects("files", {"Objects": objects[:1000]})
    with pytest.raises(Misuse):
        memory.memory.s3.delete_objects("files", {"Objects": objects})


@pytest.mark.parametrize(("name", "most"), [("pk", 2048), ("sk", 1024), ("text", 400 * 1024 - 10)])
def test_keys_and_items_are_measured_in_bytes(memory, name, most):
    dynamodb, fits = table_of(memory), "é" * (most // 2)
    dynamodb.put_item(TableName="rows", Item=key() | typed({name: fits}))
    too_long = key() | typed({name: fits + "x"})
    assert outcome(dynamodb.put_item, TableName="rows", Item=too_long) == "ValidationException"


def test_an_objects_key_takes_1024_bytes(memory):
    s3 = bucket_of(memory, "é" * 512)
    assert outcome(s3.put_object, Bucket="files", Key="é" * 512 + "x") == "KeyTooLongError"


def test_a_transaction_takes_4_megabytes(memory):
    dynamodb, (_, batch) = table_of(memory), BATCHES["transact_write_items"]
    items = [key(str(number)) | typed({"text": "x" * 400_000}) for number in range(11)]
    assert outcome(dynamodb.transact_write_items, **batch(items)) == "ValidationException"
    assert read_table(dynamodb, "rows") == {}
    dynamodb.transact_write_items(**batch(items[:10]))


def test_a_transaction_that_is_sent_again_with_its_token_applies_once(memory):
    dynamodb = table_of(memory)

    def add(number):
        update = with_placeholders({"n": number}, Key=key(), UpdateExpression="ADD n :n")
        return outcome(
            dynamodb.transact_write_items, TransactItems=[{"Update": update}], ClientRequestToken="t"
        )

    add(1), add(1)
    assert add(2) == "IdempotentParameterMismatchException"
    assert read_table(dynamodb, "rows")["p", "a"]["n"] == 1


def test_an_absent_attribute_is_not_null(memory):
    asked = with_placeholders({"none": None}, Key=key(), ConditionExpression="#absent = :none")
    assert outcome(table_of(memory, {}).delete_item, **asked) == "ConditionalCheckFailedException"


def test_a_page_ends_after_a_megabyte(memory):
    answer = table_of(memory, *({"sk": sk, "text": "x" * 400_000} for sk in "abcd")).query(**PARTITION)
    assert (answer["Count"], answer["LastEvaluatedKey"]) == (3, key("c"))


def test_a_full_page_has_a_cursor_even_if_it_is_the_last(memory):
    assert table_of(memory, {}).query(**PARTITION, Limit=1)["LastEvaluatedKey"] == key()


def test_only_a_consistent_read_is_sure_to_see_a_write(memory):
    dynamodb = table_of(memory)
    memory.memory.dynamodb.lag()
    dynamodb.put_item(TableName="rows", Item=key() | typed({"group": "g", "age": 1}))
    reads = (INDEX, PARTITION, PARTITION | {"ConsistentRead": True})
    assert [dynamodb.query(**read)["Count"] for read in reads] == [0, 0, 1]
    memory.memory.dynamodb.catch_up()
    assert [dynamodb.query(**read)["Count"] for read in reads] == [1, 1, 1]


@pytest.mark.parametrize(
    ("operation", "params", "why"),
    [
        ("query", INDEX | {"ConsistentRead": True}, "refuses ConsistentRead"),
        ("query", PARTITION | {"ExpressionAttributeNames": {"#unused": "a"}}, "unused or undefined"),
        ("query", PARTITION | {"FilterExpression": "n = :undefined"}, "unused or undefined"),
        ("query", PARTITION | {"FilterExpression": "sk = :p"}, "cannot name a key"),
        ("query", PARTITION | {"ProjectionExpression": "state"}, "no attribute name"),
        ("query", PARTITION | {"ProjectionExpression": "n, n"}, "overlap"),
        ("update_item", {"Key": key(), "UpdateExpression": "REMOVE m, m.n"}, "overlap"),
        ("update_item", {"Key": key(), "UpdateExpression": "REMOVE sk"}, "cannot change a key"),
        ("scan", {"Segment": 0}, "TotalSegments"),
        ("scan", {"AttributesToGet": ["n"]}, "do not know"),
        ("describe_time_to_live", {}, "add this describe_time_to_live"),
    ],
)
def test_a_call_that_is_wrong_or_unknown_gets_past_every_handler(memory, operation, params, why):
    with pytest.raises(Misuse, match=why) as raised:
        getattr(table_of(memory, {}), operation)(**{"TableName": "rows"} | params)
    assert not isinstance(raised.value, Exception)


def test_botocore_still_checks_the_parameters(memory):
    with pytest.raises(ParamValidationError):
        table_of(memory).put_item(TableName="rows", Item=key() | {"n": {"N": 1}})


def test_a_listing_goes_on_from_a_marker_that_is_no_key_or_has_been_deleted(memory):
    s3 = bucket_of(memory, "a", "a", "c")

    def after(**markers):
        return [one["Key"] for one in s3.list_object_versions(Bucket="files", **markers)["Versions"]]

    first = s3.list_object_versions(Bucket="files", MaxKeys=1)
    s3.delete_object(Bucket="files", Key="a", VersionId=first["NextVersionIdMarker"])
    assert after(KeyMarker="a", VersionIdMarker=first["NextVersionIdMarker"]) == ["a", "c"]
    assert after(KeyMarker="b") == ["c"]


def test_groups_that_name_one_row_are_not_packed_into_one_transaction(world):
    ledger, shared = world.stores.ledger, Key("T", "shared")
    world.stores.db.commit(ledger.put(shared, {}))
    groups = [[ledger.put(Key("T", name), {}), ledger.delete(shared)] for name in "ab"]
    sent = []
    with world.hook("TransactWriteItems", sent.append):
        assert world.stores.db.commit_each([*groups, [ledger.put(Key("T", "c"), {})]]) == [None] * 3
    assert [len(call["TransactItems"]) for call in sent] == [2, 3]
    assert {sk for pk, sk in world.rows("ledger") if pk == "T"} == {"a", "b", "c"}
