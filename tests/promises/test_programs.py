"""A program that was written against the release keeps working."""

import pytest

from tests.promises import RELEASES, caller, declared, program, recorded

ANSWERS = [one for release in RELEASES for one in recorded(release, "answers.json").items()]
DECLARED = recorded(RELEASES[0], "declared.json")
# Changes that users gain from, each with its upgrade step.
IN_THE_CHANGELOG = {"settings/check_days: no longer defaults to 0"}


@pytest.mark.parametrize("part", program.PARTS)
def test_the_released_program_passes_and_gets_every_field_that_it_got(part, tmp_path):
    shapes = caller.run(part, tmp_path)
    missing = [
        f"{label}: {path}"
        for label, paths in ANSWERS
        if label.startswith(f"{part.__name__}: ")
        for path in paths
        if path not in shapes.get(label.partition(": ")[2], ())
    ]
    assert missing == []


@pytest.mark.parametrize("release", RELEASES)
def test_no_flag_field_or_setting_is_gone_or_newly_required(release):
    assert set(declared.breaks(recorded(release, "declared.json"), declared.facts())) <= IN_THE_CHANGELOG


@pytest.mark.parametrize(
    ("name", "facts", "expected"),
    [
        ("chatpurge purge/--yes", ["has a value"], ["chatpurge purge/--yes: no longer a flag"]),
        ("chatpurge purge/--why", ["required"], ["chatpurge purge/--why is now required"]),
        ("chatpurge export/--why", ["required"], []),
        ("chatpurge reopen/--ticket", ["has a value"], []),
        ("settings/backup_days", None, ["settings/backup_days is gone"]),
    ],
)
def test_a_break_is_told_from_an_addition(name, facts, expected):
    changed = {key: value for key, value in (DECLARED | {name: facts}).items() if value is not None}
    assert list(declared.breaks(DECLARED, changed)) == expected
