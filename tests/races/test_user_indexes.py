"""A large account's user is purged by index, and the receipt never rests on an index that is behind."""

from contextlib import contextmanager, nullcontext

import pytest

from chatpurge.aws.dynamo import marshal
from chatpurge.core import keys
from chatpurge.ledger import owners
from chatpurge.purge.progress import earlier_chats
from chatpurge.sources.builtin import search, user_indexes
from tests.races.scene import DECISION, naming, track

BYSTANDERS = {f"other{number}" for number in range(6)}


@pytest.fixture(autouse=True)
def large(world, account, monkeypatch):
    monkeypatch.setattr(search, "FEW_CHATS", 3)
    for chat_id in BYSTANDERS:
        account.create_chat(user="u10", chat_id=chat_id)


def create(account, *ids):
    return [account.create_chat(user="u1", chat_id=chat_id) for chat_id in ids]


def stored(world):
    return {row["id"] for (_, sk), row in world.rows().items() if sk.startswith("CHAT#")}


def purge(world):
    return world.api("POST", "/v1/purges", **DECISION, user_id="u1", request_id="r1")


def items(world):
    receipt = world.receipt(request_id="r1")
    return receipt["state"], {item["id"] for item in receipt["items"]}


@contextmanager
def index_stands_still(world, table):
    """That table's index of users goes on answering as it would have at the start."""
    if world.on_moto:
        pytest.skip("moto's indexes cannot lag")
    memory = world.memory.dynamodb
    frozen = {table: memory.tables[table].copy()}

    def stale(params):
        memory.behind = frozen
        answer = memory.query(**params)
        memory.catch_up()
        return answer

    with world.hook(
        "Query", stale, when=lambda p: (p["TableName"], p.get("IndexName")) == (table, "by_user")
    ):
        yield


@contextmanager
def readings_of_the_account(world):
    """Beyond the first few rows, which tell whether it is large."""

    def is_one(params):
        return "'CHAT#'" in repr(params.get("ExpressionAttributeValues")) and params["Limit"] > 3

    with world.hook("Query", lambda _: None, when=is_one) as hook:
        yield hook


@pytest.mark.parametrize("page", [1, 200])
def test_the_account_is_not_read_and_hidden_chats_are_members_too(world, account, monkeypatch, page):
    monkeypatch.setattr(user_indexes, "PAGE", page)
    create(account, "erased")[0].delete()
    world.settle()
    create(account, "c1", "c2", "hidden")[2].delete()
    world.account("acme1").create_chat(user="u1", chat_id="elsewhere")
    with readings_of_the_account(world) as readings:
        assert world.api("POST", "/v1/previews", account_id="acme", user_id="u1")["chats"] == 3
        assert not purge(world)["all_hidden"]
        world.advance(seconds=1)
        create(account, "later")
        world.run_for(hours=3)
    assert readings.calls == 0
    assert items(world) == ("confirmed", {"c1", "c2", "hidden"})
    assert stored(world) == BYSTANDERS | {"elsewhere", "later"}


def test_a_chat_that_reaches_the_index_late_is_found_by_the_second_look(world, account):
    create(account, "c1")
    with index_stands_still(world, "chats"):
        create(account, "new")
        purge(world)
    world.run_for(hours=3)
    assert items(world) == ("confirmed", {"c1", "new"})
    assert stored(world) == BYSTANDERS


@pytest.mark.parametrize("known", [(), ("c1",)])
def test_an_index_of_chats_that_stays_behind_is_not_believed(world, account, known):
    create(account, *known)
    with index_stands_still(world, "chats"):
        create(account, "new")
        purge(world)
        world.run_for(hours=3)
    assert items(world) == ("confirmed", {*known, "new"})
    assert stored(world) == BYSTANDERS


def test_an_index_of_records_that_stays_behind_does_not_lose_a_held_chat(world, account):
    _, held = create(account, "c1", "held")
    world.api("POST", "/v1/holds", **DECISION, chat_id="held")
    with index_stands_still(world, "ledger"):
        held.delete()
        purge(world)
        world.run_for(hours=3)
    assert items(world) == ("hidden", {"c1", "held"})
    assert stored(world) == BYSTANDERS | {"held"}


def test_the_account_is_read_while_an_upgrade_fills_the_index(world, account):
    create(account, "c1", "z")[1].delete()

    def is_the_new_index(params):
        return (params["TableName"], params.get("IndexName")) == ("ledger", "by_user")

    with world.hook("Query", lambda _: {"Error": {"Code": "ValidationException"}}, when=is_the_new_index):
        assert purge(world)["all_hidden"]
        world.run_for(hours=3)
    assert items(world) == ("confirmed", {"c1", "z"})


