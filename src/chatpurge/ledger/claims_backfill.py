"""Gives a claim to each pointer that an older library wrote, before the upgrade or since.

The danger is that such a pointer's owner is invisible to the other owners of its copy. An older library
changes no row that would tell the eraser of it, and refusing its `track` would lose the copy for good. Only a
round through the pointers of every account finds them. So while such a library may be running, a tracked copy
is deleted only just after a round that began once its owner was hidden and its pointer written.

The signs of an older library are a pointer without `claim_checked`, and an account that was never fenced.
Rounds run at least daily until a week after the last sign, and start again when the eraser meets such a
pointer. A deployment that never had an older library makes one round.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime

from boto3.dynamodb.conditions import Attr
from pydantic import BaseModel, Field

from chatpurge.aws.dynamo import ABSENT, EXISTS, Refused
from chatpurge.aws.parallel import each
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition
from chatpurge.core import clock, keys
from chatpurge.core.clock import Deadline
from chatpurge.core.model import VERSION, Copy, PurgeRecord, Stored
from chatpurge.core.paging import Page
from chatpurge.ledger import accounts, copies, key_claims, records

ACCOUNTS_A_PAGE = 32
POINTERS_A_PAGE = 500
_WATCH_TIME = 7 * clock.DAY
# How long the eraser relies on a round after it ends. A round that took longer is relied on for as long as it
# took, so that erasure gets at least half of the time.
_FRESH_TIME = 300 * clock.SECOND


class Backfill(Stored):
    version: int = VERSION
    token: str = ""
    rounds: int = 0
    # None once no older library is thought to be running.
    next_round_at: int | None = 0
    # The last sign of an older library.
    seen_at: int | None = None
    # When the last finished round began, and until when the eraser relies on it.
    covers_until: int = 0
    fresh_until: int = 0
    # For the current round: when it began, the accounts that are being read, each with its cursor, and the
    # cursor of the accounts after those.
    began_at: int = 0
    reading: dict[str, str | None] = {}  # noqa: RUF012
    accounts_cursor: str | None = None

    def covers(self, owner: PurgeRecord, pointer: Copy) -> bool:
        """Whether the claims on this copy can be trusted to name its other owners."""
        now = clock.now()
        # No round could begin after a time that a wrong clock has put in the future.
        times = [at for at in (owner.hidden_at or 0, pointer.tracked_at) if at <= now]
        return self.next_round_at is None or (
            now <= self.fresh_until and all(at <= self.covers_until for at in times)
        )


class ClaimsMigration(BaseModel):
    """Finding the owners of copies that an older library tracked. Deleting a copy waits for a round."""

    rounds: int = Field(description="How many have finished.")
    ends_after: datetime = Field(description="A week after the last sign of an older library.")


def _read(stores: Stores) -> Backfill:
    return Backfill.model_validate(stores.ledger.get(keys.CLAIMS_BACKFILL) or {})


def under_way(stores: Stores) -> ClaimsMigration | None:
    state = _read(stores)
    if not state.token and _any_unfenced(stores, accounts.list_page(stores, None, ACCOUNTS_A_PAGE)[0]):
        state = state.but(seen_at=clock.now())
    if state.seen_at is None:
        return None
    return ClaimsMigration(rounds=state.rounds, ends_after=clock.to_datetime(state.seen_at + _WATCH_TIME))


def advance(stores: Stores, deadline: Deadline) -> None:
    """Work on the round that is due, if one is."""

    def is_due(state: Backfill) -> bool:
        return state.next_round_at is not None and state.next_round_at <= clock.now()

    _work(stores, _read(stores), is_due, deadline)


def catch_up(stores: Stores, due: Sequence[tuple[PurgeRecord, Copy]], deadline: Deadline) -> Backfill:
    """Work until the backfill covers these copies, or the time is up."""
    state = _read(stores)
    if any(copy.token and not copy.claim_checked for _, copy in due):
        # The last round missed this pointer, so it may have missed another to the same copy.
        is_news = state.seen_at is None or state.fresh_until > 0
        state = state.but(seen_at=clock.now(), next_round_at=clock.now(), fresh_until=0)
        try:
            # Saved first, because the round checks this pointer, and a crash would then leave no sign.
            state = _save(stores, state) if is_news else state
        except Refused:
            return state
    return _work(stores, state, lambda latest: not all(latest.covers(*one) for one in due), deadline)


def _work(
    stores: Stores, state: Backfill, is_needed: Callable[[Backfill], bool], deadline: Deadline
) -> Backfill:
    # A refused save means that another invocation has advanced the round, and that one continues it.
    with suppress(Refused):
        while is_needed(state):
            state = _save(stores, _step(stores, state))
            if deadline.passed:
                break
    return state


def _step(stores: Stores, state: Backfill) -> Backfill:
    is_seen = False
    if not state.reading:
        if state.accounts_cursor is None:
            state = state.but(began_at=clock.now(), next_round_at=clock.now())
        names, cursor = accounts.list_page(stores, state.accounts_cursor, ACCOUNTS_A_PAGE)
        state = state.but(reading=dict.fromkeys(names), accounts_cursor=cursor)
        is_seen = _any_unfenced(stores, names)
    pages = each(lambda place: _claim_page(stores, *place), list(state.reading.items()), stores.threads)
    reading = {name: page.cursor for name, page in zip(state.reading, pages, strict=True) if page.cursor}
    now = clock.now()
    is_seen = is_seen or any(page.items for page in pages)
    state = state.but(reading=reading, seen_at=now if is_seen else state.seen_at)
    if reading or state.accounts_cursor is not None:
        return state
    is_over = state.seen_at is None or state.began_at >= state.seen_at + _WATCH_TIME
    return state.but(
        rounds=state.rounds + 1,
        next_round_at=None if is_over else now + clock.DAY,
        seen_at=None if is_over else state.seen_at,
        covers_until=state.began_at,
        fresh_until=now + max(_FRESH_TIME, now - state.began_at),
    )


def _any_unfenced(stores: Stores, names: Sequence[str]) -> bool:
    """This release fences every account that it creates: see `accounts.save`."""
    return any("fenced_at" not in row for row in stores.ledger.get_many(map(keys.account, names)).values())


def _claim_page(stores: Stores, account: str, cursor: str | None) -> Page[Copy]:
    """Claim a page of the account's pointers. Returns those that an older library wrote."""
    ledger = stores.ledger
    page = ledger.page(in_partition(keys.pointers_partition(account)), limit=POINTERS_A_PAGE, cursor=cursor)
    unchecked = (Copy.model_validate(row) for row in page.rows if "claim_checked" not in row)
    older = list(filter(key_claims.applies_to, unchecked))
    unclaimed = key_claims.unclaimed(stores, older)
    claims = dict(zip(map(copies.pointer_key, unclaimed), key_claims.claim(stores, unclaimed), strict=True))
    # A claim that outlived its pointer would keep the copy for ever.
    groups = [
        [*claims.get(key, ()), ledger.update(key, {"claim_checked": True}, when=EXISTS)]
        for key in map(copies.pointer_key, older)
    ]
    stores.db.commit_each_unless_refused(groups)
    return Page(older, page.cursor)


def _save(stores: Stores, state: Backfill) -> Backfill:
    unchanged = Attr("token").eq(state.token) if state.token else ABSENT
    state = state.but(token=records.new_token())
    stores.db.commit(stores.ledger.put(keys.CLAIMS_BACKFILL, state.model_dump(), when=unchanged))
    return state
