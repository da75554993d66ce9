"""Records each export's start and end, so that `Export Finished` is audited only for a real export."""

from boto3.dynamodb.conditions import Attr

from chatpurge.aws.dynamo import EXISTS, Refused, Write
from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys
from chatpurge.core.errors import Conflict, NotFound
from chatpurge.core.model import VERSION

_MANIFEST = "manifest_sha256"


def _key(account: str, export_id: str) -> keys.Key:
    return keys.Key(f"EXPORT#{keys.encode(account)}", keys.encode(export_id))


def start(stores: Stores, account: str, export_id: str, audit_record: Write) -> None:
    expires_at = (clock.now() + stores.config.receipt_days * clock.DAY) // clock.SECOND
    row = {"version": VERSION, keys.TTL: expires_at}
    stores.db.commit(stores.ledger.put(_key(account, export_id), row), audit_record)


def finish(stores: Stores, account: str, export_id: str, manifest_sha256: str, audit_record: Write) -> None:
    """Mark the export as finished. Repeating the call with the same manifest changes nothing."""
    key = _key(account, export_id)
    unfinished = EXISTS & Attr(_MANIFEST).not_exists()
    try:
        stores.db.commit(
            stores.ledger.update(key, {_MANIFEST: manifest_sha256}, when=unfinished), audit_record
        )
    except Refused:
        if (row := stores.ledger.get(key)) is None:
            raise NotFound(f"account {account!r} has no export {export_id!r}") from None
        if row[_MANIFEST] != manifest_sha256:
            raise Conflict(f"export {export_id!r} has finished already, with another manifest") from None
