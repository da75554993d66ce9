"""Purge records: reading them, and writing them back only if nobody else has."""

import uuid
from collections.abc import Iterable, Iterator

from boto3.dynamodb.conditions import Attr
from pydantic import ValidationError

from chatpurge.aws.dynamo import ABSENT, EXISTS, Row, Write
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_index, in_partition, key_of
from chatpurge.core import clock, keys
from chatpurge.core.errors import ChatpurgeError
from chatpurge.core.keys import Key
from chatpurge.core.model import VERSION, PurgeRecord
from chatpurge.ledger import audit


class UnknownVersion(ChatpurgeError):
    """A record that this release cannot read. Guessing at it could erase the wrong thing."""


def parse(row: Row) -> PurgeRecord:
    try:
        if row.get("version") == VERSION:
            return PurgeRecord.model_validate(row)
    except ValidationError:
        pass
    raise UnknownVersion(f"purge record {row[keys.SORT]} is not in format version {VERSION}")


def read(stores: Stores, key: Key) -> PurgeRecord | None:
    row = stores.ledger.get(key)
    return None if row is None else parse(row)


def read_many(stores: Stores, wanted: Iterable[Key]) -> dict[Key, PurgeRecord]:
    return {key: parse(row) for key, row in stores.ledger.get_many(wanted).items()}


def of_subject(stores: Stores, account: str, kind: str, subject_id: str) -> list[PurgeRecord]:
    """Every record with this id: one at most in the built-in store, and any of mapped sources."""
    return [parse(row) for row in stores.ledger.rows(in_partition(*keys.record(account, kind, subject_id)))]


def new_token() -> str:
    return uuid.uuid4().hex[:16]


def _lane(record: PurgeRecord, count: int) -> str:
    # A new request or folder deletion has to list its members at once, so it goes to one of the first lanes,
    # which are checked every minute even when all is quiet. An account goes there too, because `status` looks
    # for scheduled offboardings only in those lanes.
    is_new_parent = record.progress is not None and record.urgent and not record.token
    if is_new_parent or record.kind == "account":
        count = min(count, keys.FIRST_LANES)
    return keys.lane(record.key, requested=record.urgent, count=count)


def save(stores: Stores, record: PurgeRecord) -> Write:
    """Store a new record, or a changed one on condition that nobody has written it since it was read."""
    row = record.but(token=new_token()).row()
    if record.due_at is not None:
        row["lane"] = _lane(record, stores.config.lanes)
    unchanged = Attr("token").eq(record.token) if record.token else ABSENT
    # Count the index writes for the write cap. Moving an index entry costs two: a delete and a put.
    entries = (record.due_at is not None) + bool(record.token) + (record.waiting_on is not None)
    entries += record.user is not None and not record.token
    return stores.ledger.put(record.key, row, when=unchanged).named("record").touching_indexes(entries)


def save_step(stores: Stores, before: PurgeRecord, after: PurgeRecord) -> list[Write]:
    """Store a record, with an audit row if its state has changed."""
    writes = [save(stores, after)]
    if after.state != before.state:
        order = ("scheduled", "hidden", "erased", "confirmed")
        event = after.state.title() if order.index(after.state) > order.index(before.state) else "Unconfirmed"
        counts = {"rows": after.rows, "objects": after.objects, "uploads": after.uploads}
        counted = after.kind != "request" and event in ("Erased", "Confirmed")
        writes.append(audit.about(stores, after, event, details=counts if counted else None))
    return writes


def no_tombstone(stores: Stores, key: Key) -> Write:
    return stores.ledger.check(key, ABSENT).named("tombstone")


def set_aside(stores: Stores, row: Row, now: int) -> Write:
    """Postpone a record that cannot be read, so that it does not block its lane.

    Its other fields are kept.
    """
    changes = {
        "due_at": now + clock.HOUR,
        "owed_at": row.get("owed_at", now),
        "waiting_on": "error",
        "error": UnknownVersion.__name__,
        "error_store": "ledger",
    }
    return stores.ledger.update(key_of(row), changes, when=EXISTS & Attr("due_at").exists())


def due(stores: Stores, lane: str, up_to: int, limit: int) -> Iterator[list[Key]]:
    """Pages of the keys that are due. The index lags, so the caller must read each record again."""
    for page in stores.ledger.pages(in_index(keys.DUE, lane, up_to=up_to), index=keys.DUE, limit=limit):
        yield [key_of(row) for row in page.rows]


def next_due(stores: Stores, lane: str) -> int | None:
    rows = stores.ledger.first_page(in_index(keys.DUE, lane), index=keys.DUE, limit=1).rows
    return int(rows[0]["due_at"]) if rows else None
