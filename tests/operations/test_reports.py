"""Reports, the daily summaries behind them, and the history that outlasts the audit window."""

import base64
import csv
import json
from fnmatch import fnmatchcase

import pytest

from chatpurge.core import keys
from chatpurge.core.clock import Deadline
from chatpurge.evidence import reports
from chatpurge.ledger import audit, coverage, history
from chatpurge.purge.erasing.batch import erase_batch
from tests.operations.sample import as_json, chats, hold, purge
from tests.world import OPERATOR, Crash


def report(world, *arguments, since="2026-06-01"):
    return as_json(world.cli("report", *arguments, "--since", since, "--json"))


def causes(found):
    return {(one["reason"], one["kind"]): one["count"] for one in found["causes"]}


def dispatch(world):
    coverage.maintain(world.stores, Deadline(60))


def stream(world):
    history.keep(world.stores, world.rows("audit").values())


def delete(world, *ids, account="acme"):
    for chat in chats(world, *ids, account=account):
        chat.delete()


def writes_a_summary(params):
    return "SUMMARY" in json.dumps(params)


def test_purges_are_counted_by_cause_day_and_account(world):
    dispatch(world)
    delete(world, "a", "b")
    delete(world, "a", account="acme2")
    chats(world, "old", "asked")
    purge(world, chat_ids=["asked"])
    world.settle()
    world.advance(days=28)
    world.settle()
    delete(world, "open")

    found = report(world, "acme")
    own = {("deleted", "chat"): 2, ("purged", "chat"): 1, ("purged", "request"): 1, ("expired", "chat"): 1}
    assert causes(found) == own
    assert (found["purges"]["count"], found["requests"]["count"], found["open"]["purges"]) == (4, 1, 1)
    assert {day["day"]: day["count"] for day in found["days"] if day["count"]} == {
        "2026-06-01": 3,
        "2026-06-29": 1,
    }
    assert found["purges_complete_from"] == "2026-06-01T00:00:00Z"
    assert causes(report(world)) == own | {("deleted", "chat"): 3}
    assert report(world, "acme2")["open"]["purges"] == 0
    assert report(world, "acme", "--until", "2026-06-01")["purges"]["count"] == 3
    assert causes(report(world, "acme", since="2026-06-02")) == {("expired", "chat"): 1}


def test_the_worst_is_exact_the_median_is_bounded_and_a_hold_is_not_lateness(world):
    delete(world, "a", "b", "c", "held")
    placed = hold(world, chat_id="held")
    world.settle()
    assert report(world)["open"]["waiting"]["hold"] == 1
    delete(world, "slow")
    world.advance(hours=2)
    assert report(world)["open"]["overdue"] == 1
    world.settle()
    assert [report(world)["purges"][name] for name in ("worst_id", "worst_seconds")] == ["slow", 7220]
    world.api("POST", "/v1/holds/release", id=placed)
    world.settle()
    figures = report(world)["purges"]
    assert [figures[name] for name in ("count", "late", "held", "median_seconds_at_most")] == [5, 1, 1, 30]


@pytest.mark.parametrize("after", [False, True])
def test_a_crash_around_the_confirming_transaction_counts_once(world, after):
    def crash(_):
        raise Crash

    delete(world, "a")
    with world.hook("TransactWriteItems", crash, after=after, when=writes_a_summary), pytest.raises(Crash):
        world.settle()
    world.settle()
    assert causes(report(world)) == {("deleted", "chat"): 1}


def test_two_erasers_at_once_count_once(world):
    delete(world, *"abcdefghij")
    with world.hook("TransactWriteItems", lambda _: world.erase(), when=writes_a_summary, times=1) as second:
        world.settle()
    assert (second.calls, report(world)["purges"]["count"]) == (1, 10)


def test_a_batch_writes_each_summary_row_once_and_none_that_the_app_can(world):
    ids = [f"c{number}" for number in range(50)]
    delete(world, *ids)
    batch, sent = [keys.record("acme", "chat", one) for one in ids], []
    with world.hook("TransactWriteItems", sent.append, when=writes_a_summary):
        for seconds in (10, 20):
            world.advance(seconds=seconds)
            erase_batch(world.pipeline, batch, Deadline(60))
    dispatch(world)
    hold(world)
    stream(world)
    rows = {key: row for key, row in world.rows("ledger").items() if key[0].startswith("SUMMARY")}
    assert [len(one["TransactItems"]) for one in sent] == [52, 52]
    assert [row["revision"] for row in rows.values()] == [1] * 4
    reserved = {pk for pk, _ in world.rows("ledger") if pk.startswith(("SUMMARY", "HISTORY", "CONTROL"))}
    assert len(reserved) == 5
    assert not any(fnmatchcase(pk, pattern) for pk in reserved for pattern in keys.APP_LEDGER_PARTITIONS)


