"""Purging: choosing what, the preview, and the confirmation.

The danger is to erase something else than what was previewed. So the preview carries its selection and its
request id under the session's signature, and the confirmation purges that and nothing else. What a
user has created since the preview stays, and any other selection that has grown is shown again.
"""

import base64
import re
import uuid
from collections import Counter
from datetime import datetime
from typing import Any, NamedTuple, cast
from urllib.parse import unquote

from pydantic import BaseModel

from chatpurge.aws.parallel import chunks
from chatpurge.core import clock, validate
from chatpurge.core.clock import Deadline
from chatpurge.core.errors import Forbidden, InvalidInput, NotFound
from chatpurge.evidence.translation import translatable
from chatpurge.ledger.id_lists import IDS_PER_PART
from chatpurge.operations import purging, schemas
from chatpurge.operations.schemas import MAX_PREVIEWED_IDS
from chatpurge.operations.spreadsheets import reading
from chatpurge.purge.triggers.given_ids import IdKind
from chatpurge.retention.store_answers import StoreToAsk
from chatpurge.web.console.common import (
    GATHERING_SECONDS,
    MOST_BYTES,
    day_of,
    form_page,
    given,
    has_changed,
    meant,
    meant_account,
    midnight,
    no_account,
    ticket_errors,
    ticket_of,
    who,
)
from chatpurge.web.http import Response
from chatpurge.web.routing import console
from chatpurge.web.visit import Visit

# Less than the preview had, since the purge or a new preview has to follow in the same call.
_RECOUNT_SECONDS = 6
_LISTS = ("chat", "user")
# What the reader of files says of the command line, and what that is here.
_FLAGS = {
    "give it with --chat or --user": "type it into the list",
    "--users": "the choice Users",
    "--column": "the field Column",
    "pass --encoding": "fill in the field Encoding",
    "--encoding": "the encoding",
}


class _Wrong(InvalidInput):
    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


class _Plan(BaseModel):
    request_id: str
    selection: schemas.Preview
    # What the page said. It has no counts if it said that there may be more.
    previewed_at: datetime | None = None
    counts: dict[str, int] | None = None


class Counted(NamedTuple):
    counts: Counter[str]
    users_found: set[str]
    complete: bool
    previewed_at: datetime
    stores: list[StoreToAsk]


def count(visit: Visit, selection: schemas.Preview, seconds: float = GATHERING_SECONDS) -> Counted:
    counts: Counter[str] = Counter()
    users: set[str] = set()
    deadline, began = Deadline(seconds), None
    while True:
        page = visit.run(purging.preview, body=selection)
        counts.update(page.model_dump(exclude={"users_found", "cursor", "previewed_at", "stores"}))
        began = began or page.previewed_at
        users.update(page.users_found)
        if page.cursor is None or deadline.passed:
            return Counted(counts, users, page.cursor is None, began, page.stores)
        selection = selection.model_copy(update={"cursor": page.cursor})


def _kinds(visit: Visit) -> tuple[str, ...]:
    return _LISTS if visit.session.role == "support" else (*_LISTS, "folder", "file", "before")


@console.page("purge", *who(purging.purge), nav=(20, translatable("Purge")))
def choose(visit: Visit, errors: dict[str, str] | None = None) -> Response:
    return form_page(visit, "purge.html.j2", errors, kinds=_kinds(visit), most=MAX_PREVIEWED_IDS)


@console.form("preview", *who(purging.purge), once=False, under="purge")
def preview(visit: Visit) -> Response:
    try:
        account = meant_account(visit)
        selection = schemas.Preview(
            account_id=account, with_files=bool(visit.field("with_files")), **_selector(visit, account)
        )
        return _ask(visit, _Plan(request_id=f"req-{uuid.uuid4().hex[:20]}", selection=selection))
    except _Wrong as wrong:
        return choose(visit, {wrong.field: str(wrong)})
    except NotFound:
        return choose(visit, no_account(visit))


