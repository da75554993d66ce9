"""The page on which an admin sees and changes the retention period.

A shorter period erases chats for good. So it is saved only from a confirmation page that showed how many, and
only if that number has not grown and nobody has changed the period since.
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
    present = visit.run(purging.get_retention, account_id=account)
    # A resubmitted form is not saved again, and redirects here with its first success notice. That notice is
    # wrong if the period has changed since.
    is_outdated = visit.query.get("saved") not in (None, str(present.retention_days))
    if is_outdated:
        visit.notice = ""
    response = visit.render(
        "retention.html.j2",
        status=409 if changed_meanwhile else 200,
        changed_meanwhile=changed_meanwhile,
        is_outdated=is_outdated,
        retention=present,
        apps=visit.run(retention_page.apps, account_id=account),
        upcoming=visit.run(retention_page.upcoming, account_id=account),
        history=visit.run(
            retention_page.period_changes, account_id=account, cursor=visit.query.get("cursor")
        ),
    )
    if is_outdated:
        response.cookies.append(visit.cookie("chatpurge_notice", "", 0))
    return response


@admin.form("retention", "admin")
def choose(visit: Visit) -> Response:
    days, seen = visit.number("days"), visit.number("expect_days")
    if days < seen:
        return visit.redirect("shorten", days=days, expect_days=seen)
    try:
        return _save(visit, days, seen, expect_expiring=0)
    except Conflict:
        return _period(visit, changed_meanwhile=True)


@admin.page("shorten", "admin", under="retention")
def ask(visit: Visit) -> Response:
    seen = visit.number("expect_days") if "expect_days" in visit.query else None
    return _question(visit, visit.number("days"), seen=seen)


@admin.form("shorten", "admin", under="retention")
def shorten(visit: Visit) -> Response:
    days, seen = visit.number("days"), visit.number("expect_days")
    shown = visit.number("expect_expiring")
    try:
        return _save(visit, days, seen, expect_expiring=shown, was_exact=bool(visit.field("exact")))
    except Conflict:
        return _question(visit, days, seen=seen, shown=shown)


def _question(visit: Visit, days: int, *, seen: int | None, shown: int | None = None) -> Response:
    """`seen` is the period that the admin last saw. `shown` is the count that they confirmed, if they did."""
    body = schemas.SetRetention(account_id=visit.account, retention_days=days, dry_run=True)
    plan = visit.run(purging.set_retention, body=body)
    has_changed = seen not in (None, plan.from_days)
    if days >= plan.from_days:
        return _period(visit, changed_meanwhile=True) if has_changed else visit.redirect("retention")
    return visit.render(
        "shorten.html.j2",
        status=409 if has_changed or shown is not None else 200,
        plan=plan,
        apps=visit.run(retention_page.apps, account_id=visit.account),
        has_changed=has_changed,
        shown_count=shown,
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
    said = [
        _.plural(
            "Saved. Chats are kept for {count} day.", "Saved. Chats are kept for {count} days.", saved.to_days
        )
    ]
    if at_once := saved.chats_expiring - saved.chats_in_apps:
        said.append(
            _.plural(
                "{count} chat can no longer be opened.", "{count} chats can no longer be opened.", at_once
            )
        )
    if saved.chats_in_apps:
        said.append(
            _.plural(
                "{count} chat of a connected app goes at the search that starts now.",
                "{count} chats of connected apps go at the search that starts now.",
                saved.chats_in_apps,
            )
        )
    if saved.chats_expiring:
        said.append(_("They appear under Deletions as they are processed."))
    return visit.redirect("retention", saved=saved.to_days, notice=_.sentences(said))
