import json
from datetime import timedelta

import pytest

import chatpurge
from chatpurge.ledger import members
from chatpurge.operations import client
from chatpurge.operations import purging as routes
from chatpurge.sources.builtin import search
from tests.operations.sample import DENIED, actions, as_json, chats, hold, outcomes, purge, stored_chats
from tests.world import OPERATOR

PURGE = ("purge", "acme", "--ticket", "SUP-1")
IN_F1 = "f1 old old.file c10 c10.file c2 c2.file"


@pytest.mark.parametrize(
    ("selector", "gone", "previewed", "staying"),
    [
        ("--chat c1", "c1 c1.file", (1, 0, 0), 1),
        ("--chat c1 --with-files", "c1 c1.file c1.export", (1, 0, 1), 0),
        ("--chat c10 --chat c2", "c10 c2", (2, 0, 0), 3),
        ("--folder f1", IN_F1, (3, 1, 3), 1),
        ("--folder f1 --with-files", f"{IN_F1} c10.export", (3, 1, 4), 0),
        ("--user u1", "old c1 c1.file c10", (3, 0, 0), 4),
        ("--user u1 --with-files", "old old.file c1 c1.file c1.export c10 c10.file c10.export", (3, 0, 4), 0),
        ("--created-before 2026-05-30T12:00Z", "old c1 c1.file", (2, 0, 0), 2),
        ("--created-before 2026-05-30 --with-files", "old old.file c1 c1.file c1.export", (2, 0, 2), 0),
    ],
)
def test_a_purge_takes_what_its_preview_said_and_nothing_else(
    world, sample, selector, gone, previewed, staying
):
    answer = as_json(world.cli(*PURGE, *selector.split(), "--yes", "--json"))
    preview = answer["preview"]
    assert (preview["chats"], preview["folders"], preview["files"]) == previewed
    assert preview["files_staying"] == staying
    assert answer["all_hidden"]
    world.settle()
    sample.assert_gone(gone)
    receipt = world.receipt(request_id=answer["request_id"])
    assert (receipt["state"], receipt["stayed"]["folder_files"]) == ("confirmed", staying)
    gone_keys = [key for name in gone.split() for key in sample.parts[name]]
    versions = sum(key[0].startswith("accounts/") for key in gone_keys)
    assert (receipt["erased"]["rows"], receipt["erased"]["object_versions"]) == (
        len(gone_keys) - versions,
        versions,
    )


def test_a_file_goes_alone_whoever_owns_it(world, sample):
    for name in ("c1.file", "c10.export"):
        assert world.cli(*PURGE, "--file", sample.files[name], "--yes").code == 0
    world.settle()
    sample.assert_gone("c1.file c10.export")
    assert (
        as_json(world.cli("receipt", "acme", "--file", sample.files["c1.file"], "--json"))["state"]
        == "confirmed"
    )


@pytest.mark.parametrize(
    "selection", [{"chat_ids": ["old"]}, {"created_before": "2026-05-20T00:00:00Z"}], ids=["id", "date"]
)
def test_with_files_reaches_the_files_of_a_chat_that_expired_long_ago(world, sample, selection):
    world.advance(days=9)
    world.settle()
    sample.assert_gone("old")
    purge(world, **selection, with_files=True)
    world.settle()
    sample.assert_gone("old old.file")


def test_a_users_receipt_warns_of_the_files_of_earlier_chats(world):
    chats(world, "a", "b")
    by_user, by_id = purge(world, user_id="u1"), purge(world, chat_ids=["b"])
    assert "work folders" in world.receipt(request_id=by_user["request_id"])["notes"][1]
    assert len(world.receipt(request_id=by_id["request_id"])["notes"]) == 1


def test_purging_a_user_spares_what_they_create_afterwards_even_when_it_is_repeated(world):
    chats(world, "before")
    purge(world, user_id="u1", request_id="r", with_files=True)
    world.advance(seconds=1)
    chats(world, "after")
    purge(world, user_id="u1", request_id="r", with_files=True)
    world.settle()
    assert stored_chats(world) == {"after"}


@pytest.mark.parametrize(
    ("flags", "typed", "code"), [((), "n\n", 1), ((), "\n", 1), ((), "", 1), (("--dry-run", "--yes"), "", 0)]
)
def test_nothing_changes_without_a_yes(world, flags, typed, code):
    chats(world, "c1")
    before = world.content(), world.rows("ledger"), world.rows("audit")
    result = world.cli(*PURGE, "--chat", "c1", *flags, stdin=typed)
    assert result.code == code
    assert "deployment chatpurge in AWS account 123456789012" in result.err
    assert "Takes 1 chat" in result.err
    assert (world.content(), world.rows("ledger"), world.rows("audit")) == before


