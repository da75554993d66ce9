"""Opening a finished purge again. There are three reasons, and each has a function here.

- `reopen`: some of the subject's data is in our stores again. It is erased after a new cooldown.
- `for_late_copy`: a provider copy was tracked after the subject was erased.
- `ask_again`: an outside store has not answered for the subject.

The danger is a receipt that still says `confirmed`. So in all three cases, the purges that speak for the
subject (its folder's, its account's and their requests) are opened in the same transaction. Nothing is erased
here: the eraser does that, and not under a hold.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

from boto3.dynamodb.conditions import Attr

from chatpurge.aws.dynamo import Refused, Write, tries
from chatpurge.aws.parallel import chunks, each
from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys, rules
from chatpurge.core.errors import Conflict
from chatpurge.core.keys import Key
from chatpurge.core.model import AccountPolicy, Cause, PurgeRecord
from chatpurge.ledger import accounts, audit, folder_purges, hiding, records

# A transaction holds 100 writes. Each purge needs up to three, and their common parents need nine.
_PURGES_A_TRANSACTION = 30


def reopen(stores: Stores, purges: Sequence[Key], cause: Cause | None = None) -> bool:
    """`purges` are of one account, and need not all exist. False if others kept changing the records."""
    for _ in tries():
        own = list(records.read_many(stores, purges).values())
        if not own:
            return True
        writes = [write for record in own for write in _hiding_again(stores, record, cause)]
        with suppress(Refused):
            stores.db.commit(*writes, *of_parents(stores, own))
            return True
    return False


def _hiding_again(stores: Stores, record: PurgeRecord, cause: Cause | None) -> list[Write]:
    if record.state == "hidden":
        # It is written all the same: the new token voids a pass that read the stores before the data came.
        return _saving(stores, record, record)
    again = hiding.revived(stores, record)
    if cause is None:
        return _saving(stores, record, again)
    entry = audit.about(stores, again, "Hidden", **dict(cause))
    return [records.save(stores, again), entry, *_still_closed(stores, again)]


def for_late_copy(stores: Stores, purges: Sequence[PurgeRecord], tracked_at: int) -> list[Write]:
    """The writes to commit with a new pointer. `purges` are those of its owner.

    Each write changes the record's token, so a pass that began before the pointer cannot confirm the record.
    """
    writes = []
    for record in purges:
        again = rules.reopened(record, clock.now()).but(tracked=True)
        if (root_due_at := new_root_due_at(stores, again, tracked_at)) is not None:
            again = again.but(confirm_after=max(root_due_at, again.confirm_after or 0))
        writes += _saving(stores, record, again)
    erased = [one for one in purges if one.state != "hidden"]
    parents = _parents(stores, erased) if erased else []
    if not any(one.state == "confirmed" for one in erased):
        # An open parent has not counted this purge as finished. Leaving it alone keeps a stream of late
        # copies from restarting a long count again and again.
        parents = [one for one in parents if one.state == "confirmed"]
    above = [write for one in parents for write in _saving(stores, one, _awaiting(one).but(tracked=True))]
    return [*writes, *above, *folder_purges.note_reopened(stores, erased)]


def new_root_due_at(stores: Stores, record: PurgeRecord, tracked_at: int) -> int | None:
    """Until when a copy that was tracked at this time may turn out to belong to a new chat with the same id.

    An attached app can use a purged chat's id again, and can call a model before it writes the new root. It
    gets as long for that as for any late write. None if the copy can only be the purged chat's.
    """
    if record.kind != "chat" or not record.variant or tracked_at < (record.erased_at or math.inf):
        return None
    due_at = tracked_at + stores.config.second_pass_seconds * clock.SECOND
    # While the record has its locator, a root under the old key is erased as a late write. Waiting past the
    # second pass would do that to a new chat.
    return due_at if record.locator is None else min(due_at, record.confirm_after or due_at)


def of_offboarding(stores: Stores, policy: AccountPolicy) -> list[Write]:
    """The writes to commit with a pointer that has no purge of its own, in a closed account.

    The offboarding deletes every copy of the account that is left when its members are done.
    """
    record = records.read(stores, keys.record(policy.account, "account", str(policy.generation)))
    if record is None:
        return []
    if record.state == "hidden":
        # It has two passes before it. A new token for every copy could keep it from ever listing its members.
        return [stores.ledger.check(record.key, Attr("state").eq("hidden"))]
    again = _for_another_pass(record) if record.state == "confirmed" else record
    return _saving(stores, record, again.but(tracked=True))


def to_ask_again(stores: Stores, record: PurgeRecord, **cause: str | None) -> list[Write]:
    """The writes that open one confirmed purge. For one that may have parents, use `ask_again`."""
    again = _for_another_pass(record)
    entry = audit.about(stores, again, "Unconfirmed", **cause)
    return [records.save(stores, again), entry, *_still_closed(stores, again)]


def ask_again(stores: Stores, purges: Sequence[PurgeRecord], **cause: str | None) -> None:
    """Open these confirmed purges of one account. One that somebody has changed since is left as it is."""

    def commit(siblings: Sequence[PurgeRecord]) -> None:
        for _ in tries(20):
            writes = [write for one in siblings for write in to_ask_again(stores, one, **cause)]
            writes += folder_purges.note_reopened(stores, siblings)
            for parent in _parents(stores, siblings):
                writes += _saving(stores, parent, _awaiting(parent))
            with suppress(Refused):
                return stores.db.commit(*writes)
            stored = records.read_many(stores, (one.key for one in siblings))
            siblings = [one for one in siblings if one.key in stored and stored[one.key].token == one.token]
            if not siblings:
                return None
        raise Conflict("a purge record kept changing; try again")

    by_parents = defaultdict(list)
    for one in purges:
        by_parents[one.folder_id, one.request_id].append(one)
    families = list(by_parents.values())
    each(lambda family: list(map(commit, chunks(family, _PURGES_A_TRANSACTION))), families, stores.threads)


def _for_another_pass(record: PurgeRecord) -> PurgeRecord:
    """A confirmed record, set up for one more confirming pass.

    Our own stores still count as erased. Only answers from now on count for the new pass, and it does not
    wait for a store that was removed while the purge was closed.
    """
    at = max(clock.now(), (record.confirmed_at or 0) + 1)
    return record.but(
        state="erased", confirm_after=at, asked_again_at=at, due_at=at, confirmed_at=None, expires_at=None
    ).but(counted=True)


def of_parents(stores: Stores, own: Sequence[PurgeRecord]) -> list[Write]:
    """The writes that open what speaks for these purges. Commit them with the subjects' hiding."""
    parents = _parents(stores, own)
    writes = [write for one in parents for write in _saving(stores, one, rules.unerased(_awaiting(one)))]
    return [*writes, *folder_purges.note_reopened(stores, own)]


