"""Holds, the pause, status, retries and waivers."""

import pytest

from chatpurge import Gone
from chatpurge.core.clock import Deadline
from chatpurge.operations import pause_and_repair
from chatpurge.purge.repair import retrying, waiving
from tests.operations.sample import actions, as_json, chats, hold, purge, s3_refusing, stored_chats
from tests.world import OPERATOR


def status(world):
    return world.api("GET", "/v1/status")


@pytest.mark.parametrize(
    ("scope", "gone"),
    [
        ((), ""),
        (("--chat", "c10"), "old c1 c1.file c2"),
        (("--user", "u2"), "old c1 c1.file c10 f2 c1.export c10.export"),
    ],
    ids=["account", "chat", "user"],
)
def test_a_hold_outlasts_folder_deletion_and_offboarding_and_its_release_ends_both(
    world, sample, scope, gone
):
    sample.account.folder("f1").delete()
    world.run_for(seconds=5)
    placed = as_json(world.cli("hold", "place", "acme", *scope, "--ticket", "LEGAL-1", "--json"))
    world.settle()
    world.cli("offboard", "acme", "--ticket", "T", "--yes")
    world.run_for(hours=2)
    sample.assert_gone(gone, hidden=sample.everything)
    assert (world.receipt()["state"], world.receipt()["waiting_on"]) == ("hidden", "hold")
    assert world.receipt(folder_id="f1")["waiting_on"] == "hold"
    assert status(world)["overdue"] == []

    assert world.cli("hold", "release", placed["id"], "--ticket", "LEGAL-2", "--yes", "--wait").code == 0
    sample.assert_gone(sample.everything)
    assert world.receipt()["state"] == "confirmed"


def test_data_waits_for_the_last_of_its_holds_and_for_no_other_accounts(world):
    chats(world, "a")[0].delete()
    first, second, _ = hold(world, chat_id="a"), hold(world, user_id="u1"), hold(world, "other")
    world.settle()
    world.cli("hold", "release", first, "--wait", "--yes")
    assert stored_chats(world) == {"a"}
    world.cli("hold", "release", second, "--dry-run")
    assert [one["id"] for one in as_json(world.cli("hold", "list", "acme", "--json"))["holds"]] == [second]
    world.cli("hold", "release", second, "--wait", "--yes")
    assert stored_chats(world) == set()
    assert world.cli("hold", "release", second).code == 1


def test_holds_are_listed_and_audited_with_who_and_why(world):
    chats(world, "a")
    assert world.cli("hold", "list").out == "There are no holds.\n"
    hold_id = world.cli("hold", "place", "acme", "--user", "u1", "--ticket", "LEGAL-1").out.strip()
    assert world.cli("hold", "list").out.splitlines()[1].split()[:5] == [
        hold_id,
        "acme",
        "user",
        "u1",
        "LEGAL-1",
    ]
    [entry] = world.api("GET", "/v1/audit", account_id="acme")["entries"]
    assert (entry["action"], entry["actor"], entry["ticket"]) == ("Hold Placed", OPERATOR, "LEGAL-1")


@pytest.mark.parametrize(
    "scope", [("--chat", "a", "--chat", "b"), ("--chat", "a", "--user", "u"), ("--chat", "")]
)
def test_a_hold_that_would_cover_other_than_was_typed_is_refused(world, scope):
    assert world.cli("hold", "place", "acme", *scope, "--ticket", "T").code == 2
    assert not world.rows("ledger")


def test_a_hold_on_an_unknown_id_is_placed_with_a_warning(world):
    chats(world, "a")
    for arguments, warned in (
        (("acne", "--as-given"), True),
        (("acme", "--chat", "b"), True),
        (("acme", "--chat", "a"), False),
    ):
        result = world.cli("hold", "place", *arguments, "--ticket", "T")
        assert (result.code, "Warning" in result.err) == (0, warned)


def test_the_pause_stops_erasing_but_not_hiding_and_alarms_if_it_is_forgotten(world):
    [chat] = chats(world, "a")
    world.cli("pause", "--ticket", "INC-1")
    purge(world, chat_ids=["a"], request_id="r")
    with pytest.raises(Gone):
        chat.messages()
    world.run_for(hours=2)
    assert world.cli("retry").code == 0
    assert stored_chats(world) == {"a"}
    assert "PAUSED" in world.cli("status").out
    assert ("a", "pause") in {(one["id"], one["waiting_on"]) for one in status(world)["overdue"]}

    assert as_json(world.cli("resume", "--json"))["paused"] is False
    assert stored_chats(world) == set()
    world.settle()
    assert status(world)["overdue"] == []
    entries = as_json(world.cli("audit", "--json"))["entries"]
    assert [(e["action"], e["ticket"]) for e in entries] == [
        ("Erasure Paused", "INC-1"),
        ("Erasure Resumed", None),
    ]


def test_a_resume_that_runs_out_of_time_says_so_and_retry_wakes_the_rest(world, monkeypatch):
    monkeypatch.setattr(retrying, "PAGE", 1)
    world.cli("pause")
    for chat in chats(world, "a", "b"):
        chat.delete()
    world.run_for(minutes=10)
    with monkeypatch.context() as patch:
        patch.setattr(pause_and_repair, "WORK_SECONDS", 0)
        assert "chatpurge retry" in world.cli("resume").err
    assert len(stored_chats(world)) == 1
    world.cli("retry")
    assert stored_chats(world) == set()


