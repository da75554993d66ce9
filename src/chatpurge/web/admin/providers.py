"""What model providers keep: those of the connections, and those that the apps are assumed to call."""

from functools import partial
from urllib.parse import urlsplit

from chatpurge.catalogue import assumed_models, exposure
from chatpurge.catalogue.catalogue import Catalogue
from chatpurge.connectors.connections import Connection, OpenAIConnection, served_elsewhere
from chatpurge.evidence import receipt_phrases
from chatpurge.evidence.translation import translatable
from chatpurge.web.http import Response
from chatpurge.web.routing import admin
from chatpurge.web.visit import Visit


def _is_stand_in(connection: Connection) -> bool:
    # The settings allow plain HTTP only on loopback.
    return isinstance(connection, OpenAIConnection) and urlsplit(connection.base_url).scheme == "http"


@admin.page("providers", "admin", nav=(2, translatable("Model providers")))
def providers(visit: Visit) -> Response:
    connections, catalogue = visit.settings.connections, Catalogue(visit.settings.catalogue)
    # Another company's service behind OpenAI's protocol does not have OpenAI's terms.
    # A server on loopback is the demo's stand-in for OpenAI itself, and receipts give OpenAI's terms for it.
    elsewhere = served_elsewhere({name: one for name, one in connections.items() if not _is_stand_in(one)})
    in_use = {elsewhere.get(name, one.provider) for name, one in connections.items()}
    known = sorted(name for name in catalogue.providers if name in in_use)
    # Another account's app is no business of this admin's.
    others = {
        name for name, one in visit.settings.sources.items() if one.account not in (None, visit.account)
    }
    assumed = (m for name, own in visit.settings.assumed_by_source.items() if name not in others for m in own)
    return visit.render(
        "providers.html.j2",
        reports=[exposure.describe(catalogue, one, model=None, region=None, store=True) for one in known],
        assumed=[
            (catalogue.providers[one.provider].title, one.model, assumed_models.kept(catalogue, one, ""))
            # The page names no place.
            for one in dict.fromkeys(one.model_copy(update={"region": None}) for one in assumed)
        ],
        has_unknown=any(one not in catalogue.providers for one in elsewhere.values()),
        phrase=partial(receipt_phrases.translated, lang=visit._.lang),
    )
