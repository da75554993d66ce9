"""The one place where the pipeline's parts are put together."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial

from chatpurge.aws.stores import Stores
from chatpurge.catalogue import assumed_models
from chatpurge.catalogue.catalogue import Catalogue
from chatpurge.catalogue.model_names import parse_bedrock
from chatpurge.connectors import registry as connectors
from chatpurge.connectors.connections import Connection, LambdaConnection, SearchedStore
from chatpurge.connectors.deleting import Deleter
from chatpurge.connectors.protocol import Connector
from chatpurge.core import clock, keys, kinds
from chatpurge.core.model import PurgeRecord, Selection
from chatpurge.core.paging import Cursor
from chatpurge.deployment import assumed_copies
from chatpurge.deployment.settings import Settings
from chatpurge.deployment.terms import ConnectionTerms, Span, StoreTerms, Terms, TermsHistory
from chatpurge.ledger.findings import FindingsHistory
from chatpurge.ledger.store_proofs import Proofs
from chatpurge.sources import registry
from chatpurge.sources.protocol import SearchPage, SourceTerms

# The settings of a connection that say where its store is, and those that have no bearing on what it finds.
_PLACING = {"provider", "base_url", "index", "memory", "project", "bucket", "region", "function", "database"}
_NOT_SEARCHING = {"mode", "users", "snapshot_days", "backup_days", "ca", "tls", "may_change"}
# A database can have its address in its secret.
_ALSO_PLACING = {"postgres": {"secret", "host", "port"}}


def _connection_terms(connection: Connection) -> ConnectionTerms:
    # Without defaults, so that a setting which a later release adds changes no digest.
    placing = _PLACING | _ALSO_PLACING.get(connection.provider, set())
    place = connection.model_dump_json(include=placing, exclude_defaults=True)
    lookup = connection.model_dump_json(exclude=_NOT_SEARCHING, exclude_defaults=True)
    return ConnectionTerms(
        place=None if place == "{}" else keys.digest(connection.provider, place),
        lookup=keys.digest(connection.provider, lookup),
        enforced=not isinstance(connection, SearchedStore) or connection.mode == "enforce",
    )


class _SourcesCursor(Cursor):
    source: str = ""
    position: str | None = None


def search_in_turn(
    finders: Mapping[str, Callable[[str | None], SearchPage]], cursor: str | None
) -> Iterator[SearchPage]:
    """Search the named sources one after another. A page's cursor resumes after it; the last has none."""
    at, names = _SourcesCursor.read(cursor), list(finders)
    # If the cursor's source has been removed, the search starts again. It may repeat chats, but misses none.
    first, position = (names.index(at.source), at.position) if at.source in names else (0, None)
    for name, following in zip(names[first:], [*names[first + 1 :], None], strict=True):
        while True:
            found = finders[name](position)
            position = found.cursor
            upcoming = name if position is not None else following
            yield replace(
                found, cursor=upcoming and _SourcesCursor(source=upcoming, position=position).text()
            )
            if position is None:
                break


class Pipeline:
    def __init__(self, stores: Stores, settings: Settings) -> None:
        self.stores = stores
        self.settings = settings
        self.config = stores.config
        self.sources = registry.configured(stores, settings.sources)
        self.deleter = Deleter(settings.connections, stores.clients.session)
        self.terms = TermsHistory(stores, self._present_terms)
        self.findings = FindingsHistory(stores)
        self.proofs = Proofs(stores)

    def refresh(self) -> None:
        """Read the new editions of the terms and the new findings. Call it before gathering facts."""
        self.terms.refresh()
        self.findings.refresh()

    def _present_terms(self) -> Terms:
        connections = self.settings.connections
        return Terms(
            sources={name: self._source_terms(name) for name in self.sources},
            functions=tuple(name for name, one in connections.items() if one.provider == "lambda"),
            stores={
                name: self._store_terms(name, one.provider)
                for name, one in connections.items()
                if kinds.is_told(one.provider)
                and (not isinstance(one, LambdaConnection) or one.users or self.connectors[name].keeps)
            },
            providers=self.catalogue.providers,
            connections={
                name: _connection_terms(one)
                for name, one in connections.items()
                if kinds.is_own_store(one.provider)
            },
        )

    def _store_terms(self, name: str, provider: str) -> StoreTerms:
        connector, connection = self.connectors[name], self.settings.connections[name]
        return StoreTerms(
            provider=provider,
            kinds=tuple(sorted(connector.kinds)),
            keeps=connector.keeps,
            account=connection.account if isinstance(connection, SearchedStore) else None,
        )

    def _source_terms(self, name: str) -> SourceTerms:
        models, catalogue = self.settings.assumed_by_source.get(name, ()), self.catalogue
        left = [
            copy for one in models for copy in assumed_models.remaining(catalogue, one, self.config.region)
        ]
        regions = (
            parse_bedrock(one.model or "").region or one.region or self.config.region
            for one in models
            if one.provider == "bedrock"
        )
        notes = (assumed_models.note(catalogue, one) for one in models)
        return self.sources[name].terms.but(
            bedrock_regions=tuple(dict.fromkeys(regions)),
            assumed=tuple({copy.model_dump_json(): copy for copy in left}.values()),
            assumptions=tuple({str(note): note for note in notes}.values()),
        )

    @cached_property
    def connectors(self) -> dict[str, Connector]:
        session = self.stores.clients.session
        return connectors.configured(self.settings.connections, session, self.deleter, self.stores.threads)

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue(self.settings.catalogue)

    def search(self, account: str, selection: Selection, cursor: str | None) -> Iterator[SearchPage]:
        finders = {name: partial(source.find, account, selection) for name, source in self.sources.items()}
        return search_in_turn(finders, cursor)

    def keep_until(self, record: PurgeRecord, now: int, providers: Iterable[str] = ()) -> int:
        """When a confirmed purge record, and so its receipt, may expire.

        That is after `receipt_days`, and at least a day past the last date that the receipt can name.
        """
        days = [self.config.receipt_days, self.findings.receipt_days]
        if assumed := assumed_copies.longest_days(self.terms, record):
            days.append(assumed + 1)
        named = {*providers, *(self.config.providers.values() if record.tracked or record.progress else ())}
        for terms in self.terms.during(Span.of(record)):
            unreachable = (copy for one in terms.sources_of(record).values() for copy in one.unreachable)
            days += [math.ceil(copy.days) + 1 for copy in unreachable if copy.days]
            days += [
                math.ceil(one.days) + 2 for store in terms.stores.values() for one in store.keeps if one.days
            ]
            if named:
                days.append(math.ceil(terms.catalogue.longest_days(named)) + 2)
        return now + max(days) * clock.DAY
