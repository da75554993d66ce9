"""For a receipt: each store that the deployment ever had, with its answer or as not asked.

The danger is to pass over a store in silence, since a reader takes that for "nothing is there". So the list
is made from every edition of the terms. Where a store's answers differ between subjects, the weakest counts.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from chatpurge.core import clock
from chatpurge.core.kinds import is_told
from chatpurge.core.model import BUILTIN, Copy, PurgeRecord, Selection
from chatpurge.core.receipt import Answer, StoreAnswer, WhyNotAsked
from chatpurge.deployment import known_stores, lookup_proofs
from chatpurge.deployment.context import Pipeline
from chatpurge.deployment.terms import Span, ToldStore
from chatpurge.ledger import findings, store_proofs
from chatpurge.retention import former_tables, kept_by_sources
from chatpurge.retention.scope import Scope
from chatpurge.sources.protocol import SourceTerms


class _Said(NamedTuple):
    answer: Answer
    why: WhyNotAsked | None = None
    # The kinds of subject whose lookups are unproven, if the connection has others that are proven.
    kinds: frozenset[str] = frozenset()

    @property
    def fields(self) -> dict[str, Any]:
        return {"answer": self.answer, "why": self.why}


_ANSWERED, _PENDING, _UNPROVEN = _Said("answered"), _Said("pending"), _Said("unproven")
_WEAKEST_FIRST: tuple[Answer, ...] = ("not_asked", "unproven", "pending", "answered")


def _weakest(said: Sequence[_Said]) -> _Said:
    weakest = min(said, key=lambda one: _WEAKEST_FIRST.index(one.answer))
    return weakest._replace(
        kinds=frozenset().union(*(one.kinds for one in said if one.answer == weakest.answer))
    )


class StoreToAsk(BaseModel):
    name: str
    provider: str
    of_user: bool = Field(
        description="It also erases what it keeps of the users themselves, such as memories."
    )
    enforced: bool = Field(description="If false, it is only observed, and nothing is deleted there.")
    proven: bool = Field(description="If false, nothing has ever been found there.")


def to_ask(pipeline: Pipeline, account: str, selection: Selection) -> list[StoreToAsk]:
    """For a preview: the connections that a purge of this selection will tell.

    It goes by the present terms alone, because reading their history may write an edition.
    """
    takes_users = selection.by_user and selection.created_before is None
    applies = {
        "chat": selection.file_id is None,
        "file": bool(selection.file_id or selection.folder_id or selection.with_files),
        "folder": selection.folder_id is not None,
        "user": takes_users,
        "account": selection.everything,
    }
    told = [one for one in pipeline.terms.present.told_stores(account) if any(map(applies.get, one.kinds))]
    proofs = store_proofs.read(pipeline.stores) if told else {}
    return [
        StoreToAsk(
            name=one.name,
            provider=one.provider,
            of_user=takes_users and "user" in one.kinds,
            enforced=one.enforced,
            proven=lookup_proofs.found_at(proofs, one.lookup) is not None,
        )
        for one in told
    ]


def of(pipeline: Pipeline, scope: Scope) -> list[StoreAnswer]:
    answers, builtin = _Answers(pipeline, scope), partial(StoreAnswer, name=BUILTIN, kind="source")
    former = (one.name for one in former_tables.holding(pipeline, scope) if one.gone_at is None)
    return [
        builtin(answer="answered" if scope.is_done else "pending"),
        *(builtin(part=findings.table(name), answer="not_asked", why="former_table") for name in former),
        *answers.of_sources(),
        *answers.of_told_stores(),
        *answers.of_tracked_stores(),
    ]


class _Answers:
    def __init__(self, pipeline: Pipeline, scope: Scope) -> None:
        self._pipeline, self._history, self._reads = pipeline, pipeline.terms, scope.reads
        self._scope = scope
        self._record = record = scope.record
        self._subjects, self._copies, self._is_done = scope.subjects, scope.copies.known, scope.is_done
        self._asked = known_stores.AskedStores(self._history, record.account)
        self._editions = self._history.with_ends(Span(0, None))
        # False only for a request whose members were read.
        self._is_own_subject = any(one is record for one in scope.subjects)
        # False for a user's receipt, which has no purge record in the ledger. That receipt searches the
        # present sources each time that it is made.
        self._is_stored = scope.kind == "purge"

    @property
    def _proofs(self) -> dict[str, store_proofs.Proof]:
        return self._reads.once(store_proofs.read, self._pipeline.stores)

    def _is_proven(self, lookup: str | None) -> bool:
        """Whether the store has ever found anything under the settings with this digest.

        A store that was removed under an earlier release has no digest, and counts as proven.
        """
        return lookup is None or self._proofs.get(lookup, store_proofs.Proof()).found_at is not None

    def of_sources(self) -> Iterator[StoreAnswer]:
        record, history = self._record, self._history
        ever = {
            source.store: (name, number)
            for number, (terms, _) in enumerate(self._editions)
            for name, source in terms.holding(record.account).items()
            if name != BUILTIN
        }
        # A chat that was found in no store has no date, and may live in any source of its account.
        is_unplaced = record.kind == "chat" and record.source == BUILTIN and record.created_at is None
        has_found_all = not self._is_own_subject and known_stores.found_every_id(record)
        searches = known_stores.searches_sources(record) and not has_found_all
        stores = {
            one.source: self._store_of(one) for one in {one.source: one for one in self._subjects}.values()
        }
        for store, (name, last) in ever.items():
            own = [one for one in self._subjects if stores[one.source] == store]
            has_left = not any(one.store == store for one in history.present.holding(record.account).values())
            if searches:
                yield from self._of_source(name, store, own, self._search_of(name, store, has_left=has_left))
            elif own:
                waived = has_left and any(one.source == name for one in history.source_waivers(record))
                number = history.number_at(own[0].erased_at or math.inf)
                found = _Said("not_asked", "waived") if waived else min(number, last)
                yield from self._of_source(name, store, own, found)
            elif is_unplaced and (why := "removed" if has_left else self._why_not_searched(store)):
                yield from self._of_source(name, store, own, _Said("not_asked", why))

    def _why_not_searched(self, store: str) -> WhyNotAsked | None:
        """A chat is looked for only when it is hidden, so a source that is enforced later may have it."""
        number = self._history.listed_under(self._record)
        if (source := self._source_in(number, store)) is not None:
            return None if source.enforced else "observed"
        return "removed" if any(self._source_in(one, store) for one in range(number)) else "added_later"

    def _store_of(self, subject: PurgeRecord) -> str | None:
        if subject.source == BUILTIN:
            return None
        during = (terms.sources.get(subject.source) for terms in self._history.during(Span.of(subject)))
        return next((one.store for one in during if one is not None), None)

    def _source_in(self, number: int, store: str) -> SourceTerms | None:
        holding = self._history.edition(number).holding(self._record.account).values()
        return max((one for one in holding if one.store == store), key=lambda one: one.enforced, default=None)

    def _search_of(self, name: str, store: str, *, has_left: bool) -> int | _Said:
        """The edition under which the source was searched, or else why it was not."""
        record, history = self._record, self._history
        if self._is_stored and any(one.source == name for one in history.source_waivers(record)):
            return _Said("not_asked", "waived")
        numbers = [history.listed_under(record), history.number_at(Span.of(record).start)]
        seen = [
            (one, self._source_in(one, store)) for one in (numbers if self._is_stored else [history.number])
        ]
        for number, source in seen:
            is_first = number == numbers[-1] or not self._is_stored
            if source and source.enforced and (is_first or known_stores.can_search_later(record, source)):
                waivers = kept_by_sources.rootless_waivers(self._pipeline, self._scope)
                has_rootless = any(one.store == store for one in waivers)
                return _Said("not_asked", "waived") if has_rootless else number
        now = self._source_in(history.number, store)
        if now is not None and now.enforced and record.state != "confirmed":
            return _PENDING
        if any(source and not source.enforced for _, source in seen):
            return _Said("not_asked", "observed")
        return _Said("not_asked", "removed" if has_left else "added_later")

    def _of_source(
        self, name: str, store: str, own: Sequence[PurgeRecord], searched: int | _Said
    ) -> Iterator[StoreAnswer]:
        if isinstance(searched, _Said) or not self._is_done:
            said = searched if isinstance(searched, _Said) else _PENDING
            yield StoreAnswer(name=name, kind="source", part=store, **said.fields)
            return
        source = self._source_in(searched, store)
        lookups = self._history.lookups(searched, source) if source else {}
        has_chats = bool(own) or (self._record.progress is not None and self._is_own_subject)
        for part in dict.fromkeys((store, *(lookups if has_chats else ()))):
            has_found = bool(own) and (
                part == store or (len(lookups) == 2 and any(one.objects for one in own))
            )
            said = _ANSWERED if has_found or self._is_proven(lookups.get(part)) else _UNPROVEN
            yield StoreAnswer(name=name, kind="source", part=part, **said.fields)

    def of_told_stores(self) -> Iterator[StoreAnswer]:
        # Each store as its last edition has it, with the instant at which it left the settings.
        ever: list[tuple[ToldStore, int | None]] = []
        for number, (_, until) in enumerate(self._editions):
            present = self._asked.under(number)
            ever = [one for one in ever if not any(one[0].is_same(store) for store in present)]
            ever += [(store, None if number >= self._history.number else until) for store in present]
        for store, left_at in ever:
            if said := self._of_told(store, left_at):
                parts: list[str | None] = [lookup_proofs.part(kind) for kind in sorted(said.kinds)]
                for part in parts or [None]:
                    yield StoreAnswer(
                        name=store.name, kind="connection", provider=store.provider, part=part, **said.fields
                    )

    def _of_told(self, store: ToldStore, left_at: int | None) -> _Said | None:
        """The weakest of a store's answers for the subjects, or None if it can have no data of theirs."""
        concerned = [
            one
            for one in self._latest_subjects
            if store.kinds & known_stores.kinds_told(one)
            if left_at is None or one.redated or (one.created_at or 0) < left_at
        ]
        said = [self._for_subject(store, left_at, one) for one in concerned]
        record = self._record
        has_asked_users = any("user" in known_stores.kinds_told(one) for one in self._subjects)
        if record.by_user and "user" in store.kinds and not has_asked_users:
            # No store of users' data was in the settings when the request was made.
            if left_at is not None:
                said.append(_Said("not_asked", "removed"))
            elif record.progress and record.progress.whole_users:
                said.append(_Said("not_asked", "added_later") if record.state == "confirmed" else _PENDING)
        if not said:
            return _Said("not_asked", "no_match") if self._is_done and not self._subjects else None
        own = [copy for copy in self._copies if copy.connection == store.name]
        said += [_Said("not_asked", "waived") for copy in own if copy.outcome == "waived"]
        said += [_Said("not_asked", "observed") for copy in own if copy.error == "Observed"]
        said += [_Said("not_asked", "unknown_user") for copy in own if copy.error == "UnknownUser"]
        said += [_PENDING for copy in own if copy.outcome == "pending"]
        said += [_UNPROVEN for copy in own if self._came_too_early(copy)]
        if self._may_have_come_too_early(store):
            said.append(_UNPROVEN)
        return _weakest(said)

    def _may_have_come_too_early(self, store: ToldStore) -> bool:
        """An account's receipt outlives its answers, so it then goes by their earliest possible time."""
        record, config = self._record, self._pipeline.config
        if record.kind != "account" or store.provider != "lambda":
            return False
        earliest = record.erase_after + config.second_pass_seconds * clock.SECOND
        if clock.now() < earliest + config.receipt_days * clock.DAY:
            return False
        return (lookup_proofs.found_at(self._proofs, store.lookup) or 0) > earliest

    def _came_too_early(self, copy: Copy) -> bool:
        if copy.outcome != "not_found" or (copy.kind == "user" and copy.path not in self._latest_paths):
            return False
        terms = self._history.edition(self._history.number_at((copy.settled_at or 0) + 1))
        then = terms.connections.get(copy.connection) or self._history.present.connections.get(
            copy.connection
        )
        return then is not None and lookup_proofs.came_too_early(self._proofs, then.lookup, copy)

    @cached_property
    def _latest_paths(self) -> set[str]:
        return {one.path for one in self._latest_subjects}

    @cached_property
    def _latest_subjects(self) -> list[PurgeRecord]:
        """The subjects, with only the last purge of each user's own data, which covers the earlier ones."""
        users = sorted(
            (one for one in self._subjects if one.kind == "user"), key=lambda one: one.hidden_at or 0
        )
        return [
            *(one for one in self._subjects if one.kind != "user"),
            *{one.user: one for one in users}.values(),
        ]

    def _for_subject(self, store: ToldStore, left_at: int | None, subject: PurgeRecord) -> _Said:
        if subject.state != "confirmed" and not (subject is self._record and self._is_done):
            if left_at is not None and store.name not in self._history.told_of(subject):
                return _Said("not_asked", "removed")
            return _PENDING if store.enforced else _Said("not_asked", "observed")
        kinds = store.kinds & known_stores.kinds_told(subject)
        same = [one for one in self._asked.ever(subject) if one.is_same(store) and kinds <= one.kinds]
        if asked := [one for one in same if one.enforced]:
            unproven = {
                kind
                for kind in kinds
                if not self._has_found(store, asked, lookup_proofs.proving(store.provider, kind))
            }
            if not unproven:
                return _ANSWERED
            is_partly_proven = self._has_found(store, asked, lookup_proofs.KINDS)
            return _Said("unproven", kinds=frozenset(unproven if is_partly_proven else ()))
        return _Said("not_asked", "observed" if same else "added_later" if left_at is None else "removed")

    def _has_found(self, store: ToldStore, asked: Sequence[ToldStore], kinds: Collection[str]) -> bool:
        """Whether the store has found one of these kinds, under settings with which it was asked."""
        return any((store.name, kind) in self._deleted for kind in kinds) or any(
            self._is_proven(one.lookup and lookup_proofs.key(one.lookup, kind))
            for one in asked
            for kind in kinds
        )

    @cached_property
    def _deleted(self) -> set[tuple[str, str]]:
        """The connections and kinds that deleted something. Purges older than the proofs rely on these."""
        return {(one.connection, one.kind) for one in self._copies if one.outcome == "deleted"}

    def of_tracked_stores(self) -> Iterator[StoreAnswer]:
        """The user's own stores that are asked only for the keys that the app tracked."""
        ever = {name for terms, _ in self._editions for name in terms.connections}
        for name in sorted({one.connection for one in self._copies if not is_told(one.provider)} & ever):
            own = [one for one in self._copies if one.connection == name]
            said = [self._for_key(one) for one in own]
            if any(one.outcome == "deleted" for one in own):
                said = [_ANSWERED if one == _UNPROVEN else one for one in said]
            yield StoreAnswer(name=name, kind="connection", provider=own[0].provider, **_weakest(said).fields)

    def _for_key(self, copy: Copy) -> _Said:
        if copy.outcome in ("pending", "waived"):
            return _PENDING if copy.outcome == "pending" else _Said("not_asked", "waived")
        terms = self._history.edition(self._history.number_at((copy.settled_at or 0) + 1))
        then = terms.connections.get(copy.connection)
        is_empty = copy.outcome == "not_found" and then is not None
        return _UNPROVEN if is_empty and then and not self._is_proven(then.lookup) else _ANSWERED
