"""`console`: print a sign-in link for the web pages, or revoke their sessions."""

from contextlib import ExitStack
from typing import Annotated, cast

import typer
from botocore.exceptions import BotoCoreError, ClientError

from chatpurge.cli.client import Client
from chatpurge.cli.options import Json, Name, err, print_json, report
from chatpurge.core import validate
from chatpurge.core.config import DEFAULT_NAME
from chatpurge.core.errors import InvalidInput
from chatpurge.evidence.translation import LANGUAGES, Language
from chatpurge.local import LocalStack, applied
from chatpurge.operations import signing_in
from chatpurge.operations.roles import STAFF
from chatpurge.store.connecting import NoDeployment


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
    if role is not None:
        validate.choice("role", role, STAFF)
    if revoke:
        return report(_revoke(Client(name), account, actor), "Signed out.", as_json)
    with ExitStack() as environment:
        link = _link(_connect(name, role, environment), account, lang)
    if role not in (None, link.role):
        raise InvalidInput(f"these credentials do not have the role {role}")
    if as_json:
        return print_json(link)
    err.print(f"This link signs you in as {link.role}. It works once, for five minutes.")
    # Rich could wrap the URL over several lines, so this uses `print`.
    return print(link.url)


def _connect(name: str, role: str | None, environment: ExitStack) -> Client:
    try:
        return Client(name, role=role)
    except (NoDeployment, BotoCoreError, ClientError):
        if (local := LocalStack.find(name)) is None:
            raise
    err.print("This shell reaches no deployment, so this link is to the one on this machine.")
    environment.enter_context(applied(local.variables))
    return Client(name, role=role)


def _link(client: Client, account: str | None, lang: str | None) -> signing_in.Link:
    language = cast(Language | None, lang and validate.choice("lang", lang, LANGUAGES))
    if account is None:
        return client.run(signing_in.console_link, body=signing_in.ConsoleLink(lang=language))
    return client.run(signing_in.admin_link, body=signing_in.AdminLink(account_id=account, lang=language))


def _revoke(client: Client, account: str | None, actor: str | None) -> signing_in.Revoked:
    if account is None:
        return client.run(signing_in.revoke_sessions, body=signing_in.RevokeSessions(actor=actor))
    return client.run(signing_in.revoke_admins, body=signing_in.RevokeAdmins(account_id=account, actor=actor))
