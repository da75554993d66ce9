"""Facts from discovery: which of the backups, streams and logs that it found can hold some of a scope.

The danger is a receipt that shrinks. So a finding is matched only against dates that no later event can
narrow: when a subject was created and first hidden, and when it was erased, which can only move later.
"""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Literal, NamedTuple

from chatpurge.catalogue.model_names import parse_bedrock
from chatpurge.core import clock
from chatpurge.core.facts import Fact
from chatpurge.core.model import BUILTIN, PurgeRecord, Subject
from chatpurge.core.phrases import Phrase, Say, text
from chatpurge.core.receipt import Discovery, NotLookedAt
from chatpurge.deployment.context import Pipeline
from chatpurge.deployment.terms import Span, Terms
from chatpurge.ledger import findings
from chatpurge.ledger.findings import Finding, Known
from chatpurge.retention import kept_by_providers
from chatpurge.retention.scope import Scope
from chatpurge.sources.protocol import SourceTerms

NAMED = 5
# In place of the Region of a call that was tracked without one.
ANY_REGION = "any Region"


class Life(NamedTuple):
    """The time during which a store had data of a subject. `math.inf` means unknown, or not yet."""

    start: float
    end: float
    hidden_at: float
    is_erased: bool


_Since = Literal["ever", "created", "hidden"]


def of(pipeline: Pipeline, scope: Scope) -> tuple[list[Fact], Discovery]:
    """The facts from discovery's findings, and how its last run went in the scope's stores."""
    lives = [(one, _life(one, scope)) for one in scope.subjects]
    by_store: dict[str, list[Life]] = defaultdict(list)
    for store, life in (*_in_sources(pipeline, lives), *_at_bedrock(pipeline, scope, lives)):
        by_store[store].append(life)
    known = pipeline.findings.known
    return _facts(known, by_store), _last_look(known, by_store, scope.erased_at)


def _life(record: PurgeRecord, scope: Scope) -> Life:
    # An account has no creation date. A chat that came back after its erasure has the date of its return.
    is_dated = record.kind in ("chat", "file", "folder") and not record.redated
    start = record.created_at if is_dated and record.created_at is not None else 0
    erased_at = scope.erased_at if record is scope.record else record.erased_at
    is_erased = erased_at is not None and scope.kind != "forecast"
    return Life(start, erased_at or math.inf, record.hidden_at or math.inf, is_erased)


def _in_sources(pipeline: Pipeline, subjects: Iterable[tuple[Subject, Life]]) -> Iterator[tuple[str, Life]]:
    """Every table and bucket that the subjects' sources had while they lived. A restore changes the table."""
    # Grouped by account and source. A source of None stands for every source of the account.
    alike: dict[tuple[str, str | None], list[Life]] = defaultdict(list)
    for subject, life in subjects:
        if subject.kind not in ("copy", "user"):
            name = None if subject.kind in ("account", "request") else subject.source
            alike[subject.account, name].append(life)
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
        yield from ((store, _starting(life, since)) for store, since in stores for life in lives)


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


def _at_bedrock(
    pipeline: Pipeline, scope: Scope, lives: Sequence[tuple[Subject, Life]]
) -> Iterator[tuple[str, Life]]:
    """Yield each Bedrock Region that the subjects' calls reached, with when it may have had their data.

    One ledger row stands for many calls and has only the time of the last, so the whole life of the call's
    chat or folder counts.
    """
    if not lives:
        return
    by_path: dict[str, list[Life]] = defaultdict(list)
    for owner, life in lives:
        by_path[owner.path].append(life)
    starts, ends, hidings, erasures = zip(*(life for _, life in lives), strict=True)
    anybodys = [Life(min(starts), max(ends), min(hidings), all(erasures))]
    for copy in scope.copies.ever:
        if copy.provider == "bedrock":
            # A call that went to another Region than its connection's has that Region in its model's ARN.
            region = parse_bedrock(copy.model or "").region or kept_by_providers.region_of(pipeline, copy)
            for life in by_path.get(copy.path, anybodys):
                yield (
                    findings.bedrock(region or ANY_REGION),
                    life._replace(end=max(life.end, copy.tracked_at)),
                )


