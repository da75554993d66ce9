"""Signed receipts, and the key that verifies them. The chat app gets neither."""

from uuid import UUID

from chatpurge.core.model import Kind
from chatpurge.evidence import receipts, signed_receipts, signing
from chatpurge.evidence.signed_receipts import SignedPart
from chatpurge.operations import cursors
from chatpurge.operations.call import WORK_SECONDS, Call
from chatpurge.operations.reading import selected
from chatpurge.operations.roles import STAFF, operation
from chatpurge.purge.progress import purge_progress


@operation(*STAFF)
def get_signed_receipt(
    call: Call,
    account_id: str,
    chat_id: str | None = None,
    file_id: str | None = None,
    folder_id: str | None = None,
    request_id: str | None = None,
    user_id: str | None = None,
    ticket: str | None = None,
    show_holds: bool = False,
    cursor: str | None = None,
) -> SignedPart:
    pipeline, stores, deadline = call.pipeline, call.stores, call.deadline.at_most(WORK_SECONDS)
    ids: dict[Kind, str | None] = {
        "chat": chat_id,
        "file": file_id,
        "folder": folder_id,
        "request": request_id,
    }
    subject, user = selected(call, account_id, ids, user_id, ticket, deadline)
    with_holds = show_holds and call.principal.sees_holds
    listing = ("signed", *subject, user, with_holds)
    position = cursors.unseal(stores, cursor, *listing)
    pipeline.terms.refresh()
    if user is not None and subject[2] is None:
        part = signed_receipts.part_of_user(
            pipeline, account_id, user, position, deadline, with_holds=with_holds
        )
    elif position is not None:
        part = signed_receipts.next_part(pipeline, position, deadline)
    else:
        receipt = receipts.receipt(pipeline, *subject).model_copy(update={"user_id": user})
        record = purge_progress.find(stores, *subject)[0]
        part = signed_receipts.first_part(pipeline, receipt, record, deadline, with_holds=with_holds)
    return part.model_copy(update={"cursor": cursors.seal(stores, part.cursor, *listing)})


@operation(*STAFF)
def get_public_key(call: Call, key_id: UUID | None = None) -> signing.PublicKey:
    return signing.public_key(call.stores, None if key_id is None else str(key_id))
