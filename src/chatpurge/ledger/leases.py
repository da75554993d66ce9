"""Leases keep two workers from doing the same job. They save effort; safety does not rest on them."""

from contextlib import suppress

from boto3.dynamodb.conditions import Attr

from chatpurge.aws.dynamo import ABSENT, Refused
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition
from chatpurge.core import clock, keys
from chatpurge.core.model import VERSION


def acquire(stores: Stores, name: str, holder: str, seconds: float) -> bool:
    """Acquire or extend the lease, unless somebody else holds it."""
    now = clock.now()
    free = ABSENT | Attr("until").lte(now) | Attr("holder").eq(holder)
    row = {"version": VERSION, "holder": holder, "until": now + int(seconds * clock.SECOND)}
    try:
        stores.db.commit(stores.ledger.put(keys.lease(name), row, when=free))
    except Refused:
        return False
    return True


def release(stores: Stores, name: str, holder: str) -> None:
    with suppress(Refused):
        stores.db.commit(stores.ledger.delete(keys.lease(name), when=Attr("holder").eq(holder)))


def live(stores: Stores) -> set[str]:
    now = clock.now()
    rows = stores.ledger.rows(in_partition(keys.lease("").pk))
    return {row[keys.SORT] for row in rows if row["until"] > now}


def is_live(stores: Stores, name: str) -> bool:
    row = stores.ledger.get(keys.lease(name))
    return row is not None and bool(row["until"] > clock.now())
