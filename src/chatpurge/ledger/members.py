"""The members of a folder, an account or a request: links from the parent's record to theirs."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Literal

from chatpurge.aws.dynamo import Row
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import cursor_at, in_partition, key_of
from chatpurge.core import clock, keys, rules
from chatpurge.core.keys import Key
from chatpurge.core.model import VERSION, Hold, Kind, PurgeRecord, State, Stored, Subject, Tally, WaitingOn
from chatpurge.core.paging import Page
from chatpurge.core.receipt import MemberOutcome
from chatpurge.ledger import accounts, coverage, prefix_reads, records

PAGE = 1000
# Rows that a receipt needs outlive it by this much, so that they seldom have to be written again.
SPARE = 30 * clock.DAY

_NAMING = {"kind", "id", "variant", "source", "locator"}

LinkedAs = Literal["taken", "already_gone", "not_found", "not_understood"]


class Link(Stored):
    version: int = VERSION
    kind: Kind
    id: str
    variant: str = ""
    found: LinkedAs
    expires_at: int
    # These three are set only for a member that the mapping cannot read, because it has no purge record.
    source: str | None = None
    locator: str | None = None
    search: int | None = None
    # For an attached chat: its purge record has been seen. A link alone does not prove that there is one,
    # because the link is written before the member is hidden.
    was_hidden: bool | None = None

    @property
    def is_attached_chat(self) -> bool:
        """An id that was named and never found has no variant, and nor has a chat of the built-in store."""
        return self.kind == "chat" and bool(self.variant)

    def subject(self, parent: Subject) -> Subject:
        known = self.model_dump(include=_NAMING, exclude_none=True)
        return Subject(account=parent.account, **known)


@dataclass(frozen=True)
class Member:
    link: Link
    # None if it was not found or not understood, or if its record was confirmed and has lapsed since.
    record: PurgeRecord | None
    waiting_on: WaitingOn | None
    # The member is not hidden yet, because the listing that linked it is still running or the mapping cannot
    # read it.
    awaited: bool = False
    # `link` was corrected after reading the member's record, so it differs from the stored link.
    is_corrected: bool = False

    @property
    def state(self) -> State:
        if self.record is None:
            return "hidden" if self.awaited else "confirmed"
        return self.record.state

    @property
    def outcome(self) -> MemberOutcome:
        if self.state == "hidden" and self.link.found != "not_understood":
            return "held" if self.waiting_on == "hold" else "pending"
        return "purged" if self.link.found == "taken" else self.link.found


def _partition(parent: Subject) -> str:
    return keys.members_partition(parent.account, parent.kind, parent.id)


def _parent_key(partition: str) -> Key:
    _, account, kind, parent_id = partition.split("#")
    return keys.record(keys.decode(account), kind, keys.decode(parent_id))


def is_link(row: Row) -> bool:
    return str(row[keys.PARTITION]).startswith("MEMBERS#")


def _expiry(keep_until: int) -> int:
    return (keep_until + SPARE) // clock.SECOND


def _own(parent: PurgeRecord, links: Iterable[Row]) -> list[Row]:
    """Leave out the links of an earlier folder or request that had the same id and whose record has expired.

    The TTL tells them apart. Old links outlive their record by at most a day plus `SPARE`, and this parent's
    own links expire at least a day later than that.
    """
    earliest = _expiry((parent.hidden_at or 0) + 3 * clock.DAY // 2)
    return [row for row in links if row[keys.TTL] >= earliest]


def parents_of(stores: Stores, links: Sequence[Row]) -> dict[Key, PurgeRecord]:
    """Each stored link's parent, by the link's key. A link that has outlived its parent is left out."""
    wanted = {key_of(row): _parent_key(row[keys.PARTITION]) for row in links}
    stored = records.read_many(stores, wanted.values())
    pairs = ((row, stored.get(wanted[key_of(row)])) for row in links)
    return {key_of(row): parent for row, parent in pairs if parent is not None and _own(parent, [row])}


def link(stores: Stores, parent: Subject, found: Iterable[tuple[Subject, LinkedAs]], keep_until: int) -> None:
    expires_at = _expiry(keep_until)
    links = [
        Link(kind=s.kind, id=s.id, variant=s.variant, found=how, expires_at=expires_at) for s, how in found
    ]
    _store(stores, parent, links)


def link_not_understood(
    stores: Stores, parent: Subject, subjects: Iterable[Subject], search: int | None, keep_until: int
) -> None:
    common = {"found": "not_understood", "search": search, "expires_at": _expiry(keep_until)}
    _store(
        stores, parent, [Link.model_validate(one.model_dump(include=_NAMING) | common) for one in subjects]
    )


def not_understood(stores: Stores, parent: PurgeRecord, search: int | None) -> Iterator[Subject]:
    rows = stores.ledger.rows(in_partition(_partition(parent), keys.not_understood_members(search or 0)))
    return (Link.model_validate(row).subject(parent) for row in _own(parent, rows))


def unlink(stores: Stores, parent: Subject, links: Iterable[Link]) -> None:
    deletes = [[stores.ledger.delete(_key(parent, one))] for one in links]
    for failure in filter(None, stores.db.commit_each(deletes)):
        raise failure


def keep(stores: Stores, parent: Subject, members: Sequence[Member], keep_until: int) -> None:
    """Store again the links of chats that were never hidden, and those that would lapse before the parent."""
    stale = [
        one
        for one in members
        if (one.is_corrected and one.link.found == "not_found")
        or one.link.expires_at * clock.SECOND < keep_until
    ]
    store_again(stores, parent, stale, _expiry(keep_until))


def store_again(stores: Stores, parent: Subject, members: Sequence[Member], expires_at: int) -> None:
    _store(stores, parent, [one.link.but(expires_at=expires_at) for one in members])


def _record_key(parent: Subject, member: Link) -> Key:
    return keys.record(parent.account, member.kind, member.id, member.variant)


def _key(parent: Subject, member: Link) -> Key:
    apart = keys.not_understood_members(member.search or 0) if member.found == "not_understood" else ""
    return Key(_partition(parent), apart + _record_key(parent, member).sk)


def _store(stores: Stores, parent: Subject, links: Sequence[Link]) -> None:
    stores.ledger.put_many({_key(parent, one): one.row() for one in links})


def linked_ids(stores: Stores, parent: PurgeRecord) -> set[tuple[str, str]]:
    """The kind and id of each linked member, except those that the mapping cannot read."""
    rows = stores.ledger.rows(in_partition(_partition(parent)), attributes=("kind", "id", "found", keys.TTL))
    return {(row["kind"], row["id"]) for row in _own(parent, rows) if row["found"] != "not_understood"}


def linked_among(stores: Stores, parent: PurgeRecord, subjects: Iterable[Subject]) -> set[Key]:
    """The record keys of those subjects that are members of the parent."""
    wanted = {Key(_partition(parent), one.key.sk): one.key for one in subjects}
    return {wanted[key_of(row)] for row in _own(parent, stores.ledger.get_many(wanted).values())}


def records_of(stores: Stores, account: str, named: Sequence[tuple[str, str]]) -> list[PurgeRecord]:
    """Every record of the subjects with these kinds and ids, in any source."""
    if not accounts.read(stores, account).attached:
        # No record has a variant, so their keys are known and one call reads a hundred.
        return list(records.read_many(stores, (keys.record(account, *name) for name in named)).values())
    prefixes = [keys.record(account, *name).sk for name in named]
    found = prefix_reads.read(stores, keys.record(account, "", "").pk, prefixes)
    return [records.parse(row) for prefix in prefixes for row in found[prefix]]


def page(stores: Stores, parent: PurgeRecord, after: str | None, holds: Sequence[Hold] = ()) -> Page[Member]:
    """A page of members in their current state. Its cursor is the `after` of the next page.

    If `holds` is given, a member that they cover counts as held even before the eraser has reached it.
    """
    cursor = None if after is None else cursor_at(Key(_partition(parent), after)._asdict())
    found = stores.ledger.page(in_partition(_partition(parent)), limit=PAGE, cursor=cursor)
    links = [Link.model_validate(row) for row in _own(parent, found.rows)]
    stored = records.read_many(stores, (_record_key(parent, one) for one in links))
    is_recent = cache(partial(none_has_lapsed, stores, parent))
    members = [_member(parent, one, stored.get(_record_key(parent, one)), holds, is_recent) for one in links]
    return Page(members, found.rows[-1][keys.SORT] if found.cursor and found.rows else None)


def _member(
    parent: PurgeRecord,
    link: Link,
    record: PurgeRecord | None,
    holds: Sequence[Hold],
    is_recent: Callable[[], bool],
) -> Member:
    if link.found == "not_understood":
        return Member(link, None, "error", awaited=True)
    if record is not None and link.found == "not_found":
        # A `not_found` link can be wrong. When two workers list one request, the one that found nothing may
        # write last. And an attached app may write a chat again after deleting it.
        is_ours = record.request_id == parent.id or link.is_attached_chat
        link, record = (link.but(found="taken"), record) if is_ours else (link, None)
    elif record is not None and parent.confirmed_at and (record.hidden_at or 0) > parent.confirmed_at:
        # The member's record has lapsed, and this one is of a new subject with the same id.
        return Member(link, None, None)
    is_unsure = link.is_attached_chat and link.found == "taken" and not link.was_hidden
    # A missing record proves that the chat was never hidden only if the record cannot have expired. That is
    # so for a recent parent, and for a pinned link, which would have `was_hidden` if there had been a record.
    was_never_hidden = is_unsure and record is None and (link.expires_at == keys.NO_LAPSE or is_recent())
    is_listing = parent.progress is not None and parent.progress.phase != "counting"
    if was_never_hidden and not is_listing:
        # The app deleted the chat before it could be hidden.
        return Member(link.but(found="not_found"), None, None, is_corrected=True)
    is_corrected = is_unsure and not was_never_hidden
    link = link.but(was_hidden=True) if is_corrected else link
    if record is None:
        is_awaited = is_listing and link.found == "taken"
        return Member(link, None, None, awaited=is_awaited, is_corrected=is_corrected)
    return Member(link, record, waiting_on(record, holds), is_corrected=is_corrected)


def none_has_lapsed(stores: Stores, parent: PurgeRecord) -> bool:
    """Whether the parent is too recent for a member's record to have expired by TTL."""
    return (parent.hidden_at or 0) > coverage.records_since(stores, clock.now())


