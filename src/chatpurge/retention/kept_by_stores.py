"""What outside stores keep after a purge, by their connectors' own word."""

from collections.abc import Iterator, Sequence

from chatpurge.connectors import kinds
from chatpurge.connectors.protocol import Kept
from chatpurge.core import clock
from chatpurge.core.copies import OUR_STORE, RemainingCopy
from chatpurge.core.model import Copy, PurgeRecord
from chatpurge.deployment.terms import StoreTerms, Terms

_GONE = ("deleted", "not_found")
UNTOUCHED = "Data in this store"
# What a store that erased the rest has kept, by the code of its answer.
_PARTS_KEPT = {
    "SharedKey": "Documents or traces that also name another owner: they go with the last of their owners",
    "OutOfReach": (
        "Any data that this store keeps but does not let us search, such as old traces or cold indexes"
    ),
}
# For a store that keeps data of users, where its connector does not say what that is.
_OF_THE_USER = Kept(
    after=("chat",),
    what="Anything that this store keeps of the user and not of one chat, such as long-term memory",
    bound="until_deleted",
    note="It goes when the user or the account is erased.",
    goes_with_user=True,
)


def not_deleted(copy: Copy) -> list[RemainingCopy]:
    """What one outcome at a store of the user's own leaves."""
    if copy.outcome in _GONE:
        return []
    # Receipts have always named a function's connection bare, and their readers may rely on that.
    holder = copy.connection if copy.provider == "lambda" else OUR_STORE + copy.connection
    if copy.provider in kinds.APP_CHOOSES_KEYS and copy.outcome == "undeletable":
        shared = "Vectors whose keys another owner tracked too: they go with the last of their owners"
        return [RemainingCopy(holder=holder, what=shared, bound="until_deleted", place="Unknown")]
    if copy.outcome == "undeletable" and (part := _PARTS_KEPT.get(copy.error or "")):
        return [RemainingCopy(holder=holder, what=part, bound="until_deleted", place="Unknown")]
    return [RemainingCopy(holder=holder, what=UNTOUCHED, bound="unknown", place="Unknown")]


def keeps(store: StoreTerms) -> tuple[Kept, ...]:
    is_unsaid = "user" in store.kinds and not any(kept.goes_with_user for kept in store.keeps)
    return (*store.keeps, _OF_THE_USER) if is_unsaid else store.keeps


def line(connection: str, kept: Kept, erased_at: int | None) -> RemainingCopy:
    lapses_at = None
    if kept.bound in ("exactly", "up_to") and kept.days is not None and erased_at is not None:
        lapses_at = clock.to_datetime(erased_at + round(kept.days * clock.DAY))
    said = kept.model_dump(include={"what", "bound", "days", "place", "note"})
    return RemainingCopy(holder=OUR_STORE + connection, lapses_at=lapses_at, **said)


def after(
    terms: Terms, account: str, subjects: Sequence[PurgeRecord], copies: Sequence[Copy], erased_at: int | None
) -> Iterator[RemainingCopy]:
    """`copies` are the subjects' pointers and outcomes, as far as they are known."""
    for name, store in terms.stores_of(account).items():
        own = [copy for copy in copies if copy.connection == name]
        # A store that was down erased later than we did, and its clock starts then.
        since = None
        if erased_at is not None and all(copy.settled_at for copy in own):
            since = max([erased_at, *(copy.settled_at or 0 for copy in own)])
        cleared = {copy.path for copy in own if copy.outcome in _GONE and copy.remote_id}
        with_user = [] if _has_erased_the_users(subjects, own) else _not_cleared(subjects, cleared)
        for kept in keeps(store):
            if any(
                _kinds_in(one) & set(kept.after) for one in (with_user if kept.goes_with_user else subjects)
            ):
                yield line(name, kept, since)


def _has_erased_the_users(subjects: Sequence[PurgeRecord], own: Sequence[Copy]) -> bool:
    """For a request with too many outcomes to read, by the account's summary, which has no remote ids."""
    of_users = [copy for copy in own if copy.kind == "user"]
    if not (
        any(copy.remote_id is None for copy in of_users) and all(copy.outcome in _GONE for copy in of_users)
    ):
        return False
    if len(subjects) == 1 and subjects[0].kind == "request":
        return subjects[0].state == "confirmed" and "user" in _kinds_in(subjects[0])
    confirmed = {one.path for one in subjects if one.kind == "user" and one.state == "confirmed"}
    return not _not_cleared(subjects, confirmed)


def _kinds_in(record: PurgeRecord) -> set[str]:
    tally = record.progress and record.progress.tally
    if record.progress is not None and not tally:
        # Its members are not counted yet.
        return {record.kind, "chat", "file"}
    return {record.kind, *(tally.kinds if tally else ())}


def _not_cleared(subjects: Sequence[PurgeRecord], cleared: set[str]) -> list[PurgeRecord]:
    """Without those whose user, or whole account, the store has erased since they were made."""
    erased_up_to: dict[str | None, int] = {}
    for one in subjects:
        if one.kind == "user" and one.path in cleared:
            erased_up_to[one.user] = max(erased_up_to.get(one.user, 0), one.created_before or 0)

    def is_cleared(one: PurgeRecord) -> bool:
        if one.kind in ("account", "user"):
            return one.path in cleared
        return one.created_at is not None and one.created_at < erased_up_to.get(one.user, 0)

    return [one for one in subjects if not is_cleared(one)]
