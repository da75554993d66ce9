"""The reference workload, written in bulk in the library's own row formats."""

import json
import uuid
from urllib.parse import quote

import urllib3

from chatpurge.aws.dynamo import MAX_BATCH_WRITE, marshal
from chatpurge.aws.parallel import chunks, each
from chatpurge.core import clock, keys
from chatpurge.core.config import FORMAT_VERSION
from chatpurge.ledger import accounts
from chatpurge.sources.builtin.rows import ChatRow, FileRow, with_units

ACCOUNTS = [f"account-{number}" for number in range(10)]
MESSAGE = json.dumps("x" * 1534)


def fill(stores, chats, *, messages=20, files=3, versions=2, with_files=3, age_days=30):
    """`with_files` of every ten chats have files. Returns the chats' rows."""
    for account in ACCOUNTS:
        accounts.ensure(stores, account)
    born = clock.now() - age_days * clock.DAY
    roots, rows, objects = [], {}, []
    for number in range(chats):
        chat = ChatRow(
            account=ACCOUNTS[number // 10 % len(ACCOUNTS)],
            id=uuid.uuid5(uuid.NAMESPACE_OID, f"{born}-{number}").hex,
            user=f"user-{number % 50}",
            title="Why did churn rise in the third quarter?",
            created_at=born + number,
            message_count=messages,
            active_at=born + number if messages else None,
        )
        roots.append(chat)
        rows[chat.key] = chat.stored()
        message = {
            "version": FORMAT_VERSION,
            "role": "user",
            "created_at": born,
            "nonce": chat.id,
            "content": MESSAGE,
        }
        rows |= dict.fromkeys(
            (keys.message(chat.account, chat.id, n) for n in range(messages)), with_units(message)
        )
        for _ in range(files if number % 10 < with_files else 0):
            file = FileRow(
                account=chat.account,
                id=uuid.uuid4().hex,
                name="result.csv",
                created_at=born,
                chat_id=chat.id,
                chat_created_at=chat.created_at,
                user=chat.user,
            )
            rows[file.key] = file.stored()
            objects += [file.object_key] * versions
    _load(stores, rows, objects)
    return roots


def _load(stores, rows, objects):
    """By plain HTTP, which the bare emulator accepts: through boto3 it takes twice as long."""
    emulator = urllib3.connection_from_url(stores.db.client.meta.endpoint_url, maxsize=stores.threads)

    def send(*request, **options):
        answer = emulator.request(*request, **options)
        assert answer.status == 200, answer.data
        return answer

    def put_rows(batch):
        puts = [{"PutRequest": {"Item": marshal(row | key._asdict())}} for key, row in batch]
        headers = {"X-Amz-Target": "DynamoDB_20120810.BatchWriteItem"}
        answer = send("POST", "/", json={"RequestItems": {stores.chats.name: puts}}, headers=headers)
        assert not answer.json().get("UnprocessedItems")

    def put_object(key):
        send("PUT", quote(f"/{stores.bucket.name}/{key}"), body=b"a,b\n")

    each(put_rows, chunks(list(rows.items()), MAX_BATCH_WRITE), stores.threads)
    each(put_object, objects, stores.threads)
