"""The eraser lists a chat's rows while it erases its objects, and must not rely on that early answer."""

import pytest

from chatpurge.aws.parallel import together
from chatpurge.core import keys
from chatpurge.sources.builtin import erasing
from tests.library.kit import DENIED, record


@pytest.fixture(autouse=True)
def rows_are_listed_first(monkeypatch):
    monkeypatch.setattr(erasing, "together", lambda *calls, threads: together(*calls[::-1], threads=1)[::-1])


def deleted_chat_with_an_object(world, messages):
    chat = world.account().create_chat("u1", chat_id="c1")
    for _ in range(messages):
        chat.append("user", "hello")
    world.s3.put_object(Bucket="files", Key=keys.scratch_prefix("acme", "c1") + "out", Body=b"1")
    chat.delete()


@pytest.mark.parametrize("messages", [0, 1])
def test_guarantee_7_a_row_that_comes_back_while_objects_are_erased_goes_in_that_pass(world, messages):
    deleted_chat_with_an_object(world, messages)
    restore = world.stores.chats.put(keys.message("acme", "c1", 7), {"content": "back"})
    with world.hook("DeleteObjects", lambda _: world.stores.db.commit(restore)) as deleted:
        world.first_pass()
    assert (deleted.calls, record(world, "c1")["state"], world.content()) == (1, "erased", {})


def test_guarantee_3_rows_that_were_listed_early_stay_while_an_object_cannot_be_erased(world):
    deleted_chat_with_an_object(world, 1)
    content = world.content()
    with world.hook("DeleteObjects", lambda _: DENIED):
        world.first_pass()
    assert (record(world, "c1")["state"], world.content()) == ("hidden", content)
