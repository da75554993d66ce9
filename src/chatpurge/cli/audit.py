"""`audit`: list or export an account's history."""

from pathlib import Path
from typing import Annotated

import typer

from chatpurge.cli.client import Client
from chatpurge.cli.dates import parse_moment
from chatpurge.cli.options import Json, Name, err, out, print_json, print_table
from chatpurge.core.config import DEFAULT_NAME
from chatpurge.core.wording import count, moment
from chatpurge.operations import reading
from chatpurge.operations.schemas import Audit, AuditEntry
from chatpurge.operations.spreadsheets.writing import as_csv


def _subject(entry: AuditEntry) -> str | None:
    if entry.kind == "hold" and entry.chat_id:
        return f"{entry.id} on chat {entry.chat_id}"
    if entry.kind == "hold" and entry.user_digest:
        return f"{entry.id} on user digest {entry.user_digest}"
    return entry.id or entry.chat_id or None


def _by(entry: AuditEntry) -> str | None:
    actor, verified = entry.actor, entry.verified_identity
    if actor is None or verified is None:
        return actor and f"{actor} (named)"
    named = actor.removeprefix(verified)
    return f"{verified} (verified by IAM){named and f'{named} (named)'}"


def _window(page: Audit) -> str:
    text = f"Every record since {moment(page.window_from)} is kept."
    if page.decisions_from != page.window_from:
        text += (
            " Changes of period, holds, waivers, offboarding, exports and pauses go back to "
            f"{moment(page.decisions_from)}."
        )
    return text


def audit(
    account: Annotated[
        str | None, typer.Argument(metavar="[ACCOUNT]", help="Leave it out for pauses and resumes.")
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="WHEN", help="A date, a time, or an age such as 7d.")
    ] = None,
    csv_file: Annotated[
        Path | None, typer.Option("--csv", metavar="FILE", help="Write CSV to this file.")
    ] = None,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """List audit and network-access records, oldest first."""
    first = None if since is None else parse_moment("--since", since, relative=True)
    pages = list(Client(name).pages(reading.get_audit, account_id=account, since=first))
    entries = [entry for page in pages for entry in page.entries]
    if csv_file is not None:
        rows = (entry.csv_row() for entry in entries)
        csv_file.write_bytes(as_csv(list(AuditEntry.model_fields), rows))
        err.print(f"Wrote {count(len(entries), 'record')} to {csv_file}.")
    if as_json:
        print_json({"entries": entries} | pages[0].model_dump(include={"window_from", "decisions_from"}))
        return
    err.print(_window(pages[0]))
    if not entries:
        out.print("There are no records in the audit window.")
    elif csv_file is None:
        print_table(
            ("Time", "Action", "Subject", "Reason", "Ticket", "Details", "By"),
            (
                (
                    moment(e.at),
                    e.action,
                    _subject(e),
                    e.reason,
                    e.ticket,
                    e.csv_row()["details"] or None,
                    _by(e),
                )
                for e in entries
            ),
        )
