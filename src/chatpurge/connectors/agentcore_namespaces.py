"""Where an AgentCore memory's strategies put an actor's long-term records."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from chatpurge.connectors.breaker import Fault

_VARIABLE = re.compile(r"(\{\w+\})")
# Marks the actor's place in a template. No namespace has this character, and `re.escape` leaves it alone.
_ANY_ACTOR = "@"


@dataclass(frozen=True)
class Namespace:
    template: str
    strategy: str
    other_strategies: frozenset[str]

    @property
    def is_of_a_session(self) -> bool:
        return "{sessionId}" in self.template

    @property
    def is_of_an_actor(self) -> bool:
        return "{actorId}" in self.template

    def _filled(self, actor: str | None, session: str | None) -> list[str | None]:
        """Its parts, with None for a variable that may be anything."""
        known = {"{actorId}": actor, "{sessionId}": session, "{memoryStrategyId}": self.strategy}
        return [known.get(one) if _VARIABLE.fullmatch(one) else one for one in _VARIABLE.split(self.template)]

    def _start(self, actor: str | None, session: str | None) -> str:
        """All that stands before the first variable that may be anything."""
        parts = [*self._filled(actor, session), None]
        return "".join(filter(None, parts[: parts.index(None)]))

    def search(self, actor: str | None, session: str | None) -> dict[str, str]:
        """The arguments of `ListMemoryRecords`. They may find more than `holds` accepts."""
        start = self._start(actor, session)
        if None not in self._filled(actor, session):
            return {"namespace": start}
        if "/" not in start:
            raise Fault("AgentCore:UnclearNamespace")
        return {"namespacePath": start[: start.rindex("/") + 1]}

    def path_of_actors(self, actor_prefix: str) -> str | None:
        """The path above the records of all actors with this prefix. None if no path covers them."""
        start = self._start(_ANY_ACTOR, None).partition(_ANY_ACTOR)
        known = start[0] + (actor_prefix if start[1] else "")
        return known[: known.rindex("/") + 1] if "/" in known else None

    def actor_of(self, record: Mapping[str, Any]) -> str | None:
        if record.get("memoryStrategyId") in self.other_strategies:
            return None
        pattern = self._pattern(_ANY_ACTOR, None).replace(_ANY_ACTOR, "(.+)")
        return next(
            (found[1] for name in record["namespaces"] if (found := re.fullmatch(pattern, name))), None
        )

    def holds(self, record: Mapping[str, Any], actor: str | None, session: str | None) -> bool:
        # An actor's id may have slashes, so another strategy's namespace for another actor can look alike.
        if record.get("memoryStrategyId") in self.other_strategies:
            return False
        return any(re.fullmatch(self._pattern(actor, session), name) for name in record["namespaces"])

    def _pattern(self, actor: str | None, session: str | None) -> str:
        return "".join("[^/]+" if one is None else re.escape(one) for one in self._filled(actor, session))


def of_owners(strategies: Sequence[Mapping[str, Any]]) -> list[Namespace]:
    """A namespace that names neither an actor nor a session is shared among accounts, and is left out."""
    ids = frozenset(one["strategyId"] for one in strategies)
    found = [
        Namespace(template, one["strategyId"], ids - {one["strategyId"]})
        for one in strategies
        for template in dict.fromkeys(_templates(one))
        if "{actorId}" in template or "{sessionId}" in template
    ]
    # Of `{actorId}-{sessionId}`, nobody can tell where the actor ends.
    unclear = [
        one for one in found if any(len(_VARIABLE.findall(step)) > 1 for step in one.template.split("/"))
    ]
    if any(one.is_of_an_actor for one in unclear):
        raise Fault("AgentCore:UnclearNamespace")
    # A purge's state counts on the same order in each try.
    return sorted(set(found) - set(unclear), key=lambda one: (one.strategy, one.template))


def _templates(settings: Mapping[str, Any]) -> Iterator[str]:
    """Also those deep in a strategy's configuration, such as for its reflections."""
    yield from settings.get("namespaceTemplates") or settings.get("namespaces") or ()
    for value in settings.values():
        if isinstance(value, Mapping):
            yield from _templates(value)
