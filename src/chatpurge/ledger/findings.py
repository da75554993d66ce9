"""What discovery has found, and the result of its last run, which is called a look.

Receipts are made from the findings, so their history only grows and never expires. When a finding changes, as
when a backup gets a new end date, the old one is closed and a new one is added. Neither is ever rewritten or
removed.
"""

import math
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from boto3.dynamodb.conditions import Attr
from boto3.dynamodb.conditions import Key as KeyCondition

from chatpurge.aws.dynamo import ABSENT, Refused
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition
from chatpurge.core import clock, keys
from chatpurge.core.copies import Bound
from chatpurge.core.earlier_english import StoredPhrase
from chatpurge.core.model import VERSION, Stored

Topic = Literal[
    "point_in_time_recovery",
    "stream",
    "kinesis",
    "replicas",
    "backups",
    "exports",
    "recovery_points",
    "replication",
    "object_lock",
    "invocation_logging",
    "retention_mode",
]
TITLES: dict[Topic, str] = {
    "point_in_time_recovery": "Point-in-time recovery",
    "stream": "Stream",
    "kinesis": "Kinesis destinations",
    "replicas": "Replicas",
    "backups": "On-demand and system backups",
    "exports": "Exports to S3",
    "recovery_points": "AWS Backup recovery points",
    "replication": "Replication",
    "object_lock": "Object Lock",
    "invocation_logging": "Invocation logging",
    "retention_mode": "Data-retention mode",
}
# When AWS no longer lists one of these, its data is gone. When a finding of another topic disappears, no new
# copies are made, but the earlier copies may still exist.
BACKUPS: tuple[Topic, ...] = ("point_in_time_recovery", "backups", "recovery_points")
# Findings in one row. A DynamoDB row holds 400 KB, and a finding takes less than 3 KB.
PER_ENTRY = 100
# How long discovery may be down before a purge record lapses that a backup with no end date still needs.
_SPARE_DAYS = 30


def table(name: str) -> str:
    return f"table {name}"


def bucket(name: str) -> str:
    return f"bucket {name}"


def bedrock(region: str) -> str:
    return f"Bedrock in {region}"


class Finding(Stored):
    topic: Topic
    # The name that `table()`, `bucket()` or `bedrock()` gives.
    store: str
    # What distinguishes this finding from others of the same topic and store, usually an ARN.
    resource: str
    what: StoredPhrase
    place: str
    note: str | None = None
    bound: Bound
    # The copy keeps each piece of data for `days`, or all of its data until `ends_at`.
    days: float | None = None
    ends_at: int | None = None
    # The copy holds what was in the store at some time between these two. None means no limit.
    holds_from: int | None = None
    holds_to: int | None = None
    found_at: int = 0
    # When a complete look first failed to find it in this form.
    gone_at: int | None = None

    @property
    def subject(self) -> tuple[Topic, str, str]:
        return self.topic, self.store, self.resource

    @property
    def identity(self) -> tuple[object, ...]:
        return *self.subject, self.bound, self.days, self.ends_at, self.holds_to

    @property
    def has_end(self) -> bool:
        return self.bound in ("exactly", "up_to")

    def days_past_erasure(self, now: int) -> float:
        """How many days the copy can outlive an erasure. 0 if it has no end date, or has already ended."""
        if self.ends_at is not None:
            return (self.ends_at - (self.holds_from or 0)) / clock.DAY if self.ends_at > now else 0
        days = (self.has_end and self.days) or 0
        return days if self.gone_at is None or self.gone_at + days * clock.DAY > now else 0

    def days_restorable(self, now: int) -> int:
        """For a backup with no end date that still exists: more days than have passed since it was taken.

        A restore from it needs the tombstone of everything that was erased since. The number doubles,
        because each increase costs a scan of the ledger.
        """
        if self.topic not in BACKUPS or self.has_end or self.gone_at is not None:
            return 0
        age = (now - (self.holds_from or self.found_at)) // clock.DAY
        return 1 << (max(age, 0) + _SPARE_DAYS).bit_length()


class Answer(Stored):
    topic: Topic
    store: str
    # A short code, if this topic of the store could not be checked completely.
    error: str | None = None
    # A description of a setting that keeps no copy and so is not a finding.
    text: str | None = None
    # The start of the last look that checked this topic completely.
    answered_at: int | None = None


