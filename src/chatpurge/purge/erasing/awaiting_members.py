"""Records with members: folders, accounts and requests.

A parent first lists its members and hides them, each under a record of its own. Then it counts how far
they have come, and never claims more than the slowest. Both jobs resume from a cursor in the record.
"""

from chatpurge.core import clock, rules
from chatpurge.core.clock import Deadline
from chatpurge.core.model import Progress, PurgeRecord, Tally, Wait
from chatpurge.deployment.context import Pipeline
from chatpurge.ledger import id_lists, members
from chatpurge.purge.listing import hiding_members, later_looks, unreadable_members
from chatpurge.purge.progress import purge_progress, unmatched_users
from chatpurge.retention import remaining_copies

# One parent's turn, so that a large one lets the rest of its lane through.
TURN_SECONDS = 5


def advance(
    pipeline: Pipeline, record: PurgeRecord, deadline: Deadline
) -> tuple[PurgeRecord, Wait | None, bool]:
    """The record after a turn, what its members wait for, and whether its own stores may now be erased."""
    config = pipeline.config
    deadline = deadline.at_most(TURN_SECONDS)
    stored = record.progress or Progress()
    keep_until = pipeline.keep_until(record, clock.now()) + clock.DAY
    id_lists.keep(pipeline.stores, record, keep_until)
    record, wait = hiding_members.list_members(pipeline, record, deadline)
    has_just_listed = wait is None and stored.phase != "counting"
    if has_just_listed and (stored.search or unreadable_members.are_possible(pipeline)):
        # Counting drops links that a listing needs, so the end of the listing is saved first.
        wait = Wait(None)
    if wait is None:
        record, wait = later_looks.look_if_due(pipeline, record)
    if wait is not None:
        return rules.waiting(record, wait, clock.now(), config), None, False
    record, tally = _count(pipeline, record, keep_until, deadline)
    now = clock.now()
    if tally is None:
        return record.but(due_at=now), None, False
    look, is_first_look = later_looks.awaited(record, config)
    wait = rules.members_wait(tally, now, config)
    # Members that wait for a hold may do so for long, and a chat that was missed is still to be hidden.
    if look is not None and (wait is None or is_first_look):
        wait = look
    if wait is not None and (tally.states.get("hidden") or is_first_look):
        return rules.waiting(rules.unerased(record), wait, now, config), None, False
    if record.kind == "account":
        # The app may have written again since its chats were listed, and nobody could see that.
        return record, hiding_members.lost_source(pipeline, record) or wait, True
    if record.kind == "folder":
        return record, wait, True
    # A request has no stores of its own.
    record = record.but(state="erased", erased_at=tally.last_erased_at or record.erased_at or now)
    return (
        (_confirm(pipeline, record) if wait is None else rules.waiting(record, wait, now, config)),
        None,
        False,
    )


def _confirm(pipeline: Pipeline, request: PurgeRecord) -> PurgeRecord:
    """Once its members are confirmed. It also speaks for its users' earlier chats."""
    now = clock.now()
    confirmed = rules.confirmed(request, now, pipeline.keep_until(request, now))
    progress = purge_progress.of(pipeline.stores, confirmed, ())
    if progress.state != "confirmed":
        wait = Wait(
            progress.waiting_on, now + rules.poll_interval(pipeline.config) + progress.count, store="members"
        )
        return rules.waiting(request, wait, now, pipeline.config)
    return remaining_copies.fixed(
        confirmed, remaining_copies.gather(pipeline, confirmed, progress.subjects, progress.erased_at)
    )


def _count(
    pipeline: Pipeline, record: PurgeRecord, keep_until: int, deadline: Deadline
) -> tuple[PurgeRecord, Tally | None]:
    progress = record.progress or Progress()
    tally, cursor = progress.partial, progress.cursor
    users = unmatched_users.ListedUsers(pipeline.stores, record)
    while True:
        page, cursor = members.page(pipeline.stores, record, cursor)
        page = unreadable_members.without_outdated(pipeline, record, progress, page)
        members.keep(pipeline.stores, record, page, keep_until)
        if unreadable_members.any_changed(pipeline, record, page):
            search = (progress.search or 0) + 1
            anew = progress.but(phase="relisting", search=search, listed=0, cursor=None, partial=None)
            return record.but(progress=anew), None
        tally = users.count(page, tally)
        if cursor is None:
            return record.but(progress=progress.but(cursor=None, partial=None, tally=tally)), tally
        if deadline.passed:
            return record.but(progress=progress.but(cursor=cursor, partial=tally)), None
