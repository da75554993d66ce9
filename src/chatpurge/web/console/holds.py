"""The pages that list, place and release holds.

Releasing a hold lets erasure go ahead, which cannot be undone. So the confirmation page names the hold and
counts what will be erased.
"""

from chatpurge.core.errors import Conflict
from chatpurge.evidence.translation import translatable
from chatpurge.operations import console_lists, holds, schemas
from chatpurge.purge.triggers.given_ids import IdKind
from chatpurge.web.console.common import (
    account_of,
    form_page,
    given,
    has_changed,
    meant,
    meant_account,
    ticket_of,
    who,
)
from chatpurge.web.error_wording import errors_beside_fields
from chatpurge.web.http import Response
from chatpurge.web.routing import console
from chatpurge.web.visit import Visit


@console.page("holds", *who(console_lists.holds_page), nav=(30, translatable("Holds")))
@errors_beside_fields(lambda visit, errors: form_page(visit, "holds.html.j2", errors, found=None))
def list_holds(visit: Visit) -> Response:
    account = given(visit, "account") and meant_account(visit)
    found = visit.run(console_lists.holds_page, account_id=account, cursor=given(visit, "cursor"))
    return visit.render("holds.html.j2", found=found)


@console.page("hold", *who(holds.place_hold), under="holds")
def ask_to_place(
    visit: Visit, errors: dict[str, str] | None = None, corrected: dict[str, str] | None = None
) -> Response:
    return form_page(visit, "hold.html.j2", errors, corrected=corrected or {})


def _corrections(visit: Visit) -> dict[str, str]:
    """For each field whose id was pasted with a stray space, the trimmed id."""
    account = meant_account(visit)
    ids = {"account": account}
    kinds: tuple[IdKind, ...] = ("user", "chat")
    for kind in kinds:
        if visit.field(kind):
            [ids[kind]] = meant(visit, account, kind, [visit.field(kind)])
    return {field: one for field, one in ids.items() if one != visit.field(field)}


@console.form("hold", *who(holds.place_hold), under="holds")
@errors_beside_fields(ask_to_place)
def place(visit: Visit) -> Response:
    _ = visit._
    user, chat = visit.field("user") or None, visit.field("chat") or None
    as_given = bool(visit.field("as_given"))
    corrected = {} if as_given else _corrections(visit)
    advice = _("A space or an invisible character was taken off this id. Check it, and place the hold again.")
    errors = dict.fromkeys(corrected, advice)
    if user and chat:
        errors["chat"] = _("Give a user or a chat, not both.")
    if errors:
        return ask_to_place(visit, errors, corrected)
    body = schemas.PlaceHold(
        account_id=account_of(visit), user_id=user, chat_id=chat, ticket=ticket_of(visit), as_given=as_given
    )
    placed = visit.run(holds.place_hold, body=body)
    # If the hold has a warning or may have come too late, show its details in place of a success notice.
    if placed.warning or placed.too_late.subjects or not placed.too_late.complete:
        return visit.redirect("hold-details", id=placed.id)
    return visit.redirect("holds", account=placed.account_id, notice=_("The hold is in force."))


@console.page("hold-details", *who(holds.get_hold), under="holds")
def details(visit: Visit) -> Response:
    return visit.render("hold_details.html.j2", hold=visit.run(holds.get_hold, id=given(visit, "id") or ""))


@console.page("release", *who(holds.release_hold), under="holds")
def ask_to_release(visit: Visit, errors: dict[str, str] | None = None) -> Response:
    body = schemas.ReleaseHold(id=given(visit, "id") or "", dry_run=True)
    return form_page(visit, "release.html.j2", errors, hold=visit.run(holds.release_hold, body=body))


@console.form("release", *who(holds.release_hold), under="holds")
@errors_beside_fields(ask_to_release)
def release(visit: Visit) -> Response:
    _ = visit._
    shown = visit.number("expect_freed") if visit.field("expect_freed") else None
    body = schemas.ReleaseHold(id=visit.field("id"), ticket=ticket_of(visit), expect_freed=shown)
    try:
        visit.run(holds.release_hold, body=body)
    except Conflict:
        return ask_to_release(visit, has_changed(visit))
    return visit.redirect("holds", notice=_("The hold is released."))
