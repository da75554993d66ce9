"""The copies that AWS itself makes. Looking is a function's own job, with rights that the API lacks."""

from collections import Counter
from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from chatpurge.core import clock
from chatpurge.core.copies import Bound
from chatpurge.core.phrases import Phrase
from chatpurge.ledger.findings import Finding, Topic
from chatpurge.operations import cursors, schemas
from chatpurge.operations.call import Call
from chatpurge.operations.roles import STAFF, operation

FINDINGS_A_PAGE = 200


class Asked(BaseModel):
    topic: Topic
    store: str
    error: str | None = Field(description="If set, it could not be looked at, and may have more copies.")
    text: str | None
    found: int = Field(description="Copies that no look has found gone.")


class FoundCopy(BaseModel):
    topic: Topic
    store: str
    resource: str
    what: str
    phrase: Phrase = Field(description="`what`, as a code with parameters.")
    place: str
    note: str | None
    bound: Bound
    days: float | None = Field(description="How long it keeps each piece of data.")
    ends_at: datetime | None = Field(description="When all of it goes.")
    holds_from: datetime | None = Field(description="It holds nothing that was erased before this.")
    holds_to: datetime | None = Field(description="It holds nothing that was created after this.")
    found_at: datetime
    gone_at: datetime | None = Field(description="When it was found deleted, turned off or changed.")


class Discovered(BaseModel):
    looked_at: datetime | None = Field(description="When the last look began. Null if none has finished.")
    complete: bool = Field(description="Whether that look could look at everything.")
    asked: list[Asked]
    findings: list[FoundCopy] = Field(description="One page of all that were ever found, the newest first.")
    cursor: str | None


class StartLook(schemas.Body):
    pass


class LookStarted(BaseModel):
    at: datetime = Field(description="The look is done once `looked_at` is no earlier than this.")


@operation("operator")
def start_look(call: Call, body: StartLook) -> LookStarted:
    at = clock.now()
    call.service.start_look()
    return LookStarted(at=clock.to_datetime(at))


@operation(*STAFF)
def get_discovered(call: Call, cursor: str | None = None) -> Discovered:
    known = call.pipeline.findings.refresh()
    end = int(cursors.unseal(call.stores, cursor, "findings") or len(known.findings))
    start = max(0, end - FINDINGS_A_PAGE)
    present = Counter((one.topic, one.store) for one in known.findings if one.gone_at is None)
    answers = known.look.answers if known.look else ()
    return Discovered(
        looked_at=clock.optional_datetime(known.look.began_at if known.look else None),
        complete=known.look is not None and not any(one.error for one in answers),
        asked=[Asked(**dict(one), found=present[one.topic, one.store]) for one in answers],
        findings=[_described(one) for one in reversed(known.findings[start:end])],
        cursor=cursors.seal(call.stores, str(start) if start else None, "findings"),
    )


def _described(finding: Finding) -> FoundCopy:
    fields: dict[str, Any] = dict(finding) | {"what": str(finding.what), "phrase": finding.what}
    times = ("ends_at", "holds_from", "holds_to", "found_at", "gone_at")
    return FoundCopy(**fields | {name: clock.optional_datetime(fields[name]) for name in times})
