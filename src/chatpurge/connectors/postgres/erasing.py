"""One batch of subjects: look, delete in short transactions, and look again."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from chatpurge.aws.parallel import chunks
from chatpurge.connectors.connections import PostgresConnection
from chatpurge.connectors.owners import Need, Owner, OwnerKind, Owners
from chatpurge.connectors.postgres import id_values
from chatpurge.connectors.postgres.conditions import AMBIGUOUS, LACKS_A_COLUMN
from chatpurge.connectors.postgres.layout import Layout, Rows
from chatpurge.connectors.postgres.session import RowsFault, Session
from chatpurge.connectors.postgres.statements import GOING, Deleted, Statements
from chatpurge.connectors.protocol import HELD, SHARED, Subject
from chatpurge.core.copies import Attempt

SUBJECTS_A_STATEMENT = 200
# A transaction starts small, and grows or shrinks so that it holds its locks for about this long at most.
_TRANSACTION_SECONDS = 1.0
FIRST_ROWS, MOST_ROWS = 50, 5000
# How often rows that have come back are deleted again before the purge waits.
_ROUNDS = 3
# In `Attempt.state`: there were rows, and a delete may have been sent.
FOUND = "found"


class Batch:
    """The results of one connector call, by subject. They stay readable if a fault cuts the call short."""

    def __init__(self, connection: PostgresConnection, subjects: Sequence[Subject], owners: Owners) -> None:
        self._connection, self._subjects, self._owners = connection, subjects, owners
        self.answers: dict[Subject, Attempt] = {}
        self.found = {one for one in subjects if one.state == FOUND}
        # The subjects that have lost rows in this call.
        self.shrinking: set[Subject] = set()
        # Tables in which a subject's rows name its own user or folder where the settings say they do.
        self.matched: set[tuple[str, OwnerKind]] = set()
        self._limits: dict[int, int] = defaultdict(lambda: FIRST_ROWS)

    def pending(self, subject: Subject, code: str | None, retry_after: float | None = None) -> Attempt:
        return Attempt("pending", code, retry_after, FOUND if subject in self.found else None)

    def parts(self, session: Session, layout: Layout) -> Iterator[Statements]:
        """Groups of subjects that can share statements.

        One whose rows name a held owner is in a group alone.
        """
        for subject, need in self._needs_of_other_spellings(layout).items():
            left = Attempt("undeletable", SHARED)
            self.answers[subject] = self.pending(subject, HELD) if need.waits_for_hold else left
        by_kind = defaultdict(list)
        for one in self._subjects:
            if one not in self.answers:
                by_kind[one.kind].append(one)
        for subjects in by_kind.values():
            for some in chunks(subjects, SUBJECTS_A_STATEMENT):
                part = Statements(session, self._connection, layout, some)
                held = self._held_in(part)
                if free := [one for one in some if one not in held]:
                    yield part.only(free)
                yield from (part.only([one], its) for one, its in held.items())

    def erase(self, part: Statements, layout: Layout) -> None:
        seen, errors = part.look(), dict[Subject, str]()
        for round in range(_ROUNDS + 1):
            going = [one for one in part.subjects if GOING in seen.get(one, ())]
            self.found.update(going)
            for one in set(part.subjects) - set(going):
                self.answers[one] = self._outcome(one, seen.get(one, set()), layout)
            if not going:
                return
            part = part.only(going)
            if round == _ROUNDS:
                self.answers |= {one: self.pending(one, "StillThere") for one in going}
                return
            moved = self._delete_apart(part, layout, errors)
            seen = part.look()
            for one in going:
                if GOING in seen.get(one, ()) and (one in errors or one not in moved):
                    waits = HELD if HELD in seen[one] else "Postgres:ReferencedByOtherRows"
                    self.answers[one] = self.pending(one, errors.get(one, waits))
            if not (going := [one for one in going if one not in self.answers]):
                return
            part = part.only(going)

    def _outcome(self, subject: Subject, seen: set[str], layout: Layout) -> Attempt:
        """The subject's outcome, once nothing is left that may be deleted."""
        if code := next((one for one in (AMBIGUOUS, LACKS_A_COLUMN, HELD) if one in seen), None):
            return self.pending(subject, code)
        if has_unusable_id(subject, layout):
            return Attempt("undeletable", "UnusableId")
        return Attempt("deleted" if subject in self.found else "not_found")

    def _delete_apart(self, part: Statements, layout: Layout, errors: dict[Subject, str]) -> set[Subject]:
        """Returns the subjects that lost rows.

        A subject whose rows cannot be deleted does not stop the others.
        """
        moved: set[Subject] = set()
        for rows in part.rows:
            waiting = [list(part.subjects)]
            while waiting:
                some = waiting.pop()
                try:
                    self._delete(part.only(some), rows, layout, moved)
                except RowsFault as fault:
                    if len(some) == 1:
                        errors.setdefault(some[0], fault.code)
                    else:
                        waiting += [some[len(some) // 2 :], some[: len(some) // 2]]
        return moved

    def _delete(self, part: Statements, rows: Rows, layout: Layout, moved: set[Subject]) -> None:
        def once(delete: Callable[[Rows, int], Deleted]) -> tuple[Deleted, bool]:
            """Run one delete. Also returns whether it stopped at its row limit."""
            limit, started = self._limits[rows.relation.oid], time.monotonic()
            deleted = delete(rows, limit)
            moved.update(deleted.subjects)
            self.shrinking.update(deleted.subjects)
            is_slow = time.monotonic() - started > _TRANSACTION_SECONDS
            if deleted.rows >= limit:
                # Without an index, the time goes into finding the rows, and a lower limit would not help.
                changed = max(FIRST_ROWS, limit // 2) if is_slow else min(MOST_ROWS, limit * 4)
                self._limits[rows.relation.oid] = changed
            return deleted, deleted.rows >= limit

        if rows.relation not in layout.below(rows.relation):
            while once(part.delete_unreferenced)[1]:
                pass
            return
        free, blocked = list(part.subjects), list[Subject]()
        while free:
            deleted, has_more = once(part.only(free).delete_with_dependents)
            blocked += deleted.blocked
            free = [one for one in free if one not in deleted.blocked] if has_more or deleted.blocked else []
        # A blocked subject can still lose the rows that no other owner's row depends on.
        while blocked and once(part.only(blocked).delete_unreferenced)[0].rows:
            pass

    def _held_in(self, part: Statements) -> dict[Subject, dict[OwnerKind, list[str]]]:
        named: dict[Subject, set[Owner]] = defaultdict(set)
        for subject, rows, owner in part.ids_named():
            if owner in subject.own_names():
                self.matched.add((rows.listing.table, owner.kind))
            elif owner.kind != "folder" and self._owners.has_holds(subject.account):
                named[subject].add(owner)
        held = self._owners.held(set[Owner]().union(*named.values())) if named else set()
        by_subject: dict[Subject, dict[OwnerKind, list[str]]] = {}
        for subject, its in named.items():
            for owner in sorted(its & held):
                by_subject.setdefault(subject, {}).setdefault(owner.kind, []).append(owner.id)
        return by_subject

    def _needs_of_other_spellings(self, layout: Layout) -> dict[Subject, Need]:
        """A `uuid` column has the same rows for an id in capitals and for that id in small letters."""
        twins = {
            one: one.as_owner()._replace(id=one.id.upper() if one.id.islower() else one.id.lower())
            for one in self._subjects
            if one.kind in ("chat", "file", "folder") and one.id.lower() != one.id.upper()
            for rows in layout.rows
            if (column := rows.listing.ids.get(one.as_owner().kind))
            and (type := rows.relation.columns[column.name]).type == "uuid"
            and id_values.value_of(column, type, one)
        }
        # Most ids are in small letters, and `needs` may scan for an unknown owner, or wait for any hold.
        in_capitals = {twin for one, twin in twins.items() if one.id.islower()}
        chats = {twin for twin in in_capitals if twin.kind == "chat"}
        asked = set(twins.values()) - in_capitals | (self._owners.stored(chats) if chats else set())
        needs = self._owners.needs(asked) if asked else {}
        return {one: needs[twin] for one, twin in twins.items() if twin in needs}


def has_unusable_id(subject: Subject, layout: Layout) -> bool:
    kind = subject.as_owner().kind
    return any(
        id_values.is_unusable(column, rows.relation.columns[column.name], subject)
        for rows in layout.rows
        if kind == "account" or kind in rows.listing.ids
        for own_kind, column in rows.listing.ids.items()
        if own_kind in (kind, "account") or column.is_namespace
    )
