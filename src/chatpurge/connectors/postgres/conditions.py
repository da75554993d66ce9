"""SQL conditions that select a subject's rows. Names are quoted, and ids are only ever parameters.

A row's owner depends on which of its id columns are filled. A row with both a file and a folder belongs to
that file, and outlives the chat that the file came from. Any other row belongs to its chat, its file or its
folder, in that order, and a row with none of these belongs to its user. An empty string counts as no id.

The subjects of a statement form a table `s`, numbered by `s.n`, so that one statement serves many of them.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from chatpurge.connectors.connections import PostgresConnection
from chatpurge.connectors.owners import OwnerKind
from chatpurge.connectors.postgres import id_values
from chatpurge.connectors.postgres.layout import TEXT_TYPES, ForeignKey, Rows
from chatpurge.connectors.postgres.session import quoted, text_array
from chatpurge.connectors.postgres.tables import LABEL_SEPARATOR, IdColumn
from chatpurge.connectors.protocol import Subject

AMBIGUOUS = "AmbiguousId"
LACKS_A_COLUMN = "Postgres:RowsLackAColumn"
# The held chats and users that a subject's rows name.
Held = Mapping[OwnerKind, Sequence[str]]


def all_of(*conditions: str) -> str:
    return "(" + " AND ".join(conditions or ["true"]) + ")"


def any_of(*conditions: str) -> str:
    return "(" + " OR ".join(conditions or ["false"]) + ")"


def joined(key: ForeignKey, child: str, parent: str) -> str:
    return all_of(*(f"{child}.{quoted(own)} = {parent}.{quoted(other)}" for own, other in key.pairs))


def _literally(text: str) -> str:
    """Escape text for PostgreSQL's regular expressions, in which a letter must not get a backslash."""
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", text)


def _after_all_with(prefix: str) -> str:
    following = ord(prefix[-1]) + 1
    if following > 0x10FFFF:
        return _after_all_with(prefix[:-1])
    return prefix[:-1] + chr(0xE000 if following == 0xD800 else following)


