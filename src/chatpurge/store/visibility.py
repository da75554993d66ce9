"""The one test of whether something may still be read or written.

The test does not wait for background work. It reads the account's retention period, the folder, the account
and the tombstones (purge records) itself, so a thing is gone from the instant that any of them says so.

Only a chat that has been idle for too long could come back: a write that was checked in time may still be
on its way. So the first reader who finds such a chat marks its row, on the condition that the write has not
landed. Either the write keeps the chat and the reader sees that, or the mark refuses the write.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from chatpurge.aws.dynamo import Refused, Row, tries
from chatpurge.aws.parallel import together, try_each
from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys, rules
from chatpurge.core.config import FORMAT_VERSION
from chatpurge.core.errors import Gone, NotFound, too_many_writers
from chatpurge.core.keys import Key
from chatpurge.core.model import AccountPolicy
from chatpurge.ledger import accounts, replacements
from chatpurge.sources.builtin import expiry_queues, old_content
from chatpurge.sources.builtin.rows import ChatRow, FileRow, FolderRow, SubjectRow

AnyRow = TypeVar("AnyRow", bound=SubjectRow)


class View:
    """An account and some of its chats, folders and files, as they are now."""

    def __init__(
        self,
        stores: Stores,
        account: str,
        *,
        chats: Sequence[str] = (),
        folders: Sequence[str] = (),
        files: Sequence[FileRow] = (),
        ids_only: bool = False,
        read_only: bool = False,
        also: Sequence[Key] = (),
    ) -> None:
        """`ids_only` is for a caller that may not read content, `read_only` for one that may not write.

        `also` names rows of the ledger to read in the same call, for `has`.
        """
        self._stores, self._account, self._ids_only = stores, account, ids_only
        # The clock is read before the policy, or a period that has changed could be applied to a later time.
        self.now = clock.now()
        owners = {
            **{keys.chat(account, one): ("chat", one) for one in chats},
            **{keys.folder(account, one): ("folder", one) for one in folders},
            **{file.key: ("file", file.id) for file in files},
        }
        self._rows: dict[Key, Row] = {}
        self._ledger: dict[Key, Row] = {}
        with_content = [owner for owner in owners.values() if owner[0] != "file" and not ids_only]
        counts = (replacements.count_key(account, *owner) for owner in with_content)
        self._read(owners, keys.account(account), *counts, *also)
        found = (self._rows.get(keys.chat(account, one), {}) for one in chats)
        in_folders = {row["folder_id"] for row in found if "folder_id" in row}
        self._read({keys.folder(account, one): ("folder", one) for one in sorted(in_folders - {*folders})})
        self.policy: AccountPolicy = accounts.parse(stores, account, self._ledger.get(keys.account(account)))
        self.cutoffs = rules.cutoffs(self.policy, self.now)
        if self.policy.has_counted_activity and not read_only:
            self._mark_idle([keys.chat(account, one) for one in chats])

    def has(self, key: Key) -> bool:
        return key in self._ledger

    def _rows_at(self, wanted: Iterable[Key]) -> dict[Key, Row]:
        return self._stores.chats.get_many(wanted, expiry_queues.WITHOUT_CONTENT if self._ids_only else ())

    def _mark_idle(self, chats: Sequence[Key]) -> None:
        """Mark the chats that only a write could still keep. Read again those that a write has kept."""
        stores = self._stores

        def mark(chat: ChatRow) -> None:
            at = rules.end(self.policy, chat.expiry_dates).at
            unchanged = expiry_queues.still_idle(chat)
            stores.db.commit(stores.chats.update(chat.key, {"expired_at": at}, when=unchanged))

        for _ in tries():
            rows = (ChatRow.model_validate(self._rows[key]) for key in chats if key in self._rows)
            dated = [expiry_queues.with_activity(stores, one, self.cutoffs) for one in rows]
            for chat in (one for one in dated if one.active_at is not None):
                self._rows[chat.key]["active_at"] = chat.active_at
            idle = list(filter(self._is_only_idle, dated))
            chats = []
            for chat, failure in zip(idle, try_each(mark, idle, stores.threads), strict=True):
                if isinstance(failure, Refused):
                    chats.append(chat.key)
                elif failure is not None:
                    raise failure
            if not chats:
                return
            # A row that is missing now has been erased, so it stays as it was read: expired.
            again = self._rows_at(chats)
            self._rows |= again
            chats = list(again)
        raise too_many_writers("chat", idle[0].id)

    def _is_only_idle(self, chat: ChatRow) -> bool:
        is_final = self.cutoffs.have_passed(rules.Dates(chat.created_at, None, chat.ends_at))
        is_marked = chat.hidden_at is not None or chat.expired_at is not None
        return self.cutoffs.have_passed(chat.expiry_dates) and not (is_final or is_marked)

    def _read(self, owners: Mapping[Key, tuple[str, str]], *also_from_ledger: Key) -> None:
        """Read the rows side by side with their tombstones."""
        stores = self._stores
        tombstones = {key: keys.record(self._account, *owner) for key, owner in owners.items()}
        rows, ledger = together(
            lambda: self._rows_at(owners),
            lambda: stores.ledger.get_many([*also_from_ledger, *tombstones.values()]),
            threads=stores.threads if owners else 1,
        )
        # A row may have been erased just after its tombstone was looked for. A later read is sure to find
        # the tombstone, so a deleted chat is never taken for one that did not exist.
        unsure = [one for key, one in tombstones.items() if key not in rows and one not in ledger]
        self._rows |= rows
        self._ledger |= ledger | stores.ledger.get_many(unsure)

    def _living(self, model: type[AnyRow], kind: str, own_id: str, key: Key) -> AnyRow:
        accounts.require_open(self.policy)
        row, tombstone = self._rows.get(key), self._ledger.get(keys.record(self._account, kind, own_id))
        # The tombstone counts even beside a visible row, which a restore from backup can bring back.
        if tombstone is not None or (row is not None and "hidden_at" in row):
            raise Gone(f"{kind} {own_id!r} is gone")
        if row is None:
            raise NotFound(f"there is no {kind} {own_id!r}")
        return model.model_validate(row)

    def _without_old_content(self, owner: AnyRow) -> AnyRow:
        name = (self._account, owner.subject.kind, owner.id)
        count = self._ledger.get(replacements.count_key(*name))
        if count is None or count["revisions"] == owner.revisions:
            return owner
        # Different counts of edits mean a restore, or an edit between the two reads. Reading the row again
        # rules out the edit, and is cheaper than reading the ledger's notes of all replaced content.
        row = self._read_again(owner)
        if row.get("revisions") == count["revisions"]:
            return type(owner).model_validate(row)
        # The row is read after the notes, so that only what a restore has put back can be in both.
        replaced = frozenset(replacements.by_stamp(self._stores, *name))
        row = self._read_again(owner)
        for stamp, field in old_content.stamps(row).items():
            if field is not None and stamp in replaced:
                row |= old_content.EMPTY[field]
        return type(owner).model_validate(row).but(replaced=replaced)

    def _read_again(self, owner: SubjectRow) -> Row:
        row = self._rows_at([owner.key]).get(owner.key)
        if row is None or "hidden_at" in row:
            raise Gone(f"{owner.subject.kind} {owner.id!r} is gone")
        return row

    def folder(self, folder_id: str) -> FolderRow:
        return self._without_old_content(self._folder(folder_id))

    def chat(self, chat_id: str) -> ChatRow:
        return self._without_old_content(self._chat(chat_id))

    def _folder(self, folder_id: str) -> FolderRow:
        return self._living(FolderRow, "folder", folder_id, keys.folder(self._account, folder_id))

    def _chat(self, chat_id: str) -> ChatRow:
        chat = self._living(ChatRow, "chat", chat_id, keys.chat(self._account, chat_id))
        if expiry_queues.has_expired(chat, self.cutoffs):
            raise Gone(f"chat {chat_id!r} has expired")
        if chat.folder_id is not None:
            self._folder(chat.folder_id)
        return chat

    def expiry(self, chat_id: str) -> int:
        return rules.end(self.policy, self._chat(chat_id).expiry_dates).at

    def file(self, file: FileRow) -> FileRow:
        if file.folder_id is not None:
            self._folder(file.folder_id)
        elif file.chat_id is not None:
            self._chat(file.chat_id)
        return self._living(FileRow, "file", file.id, file.key)


def reread(stores: Stores, chat: ChatRow) -> ChatRow:
    """Read the chat's row again. Raises `Gone` if the chat was deleted or has expired."""
    return reread_with_policy(stores, chat)[0]


