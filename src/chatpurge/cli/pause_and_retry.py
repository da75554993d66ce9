"""`pause`, `resume` and `retry`."""

from typing import Annotated

import typer

from chatpurge.cli import waiting
from chatpurge.cli.client import Client
from chatpurge.cli.options import Json, Name, OptionalTicket, Wait, err, report
from chatpurge.core.config import DEFAULT_NAME
from chatpurge.core.wording import count, moment, shown
from chatpurge.operations import pause_and_repair, reading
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
    wait: Wait = False,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Try failed work again now. Cooldowns and holds still apply."""
    client = Client(name)
    answer = client.run(pause_and_repair.retry, body=Retry(account_id=account))
    report(answer, f"Trying {count(answer.woken, 'record')} again.", as_json)
    mention_the_rest(answer)
    if wait:
        waiting.require_no_trouble(waiting.for_all(client))
