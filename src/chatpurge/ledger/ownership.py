"""What has several owners goes with the last of them.

The danger is that one owner's purge destroys something that another owner still needs, such as a file that
two chats name while one of them is held. A batch has checked the cooldown and the holds of its own subjects
only. So whoever is about to destroy something that other owners reach asks `needs` about each of them.

An owner whose own purge may already destroy the thing does not need it. So when two owners go at the same
time, neither leaves the thing to the other.
"""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from chatpurge.aws.stores import Stores
from chatpurge.core import clock, rules
from chatpurge.core.keys import Key
from chatpurge.core.model import UNKNOWN_USER, Hold, PurgeRecord, Subject
from chatpurge.ledger import records

# `own_purge`: the other owner will have a pass of its own later, so the shared thing can be left to that
# pass.
# `hold`: the other owner will have no such pass, but a hold may cover it. The purge that asks has to wait
# until the hold is released.
Need = Literal["own_purge", "hold"]


class Owner(NamedTuple):
    subject: Subject
    # `visible`: its app can read it. `hidden`: a store still has it, for a purge to erase.
    # `absent`: no store has it, and only the shared thing names it.
    presence: Literal["visible", "hidden", "absent"]


def needs(stores: Stores, owners: Iterable[Owner], holds: Sequence[Hold]) -> dict[Key, Need]:
    """Why each of these owners still needs what it shares, by its subject's key. The others are left out."""
    owners = list(owners)
    purges = records.read_many(stores, (one.subject.key for one in owners if one.presence != "visible"))
    now = clock.now()
    found = ((one.subject.key, _need(one, purges.get(one.subject.key), holds, now)) for one in owners)
    return {key: need for key, need in found if need is not None}


def _need(owner: Owner, purge: PurgeRecord | None, holds: Sequence[Hold], now: int) -> Need | None:
    subject = owner.subject
    if owner.presence == "visible":
        return "own_purge"
    if purge is not None and purge.state != "confirmed":
        # A key that was used again can have another user than the one on the record.
        is_held = rules.is_held(purge, holds) or rules.is_held(subject, holds)
        return "own_purge" if is_held or now < purge.erase_after else None
    if owner.presence == "hidden":
        # The owner was written again after its purge, and will be purged again.
        return "own_purge"
    is_unknown = purge is None and rules.is_held(subject.but(user=subject.user or UNKNOWN_USER), holds)
    return "hold" if is_unknown else None
