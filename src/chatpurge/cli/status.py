"""`status`, and `run`, which shows it."""

import shlex
from typing import Annotated

import typer

from chatpurge.cli import waiting
from chatpurge.cli.check import PROBLEMS
from chatpurge.cli.client import Client
from chatpurge.cli.options import Json, Name, Wait, out, print_json, print_table, report
from chatpurge.core.config import DEFAULT_NAME
from chatpurge.core.wording import count, moment, shown
from chatpurge.ledger.claims_backfill import ClaimsMigration
from chatpurge.operations import reading
from chatpurge.operations.schemas import Status
from chatpurge.purge.monitoring.dead_letters import DeadLetters
from chatpurge.purge.monitoring.failure_causes import FailureCause, RetryResult, with_own_cause
from chatpurge.purge.monitoring.late_purges import LISTED_IN_ALL
from chatpurge.purge.monitoring.status import ScheduledCheck
from chatpurge.purge.repair.entries_backfill import Migration


def retry_result(result: RetryResult) -> str:
    numbers = {
        "no longer failing": result.no_longer_failing,
        "failed again": result.failed_again,
        "not tried yet": result.not_tried_yet,
    }
    parts = ", ".join(f"{number:,} {what}" for what, number in numbers.items() if number is not None)
    return f"Retry of {count(result.purges, 'purge')} at {moment(result.at)}: {parts}."


def _command(cause: FailureCause, deployment: str) -> str | None:
    """The command that carries out the cause's action. A waiver is for the first account that it names."""
    first, store = cause.examples[0], cause.store or ""
    commands = {
        "retry": ["retry", "--store", store, *(["--error", cause.error] if cause.error else []), "--wait"],
        "waive_copies": ["waive", first.account_id, "--connection", store, "--ticket", "TICKET"],
        "waive_source": ["waive", first.account_id, "--source", store, "--ticket", "TICKET"],
        "plan_source": ["source", "plan", "SOURCE"],
        "show_chat": ["show", first.account_id, "--chat", first.id],
        "resume": ["resume"],
        "run": ["run", "--wait"],
    }
    named = ["--name", deployment] if deployment != DEFAULT_NAME else []
    return shown(shlex.join(["chatpurge", *commands[cause.action], *named])) if cause.action else None


def _show_cause(cause: FailureCause, deployment: str) -> None:
    code = f" ({cause.store}: {cause.error})" if cause.error else ""
    number = "at least " * (not cause.complete) + count(cause.purges, "purge")
    retried = f", {cause.being_retried:,} being retried" if cause.being_retried else ""
    out.print(f"\n{cause.title}{code}: {number} since {moment(cause.since)}{retried}")
    outlook = "This usually passes by itself." if cause.passes_by_itself else "This needs a person."
    out.print(f"  {cause.meaning} {outlook}\n  {cause.what_to_do}")
    if cause.requests:
        named = (f"{shown(one.request_id)} ({shown(one.account_id)})" for one in cause.requests)
        out.print(f"  Requests that wait for it: {', '.join(named)}")
    if command := _command(cause, deployment):
        out.print(f"  {command}")


def _show_dead_letters(letters: DeadLetters) -> None:
    if letters.error:
        out.print(f"\nThe dead-letter queue could not be read ({letters.error}), so events may wait there.")
    if letters.count:
        out.print(f"\nOffboarding events that were not acted on: {letters.count:,}")
    for one in letters.events:
        about = one.model_dump(include={"name", "source", "account_id", "user_id"}, exclude_none=True)
        facts = "".join(f", {field} {shown(value)}" for field, value in about.items())
        facts += "".join(f", account_id {shown(account)}" for account in one.account_ids)
        facts += ", with_files" if one.with_files else ""
        out.print(f"  {moment(one.queued_at)}{facts}: {one.problem}")
        if one.fault:
            out.print("    Have a correct event sent, or offboard by hand. Then:")
        action = "dismiss" if one.fault else "deliver"
        out.print(f"    chatpurge dead-letter {action} {one.id} --ticket TICKET")


def _show_check(check: ScheduledCheck) -> None:
    def found(counts: dict[str, int]) -> str:
        parts = (f"{count(number, 'item')} ({PROBLEMS[problem]})" for problem, number in counts.items())
        return ", ".join(parts) or "nothing"

    last = "has not finished yet"
    if check.finished_at:
        last = f"last finished {moment(check.finished_at)}, and found {found(check.found)}"
    out.print(f"Check: {last}")
    if check.running:
        out.print(f"  One is running, and has found {found(check.found_so_far)} so far")
    for one in check.examples:
        if one.account_id is not None and one.id is not None:
            again = ", being erased again" * one.repaired
            out.print(
                f"  {shown(one.account_id)}: {one.kind} {shown(one.id)}, {PROBLEMS[one.problem]}{again}"
            )


