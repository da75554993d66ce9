"""`pause`, `resume`, `retry` and `dead-letter`."""

from typing import Annotated

import typer

from chatpurge.cli import confirmation, waiting
from chatpurge.cli.client import Client
from chatpurge.cli.options import Json, Name, OptionalTicket, Ticket, Wait, Yes, err, report
from chatpurge.cli.status import retry_result
from chatpurge.core.config import DEFAULT_NAME
from chatpurge.core.wording import count, moment, shown
from chatpurge.operations import incidents, pause_and_repair, reading
from chatpurge.operations.schemas import Retry, SetPause, Woken


def mention_the_rest(answer: Woken) -> None:
    if answer.more:
        err.print("Time ran out. `chatpurge retry ACCOUNT` restarts more; all restarts within a day.")


def pause(ticket: OptionalTicket = None, name: Name = DEFAULT_NAME, as_json: Json = False) -> None:
    """Stop all erasure, and the end of grace periods. Hiding goes on, and late work alarms."""
    answer = Client(name).run(pause_and_repair.set_pause, body=SetPause(paused=True, ticket=ticket))
    report(answer, "Erasure is paused. A batch that has already started may still finish.", as_json)


def resume(ticket: OptionalTicket = None, name: Name = DEFAULT_NAME, as_json: Json = False) -> None:
    """Let erasure go on after a pause."""
    client = Client(name)
    answer = client.run(pause_and_repair.set_pause, body=SetPause(paused=False, ticket=ticket))
    for one in client.run(reading.get_status).scheduled:
        err.print(
            f"Account {shown(one.account_id)} is erased from {moment(one.grace_ends_at)}, "
            "unless you run `chatpurge offboard --cancel` for it."
        )
    report(answer, f"Erasure is running, with {count(answer.woken, 'record')} due again.", as_json)
    mention_the_rest(answer)


def retry(
    account: Annotated[
        str | None, typer.Argument(metavar="[ACCOUNT]", help="Only this account's work.")
    ] = None,
    store: Annotated[str | None, typer.Option(metavar="NAME", help="Only what fails at this store.")] = None,
    error: Annotated[str | None, typer.Option(metavar="CODE", help="Only what fails with this code.")] = None,
    wait: Wait = False,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Try failed work again now. Cooldowns and holds still apply."""
    client = Client(name)
    body = Retry(account_id=account, store=store, error=error)
    answer = client.run(pause_and_repair.retry, body=body)
    said = f"Trying {count(answer.woken, 'record')} again."
    if answer.paused:
        said = f"Erasure is paused. After `resume`, {count(answer.woken, 'record')} will be tried again."
    elif answer.failing and not wait:
        said += " `chatpurge status` shows the result."
    report(answer, said, as_json)
    mention_the_rest(answer)
    if wait:
        status = waiting.for_all(client)
        if answer.failing and status.last_retry:
            err.print(retry_result(status.last_retry))
        waiting.require_no_trouble(status)


dead_letter_app = typer.Typer(help="Resolve an offboarding event that `status` lists.", no_args_is_help=True)
EventId = Annotated[str, typer.Argument(metavar="ID", help="The event's id, as `status` shows it.")]


@dead_letter_app.command()
def deliver(
    event: EventId, ticket: Ticket, yes: Yes = False, name: Name = DEFAULT_NAME, as_json: Json = False
) -> None:
    """Act on a valid event now. An account gets its whole grace period, and a user gets none."""
    confirmation.confirm("This offboards the account or the user that the event names. Deliver it?", yes=yes)
    body = incidents.ResolveDeadLetter(id=event, action="deliver", ticket=ticket)
    report(Client(name).run(incidents.resolve_dead_letter, body=body), "The event is delivered.", as_json)


@dead_letter_app.command()
def dismiss(
    event: EventId, ticket: Ticket, yes: Yes = False, name: Name = DEFAULT_NAME, as_json: Json = False
) -> None:
    """Delete an event from the queue, once it was sent again or carried out by hand."""
    confirmation.confirm("This deletes the event, and offboards nobody. Dismiss it?", yes=yes)
    body = incidents.ResolveDeadLetter(id=event, action="dismiss", ticket=ticket)
    report(Client(name).run(incidents.resolve_dead_letter, body=body), "The event is dismissed.", as_json)
