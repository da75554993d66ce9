"""The chat app's side of chatpurge, awaited. Each call runs the blocking one on a worker thread.

A call that is cancelled may still take effect, as one that times out may.
"""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar, cast, overload

import boto3

from chatpurge.core.model import CountedFrom
from chatpurge.store import connecting as deployment
from chatpurge.store import listing, scratch
from chatpurge.store.account import Account as BlockingAccount
from chatpurge.store.chat import Chat as BlockingChat
from chatpurge.store.chat import Format, look_up_activity
from chatpurge.store.files import File as BlockingFile
from chatpurge.store.folder import Folder as BlockingFolder

__all__ = ["Account", "Chat", "ChatPage", "Deployment", "File", "Folder", "SandboxFile", "connect"]

# Fewer than a client's connections. They are not the event loop's own, which other code needs too.
_WORKERS = ThreadPoolExecutor(48, thread_name_prefix="chatpurge")

_Arguments = ParamSpec("_Arguments")
_Blocking = TypeVar("_Blocking")
_Result = TypeVar("_Result")
_Wrapped = TypeVar("_Wrapped")


async def in_thread(
    call: Callable[_Arguments, _Result], *args: _Arguments.args, **kwargs: _Arguments.kwargs
) -> _Result:
    # With the caller's context, so that tracing and logging follow the call.
    work = partial(contextvars.copy_context().run, partial(call, *args, **kwargs))
    return await asyncio.get_running_loop().run_in_executor(_WORKERS, work)


def _awaited_as(
    wrap: Callable[[_Result], _Wrapped], method: Callable[Concatenate[Any, _Arguments], _Result]
) -> Callable[Concatenate[Any, _Arguments], Coroutine[Any, Any, _Wrapped]]:
    @wraps(method)
    async def call(self: Any, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Wrapped:
        return wrap(await in_thread(method, self._blocking, *args, **kwargs))

    return call


def _awaited(
    method: Callable[Concatenate[Any, _Arguments], _Result],
) -> Callable[Concatenate[Any, _Arguments], Coroutine[Any, Any, _Result]]:
    return _awaited_as(lambda result: result, method)


def _with_activity(method: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """The `active_at` of the method's chats may need a read, which must not block the event loop."""

    @wraps(method)
    def call(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        found: Any = method(*args, **kwargs)
        look_up_activity(found if isinstance(found, list) else [found])
        return cast(_Result, found)

    return call


def _each(wrap: Callable[[_Result], _Wrapped]) -> Callable[[Iterable[_Result]], list[_Wrapped]]:
    return lambda results: [wrap(result) for result in results]


class _Handle(Generic[_Blocking]):
    def __init__(self, blocking: _Blocking) -> None:
        self._blocking = blocking

    def __repr__(self) -> str:
        return f"aio.{self._blocking!r}"

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            """The attributes, which call nothing."""
            return getattr(object.__getattribute__(self, "_blocking"), name)


def _folder(folder: "Folder | str") -> BlockingFolder | str:
    return folder._blocking if isinstance(folder, Folder) else folder


class File(_Handle[BlockingFile]):
    id: str
    name: str
    created_at: datetime
    size: int | None
    content_type: str | None

    read = _awaited(BlockingFile.read)
    download_url = _awaited(BlockingFile.download_url)
    delete = _awaited(BlockingFile.delete)

    async def copy_to(self, folder: "Folder | str") -> "File":
        return File(await in_thread(self._blocking.copy_to, _folder(folder)))


class SandboxFile(_Handle[scratch.SandboxFile]):
    name: str
    size: int

    read = _awaited(scratch.SandboxFile.read)

    async def copy_to(self, folder: "Folder | str") -> File:
        return File(await in_thread(self._blocking.copy_to, _folder(folder)))


class Folder(_Handle[BlockingFolder]):
    id: str
    name: str
    settings: Any
    created_at: datetime

    rename = _awaited(BlockingFolder.rename)
    attach = _awaited_as(File, BlockingFolder.attach)
    files = _awaited_as(_each(File), BlockingFolder.files)
    delete = _awaited(BlockingFolder.delete)


class Chat(_Handle[BlockingChat]):
    id: str
    user: str
    title: str
    metadata: Any
    folder_id: str | None
    created_at: datetime
    active_at: datetime
    expires_at: datetime

    rename = _awaited(BlockingChat.rename)
    set_metadata = _awaited(BlockingChat.set_metadata)
    append = _awaited(BlockingChat.append)
    messages = _awaited(BlockingChat.messages)
    edit_message = _awaited(BlockingChat.edit_message)
    delete_message = _awaited(BlockingChat.delete_message)
    truncate = _awaited(BlockingChat.truncate)
    attach = _awaited_as(File, BlockingChat.attach)
    upload = _awaited(BlockingChat.upload)
    write_scratch = _awaited_as(File, BlockingChat.write_scratch)
    scratch_access = _awaited(BlockingChat.scratch_access)
    sandbox_files = _awaited_as(_each(SandboxFile), BlockingChat.sandbox_files)
    files = _awaited_as(_each(File), BlockingChat.files)
    delete = _awaited(BlockingChat.delete)

    @overload
    async def export(self, format: Format = "markdown", to_folder: None = None) -> str: ...

    @overload
    async def export(self, format: Format = "markdown", *, to_folder: Folder | str) -> File: ...

    async def export(self, format: Format = "markdown", to_folder: Folder | str | None = None) -> str | File:
        if to_folder is None:
            return await in_thread(lambda: self._blocking.export(format))
        return File(await in_thread(lambda: self._blocking.export(format, to_folder=_folder(to_folder))))


class ChatPage(list[Chat]):
    def __init__(self, page: listing.ChatPage) -> None:
        super().__init__(map(Chat, page))
        self.cursor: str | None = page.cursor


class Account(_Handle[BlockingAccount]):
    id: str

    set_retention = _awaited(BlockingAccount.set_retention)
    admin_link = _awaited(BlockingAccount.admin_link)
    create_folder = _awaited_as(Folder, BlockingAccount.create_folder)
    create_chat = _awaited_as(Chat, BlockingAccount.create_chat)
    open_chat = _awaited_as(Chat, _with_activity(BlockingAccount.open_chat))
    chat = _awaited_as(Chat, _with_activity(BlockingAccount.chat))
    chats = _awaited_as(ChatPage, _with_activity(BlockingAccount.chats))
    folder = _awaited_as(Folder, BlockingAccount.folder)
    folders = _awaited_as(_each(Folder), BlockingAccount.folders)
    delete_user = _awaited(BlockingAccount.delete_user)
    record_network_access = _awaited(BlockingAccount.record_network_access)
    track = _awaited(BlockingAccount.track)

    @property
    def retention_days(self) -> Awaitable[int]:
        return in_thread(lambda: self._blocking.retention_days)

    @property
    def counted_from(self) -> Awaitable[CountedFrom]:
        return in_thread(lambda: self._blocking.counted_from)


def blocking(account: Account | BlockingAccount) -> BlockingAccount:
    return account._blocking if isinstance(account, Account) else account


class Deployment(_Handle[deployment.Deployment]):
    name: str

    create_account = _awaited_as(Account, deployment.Deployment.create_account)

    def account(self, account_id: str) -> Account:
        return Account(self._blocking.account(account_id))


async def connect(name: str | None = None, *, session: boto3.Session | None = None) -> Deployment:
    return Deployment(await in_thread(deployment.connect, name, session=session))