def test_an_upgraded_deployment_says_from_when_it_is_complete(world):
    world.account().set_retention(14, actor="u1")
    world.advance(days=10)
    assert report(world)["purges_complete_from"] == "2026-06-11T12:00:00Z"
    dispatch(world)
    world.advance(days=1)
    found = report(world, since="2026-05-01")
    assert found["purges_complete_from"] == "2026-06-11T12:15:00Z"
    assert found["decisions_complete_from"] == "2026-05-14T12:00:00Z"
    assert found["decision_counts"] == {"Retention Changed": 1}
    assert not any(day["complete"] for day in found["days"])
    assert "fully counted only from 11 June 2026, 12:15" in world.cli("report", "--since", "30d").out


def test_a_longer_life_for_receipts_does_not_bring_back_what_lapsed(world):
    dispatch(world)
    world.stores.config = world.config.model_copy(update={"receipt_days": 800})
    dispatch(world)
    world.advance(days=500)
    assert report(world, since="2026-03-01")["purges_complete_from"] == "2026-06-01T00:00:00Z"


def test_decisions_outlast_the_audit_window_and_nothing_else_does(world, monkeypatch):
    monkeypatch.setattr(history, "_PAGE", 1)
    dispatch(world)
    delete(world, "a")
    for decide in (
        lambda: world.account().set_retention(14, actor="u1"),
        lambda: hold(world),
        lambda: world.stores.db.commit(audit.write(world.stores, "Export Started", "acme")),
    ):
        world.advance(seconds=1)
        decide()
    stream(world)
    stream(world)
    kept = ["Retention Changed", "Hold Placed", "Export Started"]
    assert [e["action"] for e in as_json(world.cli("audit", "acme", "--json"))["entries"]][1:] == kept
    world.advance(days=399)
    assert [e["action"] for e in as_json(world.cli("audit", "acme", "--json"))["entries"]] == kept
    assert [one["action"] for one in report(world, "acme")["decisions"]] == kept
    assert "Every record since 2027-06-07" in world.cli("audit", "acme").err
    monkeypatch.setattr(reports, "_DECISION_BYTES", 300)
    assert [report(world)[name] for name in ("decision_counts", "decisions_truncated")] == [
        {kept[0]: 1},
        True,
    ]
    world.advance(days=3)
    # The hold still stands.
    assert [e["action"] for e in as_json(world.cli("audit", "acme", "--json"))["entries"]] == ["Hold Placed"]


def test_only_an_identity_that_iam_verified_is_shown_as_verified(world):
    world.api("PUT", "/v1/retention", account_id="acme", retention_days=14, actor="u1")
    [(key, genuine)] = world.rows("audit").items()
    world.advance(seconds=1)
    world.account().set_retention(60, actor=OPERATOR)
    stream(world)
    copied = keys.Key(key[0], key[1] + "0")
    world.stores.audit.put_many({copied: genuine, keys.Key(*key): genuine | {"ticket": "changed"}})
    history.keep(world.stores, [{"pk": "A#acme", "sk": "x", "action": "Hold Placed"}])
    stream(world)

    decisions = report(world)["decisions"]
    assert [(one["verified_identity"], one["ticket"]) for one in decisions] == [
        (OPERATOR, None),
        *[(None, None)] * 2,
    ]
    assert [e["verified_identity"] for e in as_json(world.cli("audit", "acme", "--json"))["entries"]] == [
        None
    ] * 3
    hold(world)
    assert f"{OPERATOR} (verified by IAM)" in world.cli("audit", "acme").out


def test_every_form_shows_what_was_signed_and_keeps_text_as_text(world, tmp_path):
    account, files = "=<b>x", {form: tmp_path / form for form in ("html", "csv", "signed")}
    delete(world, "@slow", account=account)
    world.account(account).set_retention(14, actor="+<script>")
    world.advance(hours=2)
    world.settle()
    stream(world)
    found = report(
        world, account, "--lang", "ja", *(x for f, path in files.items() for x in (f"--{f}", path))
    )

    assert json.loads(base64.urlsafe_b64decode(files["signed"].read_text().split(".")[1] + "==")) == found
    page = files["html"].read_text("utf-8")
    assert all(part in page for part in ("<svg", "28日から14日へ", "+&lt;script&gt;", "=&lt;b&gt;x / @slow"))
    assert "<script" not in page
    with files["csv"].open(encoding="utf-8-sig", newline="") as file:
        rows = {row["row"]: row for row in csv.DictReader(file)}
    assert (rows["period"]["actor"], rows["period"]["account_id"]) == ("'+<script>", "'=<b>x")
    assert (rows["cause"]["worst_id"], rows["day"]["late"]) == ("'@slow", "1")


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["--since", "402d"], 2, "kept for 400 days"),
        (["--since", "2027-01-01"], 2, "future"),
        (["--since", "1d", "--until", "3d"], 2, "before --since"),
        (["--since", "1d", "--lang", "fr"], 2, "en, ja"),
        (["nobody", "--since", "1d"], 1, "no account"),
    ],
)
def test_a_report_that_cannot_be_made_is_refused(world, arguments, code, cause):
    result = world.cli("report", *arguments)
    assert (result.code, cause in result.err) == (code, True)
