"""The users of a request for whom nothing was found, as happens to a mistyped id."""

from chatpurge.aws.stores import Stores
from chatpurge.core.receipt import UserNotFound
from chatpurge.ledger import copies, id_lists
from chatpurge.purge.progress.purge_progress import PurgeProgress


def of(stores: Stores, now: PurgeProgress) -> list[UserNotFound] | None:
    """None while the request is still searching, and if it has too many members to read."""
    request = now.record
    if not request.by_user or now.members is None or not now.complete:
        return None
    if any(one.record is None for one in now.members):
        # It is not understood or has lapsed, so its user is not known.
        return None
    known = [*(one.record for one in now.members if one.record is not None), *(now.earlier or ())]
    matched = {one.user for one in known if one.kind != "user" or one.state != "confirmed"}
    # Any id gets a member for its user's own data, so only the stores' answers tell whether there was any.
    if asked := {one.path: one.user for one in known if one.kind == "user" and one.user not in matched}:
        outcomes = copies.all_outcomes(stores, request.account, "user/")
        matched |= {asked[one.path] for one in outcomes if one.path in asked and one.outcome != "not_found"}
    return [
        UserNotFound(position=position, digest=digest)
        for position, digest in enumerate(id_lists.user_digests(stores, request), start=1)
        if digest not in matched
    ]
