"""The TypeScript example keeps its chats in PostgreSQL, and an offboarding event erases one of its users."""

import itertools
import json
import re
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
import urllib3

from chatpurge.local import isolated
from chatpurge.local.processes import ProcessGroup
from tests import postgres, typescript
from tests.e2e.deployed import eventually
from tests.e2e.evidence import content, outbound_events, outside_the_content_stores
from tests.provider_mock import ProviderMock

ACME, OTHER = "node", "node2"
LEAVING, HELD, NEIGHBOUR, NAMESAKE = (ACME, "u1"), (ACME, "u10"), (ACME, "u100"), (OTHER, "u1")
# The namesake is another account's user, with the same ids as the one who leaves.
CHATS = {LEAVING: ["c1", "c2"], HELD: ["c10"], NEIGHBOUR: ["c100"], NAMESAKE: ["c1"]}
SECRET = "Churn in Osaka"


@pytest.fixture(scope="module")
def stores(deployed):
    """Not `set_up_outside`: the database would then be on the receipts of the other stories."""
    schema = (typescript.EXAMPLE / "schema.sql").read_text()
    with ProviderMock("openai") as mock, postgres.running() as server, server.database(schema) as db:
        # Earlier stories' living chats have `resp_1` and so on. A copy with their id would count as shared.
        mock.numbers = itertools.count(9001)
        connections = json.loads((typescript.EXAMPLE / "connections.json").read_text())
        connections["app-openai"]["base_url"] = mock.base_url
        for name, value in {"app-openai-key": mock.key, "app-db": db.url}.items():
            deployed.client("secretsmanager").create_secret(Name=name, SecretString=value)
        deployed.redeploy(connections=connections)
        yield SimpleNamespace(mock=mock, db=db)


@pytest.fixture(scope="module")
def backend(deployed, stores, tmp_path_factory):
    """Calls the running example as a user. The example has the app's policy and no more."""
    server = typescript.build(typescript.copied(tmp_path_factory.mktemp("typescript")))
    variables = deployed.variables("app") | {
        "CHATPURGE_API_URL": deployed.outputs["ApiUrl"],
        "NODE_EXTRA_CA_CERTS": deployed.variables("app").get("AWS_CA_BUNDLE", ""),
        "DATABASE_URL": stores.db.owner_url,
        "OPENAI_API_KEY": stores.mock.key,
        "OPENAI_BASE_URL": stores.mock.base_url,
        "PORT": "0",
    }
    with ProcessGroup("The example", ["node", server], environment=isolated(variables)) as node:

        def address():
            assert node.process.poll() is None, node.printed()
            return re.search(r"Listening on (\S+)\n", node.printed())

        url = eventually(address, "the example to listen")[1]

        def call(user, method, path, text=None):
            headers = {"X-Account": user[0], "X-User": user[1]}
            body = text and {"text": text}
            answer = urllib3.request(
                method, url + path, json=body, headers=headers, timeout=300, retries=False
            )
            assert answer.status < 500, f"{answer.data.decode()}\n{deployed.logs('register')}"
            return answer

        yield call


def rows(db):
    """Every row of the three tables, by its user."""
    found = {}
    for account, user, *row in db.run(
        "SELECT account_id, user_id, 'message', m::text FROM messages m UNION ALL "
        "SELECT account_id, user_id, 'embedding', e::text FROM embeddings e "
        "LEFT JOIN messages ON id = message_id UNION ALL "
        "SELECT account_id, user_id, 'memory', m::text FROM memories m"
    ):
        found.setdefault((account, user), set()).add(tuple(row))
    return found


