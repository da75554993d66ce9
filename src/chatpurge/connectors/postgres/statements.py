"""The statements that look for the rows of some subjects of one kind, and delete them.

No delete may set off a foreign key's action, since a cascade can reach another owner's rows. So a row is
deleted only if no row points to it, or together with all that do. Rows are picked by their place on disk
(`tableoid` and `ctid`), so a table needs no primary key.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from chatpurge.connectors.connections import PostgresConnection
from chatpurge.connectors.owners import Owner, OwnerKind
from chatpurge.connectors.postgres.conditions import Conditions, Held, all_of, any_of, joined
from chatpurge.connectors.postgres.layout import Layout, Relation, Rows
from chatpurge.connectors.postgres.session import RowsFault, Session, quoted
from chatpurge.connectors.protocol import HELD, Subject

# Among the results of `Statements.look`: there are rows to delete.
GOING = "going"
_NAMED_BESIDE: tuple[OwnerKind, ...] = ("chat", "folder", "user")
# What this transaction has done to tables, as the server counts it. It shows what triggers did.
_CHANGES = """
SELECT coalesce(sum(n_tup_del) FILTER (WHERE is_listed), 0)::int8,
       coalesce(sum(n_tup_ins) FILTER (WHERE is_listed OR NOT may_change), 0)::int8
       + coalesce(sum(n_tup_upd + n_tup_del) FILTER (WHERE NOT (is_listed OR may_change)), 0)::int8
FROM pg_stat_xact_user_tables, LATERAL (
    SELECT relid = ANY (CAST(:listed AS oid[])) AS is_listed,
           coalesce(pg_partition_root(relid), relid) = ANY (CAST(:may_change AS oid[])) AS may_change) facts
