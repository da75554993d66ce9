"""The stores that an operator should look at, although no purge is late."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime
from typing import Literal, Protocol, runtime_checkable

from pydantic import BaseModel, Field

from chatpurge.connectors.observed import Observed
from chatpurge.connectors.protocol import SHARED, SubjectKind
from chatpurge.core import clock
from chatpurge.core.copies import Attempt
from chatpurge.core.kinds import is_told
from chatpurge.core.model import BUILTIN, Copy
from chatpurge.deployment import lookup_proofs
from chatpurge.deployment.context import Pipeline
from chatpurge.ledger import findings, missing_copies, store_proofs
from chatpurge.retention import former_tables

Problem = Literal["unproven", "copies_not_found", "former_table"]

_ADVICE: dict[Problem, str] = {
    "unproven": (
        "Nothing has ever been found there, so its settings may not match what the app writes. "
        "Check them, and after a correction purge again."
    ),
    "copies_not_found": (
        "The provider does not know copies that it should still have, so the key may be another project's. "
        "Correct it, then run `chatpurge retry`."
    ),
    "former_table": (
        "No purge reaches this former chats table, so receipts list it with no end date. Empty or delete it."
    ),
}


class StoreProblem(BaseModel):
    name: str = Field(description="The name of the source or the connection in the settings.")
    part: str | None = Field(
        description="Which table or bucket of a source, or which lookup of a connection."
    )
    problem: Problem
    since: datetime
    alarms: bool
    advice: str


@runtime_checkable
class _SeesIds(Protocol):
    """A connector that can show that a lookup works, although that lookup has found nothing itself.

    An index may hold no document that is a user's alone, so the lookup by user never finds anything. A chat's
    document that names the chat's user in `user_field` shows all the same that the setting is right.
    """

    # The kinds of subject whose ids this process has seen in the store, where the settings say they are.
    matching_kinds: set[SubjectKind]


def note_answers(pipeline: Pipeline, answers: Iterable[tuple[Copy, Attempt | None]]) -> None:
    """Record, from one batch's answers, which connections found data and which found none."""
    found: dict[str, set[str]] = defaultdict(set)
    empty: dict[str, set[str]] = defaultdict(set)
    for copy, attempt in answers:
        kind = copy.kind if is_told(copy.provider) else "copy"
        # What a store keeps for another owner was found too.
        is_found = attempt is not None and (attempt.outcome == "deleted" or attempt.error == SHARED)
        found[copy.connection].update([kind] * is_found)
        if attempt is not None and attempt.outcome == "not_found":
            empty[copy.connection].add(kind)
    for connection, kinds in found.items():
        note_found(pipeline, connection, kinds)
        _note(pipeline, connection, empty[connection], found=False)


def note_found(pipeline: Pipeline, connection: str, kinds: Collection[str] = ("chat",)) -> None:
    """Record that the connection has found these kinds of subject, and any in its `matching_kinds`."""
    connector = pipeline.connectors.get(connection)
    if isinstance(connector, Observed):
        connector = connector.store
    seen = connector.matching_kinds.copy() if isinstance(connector, _SeesIds) else ()
    _note(pipeline, connection, {*kinds, *seen}, found=True)


def _note(pipeline: Pipeline, connection: str, kinds: Collection[str], *, found: bool) -> None:
    if (terms := pipeline.terms.present.connections.get(connection)) and terms.lookup:
        for kind in sorted(kinds):
            pipeline.proofs.note(lookup_proofs.key(terms.lookup, kind), found=found)


def problems(pipeline: Pipeline) -> list[StoreProblem]:
    return [
        StoreProblem(
            name=name,
            part=part,
            problem=problem,
            since=clock.to_datetime(since),
            # An operator made the restore, and may need the former table for a while.
            alarms=problem != "former_table",
            advice=_ADVICE[problem],
        )
        for name, part, problem, since in _problems(pipeline)
    ]


def _unproven(
    proofs: Mapping[str, store_proofs.Proof], provider: str, lookup: str
) -> list[tuple[str | None, int]]:
    """The connection's lookups that have only ever found nothing, each with its first empty answer's time.

    None stands for the whole connection. A lookup that no purge has used is left out.
    """
    empty = {
        kind: proof.empty_at
        for kind in lookup_proofs.KINDS
        if (proof := proofs.get(lookup_proofs.key(lookup, kind))) and proof.empty_at is not None
        if kind != "copy"
        and lookup_proofs.found_at(proofs, lookup, lookup_proofs.proving(provider, kind)) is None
    }
    if empty and lookup_proofs.found_at(proofs, lookup) is None:
        return [(None, min(empty.values()))]
    return [(lookup_proofs.part(kind), since) for kind, since in empty.items()]


def _problems(pipeline: Pipeline) -> Iterator[tuple[str, str | None, Problem, int]]:
    present = pipeline.terms.present
    sources = {name: one for name, one in present.sources.items() if one.enforced and one.lookups}
    proofs = store_proofs.read(pipeline.stores) if sources or present.connections else {}
    for name, connection in present.connections.items():
        if connection.enforced and connection.lookup:
            provider = pipeline.settings.connections[name].provider
            for part, since in _unproven(proofs, provider, connection.lookup):
                yield name, part, "unproven", since
    for name, source in sources.items():
        for part, lookup in source.lookups.items():
            if (proof := proofs.get(lookup)) and proof.found_at is None and proof.empty_at is not None:
                yield name, part, "unproven", proof.empty_at
    if pipeline.settings.connections:
        for name, since in missing_copies.suspect_connections(pipeline.stores).items():
            if name in pipeline.settings.connections:
                yield name, None, "copies_not_found", since
    for table in former_tables.known(pipeline):
        if table.gone_at is None:
            yield BUILTIN, findings.table(table.name), "former_table", table.left_at
