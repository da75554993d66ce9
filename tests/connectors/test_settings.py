"""Settings that could mix up owners are refused before a deploy."""

import subprocess
import sys
from itertools import product

import pytest

from chatpurge import InvalidInput
from chatpurge.connectors.id_patterns import IdPattern
from chatpurge.connectors.opensearch import OpenSearch
from chatpurge.deployment.settings import Settings

SEARCH = {
    "provider": "opensearch",
    "base_url": "https://search.invalid",
    "index": "messages",
    "account_field": "tenant",
    "chat_field": "chat_id",
}
MEMORY = {"provider": "agentcore_memory", "memory": "chats-0123456789"}
TRACES = {"provider": "langfuse", "base_url": "https://traces.invalid", "secret": "keys", "project": "p1"}

MESSAGE = {"table": "Message", "account": "tenantId", "chat": "chatId"}


def database(*tables, **settings):
    return {"provider": "postgres", "secret": "app-db", "tables": list(tables), **settings}


def namespace(text):
    return {"preset": "langgraph_store", "namespace": text}


def read(connection):
    return Settings.from_context({"connections": {"store": connection}}, emulated=False).connections["store"]


@pytest.mark.parametrize(
    ("connection", "said"),
    [
        (SEARCH | {"account_field": None}, "two accounts may use one id"),
        (SEARCH | {"account_field": "chat_id"}, "the same field"),
        *((SEARCH | {"index": one}, "index") for one in ("*", "_all", "a,b", "a/../b", "a*b")),
        (SEARCH | {"chat_field": "chat*"}, "chat_field"),
        (SEARCH | {"user_field": "user_id"}, "go together"),
        (SEARCH | {"file_field": "file_id"}, "needs `folder_field`"),
        (SEARCH | {"base_url": "https://abc.us-east-1.aoss.amazonaws.com"}, "Serverless"),
        (MEMORY | {"actor": "{user}"}, "two accounts may use one id"),
        (MEMORY | {"actor": "{account}{user}"}, "must stand between"),
        (MEMORY | {"actor": "{account}"}, "{user} once"),
        (MEMORY | {"session": "{account}:{chat}"}, "allows only"),
        (TRACES, "two accounts may use one id"),
        (TRACES | {"session": "{account}:{chat}", "user": "{user}"}, "two accounts may use one id"),
        (TRACES | {"session": "{account}:{chat.id}"}, "{chat} once"),
        (TRACES | {"account_tag": "{account}"}, "account_tag"),
        (TRACES | {"account_tag": "a:{account}", "session": "{account}:{chat}"}, "not in both"),
        (database(), "at least 1"),
        (database({"table": "m", "chat": "c"}), "two accounts may use one id"),
        (database({"preset": "langgraph_saver"}), "two accounts may use one id"),
        (database({"table": "m"}, account="acme"), "name either the columns"),
        (database({"preset": "langgraph"}), "the presets are"),
        (database(MESSAGE | {"user": "userId"}), "go together"),
        (database(MESSAGE | {"file": "fileId"}), "needs `folder`"),
        (database(MESSAGE | {"chat": "tenantId"}), "the same column"),
        (database(MESSAGE | {"table": "m" * 64}), "63 bytes"),
        (database(MESSAGE, MESSAGE | {"chat": "id"}), "listed twice"),
        (database(MESSAGE, {"table": "e", "parent": "message"}), "must lead to a listed table"),
        (
            database({"table": "a", "parent": "b"}, {"table": "b", "parent": "a"}),
            "must lead to a listed table",
        ),
        (database(namespace("{account}.u-{user}")), "a whole label"),
        (database(namespace("{account}.{user}"), namespace("{account}.chats.{chat}")), "overlap"),
        (database(MESSAGE, secret="rds!db-1"), "set `host` and `database`"),
        (database(MESSAGE, secret="postgresql://u:p@127.0.0.1/d"), "secret"),
        (database(MESSAGE, ca="missing.pem"), "certificates in PEM"),
        (database(MESSAGE, time_zone="UTC+9"), "such as UTC"),
    ],
)
def test_refused(connection, said):
    with pytest.raises(InvalidInput) as refusal:
        read(connection)
    assert said in str(refusal.value)


@pytest.mark.parametrize(
    "host", ["vpc-my-chats-abc123.eu-west-1.es.amazonaws.com", "search-my-chats-abc123.aos.eu-west-1.on.aws"]
)
def test_amazons_endpoint_names_its_domain_and_region(host):
    connection = read(SEARCH | {"base_url": f"https://{host}"})
    assert (connection.domain, connection.region) == ("my-chats", "eu-west-1")


@pytest.mark.parametrize("text", ["{account}:{user}", "a{user}::{account}:", ":{account}a:{user}"])
def test_a_name_is_read_as_exactly_the_accounts_that_can_write_it(text):
    pattern, writers = IdPattern(text, "user"), {}
    ids = ["".join(one) for size in range(1, 6) for one in product("a:", repeat=size)]
    for account, user in product(ids, ids):
        if len(account + user) <= 6:
            writers.setdefault(pattern.name(account, user), set()).add(account)
            assert pattern.id_in(account, pattern.name(account, user)) == user
    assert {name: pattern.accounts_in(name) for name in writers} == writers


@pytest.mark.parametrize(
    ("settings", "days"),
    [
        ({"snapshot_days": 1}, 14),
        ({"snapshot_days": 1, "secret": "s", "domain": "chats"}, 14),
        ({"snapshot_days": 1, "secret": "s", "base_url": "https://vpc-a.cn-north-1.es.amazonaws.com.cn"}, 14),
        ({"snapshot_days": 30}, 30),
        ({"snapshot_days": 1, "secret": "s"}, 1),
        ({}, None),
    ],
)
def test_amazon_keeps_snapshots_for_14_days_whatever_the_setting_says(settings, days):
    assert [one.days for one in OpenSearch(read(SEARCH | settings), None).keeps] == [days]


def test_postgres_settings_reach_the_functions_unchanged():
    memories = {"table": "memories", "account": "tenant_id", "user": "user_id", "created": "created_at"}
    given = database(MESSAGE, memories, namespace("{account}.{user}"), backup_days=7)
    settings = Settings.from_context({"connections": {"db": given}}, emulated=False)
    assert Settings.model_validate_json(settings.model_dump_json()).connections == settings.connections


def test_the_postgres_driver_is_not_loaded_without_such_a_connection():
    program = "import sys, functions.erase, chatpurge.connectors.registry; sys.exit('pg8000' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
