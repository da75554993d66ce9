"""The API as a backend in another language meets it, and the documents that describe it."""

import json
from datetime import timedelta

import jsonschema
import pytest

from chatpurge import Gone
from chatpurge.ledger import audit, members
from tests.operations import documents
from tests.operations.sample import DENIED, QUICK, as_json, chats, hold, purge, stored_chats
from tests.world import OPERATOR


def test_the_published_documents_are_current():
    stale = [path.name for path, text in documents.texts().items() if path.read_text("utf-8") != text]
    assert not stale, "run: .venv/bin/python -m tests.operations.documents"


def test_every_route_answers_as_the_openapi_document_says(make_world):
    world = make_world(**QUICK, web=True)
    document, called = documents.openapi(), set()

    def validate(value, holder):
        schema = holder["content"]["application/json"]["schema"]
        jsonschema.Draft202012Validator({**schema, "components": document["components"]}).validate(value)

    def call(method, path, expect=200, **arguments):
        operation = document["paths"][path][method.lower()]
        if method == "GET":
            assert arguments.keys() <= {one["name"] for one in operation.get("parameters", ())}
        else:
            validate(arguments, operation["requestBody"])
        answer, described = world.api(method, path, expect, **arguments), operation["responses"][str(expect)]
        validate(
            answer, described if expect == 200 else document["components"]["responses"][f"Error{expect}"]
        )
        called.add((method.lower(), path))
        return answer

    chats(world, "a", "b")
    acme = {"account_id": "acme"}
    decision = {**acme, "ticket": "T"}
    call("GET", "/v1/retention", **acme)
    call("PUT", "/v1/retention", **acme, retention_days=14, actor="u1")
    call("PUT", "/v1/retention", 400, **acme, retention_days=15)
    for path in ("/v1/admin-links", "/v1/admin-links/revoke"):
        call("POST", path, **acme, actor="u1")
    for path in ("/v1/console-links", "/v1/console-links/revoke"):
        call("POST", path)
    call("GET", "/v1/accounts")
    call("GET", "/v1/roles")
    call("GET", "/v1/places", **acme)
    call("GET", "/v1/exposure", provider="openai")
    call("GET", "/v1/requests", **acme)
    call("GET", "/v1/search", text="acme")
    export_id = call("POST", "/v1/exports", **decision)["export_id"]
    call("POST", "/v1/exports/finish", **decision, export_id=export_id, chats=2, manifest_sha256="0" * 64)
    call("POST", "/v1/previews", **acme, everything=True)
    call("PUT", "/v1/chats", **acme, chat_id="elsewhere", user_id="u1")
    call("GET", "/v1/chats", **acme, chat_id="elsewhere")
    call("POST", "/v1/copies", 400, **acme, connection="none")
    call(
        "POST",
        "/v1/imports",
        **acme,
        chats=[{"chat_id": "old", "user_id": "u1", "created_at": world.now.isoformat()}],
    )
    call("POST", "/v1/deletions", **acme, chat_id="a")
    call("PUT", "/v1/purge-ids", **acme, request_id="r", part=0, chat_ids=["b", "z"])
    call("POST", "/v1/purges", **decision, request_id="r", id_parts=1)
    placed = call("POST", "/v1/holds", **decision)
    call("POST", "/v1/holds/release", id=call("GET", "/v1/holds")["holds"][0]["id"])
    call("POST", "/v1/holds/release", 404, id=placed["id"])
    call("PUT", "/v1/pause", paused=False)
    call("POST", "/v1/waivers", **decision)
    call("POST", "/v1/offboardings/cancel", 409, **decision)
    call("POST", "/v1/offboardings", **decision)
    call("PUT", "/v1/retention", 410, **acme, retention_days=60)
    for path in ("/v1/retries", "/v1/discovery", "/v1/runs", "/v1/checks"):
        call("POST", path)
    world.settle()
    for path in ("/v1/receipts", "/v1/signed-receipts", "/v1/progress"):
        call("GET", path, **acme, request_id="r")
    for path in ("/v1/reports", "/v1/signed-reports"):
        call("GET", path, **acme, since=world.now.isoformat())
    call("GET", "/v1/public-key")
    call("GET", "/v1/audit", **acme)
    call("GET", "/v1/status")
    call("GET", "/v1/failures", **acme)
    call("POST", "/v1/dead-letters", 404, id="none", action="dismiss", ticket="T")
    call("GET", "/v1/catalogue")
    call("GET", "/v1/discovery")
    call("POST", "/v1/reopenings", **decision)
    call("POST", "/v1/surveys", 404, source="none")
    call("POST", "/v1/connection-trials", 404, **acme, connection="none", chat_id="a")
    assert called == {(method, path) for path, methods in document["paths"].items() for method in methods}


