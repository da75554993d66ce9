"""Audits the start and the end of an export. The caller reads the content from the stores itself."""

import uuid
from typing import Annotated, Any

from pydantic import BaseModel, Field, StrictInt

from chatpurge.aws.dynamo import Write
from chatpurge.core import keys, validate
from chatpurge.core.errors import Conflict, NotFound
from chatpurge.core.model import Hold
from chatpurge.ledger import accounts, audit, exports, holds
from chatpurge.operations.call import Call
from chatpurge.operations.holds import on_its_account
from chatpurge.operations.roles import operation
from chatpurge.operations.schemas import Decision, HoldView, Id
from chatpurge.purge.triggers import given_ids


class StartExport(Decision):
    user_id: Id | None = None
    chat_id: Id | None = None
    hold_id: Id | None = None


class ExportStarted(BaseModel):
    export_id: str
    hold: HoldView | None
    sources: dict[str, Any] = Field(description="The settings of the attached apps that may have its chats.")


class FinishExport(Decision):
    export_id: Id
    chats: StrictInt = Field(ge=0, lt=10**12)
    manifest_sha256: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class ExportFinished(BaseModel):
    export_id: str


@operation("export", "operator")
def start_export(call: Call, body: StartExport) -> ExportStarted:
    stores, account = call.stores, body.account_id
    validate.at_most_one(user_id=body.user_id, chat_id=body.chat_id, hold_id=body.hold_id)
    call.known_account(account)
    named = (one for one in holds.placed(stores, account) if one.id == body.hold_id)
    hold = next((one for one in named if on_its_account(call, one).account == account), None)
    if hold is None and body.hold_id is not None:
        raise NotFound(f"account {account!r} has no hold {body.hold_id!r}")
    if hold is None and accounts.read(stores, account).closed_at is not None:
        raise Conflict(f"account {account!r} was offboarded; only what a hold covers can be exported")
    if hold is not None:
        hold = _as_meant(call, account, hold)
    user, chat_id = (hold.user_id, hold.chat_id) if hold else (body.user_id, body.chat_id)
    export_id = f"export-{uuid.uuid4().hex[:16]}"
    started = _record(
        call,
        "Export Started",
        body,
        export_id,
        user=user and keys.user_digest(account, user),
        chat_id=chat_id,
        details=hold and {"hold_id": hold.id},
    )
    exports.start(stores, account, export_id, started)
    attached = call.pipeline.settings.sources.items()
    return ExportStarted(
        export_id=export_id,
        hold=hold and HoldView.of(hold),
        sources={
            name: one.model_dump(mode="json") for name, one in attached if one.account in (None, account)
        },
    )


def _as_meant(call: Call, account: str, hold: Hold) -> Hold:
    """A hold on `"u1 "`, pasted with a stray space, covers user `u1`. So its export must contain `u1`."""
    kind: given_ids.IdKind = "user" if hold.user_id else "chat"
    if (given := hold.user_id or hold.chat_id) is None:
        return hold
    meant = given_ids.slips(call.pipeline, account, kind, [given]).get(given, given)
    return hold.but(**{f"{kind}_id": meant})


@operation("export", "operator")
def finish_export(call: Call, body: FinishExport) -> ExportFinished:
    finished = _record(
        call,
        "Export Finished",
        body,
        body.export_id,
        details=body.model_dump(include={"chats", "manifest_sha256"}),
    )
    exports.finish(call.stores, body.account_id, body.export_id, body.manifest_sha256, finished)
    return ExportFinished(export_id=body.export_id)


def _record(call: Call, action: str, body: Decision, export_id: str, **fields: Any) -> Write:
    known = {"kind": "export", "id": export_id, "actor": call.actor(), "ticket": body.ticket}
    return audit.write(call.stores, action, body.account_id, **known, **fields)
