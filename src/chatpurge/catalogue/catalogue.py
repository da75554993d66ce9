"""What stays at a model provider after we have deleted all that we can.

The danger is claiming too much. So whatever the catalogue does not list is reported as unknown, never as
"nothing kept". A copy gets an end date only if its bound is `exactly` or `up_to`, and only once the event
that starts its retention, a request or a deletion, has happened.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Literal

from chatpurge.catalogue.catalogue_terms import ENDING_BOUNDS, Entry, Overrides, Terms
from chatpurge.catalogue.model_names import bedrock_place, listed_name
from chatpurge.core.copies import RemainingCopy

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
    "not_found": "The provider did not find it, which does not prove that it was erased.",
    "pending": "Its deletion is still being tried.",
    "undeletable": "It could not be deleted.",
    "waived": "An operator waived its deletion.",
    "seen": "It has another owner, or was tracked without its id, so this erasure does not delete it.",
    "shared": "Another chat or folder also owns it. It goes with the last of its owners.",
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

    def place(self, provider: str, model: str | None, region: str | None) -> str:
        return self.providers[provider].place or bedrock_place(model, region)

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
    ) -> list[RemainingCopy]:
        """The copies that one tracked call leaves. `seen` means that no remote id was tracked."""
        terms = self.providers.get(provider)
        if terms is None:
            return [_unknown(provider, "Unknown", "The catalogue does not cover this provider.")]

        name = listed_name(provider, model, terms.models)
        place = self.place(provider, model, region)
        entries = [
            entry
            for entry in terms.copies.values()
            if (not entry.kinds or kind in entry.kinds) and (not entry.models or name in entry.models)
        ]
        # A container that received the content still holds it, even if it belongs to another owner.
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
            what = f"Stored {kind.replace('_', ' ')}"
            copies.insert(0, _unknown(terms.holder, place, _WHY_STILL_STORED[outcome], what))
        if model and name is None:
            copies.append(_unknown(terms.holder, place, f"The catalogue does not list the model {model}."))
        elif not model and (outcome == "seen" or kind not in _MODEL_FREE_KINDS):
            copies.append(_unknown(terms.holder, place, "The call was tracked without its model."))
        elif not copies and name is None:
            copies.append(_unknown(terms.holder, place, f"The catalogue lists no copy of a deleted {kind}."))
        return copies


def _remaining(
    entry: Entry, holder: str, place: str, outcome: TrackedOutcome, clocks: dict[str, datetime | None]
) -> RemainingCopy:
    what, bound, days, starts, why_it_ends = entry.what, entry.bound, entry.days, entry.starts, None
    if entry.stored and outcome == "not_found":
        what = f"{what} (if it still exists)"
        bound = "up_to" if bound == "exactly" else bound
        if limit := entry.if_not_found:
            bound, days, starts, why_it_ends = "up_to", limit.days, limit.starts, limit.note
    lapses_at, started_at = None, clocks[starts]
    if bound in ENDING_BOUNDS and days and started_at:
        lapses_at = started_at + timedelta(days=days)
    notes = (
        _WHY_STILL_STORED[outcome] if entry.stored else entry.note,
        why_it_ends,
        entry.disputed and f"The vendors disagree: {entry.disputed}.",
        started_at is None and "Its clock starts at deletion, and none is recorded.",
    )
    return RemainingCopy(
        holder=holder,
        what=what,
        bound=bound,
        days=days,
        lapses_at=lapses_at,
        place=entry.place or place,
        note=" ".join(note for note in notes if note) or None,
    )


def _unknown(holder: str, place: str, note: str, what: str = "Copies under unknown terms") -> RemainingCopy:
    return RemainingCopy(holder=holder, what=what, bound="unknown", place=place, note=note)
