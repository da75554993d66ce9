"""Members that a source has found but cannot read with its mapping, and so cannot hide.

Such a member has no purge record. It has only a link, which keeps its parent from being confirmed. When the
member's row changes, the parent searches again. The searches are numbered, and each link holds the number of
the search that wrote it.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from chatpurge.core.model import Progress, PurgeRecord, Selection, Subject
from chatpurge.deployment.context import Pipeline, search_in_turn
from chatpurge.ledger import members
from chatpurge.ledger.members import Member
from chatpurge.purge.listing import removed_sources
from chatpurge.sources.protocol import Rereading, SearchPage


def are_possible(pipeline: Pipeline) -> bool:
    return any(isinstance(source, Rereading) for source in pipeline.sources.values())


def search(
    pipeline: Pipeline, record: PurgeRecord, selection: Selection, progress: Progress
) -> Iterator[SearchPage]:
    """The pages of the parent's present search."""
    if not (progress.search and record.kind == "request"):
        return removed_sources.search_with_hidden(pipeline, record.account, selection, progress.cursor)
    # Only the unreadable chats are searched for again. The whole selection would now also match chats that
    # were created after the request.
    earlier = _by_source(list(members.not_understood(pipeline.stores, record, progress.search - 1)))
    waived = pipeline.terms.waived_sources(record)
    finders = {
        name: _finder(pipeline, record, selection, own) for name, own in earlier.items() if name not in waived
    }
    if waived and not finders:
        return iter([SearchPage([])])
    return search_in_turn(finders, progress.cursor)


def link(
    pipeline: Pipeline, record: PurgeRecord, progress: Progress, page: SearchPage, keep_until: int
) -> int:
    """Link the page's unreadable members, and return how many there are."""
    members.link_not_understood(pipeline.stores, record, page.not_understood, progress.search, keep_until)
    return len(page.not_understood)


def _finder(
    pipeline: Pipeline, record: PurgeRecord, selection: Selection, earlier: Sequence[Subject]
) -> Callable[[str | None], SearchPage]:
    source = pipeline.sources.get(earlier[0].source)
    if isinstance(source, Rereading):
        return partial(source.find_again, record.account, selection, earlier)
    return lambda cursor: SearchPage([], errors=1)


def after_search(pipeline: Pipeline, record: PurgeRecord, progress: Progress) -> tuple[Progress, set[str]]:
    """The progress, updated with whether the search left any unreadable members, and their ids."""
    if not (are_possible(pipeline) or progress.not_understood):
        return progress, set()
    ids = {one.id for one in members.not_understood(pipeline.stores, record, progress.search)}
    return progress.but(not_understood=bool(ids) or None), ids


def without_outdated(
    pipeline: Pipeline, record: PurgeRecord, progress: Progress, page: Sequence[Member]
) -> list[Member]:
    """Delete the links of earlier searches, which the latest one has replaced, and return the rest."""

    def is_outdated(link: members.Link) -> bool:
        # A negative age means that another worker has already started a later search. Its links must stay.
        age = (progress.search or 0) - (link.search or 0)
        return link.found == "not_understood" and (age > 0 or (age == 0 and not progress.not_understood))

    members.unlink(pipeline.stores, record, [one.link for one in page if is_outdated(one.link)])
    return [one for one in page if not is_outdated(one.link)]


def any_changed(pipeline: Pipeline, record: PurgeRecord, page: Sequence[Member]) -> bool:
    """Whether an unreadable member has changed. Each retry asks this, as a search may read a whole table."""
    unreadable = [one.link.subject(record) for one in page if one.link.found == "not_understood"]
    if unreadable and pipeline.terms.waived_sources(record) & {one.source for one in unreadable}:
        return True
    return any(
        isinstance(source := pipeline.sources.get(name), Rereading) and source.any_changed(own)
        for name, own in _by_source(unreadable).items()
    )


def _by_source(subjects: Sequence[Subject]) -> dict[str, list[Subject]]:
    names = sorted({one.source for one in subjects})
    return {name: [one for one in subjects if one.source == name] for name in names}
