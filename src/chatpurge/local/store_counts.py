"""Counts what a small deployment holds by scanning its tables and bucket, independently of the pipeline."""

from typing import Literal

import boto3

from chatpurge import Account
from chatpurge.core import keys
from chatpurge.core.config import Config

# For example, `counts["bucket"]["unfinished_uploads"]`.
StoreCounts = dict[str, dict[str, int]]


def count_stores(config: Config, account: Account) -> StoreCounts:
    session = boto3.Session()
    dynamodb, s3 = session.client("dynamodb"), session.client("s3")

    def column(table: str, attribute: str, items: str = "") -> list[str]:
        pages = dynamodb.get_paginator("scan").paginate(TableName=table, ConsistentRead=True)
        return list(pages.search(f"Items[{items}].{attribute}.S"))

    def listed(
        operation: Literal["list_object_versions", "list_multipart_uploads"], expression: str
    ) -> list[str]:
        pages = s3.get_paginator(operation).paginate(Bucket=config.bucket)
        return [found for found in pages.search(expression) if found is not None]

    rows = column(config.chats_table, keys.SORT, "?!vacant")
    objects = listed("list_object_versions", "[Versions, DeleteMarkers][].Key")
    uploads = listed("list_multipart_uploads", "Uploads[].Key")
    states = column(config.ledger_table, "state")
    actions = column(config.audit_table, "action")
    in_folders = sum(key.startswith(f"{keys.account_prefix(account.id)}folders/") for key in objects)
    kinds = {
        "chats": keys.CHAT_ROWS,
        "messages": keys.MESSAGE_ROWS,
        "files": keys.FILE_ROWS,
        "folders": keys.FOLDER_ROWS,
    }
    return {
        "app": {
            "chats": len(account.chats()),
            "folder_files": sum(len(folder.files()) for folder in account.folders()),
        },
        "chats_table": {name: sum(row.startswith(tag) for row in rows) for name, tag in kinds.items()},
        "bucket": {
            "chat_versions": len(objects) - in_folders,
            "folder_versions": in_folders,
            "unfinished_uploads": len(uploads),
        },
        "ledger": {"open": len(states) - states.count("confirmed"), "confirmed": states.count("confirmed")},
        "audit_table": {
            "history": len(actions) - actions.count("Network Access"),
            "network_access": actions.count("Network Access"),
        },
    }
