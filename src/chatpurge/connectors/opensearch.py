"""An OpenSearch index, alias or pattern, whose documents carry their owners' ids.

The dangers are a query that matches too much, and one that quietly matches nothing. So each batch first
checks the mapping of every index. Any field can hold a list, so before it deletes a subject's documents, the
connector reads which other owners they name, and spares what those still need.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from chatpurge.aws.parallel import chunks
from chatpurge.connectors.access import Access
from chatpurge.connectors.breaker import Breaker, Fault
from chatpurge.connectors.channel import Channel
from chatpurge.connectors.connections import OpenSearchConnection
from chatpurge.connectors.opensearch_index import Index
from chatpurge.connectors.opensearch_queries import Queries, Query, all_of, any_of
from chatpurge.connectors.owners import Owner, OwnerKind, Owners
from chatpurge.connectors.protocol import HELD, OUT_OF_REACH, SHARED, Kept, Subject, SubjectKind
from chatpurge.core import clock
from chatpurge.core.copies import Attempt

# Each adds up to nine clauses to a query, and a few more if it shares documents. A cluster allows 1,024.
SUBJECTS_A_QUERY = 50
# Each subject that has documents costs requests of its own, so a slow cluster finishes only a few in a try.
_SUBJECTS_AT_FIRST = 6
# Amazon OpenSearch Service keeps its automated snapshots for this long, and they cannot be turned off.
_AMAZON_SNAPSHOT_DAYS = 14
# There were documents, and a delete may have been sent.
_FOUND = "found"
# Which fields can name another owner of a subject's document. By default, only the subject's own field.
_OWNING: dict[OwnerKind, tuple[OwnerKind, ...]] = {"file": ("file", "chat", "folder")}
_HOLDABLE: tuple[OwnerKind, ...] = ("chat", "user")


@dataclass(frozen=True)
class _Documents:
    """One subject's documents, and those among them that have to stay."""

    all: Query
    left_to_others: list[Query] = field(default_factory=list)
    held: list[Query] = field(default_factory=list)

    @property
    def going(self) -> Query:
        return all_of([self.all], but=[*self.left_to_others, *self.held])


@dataclass
class _Batch:
    """What one call of `erase` has learnt. It is kept when a fault cuts the call short."""

    owners: Owners
    deadline: float
    answers: dict[Subject, Attempt]
    found: set[Subject]
    # The subjects that had fewer documents after a delete than before it.
    shrinking: set[Subject] = field(default_factory=set)
    has_cold_indexes: bool = False

    def state(self, subject: Subject) -> str | None:
        return _FOUND if subject in self.found else None


def _growing_parts(subjects: Sequence[Subject]) -> Iterator[Sequence[Subject]]:
    size = _SUBJECTS_AT_FIRST
    while subjects:
        yield subjects[:size]
        subjects, size = subjects[size:], min(2 * size, SUBJECTS_A_QUERY)


