"""Erasing what our own table keeps of a chat whose source was removed.

The danger is that a hidden chat's rows are the only way to the rest of it in the app. So they go only under
a waiver, which puts the app's store on the receipt, and only the batch calls this, after cooldown and holds.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from chatpurge.aws.dynamo import Refused
from chatpurge.aws.parallel import each
from chatpurge.core import keys
from chatpurge.core.keys import Key
from chatpurge.core.model import PassResult, PurgeRecord, Selection, Subject
from chatpurge.deployment.context import Pipeline, search_in_turn
from chatpurge.ledger.hiding import Target
from chatpurge.sources.mapped import hidden_rows
from chatpurge.sources.mapped.chats import Chat
from chatpurge.sources.mapped.finding import selector
from chatpurge.sources.protocol import SearchPage


def erase_waived(pipeline: Pipeline, records: Sequence[PurgeRecord]) -> dict[Key, PassResult]:
    """A record without a waiver gets no result."""
    stores = pipeline.stores
    waived = [record for record in records if record.source in pipeline.terms.waived_sources(record)]
    results = {record.key: PassResult() for record in waived}
    for key, listing in hidden_rows.listings(stores, waived).items():
        results[key].found = True
        parked = hidden_rows.read(stores, listing.subject)
        with suppress(Refused):
            hidden_rows.discard(stores, listing, parked)
            results[key].rows = len(parked.rows)
    left = hidden_rows.listings(stores, waived)
    for key, result in results.items():
        result.empty = key not in left
    return results


def search_with_hidden(
    pipeline: Pipeline, account: str, selection: Selection, cursor: str | None
) -> Iterator[SearchPage]:
    """A purge is not over while our own table keeps a chat that it covers, though its source was removed."""
    selects = selector(selection, account)

    def hidden_in(source: str, position: str | None) -> SearchPage:
        subjects, position = hidden_rows.page(pipeline.stores, source, keys.hidden_prefix(account), position)
        return SearchPage([Target(one) for one in subjects if selects(Chat.of(one))], position)

    finders: dict[str, Callable[[str | None], SearchPage]] = {
        **{name: partial(source.find, account, selection) for name, source in pipeline.sources.items()},
        **{name: partial(hidden_in, name) for name in pipeline.terms.removed(account)},
    }
    return search_in_turn(finders, cursor)


def still_hidden(pipeline: Pipeline, subjects: Sequence[Subject]) -> Iterator[Subject]:
    """The chats with these ids that our own table still keeps for a removed source."""
    stores, chats = pipeline.stores, {(one.account, one.id) for one in subjects if one.kind == "chat"}
    for account in {account for account, _ in chats}:
        prefixes = [keys.hidden_prefix(*one) for one in chats if one[0] == account]
        for source in pipeline.terms.removed(account):
            page = partial(hidden_rows.page, stores, source, cursor=None)
            if page(keys.hidden_prefix(account))[0]:
                yield from (one for found, _ in each(page, prefixes, stores.threads) for one in found)
