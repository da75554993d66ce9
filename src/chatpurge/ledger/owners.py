"""What the ledger knows about the chats and folders that have provider copies.

`track` writes a marker row for each such owner. For a chat of the built-in store, the marker has its `user`.
For an attached app's chat, it has only the `told_user` that the app may have passed to `track`, so the source
adds a note of where it saw the chat's root row. The note is a separate row because `track` overwrites the
whole marker. The first pass over the owner's purge record deletes both rows.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from chatpurge.aws.dynamo import EXISTS, Row, Write
from chatpurge.aws.parallel import each
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition, key_of
from chatpurge.core import keys
from chatpurge.core.keys import Key
from chatpurge.core.model import BUILTIN, UNKNOWN_USER, VERSION, PurgeRecord, Selection, Stored, Subject
from chatpurge.core.paging import Cursor, Page
from chatpurge.ledger import accounts, copies, records

PAGE = 200
# Accounts with fewer markers than `_FEW` share a page.
_ACCOUNTS_AT_ONCE, _FEW = 50, 10


class RootNote(Stored):
    version: int = VERSION
    source: str
    table: str
    key: tuple[str, ...]
    # The digest of the id of the user that the root row names.
    user: str | None = None
    created_at: int | None = None
    # The earliest time that the chat's date can mean, if that is before `created_at`.
    earliest_at: int | None = None
    # When a sweep first found no root row at `key`. It is cleared if a sweep finds the chat again.
    missing_at: int | None = None
    # There is a row at `key`, but the mapping does not read it as this chat.
    unclear: bool | None = None


class Scan(Stored):
    """The fields that an attached source adds to its sweep's row. They stay after the source is removed."""

    table: str | None = None
    # None if the source may hold chats of any account.
    account: str | None = None
    # The start of the last scan that read the whole table and noted the roots in it.
    noted_at: int = 0


@dataclass(frozen=True)
class Rowless:
    """An owner that has a marker, and no row in the built-in store."""

    subject: Subject
    note: RootNote | None
    # The digest of the user that `track` was told.
    told_user: str | None = None

    @property
    def is_builtin(self) -> bool:
        return self.subject.kind == "folder" or bool(self.subject.user or self.subject.folder_id)

    @property
    def selected_as(self) -> str:
        """The user whose purge covers an attached chat.

        The user on the root row wins over the one given to `track`, because a chat can move to another user.
        """
        seen = self.note and self.note.user
        return seen if seen and seen != UNKNOWN_USER else self.told_user or UNKNOWN_USER

    @property
    def user(self) -> str:
        """Whose holds cover an attached chat. If its root and `track` disagree, any user's do."""
        return self.selected_as if self.told_user in (None, self.selected_as) else UNKNOWN_USER


@dataclass(frozen=True)
class Tracked:
    """The number and age of an owner's pointers, and the open purge that will delete the copies, if any."""

    count: int
    first_at: int
    open_record: PurgeRecord | None


def marked(stores: Stores, account: str, cursor: str | None, limit: int | None = None) -> Page[Subject]:
    markers = in_partition(keys.markers_partition(account))
    page = stores.ledger.page(markers, limit=limit or PAGE, cursor=cursor)
    return Page([_subject(account, row) for row in page.rows], page.cursor)


class _AccountsCursor(Cursor):
    account: str | None = None
    after_account: str | None = None
    position: str | None = None
    # The listed accounts that have too many markers to share a page, and that come after `account`.
    large: tuple[str, ...] = ()


def marked_in_any_account(stores: Stores, cursor: str | None) -> Page[Subject]:
    """A page of the owners that have markers, from one large account or from many small ones."""
    at = _AccountsCursor.read(cursor)
    if at.account is None:
        names, after = accounts.list_page(stores, at.after_account, _ACCOUNTS_AT_ONCE)
        firsts = each(lambda name: marked(stores, name, None, min(_FEW, PAGE)), names, stores.threads)
        found = [one for page in firsts if page.cursor is None for one in page.items]
        large = tuple(name for name, page in zip(names, firsts, strict=True) if page.cursor is not None)
        at = at.but(after_account=after, large=large)
    else:
        page = marked(stores, at.account, at.position)
        found, at = list(page.items), at.but(position=page.cursor)
    if at.position is None:
        at = at.but(account=next(iter(at.large), None), large=at.large[1:])
    return Page(found, at.text() if at.account or at.after_account else None)


