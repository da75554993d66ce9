"""AgentCore Memory, so slow that a chat takes several tries. Each says "more to do", and names no error."""

import re

from botocore.exceptions import ClientError

from tests.agentcore_mock import MEMORY, AgentCoreService
from tests.simulation.harness import Change
from tests.simulation.model import Thing
from tests.simulation.product import clock
from tests.simulation.steps.feature import ACCOUNTS, USERS, Feature, step
from tests.simulation.violation import require

_NAME = "sessions"
_DELETE_SECONDS = 3


class MemorySessions(Feature):
    EXPECTED = ("destroyed: event", "tries that had more to do")

    def start(self):
        self._memory, self._is_down = AgentCoreService(), False
        # The model knows only events, so the memory has no strategy that would make long-term records.
        self._memory.namespaces = {}
        # The chat of each event that another user added to it.
        self._of_guests = {}
        self._operations = self._memory.operations()
        self.model.functions.add(_NAME)
        own = {"get_memory": self._get_memory, "list_actors": self._list_actors, "delete_event": self._delete}
        client = self.sim.service(**self._operations | own)
        self.product.clients.update({"bedrock-agentcore": client, "bedrock-agentcore-control": client})
        connection = {"provider": "agentcore_memory", "memory": MEMORY, "region": "us-east-1"}
        self.product.deploy(connections=self.product.settings["connections"] | {_NAME: connection})
        for _ in range(3):
            self.talk()

    def stored(self):
        return {("event", event) for event in self._memory.events if event not in self._of_guests}

    def _get_memory(self, **given):
        if self._is_down:
            raise ClientError({"Error": {"Code": "ServiceException"}}, "GetMemory")
        return self._operations["get_memory"](**given)

    def _list_actors(self, **given):
        """One on each page, so that a purge has to resume in the middle of the list."""
        return self._operations["list_actors"](**given | {"maxResults": 1})

    def _delete(self, **given):
        self.world.advance(seconds=_DELETE_SECONDS)
        answer = self._operations["delete_event"](**given)
        if given["eventId"] in self._of_guests:
            self._guests_event_went(self._of_guests[given["eventId"]])
        elif given["eventId"] not in self._memory.events:
            self.sim.observe([Change("event", given["eventId"], True, None)])
        return answer

    def observe(self, call, changes):
        for change in changes:
            row = change.after if change.store == "ledger" and change.after else {}
            if row.get("connection") == _NAME and row.get("resume") and not row.get("error"):
                self.counts["tries that had more to do"] += 1
        return changes

    @step(4)
    def talk(self):
        """An agent may go on for a while after its chat was deleted."""
        began = clock.now() - self.world.config.upload_seconds * clock.SECOND
        chats = [
            chat
            for chat in self.model.of_kind("chat")
            if (chat.is_stored or chat.recorded) and (chat.may_go_from or clock.now()) > began
            if not chat.place and chat.user and chat.account in ACCOUNTS and re.fullmatch(r"[\w-]+", chat.id)
        ]
        if not chats or _NAME in self.model.out_of_reach:
            return
        chat = self.rng.choice([chat for chat in chats if chat.is_gone] or chats)
        for _ in range(self.rng.choice([1, 7, 12])):
            event = self._memory.add_event(f"{chat.account}/{chat.user}", chat.id)
            copy = Thing("copy", chat.account, event, chat, clock.now(), chat.user, chat, _NAME)
            late = self.sim.guarantees.is_late(self.model.add(copy))
            self.sim.own(copy, ("event", event), late=late)

    @step(2)
    def talk_as_a_guest(self):
        """In another user's chat. No purge is sure to reach it, and none may while that chat needs it."""
        chats = [chat for chat in self.model.of_kind("chat") if chat.is_stored and chat.may_go_from is None]
        chats = [chat for chat in chats if not chat.place and chat.user in USERS and chat.id.isalnum()]
        if chats and _NAME not in self.model.out_of_reach:
            chat = self.rng.choice(chats)
            [guest] = set(USERS) - {chat.user}
            self._of_guests[self._memory.add_event(f"{chat.account}/{guest}", chat.id)] = chat
            if self.rng.random() < 0.5:
                self.sim.purge(chat.account, user=guest)

    def _guests_event_went(self, chat):
        now, cooldown = clock.now(), self.world.config.cooldown_seconds * clock.SECOND
        is_due = chat.may_go_from is not None and chat.may_go_from + cooldown <= now
        require(is_due, f"nothing early, nothing else: a guest's event in {chat} was deleted")
        self.counts["events of guests deleted"] += 1

    @step(2)
    def sessions_change(self):
        if self.is_broken:
            self.recover()
        elif self.rng.random() < 1 / 3:
            self._is_down = True
        else:
            self._memory.ignores_deletes = True

    @property
    def is_broken(self):
        return self._is_down or self._memory.ignores_deletes

    def recover(self):
        self._is_down = self._memory.ignores_deletes = False
