"""Previewing and starting purge requests, and counting what a hold covers.

The danger is that a request covers more than was meant. So a request belongs to one account, and its
selection is stored in its record when it starts. A preview searches with the same selection and writes
nothing.
"""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from aws_lambda_powertools import Logger

from chatpurge.aws.clients import error_code
from chatpurge.aws.dynamo import Refused
from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys, rules
from chatpurge.core.clock import Deadline
from chatpurge.core.errors import Conflict
from chatpurge.core.model import Cause, Hold, Progress, PurgeRecord, Selection, Subject
from chatpurge.core.paging import StageCursor, in_time, pages
from chatpurge.deployment.context import Pipeline
from chatpurge.ledger import audit, hiding, holds, id_lists, records
from chatpurge.purge.listing import hiding_members
from chatpurge.sources.builtin.search import Search

logger = Logger(child=True)


@dataclass
class Preview:
    # The number of subjects of each kind, and also `held`, `files_staying`, `folders_skipped` and
    # `not_understood`.
    counts: Counter[str] = field(default_factory=Counter)
    # The digests of the users who created the counted subjects.
    users: set[str | None] = field(default_factory=set)
    # The ids of the chats that were found, whether or not they are understood.
    chat_ids: set[str] = field(default_factory=set)
    cursor: str | None = None


def preview(
    pipeline: Pipeline, account: str, selection: Selection, cursor: str | None, deadline: Deadline
) -> Preview:
    in_force = holds.in_force(pipeline.stores, account)
    if selection.folder_id is not None and not selection.with_files:
        # The files that the folder's chats left elsewhere will stay, and are only counted.
        selection = selection.but(may_stop_early=True)
    # Each search is paired with whether the purge would erase the files that it finds.
    searches = [(selection, selection.with_files or selection.everything or selection.file_id is not None)]
    if selection.folder_id is not None:
        searches.append((Selection(in_folder=selection.folder_id), True))
    at = StageCursor.read(cursor)
    position = at.position
    page = Preview()
    counts = page.counts
    for number, (search, takes_files) in enumerate(searches[at.stage :], start=at.stage):
        for found in pipeline.search(account, search.but(with_files=True), position):
            if found.errors:
                raise Conflict("a source could not be searched; try again")
            counts["folders_skipped"] |= found.stopped_early
            counts["not_understood"] += len(found.not_understood)
            page.users.update(one.user for one in found.not_understood)
            subjects = (*found.not_understood, *(target.subject for target in found.targets))
            page.chat_ids.update(one.id for one in subjects if one.kind == "chat")
            for target in found.targets:
                page.users.add(target.subject.user)
                if takes_files or target.subject.kind != "file":
                    counts[target.subject.kind] += 1
                    counts["held"] += rules.is_held(target.subject, in_force)
                elif target.writes:
                    counts["files_staying"] += 1
            position = found.cursor
            if position is not None and deadline.passed:
                return replace(page, cursor=StageCursor(stage=number, position=position).text())
    return page


def covered_by(stores: Stores, hold: Hold, deadline: Deadline) -> tuple[Counter[str], bool]:
    """Counts by kind of what a hold keeps in the built-in store, and whether they are complete.

    Attached apps are left out: finding their chats means reading their rows, and often all of them.
    """
    selection = Selection(
        chat_ids=None if hold.chat_id is None else (hold.chat_id,),
        user=hold.user_id,
        everything=hold.chat_id is None and hold.user_id is None,
        with_files=True,
    )
    search = Search(stores, hold.account, selection)
    counts: Counter[str] = Counter()
    try:
        for found in in_time(pages(search.page), deadline):
            counts.update(target.subject.kind for target in found.targets)
    except Exception as error:
        # The hold is already in force, so the caller must get its id even if counting fails.
        logger.warning("A hold was not counted", extra={"error": error_code(error)})
        return counts, False
    return counts, found.cursor is None


