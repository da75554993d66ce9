"""What a purge leaves: what became of its provider copies, and the copies that nobody can delete."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from pydantic import TypeAdapter

from chatpurge.aws.parallel import each
from chatpurge.aws.stores import Stores
from chatpurge.catalogue.model_names import parse_bedrock
from chatpurge.connectors.kinds import is_own_store, is_told
from chatpurge.core import clock, keys
from chatpurge.core.copies import RemainingCopy
from chatpurge.core.model import Copy, PurgeRecord
from chatpurge.core.receipt import Discovery, ProviderCopy
from chatpurge.deployment import assumed_copies, known_stores
from chatpurge.deployment.context import Pipeline
from chatpurge.deployment.terms import Span, Terms
from chatpurge.ledger import copies, source_waivers
from chatpurge.retention import former_tables, found_copies, kept_by_stores
from chatpurge.retention.former_tables import FormerTable
from chatpurge.retention.found_copies import Life

MAX_LISTED = 2000
# Past this many owners of copies, the account's summary speaks for them.
LOOKED_UP = 500
_READ_ONE_BY_ONE = 32
# About as many rows as can be read in the time that one more query takes.
_ROWS_FOR_A_QUERY = 20

NEVER_REACHED = (
    "Chats there that the erasure never reached also keep their copies at providers and in other stores."
)

_LINES = TypeAdapter(list[RemainingCopy])


@dataclass(frozen=True)
class WhatRemains:
    copies: list[ProviderCopy]
    complete: bool
    pending: bool
    remaining: list[RemainingCopy]
    # Those of `remaining` that discovery has since found deleted. A receipt keeps them.
    deleted: list[RemainingCopy]
    discovery: Discovery
    assumptions: list[str]
    # The pointers and outcomes that it was made from, or the summary that stands for them.
    known: list[Copy]
    former_tables: list[FormerTable]


def gather(
    pipeline: Pipeline,
    record: PurgeRecord,
    subjects: Sequence[PurgeRecord] | None,
    erased_at: int | None,
    reopened_at: int | None = None,
) -> WhatRemains:
    """`subjects` is None if they are too many to look up. Copies tracked after `reopened_at` are new data."""
    tracked, former, summary, complete = _tracked(
        pipeline.stores, record, _with_copies(subjects), reopened_at
    )
    is_outdated = _outdated_answers(tracked, subjects or ())
    tracked, former, summary = (
        [one for one in own if not is_outdated(one)] for own in (tracked, former, summary)
    )
    ever = [*tracked, *former, *summary]
    subjects_or_all = [record] if subjects is None else subjects

    def under(terms: Terms) -> Iterator[RemainingCopy]:
        sources = {name: own for one in subjects_or_all for name, own in terms.sources_of(one).items()}
        yield from (copy for source in sources.values() for copy in source.remaining(erased_at))
        holding = terms.holding(record.account).values()
        if record.by_user:
            yield from filter(None, (source.if_by_user for source in holding))
        elif record.kind == "request" and record.created_before is not None:
            yield from filter(None, (source.if_by_date for source in holding))
        sharing = (one for one in subjects_or_all if _has_left_to_others(one))
        yield from filter(None, (own.if_shared for one in sharing for own in terms.sources_of(one).values()))
        yield from (left for copy in ever for left in at_provider(pipeline, terms, copy))
        yield from kept_by_stores.after(
            terms, record.account, subjects_or_all, [*tracked, *summary], erased_at
        )

    span = Span.of(record, *subjects_or_all)
    assumed = assumed_copies.after_purges(pipeline.terms, subjects_or_all, erased_at)
    remaining = [
        *pipeline.terms.remaining(span, lambda terms: merged(under(terms))),
        *assumed.copies,
        *_only_observed(pipeline, record),
        *_waived_sources(pipeline, record, subjects_or_all, span),
        *_LINES.validate_json(record.remaining or "[]"),
    ]
    lives = [
        (one, found_copies.life_of(one, erased_at if one is record else one.erased_at))
        for one in subjects_or_all
    ]
    by_store = found_copies.in_sources(pipeline, lives)
    for store, own in found_copies.at_bedrock(_bedrock_calls(pipeline, lives, ever)).items():
        by_store[store] = [*by_store.get(store, ()), *own]
    known = pipeline.findings.known
    found = found_copies.of(known, by_store)
    # A request that searches is concerned itself: a former table may have chats that a restore has lost.
    searches = record.kind == "request" and not known_stores.found_every_id(record)
    tables = former_tables.holding(pipeline, [*subjects_or_all, *([record] if searches else [])])
    remaining += former_tables.lines(tables, pipeline.config.region)
    listed = sorted(
        (copy for copy in tracked if copy.remote_id), key=lambda c: (c.outcome != "pending", c.tracked_at)
    )
    return WhatRemains(
        copies=[describe(copy) for copy in listed[:MAX_LISTED]],
        complete=complete,
        pending=any(copy.outcome == "pending" and copy.remote_id for copy in tracked),
        remaining=merged(found_copies.beside(remaining, found.lines)),
        deleted=found.deleted,
        discovery=found_copies.status(known, by_store, erased_at),
        assumptions=assumed.notes,
        known=[*tracked, *summary],
        former_tables=tables,
    )


def _has_left_to_others(record: PurgeRecord) -> bool:
    tally = record.progress.tally if record.progress else None
    return bool(record.left_to_others or (tally and tally.left_to_others))


def _outdated_answers(tracked: Sequence[Copy], purges: Sequence[PurgeRecord]) -> Callable[[Copy], bool]:
    """Whether an outcome says that a told store did not look, and the store has erased the subject since."""
    erased = [one for one in tracked if is_told(one.provider) and one.outcome in ("deleted", "not_found")]
    subjects = {one.sort_key for one in erased}
    accounts = {one.connection for one in erased if one.kind == "account"}
    # Each request for a user has a purge of its own for their data, and a later one covers the earlier.
    users = {one.path: one for one in purges if one.kind == "user"}
    up_to: dict[tuple[str, str | None], int] = defaultdict(int)
    for one in erased:
        if (own := users.get(one.path)) is not None:
            up_to[one.connection, own.user] = max(up_to[one.connection, own.user], own.hidden_at or 0)

    def is_outdated(copy: Copy) -> bool:
        is_stale = copy.outcome in ("waived", "undeletable") and is_told(copy.provider)
        user = users.get(copy.path)
        is_repeated = user is not None and (user.hidden_at or 0) < up_to.get((copy.connection, user.user), 0)
        # A member's waiver or refusal stays on its account's receipt.
        is_covered = copy.error in known_stores.DID_NOT_LOOK and (copy.connection in accounts or is_repeated)
        return is_stale and (copy.sort_key in subjects or is_covered)

    return is_outdated


def _bedrock_calls(
    pipeline: Pipeline, lives: Sequence[tuple[PurgeRecord, Life]], made: Iterable[Copy]
) -> Iterator[tuple[str | None, Life]]:
    """A row stands for many calls and has the time of the last, so its owner's whole life counts."""
    if not lives:
        return
    by_path: dict[str, list[Life]] = defaultdict(list)
    for owner, life in lives:
        by_path[owner.path].append(life)
    starts, ends, hidings, erasures = zip(*(life for _, life in lives), strict=True)
    anybodys = [Life(min(starts), max(ends), min(hidings), all(erasures))]
    for copy in made:
        if copy.provider == "bedrock":
            for life in by_path.get(copy.path, anybodys):
                yield region_called(pipeline, copy), life._replace(end=max(life.end, copy.tracked_at))


