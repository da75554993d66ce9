"""Every release must open the store that version 1 wrote, read it, and finish its purges."""

import json
from datetime import datetime

import pytest

from chatpurge import Gone
from chatpurge.aws.dynamo import marshal
from chatpurge.core.keys import user_digest
from chatpurge.ledger import key_claims, user_entries
from functions import check_store, wiring
from tests.format import pins, scenario
from tests.guarantees.test_6_number_of_lanes import deploy
from tests.library.kit import go_to, ids, offboard, places, release_hold
from tests.promises import RELEASED, RELEASES

LOOSE = "会話/1"


@pytest.fixture(
    params=[*(RELEASED / release / "store.jsonl" for release in RELEASES), pins.SNAPSHOT],
    ids=[*RELEASES, "before the first release"],
)
def dump(request):
    return pins.read(request.param)


@pytest.fixture
def opened(request, dump):
    # A later release of the same version may have added fields.
    extra = getattr(request, "param", {})
    with scenario.empty_world() as (world, provider):
        [outside] = dump["outside"]
        go_to(world, datetime.fromisoformat(outside["now"]))
        for remote_id in outside["at_provider"]:
            provider.add("response", remote_id)
        for table in ("chats", "ledger", "audit"):
            for row in dump[table]:
                world.dynamodb.put_item(TableName=table, Item=marshal(row | extra))
        for entry in dump["bucket"]:
            if entry["body"] is None:
                world.s3.create_multipart_upload(Bucket="files", Key=entry["key"])
            else:
                world.s3.put_object(Bucket="files", Key=entry["key"], Body=entry["body"].encode())
        yield world, provider


def contents(files):
    return {file.name: file.read() for file in files}


def resume(world):
    world.api("PUT", "/v1/pause", paused=False, ticket="T-2")


@pytest.mark.parametrize("opened", [{}, {"added_later": 1}], indirect=True, ids=["as is", "unknown fields"])
def test_its_living_data_is_read_and_written(opened):
    world, _ = opened
    account = world.account()
    assert account.retention_days == 28
    assert set(ids(account.chats())) == {"inside", LOOSE}
    assert ids(account.chats(folder_id="f1")) == ["inside"]
    [chat] = account.chats(user="aiko@example.com")
    [folder] = account.folders()
    assert (chat.title, folder.name, folder.settings) == ("解約分析", "第3四半期", {"model": "gpt-6-luna"})
    assert contents(chat.files()) == {"a.csv": b"1,2", "tmp.py": b"new"}
    assert contents(folder.files()) == {"a.csv": b"1,2", "notes.txt": b"notes"}

    chat.append("user", "a repeat", message_id="m1")
    chat.append("user", "more")
    assert [message.content for message in chat.messages()] == ["hello", {"text": scenario.SPILLED}, "more"]
    assert world.receipt(chat_id="confirmed")["state"] == "confirmed"
    assert "example.com" in str(world.api("GET", "/v1/audit", account_id="acme"))


def test_its_tombstones_and_receipts_still_hold(opened, dump):
    world, _ = opened
    with pytest.raises(Gone):
        world.account().create_chat(user="u1", chat_id="confirmed")
    with pytest.raises(Gone):
        world.account("closed").create_chat(user="u1")
    assert world.account("reopened").create_chat(user="u1", chat_id="new").id == "new"
    facts = ("state", "waiting_on", "reason", "ticket", "hidden_at", "erased_at", "confirmed_at", "erased")
    for issued in dump["receipts"]:
        subject = {} if issued["kind"] == "account" else {f"{issued['kind']}_id": issued["id"]}
        again = world.receipt(issued["account_id"], **subject)
        assert [again[fact] for fact in facts] == [issued[fact] for fact in facts]
        assert [copy["outcome"] for copy in again["copies"]] == [copy["outcome"] for copy in issued["copies"]]


