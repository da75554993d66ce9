"""Which of discovery's findings can hold what a receipt is about, and what the receipt says of them.

The danger is a receipt that shrinks. So a finding is matched only against what no later event can narrow:
when a subject was created and first hidden, and its erasure, which can only move later.
"""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal, NamedTuple

from chatpurge.core import clock
from chatpurge.core.copies import OUR_BACKUPS, OUR_SERVICES, RemainingCopy
from chatpurge.core.model import BUILTIN, PurgeRecord, Subject
from chatpurge.core.receipt import Discovery, NotLookedAt
from chatpurge.deployment.context import Pipeline
from chatpurge.deployment.terms import Span, Terms
from chatpurge.ledger import findings
from chatpurge.ledger.findings import Finding, Known
from chatpurge.sources.protocol import SourceTerms

TAKEN = "Backup {id} was taken on {day}."
MORE = "There are {number} more."
DELETED = "It was found gone or changed on {day}, and stays listed because it was there before."
TURNED_OFF = "It was found turned off or changed on {day}, which leaves what it had copied."
NAMED = 5
# In place of the Region of a call that was tracked without one.
ANY_REGION = "any Region"


class Life(NamedTuple):
    """When a store had some of a subject. `math.inf` is not known, or not yet."""

    start: float
    end: float
    hidden_at: float
    is_erased: bool


_Since = Literal["ever", "created", "hidden"]
# By store.
Lives = Mapping[str, Sequence[Life]]


@dataclass(frozen=True)
class Found:
    lines: list[RemainingCopy]
    # Those of the lines whose every backup has been deleted since.
    deleted: list[RemainingCopy]


def life_of(record: PurgeRecord, erased_at: int | None) -> Life:
    # An account's has no date, and a chat that came back under its tombstone has the date of its return.
    is_dated = record.kind in ("chat", "file", "folder") and not record.redated
    start = record.created_at if is_dated and record.created_at is not None else 0
    return Life(start, erased_at or math.inf, record.hidden_at or math.inf, erased_at is not None)


def in_sources(pipeline: Pipeline, subjects: Iterable[tuple[Subject, Life]]) -> dict[str, list[Life]]:
    """In every store that their sources had while they lived: a restore, for one, changes the table."""
    # By account and source. No source stands for all that the account has.
    alike: dict[tuple[str, str | None], list[Life]] = defaultdict(list)
    for subject, life in subjects:
        if subject.kind not in ("copy", "user"):
            name = None if subject.kind in ("account", "request") else subject.source
            alike[subject.account, name].append(life)
    by_store: dict[str, list[Life]] = defaultdict(list)
    for (account, name), lives in alike.items():
        last = max(one.end if one.is_erased else math.inf for one in lives)
        span = Span(int(min(one.start for one in lives)), None if last == math.inf else int(last))
        stores = {
            one
            for terms in pipeline.terms.during(span)
            for own_name, source in terms.sources.items()
            if own_name == name or (name is None and source.account in (None, account))
            for one in _stores_of(source, terms)
        }
        for store, since in stores:
            by_store[store] += (_starting(life, since) for life in lives)
    return by_store


def _stores_of(source: SourceTerms, terms: Terms) -> Iterator[tuple[str, _Since]]:
    # A chat with no root row is dated by the oldest data that it still has, and may be older.
    since: _Since = "ever" if source.readable_until_erased else "created"
    for store in (*source.kept_in, *map(findings.bedrock, source.bedrock_regions)):
        yield store, since
    if source.store != BUILTIN and not source.readable_until_erased:
        # Hiding moves its rows to our own table.
        yield from ((table, "hidden") for table in terms.sources[BUILTIN].kept_in[:1])


def _starting(life: Life, since: _Since) -> Life:
    return life._replace(start={"ever": 0, "created": life.start, "hidden": life.hidden_at}[since])


def at_bedrock(calls: Iterable[tuple[str | None, Life]]) -> dict[str, list[Life]]:
    """`calls` has the Region and the life of each subject that Bedrock saw."""
    by_store: dict[str, list[Life]] = defaultdict(list)
    for region, life in calls:
        by_store[findings.bedrock(region or ANY_REGION)].append(life)
    return by_store


class _Overlaps:
    """Lives, sorted once: a request has thousands, and an app that exports hourly as many findings."""

    def __init__(self, lives: Sequence[Life]) -> None:
        ordered = sorted(lives)
        self._starts = [one.start for one in ordered]
        self._last_ends = list(accumulate((one.end for one in ordered), max))
        self.first_hidden_at = min((one.hidden_at for one in lives), default=math.inf)
        self.are_erased = all(one.is_erased for one in lives)

    def last_end(self, finding: Finding) -> float | None:
        """Of the lives that the finding can hold some of."""
        begun = bisect_right(self._starts, min(finding.holds_to or math.inf, finding.gone_at or math.inf))
        last = self._last_ends[begun - 1] if begun else None
        return last if last is not None and last >= (finding.holds_from or 0) else None


