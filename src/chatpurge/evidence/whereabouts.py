"""`show`: where every copy of a chat, a user's chats or an account is now, what keeps it, and when it goes.

It lists what is still stored, and then the facts (`retention/facts.py`) of what is erased or will be.

The danger is claiming too much. So a date is the latest that the rules allow, and whatever waits for a
person, such as a hold or a failing purge, has none. Only ids and counts are read.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from chatpurge.aws.table import in_index, in_partition, key_of
from chatpurge.core import clock, keys, rules
from chatpurge.core.clock import Deadline
from chatpurge.core.copies import Bound
from chatpurge.core.errors import Conflict
from chatpurge.core.facts import Fact, Line
from chatpurge.core.kinds import is_told
from chatpurge.core.model import BUILTIN, Copy, Kind, Progress, PurgeRecord, Selection, Subject, Tally
from chatpurge.core.paging import Page, collect, in_time, pages
from chatpurge.core.phrases import Phrase, Say, store_named, text
from chatpurge.deployment.context import Pipeline
from chatpurge.ledger import accounts, copies, holds, members, records
from chatpurge.ledger.hiding import Target
from chatpurge.purge.triggers import offboarding
from chatpurge.retention import facts, kept_by_providers, kept_by_stores, tracked_copies
from chatpurge.retention.scope import Scope, SharedReads, unstored
from chatpurge.retention.tracked_copies import TrackedCopies
from chatpurge.sources.builtin.source import footprint

Keeper = Literal[
    "period", "cooldown", "hold", "pause", "error", "folder", "account", "user", "app", "backup", "provider",
    "store", "last_activity", "own_end",
]  # fmt: skip
# What keeps a thing, and the instant by which it is erased if that is known.
Fate = tuple[Keeper, int | None]

IDS_SHOWN = 10
_RECORDS_A_PAGE = 200
_STORED = {"chat": Say.chats, "file": Say.files, "folder": Say.folders}
_IN_A_STORE = {
    "chat": Say.data_of_chats,
    "file": Say.data_of_files,
    "folder": Say.data_of_folders,
    "user": Say.data_of_user,
}
# By a fact's holder. Any other keeps backups, or copies that a mapping declares.
_KEEPERS: dict[Say, Keeper] = {
    Say.provider: "provider",
    Say.connection: "store",
    Say.function: "store",
    Say.source: "app",
}


class Place(BaseModel):
    """The copies of one kind that one holder has for one reason."""

    holder: str
    what: str
    location: str
    kept_by: Keeper
    count: int | None = Field(None, description="Null where copies cannot be counted, as in a backup.")
    ids: list[str] = Field([], description=f"The first {IDS_SHOWN}.")
    bound: Bound = "up_to"
    first_goes_at: datetime | None = None
    goes_at: datetime | None = Field(None, description="When the last goes. Null if that is not known.")
    note: str | None = None
    assumed: bool = Field(False, description="It follows from `assume_models`, and not from a tracked call.")
    phrases: Line = Field(description="The same words as codes.")

    @classmethod
    def of(cls, fact: Fact, kept_by: Keeper | None = None, **counted: Any) -> Self:
        return cls(
            **dict(fact) | fact.english() | counted,
            location=str(fact.place),
            kept_by=kept_by or _KEEPERS.get(fact.holder.code, "provider" if fact.assumed else "backup"),
            goes_at=fact.lapses_at,
            phrases=fact.line,
        )


def _place(holder: Phrase, what: Phrase, place: str, fate: Fate, own_id: str | None = None) -> Place:
    """A `Place` for data that no purge has erased yet. With `own_id`, it counts as one item."""
    end = clock.optional_datetime(fate[1])
    bound: Bound = "until_deleted" if end is None else "up_to"
    fact = Fact(holder=holder, what=what, place=store_named(place), bound=bound, lapses_at=end)
    return Place.of(fact, fate[0], **({"count": 1, "ids": [own_id], "first_goes_at": end} if own_id else {}))


def merged(places: Iterable[Place]) -> list[Place]:
    lines: dict[tuple[object, ...], Place] = {}
    for place in places:
        kind = (place.holder, place.what, place.location, place.kept_by, place.bound, place.note)
        if (known := lines.get(kind)) is not None:
            ends = known.goes_at and place.goes_at and max(known.goes_at, place.goes_at)
            sums = {
                "count": known.count and known.count + (place.count or 0),
                "ids": (known.ids + place.ids)[:IDS_SHOWN],
                "first_goes_at": min(filter(None, (known.first_goes_at, place.first_goes_at)), default=None),
                "goes_at": ends,
            }
            place = known.model_copy(update=sums)
        lines[kind] = place
    holders = [place.holder for place in lines.values()]
    return sorted(lines.values(), key=lambda place: (place.count is None, holders.index(place.holder)))


def last_copy_goes_at(places: Sequence[Place]) -> datetime | None:
    ends = [place.goes_at for place in places if place.goes_at is not None]
    return max(ends, default=None) if len(ends) == len(places) else None


class Position(BaseModel):
    # What the sources still hold comes first, so that a chat that is erased meanwhile is not missed.
    erased: bool = False
    cursor: str | None = None


class Whereabouts:
    def __init__(self, pipeline: Pipeline, account: str, *, user: str | None, chat_id: str | None) -> None:
        self._pipeline, self._stores, self._account = pipeline, pipeline.stores, account
        self._user, self._chat_id = user, chat_id
        pipeline.refresh()
        self._now = clock.now()
        self._policy = accounts.read(self._stores, account)
        self._holds = holds.in_force(self._stores, account)
        self._paused = holds.is_paused(self._stores)
        self._of_users = kept_by_stores.of_users(pipeline.terms.present, account)
        self._lists_own_data = user is not None and self._policy.closed_at is None

    def page(self, at: Position, deadline: Deadline) -> tuple[list[Place], Position | None]:
        places = list(self._not_searched()) if at == Position() else []
        if not at.erased:
            selection = Selection(
                chat_ids=None if self._chat_id is None else (self._chat_id,),
                user=self._user,
                everything=self._chat_id is None and self._user is None,
                with_files=True,
            )
            for found in in_time(self._pipeline.search(self._account, selection, at.cursor), deadline):
                if found.errors:
                    raise Conflict.coded("source_not_searched")
                unreadable = (self._in_source(one, ("app", None)) for one in found.not_understood)
                places = merged([*places, *self._stored(found.targets), *unreadable])
            if found.cursor is not None:
                return places, Position(cursor=found.cursor)
        left, cursor = collect(pages(self._left_by_purges, at.cursor if at.erased else None), deadline)
        return merged([*places, *left]), None if cursor is None else Position(erased=True, cursor=cursor)

    def _places(self, scope: Scope, fate: Fate | None = None) -> Iterator[Place]:
        """The scope's facts that have not ended. `fate` is that of subjects that are still stored."""
        found = facts.of(self._pipeline, scope)
        for one in found.stores:
            holder = (Say.source if one.kind == "source" else Say.connection)(name=one.name)
            where = one.provider or one.part or "Unknown"
            unreached: Fate = ("app" if one.kind == "source" else "store", None)
            if fate is None and scope.record.state != "hidden" and one.why in ("removed", "added_later"):
                yield _place(holder, Say.was_not_asked(), where, unreached)
            elif fate and one.provider and is_told(one.provider):
                # Nothing is tracked for such a store, and `show` does not ask it. So it may hold something.
                what = Say.will_not_be_asked if one.why == "removed" else _IN_A_STORE[scope.record.kind]
                yield _place(holder, what(), where, unreached if one.why else fate)
        for fact in found.remaining:
            # `_not_searched` gives a user one line for all of their own data in a store.
            is_listed = self._lists_own_data and fact.copy_named in self._of_users
            if fact.end > self._now and not (fact.is_gone or is_listed):
                yield Place.of(fact, "user" if self._of_users.get(fact.copy_named) else None)

    def _unstored(self, kind: Kind, **fields: Any) -> PurgeRecord:
        user = self._user and keys.user_digest(self._account, self._user)
        return unstored(Subject(account=self._account, kind=kind, id="-", user=user), **fields)

    def _not_searched(self) -> Iterator[Place]:
        """What no search finds: the facts of a request that has no members, and the sources that are gone."""
        # A chat's own dates say whether a former table has it. This tally stops the request from listing one.
        request = self._unstored("request", progress=Progress(tally=Tally()) if self._chat_id else None)
        yield from self._places(Scope("forecast", request, []))
        if self._lists_own_data:
            # This is listed after a purge of the user too, since the user's id stays usable.
            user = self._unstored("user")
            places = self._places(Scope("forecast", user, [user]), ("user", None))
            yield from (one for one in places if one.kept_by in ("user", "store"))
        for name, terms in self._pipeline.terms.removed(self._account).items():
            what = Say.removed_chats(store=store_named(terms.store))
            yield _place(Say.source(name=name), what, self._stores.config.region, ("app", None))

    def _stored(self, targets: Sequence[Target]) -> Iterator[Place]:
        stores, subjects = self._stores, [one.subject for one in targets]
        dates = {one.subject.key: one.dates for one in targets}
        purges = records.read_many(stores, (one.key for one in subjects))
        markers = {one.key: keys.tracked_marker(one.account, one.kind, one.id) for one in subjects}
        marked = stores.ledger.get_many(markers.values())

        def has_copies(subject: Subject) -> bool:
            record = purges.get(subject.key)
            return markers[subject.key] in marked or subject.kind == "copy" or bool(record and record.tracked)

        prefixes = {one.key: keys.own_copies(one.path) for one in subjects if has_copies(one)}
        found, reads = tracked_copies.rows_under(stores, self._account, prefixes.values()), SharedReads()
        # Subjects that are kept for the same reason share one forecast, which ends with the last of them.
        alike: dict[tuple[str, Kind, Keeper], list[tuple[PurgeRecord, list[Copy]]]] = defaultdict(list)
        for subject in subjects:
            record, prefix = purges.get(subject.key), prefixes.get(subject.key)
            own = [] if prefix is None else [*found.pending[prefix], *found.outcomes[prefix]]
            fate = self._fate(subject, record, dates[subject.key])
            if subject.kind != "copy":
                yield self._in_source(subject, fate)
            yield from (
                self._at_provider(one, fate) for one in own if one.outcome == "pending" and one.remote_id
            )
            begun = record.model_dump(include={"hidden_at", "redated"}) if record else {}
            forecast = unstored(subject, erased_at=fate[1], **begun)
            alike[subject.source, subject.kind, fate[0]].append(
                (forecast, [self._once_erased(one, fate) for one in tracked_copies.of_owner(forecast, own)])
            )
        for (_, _, keeper), group in alike.items():
            forecasts, end = [one for one, _ in group], max(one.erased_at or 0 for one, _ in group) or None
            left = TrackedCopies(latest=[copy for _, own in group for copy in own])
            scope = Scope("forecast", forecasts[0], forecasts, end, left, reads=reads)
            yield from self._places(scope, (keeper, end))

    def _fate(self, subject: Subject, record: PurgeRecord | None, dates: rules.Dates | None) -> Fate:
        config = self._stores.config
        if rules.is_held(subject, self._holds):
            return "hold", None
        if self._paused:
            return "pause", None
        if record is not None:
            # Under a finished purge, only a restore or a late write can have put it there.
            if record.waiting_on in ("error", "provider") or record.state == "confirmed":
                return "error", None
            return "cooldown", max(self._now, record.due_at or 0, record.erase_after)
        cooldown = config.cooldown_seconds * clock.SECOND
        if self._policy.closed_at is not None:
            return "cooldown", self._now + cooldown
        if subject.kind in ("file", "folder"):
            return "folder" if subject.kind == "file" else "account", None
        # The id of a copy that only the account owns starts with the time of tracking.
        created_at = int(subject.id[:13]) if subject.kind == "copy" else subject.created_at
        if created_at is None:
            return "app", None
        dates = dates or rules.Dates(created_at, created_at)
        if dates.active_at is None and self._policy.counted_from == "last_activity":
            return "app", None
        expiry = rules.end(self._policy, dates)
        is_plain = expiry.by == "creation" or subject.kind == "copy"
        keeper: Keeper = "period" if is_plain else "own_end" if expiry.by == "own_end" else "last_activity"
        sweep_seconds = self._pipeline.sources[subject.source].sweep_seconds
        until_swept = (sweep_seconds + self._pipeline.settings.sweep_minutes * 60) * clock.SECOND
        return keeper, max(self._now, expiry.at) + until_swept + cooldown

    def _in_source(self, subject: Subject, fate: Fate) -> Place:
        config = self._stores.config
        holder = (
            Say.deployment(name=config.name) if subject.source == BUILTIN else Say.source(name=subject.source)
        )
        return _place(holder, _STORED[subject.kind](), config.region, fate, subject.id)

    def _at_provider(self, copy: Copy, fate: Fate) -> Place:
        what = Say.stored_copy(kind=text(copy.kind.replace("_", " ")))
        fate = ("error", None) if copy.error and fate[0] != "hold" else fate
        return _place(Say.connection(name=copy.connection), what, copy.provider, fate, copy.remote_id)

    def _once_erased(self, copy: Copy, fate: Fate) -> Copy:
        """The outcome that a pointer will get."""
        if copy.outcome != "pending":
            return copy
        region = kept_by_providers.region_of(self._pipeline, copy)
        return copy.but(outcome="deleted" if copy.remote_id else "seen", settled_at=fate[1], region=region)

    def _left_by_purges(self, cursor: str | None) -> Page[Place]:
        stores, account = self._stores, self._account
        summary: list[Place] = []
        if self._chat_id is not None:
            purges: Sequence[PurgeRecord] = records.of_subject(stores, account, "chat", self._chat_id)
        elif self._user is not None:
            index = keys.PURGES_BY_USER
            own = in_index(index, keys.user_digest(account, self._user))
            page = stores.ledger.page(own, index=index, limit=_RECORDS_A_PAGE, cursor=cursor)
            purges, cursor = list(records.read_many(stores, map(key_of, page.rows)).values()), page.cursor
        else:
            summary = list(self._left_in_account()) if cursor is None else []
            purges, cursor = self._with_pending_copies(cursor)
        erased = [one for one in purges if one.kind != "request" and one.state in ("erased", "confirmed")]
        erased += self._erased_but_not_recorded(purges)
        done = {one.key for one in erased}
        rowless = self._without_a_row([one for one in purges if one.key not in done])
        return Page(merged(chain(summary, self._left_by(erased), rowless)), cursor)

    def _without_a_row(self, purges: Sequence[PurgeRecord]) -> Iterator[Place]:
        """A late upload opens a purge again. No search finds its chat or file, because the row is gone."""
        own = [one for one in purges if one.source == BUILTIN and one.kind in _STORED]
        wanted = {row: one for one in own if (row := footprint(self._stores, one).own_row)}
        present = self._stores.chats.get_many(wanted, (keys.PARTITION, keys.SORT))
        if targets := [Target(one) for row, one in wanted.items() if row not in present]:
            yield from self._stored(targets)

    def _erased_but_not_recorded(self, purges: Sequence[PurgeRecord]) -> Iterator[PurgeRecord]:
        """A pass can fail after its last delete. The chat is then in no source, and its copies remain."""
        begun = [
            one
            for one in purges
            if (one.kind, one.state) == ("chat", "hidden") and one.erase_after <= self._now
        ]
        for name, source in self._pipeline.sources.items():
            if own := [one for one in begun if one.source == name]:
                stored = {one.key for one in source.still_stored(own)}
                yield from (one for one in own if one.key not in stored)

    def _with_pending_copies(self, cursor: str | None) -> Page[PurgeRecord]:
        """The purge records of the owners on one page of the account's pending copies.

        They are read because the account's summary includes a copy only once it has an outcome.
        """
        pointers = in_partition(keys.pointers_partition(self._account))
        page = self._stores.ledger.page(pointers, attributes=("path",), limit=_RECORDS_A_PAGE, cursor=cursor)
        owners = {one for row in page.rows for one in list(keys.path_ids(row["path"]).items())[-1:]}
        found = members.records_of(self._stores, self._account, sorted(owners)) if owners else []
        return Page(sorted(found, key=lambda one: (one.kind, one.id)), page.cursor)

    def _left_by(self, purges: Sequence[PurgeRecord]) -> Iterator[Place]:
        for scope in Scope.of_each(self._stores, self._account, purges):
            yield from self._places(scope)

    def _left_in_account(self) -> Iterable[Place]:
        """An account can have millions of receipts. So this reads its summary, and dates it from now."""
        stores, account = self._stores, self._account
        any_purge = in_partition(keys.record(account, "", "").pk)
        if not stores.ledger.first_page(any_purge, attributes=(keys.SORT,), limit=1).rows:
            return []
        closing = offboarding.current(stores, self._policy)
        if closing is not None and closing.state in ("erased", "confirmed"):
            return self._left_by([closing])
        whole, summary = self._unstored("account", progress=Progress()), copies.usage(stores, account)
        return self._places(Scope("purge", whole, [whole], self._now, TrackedCopies(summary=summary)))
