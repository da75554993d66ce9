"""Facts about what tracked copies and assumed calls leave, by the catalogue of providers' terms."""

from collections.abc import Iterator

from chatpurge.connectors.protocol import SHARED
from chatpurge.core import clock
from chatpurge.core.facts import Fact
from chatpurge.core.kinds import is_own_store
from chatpurge.core.model import Copy
from chatpurge.deployment import assumed_copies
from chatpurge.deployment.context import Pipeline
from chatpurge.deployment.terms import Terms
from chatpurge.retention import kept_by_stores
from chatpurge.retention.scope import Scope


def tracked(pipeline: Pipeline, scope: Scope, terms: Terms) -> Iterator[Fact]:
    for copy in scope.copies.ever:
        if is_own_store(copy.provider):
            yield from kept_by_stores.not_deleted(copy)
            continue
        outcome = copy.outcome if copy.remote_id or copy.outcome != "pending" else "seen"
        yield from terms.catalogue.remaining(
            provider=copy.provider,
            region=region_of(pipeline, copy),
            model=copy.model,
            kind=copy.kind,
            outcome="shared" if copy.error == SHARED else outcome,
            tracked_at=clock.to_datetime(copy.tracked_at),
            settled_at=clock.optional_datetime(copy.settled_at),
        )


def assumed(pipeline: Pipeline, scope: Scope) -> list[Fact]:
    return assumed_copies.of(pipeline.terms, scope.subjects, scope.erased_at).facts


def region_of(pipeline: Pipeline, copy: Copy) -> str | None:
    """A copy's Region: the one stored with it or, while it is pending, its connection's present one."""
    connection = pipeline.settings.connections.get(copy.connection)
    return copy.region or (connection.region if connection and copy.settled_at is None else None)
