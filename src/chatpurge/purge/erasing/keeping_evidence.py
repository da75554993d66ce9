"""Keeps DynamoDB's TTL away from what an open purge's receipt will be made of.

A copy's outcome, a link to a member and a member's own record are each written with a TTL, so that a purge
that ends in hours pays for no second write. The danger is a purge that waits for years, as under a hold: its
receipt would be made of what had not lapsed by then, and leave out copies that remain.

So once a purge waits for anything but time, the rows beneath it are pinned, which means that their TTL is set
to `keys.NO_LAPSE`. They get an ordinary TTL back before the purge is confirmed.
"""

from collections.abc import Callable, Iterable, Sequence

from aws_lambda_powertools import Logger
from boto3.dynamodb.conditions import Attr, ConditionBase

from chatpurge.aws.clients import error_code
from chatpurge.aws.dynamo import EXISTS, Write
from chatpurge.aws.parallel import each
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition, key_of
from chatpurge.core import clock, keys
from chatpurge.core.clock import Deadline
from chatpurge.core.keys import Key
from chatpurge.core.model import PurgeRecord
from chatpurge.core.paging import StageCursor
from chatpurge.deployment.context import Pipeline
from chatpurge.ledger import members, records
from chatpurge.purge.progress import earlier_chats

logger = Logger(child=True)

TURN_SECONDS = 5
PAGE = 1000
# A waiting purge pins its rows again this often. In the meantime its members get confirmed, which gives them
# a TTL, and other purges may unpin rows that they share with it.
_PIN_AGAIN_AFTER = 7 * clock.DAY
# A value of `pinned_at` which means that only some rows are pinned. The next step that waits then pins them
# all.
_UNFINISHED = 0


def after_step(pipeline: Pipeline, stored: PurgeRecord, record: PurgeRecord) -> PurgeRecord:
    """Pin or unpin rows after a step has turned `stored` into `record`. Returns the record to save."""
    if record.state == "confirmed":
        return record if record.pinned_at is None else _unpin(pipeline, stored, record)
    if not _is_time_to_pin(pipeline, record):
        return record
    try:
        cursor = _pin(pipeline, stored, record)
    except Exception as error:
        logger.warning("A waiting purge's rows were not pinned", extra={"error": error_code(error)})
        return record.but(pinned_at=_UNFINISHED, unpin_cursor=None)
    record = record.but(pin_cursor=cursor, unpin_cursor=None)
    if cursor is None:
        return record.but(pinned_at=clock.now())
    return record.but(pinned_at=record.pinned_at or _UNFINISHED, due_at=clock.now())


def _pin(pipeline: Pipeline, stored: PurgeRecord, record: PurgeRecord) -> str | None:
    """Pin rows for a while. Even if this step is never saved, they must be unpinned in the end."""
    stores = pipeline.stores
    if stored.pinned_at is None:
        _note_pinning(stores, stored)
    cursor = _turn(stores, record, keys.NO_LAPSE, record.pin_cursor)
    latest = records.read(stores, stored.key)
    if latest is not None and latest.state == "confirmed":
        # Another worker finished the purge while this one was stalled.
        _unpin(pipeline, latest, latest)
    elif latest is not None and latest.pinned_at is None:
        _note_pinning(stores, latest)
    return cursor


def _note_pinning(stores: Stores, stored: PurgeRecord) -> None:
    unchanged = Attr("token").eq(stored.token)
    _commit(stores, [stores.ledger.update(stored.key, {"pinned_at": _UNFINISHED}, when=unchanged)])


