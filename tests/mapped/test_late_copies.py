"""A copy that is tracked for an attached chat after a purge. The app may still have a chat with that id."""

import pytest

from chatpurge.core import keys
from tests.library.kit import offboard
from tests.mapped.test_ownerless_copies import builtin, scene  # noqa: F401


def purged(scene):  # noqa: F811
    scene.chat("c1")
    scene.purge(chat_ids=["c1"])
    scene.world.run_for(hours=3)
    assert (scene.world.receipt(chat_id="c1")["state"], scene.stored()) == ("confirmed", set())


def test_a_copy_that_is_tracked_before_its_new_root_stays_until_the_new_chat_goes(scene):  # noqa: F811
    purged(scene)
    scene.track("c1")
    scene.world.run_for(minutes=50)
    scene.write("c1", days=0)
    scene.world.run_for(hours=3)
    assert scene.stored() == {"c1"}

    scene.purge(chat_ids=["c1"])
    scene.world.run_for(hours=3)
    assert (scene.world.receipt(chat_id="c1")["state"], scene.stored()) == ("confirmed", set())


def test_copies_that_get_no_root_go_after_an_hour_even_if_more_keep_coming(scene):  # noqa: F811
    purged(scene)
    for _ in range(6):
        scene.track("c1")
        scene.world.run_for(minutes=40)
        assert len(scene.provider.stored()) <= 2
        assert not scene.world.api("GET", "/v1/status")["overdue"]
    scene.world.run_for(minutes=21)
    assert (scene.world.receipt(chat_id="c1")["state"], scene.stored()) == ("confirmed", set())


def test_an_offboarding_deletes_a_late_copy_and_nothing_calls_its_chat_erased(scene):  # noqa: F811
    world = scene.world
    scene.source("app", mode="observe")
    scene.write("c1")
    offboard(world)
    world.run_for(hours=3)
    assert world.receipt()["state"] == "confirmed"

    scene.track("c1")
    assert world.receipt()["state"] == "erased"
    world.run_for(hours=3)
    assert (world.receipt()["state"], scene.stored()) == ("confirmed", set())
    world.api("GET", "/v1/receipts", account_id="acme", chat_id="c1", expect=404)


def test_a_living_chat_is_not_called_erased_when_the_backend_does_not_know_of_its_app(scene):  # noqa: F811
    world = scene.world
    scene.write("c1")
    world.stores.db.commit(world.stores.ledger.update(keys.account("acme"), {"attached": None}))
    scene.track("c1")
    world.run_for(hours=3)
    assert (world.receipt(chat_id="c1")["state"], scene.stored()) == ("hidden", {"c1"})

    scene.delete("c1")
    world.run_for(hours=3)
    assert (world.receipt(chat_id="c1")["state"], scene.stored()) == ("confirmed", set())


def test_a_reopened_offboarding_keeps_its_count_and_waits_for_no_source_removed_since(scene):  # noqa: F811
    world = scene.world
    scene.chat("c1")
    offboard(world)
    world.run_for(hours=3)
    counted = world.receipt()["members"]
    assert counted["total"] == 1
    del scene.sources["app"]
    scene.deploy()
    world.pipeline.terms.refresh()
    world.advance(days=800)
    world.lapse()

    scene.track("c1")
    world.run_for(hours=3)
    receipt = world.receipt()
    assert (receipt["state"], receipt["members"], scene.stored()) == ("confirmed", counted, set())


@pytest.mark.parametrize("minutes_to_root", [0, 40])
def test_another_user_may_use_the_id_between_the_two_passes(scene, minutes_to_root):  # noqa: F811
    world = scene.world
    scene.chat("c1")
    world.api("POST", "/v1/purges", account_id="acme", ticket="T-1", chat_ids=["c1"])
    world.run_for(minutes=30)
    assert scene.stored() == set()

    scene.track("c1")
    if minutes_to_root:
        world.run_for(minutes=minutes_to_root)
    scene.write("c1", user="bob", days=0)
    world.run_for(hours=3)
    assert scene.stored() == {"c1"}


def test_a_new_chats_copy_stays_when_its_source_can_no_longer_be_read(scene):  # noqa: F811
    purged(scene)
    scene.chat("c1", days=0)
    scene.world.run_for(hours=3)
    scene.source("app", mode="observe")
    scene.world.run_for(hours=3)
    assert scene.stored() == {"c1"}
