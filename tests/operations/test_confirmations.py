"""An irreversible act does what its confirmation showed, and a decision's answer and record are true."""

from contextlib import contextmanager
from unittest import mock

import pytest

from chatpurge.core.clock import Deadline
from chatpurge.ledger import coverage
from tests.guarantees.test_7_changes_of_settings import redeploy
from tests.operations.sample import actions, as_json, chats, deliver, event, hold, purge, stored_chats
from tests.web.client import Pages


@contextmanager
def while_reading_the_question(world, action):
    def agree(*_, **__):
        world.advance(seconds=1)
        action()
        return True

    with mock.patch("typer.confirm", agree):
        yield


@pytest.mark.parametrize("stdin", ["n\n", ""])
def test_a_release_counts_what_it_frees_and_needs_a_yes(world, stdin):
    chats(world, "c1", "c2", "c3", "alive")
    held = hold(world, user_id="u1")
    hold(world, chat_id="c3")
    purge(world, chat_ids=["c1", "c2", "c3"])
    world.settle()
    refused = world.cli("hold", "release", held, stdin=stdin)
    world.settle()
    assert (refused.code, "It keeps 2 chats" in refused.err) == (1, True)
    assert stored_chats(world) == {"c1", "c2", "c3", "alive"}
    assert world.cli("hold", "release", held, stdin="y\n").code == 0
    world.settle()
    assert stored_chats(world) == {"c3", "alive"}


def test_a_release_that_would_free_more_than_it_showed_is_refused(world):
    [chat] = chats(world, "c1")
    held = hold(world)
    with while_reading_the_question(world, chat.delete):
        assert world.cli("hold", "release", held).code == 1
    world.settle()
    assert stored_chats(world) == {"c1"}


@pytest.mark.parametrize("users", [["--user", "u1"], ["--user", "u1", "--user", "u2"]])
def test_a_chat_that_its_user_starts_during_the_question_stays(world, users):
    chats(world, "shown")
    with while_reading_the_question(world, lambda: chats(world, "later")):
        assert world.cli("purge", "acme", *users, "--ticket", "T").code == 0
    world.settle()
    assert stored_chats(world) == {"later"}


def test_a_folder_that_grew_during_the_question_is_not_purged(world):
    account = world.account()
    account.create_folder("Work", folder_id="f1")
    with while_reading_the_question(world, lambda: account.create_chat("u1", chat_id="c1", folder_id="f1")):
        result = world.cli("purge", "acme", "--folder", "f1", "--ticket", "T")
    world.settle()
    assert (result.code, "has grown" in result.err, stored_chats(world)) == (1, True, {"c1"})


def test_waiving_a_request_gives_up_only_its_own_copies(connected, provider):
    world = connected
    provider.fail(400, method="DELETE", times=None)
    for number in "12":
        chats(world, f"c{number}", user=f"u{number}")
        world.account().track(connection="openai", remote_id=provider.add("response"), chat_id=f"c{number}")
        purge(world, user_id=f"u{number}", request_id=f"r{number}", ticket=f"SUP-{number}")
    world.run_for(minutes=2)
    result = world.cli("waive", "acme", "--request", "r1", "--ticket", "T-9", "--yes")
    assert "of chat c1 in request r1 (SUP-1)" in result.err
    world.run_for(minutes=2)
    copies = [world.receipt(chat_id=one)["copies"][0] for one in ("c1", "c2")]
    assert [one["waived_by_ticket"] for one in copies] == ["T-9", None]
    [waiver] = (row for row in world.rows("audit").values() if row["action"] == "Copy Waived")
    assert (waiver["chat_id"], waiver["request_id"], "user" in waiver) == ("c1", "r1", True)