class Conditions:
    """For one statement about subjects of one kind. In each condition, `t` is the row."""

    def __init__(self, connection: PostgresConnection, subjects: Sequence[Subject], held: Held) -> None:
        self._connection, self._subjects, self._held = connection, subjects, held
        self.kind: OwnerKind = subjects[0].as_owner().kind
        self._columns: dict[tuple[str | None, ...], str] = {}
        self.parameters: dict[str, object] = {}

    def subjects_table(self) -> str:
        """The definition of `s`. Ask for it last, since each condition can add a column to it."""
        self._each(lambda subject: subject.account)
        arrays = ", ".join(f"CAST(:{name} AS text[])" for name in self._columns.values())
        return (
            f"s ({', '.join(self._columns.values())}, n) AS (SELECT * FROM unnest({arrays}) WITH ORDINALITY)"
        )

    def applies_to(self, rows: Rows) -> bool:
        return self.kind == "account" or self.kind in rows.root.listing.ids

    def owned(self, rows: Rows, t: str = "t") -> str:
        """The subject's rows, including those that a hold keeps."""
        if self.kind == "account":
            return self._of_account(rows, t)
        clauses = [*self._in_account(rows, t), self._by_id(rows, t, ambiguous=False)]
        return all_of(*clauses, *self._made_in_time(rows, t))

    def going(self, rows: Rows, t: str = "t") -> str:
        if rows.parent:
            key, parents = rows.parent
            up = f"{t}p"
            where = all_of(joined(key, t, up), self.going(parents, up))
            return f"EXISTS (SELECT FROM {key.parent.quoted} {up} WHERE {where})"
        return all_of(self.owned(rows, t), *(f"{one} IS NOT TRUE" for one in self.naming_held(rows, t)))

    def from_going(self, rows: Rows, t: str = "t") -> str:
        """The same as a join with `s`, which lets the planner start from the subjects and use indexes."""
        if rows.parent:
            key, parents = rows.parent
            up = f"{t}p"
            return f"{self.from_going(parents, up)} JOIN {key.child.quoted} {t} ON {joined(key, t, up)}"
        return f"s JOIN {rows.relation.quoted} {t} ON {self.going(rows, t)}"

    def naming_held(self, rows: Rows, t: str = "t") -> Iterator[str]:
        for kind, ids in self._held.items():
            if column := rows.listing.ids.get(kind):
                names = text_array([column.pattern.name(self._subjects[0].account, id) for id in ids])
                yield f"({t}.{quoted(column.name)}::text = ANY (CAST({self._parameter(names)} AS text[])))"

    def unclear(self, rows: Rows, t: str = "t") -> Iterator[tuple[str, str]]:
        """Conditions for rows whose owner is unclear, each with its error code."""
        listing, columns = rows.listing, rows.relation.columns
        if self.kind == "account":
            for one in listing.ids.values():
                if self._can_be_ambiguous(rows, one):
                    yield AMBIGUOUS, all_of(self._fits(one, t), self._reads_two_ways(one, t))
            return
        own = listing.ids[self.kind]
        if any(self._is_ambiguous(rows, own, subject) for subject in self._subjects):
            yield AMBIGUOUS, self._by_id(rows, t, ambiguous=True)
        by_id = self._by_id(rows, t, ambiguous=False)
        if account := listing.ids.get("account"):
            # These are separate conditions, because an index that starts with the account cannot be used for
            # an OR.
            if not columns[account.name].is_required:
                yield LACKS_A_COLUMN, all_of(f"{t}.{quoted(account.name)} IS NULL", by_id)
            if columns[account.name].type in TEXT_TYPES:
                yield LACKS_A_COLUMN, all_of(f"{t}.{quoted(account.name)} = ''", by_id)
        if self.kind == "user" and listing.created and not columns[listing.created].is_required:
            yield (
                LACKS_A_COLUMN,
                all_of(*self._in_account(rows, t), by_id, f"{t}.{quoted(listing.created)} IS NULL"),
            )

    def _parameter(self, value: object) -> str:
        name = f"p{len(self.parameters)}"
        self.parameters[name] = value
        return f":{name}"

    def _each(self, value: Callable[[Subject], str | None]) -> str:
        """A column of `s` that has this value for each subject."""
        values = tuple(map(value, self._subjects))
        if values not in self._columns:
            self._columns[values] = self._parameter(text_array(values)).removeprefix(":")
        return f"s.{self._columns[values]}"

    def _in_account(self, rows: Rows, t: str) -> list[str]:
        account = rows.listing.ids.get("account")
        return [self._equals(rows, account, t)] if account else []

    def _by_id(self, rows: Rows, t: str, *, ambiguous: bool) -> str:
        """The subject's rows, whatever their account column and their date."""
        ids = rows.listing.ids
        chat, file, folder = (
            f"coalesce({t}.{quoted(ids[kind].name)}::text, '') <> ''" if kind in ids else "false"
            for kind in ("chat", "file", "folder")
        )
        of_others = {
            "chat": all_of(file, folder),
            "file": "false",
            # A folder takes its files along. Its chats have purges of their own.
            "folder": all_of(chat, f"NOT ({file})"),
            "user": any_of(chat, file, folder),
        }
        return all_of(
            self._equals(rows, ids[self.kind], t, ambiguous=ambiguous), f"NOT {of_others[self.kind]}"
        )

    def _equals(self, rows: Rows, column: IdColumn, t: str, *, ambiguous: bool = False) -> str:
        type, name = rows.relation.columns[column.name], f"{t}.{quoted(column.name)}"

        def value(subject: Subject) -> str | None:
            is_wanted = self._is_ambiguous(rows, column, subject) == ambiguous
            return id_values.value_of(column, type, subject) if is_wanted else None

        if column.is_namespace:
            under = f"starts_with({name} || '{LABEL_SEPARATOR}', {self._each(value)} || '{LABEL_SEPARATOR}')"
            return all_of(self._starts_with(name, value, then=LABEL_SEPARATOR), under)
        equal = f"{name} = CAST({self._each(value)} AS {type.quoted_type})"
        if type.is_exact:
            return equal
        return all_of(equal, f'{name}::text COLLATE "C" = {self._each(value)}')

    def _starts_with(self, name: str, prefix: Callable[[Subject], str | None], then: str = "") -> str:
        """A range of bytes, which an index with `text_pattern_ops` serves. It ends after `prefix + then`."""

        def end(subject: Subject) -> str | None:
            start = prefix(subject)
            return start and _after_all_with(start + then)

        return all_of(f"{name}::text ~>=~ {self._each(prefix)}", f"{name}::text ~<~ {self._each(end)}")

    def _made_in_time(self, rows: Rows, t: str) -> list[str]:
        if self.kind != "user" or rows.listing.created is None:
            return []
        before = self._each(lambda one: one.created_before.isoformat() if one.created_before else None)
        moment = f"CAST({before} AS timestamptz)"
        if rows.relation.columns[rows.listing.created].type == "timestamp":
            moment += f" AT TIME ZONE CAST({self._parameter(self._connection.time_zone or 'UTC')} AS text)"
        return [f"{t}.{quoted(rows.listing.created)} < ({moment})"]

    def _of_account(self, rows: Rows, t: str) -> str:
        if "account" in rows.listing.ids:
            return all_of(*self._in_account(rows, t))
        return any_of(
            *(
                all_of(self._fits(one, t), f"NOT {self._reads_two_ways(one, t)}")
                if self._can_be_ambiguous(rows, one)
                else self._fits(one, t)
                for one in rows.listing.ids.values()
            )
        )

    def _fits(self, column: IdColumn, t: str) -> str:
        """Whether the column holds a name that the account could have written."""
        pattern, name = column.pattern, f"{t}.{quoted(column.name)}"
        if pattern.is_bare:
            return "true"
        dot = _literally(LABEL_SEPARATOR)
        id, end = (f"[^{dot}]+", f"({dot}|$)") if column.is_namespace else (".+", "$")

        def expression(subject: Subject) -> str | None:
            if column.is_namespace and pattern.names_account and LABEL_SEPARATOR in subject.account:
                return None
            return "^" + id.join(map(_literally, pattern.around(subject.account))) + end

        fits = f'{name}::text COLLATE "C" ~ {self._each(expression)}'
        if pattern.text.startswith(f"{{{pattern.field}}}"):
            return fits
        return all_of(self._starts_with(name, lambda subject: pattern.around(subject.account)[0]), fits)

    def _can_be_ambiguous(self, rows: Rows, column: IdColumn) -> bool:
        """Whether a name can have two readings.

        That needs its pattern to be the only source of the account.
        """
        is_told = self._connection.account is not None or "account" in rows.listing.ids
        return not (is_told or column.is_namespace)

    def _is_ambiguous(self, rows: Rows, column: IdColumn, subject: Subject) -> bool:
        pattern = column.pattern
        name = pattern.name(subject.account, id_values.id_for(column, subject))
        return self._can_be_ambiguous(rows, column) and pattern.is_ambiguous(name)

    def _reads_two_ways(self, column: IdColumn, t: str) -> str:
        """`IdPattern.is_ambiguous` in SQL: the separator is found at two places between the ids."""
        before, separator, after = map(_literally, column.pattern.fixed_parts)
        expression = self._parameter(f"^{before}.+(?={separator}).+{separator}.+{after}$")
        return f'({t}.{quoted(column.name)}::text COLLATE "C" ~ CAST({expression} AS text))'
