"""Offboarding an account, cancelling that, and reopening it.

The danger is to erase the wrong customer. So the page says what the account holds, and its id must be typed.
"""

from chatpurge.operations import looking_up, purging, schemas
from chatpurge.operations.client import Selector
from chatpurge.web.console.common import account_of, form_page, ticket_of, who
from chatpurge.web.error_wording import errors_beside_fields
from chatpurge.web.http import Response
from chatpurge.web.routing import console
from chatpurge.web.visit import Visit


def _decision(visit: Visit) -> schemas.Decision:
    return schemas.Decision(account_id=account_of(visit), ticket=ticket_of(visit))


@console.page("offboard", *who(purging.offboard), under="accounts")
def ask_to_offboard(visit: Visit, errors: dict[str, str] | None = None) -> Response:
    selection = Selector(account_id=account_of(visit), everything=True)
    return form_page(
        visit, "offboard.html.j2", errors, selection=selection, counted=visit.client.preview(selection)
    )


@console.form("offboard", *who(purging.offboard), under="accounts")
@errors_beside_fields(ask_to_offboard)
def offboard(visit: Visit) -> Response:
    _ = visit._
    if visit.field("typed") != account_of(visit):
        return ask_to_offboard(visit, {"typed": _("That is not this account's id.")})
    visit.run(purging.offboard, body=_decision(visit))
    return visit.redirect("progress", account=account_of(visit), kind="account")


@console.page("cancel-offboarding", *who(purging.cancel_offboarding), under="accounts")
@console.page("reopen", *who(purging.reopen), under="accounts")
def ask_to_keep(visit: Visit, errors: dict[str, str] | None = None) -> Response:
    account = visit.run(looking_up.get_account, account_id=account_of(visit))
    return form_page(visit, "keep_account.html.j2", errors, account=account)


@console.form("cancel-offboarding", *who(purging.cancel_offboarding), under="accounts")
@errors_beside_fields(ask_to_keep)
def cancel(visit: Visit) -> Response:
    _ = visit._
    visit.run(purging.cancel_offboarding, body=_decision(visit))
    notice = _("The offboarding is cancelled. Nothing was lost.")
    return visit.redirect("show", account=account_of(visit), notice=notice)


@console.form("reopen", *who(purging.reopen), under="accounts")
@errors_beside_fields(ask_to_keep)
def reopen(visit: Visit) -> Response:
    _ = visit._
    visit.run(purging.reopen, body=_decision(visit))
    return visit.redirect("show", account=account_of(visit), notice=_("The account is open, and empty."))
