"""The users of a request for whom nothing was found, as happens to a mistyped id.

A receipt cannot read the members of a large request, and members' records can lapse before their request's
does. So the eraser notes in its count which users have matched, as one bit for each place in the list.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from chatpurge.aws.stores import Stores
from chatpurge.connectors.protocol import SHARED
from chatpurge.core import keys
from chatpurge.core.model import Copy, PurgeRecord, Subject, Tally
from chatpurge.core.receipt import UserNotFound
from chatpurge.deployment.context import Pipeline
from chatpurge.ledger import copies, id_lists, members
from chatpurge.ledger.members import Member
from chatpurge.purge.progress.purge_progress import PurgeProgress


class ListedUsers:
    """The users that a request names. For any other parent, it reads and notes nothing."""

    def __init__(self, stores: Stores, request: PurgeRecord) -> None:
        self._stores, self._request = stores, request
        last = request.progress.tally if request.progress else None
        self.last_noted = last.matched_users if last else None

    @cached_property
    def places(self) -> dict[str, int]:
        """Each user's position in the request's list, from 0, by the user's digest."""
        return {one: at for at, one in enumerate(id_lists.user_digests(self._stores, self._request))}

    def bits(self, records: Iterable[PurgeRecord | None]) -> int:
        # Any id gets a member for its user's own data, so such a member is no match.
        users = {one.user for one in records if one is not None and one.kind != "user"}
        return sum(1 << self.places[one] for one in users if one is not None and one in self.places)

    def count(self, page: Sequence[Member], so_far: Tally | None) -> Tally:
        """As `members.count`, and with the users who have matched."""
        tally = members.count(self._request, page, so_far)
        noted = (so_far.matched_users if so_far else None) or self.last_noted
        # A count that an earlier release began, or one that meets a lapsed record, cannot know them all.
        is_blind = noted is None and so_far is not None
        if not self._request.by_user or is_blind or (self.last_noted is None and any(map(has_lapsed, page))):
            return tally
        bits = int(noted or "0", 16) | self.bits(one.record for one in page)
        return tally.but(matched_users=f"{bits:x}")


def of(pipeline: Pipeline, now: PurgeProgress) -> list[UserNotFound] | None:
    """The request's users for whom nothing was found.

    None while the request is still searching, or if the user of one of its members is not known.
    """
    request = now.record
    if not (request.by_user and now.complete and now.tally) or now.tally.outcomes.get("not_understood"):
        return None
    users = ListedUsers(pipeline.stores, request)
    if users.last_noted is None and (now.members is None or any(map(has_lapsed, now.members))):
        return None
    known = [*(one.record for one in now.members or ()), *(now.earlier or ())]
    bits = f"{int(users.last_noted or '0', 16) | users.bits(known):b}"[::-1]
    unmatched = [one for one, at in users.places.items() if bits[at : at + 1] != "1"]
    if unmatched and "user" in now.tally.kinds:
        unmatched = _without_own_data(pipeline, now, unmatched)
    return [UserNotFound(position=users.places[one] + 1, digest=one) for one in unmatched]


def has_lapsed(member: Member) -> bool:
    return member.record is None and member.outcome in ("purged", "already_gone")


def _without_own_data(pipeline: Pipeline, now: PurgeProgress, users: Sequence[str]) -> list[str]:
    """The users for whom every store that keeps users' data has answered, and has found nothing."""
    request = now.record
    answers: dict[str, list[Copy]] = defaultdict(list)
    for one in copies.all_outcomes(pipeline.stores, request.account, "user/"):
        answers[one.path].append(one)
    awaited = () if now.state == "confirmed" else pipeline.terms.present.told_of("user", request.account)

    def has_none(user: str) -> bool:
        own = answers[Subject(account=request.account, kind="user", id=keys.digest(user, request.id)).path]
        # A store in `observe` mode, or one that could not search all its data, also counts as finding
        # nothing.
        is_found = any(one.outcome == "deleted" or one.error == SHARED for one in own)
        return not is_found and {one.connection for one in own}.issuperset(awaited)

    return list(filter(has_none, users))
