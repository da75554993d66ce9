"""Data turns up after its purge was confirmed, and is erased although nobody runs a command."""

import chatpurge
from chatpurge.aws.dynamo import marshal
from chatpurge.core import keys
from tests.e2e.deployed import eventually
from tests.e2e.evidence import content, outside_the_content_stores
from tests.e2e.planting import Sandbox, post_file
from tests.tables import read_table

LATE, COPIED_BACK = "late-upload", "copied-back"


def test_guarantee_4_uploads_that_outlast_the_second_pass_are_erased(deployed):
    account = chatpurge.connect().account(LATE)
    account.create_chat("u2", chat_id="c10").attach("stays.csv", b"stays")
    staying = content(deployed)
    chat = account.create_chat("u1", chat_id="c1")
    upload, sandbox = chat.upload("slow.zip", max_bytes=9), Sandbox(chat)
    deployed.cli("purge", LATE, "--user", "u1", "--request-id", "r1", "--ticket", "SUP-9", "--yes", "--wait")
    first = deployed.await_receipt(LATE, "confirmed", request_id="r1")
    assert content(deployed) == staying

    # The periods here last seconds, so the URL and the credentials still work.
    hold = deployed.api().post("/v1/holds", account_id=LATE, user_id="u1", ticket="LEGAL-9")["id"]
    assert post_file(upload, b"late").status == 204
    sandbox.write("minutes-of-the-board.txt", b"late")
    deployed.await_receipt(LATE, waiting_on="hold", chat_id="c1")
    assert deployed.receipt(LATE, request_id="r1")["state"] == "hidden"
    assert len(content(deployed).keys() - staying.keys()) == 2

    deployed.cli("hold", "release", hold, "--ticket", "LEGAL-9", "--yes")
    second = deployed.await_receipt(LATE, "confirmed", request_id="r1")
    assert content(deployed) == staying
    assert second["erased_at"] > first["erased_at"]
    assert "minutes-of-the-board" not in repr(outside_the_content_stores(deployed))


def test_guarantee_4_the_scheduled_check_erases_rows_that_were_copied_back(deployed):
    config, dynamodb = deployed.config, deployed.client("dynamodb")

    def all_confirmed():
        deployed.api().post("/v1/runs", sweep=False)
        ledger = read_table(dynamodb, config.ledger_table).values()
        states = [row["state"] for row in ledger if row.get("account") == COPIED_BACK and "state" in row]
        return states == ["confirmed"] * 3

    def traces():
        return {mark for mark in ("<OLD>", "<KEPT>") if mark in repr(content(deployed))}

    account = chatpurge.connect().account(COPIED_BACK)
    chat, deleted = account.create_chat("u1", "<OLD>", "c1"), account.create_chat("u1", "<OLD>", "c2")
    chat.append("user", "<KEPT>")
    chat.append("user", "<OLD>", "m1")
    backup = [row for key, row in read_table(dynamodb, config.chats_table).items() if COPIED_BACK in key[0]]
    chat.rename("New")
    chat.delete_message("m1")
    deleted.delete()
    eventually(all_confirmed, "the first purges")

    for row in backup:
        dynamodb.put_item(TableName=config.chats_table, Item=marshal(row))
    assert [(one.title, [said.content for said in one.messages()]) for one in account.chats()] == [
        ("", ["<KEPT>"])
    ]
    # With no round on record, the next slice starts one, as it does after `check_days`.
    dynamodb.delete_item(TableName=config.ledger_table, Key=marshal(keys.CHECK._asdict()))
    answer = deployed.client("lambda").invoke(FunctionName=f"{deployed.stack_name}-check_store")
    assert "FunctionError" not in answer, deployed.logs("check_store")
    eventually(lambda: all_confirmed() and traces() == {"<KEPT>"}, "the second purges")
