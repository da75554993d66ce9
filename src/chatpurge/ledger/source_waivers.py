"""An operator's word that an account's purges need not wait for a removed source. It never lapses."""

from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition
from chatpurge.core import keys
from chatpurge.core.model import VERSION, Stored
from chatpurge.ledger import audit


class SourceWaiver(Stored):
    version: int = VERSION
    source: str
    # As in `SourceTerms`. None if the source was removed before any terms were recorded.
    store: str | None = None
    at: int
    ticket: str
    # Whether a chat that was already hidden went under the waiver. Its root is gone, so no later search finds
    # its other rows and files. An earlier release did not note this, so its waivers may have left some.
    left_rootless: bool = True


def grant(stores: Stores, account: str, waiver: SourceWaiver, *, actor: str) -> None:
    details = {"source": waiver.source}
    stores.db.commit(
        stores.ledger.put(keys.source_waiver(account, waiver.source, waiver.at), waiver.row()),
        audit.write(stores, "Source Waived", account, actor=actor, ticket=waiver.ticket, details=details),
    )


def note_rootless(stores: Stores, account: str, source: str) -> None:
    """Call it before erasing the hidden roots of chats in a waived source."""
    *_, latest = (one for one in since(stores, account, 0) if one.source == source)
    if not latest.left_rootless:
        key = keys.source_waiver(account, source, latest.at)
        stores.db.commit(stores.ledger.put(key, latest.but(left_rootless=True).row()))


def since(stores: Stores, account: str, start: int) -> list[SourceWaiver]:
    rows = stores.ledger.rows(in_partition(keys.source_waiver(account, "", 0).pk))
    return [one for one in map(SourceWaiver.model_validate, rows) if one.at >= start]
