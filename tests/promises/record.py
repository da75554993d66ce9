"""Records a release in a new folder of `released/`. Run it in a checkout of that release's commit:

.venv/bin/python -m tests.promises.record $(git rev-parse --short HEAD)
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import tests.conftest  # noqa: F401  It keeps every client away from AWS.
from tests.format import pins, scenario
from tests.promises import RELEASED, caller, declared, program, template
from tests.stack.conftest import EVERYTHING, synthesize


def _answers(folder):
    for part in program.PARTS:
        for label, paths in caller.run(part, folder).items():
            # A path with a type says that the path exists.
            typed = {path.rpartition(":")[0] for path in paths if ":" in path}
            yield f"{part.__name__}: {label}", [path for path in paths if path not in typed]


def _templates(folder):
    for context in ({}, EVERYTHING):
        made = synthesize(context, folder / context.get("name", "default"))
        yield made.settings.name, template.outline(json.loads(made.path.read_text()))


def _write(path, entries):
    lines = [f"{json.dumps(key)}: {json.dumps(value, sort_keys=True)}" for key, value in entries]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    release = RELEASED / sys.argv[1]
    # This fails if the folder exists, since what was released does not change.
    release.mkdir()
    with TemporaryDirectory() as temporary:
        _write(release / "answers.json", _answers(Path(temporary)))
        _write(release / "declared.json", declared.facts().items())
        _write(release / "templates.json", _templates(Path(temporary)))
    pins.write(release / "store.jsonl", {k: part for k, part in scenario.capture().items() if k != "events"})
