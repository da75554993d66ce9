"""The chat app's side of chatpurge. Only these names are public; the modules under them are not.

The names are imported on first use, so that a command such as `chatpurge --help` does not wait for boto3.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from chatpurge import aio
    from chatpurge.core.errors import ChatpurgeError, Conflict, Gone, InvalidInput, NotFound
    from chatpurge.store.account import Account
    from chatpurge.store.chat import Chat
    from chatpurge.store.connecting import Deployment, connect
    from chatpurge.store.files import File
    from chatpurge.store.folder import Folder
    from chatpurge.store.messages import Message
    from chatpurge.store.model_calls.recorder import NotRecorded
    from chatpurge.store.tracked_client import tracked

__all__ = [
    "Account",
    "Chat",
    "ChatpurgeError",
    "Conflict",
    "Deployment",
    "File",
    "Folder",
    "Gone",
    "InvalidInput",
    "Message",
    "NotFound",
    "NotRecorded",
    "aio",
    "connect",
    "tracked",
]

_MODULES = {
    "core.errors": ("ChatpurgeError", "Conflict", "Gone", "InvalidInput", "NotFound"),
    "store.account": ("Account",),
    "store.chat": ("Chat",),
    "store.connecting": ("Deployment", "connect"),
    "store.files": ("File",),
    "store.folder": ("Folder",),
    "store.messages": ("Message",),
    "store.model_calls.recorder": ("NotRecorded",),
    "store.tracked_client": ("tracked",),
}

# Type checkers must not see this, or they would accept any name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "aio":
            return import_module(f"{__name__}.aio")
        for module, names in _MODULES.items():
            if name in names:
                return globals().setdefault(name, getattr(import_module(f"{__name__}.{module}"), name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
