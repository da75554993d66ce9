"""What today's code writes. If one of these fails, read the top of `pins.py`."""

import re
from pathlib import Path

import pytest

from tests.format import pins, scenario

PINNED = pins.read(pins.PINS)
DOCUMENT = Path(__file__).parents[2] / "docs" / "format.md"


@pytest.fixture(scope="module")
def written():
    return pins.examples(scenario.capture())


@pytest.mark.parametrize(
    "part", ["chats", "ledger", "audit", "bucket", "events", "receipts", "fields", "phrases"]
)
def test_what_is_written_is_as_pinned(written, part):
    assert written[part] == PINNED[part]


def test_the_document_names_every_pinned_field():
    quoted = " ".join(re.findall(r"`([^`\n]+)`", DOCUMENT.read_text(encoding="utf-8")))
    names = {name for table in ("chats", "ledger", "audit") for row in PINNED[table] for name in row}
    names |= {name for model in PINNED["fields"] for fields in model.values() for name in fields}
    # The owners of a copy are attributes whose names end in a digest.
    names = {re.sub(r"^by_[0-9a-f]{32}$", "by_", name) for name in names}
    assert names - set(re.findall(r"\w+", quoted)) == set()
