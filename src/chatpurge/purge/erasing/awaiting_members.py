"""Records with members: folders, accounts and requests.

A parent first lists its members and hides them, each under a record of its own. Then it counts how far
they have come, and never claims more than the slowest. Both jobs resume from a cursor in the record.
"""

from functools import partial

from chatpurge.core import clock, rules
from chatpurge.core.clock import Deadline
from chatpurge.core.model import Progress, PurgeRecord, Tally, Wait
from chatpurge.core.paging import in_time, pages
from chatpurge.deployment.context import Pipeline
from chatpurge.ledger import folder_purges, id_lists, members
from chatpurge.purge.listing import hiding_members, later_rounds, unreadable_members
from chatpurge.purge.progress import purge_progress, unmatched_users
from chatpurge.retention import facts

# The time that one parent gets in a batch, so that a large parent does not block the rest of its lane.
TURN_SECONDS = 5


def advance(
    pipeline: Pipeline, record: PurgeRecord, deadline: Deadline
) -> tuple[PurgeRecord, Wait | None, bool]:
    """The record after a turn, what its members wait for, and whether its own stores may now be erased."""
    config = pipeline.config
    deadline, of_batch = deadline.at_most(TURN_SECONDS), deadline
    stored = record.progress or Progress()
    keep_until = pipeline.keep_until(record, clock.now()) + clock.DAY
    id_lists.keep(pipeline.stores, record, keep_until)
    record, wait = hiding_members.list_members(pipeline, record, deadline)
    has_just_listed = wait is None and stored.phase != "counting"
    if has_just_listed and (stored.search or unreadable_members.are_possible(pipeline)):
        # Counting deletes links that a listing needs, so the end of the listing is saved before counting
        # starts.
        wait = Wait(None)
    if wait is not None:
        return rules.waiting(record, wait, clock.now(), config), None, False
    if later_rounds.is_under_way(progress := record.progress or Progress()):
        if progress.listed_again and record.state != "hidden":
            return _confirm(pipeline, record, deadline), None, False
        record, wait = later_rounds.advance(pipeline, record, deadline)
        return rules.waiting(record, wait or Wait(None), clock.now(), config), None, False
    record, tally = _count(pipeline, record, keep_until, deadline)
    now = clock.now()
    if tally is None:
        return record.but(due_at=now), None, False
    if record.kind == "folder":
        record, tally = _with_earlier_purges(pipeline, record, tally)
    wait = rules.members_wait(tally, now, config)
    has_hidden = wait is not None and bool(tally.states.get("hidden"))
    # The end of the cooldown counts too, so that one held member does not keep a missed chat readable.
    if wait is not None and later_rounds.is_owed(record) and (not has_hidden or now >= record.erase_after):
        record, more = later_rounds.advance(pipeline, record, deadline)
        if more is not None:
            return rules.waiting(record, more, now, config), None, False
    if wait is not None and has_hidden:
        return rules.waiting(rules.unerased(record), wait, now, config), None, False
    if record.kind == "account":
        # If a source has become unreachable, its app may have written new chats since the listing. So the
        # account waits for that source.
        return record, hiding_members.lost_source(pipeline, record) or wait, True
    if record.kind == "folder":
        return record, wait, True
    was_owed = later_rounds.is_owed(record)
    # A request has no stores of its own. If it was reopened, its last member's record may have lapsed.
    erased_at = max(filter(None, (tally.last_erased_at, record.erased_at)), default=now)
    record = record.but(state="erased", erased_at=erased_at)
    if wait is not None:
        return rules.waiting(record, wait, now, config), None, False
    record = _confirm(pipeline, record, of_batch.at_most(TURN_SECONDS))
    if was_owed and record.progress is not None and not record.progress.listed_again:
        # One round serves for both `erased` and `confirmed` here, and it has not ended.
        record = rules.unerased(record)
    return record, None, False


def _with_earlier_purges(pipeline: Pipeline, folder: PurgeRecord, tally: Tally) -> tuple[PurgeRecord, Tally]:
    """The folder, and a count that includes the open purges of chats that were erased before its deletion.

    The folder waits for those, but they are not its members, so its own count gains only their due times.
    """
    earlier = [
        members.Member(
            members.Link(kind="chat", id=one.id, found="already_gone", expires_at=0), one, one.waiting_on
        )
        for one in folder_purges.some_unconfirmed(pipeline.stores, folder)
    ]
    progress = folder.progress or Progress()
    awaited = members.count(folder, earlier, tally)
    own = (progress.tally or tally).but(busy_until=awaited.busy_until)
    return folder.but(progress=progress.but(tally=own)), awaited


def _confirm(pipeline: Pipeline, request: PurgeRecord, deadline: Deadline) -> PurgeRecord:
    """Confirm a request whose members are confirmed, unless an earlier purge of its users' chats is open."""
    if request.by_user:
        request, wait = later_rounds.advance(pipeline, request, deadline)
        if wait is not None:
            return rules.waiting(request, wait, clock.now(), pipeline.config)
        # Release c48d418 kept the selection, which may name the user, until this point.
        request = request.but(progress=request.progress and request.progress.but(selection=None))
    now = clock.now()
    confirmed = rules.confirmed(request, now, pipeline.keep_until(request, now))
    progress = purge_progress.of(pipeline.stores, confirmed, ())
    if progress.state != "confirmed":
        wait = Wait(
            progress.waiting_on, now + rules.poll_interval(pipeline.config) + progress.count, store="members"
        )
        return rules.waiting(request, wait, now, pipeline.config)
    return facts.stored_on(pipeline, confirmed, progress.subjects, progress.erased_at)


def _count(
    pipeline: Pipeline, record: PurgeRecord, keep_until: int, deadline: Deadline
) -> tuple[PurgeRecord, Tally | None]:
    progress = record.progress or Progress()
    tally, cursor = progress.partial, None
    users = unmatched_users.ListedUsers(pipeline.stores, record)
    for page in in_time(pages(partial(members.page, pipeline.stores, record), progress.cursor), deadline):
        current = unreadable_members.without_outdated(pipeline, record, progress, page.items)
        members.keep(pipeline.stores, record, current, keep_until)
        if unreadable_members.any_changed(pipeline, record, current):
            search = (progress.search or 0) + 1
            anew = progress.but(phase="relisting", search=search, listed=0, cursor=None, partial=None)
            return record.but(progress=anew), None
        tally, cursor = users.count(current, tally), page.cursor
    if cursor is not None:
        return record.but(progress=progress.but(cursor=cursor, partial=tally)), None
    kept = progress.tally if _has_lost_members(pipeline, record, progress.tally, tally) else tally
    return record.but(progress=progress.but(cursor=None, partial=None, tally=kept)), tally


def _has_lost_members(
    pipeline: Pipeline, parent: PurgeRecord, before: Tally | None, now: Tally | None
) -> bool:
    """Whether a reopened parent's earlier count is the true one, because TTL has deleted members since."""
    if before is None or now is None or before.states.keys() != {"confirmed"}:
        return False
    is_smaller = now.total < before.total or now.rows < before.rows
    return is_smaller and not members.none_has_lapsed(pipeline.stores, parent)
