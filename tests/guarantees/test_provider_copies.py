"""Copies at providers and in the user's own stores, through the whole pipeline."""

import json
from io import BytesIO

import pytest
from openai import OpenAI

import chatpurge
from chatpurge.ledger import accounts
from chatpurge.purge.erasing import due_copies
from chatpurge.purge.monitoring import status
from tests.guarantees.ways import standing
from tests.library.kit import full_chat, offboard, place_hold, record
from tests.provider_mock import Answer

VECTORS = {"vectors": {"provider": "lambda", "function": "erase-embeddings"}}


def outcomes(world, **subject):
    return {copy["remote_id"]: copy["outcome"] for copy in world.receipt(**subject)["copies"]}


def pointers(world):
    return {row.get("remote_id") for (pk, _), row in world.rows("ledger").items() if pk == "COPY#acme"}


def test_an_ordinary_completion_that_was_never_stored_leaves_an_end_date(connect, provider):
    world = connect()
    chat = world.account().create_chat(user="u1", chat_id="c1")
    client = chatpurge.tracked(
        OpenAI(api_key=provider.key, base_url=provider.base_url), chat, connection="main"
    )
    completion = client.chat.completions.create(model="gpt-6-luna", messages=[])
    # As in a project that does not log calls.
    provider.objects.clear()
    chat.delete()
    world.settle()
    assert outcomes(world, chat_id="c1") == {completion.id: "not_found"}
    assert world.receipt(chat_id="c1")["last_copy_lapses_at"] == "2026-07-01T12:00:00Z"


def test_guarantee_7_each_copy_has_its_own_outcome_and_a_404_is_never_deleted(connect, provider, store_copy):
    world = connect()
    account = world.account()
    chat = account.create_chat(user="u1", chat_id="c1")
    deleted, batch, refused = (
        store_copy(account, kind, chat_id="c1") for kind in ("response", "batch", "file")
    )
    account.track(connection="main", remote_id="resp_of_another_project", chat_id="c1")
    provider.fail(403, path=refused, times=None)
    chat.delete()
    world.settle()

    expected = {deleted: "deleted", batch: "undeletable", "resp_of_another_project": "not_found"}
    assert outcomes(world, chat_id="c1") == expected | {refused: "pending"}
    assert standing(world, chat_id="c1") == ("erased", "provider")
    assert (provider.stored(), pointers(world)) == ({batch, refused}, {refused})

    provider.heal()
    world.run_for(hours=1)
    assert outcomes(world, chat_id="c1") == expected | {refused: "deleted"}
    assert standing(world, chat_id="c1") == ("confirmed", None)
    assert (provider.stored(), pointers(world)) == ({batch}, set())


@pytest.mark.parametrize("fault", [500, "drop"])
def test_guarantee_6_an_outage_at_a_provider_does_not_hold_up_our_own_stores(
    connect, provider, store_copy, fault
):
    world = connect()
    for chat_id in ("c1", "untracked"):
        full_chat(world.account(), chat_id).delete()
    copy = store_copy(world.account(), chat_id="c1")
    provider.fail(fault, times=None)
    world.advance(minutes=15)
    world.erase()
    assert (world.content(), provider.stored()) == ({}, {copy})

    world.run_for(minutes=61)
    assert standing(world, chat_id="untracked") == ("confirmed", None)
    assert standing(world, chat_id="c1") == ("erased", "provider")
    assert [(one.id, one.store) for one in status.overdue(world.stores)] == [("c1", "main")]


def test_guarantee_3_a_responses_inputs_and_outputs_all_go_despite_429s(connect, provider):
    world = connect()
    chat, other = (world.account().create_chat(user="u1", chat_id=name) for name in ("c1", "c10"))
    with OpenAI(api_key=provider.key, base_url=provider.base_url, max_retries=0) as openai:
        kept = chatpurge.tracked(openai, other, connection="main").responses.create(model="m", input="hi").id
        client = chatpurge.tracked(openai, chat, connection="main")
        given = client.files.create(file=("a.csv", b"1"), purpose="user_data")
        tool = {"type": "code_interpreter", "container": {"type": "auto", "file_ids": [given.id]}}
        list(client.responses.create(model="m", input="plot it", tools=[tool], stream=True))
    assert len(provider.stored()) == 5
    provider.fail(429, method="DELETE", times=10)
    chat.delete()
    world.settle()
    assert (provider.faults_left, provider.stored()) == (0, {kept})
    assert list(outcomes(world, chat_id="c1").values()) == ["deleted"] * 4


