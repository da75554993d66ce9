"""Tries a connection on one chat or user, which proves a store whose purges have never found anything."""

from chatpurge.operations import connections
from chatpurge.web.console.common import form_page, given, meant_account, who
from chatpurge.web.error_wording import errors_beside_fields
from chatpurge.web.http import Response
from chatpurge.web.routing import console
from chatpurge.web.visit import Visit


@console.page("try-connection", *who(connections.try_connection), under="overview")
def ask(visit: Visit, errors: dict[str, str] | None = None) -> Response:
    return form_page(visit, "overview_parts/trial.html.j2", errors, trial=None)


@console.form("try-connection", *who(connections.try_connection), once=False, under="overview")
@errors_beside_fields(ask)
def try_connection(visit: Visit) -> Response:
    chat, user = given(visit, "chat"), given(visit, "user")
    if (chat is None) == (user is None):
        return ask(visit, {"chat": visit._("Give either a chat or a user.")})
    body = connections.TrialRequest(
        connection=given(visit, "connection") or "",
        account_id=meant_account(visit),
        chat_id=chat,
        user_id=user,
    )
    trial = visit.run(connections.try_connection, body=body)
    return form_page(visit, "overview_parts/trial.html.j2", None, trial=trial)
