"""The round of listing that a request for users makes before it is confirmed.

The danger is a chat whose creation began before the request and committed after the listing had passed it.
So once all members are confirmed, the built-in store is listed again. Whatever that finds becomes a member,
and the round is repeated after its purge. The request is confirmed only by a round that finds nothing.

A chat that was imported or backdated after the request has an earlier date too. Nobody agreed to erase it, so
the round leaves it.
"""

from functools import partial

from chatpurge.aws.clients import error_code
from chatpurge.core import clock, rules
from chatpurge.core.clock import Deadline
from chatpurge.core.model import BUILTIN, Cause, Progress, PurgeRecord, Selection, Wait
from chatpurge.core.paging import in_time, pages
from chatpurge.deployment.context import Pipeline
from chatpurge.ledger import hiding, id_lists, members, user_entries


def is_under_way(progress: Progress) -> bool:
    """The round and the count of members share the cursor, and only a count has a partial tally."""
    return progress.phase == "counting" and progress.cursor is not None and progress.partial is None


def advance(pipeline: Pipeline, request: PurgeRecord, deadline: Deadline) -> tuple[PurgeRecord, Wait | None]:
    """Go on with the round. There is no wait once it has ended and found nothing."""
    stores, progress = pipeline.stores, request.progress or Progress()
    selection = Selection(
        user_digests=id_lists.user_digests(stores, request),
        created_before=request.created_before or (request.hidden_at or 0) + 1,
        with_files=bool(progress.with_files),
    )
    find = partial(pipeline.sources[BUILTIN].find, request.account, selection)
    for found in in_time(pages(find, progress.cursor), deadline):
        subjects = [one.subject for one in found.targets]
        later = user_entries.stored_after(stores, subjects, request.hidden_at or 0)
        if missed := [one for one in found.targets if one.subject.key not in later]:
            keep_until = pipeline.keep_until(request, clock.now()) + clock.DAY
            members.link(stores, request, [(one.subject, "taken") for one in missed], keep_until)
            hidden = hiding.hide(stores, missed, Cause.model_validate(dict(request)), urgent=True)
            errors = (
                Wait("error", error=error_code(one), store="hiding") for one in hidden.failures.values()
            )
            return rules.unerased(request).but(progress=progress.but(cursor=None)), next(errors, Wait(None))
    # An earlier release kept the selection, which may name the user, until this point.
    request = request.but(progress=progress.but(cursor=found.cursor, selection=None))
    return request, None if found.cursor is None else Wait(None)
