"""Erasing a batch of subjects from outside stores, and recording each store's outcome.

A copy is either one that the app tracked, or all that a store which is told of purges has of a subject.

The danger is to delete a copy of a living or held chat, or to forget one that still exists. So only the
batch calls this, for subjects whose cooldown and holds it has checked, and only the pointers under such a
subject's path are followed. A pointer goes only together with the write of its copy's outcome.

Every answer is kept, so a pass that takes several steps asks nobody twice.
"""

import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice

from chatpurge.aws.clients import error_code
from chatpurge.aws.dynamo import Refused, Write
from chatpurge.aws.parallel import each, try_each
from chatpurge.connectors.kinds import APP_CHOOSES_KEYS, FILES_BY_USER, is_told
from chatpurge.core import clock, keys, rules
from chatpurge.core.clock import Deadline
from chatpurge.core.keys import Key
from chatpurge.core.model import UNKNOWN_USER, Copy, PurgeRecord, Wait
from chatpurge.deployment.context import Pipeline
from chatpurge.ledger import (
    accounts,
    claims_backfill,
    copies,
    holds,
    key_claims,
    members,
    missing_copies,
    records,
)
from chatpurge.ledger.key_claims import Claims
from chatpurge.purge.erasing import asking_connectors
from chatpurge.purge.progress import store_health

POINTERS_PER_PASS = 2000
_BACKFILL_SECONDS = 10


@dataclass(frozen=True)
class OwnerInPass:
    record: PurgeRecord
    # When the pass that is under way could begin. A store that was asked since has done its part.
    pass_began: int
    members_done: bool = True
    # As in `PassResult`.
    id_in_use: str | None = None


@dataclass
class CopiesResult:
    # None only if no pointer of the subject, or of anything in it, is left.
    wait: Wait | None = None
    any: bool = False
    providers: set[str] = field(default_factory=set)
    # A copy got its outcome, or a store answered.
    moved: bool = False
    # A connection that has more to do, and needs only the time.
    behind: str | None = None

    def hold_up(self, wait: Wait) -> None:
        """Keeps the wait that ends first: whatever has to wait longer is passed over then."""
        waits = [wait] if self.wait is None else [self.wait, wait]
        self.wait = min(waits, key=lambda one: (one.reason is None, one.until or 0))

    def out_of_time(self, connection: str) -> None:
        self.behind = connection
        self.hold_up(Wait(None))

    def not_tried(self, copy: Copy) -> None:
        """One that has failed before is no reason to come back at once: an outage would never let up."""
        if copy.error is None:
            self.out_of_time(copy.connection)
        else:
            self.hold_up(Wait("provider", None, copy.error, copy.connection))


def delete(pipeline: Pipeline, owners: Sequence[OwnerInPass]) -> dict[Key, CopiesResult]:
    stores = pipeline.stores
    owners = [o for o in owners if o.record.tracked or o.record.progress or pipeline.terms.told_of(o.record)]
    results = {owner.record.key: CopiesResult() for owner in owners}
    work: list[tuple[OwnerInPass, Copy]] = []
    listed = try_each(lambda o: _to_do(pipeline, o, results[o.record.key]), owners, stores.threads)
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


