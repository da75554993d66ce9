"""The `chatpurge` command. Exit codes: 0 done, 1 failed or incomplete, 2 wrong usage."""

import sys
from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Annotated, Any

import typer
from botocore.exceptions import BotoCoreError, ClientError
from pydantic_core import ValidationError
from typer.core import TyperCommand, TyperGroup

from chatpurge.cli.error_wording import worded
from chatpurge.core.errors import ChatpurgeError, InvalidInput

# The commands by job, each with its place in this package and its line in `--help`. A command's module is
# imported only when that command runs, because importing them all takes a second.
_JOBS = {
    "Try it and deploy it": {
        "demo": ("demo:demo", "Watch chats expire and be erased, with no AWS account."),
        "local": ("local:local_app", "Run the real stack on a local emulator."),
        "cdk": ("local:cdk", "Run the CDK CLI with the settings in ./cdk.json."),
    },
    "Look things up": {
        "accounts": ("looking_up:accounts", "List the accounts."),
        "search": ("finding:search", "Find what an id or a ticket belongs to."),
        "requests": ("finding:requests", "List an account's requests, newest first."),
        "show": ("looking_up:show", "Say where every copy is, and when it goes."),
        "console": ("console:console", "Print a link that signs you in to the console."),
        "exposure": ("exposure:exposure", "Say who holds a prompt, and for how long."),
        "discover": ("discover:discover", "Look for backups and logs that AWS keeps."),
    },
    "Erase": {
        "retention": ("retention:retention_app", "Show or set an account's retention period."),
        "purge": ("purge:purge", "Erase chats, users, a folder or a file."),
        "offboard": ("offboarding:offboard", "Erase a whole account."),
        "reopen": ("offboarding:reopen", "Let an offboarded account's id be used again."),
    },
    "Keep and hand over": {
        "hold": ("holds:hold_app", "Keep data from being erased."),
        "export": ("export:export", "Write messages, titles and files to a ZIP."),
    },
    "Prove it": {
        "receipt": ("receipts:receipt", "Show what a purge erased, and what remains."),
        "verify": ("signatures:verify", "Check a signed receipt or report."),
        "public-key": ("signatures:public_key", "Print the key that verifies signed files."),
        "report": ("report:report", "Report the purges and decisions of some days."),
        "audit": ("audit:audit", "List audit records."),
    },
    "Run and repair": {
        "status": ("status:status", "Show what is under way, waiting and overdue."),
        "run": ("status:run", "Start the scheduled work now."),
        "pause": ("pause_and_retry:pause", "Stop all erasure."),
        "resume": ("pause_and_retry:resume", "Let erasure go on after a pause."),
        "dead-letter": (
            "pause_and_retry:dead_letter_app",
            "Resolve an offboarding event that `status` lists.",
        ),
        "retry": ("pause_and_retry:retry", "Try failed work again now."),
        "waive": ("waive:waive", "Give up on what cannot be deleted."),
        "check": ("check:check", "Search the built-in store for stray data."),
    },
    "Your own apps and stores": {
        "import": ("importing:import_chats", "Register the chats that your own database already has."),
        "source": ("source:source_app", "Look at an attached app's chats."),
        "connection": ("connection:connection_app", "Try an outside store."),
    },
}
_PLACES = {name: place for commands in _JOBS.values() for name, (place, _) in commands.items()}
# `cdk` hands every argument that it does not know to the CDK CLI.
_CONTEXTS = {"cdk": {"allow_extra_args": True, "ignore_unknown_options": True}}


class _Commands(Mapping[str, Any]):
    def __getitem__(self, name: str) -> Any:
        module, _, attribute = _PLACES[name].partition(":")
        found = getattr(import_module(f"{__package__}.{module}"), attribute)
        if isinstance(found, typer.Typer):
            return typer.main.get_group(found)
        single = typer.Typer(add_completion=False)
        single.command(name, context_settings=_CONTEXTS.get(name))(found)
        return typer.main.get_command(single)

    def __iter__(self) -> Iterator[str]:
        return iter(_PLACES)

    def __len__(self) -> int:
        return len(_PLACES)


class _Group(TyperGroup):
    def __init__(self, **options: Any) -> None:
        options["commands"] = _Commands()
        super().__init__(**options)

    def format_help(self, ctx: Any, formatter: Any) -> None:
        lines = [
            TyperCommand(name, help=summary, rich_help_panel=job)
            for job, commands in _JOBS.items()
            for name, (_, summary) in commands.items()
        ]
        TyperGroup(commands=lines, params=self.params, help=self.help).format_help(ctx, formatter)


app = typer.Typer(
    cls=_Group,
    help="Expire, erase and verify the chats of an AI product.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("chatpurge"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    try:
        _run()
    except (ChatpurgeError, BotoCoreError, ClientError, OSError) as error:
        print(f"Error: {worded(error)}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InvalidInput) else 1)


def _run() -> None:
    try:
        app()
    except ValidationError as error:
        from chatpurge.core import validate

        # The body of a request is built from the command's arguments, so its errors are wrong usage.
        raise validate.from_pydantic(error.errors()[0]) from None
