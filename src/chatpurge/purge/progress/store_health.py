"""The stores that an operator should look at, although no purge is late."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from chatpurge.core import clock
from chatpurge.core.copies import Attempt
from chatpurge.core.model import BUILTIN, Copy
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
    part: str | None = Field(description="Of a source: the table or the bucket that is meant.")
    problem: Problem
    since: datetime
    alarms: bool
    advice: str


def note_answers(pipeline: Pipeline, answers: Iterable[tuple[Copy, Attempt | None]]) -> None:
    """Call it with what the connections of one batch answered."""
    found: dict[str, bool] = {}
    for copy, attempt in answers:
        # What a store keeps for another owner was found too.
        is_found = attempt is not None and (attempt.outcome == "deleted" or attempt.error == "SharedKey")
        if is_found or (attempt is not None and attempt.outcome == "not_found"):
            found[copy.connection] = is_found or found.get(copy.connection, False)
    for connection, is_found in found.items():
        _note(pipeline, connection, found=is_found)


def note_found(pipeline: Pipeline, connection: str) -> None:
    _note(pipeline, connection, found=True)


def _note(pipeline: Pipeline, connection: str, *, found: bool) -> None:
    if (terms := pipeline.terms.present.connections.get(connection)) and terms.lookup:
        pipeline.proofs.note(terms.lookup, found=found)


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


def _problems(pipeline: Pipeline) -> Iterator[tuple[str, str | None, Problem, int]]:
    present = pipeline.terms.present
    parts: list[tuple[str, str | None, str | None]] = [
        *((name, None, one.lookup) for name, one in present.connections.items() if one.enforced),
        *(
            (name, *part)
            for name, one in present.sources.items()
            if one.enforced
            for part in one.lookups.items()
        ),
    ]
    proofs = store_proofs.read(pipeline.stores) if parts else {}
    for name, part, lookup in parts:
        if (proof := proofs.get(lookup or "")) and proof.found_at is None and proof.empty_at is not None:
            yield name, part, "unproven", proof.empty_at
    if pipeline.settings.connections:
        for name, since in missing_copies.suspect_connections(pipeline.stores).items():
            if name in pipeline.settings.connections:
                yield name, None, "copies_not_found", since
    for table in former_tables.known(pipeline):
        if table.gone_at is None:
            yield BUILTIN, findings.table(table.name), "former_table", table.left_at
