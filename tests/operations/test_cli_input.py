"""What an operator gives `purge`, and what it answers when that names nothing."""

import pytest
from openpyxl import Workbook

from chatpurge.operations import client
from tests.operations.sample import as_json, chats, stored_chats

PURGE = ("purge", "acme", "--ticket", "T", "--yes")


@pytest.mark.parametrize(
    "selector", ["--user U42", "--user U42 --user u24", "--created-before 2020/12/01", "--chat A"]
)
def test_a_purge_that_matched_nothing_fails(world, selector):
    chats(world, "a", user="u42")
    result = world.cli(*PURGE, *selector.split(), "--wait")
    assert (result.code, "matched nothing" in result.err) == (1, True), result.err
    assert stored_chats(world) == {"a"}


def test_a_user_whose_chats_were_all_erased_earlier_is_no_mistyped_id(world):
    world.account().create_chat(user="u42").delete()
    world.run_for(hours=2)
    result = world.cli(*PURGE, "--user", "u42", "--wait")
    assert (result.code, result.out.splitlines()[1]) == (0, "Deletion receipt: Already gone"), result.out
    assert world.cli(*PURGE, "--user", "U42", "--wait").code == 1


def test_offboarding_an_empty_account_succeeds(world):
    world.api("PUT", "/v1/retention", account_id="acme", retention_days=14)
    assert world.cli("offboard", "acme", "--ticket", "T", "--yes", "--wait").code == 0


def test_several_users_are_one_request_and_the_unknown_are_named(world):
    for name in "abc":
        chats(world, name, user=f"user-{name}")
    result = world.cli(*PURGE, "--user", "user-a", "--user", "User-C", "--user", "user-b", "--wait", "--json")
    assert as_json(result)["members"]["outcomes"] == {"purged": 2}
    assert "nothing is stored: 1 (User-C)" in result.err
    assert stored_chats(world) == {"c"}


def test_a_workbook_of_300_users_is_one_request(world, tmp_path, monkeypatch):
    monkeypatch.setattr(client, "IDS_PER_PART", 200)
    monkeypatch.setattr(client, "MAX_PREVIEWED_IDS", 200)
    leavers = [f"leaver{number}@example.com" for number in range(300)]
    for number in (0, 299):
        chats(world, f"c{number}", user=leavers[number])
    chats(world, leavers[1])
    book = Workbook()
    for row in [("Chat ID", "User ID"), *((leavers[1], one) for one in leavers)]:
        book.active.append(row)
    book.save(tmp_path / "leavers.xlsx")

    accepted = as_json(world.cli(*PURGE, "--from-file", tmp_path / "leavers.xlsx", "--users", "--json"))
    assert (accepted["preview"]["chats"], accepted["preview"]["absent_users"]) == (2, leavers[1:299])
    world.settle()
    assert stored_chats(world) == {leavers[1]}
    assert world.receipt(request_id=accepted["request_id"])["members"]["outcomes"] == {"purged": 2}


def test_users_goes_only_with_a_file(world):
    chats(world, "a")
    result = world.cli(*PURGE, "--chat", "a", "--users")
    assert (result.code, "--from-file" in result.err) == (2, True)
