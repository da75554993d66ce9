"""`console`: a link that signs in to the pages, and ending their sessions."""

from typing import Annotated

import typer

from chatpurge.cli.client import Client
from chatpurge.cli.options import Json, Name, err, print_json, report
from chatpurge.core import validate
from chatpurge.core.config import DEFAULT_NAME
from chatpurge.core.errors import InvalidInput

_PREFIXES = {"operator": "", "support": "/support", "legal": "/legal", "auditor": "/auditor"}


def console(
    account: Annotated[
        str | None, typer.Option(metavar="ID", help="Open this account's own page, as its admin sees it.")
    ] = None,
    role: Annotated[
        str | None,
        typer.Option(help="operator, support, legal or auditor. By default, the first that you may have."),
    ] = None,
    lang: Annotated[str | None, typer.Option(help="en or ja. By default, the browser's.")] = None,
    revoke: Annotated[
        bool, typer.Option("--revoke", help="Sign out everyone, or whom --account and --actor name.")
    ] = False,
    actor: Annotated[
        str | None, typer.Option(metavar="ID", help="With --revoke: one admin's id, or one ARN of the staff.")
    ] = None,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Print a link that signs you in to the console, with the rights of your IAM policy."""
    if actor is not None and not revoke:
        raise InvalidInput("--actor goes with --revoke")
    if role is not None and (revoke or account is not None):
        raise InvalidInput("--role goes with neither --account nor --revoke")
    prefix = "" if role is None else _PREFIXES[validate.choice("--role", role, _PREFIXES)]
    path = "/v1/console-links" if account is None else "/v1/admin-links"
    client = Client(name)
    if revoke:
        return report(client.post(f"{path}/revoke", account_id=account, actor=actor), "Signed out.", as_json)
    link = client.post(prefix + path, account_id=account, lang=lang)
    if role not in (None, link["role"]):
        raise InvalidInput(f"these credentials do not have the role {role}")
    if as_json:
        return print_json(link)
    err.print(f"This link signs you in as {link['role']}. It works once, for five minutes.")
    # Not through Rich, which could break the line.
    return print(link["url"])
