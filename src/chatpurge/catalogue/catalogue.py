"""What stays at a model provider after we have deleted all that we can.

The danger is claiming too much. So whatever the catalogue does not list is reported as unknown, never as
"nothing kept". A copy gets an end date only if its bound is `exactly` or `up_to`, and only once the event
that starts its retention, a request or a deletion, has happened.
"""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from chatpurge.catalogue.catalogue_terms import Entry, Overrides, Terms
from chatpurge.catalogue.model_names import bedrock_place, listed_name
from chatpurge.core import clock
from chatpurge.core.facts import UNKNOWN_PLACE, Fact
from chatpurge.core.phrases import Phrase, Say, text

__all__ = ["Catalogue", "Overrides", "TrackedOutcome"]

TrackedOutcome = Literal["deleted", "not_found", "pending", "undeletable", "waived", "seen", "shared"]

# Uploads reach no model, so their terms do not depend on one.
_MODEL_FREE_KINDS = (
    *("file", "vector_store", "container", "conversation"),
    *("thread", "memory_store", "file_search_store"),
)
# The provider keeps adding to these kinds long after the last call, so their retention is counted from their
# deletion.
_SELF_FILLING_KINDS = ("session", "agent_session", "memory_store")
_WHY_STILL_STORED = {
    "not_found": (Say.not_found,),
    "pending": (Say.not_deleted_yet,),
    "undeletable": (Say.undeletable,),
    "waived": (Say.waived,),
    "seen": (Say.only_seen,),
    "shared": (Say.also_owned, Say.goes_with_last_owner),
}


class Catalogue:
    def __init__(self, overrides: Overrides | None = None) -> None:
        self.providers: dict[str, Terms] = (overrides or Overrides()).terms()

    @classmethod
    def of(cls, providers: dict[str, Terms]) -> "Catalogue":
        catalogue = cls()
        catalogue.providers = providers
        return catalogue

    def longest_days(self, providers: Iterable[str]) -> float:
        """The longest finite duration at any of these providers, or 0."""
        known = (self.providers[name] for name in providers if name in self.providers)
        entries = [entry for terms in known for entry in terms.copies.values()]
        bounds = (*entries, *(entry.if_not_found for entry in entries))
        return max((one.days or 0.0 for one in bounds if one), default=0.0)

    def place(self, provider: str, model: str | None, region: str | None) -> Phrase:
        own = self.providers[provider].place
        return text(own) if own else bedrock_place(model, region)

    def remaining(
        self,
        *,
        provider: str,
        region: str | None,
        model: str | None,
        kind: str,
        outcome: TrackedOutcome,
        tracked_at: datetime,
        settled_at: datetime | None,
    ) -> list[Fact]:
        """The copies that one tracked call leaves. `seen` means that no remote id was tracked."""
        terms = self.providers.get(provider)
        if terms is None:
            return [_unknown(provider, UNKNOWN_PLACE, Say.unknown_provider())]

        name = listed_name(provider, model, terms.models)
        place = self.place(provider, model, region)
        entries = [
            entry
            for entry in terms.copies.values()
            if (not entry.kinds or kind in entry.kinds) and (not entry.models or name in entry.models)
        ]
        # A call that only used a container (outcome `seen`) still left its content there, even if the
        # container belongs to another chat or folder.
        is_stored = outcome in _WHY_STILL_STORED and (outcome != "seen" or kind == "container")
        # A waived copy was not deleted, so a retention that is counted from deletion does not start.
        deleted_at = settled_at if outcome in ("deleted", "not_found") else None
        is_self_filling = kind in _SELF_FILLING_KINDS and outcome != "seen"
        clocks = {"request": deleted_at if is_self_filling else tracked_at, "deletion": deleted_at}
        copies = [
            _remaining(entry, terms.holder, place, outcome, clocks)
            for entry in entries
            if not entry.stored or is_stored
        ]
        if is_stored and not any(entry.stored for entry in entries):
            unlisted = _unknown(terms.holder, place, *(say() for say in _WHY_STILL_STORED[outcome]))
            copies.insert(0, unlisted.but(what=Say.stored_copy(kind=text(kind.replace("_", " ")))))
        if model and name is None:
            copies.append(_unknown(terms.holder, place, Say.unknown_model(model=model)))
        elif not model and (outcome == "seen" or kind not in _MODEL_FREE_KINDS):
            copies.append(_unknown(terms.holder, place, Say.no_model()))
        elif not copies and name is None:
            copies.append(_unknown(terms.holder, place, Say.unknown_kind(kind=text(kind))))
        return copies


def _remaining(
    entry: Entry, holder: str, place: Phrase, outcome: TrackedOutcome, clocks: dict[str, datetime | None]
) -> Fact:
    what, bound, days, starts = text(entry.what), entry.bound, entry.days, entry.starts
    notes = [text(entry.note)] if entry.note else []
    if entry.stored:
        notes = [say() for say in _WHY_STILL_STORED[outcome]]
    if entry.stored and outcome == "not_found":
        what = Say.if_it_exists(what=what)
        bound = "up_to" if bound == "exactly" else bound
        if limit := entry.if_not_found:
            bound, days, starts = "up_to", limit.days, limit.starts
            notes.append(text(limit.note))
    if entry.disputed:
        notes.append(Say.disputed(terms=text(entry.disputed)))
    if (started_at := clocks[starts]) is None:
        notes.append(Say.clock_not_started())
    return Fact(
        holder=Say.provider(provider=holder),
        what=what,
        place=text(entry.place) if entry.place else place,
        notes=tuple(notes),
        bound=bound,
        days=days,
    ).counted_from(None if started_at is None else clock.to_instant(started_at))


def _unknown(holder: str, place: Phrase, *notes: Phrase) -> Fact:
    what = Say.unknown_terms()
    return Fact(holder=Say.provider(provider=holder), what=what, place=place, notes=notes, bound="unknown")
