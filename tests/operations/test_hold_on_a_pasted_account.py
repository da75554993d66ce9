"""An earlier release stored a hold under whatever account id it was given."""

import zipfile

import pytest

from chatpurge.ledger import holds
from tests.operations.sample import chats, purge, stored_chats
from tests.web.client import Pages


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


def test_such_a_hold_is_exported_and_the_consoles_filter_lists_it(make_world, tmp_path):
    world = make_world(web=True)
    for chat in chats(world, "a", "b"):
        chat.append("user", f"said in {chat.id}")
        chat.delete()
    hold = holds.place(world.stores, "acme ", chat_id="a", ticket="T", actor="legal")
    assert hold.id in Pages(world).sign_in("legal").get("holds", account="acme").text

    result = world.cli("export", "acme", "--hold", hold.id, "--ticket", "T", "--to", tmp_path / "a.zip")
    assert result.code == 0, result.err
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        text = b"".join(map(archive.read, archive.namelist()))
    assert (b"said in a" in text, b"said in b" in text) == (True, False)


def test_a_hold_on_an_account_that_really_has_the_space_exports_nothing_of_the_other(world):
    chats(world, "a")
    chats(world, "a", account="acme ")
    hold = holds.place(world.stores, "acme ", ticket="T", actor="legal")
    world.api("POST", "/v1/exports", 404, account_id="acme", hold_id=hold.id, ticket="T")
