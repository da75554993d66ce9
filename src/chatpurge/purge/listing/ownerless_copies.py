"""Provider copies that have neither a living owner nor an open purge, and that no source will answer for.

It reads no attached app, and knows of one only what the last sweep noted.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from chatpurge.aws.stores import Stores
from chatpurge.core.model import Cause, PurgeRecord, Subject
from chatpurge.deployment.context import Pipeline
from chatpurge.ledger import hiding, owners
from chatpurge.sources.mapped.attachment import Attachment


class Ownerless(NamedTuple):
    owner: Subject
    copies: int
    # Otherwise it may live where no source can see it.
    is_gone: bool
    # Its app has deleted it, and a later sweep will purge the copies unasked.
    awaits_sweep: bool


def hide_named(pipeline: Pipeline, request: PurgeRecord, chat_ids: Iterable[str]) -> None:
    """For ids that no source has found. The chat's source may have been removed, and its copies have not."""
    stores, account = pipeline.stores, request.account
    if any(one.account in (None, account) and not one.enforced for one in pipeline.settings.sources.values()):
        # It may live there, and the receipt says that the source was passed by.
        return
    marked = owners.marked_among(stores, account, chat_ids)
    left = [one for one in owners.rowless(stores, marked) if not one.is_builtin]
    targets = [
        hiding.Target(one.subject.but(user=one.user))
        for one, tracked in zip(left, owners.tracked(stores, [one.subject for one in left]), strict=True)
        if tracked.count and tracked.open_record is None
    ]
    failures = hiding.hide(stores, targets, Cause.model_validate(dict(request)), urgent=True).failures
    if failures:
        raise next(iter(failures.values()))


def page(
    stores: Stores, sources: Mapping[str, Attachment], cursor: str | None
) -> tuple[list[Ownerless], str | None]:
    """For `check`."""
    marked, cursor = owners.marked_in_any_account(stores, cursor)
    scans = owners.scans(stores) if marked else {}

    def is_watched(note: owners.RootNote) -> bool:
        return note.source in sources and scans.get(note.source, owners.Scan()).table in (None, note.table)

    def was_seen(note: owners.RootNote | None) -> bool:
        return note is not None and not (note.missing_at or note.unclear) and is_watched(note)

    def awaits_sweep(account: str, note: owners.RootNote | None) -> bool:
        all_enforced = all(one.enforced for one in sources.values() if one.account in (None, account))
        return note is not None and bool(note.missing_at) and is_watched(note) and all_enforced

    def awaits_a_scan(account: str, tracked_at: int) -> bool:
        holders = {name: scan for name, scan in scans.items() if scan.account in (None, account)}
        return bool(sources) and all(
            name in sources and scan.noted_at <= tracked_at for name, scan in holders.items()
        )

    unseen = [one for one in owners.rowless(stores, marked) if not was_seen(one.note)]
    found = []
    for one, tracked in zip(unseen, owners.tracked(stores, [one.subject for one in unseen]), strict=True):
        is_gone = one.is_builtin or bool(one.note and one.note.missing_at)
        is_new = not is_gone and one.note is None and awaits_a_scan(one.subject.account, tracked.first_at)
        if tracked.count and tracked.open_record is None and not is_new:
            found.append(
                Ownerless(one.subject, tracked.count, is_gone, awaits_sweep(one.subject.account, one.note))
            )
    return found, cursor
