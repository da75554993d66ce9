"""What the API refuses, and what it never reads or tells."""

import base64
import json
from datetime import timedelta

import pytest

from chatpurge.operations import purging
from chatpurge.operations.api import app
from chatpurge.operations.call import Service
from chatpurge.purge.repair import check
from chatpurge.sources.builtin import search
from chatpurge.sources.builtin.rows import IDS_ONLY
from tests.operations import documents
from tests.operations.sample import DENIED, as_json, chats, hold, purge, stored_chats
from tests.world import OPERATOR

PURGE = b'{"account_id": "acme", "ticket": "T", "user_id": "u1"}'


def post(world, body, content_type="application/json"):
    event = {
        "version": "2.0",
        "rawPath": "/v1/purges",
        "rawQueryString": "",
        "headers": {"content-type": content_type},
        "body": base64.b64encode(body).decode(),
        "isBase64Encoded": True,
        "requestContext": {
            "stage": "$default",
            "http": {"method": "POST", "path": "/v1/purges"},
            "authorizer": {"iam": {"userArn": OPERATOR}},
        },
    }
    answer = app.serve(Service(world.pipeline, lambda: None, lambda: None), event, None)
    return answer["statusCode"], json.loads(answer["body"]).get("message")


def test_a_body_that_is_not_json_is_answered_400_with_its_cause(world):
    chats(world, "a")
    before = world.content(), world.rows("ledger")
    for body, content_type, said in [
        (PURGE, "text/plain", "application/json"),
        (PURGE, "application/x-www-form-urlencoded", "application/json"),
        (PURGE, "multipart/form-data", "application/json"),
        (b"[" * 5000 + b"]" * 5000, "application/json", "recursion limit"),
        (PURGE.replace(b"u1", "会話".encode("cp932")), "application/json", "UTF-8"),
        (PURGE.replace(b'"u1"', b"9" * 5000), "application/json", "out of range"),
        (PURGE.replace(b"user_id", rb"\ud83d"), "application/json", "escape"),
    ]:
        status, message = post(world, body, content_type)
        assert (status, said in message, "acme" in message) == (400, True, False), message
    assert (world.content(), world.rows("ledger")) == before
    assert post(world, PURGE, "Application/JSON; charset=utf-8")[0] == 200


@pytest.mark.parametrize(
    ("time", "said"),
    [
        *((one, "RFC 3339") for one in ("20260331", 20260331, "202603310900", 2026, "2026.0331", "-1", True)),
        ("2026-03-31", "timezone"),
        ("0001-01-01T00:00:00+09:00", "year"),
        ("9999-12-31T23:59:59-09:00", "year"),
    ],
)
def test_a_time_is_never_read_as_another(world, time, said):
    chats(world, "a")
    for answer in (
        purge(world, 400, created_before=time),
        world.api("POST", "/v1/previews", 400, account_id="acme", created_before=time),
        world.api("POST", "/v1/runs", 400, begun_by=time),
        world.api("GET", "/v1/audit", 400, since=time),
    ):
        assert said in answer["message"]


def test_an_epoch_time_that_cannot_be_a_date_is_read(world):
    world.account().create_chat("u1", chat_id="old", created_at=world.now - timedelta(days=2))
    chats(world, "new")
    yesterday = int(world.now.timestamp()) - 86400
    for time in (yesterday, str(yesterday), yesterday * 1000, yesterday + 0.5):
        assert world.api("POST", "/v1/previews", account_id="acme", created_before=time)["chats"] == 1


def test_every_route_refuses_a_query_name_that_it_does_not_know(world):
    chats(world, "a")
    for path, methods in documents.openapi()["paths"].items():
        for method in methods:
            answer = world._serve(method.upper(), f"{path}?acount_id=acme", None)
            assert (answer["statusCode"], "acount_id" in answer["body"]) == (400, True), path
    assert world._serve("POST", "/v1/purges?dry_run=true", PURGE.decode())["statusCode"] == 400
    assert "twice" in world._serve("GET", "/v1/audit?account_id=a&account_id=b", None)["body"]
    assert world._serve("GET", "/v1/messages?id=1", None)["statusCode"] == 404
    world.settle()
    assert stored_chats(world) == {"a"}


