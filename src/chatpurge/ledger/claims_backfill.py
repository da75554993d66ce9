"""Gives a claim to each pointer that was stored without one, as pointers to providers' copies once were.

The danger is that such a pointer's owner is invisible to the other owners of its copy. So no tracked copy is
deleted until one round has been through the pointers of every account.

A backend that has not been restarted since the upgrade still writes such pointers. So a round that found
any is followed by another, a day later.
"""

from contextlib import suppress

from boto3.dynamodb.conditions import Attr

from chatpurge.aws.dynamo import ABSENT, EXISTS, Refused
from chatpurge.aws.parallel import each
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition
from chatpurge.core import clock, keys
from chatpurge.core.clock import Deadline
from chatpurge.core.model import VERSION, Copy, Stored
from chatpurge.core.paging import Page
from chatpurge.ledger import accounts, copies, key_claims, records

ACCOUNTS_A_PAGE = 32
POINTERS_A_PAGE = 500


class Backfill(Stored):
    version: int = VERSION
    token: str = ""
    rounds: int = 0
    # None once a round has found nothing to do.
    next_round_at: int | None = 0
    # For the current round: the accounts that are being read, each with its cursor, and the cursor of the
    # accounts after those.
    reading: dict[str, str | None] = {}  # noqa: RUF012
    accounts_cursor: str | None = None
    found: bool = False


def advance(stores: Stores, deadline: Deadline) -> bool:
    """Work on the round that is due, if one is. Returns whether the first round has ended."""
    state = Backfill.model_validate(stores.ledger.get(keys.CLAIMS_BACKFILL) or {})
    # A refused save means that another eraser has advanced the round, and that one continues it.
    with suppress(Refused):
        while state.next_round_at is not None and state.next_round_at <= clock.now():
            state = _save(stores, _step(stores, state))
            if deadline.passed:
                break
    return state.rounds > 0


def _step(stores: Stores, state: Backfill) -> Backfill:
    if not state.reading:
        names, cursor = accounts.list_page(stores, state.accounts_cursor, ACCOUNTS_A_PAGE)
        state = state.but(reading=dict.fromkeys(names), accounts_cursor=cursor)
    pages = each(lambda place: _claim_page(stores, *place), list(state.reading.items()), stores.threads)
    reading = {name: page.cursor for name, page in zip(state.reading, pages, strict=True) if page.cursor}
    state = state.but(reading=reading, found=state.found or any(page.items for page in pages))
    if reading or state.accounts_cursor is not None:
        return state
    next_round_at = clock.now() + clock.DAY if state.found else None
    return state.but(rounds=state.rounds + 1, next_round_at=next_round_at, found=False)


def _claim_page(stores: Stores, account: str, cursor: str | None) -> Page[Copy]:
    """Claim a page of the account's pointers. Returns those that had no claim."""
    page = stores.ledger.page(
        in_partition(keys.pointers_partition(account)), limit=POINTERS_A_PAGE, cursor=cursor
    )
    unclaimed = key_claims.unclaimed(stores, map(Copy.model_validate, page.rows))
    # A claim that outlived its pointer would keep the copy for ever.
    groups = [
        [*claim, stores.ledger.check(copies.pointer_key(copy), EXISTS)]
        for copy, claim in zip(unclaimed, key_claims.claim(stores, unclaimed), strict=True)
    ]
    stores.db.commit_each_unless_refused(groups)
    return Page(unclaimed, page.cursor)


def _save(stores: Stores, state: Backfill) -> Backfill:
    unchanged = Attr("token").eq(state.token) if state.token else ABSENT
    state = state.but(token=records.new_token())
    stores.db.commit(stores.ledger.put(keys.CLAIMS_BACKFILL, state.model_dump(), when=unchanged))
    return state
