"""Any number of owners can track one copy, and it still goes with the last of them."""

import pytest

from chatpurge.ledger import key_claims
from tests.guarantees.test_5_shared_copies import chat_with, outcomes
from tests.library.kit import place_hold, release_hold

OWNERS = 45


def claim_rows(world):
    return {key: row for key, row in world.rows("ledger").items() if key[0].startswith("COPY##")}


def has_owner(world, copy):
    named = {"connection": "main", "provider": "openai", "kind": "file", "remote_id": copy}
    return key_claims.has_owner(world.stores, **named)


def test_no_row_grows_with_the_number_of_owners(connect, provider):
    world, copy = connect(), provider.add("file")

    def largest_row_after(numbers):
        for number in numbers:
            chat_with(world, copy, f"c{number:03}")
        return max(len(repr(row)) for row in claim_rows(world).values())

    assert largest_row_after(range(OWNERS)) == largest_row_after(range(OWNERS, 2 * OWNERS))


@pytest.mark.parametrize("last", [0, OWNERS - 1])
def test_it_stays_for_one_held_owner_among_many(connect, provider, last):
    world, copy = connect(), provider.add("file")
    chats = [chat_with(world, copy, f"c{number}") for number in range(OWNERS)]
    held = place_hold(world, chat_id=f"c{last}")
    for chat in chats:
        chat.delete()
    world.settle()
    assert provider.stored() == {copy}
    assert has_owner(world, copy)
    assert outcomes(world, chat_id="c30") == [("undeletable", "SharedKey")]

    release_hold(world, held)
    world.settle()
    assert (provider.stored(), claim_rows(world)) == (set(), {})
    assert outcomes(world, chat_id=f"c{last}") == [("deleted", None)]


def test_an_owner_that_tracks_again_after_the_first_owners_have_gone_leaves_no_claim(connect, provider):
    world, copy = connect(), provider.add("file")
    *first, last = [chat_with(world, copy, f"c{n}") for n in range(key_claims.MOST_IN_MAIN_ROW + 1)]
    for chat in first:
        chat.delete()
    world.settle()
    world.account().track(connection="main", kind="file", remote_id=copy, chat_id=last.id)
    assert provider.stored() == {copy}

    last.delete()
    world.settle()
    assert (provider.stored(), claim_rows(world)) == (set(), {})


def test_a_long_list_of_crowded_copies_is_accepted(connect, provider, monkeypatch):
    monkeypatch.setattr(key_claims, "MOST_IN_MAIN_ROW", 1)
    world, files = connect(), [provider.add("file") for _ in range(60)]
    first, second = chat_with(world, files, "c1"), chat_with(world, files, "c2")
    first.delete()
    world.settle()
    assert provider.stored() == set(files)

    second.delete()
    world.settle()
    assert (provider.stored(), claim_rows(world)) == (set(), {})