def test_a_backend_can_preview_a_period_and_then_set_it(world, sample):
    def set_period(**more):
        return world.api(
            "PUT", "/v1/retention", account_id="acme", retention_days=14, actor="admin-1", **more
        )

    plan = set_period(dry_run=True)
    assert (plan["retention_days"], plan["from_days"], plan["to_days"], plan["chats_expiring"]) == (
        28,
        28,
        14,
        1,
    )
    assert sample.account.chat("old")
    done = set_period()
    assert (done["retention_days"], done["from_days"], done["chats_expiring"]) == (14, 28, 1)
    with pytest.raises(Gone):
        sample.account.chat("old")
    assert set_period()["chats_expiring"] == 0
    entries = world.api("GET", "/v1/audit", account_id="acme")["entries"]
    hidden, entry = sorted(entries, key=lambda one: one["action"])
    assert (hidden["action"], hidden["id"]) == ("Chat Hidden", "old")
    assert (entry["actor"], entry["details"]) == (f"{OPERATOR} for admin-1", {"from_days": 28, "to_days": 14})


def test_the_retention_command_asks_only_before_it_shortens(world):
    assert "no such account yet" in world.cli("retention", "show", "acme").out
    world.account().create_chat(user="u1", chat_id="old", created_at=world.now - timedelta(days=20))
    chats(world, "new")
    declined = world.cli("retention", "set", "acme", 14, stdin="n\n")
    assert (declined.code, "expire at once: 1" in declined.err) == (1, True)
    assert world.cli("retention", "set", "acme", 14, "--dry-run", "--yes").code == 0
    assert world.cli("retention", "set", "acme", 15, "--yes").code == 2
    assert as_json(world.cli("retention", "show", "acme", "--json"))["retention_days"] == 28
    assert world.cli("retention", "set", "acme", 60).code == 0
    assert world.cli("retention", "set", "acme", 14, "--yes", "--wait").code == 0
    assert stored_chats(world) == {"new"}


def test_a_backend_deletes_for_a_user_and_hears_whether_there_was_anything(world, sample):
    def delete(**subject):
        answer = world.api("POST", "/v1/deletions", account_id="acme", actor="u1", **subject)
        return answer["found"], answer["all_hidden"]

    assert delete(chat_id="c1") == delete(chat_id="c1") == delete(folder_id="f2") == (True, True)
    assert delete(file_id=sample.files["c2.file"]) == (True, True)
    assert delete(chat_id="typo") == (False, True)
    # A very new file may not be in the index yet, so the request looks again later.
    assert delete(file_id="typo") == (False, False)
    with pytest.raises(Gone):
        sample.account.chat("c1")
    world.settle()
    sample.assert_gone("c1 c1.file f2 c1.export c10.export c2.file")
    assert delete(chat_id="c1") == (True, True)
    assert world.receipt(chat_id="c1")["reason"] == "deleted"


BAD_PURGES = [
    ({}, "exactly one"),
    ({"chat_ids": []}, "chat_ids"),
    ({"chat_ids": "a"}, "chat_ids"),
    ({"chat_ids": [1]}, "chat_ids.0"),
    ({"chat_ids": ["a"] * 1001}, "1000"),
    ({"user_id": "u1", "createdBefore": "2020-01-01T00:00:00Z"}, "createdBefore"),
    ({"user_id": "u1", "created_before": "2020-01-01T00:00:00Z"}, "exactly one"),
    ({"user_id": "u1", "with_files": "false"}, "with_files"),
    ({"created_before": "2020-01-01T00:00:00"}, "timezone"),
    ({"everything": True}, "everything"),
    ({"id_parts": 1}, "request_id"),
    ({"user_id": "u1", "ticket": "Secret words"}, "ticket"),
    ({"user_id": "Secret" * 30}, "128 bytes"),
]


