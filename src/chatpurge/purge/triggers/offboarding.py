"""Offboarding an account: scheduling, cancelling, closing and reopening.

The danger is to erase a customer who was told that the offboarding is cancelled. So the account's row and
its purge record always change in one transaction, each on condition that it is as it was read: the end
of a grace period and a cancellation cannot both win.
"""

from collections.abc import Callable
from contextlib import suppress

from boto3.dynamodb.conditions import Attr

from chatpurge.aws.dynamo import ABSENT, Refused, Write, tries
from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys, rules
from chatpurge.core.errors import Conflict, InvalidInput
from chatpurge.core.model import AccountPolicy, Cause, PurgeRecord, Subject, Wait
from chatpurge.ledger import accounts, audit, copies, hiding, holds, records

MOST_TICKETS = 20


def current(stores: Stores, policy: AccountPolicy) -> PurgeRecord | None:
    return records.read(stores, keys.record(policy.account, "account", str(policy.generation)))


def _change(
    stores: Stores, account: str, decide: Callable[[AccountPolicy, PurgeRecord | None], list[Write]]
) -> None:
    for _ in tries():
        policy = accounts.read(stores, account)
        with suppress(Refused):
            if writes := decide(policy, current(stores, policy)):
                stores.db.commit(*writes)
            return
    raise Conflict(f"account {account!r} kept changing; try again")


def _new_record(stores: Stores, policy: AccountPolicy, cause: Cause) -> PurgeRecord:
    subject = Subject(account=policy.account, kind="account", id=str(policy.generation))
    return hiding.new_record(stores, subject, cause, urgent=True)


def _closing(
    stores: Stores, policy: AccountPolicy, scheduled: PurgeRecord | None, cause: Cause
) -> list[Write]:
    record = _new_record(stores, policy, cause)
    if scheduled is not None:
        # An operator may have cut the grace period short.
        grace_end = min(scheduled.grace_ends_at or 0, clock.now())
        record = record.but(
            token=scheduled.token,
            scheduled_at=scheduled.scheduled_at,
            grace_ends_at=grace_end,
            more_tickets=tuple(one for one in scheduled.tickets if one != cause.ticket) or None,
        )
    return [
        accounts.save(stores, policy.but(closed_at=record.hidden_at)),
        records.save(stores, record),
        audit.about(stores, record, "Hidden"),
    ]


def predates(event_at: int, decision_at: int | None) -> bool:
    # An event's time has whole seconds only, so an event from the same second as an operator's decision is
    # not ignored.
    return decision_at is not None and event_at // clock.SECOND < decision_at // clock.SECOND


def schedule(stores: Stores, account: str, event_at: int, *, actor: str, ticket: str | None = None) -> None:
    """Start the grace period. It runs from now, so that a late event gets all of it."""

    def decide(policy: AccountPolicy, record: PurgeRecord | None) -> list[Write]:
        if predates(event_at, policy.reopened_at) or predates(event_at, policy.cancelled_at):
            return []
        joining = [] if record is None else _adding_ticket(stores, record, actor, ticket)
        if event_at <= (policy.events_until or 0):
            return joining
        seen = accounts.save(stores, policy.but(events_until=event_at))
        if record is not None:
            return [seen, *joining]
        grace_end = clock.now() + stores.config.grace_seconds * clock.SECOND
        record = _new_record(stores, policy, Cause(reason="offboarded", actor=actor, ticket=ticket)).but(
            state="scheduled",
            scheduled_at=clock.now(),
            hidden_at=None,
            due_at=grace_end,
            grace_ends_at=grace_end,
            erase_after=grace_end + stores.config.cooldown_seconds * clock.SECOND,
        )
        return [seen, *_scheduling(stores, record, actor)]

    _change(stores, account, decide)


def _adding_ticket(stores: Stores, record: PurgeRecord, actor: str, ticket: str | None) -> list[Write]:
    """Add a second sender's ticket to an offboarding that has begun, so that they get a confirmation too."""
    if ticket is None or ticket in record.tickets:
        return []
    if len(record.tickets) >= MOST_TICKETS:
        raise InvalidInput(f"the account is being offboarded already, under {MOST_TICKETS} other tickets")
    if record.state == "confirmed":
        entry = audit.about(stores, record, "Confirmed", actor=actor, ticket=ticket, tickets=None)
    else:
        entry = audit.write(stores, "Ticket Added", record.account, actor=actor, ticket=ticket)
    return [records.save(stores, record.but(more_tickets=(*(record.more_tickets or ()), ticket))), entry]


