"""`check`: look for data that should not be there, and repair what has a tombstone."""

from typing import Annotated, Any

import typer

from chatpurge.cli import confirmation, waiting
from chatpurge.cli.client import Client
from chatpurge.cli.options import DryRun, Json, Name, OptionalTicket, Wait, Yes, out, print_json, print_table
from chatpurge.core import validate
from chatpurge.core.config import DEFAULT_NAME
from chatpurge.core.errors import Conflict
from chatpurge.core.wording import count

PROBLEMS = {
    "under_tombstone": "alive under a tombstone",
    "no_owner": "no living owner",
    "unrecognised": "not ours",
    "owner_unknown": "owner not found in any app",
}


def _findings(client: Client, **request: Any) -> list[dict[str, Any]]:
    merged: dict[tuple[str, ...], dict[str, Any]] = {}
    for page in client.pages("POST", "/v1/checks", **request):
        for one in page["findings"]:
            known = merged.setdefault((one["problem"], one["account_id"], one["kind"], one["id"]), one)
            if known is not one:
                known |= {part: known[part] + one[part] for part in ("rows", "objects")}
                known["copies"] = known.get("copies", 0) + one.get("copies", 0)
                known["repaired"] |= one["repaired"]
    return list(merged.values())


def _repairable(findings: list[dict[str, Any]]) -> set[tuple[str, str, str]]:
    return {
        (one["account_id"], one["kind"], one["id"]) for one in findings if one["problem"] == "under_tombstone"
    }


def _row(finding: dict[str, Any]) -> tuple[object, ...]:
    subject = finding["kind"] and f"{finding['kind']} {finding['id']}"
    action = "hidden, to be erased" if finding["repaired"] else "reported"
    problem = PROBLEMS[finding["problem"]]
    return (
        finding["account_id"],
        subject,
        problem,
        *(finding.get(part, 0) for part in ("rows", "objects", "copies")),
        action,
    )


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
    if ticket is not None:
        validate.ticket(ticket)
    client = Client(name)
    findings = _findings(client)
    repairable = [one for one in findings if one["problem"] == "under_tombstone"]
    if repair and repairable:
        rows, objects = (sum(one[part] for one in repairable) for part in ("rows", "objects"))
        what = (
            f"{count(len(repairable), 'subject')} ({count(rows, 'row')}, {count(objects, 'object version')})"
        )
        confirmation.show_plan(client, [f"Hide and erase again {what} that were purged before."])
        if not dry_run:
            confirmation.confirm("There is no undo. Repair?", yes=yes)
            if not yes and not _repairable(_findings(client)) <= _repairable(findings):
                raise Conflict("more has come back since it was shown; nothing was changed")
            failed = [one for one in _findings(client, repair=True, ticket=ticket) if not one["repaired"]]
            unrepaired = {(one["account_id"], one["kind"], one["id"]) for one in failed}
            for one in repairable:
                one["repaired"] = (one["account_id"], one["kind"], one["id"]) not in unrepaired
    if as_json:
        print_json({"findings": findings})
    elif findings:
        print_table(
            ("Account", "Subject", "Problem", "Rows", "Objects", "Copies", "Action"), map(_row, findings)
        )
    else:
        out.print("Every row, object and tracked copy has a living owner, or is on its way out.")
    if wait and any(one["repaired"] for one in findings):
        waiting.require_no_trouble(waiting.for_all(client))
    if not all(one["repaired"] for one in findings):
        raise typer.Exit(1)
