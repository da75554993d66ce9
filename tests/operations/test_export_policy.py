"""The export policy allows only `BatchGetItem` and `Query` on the chats table."""

import pytest

from chatpurge.core import keys
from tests.operations.sample import DENIED, hold
from tests.operations.test_export import export  # noqa: F401


@pytest.fixture
def world(make_world):
    return make_world(allow_last_activity=True)


@pytest.mark.parametrize("chat_is", ["idle and not yet swept", "restored from before an edit"])
def test_an_export_sends_only_what_its_policy_allows(world, export, monkeypatch, chat_is):  # noqa: F811
    account = world.account()
    chat = account.create_chat("u1", "first", chat_id="c1")
    chat.attach("a.txt", b"a")
    hold_id = hold(world, chat_id="c1")
    if chat_is == "idle and not yet swept":
        account.set_retention(28, actor="admin", counted_from="last_activity")
        world.advance(days=29)
    else:
        key = keys.chat("acme", "c1")
        backup = world.stores.chats.get(key)
        chat.rename("second")
        world.stores.chats.put_many({key: backup})

    # The command has its own session, which hooks do not see otherwise.
    monkeypatch.setattr(world.admin, "watcher", world)

    def is_on_chats(params):
        return params.get("TableName") == "chats"

    with (
        world.hook("GetItem", lambda _: DENIED, when=is_on_chats),
        world.hook("UpdateItem", lambda _: DENIED, when=is_on_chats),
    ):
        assert {one["data"] for one in export("--hold", hold_id) if one.get("file_id")} == {b"a"}
