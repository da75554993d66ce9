"""Opening a finished purge again, because some of its subject's data is in the stores again.

The danger is a receipt that still says `confirmed`. So the purges that speak for the subject (its folder's,
its account's and their requests) are opened in the same transaction. Nothing is erased here: the eraser
does that after a new cooldown, and not under a hold.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from boto3.dynamodb.conditions import Attr

from chatpurge.aws.dynamo import Refused, Write, tries
from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys, rules
from chatpurge.core.keys import Key
from chatpurge.core.model import Cause, PurgeRecord
from chatpurge.ledger import accounts, audit, hiding, records


def reopen(stores: Stores, purges: Sequence[Key], cause: Cause | None = None) -> bool:
    """`purges` are of one account, and need not all exist. False if others kept changing the records."""
    for _ in tries():
        own = list(records.read_many(stores, purges).values())
        if not own:
            return True
        writes = [write for record in own for write in _writes(stores, record, cause)]
        with suppress(Refused):
            stores.db.commit(*writes, *of_parents(stores, own))
            return True
    return False


def of_parents(stores: Stores, own: Sequence[PurgeRecord]) -> list[Write]:
    """The writes that open what speaks for these purges. Commit them with those that open the purges."""
    account = own[0].account
    policy = accounts.read(stores, account)
    above = [keys.record(account, "folder", one.folder_id) for one in own if one.folder_id]
    if policy.closed_at is not None:
        above.append(keys.record(account, "account", str(policy.generation)))
    parents = records.read_many(stores, above)
    parents |= records.read_many(stores, _requests([*own, *parents.values()]))
    opened = {one.key for one in own}
    waiting = (one for key, one in parents.items() if key not in opened and _has_listed(one))
    return [write for parent in waiting for write in _writes(stores, parent, None, is_parent=True)]


def _requests(purges: Iterable[PurgeRecord]) -> list[Key]:
    return [keys.record(one.account, "request", one.request_id) for one in purges if one.request_id]


def _has_listed(parent: PurgeRecord) -> bool:
    """One that is still listing its members has yet to count them, and so claims nothing."""
    return parent.progress is not None and parent.progress.phase == "counting"


def _writes(
    stores: Stores, record: PurgeRecord, cause: Cause | None, *, is_parent: bool = False
) -> list[Write]:
    if is_parent and record.progress is not None:
        # It counts its members again from the first, and waits for the one that was opened.
        now, from_the_first = clock.now(), record.progress.but(cursor=None, partial=None)
        again = rules.unerased(record).but(progress=from_the_first, due_at=min(now, record.due_at or now))
    else:
        # A hidden record is written too: the new token voids a pass that read the stores before the data
        # came.
        again = record if record.state == "hidden" else hiding.revived(stores, record)
    if cause is None or record.state == "hidden":
        writes = records.save_step(stores, record, again)
    else:
        writes = [records.save(stores, again), audit.about(stores, again, "Hidden", **dict(cause))]
    if record.kind == "account":
        # Once the id has been reopened, what is under it belongs to a living account.
        still_closed = Attr("closed_at").attribute_type("N") & Attr("generation").eq(int(record.id))
        writes.append(stores.ledger.check(keys.account(record.account), still_closed))
    return writes
