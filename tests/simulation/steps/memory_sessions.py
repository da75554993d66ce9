"""AgentCore Memory, so slow that a chat takes several tries. Each says "more to do", and names no error."""

import re
from itertools import count

from botocore.exceptions import ClientError

from tests.simulation.harness import Change
from tests.simulation.model import Thing
from tests.simulation.product import clock
from tests.simulation.steps.feature import ACCOUNTS, Feature, step

_NAME = "sessions"
_DELETE_SECONDS = 3


class MemorySessions(Feature):
    EXPECTED = ("destroyed: event", "tries that had more to do")

    def start(self):
        self._events, self._numbers, self._trouble = set(), count(), None
        self.model.functions.add(_NAME)
        self.product.clients["bedrock-agentcore-control"] = self.sim.service(get_memory=self._get_memory)
        self.product.clients["bedrock-agentcore"] = self.sim.service(
            list_actors=self._list_actors,
            list_sessions=self._list_sessions,
            list_events=self._list_events,
            delete_event=self._delete_event,
        )
        connection = {"provider": "agentcore_memory", "memory": "chats-0123456789", "region": "us-east-1"}
        self.product.deploy(connections=self.product.settings["connections"] | {_NAME: connection})
        for _ in range(3):
            self.talk()

    def stored(self):
        return {("event", event) for event in self._events}

    def _get_memory(self, **_):
        if self._trouble == "down":
            raise ClientError({"Error": {"Code": "ServiceException"}}, "GetMemory")
        return {"memory": {"strategies": []}}

    def _list_actors(self, nextToken="", **_):
        first, *others = sorted({actor for actor, _, _ in self._events if actor > nextToken}) or [None]
        return {
            "actorSummaries": [{"actorId": first}] if first else [],
            "nextToken": first if others else None,
        }

    def _list_sessions(self, actorId, **_):
        sessions = sorted({session for actor, session, _ in self._events if actor == actorId})
        return {"sessionSummaries": [{"sessionId": one} for one in sessions]}

    def _list_events(self, actorId, sessionId, **_):
        return {"events": [{"eventId": e[2]} for e in sorted(self._events) if e[:2] == (actorId, sessionId)]}

    def _delete_event(self, actorId, sessionId, eventId, **_):
        self.world.advance(seconds=_DELETE_SECONDS)
        event = (actorId, sessionId, eventId)
        if self._trouble != "deaf" and event in self._events:
            self._events.remove(event)
            self.sim.observe([Change("event", event, True, None)])
        return {}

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
            event = (f"{chat.account}/{chat.user}", chat.id, f"event{next(self._numbers)}")
            copy = Thing("copy", chat.account, event[2], chat, clock.now(), chat.user, chat, _NAME)
            self._events.add(event)
            late = self.sim.guarantees.is_late(self.model.add(copy))
            self.sim.own(copy, ("event", event), late=late)

    @step(2)
    def sessions_change(self):
        self._trouble = None if self._trouble else self.rng.choice(["down", "deaf", "deaf"])

    @property
    def is_broken(self):
        return self._trouble is not None

    def recover(self):
        self._trouble = None
