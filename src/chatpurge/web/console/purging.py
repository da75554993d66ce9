"""The pages of a purge: the selection form, the preview and the confirmation.

A purge must erase only what was previewed. So the preview page carries the selection and the request id in a
hidden field that is signed for the session, and the confirmation reads only that field.

A purge by user leaves out what the user created after the preview. Any other selection is counted again, and
is previewed again if it has grown.
"""

import base64
from datetime import datetime
from typing import Any, cast

from pydantic import BaseModel

from chatpurge.core import clock, validate
from chatpurge.core.errors import Conflict, Forbidden, InvalidInput
from chatpurge.evidence.translation import translatable
from chatpurge.ledger import session_lists
from chatpurge.operations import purging
from chatpurge.operations.client import Selector, new_request_id
from chatpurge.operations.schemas import MAX_PREVIEWED_IDS
from chatpurge.operations.spreadsheets.writing import ids_as_csv
from chatpurge.purge.triggers.given_ids import IdKind
from chatpurge.web.console.common import (
    MOST_IDS_SHOWN,
    day_of,
    form_page,
    has_changed,
    meant,
    meant_account,
    midnight,
    ticket_of,
    who,
)
from chatpurge.web.console.id_lists import kept_upload, listed_ids
from chatpurge.web.error_wording import errors_beside_fields
from chatpurge.web.http import Response, download
from chatpurge.web.routing import console
from chatpurge.web.visit import Visit

# Counting again gets only a part of the time, because the purge or a new preview has to follow.
_RECOUNT_SECONDS = 6
_LISTS = ("chat", "user")


class _Plan(BaseModel):
    request_id: str
    selection: Selector
    # The time and the counts that the preview showed. `counts` is None if the preview ran out of time.
    previewed_at: datetime | None = None
    counts: dict[str, int] | None = None


def _kinds(visit: Visit) -> tuple[str, ...]:
    return _LISTS if visit.session.role == "support" else (*_LISTS, "folder", "file", "before")


@console.page("purge", *who(purging.purge), nav=(20, translatable("Purge")))
def choose(visit: Visit, errors: dict[str, str] | None = None) -> Response:
    return form_page(
        visit,
        "purge.html.j2",
        errors,
        kinds=_kinds(visit),
        most=MAX_PREVIEWED_IDS,
        kept=kept_upload(visit),
        earlier=_as_fields(visit, _previewed(visit).selection) if visit.field("plan") else {},
    )


def _as_fields(visit: Visit, selection: Selector) -> dict[str, object]:
    """The form's fields for a selection, when someone goes back from its preview."""
    fields = {"account": selection.account_id, "with_files": selection.with_files}
    if selection.created_before:
        return fields | {"kind": "before", "before": selection.created_before.astimezone(visit._.zone).date()}
    if single := selection.folder_id or selection.file_id:
        return fields | {"kind": "folder" if selection.folder_id else "file", "id": single}
    ids = selection.chat_ids or selection.users
    kind = "chat" if selection.chat_ids else "user"
    return fields | {"kind": kind, "ids": "\n".join(ids), "linked": ids[0] if len(ids) == 1 else ""}


@console.page("preview", *who(purging.purge), under="purge")
def preview_again(visit: Visit) -> Response:
    return _ask(visit, _previewed(visit)) if visit.field("plan") else visit.redirect("purge")


@console.form("preview", *who(purging.purge), once=False, under="purge")
@errors_beside_fields(choose, folder="id", file="id", user="ids", chat="ids")
def preview(visit: Visit) -> Response:
    if "download" in visit.request.form:
        return _download_unmatched(visit, _previewed(visit).selection)
    account = meant_account(visit)
    selection = Selector(
        account_id=account, with_files=bool(visit.field("with_files")), **_selector(visit, account)
    )
    return _ask(visit, _Plan(request_id=new_request_id(), selection=selection))


def _download_unmatched(visit: Visit, selection: Selector) -> Response:
    _, counted = visit._, visit.client.preview(selection)
    if not counted.complete:
        raise Conflict(_("There are too many ids for a page: run `chatpurge purge` with --unmatched"))
    data = ids_as_csv("chat" if selection.chat_ids else "user", counted.unmatched)
    return download(data, f"unmatched-{selection.account_id}.csv", "text/csv")


def _selector(visit: Visit, account: str) -> dict[str, Any]:
    _, kind = visit._, visit.field("kind")
    if kind not in _kinds(visit):
        raise Forbidden
    if kind == "before":
        day = day_of(visit, "before")
        if day is None or clock.to_instant(midnight(visit, day)) > clock.now():
            raise InvalidInput(_("Give today or an earlier day.")).about("before")
        return {"created_before": midnight(visit, day)}
    if kind not in _LISTS:
        if not visit.field("id").strip():
            raise InvalidInput(_("Give the id.")).about("id")
        return {f"{kind}_id": meant(visit, account, cast(IdKind, kind), [visit.field("id")])[0]}
    ids = listed_ids(visit, account, cast(IdKind, kind))
    # Only a request with `user_id` stores the user's digest, and the user's receipt finds it by that digest.
    return {"user_id": ids[0]} if kind == "user" and len(ids) == 1 else {f"{kind}_ids": ids}


def _ask(visit: Visit, plan: _Plan, errors: dict[str, str] | None = None) -> Response:
    counted = visit.client.preview(plan.selection)
    shown = {
        "previewed_at": counted.previewed_at,
        "counts": counted.sizes if counted.complete else None,
    }
    plan = plan.model_copy(update=shown)
    text = base64.urlsafe_b64encode(plan.model_dump_json(exclude_unset=True).encode()).decode()
    return form_page(
        visit,
        "preview.html.j2",
        errors,
        selection=plan.selection,
        counted=counted,
        most_shown=MOST_IDS_SHOWN,
        plan=f"{visit.signature(f'purge {text}')}.{text}",
    )


def _previewed(visit: Visit) -> _Plan:
    _ = visit._
    signature, _dot, text = visit.field("plan").partition(".")
    if not visit.is_signed(f"purge {text}", signature):
        raise Forbidden(_("Only what this session has previewed can be purged."))
    return _Plan.model_validate_json(base64.urlsafe_b64decode(text))


@console.form("purge", *who(purging.purge), under="purge")
@errors_beside_fields(lambda visit, errors: _ask(visit, _previewed(visit), errors))
def purge(visit: Visit) -> Response:
    plan, ticket = _previewed(visit), validate.ticket(ticket_of(visit))
    selection, recount = plan.selection, visit.client.within(_RECOUNT_SECONDS)
    if plan.counts and not selection.is_by_user and recount.preview(selection).exceeds(plan.counts):
        return _ask(visit, plan, has_changed(visit))
    if selection.users:
        # This comes first, so that its failure cannot show an error for a purge that has started.
        named = {"account": selection.account_id, "request_id": plan.request_id}
        visit.ask(session_lists.keep, visit.token, **named, ids=selection.users)
    visit.client.purge(selection, request_id=plan.request_id, ticket=ticket, previewed_at=plan.previewed_at)
    return visit.redirect("progress", account=selection.account_id, kind="request", id=plan.request_id)
