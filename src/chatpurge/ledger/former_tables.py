"""When a chats table that the deployment no longer uses was found empty or deleted. It never lapses."""

from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition
from chatpurge.core import clock, keys
from chatpurge.core.model import VERSION

PARTITION = "FORMER_TABLES"


def gone_at(stores: Stores) -> dict[str, int]:
    """When each former table was found empty or deleted, by the table's name."""
    return {row[keys.SORT]: int(row["gone_at"]) for row in stores.ledger.rows(in_partition(PARTITION))}


def note_gone(stores: Stores, table: str) -> None:
    stores.db.commit(
        stores.ledger.put(keys.Key(PARTITION, table), {"version": VERSION, "gone_at": clock.now()})
    )
