"""Whether anything was ever found in each store.

A setting can be valid and still not be what the app writes, such as the wrong field or prefix. Such a store
answers "nothing here" to every purge. So an empty answer counts as proof only once the store has found
something under the same settings. A digest of those settings, the *lookup*, is the key of each row.

A row is written only when what is known of a store changes, so a purge where all is well writes nothing.
"""

from aws_lambda_powertools import Logger

from chatpurge.aws.clients import error_code
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition
from chatpurge.core import clock, keys
from chatpurge.core.model import VERSION, Stored

logger = Logger(child=True)

PARTITION = "PROOFS"


class Proof(Stored):
    # When the store first found something.
    found_at: int | None = None
    # When it first gave an empty answer, if it had found nothing by then.
    empty_at: int | None = None


def read(stores: Stores) -> dict[str, Proof]:
    """Every store's proof, keyed by its lookup digest."""
    return {row[keys.SORT]: Proof.model_validate(row) for row in stores.ledger.rows(in_partition(PARTITION))}


class Proofs:
    """Notes what stores answer. It is safe to share between threads, and never fails its caller.

    A note that is lost only leaves a store unproven, or its alarm silent, until its next answer.
    """

    def __init__(self, stores: Stores) -> None:
        self._stores = stores
        self._proven: set[str] = set()

    def note(self, lookup: str, *, found: bool) -> None:
        """Record a store's first find or first empty answer. Once it is proven, this makes no call."""
        if lookup in self._proven:
            return
        key, ledger = keys.Key(PARTITION, lookup), self._stores.ledger
        try:
            proof = Proof.model_validate(ledger.get(key) or {})
            if proof.found_at is None and (found or proof.empty_at is None):
                changes = {"version": VERSION, "found_at" if found else "empty_at": clock.now()}
                self._stores.db.commit(ledger.update(key, changes))
        except Exception as error:
            logger.warning("A store's answer was not noted", extra={"error": error_code(error)})
            return
        if found or proof.found_at is not None:
            self._proven.add(lookup)
