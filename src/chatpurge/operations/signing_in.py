"""Creates sign-in links for the web pages, and revokes their sessions."""

from datetime import datetime
from typing import cast
from urllib.parse import urlencode

from pydantic import BaseModel, Field

from chatpurge.core import clock
from chatpurge.core.errors import Conflict, Forbidden
from chatpurge.evidence.translation import Language
from chatpurge.ledger import accounts, sessions
from chatpurge.operations.call import Call
from chatpurge.operations.roles import STAFF, operation
from chatpurge.operations.schemas import AccountBody, Body, Id

_LANG = Field(None, description="With none, the browser's language decides.")


class AdminLink(AccountBody):
    actor: Id | None = Field(None, description="The admin's user id. The caller checks their role.")
    lang: Language | None = _LANG


class ConsoleLink(Body):
    lang: Language | None = _LANG


class Link(BaseModel):
    url: str = Field(description="It works once. Send the browser to it, and keep it out of logs.")
    role: sessions.PageRole
    expires_at: datetime


class RevokeAdmins(AccountBody):
    actor: Id | None = Field(None, description="One admin. With none, all of the account's.")


class RevokeSessions(Body):
    actor: str | None = Field(
        None,
        min_length=1,
        max_length=2048,
        description="The ARN of one of the staff. With none, everyone is signed out, admins too.",
    )


class Revoked(BaseModel):
    account_id: str | None
    actor: str | None


def _require_pages(call: Call) -> None:
    if not call.stores.config.web_url:
        raise Conflict("this deployment has no pages: deploy it with the setting web=true")


def _link(
    call: Call,
    role: sessions.PageRole,
    lang: str | None,
    account: str | None = None,
    admin: str | None = None,
) -> Link:
    _require_pages(call)
    # If a session could make links, it could renew itself for ever, even after its IAM policy was removed.
    if call.principal.is_session:
        raise Forbidden("a session cannot make a link")
    token, link = sessions.make_link(
        call.stores, role, identity=call.actor(admin), actor=admin or call.actor(), account=account
    )
    query = urlencode({"token": token} | ({"lang": lang} if lang else {}))
    area = "admin" if role == "admin" else "console"
    return Link(
        url=f"{call.stores.config.web_url}/{area}/sign-in?{query}",
        role=role,
        expires_at=clock.to_datetime(link.expires_at * clock.SECOND),
    )


@operation("operator", "app")
def admin_link(call: Call, body: AdminLink) -> Link:
    accounts.require_open(accounts.read(call.stores, body.account_id))
    return _link(call, "admin", body.lang, body.account_id, body.actor)


@operation(*STAFF)
def console_link(call: Call, body: ConsoleLink) -> Link:
    return _link(call, cast(sessions.PageRole, call.principal.role), body.lang)


@operation("operator", "app")
def revoke_admins(call: Call, body: RevokeAdmins) -> Revoked:
    return _revoke(call, body.account_id, body.actor)


@operation("operator")
def revoke_sessions(call: Call, body: RevokeSessions) -> Revoked:
    return _revoke(call, None, body.actor)


def _revoke(call: Call, account: str | None, actor: str | None) -> Revoked:
    _require_pages(call)
    sessions.revoke(call.stores, account, actor, by=call.actor())
    return Revoked(account_id=account, actor=actor)
