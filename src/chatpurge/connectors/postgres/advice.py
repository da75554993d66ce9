"""The warnings of a dry run: what would make purges slow, keep them waiting, or leave rows behind."""

from collections.abc import Iterator, Sequence

from chatpurge.connectors.postgres.erasing import MOST_ROWS
from chatpurge.connectors.postgres.layout import Layout, Relation
from chatpurge.connectors.postgres.session import Session, quoted
from chatpurge.connectors.postgres.statements import Statements

# The key columns of each index that covers all of a table's rows. An expression has no name.
_INDEXES = """
SELECT indrelid, array_agg(coalesce(attname::text, '') ORDER BY at),
       bool_or(at = 1 AND opcname ~ 'pattern_ops')
FROM pg_index CROSS JOIN unnest(indkey::int2[], indclass::oid[]) WITH ORDINALITY key (number, class, at)
JOIN pg_opclass ON pg_opclass.oid = class
LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = number
WHERE indrelid = ANY (CAST(:oids AS oid[])) AND indisvalid AND indpred IS NULL
GROUP BY indexrelid, indrelid
"""


def warnings(session: Session, layout: Layout, parts: Sequence[Statements]) -> list[str]:
    found = [*_missing_indexes(session, layout), *_of_tables(layout), *_of_rows(layout, parts)]
    return list(dict.fromkeys(found))


def _missing_indexes(session: Session, layout: Layout) -> Iterator[str]:
    with session.transaction():
        indexes = session.run(_INDEXES, oids=[one.oid for one in layout.relations])

    def has_index(relation: Relation, *start: str, for_prefixes: bool = False) -> bool:
        return any(
            oid == relation.oid and columns[: len(start)] == list(start) and (by_bytes or not for_prefixes)
            for oid, columns, by_bytes in indexes
        )

    def advice(relation: Relation, purge: str, *columns: str, operators: str = "") -> str:
        create = (
            f"CREATE INDEX CONCURRENTLY ON {relation.quoted} ({', '.join(map(quoted, columns))}{operators})"
        )
        return (
            f"{relation.name} has no index for {purge}, which then reads the whole table. Add one: {create}"
        )

    for rows in layout.rows:
        relation, ids = rows.relation, rows.listing.ids
        account = [ids["account"].name] if "account" in ids else []
        for kind, column in ids.items():
            by_prefix = column.is_namespace or (not account and column.pattern.text.startswith("{account}"))
            if by_prefix and not has_index(relation, column.name, for_prefixes=True):
                yield advice(relation, "an offboarding", column.name, operators=" text_pattern_ops")
            if kind == "account" and not has_index(relation, column.name):
                yield advice(relation, "an offboarding", column.name)
            elif not (has_index(relation, column.name) or has_index(relation, *account, column.name)):
                yield advice(relation, f"the purge of a {kind}", *account, column.name)
    for key in layout.foreign_keys:
        columns = list(dict(key.pairs))
        if not any(has_index(key.child, one) for one in columns):
            yield advice(key.child, f"each delete from {key.parent.name}", *columns)


def _of_tables(layout: Layout) -> Iterator[str]:
    for child, parent in layout.blockers:
        yield f"{child} is not listed, and a purge waits while one of its rows points to a row of {parent}."
    for one in layout.relations:
        if one.has_delete_trigger:
            yield (
                f"{one.name} has a trigger on DELETE. A purge waits if the trigger keeps a row, or writes to "
                "a table that is not in `may_change`."
            )


def _of_rows(layout: Layout, parts: Sequence[Statements]) -> Iterator[str]:
    filled = {relation for part in parts for _, relation, _ in part.count()}
    for part in parts:
        for rows in part.rows:
            # Finding rows in one table marks the whole connection as working, which would hide a wrong
            # setting for another table.
            if filled and rows.relation not in filled and rows.parent is None:
                yield f"Nothing was found in {rows.relation.name}. Check its settings if it has such rows."
            if layout.keys_to(rows.relation) and part.blocked(rows, MOST_ROWS):
                yield f"Other owners' rows point to rows of {rows.relation.name}, which stay until those go."