def waiting_on(record: PurgeRecord, holds: Sequence[Hold]) -> WaitingOn | None:
    is_open = record.state in ("hidden", "erased")
    return "hold" if is_open and rules.is_held(record, holds) else record.waiting_on


def count(parent: Subject, members: Sequence[Member], so_far: Tally | None = None) -> Tally:
    tally = so_far or Tally()
    stored = [member.record for member in members if member.record is not None]
    # What an earlier purge erased does not count towards this parent's totals.
    purged = [m.record for m in members if m.record is not None and m.link.found == "taken"]
    busy_until = dict(tally.busy_until)
    retries = [tally.next_retry_at]
    for member in members:
        if member.record is None or member.record.due_at is None:
            continue
        if member.waiting_on is None:
            busy_until[member.state] = max(busy_until.get(member.state, 0), member.record.due_at)
        else:
            retries.append(member.record.due_at)
    inner = [record.progress.tally for record in purged if record.progress and record.progress.tally]
    # A folder's chats are also direct members of an account, but not of a request.
    counted: list[PurgeRecord | Tally] = [*purged, *(inner if parent.kind == "request" else ())]
    return Tally(
        total=tally.total + len(members),
        kinds=_add(tally.kinds, (m.link.kind for m in members if m.link.found != "not_found")),
        outcomes=_add(tally.outcomes, (member.outcome for member in members)),
        states=_add(tally.states, (member.state for member in members)),
        waiting=dict(Counter(tally.waiting) + Counter(m.waiting_on for m in members if m.waiting_on)),
        rows=tally.rows + sum(part.rows for part in counted),
        objects=tally.objects + sum(part.objects for part in counted),
        uploads=tally.uploads + sum(part.uploads for part in counted),
        left_to_others=tally.left_to_others + sum(part.left_to_others or 0 for part in counted),
        last_erased_at=max(
            filter(None, [tally.last_erased_at, *(r.erased_at for r in stored)]), default=None
        ),
        last_confirmed_at=max(
            filter(None, [tally.last_confirmed_at, *(r.confirmed_at for r in stored)]), default=None
        ),
        busy_until=busy_until,
        next_retry_at=min(filter(None, retries), default=None),
    )


def _add(counts: Mapping[str, int], more: Iterable[str]) -> dict[str, int]:
    return dict(Counter(counts) + Counter(more))
