"""Peak memory of an export: `python -m benchmarks.export`.

The stores make up their rows and objects as they are read, so that the process holds only what the export
does. Each size runs in a process of its own.
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from chatpurge.aws.dynamo import marshal
from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys
from chatpurge.core.config import Config
from chatpurge.evidence.export import archive, writing
from chatpurge.evidence.export.scope import Scope
from chatpurge.sources.builtin.rows import ChatRow, FileRow

# Chats, and the bytes of the one file of each.
SIZES = [(10_000, 1000), (100_000, 1000), (2, 500_000_000), (20, 500_000_000)]
CHATS_A_PAGE = 4000
BORN = clock.now()


def _chat(chat_id):
    return ChatRow(account="acme", id=chat_id, user="u1", title="Churn", created_at=BORN)


def _file(chat_id):
    return FileRow(account="acme", id=f"f{chat_id}", chat_id=chat_id, name="data.bin", created_at=BORN)


def _item(row):
    return marshal(row.row() | row.key._asdict())


class Body:
    def __init__(self, size):
        self.left = size

    def read(self, most):
        size = min(most, self.left)
        self.left -= size
        return b"x" * size


class MadeUpAws:
    def __init__(self, chats, file_bytes):
        self.chats, self.file_bytes = chats, file_bytes

    def query(self, ExpressionAttributeValues, ExclusiveStartKey=0, **_):
        partition, prefix = (value["S"] for value in ExpressionAttributeValues.values())
        items, answer = [], {}
        if prefix == keys.CHAT_ROWS:
            end = min(self.chats, ExclusiveStartKey + CHATS_A_PAGE)
            items = [_item(_chat(str(number))) for number in range(ExclusiveStartKey, end)]
            answer = {"LastEvaluatedKey": end} if end < self.chats else {}
        elif prefix == keys.MESSAGE_ROWS:
            items = [
                marshal({"id": "m", "role": "user", "content": '"Hello"', "nonce": "n", "created_at": BORN})
            ] * 2
        elif prefix == keys.FILE_ROWS:
            items = [_item(_file(partition.rpartition("#")[2]))]
        return {"Items": items, "Count": len(items), **answer}

    def batch_get_item(self, RequestItems):
        def row(key):
            kind, _, own_id = key["sk"]["S"].partition("#")
            return _item(_chat(own_id) if kind == "CHAT" else _file(own_id[1:]))

        return {"Responses": {"chats": list(map(row, RequestItems.get("chats", {}).get("Keys", ())))}}

    def list_object_versions(self, **_):
        return {}

    def get_object(self, **_):
        return {"Body": Body(self.file_bytes)}


def measure(chats, file_bytes):
    config = Config(
        region="local", chats_table="chats", ledger_table="ledger", audit_table="audit", bucket="files"
    )
    stores = Stores(config, dict.fromkeys(("dynamodb", "s3"), MadeUpAws(chats, file_bytes)))
    started = time.process_time()
    with (
        TemporaryDirectory() as directory,
        archive.writing(Path(directory, "a.zip"), lambda _: None) as zipped,
    ):
        written = writing.write(stores, Scope("acme"), {}, zipped, {})
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1024**2 if sys.platform == "darwin" else 1024
    )
    return (
        f"{written.chats:,} chats, {written.files:,} files, {written.bytes / 1e9:.2f} GB: "
        f"peak {peak_mb:.0f} MB, {time.process_time() - started:.0f} s of processor time"
    )


if __name__ == "__main__":
    for size in SIZES:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            print(pool.submit(measure, *size).result(), flush=True)
