"""The other chats that may reach a chat's rows and can be found without scanning the table.

They are the roots with the same id in the same partition, and the hidden chats that had the same key before
the app reused it for another user or account.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

from chatpurge.aws.dynamo import Write
from chatpurge.aws.table import in_partition
from chatpurge.core import clock, keys
from chatpurge.core.keys import Key
from chatpurge.core.model import VERSION, Hold, Subject
from chatpurge.ledger import holds
from chatpurge.sources.mapped import hidden_rows, other_owners
from chatpurge.sources.mapped.app import App
from chatpurge.sources.mapped.chats import Chat
from chatpurge.sources.mapped.sharing import Claims
from chatpurge.sources.mapped.table import Item


def _hiders(app: App, chat: Chat) -> str:
    """The ledger partition of the accounts that have lately hidden a chat under this root's key."""
    return f"HIDDEN_KEY#{keys.digest(app.name, *chat.root_key)}"


def note_hiding(app: App, chat: Chat) -> list[Write]:
    """Note that this account has hidden a chat under this root key.

    Hidden chats are listed by account. Without the note, the purge of another account's chat with the same
    key would not find this one during its cooldown.
    """
    if "account" not in app.sharing.outside_the_key:
        return []
    lapse = (clock.now() + clock.DAY) // clock.SECOND + app.stores.config.cooldown_seconds
    key = Key(_hiders(app, chat), keys.encode(chat.account))
    return [app.stores.ledger.put(key, {"version": VERSION, keys.TTL: lapse})]


class NearbyChats:
    """For one batch."""

    def __init__(self, app: App) -> None:
        self._app = app
        self._stores = app.stores
        self._sharing = app.sharing

    @cached_property
    def holds(self) -> Sequence[Hold]:
        """The holds of every account, because the other chat may belong to another account."""
        return holds.in_force(self._stores)

    def claims(self, chat: Chat) -> Claims:
        """The combined claims of the nearby chats that still need what they reach."""
        # Living chats are read first, so that a chat that is hidden in between is not missed.
        others: list[tuple[Chat, Item | None]] = [*self._living(chat)]
        others += [(Chat.of(one), None) for one in self._hidden(chat) if one.key != chat.subject.key]
        if not others:
            return {}
        found = [other_owners.claimant(self._app, other, objects=True) for other in others]
        merged: Claims = {}
        for claimant in other_owners.in_need(self._stores, found, self.holds):
            for digest, kept in claimant.claims.items():
                merged.setdefault(digest, set()).update(kept)
        return merged

    def _starts(self, chat: Chat) -> tuple[str, ...]:
        return tuple(chat.id + ending for ending in self._sharing.after_id)

    def _living(self, chat: Chat) -> Iterator[tuple[Chat, Item]]:
        if not self._sharing.in_own_partition:
            return
        for item in self._app.table.partition(chat.root_key[0]):
            other = None if item.key == chat.root_key else self._app.recogniser.chat(item)
            if other is not None and (other.id == chat.id or other.id.startswith(self._starts(chat))):
                yield other, item

    def _hidden(self, chat: Chat) -> Iterator[Subject]:
        stores, source, sharing = self._stores, self._app.name, self._sharing
        if not self._app.has_root_rows:
            return
        if sharing.in_own_partition or "user" in sharing.outside_the_key:
            yield from hidden_rows.with_id(stores, source, chat.account, chat.id)
        for start in self._starts(chat) if sharing.in_own_partition else ():
            yield from hidden_rows.with_id_starting(stores, source, chat.account, start)
        if "account" in sharing.outside_the_key:
            # Hidden chats are listed by account, so only some accounts are searched: those that hid a chat
            # under this key lately, and those with holds. After its cooldown, a chat needs its rows only if
            # it is held.
            lately = stores.ledger.rows(in_partition(_hiders(self._app, chat)))
            accounts = {keys.decode(row[keys.SORT]) for row in lately} | {one.account for one in self.holds}
            for account in sorted(accounts - {chat.account}):
                others = hidden_rows.with_id(stores, source, account, chat.id)
                yield from (one for one in others if Chat.of(one).root_key == chat.root_key)