def marked_among(stores: Stores, account: str, ids: Iterable[str], kind: str = "chat") -> list[Subject]:
    rows = stores.ledger.get_many(keys.tracked_marker(account, kind, one) for one in ids)
    return [_subject(account, row) for row in rows.values()]


def any_marked(stores: Stores, account: str) -> bool:
    return bool(stores.ledger.first_page(in_partition(keys.markers_partition(account)), limit=1).rows)


def _subject(account: str, marker: Row) -> Subject:
    kind, own_id = marker[keys.SORT].split("#")
    return Subject.model_validate(marker | {"account": account, "kind": kind, "id": keys.decode(own_id)})


def own_row(owner: Subject) -> Key:
    return (keys.chat if owner.kind == "chat" else keys.folder)(owner.account, owner.id)


def _marker_key(owner: Subject) -> Key:
    return keys.tracked_marker(owner.account, owner.kind, owner.id)


def _note_key(owner: Subject) -> Key:
    return keys.root_note(owner.account, owner.id)


def notes(stores: Stores, owners: Sequence[Subject]) -> list[RootNote | None]:
    rows = stores.ledger.get_many(map(_note_key, owners))
    found = (rows.get(_note_key(one)) if one.kind == "chat" else None for one in owners)
    return [None if row is None else RootNote.model_validate(row) for row in found]


def rowless(stores: Stores, owners: Sequence[Subject]) -> list[Rowless]:
    present = stores.chats.get_many(map(own_row, owners), (keys.PARTITION, keys.SORT))
    absent = [one for one in owners if own_row(one) not in present]
    markers = stores.ledger.get_many(_marker_key(one) for one in absent if one.user is None)
    told = (markers.get(_marker_key(one), {}).get("told_user") for one in absent)
    return list(map(Rowless, absent, notes(stores, absent), told))


def tracked(stores: Stores, owners: Sequence[Subject]) -> list[Tracked]:
    def read(owner: Subject) -> Tracked:
        # Records are read before pointers. A purge that is confirmed between the two reads has then left no
        # pointer to be counted.
        known = records.of_subject(stores, owner.account, owner.kind, owner.id)
        times = [c.tracked_at for c in copies.all_pending(stores, owner.account, keys.own_copies(owner.path))]
        unfinished = next((record for record in known if record.state != "confirmed"), None)
        return Tracked(len(times), min(times, default=0), unfinished)

    return each(read, owners, stores.threads)


def save_notes(stores: Stores, changed: Iterable[tuple[Subject, RootNote | None]]) -> None:
    def writes(owner: Subject, note: RootNote | None) -> list[Write]:
        if note is None:
            return [stores.ledger.delete(_note_key(owner))]
        # The note's key can name a user, so the note must not be written again after the purge has deleted
        # it.
        unpurged = stores.ledger.check(_marker_key(owner), EXISTS)
        return [stores.ledger.put(_note_key(owner), note.row()), unpurged]

    stores.db.commit_each_unless_refused([writes(*one) for one in changed])


def forget(stores: Stores, record: PurgeRecord, marker: Row) -> list[Write]:
    # A chat of the built-in store has no note, and need not pay for deleting one.
    is_builtin = record.kind == "folder" or (record.source == BUILTIN and "user" in marker)
    return [stores.ledger.delete(key) for key in (key_of(marker), *[_note_key(record)] * (not is_builtin))]


def digest_filter(selection: Selection, account: str) -> Callable[[str | None], bool]:
    """As `Selection.user_filter`, for the digests that markers and notes have."""
    if not selection.by_user:
        return lambda digest: True
    named = () if selection.user is None else (keys.user_digest(account, selection.user),)
    return frozenset(selection.user_digests or named).__contains__


def scans(stores: Stores) -> dict[str, Scan]:
    """The scan of every attached source that was ever swept, whether or not it is still in the settings."""
    rows = stores.ledger.rows(in_partition(keys.sweep(BUILTIN).pk))
    return {row[keys.SORT]: Scan.model_validate(row) for row in rows if row[keys.SORT] != BUILTIN}


def note_scan(stores: Stores, source: str, **changes: int | str | None) -> None:
    stores.db.commit(stores.ledger.update(keys.sweep(source), {"version": VERSION, **changes}))
