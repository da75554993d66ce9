"""Watching a purge, and its receipt: as a page for the customer, and signed."""

from chatpurge.core.errors import Conflict
from chatpurge.evidence import receipt_views
from chatpurge.evidence.receipt_wording import Wording
from chatpurge.evidence.translation import Translator
from chatpurge.operations import reading, signing
from chatpurge.operations.client import TooLarge
from chatpurge.operations.schemas import MAX_PREVIEWED_IDS
from chatpurge.web import receipts
from chatpurge.web.console.common import MOST_BYTES, account_of, form_page, who
from chatpurge.web.console.id_lists import listed_ids
from chatpurge.web.error_wording import errors_beside_fields
from chatpurge.web.http import Response, download
from chatpurge.web.routing import console
from chatpurge.web.visit import Visit


@console.page("progress", *who(reading.get_receipt), under="accounts")
def progress(visit: Visit, errors: dict[str, str] | None = None) -> Response:
    found = visit.run(reading.get_receipt, **receipts.subject_of(visit, account_of(visit)))
    words = Wording(found, Translator(receipt_views.DOMAIN, visit._.lang, visit._.timezone))
    return form_page(visit, "progress.html.j2", errors, most=MAX_PREVIEWED_IDS, receipt=found, words=words)


@console.page("receipt", *who(reading.get_receipt), under="accounts")
def receipt(visit: Visit) -> Response:
    return receipts.page(visit, account_of(visit))


@console.form("receipt", *who(reading.get_receipt), once=False, under="accounts")
@errors_beside_fields(progress)
def receipt_with_users(visit: Visit) -> Response:
    """The ledger has only digests of users who matched nothing, so their ids come from the request's list."""
    account = account_of(visit)
    return receipts.page(visit, account, listed_ids(visit, account, "user"))


@console.page("signed-receipt", *who(signing.get_signed_receipt), under="accounts")
def signed_receipt(visit: Visit) -> Response:
    _, subject = visit._, receipts.subject_of(visit, account_of(visit))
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
