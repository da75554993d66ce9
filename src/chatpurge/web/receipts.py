"""The receipt that the query's `kind` and `id` name, as the page that a customer gets."""

from collections.abc import Sequence
from typing import Any

from chatpurge.core import validate
from chatpurge.evidence import receipt_views
from chatpurge.evidence.receipts import with_user_ids
from chatpurge.web.http import Response, download
from chatpurge.web.visit import Visit

_KINDS = ("chat", "file", "folder", "request", "user", "account")
# Keeps the page under the 6 MB that a function may answer with.
_MOST_IDS = 10_000


def subject_of(visit: Visit, account: str) -> dict[str, Any]:
    kind = validate.choice("kind", visit.query.get("kind"), _KINDS)
    return {f"{kind}_id": visit.query.get("id", ""), "account_id": account}


def page(visit: Visit, account: str, user_ids: Sequence[str] = ()) -> Response:
    _ = visit._
    whole = with_user_ids(visit.client.receipt(most_items=_MOST_IDS, **subject_of(visit, account)), user_ids)
    if whole.cursor:
        whole.notes.append(
            _("This page lists only the first {number} ids.", number=_.number(len(whole.items)))
        )
    html = receipt_views.as_html(whole, _.lang, _.timezone)
    if "download" in visit.query:
        return download(html.encode(), f"receipt-{whole.kind}-{whole.id}.html", "text/html; charset=utf-8")
    return Response(200, html)