def end_grace(stores: Stores, record: PurgeRecord) -> bool:
    """Close the account of a scheduled record that is due. False if it was changed or cancelled meanwhile."""
    ends_at = record.grace_ends_at or 0
    try:
        if clock.now() < ends_at:
            stores.db.commit(records.save(stores, record.but(due_at=ends_at)))
        elif holds.is_paused(stores):
            # Closing cannot be undone, and a wrong event may be the very reason for the pause.
            stores.db.commit(
                records.save(stores, rules.waiting(record, Wait("pause"), clock.now(), stores.config))
            )
        else:
            cause = Cause(reason="offboarded", actor=record.actor, ticket=record.ticket)
            closing = _closing(stores, accounts.read(stores, record.account), record, cause)
            stores.db.commit(*closing, stores.ledger.check(keys.PAUSE, ABSENT))
    except Refused:
        return False
    return True


def leave_time_to_cancel(stores: Stores, account: str, *, actor: str) -> None:
    """Extend a grace period to an hour from now, so that ending a pause does not close the account at once.

    Call this before the pause ends.
    """

    def decide(_: AccountPolicy, record: PurgeRecord | None) -> list[Write]:
        config = stores.config
        grace_end = clock.now() + min(clock.HOUR, config.grace_seconds * clock.SECOND)
        if record is None or record.state != "scheduled" or (record.grace_ends_at or 0) >= grace_end:
            return []
        record = rules.waiting(record, Wait(None, grace_end), clock.now(), config).but(
            grace_ends_at=grace_end, erase_after=grace_end + config.cooldown_seconds * clock.SECOND
        )
        return _scheduling(stores, record, actor)

    _change(stores, account, decide)


def _scheduling(stores: Stores, record: PurgeRecord, actor: str) -> list[Write]:
    details = {"grace_ends_at": clock.to_datetime(record.grace_ends_at or 0).isoformat()}
    return [
        records.save(stores, record),
        audit.about(stores, record, "Scheduled", actor=actor, details=details),
    ]


def close_now(stores: Stores, account: str, *, actor: str, ticket: str) -> None:
    def decide(policy: AccountPolicy, record: PurgeRecord | None) -> list[Write]:
        cause = Cause(reason="offboarded", actor=actor, ticket=ticket)
        return [] if policy.closed_at is not None else _closing(stores, policy, record, cause)

    _change(stores, account, decide)


def cancel(stores: Stores, account: str, *, actor: str, ticket: str) -> None:
    def decide(policy: AccountPolicy, record: PurgeRecord | None) -> list[Write]:
        if record is None:
            raise Conflict.coded("no_offboarding", account=account)
        if record.state != "scheduled":
            raise Conflict.coded("grace_is_over", account=account)
        return [
            accounts.save(stores, policy.but(cancelled_at=clock.now())),
            stores.ledger.delete(record.key, when=Attr("token").eq(record.token)),
            audit.about(stores, record, "Cancelled", actor=actor, ticket=ticket),
        ]

    _change(stores, account, decide)


def reopen(stores: Stores, account: str, *, actor: str, ticket: str) -> None:
    def decide(policy: AccountPolicy, record: PurgeRecord | None) -> list[Write]:
        if record is None or policy.closed_at is None:
            raise Conflict.coded("not_closed", account=account)
        # An unconfirmed offboarding would erase the account's new data along with the old.
        if record.state != "confirmed":
            raise Conflict.coded("not_confirmed", state=record.state, account=account)
        # After reopening, the account's receipt could not tell an old pending copy from the copy of a new
        # chat.
        if any(copy.remote_id for copy in copies.all_pending(stores, account, "")):
            raise Conflict.coded("copies_pending", account=account)
        opened = policy.but(closed_at=None, generation=policy.generation + 1, reopened_at=clock.now())
        return [
            accounts.save(stores, opened),
            stores.ledger.check(record.key, Attr("token").eq(record.token)),
            audit.about(stores, record, "Reopened", actor=actor, ticket=ticket),
        ]

    _change(stores, account, decide)
