"""Copies of an attached app's chats that a key of another project did not find."""

from chatpurge.ledger import records
from tests.library.kit import offboard
from tests.mapped.test_ownerless_copies import builtin, scene

__all__ = ["builtin", "scene"]


def test_a_missed_copy_of_a_chat_that_only_an_offboarding_reached_is_tried_again(scene):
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

    world.api("POST", "/v1/retries")
    world.run_for(hours=5)
    assert provider.stored() == set()
    assert [copy["outcome"] for copy in world.receipt()["copies"]] == ["deleted"]
