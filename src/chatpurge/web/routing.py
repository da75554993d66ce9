"""Which pages there are, and who may open each.

A page is a function in a module of `web/admin` or `web/console`, and every such module is loaded:

    @console.page("holds", *STAFF, nav=(30, translatable("Holds")))
    def list_holds(visit: Visit) -> Response:
        found = visit.run(holds.list_holds, cursor=visit.query.get("cursor"))
        return visit.render("holds.html.j2", found=found)

    @console.form("release", "operator", "legal")
    def release(visit: Visit) -> Response:
        visit.run(holds.release_hold, body=schemas.ReleaseHold(hold_id=visit.field("hold"), ...))
        return visit.redirect("holds", notice=visit._("The hold was released."))

A page's name is one part of the path, and ids go in the query. The roles here decide who sees and opens a
page. The API checks the caller's role again for each operation that the page runs.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from chatpurge.operations.call import Role
from chatpurge.operations.roles import STAFF
from chatpurge.web.http import Response

# A handler's argument is a `Visit`. That class is built on this module, which therefore cannot import it.
Handler = Callable[[Any], Response]
# A decorated handler keeps its own signature, so that a form can show its page again with errors.
AnyHandler = TypeVar("AnyHandler", bound=Handler)


class Route(NamedTuple):
    handler: Handler
    # A route without roles needs no session.
    roles: tuple[Role, ...]
    # The page's position and label in the navigation.
    nav: tuple[int, str] | None = None
    # The entry of the navigation that is highlighted while this page is open.
    under: str | None = None
    once: bool = False


@dataclass(frozen=True)
class Area:
    """A directory of the site, with its own cookie, templates and gettext domain."""

    name: str
    roles: tuple[Role, ...]
    home: str
    routes: dict[tuple[str, str], Route] = field(default_factory=dict)

    def page(
        self,
        name: str,
        role: Role,
        *roles: Role,
        nav: tuple[int, str] | None = None,
        under: str | None = None,
    ) -> Callable[[AnyHandler], AnyHandler]:
        """Registers the handler of a GET, which must change nothing."""
        return lambda handler: self.add("GET", name, Route(handler, (role, *roles), nav, under))

    def form(
        self, name: str, role: Role, *roles: Role, once: bool = True, under: str | None = None
    ) -> Callable[[AnyHandler], AnyHandler]:
        """Registers the handler of a POST, whose form must contain `{{ guard() }}`.

        A handler that changes something must redirect. If the form is then sent again, the browser gets the
        same redirect and the handler does not run. A form that changes nothing can pass `once=False`.
        """
        return lambda handler: self.add("POST", name, Route(handler, (role, *roles), None, under, once))

    def add(self, method: str, name: str, route: Route) -> Any:
        if self.routes.setdefault((method, name), route) is not route:
            raise ValueError(f"{method} {self.name}/{name} is there twice")
        return route.handler


admin = Area("admin", ("admin",), home="retention")
console = Area("console", STAFF, home="overview")
AREAS = {area.name: area for area in (admin, console)}
