"""Two connections to one provider may be two keys of one project, or may lead to different projects."""

import pytest

from chatpurge.core.copies import Attempt
from chatpurge.ledger import missing_copies
from tests.guarantees.test_7_changes_of_settings import redeploy
from tests.library.kit import place_hold, release_hold

OPENAI = {"provider": "openai", "secret": "key"}


def shared_file(make_world, projects):
    """Chats c1 and c2 track one id, each at its own connection. `projects` has each one's files."""
    world = make_world(connections=dict.fromkeys(projects, OPENAI))
    serve(world, projects)
    for chat_id, connection in zip(("c1", "c2"), projects, strict=True):
        world.account().create_chat("u1", chat_id=chat_id)
        world.account().track(connection=connection, kind="file", remote_id="file-1", chat_id=chat_id)
    return world


def serve(world, projects):
    def delete(connection, kind, remote_id, **_):
        was_there = remote_id in projects[connection]
        projects[connection].discard(remote_id)
        return Attempt("deleted" if was_there else "not_found")

    world.pipeline.deleter.delete = delete


def delete(world, chat_id):
    world.account().chat(chat_id).delete()
    world.run_for(hours=3)


def assert_finished(world):
    assert world.receipt(chat_id="c2")["state"] == "confirmed"
    assert {copy["outcome"] for copy in world.receipt(chat_id="c2")["copies"]} == {"deleted"}
    assert not [key for key in world.rows("ledger") if key[0].startswith("COPY#")]
    assert missing_copies.suspect_connections(world.stores) == {}


@pytest.mark.parametrize("is_one_project", [True, False])
def test_a_file_stays_for_a_living_or_held_chat_and_then_goes_at_both(make_world, is_one_project):
    files = {"file-1"}
    projects = {"first": files, "second": files if is_one_project else {"file-1"}}
    world = shared_file(make_world, projects)
    hold = place_hold(world, chat_id="c2")
    for chat_id in ("c1", "c2"):
        delete(world, chat_id)
        assert projects == {"first": {"file-1"}, "second": {"file-1"}}

    release_hold(world, hold)
    world.run_for(hours=3)
    assert projects == {"first": set(), "second": set()}
    assert_finished(world)


def test_the_last_owner_does_not_wait_for_a_removed_connection_of_an_earlier_one(make_world):
    files = {"file-1"}
    world = shared_file(make_world, {"first": files, "second": files})
    delete(world, "c1")
    assert files == {"file-1"}
    world.config = world.config.model_copy(update={"providers": {"second": "openai"}})
    redeploy(world, connections={"second": OPENAI})
    serve(world, {"second": files})
    delete(world, "c2")
    assert files == set()
    assert_finished(world)
