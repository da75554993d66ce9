"""The audit trail, its export, and the events that are made of it."""

import csv
import json

import jsonschema
import pytest

from chatpurge.ledger import audit
from chatpurge.purge.monitoring.outbound_events import announce
from tests.operations import documents
from tests.operations.sample import as_json, chats, deliver, event, hold, purge


def listed(world, *flags):
    return as_json(world.cli("audit", "acme", "--json", *flags))["entries"]


def test_audit_lists_one_accounts_records_in_order_across_pages(world, monkeypatch):
    monkeypatch.setattr(audit, "_PAGE", 2)
    [chat] = chats(world, "a")
    chats(world, "a", account="acme2")[0].delete()
    world.account().record_network_access("a", host="example.com", allowed=False)
    world.advance(hours=2)
    chat.delete(actor="u1")
    world.settle()
    steps = ["Chat Hidden", "Chat Erased", "Chat Confirmed"]
    assert [entry["action"] for entry in listed(world)] == ["Network Access", *steps]
    for since in ("1h", "2026-06-01T23:00+09:00"):
        assert [entry["action"] for entry in listed(world, "--since", since)] == steps
    assert "allowed=False host=example.com" in world.cli("audit", "acme").out
    assert world.cli("audit", "acme", "--since", "last week").code == 2


def test_the_csv_keeps_ids_as_text(world, tmp_path):
    ids = ["=1+1", " @x", "-2", 'a,"b"\nc', "会話"]
    for chat_id in ids:
        world.account().record_network_access(chat_id, host="example.com")
        world.advance(seconds=1)
    assert world.cli("audit", "acme", "--csv", tmp_path / "audit.csv").out == ""
    with (tmp_path / "audit.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["chat_id"] for row in rows] == ["'=1+1", "' @x", "'-2", 'a,"b"\nc', "会話"]
    assert {row["details"] for row in rows} == {"allowed=True host=example.com"}
    assert len(world.cli("audit", "acme").out.splitlines()) == 1 + len(ids)
    assert world.cli("audit", "acme", "--csv", tmp_path / "no" / "audit.csv").code == 1


def test_a_receipt_outlives_the_audit_window(world):
    chats(world, "a")
    purge(world, chat_ids=["a"], request_id="r")
    world.settle()
    issued = [world.receipt(request_id="r"), world.receipt(chat_id="a")]
    world.advance(days=399)
    world.lapse()
    assert (listed(world), world.rows("audit")) == ([], {})
    later = [world.receipt(request_id="r"), world.receipt(chat_id="a")]
    assert [one | {"issued_at": ""} for one in later] == [one | {"issued_at": ""} for one in issued]


def test_records_past_the_window_are_not_shown_while_dynamodb_still_has_them(world):
    world.account().record_network_access("a", host="example.com")
    world.advance(days=28)
    assert (listed(world), len(world.rows("audit"))) == ([], 1)


def announced(world, failing=lambda number: False):
    """The events sent for all audit rows, and the position that `announce` gives back."""
    rows, sent = dict(sorted((sk, row) for (_, sk), row in world.rows("audit").items())), []

    def put_events(call):
        answers = [
            {"ErrorCode": "Throttled"} if failing(len(sent) + n) else {} for n in range(len(call["Entries"]))
        ]
        sent.extend(call["Entries"])
        return {"Entries": answers}

    with world.hook("PutEvents", put_events):
        position = announce(world.stores, rows)
    events = [
        {"source": e["Source"], "detail-type": e["DetailType"], "detail": json.loads(e["Detail"])}
        for e in sent
    ]
    return events, position


@pytest.fixture(scope="module")
def schema():
    document = documents.events()
    jsonschema.Draft202012Validator.check_schema(document)
    return jsonschema.Draft202012Validator(document)


def test_every_step_of_a_purge_is_announced_as_the_schema_says_and_nothing_else_is(
    connected, provider, schema
):
    world, account = connected, connected.account()
    folder = account.create_folder("Secret", folder_id="f")
    chat = account.create_chat(user="Secret@example.com", title="Secret", chat_id="a", folder_id="f")
    chat.attach("Secret.csv", b"Secret").delete()
    account.record_network_access("a", host="example.com")
    hold(world, "other")
    deliver(world, event(world))
    world.api("POST", "/v1/offboardings/cancel", account_id="acme", ticket="T")
    deliver(world, event(world, "User Offboarded", user_id="Secret@example.com"))
    folder.delete()
    world.settle()
    provider.fail(403, method="DELETE", times=None)
    account.track(connection="openai", remote_id=provider.add("response"), chat_id="a")
    world.erase()
    world.cli("waive", "acme", "--ticket", "T", "--yes")
    world.cli("offboard", "acme", "--ticket", "T", "--yes", "--wait")
    world.cli("reopen", "acme", "--ticket", "T")

    events, position = announced(world)
    assert position is None
    for one in events:
        schema.validate(one)
    steps = {
        f"{kind} {step}" for kind in ("Chat", "File", "Folder", "Account") for step in ("Hidden", "Confirmed")
    }
    others = {"Chat Erased", "Chat Unconfirmed", "Request Received", "Copy Waived"}
    others |= {f"Account {step}" for step in ("Scheduled", "Cancelled", "Reopened")}
    names = {one["detail-type"] for one in events}
    assert names >= steps | others
    assert not names & {"Network Access", "Hold Placed", "Account Offboarded", "User Offboarded"}
    assert "Secret" not in json.dumps(events)
    [hidden] = [one["detail"] for one in events if one["detail-type"] == "Chat Hidden"]
    assert (hidden["account_id"], hidden["chat_id"], hidden["folder_id"]) == ("acme", "a", "f")


def test_announcing_stops_at_the_first_event_that_the_bus_refused(world):
    for chat in chats(world, *"abcdefghijkl"):
        chat.delete()
    events, position = announced(world, failing=lambda number: number == 3)
    assert (len(events), position) == (10, events[3]["detail"]["audit_id"])


def test_the_schema_tells_inbound_events_that_are_acted_on_from_those_that_are_not(world, schema):
    assert schema.is_valid(event(world))
    assert schema.is_valid(event(world, "User Offboarded", user_id="u1"))
    for wrong in (event(world, user_id="u1"), event(world, "User Offboarded"), event(world, account_id="")):
        assert not schema.is_valid(wrong)
