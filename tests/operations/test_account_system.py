"""An event's ticket, files and accounts, and a user's "delete all my chats"."""

import json

import pytest

from chatpurge import Gone, InvalidInput
from chatpurge.operations import purging
from chatpurge.purge.triggers import offboarding
from tests.guarantees.test_user_data import CONNECTIONS, Memory
from tests.operations.sample import DENIED, as_json, chats, deliver, event, hold, stored_chats
from tests.operations.test_audit import announced
from tests.operations.test_offboarding import receive_batch
from tests.races.scene import naming

CHATS_OF_U1 = "old c1 c1.file c10"
FILES_OF_U1 = "old.file c10.file c1.export c10.export"


def user_event(world, **detail):
    message = event(world, "User Offboarded", user_id="u1", **detail)
    if "account_ids" in detail and "account_id" not in detail:
        del message["detail"]["account_id"]
    return message


def tickets(world, name):
    """The account and ticket of each event with this name."""
    details = [one["detail"] for one in announced(world)[0] if one["detail-type"] == name]
    assert len({one["audit_id"] for one in details}) == len(details)
    return sorted((one["account_id"], one.get("ticket", "")) for one in details)


def receipt_of(world, ticket, account="acme"):
    return as_json(world.cli("receipt", account, "--ticket", ticket, "--json"))


@pytest.mark.parametrize(("with_files", "files"), [(True, FILES_OF_U1), (False, ""), (None, "")])
def test_a_users_event_is_confirmed_under_its_ticket(world, sample, with_files, files):
    message = user_event(world, ticket="HR-1", with_files=with_files)
    for _ in range(2):
        deliver(world, message)
        world.settle()
    sample.assert_gone(f"{CHATS_OF_U1} {files}")
    assert tickets(world, "Request Confirmed") == [("acme", "HR-1")]
    receipt = receipt_of(world, "HR-1")
    assert (receipt["state"], receipt["ticket"]) == ("confirmed", "HR-1")


def test_an_event_of_the_same_second_that_asks_for_more_is_no_duplicate(world, sample):
    deliver(world, user_event(world))
    deliver(world, user_event(world, with_files=True))
    deliver(world, user_event(world, ticket="HR-2"))
    world.settle()
    sample.assert_gone(f"{CHATS_OF_U1} {FILES_OF_U1}")
    assert tickets(world, "Request Confirmed").count(("acme", "HR-2")) == 1


def test_one_event_purges_a_user_in_the_accounts_that_it_names(world):
    for account in ("acme", "beta", "held", "unnamed"):
        chats(world, f"{account}-1", account=account)
        chats(world, f"{account}-2", account=account, user="u2")
    hold(world, "held", user_id="u1")
    deliver(world, user_event(world, ticket="HR-1", account_ids=["acme", "beta", "held", "acme"]))
    world.run_for(hours=3)
    left = {row["id"] for row in world.rows().values() if "title" in row}
    assert left == {"acme-2", "beta-2", "held-1", "held-2", "unnamed-1", "unnamed-2"}
    assert tickets(world, "Request Confirmed") == [("acme", "HR-1"), ("beta", "HR-1")]


def test_an_account_that_fails_holds_up_no_other_and_is_tried_again(world):
    for account in ("acme", "beta"):
        chats(world, "a", account=account)
    body = json.dumps(user_event(world, account_ids=["acme", "beta"]))
    with world.hook("TransactWriteItems", lambda _: DENIED, times=1):
        assert receive_batch(world, [body]) == (["0"], {})
    assert [len(world.account(one).chats()) for one in ("acme", "beta")] == [1, 0]
    assert receive_batch(world, [body]) == ([], {})
    world.settle()
    assert not world.content()
    assert tickets(world, "Request Confirmed") == [("acme", ""), ("beta", "")]


def test_an_event_whose_time_is_up_leaves_the_listing_to_the_eraser(world, monkeypatch):
    monkeypatch.setattr("chatpurge.purge.triggers.inbound_events._HIDING_SECONDS", 0)
    names = ["acme", "beta", "gamma"]
    for account in names:
        chats(world, "a", account=account)
    with world.hook("Query", lambda _: None, when=naming("#users")) as searches:
        deliver(world, user_event(world, account_ids=names))
    assert searches.calls == 0
    world.settle()
    assert not world.content()
    assert tickets(world, "Request Confirmed") == [(one, "") for one in names]


