"""An earlier release stored a hold under whatever account id it was given."""

import pytest

from chatpurge.ledger import holds
from tests.operations.sample import chats, purge, stored_chats


@pytest.mark.parametrize("other_holds", [0, 20])
@pytest.mark.parametrize("pasted", ["acme ", "\u200bacme"])
def test_a_hold_on_an_account_id_with_a_pasted_space_covers_that_account(world, pasted, other_holds):
    chats(world, "a", "b")
    for number in range(other_holds):
        holds.place(world.stores, f"acme{number} ", ticket="T", actor="legal")
    hold = holds.place(world.stores, pasted, chat_id="a", ticket="T", actor="legal")
    purge(world, chat_ids=["a", "b"])
    world.run_for(hours=3)

    assert stored_chats(world) == {"a"}
    listed = world.api("GET", "/v1/holds", account_id="acme")["holds"]
    assert [(one["id"], one["warning"]) for one in listed] == [(hold.id, None)]
    assert world.api("POST", "/v1/holds/release", id=hold.id, dry_run=True)["frees"]["total"] == 1

    world.api("POST", "/v1/holds/release", id=hold.id)
    world.run_for(minutes=10)
    assert stored_chats(world) == set()
