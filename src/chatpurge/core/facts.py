"""A fact: one copy that erasing does not reach, with who holds it, for how long, and when it ends.

`retention/facts.py` gathers the facts of a purge. A receipt's `remaining_copies` are their English.
"""

import math
from collections.abc import Iterable
from datetime import datetime
from typing import Any, Self

from pydantic import Field, model_validator

from chatpurge.core import clock, earlier_english
from chatpurge.core.copies import ENDING_BOUNDS, Bound
from chatpurge.core.earlier_english import StoredPhrase
from chatpurge.core.model import Stored
from chatpurge.core.phrases import Phrase, text

UNKNOWN_PLACE = text("Unknown")


class Line(Stored):
    """The phrases of one line on a receipt."""

    holder: StoredPhrase
    what: StoredPhrase
    place: StoredPhrase
    notes: tuple[Phrase, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _with_earlier_note(cls, row: Any) -> Any:
        has_note = isinstance(row, dict) and isinstance(row.get("note"), str)
        return row | {"notes": tuple(earlier_english.notes(row["note"]))} if has_note else row

    def english(self) -> dict[str, Any]:
        note = " ".join(map(str, self.notes)) or None
        return {"holder": str(self.holder), "what": str(self.what), "place": str(self.place), "note": note}


class Fact(Line):
    bound: Bound
    days: float | None = None
    # Only the bounds `exactly` and `up_to` give an end, and only once their clock has started.
    lapses_at: datetime | None = None
    # It follows from the setting `assume_models`, and not from a tracked call.
    assumed: bool = False
    # Discovery has seen since that it was deleted. A receipt still lists it, and `show` does not.
    is_gone: bool = Field(False, exclude=True)

    def counted_from(self, start: int | None) -> Self:
        """With the end that it has if its clock starts then."""
        if start is None or self.days is None or self.bound not in ENDING_BOUNDS:
            return self
        return self.but(lapses_at=clock.to_datetime(start + round(self.days * clock.DAY)))

    @property
    def line(self) -> Line:
        return Line(holder=self.holder, what=self.what, place=self.place, notes=self.notes)

    @property
    def end(self) -> float:
        return math.inf if self.lapses_at is None else clock.to_instant(self.lapses_at)

    @property
    def copy_named(self) -> tuple[str, str, str]:
        """Which copy it is about. It is in English, so that it also matches an earlier release's line."""
        return str(self.holder), str(self.what), str(self.place)


def merged(facts: Iterable[Fact]) -> list[Fact]:
    """Of facts that differ only in their end, the one that ends last. Having no end counts as last."""
    latest: dict[tuple[object, ...], Fact] = {}
    for fact in facts:
        kind = (*fact.english().values(), fact.bound, fact.days)
        if fact.end > latest.setdefault(kind, fact).end:
            latest[kind] = fact
    return list(latest.values())
