"""The two promises to users of each release: their programs keep working, and their stores open whole.

`released/` has a folder for each release, named by its commit, with what it offered, answered, stored and
deployed. Those files never change. `record.py` says how they were made.
"""

import json
from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.promises.program", "tests.promises.caller")

RELEASED = Path(__file__).with_name("released")
RELEASES = ("155f999", "c48d418")


def recorded(release, name):
    return json.loads((RELEASED / release / name).read_text())
