"""The audit trail, filtered, on a page or as CSV."""

from datetime import timedelta

from chatpurge.core.errors import Conflict
from chatpurge.evidence.translation import translatable
from chatpurge.operations import console_lists
from chatpurge.operations.console_lists import AuditFilter, AuditSearch
from chatpurge.operations.schemas import AuditEntry
from chatpurge.operations.spreadsheets.writing import as_csv
from chatpurge.web.console.common import (
    MOST_BYTES,
    day_of,
    form_page,
    given,
    meant_account,
    midnight,
    who,
)
from chatpurge.web.error_wording import errors_beside_fields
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


def _form(visit: Visit, errors: dict[str, str]) -> Response:
    return form_page(visit, "audit.html.j2", errors, found=None)


@console.page("audit", *who(console_lists.audit_page), nav=(40, translatable("Audit")))
@errors_beside_fields(_form, before="until")
def audit(visit: Visit) -> Response:
    body = AuditSearch(filter=_filter(visit), most=_A_PAGE, cursor=given(visit, "cursor"))
    return form_page(visit, "audit.html.j2", None, found=visit.run(console_lists.audit_page, body=body))


@console.page("audit-csv", *who(console_lists.audit_page), under="audit")
@errors_beside_fields(_form, before="until")
def audit_csv(visit: Visit) -> Response:
    """Download all matching records or fail, since a truncated file would be mistaken for the whole trail."""
    _, wanted = visit._, _filter(visit)
    rows: list[dict[str, object]] = []
    for page in visit.client.pages(console_lists.audit_page, body=AuditSearch(filter=wanted, most=_A_CALL)):
        rows += (one.csv_row() for one in page.entries)
        data = as_csv(list(AuditEntry.model_fields), rows)
        if len(data) > MOST_BYTES:
            break
        if page.cursor is None:
            return download(data, f"audit-{wanted.account_id or visit.settings.name}.csv", "text/csv")
    raise Conflict(_("Too many records: choose fewer days, or run `chatpurge audit` with --csv"))