def test_the_next_try_waits_as_long_as_retry_after_asks(connect, provider, store_copy):
    world = connect()
    world.account().create_chat(user="u1", chat_id="c1").delete()
    copy = store_copy(world.account(), "file", chat_id="c1")
    provider.fail(Answer(429, headers={"Retry-After": "600"}))
    world.run_for(minutes=24)
    assert (provider.stored(), len(provider.requests)) == ({copy}, 1)
    world.run_for(minutes=2)
    assert provider.stored() == set()


def test_more_copies_than_one_pass_takes_all_go(connect, provider, store_copy, monkeypatch):
    monkeypatch.setattr(due_copies, "POINTERS_PER_PASS", 2)
    world = connect()
    chat = world.account().create_chat(user="u1", chat_id="c1")
    copies = [store_copy(world.account(), chat_id="c1") for _ in range(5)]
    chat.delete()
    world.first_pass()
    assert provider.stored() == set()
    assert outcomes(world, chat_id="c1") == dict.fromkeys(copies, "deleted")


def test_a_copy_goes_with_its_owner_and_no_sooner(connect, provider):
    world = connect()
    account = world.account()
    folder = account.create_folder("F")
    first, second = (account.create_chat(user="u1", folder_id=folder.id) for _ in range(2))
    with OpenAI(api_key=provider.key, base_url=provider.base_url, max_retries=0) as openai:
        copies = [
            chatpurge.tracked(openai, owner, connection="main").responses.create(model="m", input="hi").id
            for owner in (first, second, folder, account)
        ]
    for event, left in (
        (first.delete, copies[1:]),
        (folder.delete, copies[3:]),
        (lambda: offboard(world), []),
    ):
        event()
        world.first_pass()
        assert provider.stored() == set(left)


def test_a_folders_copy_has_no_retention_period(connect, provider, store_copy):
    world = connect()
    account = world.account()
    account.create_folder("F", folder_id="f1")
    account.create_chat(user="u1", chat_id="c1", folder_id="f1")
    kept = store_copy(account, "vector_store", folder_id="f1")
    store_copy(account, chat_id="c1", folder_id="f1")
    world.advance(days=365)
    world.settle()
    assert provider.stored() == pointers(world) == {kept}


def test_a_copy_outside_any_chat_expires_by_the_accounts_period(connect, provider, store_copy):
    world = connect()
    account = world.deployment.create_account("acme", retention_days=14)
    store_copy(account)
    longer = store_copy(world.account("other"))
    world.advance(milliseconds=1)
    younger = store_copy(account)
    world.advance(days=14, milliseconds=-1)
    world.settle()
    assert provider.stored() == {younger, longer}
    world.settle()
    assert (provider.stored(), pointers(world)) == ({longer}, set())


def test_guarantee_5_a_hold_on_the_account_keeps_copies_outside_any_chat(connect, provider, store_copy):
    world = connect()
    copy = store_copy(world.account())
    place_hold(world)
    world.advance(days=28)
    world.settle()
    assert provider.stored() == {copy}


def test_tracking_twice_is_one_copy_and_a_call_that_stored_nothing_is_none(connect, provider, store_copy):
    world = connect()
    account = world.account()
    chat = account.create_chat(user="u1", chat_id="c1")
    copy = store_copy(account, "file", chat_id="c1")
    account.track(connection="main", kind="file", remote_id=copy, chat_id="c1")
    account.track(connection="main", model="gpt-6-luna", chat_id="c1")
    chat.delete()
    world.settle()
    assert provider.calls() == [f"DELETE /v1/files/{copy}"]
    assert (outcomes(world, chat_id="c1"), pointers(world)) == ({copy: "deleted"}, set())


