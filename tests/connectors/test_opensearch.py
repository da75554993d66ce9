"""What is particular to OpenSearch, against the real server."""

import pytest

from chatpurge.core import clock
from tests.connectors.stores import DELETED, OUT_OF_REACH, Index, waiting
from tests.provider_mock import Answer

pytestmark = pytest.mark.slow

OWNERS = {
    "file_field": "file_id",
    "folder_field": "folder_id",
    "user_field": "user_id",
    "created_field": "created",
}
KEYWORD = {"type": "keyword"}


def first_try(app):
    app.world.account().chat("c1").delete()
    app.world.first_pass()
    return app.outcome()


@pytest.mark.parametrize(
    ("mapping", "error"),
    [
        ({"type": "text"}, "NotAKeyword"),
        (KEYWORD | {"normalizer": "lowercase"}, "FieldChangesIds"),
        (KEYWORD | {"null_value": "c1"}, "FieldChangesIds"),
        (KEYWORD | {"ignore_above": 127}, "FieldDropsLongIds"),
        (KEYWORD | {"index": False}, "FieldNotSearchable"),
        (KEYWORD | {"doc_values": False}, "FieldLacksDocValues"),
    ],
)
def test_one_index_of_a_pattern_that_would_miss_or_mix_up_ids_stops_it_all(
    deploy, opensearch, mapping, error
):
    index = Index(opensearch)
    app = deploy(index, index=f"{index.name}*")
    index.create(f"{index.name}-old", chat_id=mapping)
    kept = app.chat() | {index.add(f"{index.name}-old", tenant="acme", chat_id="C1")}
    assert (first_try(app), index.stored()) == (waiting(f"OpenSearch:{error}"), kept)


@pytest.mark.parametrize("kind", ["nested", "object"])
def test_a_field_may_be_inside_an_object_that_is_not_nested(deploy, opensearch, kind):
    index = Index(opensearch, meta={"type": kind, "properties": {"chat": KEYWORD}})
    app = deploy(index, chat_field="meta.chat")
    app.chat(items=0)
    document = index.add(tenant="acme", meta={"chat": "c1"})
    app.delete()
    refused = (waiting("OpenSearch:FieldNotSearchable"), {document})
    assert (app.outcome(), index.stored()) == (refused if kind == "nested" else (DELETED, set()))


def test_a_dynamic_mappings_keyword_works_through_an_alias_of_several_indices(deploy, opensearch):
    index = Index(opensearch)
    app = deploy(index, index=f"{index.name}-all", chat_field="thread.keyword")
    index.create(f"{index.name}-old", shards=2)
    staying = set()
    for name in (index.name, f"{index.name}-old"):
        opensearch.call("PUT", f"{name}/_alias/{index.name}-all")
        index.add(name, tenant="acme", thread="Chat-1")
        staying.add(index.add(name, tenant="acme", thread="Chat-2"))
    app.chat("Chat-1", items=0)
    app.delete("Chat-1")
    assert (app.outcome("Chat-1"), index.stored()) == (DELETED, staying)


def test_a_multi_field_that_older_documents_lack_is_refused_until_it_is_filled(deploy, opensearch):
    index = Index(opensearch, chat_id={"type": "text"})
    app = deploy(index, chat_field="chat_id.raw")
    app.chat()
    opensearch.call(
        "PUT",
        f"{index.name}/_mapping",
        {"properties": {"chat_id": {"type": "text", "fields": {"raw": KEYWORD}}}},
    )
    assert first_try(app) == waiting("OpenSearch:FieldNotFilled")
    opensearch.call("POST", f"{index.name}/_update_by_query")
    app.world.run_for(hours=4)
    assert (app.outcome(), index.stored()) == (DELETED, set())


@pytest.mark.parametrize("named", ["*", "-all"])
@pytest.mark.parametrize("trouble", ["closed", "unassigned", "blocked"])
def test_an_index_that_cannot_be_read_or_written_is_not_passed_over(deploy, opensearch, trouble, named):
    index = Index(opensearch)
    app, old = deploy(index, index=index.name + named), f"{index.name}-old"
    if trouble == "unassigned":
        nowhere = {"routing.allocation.require._name": "nowhere"}
        opensearch.call(
            "PUT",
            f"{old}?wait_for_active_shards=0",
            {"settings": nowhere, "mappings": {"properties": Index.FIELDS}},
        )
    else:
        index.create(old)
        index.add(old, tenant="acme", chat_id="c1")
    opensearch.call("PUT", f"{index.name},{old}/_alias/{index.name}-all")
    if trouble == "closed":
        opensearch.call("POST", f"{old}/_close")
    if trouble == "blocked":
        opensearch.call("PUT", f"{old}/_settings", {"blocks.write": True})
    app.chat(items=0)
    if trouble == "unassigned":
        # The real refresh would wait a minute for the shard.
        index.mock.fail(Answer(200, {"_shards": {"failed": 0}}), path="_refresh", times=None)
    error = {
        "closed": "OpenSearch:index_closed_exception",
        "unassigned": "OpenSearch:ShardsFailed",
        "blocked": "Http403",
    }
    assert first_try(app) == waiting(error[trouble])


