"""What each revision replaced in a chat or folder. These notes are the tombstones of old content.

A restore of the chats table puts an edited or deleted message, an old title or an old value of state back in
its place. The ledger is not restored, so a note still names it by its stamp: a digest of the random nonce
with which it was written, and never of the content. No later write has that stamp, so what a note names can
be hidden and erased without touching anything newer.

Readers need not read the notes. The owner's row and the ledger both count its revisions, and the two counts
differ only if the row has been put back.
"""

from collections.abc import Sequence

from chatpurge.aws.dynamo import EXISTS, Write
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition, key_of
from chatpurge.core import clock, keys
from chatpurge.core.keys import Key
from chatpurge.core.model import VERSION, Stored, Subject
from chatpurge.ledger.note_lifetime import lasting, lifetime

# Add this to the owner's row in every transaction that has `count`.
ONE_MORE = {"revisions": 1}
_NOTES = "REVISION#"


class Replaced(Stored):
    # Of a message or a value of state. Without it, the stamp is that of a field of the owner's row.
    sort_key: str | None = None
    stamp: str | None = None
    # As in a row of old content, which a restore can lose before it has been erased.
    object: str | None = None
    replaced_by: str | None = None


class Note(Stored):
    version: int = VERSION
    revision: Subject
    replaced: tuple[Replaced, ...]


def _partition(account: str, kind: str, owner_id: str) -> str:
    """It starts like the account's own partition, so that the app's policy covers it."""
    return f"{keys.account(account).pk}#replaced#{kind}#{keys.encode(owner_id)}"


def count_key(account: str, kind: str, owner_id: str) -> Key:
    return Key(_partition(account, kind, owner_id), "COUNT")


def _owner(revision: Subject) -> tuple[str, str, str]:
    kind, owner_id = ("chat", revision.chat_id) if revision.chat_id else ("folder", revision.folder_id)
    return revision.account, kind, str(owner_id)


def _note_key(revision: Subject) -> Key:
    return Key(_partition(*_owner(revision)), _NOTES + keys.encode(revision.id))


def renew(stores: Stores, account: str, kind: str, owner_id: str, created_at: int) -> None:
    """Extend the TTL of a living owner's count and notes, once half of their lifetime has passed.

    A folder, or a chat that stays in use, can outlive them, and a backup of any age may be restored.
    """
    half = lifetime(stores) // 2
    if created_at + half > clock.now():
        return
    rows = stores.ledger.rows(in_partition(_partition(account, kind, owner_id)))
    aging = (row for row in rows if row[keys.TTL] * clock.SECOND < clock.now() + half)
    stores.db.commit_each_unless_refused(
        [[stores.ledger.update(key_of(row), lasting(stores), when=EXISTS)] for row in aging]
    )


def save(stores: Stores, revision: Subject, replaced: Sequence[Replaced]) -> Write:
    note = Note(revision=revision, replaced=tuple(replaced))
    return stores.ledger.put(_note_key(revision), note.row() | lasting(stores))


def count(stores: Stores, revision: Subject, so_far: int | None, created_at: int | None = None) -> Write:
    """`so_far` and `created_at` are from the owner's row.

    A folder or a chat that stays in use can outlive the ledger's count, if no check renews it. The count then
    goes on from the row's. If it began again at one, it could equal that of a row that a restore puts back.
    """
    key, more = count_key(*_owner(revision)), ONE_MORE
    is_old = created_at is not None and created_at < clock.now() - lifetime(stores)
    if so_far and (revision.folder_id or is_old) and stores.ledger.get(key) is None:
        more = {"revisions": so_far + 1}
    return stores.ledger.update(key, lasting(stores), add=more)


def of_revision(stores: Stores, revision: Subject) -> tuple[Replaced, ...]:
    row = stores.ledger.get(_note_key(revision))
    return () if row is None else Note.model_validate(row).replaced


def by_stamp(stores: Stores, account: str, kind: str, owner_id: str) -> dict[str, Subject]:
    """Map the stamp of each replaced message, title or state value to the revision with that old content."""
    rows = stores.ledger.rows(in_partition(_partition(account, kind, owner_id), _NOTES))
    return {
        one.stamp: note.revision
        for note in map(Note.model_validate, rows)
        for one in note.replaced
        if one.stamp
    }
