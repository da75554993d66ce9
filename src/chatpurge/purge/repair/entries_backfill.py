"""Gives user entries to the chats and folder files that an earlier release stored, or that a restore brought.

The danger is a backend on an older library, which creates chats that have no entry. So each account is first
fenced: its row is changed so that such a library's creations fail (see `accounts.save`). Then the account is
read, and only then marked as complete. Until then a search for a user reads the whole account, which is
slower and gives the same answer.

An older library can still create an account, or drop a fence by changing the period. So a round goes through
the accounts every day. It reads one row for an account that is complete.
"""

from contextlib import suppress
from datetime import datetime

from aws_lambda_powertools import Logger
from boto3.dynamodb.conditions import Attr
from pydantic import BaseModel, Field

from chatpurge.aws.clients import error_code
from chatpurge.aws.dynamo import ABSENT, Refused
from chatpurge.aws.parallel import try_each
from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys
from chatpurge.core.clock import Deadline
from chatpurge.core.errors import Conflict
from chatpurge.core.model import VERSION, AccountPolicy, Selection, Stored, Subject
from chatpurge.core.paging import Cursor
from chatpurge.ledger import accounts, open_markers, user_entries
from chatpurge.sources.builtin import by_user
from chatpurge.sources.builtin.search import Search

logger = Logger(child=True)

KEY = keys.Key("CONTROL", "ENTRIES_BACKFILL")
ACCOUNTS_A_PAGE = 32
# The time that backends have, after the deploy, to be restarted on the new library without seeing an error.
RESTART_TIME = clock.HOUR
_RETRY_TIME = clock.HOUR // 4


class EntriesBackfill(Stored):
    version: int = VERSION
    revision: int = 0
    table: str
    fences_from: int
    next_round_at: int = 0
    # The accounts that are being read, each with its cursor, and the cursor of the accounts after those.
    reading: dict[str, str | None] = {}  # noqa: RUF012
    accounts_cursor: str | None = None
    # Whether this round has skipped an account, because `fences_from` has not come or its backfill failed.
    skipped: bool = False
    # How many accounts the present migration has finished. None if no migration is under way.
    done: int | None = None
    error: str | None = None


class Migration(BaseModel):
    """Listing each user's chats and files. Answers are right meanwhile, but read the whole account."""

    begins_at: datetime = Field(
        description="From then on, a backend on an older library cannot create chats."
    )
    accounts_done: int
    error: str | None = Field(description="Why an account last failed. It is tried again.")


class _Place(Cursor):
    fenced_at: int | None = None
    has_read_rows: bool = False
    position: str | None = None


def _read(stores: Stores) -> EntriesBackfill:
    table, row = stores.chats.name, stores.ledger.get(KEY)
    if row is None:
        return EntriesBackfill(table=table, fences_from=clock.now() + RESTART_TIME)
    state = EntriesBackfill.model_validate(row)
    if state.table == table:
        return state
    return EntriesBackfill(table=table, fences_from=state.fences_from, revision=state.revision)


def under_way(stores: Stores) -> Migration | None:
    state = _read(stores)
    has_not_looked = not (state.next_round_at or state.accounts_cursor)
    if state.done is None and not (has_not_looked and _incomplete(stores, None)[0]):
        return None
    return Migration(
        begins_at=clock.to_datetime(state.fences_from), accounts_done=state.done or 0, error=state.error
    )


def advance(stores: Stores, deadline: Deadline) -> None:
    """Work on the round that is due, if one is."""
    state = _read(stores)
    # A refused save means that another invocation has advanced the round, and that one continues it.
    with suppress(Refused):
        while state.next_round_at <= clock.now():
            unchanged = Attr("revision").eq(state.revision) if state.revision else ABSENT
            state = _step(stores, state).but(revision=state.revision + 1)
            stores.db.commit(stores.ledger.put(KEY, state.model_dump(), when=unchanged))
            if deadline.passed:
                break


def _incomplete(stores: Stores, cursor: str | None) -> tuple[list[AccountPolicy], str | None]:
    names, cursor = accounts.list_page(stores, cursor, ACCOUNTS_A_PAGE)
    policies = map(AccountPolicy.model_validate, stores.ledger.get_many(map(keys.account, names)).values())
    return [one for one in policies if one.entries_for != stores.chats.name], cursor


def _step(stores: Stores, state: EntriesBackfill) -> EntriesBackfill:
    now = clock.now()
    if not state.reading:
        found, cursor = _incomplete(stores, state.accounts_cursor)
        ready = [one.account for one in found if one.fenced_at or now >= state.fences_from]
        state = state.but(
            reading=dict.fromkeys(ready),
            accounts_cursor=cursor,
            skipped=state.skipped or len(ready) < len(found),
            done=(state.done or 0) if found else state.done,
        )
    results = try_each(lambda one: _next_page(stores, *one), list(state.reading.items()), stores.threads)
    for error in (error_code(one) for one in results if isinstance(one, Exception)):
        logger.warning("The backfill of an account failed", extra={"error": error})
        state = state.but(skipped=True, error=error)
    reading = {name: at for name, at in zip(state.reading, results, strict=True) if isinstance(at, str)}
    state = state.but(
        reading=reading, done=(state.done or 0) + results.count(None) if results else state.done
    )
    if reading or state.accounts_cursor is not None:
        return state
    if state.skipped:
        return state.but(skipped=False, next_round_at=now + _RETRY_TIME)
    return state.but(done=None, error=None, next_round_at=now + clock.DAY)


def _next_page(stores: Stores, account: str, cursor: str | None) -> str | None:
    """Do one page of an account. Returns the cursor of the next, or None once the account is complete."""
    at = _Place.read(cursor) if cursor else _Place(fenced_at=_fence(stores, account))
    if not at.has_read_rows:
        found = Search(stores, account, Selection(everything=True, with_files=True)).page(at.position)
        by_user.reconcile(stores, [one.subject for one in found.targets])
        return at.but(has_read_rows=found.cursor is None, position=found.cursor).text()
    policy = accounts.read(stores, account)
    if policy.fenced_at != at.fenced_at:
        raise Conflict("an older library has removed the fence, and may have created a chat since")
    if policy.entries_for is not None:
        # A restore may have lost rows. No purge would ever give their entries a TTL.
        entries, position = user_entries.page(stores, account, None, None, at.position)
        by_user.reconcile(stores, entries)
        if position is not None:
            return at.but(position=position).text()
    try:
        stores.db.commit(accounts.save(stores, policy.but(entries_for=stores.chats.name)))
    except Refused:
        return at.text()
    return None


def _fence(stores: Stores, account: str) -> int | None:
    """When this returns, an older library's creation in the account has either committed or will fail."""
    policy = accounts.read(stores, account)
    if policy.fenced_at is None:
        policy = policy.but(fenced_at=clock.now())
        stores.db.commit(accounts.save(stores, policy))
    # A writer that has seen an open marker checks the marker and not the account's row, so it would get past
    # the fence.
    open_markers.remove(stores, Subject(account=account, kind="account", id=account))
    return policy.fenced_at