def submit(
    pipeline: Pipeline,
    account: str,
    request_id: str,
    selection: Selection,
    cause: Cause,
    *,
    id_parts: int = 0,
    user_ids: Sequence[str] | None = None,
    previewed_at: int | None = None,
    deadline: Deadline | None,
) -> PurgeRecord:
    """Record the request, and hide what there is time for. The same request again changes nothing.

    With no deadline, all hiding is left to the eraser.
    """
    stores = pipeline.stores
    selection = selection.but(with_files=selection.with_files and selection.file_id is None)
    inline = selection if selection.chat_ids is not None or selection.user_digests is not None else None
    if inline is not None:
        selection, id_parts = selection.but(chat_ids=None, user_digests=None), 1
    fingerprint = keys.digest(account, selection.model_dump_json(exclude_defaults=True), str(id_parts))
    if inline is not None:
        # Check before storing the ids, so that a refused call does not add its ids to the earlier request.
        earlier = records.read(stores, keys.record(account, "request", request_id))
        if earlier is not None and (earlier.progress or Progress()).fingerprint != fingerprint:
            raise _used_for_another(request_id)
        id_lists.store(stores, account, request_id, 0, inline, user_ids)
    whole = id_lists.filled(stores, account, request_id, id_parts, selection)
    named = {"chat_ids": len(whole.chat_ids or ()), "users": len(whole.user_digests or ())}
    # The date of an offboarding event is when the user left, so it covers all of their chats. A date that an
    # operator gives selects only some of them.
    takes_all = whole.by_user and (selection.created_before is None or cause.reason == "user_offboarded")
    if whole.by_user and selection.created_before is None:
        # A chat that was created after the preview is one that nobody has agreed to erase.
        selection = selection.but(created_before=min(clock.now(), previewed_at or clock.now()) + 1)
    if takes_all:
        selection = selection.but(up_to_request=True)
    user = None if selection.user is None else keys.user_digest(account, selection.user)
    subject = Subject(account=account, kind="request", id=request_id, user=user)
    pipeline.terms.refresh()
    record = hiding.new_record(stores, subject, cause.but(request_id=request_id), urgent=True)
    progress = Progress(
        selection=selection,
        id_parts=id_parts,
        users=named["users"] or None,
        whole_users=takes_all or None,
        with_files=(whole.by_user and whole.with_files) or None,
        fingerprint=fingerprint,
    )
    # The id is kept in case a store of users' data is added while the request is open. It is dropped when the
    # request is confirmed.
    user_id = selection.user if takes_all and stores.config.keeps_user_ids else None
    record = record.but(progress=progress, created_before=selection.created_before, user_id=user_id)
    details = selection.model_dump(exclude={"user", "up_to_request"}, exclude_defaults=True)
    details |= {name: number for name, number in named.items() if number}
    if selection.created_before is not None:
        details["created_before"] = clock.to_datetime(selection.created_before).isoformat()
    with suppress(Refused):
        stores.db.commit(
            records.save(stores, record), audit.about(stores, record, "Received", details=details)
        )
    stored = records.read(stores, subject.key)
    if stored is None or stored.progress is None or stored.progress.fingerprint != fingerprint:
        raise _used_for_another(request_id)
    if stored.progress.phase == "counting":
        # This call repeated a request that has finished listing, and stored user ids that are no longer
        # needed.
        id_lists.forget_user_ids(stores, stored)
    return stored if deadline is None else hide_now(pipeline, stored, deadline)


def _used_for_another(request_id: str) -> Conflict:
    return Conflict(f"request_id {request_id!r} was used for another selection")


def hide_now(pipeline: Pipeline, record: PurgeRecord, deadline: Deadline) -> PurgeRecord:
    """Start the listing here, so that a small purge is hidden when its caller gets the answer."""
    if record.progress is None or record.progress.phase != "listing":
        return record
    try:
        listed, _ = hiding_members.list_members(pipeline, record, deadline)
    except Exception as error:
        # The duty is recorded, so the eraser does the listing instead.
        logger.warning("Listing is left to the background", extra={"error": error_code(error)})
        return record
    # If the eraser has changed the record meanwhile, its progress is kept. The members that this call hid
    # stay hidden.
    with suppress(Refused):
        pipeline.stores.db.commit(records.save(pipeline.stores, listed))
    return listed


def all_hidden(record: PurgeRecord) -> bool:
    progress = record.progress or Progress()
    if progress.not_understood:
        return False
    if progress.phase == "relisting":
        # The second listing has one of two reasons. Either the index did not have the requested file yet, or
        # the listing only looks for very new files. Only in the first case is something still visible.
        return progress.selection is not None and progress.selection.file_id is None
    return progress.phase == "counting"


def exists(pipeline: Pipeline, account: str, request_id: str) -> bool:
    return pipeline.stores.ledger.get(keys.record(account, "request", request_id)) is not None
