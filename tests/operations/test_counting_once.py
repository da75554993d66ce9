"""A purge that is reopened and confirmed again is in the daily summaries once."""

import pytest

from chatpurge.core import keys
from tests.operations.sample import as_json, chats


@pytest.mark.parametrize("marked_by_its_times", [False, True])
def test_a_reopened_purge_is_not_counted_again(connected, provider, marked_by_its_times):
    world, key = connected, keys.record("acme", "chat", "a")
    chats(world, "a")[0].delete()
    world.settle()
    row = world.rows("ledger")[key]
    assert row["confirm_after"] > row["erased_at"]
    if marked_by_its_times:
        # An earlier release stored some counted records like this.
        stored = {"counted": None, "confirm_after": row["erased_at"]}
        world.stores.db.commit(world.stores.ledger.update(key, stored))
    for _ in range(2):
        world.account().track(connection="openai", remote_id=provider.add("response"), chat_id="a")
        assert world.rows("ledger")[key]["state"] == "erased"
        world.settle()
        assert world.rows("ledger")[key]["state"] == "confirmed"
    assert as_json(world.cli("report", "--since", "2026-06-01", "--json"))["purges"]["count"] == 1