@pytest.fixture(scope="module")
def story(deployed, stores, backend, tmp_path_factory):
    mock, db, work, responses = stores.mock, stores.db, tmp_path_factory.mktemp("story"), {}
    for user, chats in CHATS.items():
        earlier = mock.stored()
        for chat in chats:
            assert backend(user, "POST", f"/chats/{chat}/messages", SECRET).json()["text"] == "Hello"
        backend(user, "POST", "/memories", SECRET)
        responses[user] = mock.stored() - earlier
    intruder = backend(NEIGHBOUR, "POST", "/chats/c1/messages", SECRET).status
    before = rows(db)

    hold = deployed.api().post("/v1/holds", account_id=ACME, user_id=HELD[1], ticket="LEGAL-7")
    with outbound_events(deployed) as inbox:
        for (account, user), ticket in ((HELD, "HR-41"), (LEAVING, "HR-42")):
            deployed.send_event("User Offboarded", {"account_id": account, "user_id": user, "ticket": ticket})
        deployed.await_receipt(ACME, "confirmed", ticket="HR-42")
        deployed.await_receipt(ACME, waiting_on="hold", chat_id="c10")

        def confirmations(events):
            return [one["detail"] for one in events if one["detail-type"] == "Request Confirmed"]

        confirmed = confirmations(inbox.take_until(confirmations, "the confirmation"))
    while_held = SimpleNamespace(rows=rows(db), responses=mock.stored())
    reads = {
        user: backend(user, "GET", f"/chats/{chats[0]}/messages").status for user, chats in CHATS.items()
    }
    found = {user: len(backend(user, "POST", "/search", "churn").json()) for user in CHATS}
    late_write = backend(LEAVING, "POST", "/chats/c1/messages", SECRET).status

    file, key = work / "receipt.jws", work / "key.pem"
    deployed.cli("receipt", ACME, "--ticket", "HR-42", "--signed", file)
    key.write_text(deployed.api().get("/v1/public-key")["pem"])
    signed = deployed.cli_json("verify", file, "--key", key)

    deployed.cli("hold", "release", hold["id"], "--ticket", "LEGAL-7", "--yes")
    deployed.await_receipt(ACME, "confirmed", ticket="HR-41")
    released = SimpleNamespace(rows=rows(db), responses=mock.stored())
    return SimpleNamespace(**locals())


def test_the_user_leaves_postgres_and_the_provider_and_the_others_stay_whole(story):
    assert {user: len(own) for user, own in story.before.items()} == {
        user: 4 * len(chats) + 1 for user, chats in CHATS.items()
    }
    assert [len(own) for own in story.responses.values()] == [2, 1, 1, 1]
    for stage, staying in (
        (story.while_held, (HELD, NEIGHBOUR, NAMESAKE)),
        (story.released, (NEIGHBOUR, NAMESAKE)),
    ):
        assert stage.rows == {user: story.before[user] for user in staying}
        assert stage.responses == {one for user in staying for one in story.responses[user]}


def test_the_backend_shows_nothing_that_is_gone_even_while_a_hold_keeps_its_rows(story):
    assert story.reads == {LEAVING: 404, HELD: 404, NEIGHBOUR: 200, NAMESAKE: 200}
    assert story.found == {LEAVING: 0, HELD: 0, NEIGHBOUR: 2, NAMESAKE: 2}
    assert (story.intruder, story.late_write) == (409, 410)


def test_it_ends_in_a_confirmation_with_the_ticket_and_a_signed_receipt(story):
    assert {(one["account_id"], one["ticket"]) for one in story.confirmed} == {(ACME, "HR-42")}
    signed = story.signed
    assert (signed["state"], signed["ticket"]) == ("confirmed", "HR-42")
    assert {one["id"] for one in signed["items"] if one["kind"] == "chat"} == {"c1", "c2"}
    answers = {one["answer"] for one in signed["stores"] if one["name"] == "app-db"}
    assert answers == {"answered"}


@pytest.mark.usefixtures("story")
def test_no_content_reached_chatpurge_and_the_backends_calls_ran_in_their_own_function(deployed):
    places = outside_the_content_stores(deployed) | {"chats": repr(content(deployed))}
    assert [name for name, text in places.items() if SECRET in text] == []
    assert deployed.logs("register")


@pytest.mark.usefixtures("story")
def test_an_import_purges_an_expired_chat_from_postgres_and_a_user_deletes_a_living_one(
    deployed, stores, backend, tmp_path
):
    before, table = stores.db.ids("messages"), ["chat_id,user_id,created_at"]
    ids = {}
    for chat, days in (("old", 40), ("recent", 10)):
        named = {"account_id": ACME, "chat_id": chat, "user_id": NEIGHBOUR[1]}
        ids[chat] = stores.db.insert("messages", **named, role="user", content=SECRET)
        table.append(f"{chat},{NEIGHBOUR[1]},{datetime.now(UTC) - timedelta(days=days)}")
    (tmp_path / "chats.csv").write_text("\n".join(table))

    done = deployed.cli_json("import", ACME, tmp_path / "chats.csv", "--yes")
    assert (done["living"], done["expiring"]) == (1, 1)
    deployed.await_receipt(ACME, "confirmed", chat_id="old")
    assert stores.db.ids("messages") == before | {ids["recent"]}

    assert backend(HELD, "DELETE", "/chats/recent").status == 404
    assert backend(NEIGHBOUR, "DELETE", "/chats/recent").status == 204
    deployed.await_receipt(ACME, "confirmed", chat_id="recent")
    assert stores.db.ids("messages") == before
