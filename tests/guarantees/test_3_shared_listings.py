"""The chats of a batch share one listing of the bucket, which must never pass an object over."""

import pytest

from chatpurge.core import keys
from chatpurge.core.clock import Deadline
from chatpurge.purge.erasing.batch import erase_batch
from tests.library.kit import DENIED, record

# Some start others, and `-` sorts before the slash that ends a prefix.
DOOMED = ["c1", "c1-", "c10", "c2", "c3", "c4", "c9", "会話"]
LIVING = ["c", "c1-x", "c100", "c35", "z"]


def put(world, chat_id):
    place = {"Bucket": "files", "Key": keys.scratch_prefix("acme", chat_id) + "out"}
    return place, world.s3.put_object(**place, Body=b"1")["VersionId"]


def one_pass(world, seconds):
    world.advance(seconds=seconds)
    erase_batch(world.pipeline, [keys.record("acme", "chat", one) for one in DOOMED], Deadline(60))
    return {one: record(world, one)["state"] for one in DOOMED}


def is_shared(params):
    return "Delimiter" in params


@pytest.fixture
def staying(world):
    for chat_id in LIVING:
        world.account().create_chat("u1", chat_id=chat_id).attach("a.csv", b"a")
    content = world.content()
    for chat_id in DOOMED:
        chat = world.account().create_chat("u1", chat_id=chat_id)
        chat.scratch_access()
        chat.delete()
    return content


@pytest.mark.parametrize("page", [1, 2, 3, 5, 8, 1000])
def test_guarantee_3_versions_and_lone_markers_go_wherever_the_shared_page_ends(world, staying, page):
    for chat_id in ("c1", "c2", "c9", "会話"):
        put(world, chat_id)
    for chat_id, keeps_its_version in (("c10", True), ("c4", False)):
        place, version = put(world, chat_id)
        world.s3.delete_object(**place)
        if not keeps_its_version:
            world.s3.delete_object(**place, VersionId=version)

    def short_page(params):
        return world.s3.list_object_versions(**params | {"MaxKeys": page})

    with world.hook("ListObjectVersions", short_page, when=is_shared) as shared:
        assert set(one_pass(world, world.config.cooldown_seconds).values()) == {"erased"}
    assert (shared.calls, world.content()) == (2, staying)


@pytest.mark.parametrize("answer", [DENIED, {"IsTruncated": True}])
def test_guarantee_3_a_shared_listing_that_fails_or_shows_nothing_leaves_each_its_own(world, staying, answer):
    put(world, "c3")
    with world.hook("ListObjectVersions", lambda _: dict(answer), when=is_shared):
        assert set(one_pass(world, world.config.cooldown_seconds).values()) == {"erased"}
    assert world.content() == staying


def test_guarantee_7_the_shared_read_back_sees_versions_that_s3_only_said_it_deleted(world, staying):
    for chat_id in DOOMED[:5]:
        put(world, chat_id)
    with world.hook("DeleteObjects", lambda _: {}):
        states = one_pass(world, world.config.cooldown_seconds)
    assert states == dict.fromkeys(DOOMED[:5], "hidden") | dict.fromkeys(DOOMED[5:], "erased")


def test_guarantee_4_a_late_object_is_found_and_only_its_chat_is_listed_alone(world, staying):
    one_pass(world, world.config.cooldown_seconds)
    put(world, "c10")
    listed = []
    with world.hook("ListObjectVersions", lambda params: listed.append(params["Prefix"])):
        states = one_pass(world, world.config.second_pass_seconds)
    assert states == dict.fromkeys(DOOMED, "confirmed") | {"c10": "hidden"}
    assert listed == ["accounts/acme/chats/", "accounts/acme/chats/c10/"]
    # That pass only withdrew the claim that c10 was erased. The next one is due at once.
    assert one_pass(world, 0)["c10"] == "erased"
    assert world.content() == staying


def test_a_shared_listing_tells_about_its_first_prefix_among_many_living_chats(world):
    for number in range(120):
        put(world, f"c{number:03d}")
    first, last = keys.chat_prefix("acme", "c110x"), keys.chat_prefix("acme", "z")
    assert world.stores.bucket.found_empty([last, first]) == {first, last}
    early = keys.chat_prefix("acme", "c001x")
    assert world.stores.bucket.found_empty([last, early]) == {early}


@pytest.mark.parametrize("prefixes", [["a/b/", "a/b/c/"], ["a/b/", "c/b/"], ["a/b", "a/c"], ["a/", "b/"], []])
def test_only_siblings_can_share_a_listing(world, prefixes):
    with pytest.raises(ValueError, match="not siblings"):
        world.stores.bucket.found_empty(prefixes)
