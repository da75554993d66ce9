"""What a provider keeps of calls that nobody tracked, going by the setting `assume_models`."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches

from chatpurge.catalogue import exposure
from chatpurge.catalogue.catalogue import Catalogue
from chatpurge.catalogue.model_names import base_model, listed_name
from chatpurge.core.copies import AssumedModel
from chatpurge.core.facts import Fact
from chatpurge.core.phrases import Phrase, Say
from chatpurge.core.wording import shown

# `assume_models` says only that a model was called. It does not imply uploads or other stored objects, so
# only these kinds of copy count.
_CALLS = {"response", "completion", "interaction"}


def problems(catalogue: Catalogue, models: Sequence[AssumedModel]) -> Iterator[str]:
    """Yields a message for each wrong entry. The message begins with the entry's index in the list."""
    for number, one in enumerate(models):
        if (terms := catalogue.providers.get(one.provider)) is None:
            yield f"{number}.provider: must be one of {', '.join(catalogue.providers)}"
        elif one.region and one.provider != "bedrock":
            yield f"{number}.region: goes only with the provider bedrock"
        elif one.model and listed_name(one.provider, one.model, terms.models) is None:
            close = get_close_matches(base_model(one.model), terms.models, n=1)
            yield (
                f"{number}.model: the catalogue does not list {shown(one.model)} for {one.provider}"
                + (f"; did you mean {close[0]}?" if close else ".")
                + " List it in the setting `catalogue`, or leave `model` out to report its terms as unknown"
            )


def kept(catalogue: Catalogue, one: AssumedModel, own_region: str) -> list[exposure.HeldCopy]:
    # For `describe`, None means all listed models. Here a missing model means an unlisted one, so "" is
    # passed.
    report = exposure.describe(
        catalogue, one.provider, model=one.model or "", region=one.region or own_region, store=one.store
    )
    entries = catalogue.providers[one.provider].copies
    not_of_calls = {name for name, entry in entries.items() if entry.kinds and _CALLS.isdisjoint(entry.kinds)}
    return [copy for copy in report.copies if copy.id not in not_of_calls]


def remaining(catalogue: Catalogue, one: AssumedModel, own_region: str) -> Iterator[Fact]:
    """Yields the copies that an untracked call leaves.

    They have no dates. Nothing deletes what the call stored, because its id is not known.
    """
    for copy in kept(catalogue, one, own_region):
        # If the retention starts only when the copy is deleted, it never starts here.
        never_starts = copy.starts == "deletion" and copy.deletable
        if line := copy.phrases:
            yield Fact(
                **dict(line.but(what=Say.assumed(what=line.what))),
                bound="until_deleted" if never_starts else copy.bound,
                days=None if never_starts else copy.days,
                assumed=True,
            )


def note(catalogue: Catalogue, one: AssumedModel) -> Phrase:
    provider = catalogue.providers[one.provider].title
    if one.model is None:
        return Say.assumed_provider(provider=provider)
    return Say.assumed_model(model=one.model, provider=provider)