def region_called(pipeline: Pipeline, copy: Copy) -> str | None:
    """A call that was not sent to its connection's Region has its model's ARN in the one that it was."""
    return parse_bedrock(copy.model or "").region or region_of(pipeline, copy)


def region_of(pipeline: Pipeline, copy: Copy) -> str | None:
    connection = pipeline.settings.connections.get(copy.connection)
    return copy.region or (connection.region if connection and copy.settled_at is None else None)


def fixed(request: PurgeRecord, left: WhatRemains) -> PurgeRecord:
    """A request outlives the records of its members, so it keeps what they left."""
    # A former table's line changes when the table goes, so it is worked out each time.
    names = [former_tables.ROWS.format(table=one.name) for one in left.former_tables]
    lasting = [one for one in left.remaining if one.what not in names]
    return request.but(remaining=_LINES.dump_json(lasting, exclude_defaults=True).decode())


def _with_copies(subjects: Sequence[PurgeRecord] | None) -> list[PurgeRecord] | None:
    """Those that may have provider copies, or None if they are too many. A first pass learns if one has."""
    if subjects is None:
        return None
    possible = [one for one in subjects if one.tracked or one.progress or one.state == "hidden"]
    return possible if len(possible) <= LOOKED_UP else None


def _tracked(
    stores: Stores, record: PurgeRecord, owners: Sequence[PurgeRecord] | None, reopened_at: int | None
) -> tuple[list[Copy], list[Copy], list[Copy], bool]:
    """The owners' copies, their former outcomes, the summary for any others, and if the first are all."""
    account = record.account

    paths = sorted({owner.path for owner in owners or ()})
    # Pointers first: a copy that is deleted between the two reads is then seen twice, and not missed.
    pending = _under(stores, partial(copies.pending, stores, account), paths) if reopened_at is None else []
    rows = [*_under(stores, partial(copies.outcomes, stores, account), paths), *pending]
    overflow = len({copy.sort_key for copy in rows}) > MAX_LISTED
    rows = [copy for copy in rows if reopened_at is None or copy.known_since < reopened_at]
    # A pointer stands in front of the outcome that it is going to replace.
    latest = {copy.sort_key: copy for copy in rows}
    tracked = list(latest.values())
    former = [one for copy in rows for one in copy.with_former() if one is not latest[copy.sort_key]]
    summary = copies.usage(stores, account) if owners is None or overflow or record.kind == "account" else []
    # Without the owners, the list is whole only if the account has no copy at all.
    complete = not overflow and (
        owners is not None or not (summary or copies.pending(stores, account, "", 1))
    )
    if complete:
        # An account's receipt outlives the outcomes, and then the summary speaks for them.
        covered = {copies.usage_group(copy) for copy in (*tracked, *former)}
        # The outcomes of one group lapse one by one, so those that are left may not speak for all of it.
        kept_since = clock.now() - stores.config.receipt_days * clock.DAY
        summary = [
            copy
            for copy in summary
            if copies.usage_group(copy) not in covered
            or (copy.first_tracked_at or record.hidden_at or 0) < kept_since
        ]
    if reopened_at is not None:
        summary = [copy for copy in summary if (copy.first_tracked_at or 0) < reopened_at]
    return tracked, former, summary, complete


