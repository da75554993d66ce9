"""The rows of the library. A name is the class and its method, and after a comma what the row is about."""

import asyncio
from datetime import timedelta
from importlib import import_module

import chatpurge
from chatpurge.core.config import parameter_name

_THREAD = {"configurable": {"thread_id": "thread", "checkpoint_ns": ""}}


def _connect(scene):
    config = scene.world.config
    scene.world.admin.client("ssm").put_parameter(
        Name=parameter_name(config.name), Value=config.model_dump_json(), Type="String", Overwrite=True
    )
    chatpurge.connect(session=scene.world.session)


def _admin_link(scene):
    with scene.world.gateway():
        scene.account.admin_link(actor="ann")


def _delete_user(scene):
    with scene.world.gateway():
        scene.account.delete_user("ann", actor="ann", with_files=True)


def _wrap(scene):
    client = import_module("openai").OpenAI(api_key="test", base_url="http://127.0.0.1:9")
    chatpurge.tracked(client, scene.chat, connection="openai")


def _checkpoint(number):
    return import_module("langgraph.checkpoint.base").empty_checkpoint() | {"id": f"{number:04d}"}


def _checkpointer(scene):
    """Its thread has ten checkpoints at the usual size."""
    saver = import_module("chatpurge.frameworks.langgraph").Checkpointer(scene.account, "ann")
    for number in range(10 * scene.size):
        saver.put(_THREAD, _checkpoint(number), {}, {})
    return scene.given(saver)


def _put_writes(scene):
    saver = _checkpointer(scene)
    saver.put_writes(scene.given(saver.get_tuple(_THREAD).config), [("answer", 1)], "task")


def _session(scene):
    sessions = import_module("chatpurge.frameworks.openai_agents")
    return scene.given(sessions.Session(scene.account, "long", user="talker"))


def _strands_agent(scene):
    """Its session has two turns at the usual size."""
    agent = import_module("tests.frameworks.scripted.strands").agent(scene.world.account("tenant13"))
    for _ in range(2 * scene.size):
        agent("Hello")
    return scene.given(agent)


def _redact(scene):
    agent = _strands_agent(scene)
    agent._session_manager.redact_latest_message(agent.messages[-1] | {"content": [{"text": "-"}]}, agent)


ROWS = {
    "connect": _connect,
    "tracked": _wrap,
    "Deployment.account": lambda s: s.deployment.account("acme"),
    "Deployment.create_account": lambda s: s.deployment.create_account("new"),
    "Account.id": lambda s: s.account.id,
    "Account.retention_days": lambda s: s.account.retention_days,
    "Account.counted_from": lambda s: s.account.counted_from,
    "Account.set_retention": lambda s: s.account.set_retention(14, actor="ann"),
    "Account.admin_link": _admin_link,
    "Account.create_folder": lambda s: s.account.create_folder("New"),
    "Account.create_chat": lambda s: s.account.create_chat("ann"),
    "Account.create_chat, in a folder": lambda s: s.account.create_chat("ann", folder_id="f0"),
    "Account.create_chat, a temporary one": lambda s: s.account.create_chat("ann", expires_in=timedelta(1)),
    "Account.chat": lambda s: s.account.chat("ann0"),
    "Account.open_chat": lambda s: s.account.open_chat("ann0", user="ann"),
    "Account.chats, 20 of the account": lambda s: s.account.chats(limit=20),
    "Account.chats, of a user": lambda s: s.account.chats(user="ann"),
    "Account.chats, of a user by activity": lambda s: s.account.chats(user="ann", order="activity"),
    "Account.chats, of a folder": lambda s: s.account.chats(folder_id="f2"),
    "Account.folder": lambda s: s.account.folder("f0"),
    "Account.folders, all of the account": lambda s: s.account.folders(),
    "Account.record_network_access": lambda s: s.account.record_network_access("ann0", host="example.com"),
    "Account.delete_user": _delete_user,
    "Account.track": lambda s: s.account.track(connection="openai", remote_id="new", chat_id="ann0"),
    "Chat.active_at": lambda s: s.chat.active_at,
    "Chat.rename": lambda s: s.chat.rename("New"),
    "Chat.set_metadata": lambda s: s.chat.set_metadata({"pinned": True}),
    "Chat.append": lambda s: s.long_chat.append("user", "Hello"),
    "Chat.messages, all of the long chat": lambda s: s.long_chat.messages(),
    "Chat.messages, the last 10": lambda s: s.long_chat.messages(10),
    "Chat.edit_message": lambda s: s.long_chat.edit_message("m5", "New"),
    "Chat.delete_message": lambda s: s.long_chat.delete_message("m5"),
    "Chat.truncate, most of the long chat": lambda s: s.long_chat.truncate("m5"),
    "Chat.attach": lambda s: s.chat.attach("a.csv", b"1"),
    "Chat.upload": lambda s: s.chat.upload("a.csv", max_bytes=10),
    "Chat.write_scratch": lambda s: s.chat.write_scratch("a.csv", b"1"),
    "Chat.scratch_access": lambda s: s.chat.scratch_access(),
    "Chat.sandbox_files": lambda s: s.chat.sandbox_files(),
    "Chat.files": lambda s: s.chat.files(),
    "Chat.files, in the folder with many": lambda s: s.given(s.account.chat("c1")).files(),
    "Chat.export, all of the long chat": lambda s: s.long_chat.export(),
    "Chat.delete": lambda s: s.long_chat.delete(),
    "Folder.rename": lambda s: s.folder.rename("New"),
    "Folder.attach": lambda s: s.folder.attach("a.csv", b"1"),
    "Folder.files, all of the folder": lambda s: s.folder.files(),
    "Folder.delete": lambda s: s.folder.delete(),
    "File.read": lambda s: s.file.read(),
    "File.download_url": lambda s: s.file.download_url(),
    "File.copy_to": lambda s: s.file.copy_to("f0"),
    "File.delete": lambda s: s.file.delete(),
    "SandboxFile.read": lambda s: s.sandbox_file.read(),
    "SandboxFile.copy_to": lambda s: s.sandbox_file.copy_to("f0"),
    "Checkpointer.put": lambda s: _checkpointer(s).put(_THREAD, _checkpoint(9999), {}, {}),
    "Checkpointer.put_writes": _put_writes,
    "Checkpointer.get_tuple": lambda s: _checkpointer(s).get_tuple(_THREAD),
    "Checkpointer.list, all of the thread": lambda s: list(_checkpointer(s).list(_THREAD)),
    "Checkpointer.delete_thread": lambda s: _checkpointer(s).delete_thread("thread"),
    "Checkpointer.copy_thread, all of the thread": lambda s: _checkpointer(s).copy_thread("thread", "copy"),
    "Checkpointer.prune, all of the thread": lambda s: _checkpointer(s).prune(["thread"]),
    "Session.get_items, the last 10": lambda s: asyncio.run(_session(s).get_items(10)),
    "Session.add_items": lambda s: asyncio.run(_session(s).add_items([{"role": "user", "content": "Hi"}])),
    "Session.pop_item": lambda s: asyncio.run(_session(s).pop_item()),
    "Session.clear_session, all of the long chat": lambda s: asyncio.run(_session(s).clear_session()),
    "SessionManager.register_hooks, which store a turn": lambda s: _strands_agent(s)("Hello"),
    "SessionManager.redact_latest_message": _redact,
    "SessionManager.delete_session": lambda s: asyncio.run(
        _strands_agent(s)._session_manager.delete_session()
    ),
}
