"""Other chats that have the same id as one that is being purged. Tracked copies are filed by chat id alone.

One danger is a receipt that leaves out copies. The purge of an earlier chat with that id may already have
removed the marker which says that copies exist.

The other danger is to delete a living chat's copy. A backend that does not know of the attached app finds no
such chat, and tracks the copy as a late copy of a deleted one.
"""

from collections.abc import Sequence

from chatpurge.aws.parallel import each
from chatpurge.core import keys
from chatpurge.core.clock import Deadline
from chatpurge.core.errors import Conflict
from chatpurge.core.keys import Key
from chatpurge.core.model import BUILTIN, Hold, PurgeRecord, Selection
from chatpurge.deployment.context import Pipeline
from chatpurge.ledger import accounts, copies, pointers, records


def with_copies(pipeline: Pipeline, due: Sequence[PurgeRecord]) -> set[Key]:
    """The attached chats in their first pass for which another record with the same id has tracked copies."""
    stores = pipeline.stores
    if not pipeline.settings.connections:
        return set()
    unsure = [one for one in due if one.variant and one.state == "hidden" and not one.tracked]
    known = each(
        lambda one: records.of_subject(stores, one.account, one.kind, one.id), unsure, stores.threads
    )
    return {one.key for one, others in zip(unsure, known, strict=True) if any(o.tracked for o in others)}


def claim_early_copies(pipeline: Pipeline, record: PurgeRecord) -> None:
    """Move the copies that were tracked before a chat was created in a folder to the chat's own path.

    In an account with an attached app, `track` takes an unknown chat for the app's, which has no folder.
    The copies stay where they are if the app does have a chat with that id.
    """
    stores, account = pipeline.stores, record.account
    if not (record.kind == "chat" and record.folder_id and record.tracked):
        return
    early = list(copies.all_pending(stores, account, keys.own_copies(record.but(folder_id=None).path)))
    if not early or any(one.variant for one in records.of_subject(stores, account, "chat", record.id)):
        return
    for page in pipeline.search(account, Selection(chat_ids=(record.id,)), None):
        if page.errors:
            raise Conflict("a source could not be searched")
        if page.not_understood or any(one.subject.source != BUILTIN for one in page.targets):
            return
    for copy in early:
        pointers.move(stores, copy, record.path)


def _is_unplaced(record: PurgeRecord) -> bool:
    return (record.kind, record.source, record.reason) == ("chat", BUILTIN, "late_copy")


def awaits_its_own_chat(record: PurgeRecord) -> bool:
    """Whether an attached app has the chat that `track` found in no store, so that it is not erased."""
    return _is_unplaced(record) and record.error == "IdInUse"


def use_of_id(
    pipeline: Pipeline, record: PurgeRecord, holds: Sequence[Hold], deadline: Deadline
) -> str | None:
    """Whether an attached app uses a late copy's chat id, where the record's own source cannot say.

    The values are those of `PassResult.id_in_use`.
    """
    if record.variant and record.locator is None and record.error == "IdInUse":
        # The source last saw a new chat with this id. If it cannot look any more, that answer stands.
        source = pipeline.settings.sources.get(record.source)
        return None if source is not None and source.enforced else "alive"
    holders = {
        n: one for n, one in pipeline.settings.sources.items() if one.account in (None, record.account)
    }
    if not (_is_unplaced(record) and holders):
        return None
    try:
        if accounts.read(pipeline.stores, record.account).closed_at is not None:
            return None
        for name, attachment in holders.items():
            if not attachment.enforced:
                # The eraser may not read that table.
                return "alive"
            # The record has no locator, so the source destroys nothing and only looks for the id.
            there = record.but(source=name, variant=keys.digest("unplaced", record.id), state="erased")
            if use := pipeline.sources[name].erase([there], holds, deadline)[there.key].id_in_use:
                return use
    except Exception:
        return "unsure"
    return None
