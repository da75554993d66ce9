"""The chats tables that the deployment has left, as it does after a restore.

No purge reaches such a table, and it keeps all that it had. So receipts list it until it is empty or deleted,
and then its backups for as long as DynamoDB can keep them.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from botocore.exceptions import ClientError

from chatpurge.aws.clients import error_code
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import Table
from chatpurge.core import clock, keys
from chatpurge.core.copies import OUR_BACKUPS, RemainingCopy
from chatpurge.core.model import BUILTIN, PurgeRecord, Subject
from chatpurge.deployment.context import Pipeline
from chatpurge.deployment.terms import Span
from chatpurge.ledger import findings
from chatpurge.ledger import former_tables as stored

ROWS = "Chats in former table {table}: messages, titles and file names, which no purge reaches"
BACKUPS = "Backups of former table {table}"
# The longest that point-in-time recovery can be set to, and how long DynamoDB keeps a deleted table's backup.
_BACKUP_DAYS = 35


class FormerTable(NamedTuple):
    name: str
    left_at: int
    gone_at: int | None


def known(pipeline: Pipeline) -> list[FormerTable]:
    left_at = {
        table.removeprefix(findings.table("")): until
        for terms, until in pipeline.terms.with_ends(Span(0, None))
        for table in terms.sources[BUILTIN].kept_in[:1]
    }
    if pipeline.settings.chats_table and (first := pipeline.stores.ledger.get(keys.CHATS_TABLE)):
        # The restore may be older than the history of the terms. A sweep noted the table that it saw first.
        left_at.setdefault(first["table"], pipeline.terms.recorded_since)
    former = {name: at for name, at in left_at.items() if at and name != pipeline.config.chats_table}
    gone_at = stored.gone_at(pipeline.stores) if former else {}
    # A table can be found empty, and then be used and left again.
    return [
        FormerTable(name, at, gone_at[name] if gone_at.get(name, 0) >= at else None)
        for name, at in former.items()
    ]


def look(pipeline: Pipeline) -> None:
    """Note which have gone. With no former table, it makes no call."""
    for table in known(pipeline):
        if table.gone_at is None and _is_gone(pipeline.stores, table.name):
            stored.note_gone(pipeline.stores, table.name)


def _is_gone(stores: Stores, name: str) -> bool:
    try:
        stores.db.client.describe_table(TableName=name)
        # The description's own count is hours old.
        page = Table(stores.db, name).page(None, limit=1, count_only=True)
    except ClientError as error:
        # Only the stack's own table may be counted. Any other has gone once it is deleted.
        if error_code(error) not in ("ResourceNotFoundException", "AccessDeniedException"):
            raise
        return error_code(error) == "ResourceNotFoundException"
    return page.count == 0 and page.cursor is None


def holding(pipeline: Pipeline, purges: Sequence[PurgeRecord]) -> list[FormerTable]:
    """Those that may have kept some of what these purges are about."""
    return [table for table in known(pipeline) if any(_may_have_kept(table, one) for one in purges)]


def of_stored(tables: Sequence[FormerTable], subjects: Sequence[Subject]) -> list[FormerTable]:
    """Those that may have a second copy of what the built-in store has now."""
    own = [one for one in subjects if one.source == BUILTIN and one.kind != "copy"]
    return [table for table in tables if any((one.created_at or 0) < table.left_at for one in own)]


def _may_have_kept(table: FormerTable, purge: PurgeRecord) -> bool:
    if purge.kind in ("copy", "user") or (purge.erased_at or math.inf) < table.left_at:
        return False
    if table.gone_at is not None and table.gone_at + _BACKUP_DAYS * clock.DAY < (purge.hidden_at or 0):
        return False
    # An attached app's rows are in our table only from when they are hidden.
    since = purge.hidden_at if purge.source != BUILTIN else None if purge.redated else purge.created_at
    return (since or 0) < table.left_at


def lines(tables: Sequence[FormerTable], region: str) -> Iterator[RemainingCopy]:
    for name, _, gone_at in tables:
        if gone_at is None:
            yield RemainingCopy(
                holder=OUR_BACKUPS, what=ROWS.format(table=name), bound="until_deleted", place=region
            )
        else:
            yield RemainingCopy(
                holder=OUR_BACKUPS,
                what=BACKUPS.format(table=name),
                bound="up_to",
                days=_BACKUP_DAYS,
                lapses_at=clock.to_datetime(gone_at + _BACKUP_DAYS * clock.DAY),
                place=region,
            )
