"""For a receipt: how many files a purge leaves in work folders."""

from collections.abc import Callable, Collection, Iterable
from itertools import islice

from chatpurge.aws.dynamo import Row
from chatpurge.aws.parallel import each
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition
from chatpurge.core import keys, rules
from chatpurge.core.model import ANONYMOUS, UNKNOWN_USER, PurgeRecord
from chatpurge.ledger import id_lists, members, records, user_entries
from chatpurge.ledger.hiding import Target
from chatpurge.purge.progress import purge_progress
from chatpurge.purge.progress.purge_progress import PurgeProgress
from chatpurge.sources.builtin import by_user
from chatpurge.sources.builtin.rows import IDS_ONLY, FileRow
from chatpurge.sources.builtin.search import files_from_chat

# Past this many chats or folders, a receipt does not look up the files of each.
LOOKED_UP = 500
# Of one folder or one user.
_MOST_FILES = 10_000
_CHATS_FOR_A_FOLDER = 4


def staying(stores: Stores, now: PurgeProgress) -> int | None:
    """Count the files that the purge leaves in folders. None if there are too many to count."""
    record = now.record
    by_rule = record.by_user or record.created_before is not None
    files = _matching(stores, record) if by_rule else _from_members(stores, now)
    if files is None:
        return None
    own = {record.key, *(one.record.key for one in now.members or () if one.record)}
    if record.kind == "request" and now.members is None:
        # There are too many members to read, so ask each hidden file's record which request hid it.
        hidden = records.read_many(stores, (one.subject.key for one in files if not one.writes))
        own |= {key for key, one in hidden.items() if one.request_id == record.id}
    # A file that only another purge will erase still counts, since a hold can keep that purge open for years.
    return sum(
        own.isdisjoint((one.subject.key, keys.record(record.account, "folder", str(one.subject.folder_id))))
        for one in files
    )


def may_be_anyones(stores: Stores, account: str) -> bool:
    """Whether a folder keeps a file whose user is unknown, or there are too many files to rule that out."""
    if user_entries.are_complete(stores, account):
        users = (UNKNOWN_USER, keys.user_digest(account, ANONYMOUS))
        return any(page for user in users for page in by_user.pages_of_rows(stores, account, user, "file"))
    files = _in_folders(stores, account, lambda file: rules.has_unknown_user(file.subject))
    return files is None or bool(files)


def _matching(stores: Stores, request: PurgeRecord) -> list[Target] | None:
    """The folders' files that match the request's users and date, or None if there are too many.

    Like the preview, it includes the files of chats erased earlier, and those from no chat.
    """
    account, users = request.account, set(id_lists.user_digests(stores, request))
    before = request.created_before or (request.hidden_at or 0) + 1

    def is_selected(file: FileRow) -> bool:
        if users and file.subject.user not in users:
            return False
        return (file.chat_created_at or file.created_at) < before and bool(users or file.chat_created_at)

    if 0 < len(users) <= LOOKED_UP and user_entries.are_complete(stores, account):
        return _of_users(stores, account, users, is_selected)
    return _in_folders(stores, account, is_selected)


def _of_users(
    stores: Stores, account: str, users: Collection[str], is_selected: Callable[[FileRow], bool]
) -> list[Target] | None:
    def of_user(user: str) -> list[Target] | None:
        rows = (row for page in by_user.pages_of_rows(stores, account, user, "file") for row in page)
        return _selected(stores, rows, is_selected)

    return _joined(each(of_user, users, stores.threads))


def _selected(
    stores: Stores, rows: Iterable[Row], is_selected: Callable[[FileRow], bool]
) -> list[Target] | None:
    some = list(islice(rows, _MOST_FILES + 1))
    if len(some) > _MOST_FILES:
        return None
    return [file.target(stores) for file in map(FileRow.model_validate, some) if is_selected(file)]


def _joined(found: list[list[Target] | None]) -> list[Target] | None:
    return None if None in found else [file for own in found for file in own or ()]


def _in_folders(
    stores: Stores, account: str, is_selected: Callable[[FileRow], bool], most_folders: int | None = None
) -> list[Target] | None:
    """The selected files in all folders. None if there are too many folders, or files in one."""
    most = LOOKED_UP if most_folders is None else most_folders
    listing = stores.chats.rows(
        in_partition(keys.account_partition(account), keys.FOLDER_ROWS), attributes=("id",)
    )
    folders = [row["id"] for row in islice(listing, most + 1)]
    if len(folders) > most:
        return None

    def in_folder(folder_id: str) -> list[Target] | None:
        own = in_partition(keys.folder_partition(account, folder_id), keys.FILE_ROWS)
        return _selected(stores, stores.chats.rows(own, attributes=IDS_ONLY), is_selected)

    return _joined(each(in_folder, folders, stores.threads))


def _from_members(stores: Stores, now: PurgeProgress) -> list[Target] | None:
    record = now.record
    if record.kind == "request":
        if now.members is None:
            return None
        own = {member.link.id for member in now.members if member.link.kind == "chat"}
        folders = [one.record for one in now.members if one.record and one.record.kind == "folder"]
    else:
        own = {record.id} if record.kind == "chat" else set()
        folders = [record] if record.kind == "folder" else []
    if len(own) + sum(map(purge_progress.size, folders)) > LOOKED_UP:
        return None
    inside: Iterable[tuple[str, str]] = (link for one in folders for link in members.linked_ids(stores, one))
    chat_ids = own | {member_id for kind, member_id in inside if kind == "chat"}
    # Each chat costs one query. If the account has far fewer folders, it is quicker to read those.
    if (few := len(chat_ids) // _CHATS_FOR_A_FOLDER) and (
        files := _in_folders(stores, record.account, lambda file: file.chat_id in chat_ids, few)
    ) is not None:
        return files
    found = each(lambda chat_id: files_from_chat(stores, record.account, chat_id), chat_ids, stores.threads)
    return [file for files in found for file in files]
