"""The audit trail, filtered, on a page or as CSV."""

from datetime import timedelta

from chatpurge.core.clock import Deadline
from chatpurge.core.errors import Conflict, NotFound
from chatpurge.evidence.translation import translatable
from chatpurge.operations import console_lists
from chatpurge.operations.console_lists import AuditFilter, AuditSearch
from chatpurge.operations.schemas import AuditEntry
from chatpurge.operations.spreadsheets.writing import as_csv
from chatpurge.web.console.common import (
    GATHERING_SECONDS,
    MOST_BYTES,
    day_of,
    form_page,
    given,
    meant_account,
    midnight,
    no_account,
    who,
)
from chatpurge.web.http import Response, download
from chatpurge.web.routing import console
from chatpurge.web.visit import Visit

_A_PAGE, _A_CALL = 50, 3000


def _filter(visit: Visit) -> AuditFilter:
    first, last = day_of(visit, "since"), day_of(visit, "until")
    return AuditFilter(
        account_id=given(visit, "account") and meant_account(visit),
        since=midnight(visit, first) if first else None,
        before=midnight(visit, last + timedelta(days=1)) if last else None,
        topic=given(visit, "topic"),
        about=given(visit, "about"),
    )


@console.page("audit", *who(console_lists.audit_page), nav=(40, translatable("Audit")))
def audit(visit: Visit) -> Response:
    body = AuditSearch(filter=_filter(visit), most=_A_PAGE, cursor=given(visit, "cursor"))
    try:
        return form_page(visit, "audit.html.j2", None, found=visit.run(console_lists.audit_page, body=body))
    except NotFound:
        return form_page(visit, "audit.html.j2", no_account(visit), found=None)


@console.page("audit-csv", *who(console_lists.audit_page), under="audit")
def audit_csv(visit: Visit) -> Response:
    """Whole or not at all: a file that stops early would pass for the whole trail."""
    wanted, deadline, cursor = _filter(visit), Deadline(GATHERING_SECONDS), None
    rows: list[dict[str, object]] = []
    while True:
        body = AuditSearch(filter=wanted, most=_A_CALL, cursor=cursor)
        try:
            page = visit.run(console_lists.audit_page, body=body)
        except NotFound:
            return form_page(visit, "audit.html.j2", no_account(visit), found=None)
        rows += (one.csv_row() for one in page.entries)
        data, cursor = as_csv(list(AuditEntry.model_fields), rows), page.cursor
        if len(data) > MOST_BYTES or (cursor and deadline.passed):
            raise Conflict("too many records: choose fewer days, or run `chatpurge audit` with --csv")
        if cursor is None:
            return download(data, f"audit-{wanted.account_id or visit.settings.name}.csv", "text/csv")
