"""Accounts and their retention periods.

The danger is that a period decides which chats are erased: a shorter one expires old chats at once, and so
does a switch from last activity to creation. So a change is written with its audit record, and only if the
account is still as it was read.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import get_args

from boto3.dynamodb.conditions import Attr

from chatpurge.aws.dynamo import ABSENT, EXISTS, Refused, Row, Write, tries
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import cursor_at, in_index, in_partition
from chatpurge.core import clock, keys, rules, validate
from chatpurge.core.config import Config
from chatpurge.core.errors import Conflict, Gone, InvalidInput
from chatpurge.core.model import VERSION, AccountPolicy, CountedFrom, Subject
from chatpurge.ledger import audit

# How long after a change every sweep looks at an account. Far longer than an index lags.
WATCH = 600 * clock.SECOND


def parse(stores: Stores, account: str, row: Row | None) -> AccountPolicy:
    """An account that was never written has the policy that it would be created with."""
    if row is None:
        return AccountPolicy(account=account, days=stores.config.default_retention_days)
    return AccountPolicy.model_validate(row)


def read(stores: Stores, account: str) -> AccountPolicy:
    return parse(stores, account, stores.ledger.get(keys.account(account)))


def exists(policy: AccountPolicy) -> bool:
    return policy.revision > 0


def require_open(policy: AccountPolicy) -> AccountPolicy:
    if policy.closed_at is not None:
        raise Gone(f"account {policy.account!r} was offboarded")
    return policy


def require_still_closed(stores: Stores, offboarding: Subject) -> None:
    """Call it between listing and hiding: a worker that stalled across a reopening then hides nothing new."""
    policy = read(stores, offboarding.account)
    if policy.closed_at is None or str(policy.generation) != offboarding.id:
        raise Conflict(f"account {offboarding.account!r} was reopened")


def save(stores: Stores, policy: AccountPolicy, *, watch: bool = False) -> Write:
    """Store a policy that was derived from one read earlier, unless the account has changed since."""
    unchanged = Attr("revision").eq(policy.revision) if exists(policy) else ABSENT
    policy = _fenced_if_new(stores, policy)
    if watch or exists(policy):
        policy = policy.but(watch_until=clock.now() + WATCH)
    row = policy.but(revision=policy.revision + 1, due_at=0).row() | {"lane": keys.ACCOUNTS_LANE}
    if policy.fenced_at is not None:
        # The fence. An older library creates a chat or a file only if this attribute is absent, and NULL is
        # not absent. It still reads the account as open, so it goes on tracking copies and deleting chats.
        row["closed_at"] = policy.closed_at
    return stores.ledger.put(keys.account(policy.account), row, when=unchanged).named("account")


def _fenced_if_new(stores: Stores, policy: AccountPolicy) -> AccountPolicy:
    """A new account's user entries are complete, unless it has chats in a table from another deployment."""
    if exists(policy) or policy.fenced_at is not None:
        return policy
    own = in_partition(keys.account_partition(policy.account))
    has_rows = stores.chats.first_page(own, attributes=(keys.SORT,), limit=1).rows
    return policy.but(fenced_at=clock.now(), entries_for=None if has_rows else stores.chats.name)


def still_open(stores: Stores, account: str) -> Write:
    is_open = Attr("closed_at").not_exists() | Attr("closed_at").attribute_type("NULL")
    return stores.ledger.check(keys.account(account), EXISTS & is_open).named("account")


def ensure(stores: Stores, account: str, *, days: int | None = None, attached: bool = False) -> AccountPolicy:
    """Read the account, creating it first if need be. `days` applies only if this call creates it."""
    for _ in tries():
        policy = read(stores, account)
        if exists(policy) and (policy.attached or not attached):
            return policy
        wanted = policy.but(days=days) if days and not exists(policy) else policy
        wanted = _fenced_if_new(stores, wanted.but(attached=True) if attached else wanted)
        try:
            stores.db.commit(save(stores, wanted))
        except Refused:
            continue
        return wanted.but(revision=wanted.revision + 1)
    raise Conflict(f"account {account!r} kept changing; try again")


