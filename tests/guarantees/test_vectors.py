"""S3 Vectors, through the whole pipeline. The index is moto's."""

import time

import pytest

from chatpurge import InvalidInput
from chatpurge.connectors.breaker import Fault
from chatpurge.connectors.protocol import Subject
from tests.guarantees.test_7_changes_of_settings import redeploy

INDEX = {"vectorBucketName": "embeddings", "indexName": "chats"}
VECTORS = {"provider": "s3vectors", "bucket": "embeddings", "index": "chats"}
DECISION = {"account_id": "acme", "ticket": "T-1"}


@pytest.fixture
def world(make_world):
    wrong = {"wrong-index": VECTORS | {"index": "chat"}, "wrong-bucket": VECTORS | {"bucket": "embedding"}}
    world = make_world(connections={"vectors": VECTORS, **wrong}, lanes=1)
    world.vectors = world.admin.client("s3vectors")
    world.vectors.create_vector_bucket(vectorBucketName="embeddings")
    world.vectors.create_index(**INDEX, dataType="float32", dimension=1, distanceMetric="cosine")
    return world


def put(world, keys):
    for start in range(0, len(keys), 500):
        vectors = [{"key": key, "data": {"float32": [1.0]}} for key in keys[start : start + 500]]
        world.vectors.put_vectors(**INDEX, vectors=vectors)


def embed(world, chat_id, keys, account="acme", connection="vectors"):
    chat = world.account(account).open_chat(chat_id, user="u1")
    put(world, keys)
    world.account(account).track(connection=connection, kind="vector", remote_id=keys, chat_id=chat_id)
    return chat


def stored(world):
    return {one["key"] for one in world.vectors.list_vectors(**INDEX)["vectors"]}


def outcomes(world, chat_id, account="acme"):
    receipt = world.receipt(account, chat_id=chat_id)
    return receipt["state"], {one["remote_id"]: (one["outcome"], one["error"]) for one in receipt["copies"]}


def claims(world):
    return [row for (_, sk), row in world.rows("ledger").items() if sk == "CLAIMS"]


def test_keys_are_tracked_and_deleted_in_bulk_and_no_neighbours_go(world):
    keys, deletes, reads = [f"c1#{number}" for number in range(520)], [], []
    chat = embed(world, "c1", [])
    with world.hook("TransactWriteItems", lambda _: None) as transactions:
        embed(world, "c1", keys)
    assert transactions.calls == 19
    embed(world, "c10", ["c10#0"])
    embed(world, "c1", ["other/c1#0"], account="other")
    chat.delete()
    with world.hook("DeleteVectors", deletes.append), world.hook("GetVectors", reads.append):
        world.settle()
    assert stored(world) == {"c10#0", "other/c1#0"}
    assert [len(call["keys"]) for call in deletes] == [500, 20]
    assert all(len(call["keys"]) <= 100 and call.keys() == {*INDEX, "keys"} for call in reads)
    assert outcomes(world, "c1") == ("confirmed", dict.fromkeys(keys, ("deleted", None)))
    assert len(claims(world)) == 2


def test_the_second_pass_takes_a_key_that_was_written_again_unless_it_has_a_new_owner(world):
    embed(world, "c1", ["again", "reused"]).delete()
    world.first_pass()
    assert stored(world) == set()
    put(world, ["again"])
    embed(world, "c2", ["reused"])
    world.settle()
    assert stored(world) == {"reused"}
    assert outcomes(world, "c1") == ("confirmed", dict.fromkeys(["again", "reused"], ("deleted", None)))


@pytest.mark.parametrize(("account", "chat_id"), [("acme", "c2"), ("other", "c1")])
def test_a_shared_key_goes_with_its_last_owner_and_the_first_receipt_says_so(world, account, chat_id):
    first, last = embed(world, "c1", ["own", "both"]), embed(world, chat_id, ["both"], account)
    first.delete()
    world.settle()
    assert stored(world) == {"both"}
    assert outcomes(world, "c1")[1] == {"own": ("deleted", None), "both": ("undeletable", "SharedKey")}
    assert world.receipt(chat_id="c1")["last_copy_lapses_at"] is None
    assert "最後の所有者" in world.cli("receipt", "acme", "--chat", "c1", "--lang", "ja").out
    last.delete()
    world.settle()
    assert (stored(world), claims(world)) == (set(), [])


