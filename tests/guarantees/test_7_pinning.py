"""The rows that a waiting purge keeps from TTL get an end again, even if the step that pins them fails."""

from contextlib import suppress

import pytest

from chatpurge.core import keys
from tests.guarantees.test_7_changes_of_settings import purge
from tests.library.kit import place_hold, release_hold
from tests.world import Crash


@pytest.mark.parametrize("fault", ["crash", "stall"])
def test_no_link_stays_pinned_after_its_request_is_confirmed(world, fault):
    world.account().create_chat("u1", chat_id="c1")
    hold, struck = place_hold(world, chat_id="c1"), []
    request = purge(world, chat_ids=["c1"])

    def strike(_):
        if struck:
            return
        struck.append(True)
        release_hold(world, hold)
        if fault == "crash":
            raise Crash
        world.run_for(hours=3)

    def pins(params):
        return str(keys.NO_LAPSE) in str(params)

    with world.hook("BatchWriteItem", strike, after=fault == "crash", when=pins), suppress(Crash):
        world.run_for(hours=1)
    world.run_for(hours=3)

    assert struck
    assert world.receipt(**request)["state"] == "confirmed"
    assert [key for key, row in world.rows("ledger").items() if row.get(keys.TTL) == keys.NO_LAPSE] == []