@dataclass(frozen=True)
class Change:
    """A new rule for an account, and what the person who asks for it was shown."""

    days: int
    # None leaves it as it is.
    counted_from: CountedFrom | None = None
    expect_days: int | None = None
    expect_counted_from: CountedFrom | None = None
    expect_expiring: int | None = None

    def check(self, config: Config) -> None:
        validate.period(self.days, config)
        for name in ("counted_from", "expect_counted_from"):
            if (given := getattr(self, name)) is not None:
                validate.choice(name, given, get_args(CountedFrom))
        for name in ("expect_days", "expect_expiring"):
            if (given := getattr(self, name)) is not None:
                validate.whole_number(name, given, low=0, high=10**12)

    def is_in_force(self, policy: AccountPolicy) -> bool:
        return policy.days == self.days and self.counted_from in (None, policy.counted_from)

    def applied_to(self, policy: AccountPolicy, config: Config, now: int) -> AccountPolicy:
        """The policy after this change. Raises `InvalidInput` if the account may not have that rule."""
        if self.counted_from == "last_activity" and (refusal := against_last_activity(policy, config)):
            raise refusal
        if not exists(policy):
            return policy.but(days=self.days, counted_from=self.counted_from or policy.counted_from)
        return rules.with_period(policy, self.days, now, self.counted_from)

    def require_as_expected(self, policy: AccountPolicy, going: int) -> None:
        """Refuse a change that is not the one that somebody agreed to. Repeating that one is fine."""
        problem = None
        if self.expect_expiring is not None and going > self.expect_expiring:
            problem = f"{going:,} chats would expire, not {self.expect_expiring:,}"
        if not self.is_in_force(policy):
            if self.expect_days not in (None, policy.days):
                problem = f"the period is now {policy.days} days, not {self.expect_days}"
            elif self.expect_counted_from not in (None, policy.counted_from):
                problem = f"the period is now counted from {policy.counted_from.replace('_', ' ')}"
        if problem is not None:
            raise Conflict(f"{problem}; nothing was changed")


def against_last_activity(policy: AccountPolicy, config: Config) -> InvalidInput | None:
    """Why the account may not count from last activity, if it may not.

    An account that does so already may go on, since a deploy must never expire chats by changing a rule.
    """
    if policy.counted_from == "last_activity":
        return None
    if not config.allow_last_activity:
        return InvalidInput.coded("last_activity_not_allowed", "counted_from")
    for name, account in config.sources.items():
        if account in (None, policy.account) and name not in config.sources_with_activity:
            return InvalidInput.coded("no_activity_date", "counted_from", source=name)
    return None


def set_rule(stores: Stores, counted: AccountPolicy, change: Change, *, actor: str) -> None:
    """`counted` is the policy under which the caller counted the chats that the change expires."""
    account = counted.account
    if change.expect_expiring is not None and change.expect_counted_from is None:
        # After another switch of rule, that count would say nothing about this change.
        change = replace(change, expect_counted_from=counted.counted_from)
    for _ in tries():
        policy = require_open(read(stores, account))
        if exists(policy) and change.is_in_force(policy):
            return
        change.require_as_expected(policy, 0)
        # Stamped after the read, so that the margin has only the commit to outlast.
        changed = change.applied_to(policy, stores.config, clock.now())
        details: dict[str, int | str] = {"from_days": policy.days, "to_days": changed.days}
        if "last_activity" in (policy.counted_from, changed.counted_from):
            details |= {"from_rule": policy.counted_from, "to_rule": changed.counted_from}
        entry = audit.write(stores, "Retention Changed", account, actor=actor, details=details)
        try:
            stores.db.commit(save(stores, changed), entry)
        except Refused:
            continue
        return
    raise Conflict(f"account {account!r} kept changing; try again")


def add_to_directory(stores: Stores, account: str, directory: str = keys.DIRECTORY) -> None:
    stores.db.commit(stores.ledger.put(keys.listed_account(directory, account), {"version": VERSION}))


def directory_page(
    stores: Stores, directory: str, cursor: str | None, limit: int
) -> tuple[list[str], str | None]:
    page = stores.ledger.page(in_partition(directory), limit=limit, cursor=cursor)
    return [keys.decode(row[keys.SORT]) for row in page.rows], page.cursor


def list_page(stores: Stores, cursor: str | None, limit: int) -> tuple[list[str], str | None]:
    """Every account, though one that a sweep first meets during the listing can come twice.

    An account moves about in the due index, so a listing of that would miss some. Only those that no sweep
    has put off yet are listed from there. The rest come from the directory, which is therefore read last.
    """
    if cursor is not None and keys.DUE.partition not in json.loads(cursor):
        return directory_page(stores, keys.DIRECTORY, cursor, limit)
    unswept = in_index(keys.DUE, keys.ACCOUNTS_LANE, up_to=0)
    page = stores.ledger.page(unswept, index=keys.DUE, limit=limit, cursor=cursor)
    names = [keys.account_of(row[keys.PARTITION]) for row in page.rows]
    listed = stores.ledger.get_many(keys.listed_account(keys.DIRECTORY, name) for name in names)
    names = [name for name in names if keys.listed_account(keys.DIRECTORY, name) not in listed]
    if page.cursor is not None:
        return names, page.cursor
    if len(names) == limit:
        # "#" sorts before every id.
        any_more = stores.ledger.first_page(in_partition(keys.DIRECTORY), limit=1).rows
        return names, cursor_at(keys.Key(keys.DIRECTORY, "#")._asdict()) if any_more else None
    more, cursor = directory_page(stores, keys.DIRECTORY, None, limit - len(names))
    return list(dict.fromkeys(names + more)), cursor


def every(stores: Stores) -> Iterator[AccountPolicy]:
    cursor = None
    while True:
        names, cursor = list_page(stores, cursor, 1000)
        yield from map(
            AccountPolicy.model_validate, stores.ledger.get_many(map(keys.account, names)).values()
        )
        if cursor is None:
            return
