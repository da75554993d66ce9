"""Shows the customer's version of the receipt that the query parameters `kind` and `id` select."""

from collections.abc import Sequence
from typing import Any

from chatpurge.core import validate
from chatpurge.evidence import pages, receipt_views
from chatpurge.evidence.receipts import with_user_ids
from chatpurge.web.http import Response, download
from chatpurge.web.visit import Visit

_KINDS = ("chat", "file", "folder", "request", "user", "account")
# Keeps the page under the 6 MB that a function may answer with.
_MOST_IDS = 10_000
_TOOLS_STYLE = """
.tools { display: flex; flex-wrap: wrap; gap: 0 1.4rem; max-width: 58rem; margin: 0 auto;
  padding: .5rem 1rem; }
.tools a { padding: .3rem 0; }
.tools a:first-child { margin-right: auto; }
.tools + .sheet { margin-top: 0; }
@media print { .tools { display: none; } }
"""


def subject_of(visit: Visit, account: str) -> dict[str, Any]:
    kind = validate.choice("kind", visit.query.get("kind"), _KINDS)
    return {f"{kind}_id": visit.query.get("id", ""), "account_id": account}


def page(visit: Visit, account: str, user_ids: Sequence[str] = (), only_user: str | None = None) -> Response:
    """`user_ids` is the list of a request for users. `only_user` is its user, if it had just one."""
    _, subject = visit._, {"user_id": only_user} | subject_of(visit, account)
    whole = with_user_ids(visit.client.receipt(most_items=_MOST_IDS, **subject), user_ids)
    if whole.cursor:
        whole.notes.append(
            _("This page lists only the first {number} ids.", number=_.number(len(whole.items)))
        )
    html = receipt_views.as_html(whole, _.lang, _.timezone)
    if "download" in visit.query:
        return download(html.encode(), f"receipt-{whole.kind}-{whole.id}.html", "text/html; charset=utf-8")
    back = visit.url("progress", **visit.query) if visit.may("progress") else visit.url("deletions")
    tools = pages.render("web/templates/receipt_tools.html.j2", _, visit=visit, back=back)
    # The page's security policy allows one stylesheet, so the toolbar's rules join the receipt's.
    html = html.replace("</style>", f"{_TOOLS_STYLE}</style>", 1)
    return Response(200, html.replace("<body>", f"<body>{tools}", 1))
