"""A report on a span of days: on a page, and as HTML, CSV or a signed file."""

from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from markupsafe import Markup

from chatpurge.core import clock, validate
from chatpurge.evidence import report_views
from chatpurge.evidence.reports import Report
from chatpurge.evidence.translation import Translator, translatable
from chatpurge.operations import reporting
from chatpurge.operations.spreadsheets.writing import as_csv
from chatpurge.web.console.common import day_of, form_page, given, meant_account, who
from chatpurge.web.error_wording import errors_beside_fields
from chatpurge.web.http import Response, download
from chatpurge.web.routing import console
from chatpurge.web.visit import Visit

_USUAL_DAYS = 30


def wording(visit: Visit, report: Report) -> report_views.Wording:
    return report_views.Wording(report, Translator(report_views.DOMAIN, visit._.lang, visit._.timezone))


def _span(visit: Visit) -> tuple[date, date]:
    last = day_of(visit, "until") or clock.to_datetime(clock.now()).date()
    usual = last - timedelta(days=min(_USUAL_DAYS, visit.settings.receipt_days) - 1)
    return day_of(visit, "since") or usual, last


def _asked(visit: Visit) -> dict[str, Any]:
    since, until = (datetime.combine(day, time(), UTC) for day in _span(visit))
    return {"since": since, "until": until, "account_id": given(visit, "account") and meant_account(visit)}


def _form(visit: Visit, errors: dict[str, str]) -> Response:
    typed = given(visit, "since") or "", given(visit, "until") or ""
    return form_page(visit, "reports.html.j2", errors, span=typed, words=None)


@console.page("reports", *who(reporting.get_report), nav=(50, translatable("Reports")))
@errors_beside_fields(_form)
def reports(visit: Visit) -> Response:
    words = wording(visit, visit.run(reporting.get_report, **_asked(visit)))
    chart = Markup(report_views.chart_html(words))
    return form_page(visit, "reports.html.j2", None, span=_span(visit), words=words, chart=chart)


@console.page("report-file", *who(reporting.get_signed_report), under="reports")
@errors_beside_fields(_form)
def report_file(visit: Visit) -> Response:
    form = validate.choice("format", visit.query.get("format"), ("html", "csv", "jws"))
    asked = _asked(visit)
    name = "report-{}-{}-{}.{}".format(asked["account_id"] or "all-accounts", *_span(visit), form)
    if form == "jws":
        jws = visit.run(reporting.get_signed_report, **asked).jws
        return download(jws.encode(), name, "application/jose")
    report = visit.run(reporting.get_report, **asked)
    if form == "csv":
        return download(as_csv(report_views.CSV_COLUMNS, report_views.as_rows(report)), name, "text/csv")
    html = report_views.as_html(report, visit._.lang, visit._.timezone)
    return download(html.encode(), name, "text/html; charset=utf-8")
