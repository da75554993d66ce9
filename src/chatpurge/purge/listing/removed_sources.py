"""Erasing the rows that our own table keeps for a hidden chat whose source was removed from the settings.

The danger is that those rows are the only way to find the rest of the chat in the app's stores. So they are
erased only after an operator has waived the source, which lists the app's store on the receipt. Only the
batch calls this, after it has checked the cooldown and the holds.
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
from chatpurge.ledger import source_waivers
from chatpurge.ledger.hiding import Target
from chatpurge.sources.mapped import hidden_rows
from chatpurge.sources.mapped.chats import Chat
from chatpurge.sources.mapped.finding import selector
from chatpurge.sources.protocol import SearchPage


def erase_waived(pipeline: Pipeline, records: Sequence[PurgeRecord]) -> dict[Key, PassResult]:
    """Erase our own table's rows for the records whose source is waived. The others get no result."""
    stores = pipeline.stores
    waived = [record for record in records if record.source in pipeline.terms.waived_sources(record)]
    # A record without a locator has nothing in the app.
    for account, source in {(one.account, one.source) for one in waived if one.locator}:
        source_waivers.note_rootless(stores, account, source)
    results = {record.key: PassResult() for record in waived}
    for key, listing in hidden_rows.listings(stores, waived).items():
        results[key].found = True
        hidden = hidden_rows.read(stores, listing.subject)
        with suppress(Refused):
            hidden_rows.discard(stores, listing, hidden)
            results[key].rows = len(hidden.rows)
    left = hidden_rows.listings(stores, waived)
    for key, result in results.items():
        result.empty = key not in left
    return results


def search_with_hidden(
    pipeline: Pipeline, account: str, selection: Selection, cursor: str | None
) -> Iterator[SearchPage]:
    """Search every source, and also the hidden chats that our own table still keeps for removed sources."""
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