def _to_do(pipeline: Pipeline, owner: OwnerInPass, result: CopiesResult) -> list[Copy]:
    record = owner.record
    # Once its members are done, an account also covers the pointers that have no owner left.
    whole = record.kind == "account" and owner.members_done
    prefix = record.path if whole else keys.own_copies(record.path)
    pointers = copies.pending(pipeline.stores, record.account, prefix, 10 * POINTERS_PER_PASS)
    if record.kind == "account":
        accounts.require_still_closed(pipeline.stores, record)
    now = clock.now()
    user = record.user or UNKNOWN_USER if record.kind == "chat" else None
    calls = [
        Copy(
            account=record.account,
            path=record.path,
            connection=name,
            provider=provider,
            kind=record.kind,
            remote_id=record.id,
            for_user=user if provider in FILES_BY_USER else None,
            tracked_at=now,
        )
        for name, provider in pipeline.terms.told_of(record).items()
    ]
    own = [copy for copy in pointers if not is_told(copy.provider) or copy.path == record.path]
    result.any = bool(calls or own)
    by_id = [*calls, *own]
    if by_id and (
        wait := _wait_for_namesake(owner, by_id[0]) or _wait_for_other_records(pipeline, record, by_id)
    ):
        result.hold_up(wait)
        return []
    # A retry is somebody's word that the cause has gone.
    is_retry = record.is_being_retried or (record.waiting_on is None and record.attempts > 0)
    due = []
    for copy in {
        copy.sort_key: copy for copy in (*calls, *_keys_to_try_again(pipeline, owner), *own)
    }.values():
        if (copy.retry_at or 0) > now and not is_retry:
            result.hold_up(Wait("provider", copy.retry_at, copy.error, copy.connection))
        else:
            # Such a store's outcome says in `tracked_at` when it began on the subject.
            begins = is_told(copy.provider) and copy.resume is None
            due.append(copy.but(tracked_at=now) if begins else copy)
    chosen = []
    for connection, queue in _queues([(owner, copy) for copy in due]).items():
        chosen += [copy for _, copy in queue[:POINTERS_PER_PASS]]
        if any(copy.error is None for _, copy in queue[POINTERS_PER_PASS:]):
            result.out_of_time(connection)
    return chosen


def _wait_for_namesake(owner: OwnerInPass, copy: Copy) -> Wait | None:
    """Outside stores know a chat only by its id, so what two such chats have there goes with the last."""
    if owner.id_in_use == "alive":
        return Wait("provider", error="IdInUse", store=copy.connection)
    return None if owner.id_in_use is None else Wait("hold" if owner.id_in_use == "held" else None)


def _wait_for_other_records(pipeline: Pipeline, record: PurgeRecord, due: Iterable[Copy]) -> Wait | None:
    """With attached apps several records can cover a chat's copies, and each of them keeps them.

    Its id can be in two sources, and an offboarding may have passed it by while its source was observed.
    """
    stores, account = pipeline.stores, record.account
    if not (pipeline.settings.sources or pipeline.terms.removed(account)):
        return None
    chat_ids = sorted({one for copy in due if (one := keys.path_ids(copy.path).get("chat"))})
    known = chain(*each(partial(records.of_subject, stores, account, "chat"), chat_ids, stores.threads))
    others = [one for one in known if one.key != record.key and one.state != "confirmed"]
    if not others:
        return None
    if clock.now() < (last := max(one.erase_after for one in others)):
        return Wait(None, last)
    in_force = holds.in_force(stores, account)
    return Wait("hold") if any(rules.is_held(one, in_force) for one in others) else None


def _keys_to_try_again(pipeline: Pipeline, owner: OwnerInPass) -> list[Copy]:
    """For the confirming pass. A provider never uses an id again, but a late job can write a key again."""
    record, connections = owner.record, pipeline.settings.connections
    names = {name for name, one in connections.items() if one.provider in APP_CHOOSES_KEYS}
    if not names or record.state != "erased" or owner.pass_began != record.confirm_after:
        return []
    outdated = (
        copy
        for copy in copies.all_outcomes(pipeline.stores, record.account, keys.own_copies(record.path))
        if copy.connection in names and copy.provider in APP_CHOOSES_KEYS
        if copy.outcome in ("deleted", "not_found") and (copy.settled_at or 0) < owner.pass_began
    )
    return [copy.as_pointer() for copy in islice(outdated, 10 * POINTERS_PER_PASS)]


def _queues(work: Iterable[tuple[OwnerInPass, Copy]]) -> dict[str, list[tuple[OwnerInPass, Copy]]]:
    """By connection. Copies that always time out must not come first, and use up the time of the others."""
    queues = defaultdict(list)
    for owner, copy in sorted(work, key=lambda pair: (pair[1].error is not None, random.random())):
        queues[copy.connection].append((owner, copy))
    return queues