def test_a_bad_call_is_answered_400_with_its_cause_and_without_its_text(world):
    chats(world, "a")
    before = world.content(), world.rows("ledger")
    for body, said in BAD_PURGES:
        answer = purge(world, 400, **body)
        assert answer["error"] == "InvalidInput"
        assert said in answer["message"]
        assert "Secret" not in answer["message"]
    for text in (None, "", "{", "[]", "null"):
        assert world._serve("POST", "/v1/purges", text)["statusCode"] == 400, text
    for query in ({"chat_id": ""}, {"chat_id": "a", "folder_id": "f"}):
        world.api("GET", "/v1/receipts", 400, account_id="acme", **query)
    assert "account_id" in world.api("GET", "/v1/receipts", 400)["message"]
    assert world.api("GET", "/v1/messages", 404)["error"] == "NoRoute"
    assert (world.content(), world.rows("ledger")) == before


def test_a_misspelt_query_parameter_does_not_get_the_whole_accounts_answer(world):
    chats(world, "a")
    world.api("POST", "/v1/offboardings", account_id="acme", ticket="T")
    assert "chatId" in world.api("GET", "/v1/receipts", 400, account_id="acme", chatId="a")["message"]


def test_a_cursor_works_only_whole_and_for_its_own_listing(world, monkeypatch):
    monkeypatch.setattr(members, "PAGE", 1)
    monkeypatch.setattr(audit, "_PAGE", 1)
    chats(world, "a", "b")
    for request_id in "rs":
        purge(world, chat_ids=["a", "b"], request_id=request_id)
    cursor = world.receipt(request_id="r")["cursor"]
    assert [item["id"] for item in world.receipt(request_id="r", cursor=cursor)["items"]] == ["b"]
    world.api("GET", "/v1/receipts", 400, account_id="acme", request_id="s", cursor=cursor)
    for wrong in (cursor[:-1], "", "会話", "{}"):
        world.api("GET", "/v1/receipts", 400, account_id="acme", request_id="r", cursor=wrong)
        world.api("GET", "/v1/audit", 400, account_id="acme", cursor=wrong)
        world.api("POST", "/v1/checks", 400, cursor=wrong)
        world.api("POST", "/v1/previews", 400, account_id="acme", user_id="u1", cursor=wrong)


def test_an_outage_gives_its_code_and_the_command_repeats_only_what_is_safe_to_repeat(world):
    chats(world, "a")
    with world.hook("TransactWriteItems", lambda _: DENIED) as hook:
        answer = purge(world, 500, chat_ids=["a"])
        assert (answer["error"], "scripted" in json.dumps(answer)) == ("AccessDenied", False)
        assert world.cli("hold", "place", "acme", "--ticket", "T").code == 1
    assert hook.calls == 2
    with world.hook("TransactWriteItems", lambda _: DENIED, times=1):
        assert world.cli("purge", "acme", "--chat", "a", "--ticket", "T", "--yes").code == 0
    assert world.receipt(chat_id="a")["state"] == "hidden"


def test_an_attached_apps_account_is_known_before_any_sweep(make_world):
    source = {"preset": "genu", "table": "genu", "bucket": "genu", "account": "acme", "mode": "observe"}
    world = make_world(**QUICK, sources={"genu": source})
    answer = world.api("GET", "/v1/retention", account_id="acme")
    assert (answer["exists"], answer["attached"]) == (True, True)
    assert world.cli("retention", "set", "acme", 14, stdin="n\n").code == 1
    hold(world, chat_id="a")
    assert world.api("GET", "/v1/holds")["holds"][0]["warning"] is None
    result = world.cli("purge", "acme", "--user", "u1", "--ticket", "T", "--yes", "--wait")
    assert "Nothing erased" in result.out
    assert "erasure is not switched on" in " ".join(result.out.split())
    purge(world, 404, account_id="acne", user_id="u1")
