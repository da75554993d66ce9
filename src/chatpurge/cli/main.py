"""The `chatpurge` command. Exit codes: 0 done, 1 failed or incomplete, 2 wrong usage."""

import sys
from importlib.metadata import version
from typing import Annotated

import typer
from botocore.exceptions import BotoCoreError, ClientError

from chatpurge.cli import audit, check, holds, local, looking_up, offboarding, purge, receipts, retention
from chatpurge.cli.connection import connection_app
from chatpurge.cli.console import console
from chatpurge.cli.demo import demo
from chatpurge.cli.discover import discover
from chatpurge.cli.export import export
from chatpurge.cli.exposure import exposure
from chatpurge.cli.options import err
from chatpurge.cli.pause_and_retry import pause, resume, retry
from chatpurge.cli.report import report
from chatpurge.cli.signatures import public_key, verify
from chatpurge.cli.source import source_app
from chatpurge.cli.status import run, status
from chatpurge.cli.waive import waive
from chatpurge.core.errors import ChatpurgeError, InvalidInput

app = typer.Typer(
    help="Expire, erase and verify the chats of an AI product.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(demo)
app.add_typer(local.local_app, name="local")
app.command(context_settings=local.PASS_THROUGH)(local.cdk)
app.add_typer(retention.retention_app, name="retention")
app.add_typer(holds.hold_app, name="hold")
app.add_typer(source_app, name="source")
app.add_typer(connection_app, name="connection")
for command in (
    *(looking_up.show, looking_up.accounts, console, export),
    *(run, status, purge.purge, offboarding.offboard, offboarding.reopen),
    *(pause, resume, retry, waive, check.check, discover),
    *(receipts.receipt, public_key, verify, audit.audit, report, exposure),
):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(version("chatpurge"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    try:
        app()
    except (ChatpurgeError, BotoCoreError, ClientError, OSError) as error:
        err.print(f"Error: {error}")
        sys.exit(2 if isinstance(error, InvalidInput) else 1)
