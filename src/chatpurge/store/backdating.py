"""Making a chat as old as another whose content it is given, so that the copy does not outlive its source."""

from chatpurge.aws.dynamo import Refused, Write, tries
from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys
from chatpurge.core.errors import too_many_writers
from chatpurge.ledger import sweep_times
from chatpurge.sources.builtin import old_content
from chatpurge.sources.builtin.rows import VISIBLE, ChatRow, FolderRow
from chatpurge.store import revisions, vacant_rows, visibility


def backdate(stores: Stores, account: str, chat_id: str, created_at: int) -> None:
    """Move a chat's time of creation back to `created_at`, unless the chat is older already."""
    for _ in tries():
        view = visibility.View(stores, account, chats=[chat_id])
        chat = view.chat(chat_id)
        if chat.created_at <= created_at:
            return
        sweep_times.expect_import(stores, view.policy, created_at)
        writes = [old_content.redate(stores, chat, created_at)]
        writes += vacant_rows.voiding(stores, chat.but(created_at=created_at))
        if chat.folder_id is not None:
            writes += _relisted(stores, view.folder(chat.folder_id), chat, created_at)
        try:
            stores.db.commit(*writes)
        except Refused:
            continue
        return
    raise too_many_writers("chat", chat_id)


def _relisted(stores: Stores, folder: FolderRow, chat: ChatRow, created_at: int) -> list[Write]:
    """The writes that move a chat to its new date in its folder's listing. The eraser deletes the old row."""
    old, new = (
        keys.folder_member(chat.account, folder.id, at, chat.id) for at in (chat.created_at, created_at)
    )
    return [
        stores.chats.check(folder.key, VISIBLE),
        stores.chats.put(old, chat.member_row() | {"hidden_at": clock.now()}),
        stores.chats.put(new, chat.member_row() | {"created_at": created_at}),
        *revisions.keep(stores, folder, [{"what": "listing", "placeholder": old.sk}]),
    ]
