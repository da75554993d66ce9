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
from chatpurge.sources.builtin.rows import IDS_ONLY, FileRow, as_read

_FILES_A_PAGE = 1000


def row_key(entry: Subject) -> Key:
    if entry.kind == "chat":
        return keys.chat(entry.account, entry.id)
    return keys.file(entry.account, None, entry.folder_id, entry.id)


def _is_own(entry: Subject, row: Row) -> bool:
    """False if another user has taken the id since the entry was written."""
    return entry.user == (keys.user_digest(entry.account, row["user"]) if "user" in row else None)


def rows_of(stores: Stores, entries: Sequence[Subject], attributes: Sequence[str] = IDS_ONLY) -> list[Row]:
    """The rows that the entries lead to. A row whose id another user has taken since is left out."""
    rows = stores.chats.get_many(map(row_key, entries), attributes)
    found = ((one, rows[row_key(one)]) for one in entries if row_key(one) in rows)
    return [row for one, row in found if _is_own(one, row)]


def pages_of_rows(
    stores: Stores, account: str, user: str, kind: str, attributes: Sequence[str] = IDS_ONLY
) -> Iterator[list[Row]]:
    """The rows of a user's chats or folder files, hidden or not. `user` is a digest."""
    return (rows_of(stores, page, attributes) for page in user_entries.of_user(stores, account, user, kind))


def reconcile(stores: Stores, subjects: Sequence[Subject]) -> None:
    """Give each subject an entry without a TTL if its row exists, and one with a TTL if it does not.

    Each write is conditional on the row, because the eraser or the app may change that at any moment.
    """
    subjects = [one for one in subjects if user_entries.is_needed(one)]
    entries = stores.ledger.get_many(map(user_entries.key, subjects))
    rows = stores.chats.get_many(map(row_key, subjects), IDS_ONLY)
    groups = []
    for one in subjects:
        entry, row = entries.get(user_entries.key(one)), rows.get(row_key(one))
        as_found = ABSENT if row is None else as_read(EXISTS, {"user": row.get("user")})
        unchanged = stores.chats.check(row_key(one), as_found)
        if row is not None and _is_own(one, row):
            if entry is None or keys.TTL in entry:
                groups.append([*user_entries.add(stores, one, int(row["created_at"])), unchanged])
        elif entry is None or keys.TTL not in entry:
            lapsing = stores.ledger.put(user_entries.key(one), user_entries.of_erased(stores, one))
            groups.append([lapsing, unchanged])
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
