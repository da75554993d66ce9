"""Where a database is and how to log in, from its secret and the settings, and whom to trust for TLS."""

import json
import re
import ssl
from dataclasses import dataclass, field
from functools import cache
from urllib.parse import parse_qsl, unquote, urlsplit

import urllib3

from chatpurge.connectors.breaker import Fault
from chatpurge.connectors.connections import LOOPBACK, PostgresConnection

# Amazon RDS signs its servers' certificates with authorities of its own, which no system trusts.
RDS_AUTHORITIES = "https://truststore.pki.rds.amazonaws.com/global/global-bundle.pem"
# Not RDS Proxy, whose certificates come from a public authority.
_RDS_HOST = re.compile(r"[^.]+\.(?!proxy-)[^.]+\.[^.]+\.rds\.amazonaws\.com")
# Other clients let these parameters override the rest of a URL. Ignoring them could lead to the wrong
# database.
_MOVING_PARAMETERS = {"host", "hostaddr", "port", "dbname", "user", "password", "service"}


@dataclass(frozen=True)
class Login:
    host: str
    port: int
    database: str
    user: str
    password: str | None = field(repr=False)
    # Settings of the session that decide which table a name without a schema means.
    startup: dict[str, str]


def read(secret: str, connection: PostgresConnection) -> Login:
    """Build the login from the secret and the settings, which win where both have a value.

    A secret that RDS manages holds only a user name and a password.
    """
    try:
        given, startup = (json.loads(secret), {}) if secret.startswith("{") else _from_url(secret)
        user, password = given["username"], given.get("password")
        port = connection.port or int(given.get("port") or 5432)
        if not (user and isinstance(user, str) and isinstance(password, str | None) and 0 < port < 2**16):
            raise ValueError
    except (ValueError, KeyError, TypeError):
        cause = (
            "The secret must be postgresql://USER:PASSWORD@HOST/DATABASE, with special characters "
            "percent-encoded, or the JSON that RDS writes."
        )
        raise Fault("Secret:NotADatabaseLogin", cause=cause) from None
    host, database = connection.host or given.get("host"), connection.database or given.get("dbname")
    if not (host and database):
        cause = "The secret does not say where the database is. Set `host` and `database` in the connection."
        raise Fault("Secret:NoHostOrDatabase", cause=cause)
    return Login(str(host), port, str(database), user, password, startup)


def _from_url(text: str) -> tuple[dict[str, str | int | None], dict[str, str]]:
    url = urlsplit(text)
    query = dict(parse_qsl(url.query))
    if url.scheme.partition("+")[0] not in ("postgres", "postgresql") or _MOVING_PARAMETERS & query.keys():
        raise ValueError
    startup = {"options": query["options"]} if "options" in query else {}
    if "schema" in query:
        # This is how Prisma names the schema of its tables.
        startup["search_path"] = '"{}"'.format(query["schema"].replace('"', '""'))
    given: dict[str, str | int | None] = {
        "username": url.username and unquote(url.username),
        "password": url.password and unquote(url.password),
        "host": url.hostname,
        "port": url.port,
        "dbname": unquote(url.path.removeprefix("/")),
    }
    return given, startup


def tls_context(host: str, connection: PostgresConnection) -> ssl.SSLContext | None:
    """The TLS context, or None for no TLS.

    A URL's `sslmode` is ignored, since the usual `require` verifies nothing.
    """
    is_local = host in LOOPBACK and connection.ca is None
    mode = connection.tls or ("off" if is_local else "verify")
    if mode == "off":
        return None
    if mode == "unverified":
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context
    return _trusting(connection.ca or (_rds_authorities() if _RDS_HOST.fullmatch(host) else None))


@cache
def _trusting(authorities: str | None) -> ssl.SSLContext:
    """A context that trusts only these certificate authorities, or the system's if there are none."""
    context = ssl.create_default_context(cadata=authorities)
    # Python 3.13 also refuses an authority that lacks optional extensions, which libpq accepts.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


@cache
def _rds_authorities() -> str:
    try:
        answer = urllib3.request("GET", RDS_AUTHORITIES, timeout=3, retries=False)
        if answer.status == 200 and b"BEGIN CERTIFICATE" in answer.data:
            return answer.data.decode("ascii", "ignore")
    except urllib3.exceptions.HTTPError:
        pass
    cause = f"The eraser cannot fetch {RDS_AUTHORITIES}. Download it, and set `ca` to its path."
    raise Fault("Postgres:NoRdsCertificates", cause=cause)
