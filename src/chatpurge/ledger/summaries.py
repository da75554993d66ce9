"""Daily summaries of confirmed purges, from which reports are made.

A summary is never recomputed, so a purge that is counted twice or not at all stays wrong. One transaction
therefore confirms a purge for the first time, adds it to the summaries and marks its record as counted.

Each lane has one worker, and each of that worker's parallel transactions has summary rows of its own (its
"slot"). So two transactions never conflict on a row.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Self

from boto3.dynamodb.conditions import Attr
from boto3.dynamodb.conditions import Key as KeyCondition
from pydantic import Field

from chatpurge.aws.dynamo import ABSENT, Write
from chatpurge.aws.parallel import chunks, each
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition
from chatpurge.core import clock, keys
from chatpurge.core.config import Policy
from chatpurge.core.model import VERSION, PurgeRecord, Stored
from chatpurge.ledger import lane_use

# A transaction allows 100 writes. A purge needs its record, an audit row and at worst its account's summary.
_PURGES_A_TRANSACTION = 25
# A duration is rounded up to this many leading bits, so its histogram bucket is at most an eighth too high.
_BUCKET_BITS = 4
# A purge that left its chat in a waived source is counted under this name in place of its reason.
NOT_ERASED = "source_waived"


class Totals(Stored):
    count: int = 0
    late: int = 0
    held: int = 0
    worst_seconds: int = 0
    worst_account: str | None = None
    worst_id: str | None = None
    # A histogram of durations: each bucket's upper bound in seconds, and the number of purges in it.
    buckets: dict[str, int] = Field(default_factory=dict)

    def plus(self, other: "Totals") -> Self:
        slowest = other if other.worst_seconds > self.worst_seconds or not self.count else self
        return self.but(
            count=self.count + other.count,
            late=self.late + other.late,
            held=self.held + other.held,
            worst_seconds=slowest.worst_seconds,
            worst_account=slowest.worst_account,
            worst_id=slowest.worst_id,
            buckets=dict(Counter(self.buckets) + Counter(other.buckets)),
        )

    @property
    def median_at_most(self) -> int | None:
        passed = 0
        for bound in sorted(self.buckets, key=int):
            passed += self.buckets[bound]
            if 2 * passed > self.count:
                return min(int(bound), self.worst_seconds)
        return None


class Summary(Stored):
    version: int = VERSION
    day: int
    revision: int = 0
    # The keys are `{reason}#{kind}`, such as `expired#chat`.
    totals: dict[str, Totals] = Field(default_factory=dict)
    expires_at: int = 0


def is_counted(record: PurgeRecord) -> bool:
    # An earlier release had no `counted` field. It marked a counted record by making these two times equal.
    return bool(record.counted) or (record.erased_at is not None and record.confirm_after == record.erased_at)


def marked(before: PurgeRecord, after: PurgeRecord) -> PurgeRecord:
    """Returns `after`, with a note of whether the purge ever waited for a hold and whether it is counted."""
    if after.waiting_on == "hold":
        after = after.but(was_held=True)
    return after.but(counted=True) if after.state == "confirmed" or is_counted(before) else after


def _totals(record: PurgeRecord, policy: Policy) -> Totals:
    duration = (record.confirmed_at or 0) - (record.hidden_at or record.erase_after)
    seconds = max(0, -(-duration // clock.SECOND))
    width = 1 << max(0, seconds.bit_length() - _BUCKET_BITS)
    on_time_until = record.erase_after + (policy.second_pass_seconds + policy.overdue_seconds) * clock.SECOND
    return Totals(
        count=1,
        late=int(not record.was_held and (record.confirmed_at or 0) > on_time_until),
        held=int(bool(record.was_held)),
        worst_seconds=seconds,
        worst_account=record.account,
        worst_id=record.account if record.kind == "account" else record.id,
        buckets={str(-(-seconds // width) * width): 1},
    )


def _additions(
    stores: Stores, confirmed: Sequence[PurgeRecord], slot: int, is_unerased: Callable[[PurgeRecord], bool]
) -> list[Write]:
    first, lanes = confirmed[0], stores.config.lanes
    lane = keys.lane(first.key, requested=first.urgent, count=lanes)
    added: dict[tuple[keys.Key, int], list[PurgeRecord]] = defaultdict(list)
    for record in confirmed:
        day = (record.confirmed_at or 0) // clock.DAY
        for account in (record.account, None):
            added[keys.sharded(keys.summary(account, day, lane, slot), first.key, lanes), day].append(record)
    stored = stores.ledger.get_many(key for key, _ in added)
    writes = []
    for (key, day), own in added.items():
        summary = Summary.model_validate(stored.get(key, {"day": day}))
        totals = dict(summary.totals)
        for record in own:
            line = f"{NOT_ERASED if is_unerased(record) else record.reason}#{record.kind}"
            totals[line] = totals.get(line, Totals()).plus(_totals(record, stores.config))
        lapses_at = (day + 1 + stores.config.receipt_days) * clock.DAY // clock.SECOND
        row = summary.but(totals=totals, revision=summary.revision + 1, expires_at=lapses_at).row()
        unchanged = Attr("revision").eq(summary.revision) if key in stored else ABSENT
        writes.append(stores.ledger.put(key, row, when=unchanged).named("summary"))
    return writes


def commit_counting(
    stores: Stores,
    steps: Sequence[tuple[PurgeRecord, PurgeRecord, Sequence[Write]]],
    is_unerased: Callable[[PurgeRecord], bool] = lambda _: False,
) -> list[Exception | None]:
    """Commits each step's writes, counts the newly confirmed purges, and returns each step's error or None.

    A step is a record before a pass, the record after it, and the writes that store the change.
    """

    def send(slot: int, pack: Sequence[int]) -> dict[int, Exception | None]:
        try:
            additions = _additions(stores, [steps[at][1] for at in pack], slot, is_unerased)
            stores.db.commit(*(write for at in pack for write in steps[at][2]), *additions)
        except Exception as error:
            return {pack[0]: error} if len(pack) == 1 else {at: send(slot, [at])[at] for at in pack}
        return dict.fromkeys(pack)

    is_new = [after.state == "confirmed" and not is_counted(before) for before, after, _ in steps]
    others = [at for at, new in enumerate(is_new) if not new]
    results = dict(zip(others, stores.db.commit_each([steps[at][2] for at in others]), strict=True))
    by_account = sorted((at for at, new in enumerate(is_new) if new), key=lambda at: steps[at][1].account)
    packs = enumerate(chunks(by_account, _PURGES_A_TRANSACTION))
    for sent in each(lambda numbered: send(*numbered), packs, stores.threads):
        results |= sent
    return [results[at] for at in range(len(steps))]


def read(stores: Stores, account: str | None, first_day: int, last_day: int) -> Iterator[Summary]:
    between = KeyCondition(keys.SORT).between(keys.summary_day(first_day), keys.summary_day(last_day + 1))
    shards = keys.shards(keys.summaries_partition(account), lane_use.count(stores))
    found = each(
        lambda shard: list(stores.ledger.rows(in_partition(shard) & between)), shards, stores.threads
    )
    return (Summary.model_validate(row) for rows in found for row in rows)


def total(parts: Iterable[Totals]) -> Totals:
    whole = Totals()
    for part in parts:
        whole = whole.plus(part)
    return whole
