"""The sweep: hide what has expired in each source. It resumes where the last invocation stopped.

The danger is to hide a chat that has not expired, since what is hidden will be erased. So the sweep chooses
nothing itself: each source compares a chat with its account's cutoff, which never moves back.

With many lanes, the invocation that has the lease shares each step out among workers. They get cursors and no
chats, so each of them makes that comparison itself.
"""

import uuid
from collections import Counter
from collections.abc import Callable

from aws_lambda_powertools import Logger

from chatpurge.aws.clients import error_code, where_raised
from chatpurge.aws.dynamo import Refused
from chatpurge.aws.parallel import try_each
from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys
from chatpurge.core.clock import Deadline
from chatpurge.core.model import VERSION, Cause, Stored
from chatpurge.deployment.context import Pipeline
from chatpurge.ledger import hiding, leases
from chatpurge.sources.protocol import Sharing, Source

logger = Logger(child=True)

# The lease is renewed with every page.
_LEASE_SECONDS = 300


class Round(Stored):
    """The progress of a round, which is one sweep through a whole source."""

    version: int = VERSION
    requested_at: int = 0
    started_at: int = 0
    finished_at: int = 0
    # Set while a round is under way.
    cursor: str | None = None
    errors: int = 0

    @property
    def outstanding(self) -> bool:
        return self.cursor is not None or self.requested_at > self.started_at


class Share(Stored):
    """One worker's part of a step."""

    source: str
    cursor: str


class Step(Stored):
    """The result of sweeping one page, or one page for each worker."""

    hidden: int = 0
    errors: int = 0
    cursor: str | None = None
    # Every worker failed, as when Lambda has no concurrency left.
    is_stalled: bool = False


# Asks another process to run `work_on`.
Delegate = Callable[[Share], Step]


def read_round(stores: Stores, source: str) -> Round:
    return Round.model_validate(stores.ledger.get(keys.sweep(source)) or {})


def _note(stores: Stores, source: str, **changes: int | str | None) -> None:
    stores.db.commit(stores.ledger.update(keys.sweep(source), {"version": VERSION, **changes}))


def request(pipeline: Pipeline) -> None:
    """Ask for a round that starts after now, in every source."""
    for name in pipeline.sources:
        _note(
            pipeline.stores,
            name,
            requested_at=max(clock.now(), read_round(pipeline.stores, name).started_at + 1),
        )


def _lease(source: str) -> str:
    return f"sweep-{source}"


def needs_a_worker(pipeline: Pipeline) -> bool:
    stores = pipeline.stores
    return any(
        read_round(stores, name).outstanding and not leases.is_live(stores, _lease(name))
        for name in pipeline.sources
    )


def sweep(
    pipeline: Pipeline, deadline: Deadline, *, scheduled: bool = True, delegate: Delegate | None = None
) -> Counter[str]:
    """Sweep all sources in parallel. Returns the metrics `Hidden` and `SweepErrors`."""
    sources = list(pipeline.sources.values())
    results = try_each(
        lambda one: _sweep(pipeline, one, deadline, scheduled, delegate), sources, pipeline.stores.threads
    )
    done: Counter[str] = Counter()
    for source, result in zip(sources, results, strict=True):
        if isinstance(result, Exception):
            logger.warning("A sweep failed", extra={"source": source.name, **where_raised(result)})
        done += Counter(SweepErrors=1) if isinstance(result, Exception) else result
    return done


def work_on(pipeline: Pipeline, share: Share) -> Step:
    return _hide_page(pipeline, pipeline.sources[share.source], share.cursor)


def _hide_page(pipeline: Pipeline, source: Source, cursor: str | None) -> Step:
    found = source.find_expired(cursor)
    if found.targets:
        # A deploy may just have changed the settings, and these purges' receipts must state the new ones.
        pipeline.terms.refresh()
    hidden = hiding.hide(pipeline.stores, found.targets, Cause(reason=found.reason), urgent=False)
    # What failed is still in the source, so the next round finds it again.
    failed = {key: error for key, error in hidden.failures.items() if not isinstance(error, Refused)}
    for key, error in failed.items():
        logger.warning("Hiding failed", extra={"record": key, "error": error_code(error)})
    return Step(hidden=hidden.count, errors=found.errors + len(failed), cursor=found.cursor)


def _step(pipeline: Pipeline, source: Source, cursor: str | None, delegate: Delegate | None) -> Step:
    stores, workers = pipeline.stores, pipeline.config.sweep_workers
    # Most rounds have only one page, so the first page is never shared out.
    if cursor is None or delegate is None or workers == 1 or not isinstance(source, Sharing):
        return _hide_page(pipeline, source, cursor)
    cursors, rest = source.share_out(cursor, workers)
    if not cursors:
        return _hide_page(pipeline, source, rest)
    results = try_each(delegate, [Share(source=source.name, cursor=one) for one in cursors], stores.threads)
    steps = []
    for share, result in zip(cursors, results, strict=True):
        if isinstance(result, Exception):
            logger.warning("A worker of the sweep failed", extra={"error": error_code(result)})
        # Dropping its share would leave those accounts out of the round. Hiding twice does no harm.
        steps.append(result if isinstance(result, Step) else Step(errors=1, cursor=share))
    return Step(
        hidden=sum(step.hidden for step in steps),
        errors=sum(step.errors for step in steps),
        cursor=source.gather(rest, [step.cursor for step in steps if step.cursor is not None]),
        is_stalled=all(isinstance(result, Exception) for result in results),
    )


def _sweep(
    pipeline: Pipeline, source: Source, deadline: Deadline, scheduled: bool, delegate: Delegate | None
) -> Counter[str]:
    stores = pipeline.stores
    lease, holder = _lease(source.name), uuid.uuid4().hex
    done: Counter[str] = Counter()
    step = Step()
    try:
        while leases.acquire(stores, lease, holder, _LEASE_SECONDS):
            state, now = read_round(stores, source.name), clock.now()
            is_time = scheduled and now >= state.started_at + source.sweep_seconds * clock.SECOND
            if not (state.outstanding or is_time):
                break
            if state.cursor is None:
                scheduled = False
                state = state.but(started_at=max(now, state.requested_at), errors=0)
            # If every worker failed, this process does the next step itself, so the round still moves on.
            step = _step(pipeline, source, state.cursor, None if step.is_stalled else delegate)
            done += Counter(Hidden=step.hidden, SweepErrors=step.errors)
            _note(
                stores,
                source.name,
                started_at=state.started_at,
                cursor=step.cursor,
                errors=state.errors + step.errors,
                finished_at=clock.now() if step.cursor is None else state.finished_at,
            )
            if deadline.passed:
                break
    except Exception:
        # The round is given up, since its cursor may be what fails. `run --wait` reports the error.
        state = read_round(stores, source.name)
        _note(
            stores,
            source.name,
            cursor=None,
            errors=state.errors + 1,
            started_at=max(state.started_at, state.requested_at),
        )
        raise
    finally:
        leases.release(stores, lease, holder)
    return done
