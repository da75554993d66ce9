"""The rounds in which a request for users lists the built-in store again.

The danger is a chat whose creation began before the request, and committed after the listing had passed it.
So the request lists again before it says `erased`, and again once all its members are confirmed. Whatever a
round finds becomes a member. The request is confirmed only by a round that finds nothing.

The opposite danger is a chat that was imported or backdated after the request, which has an earlier date too.
Nobody agreed to erase it, so it is left. Its user entry says when it was really stored.
"""

from collections.abc import Sequence
from functools import partial

from chatpurge.aws.clients import error_code
from chatpurge.aws.stores import Stores
from chatpurge.core import clock, rules
from chatpurge.core.clock import Deadline
from chatpurge.core.model import BUILTIN, Cause, Progress, PurgeRecord, Selection, Subject, Wait
from chatpurge.core.paging import in_time, pages
from chatpurge.deployment.context import Pipeline
from chatpurge.ledger import hiding, id_lists, members, user_entries
from chatpurge.ledger.hiding import Target


def is_owed(record: PurgeRecord) -> bool:
    """Whether it is a request for users that has yet to make the round before `erased`."""
    has_made_it = record.progress is not None and record.progress.listed_again
    return record.by_user and record.state == "hidden" and not has_made_it


def is_under_way(progress: Progress) -> bool:
    """A round and the count of members share the cursor, and only a count has a partial tally."""
    return progress.phase == "counting" and progress.cursor is not None and progress.partial is None


def advance(pipeline: Pipeline, request: PurgeRecord, deadline: Deadline) -> tuple[PurgeRecord, Wait | None]:
    """Go on with a round. There is no wait once it has ended and found nothing."""
    stores, progress = pipeline.stores, request.progress or Progress()
    cursor, saw_a_member = None, False
    if _may_list_again(request):
        selection = Selection(
            user_digests=id_lists.user_digests(stores, request),
            created_before=request.created_before,
            with_files=bool(progress.with_files),
        )
        find = partial(pipeline.sources[BUILTIN].find, request.account, selection)
        for found in in_time(pages(find, progress.cursor), deadline):
            new = _not_awaited(stores, request, found.targets)
            later = user_entries.stored_after(stores, [one.subject for one in new], request.hidden_at or 0)
            if missed := [one for one in new if one.subject.key not in later]:
                wait = _add_members(pipeline, request, missed)
                anew = progress.but(cursor=None, listed_again=None)
                return rules.unerased(request).but(progress=anew), wait
            cursor, saw_a_member = found.cursor, saw_a_member or len(new) < len(found.targets)
    if cursor is not None:
        return request.but(progress=progress.but(cursor=cursor)), Wait(None)
    # If the count had no hidden member, another worker has added this one since. The caller must count again.
    is_miscounted = saw_a_member and not (progress.tally and progress.tally.states.get("hidden"))
    ended = request.but(progress=progress.but(cursor=None, listed_again=True))
    return ended, Wait(None) if is_miscounted else None


def _not_awaited(stores: Stores, request: PurgeRecord, targets: Sequence[Target]) -> list[Target]:
    """Leave out the members that are hidden and still have their rows, since the request waits for those.

    A hidden row alone proves nothing: a missed chat may have expired, or its user may have deleted it.
    """
    hidden = [one.subject for one in targets if not one.writes and request.state == "hidden"]
    awaited = members.linked_among(stores, request, hidden)
    return [one for one in targets if one.subject.key not in awaited]


def _may_list_again(request: PurgeRecord) -> bool:
    """Whether a new listing is sure to select nothing that the request did not cover.

    Release 155f999 did not keep a request's date, which for an offboarding event can be days before the
    request. A request that was confirmed once is open only to wait for one member, perhaps months later.
    """
    was_confirmed = request.remaining is not None or request.asked_again_at is not None
    return request.created_before is not None and not was_confirmed


def _add_members(pipeline: Pipeline, request: PurgeRecord, missed: Sequence[Target]) -> Wait:
    keep_until = pipeline.keep_until(request, clock.now()) + clock.DAY
    members.link(pipeline.stores, request, [(one.subject, "taken") for one in missed], keep_until)
    hidden = hiding.hide(pipeline.stores, missed, Cause.model_validate(dict(request)), urgent=True)
    errors = (Wait("error", error=error_code(one), store="hiding") for one in hidden.failures.values())
    return next(errors, Wait(None))


def without_later_imports(stores: Stores, request: PurgeRecord, targets: Sequence[Target]) -> list[Target]:
    """Leave out the chats that were imported or backdated after the request, and the files made in them.

    A file that an older chat made after the request is kept in, since a chat works until it is hidden.
    """
    at = request.hidden_at or 0
    later = user_entries.stored_after(stores, [one.subject for one in targets], at)
    chats = {one.subject.key: _chat_of(one.subject) for one in targets if one.subject.key in later}
    later_chats = user_entries.stored_after(stores, list(chats.values()), at)
    left = {key for key, chat in chats.items() if chat.key in later_chats}
    return [one for one in targets if one.subject.key not in left]


def _chat_of(subject: Subject) -> Subject:
    return subject if subject.chat_id is None else subject.but(kind="chat", id=subject.chat_id, chat_id=None)
