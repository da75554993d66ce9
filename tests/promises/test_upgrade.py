"""One `cdk deploy` upgrades the released stack, and keeps its stores."""

import json
from copy import deepcopy

import pytest

from tests.promises import RELEASES, recorded, template

TEMPLATES = recorded(RELEASES[0], "templates.json")


@pytest.mark.parametrize("release", RELEASES)
def test_the_template_keeps_every_logical_id_and_store_and_adds_at_most_one_index_to_a_table(either, release):
    today = template.outline(json.loads(either.path.read_text()))
    assert list(template.breaks(recorded(release, "templates.json")[either.settings.name], today)) == []


@pytest.mark.parametrize(
    ("part", "change", "expected"),
    [
        ("indexes", {"new": []}, []),
        ("indexes", {"new": [], "newer": []}, ["ChatsTable gains more than one index"]),
        ("indexes", {"by_age": []}, ["ChatsTable changes by_age"]),
        ("fixed", {"TableName": "chats"}, ["ChatsTable changes TableName"]),
        ("key_types", {"sk": "N"}, ["ChatsTable changes sk"]),
    ],
)
def test_a_change_that_one_deploy_cannot_make_is_found(part, change, expected):
    changed = deepcopy(TEMPLATES["chatpurge"])
    changed["stores"]["ChatsTable"][part] |= change
    assert list(template.breaks(TEMPLATES["chatpurge"], changed)) == expected


def test_a_lost_logical_id_is_found():
    changed = deepcopy(TEMPLATES["chatpurge"])
    changed["types"]["Chats"] = changed["types"].pop("ChatsTable")
    assert list(template.breaks(TEMPLATES["chatpurge"], changed)) == ["ChatsTable is gone"]
