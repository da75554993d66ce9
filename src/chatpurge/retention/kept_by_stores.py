"""Facts about connected stores: what they did not delete, and what their connectors say that they keep."""

from collections.abc import Iterator, Sequence

from chatpurge.connectors.protocol import SHARED, Kept
from chatpurge.core import kinds
from chatpurge.core.facts import UNKNOWN_PLACE, Fact
from chatpurge.core.model import Copy, PurgeRecord
from chatpurge.core.phrases import Say, text
from chatpurge.deployment.context import Pipeline
from chatpurge.deployment.terms import StoreTerms, Terms
from chatpurge.retention.scope import Scope

_GONE = ("deleted", "not_found")
# What a store has kept although it erased the rest, by the error code of its answer.
_PARTS_KEPT = {SHARED: Say.shared_documents, "OutOfReach": Say.out_of_reach}
# For a store that keeps data of users, where its connector does not say what that is.
_OF_THE_USER = Kept(
    after=("chat",),
    what="Anything that this store keeps of the user and not of one chat, such as long-term memory",
    bound="until_deleted",
    note="It goes when the user or the account is erased.",
    goes_with_user=True,
)


def not_deleted(copy: Copy) -> Iterator[Fact]:
    """What one answer of a connected store leaves there."""
    if copy.outcome in _GONE:
        return
    holder = (Say.function if copy.provider == "lambda" else Say.connection)(name=copy.connection)
    part = (
        Say.shared_vectors if copy.provider in kinds.APP_CHOOSES_KEYS else _PARTS_KEPT.get(copy.error or "")
    )
    if part and copy.outcome == "undeletable":
        yield Fact(holder=holder, what=part(), bound="until_deleted", place=UNKNOWN_PLACE)
    else:
        yield Fact(holder=holder, what=Say.untouched_data(), bound="unknown", place=UNKNOWN_PLACE)


def keeps(store: StoreTerms) -> tuple[Kept, ...]:
    is_unsaid = "user" in store.kinds and not any(kept.goes_with_user for kept in store.keeps)
    return (*store.keeps, _OF_THE_USER) if is_unsaid else store.keeps


def of_users(terms: Terms, account: str) -> dict[tuple[str, str, str], bool]:
    """The `copy_named` of each fact about a user's own data, with whether their purge would reach it."""
    return {
        (str(Say.connection(name=one.name)), kept.what, kept.place): one.enforced
        for one in terms.told_stores(account)
        if "user" in one.kinds
        for kept in keeps(terms.stores[one.name])
        if kept.goes_with_user
    }


def declared(pipeline: Pipeline, scope: Scope, terms: Terms) -> Iterator[Fact]:
    subjects, erased_at = scope.subjects, scope.erased_at
    for name, store in terms.stores_of(scope.record.account).items():
        own = [copy for copy in scope.copies.known if copy.connection == name]
        # A store that was down erased later than we did, so its retention counts from its own erasure.
        since = None
        if erased_at is not None and all(copy.settled_at for copy in own):
            since = max([erased_at, *(copy.settled_at or 0 for copy in own)])
        cleared = {copy.path for copy in own if copy.outcome in _GONE and copy.remote_id}
        with_user = [] if _has_erased_the_users(subjects, own) else _not_cleared(subjects, cleared)
        for kept in keeps(store):
            concerned = with_user if kept.goes_with_user else subjects
            if any(_kinds_in(one) & set(kept.after) for one in concerned):
                yield Fact(
                    holder=Say.connection(name=name),
                    what=text(kept.what),
                    place=text(kept.place),
                    notes=(text(kept.note),) if kept.note else (),
                    bound=kept.bound,
                    days=kept.days,
                ).counted_from(since)


def _has_erased_the_users(subjects: Sequence[PurgeRecord], own: Sequence[Copy]) -> bool:
    """Whether the store has erased these users' data, judged by the account's summary.

    This is for a request with too many outcomes to read, and for an account whose outcomes have lapsed. A
    summary row has no id, and is dated by the day of its last outcome.
    """
    if len(subjects) == 1 and (account := subjects[0]).kind == "account":
        answers = [copy for copy in own if copy.kind == "account" and copy.remote_id is None]
        last_day = max([account.hidden_at or 0, *(copy.settled_at or 0 for copy in answers)])
        last = [copy.outcome in _GONE for copy in answers if copy.settled_at == last_day]
        return account.state == "confirmed" and bool(last) and all(last)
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
    """The subjects, less those whose user or whole account the store has erased since they were created."""
    erased_up_to: dict[str | None, int] = {}
    for one in subjects:
        if one.kind == "user" and one.path in cleared:
            erased_up_to[one.user] = max(erased_up_to.get(one.user, 0), one.created_before or 0)

    def is_cleared(one: PurgeRecord) -> bool:
        if one.kind in ("account", "user"):
            return one.path in cleared
        return one.created_at is not None and one.created_at < erased_up_to.get(one.user, 0)

    return [one for one in subjects if not is_cleared(one)]
