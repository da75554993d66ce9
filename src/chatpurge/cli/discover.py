"""`discover`: the backups, streams, replicas and logs that AWS keeps of chats."""

import time
from collections import defaultdict
from typing import Annotated

import typer

from chatpurge.cli.client import Client
from chatpurge.cli.options import Json, Name, out, print_json, print_table
from chatpurge.core.clock import Deadline
from chatpurge.core.config import DEFAULT_NAME
from chatpurge.core.errors import ChatpurgeError
from chatpurge.core.wording import count, moment, shown
from chatpurge.ledger.findings import TITLES
from chatpurge.operations.discovering import (
    Asked,
    Discovered,
    FoundCopy,
    StartLook,
    get_discovered,
    start_look,
)

# This is the timeout of the function `discover`, plus some time for it to start.
_PATIENCE_SECONDS = 360
_SHOWN = 5


def discover(
    last: Annotated[bool, typer.Option("--last", help="Show the last look, and start none.")] = False,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Look for backups, streams, replicas and logs that AWS keeps of chats."""
    client = Client(name)
    if not last:
        _look(client)
    pages = list(client.pages(get_discovered))
    found = pages[0].model_copy(update={"findings": [one for page in pages for one in page.findings]})
    if as_json:
        print_json(found.model_dump(mode="json", exclude={"cursor"}))
    elif found.looked_at is None:
        out.print("No look has finished yet.")
    else:
        out.print(f"Looked at {moment(found.looked_at)}.\n")
        _print(found)


def _look(client: Client) -> None:
    started = client.run(start_look, body=StartLook())
    deadline = Deadline(_PATIENCE_SECONDS)
    while True:
        looked_at = client.run(get_discovered).looked_at
        if looked_at is not None and looked_at >= started.at:
            return
        if deadline.passed:
            raise ChatpurgeError("the look did not finish; read the log of the function `discover`")
        time.sleep(1)


def _print(found: Discovered) -> None:
    print_table(
        ("Of", "What", "Found"), ((one.store, TITLES[one.topic], _outcome(one)) for one in found.asked)
    )
    alike: dict[str, list[FoundCopy]] = defaultdict(list)
    for copy in found.findings:
        if copy.gone_at is None:
            alike[f"{copy.what} ({copy.place})"].append(copy)
    for title, copies in alike.items():
        out.print(f"\n{shown(title)}", style="bold")
        for copy in copies[:_SHOWN]:
            out.print(f"  {shown(copy.resource)}: {_lasts(copy)}")
        if len(copies) > _SHOWN:
            out.print(f"  ... and {len(copies) - _SHOWN:,} more: --json lists them all")
    if gone := sum(one.gone_at is not None for one in found.findings):
        out.print(f"\nDeleted, turned off or changed since they were found: {gone:,}. --json lists them.")
    if failed := sum(one.error is not None for one in found.asked):
        out.print(f"\nCould not look at {failed} of {len(found.asked)}. Copies there are not on receipts.")


def _outcome(asked: Asked) -> str:
    known = count(asked.found, "copy", "copies")
    if asked.error:
        return f"could not look ({asked.error})" + (f"; {known} known" if asked.found else "")
    return known if asked.found else asked.text or "none"


def _lasts(copy: FoundCopy) -> str:
    if copy.ends_at is not None:
        return f"until {moment(copy.ends_at)}"
    if copy.bound == "up_to":
        return f"keeps data for up to {copy.days:g} {'day' if copy.days == 1 else 'days'}"
    return "NO END: " + ("until it is deleted" if copy.bound == "until_deleted" else "no limit is known")
