"""The two passes of a request that found its user's chats by index.

The danger is that DynamoDB orders nothing between partitions. One can be behind although the witness's is
not, and a chat that is being hidden is in neither index for a moment. So such a request asks the indexes
again when its cooldown ends and at its second pass. It is not `erased` before the first of these looks, nor
`confirmed` before the second.
"""

from chatpurge.aws.clients import error_code
from chatpurge.core import clock, rules
from chatpurge.core.config import Policy
from chatpurge.core.model import BUILTIN, Cause, Progress, PurgeRecord, Wait
from chatpurge.deployment.context import Pipeline
from chatpurge.ledger import hiding, members


def look_if_due(pipeline: Pipeline, request: PurgeRecord) -> tuple[PurgeRecord, Wait | None]:
    """Make members of the chats that were missed. Call it before counting them. It waits only for errors."""
    stores, progress, now = pipeline.stores, request.progress or Progress(), clock.now()
    is_due = progress.look_again_at is not None and progress.look_again_at <= now
    # A count that is under way would pass the new members by.
    if not is_due or progress.selection is None or progress.cursor is not None:
        return request, None
    selection = progress.selection.but(by_index=("chat",), with_files=False)
    linked, cursor = members.linked_ids(stores, request), None
    keep_until = pipeline.keep_until(request, now) + clock.DAY
    while True:
        found = pipeline.sources[BUILTIN].find(request.account, selection, cursor)
        missed = [one for one in found.targets if one.writes or ("chat", one.subject.id) not in linked]
        members.link(stores, request, [(one.subject, "taken") for one in missed], keep_until)
        hidden = hiding.hide(stores, missed, Cause.model_validate(dict(request)), urgent=True)
        for failure in hidden.failures.values():
            return rules.unerased(request), Wait("error", error=error_code(failure), store="hiding")
        if (cursor := found.cursor) is None:
            break
    if now < (last := _last_look_at(request, pipeline.config)):
        return request.but(progress=progress.but(look_again_at=last)), None
    kept = progress.selection if progress.not_understood else None
    return request.but(progress=progress.but(look_again_at=None, selection=kept)), None


def awaited(record: PurgeRecord, policy: Policy) -> tuple[Wait | None, bool]:
    """The wait for the next look, and whether that is the first."""
    at = record.progress and record.progress.look_again_at
    return (Wait(None, at), at < _last_look_at(record, policy)) if at else (None, False)


def _last_look_at(request: PurgeRecord, policy: Policy) -> int:
    return request.erase_after + policy.second_pass_seconds * clock.SECOND
