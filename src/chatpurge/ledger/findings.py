"""What discovery has found, and how its last look went.

Receipts are made from the findings, so their history only grows and never lapses. A finding that changes,
such as a backup with a new end, is closed and a new one is added: neither is ever rewritten or removed.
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
# What AWS no longer lists of these is no more. Of the others, only the making of further copies has ended.
BACKUPS: tuple[Topic, ...] = ("point_in_time_recovery", "backups", "recovery_points")
# A row holds 400 KB, and a finding takes under 3.
PER_ENTRY = 100


def table(name: str) -> str:
    return f"table {name}"


def bucket(name: str) -> str:
    return f"bucket {name}"


def bedrock(region: str) -> str:
    return f"Bedrock in {region}"


class Finding(Stored):
    topic: Topic
    # As `table`, `bucket` or `bedrock` names it.
    store: str
    # What tells it from the others of its topic and store. Mostly an ARN.
    resource: str
    what: str
    place: str
    note: str | None = None
    bound: Bound
    # It keeps each piece of data for this long, or all of it until `ends_at`.
    days: float | None = None
    ends_at: int | None = None
    # It holds what the store had at some time between these. None is without limit.
    holds_from: int | None = None
    holds_to: int | None = None
    found_at: int = 0
    # When a look that AWS answered in full no longer found it so.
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
        """How long it can outlast the erasure of what it holds. 0 if it has no end, or that has come."""
        if self.ends_at is not None:
            return (self.ends_at - (self.holds_from or 0)) / clock.DAY if self.ends_at > now else 0
        days = (self.has_end and self.days) or 0
        return days if self.gone_at is None or self.gone_at + days * clock.DAY > now else 0


class Answer(Stored):
    topic: Topic
    store: str
    # A short code, if it could not be looked at in full.
    error: str | None = None
    # A setting that is no finding, in words.
    text: str | None = None
    # When the last look began that could look at it in full.
    answered_at: int | None = None


class Look(Stored):
    version: int = VERSION
    began_at: int
    answers: tuple[Answer, ...]


class Upkeep(Stored):
    """What is still to do about the findings. A crash only has some of it done twice."""

    version: int = VERSION
    # How many findings the alarm has been told of.
    alarmed: int = 0
    # Every receipt is kept this long after it was confirmed.
    kept_days: int
    # While they are being kept longer: for how long, since when that is known, and where the scan stands.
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
        """How long after its confirmation a receipt can name a finding's end, with a day to spare."""
        longest = max((one.days_past_erasure(now) for one in self.findings), default=0)
        # The summary of an account's calls dates them at the end of their day.
        return math.ceil(longest) + 2 if longest else 0


class FindingsHistory:
    """Safe to share between threads."""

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
        """As of the last `refresh`. The eraser asks for each record, so it is not worked out each time."""
        if self._known is None:
            self.refresh()
        return self._receipt_days

    def refresh(self) -> Known:
        """Read the new entries. Call it before a piece of work."""
        before = self._known or Known()
        first = keys.findings_entry(before.entries)
        # Backwards, which reads the look first: it is written last, so its findings are then there too.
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
    """False if somebody else has written the entry of this number."""
    # DynamoDB's client takes no float.
    listed = [one.row() | ({} if one.days is None else {"days": str(one.days)}) for one in changed]
    row = {"version": VERSION, "findings": listed}
    try:
        stores.db.commit(stores.ledger.put(keys.findings_entry(number), row, when=ABSENT))
    except Refused:
        return False
    return True


def save_look(stores: Stores, look: Look) -> None:
    """Unless a later one has finished first."""
    with suppress(Refused):
        is_later = ABSENT | Attr("began_at").lte(look.began_at)
        stores.db.commit(stores.ledger.put(keys.LAST_LOOK, look.row(), when=is_later))


def read_upkeep(stores: Stores) -> Upkeep:
    row = stores.ledger.get(keys.FINDINGS_UPKEEP)
    return Upkeep(kept_days=stores.config.receipt_days) if row is None else Upkeep.model_validate(row)


def save_upkeep(stores: Stores, upkeep: Upkeep) -> None:
    stores.db.commit(stores.ledger.put(keys.FINDINGS_UPKEEP, upkeep.row()))
