"""What remains at the models that a source is assumed to call.

Nothing says when a chat last reached one, so the days count from the latest that it can have: its erasure,
or the deploy that took the model out of the settings. A chat answers to every model that was named in its
life, under the catalogue of that time. No later edition of the terms counts, so none changes a receipt.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from chatpurge.core import clock
from chatpurge.core.copies import RemainingCopy
from chatpurge.core.model import PurgeRecord, Subject
from chatpurge.deployment.terms import Span, TermsHistory
from chatpurge.sources.protocol import SourceTerms


class Assumed(NamedTuple):
    copies: list[RemainingCopy]
    notes: list[str]


def after_purges(history: TermsHistory, records: Sequence[PurgeRecord], erased_at: int | None) -> Assumed:
    return of(history, records, Span.of(*records), erased_at) if records else Assumed([], [])


def of(history: TermsHistory, subjects: Sequence[Subject], purging: Span, erased_at: int | None) -> Assumed:
    """The subjects are of one account. `erased_at` is None while it is not known."""
    copies, notes = list[RemainingCopy](), dict[str, None]()
    for source, until in _sources(history, subjects, purging):
        last_call = None if erased_at is None else min(erased_at, until or erased_at)
        left = [
            _dated(copy, last_call)
            for copy in source.assumed
            if (end := _end(copy, until)) is None or end > purging.start
        ]
        copies += left
        if left or until is None or until > purging.start:
            notes |= dict.fromkeys(source.assumptions)
    return Assumed(copies, list(notes))


def longest_days(history: TermsHistory, record: PurgeRecord) -> int:
    sources = _sources(history, [record], Span.of(record))
    return max((math.ceil(copy.days or 0) for source, _ in sources for copy in source.assumed), default=0)


def _sources(
    history: TermsHistory, subjects: Sequence[Subject], purging: Span
) -> Iterator[tuple[SourceTerms, int | None]]:
    """Each edition of the subjects' sources since they began, with the instant at which it was replaced."""
    began: dict[str, int] = {}
    for terms in history.during(purging):
        for subject in subjects:
            # By its store, since a source may have had another name.
            for source in terms.sources_of(subject).values():
                began[source.store] = min(began.get(source.store, purging.start), _start(subject, source))
    for store, since in began.items():
        for terms, until in history.with_ends(Span(since, purging.end)):
            yield from (
                (one, until) for one in terms.holding(subjects[0].account).values() if one.store == store
            )


def _start(subject: Subject, source: SourceTerms) -> int:
    """A chat may be older than its date, if it came back or is dated by the oldest data that it still has."""
    came_back = isinstance(subject, PurgeRecord) and subject.redated
    is_dated = subject.kind == "chat" and not came_back and not source.readable_until_erased
    return (subject.created_at or 0) if is_dated else 0


def _end(copy: RemainingCopy, last_call: int | None) -> int | None:
    if last_call is None or not copy.days or copy.bound not in ("exactly", "up_to"):
        return None
    return last_call + int(copy.days * clock.DAY)


def _dated(copy: RemainingCopy, last_call: int | None) -> RemainingCopy:
    return copy.model_copy(update={"lapses_at": clock.optional_datetime(_end(copy, last_call))})
