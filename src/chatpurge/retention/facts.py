"""Turns a scope into facts: what remains of it, which stores were asked, and what is not covered.

Receipts, `show` and `exposure --account` are all views of `of`. To put a new line on them:

1. Give its words a code in `core/phrases.py`, and their Japanese.
2. Yield a `Fact` from the contributor that knows of the copy, or add a contributor to a list below.
   A note that names no copy is yielded in `not_covered.py`.

The danger is a confirmed receipt that shrinks. So a contributor reads only history that never changes:
the editions of the terms, discovery's findings, outcomes and waivers. It never reads the present settings.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from chatpurge.core.facts import Fact, merged
from chatpurge.core.model import PurgeRecord
from chatpurge.core.phrases import Phrase, Say
from chatpurge.core.receipt import Discovery, StoreAnswer
from chatpurge.deployment.context import Pipeline
from chatpurge.deployment.terms import Terms
from chatpurge.retention import (
    former_tables,
    found_copies,
    kept_by_providers,
    kept_by_sources,
    kept_by_stores,
    not_covered,
    store_answers,
)
from chatpurge.retention.scope import STORED_FACTS, Scope, stored_facts

# The contributors whose facts follow from the settings. Each is asked once for each edition of the terms.
_BY_THE_TERMS: Sequence[Callable[[Pipeline, Scope, Terms], Iterable[Fact]]] = (
    kept_by_sources.unreachable,
    kept_by_providers.tracked,
    kept_by_stores.declared,
)
# The contributors that are asked once.
_BY_THE_LEDGER: Sequence[Callable[[Pipeline, Scope], Iterable[Fact]]] = (
    kept_by_providers.assumed,
    kept_by_sources.only_observed,
    kept_by_sources.waived,
    lambda _, scope: stored_facts(scope.record),
    former_tables.facts,
)


class Facts(NamedTuple):
    remaining: list[Fact]
    stores: list[StoreAnswer]
    discovery: Discovery
    notes: list[Phrase]


def of(pipeline: Pipeline, scope: Scope) -> Facts:
    """Gather the scope's facts, the stores' answers and the receipt's notes.

    Call `Pipeline.refresh` first.
    """
    remaining, discovery = _remaining(pipeline, scope)
    notes = list(not_covered.notes(pipeline, scope))
    return Facts(remaining, store_answers.of(pipeline, scope), discovery, notes)


def _remaining(pipeline: Pipeline, scope: Scope) -> tuple[list[Fact], Discovery]:
    def under(terms: Terms) -> list[Fact]:
        return merged(fact for contributor in _BY_THE_TERMS for fact in contributor(pipeline, scope, terms))

    known = pipeline.terms.remaining(scope.span, under)
    known += (fact for contributor in _BY_THE_LEDGER for fact in contributor(pipeline, scope))
    found, discovery = found_copies.of(pipeline, scope)
    # The settings and discovery can both name one backup. Discovery's fact is used, unless the fact from the
    # settings ends later.
    ends = {(fact.copy_named, fact.bound): fact.end for fact in found}
    known = [fact for fact in known if fact.end > ends.get((fact.copy_named, fact.bound), -1)]
    return merged([*known, *found]), discovery


def stored_on(
    pipeline: Pipeline, request: PurgeRecord, members: Sequence[PurgeRecord] | None, erased_at: int | None
) -> PurgeRecord:
    """The confirmed request with its facts, which it keeps because it outlives its members' records."""
    scope = Scope.read(pipeline.stores, request, members, erased_at, is_confirmed=True)
    remaining, _ = _remaining(pipeline, scope)
    # The line for a former table's rows goes when the table does, so it is worked out on each reading.
    lasting = [fact for fact in remaining if fact.what.code is not Say.former_table_rows]
    return request.but(remaining=STORED_FACTS.dump_json(lasting, exclude_defaults=True).decode())
