"""Builds the exposure report: who keeps a prompt, why, for how long and where."""

from datetime import date
from typing import Any

from pydantic import BaseModel

from chatpurge.catalogue.catalogue import Catalogue
from chatpurge.catalogue.catalogue_terms import Entry, Terms
from chatpurge.catalogue.model_names import listed_name
from chatpurge.core.config import Config
from chatpurge.core.copies import Bound
from chatpurge.core.errors import InvalidInput
from chatpurge.core.facts import Line
from chatpurge.core.model import AccountPolicy
from chatpurge.core.phrases import Phrase, Say, text

_BOUND_WORDS = {"exactly": "", "up_to": "up to ", "at_least": "at least "}
_MODE_NONE = {
    True: "Retention mode none is possible with this model. Under it, AWS says that it stores nothing.",
    False: "Retention mode none is not possible with this model: Bedrock refuses the call, unless AWS has "
    "approved the account for zero data retention.",
    None: "Whether this model allows retention mode none is unknown.",
}


class HeldCopy(BaseModel):
    id: str
    holder: str
    what: str
    why: str
    # None if the catalogue does not say whether it can be deleted.
    deletable: bool | None
    bound: Bound
    days: float | None = None
    starts: str | None = None
    duration: str
    place: str
    human_review: str = "Unknown"
    stop: str
    # Empty where the copy is made for every model.
    models: tuple[str, ...] = ()
    note: str | None = None
    sources: tuple[str, ...] = ()
    checked: date | None = None
    # The holder, the copy, the place and the note as codes, where a receipt can list this copy.
    phrases: Line | None = None


class Finding(BaseModel):
    """One thing read from the AWS account. `value` is None where it could not be read."""

    check: str
    title: str
    region: str
    value: Any = None
    error: str | None = None
    text: str


class Report(BaseModel):
    provider: str
    title: str
    model: str | None
    model_known: bool
    region: str | None
    store: bool
    mode_none_possible: bool | None
    summary: list[str]
    copies: list[HeldCopy]
    disagreements: list[str]
    notes: list[str]
    account: str | None = None
    own_copies: list[HeldCopy] = []
    live: list[Finding] = []


def describe(
    catalogue: Catalogue, provider: str, *, model: str | None, region: str | None, store: bool
) -> Report:
    """What a provider keeps of calls to one model or, without a model, to any that is listed."""
    terms = catalogue.providers.get(provider)
    if terms is None:
        raise InvalidInput.coded("unknown_provider", provider=provider, known=", ".join(catalogue.providers))
    name = listed_name(provider, model, terms.models)
    place = catalogue.place(provider, model, region)
    entries = {
        key: entry
        for key, entry in terms.copies.items()
        if (model is None or not entry.models or name in entry.models) and (store or not entry.needs_store)
    }
    copies = [
        _held(key, entry, terms.holder, place, by_model=model is None) for key, entry in entries.items()
    ]
    if model is not None and name is None:
        copies.append(_unknown_model(terms.holder, place))

    facts = terms.models.get(name or "")
    mode_none = facts.mode_none if facts else None
    summary = _summary(terms, copies, model=model, known=name is not None, store=store)
    if provider == "bedrock" and model is not None:
        summary.append(_MODE_NONE[mode_none])
    notes = [facts.note] if facts and facts.note else []
    if region and provider != "bedrock":
        notes.append(f"The catalogue does not say how {region} changes where {terms.holder} keeps copies.")
    return Report(
        provider=provider,
        title=terms.title,
        model=model,
        model_known=name is not None,
        region=region,
        store=store,
        mode_none_possible=mode_none,
        summary=summary,
        copies=copies,
        disagreements=[
            *terms.disagreements,
            *(f"{entry.what}: {entry.disputed}." for entry in entries.values() if entry.disputed),
        ],
        notes=[*notes, *terms.notes],
    )