def _selector(visit: Visit, account: str) -> dict[str, Any]:
    _, kind = visit._, visit.field("kind")
    if kind not in _kinds(visit):
        raise Forbidden(f"the role {visit.session.role} may purge only by {', '.join(_kinds(visit))}")
    if kind == "before":
        day = day_of(visit, "before")
        if day is None or clock.to_instant(midnight(visit, day)) > clock.now():
            raise _Wrong("before", _("Give today or an earlier day."))
        return {"created_before": midnight(visit, day)}
    if kind not in _LISTS:
        if not visit.field("id").strip():
            raise _Wrong("id", _("Give the id."))
        return {f"{kind}_id": meant(visit, account, cast(IdKind, kind), [visit.field("id")])[0]}
    ids = _ids(visit, account, cast(IdKind, kind))
    # A request for one user keeps that user's digest, which their receipt is found by.
    return {"user_id": ids[0]} if kind == "user" and len(ids) == 1 else {f"{kind}_ids": ids}


def _lines(text: str) -> list[str]:
    return list(dict.fromkeys(filter(validate.without_edges, re.split("[\r\n]", text))))


def _ids(visit: Visit, account: str, kind: IdKind) -> list[str]:
    _, upload = visit._, visit.request.uploads.get("list")
    ids, linked = _lines(visit.field("ids")), unquote(visit.field("linked"))
    # An id that came by a link may hold a line break. Split like typed lines, it could be someone else's.
    if linked and not upload and ids == _lines(linked):
        ids = [linked]
    if bool(ids) == bool(upload):
        raise _Wrong("ids", _("Either type the ids or upload a list."))
    if upload is not None:
        if len(upload.data) > MOST_BYTES:
            raise _Wrong("list", _("The file is larger than 4 MB. Remove other columns, or split it."))
        column, encoding = given(visit, "column"), given(visit, "encoding") or "utf-8"
        try:
            ids = reading.ids_in(upload.data, column=column, encoding=encoding, of=kind)
        except InvalidInput as error:
            problem = str(error)
            for flag, field in _FLAGS.items():
                problem = problem.replace(flag, field)
            raise _Wrong("list", f"{upload.name}: {problem}") from None
    field = "list" if upload else "ids"
    if len(ids) > MAX_PREVIEWED_IDS:
        most = _.number(MAX_PREVIEWED_IDS)
        raise _Wrong(field, _("There are more than {most} ids. Split the list.", most=most))
    if any(len(one.encode()) > validate.MAX_ID_BYTES for one in ids):
        raise _Wrong(field, _("A line is too long to be an id. Put one id on each line."))
    return meant(visit, account, kind, ids)


def _ask(visit: Visit, plan: _Plan, errors: dict[str, str] | None = None) -> Response:
    counted = count(visit, plan.selection)
    shown = {
        "previewed_at": counted.previewed_at,
        "counts": dict(counted.counts) if counted.complete else None,
    }
    plan = plan.model_copy(update=shown)
    text = base64.urlsafe_b64encode(plan.model_dump_json(exclude_unset=True).encode()).decode()
    return form_page(
        visit,
        "preview.html.j2",
        errors,
        selection=plan.selection,
        counted=counted,
        plan=f"{visit.signature(f'purge {text}')}.{text}",
    )


@console.form("purge", *who(purging.purge), under="purge")
def purge(visit: Visit) -> Response:
    signature, _, text = visit.field("plan").partition(".")
    if not visit.is_signed(f"purge {text}", signature):
        raise Forbidden("only what this session has previewed can be purged")
    plan = _Plan.model_validate_json(base64.urlsafe_b64decode(text))
    if errors := ticket_errors(visit):
        return _ask(visit, plan, errors)
    selector = plan.selection.model_dump(exclude_unset=True) | {"request_id": plan.request_id}
    if plan.selection.selection().by_user:
        selector["previewed_at"] = plan.previewed_at
    elif plan.counts and schemas.has_grown(
        plan.counts, count(visit, plan.selection, _RECOUNT_SECONDS).counts
    ):
        return _ask(visit, plan, has_changed(visit))
    account, field = plan.selection.account_id, "user_ids" if plan.selection.user_ids else "chat_ids"
    if len(selector.get(field, ())) > IDS_PER_PART:
        # The parts purge nothing until the request that counts them has arrived.
        parts = chunks(selector.pop(field), IDS_PER_PART)
        for number, ids in enumerate(parts):
            part = {"account_id": account, "request_id": plan.request_id, "part": number, field: ids}
            visit.run(purging.send_purge_ids, body=schemas.PurgeIds.model_validate(part))
        selector["id_parts"] = len(parts)
    visit.run(purging.purge, body=schemas.Purge(**selector, ticket=ticket_of(visit)))
    return visit.redirect("progress", account=account, kind="request", id=plan.request_id)