def reread_dates(stores: Stores, chat: ChatRow) -> tuple[ChatRow, AccountPolicy]:
    """For a caller that may not read content."""
    return reread_with_policy(stores, chat, ids_only=True)


def reread_with_policy(
    stores: Stores, chat: ChatRow, *, ids_only: bool = False
) -> tuple[ChatRow, AccountPolicy]:
    folders = [chat.folder_id] if chat.folder_id else []
    view = View(stores, chat.account, chats=[chat.id], folders=folders, ids_only=ids_only)
    return _same(chat, view.chat(chat.id)), view.policy


def reread_folder(stores: Stores, folder: FolderRow) -> FolderRow:
    return _same(folder, View(stores, folder.account, folders=[folder.id]).folder(folder.id))


def _same(before: AnyRow, now: AnyRow) -> AnyRow:
    if not before.is_same_as(now.subject):
        raise Gone(f"{before.subject.kind} {before.id!r} is gone")
    return now


def require_writable(stores: Stores, chat: ChatRow) -> None:
    """Raise `Gone` if the ledger shows a deletion or expiry. The caller's write must check the chat's row."""
    _check_ledger(stores, chat)


def refreshed(stores: Stores, chat: ChatRow) -> ChatRow:
    """As `reread`, for a reader of messages. It gives the same row if the ledger shows that it will do.

    Every change that such a reader must not miss is in the ledger: a deletion, an edit or a change of dates.
    """
    if chat.revisions is None and chat.version == FORMAT_VERSION and chat.is_recent:
        count = replacements.count_key(chat.account, "chat", chat.id)
        if count not in _check_ledger(stores, chat, count):
            return chat
    return reread(stores, chat)


def _check_ledger(stores: Stores, chat: ChatRow, *also: Key) -> dict[Key, Row]:
    now = clock.now()
    owners = [("chat", chat.id), *([("folder", chat.folder_id)] if chat.folder_id else [])]
    tombstones = {keys.record(chat.account, *owner): owner for owner in owners}
    ledger = stores.ledger.get_many([keys.account(chat.account), *tombstones, *also])
    policy = accounts.require_open(
        accounts.parse(stores, chat.account, ledger.get(keys.account(chat.account)))
    )
    for key, (kind, own_id) in tombstones.items():
        if key in ledger:
            raise Gone(f"{kind} {own_id!r} is gone")
    if expiry_queues.has_expired(chat, rules.cutoffs(policy, now)):
        # The caller's copy of the row lacks what others have written since, so only the stored row decides.
        reread_dates(stores, chat)
    return ledger


def of_files(stores: Stores, account: str, files: Sequence[FileRow], *, read_only: bool = False) -> View:
    folders = {file.folder_id for file in files if file.folder_id is not None}
    chats = {file.chat_id for file in files if file.folder_id is None and file.chat_id is not None}
    return View(
        stores, account, chats=sorted(chats), folders=sorted(folders), files=files, read_only=read_only
    )
