"""Rows that a creation checks in place of a busy account's or folder's own row.

DynamoDB cancels a transaction that names a row of another in flight, even if both only check it. So
writers that meet on a parent spread out over its markers. Two things keep that as safe as the parent's row:

- A marker is written only by a transaction that checks the parent itself, so none appears once it went.
- The eraser removes a parent's markers before it looks whether a member is left. A writer that stalled
  has then either committed, and is found, or is refused.

Hiding a parent does not touch its markers. If a marker is lost, the next writer checks the parent itself.
"""

import random

from chatpurge.aws.dynamo import Write
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition, key_of
from chatpurge.core import clock, keys
from chatpurge.core.keys import Key
from chatpurge.core.model import VERSION, Subject

# An account's partition accepts 500 creations a second, of which fewer than ten are in flight at a time.
SLOTS = 32
# Older libraries use the slots below this one. A marker of ours must not let them past an account's fence.
FIRST_SLOT = 32


def any_slot() -> int:
    return FIRST_SLOT + random.randrange(SLOTS)


def put(stores: Stores, marker: Key) -> Write:
    return stores.ledger.put(
        marker, {"version": VERSION, keys.TTL: (clock.now() + clock.DAY) // clock.SECOND}
    )


def remove(stores: Stores, parent: Subject) -> None:
    start = keys.open_markers(parent.account, parent.id if parent.kind == "folder" else None)
    for row in list(stores.ledger.rows(in_partition(*start))):
        stores.db.commit(stores.ledger.delete(key_of(row)))
