"""A LangGraph checkpointer whose threads are chats.

A checkpoint is one value of the chat's state, and so is what each task wrote after it. Those writes sort
just above their checkpoint, so one row is enough to load a thread that has no run in progress.
"""

from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, islice
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    get_checkpoint_metadata,
    writes_sort_key,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from chatpurge import aio
from chatpurge.core import validate
from chatpurge.core.errors import Conflict, Gone, InvalidInput, NotFound
from chatpurge.core.model import ANONYMOUS
from chatpurge.core.paging import pages
from chatpurge.frameworks.langgraph_users import (
    as_id,
    checkpointer_of,
    is_run,
    may_follow_a_read,
    named_user,
    parent_config,
    setting,
)
from chatpurge.store import copying
from chatpurge.store.account import Account
from chatpurge.store.state import Entry, State

__all__ = ["Checkpointer"]

_REMEMBERED_THREADS = 1024

# A checkpoint's entry, then those of its tasks.
_Saved = Sequence[Entry]


@dataclass
class _Thread:
    state: State
    # Whether the thread's owner has already used it through this checkpointer.
    admitted: bool = False


class Checkpointer(BaseCheckpointSaver[int]):
    """`thread_id` is the chat. Its user is the `user_id` of the run's config, context or parent, or `user`.

    A new thread with no user is refused with `InvalidInput`, and another user's thread with `Conflict`.
    A thread that is gone reads as empty, as LangGraph requires. A run or a write raises `chatpurge.Gone`.
    """

    def __init__(
        self,
        account: Account | aio.Account,
        user: str | None = None,
        *,
        serde: SerializerProtocol | None = None,
    ) -> None:
        super().__init__(serde=serde)
        self._account = own = aio.blocking(account)
        self._user = validate.optional_identifier("user", user)
        self._threads = lru_cache(_REMEMBERED_THREADS)(
            lambda thread_id: _Thread(State(own._stores, own.id, thread_id, "langgraph"))
        )

    def _thread(self, thread_id: object) -> _Thread:
        return self._threads(validate.identifier("thread_id", as_id(thread_id)))

    def _state(self, thread_id: object) -> State:
        return self._thread(thread_id).state

    def _caller(self, config: RunnableConfig) -> str | None:
        """The user that the call names, or that the run which makes the call has."""
        parent = parent_config()
        for user in (named_user(config), named_user(parent)):
            if user is not None:
                return user
        saver, thread_id = checkpointer_of(parent), setting(parent, "thread_id")
        if isinstance(saver, Checkpointer) and saver._account.id == self._account.id and thread_id:
            return saver._state(thread_id).chat.user
        return None

    def _require_user(self, state: State, config: RunnableConfig) -> None:
        """Refuse another user's thread. A call that names no user is the app's own, and is allowed."""
        thread, owner, user = self._thread(state.chat.id), state.chat.user, self._caller(config)
        if user is None and self._user != ANONYMOUS and not (thread.admitted and may_follow_a_read(config)):
            user = self._user
        if user == owner:
            thread.admitted = True
        elif user is not None and not owner == self._user == ANONYMOUS:
            whose = "was stored with no user, and may be" if owner == ANONYMOUS else "is"
            raise Conflict(f"chat {state.chat.id!r} {whose} another user's")

    def _opened(self, config: RunnableConfig) -> State:
        """The state of the config's thread, which is created if it is new."""
        thread_id = setting(config, "thread_id")
        state = self._state(thread_id)
        try:
            self._require_user(state, config)
        except NotFound:
            user = self._caller(config)
            if user is None and (user := self._user) is None:
                raise InvalidInput(
                    f"thread {thread_id!r} needs a user, or no purge or hold of that user would find it: "
                    "give user_id in the run's `configurable` or `context`, or user= to the Checkpointer"
                ) from None
            self._account.open_chat(str(thread_id), user=user)
            self._require_user(state, config)
        return state

    def _dump(self, value: object) -> bytes:
        kind, data = self.serde.dumps_typed(value)
        return kind.encode() + b"\n" + data

    def _load(self, stored: bytes) -> Any:
        kind, _, data = stored.partition(b"\n")
        return self.serde.loads_typed((kind.decode(), data))

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        state, namespace = self._opened(config), setting(config, "checkpoint_ns") or ""
        saved = {
            "checkpoint": checkpoint,
            "metadata": get_checkpoint_metadata(config, metadata),
            "parent": setting(config, "checkpoint_id"),
        }
        state.put(namespace, [checkpoint["id"]], self._dump(saved), usually_new=True)
        return _config(state, namespace, checkpoint["id"])

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        checkpoint_id = validate.identifier("checkpoint_id", setting(config, "checkpoint_id"))
        new = {
            WRITES_IDX_MAP.get(channel, number): (task_path, channel, value)
            for number, (channel, value) in enumerate(writes)
        }

        def merged(stored: bytes) -> bytes:
            """Add the new writes. Only an error, an interrupt or a resume replaces a stored write."""
            old = dict(self._load(stored))
            changes = {number: write for number, write in new.items() if number < 0 or number not in old}
            return self._dump([*(old | changes).items()]) if changes else stored

        self._opened(config).put(
            setting(config, "checkpoint_ns") or "",
            [checkpoint_id, task_id],
            self._dump([*new.items()]),
            merge=merged,
            usually_new=True,
        )

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        state, checkpoint_id = self._state(setting(config, "thread_id")), setting(config, "checkpoint_id")
        namespace = setting(config, "checkpoint_ns") or ""
        if checkpoint_id:
            entries = state.entries(namespace, [checkpoint_id])
        else:
            # A subgraph mostly has a new namespace for each call, so only the root's is worth remembering.
            entries = state.entries(namespace, first_page=1) if namespace else state.entries_from_newest("")
        try:
            # A run is refused before it calls a model, and not at its first write.
            if is_run(config):
                self._opened(config)
            if not checkpoint_id and (known := state.known_newest(namespace, id_count=1)):
                self._require_user(state, config)
                return self._as_tuple(state, [known[0]], [known[1]])
            if saved := next(_checkpoints(entries), None):
                found = self._read(state, saved)
                self._require_user(state, config)
                return found
            state.open()
            self._require_user(state, config)
        except Gone:
            if is_run(config):
                raise
        return None

    def _read(self, state: State, saved: _Saved) -> CheckpointTuple:
        return self._as_tuple(state, saved, state.values(saved))

    def _as_tuple(self, state: State, saved: _Saved, values: Sequence[bytes]) -> CheckpointTuple:
        own, *of_tasks = map(self._load, values)
        writes = {
            writes_sort_key(path, entry.ids[1], number): (entry.ids[1], channel, value)
            for entry, of_task in zip(saved[1:], of_tasks, strict=True)
            for number, (path, channel, value) in of_task
        }
        namespace = saved[0].name
        return CheckpointTuple(
            config=_config(state, namespace, saved[0].ids[0]),
            checkpoint=own["checkpoint"],
            metadata=own["metadata"],
            parent_config=_config(state, namespace, own["parent"]) if own["parent"] else None,
            pending_writes=[writes[place] for place in sorted(writes)],
        )

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        """List checkpoints, newest first in each namespace. With no `thread_id`, in all allowed threads."""
        found = self._listed(config or {}, setting(before or {}, "checkpoint_id") or None)
        wanted, most = (filter or {}).items(), limit and max(limit, 0)
        return islice((one for one in found if all(one.metadata.get(k) == v for k, v in wanted)), most)

    def _listed(self, config: RunnableConfig, before: str | None) -> Iterator[CheckpointTuple]:
        thread_id, namespace = setting(config, "thread_id"), setting(config, "checkpoint_ns")
        checkpoint_id = setting(config, "checkpoint_id") or None
        user = self._caller(config) or (None if self._user == ANONYMOUS else self._user)

        def is_wanted(saved: _Saved) -> bool:
            own_id = saved[0].ids[0]
            return own_id == (checkpoint_id or own_id) and (before is None or own_id < before)

        for one in self._thread_ids(user) if thread_id is None else [thread_id]:
            state = self._state(one)
            if namespace is None:
                entries = state.entries()
            elif checkpoint_id:
                entries = state.entries(namespace, [checkpoint_id])
            else:
                entries = state.entries(namespace, before=before, first_page=8)
            with suppress(Gone):
                self._require_user(state, config)
                for saved, values in state.values_in_turn(filter(is_wanted, _checkpoints(entries))):
                    yield self._as_tuple(state, saved, values)

    def _thread_ids(self, user: str | None) -> Iterator[str]:
        for page in pages(lambda cursor: self._account.chats(user, limit=100, cursor=cursor)):
            yield from (chat.id for chat in page)

    def delete_thread(self, thread_id: str) -> None:
        """Delete the chat. Its id cannot be used again."""
        with suppress(Gone):
            self._account.chat(validate.identifier("thread_id", as_id(thread_id))).delete()

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """Copy a thread. The target expires no later than the source. A new one gets its user and folder."""
        source, stores = self._state(source_thread_id), self._account._stores
        target_id = validate.identifier("thread_id", as_id(target_thread_id))
        policy = copying.prepare(stores, source.open(), target_id)
        target = State(stores, self._account.id, target_id, "langgraph")
        target.is_activity = policy.counted_from == "creation"
        saved = source.values_in_turn([entry] for entry in source.entries())
        target.put_all((entry, value) for [entry], [value] in saved)

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """Delete checkpoints but keep the chats. Erasure follows the cooldown, unless a hold stops it."""
        validate.choice("strategy", strategy, ("keep_latest", "delete"))
        if isinstance(thread_ids, str):
            raise InvalidInput("thread_ids must be a list of ids, not one string")
        for state in [self._state(thread_id) for thread_id in thread_ids]:
            with suppress(Gone):
                namespaces = {
                    name: [*own] for name, own in groupby(state.entries(), lambda entry: entry.name)
                }
                newest = {
                    name: saved[0].ids[0]
                    for name, entries in namespaces.items()
                    for saved in islice(_checkpoints(entries), 1)
                }
                for entries in namespaces.values():
                    doomed = entries if strategy == "delete" else self._superseded(state, entries, newest)
                    # The oldest first, so that a prune that is cut short does not wind the thread back.
                    state.delete(doomed[::-1])

    def _superseded(
        self, state: State, entries: Sequence[Entry], newest: Mapping[str, str]
    ) -> Sequence[Entry]:
        """The entries before a namespace's last checkpoint, except ancestors that a `DeltaChannel` needs.

        `newest` has the id of the last checkpoint of each namespace.
        """
        by_id = {saved[0].ids[0]: saved for saved in _checkpoints(entries)}
        if not by_id:
            return ()
        kept = {last := next(iter(by_id))}
        one = self._read(state, by_id[last])
        # A subgraph's namespace that has a task's id (`node:id`) serves that one call. Once the graph that
        # made the call has moved on, nothing can resume it, and it holds only a copy of the old state.
        parents = one.metadata.get("parents") or {}
        if ":" in entries[0].name and any(newest.get(name, "") > at for name, at in parents.items()):
            return entries
        # A channel that was never written has no version, and needs no ancestor.
        missing = {*one.metadata.get("counters_since_delta_snapshot", ())} & {
            *one.checkpoint["channel_versions"]
        }
        while missing := missing - set(one.checkpoint["channel_values"]):
            if (parent := setting(one.parent_config or {}, "checkpoint_id")) is None or parent not in by_id:
                break
            kept.add(parent)
            one = self._read(state, by_id[parent])
        return [entry for entry in entries if entry.ids[0] < last and entry.ids[0] not in kept]

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return await aio.in_thread(self.put, config, checkpoint, metadata, new_versions)

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        await aio.in_thread(self.put_writes, config, writes, task_id, task_path)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await aio.in_thread(self.get_tuple, config)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        found = self.list(config, filter=filter, before=before, limit=limit)
        while one := await aio.in_thread(lambda: next(found, None)):
            yield one

    async def adelete_thread(self, thread_id: str) -> None:
        await aio.in_thread(self.delete_thread, thread_id)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await aio.in_thread(self.copy_thread, source_thread_id, target_thread_id)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await aio.in_thread(self.prune, thread_ids, strategy=strategy)


def _config(state: State, namespace: str, checkpoint_id: str) -> RunnableConfig:
    place = {"thread_id": state.chat.id, "checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}
    return {"configurable": place}


def _checkpoints(entries: Iterable[Entry]) -> Iterator[_Saved]:
    """Group each checkpoint with its tasks' writes. Writes whose checkpoint is not stored yet are skipped."""
    tasks: list[Entry] = []
    for entry in entries:
        if len(entry.ids) > 1:
            tasks.append(entry)
        else:
            yield [entry, *(one for one in tasks if (one.name, one.ids[0]) == (entry.name, entry.ids[0]))]
            tasks = []
