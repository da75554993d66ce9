"""`waive`: give up on provider copies that cannot be deleted, or on a source that was removed."""

from typing import Annotated

import typer

from chatpurge.cli import confirmation, waiting
from chatpurge.cli.client import Client
from chatpurge.cli.options import AccountId, DryRun, Json, Name, Ticket, Wait, Yes, err, report
from chatpurge.core.config import DEFAULT_NAME
from chatpurge.core.wording import count, shown
from chatpurge.operations import pause_and_repair, schemas


def waive(
    account: AccountId,
    ticket: Ticket,
    chat: Annotated[str | None, typer.Option(metavar="ID", help="Only this chat's copies.")] = None,
    folder: Annotated[str | None, typer.Option(metavar="ID", help="Only the copies in this folder.")] = None,
    request_id: Annotated[
        str | None, typer.Option("--request", metavar="ID", help="Only this request's copies.")
    ] = None,
    connection: Annotated[str | None, typer.Option(metavar="NAME", help="Only this connection's.")] = None,
    remote_id: Annotated[str | None, typer.Option(metavar="ID", help="Only this copy.")] = None,
    source: Annotated[str | None, typer.Option(metavar="NAME", help="A removed source instead.")] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    wait: Wait = False,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Give up on provider copies whose deletion keeps failing, or on a removed source. Receipts say so."""
    request = schemas.Waive(
        account_id=account,
        ticket=ticket,
        chat_id=chat,
        folder_id=folder,
        request_id=request_id,
        connection=connection,
        remote_id=remote_id,
        source=source,
    )
    client = Client(name)
    plan = client.run(pause_and_repair.waive, body=request.model_copy(update={"dry_run": True}))
    if not (plan.copies or plan.purges):
        why = "No copy matches. Only one whose deletion was tried and failed can be waived."
        why += " Not all were looked at: name --chat, --folder or --request." * plan.more
        report(plan, why if source is None else f"No purge waits for source {shown(source)}.", as_json)
        raise typer.Exit(1)
    confirmation.show_plan(
        client, _copies(account, plan) if source is None else _source(account, source, plan)
    )
    if dry_run:
        report(plan, "Nothing was changed.", as_json)
        return
    confirmation.confirm(f"They will stay {'in the app' if source else 'at the provider'}. Waive?", yes=yes)
    request.expect_digest = plan.digest or None
    answer = client.run(pause_and_repair.waive, body=request)
    what = count(len(answer.copies), "copy", "copies")
    if source is not None:
        what = f"source {shown(source)} for {count(answer.purges, 'purge')}"
    report(answer, f"Waived {what}.", as_json)
    if answer.more:
        err.print("More may match than one call takes. Run this again.")
    if wait:
        waiting.require_no_trouble(waiting.for_all(client))


def _copies(account: str, plan: schemas.Waived) -> list[str]:
    lines = list(map(_line, plan.copies))
    what = count(len(lines), "provider copy", "provider copies")
    summary = f"Stop trying to delete {what} in account {shown(account)}:"
    return [summary, *lines]


def _line(copy: schemas.WaivedCopy) -> str:
    owner = f"{copy.owner_kind} {shown(copy.owner_id)}"
    if copy.request_id:
        owner += f" in request {shown(copy.request_id)}"
    if copy.request_ticket:
        owner += f" ({copy.request_ticket})"
    return f"{copy.connection} {copy.kind} {shown(copy.remote_id or '')} of {owner}: {copy.error}"


def _source(account: str, source: str, plan: schemas.Waived) -> list[str]:
    return [
        f"Finish every open purge of account {shown(account)} without source {shown(source)}.",
        f"Purges that wait for it: at least {plan.purges:,}",
        "Their rows and files in the app are not erased, even if the source comes back.",
    ]