def answering(world, calls, answer):
    def invoke(params):
        calls.append(json.loads(params["Payload"]))
        return {"Payload": BytesIO(json.dumps(answer).encode())}

    return world.hook("Invoke", invoke)


def test_a_lambda_connection_hears_of_every_purge_in_both_passes(connect):
    world = connect(VECTORS)
    folder = world.account().create_folder("F", folder_id="f1")
    chat = world.account().create_chat(user="u1", chat_id="c1", folder_id="f1")
    file, calls = chat.attach("a", b"1"), []
    with answering(world, calls, {"outcome": "deleted"}):
        file.delete()
        chat.delete()
        world.run_for(minutes=14)
        assert calls == []
        world.settle()
        common = {"version": 1, "account_id": "acme", "chat_id": "c1", "folder_id": "f1"}
        assert sorted(calls, key=lambda call: call["kind"]) == [
            *[common | {"kind": "chat", "id": "c1"}] * 2,
            *[common | {"kind": "file", "id": file.id}] * 2,
        ]
        folder.delete()
        offboard(world)
        world.settle()
    assert {(call["kind"], call["id"]) for call in calls[4:]} == {("folder", "f1"), ("account", "acme")}
    assert outcomes(world, chat_id="c1") == {"c1": "deleted"}


@pytest.mark.parametrize("answer", [{"outcome": "pending"}, {"errorMessage": "boom"}])
def test_a_lambda_connections_answer_counts_as_a_providers_does(connect, answer):
    world = connect(VECTORS)
    full_chat(world.account()).delete()
    with answering(world, [], answer):
        world.run_for(hours=2)
    assert world.content() == {}
    assert standing(world, chat_id="c1") == ("erased", "provider")
    assert record(world, "c1")["error_store"] == "vectors"
    with answering(world, [], {"outcome": "undeletable"}):
        world.run_for(hours=2)
    receipt = world.receipt(chat_id="c1")
    assert (receipt["state"], receipt["last_copy_lapses_at"]) == ("confirmed", None)
    assert "vectors" in [copy["holder"] for copy in receipt["remaining_copies"]]


def test_a_purge_reaches_the_copies_of_a_chat_whose_rows_a_restore_has_lost(connect, provider, store_copy):
    world = connect()
    account = world.account()
    account.create_folder("Q3", folder_id="f")
    account.create_chat("u2", chat_id="kept")
    backup = world.rows()
    account.create_chat("u1", chat_id="lost", folder_id="f").write_scratch("plot.py", b"1")
    lost, kept = store_copy(account, chat_id="lost"), store_copy(account, chat_id="kept")
    for pk, sk in world.rows().keys() - backup.keys():
        world.dynamodb.delete_item(TableName="chats", Key={"pk": {"S": pk}, "sk": {"S": sk}})

    request = world.api("POST", "/v1/purges", account_id="acme", chat_ids=["lost"], ticket="T-1")[
        "request_id"
    ]
    world.settle()

    assert outcomes(world, request_id=request) == {lost: "deleted"}
    assert pointers(world) == {kept}
    assert world.content() == backup


def test_a_copy_tracked_in_the_cooldown_leaves_no_marker_behind(connect, store_copy):
    world = connect()
    account = world.account()
    chat = account.create_chat("u1")
    store_copy(account, chat_id=chat.id)
    chat.delete()
    store_copy(account, chat_id=chat.id)

    world.settle()

    assert [key for key in world.rows("ledger") if key[0].startswith("COPY#")] == []


def test_a_copy_tracked_after_an_attached_account_was_erased_is_deleted(connect, store_copy):
    world = connect()
    accounts.ensure(world.stores, "acme", attached=True)
    world.api("POST", "/v1/offboardings", account_id="acme", ticket="T-1")
    world.settle()

    late = store_copy(world.account(), chat_id="unknown")
    world.settle()

    assert (outcomes(world), pointers(world)) == ({late: "deleted"}, set())