class OpenSearch:
    def __init__(self, connection: OpenSearchConnection, access: Access) -> None:
        self._connection = connection
        self._breaker = Breaker()
        self._index = Index(connection, Channel(connection, access, self._breaker, timeout_seconds=10))
        self._queries = Queries(connection)
        self.matching_kinds: set[SubjectKind] = set()

    @property
    def kinds(self) -> frozenset[SubjectKind]:
        return frozenset[SubjectKind]({"account", *self._queries.id_fields})

    @property
    def keeps(self) -> tuple[Kept, ...]:
        days = self._connection.snapshot_days
        if days and self._connection.is_amazons:
            days = max(days, _AMAZON_SNAPSHOT_DAYS)
        snapshots = Kept(
            after=tuple(sorted(self.kinds)),
            what="Snapshots of the search index",
            bound="up_to" if days else "unknown",
            days=days,
            note="A deleted document cannot be searched, but stays in the index's files until they merge.",
        )
        return (snapshots,)

    def erase(self, subjects: Sequence[Subject], deadline: float, owners: Owners) -> list[Attempt | None]:
        answers = {one: answer for one in subjects if (answer := self._without_asking(one))}
        wanted = [one for one in dict.fromkeys(subjects) if one not in answers]
        batch = _Batch(owners, deadline, answers, found={one for one in wanted if one.state == _FOUND})
        try:
            with self._breaker.guard(deadline):
                if wanted:
                    indices = self._prepare(wanted, deadline)
                    batch.has_cold_indexes = self._index.may_have_cold_indexes(indices, deadline)
                for part in _growing_parts(wanted):
                    self._erase_part(part, batch)
        except Fault as fault:
            is_out_of_time = clock.seconds_until(deadline) <= 0
            for one in set(wanted) - answers.keys():
                state = batch.state(one)
                if is_out_of_time and one in batch.shrinking:
                    answers[one] = Attempt("pending", state=state)
                elif state or fault.code != "OutOfTime":
                    answers[one] = Attempt("pending", fault.code, fault.retry_after_seconds, state)
        return [answers.get(one) for one in subjects]

    def remaining(self, subjects: Sequence[Subject], deadline: float, owners: Owners) -> list[int | None]:
        wanted = [one for one in subjects if not self._without_asking(one)]
        indices = self._prepare(wanted, deadline)
        self._index.try_rights(deadline)
        if self._index.may_have_cold_indexes(indices, deadline):
            raise Fault("OpenSearch:ColdIndexes")
        for part in chunks(wanted, SUBJECTS_A_QUERY):
            if self._index.count(any_of(map(self._queries.unclear, part)), deadline):
                raise Fault("OpenSearch:DocumentsLackAField")
        documents = self._documents(wanted, owners, deadline, is_dry_run=True)
        return [self._index.count(documents[one].going, deadline) if one in wanted else 0 for one in subjects]

    def _without_asking(self, subject: Subject) -> Attempt | None:
        if self._connection.account not in (None, subject.account):
            return Attempt("not_found")
        if subject.kind == "user" and (subject.user_id is None or subject.created_before is None):
            return Attempt("undeletable", "UnknownUser")
        return None

    def _prepare(self, subjects: Sequence[Subject], deadline: float) -> list[str]:
        ids = (id for one in subjects for id in (one.account, one.id, one.user_id or ""))
        return self._index.prepare(self._queries.id_fields.values(), ids, deadline)

    def _erase_part(self, part: Sequence[Subject], batch: _Batch) -> None:
        deadline = batch.deadline
        unclear = self._matching(part, self._queries.unclear, deadline)
        left, before = self._matching(part, self._queries.of_subject, deadline), None
        documents = self._documents(list(left), batch.owners, deadline, is_dry_run=False)

        def going(subject: Subject) -> Query:
            return documents[subject].going

        if any(one.left_to_others or one.held for one in documents.values()):
            left = self._matching(list(left), going, deadline)
        while True:
            batch.found.update(left)
            for one in set(part) - left.keys() - batch.answers.keys():
                missing = Attempt("pending", "OpenSearch:DocumentsLackAField", state=batch.state(one))
                batch.answers[one] = (
                    missing if one in unclear else self._outcome(one, documents.get(one), batch)
                )
            if not left:
                return
            if before is not None:
                # Trust the new count and not the delete's answer, since the app may write the documents back.
                if sum(left.values()) >= before:
                    batch.shrinking.clear()
                    raise Fault("StillThere")
                batch.shrinking.update(left)
            before = sum(left.values())
            self._index.delete(any_of(map(going, left)), deadline)
            left = self._matching(list(left), going, deadline)

    def _outcome(self, subject: Subject, documents: _Documents | None, batch: _Batch) -> Attempt:
        """The subject's outcome, once nothing is left that may be deleted."""
        if documents and documents.held:
            waiting = all_of([documents.all, any_of(documents.held)], but=documents.left_to_others)
            if self._index.count(waiting, batch.deadline):
                return Attempt("pending", HELD, state=batch.state(subject))
        if batch.has_cold_indexes:
            return Attempt("undeletable", OUT_OF_REACH)
        if documents and documents.left_to_others and self._index.count(documents.all, batch.deadline):
            return Attempt("undeletable", SHARED)
        return Attempt("deleted" if subject in batch.found else "not_found")

    def _documents(
        self, subjects: Sequence[Subject], owners: Owners, deadline: float, *, is_dry_run: bool
    ) -> dict[Subject, _Documents]:
        named = {one: self._others_named(one, owners, deadline) for one in subjects}
        sharing = {one: {other for other in named[one] if other.kind in _owning(one)} for one in subjects}
        for one in subjects:
            if sharing[one] and one.kind == "user" and one.created_before and not is_dry_run:
                owners.give_up(one.as_owner(), one.created_before)
        needs = owners.needs(set().union(*sharing.values()))
        held = owners.held({other for its in named.values() for other in its if other.kind in _HOLDABLE})
        documents = {}
        for one in subjects:
            own_needs = {other: needs[other] for other in sharing[one] & needs.keys()}
            waits = {other: need for other, need in own_needs.items() if need.waits_for_hold}
            leaves = {other: need for other, need in own_needs.items() if not need.waits_for_hold}
            documents[one] = _Documents(
                self._queries.of_subject(one),
                left_to_others=self._queries.needed_by(leaves),
                held=[*self._queries.needed_by(waits), *self._queries.naming(named[one] & held)],
            )
        return documents

    def _others_named(self, subject: Subject, owners: Owners, deadline: float) -> set[Owner]:
        """Read from the subject's documents which other accounts, chats, files and so on they name.

        These are the documents' other owners and, if the account has holds, any chat or user that a hold
        could cover.
        """
        kinds = {"account", *_owning(subject), *(_HOLDABLE if owners.has_holds(subject.account) else ())}
        unseen = {"user", "folder"} - self.matching_kinds
        fields = {kind: name for kind, name in self._queries.id_fields.items() if kind in kinds | unseen}
        values = self._index.ids_in(self._queries.of_subject(subject), fields.values(), deadline)
        ids = {kind: values[name] for kind, name in fields.items()}
        self._note_matching(subject, ids)
        ids = {kind: own for kind, own in ids.items() if kind in kinds}
        accounts = ids.pop("account", None) or {subject.account}
        named = {Owner(account, kind, id) for account in accounts for kind in ids for id in ids[kind]}
        return (named | {Owner(one, "account", one) for one in accounts}) - subject.own_names()

    def _note_matching(self, subject: Subject, ids: dict[OwnerKind, set[str]]) -> None:
        """Add to `matching_kinds` each kind whose field has the expected id in the subject's documents."""
        if subject.id in ids.get(subject.as_owner().kind, ()):
            self.matching_kinds.add(subject.kind)
        if subject.folder_id in ids.get("folder", ()):
            self.matching_kinds.add("folder")
        if any(map(subject.is_user, ids.get("user", ()))):
            self.matching_kinds.add("user")

    def _matching(
        self, subjects: Sequence[Subject], query: Callable[[Subject], Query], deadline: float
    ) -> dict[Subject, int]:
        """The number of matching documents of each subject that has any.

        If none has, it takes one request.
        """
        total = self._index.count(any_of(map(query, subjects)), deadline)
        if not total or len(subjects) == 1:
            return {subjects[0]: total} if total else {}
        return {one: count for one in subjects if (count := self._index.count(query(one), deadline))}


def _owning(subject: Subject) -> tuple[OwnerKind, ...]:
    kind = subject.as_owner().kind
    return _OWNING.get(kind, (kind,))
