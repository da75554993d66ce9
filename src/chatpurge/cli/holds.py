"""`hold place`, `hold release` and `hold list`."""

from typing import Annotated, cast

import typer

from chatpurge.cli import confirmation, waiting
from chatpurge.cli.client import Client
from chatpurge.cli.options import (
    AccountId,
    DryRun,
    Json,
    Name,
    OptionalTicket,
    Ticket,
    Wait,
    Yes,
    err,
    out,
    print_json,
    print_table,
    report,
)
from chatpurge.cli.pause_and_retry import mention_the_rest
from chatpurge.cli.previews import counted
from chatpurge.core.config import DEFAULT_NAME
from chatpurge.core.errors import InvalidInput
from chatpurge.core.wording import count, listed, moment, shown
from chatpurge.operations import holds, schemas

hold_app = typer.Typer(help="Keep data from being erased. A hold never stops hiding.", no_args_is_help=True)

_NAMED = 20
_NOUNS = {
    "copy": ("provider copy", "provider copies"),
    "revision": ("old version",),
    "user": ("user's own data", "users' own data"),
}


def _scope(hold: schemas.HoldView) -> str:
    if hold.chat_id:
        return f"chat {shown(hold.chat_id)}"
    return f"user {shown(hold.user_id)}" if hold.user_id else "everything"


def _coverage(covers: schemas.Covered) -> str:
    parts = counted(covers.chats, covers.folders, covers.files, covers.copies, file="folder file")
    if parts:
        text = f"It covers {'at least ' * (not covers.complete)}{listed(parts)}."
    elif covers.complete:
        text = "It covers nothing in the built-in store."
    else:
        text = "What it covers could not be counted."
    elsewhere = " Attached apps are covered too, and not counted: `chatpurge purge --dry-run` counts them."
    return text + elsewhere * bool(covers.attached)


def _losses(too_late: schemas.TooLate) -> list[str]:
    lines = []
    for outcome, title in (
        ("maybe_erased", "The hold may have come too late for these, whose erasure was due or had begun"),
        ("erased", "The hold came too late for these, which are erased"),
    ):
        if total := getattr(too_late, outcome):
            named = [f"{one.kind} {shown(one.id)}" for one in too_late.subjects if one.outcome == outcome]
            rest = total - len(named[:_NAMED])
            lines.append(f"{title}: {', '.join([*named[:_NAMED], *[f'{rest:,} more'] * bool(rest)])}")
    if too_late.maybe_erased:
        lines.append(
            "A running batch ends within five minutes. `chatpurge receipt` then says what it erased."
        )
    return lines + ["Not every purge was read, so it may have come too late for more."] * (
        not too_late.complete
    )


def _freed(frees: schemas.Freed) -> str:
    parts = [count(number, *_NOUNS.get(kind, (kind,))) for kind, number in sorted(frees.kinds.items())]
    if parts:
        return f"It keeps {'at least ' * (not frees.complete)}{listed(parts)}, which will be erased for good."
    return "Nothing waits for it alone." if frees.complete else "What waits for it could not be counted."


@hold_app.command()
def place(
    account: AccountId,
    ticket: Ticket,
    user: Annotated[list[str] | None, typer.Option(metavar="ID", help="Only this user's data.")] = None,
    chat: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Only this chat, and its files.")
    ] = None,
    as_given: Annotated[
        bool, typer.Option("--as-given", help="Even on an unknown account, or an id with invisible edges.")
    ] = False,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Place a hold, say what it covers, and print its id."""
    # Typer would silently keep only the last of several `--user` flags, and the other users would not be
    # held.
    if len(user or ()) + len(chat or ()) > 1:
        raise InvalidInput("a hold covers an account, one --user or one --chat; place one for each")
    body = schemas.PlaceHold(
        account_id=account,
        ticket=ticket,
        user_id=user[0] if user else None,
        chat_id=chat[0] if chat else None,
        as_given=as_given,
    )
    hold = Client(name).run(holds.place_hold, body=body)
    if hold.warning:
        err.print(f"Warning: {hold.warning}")
    else:
        err.print(_coverage(hold.covers))
    for line in _losses(hold.too_late):
        err.print(line)
    report(hold, hold.id, as_json)


@hold_app.command()
def release(
    hold_id: Annotated[str, typer.Argument(metavar="ID")],
    ticket: OptionalTicket = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    wait: Wait = False,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Release a hold. What was waiting for it is erased."""
    client = Client(name)
    hold = client.run(holds.release_hold, body=schemas.ReleaseHold(id=hold_id, ticket=ticket, dry_run=True))
    frees = cast(schemas.Freed, hold.frees)
    what = f"{_scope(hold)} of account {shown(hold.account_id)}"
    confirmation.show_plan(
        client,
        [f"Release the hold on {what} ({hold.ticket}).", _freed(frees)],
    )
    if dry_run:
        report(hold, "Nothing was changed.", as_json)
        return
    confirmation.confirm("There is no undo. Release?", yes=yes)
    shown_count = frees.total if frees.complete and not yes else None
    body = schemas.ReleaseHold(id=hold_id, ticket=ticket, expect_freed=shown_count)
    hold = client.run(holds.release_hold, body=body)
    report(hold, f"Released the hold on {what}.", as_json)
    mention_the_rest(hold)
    if wait:
        waiting.require_no_trouble(waiting.for_all(client))


@hold_app.command("list")
def list_holds(
    account: Annotated[str | None, typer.Argument(metavar="[ACCOUNT]")] = None,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """List the holds in force."""
    answer = Client(name).run(holds.list_holds, account_id=account)
    for one in (one for one in answer.holds if one.warning):
        err.print(f"Warning: {one.id} keeps nothing: {one.warning}")
    if as_json:
        print_json(answer)
    elif answer.holds:
        print_table(
            ("Id", "Account", "Covers", "Ticket", "Placed", "By"),
            ((h.id, h.account_id, _scope(h), h.ticket, moment(h.placed_at), h.actor) for h in answer.holds),
        )
    else:
        out.print("There are no holds.")
