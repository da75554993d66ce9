"""Lists the purges that fail for one cause, retries them, and starts work that is overdue."""

from chatpurge.core.receipt import Receipt
from chatpurge.operations import incidents, pause_and_repair, schemas
from chatpurge.purge.monitoring.failure_causes import FailureCause
from chatpurge.web.console.common import given, who
from chatpurge.web.http import Response
from chatpurge.web.routing import console
from chatpurge.web.visit import Visit


def causes_of(visit: Visit, receipt: Receipt) -> list[FailureCause]:
    """Why the purge of this receipt is failing, for its progress page."""
    if receipt.waiting_on not in ("error", "provider") or receipt.kind == "user":
        return []
    found = visit.run(incidents.get_failures, account_id=receipt.account_id, kind=receipt.kind, id=receipt.id)
    return found.causes


@console.page("failures", *who(incidents.get_failures), under="overview")
def failures(visit: Visit) -> Response:
    found = visit.run(
        incidents.get_failures,
        account_id=given(visit, "account"),
        store=given(visit, "store"),
        error=given(visit, "error"),
    )
    return visit.render("overview_parts/failures.html.j2", found=found)


@console.form("retry", *who(pause_and_repair.retry), under="overview")
def retry(visit: Visit) -> Response:
    body = schemas.Retry(
        account_id=given(visit, "account"), store=given(visit, "store"), error=given(visit, "error")
    )
    retried, _ = visit.run(pause_and_repair.retry, body=body), visit._
    if retried.paused:
        said = [_("Erasure is paused, so nothing is tried until it is resumed.")]
    elif number := retried.failing or retried.woken:
        said = [_.plural("{count} purge is tried again now.", "{count} purges are tried again now.", number)]
    else:
        said = [_("No purge was waiting for a retry.")]
    said += [_("More are waiting: retry once more.")] * retried.more
    return visit.redirect("overview", notice=_.sentences(said))


@console.form("run", *who(pause_and_repair.run), under="overview")
def run(visit: Visit) -> Response:
    visit.run(pause_and_repair.run, body=schemas.Run())
    return visit.redirect("overview", notice=visit._("A sweep and the eraser have been started."))
