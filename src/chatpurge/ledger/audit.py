"""Writes and reads the audit table, which keeps each record for `audit_days`.

A row marked `announce` is also published as an event.

The app's IAM role can put any row in this table, and so could name any actor. When IAM has authenticated the
caller, the row therefore gets a "seal": an HMAC under a secret that the app cannot read. Readers treat an
identity as verified only if the seal is right.
"""

import hmac
import json
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

from boto3.dynamodb.conditions import ConditionBase
from boto3.dynamodb.conditions import Key as KeyCondition
from pydantic import StrictBool

from chatpurge.aws.dynamo import Row, Write
from chatpurge.aws.parallel import each
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import Rows, in_partition, key_of, position_of
from chatpurge.core import clock, keys
from chatpurge.core.model import VERSION, PurgeRecord, Stored
from chatpurge.core.paging import Page
from chatpurge.ledger import lane_use
from chatpurge.ledger.secret import read_secret

_PAGE = 1000
_MIN_ROWS_PER_SHARD = 40

_caller: ContextVar[tuple[str, Callable[[], bytes]] | None] = ContextVar("caller", default=None)


class Entry(Stored):
    version: int = VERSION
    at: int
    action: str
    account: str | None = None
    kind: str | None = None
    id: str | None = None
    chat_id: str | None = None
    folder_id: str | None = None
    user: str | None = None
    reason: str | None = None
    actor: str | None = None
    ticket: str | None = None
    # The tickets that the purge's events carry, if they are not just `ticket`: an offboarding can have
    # several, and an operator who cancels one gives a ticket of their own.
    tickets: tuple[str, ...] | None = None
    request_id: str | None = None
    details: dict[str, StrictBool | int | str] | None = None
    announce: bool | None = None
    # Trust this only after `checked` has verified the seal.
    verified_identity: str | None = None
    seal: str | None = None


def _secret(stores: Stores) -> Callable[[], bytes]:
    return cache(partial(read_secret, stores, keys.SEAL_SECRET))


@contextmanager
def verified_caller(stores: Stores, identity: str) -> Iterator[None]:
    """Within this block, seal each row whose actor is `identity`, which IAM has just authenticated."""
    token = _caller.set((identity, _secret(stores)))
    try:
        yield
    finally:
        _caller.reset(token)


def _seal(secret: bytes, entry: Entry, sort_key: str) -> str:
    text = json.dumps([sort_key, entry.but(seal=None).row()], sort_keys=True)
    return hmac.digest(secret, text.encode(), "sha256")[:16].hex()


def checked(stores: Stores, rows: Iterable[Row]) -> Iterator[Entry]:
    """Parse the rows, and drop `verified_identity` from each whose seal is missing or wrong."""
    secret = _secret(stores)
    for row in rows:
        entry = Entry.model_validate(row)
        is_sealed = entry.seal is not None and hmac.compare_digest(
            entry.seal.encode(), _seal(secret(), entry, row[keys.SORT]).encode()
        )
        yield entry if is_sealed else entry.but(verified_identity=None)


def write(
    stores: Stores, action: str, account: str | None, shard_by: keys.Key | None = None, /, **fields: Any
) -> Write:
    """Build the write of one audit row.

    Pass `shard_by` for high-volume rows such as `Chat Erased`, to spread them over partitions. Do not pass it
    for a decision such as `Hold Placed`, because `history` looks only in the first shard.
    """
    row = row_of(stores, Entry(at=clock.now(), action=action, account=account, **fields), shard_by)
    return stores.audit.put(key_of(row), row)


def row_of(stores: Stores, entry: Entry, shard_by: keys.Key | None = None) -> Row:
    expires_at = (entry.at + stores.config.audit_days * clock.DAY) // clock.SECOND
    key = keys.audit(entry.account, entry.at, uuid.uuid4().hex[:16])
    if shard_by is not None:
        key = keys.sharded(key, shard_by, stores.config.lanes)
    if (caller := _caller.get()) is not None:
        identity, secret = caller
        if (entry.actor or "").partition(" for ")[0] == identity:
            entry = entry.but(verified_identity=identity)
            entry = entry.but(seal=_seal(secret(), entry, key.sk))
    return {**entry.row(), **key._asdict(), keys.TTL: expires_at}


def about(stores: Stores, record: PurgeRecord, event: str, **fields: Any) -> Write:
    """The audit row of a step in a purge, such as `Chat Hidden`."""
    known = record.model_dump(
        include={"kind", "id", "folder_id", "user", "reason", "actor", "ticket", "request_id"}
    )
    if record.kind == "account":
        known["id"] = record.account
    if record.kind in ("account", "request") and record.tickets != ((known | fields)["ticket"],):
        known["tickets"] = record.tickets or None
    action = f"{record.kind.title()} {event}"
    return write(
        stores,
        action,
        record.account,
        None if record.kind in ("account", "request") else record.key,
        **known | fields,
        chat_id=record.own_chat_id,
        announce=record.kind not in ("revision", "user") or None,
    )


def rows_after(
    stores: Stores,
    account: str | None,
    after: str,
    *,
    where: ConditionBase | None = None,
    backwards: bool = False,
    all_shards: bool = False,
) -> Page[Row]:
    """Read the rows that follow the sort key `after`, merged in order from all shards in use.

    `all_shards` also reads the shards that are not known to be in use. They can hold rows if the number of
    lanes was raised and lowered again before the dispatcher noticed, while the app had already seen it.
    """
    lanes = keys.FIRST_LANES if account is None else lane_use.count(stores)
    shards = keys.shards(keys.audit_partition(account), lanes)
    beyond = KeyCondition(keys.SORT).lt(after) if backwards else KeyCondition(keys.SORT).gt(after)
    limit = max(_MIN_ROWS_PER_SHARD, _PAGE // len(shards)) if len(shards) > 1 else _PAGE
    limits = dict.fromkeys(shards, limit)
    if all_shards and account is not None:
        every = keys.shards(keys.audit_partition(account), keys.MOST_LANES)
        limits = dict.fromkeys(every, _MIN_ROWS_PER_SHARD) | limits

    def read(shard: str) -> Rows:
        span = in_partition(shard) & beyond
        return stores.audit.page(span, where=where, limit=limits[shard], backwards=backwards)

    pages = each(read, limits, stores.threads)
    # The app could copy a sealed row to another shard. Keying by sort key keeps it from counting twice.
    found = {row[keys.SORT]: row for one in reversed(pages) for row in one.rows}
    order = sorted(found, reverse=backwards)
    ends = [position_of(one.cursor)[keys.SORT] for one in pages if one.cursor]
    if not ends:
        return Page([found[key] for key in order])
    # The page ends where the first shard's page ended, since that shard's later rows have not been read.
    end = max(ends) if backwards else min(ends)
    return Page([found[key] for key in order if (key >= end if backwards else key <= end)], end)


def page(stores: Stores, account: str | None, since: int, after: str | None) -> Page[Entry]:
    """Read a page of the entries since the instant `since`, oldest first."""
    first = keys.audit(account, max(since, 0), "").sk
    rows, following = rows_after(stores, account, max(first, after or ""), all_shards=True)
    # DynamoDB removes expired rows days late, and serves them meanwhile.
    now = clock.now() // clock.SECOND
    return Page(list(checked(stores, (row for row in rows if row[keys.TTL] > now))), following)