def _unanswered(
    pipeline: Pipeline, work: Sequence[tuple[OwnerInPass, Copy]], earlier: dict[Key, Copy]
) -> list[tuple[OwnerInPass, Copy]]:
    """A store is told once in each pass, since a write to it can be as late as one to ours."""
    since = {owner.record.key: owner.pass_began for owner, _ in work}
    for owner, copy in work:
        if not is_told(copy.provider):
            # A copy that was tracked late shows that the app was still at work.
            since[owner.record.key] = max(since[owner.record.key], copy.tracked_at)

    def has_answered(owner: OwnerInPass, copy: Copy) -> bool:
        answer = earlier.get(copies.outcome_key(copy))
        if copy.token or answer is None:
            return False
        if not is_told(copy.provider):
            # A key to try again, which another worker may have done since it was listed.
            return (answer.settled_at or 0) >= owner.pass_began
        if not pipeline.terms.still_stands(owner.record, answer):
            return False
        # What was waived, or was "cannot", holds for every pass. A store that erased a part is asked again.
        is_final = answer.outcome in ("waived", "undeletable") and not _is_partly_erased(answer)
        return is_final or answer.tracked_at >= since[owner.record.key]

    return [pair for pair in work if not has_answered(*pair)]


def _is_partly_erased(answer: Copy) -> bool:
    return answer.outcome == "undeletable" and answer.error in ("SharedKey", "OutOfReach")


def _one_owner_a_key(
    work: Sequence[tuple[OwnerInPass, Copy]], results: dict[Key, CopiesResult]
) -> Iterator[tuple[OwnerInPass, Copy]]:
    """What the next owner of a copy does depends on the claims that this one leaves.

    Two records of one chat id also share each pointer, and a transaction may write a row only once.
    """
    seen = set()
    for owner, copy in work:
        shared = key_claims.key_of(copy) if key_claims.applies_to(copy) else copies.pointer_key(copy)
        if shared in seen:
            results[owner.record.key].not_tried(copy)
            continue
        seen.add(shared)
        yield owner, copy


def _attempt_all(
    pipeline: Pipeline, work: list[tuple[OwnerInPass, Copy]], results: dict[Key, CopiesResult]
) -> None:
    stores = pipeline.stores
    work = _once_all_is_claimed(pipeline, work, results)
    earlier = copies.earlier_outcomes(stores, (copy for _, copy in work))
    queues = list(_queues(_one_owner_a_key(_unanswered(pipeline, work, earlier), results)).values())
    if not queues:
        return
    claims = Claims.on(stores, (copy for _, copy in chain(*queues)), {owner.record.key for owner, _ in work})
    attempts = each(
        lambda queue: asking_connectors.ask(pipeline, [(o.record, copy) for o, copy in queue], claims),
        queues,
        stores.threads,
    )
    store_health.note_answers(
        pipeline, zip((copy for _, copy in chain(*queues)), chain(*attempts), strict=True)
    )
    now = clock.now()
    writes: list[tuple[CopiesResult, list[Write]]] = []
    finished, missing = [], []
    for (owner, copy), attempt in zip(chain(*queues), chain(*attempts), strict=True):
        record, result = owner.record, results[owner.record.key]
        before = earlier.get(copies.outcome_key(copy))
        if attempt is None:
            result.not_tried(copy)
            if not copy.token and before is not None and before.tracked_at >= owner.pass_began:
                # A late copy outdated the answer, and may be gone by the next step. A pointer keeps the duty.
                writes.append((result, copies.point_unless_answered(stores, copy, before)))
        elif attempt.outcome == "pending":
            asked_for = attempt.retry_after_seconds
            retry_at = now + int(asked_for * clock.SECOND) if asked_for else None
            failed = copy.but(error=attempt.error, retry_at=retry_at, resume=attempt.state or copy.resume)
            if attempt.error is None:
                result.moved = True
                result.out_of_time(copy.connection)
            elif attempt.error == "SharedWithHeld":
                result.hold_up(Wait("hold"))
            else:
                result.hold_up(Wait("provider", retry_at, failed.error, copy.connection))
            if not copy.token:
                writes.append((result, copies.point_unless_answered(stores, failed, before)))
            elif failed != copy:
                writes.append((result, [copies.note_failure(stores, failed)]))
        else:
            result.moved = True
            outcome = "seen" if copy.remote_id is None else attempt.outcome
            is_claimed = key_claims.applies_to(copy)
            was_deleted = (before is not None and before.outcome == "deleted") or claims.was_deleted(copy)
            if outcome == "not_found" and was_deleted:
                outcome = "deleted"
            done = copy.but(outcome=outcome, error=attempt.error)
            if is_told(copy.provider) and copy.tracked_at < owner.pass_began:
                # It has finished an earlier pass, and has not seen what was written behind it since.
                result.out_of_time(copy.connection)
            if claims.has_passed_on(copy) and before is not None:
                # What is under the key now is its new owner's.
                done = copy.but(outcome=before.outcome, error=before.error)
            finished.append(with_outcome(pipeline, record, done, now))
            group = copies.write_outcome(stores, finished[-1], before)
            if is_claimed:
                group.append(claims.release(done))
            if outcome == "not_found" and before is None and _should_exist(pipeline, copy, now):
                missing.append(finished[-1])
            writes.append((result, group))
    # Before the outcomes, so that the summary can never lack one.
    copies.note_usage(stores, finished)
    working = {
        copy.connection
        for (_, copy), attempt in zip(chain(*queues), chain(*attempts), strict=True)
        if attempt is not None and attempt.outcome == "deleted" and key_claims.applies_to(copy)
    }
    missing_copies.note(stores, missing, working)
    for (result, _), failure in zip(
        writes, stores.db.commit_each([group for _, group in writes]), strict=True
    ):
        if failure is not None:
            result.moved = False
            result.hold_up(Wait(None) if isinstance(failure, Refused) else _ledger_failure(failure))
    missing_copies.try_again_at(stores, working)


