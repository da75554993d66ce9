"""A provider's copy that several owners tracked goes with the last of them."""

import pytest

from chatpurge.core import keys
from chatpurge.ledger import claims_backfill
from tests.library.kit import place_hold, release_hold
from tests.operations.sample import purge


def outcomes(world, account="acme", **subject):
    return [(copy["outcome"], copy["error"]) for copy in world.receipt(account, **subject)["copies"]]


def claims(world):
    return [key for key in world.rows("ledger") if key[1] == "CLAIMS"]


def chat_with(world, copy, chat_id, kind="file", account="acme", user="u1"):
    chat = world.account(account).create_chat(user, chat_id=chat_id)
    world.account(account).track(connection="main", kind=kind, remote_id=copy, chat_id=chat_id)
    return chat


def forget_claims(world):
    """As the ledger was before providers' copies had claims."""
    for key in claims(world):
        world.stores.db.commit(world.stores.ledger.delete(keys.Key(*key)))
    for key, row in world.rows("ledger").items():
        if "claim_checked" in row:
            world.stores.db.commit(world.stores.ledger.update(keys.Key(*key), {"claim_checked": None}))


@pytest.mark.parametrize("kind", ["file", "vector_store", "conversation", "container", "response"])
@pytest.mark.parametrize("other_account", ["acme", "other"])
def test_it_stays_for_a_held_owner_and_goes_after_the_release(connect, provider, kind, other_account):
    world, copy = connect(), provider.add(kind)
    chat_with(world, copy, "c1", kind)
    chat_with(world, copy, "c2", kind, other_account, "u2")
    held = place_hold(world, other_account, chat_id="c2")
    world.advance(days=29)
    world.settle()
    assert provider.stored() == {copy}
    assert outcomes(world, chat_id="c1") == [("undeletable", "SharedKey")]
    assert world.receipt(chat_id="c1")["state"] == "confirmed"

    release_hold(world, held)
    world.settle()
    assert (provider.stored(), claims(world)) == (set(), [])
    assert outcomes(world, other_account, chat_id="c2") == [("deleted", None)]


def test_a_held_chats_container_outlasts_a_chat_that_reuses_it_months_later(connect, provider):
    world, copy = connect(), provider.add("container")
    chat_with(world, copy, "held", "container")
    place_hold(world, chat_id="held")
    world.advance(days=100)
    world.settle()
    world.lapse()
    chat_with(world, copy, "later", "container", user="u2").delete()
    world.settle()
    assert provider.stored() == {copy}


def test_it_stays_for_a_living_owner_and_through_that_ones_cooldown(connect, provider):
    world, copy = connect(), provider.add("file")
    first, second = chat_with(world, copy, "c1"), chat_with(world, copy, "c2")
    first.delete()
    world.run_for(minutes=10)
    second.delete()
    world.run_for(minutes=14)
    assert provider.stored() == {copy}
    world.run_for(minutes=2)
    assert provider.stored() == set()


def test_it_stays_for_a_folder(connect, provider):
    world, copy = connect(), provider.add("file")
    folder = world.account().create_folder("F", folder_id="f1")
    world.account().track(connection="main", kind="file", remote_id=copy, folder_id="f1")
    chat_with(world, copy, "c1").delete()
    world.settle()
    assert provider.stored() == {copy}
    folder.delete()
    world.settle()
    assert (provider.stored(), claims(world)) == (set(), [])


def test_owners_that_go_together_all_have_it_as_deleted(connect, provider):
    world, copy = connect(), provider.add("file")
    for chat_id in ("c1", "c2", "c3"):
        chat_with(world, copy, chat_id)
    purge(world, user_id="u1", request_id="r")
    world.settle()
    assert (provider.stored(), claims(world)) == (set(), [])
    assert outcomes(world, request_id="r") == [("deleted", None)] * 3


def test_pointers_that_were_stored_without_claims_get_them_before_anything_is_deleted(
    connect, provider, monkeypatch
):
    monkeypatch.setattr(claims_backfill, "ACCOUNTS_A_PAGE", 1)
    monkeypatch.setattr(claims_backfill, "POINTERS_A_PAGE", 1)
    monkeypatch.setattr("chatpurge.purge.erasing.due_copies._BACKFILL_SECONDS", 0)
    world, shared, own, others = connect(), *(provider.add("file") for _ in range(3))
    first = chat_with(world, shared, "c1")
    world.account().track(connection="main", kind="file", remote_id=own, chat_id="c1")
    chat_with(world, others, "c2", account="other")
    last = chat_with(world, shared, "c3", account="other")
    forget_claims(world)
    first.delete()
    world.settle()
    assert provider.stored() == {shared, others}
    last.delete()
    world.settle()
    assert provider.stored() == {others}


def test_pointers_of_a_backend_that_was_restarted_late_get_claims_too(connect, provider):
    world, early, shared = connect(), provider.add("file"), provider.add("file")
    chat_with(world, early, "c0").delete()
    forget_claims(world)
    world.settle()
    first = chat_with(world, shared, "c1")
    chat_with(world, shared, "c2")
    forget_claims(world)
    world.advance(days=1)
    first.delete()
    world.settle()
    assert provider.stored() == {shared}
