"""Foreign keys, triggers, policies and replicas: nothing else goes, and nothing hidden is called gone."""

import pytest

from chatpurge.connectors.postgres.statements import Statements
from tests.connectors.stores import DELETED, Database, waiting
from tests.postgres import MARKS

pytestmark = MARKS
MESSAGES = Database.MESSAGES
CHATS = {"table": "chats", "account": "tenant", "chat": "id"}
SECURED = "ALTER TABLE messages ENABLE ROW LEVEL SECURITY"
REFERENCED = waiting("Postgres:ReferencedByOtherRows")


@pytest.fixture
def app(deploy, postgres):
    return deploy(Database(postgres))


def with_votes(action):
    return (
        f"{Database.SCHEMA} CREATE TABLE votes (id text, message text REFERENCES messages ON DELETE {action})"
    )


def recovers(app, *tables):
    app.world.run_for(hours=30)
    return (app.store.db.ids("messages", *tables), app.outcome()) == (set(), DELETED)


@pytest.mark.parametrize("action", ["NO ACTION", "RESTRICT", "CASCADE", "SET NULL"])
def test_children_go_before_their_parents_in_whatever_order_they_are_listed(on_tables, action):
    schema = f"""
        CREATE TABLE chats (id text PRIMARY KEY, tenant text);
        CREATE TABLE messages (id text PRIMARY KEY, chat text REFERENCES chats ON DELETE {action});
        CREATE TABLE embeddings (id text, message text REFERENCES messages ON DELETE {action}, e vector(3))"""
    children = [{"table": "messages", "parent": "chats"}, {"table": "embeddings", "parent": "messages"}]
    app, rows = on_tables(schema, CHATS, *children, may_change=["messages"]), {}
    for id in ("c1", "c10"):
        app.chat(id, items=0)
        chat = app.store.add("chats", id=id, tenant="acme")
        message = app.store.add(chat=chat)
        rows[id] = {chat, message, app.store.add("embeddings", message=message, e="[1,2,3]")}
    assert [one["items"] for one in app.trial(chat_id="c1")["subjects"]] == [3]
    app.delete()
    assert (app.store.db.ids("chats", "messages", "embeddings"), app.outcome()) == (rows["c10"], DELETED)


@pytest.mark.parametrize("action", ["NO ACTION", "RESTRICT", "CASCADE", "SET NULL"])
def test_keys_that_form_a_cycle_go_together(on_tables, action):
    schema = f"""
        CREATE TABLE chats (id text PRIMARY KEY, tenant text, last text);
        CREATE TABLE messages (id text PRIMARY KEY, chat text REFERENCES chats ON DELETE {action},
                               previous text REFERENCES messages ON DELETE {action});
        ALTER TABLE chats ADD FOREIGN KEY (last) REFERENCES messages ON DELETE {action};
        INSERT INTO chats VALUES ('c1', 'acme'), ('c2', 'acme');
        INSERT INTO messages SELECT id || '-' || n, id, id || '-' || nullif(n - 1, 0)
            FROM chats, generate_series(1, 120) n;
        UPDATE chats SET last = id || '-120'"""
    app = on_tables(schema, CHATS, {"table": "messages", "parent": "chats"})
    app.chat(items=0), app.delete()
    staying = {"c2", *(f"c2-{n}" for n in range(1, 121))}
    assert (app.store.db.ids("chats", "messages"), app.outcome()) == (staying, DELETED)


@pytest.mark.parametrize("action", ["CASCADE", "SET NULL"])
def test_a_cascade_to_a_table_that_is_not_listed_is_refused(on_tables, action):
    app = on_tables(with_votes(action), MESSAGES)
    [message] = app.chat(items=1)
    app.store.add("votes", message=message)
    tried = app.world.cli("connection", "try", "store", "acme", "--chat", "c1")
    assert (tried.code, "List votes" in " ".join(tried.err.split())) == (1, True)
    app.delete()
    assert app.store.db.run("SELECT message FROM votes") == [(message,)]
    assert (app.store.stored(), app.outcome()) == ({message}, waiting("Postgres:UnlistedCascade"))


def test_may_change_lets_a_key_be_set_to_null_but_allows_no_cascade(on_tables):
    app = on_tables(with_votes("SET NULL"), MESSAGES, may_change=["votes"])
    vote = app.store.add("votes", message=app.chat(items=1).pop())
    app.delete()
    assert (app.store.db.run("SELECT * FROM votes"), app.outcome()) == ([(vote, None)], DELETED)
    app.store.db.run("ALTER TABLE votes ADD FOREIGN KEY (message) REFERENCES messages ON DELETE CASCADE")
    assert app.trial(chat_id="c1")["error"] == "Postgres:UnlistedCascade"


