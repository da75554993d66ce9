"""Which stores a purge has asked. No record lists them: they follow from the history of the terms."""

from collections.abc import Collection, Sequence
from functools import cache, partial

from chatpurge.core.model import BUILTIN, PurgeRecord
from chatpurge.deployment.terms import Span, TermsHistory, ToldStore
from chatpurge.sources.protocol import SourceTerms

KINDS = frozenset({"chat", "file", "folder", "user", "account"})
# The codes of `undeletable` by which a store says that it did not look.
DID_NOT_LOOK = ("Observed", "UnknownUser")


def kinds_told(record: PurgeRecord) -> set[str]:
    """The kinds of subject that stores are told about for this record and its members."""
    if record.progress is None or record.kind == "account":
        return {record.kind}
    tally = record.progress.tally
    return {record.kind, *(tally.kinds if tally else ("chat", "file"))}


def lacking(wanted: Sequence[ToldStore], had: Sequence[ToldStore], kinds: Collection[str]) -> bool:
    """Whether a store in `wanted` looks for one of these kinds by settings that no store in `had` used."""

    def ways(stores: Sequence[ToldStore]) -> set[tuple[str | None, str]]:
        return {(one.lookup, kind) for one in stores if one.enforced for kind in one.kinds if kind in kinds}

    return bool(ways(wanted) - ways(had))


class AskedStores:
    """The connections that the confirmed purges of one account have asked."""

    def __init__(self, history: TermsHistory, account: str) -> None:
        self._history = history
        self.under = cache(partial(history.told_stores, account=account))

    def last(self, record: PurgeRecord) -> list[ToldStore]:
        """The connections that the record's last pass asked."""
        return self._of(record, self._editions(record)[-1:])

    def ever(self, record: PurgeRecord) -> list[ToldStore]:
        return self._of(record, self._editions(record))

    def _of(self, record: PurgeRecord, editions: Sequence[int]) -> list[ToldStore]:
        told = [one for number in editions for one in self.under(number)]
        if record.edition is None and not self._history.is_recorded_at(record.confirmed_at or 0):
            # The first release stored no terms. The only stores that it told of purges were `lambda`
            # connections, and it set `tracked` if it called one.
            return [one for one in told if one.provider == "lambda" and record.tracked]
        return told

    def _editions(self, record: PurgeRecord) -> list[int]:
        history = self._history
        first, last = history.number_at(Span.of(record).start), history.confirmed_under(record)
        if record.progress is not None and record.kind != "account":
            # A store that was added after the last listing may have missed members that were confirmed.
            return [first, history.listed_under(record)]
        if record.asked_again_at is None:
            return [*range(first, last), last]
        # The purge was closed for a time. A store that was added and removed meanwhile was not asked.
        # If it was erased anew since, nothing says when it was closed, and only its first edition is sure.
        erased_at = record.erased_at or 0
        erased = history.number_at(erased_at) if erased_at <= record.asked_again_at else first
        again = history.number_at(record.asked_again_at)
        return [*range(first, erased + 1), *range(again, last), last]


def searches_sources(record: PurgeRecord) -> bool:
    """Whether it looks for chats in attached apps. Folders and files are only in the built-in store."""
    names_chats = record.by_user or record.created_before is not None
    names_chats |= bool(record.progress and record.progress.id_parts)
    return record.kind == "account" or (record.kind == "request" and names_chats)


def found_every_id(record: PurgeRecord) -> bool:
    """Whether it is a request that names chats and has found them all. Then no other source concerns it."""
    names_chats = record.kind == "request" and not record.by_user and record.created_before is None
    tally = record.progress.tally if record.progress else None
    return names_chats and tally is not None and not tally.outcomes.get("not_found")


def may_cover_unfound_chats(record: PurgeRecord) -> bool:
    """Whether it speaks for chats of attached apps other than those that it has found."""
    return searches_sources(record) and not found_every_id(record)


def can_search_later(parent: PurgeRecord, source: SourceTerms) -> bool:
    """Whether a source that was added after the request can still be searched for it.

    If its chats have no dates, a search by user would also erase chats that were made after the request.
    """
    return not (parent.by_user and source.if_by_date)


def unsearched_sources(history: TermsHistory, parent: PurgeRecord) -> list[str]:
    """The sources in `enforce` mode that the parent has not searched with their present settings."""
    if not searches_sources(parent):
        return []
    number = history.listed_under(parent)
    had = history.edition(number).holding(parent.account).values()
    searched = {_way(history, number, one) for one in had if one.enforced}
    waived = {one.source for one in history.source_waivers(parent)}
    return [
        name
        for name, source in history.present.holding(parent.account).items()
        if name != BUILTIN and source.enforced and can_search_later(parent, source)
        if name in waived or _way(history, history.number, source) not in searched
    ]


def _way(history: TermsHistory, number: int, source: SourceTerms) -> tuple[str, str | None]:
    return source.store, history.lookups(number, source).get(source.store)
