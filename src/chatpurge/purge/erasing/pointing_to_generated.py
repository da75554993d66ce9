"""Giving pointers to the files and containers that the eraser finds in a response or a batch.

They are then deleted like any copy that the app tracked, so another owner's claim on one keeps it.
"""

from boto3.dynamodb.conditions import Attr

from chatpurge.aws.clients import error_code
from chatpurge.aws.dynamo import Refused
from chatpurge.aws.stores import Stores
from chatpurge.connectors.generated_copies import HasGenerated
from chatpurge.core.copies import Attempt
from chatpurge.core.model import Copy
from chatpurge.ledger import copies, key_claims


def point(stores: Stores, source: Copy, found: HasGenerated) -> Attempt:
    """The attempt to record for `source`. It lets `source` be deleted only if every pointer was written."""
    shared = source.model_dump(include={"account", "path", "connection", "provider", "tracked_at"})
    made = [
        Copy(**shared, kind=kind, remote_id=remote_id, model=remote_id and source.model)
        for kind, remote_id in found.copies
    ]
    known = stores.ledger.get_many(
        key(one) for one in made for key in (copies.pointer_key, copies.outcome_key)
    )
    new = [one for one in made if known.keys().isdisjoint((copies.pointer_key(one), copies.outcome_key(one)))]
    # While the source's pointer is there, no pass can have confirmed the purge.
    is_pending = stores.ledger.check(copies.pointer_key(source), Attr("token").eq(source.token))
    for copy in new:
        try:
            [claim] = key_claims.claim(stores, [copy]) if key_claims.applies_to(copy) else [[]]
            stores.db.commit(is_pending, *copies.point_unless_answered(stores, copy, None), *claim)
        except Exception as error:
            return Attempt("pending", None if isinstance(error, Refused) else error_code(error))
    return found