def test_a_key_from_a_table_that_is_not_listed_stops_only_its_own_chat(on_tables):
    app = on_tables(with_votes("NO ACTION"), MESSAGES)
    [message], others = app.chat(items=1), [f"c{n}" for n in range(2, 7)]
    for one in others:
        app.chat(one)
    app.store.add("votes", message=message)
    assert "votes is not listed" in app.trial(chat_id="c1")["warnings"][0]
    app.delete("c1", *others)
    assert (app.store.stored(), app.outcome()) == ({message}, REFERENCED)
    assert [app.outcome(one) for one in others] == [DELETED] * 5
    app.store.db.run("DELETE FROM votes")
    assert recovers(app)


@pytest.mark.parametrize("action", ["CASCADE", "SET NULL"])
def test_no_cascade_reaches_a_fork_in_another_chat(on_tables, action):
    schema = (
        f"{Database.SCHEMA} ALTER TABLE messages ADD previous text REFERENCES messages ON DELETE {action}"
    )
    app = on_tables(schema, MESSAGES)
    [first], _, _ = app.chat("c1", items=1), app.chat("fork", items=0), app.chat("c2")
    second = app.store.add(tenant="acme", chat_id="c1", previous=first)
    third = app.store.add(tenant="acme", chat_id="c1", previous=second)
    app.store.add(tenant="acme", chat_id="c1", previous=third)
    fork = app.store.add(tenant="acme", chat_id="fork", previous=second)
    assert [one for one in app.trial(chat_id="c1")["warnings"] if "Other owners' rows" in one]
    app.delete("c1", "c2")
    assert set(app.store.db.run("SELECT id, previous FROM messages")) == {
        (first, None),
        (second, first),
        (fork, second),
    }
    assert (app.outcome("c1"), app.outcome("c2")) == (REFERENCED, DELETED)
    app.delete("fork")
    assert recovers(app)


def test_no_cascade_reaches_a_row_that_is_added_during_the_delete(on_tables, monkeypatch):
    schema = with_votes("CASCADE") + "; ALTER TABLE votes ADD tenant text, ADD chat_id text"
    app = on_tables(schema, MESSAGES, MESSAGES | {"table": "votes"})
    [message], run, added = app.chat(items=1), Statements._run, []

    def after_the_snapshot(self, where, steps, result):
        if not added and any('DELETE FROM "public"."messages"' in one for one in steps):
            self._session.run("SELECT 1")
            added.append(app.store.add("votes", message=message, tenant="acme", chat_id="c2"))
        return run(self, where, steps, result)

    monkeypatch.setattr(Statements, "_run", after_the_snapshot)
    app.delete()
    assert (app.store.db.ids("messages", "votes"), app.outcome()) == ({message, *added}, REFERENCED)


@pytest.mark.parametrize(
    ("when", "body", "error"),
    [
        ("BEFORE", "UPDATE messages SET chat_id = NULL WHERE id = OLD.id; RETURN NULL", "DeleteIgnored"),
        ("AFTER", "INSERT INTO history VALUES (OLD.content); RETURN NULL", "TriggerChangesOtherRows"),
        ("AFTER", "INSERT INTO messages (id) VALUES (OLD.id); RETURN NULL", "TriggerChangesOtherRows"),
        ("AFTER", "DELETE FROM messages WHERE chat_id = 'c2'; RETURN NULL", "TriggerChangesOtherRows"),
        ("AFTER", "DELETE FROM history; RETURN NULL", "TriggerChangesOtherRows"),
        ("BEFORE", "RAISE 'not %', OLD.content", "TriggerRefused"),
    ],
)
def test_a_trigger_that_hides_copies_or_deletes_rows_is_rolled_back(app, when, body, error):
    db = app.store.db
    app.chat("c1"), app.chat("c2")
    db.run("CREATE TABLE history AS SELECT 'earlier' AS id")
    db.on_delete("messages", body, when)
    before = db.run("SELECT * FROM messages ORDER BY id")
    assert "has a trigger" in app.trial(chat_id="c1")["warnings"][0]
    app.delete()
    assert (db.run("SELECT * FROM messages ORDER BY id"), db.ids("history")) == (before, {"earlier"})
    assert app.outcome() == waiting(f"Postgres:{error}")


