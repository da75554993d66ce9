"""Reads the pointers and outcomes of the copies that a purge's subjects had in outside stores."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys
from chatpurge.core.kinds import is_told
from chatpurge.core.model import BUILTIN, Copy, FormerOutcome, PurgeRecord
from chatpurge.core.receipt import ProviderCopy
from chatpurge.deployment import known_stores
from chatpurge.ledger import copies, prefix_reads

MAX_LISTED = 2000
# If more subjects than this have copies, the account's summary is read in place of their rows.
LOOKED_UP = 500


class TrackedCopies(NamedTuple):
    # Each copy's pointer, or else its outcome.
    latest: Sequence[Copy] = ()
    # The outcomes that were replaced when a copy was tracked or tried again.
    former: Sequence[Copy] = ()
    # Rows of the account's summary, which stand in for the copies that were not read or have lapsed.
    summary: Sequence[Copy] = ()
    # Whether `latest` has every copy.
    complete: bool = True

    @property
    def known(self) -> list[Copy]:
        return [*self.latest, *self.summary]

    @property
    def ever(self) -> list[Copy]:
        return [*self.latest, *self.former, *self.summary]

    @property
    def any_pending(self) -> bool:
        return any(copy.outcome == "pending" and copy.remote_id for copy in self.latest)

    def listed(self) -> list[ProviderCopy]:
        """For a receipt, with the copies that are still pending first."""
        named = (copy for copy in self.latest if copy.remote_id)
        ordered = sorted(named, key=lambda copy: (copy.outcome != "pending", copy.tracked_at))
        return [ProviderCopy.of(copy) for copy in ordered[:MAX_LISTED]]


class Rows(NamedTuple):
    """The pointers and the outcomes under some prefixes of an account's copies."""

    pending: dict[str, list[Copy]]
    outcomes: dict[str, list[Copy]]


def rows_under(
    stores: Stores, account: str, prefixes: Iterable[str], most: int | None = None, *, pointers: bool = True
) -> Rows:
    wanted = set(prefixes)

    def under(partition: str) -> dict[str, list[Copy]]:
        found = prefix_reads.read(stores, partition, wanted, most)
        return {prefix: list(map(Copy.model_validate, rows)) for prefix, rows in found.items()}

    # Pointers are read first. A copy that is deleted between the two reads is then seen twice, not missed.
    pending = under(keys.pointers_partition(account)) if pointers else {one: [] for one in wanted}
    return Rows(pending, under(keys.outcomes_partition(account)))


def read(
    stores: Stores, record: PurgeRecord, subjects: Sequence[PurgeRecord] | None, reopened_at: int | None
) -> TrackedCopies:
    """Read the pointers and outcomes of the subjects' copies.

    `subjects` is None if they are too many to read. A copy tracked after `reopened_at` is new data.
    """
    paths = _paths_with_copies(subjects) or ()
    found = rows_under(stores, record.account, paths, MAX_LISTED + 1, pointers=reopened_at is None)
    return _of_subjects(stores, record, subjects, reopened_at, found)


def read_each(stores: Stores, account: str, purges: Sequence[PurgeRecord]) -> list[TrackedCopies]:
    """What `read` gives for each of these purges alone, from queries that they share."""
    paths = (path for one in purges for path in _paths_with_copies([one]) or ())
    found = rows_under(stores, account, paths, MAX_LISTED + 1)
    return [_of_subjects(stores, one, [one], None, found) for one in purges]


