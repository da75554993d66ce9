"""Erasing a batch of subjects from outside stores, and recording each store's outcome.

A copy is either one thing that the app tracked by its id, or everything that a store which is told of purges
holds about a subject. `due_copies` chooses which copies to try.

The danger is to delete a copy of a living or held chat, or to forget one that still exists. So only the batch
calls this, for subjects whose cooldown and holds it has checked. And a pointer is deleted only in the
transaction that writes its copy's outcome.
"""

from collections.abc import Sequence
from itertools import chain

from chatpurge.aws.clients import error_code
from chatpurge.aws.dynamo import Refused, Write
from chatpurge.aws.parallel import each, try_each
from chatpurge.connectors.protocol import HELD
from chatpurge.core import clock, keys
from chatpurge.core.copies import Attempt
from chatpurge.core.keys import Key
from chatpurge.core.kinds import is_told
from chatpurge.core.model import Copy, PurgeRecord, Wait
from chatpurge.deployment.context import Pipeline
from chatpurge.ledger import (
    copies,
    key_claims,
    members,
    missing_copies,
)
from chatpurge.ledger.key_claims import Claims
from chatpurge.purge.erasing import asking_connectors, due_copies
from chatpurge.purge.erasing.copies_pass import CopiesResult, OwnerInPass, Work
from chatpurge.purge.progress import store_health


def delete(pipeline: Pipeline, owners: Sequence[OwnerInPass]) -> dict[Key, CopiesResult]:
    stores = pipeline.stores
    owners = [o for o in owners if o.record.tracked or o.record.progress or pipeline.terms.told_of(o.record)]
    results = {owner.record.key: CopiesResult() for owner in owners}
    work: list[Work] = []
    listed = try_each(
        lambda o: due_copies.of_owner(pipeline, o, results[o.record.key]), owners, stores.threads
    )
    for owner, found in zip(owners, listed, strict=True):
        if isinstance(found, Exception):
            results[owner.record.key].hold_up(_ledger_failure(found))
        else:
            work += [(owner, copy) for copy in found]
    try:
        _attempt_all(pipeline, work, results)
    except Exception as error:
        for owner, _ in work:
            results[owner.record.key].hold_up(_ledger_failure(error))

    clear = [owner for owner in owners if results[owner.record.key].wait is None]
    checks = try_each(lambda o: _read_back(pipeline, o, results[o.record.key]), clear, stores.threads)
    for owner, failure in zip(clear, checks, strict=True):
        if failure is not None:
            results[owner.record.key].hold_up(_ledger_failure(failure))
    return results


def _ledger_failure(error: Exception) -> Wait:
    return Wait("error", error=error_code(error), store="ledger")


def _attempt_all(pipeline: Pipeline, work: list[Work], results: dict[Key, CopiesResult]) -> None:
    stores = pipeline.stores
    work = due_copies.after_backfill(pipeline, work, results)
    earlier = copies.earlier_outcomes(stores, (copy for _, copy in work))
    due = due_copies.one_owner_for_each(due_copies.unanswered(pipeline, work, earlier), results)
    if not (queues := list(due_copies.by_connection(due).values())):
        return
    asked = list(chain(*queues))
    claims = Claims.on(stores, (copy for _, copy in asked), {owner.record.key for owner, _ in work})

    def ask(queue: list[Work]) -> list[Attempt | None]:
        return asking_connectors.ask(pipeline, [(owner.record, copy) for owner, copy in queue], claims)

    attempts = list(chain(*each(ask, queues, stores.threads)))
    store_health.note_answers(pipeline, zip((copy for _, copy in asked), attempts, strict=True))
    now = clock.now()
    writes: list[tuple[CopiesResult, list[Write]]] = []
    finished, missing, working = [], [], set()
    for (owner, copy), attempt in zip(asked, attempts, strict=True):
        result, before = results[owner.record.key], earlier.get(copies.outcome_key(copy))
        if attempt is None:
            result.not_tried(copy)
            if not copy.token and before is not None and before.tracked_at >= owner.pass_began:
                # Only a late copy shows that this store's answer is out of date, and that copy may be deleted
                # before the next step. The pointer makes sure that the store is still asked again.
                writes.append((result, copies.point_unless_answered(stores, copy, before)))
        elif attempt.outcome == "pending":
            pending = _still_pending(copy, attempt, result, now)
            if not copy.token:
                writes.append((result, copies.point_unless_answered(stores, pending, before)))
            elif pending != copy:
                writes.append((result, [copies.note_failure(stores, pending)]))
        else:
            result.moved = True
            if is_told(copy.provider) and copy.tracked_at < owner.pass_began:
                # The store has only now finished an earlier pass, and may have missed what was written since.
                result.out_of_time(copy.connection)
            done = with_outcome(pipeline, owner.record, _answered(copy, attempt, before, claims), now)
            finished.append(done)
            group = copies.write_outcome(stores, done, before)
            if key_claims.applies_to(copy):
                group += claims.release(done)
                if attempt.outcome == "deleted":
                    working.add(copy.connection)
            if done.outcome == "not_found" and (before is None or before.outcome != "not_found"):
                missing.append(done)
            writes.append((result, group))
    # The summary is written before the outcomes, so that a crash cannot leave an outcome out of it.
    copies.note_usage(stores, finished)
    _note_missing(pipeline, missing, working, now)
    failures = stores.db.commit_each([group for _, group in writes])
    for (result, _), failure in zip(writes, failures, strict=True):
        if failure is not None:
            result.moved = False
            result.hold_up(Wait(None) if isinstance(failure, Refused) else _ledger_failure(failure))
    missing_copies.try_again_at(stores, working)