def test_a_confirmed_purge_hides_at_once_prints_its_id_and_is_audited(world):
    [chat] = chats(world, "c1")
    result = world.cli(*PURGE, "--chat", "c1", stdin="y\n")
    request_id = result.out.strip()
    with pytest.raises(chatpurge.Gone):
        chat.messages()
    assert stored_chats(world) == {"c1"}
    entries = world.api("GET", "/v1/audit", account_id="acme")["entries"]
    assert {(e["action"], e["actor"], e["ticket"], e["request_id"]) for e in entries} == {
        (action, OPERATOR, "SUP-1", request_id) for action in ("Request Received", "Chat Hidden")
    }


WRONG_USAGE = [
    ((), "exactly one"),
    (("--chat", "c1", "--user", "u1"), "exactly one"),
    (("--folder", "f2", "--folder", "f1"), "exactly one"),
    (("--from-file", "a", "--from-file", "b"), "exactly one"),
    (("--created-before", "2020-01-01", "--created-before", "2026-06-01T12:00Z"), "exactly one"),
    (("--created-before", "2027-01-01"), "future"),
    (("--created-before", "2026-01-01T10:00"), "time zone"),
    (("--created-before", "1/2/2026"), "ambiguous"),
    (("--user", ""), "1 to 128 bytes"),
    (("--chat", "x" * 129), "1 to 128 bytes"),
    (("--chat", "\udcff"), "valid Unicode"),
    (("--chat", "c1", "--request-id", ""), "1 to 128 bytes"),
    (("--chat", "c1", "--column", "id"), "--from-file"),
    (("--chat", "c1", "--ticket", "Ms Sato asked"), "ticket must be"),
    (("--from-file", "/nonexistent/ids.csv"), "cannot be read"),
]


def test_wrong_usage_exits_2_and_purges_nothing(world):
    chats(world, "c1")
    before = world.content(), world.rows("ledger")
    for arguments, said in WRONG_USAGE:
        result = world.cli(*PURGE, *arguments, "--yes")
        assert (result.code, result.out) == (2, ""), arguments
        assert said in result.err
    assert (world.content(), world.rows("ledger")) == before


def test_a_mistyped_account_earns_no_receipt(world):
    for command in (("purge", "acne", "--chat", "c1"), ("offboard", "acne")):
        result = world.cli(*command, "--ticket", "T", "--yes")
        assert result.code == 1
        assert "no account 'acne'" in result.err
    assert not world.rows("ledger")


def test_a_repeated_request_changes_nothing_and_its_id_cannot_be_given_another_meaning(world):
    chats(world, "a", "b")
    first = purge(world, chat_ids=["a"], request_id="r")
    before = world.content(), world.rows("ledger"), world.rows("audit")
    assert purge(world, chat_ids=["a"], request_id="r") == first
    for other in ({"chat_ids": ["a", "b"]}, {"user_id": "u1"}, {"chat_ids": ["a"], "with_files": True}):
        assert purge(world, 409, request_id="r", **other)["error"] == "Conflict"
    assert (world.content(), world.rows("ledger"), world.rows("audit")) == before
    again = purge(world, chat_ids=["a"])
    world.settle()
    assert world.receipt(request_id=again["request_id"])["state"] == "confirmed"
    assert stored_chats(world) == {"b"}
    assert actions(world).count("Chat Hidden") == 1


def test_a_large_selection_is_previewed_by_pages_and_goes_on_in_the_background(world, sample, monkeypatch):
    monkeypatch.setattr(search, "PAGE", 1)
    monkeypatch.setattr(routes, "WORK_SECONDS", 0)
    monkeypatch.setattr(routes, "_HIDING_SECONDS", 0)
    preview = as_json(world.cli(*PURGE, "--folder", "f1", "--dry-run", "--json"))["preview"]
    assert (preview["chats"], preview["folders"], preview["files"], preview["files_staying"]) == (3, 1, 3, 1)

    answer = purge(world, created_before=(world.now - timedelta(hours=30)).isoformat())
    assert not answer["all_hidden"]
    receipt = world.receipt(request_id=answer["request_id"])
    assert (receipt["state"], receipt["members"]["complete"], len(receipt["items"])) == ("hidden", False, 1)
    world.settle()
    sample.assert_gone("old c1 c1.file c10")


def test_a_request_that_could_not_start_hiding_is_finished_by_the_eraser(world):
    chats(world, "a", "b")
    with world.hook("BatchGetItem", lambda _: DENIED, when=lambda call: "chats" in call["RequestItems"]):
        assert not purge(world, chat_ids=["a"])["all_hidden"]
    world.settle()
    assert stored_chats(world) == {"b"}