@pytest.mark.parametrize("lanes", [4, 9])
def test_its_open_purges_finish_and_erase_nothing_else(opened, dump, lanes):
    world, provider = opened
    deploy(world, lanes)
    stored = places(world)
    world.run_for(hours=1)
    assert places(world) == stored
    before = world.content()

    resume(world)
    world.run_for(days=4)

    loose = "~5Lya6KmxLzE"
    files = [row for row in dump["chats"] if row["pk"] == "F#acme#f1" and row["sk"].startswith("FILE#")]
    [doomed] = [row["id"] for row in files if row.get("user") == "leaver"]
    # It has no user, so the hold on another user keeps it.
    [anybodys] = [row["id"] for row in files if "hidden_at" in row and "user" not in row]

    def stays(place):
        text = "|".join(place)
        owned = ("#inside", "#held", f"#{loose}", "#f1", "/held/", f"/{loose}/", "/f1/")
        return any(name in text for name in owned) and not any(
            one in text for one in (doomed, "of-leaver", "OLD#")
        )

    assert world.content() == {place: value for place, value in before.items() if stays(place)}
    assert provider.stored() == {"resp_alive", "resp_folder", "resp_account"}
    records = [row for (pk, _), row in world.rows("ledger").items() if pk.startswith("PURGE#")]
    waiting = {row["id"]: row["waiting_on"] for row in records if row["state"] != "confirmed"}
    assert waiting == {"held": "hold", anybodys: "hold"}


def test_its_chats_expire_and_its_account_can_be_erased_whole(opened, dump):
    world, provider = opened
    resume(world)
    [hold] = [row for row in dump["ledger"] if row["pk"] == "HOLDS"]
    release_hold(world, hold["id"])
    world.advance(days=28)
    world.settle()
    assert {pk for pk, _ in world.rows()} == {"A#acme", "F#acme#f1"}
    assert provider.stored() == {"resp_folder"}
    offboard(world)
    world.settle()
    assert (world.content(), provider.stored()) == ({}, set())


def test_its_purges_are_found_by_user_and_by_ticket(opened, dump):
    world, _ = opened
    purges = [row for row in dump["ledger"] if row["pk"] == "PURGE#acme"]
    user = "u1"
    own = {
        row["id"] for row in purges if row.get("user") == user_digest("acme", user) and row["kind"] == "chat"
    }
    items = world.receipt(user_id=user)["items"]
    assert own
    assert {item["id"] for item in items if item["kind"] == "chat" and item["outcome"] != "living"} == own
    request = next(row for row in purges if row["kind"] == "request" and row.get("ticket"))
    answer = world.cli("receipt", "acme", "--ticket", request["ticket"])
    assert request["id"] in answer.out + answer.err


def test_the_schedule_migrates_it_and_no_answer_changes(opened, dump, monkeypatch):
    world, provider = opened
    monkeypatch.setattr(wiring, "stores", lambda: world.stores)
    monkeypatch.setattr(wiring, "settings", lambda: world.settings)
    monkeypatch.setattr(check_store.metrics, "publish", lambda *_: None)

    def under_way():
        status = world.api("GET", "/v1/status")
        return {name for name in ("migration", "claims_migration") if status[name]}

    def answers():
        users = ("u1", "leaver", "aiko@example.com")
        found = [world.receipt(user_id=user)["items"] for user in users]
        return found, world.content(), provider.stored()

    def owned():
        pointers = (row for row in dump["ledger"] if row["pk"] == "COPY#acme" and "remote_id" in row)
        names = ("connection", "provider", "kind", "remote_id")
        return {key_claims.has_owner(world.stores, **{name: row[name] for name in names}) for row in pointers}

    before = answers()
    assert (under_way(), owned()) == ({"migration", "claims_migration"}, {False})
    for hours, left in ((0, {"migration", "claims_migration"}), (1, {"claims_migration"})):
        world.advance(hours=hours)
        check_store.handler({}, None)
        assert (under_way(), owned(), answers()) == (left, {True}, before)
    assert user_entries.are_complete(world.stores, "acme")
    world.advance(days=7)
    check_store.handler({}, None)
    assert under_way() == set()


def test_its_receipts_are_signed(opened, dump):
    world, _ = opened
    for issued in dump["receipts"]:
        subject = {} if issued["kind"] == "account" else {f"{issued['kind']}_id": issued["id"]}
        part = world.api("GET", "/v1/signed-receipts", account_id=issued["account_id"], **subject)
        assert (json.loads(part["text"])["state"], len(part["signature"])) == (issued["state"], 86)