def test_two_owners_that_go_at_once_do_not_leave_the_key_to_each_other(world):
    for chat in [embed(world, "c1", ["both"]), embed(world, "c2", ["both"])]:
        chat.delete()
    world.settle()
    assert (stored(world), claims(world)) == (set(), [])


@pytest.mark.parametrize("connection", ["wrong-index", "wrong-bucket"])
def test_a_wrong_index_or_bucket_is_an_error_that_delays_no_other(world, connection):
    embed(world, "c1", ["lost"], connection=connection)
    embed(world, "c1", ["found"]).delete()
    world.settle()
    state, copies = outcomes(world, "c1")
    assert (state, copies["found"], copies["lost"][0]) == ("erased", ("deleted", None), "pending")
    assert copies["lost"][1].startswith("S3Vectors:NotFound")
    with pytest.raises(Fault):
        world.pipeline.connectors[connection].remaining([], time.monotonic() + 60, None)
    world.api("POST", "/v1/waivers", **DECISION)
    world.settle()
    assert (outcomes(world, "c1")[0], stored(world)) == ("confirmed", {"lost"})
    assert not any(name.startswith("by_") for row in claims(world) for name in row)


def test_an_offboarding_backs_off_from_a_lost_connection_also_for_a_key_with_two_owners(world):
    for chat_id in ("c1", "c2"):
        embed(world, chat_id, ["both"]).delete()
    redeploy(world, lanes=1)
    world.run_for(hours=3)
    world.api("POST", "/v1/offboardings", **DECISION)

    def stop_a_spin(_):
        if hook.calls > 2000:
            pytest.fail("it tries again and again")

    with world.hook("*", stop_a_spin) as hook:
        world.run_for(minutes=30)
    assert (world.receipt()["waiting_on"], stored(world)) == ("provider", {"both"})


def test_a_delete_that_did_nothing_is_not_believed(world):
    embed(world, "c1", ["k"]).delete()
    with world.hook("DeleteVectors", lambda _: {"ResponseMetadata": {}}):
        world.first_pass()
    assert outcomes(world, "c1") == ("erased", {"k": ("pending", "StillThere")})
    asked = [Subject("acme", "copy", key) for key in ("k", "k0")]
    assert world.pipeline.connectors["vectors"].remaining(asked, time.monotonic() + 60, None) == [1, 0]
    world.settle()
    assert (outcomes(world, "c1"), stored(world)) == (("confirmed", {"k": ("deleted", None)}), set())


def test_keys_of_the_account_alone_expire_by_its_period(world):
    put(world, ["a", "b"])
    world.account().track(connection="vectors", kind="vector", remote_id=("a", "b"))
    world.settle()
    assert stored(world) == {"a", "b"}
    world.advance(days=28)
    world.settle()
    assert (stored(world), claims(world)) == (set(), [])


@pytest.mark.parametrize("keys", [None, ["good", ""], ["good", 7], ["k" * 1025], ["k"] * 10_001, {"k": 1}])
def test_bad_keys_are_refused_before_any_is_tracked(world, keys):
    with pytest.raises(InvalidInput, match="remote_id"):
        world.account().track(connection="vectors", kind="vector", remote_id=keys, chat_id="c1")
    assert world.rows("ledger") == {}


def test_keys_that_there_was_no_time_for_have_not_failed(world, monkeypatch):
    monkeypatch.setattr("chatpurge.connectors.s3vectors.KEYS_A_DELETE", 1)
    put(world, ["k1", "k2"])
    left = iter([10] * 3)

    def seconds_left(_):
        if (seconds := next(left, None)) is None:
            raise Fault("OutOfTime", 1.0)
        return seconds

    monkeypatch.setattr("chatpurge.connectors.access.seconds_left", seconds_left)
    asked = [Subject("acme", "copy", key) for key in ("k1", "k2")]
    first, second = world.pipeline.connectors["vectors"].erase(asked, time.monotonic() + 600, None)
    assert (first.outcome, second, stored(world)) == ("deleted", None, {"k2"})
