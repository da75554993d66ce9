"""When the sweep next looks at each account: the `due_at` of the account's own row.

The danger is to put off an account in which something then expires. Three things bound that:

- Every release that saves an account sets `due_at` to 0 and changes `revision`, and putting off is
  conditional on the revision. So a new account or a change of period is seen by the next sweep.
- An account is not put off while an index may still lack what was written around such a change.
- None is put off for more than a day. That covers what leaves no trace in the ledger: an import by an
  earlier release's library, a restored table, and an index that lags for longer.
"""

from contextlib import suppress
from itertools import takewhile

from boto3.dynamodb.conditions import Attr

from chatpurge.aws.dynamo import Busy, Refused, tries
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_index
from chatpurge.core import clock, keys, rules
from chatpurge.core.errors import Conflict
from chatpurge.core.model import AccountPolicy
from chatpurge.core.paging import Page
from chatpurge.ledger import accounts

LONGEST_WAIT = clock.DAY


def due_page(stores: Stores, until: int, cursor: str | None, limit: int, *, at_least: int) -> Page[str]:
    """Accounts that are due by `until`. If there are fewer than `at_least`, also those that come next."""
    lane = in_index(keys.DUE, keys.ACCOUNTS_LANE)
    page = stores.ledger.first_page(lane, cursor, index=keys.DUE, limit=limit)
    due = list(takewhile(lambda row: row[keys.DUE.sort] <= until, page.rows))
    names = [keys.account_of(row[keys.PARTITION]) for row in page.rows[: max(len(due), at_least)]]
    return Page(names, page.cursor if len(due) == len(page.rows) else None)


def put_off(stores: Stores, policy: AccountPolicy, looked_at: int, next_expiry: int | None) -> None:
    """Postpone the next sweep of an account in which nothing has expired.

    The caller must take `looked_at` first, then read the policy, and then search the stores.
    """
    due_at = min(looked_at + LONGEST_WAIT, next_expiry or looked_at + LONGEST_WAIT)
    if not accounts.exists(policy) or looked_at < (policy.watch_until or 0) or due_at == policy.due_at:
        return
    if not policy.due_at:
        # This comes first, because once `due_at` is not 0, listings find the account only in the directory.
        accounts.add_to_directory(stores, policy.account)
    unchanged = Attr("revision").eq(policy.revision)
    later = stores.ledger.update(keys.account(policy.account), {keys.DUE.sort: due_at}, when=unchanged)
    # If this write fails, the account stays due, which only costs one more search.
    with suppress(Refused, Busy):
        stores.db.commit(later.touching_indexes(2), conflict_tries=2)


def expect_import(stores: Stores, policy: AccountPolicy, created_at: int, ends_at: int | None = None) -> None:
    """Call it before writing a chat that may expire sooner than the sweep would come back."""
    for _ in tries():
        now = clock.now()
        due_at = rules.end(policy, rules.Dates(created_at, created_at, ends_at)).at
        if due_at > now + LONGEST_WAIT + accounts.WATCH:
            return
        # So a bulk import writes the account's row once in five minutes, and not for each chat.
        if (policy.watch_until or 0) > now + accounts.WATCH // 2:
            return
        with suppress(Refused):
            stores.db.commit(accounts.save(stores, policy, watch=True))
            return
        policy = accounts.read(stores, policy.account)
    raise Conflict(f"account {policy.account!r} kept changing; try again")
