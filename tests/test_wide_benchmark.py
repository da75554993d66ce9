"""The table of `benchmarks/wide` has a row for every library call, route, command and page, and no other."""

import ast
import inspect
from pathlib import Path

import pytest

import chatpurge
from benchmarks.wide import commands, table
from benchmarks.wide.scene import scene
from chatpurge.cli.main import _Commands
from chatpurge.operations.api import routes
from chatpurge.store.scratch import SandboxFile
from chatpurge.web import app

FRAMEWORKS = {"langgraph": "Checkpointer", "openai_agents": "Session", "strands": "SessionManager"}


def library_calls():
    for one in (*(getattr(chatpurge, name) for name in chatpurge.__all__), SandboxFile):
        if inspect.isfunction(one):
            yield one.__name__
        elif inspect.isclass(one) and not issubclass(one, Exception):
            methods = (name for name, own in vars(one).items() if callable(own) or isinstance(own, property))
            yield from (f"{one.__name__}.{name}" for name in methods if not name.startswith("_"))
    for module, name in FRAMEWORKS.items():
        # The source is parsed, because a framework takes seconds to import.
        source = ast.parse((Path(chatpurge.__file__).parent / "frameworks" / f"{module}.py").read_text())
        [found] = (one for one in source.body if getattr(one, "name", None) == name)
        methods = {one.name for one in found.body if hasattr(one, "name")}
        twins = {f"a{method}" for method in methods}
        yield from (f"{name}.{one}" for one in methods - twins if not one.startswith("_"))


def command_names(group):
    for name, command in group.items():
        inner = getattr(command, "commands", None)
        yield from (f"{name} {one}" for one in command_names(inner)) if inner else [name]


EXISTING = {
    "library": library_calls,
    "route": lambda: (f"{one.method} {one.path}" for one in routes.ROUTES),
    "command": lambda: set(command_names(_Commands())) - set(commands.NOT_MEASURED),
    "page": lambda: (f"{how} {name}/{page}" for name, area in app.AREAS.items() for how, page in area.routes),
}


@pytest.mark.parametrize("kind", table.KINDS)
def test_everything_has_a_row(kind):
    assert {name.partition(",")[0] for name in table.KINDS[kind]} == set(EXISTING[kind]())


@pytest.mark.slow
def test_every_row_runs_and_leaves_the_deployment_as_it_was():
    with scene(1) as made:
        before = made.world.content(), made.world.rows("ledger")
        costs = {row: made.measure(run) for row, run in table.ROWS.items()}
        assert (made.world.content(), made.world.rows("ledger")) == before
    assert costs["library", "Account.retention_days"]["operations"] == {"GetItem": 1}
    assert costs["library", "Account.retention_days"]["reads"] == 1
