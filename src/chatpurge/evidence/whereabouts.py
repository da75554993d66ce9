"""Where every copy of a chat, a user's chats or an account is now, what keeps it, and when it goes.

The danger is claiming too much. So a date is the latest that the rules allow, and whatever waits for a
person, such as a hold or a failing purge, has none. Only ids and counts are read.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain
from typing import Literal

from pydantic import BaseModel, Field

from chatpurge.aws.parallel import each
from chatpurge.aws.table import in_index, in_partition, key_of
from chatpurge.connectors.observed import Observed
from chatpurge.core import clock, keys, rules
from chatpurge.core.clock import Deadline
from chatpurge.core.copies import OUR_BACKUPS, OUR_SERVICES, OUR_STORE, Bound, RemainingCopy
from chatpurge.core.errors import Conflict
from chatpurge.core.model import BUILTIN, Copy, PurgeRecord, Selection, Subject
from chatpurge.deployment import assumed_copies
from chatpurge.deployment.context import Pipeline
from chatpurge.deployment.terms import Span
from chatpurge.ledger import accounts, copies, holds, records
from chatpurge.purge.triggers import offboarding
from chatpurge.retention import former_tables, found_copies, kept_by_stores, remaining_copies, store_answers
from chatpurge.retention.found_copies import Life, Lives

Keeper = Literal[
    "period",
    "cooldown",
    "hold",
    "pause",
    "error",
    "folder",
    "account",
    "user",
    "app",
    "backup",
    "provider",
    "store",
]
# What keeps a thing, and the instant by which it is erased if that is known.
Fate = tuple[Keeper, int | None]

IDS_SHOWN = 10
_RECORDS_A_PAGE = 200
_WHAT = {"chat": "Chats, with their messages and own files", "file": "Files", "folder": "Work folders"}
_MAY_HOLD = {
    "chat": "Anything that this store has of the chats",
    "file": "Anything that this store has of the files",
    "folder": "Anything that this store has of the work folders",
    "user": "Anything that this store has of the user alone",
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
        pipeline.terms.refresh()
        self._found = pipeline.findings.refresh()
        self._now = clock.now()
        self._policy = accounts.read(self._stores, account)
        self._holds = holds.in_force(self._stores, account)
        self._paused = holds.is_paused(self._stores)

    def page(self, at: Position, deadline: Deadline) -> tuple[list[Place], Position | None]:
        places = list(self._not_searched()) if at == Position() else []
        cursor = at.cursor
        if not at.erased:
            selection = Selection(
                chat_ids=None if self._chat_id is None else (self._chat_id,),
                user=self._user,
                everything=self._chat_id is None and self._user is None,
                with_files=True,
            )
            for found in self._pipeline.search(self._account, selection, cursor):
                if found.errors:
                    raise Conflict("a source could not be searched; try again")
                unreadable = (self._in_source(one, ("app", None)) for one in found.not_understood)
                places = merged([*places, *self._stored([t.subject for t in found.targets]), *unreadable])
                if (cursor := found.cursor) is not None and deadline.passed:
                    return places, Position(cursor=cursor)
        while True:
            left, cursor = self._left_by_purges(cursor)
            places = merged([*places, *left])
            if cursor is None or deadline.passed:
                return places, None if cursor is None else Position(erased=True, cursor=cursor)

    def _not_searched(self) -> Iterator[Place]:
        for terms in self._pipeline.terms.present.sources.values():
            if not terms.enforced and terms.if_observed and terms.account in (None, self._account):
                yield from self._remaining([terms.if_observed], "app")
            if self._user is not None and terms.if_by_user and terms.account in (None, self._account):
                yield from self._remaining([terms.if_by_user], "app")
        if self._user is not None and self._policy.closed_at is None:
            # Also after a purge of the user, whose id stays usable.
            yield from self._in_told_stores("user", ("user", None))
        for name, terms in self._pipeline.terms.removed(self._account).items():
            yield Place(
                holder=f"Source {name}",
                what=f"Any chats of {terms.store}, hidden ones too: a removed source is not searched",
                location=self._stores.config.region,
                kept_by="app",
                bound="until_deleted",
            )

    def _stored(self, subjects: Sequence[Subject]) -> Iterator[Place]:
        stores = self._stores
        purges = records.read_many(stores, (one.key for one in subjects))
        markers = stores.ledger.get_many(
            keys.tracked_marker(one.account, one.kind, one.id) for one in subjects
        )

        fates = {one.key: self._fate(one, purges.get(one.key)) for one in subjects}
        lives = {one.key: self._life(one, purges.get(one.key), fates[one.key]) for one in subjects}

        def of(subject: Subject) -> list[Place]:
            record, fate = purges.get(subject.key), fates[subject.key]
            places = []
            if subject.kind != "copy":
                places.append(self._in_source(subject, fate))
                terms = self._pipeline.sources[subject.source].terms
                places += self._remaining(terms.remaining(fate[1]), "backup")
                places += self._in_told_stores(subject.kind, fate)
                places += self._assumed(subject, fate[1])
            marker = keys.tracked_marker(subject.account, subject.kind, subject.id)
            if marker in markers or subject.kind == "copy" or (record is not None and record.tracked):
                places += self._at_providers(subject, fate, lives[subject.key])
            return places

        for places in each(of, subjects, stores.threads):
            yield from places
        yield from self._made_by_aws(
            found_copies.in_sources(self._pipeline, ((one, lives[one.key]) for one in subjects))
        )
        yield from self._in_former_tables(subjects)

    def _in_former_tables(self, subjects: Sequence[Subject]) -> Iterator[Place]:
        tables = former_tables.of_stored(former_tables.known(self._pipeline), subjects)
        return self._remaining(former_tables.lines(tables, self._stores.config.region), "backup")

    def _life(self, subject: Subject, record: PurgeRecord | None, fate: Fate) -> Life:
        life = Life(subject.created_at or 0, 0, self._now, False)
        if record is not None:
            life = found_copies.life_of(record, None)
        return life._replace(end=fate[1] or math.inf)

    def _made_by_aws(self, lives: Lives) -> Iterator[Place]:
        found = found_copies.of(self._found, lives)
        return self._remaining((one for one in found.lines if one not in found.deleted), "backup")

    def _fate(self, subject: Subject, record: PurgeRecord | None) -> Fate:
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
        sweep_seconds = self._pipeline.sources[subject.source].sweep_seconds
        until_swept = (sweep_seconds + self._pipeline.settings.sweep_minutes * 60) * clock.SECOND
        return "period", max(self._now, rules.expiry(self._policy, created_at)) + until_swept + cooldown

    def _in_source(self, subject: Subject, fate: Fate) -> Place:
        config = self._stores.config
        holder = f"Deployment {config.name}" if subject.source == BUILTIN else f"Source {subject.source}"
        return _counted(holder, _WHAT[subject.kind], config.region, subject.id, fate)

    def _in_told_stores(self, kind: str, fate: Fate) -> Iterator[Place]:
        """Nothing is tracked for these, and none is asked here, so each only may hold something."""
        for name, provider in self._pipeline.terms.present.told_of(kind, self._account).items():
            is_observed = isinstance(self._pipeline.connectors[name], Observed)
            end = None if is_observed else clock.optional_datetime(fate[1])
            yield Place(
                holder=f"Connection {name}",
                what=_MAY_HOLD[kind],
                location=provider,
                kept_by="store" if is_observed else fate[0],
                bound="until_deleted" if end is None else "up_to",
                goes_at=end,
            )
        yield from self._kept_by_stores(kind, fate[1])

    def _kept_by_stores(self, kind: str, erased_at: int | None) -> Iterator[Place]:
        for name, store in self._pipeline.terms.present.stores_of(self._account).items():
            lines = (
                kept_by_stores.line(name, one, erased_at)
                for one in kept_by_stores.keeps(store)
                if kind in one.after
            )
            yield from self._remaining(lines, "store")

    def _assumed(self, subject: Subject, erased_at: int | None) -> Iterator[Place]:
        assumed = assumed_copies.of(self._pipeline.terms, [subject], Span(self._now, None), erased_at)
        return self._remaining(assumed.copies, "provider")

    def _at_providers(self, subject: Subject, fate: Fate, life: Life) -> Iterator[Place]:
        own = keys.own_copies(subject.path)
        pending = list(copies.all_pending(self._stores, self._account, own))
        outcomes = copies.outcomes(self._stores, self._account, own)
        yield from self._logged_by_bedrock([*pending, *outcomes], life)
        for copy in pending:
            if copy.remote_id is not None:
                yield self._stored_at_provider(copy, fate)
            # What its deletion will leave.
            outcome = "seen" if copy.remote_id is None else "deleted"
            region = remaining_copies.region_of(self._pipeline, copy)
            yield from self._left_at_provider(copy.but(outcome=outcome, settled_at=fate[1], region=region))
        for copy in outcomes:
            yield from self._left_at_provider(copy)

    def _logged_by_bedrock(self, made: Iterable[Copy], life: Life) -> Iterator[Place]:
        regions = {
            remaining_copies.region_called(self._pipeline, one) for one in made if one.provider == "bedrock"
        }
        if regions:
            yield from self._made_by_aws(found_copies.at_bedrock((region, life) for region in regions))

    def _stored_at_provider(self, copy: Copy, fate: Fate) -> Place:
        what = f"Stored {copy.kind.replace('_', ' ')}"
        fate = ("error", None) if copy.error and fate[0] != "hold" else fate
        return _counted(f"Connection {copy.connection}", what, copy.provider, str(copy.remote_id), fate)

    def _left_at_provider(self, copy: Copy) -> Iterator[Place]:
        left = remaining_copies.at_provider(self._pipeline, self._pipeline.terms.present, copy)
        return self._remaining(left, "provider")

    def _left_by_purges(self, cursor: str | None) -> tuple[list[Place], str | None]:
        stores, account = self._stores, self._account
        summary: list[Place] = []
        if self._chat_id is not None:
            purges = records.of_subject(stores, account, "chat", self._chat_id)
        elif self._user is not None:
            index = keys.PURGES_BY_USER
            own = in_index(index, keys.user_digest(account, self._user))
            page = stores.ledger.page(own, index=index, limit=_RECORDS_A_PAGE, cursor=cursor)
            purges, cursor = list(records.read_many(stores, map(key_of, page.rows)).values()), page.cursor
        else:
            summary = list(self._left_in_account()) if cursor is None else []
            purges, cursor = self._with_pending_copies(cursor)
        erased = [one for one in purges if one.kind != "request" and one.state in ("erased", "confirmed")]
        return summary + list(chain(*each(self._left_by, erased, stores.threads))), cursor

    def _with_pending_copies(self, cursor: str | None) -> tuple[list[PurgeRecord], str | None]:
        """The account's summary knows of a copy only once it has an outcome."""
        pointers = in_partition(keys.pointers_partition(self._account))
        page = self._stores.ledger.page(pointers, attributes=("path",), limit=_RECORDS_A_PAGE, cursor=cursor)
        owners = {one for row in page.rows for one in list(keys.path_ids(row["path"]).items())[-1:]}
        found = each(
            lambda owner: records.of_subject(self._stores, self._account, *owner),
            sorted(owners),
            self._stores.threads,
        )
        return list(chain(*found)), page.cursor

    def _left_by(self, record: PurgeRecord) -> list[Place]:
        left = remaining_copies.gather(self._pipeline, record, [record], record.erased_at)
        terms = self._pipeline.sources.get(record.source)
        backups = {copy.holder for copy in (terms.terms.unreachable if terms else ())}
        backups |= {OUR_BACKUPS, OUR_SERVICES}
        answers = store_answers.of(
            self._pipeline, record, [record], left, is_done=record.state == "confirmed"
        )
        not_asked = [
            Place(
                holder=f"{one.kind.title()} {one.name}",
                what="Any data that it has: the purge did not ask it",
                location=one.provider or one.part or "Unknown",
                kept_by="store" if one.kind == "connection" else "app",
                bound="until_deleted",
            )
            for one in answers
            if one.why in ("removed", "added_later")
        ]
        return not_asked + [
            place
            for copy in left.remaining
            if copy not in left.deleted
            for place in self._remaining([copy], "backup" if copy.holder in backups else "provider")
        ]

    def _left_in_account(self) -> Iterator[Place]:
        """From summaries, which err on the late side: an account can have millions of receipts."""
        stores, account = self._stores, self._account
        any_purge = in_partition(keys.record(account, "", "").pk)
        if not stores.ledger.first_page(any_purge, attributes=(keys.SORT,), limit=1).rows:
            return
        closing = offboarding.current(stores, self._policy)
        if closing is not None and closing.state in ("erased", "confirmed"):
            yield from self._left_by(closing)
            return
        for terms in self._pipeline.terms.present.sources.values():
            if terms.enforced and terms.account in (None, account):
                yield from self._remaining(terms.remaining(self._now), "backup")
        yield from self._kept_by_stores("chat", self._now)
        usage, until_now = copies.usage(stores, account), Life(0, self._now, self._now, True)
        whole = Subject(account=account, kind="account", id="")
        yield from self._made_by_aws(found_copies.in_sources(self._pipeline, [(whole, until_now)]))
        yield from self._logged_by_bedrock(usage, until_now)
        yield from self._assumed(whole, self._now)
        yield from self._in_former_tables([whole])
        for copy in usage:
            yield from self._left_at_provider(copy)

    def _remaining(self, left: Iterable[RemainingCopy], kept_by: Keeper) -> Iterator[Place]:
        for copy in left:
            if copy.lapses_at is None or clock.to_instant(copy.lapses_at) > self._now:
                yield Place(
                    **copy.model_dump(include={"holder", "what", "bound", "note", "assumed"}),
                    location=copy.place,
                    kept_by="store" if copy.holder.startswith(OUR_STORE) else kept_by,
                    goes_at=copy.lapses_at,
                )


def _counted(holder: str, what: str, location: str, own_id: str, fate: Fate) -> Place:
    kept_by, end = fate[0], clock.optional_datetime(fate[1])
    return Place(
        holder=holder,
        what=what,
        location=location,
        kept_by=kept_by,
        count=1,
        ids=[own_id],
        bound="until_deleted" if end is None else "up_to",
        first_goes_at=end,
        goes_at=end,
    )
