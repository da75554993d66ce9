"""Manual purges at size: past a backlog of expired chats, and from a long spreadsheet."""

from collections import Counter
from datetime import datetime
from types import SimpleNamespace

import pytest

import chatpurge
from chatpurge.aws.dynamo import marshal
from chatpurge.aws.parallel import chunks
from chatpurge.core import clock, keys
from chatpurge.sources.builtin.rows import ChatRow
from tests.e2e.deployed import eventually
from tests.e2e.evidence import audit_rows, content, without
from tests.e2e.planting import Planted
from tests.tables import read_table

BACKLOG = 2000


def import_chats(deployed, account, chat_ids, *, age_days):
    """Chats of one message, written in batches: the library would take minutes. Returns their keys."""
    created_at = clock.now() - age_days * clock.DAY
    rows = {}
    for chat_id in chat_ids:
        chat = ChatRow(account=account, id=chat_id, user="u1", created_at=created_at, messages=1)
        message = {"version": 1, "role": "user", "content": '"hi"', "nonce": "n", "created_at": created_at}
        rows |= {chat.key: chat.stored(), keys.message(account, chat_id, 0): message}
    table = deployed.config.chats_table
    for batch in chunks(list(rows), 25):
        left = {table: [{"PutRequest": {"Item": marshal(rows[key] | key._asdict())}} for key in batch]}
        while left:
            left = deployed.client("dynamodb").batch_write_item(RequestItems=left).get("UnprocessedItems")
    return set(rows)


@pytest.fixture(scope="module")
def race(deployed):
    account, api = chatpurge.connect().create_account("backlog", 60), deployed.api()
    planted = Planted(deployed)
    planted.chat(account, "urgent")
    planted.chat(account, "stays")
    expired = import_chats(deployed, account.id, (f"old-{n}" for n in range(BACKLOG)), age_days=30)
    before = content(deployed)
    eventually(lambda: account.set_retention(14, actor="admin", dry_run=True) == BACKLOG, "the index")
    account.set_retention(14, actor="admin")

    api.post("/v1/runs")
    eventually(lambda: not any(sweep["running"] for sweep in api.get("/v1/status")["sweeps"]), "the sweep")
    request = {"account_id": account.id, "request_id": "urgent-1"}
    api.post("/v1/purges", **request, chat_ids=["urgent"], ticket="SUP-4")
    deployed.cli("run", "--wait")

    receipt = api.get("/v1/receipts", **request)
    ledger = read_table(deployed.client("dynamodb"), deployed.config.ledger_table).values()
    backlog = [row for row in ledger if row.get("account") == account.id and row.get("reason") == "expired"]
    after = content(deployed)
    return SimpleNamespace(**locals())


def test_a_manual_purge_finishes_before_a_backlog_that_was_there_first(race):
    asked, done = (
        clock.to_instant(datetime.fromisoformat(race.receipt[t])) for t in ("hidden_at", "confirmed_at")
    )
    unfinished = sum(row["hidden_at"] <= asked and row["confirmed_at"] > done for row in race.backlog)
    assert unfinished > 0
    last = max(row["confirmed_at"] for row in race.backlog)
    print(
        f"the purge was confirmed after {(done - asked) / 1000:.0f} s, with {unfinished} of the backlog "
        f"unfinished; the backlog after {(last - asked) / 1000:.0f} s"
    )


def test_the_backlog_is_erased_too_and_nothing_else_is(race):
    assert Counter(row["state"] for row in race.backlog) == {"confirmed": BACKLOG}
    purged = race.planted.keys(("backlog", "urgent"), ("backlog", "urgent", "files"))
    assert race.after == without(race.before, race.expired | purged)


@pytest.fixture(scope="module")
def spreadsheet(deployed, tmp_path_factory):
    account = chatpurge.connect().create_account("sheet")
    listed = [f"chat-{n:04}" for n in range(1200)]
    # Spread over the whole list, which is sent in parts.
    held, deleted, *purged = listed[::20]
    doomed = import_chats(deployed, account.id, [deleted, *purged], age_days=1)
    import_chats(deployed, account.id, [held, "chat-002", "chat-1200"], age_days=1)
    before = content(deployed)
    hold = deployed.cli_json("hold", "place", account.id, "--chat", held, "--ticket", "LEGAL-2")
    account.chat(deleted).delete()
    deployed.await_receipt(account.id, "erased", "confirmed", chat_id=deleted)

    file = tmp_path_factory.mktemp("sheet") / "削除依頼.csv"
    lines = [
        "削除依頼の一覧;;",
        "",
        "依頼者;Chat_ID;備考",
        *(f'佐藤;{one};"至急; 要確認"' for one in listed + listed[:5]),
    ]
    file.write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    command = ("purge", account.id, "--from-file", file, "--ticket", "SUP-5", "--request-id", "sheet-1")
    unconfirmed = deployed.cli(*command, stdin="n\n", check=False)
    readable_after_declining = len(account.chats())
    deployed.cli(*command, stdin="y\n")
    deployed.cli("run", "--wait")
    receipt = deployed.cli_json("receipt", account.id, "--request", "sheet-1")
    after, audited = content(deployed), audit_rows(deployed, account.id)
    deployed.api().post("/v1/holds/release", id=hold["id"])
    deployed.await_receipt(account.id, "confirmed", chat_id=held)
    deployed.cli("run", "--wait")
    return SimpleNamespace(**locals())


def test_a_spreadsheet_purge_takes_the_listed_chats_and_no_others(spreadsheet):
    assert spreadsheet.after.keys() == without(spreadsheet.before, spreadsheet.doomed).keys()
    assert {chat.id for chat in spreadsheet.account.chats()} == {"chat-002", "chat-1200"}


def test_every_id_of_a_spreadsheet_is_on_the_receipt_once(spreadsheet):
    expected = dict.fromkeys(spreadsheet.listed, "not_found") | dict.fromkeys(spreadsheet.purged, "purged")
    expected |= {spreadsheet.held: "held", spreadsheet.deleted: "already_gone"}
    items = spreadsheet.receipt["items"]
    assert sorted((item["id"], item["outcome"]) for item in items) == sorted(expected.items())
    print(Counter(expected.values()))


def test_a_purge_names_where_it_acts_and_asks_first(deployed, spreadsheet):
    assert spreadsheet.unconfirmed.returncode == 1
    assert deployed.root_arn.split(":")[4] in spreadsheet.unconfirmed.stderr
    assert spreadsheet.readable_after_declining == len(spreadsheet.purged) + 3


def test_a_purge_is_audited_with_its_ticket_and_the_callers_iam_identity(deployed, spreadsheet):
    operator = deployed.client("sts", "operator").get_caller_identity()["Arn"]
    rows = [row for row in spreadsheet.audited if row.get("request_id") == "sheet-1"]
    assert {(row["actor"], row["ticket"]) for row in rows} == {(operator, "SUP-5")}
    assert {row["id"] for row in rows if row["action"] == "Chat Erased"} == set(spreadsheet.purged)
