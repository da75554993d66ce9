"""The account's deletions, and their receipts."""

from chatpurge.core.errors import NotFound
from chatpurge.evidence.translation import translatable
from chatpurge.operations import retention_page
from chatpurge.web import receipts
from chatpurge.web.http import Response
from chatpurge.web.routing import admin
from chatpurge.web.visit import Visit


@admin.page("deletions", "admin", nav=(1, translatable("Deletions")))
def deletions(visit: Visit) -> Response:
    return _listing(visit, not_found=False)


def _listing(visit: Visit, *, not_found: bool) -> Response:
    shows_all = visit.query.get("view") == "all"
    found = visit.run(
        retention_page.deletions,
        account_id=visit.account,
        view="all" if shows_all else "recent",
        cursor=None if not_found else visit.query.get("cursor"),
    )
    status = 404 if not_found else 200
    return visit.render("deletions.html.j2", status=status, found=found, all=shows_all, not_found=not_found)


@admin.page("receipt", "admin", under="deletions")
def receipt(visit: Visit) -> Response:
    try:
        return receipts.page(visit, visit.account)
    except NotFound:
        return _listing(visit, not_found=True)
