"""The search box, the list of accounts, and the page of an account, a user or a chat."""

from contextlib import suppress
from functools import partial

from chatpurge.core import validate
from chatpurge.core.errors import NotFound
from chatpurge.evidence import receipt_phrases, whereabouts
from chatpurge.evidence.translation import translatable
from chatpurge.operations import listing_requests, looking_up, reading, searching
from chatpurge.web.console.common import account_of, form_page, given, who
from chatpurge.web.error_wording import errors_beside_fields
from chatpurge.web.http import Response
from chatpurge.web.routing import console
from chatpurge.web.visit import Visit


def _form(visit: Visit, errors: dict[str, str] | None = None) -> Response:
    return form_page(visit, "search.html.j2", errors, found=None)


@console.page("search", *who(searching.search), under="accounts")
@errors_beside_fields(_form)
def search(visit: Visit) -> Response:
    text, cursor = validate.without_edges(visit.query.get("q", "")), given(visit, "cursor")
    if not text:
        return _form(visit)
    found = visit.run(searching.search, text=text, account_id=given(visit, "account"), cursor=cursor)
    may_be_more = found.cursor or (found.folders_unread and any(hit.kind == "user" for hit in found.hits))
    if len(found.hits) == 1 and not (may_be_more or cursor):
        return Response(303, headers={"location": _address(visit, found.hits[0])})
    return form_page(visit, "search.html.j2", None, found=found, text=text, address=partial(_address, visit))


def _address(visit: Visit, hit: searching.Hit) -> str:
    url = partial(visit.url, account=hit.account_id)
    return {
        "account": url("show"),
        "chat": url("show", chat=hit.id),
        "user": url("show", user=hit.id),
        "request": url("progress", kind="request", id=hit.id),
        "offboarding": url("progress", kind="account"),
        "hold": url("holds"),
    }[hit.kind]


@console.page("accounts", *who(looking_up.list_accounts), nav=(10, translatable("Accounts")))
def accounts(visit: Visit) -> Response:
    found = visit.run(looking_up.list_accounts, cursor=given(visit, "cursor"))
    return visit.render("accounts.html.j2", found=found)


@console.page("show", *who(looking_up.show), under="accounts")
def show(visit: Visit) -> Response:
    account, user, chat = account_of(visit), given(visit, "user"), given(visit, "chat")
    cursor = given(visit, "cursor")
    found = visit.run(looking_up.show, account_id=account, user_id=user, chat_id=chat, cursor=cursor)
    requests = purged = None
    if chat is not None:
        with suppress(NotFound):
            purged = visit.run(reading.get_receipt, account_id=account, chat_id=chat)
    elif user is None:
        requests = visit.run(
            listing_requests.list_requests, account_id=account, cursor=given(visit, "requests")
        )
    return visit.render(
        "show.html.j2",
        account=visit.run(looking_up.get_account, account_id=account),
        user=user,
        chat=chat,
        found=found,
        is_whole=not (cursor or found.cursor),
        last=whereabouts.last_copy_goes_at(found.places),
        requests=requests,
        purged=purged,
        phrase=partial(receipt_phrases.translated, lang=visit._.lang),
    )
