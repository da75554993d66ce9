"""A real PostgreSQL server with pgvector for tests, installed from conda-forge. It listens on loopback alone.

with postgres.running() as server, server.database("CREATE TABLE messages (...)") as db:
    db.url          # for the connection's secret: a role that may only read and delete
    db.owner_url    # for the app under test
    db.insert("messages", id="m1", tenant="acme"), db.ids("messages"), db.run("SELECT ...")
"""

import signal
import socket
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import count
from urllib.parse import quote

import psycopg
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from psycopg import sql

from chatpurge.local.processes import ProcessGroup
from tests.conda_servers import hand_over, installed, unprivileged

PACKAGES = ("postgresql=18", "pgvector=0.8")
MARKS = [pytest.mark.slow, pytest.mark.xdist_group("postgres")]
# Every role's. A URL has to encode it.
PASSWORD = "p@ss:w/rd %41"
_START_SECONDS = 120
_numbers = count(1)


class Database:
    def __init__(self, server, name, connection):
        self.server, self.name, self.role, self._connection = server, name, f"{name}_eraser", connection
        self.url, self.owner_url = server.url(name, self.role), server.url(name)

    def run(self, statement, *parameters):
        """As the owner. Without parameters it may be several statements."""
        cursor = self._connection.execute(statement, parameters or None)
        return cursor.fetchall() if cursor.description else None

    def insert(self, table, **row):
        """Gives the row's `id` as text. `table` is SQL, so it can have a schema and quotes."""
        columns, values = map(sql.Identifier, row), map(sql.Literal, row.values())
        statement = sql.SQL("INSERT INTO {} ({}) VALUES ({}) RETURNING id::text")
        return self.run(statement.format(sql.SQL(table), *map(sql.SQL(", ").join, (columns, values))))[0][0]

    def ids(self, *tables):
        return {id for table in tables for [id] in self.run(f"SELECT id::text FROM {table}")}

    def on_delete(self, table, body, when="BEFORE"):
        self.run(
            f"CREATE FUNCTION on_delete() RETURNS trigger SECURITY DEFINER LANGUAGE plpgsql "
            f"AS $$ BEGIN {body}; END $$; "
            f"CREATE TRIGGER on_delete {when} DELETE ON {table} FOR EACH ROW EXECUTE FUNCTION on_delete()"
        )

    def logins(self):
        """How often the eraser's role has connected."""
        return self.server.log.read_text().count(f"connection authorized: user={self.role} ")


class Server:
    def __init__(self, prefix, data, port):
        self._prefix, self._data, self.port = prefix, data, port
        self.log = data.with_suffix(".log")
        # It is for `localhost`, and is its own authority.
        self.certificate = data / "server.crt"

    def url(self, database="postgres", user="postgres"):
        return f"postgresql://{user}:{quote(PASSWORD, safe='')}@127.0.0.1:{self.port}/{database}"

    def connect(self, database="postgres"):
        return psycopg.connect(self.url(database), autocommit=True, sslmode="disable", gssencmode="disable")

    @contextmanager
    def database(self, schema=""):
        """A new one, with the extension `vector`. The eraser's role gets rights on later tables too."""
        name = f"app{next(_numbers)}"
        with self.connect() as admin:
            admin.execute(f"CREATE DATABASE {name}")
            try:
                with self.connect(name) as connection:
                    db = Database(self, name, connection)
                    db.run(
                        f"CREATE ROLE {db.role} LOGIN PASSWORD '{PASSWORD}'; CREATE EXTENSION vector; "
                        f"ALTER DEFAULT PRIVILEGES GRANT SELECT, DELETE ON TABLES TO {db.role}; "
                        f"ALTER DEFAULT PRIVILEGES GRANT USAGE ON SCHEMAS TO {db.role}; {schema}"
                    )
                    yield db
            finally:
                admin.execute(f"DROP DATABASE {name} WITH (FORCE)")

    @contextmanager
    def replica(self):
        """A standby with what the server holds now."""
        data = self._data.with_name(f"replica{next(_numbers)}")
        _tool(self._prefix, "pg_basebackup", "-d", self.url(), "-D", data, "-R", "-c", "fast", "--no-sync")
        with _serving(self._prefix, data) as standby:
            yield standby


@contextmanager
def running(**settings):
    """`settings` go into postgresql.conf. By default nothing is flushed to disk, which makes tests faster."""
    with installed("PostgreSQL", *PACKAGES) as (prefix, work):
        work.mkdir()
        (work / "password").write_text(PASSWORD)
        hand_over(work)
        data = work / "data"
        options = ("-U", "postgres", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "--no-sync")
        _tool(prefix, "initdb", "-D", data, "--pwfile", work / "password", *options)
        _write_certificate(data)
        defaults = {"fsync": "off", "ssl": "on", "timezone": "UTC", "log_connections": "on"}
        places = {"listen_addresses": "127.0.0.1", "unix_socket_directories": ""}
        with (data / "postgresql.conf").open("a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in (defaults | settings | places).items())
        hand_over(data)
        with _serving(prefix, data) as server:
            yield server


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _tool(prefix, name, *arguments):
    command = unprivileged(prefix / "bin" / name, *arguments)
    with ProcessGroup(name, command, environment={"PATH": "/usr/bin:/bin"}, directory=prefix) as group:
        group.finish()


@contextmanager
def _serving(prefix, data):
    server = Server(prefix, data, free_port())
    command = unprivileged(prefix / "bin" / "postgres", "-D", data, "-p", str(server.port))
    options = {"environment": {"PATH": "/usr/bin:/bin"}, "directory": data, "output": server.log.open("a+b")}
    with ProcessGroup("PostgreSQL", command, **options) as group:
        # In a test's world the clock stands still and `time.sleep` returns at once.
        for _ in range(_START_SECONDS * 10):
            if "is ready to accept" in server.log.read_text() or group.process.poll() is not None:
                break
            threading.Event().wait(0.1)
        if "is ready to accept" not in server.log.read_text():
            raise group.failure()
        try:
            yield server
        finally:
            # Its workers are in process groups of their own, and only a shutdown frees its shared memory.
            group.process.send_signal(signal.SIGQUIT)
            group.process.wait()


def _write_certificate(data):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=localhost")
    dates = (datetime(2000, 1, 1, tzinfo=UTC), datetime(2100, 1, 1, tzinfo=UTC))
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, *dates)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (data / "server.crt").write_bytes(certificate.public_bytes(pem))
    (data / "server.key").write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))
    (data / "server.key").chmod(0o600)
