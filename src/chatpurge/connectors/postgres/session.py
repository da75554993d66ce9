"""One connection to PostgreSQL, which ends by its deadline and raises nothing but `Fault`.

A server's message can quote a row, so only its five-character SQLSTATE is passed on.
"""

import socket
import ssl
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import pg8000.native

from chatpurge.connectors.access import Access
from chatpurge.connectors.breaker import Fault, seconds_left
from chatpurge.connectors.connections import PostgresConnection
from chatpurge.connectors.postgres import login

_CONNECT_SECONDS = 4
# While a delete waits for one row it holds the locks of others, for which the app may be waiting.
_LOCK_MILLISECONDS = 250
# By SQLSTATE, or by its first two characters.
_ERRORS = {
    "0A000": ("NotSupported", "The server is a replica, or a table has a rule on DELETE."),
    "23503": ("ReferencedByOtherRows", "A table that is not listed has a foreign key to these rows."),
    "25006": ("ReadOnly", "The server takes no writes. Name the primary."),
    "28": ("LoginRefused", "The server refuses the secret's user or password, or requires TLS."),
    "3D000": ("NoSuchDatabase", "The server has no database of this name."),
    "40": ("Conflict", "The app changed the same rows at the same time."),
    "42501": ("PermissionDenied", "The role needs USAGE on the schema, and SELECT and DELETE on each table."),
    "53300": ("TooManyConnections", "The server has no connection to spare."),
    "55P03": ("Locked", "Another transaction holds a lock on these rows or on their table."),
    "57014": ("Timeout", "A statement ran out of time. An index on the id columns is probably missing."),
    "P0": ("TriggerRefused", "A trigger raised an error."),
}
# These come from particular rows, so other subjects' rows can still be deleted.
_OF_ROWS = ("22", "23", "40", "55P03", "P0")


class RowsFault(Fault):
    """A delete was rolled back because of some of its rows. The connection is still good."""


def quoted(*names: str) -> str:
    return ".".join(map(pg8000.native.identifier, names))


def text_array(values: Sequence[str | None]) -> str:
    """A parameter of type `text[]`. The driver's own encoding would turn the id `null` into NULL."""
    escaped = (one and one.replace("\\", "\\\\").replace('"', '\\"') for one in values)
    return "{" + ",".join("NULL" if one is None else f'"{one}"' for one in escaped) + "}"


@contextmanager
def _as_fault() -> Iterator[None]:
    try:
        yield
    except pg8000.native.DatabaseError as error:
        state = error.args[0].get("C", "") if isinstance(error.args[0], dict) else ""
        code, cause = _ERRORS.get(state) or _ERRORS.get(state[:2]) or (f"SqlState{state}", None)
        raise (RowsFault if state.startswith(_OF_ROWS) else Fault)(f"Postgres:{code}", cause=cause) from None
    except ssl.SSLCertVerificationError:
        cause = "The server's certificate is for another host, or its authority is unknown. Set `ca`."
        raise Fault("Postgres:UntrustedCertificate", cause=cause) from None
    except (pg8000.native.InterfaceError, OSError) as error:
        if error.args == ("Server refuses SSL",):
            raise Fault("Postgres:NoTls", cause="The server does not offer TLS.") from None
        cause = "The eraser cannot connect to the database. For one in a VPC, give the functions a network."
        raise Fault("Postgres:Unreachable", cause=cause) from None


class Session:
    def __init__(self, connection: pg8000.native.Connection, deadline: float) -> None:
        self._connection, self._deadline = connection, deadline

    def run(self, sql: str, **parameters: object) -> list[list[Any]]:
        """Run one statement. Call it inside `transaction`. A parameter is written `:name`."""
        with _as_fault():
            return self._connection.run(sql, **parameters) or []

    @contextmanager
    def transaction(self, *, writes: bool = False) -> Iterator[None]:
        """A transaction that an error rolls back. Its settings end with it, so PgBouncer can pool it.

        Under REPEATABLE READ, a cascade that meets a row which the statement could not see is an error.
        So a row that the app adds after our checks is never deleted unseen.
        """
        left = max(1, int(seconds_left(self._deadline) * 1000))
        settings = {
            "statement_timeout": left,
            "idle_in_transaction_session_timeout": left + 1000,
            "lock_timeout": _LOCK_MILLISECONDS,
            # Compiling a plan takes longer than any of these statements.
            "jit": "off",
        }
        begin = f"BEGIN ISOLATION LEVEL REPEATABLE READ, READ {'WRITE' if writes else 'ONLY'}"
        try:
            self.run("; ".join([begin, *(f"SET LOCAL {name} = {value}" for name, value in settings.items())]))
            yield
            self.run("COMMIT")
        except Fault:
            with suppress(Fault):
                self.run("ROLLBACK")
            raise


@contextmanager
def opened(connection: PostgresConnection, access: Access, deadline: float) -> Iterator[Session]:
    """Open a session for one batch. It is not reused, because a frozen Lambda function would hold it open."""

    def connect(*, fresh: bool) -> Session:
        secret = access.secret(connection.secret, deadline, fresh=fresh)
        return _connect(login.read(secret, connection), connection, deadline, exits)

    with ExitStack() as exits:
        try:
            session = connect(fresh=False)
        except Fault as fault:
            if fault.code != "Postgres:LoginRefused":
                # Whoever corrects the secret should not have to wait for our copy of it to expire.
                access.forget(connection.secret)
                raise
            # The password may have been rotated.
            session = connect(fresh=True)
        yield session


def _connect(to: login.Login, connection: PostgresConnection, deadline: float, exits: ExitStack) -> Session:
    context, left = login.tls_context(to.host, connection), seconds_left(deadline)
    with _as_fault():
        line = exits.enter_context(socket.create_connection((to.host, to.port), min(_CONNECT_SECONDS, left)))
        line.settimeout(None)
        line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # The server enforces the time limits. This ends the wait if the server itself has stopped answering.
        watchdog = threading.Timer(left + 1, _cut, [exits.enter_context(line.dup())])
        watchdog.start()
        exits.callback(watchdog.cancel)
        driver = pg8000.native.Connection(
            to.user,
            host=to.host,
            database=to.database,
            password=to.password,
            sock=line,
            ssl_context=context or False,
            application_name="chatpurge",
            startup_params={**to.startup, "client_encoding": "UTF8"},
        )
    exits.callback(_close, driver)
    return Session(driver, deadline)


def _cut(line: socket.socket) -> None:
    with suppress(OSError):
        line.shutdown(socket.SHUT_RDWR)


def _close(driver: pg8000.native.Connection) -> None:
    with suppress(Fault), _as_fault():
        driver.close()
