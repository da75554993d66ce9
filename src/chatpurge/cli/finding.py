"""The commands `search` and `requests`."""

import sys
from itertools import islice
from typing import Annotated

import typer

from chatpurge.cli.client import Client
from chatpurge.cli.options import AccountId, Json, Name, out, print_json, print_table
from chatpurge.core import validate
from chatpurge.core.config import DEFAULT_NAME
from chatpurge.core.wording import moment, shown
from chatpurge.operations import listing_requests, searching


def search(
    text: Annotated[str, typer.Argument(help="A whole id or ticket, or a part of an account's id.")],
    account: Annotated[str | None, typer.Option(metavar="ID", help="Search only this account.")] = None,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Find an account, user, chat, request, hold or ticket."""
    pages = list(Client(name).pages(searching.search, text=validate.without_edges(text), account_id=account))
    hits = [hit for page in pages for hit in page.hits]
    unread = [one for page in pages for one in page.folders_unread]
    if as_json:
        return print_json({"hits": hits, "folders_unread": unread})
    if hits:
        rows = ((hit.id, hit.kind, hit.account_id, hit.ticket or "") for hit in hits)
        print_table(("Id", "Kind", "Account", "Ticket"), rows)
    else:
        out.print("Nothing was found. Ids must match exactly, in letter case too.")
    if unread:
        out.print(
            f"Not every work folder was searched in {', '.join(map(shown, unread))}. "
            "`chatpurge show ACCOUNT --user ID` searches them all."
        )
    return None


def requests(
    account: AccountId,
    last: Annotated[int, typer.Option(min=1, help="How many to list.")] = 20,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """List an account's requests, newest first."""
    pages = Client(name).pages(listing_requests.list_requests, account_id=account)
    found = list(islice((one for page in pages for one in page.requests), min(last, sys.maxsize)))
    if as_json:
        print_json({"requests": found})
    elif found:
        rows = (
            (one.id, one.ticket or "", moment(one.made_at) if one.made_at else "", _state(one))
            for one in found
        )
        print_table(("Request", "Ticket", "Made", "State"), rows)
    else:
        out.print("No purge has been requested.")


def _state(request: listing_requests.Request) -> str:
    if request.waiting_on:
        return f"{request.state}, waiting on {request.waiting_on}"
    return "nothing to erase" if request.found_nothing else request.state