@pytest.mark.parametrize(
    ("action", "answer", "error"),
    [
        ("_refresh", {"_shards": {"total": 2, "successful": 1, "failed": 1}}, "ShardsFailed"),
        ("_count", {"count": 0, "_shards": {"total": 2, "successful": 1, "failed": 0}}, "ShardsFailed"),
        ("_count", {}, "BadAnswer"),
        ("_search", {"_shards": {"total": 1, "successful": 1, "failed": 0}}, "BadAnswer"),
        ("_search", {"_shards": {"total": 2, "successful": 1, "failed": 1}}, "ShardsFailed"),
        ("_mapping", {"status": "ok"}, "BadAnswer"),
        ("_delete_by_query", {"deleted": 1, "timed_out": True}, "TimedOut"),
        ("_delete_by_query", {"deleted": 1, "failures": [{"status": 500}]}, "ShardsFailed"),
        ("_delete_by_query", {"deleted": 0, "version_conflicts": 2}, "VersionConflict"),
    ],
)
def test_a_partial_answer_is_no_success(deploy, opensearch, action, answer, error):
    index = Index(opensearch)
    app = deploy(index)
    kept = app.chat()
    index.mock.fail(Answer(200, answer), path=action, times=None)
    assert (first_try(app), index.stored()) == (waiting(f"OpenSearch:{error}"), kept)


def test_a_document_without_an_account_stays_and_keeps_the_purge_open(deploy, opensearch):
    index = Index(opensearch)
    app = deploy(index)
    app.chat(), app.chat("c2")
    unclear = index.add(chat_id="c1")
    assert app.trial(chat_id="c1")["error"] == "OpenSearch:DocumentsLackAField"
    app.delete("c1", "c2")
    assert (app.outcome(), app.outcome("c2")) == (waiting("OpenSearch:DocumentsLackAField"), DELETED)
    assert index.stored() == {unclear}


def test_a_folders_file_outlives_its_chat_and_a_users_later_documents_stay(deploy, opensearch):
    index = Index(opensearch)
    app = deploy(index, **OWNERS)
    account, mine = app.world.account(), {"tenant": "acme", "user_id": "u1", "created": clock.now()}
    folder = account.create_folder("Q3", folder_id="f1")
    file = account.create_chat("u1", chat_id="c1", folder_id="f1").attach("a.csv", b"1")
    index.add(**mine, chat_id="c1", folder_id="f1"), index.add(**mine)
    of_file, of_folder = (
        index.add(**mine, chat_id="c1", folder_id="f1", file_id=file.id),
        index.add(**mine, folder_id="f1"),
    )
    staying = {
        index.add(**mine | other) for other in ({"tenant": "acme2"}, {"user_id": "u10"}, {"folder_id": "f10"})
    }
    app.world.advance(seconds=1)
    staying.add(index.add(**mine | {"created": clock.now() + 60_000}))

    app.decide("purges", user_id="u1")
    assert index.stored() == {of_file, of_folder, *staying}
    file.delete()
    app.world.run_for(hours=4)
    assert index.stored() == {of_folder, *staying}
    folder.delete()
    app.world.run_for(hours=4)
    assert index.stored() == staying


def test_chats_share_deletes_that_are_bounded_and_no_document_is_fetched(deploy, opensearch, monkeypatch):
    monkeypatch.setattr("chatpurge.connectors.opensearch_index.DOCUMENTS_A_DELETE", 4)
    index = Index(opensearch)
    app = deploy(index, secret="search", snapshot_days=14)
    index.secret("search", index.mock.password)
    for number in range(5):
        app.chat(f"c{number}")
    app.delete(*(f"c{number}" for number in range(5)))
    actions = [one.path.partition("?")[0].rpartition("/")[2] for one in index.mock.requests]
    assert (index.stored(), app.outcome(), actions.count("_delete_by_query")) == (set(), DELETED, 3)
    assert set(actions) == {"_mapping", "_refresh", "_count", "_search", "_delete_by_query"}
    assert {one.json["size"] for one in index.mock.requests if "/_search" in one.path} == {0}
    assert {one.headers["Authorization"].split()[0] for one in index.mock.requests} == {"Basic"}
    assert app.world.receipt(chat_id="c1")["last_copy_lapses_at"].startswith("2026-06-15")


