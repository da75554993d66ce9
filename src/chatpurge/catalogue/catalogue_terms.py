"""The shape of the catalogue's data file, and how a deployment's overrides change it."""

import tomllib
from datetime import date
from functools import cache
from importlib.resources import files
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, RootModel, ValidationError, model_validator

from chatpurge.catalogue.model_names import listed_name, parse_bedrock
from chatpurge.core.copies import ENDING_BOUNDS, Bound

ProviderName = Literal["bedrock", "openai", "anthropic", "gemini", "vertex"]
Kind = Literal[
    "response", "completion", "conversation", "file", "vector_store", "container", "batch", "interaction",
    "thread", "agent_session", "session", "memory_store", "cache", "file_search_store", "async_invoke",
]  # fmt: skip
Starts = Literal["request", "deletion"]
Days = Annotated[float, Field(gt=0, le=3653)]
Text = Annotated[str, Field(min_length=1, max_length=300)]

_COUNTED_BOUNDS = (*ENDING_BOUNDS, "at_least")


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class IfNotFound(_Strict):
    """The longest that a stored copy can last, for a kind whose deletion normally answers "not found"."""

    days: Days
    starts: Starts = "request"
    note: Text


class Entry(_Strict):
    """One copy that a provider keeps."""

    what: Text
    why: Text
    # True for what an API stores as a feature and can delete; false for what nobody can reach.
    stored: bool = False
    needs_store: bool = False
    # An empty `kinds` means every kind, and an empty `models` means every model.
    kinds: tuple[Kind, ...] = ()
    models: tuple[str, ...] = ()
    bound: Bound
    days: Days | None = None
    disputed: Text | None = None
    starts: Starts = "request"
    if_not_found: IfNotFound | None = None
    place: Text | None = None
    human_review: Text = "Unknown"
    stop: Text = "No way is recorded"
    note: Text | None = None
    sources: tuple[str, ...] = Field(min_length=1)
    checked: date

    @model_validator(mode="after")
    def _bound_fits(self) -> Self:
        if (self.bound in _COUNTED_BOUNDS) != (self.days is not None):
            raise ValueError(f"bound {self.bound} {'needs' if self.days is None else 'takes no'} days")
        if self.disputed and self.bound in ENDING_BOUNDS:
            raise ValueError("a disputed duration cannot have a bound that gives an end date")
        return self


class Model(_Strict):
    # Whether Bedrock lets the model run under retention mode `none`; None if not recorded.
    mode_none: bool | None = None
    note: Text | None = None


class Terms(_Strict):
    """All that the catalogue says of one provider."""

    title: str
    holder: str
    place: str | None = None
    notes: tuple[str, ...] = ()
    disagreements: tuple[str, ...] = ()
    models: dict[str, Model]
    copies: dict[str, Entry]

    @model_validator(mode="after")
    def _entries_name_listed_models(self) -> Self:
        # With a misspelt name, reports for the intended model would silently omit the copy.
        for name, entry in self.copies.items():
            if unlisted := sorted(set(entry.models) - set(self.models)):
                raise ValueError(f"copy {name} names {', '.join(unlisted)}, which `models` does not list")
        return self


class EntryChange(_Strict):
    """The fields to change in a copy, or those of a new one."""

    what: Text | None = None
    why: Text | None = None
    stored: bool | None = None
    needs_store: bool | None = None
    kinds: tuple[Kind, ...] | None = None
    models: tuple[str, ...] | None = None
    bound: Bound | None = None
    days: Days | None = None
    starts: Starts | None = None
    place: Text | None = None
    human_review: Text | None = None
    stop: Text | None = None
    note: Text | None = None


class Override(_Strict):
    """Where a deployment's own terms with one provider differ from the published ones."""

    # Reports cite these two, so that a reader can tell a contract from a public page.
    source: Text
    checked: date
    remove: tuple[str, ...] = ()
    copies: dict[str, EntryChange] = {}
    models: dict[str, Model] = {}
    place: Text | None = None


class Overrides(RootModel[dict[ProviderName, Override]]):
    """The deployment setting `catalogue`: an `Override` by provider."""

    root: dict[ProviderName, Override] = {}

    @model_validator(mode="after")
    def _fit_the_catalogue(self) -> Self:
        self.terms()
        return self

    def terms(self) -> dict[str, Terms]:
        """The published terms with these overrides applied."""
        terms = dict(_published())
        for provider, override in self.root.items():
            terms[provider] = _apply(provider, terms[provider], override)
        return terms


@cache
def _published() -> dict[str, Terms]:
    data = tomllib.loads(files(__package__).joinpath("catalogue.toml").read_text(encoding="utf-8"))
    for terms in data["providers"].values():
        for entry in terms["copies"].values():
            entry["sources"] = [data["sources"][name] for name in entry["sources"]]
    return {name: Terms.model_validate(terms) for name, terms in data["providers"].items()}


def _apply(provider: str, terms: Terms, override: Override) -> Terms:
    for name in override.remove:
        if name not in terms.copies:
            raise ValueError(f"{provider}.remove: no copy is called {name}; use {', '.join(terms.copies)}")
        if name in override.copies:
            raise ValueError(f"{provider}: {name} is both removed and changed")
    for name in override.models:
        # A second spelling of a listed model would be matched first, and reports would omit that model's
        # copies.
        plain = parse_bedrock(name).model if provider == "bedrock" else name
        plain = listed_name(provider, name, terms.models) or plain
        if plain != name:
            raise ValueError(f"{provider}.models: write {name} as {plain}")
    source = f"This deployment's own terms: {override.source}"
    copies = {name: entry.model_dump() for name, entry in terms.copies.items() if name not in override.remove}
    for name, change in override.copies.items():
        copies[name] = _changed(copies.get(name, {}), change, source) | {"checked": override.checked}

    left_out = "; ".join(terms.copies[name].what for name in override.remove)
    note = f"{source} (checked {override.checked})." + (
        f" Left out for them: {left_out}." if left_out else ""
    )
    fields = terms.model_dump() | {
        "copies": copies,
        "models": terms.models | override.models,
        "place": override.place or terms.place,
        "notes": (note, *terms.notes),
    }
    try:
        return Terms.model_validate(fields)
    except ValidationError as error:
        problems = (
            f"{'.'.join(map(str, (provider, *found['loc'])))}: {found['msg'].removeprefix('Value error, ')}"
            for found in error.errors()
        )
        raise ValueError(f"{'; '.join(problems)} (published copies: {', '.join(terms.copies)})") from None


def _changed(entry: dict[str, Any], change: EntryChange, source: str) -> dict[str, Any]:
    fields = change.model_dump(exclude_none=True)
    if change.bound or change.days:
        fields |= {"disputed": None, "if_not_found": None}
    if change.bound and change.bound not in _COUNTED_BOUNDS:
        fields.setdefault("days", None)
    return entry | fields | {"sources": (source, *entry.get("sources", ()))}
