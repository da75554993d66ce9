"""`status`, and `run`, which shows it."""

from typing import Annotated

import typer

from chatpurge.cli import waiting
from chatpurge.cli.check import PROBLEMS
from chatpurge.cli.client import Client
from chatpurge.cli.options import Json, Name, Wait, out, print_json, print_table, report
from chatpurge.core.config import DEFAULT_NAME
from chatpurge.core.wording import count, moment, shown
from chatpurge.operations import reading
from chatpurge.operations.schemas import Status
from chatpurge.purge.monitoring.status import ScheduledCheck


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
    out.print(f"Overdue: {len(status.overdue):,}    Failing, not overdue yet: {len(status.failing):,}")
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
    for title, late in (("Overdue", status.overdue), ("Failing, and not overdue yet", status.failing)):
        if in_detail and late:
            out.print(f"\n{title}:")
            print_table(
                ("Account", "Subject", "Waiting on", "Store", "Error", "Tries", "Owed since", "Next attempt"),
                (
                    (
                        *(one.account_id, f"{one.kind} {one.id}", one.waiting_on or "the eraser"),
                        *(one.store, one.error, one.attempts),
                        *(moment(one.owed_since), moment(one.next_attempt)),
                    )
                    for one in late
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