def test_failing_work_becomes_overdue_with_its_store_error_and_next_attempt_until_a_retry_succeeds(world):
    for chat in chats(world, "a", "b"):
        chat.delete()
    with s3_refusing(world, "a"):
        world.run_for(minutes=1)
        assert (status(world)["overdue"], [one["id"] for one in status(world)["failing"]]) == ([], ["a"])
        world.run_for(hours=1)
        # A retry that fails again does not make it any less late.
        world.cli("retry", "acme")
        [late] = status(world)["overdue"]
    assert (late["id"], late["store"], late["error"]) == ("a", "s3", "AccessDenied")
    assert late["owed_since"] == "2026-06-01T12:00:10Z"
    assert late["next_attempt"] > world.now.isoformat()
    assert "chat a   error       s3     AccessDenied" in world.cli("status", "--overdue").out

    assert as_json(world.cli("retry", "other", "--json"))["woken"] == 0
    assert as_json(world.cli("retry", "--wait", "--json"))["woken"] == 1
    assert (stored_chats(world), status(world)["overdue"]) == (set(), [])


def test_work_that_the_eraser_never_reached_is_overdue_unless_it_is_held(world):
    for chat in chats(world, "a", "held"):
        chat.delete()
    hold(world, chat_id="held")
    world.advance(hours=1)
    assert status(world)["overdue"] == []
    world.advance(seconds=11)
    assert [(one["id"], one["waiting_on"]) for one in status(world)["overdue"]] == [("a", None)]


def test_a_hold_does_not_excuse_an_account_that_is_late_to_be_hidden(world):
    chats(world, "a")
    hold(world)
    world.api("POST", "/v1/offboardings", account_id="acme", ticket="T")
    world.advance(hours=2)
    assert [(one["kind"], one["id"]) for one in status(world)["overdue"]] == [("account", "acme")]


def test_time_under_a_hold_is_not_counted_after_its_release(world):
    chats(world, "a")[0].delete()
    hold_id = hold(world)
    world.run_for(hours=3)
    with s3_refusing(world, "a"):
        world.cli("hold", "release", hold_id, "--yes")
    assert (status(world)["overdue"], len(status(world)["failing"])) == ([], 1)


def test_a_retry_skips_no_cooldown(world):
    chats(world, "a")[0].delete()
    assert as_json(world.cli("retry", "acme", "--json"))["woken"] == 0
    assert stored_chats(world) == {"a"}


@pytest.fixture
def stuck(connected, provider):
    """`a` and `b` are deleted and the provider refuses. `alive` lives."""
    for chat in chats(connected, "a", "b", "alive"):
        remote_id = provider.add("response", f"resp_{chat.id}")
        connected.account().track(
            connection="openai", remote_id=remote_id, model="gpt-6-luna", chat_id=chat.id
        )
    provider.fail(403, method="DELETE", times=None)
    purge(connected, chat_ids=["a", "b"], request_id="r")
    connected.run_for(minutes=1)
    return connected


def pointers(world):
    return {row["remote_id"] for row in world.rows("ledger").values() if row.get("outcome") == "pending"}


def test_a_waiver_closes_only_the_copy_named_and_the_receipt_goes_on_saying_that_it_remains(stuck, provider):
    waive = ("waive", "acme", "--ticket", "RISK-9", "--chat", "a")
    assert stuck.cli(*waive, "--dry-run").code == 0
    assert stuck.cli(*waive, stdin="n\n").code == 1
    assert pointers(stuck) == {"resp_a", "resp_b", "resp_alive"}
    assert stuck.cli(*waive, "--yes", "--wait").code == 0
    assert pointers(stuck) == {"resp_b", "resp_alive"}

    receipt = stuck.receipt(chat_id="a")
    assert (receipt["state"], receipt["last_copy_lapses_at"]) == ("confirmed", None)
    assert [(copy["outcome"], copy["waived_by_ticket"]) for copy in receipt["copies"]] == [
        ("undeletable", "RISK-9")
    ]
    text = " ".join(stuck.cli("receipt", "acme", "--chat", "a").out.split())
    assert "1 copy outside our systems could not be deleted" in text
    assert "resp_a: Not deleted: waived under RISK-9" in text
    assert stuck.receipt(request_id="r")["waiting_on"] == "provider"
    assert actions(stuck).count("Copy Waived") == 1
    assert provider.stored() == {"resp_a", "resp_b", "resp_alive"}


def test_a_waiver_for_a_whole_account_never_touches_a_living_chats_pointer(stuck, monkeypatch):
    waive = ("waive", "acme", "--ticket", "T", "--yes")
    for scope in (("--chat", "alive"), ("--remote-id", "resp_alive"), ("--connection", "tokyo")):
        assert stuck.cli(*waive, *scope).code == 1
    monkeypatch.setattr(waiving, "MAX_WAIVED", 1)
    assert "Run this again" in stuck.cli(*waive).err
    assert stuck.cli(*waive, "--wait").code == 0
    assert pointers(stuck) == {"resp_alive"}
    assert stuck.receipt(request_id="r")["state"] == "confirmed"
    assert waiving.candidates(stuck.stores, "acme", Deadline(0)) == ([], True)
