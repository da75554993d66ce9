"""Objects that land after their owner was erased, found from the event that S3 sends for each new object.

S3 checks a signature only when a transfer starts, so a slow one can outlast any number of passes. An
ordinary upload costs a few ledger reads here, which show that none of its owners has been erased.

Events come twice and late, so an event only says where to look: the bucket decides. The key of a sandbox's
file is content, and is neither logged nor stored.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote_plus

from aws_lambda_powertools import Logger

from chatpurge.aws.clients import where_raised
from chatpurge.aws.parallel import try_each
from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys, rules
from chatpurge.core.errors import Conflict
from chatpurge.core.keys import Key
from chatpurge.core.model import Cause, PurgeRecord
from chatpurge.ledger import accounts, records, reopening
from chatpurge.purge.repair import key_owners
from chatpurge.purge.repair.key_owners import Chain

logger = Logger(child=True)

_CAUSE = Cause(reason="repaired", actor="late-upload")


def receive_batch(stores: Stores, batch: dict[str, Any]) -> dict[str, list[dict[str, str]]]:
    """Names the SQS messages to deliver again. Objects that have the same owners are judged together."""
    by_owners: dict[Chain, list[tuple[str, str]]] = defaultdict(list)
    for message in batch["Records"]:
        for key in _object_keys(stores, message["body"]):
            if chain := key_owners.of_object(key):
                by_owners[chain].append((message["messageId"], key))
    results = try_each(
        lambda chain: _notice(stores, chain, {key for _, key in by_owners[chain]}), by_owners, stores.threads
    )
    again: set[str] = set()
    for landed, result in zip(by_owners.values(), results, strict=True):
        if isinstance(result, Exception):
            logger.warning("An upload will be looked at again", extra=where_raised(result))
            again.update(message_id for message_id, _ in landed)
    return {"batchItemFailures": [{"itemIdentifier": one} for one in sorted(again)]}


def _object_keys(stores: Stores, body: str) -> Iterator[str]:
    try:
        # The test event that S3 sends when it is set up has no records.
        for event in json.loads(body).get("Records", ()):
            if event["s3"]["bucket"]["name"] == stores.bucket.name:
                yield unquote_plus(event["s3"]["object"]["key"])
    except (ValueError, LookupError, TypeError, AttributeError):
        logger.warning("A message is not an event of S3, and was dropped")


def _may_miss_an_object(purge: PurgeRecord) -> bool:
    """False if the purge is sure to list S3 after now."""
    if purge.state == "hidden" and purge.kind == "chat":
        # Its first pass may be under way, and its second lists S3 only if the writer left a note.
        return clock.now() >= purge.erase_after - rules.MARGIN
    return purge.state in ("erased", "confirmed")


def _notice(stores: Stores, chain: Chain, object_keys: set[str]) -> None:
    account = chain[0].account
    purges: list[Key] = [owner.tombstone for owner in chain]
    rows = stores.ledger.get_many([keys.account(account), *purges])
    policy = accounts.parse(stores, account, rows.pop(keys.account(account), None))
    if policy.closed_at is not None:
        purges.append(keys.record(account, "account", str(policy.generation)))
        rows |= stores.ledger.get_many(purges[-1:])
    finished = [key for key, row in rows.items() if _may_miss_an_object(records.parse(row))]
    is_late = finished and any(stores.bucket.versions_before(key, None) for key in object_keys)
    if is_late and not reopening.reopen(stores, finished, _CAUSE):
        raise Conflict("a purge record kept changing")
