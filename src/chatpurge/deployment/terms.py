"""The terms of a purge: the settings that say what it must reach, and what it cannot.

The danger is that a change of settings makes a purge forget a store, or a receipt forget a copy. So every
version of the terms, called an edition, is kept, and a purge must satisfy each edition that was in force
while it was open. A purge record does not store the settings. They are looked up by the record's dates,
and by the number of the edition under which it was confirmed. The editions also list every store that the
deployment ever had.
"""

import math
import threading
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

from chatpurge.aws.dynamo import tries
from chatpurge.aws.stores import Stores
from chatpurge.catalogue import catalogue_terms
from chatpurge.catalogue.catalogue import Catalogue
from chatpurge.connectors.one_by_one import FUNCTION_KINDS
from chatpurge.connectors.protocol import Kept, SubjectKind
from chatpurge.core import clock
from chatpurge.core.errors import Conflict
from chatpurge.core.facts import Fact
from chatpurge.core.model import BUILTIN, Copy, PurgeRecord, Stored, Subject
from chatpurge.ledger import source_waivers
from chatpurge.ledger import terms as stored
from chatpurge.ledger.source_waivers import SourceWaiver
from chatpurge.sources.protocol import SourceTerms


class StoreTerms(Stored):
    provider: str
    # The kinds of subject whose purges it is told about.
    kinds: tuple[SubjectKind, ...]
    keeps: tuple[Kept, ...] = ()
    # The one account whose data it holds, if the settings say so.
    account: str | None = None


class ConnectionTerms(Stored):
    """Identifies a connected store, and the way in which it is searched."""

    # A digest of the settings that say where it is. It stays the same if the connection is renamed.
    place: str | None = None
    # A digest of all the settings by which data is looked for: see `ledger/store_proofs.py`.
    lookup: str | None = None
    enforced: bool = True


class ToldStore(NamedTuple):
    """A connection that is told of purges, as one edition of the terms has it."""

    name: str
    provider: str
    kinds: frozenset[str]
    place: str | None
    lookup: str | None
    enforced: bool

    def is_same(self, other: "ToldStore") -> bool:
        if self.place is not None and self.place == other.place:
            return True
        # A `lambda` connection keeps its identity if it is pointed at another Lambda function, because the
        # function is only the way to the store.
        by_name = self.provider == "lambda" or None in (self.place, other.place)
        return by_name and (self.name, self.provider) == (other.name, other.provider)


class Terms(Stored):
    sources: dict[str, SourceTerms]
    # The `lambda` connections. One is in `stores` too if it erases users' data or says that it keeps some.
    functions: tuple[str, ...]
    stores: dict[str, StoreTerms] = {}  # noqa: RUF012
    providers: dict[str, catalogue_terms.Terms]
    # Every connection but those to model providers.
    connections: dict[str, ConnectionTerms] = {}  # noqa: RUF012

    def stores_of(self, account: str) -> dict[str, StoreTerms]:
        return {name: one for name, one in self.stores.items() if one.account in (None, account)}

    def told_of(self, kind: str, account: str) -> dict[str, str]:
        """The connections that hear of each purge of this kind, with their providers."""
        functions = dict.fromkeys(self.functions if kind in FUNCTION_KINDS else (), "lambda")
        stores = self.stores_of(account)
        return functions | {name: one.provider for name, one in stores.items() if kind in one.kinds}

    def told_stores(self, account: str) -> list[ToldStore]:
        kinds: dict[str, set[str]] = {name: set(FUNCTION_KINDS) for name in self.functions}
        providers = dict.fromkeys(self.functions, "lambda")
        for name, store in self.stores_of(account).items():
            kinds[name], providers[name] = kinds.get(name, set()) | set(store.kinds), store.provider
        unknown = ConnectionTerms()
        return [
            ToldStore(name, providers[name], frozenset(own), **dict(self.connections.get(name, unknown)))
            for name, own in kinds.items()
        ]

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue.of(self.providers)

    def holding(self, account: str) -> dict[str, SourceTerms]:
        return {name: one for name, one in self.sources.items() if one.account in (None, account)}

    def sources_of(self, record: Subject) -> dict[str, SourceTerms]:
        if record.kind in ("account", "request"):
            return self.holding(record.account)
        is_held_there = record.source in self.sources and record.kind != "copy"
        return {record.source: self.sources[record.source]} if is_held_there else {}


