"""Copies of a chat outside our own stores: those we can delete, and those we can only report."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictBool

Outcome = Literal["deleted", "not_found", "pending", "undeletable"]
Bound = Literal["exactly", "up_to", "at_least", "until_deleted", "unknown"]
# The bounds that give an end date.
ENDING_BOUNDS = ("exactly", "up_to")


@dataclass(frozen=True)
class Attempt:
    """How one try at deleting a copy ended."""

    outcome: Outcome
    # A short code such as `Http401`, never a provider's message: that may quote content.
    error: str | None = None
    retry_after_seconds: float | None = None
    # With `pending`: a connector's short note to itself, which it gets back with the subject. No content.
    state: str | None = None


class AssumedModel(BaseModel):
    """A model that an app calls without tracking it. `Settings` checks the names against the catalogue."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    provider: str
    # None for one that the catalogue does not list.
    model: str | None = Field(None, min_length=1, max_length=256)
    region: str | None = Field(None, pattern=r"^[a-z]{2,8}(-[a-z]+)+-\d+$")
    # Whether its calls may be stored, as they are by default in some APIs.
    store: StrictBool = True


# The list is limited because each model adds to the terms, which must fit in one row.
AssumedModels = Annotated[tuple[AssumedModel, ...], Field(max_length=20)]
