"""Listing the members of a parent (a folder, an account or a request) and hiding them.

Neither a hold nor the pause stops this, because both stop only erasure.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from chatpurge.aws.clients import error_code
from chatpurge.aws.dynamo import Refused
from chatpurge.aws.parallel import chunks
from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys, rules
from chatpurge.core.clock import Deadline
from chatpurge.core.model import Cause, Progress, PurgeRecord, Selection, Subject, Wait
from chatpurge.core.paging import in_time
from chatpurge.deployment import known_stores
from chatpurge.deployment.context import Pipeline, search_in_turn
from chatpurge.ledger import accounts, hiding, id_lists, members
from chatpurge.purge.listing import (
    asking_again,
    later_rounds,
    ownerless_copies,
    unreadable_members,
    user_data,
)
from chatpurge.sources.protocol import SearchPage

# Only this many members of a parent go to the lanes for requested purges. The rest go to the bulk lanes, so
# that a large request does not delay small ones.
URGENT_MEMBERS = 1000
# Far more than the fraction of a second by which an index usually lags.
_INDEX_LAG = 2 * 60 * clock.SECOND
_CHANGED = "Changed"


def list_members(
    pipeline: Pipeline, record: PurgeRecord, deadline: Deadline
) -> tuple[PurgeRecord, Wait | None]:
    """Continue the listing.

    Returns the updated record, and a wait until all members are hidden and linked.
    """
    progress = record.progress or Progress()
    if progress.phase == "counting":
        if not asking_again.is_behind(pipeline, record):
            return record, None
        record = asking_again.catching_up(pipeline, record)
        # The caller has to save the record before counting again, because counting deletes links that the
        # listing needs.
        return record, Wait(None)
    if (
        progress.edition is None
        and progress.phase == "listing"
        and not (progress.cursor or progress.searched)
    ):
        progress = progress.but(edition=pipeline.terms.number)
    if clock.now() < (progress.relist_after or 0):
        return record, Wait(None, progress.relist_after)
    selection = _selection(pipeline, record, progress)
    if not progress.searched:
        progress = _hide_pages(pipeline, record, selection, progress, deadline)
        # Only chats are found in more than one source.
        names_chats = not (selection.file_id or selection.folder_id or selection.in_folder)
        if names_chats and (lost := lost_source(pipeline, record, progress.new_sources)):
            if progress.cursor is None:
                return record.but(progress=progress.but(missed=None, listed=0)), lost
            # Even if the source comes back before this round ends, the round may have skipped it. So another
            # round is needed.
            progress = progress.but(missed=progress.missed or _CHANGED)
        if progress.cursor is not None:
            return record.but(progress=progress), Wait(None)
        if progress.missed is not None:
            # Some members could not be hidden. The others are being purged, and another round retries these.
            again = Wait(None, clock.now() + rules.poll_interval(pipeline.config))
            wait = (
                again if progress.missed == _CHANGED else Wait("error", error=progress.missed, store="hiding")
            )
            return record.but(progress=progress.but(missed=None, listed=0)), wait
    progress, unreadable = unreadable_members.after_search(pipeline, record, progress)
    is_linked = _link_the_absent(pipeline, record, selection, unreadable, deadline)
    if not (is_linked and user_data.add_members(pipeline, record, selection, deadline)):
        return record.but(progress=progress.but(searched=True)), Wait(None)
    if progress.phase == "listing" or progress.new_sources is not None:
        asking_at = asking_again.reopen_unanswered(
            pipeline, record.but(progress=progress), selection, deadline
        )
        progress = progress.but(asking_at=asking_at)
        if asking_at is not None:
            return record.but(progress=progress.but(searched=True)), Wait(None)
    file_not_seen = selection.file_id is not None and not progress.listed
    if progress.phase == "listing" and (selection.with_files or file_not_seen):
        # A chat can make a file until it is hidden, and some files are found through an index, which can lag.
        # So the listing runs again within the cooldown, while a folder's chats are not yet erased.
        relist_after = clock.now() + min(pipeline.config.cooldown_seconds * clock.SECOND // 2, _INDEX_LAG)
        again_later = progress.but(phase="relisting", relist_after=relist_after, searched=False, listed=0)
        return record.but(progress=again_later), Wait(None, relist_after)
    kept = progress.selection if unreadable else None
    listed = progress.but(phase="counting", searched=False, selection=kept, new_sources=None)
    return record.but(progress=listed), None


def lost_source(pipeline: Pipeline, record: PurgeRecord, among: Sequence[str] | None = None) -> Wait | None:
    lost = (one for one in pipeline.terms.lost_sources(record).items() if among is None or one[0] in among)
    return next((Wait("error", error=code, store=name) for name, code in lost), None)


def _selection(pipeline: Pipeline, record: PurgeRecord, progress: Progress) -> Selection:
    if record.kind == "folder":
        # A Lambda connector cannot look up a folder's files. So if there is one, each file becomes a member
        # and the function is told of it separately.
        has_function = "lambda" in pipeline.terms.told_of(record).values()
        return Selection(in_folder=record.id, with_files=has_function and record.reason != "offboarded")
    if record.kind == "account":
        return Selection(everything=True)
    # A request drops its selection once it has listed. The record still says which chats it covers.
    users = None if record.user is None else (record.user,)
    selection = progress.selection or Selection(
        user_digests=users, created_before=record.created_before, up_to_request=progress.whole_users
    )
    return id_lists.filled(pipeline.stores, record.account, record.id, progress.id_parts, selection)


def _search(
    pipeline: Pipeline, record: PurgeRecord, selection: Selection, progress: Progress
) -> Iterator[SearchPage]:
    if progress.new_sources is None:
        return unreadable_members.search(pipeline, record, selection, progress)
    # Only the added sources are searched. In the others, the selection could now match a chat that was
    # created after the request. If an added source is missing from the settings, it may have been renamed, so
    # every source that can still be searched is used.
    names = progress.new_sources
    if not set(names) <= set(pipeline.sources):
        terms = pipeline.terms.present.sources
        names = [
            one for one in pipeline.settings.sources if known_stores.can_search_later(record, terms[one])
        ]
    finders = {name: partial(pipeline.sources[name].find, record.account, selection) for name in names}
    return search_in_turn(finders, progress.cursor) if finders else iter([SearchPage([])])


def _hide_pages(
    pipeline: Pipeline, record: PurgeRecord, selection: Selection, progress: Progress, deadline: Deadline
) -> Progress:
    stores = pipeline.stores
    by_folder = record.kind == "folder" and record.reason != "offboarded"
    cause = Cause(
        reason="folder_deleted" if by_folder else record.reason,
        actor=record.actor,
        ticket=record.ticket,
        request_id=record.request_id,
    )
    keep_until = pipeline.keep_until(record, clock.now()) + clock.DAY
    for page in in_time(_search(pipeline, record, selection, progress), deadline):
        found = page
        # A prompt first listing takes all that it finds, so that clock skew cannot make it miss a chat that
        # was imported just before the request.
        is_late = progress.phase != "listing" or clock.now() > (record.hidden_at or 0) + rules.MARGIN
        if is_late and selection.created_before is not None:
            found = replace(page, targets=later_rounds.without_later_imports(stores, record, page.targets))
        if record.kind == "account":
            accounts.require_still_closed(stores, record)
        urgent = record.urgent and record.reason != "offboarded" and progress.listed < URGENT_MEMBERS
        # Link before hiding. Otherwise, after a crash, a hidden member could be erased before the next
        # listing finds and links it.
        members.link(stores, record, [(target.subject, "taken") for target in found.targets], keep_until)
        if progress.new_sources and selection.chat_ids:
            _unlink_not_found(stores, record, found)
        unreadable = unreadable_members.link(pipeline, record, progress, found, keep_until)
        failures = hiding.hide(stores, found.targets, cause, urgent=urgent).failures
        hidden = [target for target in found.targets if target.subject.key not in failures]
        errors = [error_code(error) for error in failures.values() if not isinstance(error, Refused)]
        errors += ["SearchFailed"] * found.errors
        missed = errors[0] if errors else progress.missed or (_CHANGED if failures else None)
        listed = progress.listed + len(hidden) + unreadable
        progress = progress.but(cursor=found.cursor, listed=listed, missed=missed)
    return progress


def _unlink_not_found(stores: Stores, request: PurgeRecord, found: SearchPage) -> None:
    """Delete the request's `not_found` links for ids that a newly added source has found."""
    ids = {one.id for one in (*(target.subject for target in found.targets), *found.not_understood)}
    has_record = stores.ledger.get_many(keys.record(request.account, "chat", one) for one in ids)
    absent = [one for one in ids if keys.record(request.account, "chat", one) not in has_record]
    members.unlink(
        stores,
        request,
        [members.Link(kind="chat", id=one, found="not_found", expires_at=0) for one in absent],
    )