def test_a_copy_that_fails_during_the_question_is_not_waived(connected, provider):
    world = connected
    provider.fail(400, method="DELETE", times=None)

    def stuck(chat_id):
        [chat] = chats(world, chat_id)
        world.account().track(connection="openai", remote_id=provider.add("response"), chat_id=chat_id)
        chat.delete()
        world.run_for(minutes=1)

    stuck("c1")
    with while_reading_the_question(world, lambda: stuck("c2")):
        assert world.cli("waive", "acme", "--ticket", "T").code == 1
    assert "Copy Waived" not in actions(world)


@pytest.mark.parametrize("page", [1, 1000])
@pytest.mark.parametrize("scope", [{}, {"user_id": "u1"}])
def test_a_hold_names_what_was_erased_and_what_a_running_batch_may_erase(world, monkeypatch, scope, page):
    monkeypatch.setattr("chatpurge.purge.progress.purges_under_hold._PAGE", page)
    early, running, cooling, _ = chats(world, "early", "running", "cooling", "alive")
    early.delete()
    world.settle()
    running.delete()
    world.advance(seconds=world.config.cooldown_seconds)
    cooling.delete()
    answers = []

    def place(_):
        answers.append(world.api("POST", "/v1/holds", account_id="acme", ticket="L-1", **scope))

    with world.hook("ListObjectVersions", place, times=1):
        world.erase()
    world.settle()
    named = {one["id"]: one["outcome"] for one in answers[0]["too_late"]["subjects"]}
    assert named == {"early": "erased", "running": "maybe_erased"}
    assert stored_chats(world) == {"cooling", "alive"}
    again = world.cli("hold", "place", "acme", "--chat", "running", "--ticket", "L-2")
    assert "too late for these, which are erased: chat running\n" in again.err


def test_a_request_takes_every_part_that_was_accepted(world):
    chats(world, "c0", "c1", "c2")

    def send(part, expect=200):
        ids = {"request_id": "r", "part": part, "chat_ids": [f"c{part}"]}
        world.api("PUT", "/v1/purge-ids", expect, account_id="acme", **ids)

    send(0)
    send(1)
    for too_few in ({"id_parts": 1}, {"chat_ids": ["c0"]}, {"user_id": "u1"}):
        purge(world, 400, request_id="r", **too_few)
    purge(world, request_id="r", id_parts=2)
    send(2, 409)
    send(1)
    purge(world, request_id="r", id_parts=2)
    world.settle()
    assert stored_chats(world) == {"c2"}


def test_only_an_export_that_was_started_can_finish_and_only_once(world):
    chats(world, "c1")
    ticket = {"account_id": "acme", "ticket": "T"}
    end = {**ticket, "chats": 1, "manifest_sha256": "a" * 64}
    world.api("POST", "/v1/exports/finish", 404, **end, export_id="export-1")
    end["export_id"] = world.api("POST", "/v1/exports", **ticket)["export_id"]
    world.api("POST", "/v1/exports/finish", 404, **end | {"account_id": "other"})
    world.api("POST", "/v1/exports/finish", **end)
    world.api("POST", "/v1/exports/finish", **end)
    world.api("POST", "/v1/exports/finish", 409, **end | {"manifest_sha256": "b" * 64})
    assert sorted(actions(world)) == ["Export Finished", "Export Started"]


@pytest.mark.parametrize("copy", ["kept", "lapsing", "lapsed"])
def test_the_placing_of_a_hold_is_on_record_as_long_as_the_hold_and_receipts_after_it(world, copy):
    def tickets_after(days):
        world.advance(days=days)
        world.lapse()
        entries = world.api("GET", "/v1/audit", account_id="acme")["entries"]
        return [one["ticket"] for one in entries if one["action"] == "Hold Placed"]

    chats(world, "c1")
    held = hold(world)
    if copy != "kept":
        # As an earlier release stored it.
        end = {":end": {"N": str(int(world.now.timestamp()) + 401 * 86400)}}
        for pk, sk in (key for key in world.rows("ledger") if key[0].startswith("HISTORY")):
            key = {"pk": {"S": pk}, "sk": {"S": sk}}
            world.dynamodb.update_item(
                TableName="ledger",
                Key=key,
                UpdateExpression="SET expires_at = :end",
                ExpressionAttributeValues=end,
            )
        assert tickets_after(402 if copy == "lapsed" else 1) == ["LEGAL-1"] * (copy != "lapsed")
        coverage.maintain(world.stores, Deadline(60))
    assert tickets_after(460) == ["LEGAL-1"]
    world.api("POST", "/v1/holds/release", id=held)
    assert (tickets_after(400), tickets_after(2)) == (["LEGAL-1"], [])


