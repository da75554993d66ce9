"""Attached apps, and what each period would erase from one."""

from chatpurge.evidence.translation import translatable
from chatpurge.operations.attached_apps import SurveyRequest, survey
from chatpurge.sources.mapped import plan as planning
from chatpurge.web.console.common import who
from chatpurge.web.http import Response
from chatpurge.web.routing import console
from chatpurge.web.visit import Visit


@console.page("apps", *who(survey), nav=(70, translatable("Attached apps")))
def apps(visit: Visit) -> Response:
    return visit.render("apps.html.j2")


@console.page("plan", *who(survey), under="apps")
def plan(visit: Visit) -> Response:
    pages = list(visit.client.pages(survey, body=SurveyRequest(source=visit.query.get("source", ""))))
    return visit.render(
        "plan.html.j2",
        plan=planning.make(pages, visit.settings.retention_choices),
        is_whole=pages[-1].cursor is None,
        problems=planning.PROBLEMS,
    )
