"""One request to a page: who is asking, what they sent, and how to answer."""

import hmac
import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Concatenate, ParamSpec, TypeVar
from urllib.parse import quote, unquote, urlencode

from markupsafe import Markup
from werkzeug.http import dump_cookie

from chatpurge.aws.api import Api
from chatpurge.core.clock import Deadline
from chatpurge.core.errors import Forbidden, InvalidInput, SignedOut
from chatpurge.deployment.settings import Settings
from chatpurge.evidence import pages
from chatpurge.evidence.translation import LANGUAGES, Translator, catalogue
from chatpurge.ledger import sessions
from chatpurge.operations.call import Call
from chatpurge.operations.client import Client
from chatpurge.web import backend
from chatpurge.web.http import SCRIPT, Request, Response
from chatpurge.web.routing import Area

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")

# API Gateway gives up after 30 s, and the call that is started last may take 8 s or more.
_GATHERING_SECONDS = 12
_REPEATABLE = (sessions.read, sessions.sign_in, sessions.sign_out)


@dataclass(frozen=True)
class Site:
    settings: Settings
    api: Api


class _AreaTranslator(Translator):
    """Translates the shared layout's texts as well as the area's own."""

    def __init__(self, area: str, lang: str, timezone: str = "UTC") -> None:
        super().__init__(area, lang, timezone)
        further = catalogue("incidents", lang) if area == "console" else {}
        self._messages = {**catalogue("web", lang), **further, **self._messages}


class Visit:
    def __init__(self, site: Site, area: Area, request: Request) -> None:
        self._site = site
        self.settings = site.settings
        self.area = area
        self.request = request
        self.query = request.query
        self.client = Client(self.run, Deadline(_GATHERING_SECONDS))
        self.session_cookie = f"chatpurge_{area.name}"
        self.token = request.cookies.get(self.session_cookie, "")
        # Set once the token has been checked.
        self.signed_in: sessions.Session | None = None

    # Who is asking

    @property
    def session(self) -> sessions.Session:
        if self.signed_in is None:
            raise SignedOut("there is no session")
        return self.signed_in

    @property
    def account(self) -> str:
        """The account of the admin who is signed in."""
        if self.session.account is None:
            raise Forbidden
        return self.session.account

    def may(self, name: str, method: str = "GET") -> bool:
        """Whether to offer this page or, with "POST", this form."""
        route = self.area.routes.get((method, name))
        return route is not None and self.session.role in route.roles

    @cached_property
    def _(self) -> Translator:
        wishes = [self.query.get("lang"), self.request.cookies.get("chatpurge_lang"), *self.request.languages]
        lang = next((one for one in wishes if one in LANGUAGES), "en")
        with suppress(InvalidInput):
            return _AreaTranslator(self.area.name, lang, self.request.cookies.get("chatpurge_zone", "UTC"))
        return _AreaTranslator(self.area.name, lang)

    # What they sent

    def field(self, name: str) -> str:
        """Returns a field of the form, or "" if it is missing. Files are in `request.uploads`."""
        return self.request.form.get(name, "")

    def number(self, name: str) -> int:
        """Reads a whole number from the form or, on a GET, from the query."""
        try:
            return int(self.field(name) if self.request.method == "POST" else self.query.get(name, ""))
        except ValueError:
            raise InvalidInput.coded("not_a_number", name) from None

    def signature(self, text: str) -> str:
        """Signs the text with the session's token, which no other site knows."""
        return hmac.digest(self.token.encode(), text.encode(), "sha256").hex()

    def is_signed(self, text: str, signature: str) -> bool:
        return hmac.compare_digest(self.signature(text).encode(), signature.encode())

    # Asking the API

    def run(
        self,
        operation: Callable[Concatenate[Call, Arguments], Answer],
        /,
        *by_position: Arguments.args,
        **arguments: Arguments.kwargs,
    ) -> Answer:
        """Run one of `chatpurge.operations` as the session's principal. Give its arguments by name."""
        if by_position:
            raise TypeError("give an operation's arguments by name")
        return self.ask(operation, self.token, **arguments)

    def ask(self, function: Callable[..., Answer], token: str, /, **arguments: Any) -> Answer:
        if not 0 < len(token) <= 100:
            raise SignedOut("there is no session")
        # An HTTP connection can drop while the function is idle, and the next request's first call then
        # fails. For a POST that call is a session function, so those are retried. Other calls in a POST are
        # not.
        repeatable = self.request.method != "POST" or function in _REPEATABLE
        return backend.ask(self._site.api, token, function, arguments, repeatable=repeatable)

    # Answering

    def url(self, name: str, /, **query: object) -> str:
        given = urlencode({key: one for key, one in query.items() if one is not None}, quote_via=quote)
        return f"./{name}?{given}" if given else f"./{name}"

    def here(self, **changes: object) -> str:
        """This page with parts of its query changed. None removes one."""
        return self.url(self.request.name, **self.query | changes)

    def redirect(self, name: str, /, *, notice: str = "", **query: object) -> Response:
        return Response(303, headers={"location": self.url(name, **query)}, notice=notice)

    def render(self, template: str, /, *, status: int = 200, **values: object) -> Response:
        """`template` is in the area's directory, and extends `web/templates/layout.html.j2`."""
        return self.render_path(f"web/{self.area.name}/{template}", status, **values)

    def render_path(self, path: str, status: int, /, **values: object) -> Response:
        shared = {"visit": self, "url": self.url, "guard": self._guard, "script": Markup(SCRIPT)}
        response = Response(status, pages.render(path, self._, **shared, **values))
        if self.notice:
            response.cookies.append(self.cookie("chatpurge_notice", "", 0))
        return response

    def _guard(self) -> Markup:
        """A hidden field that proves that the form came from this session, and makes each form unique."""
        nonce = secrets.token_hex(12)
        return Markup('<input type="hidden" name="guard" value="{}.{}">').format(
            nonce, self.signature(f"form {nonce}")
        )

    def cookie(self, name: str, value: str, seconds: int) -> str:
        secure = not (self.settings.web_url or "").startswith("http:")
        # Without a `Path`, the browser limits the cookie to the area's directory, under whatever prefix.
        return dump_cookie(
            name, value, seconds, path=None, secure=secure, httponly=True, samesite="Lax", sync_expires=False
        )

    def notice_cookie(self, text: str) -> str:
        return self.cookie("chatpurge_notice", f"{self.signature(f'notice {text}')}.{quote(text)}", 60)

    @cached_property
    def notice(self) -> str:
        signature, _, text = unquote(self.request.cookies.get("chatpurge_notice", "")).partition(".")
        return text if self.signed_in and self.is_signed(f"notice {text}", signature) else ""

    @property
    def navigation(self) -> list[tuple[str, str, bool]]:
        """Each navigation entry's page name, its label, and whether it is the current page."""
        routes = self.area.routes
        here = routes.get((self.request.method, self.request.name))
        current = (here and here.under) or self.request.name
        entries = sorted((one.nav, name) for (_, name), one in routes.items() if one.nav and self.may(name))
        return [(name, self._(label), name == current) for (_, label), name in entries]
