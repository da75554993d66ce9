"""Querying the indexes again for a request that found its user's chats by index.

The danger is that an index misses a chat. DynamoDB updates each partition of an index separately, so one
partition can lag while the one that the listing checked is up to date. And a chat that is being hidden is
briefly in neither the index of visible chats nor that of purges. So such a request queries the indexes twice
more: when its cooldown ends, and at its second pass. It cannot be `erased` before the first recheck, nor
`confirmed` before the second.
"""

from functools import partial

from chatpurge.aws.clients import error_code
from chatpurge.core import clock, rules
from chatpurge.core.config import Policy
from chatpurge.core.model import BUILTIN, Cause, Progress, PurgeRecord, Wait
from chatpurge.core.paging import pages
from chatpurge.deployment.context import Pipeline
from chatpurge.ledger import hiding, members


def recheck_if_due(pipeline: Pipeline, request: PurgeRecord) -> tuple[PurgeRecord, Wait | None]:
    """Hide and link the chats that the listing missed. Call this before counting the members.

    It returns a wait only if a chat could not be hidden.
    """
    stores, progress, now = pipeline.stores, request.progress or Progress(), clock.now()
    is_due = progress.look_again_at is not None and progress.look_again_at <= now
    # A count that is already under way could skip the new members.
    if not is_due or progress.selection is None or progress.cursor is not None:
        return request, None
    selection = progress.selection.but(by_index=("chat",), with_files=False)
    linked = members.linked_ids(stores, request)
    keep_until = pipeline.keep_until(request, now) + clock.DAY
    for found in pages(partial(pipeline.sources[BUILTIN].find, request.account, selection)):
        missed = [one for one in found.targets if one.writes or ("chat", one.subject.id) not in linked]
        members.link(stores, request, [(one.subject, "taken") for one in missed], keep_until)
        hidden = hiding.hide(stores, missed, Cause.model_validate(dict(request)), urgent=True)
        for failure in hidden.failures.values():
            return rules.unerased(request), Wait("error", error=error_code(failure), store="hiding")
    if now < (last := _last_recheck_at(request, pipeline.config)):
        return request.but(progress=progress.but(look_again_at=last)), None
    kept = progress.selection if progress.not_understood else None
    return request.but(progress=progress.but(look_again_at=None, selection=kept)), None


def awaited(record: PurgeRecord, policy: Policy) -> tuple[Wait | None, bool]:
    """The wait for the next recheck, and whether that is the first of the two."""
    at = record.progress and record.progress.look_again_at
    return (Wait(None, at), at < _last_recheck_at(record, policy)) if at else (None, False)


def _last_recheck_at(request: PurgeRecord, policy: Policy) -> int:
    return request.erase_after + policy.second_pass_seconds * clock.SECOND
