"""Attached apps, and what each period would erase from one."""

from chatpurge.core.clock import Deadline
from chatpurge.evidence.translation import translatable
from chatpurge.operations.attached_apps import SurveyRequest, survey
from chatpurge.sources.mapped import plan as planning
from chatpurge.web.console.common import GATHERING_SECONDS, who
from chatpurge.web.http import Response
from chatpurge.web.routing import console
from chatpurge.web.visit import Visit


@console.page("apps", *who(survey), nav=(70, translatable("Attached apps")))
def apps(visit: Visit) -> Response:
    return visit.render("apps.html.j2")


@console.page("plan", *who(survey), under="apps")
def plan(visit: Visit) -> Response:
    source, deadline = visit.query.get("source", ""), Deadline(GATHERING_SECONDS)
    pages = [visit.run(survey, body=SurveyRequest(source=source))]
    while pages[-1].cursor and not deadline.passed:
        pages.append(visit.run(survey, body=SurveyRequest(source=source, cursor=pages[-1].cursor)))
    return visit.render(
        "plan.html.j2",
        plan=planning.make(pages, visit.settings.retention_choices),
        is_whole=pages[-1].cursor is None,
        problems=planning.PROBLEMS,
    )
