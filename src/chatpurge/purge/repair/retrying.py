"""Making waiting records due now: after a release, a resume, a repair or a waiver."""

from collections.abc import Iterator, Sequence

from boto3.dynamodb.conditions import Attr

from chatpurge.aws.dynamo import Refused, Row, Write
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import Rows, in_index, key_of
from chatpurge.core import clock, keys, rules
from chatpurge.core.clock import Deadline
from chatpurge.core.model import WaitingOn
from chatpurge.ledger import records

PAGE = 500


def waiting_for(stores: Stores, reason: WaitingOn, account: str | None) -> Iterator[Rows]:
    """Pages of the keys of waiting records, the longest owed first."""
    partition = None if account is None else keys.record(account, "account", "0").pk
    where = None if partition is None else Attr(keys.PARTITION).eq(partition)
    return stores.ledger.pages(in_index(keys.WAITING, reason), index=keys.WAITING, where=where, limit=PAGE)


def make_due(
    stores: Stores, reasons: Sequence[WaitingOn], account: str | None, deadline: Deadline
) -> tuple[int, bool]:
    """How many were made due, and whether time ran out. Any that it did not reach come round by themselves.

    This skips no cooldown and no hold: the eraser checks both again.
    """
    made_due = 0
    for reason in reasons:
        for page in waiting_for(stores, reason, account):
            results = stores.db.commit_each([[_due_now(stores, row, reason)] for row in page.rows])
            if failure := next((r for r in results if r is not None and not isinstance(r, Refused)), None):
                raise failure
            made_due += results.count(None)
            if page.cursor is not None and deadline.passed:
                return made_due, True
    return made_due, False


def _due_now(stores: Stores, row: Row, reason: WaitingOn) -> Write:
    # A parent comes after its members, or it would find them still waiting and wait again.
    is_parent = row[keys.SORT].startswith(("folder#", "account#", "request#"))
    # What was overdue stays so until the eraser has come to it.
    since = clock.now() if reason == "hold" else min(clock.now(), int(row["owed_at"]))
    changes = {
        "due_at": clock.now() + rules.poll_interval(stores.config) if is_parent else since,
        "waiting_on": None,
        "token": records.new_token(),
        # Failing again must not restart the count of how late it is. Time under a hold never counted.
        **({"owed_at": None} if reason == "hold" else {}),
    }
    return stores.ledger.update(key_of(row), changes, when=Attr("waiting_on").eq(reason))
