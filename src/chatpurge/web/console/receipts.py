"""Watching a purge, and its receipt: as a page for the customer, and signed."""

from chatpurge.core.clock import Deadline
from chatpurge.core.errors import Conflict
from chatpurge.evidence import receipt_views
from chatpurge.evidence.receipt_wording import Wording
from chatpurge.evidence.signing import encoded
from chatpurge.evidence.translation import Translator
from chatpurge.operations import reading, signing
from chatpurge.web import receipts
from chatpurge.web.console.common import GATHERING_SECONDS, MOST_BYTES, account_of, who
from chatpurge.web.http import Response, download
from chatpurge.web.routing import console
from chatpurge.web.visit import Visit


@console.page("progress", *who(reading.get_receipt), under="accounts")
def progress(visit: Visit) -> Response:
    found = visit.run(reading.get_receipt, **receipts.subject_of(visit, account_of(visit)))
    words = Wording(found, Translator(receipt_views.DOMAIN, visit._.lang, visit._.timezone))
    return visit.render("progress.html.j2", receipt=found, words=words)


@console.page("receipt", *who(reading.get_receipt), under="accounts")
def receipt(visit: Visit) -> Response:
    return receipts.page(visit, account_of(visit))


@console.page("signed-receipt", *who(signing.get_signed_receipt), under="accounts")
def signed_receipt(visit: Visit) -> Response:
    subject, deadline = receipts.subject_of(visit, account_of(visit)), Deadline(GATHERING_SECONDS)
    part = visit.run(signing.get_signed_receipt, **subject)
    payload = part.text.encode()
    while part.cursor is not None:
        part = visit.run(signing.get_signed_receipt, **subject, cursor=part.cursor)
        payload += part.text.encode()
        # Base64 makes it a third longer.
        if len(payload) > MOST_BYTES * 3 // 4 or (part.cursor and deadline.passed):
            raise Conflict("this receipt is too large for a page: run `chatpurge receipt` with --signed")
    jws = f"{part.header}.{encoded(payload)}.{part.signature}"
    name = f"receipt-{visit.query['kind']}-{visit.query.get('id') or subject['account_id']}.jws"
    return download(jws.encode(), name, "application/jose")


@console.page("public-key", *who(signing.get_public_key), under="accounts")
def public_key(visit: Visit) -> Response:
    pem = visit.run(signing.get_public_key).pem
    return download(pem.encode(), f"{visit.settings.name}-public-key.pem", "application/x-pem-file")