"""


class Deleted(NamedTuple):
    rows: int
    # The subjects that lost rows.
    subjects: set[Subject]
    # The subjects that lost none, because rows that must stay point to their rows.
    blocked: set[Subject]


class Statements:
    """Each method is one transaction. `held` is for a single subject."""

    def __init__(
        self,
        session: Session,
        connection: PostgresConnection,
        layout: Layout,
        subjects: Sequence[Subject],
        held: Held | None = None,
    ) -> None:
        self._session, self._connection, self._layout = session, connection, layout
        self.subjects, self._held = subjects, held or {}
        self.rows = list(filter(self._conditions().applies_to, layout.rows))
        self._roots = [one for one in self.rows if one.parent is None]

    def only(self, subjects: Sequence[Subject], held: Held | None = None) -> "Statements":
        return Statements(self._session, self._connection, self._layout, subjects, held or self._held)

    def look(self) -> dict[Subject, set[str]]:
        """For each subject that has rows: `GOING`, `HELD`, or the code of why rows are unclear."""
        where = self._conditions()
        questions = []
        # A table with a parent has no rows without it, since the parent's rows are deleted last.
        for rows in self._roots:
            cases = [(GOING, where.going(rows)), *where.unclear(rows)]
            cases += [(HELD, all_of(where.owned(rows), one)) for one in where.naming_held(rows)]
            questions += [
                f"SELECT n, '{code}' FROM s WHERE EXISTS (SELECT FROM {rows.relation.quoted} t WHERE {case})"
                for code, case in cases
            ]
        found = defaultdict(set)
        for number, code in self._read(where, questions):
            found[self.subjects[number - 1]].add(code)
        return found

    def count(self) -> list[tuple[Subject, Relation, int]]:
        where = self._conditions()
        counts = [
            f"SELECT s.n, {self._number(rows.relation)}, count(*) FROM {where.from_going(rows)} GROUP BY s.n"
            for rows in self.rows
        ]
        found = self._read(where, counts)
        return [(self.subjects[n - 1], self._layout.relations[table], count) for n, table, count in found]

    def ids_named(self) -> Iterator[tuple[Subject, Rows, Owner]]:
        """The chats, folders and users that each subject's rows name beside the subject."""
        where, columns = self._conditions(), [(r, kind) for r in self._roots for kind in self._others_in(r)]
        questions = [
            f'SELECT DISTINCT s.n, {at}, t.{quoted(rows.listing.ids[kind].name)}::text COLLATE "C" '
            f"FROM {where.from_going(rows)}"
            for at, (rows, kind) in enumerate(columns)
        ]
        for number, at, name in self._read(where, questions):
            subject, (rows, kind) = self.subjects[number - 1], columns[at]
            if id := rows.listing.ids[kind].pattern.id_in(subject.account, name or ""):
                yield subject, rows, Owner(subject.account, kind, id)

    def delete_unreferenced(self, rows: Rows, limit: int) -> Deleted:
        """Delete up to `limit` rows to which no other row points."""
        where = self._conditions()
        return self._delete(where, self._unreferenced(where, rows, limit), [rows.relation])

    def delete_with_dependents(self, rows: Rows, limit: int) -> Deleted:
        """Delete up to `limit` rows, with all rows that point to them. It is for cycles of foreign keys."""
        where = self._conditions()
        return self._delete(
            where, self._with_dependents(where, rows, limit), self._layout.below(rows.relation)
        )

    def blocked(self, rows: Rows, limit: int) -> bool:
        """Whether rows that are not the subject's point to some of its first `limit` rows."""
        where = self._conditions()
        steps = self._with_dependents(where, rows, limit)
        with self._session.transaction():
            return bool(self._run(where, steps, "SELECT n FROM blocked LIMIT 1"))

    def try_rights(self) -> None:
        """Plans each delete and runs none, which checks the role's rights and sets off no trigger."""
        with self._session.transaction():
            for rows in self.rows:
                where = self._conditions()
                steps = [*self._unreferenced(where, rows, 1), self._deleting(rows.relation)]
                sql = f"EXPLAIN WITH {', '.join([where.subjects_table(), *steps])} SELECT 1"
                self._session.run(sql, **where.parameters)

    def _conditions(self) -> Conditions:
        return Conditions(self._connection, self.subjects, self._held)

    def _number(self, relation: Relation) -> int:
        return self._layout.relations.index(relation)

    def _others_in(self, rows: Rows) -> list[OwnerKind]:
        """The kinds of other owners to look for in these rows.

        A user's own rows name no chat, and an account is erased only when no hold covers any part of it.
        """
        kind = self.subjects[0].kind
        return [
            one for one in _NAMED_BESIDE if one in rows.listing.ids and kind not in (one, "user", "account")
        ]

    def _run(self, where: Conditions, steps: Iterable[str], result: str) -> list[list[Any]]:
        sql = f"WITH RECURSIVE {', '.join([where.subjects_table(), *steps])} {result}"
        return self._session.run(sql, **where.parameters)

    def _read(self, where: Conditions, questions: Sequence[str]) -> list[list[Any]]:
        if not questions:
            return []
        with self._session.transaction():
            return self._run(where, [], " UNION ALL ".join(questions))

    def _first(self, where: Conditions, rows: Rows, limit: int, *conditions: str) -> str:
        return (
            f"SELECT s.n, {self._number(rows.relation)}, t.tableoid, t.ctid FROM {where.from_going(rows)} "
            f"WHERE {all_of(*conditions)} LIMIT {limit:d}"
        )

    def _unreferenced(self, where: Conditions, rows: Rows, limit: int) -> list[str]:
        """SQL that defines `chosen` as rows to which no other row points, and `blocked` as empty."""
        free = [
            f"NOT EXISTS (SELECT FROM {key.child.quoted} c WHERE {joined(key, 'c', 't')})"
            for key in self._layout.keys_to(rows.relation)
        ]
        return [
            f"chosen (n, tab, rel, tid) AS MATERIALIZED ({self._first(where, rows, limit, *free)})",
            "blocked (n) AS (SELECT 0::int8 WHERE false)",
        ]

    def _with_dependents(self, where: Conditions, rows: Rows, limit: int) -> list[str]:
        """SQL that defines `chosen`, the rows to delete with their dependents, and `blocked` subjects."""

        def is_row(alias: str, relation: Relation) -> str:
            return f"r.tab = {self._number(relation)} AND {alias}.ctid = r.tid AND {alias}.tableoid = r.rel"

        reach = dict.fromkeys([rows.relation, *self._layout.below(rows.relation)])
        pointing = " UNION ALL ".join(
            f"SELECT {self._number(key.child)}, c.tableoid, c.ctid FROM {key.parent.quoted} p "
            f"JOIN {key.child.quoted} c ON {joined(key, 'c', 'p')} WHERE {is_row('p', key.parent)}"
            for relation in reach
            for key in self._layout.keys_to(relation)
        )
        # OFFSET 0 makes each subquery look up one row. Without it, the planner may scan the whole table.
        is_going = any_of(
            *(
                f"EXISTS (SELECT FROM {one.relation.quoted} t "
                f"WHERE {is_row('t', one.relation)} AND {where.going(one)} OFFSET 0)"
                for one in self.rows
                if one.relation in reach
            )
        )
        return [
            f"reached (n, tab, rel, tid) AS (({self._first(where, rows, limit)}) "
            f"UNION SELECT r.n, next.* FROM reached r, LATERAL ({pointing} OFFSET 0) next)",
            f"blocked (n) AS (SELECT DISTINCT n FROM reached r JOIN s USING (n) WHERE NOT {is_going})",
            "chosen AS MATERIALIZED (SELECT * FROM reached WHERE n NOT IN (SELECT n FROM blocked))",
        ]

    def _deleting(self, relation: Relation) -> str:
        # The first condition finds the rows. The second tells partitions apart, and IS TRUE makes the planner
        # use a hash for it.
        own = f"FROM chosen WHERE tab = {self._number(relation)}"
        return (
            f"gone{self._number(relation)} AS (DELETE FROM {relation.quoted} t "
            f"WHERE t.ctid = ANY (ARRAY (SELECT tid {own})) "
            f"AND ((t.tableoid, t.ctid) IN (SELECT rel, tid {own})) IS TRUE RETURNING 1)"
        )

    def _delete(self, where: Conditions, steps: list[str], relations: Sequence[Relation]) -> Deleted:
        gone = " + ".join(f"(SELECT count(*) FROM gone{self._number(one)})" for one in relations)
        result = (
            f"SELECT (SELECT count(*) FROM (SELECT DISTINCT rel, tid FROM chosen) one), {gone}, "
            "ARRAY (SELECT DISTINCT n FROM chosen), ARRAY (SELECT n FROM blocked)"
        )
        has_trigger = any(one.has_delete_trigger for one in relations)
        with self._session.transaction(writes=True):
            before = self._changes() if has_trigger else None
            [[chosen, deleted, *numbers]] = self._run(
                where, [*steps, *map(self._deleting, relations)], result
            )
            if deleted != chosen:
                # A trigger kept rows. It may also have blanked their ids, so that no read would find them.
                raise RowsFault("Postgres:DeleteIgnored")
            if before and self._changes() != (before[0] + deleted, before[1]):
                raise RowsFault("Postgres:TriggerChangesOtherRows")
        return Deleted(deleted, *({self.subjects[n - 1] for n in some} for some in numbers))

    def _changes(self) -> tuple[int, int]:
        """The rows deleted from listed tables, and the changes that no delete of ours may cause."""
        # A deferred trigger would otherwise run at the commit, after this count.
        self._session.run("SET CONSTRAINTS ALL IMMEDIATE")
        listed = [oid for one in self._layout.relations for oid in one.family]
        [[deleted, others]] = self._session.run(
            _CHANGES, listed=listed, may_change=list(self._layout.may_change)
        )
        return deleted, others
