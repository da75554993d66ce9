"""An attached app's data that has no known user. A user's purge cannot find it, and its receipt says so."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

from chatpurge.core import clock, keys
from chatpurge.core.keys import Key
from chatpurge.core.model import UNKNOWN_USER, VERSION, Subject
from chatpurge.core.paging import may_have
from chatpurge.ledger import owners
from chatpurge.sources.mapped import hidden_rows
from chatpurge.sources.mapped.app import App
from chatpurge.sources.mapped.chats import Chat

Sort = Literal["chats", "provider_copies"]

# An account with more pages of hidden or tracked chats than this is assumed to have one of unknown user.
_PAGES = 5


def _key(app: App, account: str, is_left_behind: bool) -> Key:
    return Key(f"NO_USER#{app.name}", keys.encode(account) + "#left" * is_left_behind)


def note(app: App, chats: Sequence[Chat]) -> None:
    """Note the accounts that have a chat without a user.

    The note is never removed, because only reading every chat could show that none is left. What a deleted
    root left behind is found only to be hidden, so its note says no more than to look among the hidden chats.
    """
    # A mapping that reads no user at all says so in the source's terms.
    if "user" in app.mapping.root_variables:
        nameless = (chat for chat in chats if chat.identified and not chat.user)
        wanted = {_key(app, chat.account, chat.is_left_behind) for chat in nameless}
        new = wanted - app.stores.ledger.get_many(wanted).keys()
        app.stores.ledger.put_many({key: {"version": VERSION, "at": clock.now()} for key in new})


def sorts(app: App, account: str) -> list[Sort]:
    seen, left = _key(app, account, False), _key(app, account, True)
    noted = app.stores.ledger.get_many([seen, left])
    exists: dict[Sort, bool] = {
        "chats": seen in noted or (left in noted and _any_hidden(app, account)),
        "provider_copies": _any_copies(app, account),
    }
    return [sort for sort in exists if exists[sort]]


def _any_hidden(app: App, account: str) -> bool:
    read = partial(hidden_rows.page, app.stores, app.name, keys.hidden_prefix(account))
    return may_have(read, lambda hidden: any(one.user == UNKNOWN_USER for one in hidden), _PAGES)


def _any_copies(app: App, account: str) -> bool:
    stores = app.stores

    def has_one(marked: Sequence[Subject]) -> bool:
        rowless = owners.rowless(stores, [one for one in marked if one.kind == "chat" and one.user is None])
        unknown = (one for one in rowless if not one.is_builtin and one.selected_as == UNKNOWN_USER)
        return any(owners.tracked(stores, [one.subject])[0].count for one in unknown)

    return may_have(partial(owners.marked, stores, account), has_one, _PAGES)
