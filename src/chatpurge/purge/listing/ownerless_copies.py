"""Provider copies whose chat or folder is in no source and has no open purge.

This module does not read attached apps. It relies on what the last sweep noted about them.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from chatpurge.aws.stores import Stores
from chatpurge.core.model import Cause, PurgeRecord, Subject
from chatpurge.core.paging import Page
from chatpurge.deployment.context import Pipeline
from chatpurge.ledger import hiding, owners
from chatpurge.sources.mapped.attachment import Attachment
from chatpurge.store import early_copies


class Ownerless(NamedTuple):
    owner: Subject
    copies: int
    # If false, the owner may still exist in a place that no source can see.
    is_gone: bool
    # The app has deleted the chat, and a later sweep will purge its copies automatically.
    awaits_sweep: bool


def hide_named(pipeline: Pipeline, request: PurgeRecord, chat_ids: Sequence[str]) -> None:
    """Start purging the copies of chats that a request names and no source has found.

    A chat's source may have been removed from the settings while its copies still exist.
    """
    stores, account = pipeline.stores, request.account
    early_copies.hand_over(stores, account, chat_ids)
    if any(one.account in (None, account) and not one.enforced for one in pipeline.settings.sources.values()):
        # The chat may be alive in a source in `observe` mode. The receipt says that this source was skipped.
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


def page(stores: Stores, sources: Mapping[str, Attachment], cursor: str | None) -> Page[Ownerless]:
    """A page of the ownerless copies in all accounts, for `chatpurge check`."""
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
    return Page(found, cursor)
