"""Before a command destroys data, it names the deployment, shows what will go and asks to confirm."""

from collections.abc import Iterable

import typer

from chatpurge.cli.client import Client
from chatpurge.cli.options import err
from chatpurge.core.errors import ChatpurgeError


def show_plan(client: Client, lines: Iterable[str]) -> None:
    err.print(f"On {client.where}:", style="bold")
    for line in lines:
        err.print(f"  {line}")


def confirm(question: str, *, yes: bool) -> None:
    try:
        if yes or typer.confirm(question, err=True):
            return
    except typer.Abort:
        err.print()
    raise ChatpurgeError("not confirmed, so nothing was changed (--yes skips the question)")
