"""What every connector must do, through the whole pipeline. A new one gets a line in `STORES`."""

import json
from io import BytesIO

import pytest

from chatpurge.evidence.receipt_phrases import translated
from chatpurge.ledger import store_proofs
from chatpurge.purge.monitoring.connection_trial import Question
from functions import erase, serve, wiring
from tests.connectors.stores import (
    DELETED,
    NOT_FOUND,
    Database,
    Function,
    Index,
    Memory,
    Provider,
    Traces,
    Vectors,
)

STORES = {
    "opensearch": Index,
    "postgres": Database,
    "agentcore_memory": Memory,
    "langfuse": Traces,
    "s3vectors": Vectors,
    "openai": Provider,
    "lambda": Function,
}
REAL_SERVERS = ("opensearch", "postgres")
SEARCHED = (*REAL_SERVERS, "agentcore_memory", "langfuse")
# A provider and a function are taken at their word.
READ_BACK = (*SEARCHED, "s3vectors")
WRONG = [
    ("opensearch", {"index": "nowhere"}, "OpenSearch:NoSuchIndex"),
    ("opensearch", {"index": "nowhere*"}, "OpenSearch:NoSuchIndex"),
    ("opensearch", {"chat_field": "chat"}, "OpenSearch:NoSuchField"),
    ("opensearch", {"account_field": "text"}, "OpenSearch:NotAKeyword"),
    ("opensearch", {"secret": "missing"}, "Secret:ResourceNotFoundException"),
    ("postgres", {"tables": [Database.MESSAGES | {"table": "Messages"}]}, "Postgres:NoSuchTable"),
    ("postgres", {"tables": [Database.MESSAGES | {"chat": "chat"}]}, "Postgres:NoSuchColumn"),
    ("postgres", {"tables": [Database.MESSAGES | {"chat": "embedding"}]}, "Postgres:UnsupportedType"),
    ("postgres", {"database": "nowhere"}, "Postgres:NoSuchDatabase"),
    ("postgres", {"secret": "other-keys"}, "Postgres:LoginRefused"),
    ("postgres", {"tls": "verify"}, "Postgres:UntrustedCertificate"),
    ("agentcore_memory", {"memory": "other-0123456789"}, "AgentCore:ResourceNotFoundException"),
    ("langfuse", {"project": "project2"}, "Langfuse:WrongProject"),
    ("langfuse", {"secret": "other-keys"}, "Http401"),
    ("langfuse", {"account_tag": "tenant:{account}"}, "Langfuse:TraceLacksAccountTag"),
    ("s3vectors", {"index": "other"}, "S3Vectors:NotFoundException"),
    ("openai", {"secret": "other-keys"}, "Http401"),
    ("lambda", {"function": "other"}, "Lambda:ResourceNotFoundException"),
]


def case(name, *more):
    marks = [pytest.mark.slow, pytest.mark.xdist_group(name)] if name in REAL_SERVERS else []
    return pytest.param(name, *more, marks=marks)


def each(names=STORES):
    return pytest.mark.parametrize("store", [case(name) for name in names], indirect=True)


@pytest.fixture
def store(request):
    server = [request.getfixturevalue(request.param)] if request.param in REAL_SERVERS else []
    return STORES[request.param](*server)


@each()
def test_guarantee_2_a_chat_goes_and_nothing_else(deploy, store):
    app = deploy(store)
    going = app.chat("c1") | app.chat("Chat-1")
    staying = {id for chat_id in ("c10", "C1", "Chat-2", "chat-1") for id in app.chat(chat_id, items=1)}
    staying |= app.chat("c1", account="acme2") | app.chat("c1", account="Acme")
    app.world.account().chat("c1").delete()
    app.world.run_for(seconds=app.world.config.cooldown_seconds - 1)
    assert store.stored() == going | staying

    app.delete("Chat-1")
    assert store.stored() == staying
    assert app.outcome("c1") == app.outcome("Chat-1") == DELETED


@each()
def test_guarantee_2_an_id_is_only_text(deploy, store):
    app = deploy(store)
    staying = app.chat("c1", items=1) | app.chat("c2", items=1)
    for chat_id in store.odd_ids:
        app.chat(chat_id, items=1)
    app.delete(*store.odd_ids)
    assert store.stored() == staying
    assert [app.outcome(one) for one in store.odd_ids] == [DELETED] * len(store.odd_ids)


