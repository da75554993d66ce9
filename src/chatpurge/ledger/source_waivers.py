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


def grant(stores: Stores, account: str, waiver: SourceWaiver, *, actor: str) -> None:
    details = {"source": waiver.source}
    stores.db.commit(
        stores.ledger.put(keys.source_waiver(account, waiver.source, waiver.at), waiver.row()),
        audit.write(stores, "Source Waived", account, actor=actor, ticket=waiver.ticket, details=details),
    )


def since(stores: Stores, account: str, start: int) -> list[SourceWaiver]:
    rows = stores.ledger.rows(in_partition(keys.source_waiver(account, "", 0).pk))
    return [one for one in map(SourceWaiver.model_validate, rows) if one.at >= start]
