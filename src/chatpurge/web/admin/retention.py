"""The period: seeing it, and changing it.

The danger is that a shorter period makes chats go for good. So it is saved only from a page that said how
many, and only if neither that number has grown nor the period has changed since.
"""

from chatpurge.core.errors import Conflict
from chatpurge.evidence.translation import translatable
from chatpurge.operations import purging, retention_page, schemas
from chatpurge.web.http import Response
from chatpurge.web.routing import admin
from chatpurge.web.visit import Visit


@admin.page("retention", "admin", nav=(0, translatable("Retention period")))
def retention(visit: Visit) -> Response:
    return _period(visit, changed_meanwhile=False)


def _period(visit: Visit, *, changed_meanwhile: bool) -> Response:
    account = visit.account
    return visit.render(
        "retention.html.j2",
        status=409 if changed_meanwhile else 200,
        changed_meanwhile=changed_meanwhile,
        retention=visit.run(purging.get_retention, account_id=account),
        upcoming=visit.run(retention_page.upcoming, account_id=account),
        history=visit.run(
            retention_page.period_changes, account_id=account, cursor=visit.query.get("cursor")
        ),
    )


@admin.form("retention", "admin")
def choose(visit: Visit) -> Response:
    days, seen = visit.number("days"), visit.number("expect_days")
    if days < seen:
        return visit.redirect("shorten", days=days)
    try:
        return _save(visit, days, seen, expect_expiring=0)
    except Conflict:
        return _period(visit, changed_meanwhile=True)


@admin.page("shorten", "admin", under="retention")
def ask(visit: Visit) -> Response:
    return _question(visit, visit.number("days"), seen=None)


@admin.form("shorten", "admin", under="retention")
def shorten(visit: Visit) -> Response:
    days, seen = visit.number("days"), visit.number("expect_days")
    shown = visit.number("expect_expiring")
    try:
        return _save(visit, days, seen, expect_expiring=shown, was_exact=bool(visit.field("exact")))
    except Conflict:
        return _question(visit, days, seen=seen, shown=shown)


def _question(visit: Visit, days: int, *, seen: int | None, shown: int = 0) -> Response:
    """If the admin is asked again, `seen` and `shown` are the period and the count that they saw."""
    body = schemas.SetRetention(account_id=visit.account, retention_days=days, dry_run=True)
    plan = visit.run(purging.set_retention, body=body)
    if days >= plan.from_days:
        return visit.redirect("retention") if seen is None else _period(visit, changed_meanwhile=True)
    return visit.render(
        "shorten.html.j2", status=200 if seen is None else 409, plan=plan, seen=seen, shown_count=shown
    )


def _save(visit: Visit, days: int, seen: int, *, expect_expiring: int, was_exact: bool = False) -> Response:
    body = schemas.SetRetention(
        account_id=visit.account,
        retention_days=days,
        expect_days=seen,
        expect_expiring=expect_expiring,
        expect_all_counted=was_exact,
    )
    saved, _ = visit.run(purging.set_retention, body=body), visit._
    notice = _.plural(
        "Saved. Chats are kept for {count} day.", "Saved. Chats are kept for {count} days.", saved.to_days
    )
    return visit.redirect("retention", notice=notice)