def _under(stores: Stores, read: Callable[[str, int], list[Copy]], paths: Sequence[str]) -> list[Copy]:
    """The rows under these owners' paths. For many owners, it is quicker to read a small account whole."""
    if len(paths) > _READ_ONE_BY_ONE:
        most = _ROWS_FOR_A_QUERY * len(paths)
        if len(everything := read("", most)) < most:
            prefixes = tuple(paths)
            return [copy for copy in everything if copy.path.startswith(prefixes)]
    return [
        copy for own in each(lambda path: read(path, MAX_LISTED + 1), paths, stores.threads) for copy in own
    ]


def _only_observed(pipeline: Pipeline, record: PurgeRecord) -> Iterator[RemainingCopy]:
    """The sources that a request or an offboarding leaves alone, because they are in `observe` mode."""
    history, span = pipeline.terms, Span.of(record)
    during = history.during(span)
    later = history.edition(history.listed_under(record)).sources_of(record) if record.progress else {}
    searched = [*during[0].sources_of(record).items()]
    searched += [(name, one) for name, one in later.items() if known_stores.can_search_later(record, one)]
    enforced = {name for name, one in searched if one.enforced}
    for name, source in {n: s for terms in during for n, s in terms.sources_of(record).items()}.items():
        if source.if_observed is None:
            continue
        if span.end is None and not source.enforced:
            yield source.if_observed
        # One that was enforced when the purge listed its members is waited for, and never passed by.
        elif not (name in enforced and history.is_recorded_at(span.start)):
            note = pipeline.stores.ledger.get(keys.passed_by(name, record.account))
            if (
                record.kind in ("account", "request")
                and note is not None
                and note["at"] >= (record.hidden_at or span.start)
            ):
                yield source.if_observed


def _waived_sources(
    pipeline: Pipeline, record: PurgeRecord, subjects: Sequence[PurgeRecord], span: Span
) -> Iterator[RemainingCopy]:
    # One chat id can have a record in several sources, and its receipt speaks for them all.
    sources = {one.source for one in (record, *subjects)}
    for waiver in source_waivers.since(pipeline.stores, record.account, span.start):
        is_concerned = record.kind in ("account", "request") or waiver.source in sources
        if is_concerned and (span.end is None or waiver.at <= span.end):
            yield RemainingCopy(
                holder=f"Source {waiver.source}",
                what=f"Chats in {waiver.store or 'the app'}, and their files: the source was removed first",
                bound="until_deleted",
                place=pipeline.config.region,
                note=f"An operator waived their erasure under ticket {waiver.ticket}."
                + (f" {NEVER_REACHED}" if record.kind in ("account", "request") else ""),
            )


def describe(copy: Copy) -> ProviderCopy:
    return ProviderCopy(
        **copy.model_dump(include={"connection", "provider", "kind", "remote_id", "model", "error"}),
        outcome="undeletable" if copy.outcome in ("waived", "seen") else copy.outcome,
        tracked_at=clock.to_datetime(copy.tracked_at),
        settled_at=clock.optional_datetime(copy.settled_at),
        waived_by_ticket=copy.ticket,
    )


def at_provider(pipeline: Pipeline, terms: Terms, copy: Copy) -> list[RemainingCopy]:
    if is_own_store(copy.provider):
        return kept_by_stores.not_deleted(copy)
    outcome = copy.outcome if copy.remote_id or copy.outcome != "pending" else "seen"
    return terms.catalogue.remaining(
        provider=copy.provider,
        region=region_of(pipeline, copy),
        model=copy.model,
        kind=copy.kind,
        outcome="shared" if copy.error == "SharedKey" else outcome,
        tracked_at=clock.to_datetime(copy.tracked_at),
        settled_at=clock.optional_datetime(copy.settled_at),
    )


def merged(remaining: Iterable[RemainingCopy]) -> list[RemainingCopy]:
    """One line for each kind of copy, with the latest end. Having no end is the latest of all."""
    lines: dict[tuple[object, ...], RemainingCopy] = {}
    for copy in remaining:
        kind = (copy.holder, copy.what, copy.bound, copy.days, copy.place, copy.note)
        known = lines.setdefault(kind, copy)
        if known.lapses_at is not None and (copy.lapses_at is None or copy.lapses_at > known.lapses_at):
            lines[kind] = copy
    return list(lines.values())
