"""A chat that is purged by its id while its source is out of reach loses only its provider copies."""

from tests.mapped.test_ownerless_copies import builtin, scene

__all__ = ["builtin", "scene"]


def answer_of_the_app(scene):
    stores = scene.world.receipt(chat_id="c1")["stores"]
    return [one["why"] or one["answer"] for one in stores if one["name"] == "app"]


def test_its_receipt_names_the_source_as_not_asked_until_the_chat_is_erased_there(scene):
    scene.world.pipeline.terms.refresh()
    scene.chat("c1")
    scene.world.advance(minutes=1)
    del scene.sources["app"]
    scene.deploy()
    scene.world.pipeline.terms.refresh()
    scene.world.advance(minutes=1)
    scene.purge(chat_ids=["c1"])
    assert answer_of_the_app(scene) == ["removed"]

    scene.source("app")
    assert answer_of_the_app(scene) == ["removed"]

    scene.purge(chat_ids=["c1"])
    assert answer_of_the_app(scene) == ["answered"]