def of(known: Known, lives: Lives) -> Found:
    overlaps: dict[str, _Overlaps] = {}
    alike: dict[tuple[object, ...], list[tuple[Finding, float]]] = defaultdict(list)
    for one in known.findings:
        if one.store not in overlaps:
            anywhere = (
                lives.get(findings.bedrock(ANY_REGION), ()) if one.topic == "invocation_logging" else ()
            )
            overlaps[one.store] = _Overlaps([*lives.get(one.store, ()), *anywhere])
        if (end := _end(one, overlaps[one.store])) is not None:
            alike[one.what, one.place, one.bound].append((one, end))
    present = {one.subject for one in known.findings if one.gone_at is None}
    found = Found([], [])
    for group in alike.values():
        found.lines.append(_line(group, present))
        if all(one.gone_at and one.topic in findings.BACKUPS for one, _ in group):
            found.deleted.append(found.lines[-1])
    return found


def _end(finding: Finding, lives: _Overlaps) -> float | None:
    """When it lets go of the last of them, or None if it holds none."""
    # An erasure reads the bucket back, so nothing that is erased is locked.
    if (last := lives.last_end(finding)) is None or (finding.topic == "object_lock" and lives.are_erased):
        return None
    # No confirmed receipt can have named it as it was before it went.
    if finding.gone_at is not None and finding.gone_at < lives.first_hidden_at:
        if finding.topic in findings.BACKUPS:
            return None
        last = min(last, finding.gone_at)
    return (finding.ends_at or last + (finding.days or math.inf) * clock.DAY) if finding.has_end else math.inf


def _line(
    group: Sequence[tuple[Finding, float]], present: set[tuple[findings.Topic, str, str]]
) -> RemainingCopy:
    longest, end = max(group, key=lambda pair: (pair[1], pair[0].days or 0))
    days = longest.days
    if longest.ends_at is not None:
        days = max(1, round((longest.ends_at - (longest.holds_from or 0)) / clock.DAY))
    own = [one for one, _ in group]
    return RemainingCopy(
        holder=OUR_BACKUPS if longest.topic in findings.BACKUPS else OUR_SERVICES,
        what=longest.what,
        bound=longest.bound,
        days=days,
        lapses_at=None if end == math.inf else clock.to_datetime(int(end)),
        place=longest.place,
        note=" ".join(_notes(own, any(one.subject in present for one in own))) or None,
    )


def _notes(group: Sequence[Finding], is_present: bool) -> Iterator[str]:
    if note := group[0].note:
        yield note
    backups = {one.resource: one for one in group if one.topic in findings.BACKUPS and one.holds_to}
    for arn, one in list(backups.items())[:NAMED]:
        own_id = arn.replace("/", ":").rpartition(":")[2]
        yield TAKEN.format(id=own_id, day=_day((one.holds_from or 0) + 60 * clock.SECOND))
    if len(backups) > NAMED:
        yield MORE.format(number=len(backups) - NAMED)
    if not is_present:
        sentence = DELETED if group[0].topic in findings.BACKUPS else TURNED_OFF
        yield sentence.format(day=_day(max(one.gone_at or 0 for one in group)))


def _day(instant: int) -> str:
    return f"{clock.to_datetime(instant):%Y-%m-%d} (UTC)"


def beside(others: Iterable[RemainingCopy], found: Sequence[RemainingCopy]) -> list[RemainingCopy]:
    """All of them, without those of the others that a found line repeats and outlasts."""

    def end(copy: RemainingCopy) -> float:
        return math.inf if copy.lapses_at is None else clock.to_instant(copy.lapses_at)

    ends = {(one.holder, one.what, one.place, one.bound): end(one) for one in found}
    return [
        *(one for one in others if end(one) > ends.get((one.holder, one.what, one.place, one.bound), -1)),
        *found,
    ]


def status(known: Known, stores: Iterable[str], erased_at: int | None) -> Discovery:
    """Of the last look, what concerns these stores."""
    if (look := known.look) is None:
        return Discovery(looked_at=None, since_erasure=False, could_not_look=[])
    stores = set(stores)
    if findings.bedrock(ANY_REGION) in stores:
        stores.remove(findings.bedrock(ANY_REGION))
        stores |= {one.store for one in look.answers if one.topic == "invocation_logging"}
    failed = [
        NotLookedAt(store=one.store, what=findings.TITLES[one.topic], error=one.error)
        for one in look.answers
        # The mode puts no copy on a receipt, so none can be missing for want of it.
        if one.error and one.store in stores and one.topic != "retention_mode"
    ]
    unasked = sorted(stores - {one.store for one in look.answers})
    return Discovery(
        looked_at=clock.to_datetime(look.began_at),
        since_erasure=erased_at is not None and look.began_at >= erased_at,
        could_not_look=[
            *failed,
            *(NotLookedAt(store=one, what=None, error="NotInSettings") for one in unasked),
        ],
    )
