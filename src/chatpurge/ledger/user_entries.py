"""A row for each chat and folder file, under its user, so that a user's data is found by consistent reads.

The danger is that something has no entry, so that a user's purge misses it. These rules prevent that:

- An entry is written in the transaction that creates its chat or file.
- An entry gets a TTL only once that row is erased. It then lasts `receipt_days`, like the purge record.
- Entries are in the ledger, so a restore of the chats table does not remove them.
- An account's entries are used only after a backfill has found them complete for the present chats table.
  By then an older library, which writes no entries, can create nothing in the account: see
  `purge/repair/entries_backfill.py`.

An entry only names a candidate, because another user may have taken the chat's id since. It has a digest of
the user and no user id.
"""

from collections.abc import Iterable, Iterator, Sequence

from chatpurge.aws.dynamo import Row, Write
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition
from chatpurge.core import clock, keys
from chatpurge.core.keys import Key
from chatpurge.core.model import BUILTIN, UNKNOWN_USER, VERSION, Subject
from chatpurge.core.paging import Page, pages
from chatpurge.ledger import accounts

PAGE = 200


def partition(account: str) -> str:
    return f"{keys.account(account).pk}#users"


def key(subject: Subject) -> Key:
    user = subject.user or UNKNOWN_USER
    return Key(partition(subject.account), f"{user}#{subject.kind}#{keys.encode(subject.id)}")


def is_needed(subject: Subject) -> bool:
    """A file in no folder goes with its chat. What has an unknown user has an entry too, for receipts."""
    if subject.kind == "chat":
        return subject.user is not None
    return subject.kind == "file" and subject.folder_id is not None


def are_complete(stores: Stores, account: str) -> bool:
    return accounts.read(stores, account).entries_for == stores.chats.name


def _row(subject: Subject) -> Row:
    return {"version": VERSION} | ({"folder_id": subject.folder_id} if subject.kind == "file" else {})


def add(stores: Stores, subject: Subject, stored_at: int) -> list[Write]:
    """The write that enters a subject, if it needs an entry. An imported chat is older than `stored_at`."""
    if not is_needed(subject):
        return []
    return [stores.ledger.put(key(subject), _row(subject) | {"stored_at": stored_at})]


def of_erased(stores: Stores, subject: Subject) -> Row:
    """The entry of a subject whose row is gone."""
    ends_at = clock.now() + stores.config.receipt_days * clock.DAY
    return _row(subject) | {keys.TTL: ends_at // clock.SECOND}


def note_erased(stores: Stores, subjects: Iterable[Subject]) -> None:
    stores.ledger.put_many({key(one): of_erased(stores, one) for one in subjects if is_needed(one)})


def stored_after(stores: Stores, subjects: Sequence[Subject], at: int) -> set[Key]:
    """The keys of the subjects that came into the built-in store after this time, whatever date they have."""
    ours = [one for one in subjects if one.source == BUILTIN and is_needed(one)]
    rows = stores.ledger.get_many(map(key, ours))
    return {one.key for one in ours if rows.get(key(one), {}).get("stored_at", 0) > at}


def page(
    stores: Stores, account: str, user: str | None, kind: str | None, cursor: str | None
) -> Page[Subject]:
    """A page of the entries of one user, given by digest, or of all users."""
    prefix = "".join(f"{part}#" for part in (user, kind) if part)
    found = stores.ledger.page(in_partition(partition(account), prefix), limit=PAGE, cursor=cursor)
    return Page([_subject(account, row) for row in found.rows], found.cursor)


def of_user(stores: Stores, account: str, user: str, kind: str) -> Iterator[Sequence[Subject]]:
    return (found.items for found in pages(lambda cursor: page(stores, account, user, kind, cursor)))


def record_keys(stores: Stores, account: str, user: str) -> set[Key]:
    """Where the purge records of all of a user's chats and folder files are, or will be."""
    own = in_partition(partition(account), f"{user}#")
    return {_subject(account, row).key for row in stores.ledger.rows(own)}


def _subject(account: str, row: Row) -> Subject:
    user, kind, own_id = row[keys.SORT].split("#")
    named = {"account": account, "kind": kind, "id": keys.decode(own_id)}
    whose = None if user == UNKNOWN_USER else user
    return Subject.model_validate(named | {"user": whose, "folder_id": row.get("folder_id")})
