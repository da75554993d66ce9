"""Replacing content without destroying it.

The danger is that an edit destroys what a hold covers, or leaves it for as long as its chat lives. So the
old content moves to a revision: rows that no reader looks at, with a purge record of their own. That happens
in the transaction that writes the new content. The eraser deletes a revision after the cooldown, unless a
hold covers it. The ledger also notes what was replaced, in case a restore puts it back.
"""

import uuid
from collections.abc import Sequence

from chatpurge.aws.dynamo import Refused, Row, Write, tries
from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys
from chatpurge.core.config import FORMAT_VERSION
from chatpurge.core.errors import too_many_writers
from chatpurge.core.keys import Key
from chatpurge.core.model import Cause, Subject
from chatpurge.ledger import audit, hiding, records, replacements
from chatpurge.ledger.replacements import Replaced
from chatpurge.sources.builtin import old_content
from chatpurge.sources.builtin.rows import VISIBLE, ChatRow, FolderRow, as_read, new_nonce, with_units
from chatpurge.store import activity, vacant_rows, visibility

# With a write for each row that is replaced, this many fit into a transaction of 100 writes and 4 MB.
MOST_ROWS = 40


def keep(
    stores: Stores, owner: ChatRow | FolderRow, old: Sequence[Row], *, in_rows: bool = True
) -> list[Write]:
    """The writes that save old content as a revision, and schedule its erasure.

    Commit them in the transaction that replaces the content, with a condition that the owner is visible.

    Each row in `old` has `what`, such as "message" or "title". It may also have `object` (a key under the
    chat's prefix), `replaced_by` (that object's new version) and `placeholder` (the sort key of an emptied
    row). The old object and the placeholder are erased with the revision.

    If a message, a value of state or a field is replaced, add `replacements.ONE_MORE` to the owner's row.
    `in_rows` is false for a message whose row was never stored.
    """
    now, is_chat = clock.now(), isinstance(owner, ChatRow)
    subject = Subject(
        account=owner.account,
        kind="revision",
        id=f"{now:013d}-{uuid.uuid4().hex[:16]}",
        user=owner.subject.user,
        chat_id=owner.id if is_chat else None,
        folder_id=None if is_chat else owner.id,
    )
    start = keys.revision_rows(subject.account, subject.chat_id, subject.folder_id, subject.id)
    record = hiding.new_record(stores, subject, Cause(reason="edited"), urgent=False)
    replaced = [one for one in (_replaced(owner, row, in_rows) for row in old) if one != Replaced()]
    rows = [with_units(row | {"version": FORMAT_VERSION, "replaced_at": now}) for row in old]
    return [
        *(stores.chats.put(Key(start.pk, f"{start.sk}{n:02d}"), row) for n, row in enumerate(rows)),
        *([replacements.save(stores, subject, replaced)] if replaced else []),
        *(
            [replacements.count(stores, subject, owner.revisions, owner.created_at)]
            if any(one.stamp for one in replaced)
            else []
        ),
        records.save(stores, record),
        audit.about(stores, record, "Hidden"),
    ]


def _replaced(owner: ChatRow | FolderRow, old: Row, in_rows: bool) -> Replaced:
    objects = Replaced(object=old.get("object"), replaced_by=old.get("replaced_by"))
    if old["what"] in old_content.EMPTY:
        return Replaced(stamp=old_content.field_stamp(owner.row(), old["what"]))
    if in_rows and old["what"] in ("message", "state"):
        return objects.but(sort_key=old[keys.SORT], stamp=old_content.stamp(old))
    return objects


def in_place_of(old: Row | None) -> Row:
    """The fields that a message or a value of state gets when it is written over this row."""
    return {} if old is None else {"replaces": old["nonce"]}


def is_current(chat: ChatRow, row: Row) -> bool:
    """False for a vacant row, and for a message or state that was deleted or that a restore has put back."""
    if "deleted" in row or vacant_rows.is_vacant(row):
        return False
    return not (chat.replaced and old_content.stamp(row) in chat.replaced)


def object_name(chat: ChatRow, key: str) -> str:
    return key.removeprefix(keys.chat_prefix(chat.account, chat.id))


def replace_fields(stores: Stores, owner: ChatRow | FolderRow, what: str, changes: Row) -> None:
    """Change a title, a name or metadata. `changes` has the field `what` and any related fields."""
    for _ in tries():
        if isinstance(owner, ChatRow):
            shown: ChatRow | FolderRow = activity.reread_to_write(stores, owner)
        else:
            shown = visibility.reread_folder(stores, owner)
        if all(getattr(shown, name) == value for name, value in changes.items()):
            return
        # What a restore has put back is not shown, but a hold may need it like any other old content.
        stored = stores.chats.get(owner.key) if shown.replaced else None
        owner = shown if stored is None else type(shown).model_validate(stored)
        before = {name: getattr(owner, name) for name in changes}
        upgraded, expected = owner.upgrade()
        unchanged = as_read(VISIBLE, before | expected | {f"{what}_nonce": getattr(owner, f"{what}_nonce")})
        is_kept = bool(before[what])
        new, counts = changes | upgraded | new_nonce(what), replacements.ONE_MORE if is_kept else None
        writes = [stores.chats.update(owner.key, new, add=counts, when=unchanged)]
        if is_kept:
            writes += keep(stores, owner, [{"what": what, **{n: v for n, v in before.items() if v}}])
        try:
            stores.db.commit(*writes)
        except Refused:
            continue
        return
    raise too_many_writers(owner.subject.kind, owner.id)