@pytest.mark.parametrize("eraser_ran", [True, False])
@pytest.mark.parametrize("cancelled", [True, False])
def test_no_grace_period_ends_during_a_pause_or_with_it(world, eraser_ran, cancelled):
    chats(world, "c1")
    deliver(world, event(world))
    world.cli("pause", "--ticket", "INC-9")
    (world.run_for if eraser_ran else world.advance)(days=4)
    assert "on-call (INC-9)" in world.cli("status").out
    assert "Account acme is erased from 2026-06-05 13:00" in world.cli("resume").err
    world.run_for(minutes=59)
    assert world.account().chat("c1").id == "c1"
    if cancelled:
        assert world.cli("offboard", "acme", "--cancel", "--ticket", "T").code == 0
    world.run_for(hours=1)
    assert stored_chats(world) == ({"c1"} if cancelled else set())


def test_a_report_may_run_from_some_hours_ago_until_today(world):
    report = as_json(world.cli("report", "--since", "6h", "--until", "2026-06-01", "--json"))
    assert (report["first_day"], report["last_day"]) == ("2026-06-01", "2026-06-01")


def test_the_audit_window_grows_only_with_its_records(make_world):
    world = make_world(audit_days=7)
    coverage.maintain(world.stores, Deadline(60))
    redeploy(world, audit_days=28)
    coverage.maintain(world.stores, Deadline(60))
    assert world.api("GET", "/v1/audit")["window_from"].startswith("2026-05-25")


def test_a_preview_names_the_store_whose_memory_of_a_user_it_erases(make_world):
    memory = {"provider": "lambda", "function": "memory", "users": True}
    world = make_world(connections={"memory": memory}, web=True)
    chats(world, "c1")
    shown = world.cli("purge", "acme", "--user", "u9", "--dry-run").err
    assert "in memory (lambda), and what it keeps of the users themselves" in shown
    assert "Nothing that is stored matches" not in shown
    assert "users themselves" not in world.cli("purge", "acme", "--chat", "c1", "--dry-run").err
    operator = Pages(world).sign_in("operator")
    operator.get("purge", account="acme")
    text = operator.submit("preview", kind="user", ids="u9").text
    assert ("memory (lambda)" in text, "users themselves" in text) == (True, True)
    assert "Nothing that is stored matches" not in text


def test_the_list_of_a_request_names_the_users_who_matched_nothing(world, tmp_path):
    chats(world, "c1")
    (file := tmp_path / "leavers.csv").write_text("user_id\nu1\nu9\n")
    flags = ("acme", "--from-file", file, "--json")
    waited = world.cli("purge", *flags, "--users", "--request-id", "r", "--ticket", "T", "--yes", "--wait")
    for result in (waited, world.cli("receipt", *flags, "--request", "r")):
        assert [one["user_id"] for one in as_json(result)["users_not_found"]] == ["u9"]


def test_a_repair_stops_if_more_came_back_during_the_question(world):
    def comes_back(chat_id):
        world.s3.put_object(Bucket="files", Key=f"accounts/acme/chats/{chat_id}/scratch/late", Body=b"1")

    for chat in chats(world, "c1", "c2"):
        chat.delete()
    world.settle()
    comes_back("c1")
    with while_reading_the_question(world, lambda: comes_back("c2")):
        assert world.cli("check", "--repair").code == 1
    world.run_for(minutes=5)
    assert len(world.objects()) == 2
    assert world.cli("check", "--repair", stdin="y\n").code == 0
    world.run_for(minutes=5)
    assert world.objects() == {}
