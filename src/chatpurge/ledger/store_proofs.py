"""Whether anything was ever found in each store.

A setting can be valid and still not be what the app writes, such as the wrong field or prefix. Such a store
answers "nothing here" to every purge. So an empty answer counts as proof only once the store has found
something under the same settings. A digest of those settings, the *lookup*, is the key of each row.

A row is written only when what is known of a store changes, so a purge where all is well writes nothing.
"""

from collections.abc import Mapping
from typing import Any

from aws_lambda_powertools import Logger

from chatpurge import clock, keys
from chatpurge.aws.clients import error_code
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition
from chatpurge.model import VERSION, Stored

logger = Logger(child=True)

PARTITION = "PROOFS"


class Proof(Stored):
    # When the store first found something.
    found_at: int | None = None
    # When it first gave an empty answer, if it had found nothing by then.
    empty_at: int | None = None
    # How many copies a provider did not know although it should still have had them, and when the last was.
    missed: int = 0
    missed_at: int | None = None
    # The provider has deleted a copy since then.
    recovered: bool = False


def read(stores: Stores) -> dict[str, Proof]:
    """By lookup."""
    return {row[keys.SORT]: Proof.model_validate(row) for row in stores.ledger.rows(in_partition(PARTITION))}


def forget_misses(stores: Stores) -> None:
    """For a retry, which asks for those copies again and so counts the ones that are still missing."""
    for lookup, proof in read(stores).items():
        if proof.missed:
            changes = dict.fromkeys(("missed", "missed_at", "recovered"))
            stores.db.commit(stores.ledger.update(keys.Key(PARTITION, lookup), changes))


class Proofs:
    """Notes what stores answer. It is safe to share between threads, and never fails its caller.

    A note that is lost only leaves a store unproven, or its alarm silent, until its next answer.
    """

    def __init__(self, stores: Stores) -> None:
        self._stores = stores
        self._proven: set[str] = set()

    def note(self, lookup: str, *, found: bool) -> None:
        """Once the store is proven, this makes no call."""
        if lookup not in self._proven:
            self.note_at_provider(lookup, found=found, missed=0)

    def note_at_provider(self, lookup: str, *, found: bool, missed: int) -> None:
        """A provider's key can be replaced under the same settings, so its row is read each time."""
        key, ledger = keys.Key(PARTITION, lookup), self._stores.ledger
        try:
            proof = Proof.model_validate(ledger.get(key) or {})
            if changes := _changes(proof, found, missed):
                count = {"missed": missed} if missed else None
                self._stores.db.commit(ledger.update(key, {"version": VERSION, **changes}, add=count))
        except Exception as error:
            logger.warning("A store's answer was not noted", extra={"error": error_code(error)})
            return
        if found or proof.found_at is not None:
            self._proven.add(lookup)


def _changes(proof: Proof, found: bool, missed: int) -> Mapping[str, Any]:
    changes: dict[str, Any] = {}
    if proof.found_at is None and (found or proof.empty_at is None):
        changes["found_at" if found else "empty_at"] = clock.now()
    if missed:
        changes |= {"missed_at": clock.now(), "recovered": None}
    elif found and proof.missed and not proof.recovered:
        changes["recovered"] = True
    return changes
