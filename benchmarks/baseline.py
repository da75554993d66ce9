"""The script that teams write today. It is given the chats, and verifies and records nothing."""

from concurrent.futures import ThreadPoolExecutor

from boto3.dynamodb.conditions import Key
from botocore.config import Config

from chatpurge.core import keys

THREADS = 32


def purge(session, config, chats):
    table, s3 = session.resource("dynamodb").Table(config.chats_table), session.client("s3")
    for chat in chats:
        partition = Key("pk").eq(keys.chat_partition(chat.account, chat.id))
        rows = table.query(KeyConditionExpression=partition, ProjectionExpression="pk, sk")["Items"]
        with table.batch_writer() as batch:
            for key in [*rows, chat.key._asdict()]:
                batch.delete_item(Key=key)
        _delete_versions(s3, config, chat)


def clients(session):
    """With a connection for each thread. botocore's ten would have the script reconnect all the time."""
    return [session.client(name, config=Config(max_pool_connections=THREADS)) for name in ("dynamodb", "s3")]


def purge_on_threads(dynamodb, s3, config, chats, *, reads_back=False):
    """The same calls, with no thread waiting for another and no value converted.

    `reads_back` adds the least that it takes to know that a chat is gone: one more read wherever it deleted.
    """

    def message_keys(chat):
        return dynamodb.query(
            TableName=config.chats_table,
            KeyConditionExpression="pk = :pk",
            ExpressionAttributeValues={":pk": {"S": keys.chat_partition(chat.account, chat.id)}},
            ProjectionExpression="pk, sk",
        )["Items"]

    def purge_one(chat):
        rows = [*message_keys(chat), {"pk": {"S": chat.key.pk}, "sk": {"S": chat.key.sk}}]
        # No chat of the workload has more rows than one batch holds.
        left = {config.chats_table: [{"DeleteRequest": {"Key": key}} for key in rows]}
        while left:
            left = dynamodb.batch_write_item(RequestItems=left).get("UnprocessedItems")
        had_objects = _delete_versions(s3, config, chat)
        if reads_back:
            assert not message_keys(chat)
            assert not (had_objects and _delete_versions(s3, config, chat))

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(purge_one, chats))


def _delete_versions(s3, config, chat):
    listing = s3.list_object_versions(Bucket=config.bucket, Prefix=keys.chat_prefix(chat.account, chat.id))
    found = [*listing.get("Versions", ()), *listing.get("DeleteMarkers", ())]
    if found:
        objects = [{"Key": one["Key"], "VersionId": one["VersionId"]} for one in found]
        s3.delete_objects(Bucket=config.bucket, Delete={"Objects": objects, "Quiet": True})
    return bool(found)