def _show_migration(migration: Migration) -> None:
    failed = f", and one failed ({migration.error})" if migration.error else ""
    out.print(
        f"Migration: listing each user's chats, {count(migration.accounts_done, 'account')} done{failed}"
    )
    out.print(
        f"  From {moment(migration.begins_at)}, a backend on an older library cannot create chats or files."
    )


def _show_claims_migration(migration: ClaimsMigration) -> None:
    out.print(f"Migration: finding the owners of provider copies, {count(migration.rounds, 'round')} done")
    out.print(f"  It ends after {moment(migration.ends_after)}, unless an older library tracks another copy.")


def _show_status(status: Status, as_json: bool, *, in_detail: bool = False) -> None:
    if as_json:
        print_json(status)
        return
    waits = [f"{number:,} on {reason}" for reason, number in status.waiting.items() if number]
    out.print(f"Deployment {status.deployment}: erasure is {'PAUSED' if status.paused else 'running'}.")
    if pause := status.pause:
        who = f" by {shown(pause.actor)}" if pause.actor else ""
        why = f" ({pause.ticket})" if pause.ticket else ""
        out.print(f"  Paused {moment(pause.paused_at)}{who}{why}. No grace period ends meanwhile.")
    out.print(f"Under way: {status.working:,}    Waiting: {', '.join(waits) or 0}")
    late, failing = (len(list(with_own_cause(one))) for one in (status.overdue, status.failing))
    at_least = "" if status.overdue_complete and len(status.failing) < LISTED_IN_ALL else "at least "
    out.print(f"Overdue: {at_least}{late:,}    Failing, not overdue yet: {at_least}{failing:,}")
    out.print(f"Holds: {status.holds:,}    Offboardings in their grace period: {len(status.scheduled):,}")
    for one in status.scheduled:
        end = moment(one.grace_ends_at) + ", and while erasure is paused" * status.paused
        out.print(f"  {shown(one.account_id)}: can be cancelled until {end}")
    for hold in status.holds_on_no_account:
        out.print(f"  {hold.id} ({hold.ticket}) keeps nothing: {hold.warning}")
    for store in status.stores:
        part = f" ({store.part})" if store.part else ""
        out.print(f"Store {store.name}{part}, since {moment(store.since)}: {store.advice}")
    for sweep in status.sweeps:
        last = f"last finished {moment(sweep.finished_at)}" if sweep.finished_at else "has not finished yet"
        trouble = f", {count(sweep.errors, 'error')}" if sweep.errors else ""
        out.print(f"Sweep of {sweep.source}: {'running, ' * sweep.running}{last}{trouble}")
    if status.check:
        _show_check(status.check)
    if status.migration:
        _show_migration(status.migration)
    if status.claims_migration:
        _show_claims_migration(status.claims_migration)
    if status.last_retry:
        out.print(retry_result(status.last_retry))
    for cause in status.causes:
        _show_cause(cause, status.deployment)
    _show_dead_letters(status.dead_letters)
    for title, purges in (("Overdue", status.overdue), ("Failing, and not overdue yet", status.failing)):
        if in_detail and purges:
            out.print(f"\n{title}:")
            print_table(
                ("Account", "Subject", "Waiting on", "Store", "Error", "Tries", "Owed since", "Next attempt"),
                (
                    (
                        *(one.account_id, f"{one.kind} {one.id}", one.waiting_on or "the eraser"),
                        *(one.store, one.error, one.attempts),
                        *(moment(one.owed_since), moment(one.next_attempt)),
                    )
                    for one in purges
                ),
            )


def run(wait: Wait = False, name: Name = DEFAULT_NAME, as_json: Json = False) -> None:
    """Sweep and dispatch now, as the schedule would."""
    client = Client(name)
    waiting.start_work(client, sweep=True)
    if not wait:
        report(client.run(reading.get_status), "A sweep has been started.", as_json)
        return
    status = waiting.for_all(client)
    _show_status(status, as_json, in_detail=True)
    waiting.require_no_trouble(status)


def status(
    overdue: Annotated[bool, typer.Option("--overdue", help="List late and failing work.")] = False,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Show what is under way, waiting and overdue."""
    _show_status(Client(name).run(reading.get_status), as_json, in_detail=overdue)
