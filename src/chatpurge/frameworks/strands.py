"""A Strands session manager whose session is a chat.

The chat's messages hold the whole conversation, even what has left the model's context. An agent is restored
from its snapshot, which is in the chat's state and names the messages that are still in that context.
"""

import builtins
from typing import Any

from strands.hooks import (
    AfterInvocationEvent,
    AfterNodeCallEvent,
    BeforeInvocationEvent,
    BeforeMultiAgentInvocationEvent,
    BeforeNodeCallEvent,
    HookRegistry,
    MessageAddedEvent,
    MessageUpdatedEvent,
    MultiAgentInitializedEvent,
)
from strands.session import SnapshotSessionManager
from strands.storage import Storage
from strands.types.agent import LocalAgent
from strands.types.content import Message

from chatpurge import aio
from chatpurge.core import keys
from chatpurge.frameworks.strands_transcript import Transcript, as_blocks
from chatpurge.store.account import Account
from chatpurge.store.state import State

__all__ = ["SessionManager"]


class SessionManager(SnapshotSessionManager):
    """Gets or creates the chat. `options` are those of `SnapshotSessionManager`, such as `save_latest_on`."""

    def __init__(self, account: Account | aio.Account, chat_id: str, *, user: str, **options: Any) -> None:
        account = aio.blocking(account)
        self._chat = account.open_chat(chat_id, user=user)
        self._transcript = Transcript(self._chat)
        storage = _StateStorage(State(account._stores, account.id, chat_id, "strands"), self._transcript)
        # Strands refuses some characters that a chat's id may have.
        super().__init__(keys.encode(chat_id), storage=storage, **options)

    def register_hooks(self, registry: HookRegistry, **kwargs: Any) -> None:
        # These run before the base class saves a snapshot, so that the snapshot can name the new messages.
        registry.add_callback(MessageAddedEvent, self._append)
        registry.add_callback(MessageUpdatedEvent, self._update)
        registry.add_callback(BeforeInvocationEvent, self._append_if_put_back)
        super().register_hooks(registry, **kwargs)
        # The callbacks of an event that ends something run in reverse order.
        registry.add_callback(AfterInvocationEvent, self._catch_up)
        registry.add_callback(MultiAgentInitializedEvent, self._follow_orchestrator)

    async def _append(self, event: MessageAddedEvent[LocalAgent]) -> None:
        agent = event.agent
        await aio.in_thread(self._transcript.add, event.message, [*agent.messages], agent.agent_id)

    async def _append_if_put_back(self, event: BeforeInvocationEvent) -> None:
        if not event.messages:
            await aio.in_thread(
                self._transcript.add_if_put_back, [*event.agent.messages], event.agent.agent_id
            )

    async def _catch_up(self, event: AfterInvocationEvent) -> None:
        await aio.in_thread(self._transcript.catch_up, [*event.agent.messages], event.agent.agent_id)

    async def _update(self, event: MessageUpdatedEvent[LocalAgent]) -> None:
        await aio.in_thread(self._transcript.replace, event.tracking_id, event.message)

    def redact_latest_message(self, redact_message: Message, agent: LocalAgent, **kwargs: Any) -> None:
        if "tracking_id" in redact_message:
            self._transcript.replace(redact_message["tracking_id"], redact_message)
        super().redact_latest_message(redact_message, agent, **kwargs)

    def _follow_orchestrator(self, event: MultiAgentInitializedEvent) -> None:
        turns = _OrchestratorTurns(event.source, self._transcript)
        event.source.add_hook(turns.note_state, BeforeMultiAgentInvocationEvent)
        event.source.add_hook(turns.add_task, BeforeNodeCallEvent)
        event.source.add_hook(turns.add_answers, AfterNodeCallEvent)

    async def delete_session(self) -> None:
        """Delete the chat. Its id cannot be used again."""
        await aio.in_thread(self._chat.delete)
        if self._agent_archive is not None:
            # Strands' context manager may have archived messages outside the chat.
            await self._delete_archive_data()


class _OrchestratorTurns:
    """Adds each task of a graph or a swarm to the chat, and each node's answer. No event carries either."""

    def __init__(self, orchestrator: Any, transcript: Transcript) -> None:
        self._orchestrator, self._transcript = orchestrator, transcript
        self._known_state: object = None

    def note_state(self, _: BeforeMultiAgentInvocationEvent) -> None:
        self._known_state = self._orchestrator.state

    async def add_task(self, _: BeforeNodeCallEvent) -> None:
        # A new task gets a new state. A run that is resumed keeps its state, and its task is stored already.
        if (state := self._orchestrator.state) is not self._known_state:
            self._known_state = state
            task: Message = {"role": "user", "content": as_blocks(state.task)}
            await aio.in_thread(self._transcript.add_once, task, self._orchestrator.id)

    async def add_answers(self, event: AfterNodeCallEvent) -> None:
        if (result := self._orchestrator.state.results.get(event.node_id)) is not None:
            for answer in result.get_agent_results():
                await aio.in_thread(self._transcript.add_once, answer.message, event.node_id)


class _StateStorage(Storage):
    def __init__(self, state: State, transcript: Transcript) -> None:
        self._state, self._transcript = state, transcript

    async def write(self, key: str, data: bytes) -> None:
        await aio.in_thread(lambda: self._state.put(key, (), self._transcript.taken_out_of(data)))

    async def read(self, key: str) -> bytes | None:
        found = await aio.in_thread(lambda: self._state.values([*self._state.entries(key)]))
        return await aio.in_thread(self._transcript.put_back_into, found[0]) if found else None

    async def delete(self, key: str) -> None:
        await aio.in_thread(lambda: self._state.delete([*self._state.entries(key)]))

    async def list(self, query: str = "") -> builtins.list[str]:
        return await aio.in_thread(self._names, query)

    def _names(self, prefix: str) -> builtins.list[str]:
        names = sorted(entry.name for entry in self._state.entries() if entry.name.startswith(prefix))
        self._state.open()
        return names
