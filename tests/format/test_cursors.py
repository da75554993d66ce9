"""Open records and sweeps hold cursors across an upgrade. These are the texts that version 1 writes."""

import pytest

from chatpurge.core.paging import StageCursor
from chatpurge.deployment import context
from chatpurge.ledger import owners
from chatpurge.sources.builtin import expiry, search
from chatpurge.sources.mapped import app, finding, table

KEY, STORED_KEY = {"pk": {"S": "a"}}, '{"pk": {"S": "a"}}'


@pytest.mark.parametrize(
    ("kind", "text", "fields"),
    [
        (StageCursor, '[2, "p"]', {"stage": 2, "position": "p"}),
        (context._SourcesCursor, '["app", "p"]', {"source": "app", "position": "p"}),
        (
            owners._AccountsCursor,
            '["a", "b", "p", ["c"]]',
            {"account": "a", "after_account": "b", "position": "p", "large": ("c",)},
        ),
        (
            search._FilesCursor,
            '["f", "g", "p", 2]',
            {"folder_id": "f", "after_folder": "g", "in_folder": "p", "width": 2},
        ),
        (
            expiry._RoundCursor,
            '[false, "b", [["a", true, "p", 1, 2, "created"]], 5, true]',
            {
                "more_accounts": False,
                "after_account": "b",
                "unfinished": (expiry._Place(account="a", in_copies=True, cursor="p", after=1, up_to=2),),
                "due_by": 5,
                "is_share": True,
            },
        ),
        (finding._IndexCursor, f"[1, {STORED_KEY}, 5]", {"number": 1, "after": KEY, "cutoff": 5}),
        (finding._SearchCursor, '["parked", "p"]', {"stage": "parked", "position": "p"}),
        (app._ChatsCursor, f'["living", {STORED_KEY}]', {"stage": "living", "position": KEY}),
        (app._ChatsCursor, '["parked", "p"]', {"stage": "parked", "position": "p"}),
        (
            table._ScanCursor,
            f'[4, {{"3": null, "0": {STORED_KEY}}}]',
            {"segments": 4, "positions": {"3": None, "0": KEY}},
        ),
    ],
)
def test_a_stored_cursor_is_read_and_written_as_before(kind, text, fields):
    assert dict(kind.read(text)) == fields
    assert kind.read(text).text() == text


def test_a_field_that_a_stored_cursor_lacks_has_its_default():
    assert dict(finding._IndexCursor.read("[1, null]")) == {"number": 1, "after": None, "cutoff": None}
    assert owners._AccountsCursor.read('["a", "b", "p"]').large == ()
    assert expiry._RoundCursor.read('[false, "b", [["a", true, "p"]]]').due_by is None
    [place] = expiry._RoundCursor.read('[false, "b", [["a", true, "p"]]]').unfinished
    assert place == expiry._Place("a", True, "p", after=None, up_to=None)
    assert search._FilesCursor.read('["f", "g", "p"]').width is None
