"""Serves the pages: it finds the route, checks the session and the form, and turns an error into a page.

Another site must not be able to send a destructive form, and a double click must not run one twice. So every
POST must carry its session's signature, and is recorded in the sessions table before its handler runs.
"""

import json
import pkgutil
from contextlib import suppress
from importlib import import_module
from typing import Any

from aws_lambda_powertools import Logger
from pydantic import ValidationError

from chatpurge.aws.clients import where_raised
from chatpurge.aws.dynamo import tries
from chatpurge.core.errors import Conflict, Forbidden, Gone, InvalidInput, NotFound, SignedOut
from chatpurge.evidence.translation import translatable
from chatpurge.ledger import sessions
from chatpurge.operations.api.page_calls import invalid
from chatpurge.web import signing_in
from chatpurge.web.error_wording import worded
from chatpurge.web.http import Request, Response
from chatpurge.web.routing import AREAS, Route, admin
from chatpurge.web.visit import Site, Visit

logger = Logger(child=True)

# The second request of a double click waits about six seconds for the first one's redirect.
_WAITS_FOR_THE_FIRST = 16
_YEAR = 365 * 86400


class _StaleForm(Forbidden):
    pass


class _SentAlready(Conflict):
    pass


# The status, title and advice for each class of error. The first matching class decides.
_PROBLEMS: dict[type[Exception], tuple[int, str, str]] = {
    _StaleForm: (
        403,
        translatable("This form is out of date"),
        translatable("Nothing was changed. Open the page again, and send the form from there."),
    ),
    _SentAlready: (
        409,
        translatable("This form was sent already"),
        translatable("It was not carried out a second time. Check the result before you try again."),
    ),
    InvalidInput: (
        400,
        translatable("That could not be accepted"),
        translatable("Go back, correct it, and try again."),
    ),
    Forbidden: (
        403,
        translatable("You may not do this"),
        translatable("Your role does not allow it."),
    ),
    NotFound: (404, translatable("Not found"), translatable("There is nothing at this address.")),
    Gone: (410, translatable("It is gone"), translatable("It was deleted, or its account was closed.")),
    Conflict: (
        409,
        translatable("That cannot be done now"),
        translatable("Something has changed in the meantime. Open the page again to see how things stand."),
    ),
    Exception: (
        500,
        translatable("Something went wrong"),
        translatable("If you were changing something, check whether it was saved. Try again in a moment."),
    ),
}

for _area in AREAS.values():
    signing_in.add_to(_area)
    _package = import_module(f"{__package__}.{_area.name}")
    for _module in pkgutil.iter_modules(_package.__path__):
        import_module(f"{_package.__name__}.{_module.name}")


def serve(site: Site, event: dict[str, Any]) -> dict[str, Any]:
    request = Request(event)
    visit = Visit(site, AREAS.get(request.area, admin), request)
    try:
        response = _answer(visit)
    except SignedOut:
        response = signing_in.signed_out(visit)
    except Exception as error:
        response = _problem(visit, invalid(error) if isinstance(error, ValidationError) else error)
    if response.notice:
        response.cookies.append(visit.notice_cookie(response.notice))
    if "lang" in request.query:
        response.cookies.append(visit.cookie("chatpurge_lang", visit._.lang, _YEAR))
    return response.event()


def _answer(visit: Visit) -> Response:
    request = visit.request
    if request.name in AREAS:
        return visit.redirect(f"{request.name}/")
    if request.area not in AREAS:
        raise NotFound
    is_post = request.method == "POST"
    # `Origin` cannot be checked, because browsers send "null" when a page forbids referrers.
    if is_post and request.headers.get("sec-fetch-site", "same-origin") not in ("same-origin", "none"):
        raise _StaleForm
    route = visit.area.routes.get(("GET" if request.method == "HEAD" else request.method, request.name))
    if route is not None and not route.roles:
        return route.handler(visit)

    session = visit.ask(sessions.read, visit.token)
    if session.role not in visit.area.roles:
        raise Forbidden
    visit.signed_in = session
    if route is None:
        raise NotFound
    if session.role not in route.roles:
        raise Forbidden
    if is_post:
        nonce, _, signature = visit.field("guard").partition(".")
        if not visit.is_signed(f"form {nonce}", signature):
            raise _StaleForm
        if "redisplay" in request.form:
            return _redisplay(visit)
    return _once(visit, route) if route.once else route.handler(visit)


def _redisplay(visit: Visit) -> Response:
    """Shows a form again as it was typed, without carrying it out. Back and the language switch use this."""
    if not visit.may(visit.request.name):
        raise NotFound
    return visit.area.routes["GET", visit.request.name].handler(visit)


def _once(visit: Visit, route: Route) -> Response:
    """Runs a form's handler once. After a crash the form stays used, as it may have changed something."""
    form = visit.request.fingerprint
    for _ in tries(_WAITS_FOR_THE_FIRST):
        if (led_to := visit.ask(sessions.claim_form, visit.token, form=form)) is None:
            break
        if led_to:
            location, notice = json.loads(led_to)
            return Response(303, headers={"location": location}, notice=notice)
    else:
        raise _SentAlready
    try:
        response = route.handler(visit)
    except (InvalidInput, ValidationError, Forbidden, Gone):
        _finish(visit, form, None)
        raise
    location_header = response.headers.get("location")
    _finish(visit, form, location_header and json.dumps([location_header, response.notice]))
    return response


def _finish(visit: Visit, form: str, led_to: str | None) -> None:
    # The handler has run, so an error here must not be shown. A repeat is refused even without this write.
    with suppress(Exception):
        visit.ask(sessions.finish_form, visit.token, form=form, led_to=led_to)


def _problem(visit: Visit, error: Exception) -> Response:
    status, title, advice = next(one for kind, one in _PROBLEMS.items() if isinstance(error, kind))
    if status == 500:
        logger.error("A page failed", extra=where_raised(error))
    detail = "" if status == 500 else worded(visit, error)
    return visit.render_path(
        "web/templates/problem.html.j2", status, title=visit._(title), advice=visit._(advice), detail=detail
    )