def own_copies(config: Config, policy: AccountPolicy) -> list[HeldCopy]:
    """What the deployment itself keeps of one account's chats."""
    ours = {
        "holder": "This deployment",
        "place": config.region,
        "human_review": "As your app and your IAM policies allow",
    }
    start = policy.counted_from.replace("_", " ")
    cooldown, second_pass = _span(config.cooldown_seconds), _span(config.second_pass_seconds)
    rows: list[dict[str, Any]] = [
        {
            "id": "chat",
            "what": "Chat, its messages and its own files",
            "why": "The account's retention period",
            "deletable": True,
            "bound": "exactly",
            "days": policy.days,
            "starts": policy.counted_from,
            "duration": f"{_days(policy.days)} from the chat's {start}, then hidden",
            "stop": "Delete the chat, or shorten the period",
            "note": f"Erasure starts after the next sweep and a cooldown of {cooldown}, and a second pass "
            f"confirms it {second_pass} later. A hold or a pause delays erasure, never hiding.",
        },
        {
            "id": "folder-file",
            "what": "File in a work folder",
            "why": "It belongs to the folder, and outlives the chat that made it",
            "deletable": True,
            "bound": "until_deleted",
            "duration": "until deleted",
            "stop": "Delete the file or its folder, or purge with --with-files",
        },
    ]
    if config.backup_days:
        rows.append(
            {
                "id": "backup",
                "what": "Backup of the chats table",
                "why": "Point-in-time recovery",
                "deletable": False,
                "bound": "up_to",
                "days": config.backup_days,
                "starts": "erasure",
                "duration": f"up to {_days(config.backup_days)} from erasure",
                "stop": "Deploy with backup_days 0",
            }
        )
    rows.append(
        {
            "id": "audit",
            "what": "Audit records (ids and counts, no content)",
            "why": "Evidence of who deleted what, and of agents' network access",
            "deletable": False,
            "bound": "at_least",
            "days": config.audit_days,
            "starts": "event",
            "duration": f"at least {_days(config.audit_days)} from the event",
            "stop": "Deploy with a shorter audit_days",
            "note": "DynamoDB removes expired records within a few days. Receipts, which hold no content "
            f"either, stay for at least {_days(config.receipt_days)}.",
        }
    )
    return [HeldCopy.model_validate(ours | row) for row in rows]


def _summary(
    terms: Terms, copies: list[HeldCopy], *, model: str | None, known: bool, store: bool
) -> list[str]:
    fixed = [copy for copy in copies if copy.deletable is False]
    lines = []
    if model is None:
        lines.append("No model was named. Terms differ by model, and are unknown for one that is not listed.")
    elif not known:
        lines.append(
            f"The catalogue does not list this model, so what {terms.holder} keeps for it is unknown."
        )
    if fixed:
        held = "; ".join(f"{copy.what[0].lower()}{copy.what[1:]} ({copy.duration})" for copy in fixed)
        when = "After you delete all that you can" if store else "Even with store=false"
        lines.append(f"{when}, {terms.holder} can still hold: {held}.")
    elif known:
        lines.append("The catalogue lists no copy for this model that you cannot delete.")
    lines += [f"Where: {place}." for place in dict.fromkeys(copy.place for copy in copies)]
    return lines


def duration(bound: Bound, days: float | None, start: str) -> str:
    return bound.replace("_", " ") if days is None else f"{_BOUND_WORDS[bound]}{_days(days)} from {start}"


def _held(key: str, entry: Entry, holder: str, place: Phrase, *, by_model: bool) -> HeldCopy:
    start = "deletion" if entry.starts == "deletion" else "the call"
    line = Line(
        holder=Say.provider(provider=holder),
        what=text(entry.what),
        place=text(entry.place) if entry.place else place,
        notes=(text(entry.note),) if entry.note else (),
    )
    return HeldCopy(
        id=key,
        **line.english(),
        phrases=line,
        deletable=entry.stored,
        duration=(entry.days and entry.disputed) or duration(entry.bound, entry.days, start),
        starts=entry.starts if entry.days else None,
        models=entry.models if by_model else (),
        **entry.model_dump(include={"why", "bound", "days", "human_review", "stop", "sources", "checked"}),
    )


def _unknown_model(holder: str, place: Phrase) -> HeldCopy:
    return HeldCopy(
        id="unknown-model",
        holder=holder,
        what="Copies under this model's own terms",
        why="Unknown",
        deletable=None,
        bound="unknown",
        duration="unknown",
        place=str(place),
        phrases=Line(holder=Say.provider(provider=holder), what=Say.unknown_terms(), place=place),
        stop="Unknown",
        note="Read the model's terms, and add them to the deployment's setting `catalogue`.",
    )


def _days(days: float) -> str:
    if days >= 730 and days % 365 <= 1:
        return f"{days // 365:g} years"
    return _counted(days, "day")


def _span(seconds: int) -> str:
    size, unit = next(
        pair for pair in ((3600, "hour"), (60, "minute"), (1, "second")) if seconds % pair[0] == 0
    )
    return _counted(seconds // size, unit)


def _counted(number: float, unit: str) -> str:
    return f"{number:g} {unit}{'' if number == 1 else 's'}"
