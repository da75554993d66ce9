"""Reads the listed tables from PostgreSQL's catalog, and refuses whatever would make an answer untrue.

It is read again for every batch, since a migration can add a cascade or a policy at any time.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from chatpurge.connectors.breaker import Fault
from chatpurge.connectors.connections import PostgresConnection
from chatpurge.connectors.postgres.session import Session, quoted, text_array
from chatpurge.connectors.postgres.tables import Listing, name_parts

TEXT_TYPES = ("text", "varchar", "bpchar", "citext")
INTEGER_BITS = {"int2": 16, "int4": 32, "int8": 64}
_CASCADE, _UNLINKING = "c", ("n", "d")

_SERVER = """
SELECT pg_is_in_recovery(), current_setting('default_transaction_read_only')::bool,
       bool_and(extract(timezone FROM now() + months * interval '1 month') = 0)
FROM generate_series(0, 6, 6) months
"""
# A table's family is itself with its partitions, or with the tables that inherit from it. Row-level security
# hides nothing if a policy shows the role all rows, and no restrictive policy applies to it.
_TABLES = """
SELECT wanted.name, c.oid, n.nspname, c.relname, family.oids,
       family.are_tables,
       EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = ANY (family.oids)),
       row_security_active(c.oid) AND NOT coalesce(policies.show_all, false),
       EXISTS (SELECT FROM pg_trigger WHERE tgrelid = ANY (family.oids) AND NOT tgisinternal
               AND tgenabled <> 'D' AND tgtype & 8 <> 0),
       has_table_privilege(c.oid, 'DELETE')
FROM unnest(CAST(:names AS text[]), CAST(:quoted AS text[])) wanted (name, quoted)
JOIN pg_class c ON c.oid = to_regclass(wanted.quoted)
JOIN pg_namespace n ON n.oid = c.relnamespace,
LATERAL (
    WITH RECURSIVE member (oid) AS (
        SELECT c.oid UNION SELECT inhrelid FROM pg_inherits JOIN member ON inhparent = member.oid)
    SELECT array_agg(oid::int8) AS oids, bool_and(relkind IN ('r', 'p')) AS are_tables
    FROM member JOIN pg_class USING (oid)) family,
LATERAL (
    SELECT bool_and(polpermissive) AND bool_or(polcmd = '*' AND pg_get_expr(polqual, polrelid) = 'true')
           AS show_all
    FROM pg_policy WHERE polrelid = c.oid AND polcmd IN ('*', 'r', 'd') AND EXISTS (
        SELECT FROM unnest(polroles) role
        WHERE CASE role WHEN 0 THEN true ELSE pg_has_role(role, 'USAGE') END)
    ) policies
"""
_COLUMNS = """
SELECT attrelid, attname, base.typname, n.nspname, attnotnull, coalesce(collisdeterministic, true)
FROM pg_attribute JOIN pg_type own ON own.oid = atttypid
JOIN pg_type base ON base.oid = coalesce(nullif(own.typbasetype, 0), own.oid)
JOIN pg_namespace n ON n.oid = base.typnamespace LEFT JOIN pg_collation ON pg_collation.oid = attcollation
WHERE attrelid = ANY (CAST(:oids AS oid[])) AND attnum > 0 AND NOT attisdropped
"""
_FOREIGN_KEYS = """
SELECT conrelid, root::oid, root::text, confrelid, confdeltype::text,
       array_agg(child.attname::text ORDER BY at), array_agg(parent.attname::text ORDER BY at)
FROM pg_constraint k, coalesce(pg_partition_root(conrelid), conrelid::regclass) root,
     unnest(conkey, confkey) WITH ORDINALITY pair (of_child, of_parent, at)
JOIN pg_attribute child ON child.attnum = of_child JOIN pg_attribute parent ON parent.attnum = of_parent
WHERE contype = 'f' AND confrelid = ANY (CAST(:oids AS oid[]))
  AND child.attrelid = conrelid AND parent.attrelid = confrelid