def test_a_dry_run_shows_that_the_eraser_may_not_delete(deploy, opensearch):
    index = Index(opensearch)
    app = deploy(index)
    app.chat()
    index.mock.fail(403, path="_delete_by_query", times=None)
    assert app.trial(chat_id="c1")["error"] == "Http403"


def test_guarantee_3_a_deleted_folder_takes_its_files_documents(deploy, opensearch):
    index = Index(opensearch)
    app = deploy(index, **OWNERS)
    account = app.world.account()
    folder = account.create_folder("Q3", folder_id="f1")
    file = account.create_chat("u1", chat_id="c1", folder_id="f1").attach("a.csv", b"1")
    index.add(tenant="acme", folder_id="f1", file_id=file.id, chat_id="c1")
    index.add(tenant="acme", folder_id="f1", file_id=folder.attach("b.csv", b"2").id)
    staying = {
        index.add(tenant=one, folder_id=id, file_id="x") for one, id in (("acme", "f10"), ("acme2", "f1"))
    }
    folder.delete()
    app.world.run_for(hours=4)
    assert (index.stored(), app.world.receipt(folder_id="f1")["state"]) == (staying, "confirmed")


def test_a_document_of_several_files_or_folders_goes_with_the_last(deploy, opensearch, monkeypatch):
    monkeypatch.setattr("chatpurge.connectors.opensearch_index.IDS_A_PAGE", 1)
    index = Index(opensearch)
    app = deploy(index, **OWNERS)
    first, second = (app.world.account().create_folder("Q", folder_id=one) for one in ("f1", "f2"))
    files = [first.attach(name, b"1") for name in ("a.csv", "b.csv")]
    of_files = index.add(tenant="acme", folder_id="f1", file_id=[one.id for one in files])
    of_folders = index.add(tenant="acme", folder_id=["f1", "f2"])
    left = []
    for one in (*files, first, second):
        one.delete()
        app.world.run_for(hours=4)
        left.append(index.stored())
    assert left == [{of_files, of_folders}, {of_folders}, {of_folders}, set()]


def test_guarantee_5_a_folders_document_that_names_a_held_chat_waits_for_the_release(deploy, opensearch):
    index = Index(opensearch)
    app = deploy(index, **OWNERS)
    folder = app.world.account().create_folder("Q3", folder_id="f1")
    app.chat("c2", user="u2", items=0)
    index.add(tenant="acme", folder_id="f1", file_id="x")
    held = index.add(tenant="acme", folder_id="f1", file_id="y", chat_id="c2")
    hold = app.decide("holds", user_id="u2")
    folder.delete()
    app.world.run_for(hours=4)
    assert index.stored() == {held}
    app.release(hold)
    assert (index.stored(), app.world.receipt(folder_id="f1")["state"]) == (set(), "confirmed")


@pytest.mark.parametrize("named", ["*", "-all"])
@pytest.mark.parametrize(
    ("cold", "outcome"),
    [
        (Answer(200, {"indices": [{"index": "old"}]}), OUT_OF_REACH),
        (Answer(403), OUT_OF_REACH),
        (Answer(200, {"indices": []}), DELETED),
    ],
)
def test_guarantee_7_nothing_is_called_gone_while_an_index_may_be_cold(
    deploy, opensearch, named, cold, outcome
):
    index = Index(opensearch)
    app = deploy(index, index=index.name + named)
    opensearch.call("PUT", f"{index.name}/_alias/{index.name}-all")
    index.mock.fail(cold, path="_cold/indices/_search", times=None)
    app.chat()
    app.delete()
    asked = {one.json["filters"]["index_pattern"] for one in index.mock.requests if "_cold" in one.path}
    assert (index.stored(), app.outcome(), asked) == (set(), outcome, {f"{index.name}*"})


def test_guarantee_3_an_empty_string_names_no_owner(deploy, opensearch):
    index = Index(opensearch)
    app = deploy(index, **OWNERS)
    app.chat(items=0)
    blank = {"tenant": "acme", "user_id": "u1", "created": clock.now(), "file_id": "", "folder_id": ""}
    index.add(**blank, chat_id="c1"), index.add(**blank, chat_id="")
    app.world.advance(seconds=1)
    app.decide("purges", user_id="u1")
    assert index.stored() == set()
