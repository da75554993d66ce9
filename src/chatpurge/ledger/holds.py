"""Holds and the pause. Both stop erasure, and neither stops hiding."""

import uuid
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain

from boto3.dynamodb.conditions import ConditionBase

from chatpurge.aws.dynamo import ABSENT, EXISTS, Refused, Row, Write
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition, key_of
from chatpurge.core import clock, keys, validate
from chatpurge.core.errors import NotFound
from chatpurge.core.model import VERSION, Hold, Stored
from chatpurge.ledger import audit, history, prefix_reads

# About this many holds fit in one DynamoDB read unit of 4 KB.
_FEW_HOLDS = 16
# `keys.encode` puts this prefix before an id that has special characters, such as a space.
_ENCODED = "~"


class Pause(Stored):
    version: int = VERSION
    paused_at: int
    # A pause that an earlier release stored has no actor and no ticket.
    actor: str | None = None
    ticket: str | None = None


def place(
    stores: Stores,
    account: str,
    *,
    chat_id: str | None = None,
    user_id: str | None = None,
    ticket: str,
    actor: str,
) -> Hold:
    validate.at_most_one(user_id=user_id, chat_id=chat_id)
    hold = Hold(
        id=f"hold-{uuid.uuid4().hex[:16]}",
        account=account,
        chat_id=chat_id,
        user_id=user_id,
        ticket=ticket,
        actor=actor,
        placed_at=clock.now(),
    )
    row = _placement_record(stores, hold)
    stores.db.commit(
        stores.ledger.put(keys.hold(account, hold.id), hold.row()),
        stores.audit.put(key_of(row), row),
        *history.copies(stores, row, kept_from=None),
    )
    return hold


def find(stores: Stores, hold_id: str) -> Hold:
    hold = next((hold for hold in placed(stores) if hold.id == hold_id), None)
    if hold is None:
        raise NotFound.coded("no_hold", "id", id=hold_id)
    return hold


def release(stores: Stores, hold_id: str, *, actor: str, ticket: str | None = None) -> Hold:
    hold = find(stores, hold_id)
    with suppress(Refused):
        stores.db.commit(
            stores.ledger.delete(keys.hold(hold.account, hold.id), when=EXISTS),
            audit.write(stores, "Hold Released", hold.account, actor=actor, ticket=ticket, **_scope(hold)),
            *_copy_placement_record(stores, hold, kept_from=clock.now()),
        )
    return hold


def _placement_record(stores: Stores, hold: Hold) -> Row:
    fields = {"actor": hold.actor, "ticket": hold.ticket, **_scope(hold)}
    return audit.row_of(
        stores, audit.Entry(at=hold.placed_at, action="Hold Placed", account=hold.account, **fields)
    )


def _copy_placement_record(stores: Stores, hold: Hold, *, kept_from: int | None) -> list[Write]:
    """Build the writes that copy the hold's `Hold Placed` record to the history.

    If the audit row has already expired, the record is rebuilt from the hold, which has the same facts.
    """
    row = history.find(stores, hold.account, "Hold Placed", hold.id, hold.placed_at)
    if row is not None and kept_from is None and keys.TTL not in row:
        return []
    return history.copies(stores, row or _placement_record(stores, hold), kept_from=kept_from)


def keep_history(stores: Stores) -> None:
    """Backfill: make each hold's `Hold Placed` record permanent. An earlier release let it expire."""
    for hold in placed(stores):
        if writes := _copy_placement_record(stores, hold, kept_from=None):
            with suppress(Refused):
                stores.db.commit(*writes, stores.ledger.check(keys.hold(hold.account, hold.id), EXISTS))


def _scope(hold: Hold) -> dict[str, str | None]:
    user = None if hold.user_id is None else keys.user_digest(hold.account, hold.user_id)
    return {"kind": "hold", "id": hold.id, "chat_id": hold.chat_id, "user": user}


def placed(stores: Stores, account: str | None = None) -> list[Hold]:
    """The holds as stored, for listing and counting. To decide what is held, use `in_force`."""
    return _read(stores, in_partition(keys.HOLDS)) if account is None else _placed_on(stores, {account})


def in_force(stores: Stores, account: str | None = None) -> list[Hold]:
    return in_both_spellings(placed(stores)) if account is None else of_accounts(stores, [account])


def in_both_spellings(stored: list[Hold]) -> list[Hold]:
    """Add a copy of each hold with stray spaces trimmed from its user, chat and account ids.

    A hold on `"u1 "` was probably pasted with that space by mistake, so it must cover `u1` as well.
    """

    def trimmed(hold: Hold, *fields: str) -> Hold:
        named = hold.model_dump(include=set(fields), exclude_none=True)
        return hold.but(**{name: validate.without_edges(one) or one for name, one in named.items()})

    found = [*stored, *(trimmed(hold, "chat_id", "user_id") for hold in stored)]
    return list(dict.fromkeys([*found, *(trimmed(hold, "account") for hold in found)]))


def of_accounts(stores: Stores, accounts: Iterable[str]) -> list[Hold]:
    wanted = set(accounts)
    return [hold for hold in in_both_spellings(_placed_on(stores, wanted)) if hold.account in wanted]


def _placed_on(stores: Stores, accounts: set[str]) -> list[Hold]:
    found = dict.fromkeys(_candidates(stores, accounts)) if accounts else {}
    return [hold for hold in found if {hold.account, validate.without_edges(hold.account)} & accounts]


def _candidates(stores: Stores, accounts: set[str]) -> list[Hold]:
    # All holds share a partition key. Most deployments have few, so one short page has them all.
    page = stores.ledger.page(in_partition(keys.HOLDS), limit=max(_FEW_HOLDS, 4 * len(accounts)))
    if page.cursor is None:
        return [Hold.model_validate(row) for row in page.rows]
    # A hold on `"acme "` has an encoded key, which does not sort beside `acme`. So read all encoded keys too.
    own = prefix_reads.read(stores, keys.HOLDS, (keys.hold(account, "").sk for account in accounts))
    return [
        *map(Hold.model_validate, chain(*own.values())),
        *_read(stores, in_partition(keys.HOLDS, _ENCODED)),
    ]


def _read(stores: Stores, span: ConditionBase) -> list[Hold]:
    return [Hold.model_validate(row) for row in stores.ledger.rows(span)]


def is_paused(stores: Stores) -> bool:
    return stores.ledger.get(keys.PAUSE) is not None


def read_pause(stores: Stores) -> Pause | None:
    row = stores.ledger.get(keys.PAUSE)
    return None if row is None else Pause.model_validate(row)


def set_paused(stores: Stores, paused: bool, *, actor: str, ticket: str | None = None) -> None:
    if paused:
        pause = Pause(paused_at=clock.now(), actor=actor, ticket=ticket)
        change = stores.ledger.put(keys.PAUSE, pause.row(), when=ABSENT)
    else:
        change = stores.ledger.delete(keys.PAUSE, when=EXISTS)
    action = "Erasure Paused" if paused else "Erasure Resumed"
    with suppress(Refused):
        stores.db.commit(change, audit.write(stores, action, None, actor=actor, ticket=ticket))