class _Overlaps:
    """Finds the lives that overlap a finding in time.

    Sorts the lives once, since a request can have thousands of them and an app thousands of exports.
    """

    def __init__(self, lives: Sequence[Life]) -> None:
        ordered = sorted(lives)
        self._starts = [one.start for one in ordered]
        self._last_ends = list(accumulate((one.end for one in ordered), max))
        self.first_hidden_at = min((one.hidden_at for one in lives), default=math.inf)
        self.are_erased = all(one.is_erased for one in lives)

    def last_end(self, finding: Finding) -> float | None:
        """The latest end among the lives that overlap the finding, or None if none does."""
        begun = bisect_right(self._starts, min(finding.holds_to or math.inf, finding.gone_at or math.inf))
        last = self._last_ends[begun - 1] if begun else None
        return last if last is not None and last >= (finding.holds_from or 0) else None


def _facts(known: Known, lives: Mapping[str, Sequence[Life]]) -> list[Fact]:
    overlaps: dict[str, _Overlaps] = {}
    alike: dict[tuple[object, ...], list[tuple[Finding, float]]] = defaultdict(list)
    for one in known.findings:
        if one.store not in overlaps:
            anywhere = (
                lives.get(findings.bedrock(ANY_REGION), ()) if one.topic == "invocation_logging" else ()
            )
            overlaps[one.store] = _Overlaps([*lives.get(one.store, ()), *anywhere])
        if (end := _end(one, overlaps[one.store])) is not None:
            alike[str(one.what), one.place, one.bound].append((one, end))
    present = {one.subject for one in known.findings if one.gone_at is None}
    return [_fact(group, present) for group in alike.values()]


def _end(finding: Finding, lives: _Overlaps) -> float | None:
    """When the finding stops holding the last of these lives, or None if it holds none of them."""
    # An erasure reads the bucket back, so nothing that is erased is locked.
    if (last := lives.last_end(finding)) is None or (finding.topic == "object_lock" and lives.are_erased):
        return None
    # If the finding was gone before the first subject was hidden, no receipt has listed it yet. So it is safe
    # to drop it or to give it an earlier end.
    if finding.gone_at is not None and finding.gone_at < lives.first_hidden_at:
        if finding.topic in findings.BACKUPS:
            return None
        last = min(last, finding.gone_at)
    return (finding.ends_at or last + (finding.days or math.inf) * clock.DAY) if finding.has_end else math.inf


def _fact(group: Sequence[tuple[Finding, float]], present: set[tuple[findings.Topic, str, str]]) -> Fact:
    longest, end = max(group, key=lambda pair: (pair[1], pair[0].days or 0))
    days = longest.days
    if longest.ends_at is not None:
        days = max(1, round((longest.ends_at - (longest.holds_from or 0)) / clock.DAY))
    own = [one for one, _ in group]
    is_backup = longest.topic in findings.BACKUPS
    return Fact(
        holder=Say.our_backups() if is_backup else Say.our_services(),
        what=longest.what,
        bound=longest.bound,
        days=days,
        lapses_at=None if end == math.inf else clock.to_datetime(int(end)),
        place=text(longest.place),
        notes=tuple(_notes(own, any(one.subject in present for one in own))),
        is_gone=is_backup and all(one.gone_at for one in own),
    )


def _notes(group: Sequence[Finding], is_present: bool) -> Iterator[Phrase]:
    if note := group[0].note:
        yield text(note)
    backups = {one.resource: one for one in group if one.topic in findings.BACKUPS and one.holds_to}
    for arn, one in list(backups.items())[:NAMED]:
        own_id = arn.replace("/", ":").rpartition(":")[2]
        yield Say.backup_taken(id=own_id, day=_day((one.holds_from or 0) + 60 * clock.SECOND))
    if len(backups) > NAMED:
        yield Say.more_backups(number=str(len(backups) - NAMED))
    if not is_present:
        say = Say.found_gone if group[0].topic in findings.BACKUPS else Say.found_turned_off
        yield say(day=_day(max(one.gone_at or 0 for one in group)))


def _day(instant: int) -> str:
    return f"{clock.to_datetime(instant):%Y-%m-%d} (UTC)"


def _last_look(known: Known, stores: Iterable[str], erased_at: int | None) -> Discovery:
    if (look := known.look) is None:
        return Discovery(looked_at=None, since_erasure=False, could_not_look=[])
    stores = set(stores)
    if findings.bedrock(ANY_REGION) in stores:
        stores.remove(findings.bedrock(ANY_REGION))
        stores |= {one.store for one in look.answers if one.topic == "invocation_logging"}
    failed = [
        NotLookedAt(store=one.store, what=findings.TITLES[one.topic], error=one.error)
        for one in look.answers
        # Bedrock's retention mode adds no line to a receipt, so failing to read it hides no copy.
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
