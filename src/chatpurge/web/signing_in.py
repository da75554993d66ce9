"""Signing in and out, the same in every area."""

import secrets

from aws_lambda_powertools import Logger

from chatpurge.aws.clients import where_raised
from chatpurge.core.errors import SignedOut
from chatpurge.ledger import sessions
from chatpurge.web.http import Response
from chatpurge.web.routing import Area, Route
from chatpurge.web.visit import Visit

logger = Logger(child=True)


def _offer(visit: Visit) -> Response:
    """Shows a button that signs in. Mail scanners open links, so opening one must not use it up."""
    token = visit.query.get("token", "")
    link = visit.ask(sessions.read_link, token)
    if link.role not in visit.area.roles:
        raise SignedOut("the link is for other pages")
    return visit.render_path(
        "web/templates/sign_in.html.j2", 200, token=token, link=link, attempt=secrets.token_urlsafe(32)
    )


def _sign_in(visit: Visit) -> Response:
    token = visit.ask(
        sessions.sign_in,
        visit.field("token"),
        roles=visit.area.roles,
        attempt=visit.field("attempt"),
        replacing=visit.token[:100],
    )
    response = visit.redirect(visit.area.home)
    response.cookies.append(visit.cookie(visit.session_cookie, token, sessions.SESSION_SECONDS))
    return response


def _sign_out(visit: Visit) -> Response:
    """This form needs no CSRF token, so that the button also works in a tab from an earlier session.

    Another site still cannot sign anyone out: its POST is refused earlier, and would carry no cookie.
    """
    response = visit.redirect("signed-out")
    if not visit.token:
        return response
    try:
        visit.ask(sessions.sign_out, visit.token)
    except Exception as error:
        # The cookie is cleared anyway, and the session expires within an hour.
        logger.error("A session was not ended", extra=where_raised(error))
    response.cookies.append(visit.cookie(visit.session_cookie, "", 0))
    return response


def signed_out(visit: Visit) -> Response:
    """Show the page that explains how to sign in again."""
    visit.signed_in = None
    why = {"sign-in": "link", "signed-out": "asked"}.get(visit.request.name, "session")
    return visit.render_path("web/templates/signed_out.html.j2", 200 if why == "asked" else 401, why=why)


def add_to(area: Area) -> None:
    area.add("GET", "sign-in", Route(_offer, ()))
    area.add("POST", "sign-in", Route(_sign_in, ()))
    area.add("POST", "sign-out", Route(_sign_out, ()))
    area.add("GET", "signed-out", Route(signed_out, ()))
    area.add("GET", "", Route(lambda visit: visit.redirect(area.home), area.roles))
