"""Erases 1,000 chats from a growing PostgreSQL table, by the connector and by a plain DELETE for each.

python -m benchmarks.postgres [ROWS ...]
"""

import json
import statistics
import sys
import time
from functools import partial
from types import SimpleNamespace

from chatpurge.connectors.connections import PostgresConnection
from chatpurge.connectors.postgres.connector import Postgres
from chatpurge.connectors.protocol import Subject
from tests import postgres

CHATS, ROWS_A_CHAT, ACCOUNTS, RUNS = 1000, 10, 100, 3
_SCHEMA = """
    CREATE TABLE messages (id bigserial PRIMARY KEY, tenant text NOT NULL, chat text NOT NULL, content text);
    CREATE INDEX ON messages (tenant, chat)"""
# The rows of a chat lie apart, as they do when many chats are written at the same time.
_FILL = f"""
    INSERT INTO messages (tenant, chat, content)
    SELECT 't' || chat %% {ACCOUNTS}, 'c' || chat, repeat('x', 200)
    FROM generate_series(1, {ROWS_A_CHAT}) turn, generate_series(%s::int, %s::int, %s::int) chat
    ORDER BY turn"""


def by_connector(db, chats):
    """With its connection, its reading of the catalog, and its reads before and after."""
    table = {"table": "messages", "account": "tenant", "chat": "chat"}
    access = SimpleNamespace(secret=lambda *_, **__: db.url)
    connector = Postgres(PostgresConnection(secret="db", tables=[table]), access)
    subjects = [Subject(account, "chat", chat, chat_id=chat) for account, chat in chats]
    assert {one.outcome for one in connector.erase(subjects, time.monotonic() + 600, None)} == {"deleted"}


def by_statements(db, chats, *, together):
    """Through libpq on an open connection, with nothing read back."""
    if together:
        db.run("BEGIN")
    for account, chat in chats:
        db.run("DELETE FROM messages WHERE tenant = %s AND chat = %s", account, chat)
    if together:
        db.run("COMMIT")


WAYS = {
    "connector": by_connector,
    "plain": partial(by_statements, together=False),
    "plain_in_one_transaction": partial(by_statements, together=True),
}


def rows_read(db):
    """By scans and through indexes. A session reports its counts when it ends, or when it is told to."""
    while db.run("SELECT 1 FROM pg_stat_activity WHERE usename = %s", db.role):
        time.sleep(0.05)
    db.run("SELECT pg_stat_force_next_flush()")
    return db.run("SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables")[0][0]


def measure(server, rows):
    """The median seconds of each way. They take turns, on chats that are spread over the whole table.

    The rows that the connector makes the server read are counted too, since a busy machine cannot blur that.
    """
    total, seconds = rows // ROWS_A_CHAT, {name: [] for name in WAYS}
    step = total // CHATS - 1
    with server.database(_SCHEMA) as db:
        db.run(_FILL, 0, total - 1, 1)
        for turn, (name, erase) in enumerate([*WAYS.items()] * RUNS):
            db.run("VACUUM ANALYZE messages"), db.run("CHECKPOINT")
            numbers = range(turn, turn + CHATS * step, step)
            before = rows_read(db)
            started = time.perf_counter()
            erase(db, [(f"t{number % ACCOUNTS}", f"c{number}") for number in numbers])
            seconds[name].append(time.perf_counter() - started)
            if name == "connector":
                read = rows_read(db) - before
            assert db.run("SELECT count(*) FROM messages") == [(rows - CHATS * ROWS_A_CHAT,)]
            db.run(_FILL, numbers[0], numbers[-1], step)
    return {"rows": rows, "rows_read": read} | {
        name: round(statistics.median(own), 3) for name, own in seconds.items()
    }


if __name__ == "__main__":
    with postgres.running(fsync="on") as running:
        for size in map(int, sys.argv[1:] or (100_000, 1_000_000, 3_000_000)):
            print(json.dumps(measure(running, size)), flush=True)
