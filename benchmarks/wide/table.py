"""Measures every row at two sizes, and lays the figures out with the worst growth first."""

import os
from unittest import mock

from benchmarks.wide import commands, library, pages, routes
from benchmarks.wide.scene import USUAL, scene
from tests.frameworks import NO_TRACING

KINDS = {"library": library.ROWS, "route": routes.ROWS, "command": commands.ROWS, "page": pages.ROWS}
ROWS = {(kind, name): run for kind, rows in KINDS.items() for name, run in rows.items()}
_FIGURES = ("calls", "reads", "writes", "milliseconds")


def measure(only=(), sizes=(1, 10)):
    """A list of rows, the worst first. `only` keeps the rows whose kind or name has one of these texts."""
    chosen = {row: run for row, run in ROWS.items() if not only or any(one in " ".join(row) for one in only)}
    costs = {row: [] for row in chosen}
    for size in sizes:
        with mock.patch.dict(os.environ, NO_TRACING), scene(size) as made:
            for row, run in chosen.items():
                try:
                    if not costs[row]:
                        # The first run pays for imports and templates.
                        made.measure(run)
                    costs[row].append(made.measure(run))
                except Exception as error:
                    error.add_note(f"In the row {row} at size {size}.")
                    raise
    rows = [
        {"kind": kind, "name": name, "usual": own[0], "large": own[-1], "growth": _growth(own[0], own[-1])}
        for (kind, name), own in costs.items()
    ]
    return sorted(rows, key=lambda row: (-round(row["growth"], 1), -row["large"]["calls"]))


def results(_chats):
    return {"wide": measure()}


def _growth(usual, large):
    """The largest ratio of the counts. Time is left out, because it differs from run to run."""
    return max(max(1, large[name]) / max(1, usual[name]) for name in ("calls", "reads", "writes"))


def text(rows):
    lines = [
        "| Kind | What | Growth | AWS calls | Read units | Write units | Processor ms |",
        "|---|---|--:|--:|--:|--:|--:|",
    ]
    for row in rows:
        pairs = (f"{row['usual'][name]:,.0f} → {row['large'][name]:,.0f}" for name in _FIGURES)
        lines.append(f"| {row['kind']} | {row['name']} | {row['growth']:.1f} | {' | '.join(pairs)} |")
    usual = "".join(f"- {number} {what}\n" for what, number in USUAL.items())
    return "\n".join(lines) + f"\n\nThe usual size:\n\n{usual}"