def test_no_route_reads_content_from_the_built_in_store(world, sample):
    acme, read = {"account_id": "acme"}, []

    def note(params):
        request = params.get("RequestItems", {params.get("TableName"): params}).get("chats")
        is_read = isinstance(request, dict) and not {"UpdateExpression", "Item"} & request.keys()
        # An index holds only keys.
        if is_read and "IndexName" not in request:
            names = request.get("ExpressionAttributeNames", {})
            wanted = request.get("ProjectionExpression", "everything").split(", ")
            read.extend(names.get(one, one) for one in wanted)

    with world.hook("*", note), world.hook("GetObject", pytest.fail):
        for scope in ({}, {"chat_id": "c1"}, {"user_id": "u1"}):
            hold(world, **scope)
        world.api("PUT", "/v1/retention", **acme, retention_days=14)
        world.api("POST", "/v1/previews", **acme, everything=True)
        for selection in (
            *({"chat_ids": ["c1"]}, {"file_id": sample.files["c2.file"]}, {"user_id": "u1"}),
            *({"user_ids": ["u2"]}, {"folder_id": "f1"}, {"created_before": world.now.isoformat()}),
        ):
            world.api("POST", "/v1/previews", **acme, **selection)
            request_id = purge(world, **selection, with_files=True)["request_id"]
            world.receipt(request_id=request_id)
            world.api("GET", "/v1/progress", **acme, request_id=request_id)
        world.api("POST", "/v1/deletions", **acme, folder_id="f2")
        world.api("POST", "/v1/waivers", **acme, chat_id="c1", ticket="T")
        world.api("POST", "/v1/checks", repair=True)
        world.api("POST", "/v1/offboardings", **acme, ticket="T")
        world.receipt()
        world.api("GET", "/v1/status")
    # These are random hex strings that tell one version of a text from the next. None is made from the text.
    stamps = {"nonce", "replaces", "vacant", "title_nonce", "metadata_nonce", "name_nonce"}
    counts = {"version", "message_count", "messages"}
    assert set(read) - stamps - counts == set(IDS_ONLY)


def readable(cursor):
    """All that base64 can make of it, wherever that starts."""
    return b"".join(base64.urlsafe_b64decode(cursor[start:].ljust(4000, "A")[:4000]) for start in range(4))


def test_a_cursor_tells_nothing_and_cannot_be_changed(world, monkeypatch):
    monkeypatch.setattr(check, "PAGE", 1)
    monkeypatch.setattr(search, "PAGE", 1)
    monkeypatch.setattr(purging, "WORK_SECONDS", 0)
    chats(world, "secret-1", "secret-2", account="secret-account")
    for path, body in (
        ("/v1/checks", {}),
        ("/v1/previews", {"account_id": "secret-account", "everything": True}),
    ):
        cursor = world.api("POST", path, **body)["cursor"]
        assert b"secret" not in readable(cursor)
        assert world.api("POST", path, **body, cursor=cursor)["cursor"] != cursor
        for at in (0, len(cursor) // 2):
            changed = cursor[:at] + "AB"[cursor[at] == "A"] + cursor[at + 1 :]
            world.api("POST", path, 400, **body, cursor=changed)


@pytest.mark.parametrize(
    ("scope", "said", "warned"),
    [
        ("", "4 chats, 2 folders and 5 folder files", False),
        ("--user u1", "3 chats and 4 folder files", False),
        ("--chat c2", "1 chat and 1 folder file", False),
        ("--user u24", "covers nothing", True),
        ("--chat c24", "covers nothing", True),
    ],
)
def test_a_hold_says_what_it_covers(world, sample, scope, said, warned):
    sample.account.chat("c10").delete()
    result = world.cli("hold", "place", "acme", *scope.split(), "--ticket", "T")
    assert (result.code, said in result.err, "Warning" in result.err) == (0, True, warned), result.err
    assert result.out.split() == [one["id"] for one in world.api("GET", "/v1/holds")["holds"]]


def test_a_hold_is_placed_even_if_it_cannot_be_counted(world, monkeypatch):
    chats(world, "a", "b")
    place = ("hold", "place", "acme", "--ticket", "T", "--json")
    with world.hook("Query", lambda _: DENIED, when=lambda call: call["TableName"] == "chats"):
        failed = as_json(world.cli(*place))
    assert (failed["covers"]["complete"], failed["warning"]) == (False, None)
    monkeypatch.setattr(search, "PAGE", 1)
    monkeypatch.setattr("chatpurge.operations.holds._COUNTING_SECONDS", 0)
    assert "at least 1 chat" in world.cli(*place).err
    assert len(world.api("GET", "/v1/holds")["holds"]) == 2
