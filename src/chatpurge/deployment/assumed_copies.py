"""What remains at the models that a source is assumed to call.

Nothing records when a chat last reached such a model. So the days count from the latest time that it can
have: the chat's erasure, or the deploy that took the model out of the settings. Every model that the settings
named during the chat's life counts, under the catalogue of that time, so no later deploy changes a receipt.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from chatpurge.core.facts import Fact
from chatpurge.core.model import PurgeRecord
from chatpurge.core.phrases import Phrase
from chatpurge.deployment.terms import Span, TermsHistory
from chatpurge.sources.protocol import SourceTerms


class Assumed(NamedTuple):
    facts: list[Fact]
    notes: list[Phrase]


def of(history: TermsHistory, records: Sequence[PurgeRecord], erased_at: int | None) -> Assumed:
    """What these subjects of one account leave at assumed models. `erased_at` is None while unknown."""
    if not records:
        return Assumed([], [])
    facts, notes, span = list[Fact](), dict[str, Phrase](), Span.of(*records)
    for source, until in _sources(history, records, span):
        last_call = None if erased_at is None else min(erased_at, until or erased_at)
        left = [
            one.counted_from(last_call) for one in source.assumed if one.counted_from(until).end > span.start
        ]
        facts += left
        if left or until is None or until > span.start:
            notes |= {str(one): one for one in source.assumptions}
    return Assumed(facts, list(notes.values()))


def longest_days(history: TermsHistory, record: PurgeRecord) -> int:
    sources = _sources(history, [record], Span.of(record))
    return max((math.ceil(fact.days or 0) for source, _ in sources for fact in source.assumed), default=0)


def _sources(
    history: TermsHistory, records: Sequence[PurgeRecord], purging: Span
) -> Iterator[tuple[SourceTerms, int | None]]:
    """Yield each version of the settings of the subjects' sources, with when it was replaced.

    It goes back to the creation of each source's oldest subject.
    """
    began: dict[str, int] = {}
    for terms in history.during(purging):
        for record in records:
            # Sources are matched by their store, since one may have had another name.
            for source in terms.sources_of(record).values():
                began[source.store] = min(began.get(source.store, purging.start), _start(record, source))
    for store, since in began.items():
        for terms, until in history.with_ends(Span(since, purging.end)):
            yield from (
                (one, until) for one in terms.holding(records[0].account).values() if one.store == store
            )


def _start(record: PurgeRecord, source: SourceTerms) -> int:
    """When the subject was created, or 0 if its date cannot be trusted.

    A chat may be older than its date if it came back after an erasure, or is dated by its oldest remaining
    data.
    """
    is_dated = record.kind == "chat" and not record.redated and not source.readable_until_erased
    return (record.created_at or 0) if is_dated else 0