def _still_pending(copy: Copy, attempt: Attempt, result: CopiesResult, now: int) -> Copy:
    """The copy's pointer after an attempt that did not finish. What it waits for is noted in `result`."""
    asked_for = attempt.retry_after_seconds
    retry_at = now + int(asked_for * clock.SECOND) if asked_for else None
    if attempt.error is None:
        result.moved = True
        result.out_of_time(copy.connection)
    elif attempt.error == HELD:
        result.hold_up(Wait("hold"))
    else:
        result.hold_up(Wait("provider", retry_at, attempt.error, copy.connection))
    return copy.but(error=attempt.error, retry_at=retry_at, resume=attempt.state or copy.resume)


def _answered(copy: Copy, attempt: Attempt, before: Copy | None, claims: Claims) -> Copy:
    """The copy with the outcome of an attempt that finished."""
    if claims.has_passed_on(copy) and before is not None:
        # What is stored under the key now belongs to its new owner, so the earlier outcome still applies.
        return copy.but(outcome=before.outcome, error=before.error)
    outcome = "seen" if copy.remote_id is None else attempt.outcome
    was_deleted = (before is not None and before.outcome == "deleted") or claims.was_deleted(copy)
    return copy.but(
        outcome="deleted" if outcome == "not_found" and was_deleted else outcome, error=attempt.error
    )


def _note_missing(pipeline: Pipeline, not_found: Sequence[Copy], working: set[str], now: int) -> None:
    """List the copies that their provider's terms say may still be stored.

    A completion may never have been stored, and containers and caches expire, so those are not listed. A copy
    that is kept for "at least 30 days" may exist after them, but its absence is then no sign of a wrong key.
    """
    missing, suspect = [], set()
    for copy in not_found:
        terms = pipeline.catalogue.providers.get(copy.provider)
        entries = terms.copies.values() if terms is not None and copy.kind != "cache" else ()
        kept = [one for one in entries if one.stored and copy.kind in one.kinds and one.if_not_found is None]
        if any(not one.days or now < copy.tracked_at + one.days * clock.DAY for one in kept):
            missing.append(copy)
            suspect.add(copy.connection)
        elif any(one.bound == "at_least" for one in kept):
            missing.append(copy)
    missing_copies.note(pipeline.stores, missing, suspect - working)


def with_outcome(pipeline: Pipeline, owner: PurgeRecord, copy: Copy, now: int) -> Copy:
    connection = pipeline.settings.connections.get(copy.connection)
    keep_until = pipeline.keep_until(owner.but(tracked=True), now, [copy.provider]) + members.SPARE
    region = copy.region or (connection and connection.region)
    expires_at = keep_until // clock.SECOND
    return copy.but(region=region, retry_at=None, resume=None, settled_at=now, expires_at=expires_at)


def _read_back(pipeline: Pipeline, owner: OwnerInPass, result: CopiesResult) -> None:
    stores, record = pipeline.stores, owner.record
    if not owner.members_done:
        return
    own_prefix = keys.own_copies(record.path)
    if left := copies.pending(stores, record.account, record.path, 1):
        # If the pointer is the subject's own, there were just more than one step deletes. If it is a former
        # member's, the subject waits for that member's purge to delete it.
        own = left[0].sort_key.startswith(own_prefix) or (record.kind == "account" and not left[0].error)
        stuck = Wait("provider", error=left[0].error, store=left[0].connection)
        result.hold_up(Wait(None) if own else stuck)
    elif record.state == "erased":
        # This pass may confirm the record, and its outcomes must last as long as it does. A folder's
        # receipt also lists the outcomes of its chats, which may have been purged long before.
        listed = record.path if record.kind == "folder" else own_prefix
        outcomes = copies.outcomes(stores, record.account, listed)
        result.providers = {copy.provider for copy in outcomes}
        keep_until = pipeline.keep_until(record.but(tracked=True), clock.now(), result.providers)
        expires_at = (keep_until + members.SPARE) // clock.SECOND
        lapsing = [
            copy for copy in outcomes if (copy.expires_at or 0) * clock.SECOND < keep_until + clock.DAY
        ]
        copies.keep_outcomes(stores, lapsing, expires_at)
