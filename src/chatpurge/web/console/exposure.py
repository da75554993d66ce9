"""Who holds a prompt, why, for how long and where."""

from functools import partial

from chatpurge.catalogue.catalogue import Catalogue
from chatpurge.core.errors import NotFound
from chatpurge.evidence import receipt_phrases
from chatpurge.evidence.translation import translatable
from chatpurge.operations.exposure import get_exposure
from chatpurge.web.console.common import form_page, given, no_account, who
from chatpurge.web.http import Response
from chatpurge.web.routing import console
from chatpurge.web.visit import Visit


@console.page("exposure", *who(get_exposure), nav=(60, translatable("Exposure")))
def exposure(visit: Visit) -> Response:
    providers = Catalogue(visit.settings.catalogue).providers
    in_use = [one.provider for one in visit.settings.connections.values() if one.provider in providers]
    provider = given(visit, "provider") or [*in_use, *providers][0]
    page = partial(form_page, visit, "exposure.html.j2", providers=providers, provider=provider)
    try:
        report = visit.run(
            get_exposure,
            provider=provider,
            model=visit.query.get("model", "").strip() or None,
            region=visit.query.get("region", "").strip() or None,
            store=not given(visit, "no_store"),
            account_id=given(visit, "account"),
        )
    except NotFound:
        return page(no_account(visit), report=None)
    return page(None, report=report, phrase=partial(receipt_phrases.translated, lang=visit._.lang))