def _once_all_is_claimed(
    pipeline: Pipeline, work: list[tuple[OwnerInPass, Copy]], results: dict[Key, CopiesResult]
) -> list[tuple[OwnerInPass, Copy]]:
    """Without the tracked copies, as long as some stored pointer may still lack its claim."""
    tracked = [pair for pair in work if key_claims.applies_to(pair[1])]
    if not tracked or claims_backfill.advance(pipeline.stores, Deadline(_BACKFILL_SECONDS)):
        return work
    for owner, copy in tracked:
        results[owner.record.key].moved = True
        results[owner.record.key].out_of_time(copy.connection)
    return [pair for pair in work if not key_claims.applies_to(pair[1])]


def _should_exist(pipeline: Pipeline, copy: Copy, now: int) -> bool:
    """By its provider's terms. A completion may never have been stored, and containers and caches expire."""
    terms = pipeline.catalogue.providers.get(copy.provider)
    return (
        terms is not None
        and copy.kind != "cache"
        and any(
            entry.if_not_found is None and (not entry.days or now < copy.tracked_at + entry.days * clock.DAY)
            for entry in terms.copies.values()
            if entry.stored and copy.kind in entry.kinds
        )
    )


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
        # Its own are just more than one pass deletes. A former member's are that member's record's to delete.
        own = left[0].sort_key.startswith(own_prefix) or (record.kind == "account" and not left[0].error)
        stuck = Wait("provider", error=left[0].error, store=left[0].connection)
        result.hold_up(Wait(None) if own else stuck)
    elif record.state == "erased":
        # This pass may confirm the record, and its outcomes must last as long as it does.
        outcomes = copies.outcomes(stores, record.account, own_prefix)
        result.providers = {copy.provider for copy in outcomes}
        keep_until = pipeline.keep_until(record.but(tracked=True), clock.now(), result.providers)
        expires_at = (keep_until + members.SPARE) // clock.SECOND
        lapsing = [
            copy for copy in outcomes if (copy.expires_at or 0) * clock.SECOND < keep_until + clock.DAY
        ]
        copies.keep_outcomes(stores, lapsing, expires_at)
