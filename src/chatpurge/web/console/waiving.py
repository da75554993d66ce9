"""Giving up on provider copies that cannot be deleted, or on a source that was removed.

The danger is that nothing ever tries to delete a waived copy again. So the page lists the copies, and asks
again if others match by the time of the confirmation.
"""

from chatpurge.core.errors import Conflict
from chatpurge.operations import pause_and_repair, schemas
from chatpurge.web.console.common import (
    account_of,
    form_page,
    given,
    has_changed,
    ticket_of,
    who,
)
from chatpurge.web.error_wording import errors_beside_fields
from chatpurge.web.http import Response
from chatpurge.web.routing import console
from chatpurge.web.visit import Visit


def _waive(visit: Visit, **decision: object) -> schemas.Waived:
    scope = {f"{kind}_id": given(visit, kind) for kind in ("chat", "folder", "request")}
    scope |= {name: given(visit, name) for name in ("kind", "id", "connection", "source")}
    body = schemas.Waive.model_validate({"account_id": account_of(visit), **scope, **decision})
    return visit.run(pause_and_repair.waive, body=body)


def _filters(visit: Visit, errors: dict[str, str]) -> Response:
    return form_page(visit, "waive.html.j2", errors, plan=schemas.Waived(copies=[], more=False, dry_run=True))


@console.page("waive", *who(pause_and_repair.waive), under="overview")
@errors_beside_fields(_filters)
def listing(visit: Visit) -> Response:
    return ask(visit)


def ask(visit: Visit, errors: dict[str, str] | None = None) -> Response:
    return form_page(visit, "waive.html.j2", errors, plan=_waive(visit, ticket="dry-run", dry_run=True))


@console.form("waive", *who(pause_and_repair.waive), under="overview")
@errors_beside_fields(ask)
def waive(visit: Visit) -> Response:
    _ = visit._
    try:
        waived = _waive(visit, ticket=ticket_of(visit), expect_digest=visit.field("seen"))
    except Conflict:
        return ask(visit, has_changed(visit))
    said = [_.plural("{count} copy is waived.", "{count} copies are waived.", len(waived.copies))]
    if waived.purges:
        said = [_("The source is waived.")]
    said += [_("More may match: waive once more.")] * waived.more
    return visit.redirect("overview", notice=_.sentences(said))
