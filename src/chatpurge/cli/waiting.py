"""`--wait`: following work until it is confirmed, or can only wait."""

import time
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any, TypeVar

import typer
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from chatpurge.cli import receipts
from chatpurge.cli.client import Client
from chatpurge.cli.options import err
from chatpurge.core.errors import ChatpurgeError
from chatpurge.evidence.receipts import with_user_ids
from chatpurge.operations import pause_and_repair, reading, schemas
from chatpurge.operations.member_counts import MemberCounts

# This is several times a worker's lease, so a worker that crashed has been replaced by then.
_STALLED_SECONDS = 30 * 60
# An event that was sent just before the command may take this long to arrive.
_IN_FLIGHT = timedelta(seconds=5)

Reading = TypeVar("Reading", schemas.Activity, schemas.Progress)


def _bar() -> Progress:
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn())
    return Progress(*columns, console=err, transient=err.is_terminal)


def start_work(client: Client, *, sweep: bool, begun_by: datetime | None = None) -> schemas.Activity:
    return client.run(pause_and_repair.run, body=schemas.Run(sweep=sweep, begun_by=begun_by))


def _readings(read: Callable[[], Reading]) -> Iterator[Reading]:
    """Read again and again: seldom while nothing is due, and less often the longer it takes."""
    waited = stalled = 0.0
    position = None
    while True:
        now = read()
        yield now
        if now.position != position or now.next_step_seconds:
            position, stalled = now.position, 0
        if stalled >= _STALLED_SECONDS:
            raise ChatpurgeError(
                f"nothing has moved for {_STALLED_SECONDS // 60} minutes. The work stays on record: "
                "see `chatpurge status --overdue`"
            )
        pause = max(1, min(15, waited / 10), min(60, now.next_step_seconds))
        time.sleep(pause)
        waited, stalled = waited + pause, stalled + pause


def _stage(progress: schemas.Progress) -> tuple[str, int, int]:
    members = progress.members
    if members is None or not members.complete:
        return "Hiding", 0, members.total if members else 0
    counts = MemberCounts.of(members)
    if progress.state == "hidden":
        return "Erasing", counts.erased, counts.to_erase
    return "Confirming", counts.confirmed, counts.to_erase


def for_receipt(client: Client, as_json: bool, user_ids: Sequence[str] = (), **subject: Any) -> None:
    """Follow a request or an offboarding, show its receipt, and fail unless that is final."""

    def read() -> schemas.Progress:
        progress = client.run(reading.get_progress, **subject)
        if not (progress.done or progress.next_step_seconds):
            # Start the work now, and not up to a minute later when the schedule would.
            start_work(client, sweep=False)
        return progress

    with _bar() as bar:
        task = bar.add_task("Hiding", total=None)
        for progress in _readings(read):
            stage, done, total = _stage(progress)
            bar.update(task, description=f"{stage} {done:,}/{total:,}", completed=done, total=total)
            if progress.done:
                break
    only_user = user_ids[0] if len(user_ids) == 1 else None
    receipt = with_user_ids(client.receipt(**subject, user_id=only_user), user_ids)
    receipts.show(receipt, as_json=as_json)
    if receipt.state != "confirmed":
        raise typer.Exit(1)
    # The id was most likely mistyped, and a script must not mistake that for an erasure.
    if receipt.found_nothing:
        raise ChatpurgeError("the purge matched nothing. Check its ids, and their letter case")


def for_all(client: Client) -> schemas.Status:
    """Wait until the sweep has ended and no purge started by then can advance. Returns the status."""
    begun_by, quiet = None, 0
    with _bar() as bar:
        task = bar.add_task("Sweeping", total=None)
        for activity in _readings(lambda: start_work(client, sweep=False, begun_by=begun_by)):  # noqa: B023
            if begun_by is None and not activity.sweeping:
                begun_by = activity.at + _IN_FLIGHT
                bar.update(task, description="Purging")
            # The answer comes from an index that lags, so one quiet reading is not enough.
            quiet = quiet + 1 if activity.done else 0
            if quiet == 3:
                break
    return client.run(reading.get_status)


def require_no_trouble(status: schemas.Status) -> None:
    """Raise if a purge or a sweep has an error. Waiting for a hold, the pause or a provider is no error."""
    if status.waiting["error"] or any(sweep.errors for sweep in status.sweeps):
        raise ChatpurgeError("some work failed and will be tried again: see `chatpurge status --overdue`")
