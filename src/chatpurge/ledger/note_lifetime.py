"""How long the ledger keeps a note about a living chat or folder, such as one of an edit or an object."""

from chatpurge.aws.dynamo import Row
from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys
from chatpurge.core.model import VERSION


def lifetime(stores: Stores) -> int:
    """As long as a tombstone, and as long as a chat can live that is not written to again."""
    return max(stores.config.receipt_days, *stores.config.retention_choices) * clock.DAY


def lasting(stores: Stores) -> Row:
    return {"version": VERSION, keys.TTL: (clock.now() + lifetime(stores)) // clock.SECOND}
