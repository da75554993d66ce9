"""Operations that only read: receipts, the audit trail and the pipeline's state."""

from typing import Any

from chatpurge.core import clock, keys, validate
from chatpurge.core.errors import InvalidInput
from chatpurge.core.model import Kind
from chatpurge.core.receipt import Receipt
from chatpurge.evidence import receipt_tickets, receipt_user, receipts
from chatpurge.ledger import coverage, history, holds
from chatpurge.operations import cursors, schemas
from chatpurge.operations.call import WORK_SECONDS, Call
from chatpurge.operations.holds import hold_views
from chatpurge.operations.roles import STAFF, operation
from chatpurge.purge.monitoring import dead_letters, status
from chatpurge.purge.monitoring.dead_letters import DeadLetters
from chatpurge.purge.progress import purge_progress

_LISTED_HOLDS = 100


@operation(*STAFF, "app", "admin")
def get_receipt(
    call: Call,
    account_id: str,
    chat_id: str | None = None,
    file_id: str | None = None,
    folder_id: str | None = None,
    request_id: str | None = None,
    cursor: str | None = None,
    user_id: str | None = None,
    ticket: str | None = None,
) -> Receipt:
    stores = call.stores
    deadline = call.deadline.at_most(WORK_SECONDS)
    ids: dict[Kind, str | None] = {
        "chat": chat_id,
        "file": file_id,
        "folder": folder_id,
        "request": request_id,
    }
    subject, user = selected(call, account_id, ids, user_id, ticket, deadline)
    listing = subject if user is None else (*subject, user)
    position = cursors.unseal(stores, cursor, *listing)
    if user is not None and subject[2] is None:
        receipt = receipt_user.receipt(call.pipeline, account_id, user, position, deadline)
    else:
        receipt = receipts.receipt(call.pipeline, *subject, position).model_copy(update={"user_id": user})
    if (discreet := receipts.without_holds(receipt)) != receipt and not call.principal.sees_holds:
        receipt = discreet
    return receipt.model_copy(update={"cursor": cursors.seal(stores, receipt.cursor, *listing)})


def selected(
    call: Call,
    account_id: str,
    ids: dict[Kind, str | None],
    user_id: str | None,
    ticket: str | None,
    deadline: clock.Deadline,
) -> tuple[tuple[str, Kind, str | None], str | None]:
    """The purge whose receipt is asked for, and the user if one is named. A user alone has no purge id."""
    stores, subject = call.stores, _subject(account_id, ids)
    user = validate.optional_identifier("user_id", user_id)
    if ticket is not None:
        if subject[2] is not None:
            raise InvalidInput(f"give ticket or {subject[1]}_id, not both")
        found = receipt_tickets.find(stores, account_id, validate.ticket(ticket), user, deadline)
        subject = account_id, found.kind, found.id if found.kind == "request" else None
    if (
        user is not None
        and subject[2] is not None
        and not receipt_tickets.is_for_user(stores, purge_progress.find(stores, *subject)[0], user)
    ):
        raise InvalidInput("user_id goes only with a request that selected that user alone")
    return subject, user


def _subject(account_id: str, ids: dict[Kind, str | None]) -> tuple[str, Kind, str | None]:
    named = [(kind, validate.identifier(f"{kind}_id", one)) for kind, one in ids.items() if one is not None]
    validate.at_most_one(**{f"{kind}_id": one for kind, one in ids.items()})
    account = validate.identifier("account_id", account_id)
    return (account, *named[0]) if named else (account, "account", None)


@operation(*STAFF)
def get_progress(call: Call, account_id: str, request_id: str | None = None) -> schemas.Progress:
    stores = call.stores
    record = purge_progress.find(stores, *_subject(account_id, {"request": request_id}))[0]
    now = purge_progress.of(stores, record, holds.in_force(stores, account_id))
    return schemas.Progress(
        state=now.state,
        waiting_on=now.waiting_on,
        members=now.summary,
        done=now.has_stopped,
        next_step_seconds=max(0, (now.next_due_at or 0) - clock.now()) / clock.SECOND,
        position=keys.digest(record.token, repr(now.tally)),
    )


@operation("operator", "auditor", "legal")
def get_audit(
    call: Call, account_id: str | None = None, since: schemas.Time | None = None, cursor: str | None = None
) -> schemas.Audit:
    first = 0 if since is None else validate.past_instant("since", since, clock.now())
    account = validate.optional_identifier("account_id", account_id)
    stores = call.stores
    entries, position = history.trail(stores, account, first, cursors.unseal(stores, cursor, account))
    now, kept = clock.now(), coverage.read(stores)
    window_from = now - stores.config.audit_days * clock.DAY
    if kept is not None:
        window_from = kept.audit_lapsed_before(now, stores.config.audit_days)
    decisions_from = window_from if kept is None else max(kept.history_since, kept.lapsed_before(now))
    return schemas.Audit(
        entries=[schemas.AuditEntry.of(entry) for entry in entries],
        window_from=clock.to_datetime(window_from),
        decisions_from=clock.to_datetime(min(window_from, decisions_from)),
        cursor=cursors.seal(stores, position, account),
    )


@operation(*STAFF)
def get_status(call: Call) -> schemas.Status:
    stores, state = call.stores, status.status(call.pipeline)
    pause = holds.read_pause(stores)
    views = hold_views(call, holds.placed(stores)) if state.holds else []
    useless_holds = [one for one in views if one.warning]
    url = call.service.dead_letters_url
    letters = DeadLetters() if url is None else dead_letters.read(call.pipeline, url)
    troubles = (
        *(state.paused, state.overdue, state.failing, useless_holds, letters.count, letters.error),
        *(one.errors for one in state.sweeps),
        *(one.alarms for one in state.stores),
        *(not one.repaired for one in (state.check.examples if state.check else ())),
    )
    return schemas.Status(
        **dict(state),
        pause=pause and schemas.PauseView(**dict(pause) | {"paused_at": clock.to_datetime(pause.paused_at)}),
        holds_on_no_account=useless_holds[:_LISTED_HOLDS],
        dead_letters=letters,
        all_clear=not any(troubles),
    )


@operation(*STAFF)
def get_catalogue(call: Call) -> dict[str, Any]:
    overrides: dict[str, Any] = call.pipeline.settings.model_dump(mode="json")["catalogue"]
    return overrides
