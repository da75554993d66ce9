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

from chatpurge.aws.dynamo import ABSENT, Refused, Row
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition, key_of
from chatpurge.core import clock, keys
from chatpurge.core.clock import Deadline
from chatpurge.core.keys import Key
from chatpurge.core.model import VERSION, Copy, Subject
from chatpurge.ledger import members, pointers

PAGE = 100
# An old copy that is missing makes no connection suspect, so the key may have been wrong for a while before.
_LOOK_BACK = 7 * clock.DAY


def note(stores: Stores, missing: Sequence[Copy], suspect: Collection[str]) -> None:
    """List the missing copies, and mark these connections as suspect."""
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
    for connection in sorted(suspect):
        row = {"version": VERSION, "since": now, "retry_from": f"{now - _LOOK_BACK:013d}"}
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
        _point_again(stores, page.rows, int(suspect["since"]))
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


def _point_again(stores: Stores, rows: Sequence[Row], suspect_since: int = 0) -> int:
    def again(row: Row) -> bool:
        # The pointer is read first, because the eraser replaces it with the outcome.
        if stores.ledger.get(Key(keys.pointers_partition(row["account"]), row["outcome_key"])) is not None:
            return False
        stored = stores.ledger.get(Key(keys.outcomes_partition(row["account"]), row["outcome_key"]))
        if stored is None or stored["outcome"] != "not_found":
            stores.db.commit(stores.ledger.delete(key_of(row)))
            return False
        listed_at = int(row[keys.SORT].partition("#")[0])
        if listed_at < stored["settled_at"] < suspect_since:
            # It was already tried again before this suspicion arose.
            return False
        # A copy that is missed again is not listed again, so this row has to last as long as its new outcome.
        lapses_at = (clock.now() + stores.config.receipt_days * clock.DAY + members.SPARE) // clock.SECOND
        stores.ledger.put_many({key_of(row): row | {keys.TTL: max(lapses_at, row.get(keys.TTL) or 0)}})
        _track_again(stores, Copy.model_validate(stored))
        return True

    # One after another, since the copies of one chat or request would all change its record.
    return sum(map(again, rows))


def _track_again(stores: Stores, outcome: Copy) -> None:
    """The eraser checks the owner's holds and the copy's other owners, as it does for a late copy."""
    # The owner may have no purge record. An offboarding also deletes the copies of chats that it never found.
    ids = keys.path_ids(outcome.path)
    kind, owner_id = list(ids.items())[-1]
    folder_id = ids.get("folder") if kind == "chat" else None
    owner = Subject.model_validate(
        {"account": outcome.account, "kind": kind, "id": owner_id, "folder_id": folder_id}
    )
    policy = pointers.policy_for_tracking(stores, outcome.account)
    pointers.track(stores, policy, owner, [outcome.as_pointer()])
