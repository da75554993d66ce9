"""Lists the accounts, and shows where the data of an account, a user or a chat is stored."""

from collections import Counter
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys, validate
from chatpurge.core.model import AccountPolicy, CountedFrom, State
from chatpurge.evidence.whereabouts import Place, Position, Whereabouts
from chatpurge.ledger import accounts, holds, records
from chatpurge.operations import cursors, schemas
from chatpurge.operations.call import PAGE_SECONDS, WORK_SECONDS, Call
from chatpurge.operations.roles import STAFF, operation
from chatpurge.purge.triggers import given_ids

ACCOUNTS_A_PAGE = 100

AccountState = Literal["open", "offboarding_scheduled", "offboarding", "offboarded"]
_BY_OFFBOARDING: dict[State | None, AccountState] = {
    None: "open",
    "scheduled": "offboarding_scheduled",
    "hidden": "offboarding",
    "erased": "offboarding",
    "confirmed": "offboarded",
}


class AccountSummary(BaseModel):
    account_id: str
    retention_days: int
    counted_from: CountedFrom
    state: AccountState
    grace_ends_at: datetime | None = Field(description="Until then, its offboarding can be cancelled.")
    holds: int
    attached: bool


class Accounts(BaseModel):
    accounts: list[AccountSummary]
    cursor: str | None


class Places(BaseModel):
    """One place can appear on several pages. Merge entries that differ only in counts, ids and dates."""

    places: list[Place]
    cursor: str | None


@operation(*STAFF)
def list_accounts(call: Call, cursor: str | None = None) -> Accounts:
    stores = call.stores
    names, position = accounts.list_page(stores, cursors.unseal(stores, cursor, "accounts"), ACCOUNTS_A_PAGE)
    return Accounts(accounts=_summaries(stores, names), cursor=cursors.seal(stores, position, "accounts"))


@operation(*STAFF)
def get_account(call: Call, account_id: str) -> AccountSummary:
    call.known_account(validate.identifier("account_id", account_id))
    return _summaries(call.stores, [account_id])[0]


class TypedIds(schemas.Body):
    account: schemas.Id
    kind: given_ids.IdKind
    ids: list[schemas.Id] = Field(max_length=schemas.MAX_PREVIEWED_IDS)


@operation(*STAFF)
def find_meant_ids(call: Call, body: TypedIds) -> dict[str, str]:
    """Map each id that was pasted with a stray space to the trimmed id, so that a form can suggest it."""
    return given_ids.slips(call.pipeline, body.account, body.kind, body.ids)


def _summaries(stores: Stores, names: list[str]) -> list[AccountSummary]:
    rows = stores.ledger.get_many(map(keys.account, names))
    policies = [accounts.parse(stores, name, rows.get(keys.account(name))) for name in sorted(names)]
    offboardings = records.read_many(stores, map(_offboarding_key, policies))
    in_force = holds.of_accounts(stores, names)
    held = Counter(account for account, _ in {(hold.account, hold.id) for hold in in_force})

    def summary(policy: AccountPolicy) -> AccountSummary:
        record = offboardings.get(_offboarding_key(policy))
        is_scheduled = record is not None and record.state == "scheduled"
        return AccountSummary(
            account_id=policy.account,
            retention_days=policy.days,
            counted_from=policy.counted_from,
            state=_BY_OFFBOARDING[record.state if record else None],
            grace_ends_at=clock.optional_datetime(record.grace_ends_at if record and is_scheduled else None),
            holds=held[policy.account],
            attached=bool(policy.attached),
        )

    return list(map(summary, policies))


def _offboarding_key(policy: AccountPolicy) -> keys.Key:
    return keys.record(policy.account, "account", str(policy.generation))


@operation(*STAFF)
def show(
    call: Call,
    account_id: str,
    user_id: str | None = None,
    chat_id: str | None = None,
    cursor: str | None = None,
) -> Places:
    validate.at_most_one(user_id=user_id, chat_id=chat_id)
    user, chat = (
        validate.optional_identifier("user_id", user_id),
        validate.optional_identifier("chat_id", chat_id),
    )
    call.known_account(validate.identifier("account_id", account_id))
    listing = ("show", account_id, user, chat)
    start = Position.model_validate_json(cursors.unseal(call.stores, cursor, *listing) or "{}")
    places, position = Whereabouts(call.pipeline, account_id, user=user, chat_id=chat).page(
        start, call.deadline.at_most(PAGE_SECONDS if call.principal.is_session else WORK_SECONDS)
    )
    following = None if position is None else position.model_dump_json()
    return Places(places=places, cursor=cursors.seal(call.stores, following, *listing))
