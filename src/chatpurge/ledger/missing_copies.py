"""Copies that their provider should still have had, and answered 404 for.

The danger is a connection whose key belongs to another project. Then every delete answers 404, every purge
is confirmed, and the copies stay. So such copies are listed here, and their connection is suspect until it
deletes something. That shows that the key works, and the copies that it missed meanwhile are tried again.
`chatpurge retry` tries all of them again.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress

from boto3.dynamodb.conditions import Attr, ConditionBase
from boto3.dynamodb.conditions import Key as KeyCondition

from chatpurge.aws.dynamo import ABSENT, Refused, Row, tries
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition, key_of
from chatpurge.core import clock, keys
from chatpurge.core.clock import Deadline
from chatpurge.core.keys import Key
from chatpurge.core.model import VERSION, Copy
from chatpurge.ledger import copies, pointers, records

PAGE = 100


def note(stores: Stores, missing: Sequence[Copy], working: Collection[str]) -> None:
    """List the missing copies and mark their connections as suspect.

    `working` are the connections that have just deleted something, and so are not suspect.
    """
    now = clock.now()
    stores.ledger.put_many(
        {
            keys.missing_copy(copy.connection, now, copy.account, copy.sort_key): {
                "version": VERSION,
                "account": copy.account,
                "outcome_key": copy.sort_key,
                keys.TTL: copy.expires_at,
            }
            for copy in missing
        }
    )
    for connection in sorted({copy.connection for copy in missing} - set(working)):
        row = {"version": VERSION, "since": now, "retry_from": f"{now:013d}"}
        with suppress(Refused):
            stores.db.commit(stores.ledger.put(keys.suspect_connection(connection), row, when=ABSENT))


def suspect_connections(stores: Stores) -> dict[str, int]:
    """The connections of the deployment whose deletes have found nothing, each with since when."""
    rows = stores.ledger.rows(in_partition(keys.suspect_connection("-").pk))
    found = {keys.decode(row[keys.SORT]): int(row["since"]) for row in rows}
    return {name: since for name, since in found.items() if name in stores.config.providers}


def try_again_at(stores: Stores, working: Collection[str]) -> None:
    """Retry a page of the missing copies of each suspect connection that has just deleted something.

    When those copies are deleted, this is called again and retries the next page.
    """
    suspects = stores.ledger.get_many(map(keys.suspect_connection, working))
    for key, suspect in suspects.items():
        since = _of(keys.decode(key.sk)) & KeyCondition(keys.SORT).gt(suspect["retry_from"])
        page = stores.ledger.page(since, limit=PAGE)
        _point_again(stores, page.rows)
        unchanged = Attr("retry_from").eq(suspect["retry_from"])
        with suppress(Refused):
            stores.db.commit(
                stores.ledger.update(key, {"retry_from": page.rows[-1][keys.SORT]}, when=unchanged)
                if page.cursor and page.rows
                else stores.ledger.delete(key, when=unchanged)
            )


def try_again(stores: Stores, account: str | None, deadline: Deadline) -> tuple[int, bool]:
    """Retry all missing copies. Returns how many, and whether time ran out."""
    where = None if account is None else Attr("account").eq(account)
    count = 0
    for connection in stores.config.providers:
        for page in stores.ledger.pages(_of(connection), where=where, limit=PAGE):
            count += _point_again(stores, page.rows)
            if page.cursor is not None and deadline.passed:
                return count, True
    return count, False


def _of(connection: str) -> ConditionBase:
    return in_partition(keys.missing_copy(connection, 0, "-", "-").pk)


def _point_again(stores: Stores, rows: Sequence[Row]) -> int:
    def again(row: Row) -> bool:
        stored = stores.ledger.get(Key(keys.outcomes_partition(row["account"]), row["outcome_key"]))
        if stored is None or stored["outcome"] != "not_found":
            stores.db.commit(stores.ledger.delete(key_of(row)))
            return False
        return _reopen(stores, Copy.model_validate(stored))

    # One after another, since the copies of one chat or request would all change its record.
    return sum(map(again, rows))


def _reopen(stores: Stores, outcome: Copy) -> bool:
    """The eraser checks the owner's holds and the copy's other owners, as it does for a late copy."""
    kind, owner_id = list(keys.path_ids(outcome.path).items())[-1]
    for _ in tries():
        owners = records.of_subject(stores, outcome.account, kind, owner_id)
        if not owners or stores.ledger.get(copies.pointer_key(outcome)) is not None:
            return False
        writes = pointers.write(stores, [outcome.as_pointer()], outcome.path)
        with suppress(Refused):
            stores.db.commit(*writes, *pointers.reopen(stores, owners))
            return True
    return False
