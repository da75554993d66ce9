"""Choosing the outside copies that a pass tries to delete now. Nothing here calls a store.

The danger is to delete a copy of a living or held chat. So only the pointers under the subject's own path are
followed, and copies that are filed by chat id wait while another chat with that id still needs them.

Every answer is stored, so a pass that takes several steps asks no store twice.
"""

import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice

from chatpurge.aws.parallel import each
from chatpurge.connectors.protocol import PARTLY_ERASED
from chatpurge.core import clock, keys, rules
from chatpurge.core.clock import Deadline
from chatpurge.core.keys import Key
from chatpurge.core.kinds import APP_CHOOSES_KEYS, FILES_BY_USER, is_told
from chatpurge.core.model import UNKNOWN_USER, Copy, PurgeRecord, Wait
from chatpurge.deployment.context import Pipeline
from chatpurge.ledger import (
    accounts,
    claims_backfill,
    copies,
    holds,
    key_claims,
    records,
    reopening,
)
from chatpurge.purge.erasing import same_id_chats
from chatpurge.purge.erasing.copies_pass import CopiesResult, OwnerInPass, Work

POINTERS_PER_PASS = 2000
_BACKFILL_SECONDS = 10


def of_owner(pipeline: Pipeline, owner: OwnerInPass, result: CopiesResult) -> list[Copy]:
    """The owner's copies to try in this step. Why any others have to wait is noted in `result`."""
    record = owner.record
    same_id_chats.claim_early_copies(pipeline, record)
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
        wait := _wait_for_same_id(owner, by_id[0]) or _wait_for_other_records(pipeline, record, by_id)
    ):
        result.hold_up(wait)
        return []
    if not (undecided := _awaiting_a_new_root(pipeline, record, own, now)):
        known = [*calls, *_keys_to_try_again(pipeline, owner), *own]
    else:
        # A store that is told of the chat's id would erase a new chat's data too, so it waits as well.
        result.hold_up(Wait(None, max(undecided.values())))
        known = [copy for copy in own if not is_told(copy.provider) and copy.sort_key not in undecided]
    # When somebody asks for a retry, they believe that the cause is fixed, so `retry_at` is ignored.
    is_retry = record.is_being_retried or (record.waiting_on is None and record.attempts > 0)
    due = []
    for copy in {copy.sort_key: copy for copy in known}.values():
        if (copy.retry_at or 0) > now and not is_retry:
            result.hold_up(Wait("provider", copy.retry_at, copy.error, copy.connection))
        else:
            # For a store that is told of purges, `tracked_at` is when it started to erase the subject.
            begins = is_told(copy.provider) and copy.resume is None
            due.append(copy.but(tracked_at=now) if begins else copy)
    chosen = []
    for connection, queue in by_connection([(owner, copy) for copy in due]).items():
        chosen += [copy for _, copy in queue[:POINTERS_PER_PASS]]
        if any(copy.error is None for _, copy in queue[POINTERS_PER_PASS:]):
            result.out_of_time(connection)
    return chosen


def _awaiting_a_new_root(
    pipeline: Pipeline, record: PurgeRecord, own: Iterable[Copy], now: int
) -> dict[str, int]:
    """The late copies that may yet turn out to be a new chat's, by sort key, each with until when."""
    tracked = (copy for copy in own if not is_told(copy.provider))
    due = {
        copy.sort_key: reopening.new_root_due_at(pipeline.stores, record, copy.tracked_at) for copy in tracked
    }
    return {key: at for key, at in due.items() if at is not None and now < at}


def _wait_for_same_id(owner: OwnerInPass, copy: Copy) -> Wait | None:
    """Outside stores know a chat only by its id, so copies of two chats with one id go with the last chat."""
    if owner.id_in_use == "alive":
        return Wait("provider", error="IdInUse", store=copy.connection)
    return None if owner.id_in_use is None else Wait("hold" if owner.id_in_use == "held" else None)


def _wait_for_other_records(pipeline: Pipeline, record: PurgeRecord, due: Iterable[Copy]) -> Wait | None:
    """Wait for the cooldown and the holds of other open purges that cover the same chat id.

    With attached apps there can be several. One id can be in two sources, and an offboarding may have skipped
    a chat while its source was only observed.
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
    """The deleted copies that the confirming pass deletes once more.

    A provider never reuses an id, but where the app chooses the keys, a late job can write the same key
    again.
    """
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


def by_connection(work: Iterable[Work]) -> dict[str, list[Work]]:
    """The work of each connection. Copies that have failed come last, so they cannot use up all the time."""
    queues = defaultdict(list)
    for owner, copy in sorted(work, key=lambda pair: (pair[1].error is not None, random.random())):
        queues[copy.connection].append((owner, copy))
    return queues


def unanswered(pipeline: Pipeline, work: Sequence[Work], earlier: dict[Key, Copy]) -> list[Work]:
    """The work that has no answer from this pass yet.

    A store is asked again in each pass, because the app can write to it as late as to our own stores.
    """
    since = {owner.record.key: owner.pass_began for owner, _ in work}
    for owner, copy in work:
        if not is_told(copy.provider):
            # A copy that was tracked late shows that the app was still writing, so earlier answers are out of
            # date.
            since[owner.record.key] = max(since[owner.record.key], copy.tracked_at)

    def has_answered(owner: OwnerInPass, copy: Copy) -> bool:
        answer = earlier.get(copies.outcome_key(copy))
        if copy.token or answer is None:
            return False
        if not is_told(copy.provider):
            # This key comes from `_keys_to_try_again`. Another worker may have deleted it since it was
            # listed.
            return (answer.settled_at or 0) >= owner.pass_began
        if (answer.settled_at or 0) < (owner.record.hidden_at or 0):
            # The answer is about an earlier chat with the same id, whose outcomes outlive its record.
            return False
        if not pipeline.terms.still_stands(owner.record, answer):
            return False
        # A waiver or an `undeletable` answer is final, unless the store erased a part and may have more.
        is_final = answer.outcome == "waived" or (
            answer.outcome == "undeletable" and answer.error not in PARTLY_ERASED
        )
        return is_final or answer.tracked_at >= since[owner.record.key]

    return [pair for pair in work if not has_answered(*pair)]


def one_owner_for_each(work: Sequence[Work], results: dict[Key, CopiesResult]) -> Iterator[Work]:
    """Keep only the first owner of each copy, and leave the others for a later step.

    What the next owner does depends on the claims that the first one leaves. Two records of one chat id also
    share each pointer, and a transaction may write a row only once.
    """
    seen = set()
    for owner, copy in work:
        shared = key_claims.key_of(copy) if key_claims.applies_to(copy) else copies.pointer_key(copy)
        if shared in seen:
            results[owner.record.key].not_tried(copy)
            continue
        seen.add(shared)
        yield owner, copy


def after_backfill(pipeline: Pipeline, work: list[Work], results: dict[Key, CopiesResult]) -> list[Work]:
    """Leave out the tracked copies that may have an owner to whom the backfill has not given a claim yet."""
    tracked = [(owner.record, copy) for owner, copy in work if key_claims.applies_to(copy)]
    if not tracked:
        return work
    backfill = claims_backfill.catch_up(pipeline.stores, tracked, Deadline(_BACKFILL_SECONDS))
    ready = []
    for owner, copy in work:
        if not key_claims.applies_to(copy) or backfill.covers(owner.record, copy):
            ready.append((owner, copy))
        else:
            results[owner.record.key].moved = True
            results[owner.record.key].out_of_time(copy.connection)
    return ready
