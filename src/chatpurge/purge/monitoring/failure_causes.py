"""Groups failing and overdue purges by cause, and says what came of the last retry."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime

from pydantic import BaseModel, Field

from chatpurge.aws.stores import Stores
from chatpurge.core import clock
from chatpurge.purge.monitoring.failure_advice import Advice, advice_for
from chatpurge.purge.monitoring.late_purges import Found, Overdue
from chatpurge.purge.repair import retrying

# The most purges, accounts and requests that one cause names.
_NAMED = 5
_RETRY_IS_SHOWN_FOR = clock.HOUR


class AffectedRequest(BaseModel):
    account_id: str
    request_id: str


class FailureCause(Advice):
    waiting_on: str | None
    store: str | None
    error: str | None
    purges: int = Field(description="A folder, account or request that only waits for these is not counted.")
    complete: bool = Field(description="If false, there may be more purges than were counted.")
    being_retried: int
    since: datetime
    next_attempt: datetime
    account_ids: list[str] = Field(description="The first few.")
    requests: list[AffectedRequest] = Field(description="The first few that wait for these purges.")
    examples: list[Overdue] = Field(description="The oldest few.")


class RetryResult(BaseModel):
    at: datetime
    purges: int = Field(description="How many failing purges the retry made due.")
    not_tried_yet: int
    failed_again: int
    no_longer_failing: int | None = Field(description="Null if too many purges are failing to read them all.")


def with_own_cause(purges: Iterable[Overdue]) -> Iterator[Overdue]:
    """Leaves out each folder, account or request that only waits for members, which are listed themselves."""
    return (one for one in purges if one.store != retrying.MEMBERS)


def group(found: Found) -> list[FailureCause]:
    """The causes that need a person come first, and among those the oldest."""
    groups: dict[tuple[str | None, ...], list[Overdue]] = defaultdict(list)
    for one in with_own_cause(found.purges):
        groups[one.waiting_on, one.store, one.error].append(one)
    causes = [_cause(purges, found.complete) for purges in groups.values()]
    return sorted(causes, key=lambda one: (one.passes_by_itself, one.since, -one.purges))


def _cause(purges: list[Overdue], complete: bool) -> FailureCause:
    first = purges[0]
    requests = dict.fromkeys((one.account_id, one.request_id) for one in purges)
    return FailureCause(
        **dict(advice_for(first.waiting_on, first.error)),
        waiting_on=first.waiting_on,
        store=first.store,
        error=first.error,
        purges=len(purges),
        complete=complete,
        being_retried=sum(one.being_retried for one in purges),
        since=first.owed_since,
        next_attempt=min(one.next_attempt for one in purges),
        account_ids=list(dict.fromkeys(one.account_id for one in purges))[:_NAMED],
        requests=[AffectedRequest(account_id=at, request_id=one) for at, one in requests if one][:_NAMED],
        examples=purges[:_NAMED],
    )


def last_retry(stores: Stores, failing: Found) -> RetryResult | None:
    """What came of the last retry of failing purges, or None if there was none in the last hour."""
    retry = retrying.read_last(stores)
    if retry is None or clock.now() > retry.at + _RETRY_IS_SHOWN_FOR:
        return None
    at = clock.to_datetime(retry.at)
    left = [one for one in with_own_cause(failing.purges) if one.retried_at and one.retried_at >= at]
    waiting = sum(one.being_retried for one in left)
    return RetryResult(
        at=at,
        purges=retry.purges,
        not_tried_yet=waiting,
        failed_again=len(left) - waiting,
        no_longer_failing=max(0, retry.purges - len(left)) if failing.complete else None,
    )
