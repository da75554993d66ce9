"""The chat app's side of chatpurge. Only these names are public; the modules under them are not."""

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