@each()
def test_guarantee_2_a_users_chats_go_and_no_namesakes(deploy, store):
    app = deploy(store)
    app.chat("c1"), app.chat("c2")
    staying = app.chat("c3", user="u10") | app.chat("c1", account="acme2")
    app.world.advance(seconds=1)
    request = app.decide("purges", user_id="u1")["request_id"]
    assert store.stored() == staying
    assert app.world.receipt(request_id=request)["state"] == "confirmed"


@each((*SEARCHED, "lambda"))
def test_guarantee_3_offboarding_also_erases_what_has_no_chat_any_more(deploy, store):
    app = deploy(store)
    app.chat("c1"), store.put("acme", "forgotten", "u2")
    staying = app.chat("c1", account="acme2") | {store.put("acm", "forgotten", "u2")}
    app.decide("offboardings")
    assert store.stored() == staying
    assert app.world.receipt()["state"] == "confirmed"


@each()
@pytest.mark.parametrize(("what", "selection"), [("purges", {"user_id": "u1"}), ("offboardings", {})])
def test_guarantee_5_a_hold_keeps_the_copies_until_it_is_released(deploy, store, what, selection):
    app = deploy(store)
    held, _ = app.chat("c1"), app.chat("c2")
    hold = app.decide("holds", chat_id="c1")
    app.decide(what, **selection)
    assert store.stored() == held

    app.world.api("POST", "/v1/holds/release", id=hold["id"])
    app.world.run_for(hours=8)
    # AgentCore files events under their user, so the user's own pass can delete them before the chat's does.
    is_users_too = isinstance(store, Memory) and "user_id" in selection
    assert store.stored() == set()
    assert app.outcome() in ([DELETED, NOT_FOUND] if is_users_too else [DELETED])


@each()
def test_guarantee_6_an_outage_delays_only_its_own_part(deploy, store):
    beside = Traces() if isinstance(store, Function) else Function()
    app = deploy(store, beside)
    waiting = app.chat()
    beside.put("acme", "c1", "u1")
    store.go_down()
    app.delete()
    assert not [key for key in app.world.content() if "c1" in str(key)]
    assert (beside.stored(), app.outcome(connection="beside")) == (set(), (False, DELETED[1]))
    assert store.stored() == waiting
    assert [outcome for outcome, error in app.outcome()[1] if error] == ["pending"]

    store.heal()
    app.world.run_for(hours=4)
    assert (store.stored(), app.outcome()) == (set(), DELETED)


@each(READ_BACK)
def test_guarantee_7_a_delete_that_did_nothing_is_not_called_deleted(deploy, store):
    app = deploy(store)
    kept = app.chat()
    store.ignore_deletes()
    app.delete()
    is_confirmed, outcomes = app.outcome()
    assert (store.stored(), is_confirmed, {outcome for outcome, _ in outcomes}) == (kept, False, {"pending"})

    store.heal()
    app.world.run_for(hours=5)
    assert (store.stored(), app.outcome()) == (set(), DELETED)


@each(SEARCHED)
def test_guarantee_4_the_second_pass_finds_a_late_write(deploy, store):
    app = deploy(store)
    app.chat(items=0)
    app.world.account().chat("c1").delete()
    app.world.first_pass()
    assert app.outcome() == (False, NOT_FOUND[1])
    store.put("acme", "c1", "u1")
    app.world.run_for(hours=4)
    assert (store.stored(), app.outcome()) == (set(), DELETED)


@pytest.mark.parametrize(("store", "settings", "error"), [case(*one) for one in WRONG], indirect=["store"])
def test_guarantee_7_a_wrong_setting_is_an_error_and_never_nothing_found(deploy, store, settings, error):
    app = deploy(store, **settings)
    kept = app.chat()
    if not isinstance(store, Function | Provider):
        tried = app.world.cli("connection", "try", "store", "acme", "--chat", "c1")
        assert (tried.code, tried.out, f"{error}. " in tried.err) == (1, "", True)
    app.world.account().chat("c1").delete()
    app.world.first_pass()
    assert (store.stored(), app.outcome()) == (kept, (False, {("pending", error)}))


