"""Who holds a prompt, why, for how long and where."""

from functools import partial
from typing import Any

from chatpurge.catalogue.catalogue import Catalogue
from chatpurge.evidence import receipt_phrases
from chatpurge.evidence.translation import translatable
from chatpurge.operations.exposure import get_exposure
from chatpurge.web.console.common import form_page, given, who
from chatpurge.web.error_wording import errors_beside_fields
from chatpurge.web.http import Response
from chatpurge.web.routing import console
from chatpurge.web.visit import Visit


def _providers(visit: Visit) -> dict[str, Any]:
    providers = Catalogue(visit.settings.catalogue).providers
    in_use = [one.provider for one in visit.settings.connections.values() if one.provider in providers]
    return {"providers": providers, "provider": given(visit, "provider") or [*in_use, *providers][0]}


def _form(visit: Visit, errors: dict[str, str]) -> Response:
    return form_page(visit, "exposure.html.j2", errors, report=None, **_providers(visit))


@console.page("exposure", *who(get_exposure), nav=(60, translatable("Exposure")))
@errors_beside_fields(_form)
def exposure(visit: Visit) -> Response:
    choice = _providers(visit)
    report = visit.run(
        get_exposure,
        provider=choice["provider"],
        model=visit.query.get("model", "").strip() or None,
        region=visit.query.get("region", "").strip() or None,
        store=not given(visit, "no_store"),
        account_id=given(visit, "account"),
    )
    phrase = partial(receipt_phrases.translated, lang=visit._.lang)
    return form_page(visit, "exposure.html.j2", None, report=report, phrase=phrase, **choice)
