"""Sign-in links and sessions of the web pages.

A row here grants a role, so anyone who could write one could make themselves an operator. The rows therefore
have their own table, which only the API function may access. The table holds digests of the tokens, and never
the tokens.
"""

import hmac
import secrets
from contextlib import suppress
from typing import Literal

from aws_lambda_powertools import Logger

from chatpurge.aws.clients import error_code
from chatpurge.aws.dynamo import ABSENT, EXISTS, Refused, Write
from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys
from chatpurge.core.errors import SignedOut
from chatpurge.core.model import Stored
from chatpurge.ledger import accounts, audit

logger = Logger(child=True)

LINK_SECONDS = 5 * 60
SESSION_SECONDS = 60 * 60
_REPEAT_SECONDS = 60

PageRole = Literal["operator", "auditor", "support", "legal", "admin"]


class Session(Stored):
    """A signed-in session. A sign-in link is stored with the same fields, under a different key."""

    role: PageRole
    identity: str
    account: str | None = None
    # The name by which this session can be revoked: an admin's user id in the app, or a staff member's ARN.
    actor: str
    # A digest of the revocations that applied when the link was made. A later revocation changes the current
    # digest, which ends the session without comparing clocks.
    revocations: str
    # Epoch seconds, since it is also the row's TTL.
    expires_at: int


def _seconds_from_now(seconds: int) -> int:
    return clock.now() // clock.SECOND + seconds


def _revocations(stores: Stores, account: str | None, actor: str, identity: str) -> str:
    # Revoking a staff member also ends the admin links that they made. An identity reads "ARN" or "ARN for
    # ADMIN".
    maker = identity.partition(" for ")[0]
    covering = ((None, None), (None, maker), (account, None), (account, actor))
    scopes = [keys.revocation(*scope) for scope in covering]
    rows = stores.sessions.get_many(scopes)
    ends = [rows[scope]["nonce"] for scope in scopes if scope in rows]
    if account is not None:
        # Offboarding signs the admins out for good, since a reopened id may be another customer's.
        policy = accounts.read(stores, account)
        ends += ["offboarded"] * (policy.generation + (policy.closed_at is not None))
    return keys.digest(*ends)


def _read_valid(stores: Stores, key: keys.Key) -> Session:
    row = stores.sessions.get(key)
    found = None if row is None else Session.model_validate(row)
    # DynamoDB removes expired rows days late.
    if found is None or found.expires_at <= _seconds_from_now(0):
        raise SignedOut("the link or session is unknown, or has ended")
    if found.revocations != _revocations(stores, found.account, found.actor, found.identity):
        raise SignedOut("the link or session was revoked")
    return found


def _audited(stores: Stores, action: str, session: Session) -> Write:
    return audit.write(
        stores, action, session.account, actor=session.identity, details={"role": session.role}
    )


def make_link(
    stores: Stores, role: PageRole, *, identity: str, actor: str, account: str | None
) -> tuple[str, Session]:
    token = secrets.token_urlsafe(32)
    link = Session(
        role=role,
        identity=identity,
        account=account,
        actor=actor,
        revocations=_revocations(stores, account, actor, identity),
        expires_at=_seconds_from_now(LINK_SECONDS),
    )
    stores.db.commit(stores.sessions.put(keys.by_token("LINK", token), link.row()))
    return token, link


def read_link(stores: Stores, token: str) -> Session:
    return _read_valid(stores, keys.by_token("LINK", token))


def sign_in(stores: Stores, token: str, roles: tuple[str, ...], attempt: str, replacing: str = "") -> str:
    """Exchange a one-time link for a session, and return the session's token.

    The link must be for one of `roles`.

    `attempt` is a random secret from the sign-in page. On a double click the browser discards the first
    response, so for one minute the same `attempt` gets the same session again.

    `replacing` is the browser's previous token. That session is ended, since nobody could sign out of it once
    its cookie is overwritten.
    """
    new = hmac.digest(token.encode(), (attempt or secrets.token_hex()).encode(), "sha256").hex()
    with suppress(SignedOut, Refused):
        session = read_link(stores, token).but(expires_at=_seconds_from_now(SESSION_SECONDS))
        if session.role in roles:
            stores.db.commit(
                stores.sessions.delete(keys.by_token("LINK", token), when=EXISTS),
                stores.sessions.put(keys.by_token("SESSION", new), session.row()),
                _audited(stores, "Signed In", session),
                *([stores.sessions.delete(keys.by_token("SESSION", replacing))] if replacing else []),
            )
    if read(stores, new).expires_at <= _seconds_from_now(SESSION_SECONDS - _REPEAT_SECONDS):
        raise SignedOut("the link was used already")
    return new


def read(stores: Stores, token: str) -> Session:
    return _read_valid(stores, keys.by_token("SESSION", token))


def sign_out(stores: Stores, token: str) -> None:
    """End a session. The audit row is written afterwards, so its failure cannot keep anyone signed in."""
    key = keys.by_token("SESSION", token)
    if (row := stores.sessions.get(key)) is None:
        return
    stores.db.commit(stores.sessions.delete(key))
    try:
        stores.db.commit(_audited(stores, "Signed Out", Session.model_validate(row)))
    except Exception as error:
        logger.error("A sign-out was not audited", extra={"error": error_code(error)})


def revoke(stores: Stores, account: str | None, actor: str | None, *, by: str) -> None:
    """End the links and sessions of one actor, of an account's admins or, with neither, of everyone."""
    details = None if actor is None else {"of": actor}
    stores.db.commit(
        stores.sessions.put(keys.revocation(account, actor), {"nonce": secrets.token_hex(16)}),
        audit.write(stores, "Sessions Revoked", account, actor=by, details=details),
    )


def claim_form(stores: Stores, token: str, form: str) -> str | None:
    """Record that a form was submitted, so that a double click runs it only once.

    The first caller gets None. Later callers get the first one's redirect, or "" while it is still running.
    """
    key = keys.by_token("FORM", token + form)
    try:
        row = {"led_to": "", keys.TTL: read(stores, token).expires_at}
        stores.db.commit(stores.sessions.put(key, row, when=ABSENT))
    except Refused:
        return str((stores.sessions.get(key) or {}).get("led_to", ""))
    return None


def finish_form(stores: Stores, token: str, form: str, led_to: str | None) -> None:
    """Store the form's redirect. None means that the form was refused, so it may be submitted again."""
    key = keys.by_token("FORM", token + form)
    row = {"led_to": led_to, keys.TTL: read(stores, token).expires_at}
    stores.db.commit(stores.sessions.delete(key) if led_to is None else stores.sessions.put(key, row))
