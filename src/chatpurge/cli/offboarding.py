"""`offboard` and `reopen`.

The danger is to erase the wrong customer. So `offboard` first shows the deployment and what the account
holds, and starts nothing until the operator agrees or passes `--yes`.
"""

from typing import Annotated

import typer

from chatpurge.cli import confirmation, previews, waiting
from chatpurge.cli.client import Client
from chatpurge.cli.options import AccountId, DryRun, Json, Name, Ticket, Wait, Yes, report
from chatpurge.core.config import DEFAULT_NAME
from chatpurge.core.errors import Conflict
from chatpurge.core.wording import shown
from chatpurge.operations import purging, reading
from chatpurge.operations.client import Selector
from chatpurge.operations.schemas import Decision


def offboard(
    account: AccountId,
    ticket: Ticket,
    cancel: Annotated[bool, typer.Option("--cancel", help="Stop one that is in its grace period.")] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    wait: Wait = False,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Erase everything of an account, with no grace period, and close its id."""
    decision = Decision(account_id=account, ticket=ticket)
    client = Client(name)
    if cancel:
        return _cancel(client, decision, dry_run=dry_run, as_json=as_json)
    counts = client.preview(Selector(account_id=account, everything=True))
    confirmation.show_plan(
        client,
        [
            f"Offboard account {shown(account)}, and close its id.",
            *previews.describe(counts),
            "Whatever is written before you confirm goes too.",
        ],
    )
    if dry_run:
        return report({"dry_run": True, "preview": previews.as_json(counts)}, "Nothing was changed.", as_json)
    confirmation.confirm("There is no undo. Offboard?", yes=yes)
    answer = client.run(purging.offboard, body=decision)
    if wait:
        return waiting.for_receipt(client, as_json, account_id=account)
    return report(
        {**dict(answer), "preview": previews.as_json(counts)},
        f"Account {shown(account)} is closed. Its receipt says: {answer.state}.",
        as_json,
    )


def _cancel(client: Client, decision: Decision, *, dry_run: bool, as_json: bool) -> None:
    account = decision.account_id
    if not dry_run:
        answer = client.run(purging.cancel_offboarding, body=decision)
        report(answer, f"The offboarding of {shown(account)} is cancelled. Nothing was lost.", as_json)
    elif client.run(reading.get_progress, account_id=account).state == "scheduled":
        report({"dry_run": True, "state": "scheduled"}, "It can be cancelled. Nothing was changed.", as_json)
    else:
        raise Conflict(f"no offboarding of account {account!r} is in its grace period")


def reopen(account: AccountId, ticket: Ticket, name: Name = DEFAULT_NAME, as_json: Json = False) -> None:
    """Let an offboarded account's id be used again. Nothing comes back."""
    answer = Client(name).run(purging.reopen, body=Decision(account_id=account, ticket=ticket))
    report(answer, f"Account {shown(account)} is open, and empty.", as_json)
