"""Watching a purge, the ids in it that matched nothing, and its receipt as a page or a signed file.

The ledger has only digests of users. So a page names a request's users from the list that the session
keeps: the one that was purged in this session, or one that was given again later.
"""

from collections.abc import Sequence
from typing import Any

from chatpurge.core.errors import Conflict, InvalidInput, NotFound
from chatpurge.core.receipt import Receipt
from chatpurge.evidence import receipt_views
from chatpurge.evidence.receipt_wording import Wording
from chatpurge.evidence.receipts import with_user_ids
from chatpurge.evidence.translation import Translator
from chatpurge.ledger import session_lists
from chatpurge.operations import listing_requests, looking_up, reading, signing
from chatpurge.operations.client import TooLarge
from chatpurge.operations.member_counts import MemberCounts, is_under_way
from chatpurge.operations.schemas import MAX_PREVIEWED_IDS
from chatpurge.operations.spreadsheets.writing import ids_as_csv
from chatpurge.web import receipts
from chatpurge.web.console.common import MOST_BYTES, MOST_IDS_SHOWN, account_of, form_page, who
from chatpurge.web.console.id_lists import kept_upload, listed_ids
from chatpurge.web.console.overview_parts.failures import causes_of
from chatpurge.web.error_wording import errors_beside_fields
from chatpurge.web.http import Response, download
from chatpurge.web.routing import console
from chatpurge.web.visit import Visit


def _subject(visit: Visit) -> dict[str, Any]:
    return receipts.subject_of(visit, account_of(visit))


def _kept_users(visit: Visit) -> list[str]:
    if (request_id := _subject(visit).get("request_id")) is None:
        return []
    return visit.ask(session_lists.read, visit.token, account=account_of(visit), request_id=request_id)


def _only_user(visit: Visit, users: Sequence[str]) -> str | None:
    """The request's user, if it has just one. A kept list of one id could also be part of a longer list."""
    is_alone = len(users) == 1 and visit.run(reading.get_receipt, **_subject(visit)).users == 1
    return users[0] if is_alone else None


def _named_receipt(visit: Visit) -> Receipt:
    found = visit.run(reading.get_receipt, **_subject(visit))
    users = _kept_users(visit) if found.users else []
    if found.users == len(users) == 1:
        found = found.model_copy(update={"user_id": users[0]})
    return with_user_ids(found, users)


def _unmatched(visit: Visit, found: Receipt, most: int | None = None) -> list[str]:
    """The ids that matched nothing, as far as they can be named in time."""
    if found.users:
        return [one.user_id for one in found.users_not_found or () if one.user_id]
    ids: list[str] = []
    if found.kind == "request" and (number := MemberCounts.of(found.members).unmatched):
        for page in visit.client.pages(listing_requests.list_unmatched, **_subject(visit)):
            ids += page.ids
            if len(ids) >= min(number, most or number):
                break
    return sorted(ids)


@console.page("progress", *who(reading.get_receipt), under="accounts")
def progress(visit: Visit, errors: dict[str, str] | None = None) -> Response:
    try:
        found = _named_receipt(visit)
    except NotFound:
        if visit.query["kind"] != "user":
            raise
        return visit.render(
            "not_purged.html.j2", account=visit.run(looking_up.get_account, account_id=account_of(visit))
        )
    counts = MemberCounts.of(found.members, found.unmatched_users)
    unmatched = _unmatched(visit, found, MOST_IDS_SHOWN)
    return form_page(
        visit,
        "progress.html.j2",
        errors,
        receipt=found,
        words=Wording(found, Translator(receipt_views.DOMAIN, visit._.lang, visit._.timezone)),
        counts=counts,
        causes=causes_of(visit, found),
        is_under_way=is_under_way(found),
        unmatched=unmatched[:MOST_IDS_SHOWN],
        lacks_names=found.user_id is None if found.users == 1 else len(unmatched) < found.unmatched_users,
        most=MAX_PREVIEWED_IDS,
        kept=kept_upload(visit),
    )


@console.form("progress", *who(reading.get_receipt), once=False, under="accounts")
@errors_beside_fields(progress)
def name_users(visit: Visit) -> Response:
    _, account, subject = visit._, account_of(visit), _subject(visit)
    found, users = visit.run(reading.get_receipt, **subject), listed_ids(visit, account, "user")
    if not _fits(visit, found, users):
        raise InvalidInput(_("These are not the users who are missing here. Check the ids.")).about("ids")
    visit.ask(session_lists.keep, visit.token, account=account, request_id=found.id, ids=users)
    return visit.redirect("progress", account=account, kind="request", id=found.id)


def _fits(visit: Visit, found: Receipt, users: list[str]) -> bool:
    if found.users != 1:
        return any(one.user_id for one in with_user_ids(found, users).users_not_found or ())
    try:
        # The API refuses a user whom the request did not select.
        visit.run(reading.get_receipt, **_subject(visit), user_id=users[0])
    except InvalidInput:
        return False
    return len(users) == 1


@console.page("unmatched-csv", *who(reading.get_receipt), under="accounts")
def unmatched_csv(visit: Visit) -> Response:
    """Download all unmatched ids or fail, since a truncated file would be mistaken for the whole list."""
    _, found = visit._, _named_receipt(visit)
    ids = _unmatched(visit, found)
    data = ids_as_csv("user" if found.users else "chat", ids)
    if len(ids) < MemberCounts.of(found.members, found.unmatched_users).unmatched or len(data) > MOST_BYTES:
        raise Conflict(_("Not all of them can be listed here: run `chatpurge receipt` with --unmatched"))
    return download(data, f"unmatched-{found.id}.csv", "text/csv")


@console.page("receipt", *who(reading.get_receipt), under="accounts")
def receipt(visit: Visit) -> Response:
    users = _kept_users(visit)
    return receipts.page(visit, account_of(visit), users, _only_user(visit, users))


@console.page("signed-receipt", *who(signing.get_signed_receipt), under="accounts")
def signed_receipt(visit: Visit) -> Response:
    _, subject = visit._, {"user_id": _only_user(visit, _kept_users(visit))} | _subject(visit)
    try:
        jws = visit.client.signed_receipt(most_bytes=MOST_BYTES, **subject)
    except TooLarge:
        raise Conflict(
            _("This receipt is too large for a page: run `chatpurge receipt` with --signed")
        ) from None
    name = f"receipt-{visit.query['kind']}-{visit.query.get('id') or subject['account_id']}.jws"
    return download(jws.encode(), name, "application/jose")


@console.page("public-key", *who(signing.get_public_key), under="accounts")
def public_key(visit: Visit) -> Response:
    pem = visit.run(signing.get_public_key).pem
    return download(pem.encode(), f"{visit.settings.name}-public-key.pem", "application/x-pem-file")
