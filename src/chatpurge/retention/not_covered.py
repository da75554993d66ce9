"""The notes at the foot of a receipt. Each says what the purge cannot speak for, and names no copy."""

from collections.abc import Iterator

from chatpurge.core import clock
from chatpurge.core.model import BUILTIN, Tally
from chatpurge.core.phrases import Phrase, Say, store_named
from chatpurge.deployment import assumed_copies
from chatpurge.deployment.context import Pipeline
from chatpurge.deployment.terms import Span
from chatpurge.ledger import accounts
from chatpurge.retention.scope import Scope


def _may_lack_a_root(scope: Scope) -> bool:
    """Whether it may cover a chat whose root an attached app had deleted, leaving the mapping no start."""
    progress = scope.record.progress
    return bool(progress and progress.id_parts) or any(
        one.kind == "chat" and (one.created_at is None or (one.source != BUILTIN and one.reason == "deleted"))
        for one in scope.subjects
    )


def notes(pipeline: Pipeline, scope: Scope) -> Iterator[Phrase]:
    record, history = scope.record, pipeline.terms
    tally = (record.progress and record.progress.tally) or Tally()
    by_rule = record.by_user or (record.kind == "request" and record.created_before is not None)
    searches_apps = by_rule or record.created_before is not None or record.kind == "account"
    may_miss_rows = searches_apps or _may_lack_a_root(scope)
    has_apps = may_miss_rows and scope.reads.once(accounts.read, pipeline.stores, record.account).attached

    yield Say.untracked_calls()
    if record.by_user:
        if scope.kind != "user":
            yield Say.earlier_chats_of_user()
        if "user" in tally.kinds or any(one.kind == "user" for one in scope.subjects):
            yield Say.newer_user_data()
        if has_apps:
            yield Say.unseen_chats()
    elif record.kind == "request":
        # Early releases did not store a request's date. Any other request names ids, a file or a folder.
        names_ids = (record.progress and record.progress.id_parts) or tally.outcomes.get("not_found")
        if by_rule or (not names_ids and set(tally.kinds) <= {"chat"}):
            yield Say.earlier_chats()
    if has_apps:
        yield Say.left_by_the_app()
    during = history.during(Span.of(record))
    if any(one.readable_until_erased for terms in during for one in terms.sources_of(record).values()):
        yield Say.readable_until_erased()
        if by_rule:
            yield Say.dated_by_what_is_left()
    # A user's receipt searches the sources that there are now, whenever the user's purges were.
    searcher = record.but(hidden_at=clock.now()) if scope.kind == "user" else record
    for name, source in history.removed_before(searcher).items():
        yield Say.removed_source(name=name, store=store_named(source.store))
    yield from assumed_copies.of(history, scope.subjects, scope.erased_at).notes
