"""Going from a user's entries (`ledger/user_entries.py`) to their rows, and keeping the two in step."""

from collections.abc import Iterator, Sequence

from boto3.dynamodb.conditions import Attr

from chatpurge.aws.clients import error_code
from chatpurge.aws.dynamo import ABSENT, EXISTS, Row
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition
from chatpurge.core import keys
from chatpurge.core.config import FORMAT_VERSION
from chatpurge.core.keys import Key
from chatpurge.core.model import Subject
from chatpurge.ledger import user_entries
from chatpurge.sources.builtin.rows import IDS_ONLY, ChatRow, FileRow

_FILES_A_PAGE = 1000


def row_key(entry: Subject) -> Key:
    if entry.kind == "chat":
        return keys.chat(entry.account, entry.id)
    return keys.file(entry.account, None, entry.folder_id, entry.id)


def parse(kind: str, row: Row) -> ChatRow | FileRow:
    return ChatRow.model_validate(row) if kind == "chat" else FileRow.model_validate(row)


def rows_of(stores: Stores, entries: Sequence[Subject], attributes: Sequence[str] = IDS_ONLY) -> list[Row]:
    """The rows that the entries lead to. A row whose id another user has taken since is left out."""
    rows = stores.chats.get_many(map(row_key, entries), attributes)
    found = ((one, rows[row_key(one)]) for one in entries if row_key(one) in rows)
    return [row for one, row in found if parse(one.kind, row).subject.user == one.user]


def pages_of_rows(
    stores: Stores, account: str, user: str, kind: str, attributes: Sequence[str] = IDS_ONLY
) -> Iterator[list[Row]]:
    """The rows of a user's chats or folder files, hidden or not. `user` is a digest."""
    return (rows_of(stores, page, attributes) for page in user_entries.of_user(stores, account, user, kind))


def reconcile(stores: Stores, subjects: Sequence[Subject]) -> None:
    """Give each subject the entry that it should have: a lasting one while its row exists, else one with a TTL.

    Each write is conditional on the row, because the eraser or the app may change that at any moment.
    """
    subjects = [one for one in subjects if user_entries.is_needed(one)]
    entries = stores.ledger.get_many(map(user_entries.key, subjects))
    rows = stores.chats.get_many(map(row_key, subjects), (*Key._fields, "created_at"))
    groups = []
    for one in subjects:
        entry, row = entries.get(user_entries.key(one)), rows.get(row_key(one))
        if row is not None and (entry is None or keys.TTL in entry):
            lasting = user_entries.add(stores, one, int(row["created_at"]))
            groups.append([*lasting, stores.chats.check(row_key(one), EXISTS)])
        elif row is None and (entry is None or keys.TTL not in entry):
            lapsing = stores.ledger.put(user_entries.key(one), user_entries.of_erased(stores, one))
            groups.append([lapsing, stores.chats.check(row_key(one), ABSENT)])
    stores.db.commit_each_unless_refused(groups)


def files_in(stores: Stores, partition: str) -> list[Subject]:
    """A page of a folder's files, to be erased. The eraser refuses a row of a later format by itself."""
    page = stores.chats.first_page(
        in_partition(partition, keys.FILE_ROWS),
        where=Attr("version").lte(FORMAT_VERSION),
        attributes=IDS_ONLY,
        limit=_FILES_A_PAGE,
    )
    return [FileRow.model_validate(row).subject for row in page.rows]


def erase_files(stores: Stores, files: Sequence[Subject]) -> dict[Subject, str]:
    """Delete the rows of files that go with their folder, and return the errors of those that stay.

    Such a file has no purge record, so only its row says which entry is its own. Both change in one
    transaction.
    """
    groups = [
        [
            stores.chats.delete(row_key(one)).touching_indexes(2),
            stores.ledger.put(user_entries.key(one), user_entries.of_erased(stores, one)),
        ]
        for one in files
    ]
    failures = zip(files, stores.db.commit_each(groups), strict=True)
    return {one: error_code(failure) for one, failure in failures if failure is not None}
