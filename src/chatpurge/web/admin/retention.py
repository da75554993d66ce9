"""The page on which an admin sees and changes the retention period.

A shorter period erases chats for good, and so does a switch from last activity to creation. So either is
saved only from a confirmation page that showed how many, and only if that number has not grown and nobody has
changed the rule since.
"""

from typing import cast, get_args

from chatpurge.core import validate
from chatpurge.core.errors import Conflict
from chatpurge.core.model import CountedFrom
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
    is_outdated |= "saved" in visit.query and visit.query.get("rule", "creation") != present.counted_from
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


def _rule(visit: Visit, name: str) -> CountedFrom | None:
    """A form has no such field if the account cannot count from last activity."""
    given = visit.field(name) if visit.request.method == "POST" else visit.query.get(name)
    return cast(CountedFrom, validate.choice(name, given, get_args(CountedFrom))) if given else None


def _asked(visit: Visit) -> schemas.SetRetention:
    """The change that the form or the link asks for, with the rule that the admin saw when they asked."""
    has_seen = visit.request.method == "POST" or "expect_days" in visit.query
    return schemas.SetRetention(
        account_id=visit.account,
        retention_days=visit.number("days"),
        counted_from=_rule(visit, "counted_from"),
        expect_days=visit.number("expect_days") if has_seen else None,
        expect_counted_from=(_rule(visit, "expect_counted_from") or "creation") if has_seen else None,
    )


@admin.form("retention", "admin")
def choose(visit: Visit) -> Response:
    asked = _asked(visit)
    rule, seen = asked.counted_from, _rule(visit, "expect_counted_from")
    if asked.retention_days < visit.number("expect_days") or (seen, rule) == ("last_activity", "creation"):
        days, expected = asked.retention_days, asked.expect_days
        return visit.redirect(
            "shorten", days=days, expect_days=expected, counted_from=rule, expect_counted_from=seen
        )
    try:
        return _save(visit, asked, expect_expiring=0)
    except Conflict:
        return _period(visit, changed_meanwhile=True)


@admin.page("shorten", "admin", under="retention")
def ask(visit: Visit) -> Response:
    return _question(visit, _asked(visit))


@admin.form("shorten", "admin", under="retention")
def shorten(visit: Visit) -> Response:
    asked, shown = _asked(visit), visit.number("expect_expiring")
    try:
        return _save(visit, asked, expect_expiring=shown, was_exact=bool(visit.field("exact")))
    except Conflict:
        return _question(visit, asked, shown=shown)


def _question(visit: Visit, asked: schemas.SetRetention, *, shown: int | None = None) -> Response:
    """`shown` is the count that the admin confirmed, if they did."""
    body = asked.model_copy(update={"dry_run": True, "expect_days": None, "expect_counted_from": None})
    plan = visit.run(purging.set_retention, body=body)
    seen = (asked.expect_days, asked.expect_counted_from)
    has_changed = asked.expect_days is not None and seen != (plan.from_days, plan.from_rule)
    if not plan.is_stricter:
        return _period(visit, changed_meanwhile=True) if has_changed else visit.redirect("retention")
    return visit.render(
        "shorten.html.j2",
        status=409 if has_changed or shown is not None else 200,
        plan=plan,
        apps=visit.run(retention_page.apps, account_id=visit.account),
        has_changed=has_changed,
        shown_count=shown,
    )


def _save(
    visit: Visit, asked: schemas.SetRetention, *, expect_expiring: int, was_exact: bool = False
) -> Response:
    body = asked.model_copy(update={"expect_expiring": expect_expiring, "expect_all_counted": was_exact})
    saved, _ = visit.run(purging.set_retention, body=body), visit._
    said = [
        _.plural(
            "Saved. Chats are kept for {count} day.", "Saved. Chats are kept for {count} days.", saved.to_days
        )
    ]
    if saved.to_rule == "last_activity":
        said.append(_("The period starts again whenever a chat is written to."))
    elif saved.from_rule == "last_activity":
        said.append(_("The period now starts when a chat is created."))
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
    rule = saved.to_rule if saved.to_rule == "last_activity" else None
    return visit.redirect("retention", saved=saved.to_days, rule=rule, notice=_.sentences(said))
