"""Shows the copies that AWS itself makes, such as backups, as the last discovery run found them."""

from functools import partial

from chatpurge.core.phrases import store_named
from chatpurge.evidence import receipt_phrases
from chatpurge.evidence.translation import translatable
from chatpurge.ledger.findings import TITLES
from chatpurge.operations.discovering import StartLook, get_discovered, start_look
from chatpurge.web.console.common import given, who
from chatpurge.web.http import Response
from chatpurge.web.routing import console
from chatpurge.web.visit import Visit


@console.page("discovery", *who(get_discovered), nav=(65, translatable("Copies in AWS")))
def discovery(visit: Visit) -> Response:
    return visit.render(
        "discovery.html.j2",
        found=visit.run(get_discovered, cursor=given(visit, "cursor")),
        titles=TITLES,
        store_named=store_named,
        phrase=partial(receipt_phrases.translated, lang=visit._.lang),
    )


@console.form("discovery", *who(start_look), under="discovery")
def look(visit: Visit) -> Response:
    visit.run(start_look, body=StartLook())
    return visit.redirect(
        "discovery", notice=visit._("A look has been started. Reload this page in a minute.")
    )
