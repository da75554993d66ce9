"""How an id is written in a column of each type, and which ids a column cannot tell from another."""

import re
from uuid import UUID

from chatpurge.connectors.postgres.layout import INTEGER_BITS, Column
from chatpurge.connectors.postgres.tables import LABEL_SEPARATOR, IdColumn
from chatpurge.connectors.protocol import Subject

# PostgreSQL also reads ` 7`, `+7`, `007`, `0x7` and `1_000` as integers.
_ANY_INTEGER = re.compile(r"\s*[+-]?(0[xob][0-9a-f_]+|[0-9][0-9_]*)\s*", re.IGNORECASE)


def id_for(column: IdColumn, subject: Subject) -> str:
    return subject.account if column.pattern.field == "account" else subject.as_owner().id


def _as_uuid(id: str) -> str | None:
    try:
        return str(UUID(id))
    except ValueError:
        return None


def is_unusable(column: IdColumn, type: Column, subject: Subject) -> bool:
    """Whether the column would store this id as another one: `007` as `7`, or `a.b` as a part of `a`."""
    id = id_for(column, subject)
    if column.is_namespace:
        return LABEL_SEPARATOR in id + (subject.account if column.pattern.names_account else "")
    if type.type == "uuid":
        # Some platforms write UUIDs in capitals. The connector can check that no chat has the other spelling.
        is_checked = column.pattern.field in ("chat", "file", "folder")
        return _as_uuid(id) not in (None, id.lower() if is_checked else id)
    if type.type in INTEGER_BITS:
        return bool(_ANY_INTEGER.fullmatch(id)) and not re.fullmatch(r"0|-?[1-9][0-9]*", id)
    return False


def value_of(column: IdColumn, type: Column, subject: Subject) -> str | None:
    """The subject's id as this column stores it. None if it cannot, as for a non-UUID in a `uuid` column."""
    id = id_for(column, subject)
    if is_unusable(column, type, subject) or "\0" in id + subject.account:
        return None
    if type.type == "uuid":
        return _as_uuid(id)
    if bits := INTEGER_BITS.get(type.type):
        return id if _ANY_INTEGER.fullmatch(id) and -(2 ** (bits - 1)) <= int(id) < 2 ** (bits - 1) else None
    return column.pattern.name(subject.account, id)
