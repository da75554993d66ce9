"""A backend imports its chats, goes on serving them for a while, and imports them again to catch up."""

from datetime import timedelta

import pytest

from chatpurge import Gone
from tests.races.scene import meanwhile, naming


@pytest.fixture
def world(make_world):
    world = make_world(allow_last_activity=True)
    world.account().set_retention(28, actor="admin", counted_from="last_activity")
    return world


def importer(world):
    start = world.now

    def send(active_days_ago, **more):
        created_at, active_at = ((start - timedelta(days)).isoformat() for days in (90, active_days_ago))
        chat = {"chat_id": "c1", "user_id": "u1", "created_at": created_at, "active_at": active_at}
        world.api("POST", "/v1/imports", account_id="acme", chats=[chat], **more)

    return send


def test_a_second_import_moves_the_activity_forward_and_never_back(world):
    send, left = importer(world), lambda: (world.account().chat("c1").expires_at - world.now).days
    send(27)
    send(2, dry_run=True)
    assert left() == 1
    send(2)
    send(20)
    assert left() == 26
    world.advance(days=25)
    world.settle()
    assert world.account().chat("c1").user == "u1"


def test_it_does_not_revive_a_chat_that_a_reader_has_found_gone(world):
    def find_gone():
        world.advance(days=1)
        with pytest.raises(Gone):
            world.account().chat("c1")

    send = importer(world)
    send(27)
    with meanwhile(world, "UpdateItem", find_gone, when=naming("active_at")):
        send(2)
    find_gone()
