"""Finding what a selection names in the built-in store, a page at a time."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from boto3.dynamodb.conditions import Attr, ConditionBase
from boto3.dynamodb.conditions import Key as KeyCondition

from chatpurge.aws.dynamo import Row
from chatpurge.aws.parallel import each
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import cursor_at, in_index, in_partition, key_of
from chatpurge.core import keys, rules
from chatpurge.core.keys import Key
from chatpurge.core.model import BUILTIN, Selection, Subject
from chatpurge.core.paging import Cursor, StageCursor, page_of
from chatpurge.ledger import owners, user_entries
from chatpurge.ledger.hiding import Target
from chatpurge.sources.builtin import by_user, lost_chats
from chatpurge.sources.builtin.rows import IDS_ONLY, ChatRow, FileRow, FolderRow, SubjectRow
from chatpurge.sources.protocol import SearchPage

PAGE = 200
FOLDERS_AT_ONCE = 50
# Each user costs a query. For a longer list of users, reading the account is likely to be quicker.
MOST_USERS = 1000
_USERS_A_PAGE = 50
# The start of a cursor of the search by user entries. Any other cursor is a JSON list.
_BY_ENTRIES = "entries:"

_Stage = Callable[[str | None], SearchPage]


class _FilesCursor(Cursor):
    folder_id: str | None = None
    after_folder: str | None = None
    in_folder: str | None = None
    # How many folders to read next. Fewer are read when they have many files, since files that do not fit
    # into the page have to be read again.
    width: int | None = None


class _EntriesCursor(Cursor):
    user: int = 0
    position: str | None = None


def targets_at(
    stores: Stores, kind: type[SubjectRow], wanted: Iterable[Key], *, singly: bool = False
) -> list[Target]:
    rows = stores.chats.get_many(wanted, IDS_ONLY).values()
    return [kind.model_validate(row).target(stores, singly=singly) for row in rows]


def files_from_chat(stores: Stores, account: str, chat_id: str) -> list[Target]:
    """The files in folders that came from a chat, whether or not the chat still exists."""
    return targets_at(stores, FileRow, _file_keys(stores, account, chat_id))


def _file_keys(stores: Stores, account: str, chat_id: str) -> list[Key]:
    origin = in_index(keys.BY_ORIGIN, keys.origin_key(account, chat_id))
    return [key_of(row) for row in stores.chats.rows(origin, index=keys.BY_ORIGIN)]


def account_copies(stores: Stores, account: str, up_to: int | None, cursor: str | None) -> SearchPage:
    """Provider copies that only the account owns. Their ids start with the time of tracking."""
    last = keys.ACCOUNT_COPIES + ("~" if up_to is None else f"{up_to:013d}~")
    span = KeyCondition(keys.SORT).between(keys.ACCOUNT_COPIES, last)
    page = stores.ledger.page(
        in_partition(keys.pointers_partition(account)) & span,
        attributes=(keys.SORT, "for_chat"),
        limit=PAGE,
        cursor=cursor,
    )
    owners = (
        Subject(account=account, kind="copy", id=row[keys.SORT].split("/")[1], chat_id=row.get("for_chat"))
        for row in page.rows
    )
    return SearchPage(list(map(Target, owners)), page.cursor)


class Search:
    def __init__(self, stores: Stores, account: str, selection: Selection) -> None:
        self._stores = stores
        self._account = account
        self._selection = selection
        self._is_selected_user = selection.user_filter(account)
        self._singly = selection.in_folder is None and not selection.everything
        named = () if selection.user is None else (keys.user_digest(account, selection.user),)
        self._users = selection.user_digests or named

    def page(self, cursor: str | None) -> SearchPage:
        if cursor is None or cursor.startswith(_BY_ENTRIES):
            if 0 < len(self._users) <= MOST_USERS and user_entries.are_complete(self._stores, self._account):
                return self._by_entries(_EntriesCursor.read(cursor and cursor.removeprefix(_BY_ENTRIES)))
            # If a restore has come between two pages, the search starts again and reads the account.
            cursor = None
        stages, at = self._stages(), StageCursor.read(cursor)
        found = stages[at.stage](at.position)
        at = StageCursor(stage=at.stage + (found.cursor is None), position=found.cursor)
        return replace(found, cursor=at.text() if at.stage < len(stages) else None)

    def _by_entries(self, at: _EntriesCursor) -> SearchPage:
        stores, kind = self._stores, None if self._selection.with_files else "chat"
        entries: list[Subject] = []
        last = min(at.user + _USERS_A_PAGE, len(self._users))
        while at.user < last and len(entries) < user_entries.PAGE:
            page = user_entries.page(stores, self._account, self._users[at.user], kind, at.position)
            entries += page.items
            at = _EntriesCursor(user=at.user + (page.cursor is None), position=page.cursor)
        targets: list[Target] = []
        rowless = {(one.id, one.user) for one in entries if one.kind == "chat"}
        for row in by_user.rows_of(stores, entries):
            if row[keys.SORT].startswith(keys.FILE_ROWS):
                targets += [FileRow.model_validate(row).target(stores)] * self._is_selected_file(row)
                continue
            target = ChatRow.model_validate(row).target(stores, singly=self._singly)
            rowless.discard((target.subject.id, target.subject.user))
            targets += [target] * self._in_time(row["created_at"])
        marked = owners.marked_among(stores, self._account, sorted({chat_id for chat_id, _ in rowless}))
        theirs = [one for one in marked if (one.id, one.user) in rowless]
        targets += lost_chats.targets(stores, theirs, self._selection.created_before)
        return SearchPage(targets, _BY_ENTRIES + at.text() if at.user < len(self._users) else None)

    def _stages(self) -> list[_Stage]:
        selection = self._selection
        own: list[_Stage]
        files: list[_Stage] = []
        if selection.chat_ids is not None:
            own, files = (
                [partial(self._by_id, self._named_chats)],
                [partial(self._by_id, self._files_from_chats)],
            )
        elif selection.file_id is not None:
            own = [partial(self._file, selection.file_id)]
        elif (folder_id := selection.folder_id) is not None:
            own = [partial(self._folder, folder_id)]
            files = [
                partial(self._exported_from, chats, folder_id) for chats in (self._members, self._erased_from)
            ]
        elif (folder_id := selection.in_folder) is not None:
            own, files = [partial(self._members, folder_id)], [partial(self._files_in, folder_id, None)]
        elif selection.everything:
            copies = partial(account_copies, self._stores, self._account, None)
            own, files = [self._matching_chats, self._folders, copies], [self._matching_files]
        elif selection.by_user or selection.created_before is not None:
            own, files = [self._matching_chats], [self._matching_files]
        else:
            raise ValueError("an empty selection selects nothing")
        stages = own + files if selection.with_files else own
        # These stages come last, because stored cursors refer to the earlier stages by number.
        if selection.in_folder is not None:
            stages.append(partial(lost_chats.in_folder, self._stores, self._account, selection.in_folder))
        elif self._matching_chats in own:
            stages.append(partial(lost_chats.matching, self._stores, self._account, selection))
        return stages

    def _by_id(self, find: Callable[[Sequence[str]], list[Target]], position: str | None) -> SearchPage:
        ids, position = page_of(self._selection.chat_ids or (), position, PAGE)
        return SearchPage(find(ids), position)

    def _chats(self, ids: Sequence[str]) -> list[Target]:
        wanted = (keys.chat(self._account, chat_id) for chat_id in ids)
        return targets_at(self._stores, ChatRow, wanted, singly=self._singly)

    def _named_chats(self, ids: Sequence[str]) -> list[Target]:
        present = self._chats(ids)
        absent = set(ids) - {target.subject.id for target in present}
        return present + lost_chats.named(self._stores, self._account, "chat", sorted(absent))

    def _files_from_chats(self, ids: Sequence[str]) -> list[Target]:
        found = each(partial(files_from_chat, self._stores, self._account), ids, self._stores.threads)
        return [target for targets in found for target in targets]

    def _file(self, file_id: str, _: str | None) -> SearchPage:
        entry = in_index(keys.BY_FILE, keys.file_key(self._account, file_id))
        return SearchPage(
            targets_at(self._stores, FileRow, map(key_of, self._stores.chats.rows(entry, index=keys.BY_FILE)))
        )

    def _folder(self, folder_id: str, _: str | None) -> SearchPage:
        present = targets_at(self._stores, FolderRow, [keys.folder(self._account, folder_id)])
        return SearchPage(present or lost_chats.named(self._stores, self._account, "folder", [folder_id]))

    def _members(self, folder_id: str, position: str | None) -> SearchPage:
        listing = in_partition(keys.folder_partition(self._account, folder_id), keys.MEMBER_ROWS)
        page = self._stores.chats.page(listing, attributes=IDS_ONLY, limit=PAGE, cursor=position)
        # A member whose chat row is gone is still to be erased, and the listing has all that a record needs.
        listed = {row["id"]: Target(ChatRow.model_validate(row).subject) for row in page.rows}
        present = {target.subject.id: target for target in self._chats(tuple(listed))}
        return SearchPage(list((listed | present).values()), page.cursor)

    def _erased_from(self, folder_id: str, position: str | None) -> SearchPage:
        """Chats that the folder no longer lists. Only their purge records say that they were in it."""
        purges = in_partition(keys.record(self._account, "chat", "-").pk, "chat#")
        inside = Attr("folder_id").eq(folder_id) & Attr("source").eq(BUILTIN)
        page = self._stores.ledger.page(
            purges, where=inside, attributes=("account", "kind", "id", "created_at"), cursor=position
        )
        chats = {
            keys.folder_member(self._account, folder_id, one.created_at or 0, one.id): one
            for one in map(Subject.model_validate, page.rows)
        }
        # The record's state does not tell: a late upload makes an erased chat's record `hidden` again.
        listed = self._stores.chats.get_many(chats, IDS_ONLY)
        targets = [Target(one) for key, one in chats.items() if key not in listed]
        if page.cursor is not None and self._selection.may_stop_early:
            # The files are only being counted, which is not worth reading all of a large account's records.
            return SearchPage(targets, stopped_early=True)
        return SearchPage(targets, page.cursor)

    def _exported_from(
        self, find_chats: Callable[[str, str | None], SearchPage], folder_id: str, position: str | None
    ) -> SearchPage:
        """Files that the folder's chats left in other folders."""
        chats = find_chats(folder_id, position)
        # A file that is older than its chat came from an earlier chat that had the same id.
        since = {one.subject.id: (one.subject.created_at or 0) - rules.MARGIN for one in chats.targets}
        files = [
            file
            for file in self._files_from_chats(tuple(since))
            if file.subject.folder_id != folder_id
            and (file.subject.created_at or 0) >= since[str(file.subject.chat_id)]
        ]
        return replace(chats, targets=files)

    def _listing(
        self,
        kind: type[SubjectRow],
        rows: ConditionBase,
        keep: Callable[[Row], bool] | None,
        position: str | None,
        limit: int | None = None,
    ) -> SearchPage:
        user = self._selection.user
        page = self._stores.chats.page(
            rows,
            where=None if user is None else Attr("user").eq(user),
            attributes=IDS_ONLY,
            limit=limit or (10 * PAGE if self._selection.by_user else PAGE),
            cursor=position,
        )
        own = [row for row in filter(keep, page.rows) if self._is_selected_user(row.get("user"))]
        targets = [kind.model_validate(row).target(self._stores, singly=self._singly) for row in own]
        return SearchPage(targets, page.cursor)

    def _in_time(self, created_at: int) -> bool:
        return self._selection.created_before is None or created_at < self._selection.created_before

    def _in_account(self, prefix: str) -> ConditionBase:
        return in_partition(keys.account_partition(self._account), prefix)

    def _matching_chats(self, position: str | None) -> SearchPage:
        chats = self._in_account(keys.CHAT_ROWS)
        # An open purge of c48d418 may hold a cursor of an index, which is a JSON list. It starts again.
        position = None if position and position.startswith("[") else position
        return self._listing(ChatRow, chats, lambda row: self._in_time(row["created_at"]), position)

    def _folders(self, position: str | None) -> SearchPage:
        return self._listing(FolderRow, self._in_account(keys.FOLDER_ROWS), None, position)

    def _files_in(
        self, folder_id: str, keep: Callable[[Row], bool] | None, position: str | None
    ) -> SearchPage:
        files = in_partition(keys.folder_partition(self._account, folder_id), keys.FILE_ROWS)
        return self._listing(FileRow, files, keep, position)

    def _is_selected_file(self, row: Row) -> bool:
        if "chat_created_at" in row:
            return self._in_time(row["chat_created_at"])
        by_maker = self._selection.everything or self._selection.by_user
        return by_maker and self._in_time(row["created_at"])

    def _matching_files(self, position: str | None) -> SearchPage:
        """Folder files that came from a selected chat or user, even if that chat expired long ago."""
        at, selected = _FilesCursor.read(position), self._is_selected_file
        if at.folder_id is not None:
            found = self._files_in(at.folder_id, selected, at.in_folder)
            at = at.but(folder_id=found.cursor and at.folder_id, in_folder=found.cursor)
            return SearchPage(found.targets, at.text() if at.in_folder or at.after_folder else None)
        listing, width = self._in_account(keys.FOLDER_ROWS), at.width or FOLDERS_AT_ONCE
        page = self._stores.chats.first_page(listing, at.after_folder, attributes=IDS_ONLY, limit=width)
        ids = [row["id"] for row in page.rows]
        pages = each(lambda folder_id: self._files_in(folder_id, selected, None), ids, self._stores.threads)
        targets: list[Target] = []
        for number, (folder_id, found) in enumerate(zip(ids, pages, strict=True), start=1):
            targets += found.targets
            if found.cursor is not None or len(targets) >= PAGE or number == len(ids):
                after = cursor_at(keys.folder(self._account, folder_id)._asdict())
                at = _FilesCursor(
                    folder_id=found.cursor and folder_id,
                    after_folder=after if number < len(ids) else page.cursor,
                    in_folder=found.cursor,
                    width=min(2 * number, FOLDERS_AT_ONCE),
                )
                return SearchPage(targets, at.text() if at.in_folder or at.after_folder else None)
        return SearchPage([])
