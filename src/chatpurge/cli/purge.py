"""`purge`: erase a selection of an account's data, on an operator's word.

The danger is that a slip of the keyboard erases the wrong chats for good. So the command first shows the
deployment and what the selection covers, and starts nothing until the operator agrees or passes `--yes`.
"""

from pathlib import Path
from typing import Annotated, Any

import typer

from chatpurge.cli import confirmation, previews, spreadsheet, waiting
from chatpurge.cli.client import Client
from chatpurge.cli.dates import parse_moment
from chatpurge.cli.options import AccountId, DryRun, Json, Name, Wait, Yes, err, out, report
from chatpurge.core import validate
from chatpurge.core.config import DEFAULT_NAME
from chatpurge.core.errors import Conflict, InvalidInput
from chatpurge.core.wording import count, first_few, moment, shown
from chatpurge.operations.client import Selector, new_request_id


# Each selector is declared as a list so that a repeated flag is noticed. Typer would silently keep the last.
def purge(
    account: AccountId,
    ticket: Annotated[
        str | None, typer.Option(help="A short reference such as SUP-1234. Needed unless --dry-run.")
    ] = None,
    chat: Annotated[list[str] | None, typer.Option(metavar="ID", help="A chat. May be repeated.")] = None,
    folder: Annotated[list[str] | None, typer.Option(metavar="ID", help="A folder, with all in it.")] = None,
    file: Annotated[list[str] | None, typer.Option(metavar="ID", help="One file.")] = None,
    user: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="A user's chats up to now. May be repeated.")
    ] = None,
    created_before: Annotated[
        list[str] | None, typer.Option(metavar="DATE", help="Chats older than this.")
    ] = None,
    from_file: Annotated[
        list[Path] | None, typer.Option(metavar="F", help="Chat ids, as .xlsx, CSV or a plain list.")
    ] = None,
    users: Annotated[bool, typer.Option("--users", help="The file lists user ids.")] = False,
    column: Annotated[str | None, typer.Option(help="The id column, if not chat_id or user_id.")] = None,
    encoding: Annotated[str | None, typer.Option(help="The file's encoding, if it is not UTF-8.")] = None,
    with_files: Annotated[bool, typer.Option("--with-files", help="Take their folder files too.")] = False,
    request_id: Annotated[
        str | None, typer.Option(help="Give the same one to repeat a request safely.")
    ] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    wait: Wait = False,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
    unmatched: spreadsheet.Unmatched = None,
) -> None:
    """Hide a selection now, and erase it after the cooldown. Prints a request id."""
    if ticket is not None:
        validate.ticket(ticket)
    elif not dry_run:
        raise InvalidInput("--ticket is needed: a short reference such as SUP-1234, for the audit record")
    validate.optional_identifier("--request-id", request_id)
    if (
        bool(chat) + bool(user) + sum(len(one or ()) for one in (folder, file, created_before, from_file))
        != 1
    ):
        raise InvalidInput(
            "give exactly one of --chat, --folder, --file, --user, --created-before, --from-file"
        )
    if not from_file and (column, encoding, users) != (None, None, False):
        raise InvalidInput("--column, --encoding and --users go with --from-file")
    if unmatched and not (from_file or chat or len(set(user or ())) > 1):
        raise InvalidInput("--unmatched goes with a list: --from-file, --chat, or several --user")
    kind, ids = "user" if user or users else "chat", list(dict.fromkeys(chat or user or ()))
    if from_file:
        ids = spreadsheet.read_ids(from_file[0], column=column, encoding=encoding or "utf-8", of=kind)
    selector: dict[str, Any] = {"with_files": with_files}
    if created_before:
        selector["created_before"] = parse_moment("--created-before", created_before[0])
        what = f"chats created before {moment(selector['created_before'])}"
    elif chat or from_file or len(ids) > 1:
        selector[f"{kind}_ids"], what = ids, f"{count(len(ids), f'{kind} id')} ({first_few(ids)})"
    else:
        [(kind, one)] = [(k, v[0]) for k, v in (("folder", folder), ("file", file), ("user", user)) if v]
        selector[f"{kind}_id"], what = one, f"{kind} {shown(one)}"

    selection, client = Selector(account_id=account, **selector), Client(name)
    counts = client.preview(selection)
    confirmation.show_plan(client, [f"Purge {what} of account {shown(account)}.", *previews.describe(counts)])
    if unmatched:
        spreadsheet.write_unmatched(unmatched, kind, counts.unmatched, from_file[0] if from_file else None)
    preview = {"preview": previews.as_json(counts)}
    if dry_run or ticket is None:
        return report({"dry_run": True, **preview}, "Nothing was changed.", as_json)
    confirmation.confirm("There is no undo. Purge?", yes=yes)
    # The selection may have grown while the operator read the preview, so it is counted again. A purge by
    # user needs no recount, because it leaves out whatever was created after the preview.
    if not (yes or selection.is_by_user) and client.preview(selection).exceeds(counts.sizes):
        raise Conflict("the selection has grown since it was shown, so nothing was purged; run this again")

    request_id = request_id or new_request_id()
    accepted = client.purge(selection, request_id=request_id, ticket=ticket, previewed_at=counts.previewed_at)
    if not wait:
        return report(dict(accepted) | preview, request_id, as_json)
    (err if as_json else out).print(request_id)
    user_ids = ids if kind == "user" else ()
    return waiting.for_receipt(client, as_json, user_ids, account_id=account, request_id=request_id)
