"""`chatpurge.aio` is the same surface, and never calls AWS on the event loop."""

import asyncio
import inspect
import threading
from unittest import mock

import pytest

import chatpurge
from chatpurge import aio
from chatpurge.store import appending
from chatpurge.store.scratch import SandboxFile


@pytest.mark.parametrize(
    "blocking",
    [chatpurge.Deployment, chatpurge.Account, chatpurge.Chat, chatpurge.Folder, chatpurge.File, SandboxFile],
)
def test_every_method_is_there_awaited_with_the_same_arguments(blocking):
    def arguments(method):
        return [(one.name, one.kind, one.default) for one in inspect.signature(method).parameters.values()]

    for name, method in inspect.getmembers(blocking, inspect.isfunction):
        if not name.startswith("_"):
            awaited = getattr(getattr(aio, blocking.__name__), name)
            assert arguments(awaited) == arguments(method)
            assert inspect.iscoroutinefunction(awaited) == (name != "account")


def test_a_chats_life_awaited_calls_aws_only_from_other_threads(world):
    async def story():
        account = aio.Deployment(world.deployment).account("acme")
        folder, chat = await account.create_folder("F"), await account.open_chat("c", user="u1")
        await chat.rename("Title")
        await chat.edit_message((await chat.append("user", "a")).id, "b")
        copy = await (await chat.attach("a", b"1")).copy_to(folder)
        await chat.export(to_folder=folder)
        [listed] = page = await account.chats(user="u1", order="activity")
        assert (listed.title, chat.title, page.cursor, await account.retention_days) == (
            "Title",
            "Title",
            None,
            28,
        )
        assert [one.content for one in await listed.messages()] == ["b"]
        assert (copy.size, await copy.read(), len(await folder.files())) == (1, b"1", 2)
        await chat.delete()
        with pytest.raises(chatpurge.Gone):
            await chat.append("user", "late")

    threads = set()
    with world.hook("*", lambda _: threads.add(threading.current_thread())):
        asyncio.run(story())
    assert threads
    assert threading.current_thread() not in threads


def test_200_chats_at_once_leave_the_loop_free_and_stay_within_the_connection_pool(world):
    chats = [aio.Chat(world.account().create_chat(user="u1")) for _ in range(200)]
    released, one_at_a_time, callers = threading.Event(), threading.Lock(), set()

    append = appending.append

    def stalled(*arguments):
        callers.add(threading.current_thread())
        assert released.wait(60)
        # The stores in memory are not made for threads.
        with one_at_a_time:
            return append(*arguments)

    async def story():
        appends = asyncio.gather(*(chat.append("user", chat.id) for chat in chats))
        while len(callers) < 40 and not appends.done():
            await asyncio.sleep(0.01)
        # The loop runs, and so do its own threads, while every call of ours is stalled.
        await asyncio.to_thread(released.set)
        return await appends

    with mock.patch.object(appending, "append", stalled):
        assert [message.content for message in asyncio.run(story())] == [chat.id for chat in chats]
    assert len(callers) <= world.stores.clients["dynamodb"].meta.config.max_pool_connections