class Look(Stored):
    version: int = VERSION
    began_at: int
    answers: tuple[Answer, ...]


class Upkeep(Stored):
    """The follow-up work on the findings. After a crash, some of it is done twice, which is harmless."""

    version: int = VERSION
    # How many findings the alarm has been told of.
    alarmed: int = 0
    # Every receipt is kept this long after it was confirmed.
    kept_days: int
    # While the receipts' TTL is being extended: the new number of days, when that became necessary, and the
    # start and cursor of the scan.
    wanted_days: int | None = None
    wanted_since: int | None = None
    scan_began_at: int | None = None
    cursor: str | None = None


class Known(NamedTuple):
    # In the order in which they were found.
    findings: tuple[Finding, ...] = ()
    entries: int = 0
    look: Look | None = None

    def receipt_days(self, now: int) -> int:
        """How long after its confirmation a purge record is needed for the findings.

        Its receipt can name a finding's end, and a restore from a backup has to meet it as a tombstone.
        """
        longest = max((one.days_past_erasure(now) for one in self.findings), default=0)
        # The summary of an account's calls dates them at the end of their day.
        named = math.ceil(longest) + 2 if longest else 0
        return max([named, *(one.days_restorable(now) for one in self.findings)])


class FindingsHistory:
    """A cache of the findings. It is safe to share between threads."""

    def __init__(self, stores: Stores) -> None:
        self._stores = stores
        self._known: Known | None = None
        self._receipt_days = 0
        self._lock = threading.Lock()

    @property
    def known(self) -> Known:
        return self._known or self.refresh()

    @property
    def receipt_days(self) -> int:
        """`Known.receipt_days` as of the last `refresh`.

        It is cached because the eraser asks for each record.
        """
        if self._known is None:
            self.refresh()
        return self._receipt_days

    def refresh(self) -> Known:
        """Read the new entries. Call it before a piece of work."""
        before = self._known or Known()
        first = keys.findings_entry(before.entries)
        # Reading backwards gets the look's row first. That row is written after its findings, so they are
        # sure to be read too.
        wanted = in_partition(first.pk) & KeyCondition(keys.SORT).gte(first.sk)
        rows = list(self._stores.ledger.rows(wanted, backwards=True))
        look = Look.model_validate(rows.pop(0)) if rows and rows[0][keys.SORT] == keys.LAST_LOOK.sk else None
        findings = before.findings
        if rows:
            changes = (Finding.model_validate(one) for row in reversed(rows) for one in row["findings"])
            findings = tuple({(one.identity, one.found_at): one for one in (*findings, *changes)}.values())
        known = Known(findings, before.entries + len(rows), look)
        with self._lock:
            # Another thread may have read further meanwhile.
            if self._known is None or known.entries >= self._known.entries:
                self._known, self._receipt_days = known, known.receipt_days(clock.now())
            return self._known


def append(stores: Stores, number: int, changed: Sequence[Finding]) -> bool:
    """Write the history entry with this number. Returns False if somebody else has already written it."""
    # DynamoDB's client takes no float.
    listed = [one.row() | ({} if one.days is None else {"days": str(one.days)}) for one in changed]
    row = {"version": VERSION, "findings": listed}
    try:
        stores.db.commit(stores.ledger.put(keys.findings_entry(number), row, when=ABSENT))
    except Refused:
        return False
    return True


def save_look(stores: Stores, look: Look) -> None:
    """Store the look, unless one that began later has already been stored."""
    with suppress(Refused):
        is_later = ABSENT | Attr("began_at").lte(look.began_at)
        stores.db.commit(stores.ledger.put(keys.LAST_LOOK, look.row(), when=is_later))


def read_upkeep(stores: Stores) -> Upkeep:
    row = stores.ledger.get(keys.FINDINGS_UPKEEP)
    return Upkeep(kept_days=stores.config.receipt_days) if row is None else Upkeep.model_validate(row)


def save_upkeep(stores: Stores, upkeep: Upkeep) -> None:
    stores.db.commit(stores.ledger.put(keys.FINDINGS_UPKEEP, upkeep.row()))
