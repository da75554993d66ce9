"""Copies of an attached app's chats that a key of another project did not find."""

from chatpurge.ledger import records
from tests.library.kit import offboard, place_hold, release_hold
from tests.mapped.test_ownerless_copies import builtin, scene

__all__ = ["builtin", "scene"]


def missed_by_an_offboarding(scene):
    world, provider = scene.world, scene.provider
    scene.source("app", mode="observe")
    scene.chat("unreached")
    objects = dict(provider.objects)
    provider.objects.clear()
    offboard(world)
    world.run_for(hours=5)
    provider.objects.update(objects)
    assert [copy["outcome"] for copy in world.receipt()["copies"]] == ["not_found"]
    assert records.of_subject(world.stores, "acme", "chat", "unreached") == []
    return world, provider


def test_a_missed_copy_of_a_chat_that_only_an_offboarding_reached_is_tried_again(scene):
    world, provider = missed_by_an_offboarding(scene)
    world.api("POST", "/v1/retries")
    world.run_for(hours=5)
    assert provider.stored() == set()
    assert [copy["outcome"] for copy in world.receipt()["copies"]] == ["deleted"]


def test_it_is_tried_again_after_a_reopening_unless_it_is_held(scene):
    world, provider = missed_by_an_offboarding(scene)
    missed = provider.stored()
    assert world.cli("reopen", "acme", "--ticket", "T-1").code == 0
    scene.chat("new")
    new, held = provider.stored() - missed, place_hold(world, chat_id="unreached")
    world.api("POST", "/v1/retries")
    world.run_for(hours=5)
    assert (len(missed), len(new), provider.stored()) == (1, 1, missed | new)
    release_hold(world, held)
    world.run_for(hours=5)
    assert provider.stored() == new
    assert records.of_subject(world.stores, "acme", "chat", "unreached") == []
