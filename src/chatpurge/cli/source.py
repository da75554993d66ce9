"""`chatpurge source`: looking at an attached app."""

from typing import Annotated

import typer

from chatpurge.cli.client import Client
from chatpurge.cli.options import Json, Name, err, out, print_json, print_table
from chatpurge.core.config import DEFAULT_NAME
from chatpurge.core.wording import count, moment, shown
from chatpurge.operations.attached_apps import SurveyRequest, survey
from chatpurge.sources.mapped import plan as planning
from chatpurge.sources.mapped.survey_page import Survey

source_app = typer.Typer(help="Look at an attached app's chats.", no_args_is_help=True)

_LISTED = 20


@source_app.command()
def plan(
    source: Annotated[str, typer.Argument(metavar="NAME", help="The source's name in the settings.")],
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Count a source's chats by age, and say what each period would purge. It deletes nothing."""
    client = Client(name)
    pages: list[Survey] = []
    with err.status("Reading the source") as progress:
        for page in client.pages(survey, body=SurveyRequest(source=source)):
            pages.append(page)
            progress.update(f"Read {count(sum(one.rows_read for one in pages), 'row')}")
    made = planning.make(pages, client.config.retention_choices)
    if as_json:
        print_json(made)
        return
    _show_counts(made)
    _show_unreadable(made)


def _show_counts(made: planning.Plan) -> None:
    store = shown(made.table) if made.table.startswith("s3://") else f"table {made.table}"
    out.print(f"Source {made.source} on {store}, in {made.mode} mode, at {moment(made.as_of)}.")
    accounts = count(len(made.accounts), "account")
    out.print(
        f"{count(made.chats, 'chat')} of {accounts} in {count(made.rows, 'row')}. "
        f"Rows of no chat: {made.other_rows:,}. Hidden, to be erased: {made.hidden_chats:,}.\n"
    )
    ages = [
        (
            f"{age.from_days} to {age.under_days} days"
            if age.under_days
            else f"{age.from_days} days or more",
            age.chats,
        )
        for age in made.by_age
    ]
    print_table(("Age", "Chats"), ages)
    out.print()
    print_table(
        ("Period", "Takes chats", "Rows", "Objects", "Versions", "Shared objects kept", "Held chats"),
        (
            (
                f"{one.days} days" if one.days else "As now set",
                *(one.chats, one.rows, one.objects, one.object_versions, one.objects_kept),
                len(one.held_chat_ids),
            )
            for one in (*made.periods, made.present)
        ),
    )


def _show_unreadable(made: planning.Plan) -> None:
    unreadable = made.not_understood
    shared = [
        f"{one.object}: {', '.join(map(shown, one.chat_ids[:_LISTED]))}"
        + " and other rows" * one.named_by_other_rows
        for one in made.shared
    ]
    flawed = [
        f"{shown(one.chat_id or '(no id)')}: {planning.PROBLEMS.get(one.problem, one.problem)}"
        for one in unreadable.chats
    ]
    for title, lines in (
        ("Shared objects, which stay until the last that names them goes", shared),
        ("Chats that were not understood", flawed),
        ("Chat ids with more than one root row", [shown(one) for one in unreadable.repeated_chat_ids]),
    ):
        out.print(f"\n{title}: {len(lines):,}" + "".join(f"\n  {line}" for line in lines[:_LISTED]))
    out.print(f"Rows with a chat's key but not its attributes, which stay: {unreadable.incomplete_rows:,}")
    out.print(f"References outside the named buckets, not followed: {unreadable.ignored_references:,}")
    out.print("\n--json lists every chat id.")