class Span(NamedTuple):
    start: int
    # None while the purge is open.
    end: int | None

    @classmethod
    def of(cls, *records: PurgeRecord) -> "Span":
        ends = [record.confirmed_at for record in records if record.confirmed_at is not None]
        start = min(record.scheduled_at or record.hidden_at or clock.now() for record in records)
        return cls(start, max(ends) if len(ends) == len(records) else None)


class TermsHistory:
    """Reads, caches and adds to the editions of the terms. Safe to share between threads."""

    def __init__(self, stores: Stores, present: Callable[[], Terms]) -> None:
        self._stores = stores
        self._make_present = present
        self._editions: list[stored.Edition] = []
        self._by_digest: dict[str, Terms] = {}
        self._lock = threading.Lock()

    @cached_property
    def present(self) -> Terms:
        return self._make_present()

    @cached_property
    def _text(self) -> str:
        return self.present.model_dump_json(exclude_defaults=True)

    @cached_property
    def _digest(self) -> str:
        return stored.digest(self._text)

    def refresh(self) -> None:
        """Read the new editions, and add this process's terms if they differ from the last."""
        ours = self._digest
        self._by_digest[ours] = self.present
        for _ in tries():
            if (editions := self._read_on()) and editions[-1].digest == ours:
                return
            stored.append(self._stores, len(editions), self._text)
            if self._read_on()[-1].digest == ours:
                return
        raise Conflict("the deployment's settings kept changing; try again")

    def _read_on(self) -> list[stored.Edition]:
        known = self._editions
        editions = known + stored.editions_from(self._stores, len(known))
        with self._lock:
            # Another thread may have read further meanwhile.
            self._editions = max(self._editions, editions, key=len)
            return self._editions

    def _history(self) -> list[stored.Edition]:
        if not self._editions:
            self.refresh()
        return self._editions

    def _terms(self, edition: stored.Edition) -> Terms:
        if edition.digest not in self._by_digest:
            self._by_digest[edition.digest] = Terms.model_validate_json(stored.text_of(self._stores, edition))
        return self._by_digest[edition.digest]

    def _cut(self, span: Span) -> tuple[list[stored.Edition], ...]:
        """The editions before, during and after. Edition 0 also covers all earlier time."""
        first = self.number_at(span.start)
        last = max(first, self.number_at(math.inf if span.end is None else span.end))
        editions = self._history()
        return editions[:first], editions[first : last + 1], editions[last + 1 :]

    def number_at(self, instant: float) -> int:
        """The number of the edition that was in force then."""
        return max((one.number for one in self._history() if one.since <= instant), default=0)

    @property
    def number(self) -> int:
        """The number of the edition that this process works by."""
        return next(one.number for one in reversed(self._history()) if one.digest == self._digest)

    def edition(self, number: int) -> Terms:
        editions = self._history()
        if number >= len(editions):
            editions = self._read_on()
        return self._terms(editions[min(number, len(editions) - 1)])

    def told_stores(self, number: int, account: str) -> list[ToldStore]:
        """The connections that were told of the account's purges under an edition."""
        told = self.edition(number).told_stores(account)
        return [one._replace(**dict(self._connection(number, one.name))) for one in told]

    def _connection(self, number: int, name: str) -> ConnectionTerms:
        if (own := self.edition(number).connections.get(name)) is not None:
            return own
        # An earlier release wrote this edition without digests, so the first later ones are used.
        later = (self._terms(one).connections for one in self._history()[number + 1 :])
        return next(filter(None, later), {}).get(name, ConnectionTerms()).but(enforced=True)

    def lookups(self, number: int, source: SourceTerms) -> dict[str, str]:
        """A source's `lookups`. For an edition of an earlier release, those of the first that has them."""
        later = (one for own in self._history()[number:] for one in self._terms(own).sources.values())
        return source.lookups or next(
            (one.lookups for one in later if one.store == source.store and one.lookups), {}
        )

    def stamped(self, record: PurgeRecord) -> PurgeRecord:
        """The record, with the present edition's number if it is confirmed. Call it before saving."""
        return record.but(edition=self.number) if record.state == "confirmed" else record

    def confirmed_under(self, record: PurgeRecord) -> int:
        return self.number_at(record.confirmed_at or math.inf) if record.edition is None else record.edition

    def listed_under(self, parent: PurgeRecord) -> int:
        """The edition whose sources and connections a request, folder or account has worked through."""
        noted = parent.progress.edition if parent.progress else None
        return self.number_at(parent.hidden_at or math.inf) if noted is None else noted

    def still_stands(self, record: PurgeRecord, answer: Copy) -> bool:
        """Whether a store's answer is still valid.

        It is not if the purge was repeated since, or the store's settings have changed.
        """
        if (answer.settled_at or 0) < (record.asked_again_at or 0):
            return False
        if (now := self.present.connections.get(answer.connection)) is None:
            return True
        if answer.error == "Observed":
            return not now.enforced
        # An edition counts from the instant after it was written.
        then = self._connection(self.number_at(answer.tracked_at + 1), answer.connection)
        return answer.outcome == "waived" or then.lookup in (None, now.lookup)

    def during(self, span: Span) -> list[Terms]:
        return [self._terms(edition) for edition in self._cut(span)[1]]

    def with_ends(self, span: Span) -> list[tuple[Terms, int | None]]:
        """As `during`, each with the instant at which the next took its place."""
        _, during, after = self._cut(span)
        return [
            (self._terms(one), following.since if following else None)
            for one, following in zip(during, [*during[1:], *after, None], strict=False)
        ]

    @property
    def recorded_since(self) -> int:
        return self._history()[0].since

    def is_recorded_at(self, instant: int) -> bool:
        """Whether the terms of that time are stored. Those before the first edition are only presumed."""
        return instant + 1 >= self.recorded_since

    def told_of(self, record: PurgeRecord) -> dict[str, str]:
        """The connections that must be told of this purge, including any removed while it was open."""
        span = Span.of(record)
        # A purge that was reopened does not wait for a store that was removed while it was closed.
        during = self.during(span._replace(start=record.asked_again_at or span.start))
        return dict(one for terms in during for one in terms.told_of(record.kind, record.account).items())

    def lost_sources(self, record: PurgeRecord) -> dict[str, str]:
        """The sources that a request or an offboarding had to search and now cannot, with an error code."""
        span = Span.of(record)
        during = self.during(span._replace(start=record.asked_again_at or span.start))
        owed = (one for terms in during for one in terms.sources_of(record).items() if one[1].enforced)
        lost = {}
        for name, source in owed:
            # Sources are matched by their store, since a source can be renamed and a name reused.
            same = [one for one in self.present.sources_of(record).values() if one.store == source.store]
            if not any(one.enforced for one in same):
                lost[name] = "SourceObserved" if same else "UnknownSource"
        waived = self.waived_sources(record) if lost else ()
        return {name: code for name, code in lost.items() if name not in waived}

    def source_waivers(self, record: PurgeRecord) -> list[SourceWaiver]:
        """The account's waivers that were granted while the purge was open."""
        span = Span.of(record)
        granted = source_waivers.since(self._stores, record.account, span.start)
        return [one for one in granted if span.end is None or one.at <= span.end]

    def waived_sources(self, record: PurgeRecord) -> set[str]:
        """The sources that were waived while the purge was open. A waiver ends if its source comes back."""
        return {
            one.source
            for one in source_waivers.since(self._stores, record.account, Span.of(record).start)
            if not any(one.source in terms.sources for terms in self.during(Span(one.at + 1, None)))
        }

    def removed(self, account: str) -> dict[str, SourceTerms]:
        """The sources that the account once had, under names that are no longer in the settings."""
        ever = (one for terms in self.during(Span(0, None)) for one in terms.holding(account).items())
        return {name: source for name, source in ever if name not in self.present.sources}

    def removed_before(self, record: PurgeRecord) -> dict[str, SourceTerms]:
        """The sources that a purge would have searched, had they still been there."""
        # A chat that was found in no store has no date, and may live in any source of its account.
        is_unplaced = record.kind == "chat" and record.source == BUILTIN and record.created_at is None
        if not (is_unplaced or record.kind in ("account", "request")):
            return {}
        span, account = Span.of(record), record.account
        there = {one.store for terms in self.during(span) for one in terms.holding(account).values()}
        former = (one for own in self._cut(span)[0] for one in self._terms(own).holding(account).items())
        return {name: source for name, source in former if source.store not in there}

    def remaining(self, span: Span, under: Callable[[Terms], Iterable[Fact]]) -> list[Fact]:
        """The facts under each edition of the span. A later one can only prolong a copy that still exists."""
        _, during, after = self._cut(span)
        facts: list[Fact] = []
        for edition in (*during, *after):
            earlier = [(one.copy_named, one) for one in facts]
            for fact in under(self._terms(edition)):
                named = fact.copy_named
                same = [one for name, one in earlier if name == named]
                if any(_lasts(one) >= _lasts(fact) for one in same):
                    continue
                if edition in during or any(one.end > edition.since for one in same):
                    facts = [one for one in facts if one not in same] + [fact]
        return facts


def _lasts(fact: Fact) -> tuple[float, float]:
    return fact.end, fact.days or math.inf
