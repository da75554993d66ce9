"""One pass over a batch of purge records: the only caller of anything that destroys data.

The danger is to erase what is held or still in its cooldown, or to call erased what is still there. So
nothing is erased without a purge record that was just read, and the steps keep this order.

1. Read each record again, consistently. The index that proposed it lags.
2. Check its cooldown, then read the pause and the holds. A hold acknowledged before this is seen.
3. Erase our own stores and read them back, then turn to the providers, so that their outages come last.
4. Write the outcome on condition that the record's token has not changed since step 1.

Any step may crash or run twice. Until step 4 commits, the record claims nothing new and is still due.
"""

from collections import Counter
from collections.abc import Container, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial

from aws_lambda_powertools import Logger

from chatpurge.aws.clients import error_code
from chatpurge.aws.dynamo import Refused, Write
from chatpurge.aws.parallel import together
from chatpurge.core import clock, keys, rules
from chatpurge.core.clock import Deadline
from chatpurge.core.keys import Key
from chatpurge.core.kinds import is_told
from chatpurge.core.model import Hold, PassResult, Progress, PurgeRecord, Wait
from chatpurge.deployment.context import Pipeline
from chatpurge.ledger import folder_purges, holds, records, summaries
from chatpurge.ledger.owners import forget
from chatpurge.purge.erasing import awaiting_members, keeping_evidence, provider_copies, same_id_chats
from chatpurge.purge.erasing.copies_pass import CopiesResult, OwnerInPass
from chatpurge.purge.listing import removed_sources, user_data
from chatpurge.purge.progress import waived_source
from chatpurge.purge.triggers import offboarding
from chatpurge.store import early_copies

logger = Logger(child=True)

_Lock = AbstractContextManager[object]
_NO_LOCK = nullcontext()


@dataclass
class _Step:
    stored: PurgeRecord
    record: PurgeRecord
    # What a parent's members still wait for.
    members: Wait | None = None
    also: Sequence[Write] = ()
    copies: CopiesResult = field(default_factory=CopiesResult)


def erase_batch(
    pipeline: Pipeline, candidates: Sequence[Key], deadline: Deadline, alone: _Lock = _NO_LOCK
) -> Counter[str]:
    """Move each due record one step on. Counts `steps`, `Erased`, `Confirmed` and `Failed`.

    Batches that overlap in one worker share the lock `alone`. It lets only one of them at a time call the
    connections or write the lane's daily summaries. The lock limits load and write conflicts; safety does not
    depend on it.
    """
    stores = pipeline.stores
    now = clock.now()
    due, unreadable = [], []
    for row in stores.ledger.get_many(candidates).values():
        if row.get("due_at", now + 1) <= now:
            try:
                due.append(records.parse(row))
            except records.UnknownVersion:
                unreadable.append([records.set_aside(stores, row, now)])
    done = Counter(Failed=len(unreadable), steps=stores.db.commit_each(unreadable).count(None))

    if due:
        together(pipeline.terms.refresh, pipeline.findings.refresh, threads=stores.threads)
    leaves = [_Step(record, record) for record in due if record.progress is None]
    _pass(pipeline, leaves, deadline, alone)
    done += _save(pipeline, leaves, alone)

    advanced: list[_Step] = []
    ready: list[_Step] = []
    for record in (record for record in due if record.progress is not None):
        step = _Step(record, record)
        try:
            if record.state == "scheduled":
                done["steps"] += offboarding.end_grace(stores, record)
                continue
            step.record, step.members, is_ready = awaiting_members.advance(pipeline, record, deadline)
        except Exception as error:
            step.record, is_ready = _failed(pipeline, record, error, "ledger"), False
        advanced.append(step)
        if is_ready:
            ready.append(step)
        if deadline.passed:
            break
    _pass(pipeline, ready, deadline, alone)
    return done + _save(pipeline, advanced, alone)


def _pass(pipeline: Pipeline, steps: Sequence[_Step], deadline: Deadline, alone: _Lock) -> None:
    if not steps:
        return
    stores, config = pipeline.stores, pipeline.config
    started = clock.now()
    paused, in_force, markers = together(
        lambda: holds.is_paused(stores),
        lambda: holds.of_accounts(stores, (step.record.account for step in steps)),
        lambda: stores.ledger.get_many(key for step in steps for key in _markers(pipeline, step.record)),
        threads=stores.threads,
    )
    steps = [step for step in steps if not _takes_early_copies(pipeline, step, markers)]
    folder_purges.note(stores, [step.record for step in steps])
    kept = user_data.kept_for_chats(pipeline, [step.record for step in steps], in_force)
    free = []
    for step in steps:
        if started < step.record.erase_after:
            step.record = rules.waiting(step.record, Wait(None, step.record.erase_after), started, config)
        elif rules.is_held(step.record, in_force):
            step.record = rules.waiting(step.record, Wait("hold"), started, config)
        elif kept and step.record.key in kept:
            step.record = rules.waiting(step.record, kept[step.record.key], started, config)
        elif paused:
            step.record = rules.waiting(step.record, Wait("pause"), started, config)
        else:
            free.append(step)
    inheriting = same_id_chats.with_copies(pipeline, [step.record for step in free])
    for step in free:
        if step.record.key in inheriting:
            step.record = step.record.but(tracked=True)
        if marker := markers.get(_marker(step.record)):
            step.record = step.record.but(tracked=True)
            step.also = forget(stores, step.record, marker)
    results = _erase_own_stores(pipeline, [step.record for step in free], in_force, deadline)

    owners = [
        OwnerInPass(
            step.record,
            rules.pass_began(step.record, started),
            members_done=step.members is None,
            id_in_use=results[step.record.key].id_in_use
            or same_id_chats.use_of_id(pipeline, step.record, in_force, deadline),
        )
        for step in free
        if not _is_kept(step.record, results[step.record.key])
    ]
    with alone:
        at_providers = provider_copies.delete(pipeline, owners)
    now = clock.now()
    for step in free:
        own, copies = (
            results[step.record.key],
            at_providers.get(step.record.key, CopiesResult()),
        )
        record = step.record.but(tracked=True) if copies.any else step.record
        if own.members_left:
            record = record.but(progress=Progress())
        keep_until = pipeline.keep_until(record, now, copies.providers)
        step.record = rules.after_pass(
            record,
            own,
            copies.wait or step.members,
            started=started,
            now=now,
            keep_until=keep_until,
            policy=config,
        )
        step.record = step.record.but(no_objects=(own.no_objects and step.record.state == "erased") or None)
        step.copies = copies
        if own.empty and copies.wait is not None and copies.wait.reason == "provider":
            step.record = rules.despite_provider(step.record, started, now, more=copies.behind is not None)
        if same_id_chats.awaits_its_own_chat(step.record):
            step.record = rules.unerased(step.record)