def test_an_event_with_one_wrong_part_purges_in_no_account(world):
    chats(world, "a")
    wrong = [
        (user_event(world, ticket="Ann asked to leave"), "detail.ticket"),
        (event(world, ticket=""), "detail.ticket"),
        (user_event(world, with_files="no"), "detail.with_files"),
        (user_event(world, account_ids=[]), "detail.account_ids"),
        (user_event(world, account_ids="acme"), "detail.account_ids"),
        (user_event(world, account_ids=["acme", 7]), "detail.account_ids.1"),
        (user_event(world, account_ids=["acme", "beta "]), "has a space"),
        (user_event(world, account_ids=["acme", *map(str, range(100))]), "detail.account_ids"),
        (user_event(world, account_id="acme", account_ids=["beta"]), "account_id or detail.account_ids"),
        (user_event(world, account_id=None), "account_id or detail.account_ids"),
        (event(world, account_ids=["beta"]), "detail.account_ids"),
    ]
    problems = {json.dumps(message): problem for message, problem in wrong}
    again, dead = receive_batch(world, problems)
    assert (again, dead.keys()) == ([], problems.keys())
    assert [body for body, problem in dead.items() if problems[body] not in problem] == []
    world.run_for(days=4)
    assert stored_chats(world) == {"a"}


def test_an_accounts_ticket_outlasts_the_grace_period(world):
    chats(world, "a")
    deliver(world, event(world, ticket="BILL-1"))
    world.run_for(days=4)
    for step in ("Scheduled", "Hidden", "Erased", "Confirmed"):
        assert tickets(world, f"Account {step}") == [("acme", "BILL-1")]
    assert receipt_of(world, "BILL-1")["state"] == "confirmed"


def test_everyone_who_asked_for_an_offboarding_gets_one_confirmation(world):
    chats(world, "a")
    first, same_second = event(world, ticket="BILL-1"), event(world, ticket="CRM-1")
    world.advance(seconds=1)
    for message in (first, same_second, first, same_second, event(world, ticket="HR-1")):
        deliver(world, message)
    world.api("POST", "/v1/offboardings", account_id="acme", ticket="OPS-1")
    world.settle()
    for _ in range(2):
        deliver(world, event(world, ticket="LAST-1"))
    everyone = ["BILL-1", "CRM-1", "HR-1", "LAST-1", "OPS-1"]
    assert tickets(world, "Account Confirmed") == [("acme", one) for one in everyone]
    assert {receipt_of(world, one)["state"] for one in everyone} == {"confirmed"}
    assert "offboarding" in world.cli("search", "CRM-1").out.lower()


def test_the_sender_learns_of_a_cancellation_under_its_own_ticket(world):
    deliver(world, event(world, ticket="BILL-1"))
    world.advance(seconds=1)
    world.api("POST", "/v1/offboardings/cancel", account_id="acme", ticket="OPS-1")
    assert tickets(world, "Account Cancelled") == [("acme", "BILL-1")]
    assert world.api("GET", "/v1/audit", account_id="acme")["entries"][-1]["ticket"] == "OPS-1"


def test_a_ticket_past_the_limit_is_refused_and_not_dropped(world):
    for number in range(offboarding.MOST_TICKETS):
        deliver(world, event(world, ticket=f"T-{number}"))
    with pytest.raises(InvalidInput, match="20 other tickets"):
        deliver(world, event(world, ticket="one-more"))


def delete_user(world, account="acme", **options):
    world.role = "app"
    with world.gateway():
        return world.account(account).delete_user("u1", actor="u1", **options)


@pytest.mark.parametrize(("with_files", "files"), [(True, FILES_OF_U1), (False, "")])
def test_delete_user_hides_at_once_and_erases_that_users_chats_alone(world, sample, with_files, files):
    request_id = delete_user(world, with_files=with_files)
    for chat_id in ("old", "c1", "c10"):
        with pytest.raises(Gone):
            sample.account.chat(chat_id)
    world.settle()
    sample.assert_gone(f"{CHATS_OF_U1} {files}")
    receipt = world.receipt(request_id=request_id)
    assert (receipt["state"], receipt["reason"]) == ("confirmed", "deleted")


def test_delete_user_goes_on_until_all_is_hidden_and_spares_a_later_chat(world, monkeypatch):
    monkeypatch.setattr(purging, "_HIDING_SECONDS", 0)
    chats(world, *(f"c{number}" for number in range(250)))
    delete_user(world)
    assert world.account().chats() == []
    world.advance(seconds=1)
    chats(world, "later")
    world.settle()
    assert stored_chats(world) == {"later"}


def test_delete_user_erases_the_users_own_data_even_if_the_account_has_no_chat(make_world):
    world = make_world(connections=CONNECTIONS)
    memory = world.pipeline.connectors["memory"] = Memory()
    memory.records = {(account, user, world.now) for account in ("acme", "other") for user in ("u1", "u2")}
    world.advance(seconds=1)
    delete_user(world)
    world.settle()
    assert memory.users() == [("acme", "u2"), ("other", "u1"), ("other", "u2")]


@pytest.mark.parametrize("body", [{"chat_id": "a", "with_files": True}, {"chat_id": "a", "user_id": "u1"}])
def test_a_deletion_that_names_two_things_is_refused(world, body):
    chats(world, "a")
    world.api("POST", "/v1/deletions", expect=400, account_id="acme", **body)
    assert len(world.account().chats()) == 1
