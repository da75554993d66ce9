"""The chats tables that the deployment has left, as it does after a restore.

No purge reaches such a table, and it keeps all that it had. So receipts list it until it is empty or deleted,
and then its backups for as long as DynamoDB can keep them.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from botocore.exceptions import ClientError

from chatpurge.aws.clients import error_code
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import Table
from chatpurge.core import clock, keys
from chatpurge.core.facts import Fact
from chatpurge.core.model import BUILTIN, PurgeRecord
from chatpurge.core.phrases import Say, text
from chatpurge.deployment import known_stores
from chatpurge.deployment.context import Pipeline
from chatpurge.deployment.terms import Span
from chatpurge.ledger import findings
from chatpurge.ledger import former_tables as stored
from chatpurge.retention.scope import Scope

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
        # The restore may predate the first edition of the terms. The first sweep recorded its table's name.
        left_at.setdefault(first["table"], pipeline.terms.recorded_since)
    former = {name: at for name, at in left_at.items() if at and name != pipeline.config.chats_table}
    gone_at = stored.gone_at(pipeline.stores) if former else {}
    # A table can be found empty, and then be used and left again.
    return [
        FormerTable(name, at, gone_at[name] if gone_at.get(name, 0) >= at else None)
        for name, at in former.items()
    ]


def look(pipeline: Pipeline) -> None:
    """Note which former tables are now empty or deleted. If there is none, it calls nothing."""
    for table in known(pipeline):
        if table.gone_at is None and _is_gone(pipeline.stores, table.name):
            stored.note_gone(pipeline.stores, table.name)


def _is_gone(stores: Stores, name: str) -> bool:
    try:
        stores.db.client.describe_table(TableName=name)
        # The description's own count is hours old.
        page = Table(stores.db, name).page(None, limit=1, count_only=True)
    except ClientError as error:
        # IAM lets us count only the stack's own table. Any other counts as gone only once it is deleted.
        if error_code(error) not in ("ResourceNotFoundException", "AccessDeniedException"):
            raise
        return error_code(error) == "ResourceNotFoundException"
    return page.count == 0 and page.cursor is None


def holding(pipeline: Pipeline, scope: Scope) -> list[FormerTable]:
    """The former tables that may have kept something of the scope."""
    record = scope.record
    # The request itself counts if it searches for chats, since a former table may have matching chats that
    # the restored table lacks.
    searches = record.kind == "request" and not known_stores.found_every_id(record)
    purges = [*scope.subjects, *[record] * searches]
    tables = scope.reads.once(known, pipeline)
    return [table for table in tables if any(_may_have_kept(table, one) for one in purges)]


def _may_have_kept(table: FormerTable, purge: PurgeRecord) -> bool:
    if purge.kind in ("copy", "user") or (purge.erased_at or math.inf) < table.left_at:
        return False
    if table.gone_at is not None and table.gone_at + _BACKUP_DAYS * clock.DAY < (purge.hidden_at or 0):
        return False
    # An attached app's rows are in our table only from when they are hidden.
    since = purge.hidden_at if purge.source != BUILTIN else None if purge.redated else purge.created_at
    return (since or 0) < table.left_at


def facts(pipeline: Pipeline, scope: Scope) -> Iterator[Fact]:
    ours = partial(Fact, holder=Say.our_backups(), place=text(pipeline.config.region))
    for name, _, gone_at in holding(pipeline, scope):
        if gone_at is None:
            yield ours(what=Say.former_table_rows(table=name), bound="until_deleted")
        else:
            backups = ours(what=Say.former_table_backups(table=name), bound="up_to", days=_BACKUP_DAYS)
            yield backups.counted_from(gone_at)
