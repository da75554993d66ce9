"""Rows and files that an app left behind when it deleted a chat's root itself.

The danger is to mistake a chat that the mapping does not recognise, such as a pinned one, for a deleted one.
So data counts as left behind only if its root's key can be worked out and there is no row at all at that key.
The eraser checks that again, because the app may only have been late in writing the root.

Such data has no date, and an app may keep it on purpose, as in a bin. So no sweep takes it. Only a purge
does that names its id, its user or its account, and that purge's preview counts it as a chat.
"""

from collections.abc import Callable, Iterator, Sequence

from chatpurge.aws.parallel import try_each
from chatpurge.core import validate
from chatpurge.core.model import Selection
from chatpurge.core.paging import page_of
from chatpurge.ledger import records
from chatpurge.ledger.hiding import Target
from chatpurge.sources.mapped import hidden_rows, table, unknown_users
from chatpurge.sources.mapped.app import App
from chatpurge.sources.mapped.chats import Chat
from chatpurge.sources.mapped.expressions import Scope
from chatpurge.sources.mapped.table import Item
from chatpurge.sources.protocol import SearchPage


def find(
    app: App,
    account: str,
    selection: Selection,
    selects: Callable[[Chat], bool],
    items: Sequence[Item],
    position: str | None,
) -> SearchPage:
    """What is left of selected chats. `items` are what `finding.candidates` has read at `position`."""
    is_by_date = selection.created_before is not None and not selection.up_to_request
    # With two sources on one table, rows that have no root could have been either's.
    if is_by_date or not app.has_root_rows or app.on_same_table:
        return SearchPage([])
    scopes = _scopes(app, account, selection, items, position)
    if selection.by_user:
        scopes = (scope for scope in scopes if not app.without_root.is_user_a_guess(scope))
    by_id = selection.chat_ids is not None
    chats = {one.root_key: one for scope in scopes if (one := _chat(app, scope)) and selects(one)}
    for item in items:
        chats.pop(item.key, None)
    for root in app.table.get_many(chats):
        chats.pop(root.key, None)
    # Hidden chats are read after the roots, so that a chat that is hidden in between is not missed.
    subjects = (chat.with_root.subject for chat in chats.values())
    for listing in hidden_rows.listings(app.stores, subjects).values():
        chats.pop(Chat.of(listing.subject).root_key, None)
    are_left = try_each(
        lambda chat: _is_left(app, chat, by_id=by_id), list(chats.values()), app.stores.threads
    )
    left = [chat for chat, is_left in zip(chats.values(), are_left, strict=True) if is_left is True]
    unknown_users.note(app, left)
    targets = [
        Target(chat.subject, hidden_rows.add(app.stores, chat.subject, []), chat.user) for chat in left
    ]
    return SearchPage(targets, errors=sum(isinstance(one, Exception) for one in are_left))


def _scopes(
    app: App, account: str, selection: Selection, items: Sequence[Item], position: str | None
) -> Iterator[Scope]:
    known: Scope = {} if app.attachment.account else {"account": (account,)}
    if selection.chat_ids is not None and app.recogniser.root_keys(known | {"chat": ("0",)}):
        # The search has read only the roots, by their keys.
        yield from (known | {"chat": (one,)} for one in page_of(selection.chat_ids, position, table.PAGE)[0])
    else:
        yield from (scope for item in items for scope in app.without_root.scopes_of(item))


def _chat(app: App, scope: Scope) -> Chat | None:
    chat = app.recogniser.left_behind(scope) if app.without_root.is_unambiguous(scope) else None
    return chat if chat and chat.account and 0 < len(chat.id.encode()) <= validate.MAX_ID_BYTES else None


def _is_left(app: App, chat: Chat, *, by_id: bool) -> bool:
    # Other searches have found the chat by a row, and may run in a function that cannot list the bucket.
    if not _has_data(app, chat, or_files=by_id):
        return False
    # An open purge will erase it, and what an earlier purge left to another chat goes with that chat.
    return not any(
        one.left_to_others or (one.locator and Chat.of(one).root_key == chat.root_key)
        for one in records.of_subject(app.stores, chat.account, "chat", chat.id)
        if one.source == app.name
    )


def _has_data(app: App, chat: Chat, *, or_files: bool) -> bool:
    return any(
        part.item is not None or (or_files and any(app.contents(chat, name, 1) for name in part.names))
        for part in app.walk(chat, None, lenient=True)
    )


def has_root_again(app: App, chat: Chat) -> tuple[bool, Chat | None]:
    """Whether the data has a root after all, visible or hidden, and the visible chat if it is one."""
    if root := next(iter(app.table.get_many([chat.root_key])), None):
        return True, app.recogniser.chat(root)
    hidden = map(Chat.of, hidden_rows.with_id(app.stores, app.name, chat.account, chat.id))
    return any(one.root_key == chat.root_key and not one.is_left_behind for one in hidden), None
