"""Operations that steer the pipeline: the pause, retries, waivers, runs and checks."""

from chatpurge.core import clock, keys
from chatpurge.core.errors import Conflict, InvalidInput
from chatpurge.core.model import Cause, Copy, PurgeRecord, WaitingOn
from chatpurge.core.receipt import ProviderCopy
from chatpurge.ledger import holds, missing_copies
from chatpurge.operations import cursors, schemas
from chatpurge.operations.call import WORK_SECONDS, Call
from chatpurge.operations.roles import operation
from chatpurge.purge.monitoring import status, work_in_progress
from chatpurge.purge.repair import check, retrying, waiving
from chatpurge.purge.triggers import offboarding, sweep


def retry_now(call: Call, reasons: list[WaitingOn], account: str | None = None) -> schemas.Woken:
    due = retrying.make_due(call.stores, reasons, account, call.deadline.at_most(2 * WORK_SECONDS))
    call.nudge()
    return schemas.Woken(woken=due.records, more=due.more)


@operation("operator")
def set_pause(call: Call, body: schemas.SetPause) -> schemas.Pause:
    if not body.paused and holds.is_paused(call.stores):
        # Grace periods are extended before the pause ends. Otherwise an eraser could start an offboarding
        # whose grace period ran out during the pause.
        for one in status.scheduled_offboardings(call.stores):
            offboarding.leave_time_to_cancel(call.stores, one.account_id, actor=call.actor())
    holds.set_paused(call.stores, body.paused, actor=call.actor(), ticket=body.ticket)
    # A failing purge keeps its error during a pause, so a resume has to wake those too.
    reasons: list[WaitingOn] = ["pause", *retrying.FAILURES]
    woken = schemas.Woken(woken=0, more=False) if body.paused else retry_now(call, reasons)
    return schemas.Pause(paused=body.paused, **dict(woken))


@operation("operator")
def retry(call: Call, body: schemas.Retry) -> schemas.Retried:
    stores, account, began = call.stores, body.account_id, clock.now()
    reasons, paused, reopened, more = list(retrying.FAILURES), holds.is_paused(stores), 0, False
    if body.store is None and body.error is None:
        # A resume or a release may have run out of time before it woke all the purges that waited for it.
        if not paused:
            reasons.append("pause")
        if account is not None or not holds.in_force(stores):
            reasons.append("hold")
        # If a connection had the API key of the wrong project, the provider answered "not found" for copies
        # that exist. So the copies that were reported missing are retried too.
        reopened, more = missing_copies.try_again(stores, account, call.deadline.at_most(WORK_SECONDS / 2))
    deadline = call.deadline.at_most(2 * WORK_SECONDS)
    due = retrying.make_due(stores, reasons, account, deadline, store=body.store, error=body.error)
    if due.failing:
        retrying.save_last(stores, retrying.LastRetry(at=began, purges=due.failing))
    call.nudge()
    return schemas.Retried(
        woken=due.records + reopened, more=due.more or more, failing=due.failing, paused=paused
    )


@operation("operator")
def waive(call: Call, body: schemas.Waive) -> schemas.Waived:
    account, purge = body.account_id, body.purge()
    scope = body.model_dump(include={"connection", "remote_id"})
    if body.source is not None:
        if purge or any(scope.values()):
            raise InvalidInput.coded("source_with_selector", "source")
        return _waive_source(call, body, body.source)
    found, more = waiving.candidates(
        call.stores, account, call.deadline.at_most(WORK_SECONDS), purge=purge, **scope
    )
    digest = keys.digest(*sorted(copy.sort_key for copy in found))
    if body.expect_digest not in (None, digest):
        raise Conflict("other copies match now than those that were shown; nothing was waived")
    owners = waiving.owners(call.stores, account, found)
    if not body.dry_run:
        found = waiving.waive(call.pipeline, account, found, actor=call.actor(), ticket=body.ticket)
        call.nudge()
    described = [_with_owner(copy, owners.get(copy.path)) for copy in found]
    return schemas.Waived(copies=described, digest=digest, more=more, dry_run=body.dry_run)


def _with_owner(copy: Copy, purge: PurgeRecord | None) -> schemas.WaivedCopy:
    kind, owner_id = waiving.owner_of(copy)
    return schemas.WaivedCopy(
        **dict(ProviderCopy.of(copy)),
        owner_kind=kind,
        owner_id=owner_id,
        request_id=purge.request_id if purge else None,
        request_ticket=purge.ticket if purge else None,
    )


def _waive_source(call: Call, body: schemas.Waive, source: str) -> schemas.Waived:
    purges = waiving.waiting_for_source(
        call.pipeline, body.account_id, source, call.deadline.at_most(WORK_SECONDS)
    )
    if purges and not body.dry_run:
        waiving.waive_source(call.pipeline, body.account_id, source, actor=call.actor(), ticket=body.ticket)
        retry_now(call, ["error"], body.account_id)
    return schemas.Waived(copies=[], purges=purges, more=False, dry_run=body.dry_run)


@operation("operator")
def run(call: Call, body: schemas.Run) -> schemas.Activity:
    if body.sweep:
        sweep.request(call.pipeline)
    if sweep.needs_a_worker(call.pipeline):
        call.service.start_sweep()
    call.service.start_lanes()
    # The sweeps are read before the purge records, so that the records of a finished sweep are all seen.
    rounds = [sweep.read_round(call.stores, name) for name in call.pipeline.sources]
    now = clock.now()
    begun_by = now if body.begun_by is None else clock.to_instant(body.begun_by)
    # A caller that sends `begun_by` has seen its own sweep finish, and does not wait for later sweeps.
    sweeping = body.begun_by is None and any(one.outstanding for one in rounds)
    row = (
        None
        if sweeping
        else work_in_progress.next_moving(call.stores, begun_by, call.deadline.at_most(WORK_SECONDS))
    )
    return schemas.Activity(
        at=clock.to_datetime(now),
        sweeping=sweeping,
        done=not sweeping and row is None,
        next_step_seconds=max(0, int(row["due_at"]) - now) / clock.SECOND if row else 0,
        position=keys.digest(repr(rounds if sweeping else row)),
    )


@operation("operator")
def check_page(call: Call, body: schemas.Check) -> schemas.Findings:
    cause = Cause(reason="repaired", actor=call.actor(), ticket=body.ticket) if body.repair else None
    findings, position = check.check_page(
        call.stores, call.pipeline.settings.sources, cursors.unseal(call.stores, body.cursor, "check"), cause
    )
    if any(finding.repaired for finding in findings):
        call.nudge()
    return schemas.Findings(findings=findings, cursor=cursors.seal(call.stores, position, "check"))