def _is_kept(record: PurgeRecord, own: PassResult) -> bool:
    """Whether the subject's own stores may not be erased yet. Its provider copies then stay too."""
    reason = own.wait and own.wait.reason
    # A folder whose own pass failed may not have got as far as the holds on its files.
    return own.members_left or reason == "hold" or (reason == "error" and record.kind == "folder")


def _marker(record: PurgeRecord) -> Key | None:
    """The key of the row that says whether copies were tracked before the subject was hidden.

    Copies that are tracked later are noted on the purge record itself.
    """
    is_unsure = record.kind in ("chat", "folder") and record.state == "hidden"
    return keys.tracked_marker(record.account, record.kind, record.id) if is_unsure else None


def _markers(pipeline: Pipeline, record: PurgeRecord) -> list[Key]:
    """`_marker`, and the row that says whether copies were tracked before the chat was created."""
    may_have_early = record.kind == "chat" and not all(map(is_told, pipeline.config.providers.values()))
    early = early_copies.marker(record.account, record.id) if may_have_early else None
    return [key for key in (_marker(record), early) if key is not None]


def _takes_early_copies(pipeline: Pipeline, step: _Step, markers: Container[Key]) -> bool:
    """Give a chat the copies that its creation missed. That changes its record, so the pass skips it."""
    record = step.record
    if record.kind != "chat" or early_copies.marker(record.account, record.id) not in markers:
        return False
    try:
        return early_copies.hand_over(pipeline.stores, record.account, [record.id])
    except Exception as error:
        step.record = _failed(pipeline, record, error, "ledger")
        return True


def _erase_own_stores(
    pipeline: Pipeline, due: Sequence[PurgeRecord], in_force: Sequence[Hold], deadline: Deadline
) -> dict[Key, PassResult]:
    results: dict[Key, PassResult] = {}
    for name in dict.fromkeys(record.source for record in due):
        own = [record for record in due if record.source == name]
        code = "UnknownSource"
        try:
            if name in pipeline.sources:
                results |= pipeline.sources[name].erase(own, in_force, deadline)
            else:
                results |= removed_sources.erase_waived(pipeline, own)
        except Exception as error:
            code = error_code(error)
        for record in (record for record in own if record.key not in results):
            # An erased record without a locator was confirmed before and then reopened by a late copy. It has
            # nothing left in its source, so it does not matter that the source was removed.
            is_clear = name not in pipeline.sources and record.state == "erased" and record.locator is None
            failure = Wait("error", error=code, store=name)
            results[record.key] = PassResult(empty=True) if is_clear else PassResult(wait=failure)
    return results


def _failed(pipeline: Pipeline, record: PurgeRecord, error: Exception, store: str) -> PurgeRecord:
    return rules.waiting(
        record, Wait("error", error=error_code(error), store=store), clock.now(), pipeline.config
    )


def _save(pipeline: Pipeline, steps: Sequence[_Step], alone: _Lock) -> Counter[str]:
    stores = pipeline.stores
    now = clock.now()
    for step in steps:
        step.record = rules.with_lateness(
            step.stored, step.record, now, pipeline.config, moved=step.copies.moved, behind=step.copies.behind
        )
        try:
            step.record = keeping_evidence.after_step(pipeline, step.stored, step.record)
        except Exception as error:
            step.record = _failed(pipeline, step.stored, error, "ledger")
        step.record = summaries.marked(step.stored, pipeline.terms.stamped(step.record))
        step.also = [*step.also, *folder_purges.forget_if_confirmed(stores, step.record)]
    groups = [
        (step.stored, step.record, [*records.save_step(stores, step.stored, step.record), *step.also])
        for step in steps
    ]
    with alone if any(step.record.state == "confirmed" for step in steps) else _NO_LOCK:
        failures = summaries.commit_counting(stores, groups, partial(waived_source.left_unerased, pipeline))
    done: Counter[str] = Counter()
    unsaved = []
    for step, failure in zip(steps, failures, strict=True):
        record = step.record
        if isinstance(failure, Refused):
            # Somebody changed the record during the pass. It is still due, and is read afresh.
            continue
        if failure is not None:
            record = _failed(pipeline, step.stored, failure, "ledger")
            unsaved.append([records.save(stores, record)])
        else:
            done["steps"] += 1
            if record.state != step.stored.state and record.state in ("erased", "confirmed"):
                done[record.state.title()] += 1
        if record.waiting_on == "error":
            done["Failed"] += 1
            fields = record.model_dump(include={"account", "kind", "id", "error", "error_store", "attempts"})
            logger.warning("A purge failed, and will be tried again", extra=fields)
    stores.db.commit_each(unsaved)
    return done
