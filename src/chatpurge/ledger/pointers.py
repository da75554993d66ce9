"""The writes that give the eraser a copy to delete: a pointer, a claim, and the owner's purge reopened."""

from collections.abc import Iterable, Sequence
from itertools import chain

from chatpurge.aws.dynamo import Write
from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys, rules
from chatpurge.core.model import Copy, PurgeRecord
from chatpurge.ledger import copies, key_claims, records


def write(stores: Stores, made: Iterable[Copy], path: str) -> list[Write]:
    placed = [copy.but(path=path) for copy in made]
    # Two spellings of one id share a claim, and a transaction may write a row only once.
    claimed = {key_claims.key_of(copy): copy for copy in placed if key_claims.applies_to(copy)}
    claims = key_claims.claim(stores, list(claimed.values()))
    return [*(copies.point(stores, copy) for copy in placed), *chain(*claims)]


def reopen(stores: Stores, owners: Sequence[PurgeRecord]) -> list[Write]:
    """The writes that reopen these purges and their confirmed requests.

    Each write changes the record's token, so a pass that began before the new pointer cannot confirm the
    record.
    """
    wanted = {
        keys.record(one.account, "request", one.request_id)
        for one in owners
        if one.request_id and one.confirmed_at
    }
    requests = [one for one in records.read_many(stores, wanted).values() if one.state == "confirmed"]
    return [
        step
        for record in (*owners, *requests)
        for step in records.save_step(stores, record, rules.reopened(record, clock.now()).but(tracked=True))
    ]
