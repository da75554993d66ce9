"""`check`: find data that should have been erased or has no owner, and erase again what was purged."""

from typing import Annotated

import typer

from chatpurge.cli import confirmation, waiting
from chatpurge.cli.client import Client
from chatpurge.cli.options import DryRun, Json, Name, OptionalTicket, Wait, Yes, out, print_json, print_table
from chatpurge.core.config import DEFAULT_NAME
from chatpurge.core.errors import Conflict
from chatpurge.core.wording import count
from chatpurge.operations import pause_and_repair
from chatpurge.operations.schemas import Check
from chatpurge.purge.repair.check import Finding

PROBLEMS = {
    "under_tombstone": "alive under a tombstone",
    "no_owner": "no living owner",
    "unrecognised": "not ours",
    "owner_unknown": "owner not found in any app",
}


def _subject(finding: Finding) -> tuple[str | None, ...]:
    return finding.account_id, finding.kind, finding.id


def _findings(client: Client, request: Check) -> list[Finding]:
    """Collect all findings. One subject can appear on several pages, so its counts are added up."""
    merged: dict[tuple[str | None, ...], Finding] = {}
    for page in client.pages(pause_and_repair.check_page, body=request):
        for one in page.findings:
            known = merged.setdefault((one.problem, *_subject(one)), one)
            if known is not one:
                known.rows += one.rows
                known.objects += one.objects
                known.copies += one.copies
                known.repaired |= one.repaired
    return list(merged.values())


def _repairable(findings: list[Finding]) -> dict[tuple[str | None, ...], Finding]:
    return {_subject(one): one for one in findings if one.problem == "under_tombstone"}


def _row(one: Finding) -> tuple[object, ...]:
    subject = one.kind and f"{one.kind} {one.id}"
    action = "hidden, to be erased" if one.repaired else "reported"
    return one.account_id, subject, PROBLEMS[one.problem], one.rows, one.objects, one.copies, action


def check(
    repair: Annotated[bool, typer.Option("--repair", help="Hide and erase what has a tombstone.")] = False,
    ticket: OptionalTicket = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    wait: Wait = False,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Read the whole built-in store for data with no living owner, or alive under a tombstone."""
    repairing = Check(repair=True, ticket=ticket)
    client = Client(name)
    findings = _findings(client, Check())
    repairable = _repairable(findings)
    if repair and repairable:
        rows = sum(one.rows for one in repairable.values())
        objects = sum(one.objects for one in repairable.values())
        what = (
            f"{count(len(repairable), 'subject')} ({count(rows, 'row')}, {count(objects, 'object version')})"
        )
        confirmation.show_plan(client, [f"Hide and erase again {what} that were purged before."])
        if not dry_run:
            confirmation.confirm("There is no undo. Repair?", yes=yes)
            if not yes and not _repairable(_findings(client, Check())).keys() <= repairable.keys():
                raise Conflict("more has come back since it was shown; nothing was changed")
            failed = {_subject(one) for one in _findings(client, repairing) if not one.repaired}
            for subject, one in repairable.items():
                one.repaired = subject not in failed
    if as_json:
        print_json({"findings": findings})
    elif findings:
        print_table(
            ("Account", "Subject", "Problem", "Rows", "Objects", "Copies", "Action"), map(_row, findings)
        )
    else:
        out.print("Every row, object and tracked copy has a living owner, or is on its way out.")
    if wait and any(one.repaired for one in findings):
        waiting.require_no_trouble(waiting.for_all(client))
    if not all(one.repaired for one in findings):
        raise typer.Exit(1)
