"""The one way in: hide a subject, record the duty to erase it and audit that, in one transaction.

The danger is that hiding cannot be undone: whatever has a purge record will be erased. So the record is
written in the same transaction as the source's own conditional writes. If their conditions no longer
hold, nothing happens, and nothing is ever hidden without a record that sees to its erasure.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from chatpurge.aws.dynamo import Refused, Write
from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys, rules
from chatpurge.core.keys import Key
from chatpurge.core.model import Cause, Expiry, Progress, PurgeRecord, Subject
from chatpurge.ledger import audit, records


@dataclass(frozen=True)
class Target:
    """A subject that a source has just found in its store."""

    subject: Subject
    # What hides it, conditional on its being still visible. Empty if it is hidden already.
    writes: Sequence[Write] = ()
    # The user's plain id, if the source has just read it. The subject has only its digest.
    user_id: str | None = field(default=None, repr=False, compare=False)
    # For a subject of kind `user`: only data that was stored before this time is erased.
    created_before: int | None = None
    # For a living chat: what its expiry depends on.
    dates: rules.Dates | None = field(default=None, compare=False)
    # For a chat that a sweep found: the rule by which it has expired.
    expiry: Expiry | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Hidden:
    # How many this call hid. The others had been hidden before, or failed.
    count: int
    # `Refused` means that a row changed after it was found: find it again.
    failures: dict[Key, Exception]


def new_record(stores: Stores, subject: Subject, cause: Cause, *, urgent: bool) -> PurgeRecord:
    now = clock.now()
    erase_after = now + stores.config.cooldown_seconds * clock.SECOND
    has_members = subject.kind in ("folder", "account", "request")
    return PurgeRecord(
        **dict(subject),
        **dict(cause),
        state="hidden",
        urgent=urgent,
        hidden_at=now,
        erase_after=erase_after,
        # Members are hidden without waiting for the cooldown, so that their sessions hear of it in time.
        due_at=now if has_members else erase_after,
        progress=Progress() if has_members else None,
        tracked=subject.kind == "copy" or None,
    )


def hide(stores: Stores, targets: Sequence[Target], cause: Cause, *, urgent: bool) -> Hidden:
    unique = {target.subject.key: target for target in targets}
    stored = stores.ledger.get_many(unique)
    groups: dict[Key, list[Write]] = {}
    failures: dict[Key, Exception] = {}
    for key, target in unique.items():
        try:
            record = records.parse(stored[key]) if key in stored else None
        except records.UnknownVersion as error:
            failures[key] = error
            continue
        if writes := _writes(stores, target, record, cause, urgent):
            groups[key] = writes
    count = 0
    for (key, writes), failure in zip(
        groups.items(), stores.db.commit_each(list(groups.values())), strict=True
    ):
        only_promoted = len(writes) == 1
        if failure is None:
            count += not only_promoted
        elif not (only_promoted and isinstance(failure, Refused)):
            failures[key] = failure
    return Hidden(count, failures)


def _writes(
    stores: Stores, target: Target, record: PurgeRecord | None, cause: Cause, urgent: bool
) -> list[Write]:
    if record is None:
        record = new_record(stores, target.subject, cause, urgent=urgent)
        record = record.but(created_before=target.created_before, expiry=target.expiry)
    elif target.writes or record.state == "confirmed":
        # The subject exists again although it was purged: it was restored from a backup, or an attached app
        # wrote it again.
        is_redated = record.redated or record.created_at != target.subject.created_at
        record = record.but(**dict(target.subject), urgent=urgent, redated=is_redated or None)
        record = revived(stores, record)
    elif urgent and not record.urgent:
        # It was waiting in the backlog, and now somebody is waiting for it.
        return [records.save(stores, record.but(urgent=True))]
    else:
        return []
    user_id = target.user_id if stores.config.keeps_user_ids else None
    # A late write can give an attached app's chat another user than the one on record.
    if user_id and keys.user_digest(record.account, user_id) == record.user:
        record = record.but(user_id=user_id)
    # A chat that expired by the default rule is by far the most common, and its audit row stays small.
    expiry = target.expiry
    details = {"expired_by": expiry.by} if expiry and expiry.by != "creation" else None
    return [
        *target.writes,
        records.save(stores, record),
        audit.about(stores, record, "Hidden", **dict(cause), details=details),
    ]


def revived(stores: Stores, record: PurgeRecord) -> PurgeRecord:
    now = clock.now()
    record = rules.rehidden(record, now, stores.config)
    return record if record.progress is None else record.but(progress=Progress(), due_at=now)
