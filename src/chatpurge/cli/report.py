"""`report`: purges and decisions in a span of days."""

from pathlib import Path
from typing import Annotated, Any

import typer

from chatpurge.cli.client import Client
from chatpurge.cli.dates import parse_moment
from chatpurge.cli.options import Json, Lang, Name, Timezone, err, out, print_json, print_table
from chatpurge.core.config import DEFAULT_NAME
from chatpurge.evidence import report_views
from chatpurge.evidence.reports import Report
from chatpurge.evidence.translation import Translator
from chatpurge.operations import reporting
from chatpurge.operations.client import payload_of
from chatpurge.operations.spreadsheets.writing import as_csv


def show(found: Report, _: Translator) -> None:
    words = report_views.Wording(found, _)
    out.print(f"{_('Erasure report')}: {words.scope}, {words.span}", style="bold")
    out.print("\n".join([words.headline, *words.gaps]))
    for table in words.tables:
        out.print(f"\n{table.title}", style="bold")
        if table.rows:
            print_table(table.headings, table.rows)
        else:
            out.print(_("None recorded."))
    out.print("\n" + "\n".join(words.notes))


def report(
    since: Annotated[str, typer.Option(metavar="WHEN", help="The first day: a date, or an age such as 90d.")],
    account: Annotated[
        str | None, typer.Argument(metavar="[ACCOUNT]", help="Leave it out for all accounts.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="WHEN", help="The last day, which is included. Today by default.")
    ] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a page with a chart.")] = None,
    csv_file: Annotated[Path | None, typer.Option("--csv", metavar="FILE", help="Write CSV.")] = None,
    signed: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a signed file.")] = None,
    lang: Lang = "en",
    timezone: Timezone = "UTC",
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Report purges, how long they took, holds, waivers, changes of period and what is still open."""
    translator = Translator(report_views.DOMAIN, lang, timezone)
    asked: dict[str, Any] = {
        "account_id": account,
        "since": parse_moment("--since", since, relative=True),
        "until": None if until is None else parse_moment("--until", until, relative=True),
    }
    if signed is None:
        found = Client(name).run(reporting.get_report, **asked)
    else:
        jws = Client(name).run(reporting.get_signed_report, **asked).jws
        # The HTML and CSV are made from the signed payload. A second call could return different figures.
        found = Report.model_validate_json(payload_of(jws))
        signed.write_text(jws, encoding="ascii")
    if html is not None:
        html.write_text(report_views.as_html(found, lang, timezone), encoding="utf-8")
    if csv_file is not None:
        csv_file.write_bytes(as_csv(report_views.CSV_COLUMNS, report_views.as_rows(found)))
    written = [path for path in (signed, html, csv_file) if path is not None]
    for path in written:
        err.print(f"Wrote {path}.")
    if as_json:
        print_json(found)
    elif not written:
        show(found, translator)
