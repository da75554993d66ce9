"""Which lanes may hold records, and so which shards may hold audit rows and summaries.

The danger is a record in a lane that nobody reads: it would never be erased, and never be reported as
overdue. A writer chooses a lane by the `lanes` setting, and a running backend can keep using an old value. So
readers use the highest number of lanes that was ever set, which is stored and never decreases.
"""

from contextlib import suppress

from boto3.dynamodb.conditions import Attr

from chatpurge.aws.dynamo import Refused
from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys
from chatpurge.core.model import VERSION, Stored


class LaneUse(Stored):
    version: int = VERSION
    most: int = keys.FIRST_LANES
    # Until then, the lanes after the first four have nothing to start.
    quiet_until: int = 0


def _read(stores: Stores) -> LaneUse:
    return LaneUse.model_validate(stores.ledger.get(keys.LANE_USE) or {})


def count(stores: Stores) -> int:
    return max(_read(stores).most, stores.config.lanes)


def names(stores: Stores) -> tuple[str, ...]:
    return keys.lanes(count(stores))


def awake(stores: Stores) -> tuple[str, ...]:
    """The lanes that can have work due now."""
    use = _read(stores)
    is_quiet = clock.now() < use.quiet_until and stores.config.lanes <= use.most
    return keys.lanes() if is_quiet else keys.lanes(max(use.most, stores.config.lanes))


def pages_for_each(lanes: int) -> int:
    """A count of records reads about 24 pages of 1 MB in all, and at least one of each lane."""
    return max(1, 24 // lanes)


def include(stores: Stores, lane_count: int) -> LaneUse:
    """Have readers cover this many lanes from now on."""
    use = _read(stores)
    if lane_count <= use.most:
        return use
    fewer = Attr("most").not_exists() | Attr("most").lt(lane_count)
    wider = LaneUse(most=lane_count)
    with suppress(Refused):
        stores.db.commit(stores.ledger.update(keys.LANE_USE, wider.row(), when=fewer))
    return wider


def note_quiet(stores: Stores, seen: LaneUse, until: int) -> None:
    """Mark the later lanes as quiet until this time, unless lanes were added since `seen` was read."""
    with suppress(Refused):
        same = Attr("most").eq(seen.most)
        stores.db.commit(stores.ledger.update(keys.LANE_USE, {"quiet_until": until}, when=same))