def _of_subjects(
    stores: Stores,
    record: PurgeRecord,
    subjects: Sequence[PurgeRecord] | None,
    reopened_at: int | None,
    found: Rows,
) -> TrackedCopies:
    account, paths = record.account, _paths_with_copies(subjects)
    pending = [copy for path in paths or () for copy in found.pending[path]]
    stored = (copy for path in paths or () for copy in found.outcomes[path])
    overflow = len({copy.sort_key for copy in (*stored, *pending)}) > MAX_LISTED
    owners = {one.path: one for one in subjects or ()}
    settled = [copy for path in paths or () for copy in of_owner(owners[path], found.outcomes[path])]
    rows = [copy for copy in (*settled, *pending) if reopened_at is None or copy.known_since < reopened_at]
    # If a copy has both, its pointer counts, because the pointer is going to replace the outcome.
    latest = {copy.sort_key: copy for copy in rows}
    former = [one for copy in rows for one in copy.with_former() if one is not latest[copy.sort_key]]
    summary = copies.usage(stores, account) if paths is None or overflow or record.kind == "account" else []
    # If the subjects were not read, the empty list is complete only in an account that has no copy at all.
    complete = not overflow and (paths is not None or not (summary or copies.pending(stores, account, "", 1)))
    if complete:
        # An account's receipt outlives its outcomes, which lapse one by one. So a summary row is dropped
        # only if an outcome of its group was read, and the group is too young for any to have lapsed.
        covered = {copies.usage_group(copy) for copy in (*latest.values(), *former)}
        # A call that stored nothing gets its summary row just before its outcome, which is always `seen`.
        covered |= {copies.usage_group(copy.but(outcome="seen")) for copy in pending if not copy.remote_id}
        # If the outcome of a delete was lost after its summary row was written, the next try found nothing.
        missing = (copy for copy in (*latest.values(), *former) if copy.outcome == "not_found")
        covered |= {copies.usage_group(copy.but(outcome="deleted")) for copy in missing}
        kept_since = clock.now() - stores.config.receipt_days * clock.DAY
        summary = [
            copy
            for copy in summary
            if copies.usage_group(copy) not in covered
            or (copy.first_tracked_at or record.hidden_at or 0) < kept_since
        ]
    if reopened_at is not None:
        summary = [copy for copy in summary if (copy.first_tracked_at or 0) < reopened_at]
    is_current = _current_answers(list(latest.values()), subjects or ())
    former = list(filter(is_current, former))
    # Where a store's last answer no longer counts, the one before it is the latest.
    current = {copy.sort_key: copy for copy in reversed(former)}
    current |= {key: copy for key, copy in latest.items() if is_current(copy)}
    return TrackedCopies(
        latest=[current[key] for key in latest if key in current],
        former=[copy for copy in former if copy is not current[copy.sort_key]],
        summary=list(filter(is_current, summary)),
        complete=complete,
    )


def of_owner(owner: PurgeRecord, rows: Iterable[Copy]) -> list[Copy]:
    """These rows, less the outcomes of an earlier chat that had the owner's id.

    An id can be used again once its record has lapsed, and outcomes lapse later. Only the built-in store's
    dates are sure enough to tell the two chats apart.
    """
    if owner.kind != "chat" or owner.source != BUILTIN or owner.redated:
        return list(rows)
    began = min(owner.created_at or 0, owner.hidden_at or 0)

    def is_own(outcome: Copy | FormerOutcome) -> bool:
        return (outcome.settled_at or began) >= began

    return [
        copy.but(former=list(filter(is_own, copy.former)) or None) if copy.former else copy
        for copy in filter(is_own, rows)
    ]


def _paths_with_copies(subjects: Sequence[PurgeRecord] | None) -> list[str] | None:
    """The paths of the subjects that may have copies, or None if they are too many.

    Until its first pass, a record does not say whether it has copies, so it is included.
    """
    if subjects is None:
        return None
    owners = [one for one in subjects if one.tracked or one.progress or one.state == "hidden"]
    return sorted({one.path for one in owners}) if len(owners) <= LOOKED_UP else None


def _current_answers(tracked: Sequence[Copy], purges: Sequence[PurgeRecord]) -> Callable[[Copy], bool]:
    """Gives a test that fails for a store's refusal or waiver, if the store has erased that subject since."""
    erased = [one for one in tracked if is_told(one.provider) and one.outcome in ("deleted", "not_found")]
    subjects = {one.sort_key for one in erased}
    accounts = {one.connection for one in erased if one.kind == "account"}
    # Each request for a user starts its own purge of that user's data, and a later one covers the earlier.
    users = {one.path: one for one in purges if one.kind == "user"}
    up_to: dict[tuple[str, str | None], int] = defaultdict(int)
    for one in erased:
        if (own := users.get(one.path)) is not None:
            up_to[one.connection, own.user] = max(up_to[one.connection, own.user], own.hidden_at or 0)

    def is_current(copy: Copy) -> bool:
        was_left = copy.outcome in ("waived", "undeletable") and is_told(copy.provider)
        user = users.get(copy.path)
        is_repeated = user is not None and (user.hidden_at or 0) < up_to.get((copy.connection, user.user), 0)
        # Erasing the account or the user again covers only what the store had not looked for.
        is_covered = copy.error in known_stores.DID_NOT_LOOK and (copy.connection in accounts or is_repeated)
        return not (was_left and (copy.sort_key in subjects or is_covered))

    return is_current
