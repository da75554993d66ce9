"""What model providers keep: those of the connections, and those that the apps are assumed to call."""

from functools import partial

from chatpurge.catalogue import assumed_models, exposure
from chatpurge.catalogue.catalogue import Catalogue
from chatpurge.connectors.connections import served_elsewhere
from chatpurge.evidence import receipt_phrases
from chatpurge.evidence.translation import translatable
from chatpurge.web.http import Response
from chatpurge.web.routing import admin
from chatpurge.web.visit import Visit


@admin.page("providers", "admin", nav=(2, translatable("Model providers")))
def providers(visit: Visit) -> Response:
    connections, catalogue = visit.settings.connections, Catalogue(visit.settings.catalogue)
    # Another company's service behind OpenAI's protocol does not have OpenAI's terms.
    elsewhere = served_elsewhere(connections)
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
