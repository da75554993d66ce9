"""Tables in PostgreSQL whose rows carry their owners' ids.

The dangers are a cascade that deletes another owner's rows, and a read that finds nothing although rows are
there, as on a replica, under row-level security, or after a trigger has hidden them. `layout.py` refuses
what the catalog shows of these, and `statements.py` rolls back a delete that did more or less than it asked.
"""

from collections import Counter
from collections.abc import Sequence

from chatpurge.connectors.access import Access
from chatpurge.connectors.breaker import Breaker, Fault
from chatpurge.connectors.connections import PostgresConnection
from chatpurge.connectors.owners import OwnerKind, Owners
from chatpurge.connectors.postgres import advice, layout
from chatpurge.connectors.postgres.conditions import AMBIGUOUS, LACKS_A_COLUMN
from chatpurge.connectors.postgres.erasing import Batch, has_unusable_id
from chatpurge.connectors.postgres.session import opened
from chatpurge.connectors.postgres.statements import Statements
from chatpurge.connectors.protocol import Kept, Subject, SubjectKind, backups, unasked_answer
from chatpurge.core import clock
from chatpurge.core.copies import Attempt

_UNCLEAR = {
    AMBIGUOUS: None,
    LACKS_A_COLUMN: "Rows with this id have no account, or a user's rows have no date.",
}


class Postgres:
    def __init__(self, connection: PostgresConnection, access: Access) -> None:
        self._connection, self._access = connection, access
        self._breaker = Breaker()
        self._matched: set[tuple[str, OwnerKind]] = set()

    @property
    def matching_kinds(self) -> set[SubjectKind]:
        """The kinds whose column was seen to hold the expected id, in every table that has one."""
        named = {(one.table, kind) for one in self._connection.listings for kind in one.ids}
        unseen = {kind for _, kind in named - self._matched}
        return {kind for _, kind in named if kind not in unseen}

    @property
    def kinds(self) -> frozenset[SubjectKind]:
        return frozenset[SubjectKind]({"account"}).union(*(one.ids for one in self._connection.listings))

    @property
    def keeps(self) -> tuple[Kept, ...]:
        dead_rows = Kept(
            after=tuple(sorted(self.kinds)),
            what="Deleted rows in the database's files",
            bound="unknown",
            note="No query returns them, but they stay on disk until a vacuum frees their space "
            "and it is reused.",
        )
        # A client cannot see a slot that was dropped, or a tool that polls the tables.
        captured = Kept(
            after=dead_rows.after,
            what="Any rows that change data capture has sent elsewhere",
            bound="unknown",
        )
        own_backups = backups("Backups of the database", self._connection.backup_days, self.kinds)
        return (*own_backups, dead_rows, captured)

    def erase(self, subjects: Sequence[Subject], deadline: float, owners: Owners) -> list[Attempt | None]:
        wanted = self._wanted(subjects)
        batch = Batch(self._connection, wanted, owners)
        try:
            if wanted:
                with self._breaker.guard(deadline):
                    self._erase(batch, deadline)
        except Fault as fault:
            for one in set(wanted) - batch.answers.keys():
                if one in batch.found or fault.code != "OutOfTime":
                    batch.answers[one] = batch.pending(one, fault.code, fault.retry_after_seconds)
        self._matched = self._matched | batch.matched
        return [unasked_answer(one, self._connection.account) or batch.answers.get(one) for one in subjects]

    def remaining(self, subjects: Sequence[Subject], deadline: float, owners: Owners) -> list[int | None]:
        wanted, counts = self._wanted(subjects), Counter[Subject]()
        with opened(self._connection, self._access, deadline) as session:
            tables = layout.read(session, self._connection)
            if any(has_unusable_id(one, tables) for one in wanted):
                cause = (
                    "A column would take this id for another, such as 007 for 7, or a.b for a namespace in a."
                )
                raise Fault("UnusableId", cause=cause)
            batch = Batch(self._connection, wanted, owners)
            for part in batch.parts(session, tables):
                part.try_rights()
                if code := min(set[str]().union(*part.look().values()) & _UNCLEAR.keys(), default=None):
                    raise Fault(code, cause=_UNCLEAR[code])
                for subject, _, count in part.count():
                    counts[subject] += count
        self._matched = self._matched | batch.matched
        return [counts[one] for one in subjects]

    def warnings(self, subjects: Sequence[Subject], deadline: float) -> list[str]:
        wanted = self._wanted(subjects)
        by_kind = [[one for one in wanted if one.kind == kind] for kind in sorted(self.kinds)]
        with opened(self._connection, self._access, deadline) as session:
            tables = layout.read(session, self._connection)
            parts = [Statements(session, self._connection, tables, some) for some in by_kind if some]
            return advice.warnings(session, tables, parts)

    def _erase(self, batch: Batch, deadline: float) -> None:
        try:
            with opened(self._connection, self._access, deadline) as session:
                tables = layout.read(session, self._connection)
                for part in batch.parts(session, tables):
                    batch.erase(part, tables)
        except Fault as fault:
            is_out_of_time = fault.code == "Postgres:Timeout" or clock.seconds_until(deadline) <= 0
            if not (is_out_of_time and batch.shrinking):
                raise
            # The time ran out while rows were being deleted. That is not an outage, so the eraser should
            # continue at once.
            batch.answers |= {one: batch.pending(one, None) for one in batch.found - batch.answers.keys()}

    def _wanted(self, subjects: Sequence[Subject]) -> list[Subject]:
        return [one for one in dict.fromkeys(subjects) if not unasked_answer(one, self._connection.account)]
