"""Reports on a span of days."""

from pydantic import BaseModel, Field

from chatpurge.core import clock, validate
from chatpurge.core.errors import InvalidInput
from chatpurge.evidence import reports, signing
from chatpurge.operations import schemas
from chatpurge.operations.call import Call
from chatpurge.operations.roles import operation


class SignedReport(BaseModel):
    jws: str = Field(description="Compact, with the report's JSON as its payload.")


@operation("operator", "auditor", "legal")
def get_report(
    call: Call, since: schemas.Time, until: schemas.Time | None = None, account_id: str | None = None
) -> reports.Report:
    """Report on whole days in UTC, from the day of `since` through the day of `until`."""
    now, days = clock.now(), call.stores.config.receipt_days
    first = validate.past_instant("since", since, now)
    last = now if until is None else min(now, clock.to_instant(until))
    # Days are compared and not times, so `since` may be 10:00 today while `until` is midnight today.
    if last // clock.DAY < first // clock.DAY:
        raise InvalidInput.coded("ends_before_start", "until")
    earliest = (now // clock.DAY - days) * clock.DAY
    if first < earliest:
        day = clock.to_datetime(earliest).date().isoformat()
        raise InvalidInput.coded("before_records", "since", earliest=day, days=days)
    if account_id is not None:
        call.known_account(validate.identifier("account_id", account_id))
    issuer = call.pipeline.settings.issuer
    return reports.report(call.stores, account_id, first // clock.DAY, last // clock.DAY, issuer)


@operation("operator", "auditor", "legal")
def get_signed_report(
    call: Call, since: schemas.Time, until: schemas.Time | None = None, account_id: str | None = None
) -> SignedReport:
    report = get_report(call, since=since, until=until, account_id=account_id)
    return SignedReport(jws=signing.sign(call.stores, "report", report))
