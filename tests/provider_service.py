"""What a model provider stores, and what it does when it is asked to delete that.

This is the tests' one fake of a provider. `ProviderMock` serves it over HTTP. The simulation and the races
call `delete_copy` in place of the product's HTTP client, which is much faster.
"""

import itertools
import threading
from collections.abc import MutableSet
from dataclasses import dataclass

from chatpurge.core.copies import Attempt

_OPENAI = {
    "responses": ("response", "resp_"),
    "chat/completions": ("completion", "chatcmpl-"),
    "conversations": ("conversation", "conv_"),
    "files": ("file", "file-"),
    "vector_stores": ("vector_store", "vs_"),
    "containers": ("container", "cntr_"),
    "batches": ("batch", "batch_"),
    "threads": ("thread", "thread_"),
    "agents/sessions": ("agent_session", "sess_"),
}
# Collection to kind and id prefix.
COLLECTIONS = {
    "openai": _OPENAI,
    "bedrock": {name: _OPENAI[name] for name in ("responses", "chat/completions")},
    "anthropic": {
        "files": ("file", "file_"),
        "messages/batches": ("batch", "msgbatch_"),
        "sessions": ("session", "sesn_"),
        "memory_stores": ("memory_store", "memstore_"),
    },
    "gemini": {
        "files": ("file", "f"),
        "interactions": ("interaction", "int_"),
        "cachedContents": ("cache", "c"),
        "batches": ("batch", "b"),
        "fileSearchStores": ("file_search_store", "s"),
    },
}


@dataclass
class Stored:
    kind: str
    document: dict
    running: bool = False
    conversation: str | None = None


class ProviderService:
    def __init__(self, provider="openai"):
        self.provider = provider
        self.objects = {}
        # The ids in `objects`, as a set that a test can compare and add to.
        self.copies = _Ids(self)
        # The provider accepts such a key, and says of every copy that there is none.
        self.key_is_another_projects = False
        # The ids of the copies that it had while it said so.
        self.missed = set()
        # It is called with the id of each copy that is deleted.
        self.on_delete = lambda remote_id: None
        self.numbers = itertools.count(1)
        self._lock = threading.RLock()

    def stored(self, kind=None):
        """The ids of all that it holds, conversation items included."""
        with self._lock:
            return {name for name, stored in self.objects.items() if kind in (None, stored.kind)}

    def add(self, kind, remote_id=None, *, running=False, items=0, conversation=None):
        with self._lock:
            prefix = dict(COLLECTIONS[self.provider].values()).get(kind, "msg_")
            remote_id = remote_id or f"{prefix}{next(self.numbers)}"
            self.objects[remote_id] = Stored(kind, {"id": remote_id, "object": kind}, running, conversation)
            for _ in range(items):
                self.add("item", conversation=remote_id)
            return remote_id

    def finish(self, remote_id):
        self.objects[remote_id].running = False

    def find(self, remote_id):
        """The copy, if the caller's key can see it."""
        if self.key_is_another_projects and remote_id in self.objects:
            self.missed.add(remote_id)
            return None
        return self.objects.get(remote_id)

    def can_delete(self, kind):
        return (self.provider, kind) != ("openai", "batch")

    def remove(self, remote_id):
        """As at OpenAI, a conversation's items stay."""
        del self.objects[remote_id]
        self.on_delete(remote_id)

    def delete_copy(self, remote_id):
        """What the product's `Deleter` reports once it has made its requests for this copy."""
        with self._lock:
            if remote_id in self.objects and not self.can_delete(self.objects[remote_id].kind):
                return Attempt("undeletable")
            if self.find(remote_id) is None:
                return Attempt("not_found")
            self.remove(remote_id)
            return Attempt("deleted")


class _Ids(MutableSet):
    _from_iterable = set

    def __init__(self, service):
        self._service = service

    def __contains__(self, remote_id):
        return remote_id in self._service.objects

    def __iter__(self):
        return iter(self._service.objects)

    def __len__(self):
        return len(self._service.objects)

    def __repr__(self):
        return repr(set(self))

    def add(self, remote_id):
        """The id's prefix gives the copy's kind. With no known prefix it is a response."""
        known = COLLECTIONS[self._service.provider].values()
        kind = next((kind for kind, prefix in known if remote_id.startswith(prefix)), "response")
        if remote_id not in self:
            self._service.add(kind, remote_id)

    def discard(self, remote_id):
        self._service.objects.pop(remote_id, None)