def _link_the_absent(
    pipeline: Pipeline, record: PurgeRecord, selection: Selection, unreadable: set[str], deadline: Deadline
) -> bool:
    """Link each id that the request names and no source found. Returns False if there is more to do."""
    stores = pipeline.stores
    named = [("chat", chat_id) for chat_id in selection.chat_ids or () if chat_id not in unreadable]
    named += [
        (kind, one) for kind, one in (("file", selection.file_id), ("folder", selection.folder_id)) if one
    ]
    if not named:
        return True
    linked = members.linked_ids(stores, record)
    keep_until = pipeline.keep_until(record, clock.now()) + clock.DAY
    pages = chunks([name for name in named if name not in linked], members.PAGE)
    for number, page in enumerate(pages, start=1):
        ownerless_copies.hide_named(pipeline, record, [one for kind, one in page if kind == "chat"])
        earlier = members.records_of(stores, record.account, page)
        links: list[tuple[Subject, members.LinkedAs]] = [
            (one, "taken" if one.state == "hidden" or one.request_id == record.id else "already_gone")
            for one in earlier
        ]
        unknown = set(page) - {(one.kind, one.id) for one in earlier}
        for kind, one_id in unknown:
            links.append(
                (Subject.model_validate({"account": record.account, "kind": kind, "id": one_id}), "not_found")
            )
        members.link(stores, record, links, keep_until)
        if deadline.passed and number < len(pages):
            return False
    return True