GROUP BY k.oid, conrelid, root, confrelid, confdeltype
"""


@dataclass(frozen=True)
class Column:
    # Of a domain, that is the type it is based on.
    type: str
    quoted_type: str
    is_required: bool
    # False if `=` ignores case or trailing spaces.
    is_exact: bool


@dataclass(frozen=True, eq=False)
class Relation:
    # As the settings write it.
    name: str
    oid: int
    quoted: str
    family: Sequence[int]
    has_delete_trigger: bool
    columns: dict[str, Column]


@dataclass(frozen=True)
class ForeignKey:
    child: Relation
    parent: Relation
    # Each column of the child, with the column of the parent that it points to.
    pairs: tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Rows:
    """One entry of the `tables` setting, matched with its table in the database."""

    relation: Relation
    listing: Listing
    # For a table without id columns: the foreign key to the parent rows that its rows are deleted with.
    parent: "tuple[ForeignKey, Rows] | None" = None

    @property
    def root(self) -> "Rows":
        """The rows whose columns hold the ids."""
        return self.parent[1].root if self.parent else self


@dataclass(frozen=True)
class Layout:
    unordered_rows: Sequence[Rows]
    # The foreign keys between listed tables. A delete must not trigger their actions.
    foreign_keys: Sequence[ForeignKey]
    # Tables that are not listed, each with a listed one whose delete its foreign key can refuse.
    blockers: Sequence[tuple[str, str]]
    may_change: Sequence[int]

    @cached_property
    def rows(self) -> list[Rows]:
        """Children before their parents, as far as the foreign keys have no cycle."""
        return sorted(self.unordered_rows, key=lambda one: len({one.relation, *self.below(one.relation)}))

    @cached_property
    def relations(self) -> list[Relation]:
        return list(dict.fromkeys(one.relation for one in self.rows))

    def keys_to(self, parent: Relation) -> list[ForeignKey]:
        return [key for key in self.foreign_keys if key.parent is parent]

    def below(self, top: Relation) -> list[Relation]:
        """The tables that point to it, also through others. It is among them if it is part of a cycle."""
        found, parents = [], [top]
        while parents:
            for key in self.keys_to(parents.pop()):
                if key.child not in found:
                    found.append(key.child)
                    parents.append(key.child)
        return found


def _refusal(code: str, cause: str) -> Fault:
    return Fault(f"Postgres:{code}", cause=cause)


def read(session: Session, connection: PostgresConnection) -> Layout:
    with session.transaction():
        [[is_standby, is_read_only, is_utc]] = session.run(_SERVER)
        if is_standby or is_read_only:
            raise _refusal("Replica", "The server is a replica or is read-only. Name the primary.")
        relations = _relations(session, connection.listings)
        listings = [one for one in connection.listings if one.table in relations]
        for one in listings:
            _check_columns(one, relations[one.table], knows_zone=is_utc or connection.time_zone is not None)
        names = text_array([quoted(*name_parts(one)) for one in connection.may_change])
        found = session.run("SELECT to_regclass(unnest(CAST(:names AS text[])))::oid", names=names)
        may_change = [oid for [oid] in found if oid]
        keys, unlinking, blockers = _foreign_keys(session, list(relations.values()), may_change)
    rows = [rows for one in listings for rows in _rows(one, listings, relations, keys)]
    guarded = [key for key in keys if key not in unlinking or _says_whose(key, rows)]
    return Layout(rows, guarded, blockers, may_change)


def _relations(session: Session, listings: Sequence[Listing]) -> dict[str, Relation]:
    names = list(dict.fromkeys(one.table for one in listings))
    in_sql = [quoted(*name_parts(one)) for one in names]
    relations: dict[str, Relation] = {}
    for name, oid, schema, table, family, *facts in session.run(
        _TABLES, names=text_array(names), quoted=text_array(in_sql)
    ):
        are_tables, is_subscribed, hides_rows, has_trigger, may_delete = facts
        if not are_tables:
            raise _refusal(
                "NotATable", f"{name} is a view or a foreign table. List the table that has the rows."
            )
        if is_subscribed:
            raise _refusal("Replica", f"{name} is a logical replica. Name the database that publishes it.")
        if hides_rows:
            cause = f"Row-level security can hide rows of {name}. Give the role a policy USING (true)."
            raise _refusal("RowLevelSecurity", cause)
        if not may_delete:
            raise _refusal("PermissionDenied", f"The role may not delete from {name}.")
        if same := next((one for one in relations.values() if set(family) & set(one.family)), None):
            raise _refusal("ListedTwice", f"{name} and {same.name} have the same rows. List only one.")
        relations[name] = Relation(name, oid, quoted(schema, table), family, has_trigger, {})
    for one in listings:
        if one.table not in relations and not one.is_optional:
            raise _refusal("NoSuchTable", f"The role finds no table {one.table}. Names are case-sensitive.")
    by_oid = {one.oid: one for one in relations.values()}
    for oid, name, type, schema, is_required, compares_bytes in session.run(_COLUMNS, oids=list(by_oid)):
        is_exact = compares_bytes and type not in ("bpchar", "citext")
        by_oid[oid].columns[name] = Column(type, quoted(schema, type), is_required, is_exact)
    return relations


def _check_columns(listing: Listing, relation: Relation, *, knows_zone: bool) -> None:
    def type_of(name: str) -> str:
        if name not in relation.columns:
            raise _refusal("NoSuchColumn", f"{relation.name} has no column {name}. Names are case-sensitive.")
        return relation.columns[name].type

    for one in listing.ids.values():
        allowed = (*TEXT_TYPES, "uuid", *INTEGER_BITS) if one.pattern.is_bare else TEXT_TYPES
        if type_of(one.name) not in allowed:
            cause = f"{relation.name}.{one.name} is {type_of(one.name)}, and must be {', '.join(allowed)}."
            raise _refusal("UnsupportedType", cause)
    if listing.created is None:
        return
    column = f"{relation.name}.{listing.created}"
    if type_of(listing.created) not in ("timestamptz", "timestamp"):
        raise _refusal("NotATimestamp", f"{column} must be timestamptz or timestamp.")
    if type_of(listing.created) == "timestamp" and not knows_zone:
        # `DEFAULT now()` writes the server's time there, and Prisma writes UTC.
        cause = (
            f"{column} has no time zone, and the server's is not UTC. Set `time_zone` to what the app writes."
        )
        raise _refusal("UnknownTimeZone", cause)


def _foreign_keys(
    session: Session, relations: Sequence[Relation], may_change: Sequence[int]
) -> tuple[list[ForeignKey], set[ForeignKey], list[tuple[str, str]]]:
    """The keys between listed tables, those of them that may be set to null, and the `Layout.blockers`."""
    listed = {oid: one for one in relations for oid in one.family}
    keys: dict[ForeignKey, None] = {}
    unlinking, blockers = set(), set()
    for oid, root, name, parent_oid, action, *columns in session.run(_FOREIGN_KEYS, oids=list(listed)):
        parent, may_unlink = listed[parent_oid], action in _UNLINKING and root in may_change
        if oid in listed:
            key = ForeignKey(listed[oid], parent, tuple(zip(*columns, strict=True)))
            keys[key] = None
            if may_unlink:
                unlinking.add(key)
        elif action == _CASCADE:
            cause = f"A delete from {parent.name} would cascade to {name}. List {name} too, with a `parent`."
            raise _refusal("UnlistedCascade", cause)
        elif action not in _UNLINKING:
            blockers.add((name, parent.name))
        elif not may_unlink:
            cause = (
                f"A delete from {parent.name} would clear a column of {name}. List {name} to have those "
                "rows deleted, or name it in `may_change` to keep them."
            )
            raise _refusal("UnlistedCascade", cause)
    return list(keys), unlinking, sorted(blockers)


def _rows(
    listing: Listing,
    listings: Sequence[Listing],
    relations: Mapping[str, Relation],
    keys: Sequence[ForeignKey],
) -> Iterator[Rows]:
    relation = relations[listing.table]
    if listing.parent is None:
        yield Rows(relation, listing)
        return
    links = [
        key
        for key in keys
        if (key.child, key.parent) == (relation, relations.get(listing.parent))
        and listing.via in (None, *dict(key.pairs))
    ]
    if len(links) != 1:
        cause = (
            f"{listing.table} needs one foreign key to {listing.parent}, and has {len(links)}. "
            "Choose among several with `via`."
        )
        raise _refusal("UnclearParent", cause)
    for parent in (one for one in listings if one.table == listing.parent):
        for rows in _rows(parent, listings, relations, keys):
            yield Rows(relation, listing, (links[0], rows))


def _says_whose(key: ForeignKey, rows: Sequence[Rows]) -> bool:
    """Whether the key tells whose the row is.

    If it were set to null, no purge could find the row any more.
    """
    return any(
        one.parent[0] == key
        if one.parent
        else any(id.name in dict(key.pairs) for id in one.listing.ids.values())
        for one in rows
        if one.relation is key.child
    )
