"""Facts about sources: their backups, and the chats in attached apps that a purge did not reach."""

from collections.abc import Iterator

from chatpurge.core import keys
from chatpurge.core.facts import Fact
from chatpurge.core.model import PurgeRecord
from chatpurge.core.phrases import Phrase, Say, store_named, text
from chatpurge.deployment import known_stores
from chatpurge.deployment.context import Pipeline
from chatpurge.deployment.terms import Span, Terms
from chatpurge.ledger import source_waivers
from chatpurge.retention.scope import Scope


def unreachable(pipeline: Pipeline, scope: Scope, terms: Terms) -> Iterator[Fact]:
    record = scope.record
    sources = {name: own for one in scope.subjects for name, own in terms.sources_of(one).items()}
    for source in sources.values():
        yield from (fact.counted_from(scope.erased_at) for fact in source.unreachable)
    holding = terms.holding(record.account).values()
    if record.by_user:
        yield from filter(None, (source.if_by_user for source in holding))
    elif record.kind == "request" and record.created_before is not None:
        yield from filter(None, (source.if_by_date for source in holding))
    sharing = filter(_has_left_to_others, scope.subjects)
    yield from filter(None, (own.if_shared for one in sharing for own in terms.sources_of(one).values()))


def _has_left_to_others(record: PurgeRecord) -> bool:
    tally = record.progress.tally if record.progress else None
    return bool(record.left_to_others or (tally and tally.left_to_others))


def only_observed(pipeline: Pipeline, scope: Scope) -> Iterator[Fact]:
    """The sources that a request or an offboarding leaves alone, because they are in `observe` mode."""
    record, history = scope.record, pipeline.terms
    span = Span.of(record)
    during = history.during(span)
    later = history.edition(history.listed_under(record)).sources_of(record) if record.progress else {}
    searched = [*during[0].sources_of(record).items()]
    searched += [(name, one) for name, one in later.items() if known_stores.can_search_later(record, one)]
    # A source that was in `enforce` mode when the purge searched for its chats is not listed as only
    # observed, because the purge waits for it.
    awaited = {name for name, one in searched if one.enforced and history.is_recorded_at(span.start)}

    def was_passed_by(name: str) -> bool:
        if name in awaited or record.kind not in ("account", "request"):
            return False
        note = pipeline.stores.ledger.get(keys.passed_by(name, record.account))
        return note is not None and note["at"] >= (record.hidden_at or span.start)

    for name, source in {n: s for terms in during for n, s in terms.sources_of(record).items()}.items():
        if source.if_observed and ((span.end is None and not source.enforced) or was_passed_by(name)):
            yield source.if_observed


def waived(pipeline: Pipeline, scope: Scope) -> Iterator[Fact]:
    record, span = scope.record, scope.span
    searches = record.kind in ("account", "request")
    # One chat id can have a record in several sources, and its receipt covers them all.
    sources = {one.source for one in (record, *scope.subjects)}
    for waiver in scope.reads.once(source_waivers.since, pipeline.stores, record.account, 0):
        was_open = span.start <= waiver.at and (span.end is None or waiver.at <= span.end)
        if was_open and (searches or waiver.source in sources):
            yield _waived_chats(pipeline, waiver, *[Say.never_reached()] * searches)
    if known_stores.may_cover_unfound_chats(record):
        yield from (_waived_chats(pipeline, one) for one in rootless_waivers(pipeline, scope))


def rootless_waivers(pipeline: Pipeline, scope: Scope) -> list[source_waivers.SourceWaiver]:
    """The waivers from before a purge that left chats without roots in a store that it searches.

    No search finds those chats' rows, and nothing says any more whose they are.
    """
    account, span = scope.record.account, Span.of(scope.record)
    stores = {one.store for terms in pipeline.terms.during(span) for one in terms.holding(account).values()}
    granted = scope.reads.once(source_waivers.since, pipeline.stores, account, 0)
    return [one for one in granted if one.left_rootless and one.at < span.start and one.store in stores]


def _waived_chats(pipeline: Pipeline, waiver: source_waivers.SourceWaiver, *notes: Phrase) -> Fact:
    return Fact(
        holder=Say.source(name=waiver.source),
        what=Say.waived_chats(store=store_named(waiver.store or "the app")),
        bound="until_deleted",
        place=text(pipeline.config.region),
        notes=(Say.waived_under(ticket=waiver.ticket), *notes),
    )
