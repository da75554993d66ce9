"""Reaching PostgreSQL: its secret, TLS, and time limits."""

import json
import re
import socket
import time

import pytest

from chatpurge.connectors.postgres import login
from chatpurge.connectors.protocol import Subject
from chatpurge.core.copies import Attempt
from tests.connectors.stores import DELETED, Database
from tests.postgres import MARKS, PASSWORD
from tests.provider_mock import Answer, LoopbackServer

pytestmark = MARKS
C1 = Subject("acme", "chat", "c1", chat_id="c1")


def set_secret(app, value):
    app.world.admin.client("secretsmanager").put_secret_value(SecretId="app-db", SecretString=value)


def test_a_secret_that_rds_manages_works_and_its_rotation_is_followed(deploy, postgres):
    store = Database(postgres)
    place = {"host": "127.0.0.1", "port": postgres.port}
    store.connection = lambda: Database.connection(store) | place | {"database": store.db.name}
    app = deploy(store, secret="rds!db-1")
    store.secret("rds!db-1", json.dumps({"username": store.db.role, "password": PASSWORD}))
    app.chat()
    assert app.trial(chat_id="c1")["error"] is None
    store.db.run(f"ALTER ROLE {store.db.role} PASSWORD 'rotated'")
    rotated = json.dumps({"username": store.db.role, "password": "rotated"})
    app.world.admin.client("secretsmanager").put_secret_value(SecretId="rds!db-1", SecretString=rotated)
    assert app.trial(chat_id="c1")["error"] is None
    app.delete()
    assert (store.stored(), app.outcome()) == (set(), DELETED)


def test_a_wrong_secret_is_named_without_its_text_and_a_corrected_one_works_at_once(deploy, postgres):
    app = deploy(Database(postgres))
    db, _ = app.store.db, app.chat()
    for secret in ("hunter2", "{hunter2", "mysql://u:hunter2@127.0.0.1/d", f"{db.url}?dbname=hunter2"):
        set_secret(app, secret)
        tried = app.trial(chat_id="c1")
        assert (tried["error"], "hunter2" in str(tried)) == ("Secret:NotADatabaseLogin", False)
    whole = {"username": db.role, "password": PASSWORD, "host": "127.0.0.1", "port": postgres.port}
    set_secret(app, json.dumps(whole))
    assert app.trial(chat_id="c1")["error"] == "Secret:NoHostOrDatabase"
    set_secret(app, json.dumps(whole | {"dbname": db.name, "engine": "postgres"}))
    assert app.trial(chat_id="c1")["error"] is None


def test_prismas_schema_parameter_chooses_the_tables(deploy, postgres):
    app = deploy(Database(postgres))
    app.store.db.run('CREATE SCHEMA "App"; CREATE TABLE "App".messages (LIKE messages)')
    set_secret(app, f"{app.store.db.url}?schema=App&connection_limit=5")
    kept, _ = app.chat(), app.store.add('"App".messages', tenant="acme", chat_id="c1")
    app.delete()
    assert app.store.db.ids("messages", '"App".messages') == kept


@pytest.mark.parametrize(
    ("host", "has_ca", "tls", "error"),
    [
        ("localhost", True, None, None),
        ("127.0.0.1", True, None, "Postgres:UntrustedCertificate"),
        ("localhost", False, None, "Postgres:UntrustedCertificate"),
        ("localhost", False, "unverified", None),
    ],
)
def test_off_loopback_the_certificate_must_be_trusted_and_for_the_host(
    deploy, postgres, monkeypatch, host, has_ca, tls, error
):
    monkeypatch.setattr(login, "LOOPBACK", ())
    app = deploy(Database(postgres), host=host, tls=tls, ca=str(postgres.certificate) if has_ca else None)
    set_secret(app, f"{app.store.db.url}?sslmode=disable")
    app.chat()
    assert app.trial(chat_id="c1")["error"] == error
    lines = [one for one in postgres.log.read_text().splitlines() if f"user={app.store.db.role} " in one]
    assert {"SSL enabled" in one for one in lines} == (set() if error else {True})


def test_an_rds_host_is_verified_against_the_authorities_that_amazon_publishes(deploy, postgres, monkeypatch):
    class TrustStore(LoopbackServer):
        def answer(self, request):
            return Answer(200, postgres.certificate.read_bytes())

    assert login._RDS_HOST.fullmatch("app.cluster-abc123.eu-west-1.rds.amazonaws.com")
    assert not login._RDS_HOST.fullmatch("app.proxy-abc123.eu-west-1.rds.amazonaws.com")
    app = deploy(Database(postgres), host="localhost", tls="verify")
    app.chat()
    with TrustStore() as server:
        monkeypatch.setattr(login, "RDS_AUTHORITIES", f"{server.origin}/bundle.pem")
        monkeypatch.setattr(login, "_RDS_HOST", re.compile("localhost"))
        server.fail(503)
        errors = [app.trial(chat_id="c1")["error"] for _ in range(2)]
    login._rds_authorities.cache_clear()
    assert errors == ["Postgres:NoRdsCertificates", None]


def test_a_server_that_never_answers_is_given_up_on(deploy, postgres):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        app = deploy(Database(postgres), port=silent.getsockname()[1])
        [answer] = app.world.pipeline.connectors["store"].erase([C1], time.monotonic() + 2, None)
    assert answer in (Attempt("pending", "Postgres:Unreachable"), None)


def test_the_server_ends_a_statement_at_the_deadline_and_nothing_is_half_done(deploy, postgres):
    app = deploy(Database(postgres))
    kept = app.chat()
    app.store.db.on_delete("messages", "PERFORM pg_sleep(3600); RETURN OLD")
    [answer] = app.world.pipeline.connectors["store"].erase([C1], time.monotonic() + 3, None)
    assert (answer is None or answer.outcome == "pending", app.store.stored()) == (True, kept)
    # This needs the table's lock, so it would fail if the delete were still running.
    app.store.db.run("SET lock_timeout = '60s'; DROP TABLE messages")
