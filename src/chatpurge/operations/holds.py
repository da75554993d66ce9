"""Placing, listing and releasing holds."""

from collections import Counter
from collections.abc import Sequence

from aws_lambda_powertools import Logger

from chatpurge.aws.clients import error_code
from chatpurge.core import clock, keys, validate
from chatpurge.core.clock import Deadline
from chatpurge.core.errors import Conflict, NotFound
from chatpurge.core.model import Hold
from chatpurge.ledger import accounts, holds
from chatpurge.operations import schemas
from chatpurge.operations.call import WORK_SECONDS, Call
from chatpurge.operations.pause_and_repair import retry_now
from chatpurge.operations.roles import STAFF, operation
from chatpurge.purge.progress import purges_under_hold
from chatpurge.purge.triggers import requests

logger = Logger(child=True)

_COUNTING_SECONDS = 3
_MOST_LOSSES_LISTED = 100


@operation(*STAFF)
def list_holds(call: Call, account_id: str | None = None) -> schemas.Holds:
    placed = holds.placed(call.stores, validate.optional_identifier("account_id", account_id))
    return schemas.Holds(holds=hold_views(call, placed))


@operation(*STAFF)
def get_hold(call: Call, id: str) -> schemas.PlacedHold:
    return with_cover(call, holds.find(call.stores, id), call.deadline.at_most(2 * _COUNTING_SECONDS))


def hold_views(call: Call, placed: Sequence[Hold]) -> list[schemas.HoldView]:
    spellings = holds.in_both_spellings(list(placed))
    known = call.stores.ledger.get_many({keys.account(hold.account) for hold in spellings})
    has_account = {hold.id for hold in spellings if keys.account(hold.account) in known}
    return [
        schemas.HoldView.of(hold, warning=None if hold.id in has_account else _no_account(hold))
        for hold in placed
    ]


def on_its_account(call: Call, hold: Hold) -> Hold:
    """Treat a hold on `"acme "` as a hold on `acme`, unless an account with the space really exists."""
    trimmed = validate.without_edges(hold.account) or hold.account
    if trimmed == hold.account or accounts.exists(accounts.read(call.stores, hold.account)):
        return hold
    return hold.but(account=trimmed)


def _no_account(hold: Hold) -> str:
    return f"there is no account {hold.account!r}; check the id"


@operation("operator", "legal")
def place_hold(call: Call, body: schemas.PlaceHold) -> schemas.PlacedHold:
    named_by_source = any(one.account == body.account_id for one in call.pipeline.settings.sources.values())
    if not (body.as_given or named_by_source):
        try:
            call.known_account(body.account_id)
        except NotFound:
            raise NotFound.coded("no_account_to_hold", "account_id", account=body.account_id) from None
    hold = holds.place(
        call.stores,
        body.account_id,
        chat_id=body.chat_id,
        user_id=body.user_id,
        ticket=body.ticket,
        actor=call.actor(),
    )
    return with_cover(call, hold, call.deadline.at_most(2 * _COUNTING_SECONDS))


def with_cover(call: Call, placed: Hold, deadline: Deadline) -> schemas.PlacedHold:
    hold = on_its_account(call, placed)
    policy = accounts.read(call.stores, hold.account)
    too_late = _too_late(call, hold, deadline.at_most(deadline.left / 2))
    counted = [requests.covered_by(call.stores, one, deadline) for one in holds.in_both_spellings([hold])]
    counts, complete = sum((one for one, _ in counted), Counter[str]()), all(whole for _, whole in counted)
    covers = schemas.Covered(
        chats=counts["chat"],
        folders=counts["folder"],
        files=counts["file"],
        copies=counts["copy"],
        complete=complete,
        attached=bool(policy.attached),
    )
    # The hold stays in force, since its chat or user may be created later. The warning is for a mistyped id.
    warning = None
    if not accounts.exists(policy):
        warning = _no_account(placed)
    elif complete and not counts and not policy.attached:
        warning = "the hold covers nothing that is stored now; check the id"
    return schemas.PlacedHold.of(placed, covers=covers, too_late=too_late, warning=warning)


def _too_late(call: Call, hold: Hold, deadline: Deadline) -> schemas.TooLate:
    try:
        purges, complete = purges_under_hold.covered(call.stores, hold, deadline)
    except Exception as error:
        # The hold is already in force, so the caller must get its id even if this read fails.
        logger.warning("A hold's purges were not read", extra={"error": error_code(error)})
        purges, complete = [], False
    # Purges that may still be running come first, and then the erased ones, newest first.
    purges.sort(key=lambda one: (one.erased_at is not None, -(one.erased_at or 0), one.id))
    lost = [
        schemas.Lost(
            kind=one.kind, id=one.id, outcome=outcome, erased_at=clock.optional_datetime(one.erased_at)
        )
        for one in purges
        if (outcome := purges_under_hold.loss(one, hold))
    ]
    counts = Counter(one.outcome for one in lost)
    return schemas.TooLate(
        erased=counts["erased"],
        maybe_erased=counts["maybe_erased"],
        subjects=lost[:_MOST_LOSSES_LISTED],
        complete=complete,
    )


@operation("operator", "legal")
def release_hold(call: Call, body: schemas.ReleaseHold) -> schemas.Released:
    hold, frees = on_its_account(call, holds.find(call.stores, body.id)), None
    if body.dry_run or body.expect_freed is not None:
        purges, complete = purges_under_hold.freed_by_release(
            call.stores, hold, call.deadline.at_most(WORK_SECONDS)
        )
        frees = schemas.Freed(total=len(purges), kinds=Counter(one.kind for one in purges), complete=complete)
        if body.expect_freed is not None and frees.total > body.expect_freed:
            raise Conflict(
                f"the release would erase {frees.total:,} items, not {body.expect_freed:,}; the hold stays"
            )
    if body.dry_run:
        return schemas.Released.of(hold, woken=0, more=False, frees=frees, dry_run=True)
    holds.release(call.stores, hold.id, actor=call.actor(), ticket=body.ticket)
    return schemas.Released.of(hold, **dict(retry_now(call, ["hold"], hold.account)), frees=frees)