def _parents(stores: Stores, own: Sequence[PurgeRecord]) -> list[PurgeRecord]:
    account = own[0].account
    policy = accounts.read(stores, account)
    above = [keys.record(account, "folder", one.folder_id) for one in own if one.folder_id]
    if policy.closed_at is not None:
        above.append(keys.record(account, "account", str(policy.generation)))
    parents = records.read_many(stores, above)
    parents |= records.read_many(stores, _requests([*own, *parents.values()]))
    opened = {one.key for one in own}
    return [one for key, one in parents.items() if key not in opened and _has_listed(one)]


def _requests(purges: Iterable[PurgeRecord]) -> list[Key]:
    return [keys.record(one.account, "request", one.request_id) for one in purges if one.request_id]


def _has_listed(parent: PurgeRecord) -> bool:
    """One that is still listing its members has yet to count them, and so claims nothing."""
    return parent.progress is not None and parent.progress.phase == "counting"


def _awaiting(parent: PurgeRecord) -> PurgeRecord:
    """The parent, set up to count its members again, so that it waits for the one that was opened."""
    if parent.state == "confirmed":
        return _for_another_pass(parent)
    now, from_the_first = clock.now(), parent.progress and parent.progress.but(cursor=None, partial=None)
    return parent.but(progress=from_the_first, due_at=min(now, parent.due_at or now))


def _saving(stores: Stores, before: PurgeRecord, after: PurgeRecord) -> list[Write]:
    return [*records.save_step(stores, before, after), *_still_closed(stores, after)]


def _still_closed(stores: Stores, record: PurgeRecord) -> list[Write]:
    """Once an offboarded id has been reopened, what is under it belongs to a living account."""
    if record.kind != "account":
        return []
    still_closed = Attr("closed_at").attribute_type("N") & Attr("generation").eq(int(record.id))
    return [stores.ledger.check(keys.account(record.account), still_closed)]
