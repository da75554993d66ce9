"""The options that several commands share, and helpers that print to stdout and stderr."""

import json
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import typer
from pydantic_core import to_jsonable_python
from rich.cells import cell_len
from rich.console import Console

from chatpurge.core.wording import shown

AccountId = Annotated[str, typer.Argument(metavar="ACCOUNT", help="The account's id.")]
Name = Annotated[str, typer.Option("--name", envvar="CHATPURGE_NAME", help="The deployment's name.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Ticket = Annotated[str, typer.Option(help="A short reference such as SUP-1234, for the audit record.")]
OptionalTicket = Annotated[str | None, typer.Option(help="A short reference, for the audit record.")]
Lang = Annotated[str, typer.Option("--lang", metavar="en|ja", help="The reader's language.")]
Timezone = Annotated[str, typer.Option("--timezone", metavar="ZONE", help="Such as Asia/Tokyo.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what this would do, and change nothing.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
Wait = Annotated[bool, typer.Option("--wait", help="Wait until the work is confirmed or has to wait.")]

# Markup and emoji codes are off, so that an id such as `[red]` or `:x:` prints as it is.
out = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
err = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)


def print_json(value: Any) -> None:
    print(json.dumps(to_jsonable_python(value), indent=2, ensure_ascii=False))


def report(document: Any, text: str, as_json: bool) -> None:
    if as_json:
        print_json(document)
    else:
        out.print(text)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Columns are never cut or wrapped, so that an id can be copied."""
    lines = [list(headings), *(["-" if cell is None else shown(str(cell)) for cell in row] for row in rows)]
    widths = [max(cell_len(line[column]) for line in lines) for column in range(len(headings))]
    for number, line in enumerate(lines):
        cells = (cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        out.print("  ".join(cells).rstrip(), style="bold" if number == 0 else None)
