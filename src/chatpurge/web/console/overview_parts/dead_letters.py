"""Delivers again, or dismisses, an offboarding event that is in the dead-letter queue."""

from chatpurge.operations import incidents, reading
from chatpurge.web.console.common import form_page, given, ticket_of, who
from chatpurge.web.error_wording import errors_beside_fields
from chatpurge.web.http import Response
from chatpurge.web.routing import console
from chatpurge.web.visit import Visit


@console.page("dead-letter", *who(incidents.resolve_dead_letter), under="overview")
def ask(visit: Visit, errors: dict[str, str] | None = None) -> Response:
    events = visit.run(reading.get_status).dead_letters.events
    event = next((one for one in events if one.id == given(visit, "id")), None)
    return form_page(visit, "overview_parts/dead_letter.html.j2", errors, event=event)


@console.form("dead-letter", *who(incidents.resolve_dead_letter), under="overview")
@errors_beside_fields(ask)
def resolve(visit: Visit) -> Response:
    typed = {"id": visit.field("id"), "action": visit.field("step"), "ticket": ticket_of(visit)}
    body, _ = incidents.ResolveDeadLetter.model_validate(typed), visit._
    visit.run(incidents.resolve_dead_letter, body=body)
    if body.action == "deliver":
        return visit.redirect("overview", notice=_("The event is delivered."))
    return visit.redirect("overview", notice=_("The event is dismissed. It offboarded nobody."))