def test_every_id_of_a_spreadsheet_has_an_outcome(world, tmp_path, monkeypatch):
    monkeypatch.setattr(client, "IDS_PER_PART", 2)
    monkeypatch.setattr(client, "MAX_PREVIEWED_IDS", 3)
    monkeypatch.setattr(members, "PAGE", 2)
    earlier, *_ = chats(world, "chat-1", "chat-2", "chat-3", "chat-4", "chat-20")
    earlier.delete()
    world.settle()
    hold(world, chat_id="chat-3")
    sheet = tmp_path / "ids.csv"
    rows = ["削除依頼;", "", "Chat ID;備考", *(f"chat-{n};退会のため" for n in (1, 2, 3, 4, 5, 2))]
    sheet.write_bytes("\r\n".join(rows).encode("cp932"))

    result = world.cli(*PURGE, "--from-file", sheet, "--encoding", "cp932", "--yes", "--wait", "--json")
    receipt = as_json(result, code=1)
    assert "erased already or unknown: 2" in result.err
    assert "to be hidden but not erased: 1" in result.err
    assert outcomes(receipt) == {
        "chat-1": "already_gone",
        "chat-2": "purged",
        "chat-3": "held",
        "chat-4": "purged",
        "chat-5": "not_found",
    }
    assert (receipt["state"], receipt["waiting_on"], receipt["stayed"]["held"]) == ("hidden", "hold", 1)
    assert stored_chats(world) == {"chat-3", "chat-20"}


@pytest.mark.parametrize(
    "text", ['chat_id,note\nc1,ok\nc2,"open\n', "id,owner\nc1,u1\n", "chat_id\nc1\n1.2E+15\n"]
)
def test_a_malformed_spreadsheet_purges_nothing(world, tmp_path, text):
    chats(world, "c1")
    before = world.content(), world.rows("ledger")
    (tmp_path / "ids.csv").write_text(text)
    result = world.cli(*PURGE, "--from-file", tmp_path / "ids.csv", "--yes")
    assert result.code == 2
    assert "line" in result.err
    assert (world.content(), world.rows("ledger")) == before


def test_parts_purge_nothing_until_all_have_come_and_cannot_be_changed(world):
    chats(world, "a", "b", "c")

    def send(part, ids, expect=200):
        world.api("PUT", "/v1/purge-ids", expect, account_id="acme", request_id="r", part=part, chat_ids=ids)

    send(1, ["b"])
    assert "part 0 was not sent" in purge(world, 400, request_id="r", id_parts=2)["message"]
    world.settle()
    assert stored_chats(world) == {"a", "b", "c"}
    send(0, ["a", "b"])
    send(1, ["b"])
    send(1, ["c"], 409)
    purge(world, request_id="r", id_parts=2)
    send(2, ["c"], 409)
    purge(world, 400, request_id="r", id_parts=3)
    world.settle()
    assert stored_chats(world) == {"c"}


ODD_IDS = ["a,b", ",", "a/b/../c", "a+b", "a b", "a%2Cb", "a&chat_id=a", "会話#1?", "[red]:x:", " a", "null"]


def test_any_id_survives_the_trip_through_bodies_and_query_strings(world):
    account = "東京, Inc/+1"
    chats(world, *ODD_IDS, "a", "b", account=account)
    flags = [part for chat_id in ODD_IDS for part in ("--chat", chat_id)]
    result = world.cli(
        "purge", account, *flags, "--request-id", "r,1 +", "--ticket", "T", "--yes", "--wait", "--json"
    )
    assert outcomes(as_json(result)) == dict.fromkeys(ODD_IDS, "purged")
    assert stored_chats(world) == {"a", "b"}
    for chat_id in ODD_IDS:
        receipt = json.loads(world.cli("receipt", account, "--chat", chat_id, "--json").out)
        assert (receipt["account_id"], receipt["id"]) == (account, chat_id)
    entries = as_json(world.cli("audit", account, "--json"))["entries"]
    assert {entry["chat_id"] for entry in entries} == {*ODD_IDS, None}


def test_a_list_of_ids_is_read_however_few_parts_dynamodb_returns_at_a_time(world):
    world.account().create_chat("u1", chat_id="c11")
    for part in range(12):
        world.api("PUT", "/v1/purge-ids", account_id="acme", request_id="r", part=part, chat_ids=[f"c{part}"])

    def one_part(params):
        first, *rest = params["RequestItems"]["ledger"]["Keys"]
        row = world.dynamodb.get_item(TableName="ledger", Key=first)["Item"]
        return {"Responses": {"ledger": [row]}, "UnprocessedKeys": {"ledger": {"Keys": rest}}}

    with world.hook("BatchGetItem", one_part, when=lambda params: "IDS#" in str(params)):
        world.api("POST", "/v1/purges", account_id="acme", request_id="r", id_parts=12, ticket="T-1")
        world.settle()

    assert world.receipt(request_id="r")["members"]["outcomes"] == {"purged": 1, "not_found": 11}


def test_only_a_dry_run_may_go_without_a_ticket(world):
    world.account().create_chat("u1", chat_id="c1")
    before = world.content()

    assert world.cli("purge", "acme", "--chat", "c1", "--dry-run").code == 0
    refused = world.cli("purge", "acme", "--chat", "c1", "--yes")

    assert (refused.code, "--ticket" in refused.err, world.content()) == (2, True, before)
