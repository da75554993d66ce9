"""Rule 6: however `track` and the eraser interleave, no pointer is left under a confirmed record."""

from contextlib import suppress

import pytest

from chatpurge.aws.dynamo import marshal
from chatpurge.core import keys
from tests.races.scene import full_chat, meanwhile, naming, record, to_first_pass, to_second_pass, track
from tests.world import Crash


def pointers(world):
    rows = world.rows("ledger").values()
    return {row["remote_id"] for row in rows if row["pk"] == keys.pointers_partition("acme")}


def assert_all_settles(world):
    world.settle()
    assert (world.provider.copies, pointers(world), world.content()) == (set(), set(), {})
    assert record(world, "chat", "c1")["state"] == "confirmed"


@pytest.mark.parametrize("earlier_copy", [False, True])
@pytest.mark.parametrize(("reach", "mark"), [(to_first_pass, "Erased"), (to_second_pass, "Confirmed")])
def test_rule_6_a_copy_tracked_just_before_the_mark_voids_it(world, account, reach, mark, earlier_copy):
    chat = full_chat(world)
    if earlier_copy:
        track(world, "early", chat_id="c1")
    chat.delete()
    reach(world)
    late = lambda: track(world, "late", chat_id="c1")  # noqa: E731
    with meanwhile(world, "TransactWriteItems", late, when=naming(f"Chat {mark}")):
        world.erase()
    assert_all_settles(world)


def test_rule_6_a_late_copy_reopens_a_confirmed_record_and_clears_its_ttl(world, account):
    full_chat(world).delete()
    world.settle()
    assert keys.TTL in record(world, "chat", "c1")
    track(world, "late", chat_id="c1")
    reopened = record(world, "chat", "c1")
    assert (reopened["state"], keys.TTL in reopened) == ("erased", False)
    assert_all_settles(world)


def test_rule_6_a_late_copy_recreates_a_record_that_has_lapsed(world, account):
    full_chat(world).delete()
    world.settle()
    world.dynamodb.delete_item(TableName="ledger", Key=marshal(keys.record("acme", "chat", "c1")._asdict()))
    track(world, "late", chat_id="c1")
    assert_all_settles(world)


@pytest.mark.parametrize("found", ["alive", "hidden"])
def test_rule_6_a_track_that_stalls_through_the_whole_purge_is_still_erased(world, account, found):
    chat = full_chat(world)
    if found == "hidden":
        chat.delete()
    with meanwhile(world, "TransactWriteItems", chat.delete, world.settle):
        track(world, "late", chat_id="c1")
    assert_all_settles(world)


def test_rule_6_a_crash_cannot_part_the_pointer_from_the_reopening(world, account):
    full_chat(world).delete()
    world.settle()

    def crash(_):
        raise Crash

    with world.hook("*", crash, when=naming("'late'"), after=True, times=1) as hook, suppress(Crash):
        track(world, "late", chat_id="c1")
    assert (hook.calls, pointers(world), record(world, "chat", "c1")["state"]) == (1, {"late"}, "erased")
    assert_all_settles(world)


def test_rule_6_the_pointer_of_a_copy_that_was_not_deleted_stays(world, account):
    chat = full_chat(world)
    for remote_id in ("deleted", "stuck"):
        track(world, remote_id, chat_id="c1")
    world.provider.failing = {"stuck"}
    chat.delete()
    world.first_pass()
    assert world.provider.copies == pointers(world) == {"stuck"}
    world.provider.failing = set()
    assert_all_settles(world)


@pytest.mark.parametrize("remote_id", ["first", "second"])
def test_rule_6_a_pointer_written_during_the_provider_s_delete_stays(world, account, remote_id):
    """The same id can be stored again, as when a conversation gets another item."""
    chat = full_chat(world)
    track(world, "first", chat_id="c1")
    chat.delete()

    def store_again():
        world.provider.after_delete = lambda: None
        track(world, remote_id, chat_id="c1")

    world.provider.after_delete = store_again
    assert_all_settles(world)