@pytest.mark.parametrize(
    ("change", "error"),
    [
        (SECURED, "RowLevelSecurity"),
        (
            f"{SECURED}; CREATE POLICY p ON messages USING (tenant = 'x')",
            "RowLevelSecurity",
        ),
        (
            f"{SECURED}; CREATE POLICY p ON messages USING (true); "
            "CREATE POLICY q ON messages AS RESTRICTIVE FOR SELECT USING (false)",
            "RowLevelSecurity",
        ),
        (
            f"{SECURED}; CREATE POLICY p ON messages TO postgres USING (true)",
            "RowLevelSecurity",
        ),
        (
            "ALTER TABLE messages RENAME TO t; "
            "CREATE VIEW messages AS SELECT * FROM t WHERE current_user = 'postgres'",
            "NotATable",
        ),
        ("CREATE RULE r AS ON DELETE TO messages DO INSTEAD NOTHING", "NotSupported"),
        ("REVOKE DELETE ON messages FROM {role}", "PermissionDenied"),
        ("REVOKE SELECT ON messages FROM {role}", "PermissionDenied"),
        ("ALTER ROLE {role} SET default_transaction_read_only = on", "Replica"),
    ],
)
def test_what_hides_rows_or_forbids_the_delete_is_an_error(app, change, error):
    kept = app.chat()
    app.store.db.run(change.format(role=app.store.db.role))
    assert app.trial(chat_id="c1")["error"] == f"Postgres:{error}"
    app.delete()
    assert (app.store.stored(), app.outcome()) == (kept, waiting(f"Postgres:{error}"))


def test_a_role_with_a_policy_for_all_rows_and_no_right_to_read_content_can_erase(app):
    db = app.store.db
    db.run(
        f"REVOKE SELECT ON messages FROM {db.role}; "
        f"GRANT SELECT (tableoid, ctid, tenant, chat_id) ON messages TO {db.role}; "
        "ALTER TABLE messages ENABLE ROW LEVEL SECURITY; CREATE POLICY app ON messages USING (tenant = 'x'); "
        f"CREATE POLICY eraser ON messages TO {db.role} USING (true)"
    )
    app.chat()
    assert [one["items"] for one in app.trial(chat_id="c1")["subjects"]] == [2]
    app.delete()
    assert (app.store.stored(), app.outcome()) == (set(), DELETED)


def test_a_standby_is_refused_although_it_has_none_of_the_rows(app, postgres):
    with postgres.replica() as standby:
        url = standby.url(app.store.db.name, app.store.db.role)
        app.world.admin.client("secretsmanager").put_secret_value(SecretId="app-db", SecretString=url)
        app.chat(items=0), app.delete()
    assert app.outcome() == waiting("Postgres:Replica")


def test_a_logical_replica_is_refused(app, postgres):
    db = app.store.db
    app.chat(items=0)
    with postgres.database(f"{Database.SCHEMA} CREATE PUBLICATION p FOR TABLE messages") as origin:
        options = "create_slot = false, slot_name = NONE, enabled = false"
        db.run(f"CREATE SUBSCRIPTION s CONNECTION '{origin.owner_url}' PUBLICATION p WITH ({options})")
        tried = app.trial(chat_id="c1")
        db.run("DROP SUBSCRIPTION s")
    assert tried["error"] == "Postgres:Replica"


def test_a_row_that_the_app_has_locked_delays_only_its_own_chat(app, postgres):
    locked, _ = app.chat("c1"), app.chat("c2")
    with postgres.connect(app.store.db.name) as other, other.transaction():
        other.execute("SELECT FROM messages WHERE chat_id = 'c1' FOR UPDATE")
        app.world.account().chat("c1").delete(), app.world.account().chat("c2").delete()
        app.world.first_pass()
        assert (app.store.stored(), app.outcome()) == (locked, waiting("Postgres:Locked"))
    assert recovers(app)


def test_the_indexes_that_a_dry_run_asks_for_end_its_warnings(on_tables):
    schema = with_votes("CASCADE").replace("CREATE INDEX ON messages (tenant, chat_id);", "")
    app = on_tables(schema, MESSAGES, {"table": "votes", "parent": "messages"}, mode="observe")
    app.chat()
    warnings = app.trial(chat_id="c1")["warnings"]
    assert [one.split(",")[0] for one in warnings] == [
        "messages has no index for an offboarding",
        "messages has no index for the purge of a chat",
        "votes has no index for each delete from messages",
    ]
    assert "has no index" in app.world.cli("connection", "try", "store", "acme", "--chat", "c1").out
    for one in warnings[1:]:
        app.store.db.run(one.partition("Add one: ")[2])
    assert app.trial(chat_id="c1")["warnings"] == []


def test_a_dry_run_names_a_table_in_which_it_found_nothing(on_tables):
    schema = f"{Database.SCHEMA} CREATE TABLE notes (LIKE messages INCLUDING ALL)"
    app = on_tables(schema, MESSAGES, MESSAGES | {"table": "notes", "chat_pattern": "chat-{chat}"})
    app.chat(), app.store.add("notes", tenant="acme", chat_id="c1")
    assert [one.split(".")[0] for one in app.trial(chat_id="c1")["warnings"]] == [
        "Nothing was found in notes"
    ]
