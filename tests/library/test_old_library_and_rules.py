"""The library of format version 1 counts from creation, so it must fail wherever that would be wrong."""

from datetime import timedelta

import pytest

from chatpurge.core import keys
from tests.library.test_old_library import STOPPED, old, old_account, publish  # noqa: F401
from tests.races.scene import meanwhile

ACCOUNT = keys.account("acme")


@pytest.fixture
def world(make_world):
    return make_world(allow_last_activity=True)


@pytest.fixture
def backend(request):
    return request.getfixturevalue("old_account")


def switch(world, counted_from="last_activity"):
    world.account().set_retention(28, actor="admin", counted_from=counted_from)


@pytest.mark.parametrize("switched_back", [False, True])
def test_it_gets_errors_in_an_account_that_counts_or_counted_from_activity(world, backend, switched_back):
    chat = backend.create_chat("u1", chat_id="c1")
    switch(world)
    if switched_back:
        switch(world, "creation")
    before = world.rows("ledger")[ACCOUNT], world.rows()
    for call in (
        *(chat.messages, backend.chats, lambda: backend.chat("c1"), lambda: chat.append("user", "more")),
        lambda: backend.set_retention(60, actor="admin"),
        lambda: backend.create_chat("u1", created_at=world.now - timedelta(days=27.9)),
    ):
        with STOPPED:
            call()
    assert (world.rows("ledger")[ACCOUNT], world.rows()) == before


def test_its_stalled_change_of_period_does_not_undo_a_switch(world, backend):
    backend.create_chat("u1")
    with meanwhile(world, "TransactWriteItems", lambda: switch(world)), STOPPED:
        backend.set_retention(60, actor="admin")
    assert (world.account().retention_days, world.account().counted_from) == (28, "last_activity")


def test_it_cannot_open_a_temporary_chat(world, backend):
    world.account().create_chat("u1", chat_id="c1", expires_in=timedelta(hours=1))
    world.advance(hours=2)
    with STOPPED:
        backend.chat("c1")