def test_after_a_restore_a_users_lost_chats_are_still_found(world, account, monkeypatch):
    monkeypatch.setattr(owners, "PAGE", 2)
    create(account, "c1", "zlost")
    for chat_id in (*BYSTANDERS, "zlost"):
        track(world, f"resp-{chat_id}", chat_id=chat_id)
    noted = {"version": 1, "table": "the-table-before"} | keys.CHATS_TABLE._asdict()
    world.dynamodb.put_item(TableName="ledger", Item=marshal(noted))
    world.dynamodb.delete_item(TableName="chats", Key=marshal(keys.chat("acme", "zlost")._asdict()))
    world.sweep()
    assert world.rows("ledger")[keys.CHATS_TABLE]["restored"]
    purge(world)
    world.run_for(hours=3)
    assert world.provider.copies == {f"resp-{chat_id}" for chat_id in BYSTANDERS}


@contextmanager
def one_entry_is_late(world, table, chat_id):
    """Its partition's updates of the index of users are behind, and every other partition's are not."""
    if world.on_moto:
        pytest.skip("moto's indexes cannot lag")

    def without_it(params):
        answer = world.memory.dynamodb.query(**params)
        kept = [item for item in answer["Items"] if chat_id not in item["sk"]["S"].split("#")]
        return answer | {"Items": kept, "Count": len(kept)}

    with world.hook(
        "Query", without_it, when=lambda p: (p["TableName"], p.get("IndexName")) == (table, "by_user")
    ):
        yield


def test_a_chat_that_is_between_the_indexes_at_the_second_look_is_a_member(world, account):
    _, moving = create(account, "c1", "moving")
    world.api("POST", "/v1/holds", **DECISION, chat_id="moving")
    with one_entry_is_late(world, "chats", "moving"):
        purge(world)
    world.advance(minutes=2)
    moving.delete()
    with one_entry_is_late(world, "ledger", "moving"):
        world.run_for(seconds=1)
    world.run_for(hours=3)
    assert items(world) == ("hidden", {"c1", "moving"})
    assert stored(world) == BYSTANDERS | {"moving"}


@pytest.mark.parametrize("known", [(), ("c1",)])
@pytest.mark.parametrize(("minutes", "meanwhile"), [(10, "hidden"), (70, "erased")])
def test_a_partition_that_is_far_behind_the_witness_is_waited_for(world, account, known, minutes, meanwhile):
    create(account, *known, "late")
    with one_entry_is_late(world, "chats", "late"):
        purge(world)
        world.advance(seconds=1)
        account.create_chat(user="u10", chat_id="newest")
        world.run_for(minutes=minutes)
        assert items(world) == (meanwhile, set(known))
    world.run_for(hours=3)
    assert items(world) == ("confirmed", {*known, "late"})
    assert stored(world) == BYSTANDERS | {"newest"}
    assert "'u1'" not in repr(world.rows("ledger"))


def test_a_chat_that_a_later_look_linked_and_could_not_hide_is_hidden_by_the_retry(world, account):
    create(account, "c1", "late")
    with one_entry_is_late(world, "chats", "late"):
        purge(world)
        world.run_for(minutes=10)
    denied = {"Error": {"Code": "AccessDeniedException"}}
    with world.hook("TransactWriteItems", lambda _: denied, when=naming("CHAT#late")):
        world.run_for(hours=2)
        assert world.receipt(request_id="r1")["waiting_on"] == "error"
        assert items(world)[0] == "hidden"
    world.run_for(hours=3)
    assert items(world) == ("confirmed", {"c1", "late"})
    assert stored(world) == BYSTANDERS


@pytest.mark.parametrize("behind", [None, "chats", "ledger"])
def test_anothers_new_chat_is_the_witness_for_a_user_with_no_visible_chat(world, account, behind):
    create(account, "hidden")[0].delete()
    with (
        readings_of_the_account(world) as readings,
        index_stands_still(world, behind) if behind else nullcontext(),
    ):
        purge(world)
        world.advance(seconds=1)
        account.create_chat(user="u10", chat_id="newest")
        world.run_for(hours=3)
    assert bool(readings.calls) == bool(behind)
    assert items(world) == ("confirmed", {"hidden"})
    assert stored(world) == BYSTANDERS | {"newest"}


def test_a_user_with_too_many_records_for_one_look_has_the_account_read(world, account, monkeypatch):
    monkeypatch.setattr(earlier_chats, "MOST", 1)
    create(account, "c1", "c2")
    with readings_of_the_account(world) as readings:
        purge(world)
        world.run_for(hours=3)
    assert (readings.calls, items(world)) == (1, ("confirmed", {"c1", "c2"}))
