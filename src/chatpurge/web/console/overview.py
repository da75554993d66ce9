"""The console's first page, and the pause."""

from datetime import timedelta

from markupsafe import Markup

from chatpurge.core import clock
from chatpurge.evidence import report_views
from chatpurge.evidence.translation import translatable
from chatpurge.operations import pause_and_repair, reading, reporting, schemas
from chatpurge.web.console.common import form_page, ticket_of, who
from chatpurge.web.console.reports import wording
from chatpurge.web.error_wording import errors_beside_fields
from chatpurge.web.http import Response
from chatpurge.web.routing import console
from chatpurge.web.visit import Visit

_CHART_DAYS = 28


@console.page("overview", *who(reading.get_status), nav=(0, translatable("Overview")))
def overview(visit: Visit) -> Response:
    words = chart = None
    if visit.may("reports"):
        days = min(_CHART_DAYS, visit.settings.receipt_days)
        since = clock.to_datetime(clock.now()) - timedelta(days=days - 1)
        words = wording(visit, visit.run(reporting.get_report, since=since))
        chart = Markup(report_views.chart_html(words))
    return visit.render("overview.html.j2", state=visit.run(reading.get_status), words=words, chart=chart)


@console.page("pause", *who(pause_and_repair.set_pause), under="overview")
def ask_to_pause(visit: Visit, errors: dict[str, str] | None = None) -> Response:
    return form_page(visit, "pause.html.j2", errors, pausing=True)


@console.page("resume", *who(pause_and_repair.set_pause), under="overview")
def ask_to_resume(visit: Visit, errors: dict[str, str] | None = None) -> Response:
    return form_page(visit, "pause.html.j2", errors, pausing=False, state=visit.run(reading.get_status))


@console.form("pause", *who(pause_and_repair.set_pause), under="overview")
@errors_beside_fields(ask_to_pause)
def pause(visit: Visit) -> Response:
    # An emergency must not wait for a ticket.
    visit.run(pause_and_repair.set_pause, body=schemas.SetPause(paused=True, ticket=ticket_of(visit) or None))
    return visit.redirect("overview")


@console.form("resume", *who(pause_and_repair.set_pause), under="overview")
@errors_beside_fields(ask_to_resume)
def resume(visit: Visit) -> Response:
    body, _ = schemas.SetPause(paused=False, ticket=ticket_of(visit) or None), visit._
    said = [_("Erasure is resumed.")]
    if visit.run(pause_and_repair.set_pause, body=body).more:
        said.append(_("More are waiting: retry once more."))
    return visit.redirect("overview", notice=_.sentences(said))
