"""Copies of an attached app's chats that a key of another project did not find."""

from chatpurge.ledger import records
from tests.library.kit import offboard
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


def test_after_a_reopening_it_is_its_chats_again_since_the_app_may_still_have_that(scene):
    world, provider = missed_by_an_offboarding(scene)
    missed = provider.stored()
    assert world.cli("reopen", "acme", "--ticket", "T-1").code == 0
    world.api("POST", "/v1/retries")
    world.run_for(hours=5)
    assert (len(missed), provider.stored()) == (1, missed)
    assert [copy["outcome"] for copy in world.receipt()["copies"]] == ["not_found"]

    scene.source("app", mode="enforce")
    receipt = scene.purge(chat_ids=["unreached"])
    assert (provider.stored(), [copy["outcome"] for copy in receipt["copies"]]) == (set(), ["deleted"])


def test_a_missed_copy_of_a_folders_chat_is_tried_again_after_its_record_has_lapsed(scene):
    world, provider = scene.world, scene.provider
    world.account().create_folder("work", "f1")
    chat = world.account().create_chat("ann", chat_id="ours", folder_id="f1")
    scene.track("ours")
    objects = dict(provider.objects)
    provider.objects.clear()
    chat.delete()
    world.run_for(hours=5)
    provider.objects.update(objects)
    [record] = records.of_subject(world.stores, "acme", "chat", "ours")
    world.stores.db.commit(world.stores.ledger.delete(record.key))

    world.api("POST", "/v1/retries")
    world.run_for(hours=5)
    assert (len(objects), provider.stored()) == (1, set())