@each(SEARCHED)
def test_guarantee_7_a_receipt_names_what_the_store_keeps_in_both_languages(deploy, store):
    app = deploy(store)
    app.chat()
    app.delete()
    keeps = app.world.pipeline.connectors["store"].keeps
    assert app.remains(chat_id="c1") == {one.what for one in keeps} != set()
    assert app.world.receipt(chat_id="c1")["last_copy_lapses_at"] is None
    assert not [
        text for one in keeps for text in (one.what, one.note) if text and translated(text, "ja").isascii()
    ]


@each()
def test_a_receipt_calls_a_store_ours_and_only_a_model_provider_a_provider(deploy, store):
    app = deploy(store)
    app.chat(items=1)
    app.delete()
    text = " ".join(app.world.cli("receipt", "acme", "--chat", "c1").out.split())
    is_provider, keeps = isinstance(store, Provider), bool(app.world.pipeline.connectors["store"].keeps)
    assert ("Deleted at providers" in text, "Deleted in our other stores" in text) == (
        is_provider,
        not is_provider,
    )
    assert ("A provider's periods" in text, "copies held by" in text) == (is_provider, is_provider)
    assert ("copies in our other stores" in text, "Our store “store”: " in text) == (keeps, keeps)


@each(SEARCHED)
def test_guarantee_7_an_observed_store_is_tried_but_not_touched_or_called_erased(deploy, store):
    app = deploy(store, mode="observe")
    kept = app.chat()
    assert "Once it is enforced" in app.world.cli("connection", "try", "store", "acme", "--chat", "c1").out
    calls = store.calls()
    app.delete()
    assert store.calls() == calls > 0
    assert (store.stored(), app.outcome()) == (kept, (True, {("undeletable", "Observed")}))
    users_own = {one for one in app.remains(chat_id="c1") if "of the user and not of one chat" in one}
    assert app.remains(chat_id="c1") - users_own == {"Data in this store"}
    assert len(users_own) == isinstance(store, Memory)


def shown(app, account="acme"):
    places = json.loads(app.world.cli("show", account, "--chat", "c1", "--json").out)["places"]
    return [one for one in places if one["holder"] == "Connection store"]


@each(SEARCHED)
def test_guarantee_7_show_gives_no_date_for_an_observed_store(deploy, store):
    app = deploy(store, mode="observe")
    app.chat()
    assert [(one["kept_by"], one["goes_at"]) for one in shown(app)] == [("store", None)] * (
        1 + isinstance(store, Memory)
    )


@each(SEARCHED)
@pytest.mark.parametrize("mode", ["observe", "enforce"])
def test_a_store_of_one_account_is_not_asked_about_another_or_named_to_it(deploy, store, mode):
    app = deploy(store, account="acme2", mode=mode)
    kept = app.chat() | app.chat(account="acme2")
    assert (bool(shown(app)), bool(shown(app, "acme2"))) == (False, True)
    app.delete()
    assert (store.calls(), store.stored(), app.outcome()) == (0, kept, (True, set()))
    assert app.remains(chat_id="c1") == set()
    app.delete(account="acme2")
    assert app.outcome(account="acme2")[1] != set()


def ledger_but_proofs(app):
    return {key: row for key, row in app.world.rows("ledger").items() if key[0] != store_proofs.PARTITION}


@each(SEARCHED)
def test_only_a_dry_run_that_finds_something_proves_the_settings(deploy, store):
    app = deploy(store)
    app.chat("empty", items=0), app.chat("c1")
    proven = []
    for chat_id in ("empty", "c1"):
        app.trial(chat_id=chat_id)
        proven.append(any(one.found_at for one in store_proofs.read(app.world.stores).values()))
    assert proven == [False, True]


