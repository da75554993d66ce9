"""The API's cursors are sealed: only the very text opens, and only for its own listing.

The library's cursor is a plain position. Any position gives the account's own chats from there on.
"""

import base64
from contextlib import contextmanager
from datetime import timedelta

from chatpurge.core import clock, keys
from chatpurge.core.errors import InvalidInput
from chatpurge.core.model import VERSION
from chatpurge.operations import cursors
from tests.fuzz.inputs import Target, chosen, edited
from tests.world import World

LISTINGS = (("accounts",), ("holds", "acme"), ("holds", "acme2"), ("holds", None), ("holds", "None"))
POSITIONS = ("", "100", '{"pk": "A#acme", "sk": "CHAT#c1"}', "会話" * 40)
SELECTIONS = [
    {"order": order, **among}
    for order in ("created", "activity")
    for among in ({}, {"user": "u1"}, {"folder_id": "f1"})
]


def _text(data):
    return data.decode(errors="surrogateescape")


def _sealed_checks(stores):
    # A known secret, so that a finding can be replayed.
    stores.db.commit(stores.ledger.put(keys.CURSOR_SECRET, {"version": VERSION, "secret": "ab" * 32}))
    issued = {
        (cursors.seal(stores, one, *listing), listing): one for listing in LISTINGS for one in POSITIONS
    }
    texts = [text for text, _ in issued]
    assert len(set(texts)) == len(texts), "two listings share a cursor"

    def opened(text, listing):
        try:
            position = cursors.unseal(stores, text, *listing)
        except InvalidInput:
            assert (text, listing) not in issued
            return "refused"
        assert issued[text, listing] == position
        return "opened"

    def any_text(data):
        listing, data = chosen(LISTINGS, data)
        return opened(_text(data), listing)

    def changed_bytes(data):
        (text, listing), data = chosen(list(issued), data)
        changed = edited(base64.urlsafe_b64decode(text + "=="), data)
        return opened(base64.urlsafe_b64encode(changed).decode().rstrip("="), listing)

    def any_position(data):
        position = data.decode(errors="ignore")
        assert cursors.unseal(stores, cursors.seal(stores, position, "other"), "other") == position
        return "opened"

    return {
        any_text: [bytes([n]) + text.encode() for n in range(len(LISTINGS)) for text in texts],
        changed_bytes: [bytes([n, 0, 16, 0]) for n in range(len(texts))],
        any_position: [one.encode() for one in POSITIONS],
    }


def _library_checks(world):
    for account in map(world.account, ("acme", "other")):
        account.create_folder("Work", folder_id="f1")
        for n, chat_id in enumerate(("c1", "c10", "会話/#", "x" * 128)):
            born = world.now - timedelta(days=n)
            account.create_chat("u1", account.id, chat_id=chat_id, folder_id="f1", created_at=born)
    account = world.account()
    every = [(clock.to_instant(chat.created_at), chat.id) for chat in account.chats()]

    def library_cursor(data):
        selection, data = chosen(SELECTIONS, data)
        try:
            page = account.chats(**selection, limit=9, cursor=_text(data))
        except InvalidInput:
            return "refused"
        at = int(data.partition(b".")[0])
        assert {chat.title for chat in page} <= {"acme"}
        # Within one instant, the order is the store's own.
        assert [chat.id for chat in page] in (
            [chat_id for born, chat_id in every if born < at],
            [chat_id for born, chat_id in every if born <= at],
        )
        return "opened"

    return {
        library_cursor: [
            bytes([n]) + account.chats(**selection, limit=limit).cursor.encode()
            for n, selection in enumerate(SELECTIONS)
            for limit in (1, 3)
        ]
    }


@contextmanager
def target():
    with World() as world:
        yield Target(_sealed_checks(world.stores) | _library_checks(world))
