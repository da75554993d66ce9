"""An exposure report as a terminal table and as Markdown. Both show the same sections."""

import re
from dataclasses import dataclass, field

from rich import box
from rich.console import Console
from rich.table import Table

from chatpurge.catalogue.exposure import HeldCopy, Report

_DELETABLE = {True: "yes", False: "no", None: "unknown"}


@dataclass(frozen=True)
class _Section:
    heading: str
    bullets: list[str] = field(default_factory=list)
    # Without `columns`, each row is a label and its answer.
    columns: tuple[str, ...] = ()
    rows: list[tuple[str, ...]] = field(default_factory=list)


def print_table(report: Report, console: Console) -> None:
    for number, section in enumerate(_sections(report)):
        if number:
            console.print()
        console.print(section.heading, style="bold", soft_wrap=False)
        table = Table(box=box.SIMPLE_HEAD, show_edge=False) if section.columns else Table.grid(padding=(0, 1))
        for column in section.columns or ("", ""):
            table.add_column(column, overflow="fold")
        if not section.columns:
            table.columns[0].no_wrap = True
        indent = "" if section.columns else " "
        for first, *rest in section.rows or [("-", bullet) for bullet in section.bullets]:
            table.add_row(indent + first, *rest)
        console.print(table, soft_wrap=False)


def markdown(report: Report) -> str:
    lines = []
    for number, section in enumerate(_sections(report)):
        lines += [f"{'##' if number else '#'} {_escaped(section.heading)}", ""]
        lines += [f"- {_escaped(bullet)}" for bullet in section.bullets]
        if section.rows:
            columns = section.columns or ("Question", "Answer")
            rows = [columns, ("---",) * len(columns), *section.rows]
            lines += [f"| {' | '.join(map(_escaped, row))} |" for row in rows]
        lines.append("")
    return "\n".join(lines)


def _escaped(text: str) -> str:
    # An underscore inside a word starts no emphasis, and reads better bare.
    return re.sub(r"[\\`*|<>\[\]&~]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(text.split()))


def _sections(report: Report) -> list[_Section]:
    subject = [
        report.title,
        report.model,
        report.region and f"called from {report.region}",
        not report.store and "store=false",
        report.account and f"account {report.account}",
    ]
    copies = [*report.copies, *report.own_copies]
    sources = list(dict.fromkeys(source for copy in copies for source in copy.sources))
    overview: list[tuple[str, ...]] = [
        (str(number), copy.what, copy.holder, copy.duration, _DELETABLE[copy.deletable])
        for number, copy in enumerate(copies, start=1)
    ]
    sections = [
        _Section(", ".join(part for part in subject if part), report.summary),
        _Section("Copies", columns=("#", "Copy", "Held by", "How long", "Deletable"), rows=overview),
        *(
            _Section(f"{number}. {copy.what}", rows=_answers(copy, sources))
            for number, copy in enumerate(copies, start=1)
        ),
        _Section(
            "Read from the AWS account",
            columns=("Check", "Region", "Result"),
            rows=[(finding.title, finding.region, finding.text) for finding in report.live],
        ),
        _Section("Where the vendors' pages disagree", report.disagreements),
        _Section("Notes", report.notes),
        _Section("Sources", [f"({number}) {source}" for number, source in enumerate(sources, start=1)]),
    ]
    return [section for section in sections if section.bullets or section.rows]


def _answers(copy: HeldCopy, sources: list[str]) -> list[tuple[str, ...]]:
    cited = " ".join(
        f"({number})" for number, source in enumerate(sources, start=1) if source in copy.sources
    )
    answers = {
        "Only for": ", ".join(copy.models),
        "Why": copy.why,
        "How long": copy.duration[0].upper() + copy.duration[1:],
        "Where": copy.place,
        "Human review": copy.human_review,
        "To stop it": copy.stop,
        "Note": copy.note,
        "Sources": cited and f"{cited}, checked {copy.checked}",
    }
    return [(label, answer) for label, answer in answers.items() if answer]