@each(READ_BACK)
def test_a_dry_run_counts_what_a_purge_then_deletes_and_changes_nothing(deploy, store):
    app = deploy(store)
    app.chat("c1", items=3), app.chat("c2"), app.chat("c10", user="u10"), app.chat("c1", account="acme2")
    hold = app.decide("holds", chat_id="c2")
    # The first function that needs the deployment's terms stores them, whatever it was called for.
    app.world.pipeline.terms.refresh()
    before = store.stored(), app.world.content(), ledger_but_proofs(app)

    tried = app.world.cli("connection", "try", "store", "acme", "--user", "u1", "--json")
    chats = {
        (one["id"], one["items"], one["held"])
        for one in json.loads(tried.out)["subjects"]
        if one["kind"] == "chat"
    }
    assert (tried.code, chats) == (0, {("c1", 3, False), ("c2", 2, True)})
    assert "would delete 3 items" in app.world.cli("connection", "try", "store", "acme", "--chat", "c1").out
    assert "do not match" in app.world.cli("connection", "try", "store", "acme", "--chat", "c").out
    assert (store.stored(), app.world.content(), ledger_but_proofs(app)) == before

    app.world.api("POST", "/v1/holds/release", id=hold["id"])
    app.decide("purges", user_id="u1")
    assert len(before[0] - store.stored()) == 5


@each(["lambda", "openai"])
def test_a_dry_run_is_refused_where_asking_would_be_deleting(deploy, store):
    app = deploy(store)
    kept = app.chat()
    tried = app.world.cli("connection", "try", "store", "acme", "--chat", "c1")
    assert (tried.code, "cannot be tried" in tried.err, store.stored()) == (1, True, kept)


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        (["nowhere", "acme", "--chat", "c1"], 1, "the connections are: store"),
        (["store", "acmee", "--chat", "c1"], 1, "there is no account"),
        (["store", "acme"], 2, "exactly one of --chat, --user"),
        (["store", "acme", "--chat", "c1", "--user", "u1"], 2, "exactly one of --chat, --user"),
    ],
)
def test_a_dry_run_needs_a_connection_an_account_and_one_subject(deploy, arguments, code, said):
    app = deploy(Traces())
    app.chat()
    tried = app.world.cli("connection", "try", *arguments)
    assert (tried.code, said in tried.err) == (code, True)


def test_the_apis_function_passes_a_dry_run_to_the_erasers(deploy, monkeypatch):
    app = deploy(Traces())
    app.chat()
    monkeypatch.setenv("CHATPURGE_ERASE_FUNCTION", "chatpurge-erase")
    monkeypatch.setattr(wiring, "stores", lambda: app.world.stores)
    monkeypatch.setattr(wiring, "pipeline", lambda: app.world.pipeline)

    def invoke(params):
        assert params["FunctionName"] == "chatpurge-erase"
        return {"Payload": BytesIO(json.dumps(erase.handler(json.loads(params["Payload"]), None)).encode())}

    with app.world.hook("Invoke", invoke):
        trial = serve._ask_eraser(Question(connection="store", account_id="acme", chat_id="c1"))
    assert [(one.id, one.items) for one in trial.subjects] == [("c1", 2)]


def test_guarantee_3_a_function_is_told_of_each_file_of_a_deleted_folder(deploy):
    app = deploy(Function())
    account = app.world.account()
    folder, other = (account.create_folder("Q3", folder_id=one) for one in ("f1", "f10"))
    of_a_chat = account.create_chat("u1", chat_id="c1", folder_id="f1").attach("a.csv", b"1")
    (
        app.store.put_for_file("acme", of_a_chat.id),
        app.store.put_for_file("acme", folder.attach("b.csv", b"2").id),
    )
    staying = app.store.put_for_file("acme", other.attach("c.csv", b"3").id)
    folder.delete()
    app.world.run_for(hours=4)
    assert (app.store.stored(), app.world.receipt(folder_id="f1")["state"]) == ({staying}, "confirmed")


@pytest.mark.parametrize(("settings", "days"), [({"backup_days": 35}, [35]), ({}, [])])
def test_guarantee_7_a_receipt_lists_the_backups_behind_a_function(deploy, settings, days):
    app = deploy(Function(), **settings)
    app.chat(), app.delete()
    lines = [
        one for one in app.world.receipt(chat_id="c1")["remaining_copies"] if "this store" in one["what"]
    ]
    assert [one["days"] for one in lines if one["lapses_at"]] == days == [one["days"] for one in lines]
    assert not translated("Backups of this store", "ja").isascii()