def _is_time_to_pin(pipeline: Pipeline, record: PurgeRecord) -> bool:
    if record.progress is None and not record.tracked:
        return False
    if record.pin_cursor is not None:
        return True
    again_after = min(_PIN_AGAIN_AFTER, pipeline.config.receipt_days * clock.DAY // 2)
    return record.waiting_on is not None and clock.now() >= (record.pinned_at or 0) + again_after


def _unpin(pipeline: Pipeline, stored: PurgeRecord, confirmed: PurgeRecord) -> PurgeRecord:
    keep_until = pipeline.keep_until(confirmed, clock.now())
    expires_at = max(keep_until // clock.SECOND, confirmed.expires_at or 0) + members.SPARE // clock.SECOND
    cursor = _turn(pipeline.stores, confirmed, expires_at, confirmed.unpin_cursor)
    if cursor is None:
        return confirmed.but(pinned_at=None, pin_cursor=None, unpin_cursor=None)
    # The record stays unconfirmed until a later step has unpinned the last row.
    return stored.but(pinned_at=_UNFINISHED, pin_cursor=None, unpin_cursor=cursor, due_at=clock.now())


def _turn(stores: Stores, record: PurgeRecord, expires_at: int, cursor: str | None) -> str | None:
    """Set the TTL of the purge's rows for a while. Returns the cursor to continue from, or None when done."""
    stages: list[Callable[[str | None], str | None]] = []
    # An account's receipt never lapses, so it is made of the account's usage rows, which do not either.
    if record.kind not in ("account", "request"):
        stages.append(lambda at: _outcomes(stores, record, expires_at, at))
    if record.progress is not None:
        stages.append(lambda at: _members(stores, record, expires_at, at))
    if record.kind == "request":
        parts = in_partition(keys.id_list(record.account, record.id, 0).pk)
        stages.append(lambda at: _page(stores, parts, expires_at, at))
    if record.by_user:
        stages.append(lambda _: _records(stores, earlier_chats.of_request(stores, record) or (), expires_at))
    at, deadline = StageCursor.read(cursor), Deadline(TURN_SECONDS)
    number, position = at.stage, at.position
    while number < len(stages):
        position = stages[number](position)
        number += position is None
        if deadline.passed and number < len(stages):
            return StageCursor(stage=number, position=position).text()
    return None


def _needs_change(stored: int | None, expires_at: int) -> bool:
    return stored is not None and (stored == keys.NO_LAPSE) != (expires_at == keys.NO_LAPSE)


def _page(stores: Stores, rows: ConditionBase, expires_at: int, cursor: str | None) -> str | None:
    page = stores.ledger.page(rows, attributes=(*Key._fields, keys.TTL), limit=PAGE, cursor=cursor)
    stale = (key_of(row) for row in page.rows if _needs_change(row.get(keys.TTL), expires_at))
    _commit(stores, (stores.ledger.update(key, {keys.TTL: expires_at}, when=EXISTS) for key in stale))
    return page.cursor


def _outcomes(stores: Stores, owner: PurgeRecord, expires_at: int, cursor: str | None) -> str | None:
    """A folder's path also covers the outcomes of its chats."""
    return _page(stores, in_partition(keys.outcomes_partition(owner.account), owner.path), expires_at, cursor)


def _members(stores: Stores, parent: PurgeRecord, expires_at: int, cursor: str | None) -> str | None:
    page, cursor = members.page(stores, parent, cursor)
    if parent.kind == "request":
        _records(stores, [one.record for one in page if one.record is not None], expires_at)
    stale = [one for one in page if _needs_change(one.link.expires_at, expires_at) or one.is_corrected]
    members.store_again(stores, parent, stale, expires_at)
    return cursor


def _records(stores: Stores, purges: Sequence[PurgeRecord], expires_at: int) -> None:
    """Set the TTL of the confirmed purges and of their outcomes.

    An open purge has no TTL yet, and pins its own outcomes if it has to wait.
    """
    confirmed = [one for one in purges if one.state == "confirmed"]
    # TTL deletes expired rows in no fixed order, so the outcomes must expire well after their record.
    later = expires_at if expires_at == keys.NO_LAPSE else expires_at + members.SPARE // clock.SECOND

    def all_outcomes(owner: PurgeRecord) -> None:
        cursor = _outcomes(stores, owner, later, None)
        while cursor is not None:
            cursor = _outcomes(stores, owner, later, cursor)

    each(all_outcomes, [one for one in confirmed if one.tracked or one.progress], stores.threads)
    # The token is not changed. If the record is reopened meanwhile, it is written whole and loses its TTL
    # anyway.
    still_confirmed = Attr("state").eq("confirmed")
    stale = (one.key for one in confirmed if _needs_change(one.expires_at, expires_at))
    _commit(
        stores, (stores.ledger.update(key, {keys.TTL: expires_at}, when=still_confirmed) for key in stale)
    )


def _commit(stores: Stores, writes: Iterable[Write]) -> None:
    stores.db.commit_each_unless_refused([[write] for write in writes])
