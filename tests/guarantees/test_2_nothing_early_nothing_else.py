from datetime import timedelta

import pytest

from chatpurge.aws.dynamo import marshal
from chatpurge.core import keys
from tests.guarantees.ways import WAYS
from tests.library.kit import TICK, full_chat, furnish, go_to, noting, offboard, places, without


@pytest.mark.parametrize("way", WAYS)
def test_guarantee_2_no_byte_goes_before_the_cooldown_ends(connect, provider, store_copy, way):
    world = connect()
    own = furnish(world)
    copy = store_copy(own.account, chat_id="inside")
    stored = places(world)
    WAYS[way](world, own)
    world.sweep()
    ends = world.now + timedelta(minutes=15)
    world.erase()

    go_to(world, ends - TICK)
    world.erase()
    assert (places(world), provider.stored()) == (stored, {copy})

    go_to(world, ends)
    world.erase()
    assert places(world).isdisjoint(own.owned["chat in folder"])
    assert provider.stored() == set()


def test_guarantee_2_a_record_that_falls_due_early_still_waits_for_its_cooldown(world):
    full_chat(world.account()).delete()
    before = world.content()
    world.dynamodb.update_item(
        TableName="ledger",
        Key=marshal(keys.record("acme", "chat", "c1")._asdict()),
        UpdateExpression="SET due_at = :long_ago",
        ExpressionAttributeValues=marshal({":long_ago": 1}),
    )
    world.run_for(minutes=14)
    assert world.content() == before


def test_guarantee_2_a_late_sweep_still_gives_a_whole_cooldown(world):
    full_chat(world.account())
    stored = places(world)
    world.advance(days=100)
    world.sweep()
    world.run_for(minutes=14)
    assert places(world) == stored


def test_guarantee_2_c1_is_not_c10_nor_another_accounts_c1(world):
    account = world.account()
    with noting(world) as doomed:
        chat = full_chat(account, "c1")
    full_chat(account, "c10")
    full_chat(world.account("acme2"), "c1")
    account.create_folder("A folder with the chat's id", folder_id="c1").attach("a", b"1")
    world.s3.create_multipart_upload(Bucket="files", Key="accounts/acme/chats/c10/scratch/big")
    before = world.content()
    chat.delete()
    world.settle()
    assert world.content() == without(before, doomed)


def test_guarantee_2_a_shared_batch_aborts_no_neighbours_upload(make_world):
    world = make_world(lanes=1)
    chats = {name: world.account().create_chat(user="u1", chat_id=name) for name in ("c1", "c10", "c2")}
    for name in chats:
        world.s3.create_multipart_upload(Bucket="files", Key=f"accounts/acme/chats/{name}/scratch/big")
    chats["c1"].delete()
    chats["c2"].delete()
    world.settle()
    assert [key for key, _ in world.objects()] == ["accounts/acme/chats/c10/scratch/big"]


def test_guarantee_2_folder_f1_is_not_f10(world):
    account = world.account()
    account.create_folder("F", folder_id="f10").attach("a", b"1")
    full_chat(account, "f1", folder_id="f10")
    before = world.content()
    folder = account.create_folder("F", folder_id="f1")
    full_chat(account, "c1", folder_id="f1").attach("a", b"1")
    folder.delete()
    world.settle()
    assert world.content() == before


def test_guarantee_2_account_acme_is_not_acme2(world):
    furnish(world, "acme2")
    before = world.content()
    furnish(world, "acme")
    offboard(world, "acme")
    world.settle()
    assert world.content() == before
