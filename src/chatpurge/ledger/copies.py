"""Pointers to copies at providers, and what became of them.

Providers cannot list what they store, so a pointer is the only way back to a copy. It is removed only
in the transaction that writes the copy's outcome.
"""

from collections.abc import Iterable, Iterator
from itertools import islice

from boto3.dynamodb.conditions import Attr, ConditionBase

from chatpurge.aws.dynamo import ABSENT, EXISTS, Write
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition
from chatpurge.core import clock, keys
from chatpurge.core.keys import Key
from chatpurge.core.model import Copy
from chatpurge.ledger.records import new_token


def pointer_key(copy: Copy) -> Key:
    return Key(keys.pointers_partition(copy.account), copy.sort_key)


def outcome_key(copy: Copy) -> Key:
    return Key(keys.outcomes_partition(copy.account), copy.sort_key)


def point(stores: Stores, copy: Copy) -> Write:
    return stores.ledger.put(pointer_key(copy), copy.but(token=new_token(), claim_checked=True).row())


def note_failure(stores: Stores, copy: Copy) -> Write:
    changes = {"error": copy.error, "retry_at": copy.retry_at, "resume": copy.resume}
    return stores.ledger.update(pointer_key(copy), changes, when=Attr("token").eq(copy.token))


def _is_still(before: Copy | None) -> ConditionBase:
    if before is None:
        return ABSENT
    return Attr("settled_at").eq(before.settled_at) & Attr("outcome").eq(before.outcome)


def point_unless_answered(stores: Stores, copy: Copy, before: Copy | None) -> list[Write]:
    """Write a pointer for a copy that has none, unless another worker has stored an outcome meanwhile.

    That worker may have confirmed the purge, and then no pass would ever read the new pointer.
    """
    return [point(stores, copy), stores.ledger.check(outcome_key(copy), _is_still(before))]


def write_outcome(stores: Stores, copy: Copy, before: Copy | None) -> list[Write]:
    """Replace a pointer with its outcome, unless the pointer or the earlier outcome has changed meanwhile."""
    row = copy.replacing(before).but(claim_checked=None).row()
    outcome = stores.ledger.put(outcome_key(copy), row, when=_is_still(before))
    if not copy.token:
        return [outcome]
    return [outcome, stores.ledger.delete(pointer_key(copy), when=Attr("token").eq(copy.token))]


def keep_outcomes(stores: Stores, read: Iterable[Copy], expires_at: int) -> None:
    """Extend the TTL of these outcomes. No other field is written, as another worker may have changed it."""
    writes = [
        [stores.ledger.update(outcome_key(one), {"expires_at": expires_at}, when=EXISTS)] for one in read
    ]
    stores.db.commit_each_unless_refused(writes)


def _copies(stores: Stores, partition: str, prefix: str, limit: int | None = None) -> Iterator[Copy]:
    return map(Copy.model_validate, stores.ledger.rows(in_partition(partition, prefix), limit=limit))


def pending(stores: Stores, account: str, prefix: str, limit: int) -> list[Copy]:
    return list(islice(_copies(stores, keys.pointers_partition(account), prefix, limit), limit))


def all_pending(stores: Stores, account: str, prefix: str) -> Iterator[Copy]:
    return _copies(stores, keys.pointers_partition(account), prefix)


def outcomes(stores: Stores, account: str, prefix: str, limit: int | None = None) -> list[Copy]:
    return list(islice(_copies(stores, keys.outcomes_partition(account), prefix, limit), limit))


def all_outcomes(stores: Stores, account: str, prefix: str) -> Iterator[Copy]:
    return _copies(stores, keys.outcomes_partition(account), prefix)


def earlier_outcomes(stores: Stores, asked: Iterable[Copy]) -> dict[Key, Copy]:
    rows = stores.ledger.get_many(map(outcome_key, asked))
    return {key: Copy.model_validate(row) for key, row in rows.items()}


def usage_group(copy: Copy) -> str:
    # A receipt says why a copy was not deleted, so each such reason needs a row.
    why = [copy.error] if copy.error and copy.outcome == "undeletable" else []
    return keys.digest(copy.connection, copy.provider, copy.kind, copy.model or "-", copy.outcome, *why)


def note_usage(stores: Stores, finished: Iterable[Copy]) -> None:
    """Keep one summary row for each account, model and outcome, for receipts that cover too many copies to
    read.

    A row is dated at the end of the day of its last outcome, so a receipt that uses it never gives too early
    a date. `first_tracked_at` tells whether the row also covers copies from before the account was reopened.
    """
    day_end = (clock.now() // clock.DAY + 1) * clock.DAY
    blank = dict.fromkeys(("remote_id", "for_user", "former", "ticket", "expires_at", "claim_checked"))
    earliest = {
        Key(keys.usage_partition(copy.account), usage_group(copy)): copy
        for copy in sorted(finished, key=lambda copy: -copy.known_since)
    }
    known = stores.ledger.get_many(earliest)
    rows = {}
    for key, copy in earliest.items():
        # A row of an earlier release has no such date, and may be of any age.
        first = (
            min(copy.known_since, int(known[key].get("first_tracked_at", 0)))
            if key in known
            else copy.known_since
        )
        dates = {"tracked_at": day_end, "first_tracked_at": first or None, "settled_at": day_end}
        rows[key] = copy.but(**blank, **dates, path="", token="").row()
    stores.ledger.put_many(rows)


def usage(stores: Stores, account: str) -> list[Copy]:
    return list(_copies(stores, keys.usage_partition(account), ""))
