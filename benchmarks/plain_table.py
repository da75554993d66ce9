"""The peer: a chat app on a plain table with boto3. It has no index, and checks nothing."""

import json
import zlib
from types import SimpleNamespace

from chatpurge.aws.dynamo import marshal
from chatpurge.aws.table import marshal_key
from chatpurge.core import clock, keys


class PlainChats:
    """Its keys are chatpurge's, so that one meter and one purge script serve both."""

    def __init__(self, stores, *, compresses=False):
        self._db, self._bucket, self._compresses = stores.db.client, stores.bucket, compresses
        self._table = {"TableName": stores.chats.name}

    def _put(self, key, **row):
        self._db.put_item(Item=marshal(row | key._asdict() | {"created_at": clock.now()}), **self._table)

    def create(self, account, chat_id, user, title):
        chat = SimpleNamespace(account=account, id=chat_id, key=keys.chat(account, chat_id), count=0)
        self._put(chat.key, user=user, title=title)
        return chat

    def open_and_read(self, chat):
        self._db.get_item(Key=marshal_key(chat.key), ConsistentRead=True, **self._table)
        items = self._db.query(
            KeyConditionExpression="pk = :pk",
            ExpressionAttributeValues={":pk": {"S": keys.chat_partition(chat.account, chat.id)}},
            ConsistentRead=True,
            **self._table,
        )["Items"]
        stored = [item["content"] for item in items]
        return chat, [json.loads(zlib.decompress(one["B"]) if "B" in one else one["S"]) for one in stored]

    def append(self, chat, question, answer):
        for role, content in (("user", question), ("assistant", answer)):
            text = json.dumps(content, ensure_ascii=False)
            stored = zlib.compress(text.encode()) if self._compresses else text
            self._put(keys.message(chat.account, chat.id, chat.count), role=role, content=stored)
            chat.count += 1
        self._db.update_item(
            Key=marshal_key(chat.key),
            UpdateExpression="SET #at = :now",
            ExpressionAttributeNames={"#at": "updated_at"},
            ExpressionAttributeValues=marshal({":now": clock.now()}),
            **self._table,
        )

    def attach(self, chat, number, data):
        """Returns the object's key."""
        place = (chat.account, chat.id, None, f"file-{number}")
        self._put(keys.file(*place), name="result.csv")
        key = keys.file_object(keys.file_prefix(*place, scratch=False))
        self._bucket.client.put_object(Bucket=self._bucket.name, Key=key, Body=data)
        return key
