"""Destroying everything under a set of keys in the built-in store.

A `Footprint` is the set of keys of one subject. This module deletes all of them, so the caller must check
cooldowns and holds. The danger here is a crash that leaves data to which nothing points. So deleting goes in
stages: uploads, objects, rows, the subject's own row, and its folder's row for it. A stage starts only once
a read has shown that the stage before is empty. Only reading goes ahead: the rows are listed while the
objects are being erased.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import NamedTuple

from chatpurge.aws.bucket import Upload, Version, parent_of
from chatpurge.aws.dynamo import MAX_BATCH_WRITE, Row
from chatpurge.aws.parallel import together, try_each
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition, key_of, marshal_key
from chatpurge.core import keys
from chatpurge.core.clock import Deadline
from chatpurge.core.config import FORMAT_VERSION
from chatpurge.core.keys import Key
from chatpurge.core.model import PassResult, Subject
from chatpurge.ledger import object_notes
from chatpurge.ledger.records import UnknownVersion
from chatpurge.sources import erase_loop
from chatpurge.sources.builtin import by_user, old_content
from chatpurge.sources.erase_loop import Deleter

# The most pages that one pass deletes in each stage. The rest of a huge chat waits behind other due work.
TURNS = 4
ROWS_PER_PAGE = 1000
# A low write cap can make even one page slow. After this time, the remaining rows wait for the next pass.
_DELETING_SECONDS = 120
# The fewest chats that share one S3 listing. That listing is wasted if living chats fill its page.
_WORTH_SHARING = 4
# Parsing the answer is most of what a query costs the processor, so a query leaves out the partition key.
_IN_PARTITION = (keys.SORT, "units", "version")
_ROW_FIELDS = (keys.PARTITION, *_IN_PARTITION, "notes_objects")


@dataclass(frozen=True)
class Footprint:
    prefix: str | None = None
    # Single objects, as key and version id. With an id, only older versions go. Without one, all versions go.
    objects: tuple[tuple[str, str | None], ...] = ()
    # Rows that mark where something was deleted, each with the nonce of the message that was there.
    placeholders: tuple[tuple[Key, str | None], ...] = ()
    # Finds what is to be erased at keys that the app may write to at any moment: see `old_content.py`.
    in_use: Callable[[], Sequence[old_content.OldContent]] | None = None
    partition: str | None = None
    sort_prefix: str = ""
    # The partition is a folder's, whose files have user entries.
    has_files: bool = False
    own_row: Key | None = None
    # The row by which its folder lists it.
    member_row: Key | None = None
    # Raises if what was just listed may no longer be erased.
    recheck: Callable[[], None] | None = None


class _DoomedRow(NamedTuple):
    key: Key
    units: int
    # On a chat's row: every writer of this chat leaves a note before an object.
    notes_objects: bool = False


# A page of one footprint's entries, or why they could not be read.
_Listing = Sequence[Hashable] | Exception
_Listings = Sequence[_Listing]
_Lister = Callable[[Stores, Sequence[Footprint]], _Listings]


@dataclass(eq=False)
class _Job(erase_loop.Job):
    footprint: Footprint
    # What was read for stages that have not begun.
    ahead: dict[_Lister, _Listing] = field(default_factory=dict)
    notes_objects: bool = False


def erase(
    stores: Stores,
    footprints: Mapping[Key, Footprint],
    deadline: Deadline,
    look_only: Container[Key] = (),
    no_objects: Sequence[Subject] = (),
) -> dict[Key, PassResult]:
    """`no_objects` are the chats for which the pass before this one set `PassResult.no_objects`."""
    jobs = {key: _Job(footprint, look_only=key in look_only) for key, footprint in footprints.items()}

    def of_rows(stop: Deadline | None) -> Deleter:
        return Deleter("dynamodb", "rows", MAX_BATCH_WRITE, partial(_delete_rows, stores, stop))

    def in_turn(empty: list[_Job], *stages: tuple[_Lister, Deleter]) -> list[_Job]:
        for lister, deleter in stages:
            read = partial(_read, stores, lister, deleter)
            empty = erase_loop.drain(empty, read, turns=TURNS, deadline=deadline, threads=stores.threads)
        return empty

    def erase_objects() -> list[_Job]:
        _leave_out_prefixes(stores, jobs, no_objects)
        return in_turn(
            list(jobs.values()),
            # Uploads before objects: one that completes in between is then listed as an object.
            (_list_uploads, erase_loop.of_uploads(stores.bucket)),
            (_list_versions, erase_loop.of_versions(stores.bucket)),
            (_list_objects, erase_loop.of_versions(stores.bucket)),
        )

    early = (_list_partitions, _list_own_rows, _list_member_rows)
    # A folder's partition is not read ahead, because the stage of its files deletes from it first.
    ahead = [job for job in jobs.values() if not job.footprint.has_files]
    reads = (partial(_read_ahead, stores, lister, ahead) for lister in early)
    rows_deadline = Deadline(_DELETING_SECONDS)
    empty = in_turn(
        together(erase_objects, *reads, threads=stores.threads)[0],
        (_list_in_use, Deleter("dynamodb", "rows", 1, partial(old_content.erase, stores))),
        (_list_placeholders, of_rows(None)),
        (_list_files, Deleter("dynamodb", "rows", MAX_BATCH_WRITE, partial(by_user.erase_files, stores))),
        (_list_partitions, of_rows(rows_deadline)),
        (_list_own_rows, of_rows(None)),
        (_list_member_rows, of_rows(None)),
    )
    for job in empty:
        job.result.empty = True
        job.result.no_objects = job.notes_objects and not (job.result.objects or job.result.uploads)
    return {key: job.result for key, job in jobs.items()}


def anything_in(stores: Stores, footprints: Sequence[Footprint]) -> list[bool]:
    """For each footprint, whether any upload, object or row is left in it. Nothing is deleted."""
    listers = (_list_uploads, _list_versions, _list_partitions, _list_own_rows)
    listings = [lister(stores, footprints) for lister in listers]
    for listing in chain(*listings):
        if isinstance(listing, Exception):
            raise listing
    return [any(own) for own in zip(*listings, strict=True)]


def _leave_out_prefixes(stores: Stores, jobs: Mapping[Key, _Job], no_objects: Sequence[Subject]) -> None:
    """A prefix that an earlier pass listed as empty is still empty if the chat has no note."""
    # If the notes cannot be read, the prefixes are listed.
    with suppress(Exception):
        for key in object_notes.without_note(stores, no_objects) & jobs.keys():
            jobs[key].footprint = replace(jobs[key].footprint, prefix=None)
            jobs[key].notes_objects = True


def _read_ahead(stores: Stores, lister: _Lister, jobs: Sequence[_Job]) -> None:
    for job, listing in zip(jobs, lister(stores, [job.footprint for job in jobs]), strict=True):
        job.ahead[lister] = listing


def _read(stores: Stores, lister: _Lister, deleter: Deleter, jobs: Sequence[_Job]) -> None:
    ahead = {job: job.ahead.pop(lister) for job in jobs if lister in job.ahead}
    # An empty answer proves nothing if it came before one of this pass's deletes.
    listings = {job: listing for job, listing in ahead.items() if listing or not job.deleted}
    unread = [job for job in jobs if job not in listings]
    listings |= zip(unread, lister(stores, [job.footprint for job in unread]), strict=True)
    for job, listing in listings.items():
        if job.footprint.recheck is not None and listing:
            listing = try_each(lambda check: check(), [job.footprint.recheck], 1)[0] or listing
        if isinstance(listing, Exception):
            job.fail(deleter.store, listing)
        else:
            job.note_left({deleter: listing})
            job.notes_objects |= any(isinstance(row, _DoomedRow) and row.notes_objects for row in listing)


def _list_uploads(stores: Stores, footprints: Sequence[Footprint]) -> _Listings:
    prefixes = [one.prefix for one in footprints]
    named = [prefix for prefix in prefixes if prefix]
    if len(named) > 1:
        # Unfinished uploads are rare, so one listing nearly always serves the whole batch.
        common = os.path.commonprefix(named)  # noqa: RUF071
        [shared] = try_each(lambda prefix: stores.bucket.entries(Upload, prefix), [common], 1)
        if not isinstance(shared, Exception) and not shared[1]:
            return [[u for u in shared[0] if prefix and u.key.startswith(prefix)] for prefix in prefixes]
    return _list_prefixes(Upload, stores, prefixes)


def _list_versions(stores: Stores, footprints: Sequence[Footprint]) -> _Listings:
    """List each footprint's versions. Listings are dear and mostly empty, so chats first try to share one."""
    prefixes = [one.prefix for one in footprints]
    by_parent: dict[str, list[str]] = defaultdict(list)
    for prefix in filter(None, prefixes):
        by_parent[parent_of(prefix)].append(prefix)
    families = [siblings for siblings in by_parent.values() if len(siblings) >= _WORTH_SHARING]
    shared = try_each(stores.bucket.found_empty, families, stores.threads)
    empty = {prefix for found in shared if not isinstance(found, Exception) for prefix in found}
    return _list_prefixes(Version, stores, [None if prefix in empty else prefix for prefix in prefixes])


def _list_prefixes(kind: type[Upload | Version], stores: Stores, prefixes: Sequence[str | None]) -> _Listings:
    named = [prefix for prefix in prefixes if prefix]
    pages = try_each(lambda prefix: stores.bucket.entries(kind, prefix)[0], named, stores.threads)
    listed = dict(zip(named, pages, strict=True))
    return [listed[prefix] if prefix else [] for prefix in prefixes]


def _list_objects(stores: Stores, footprints: Sequence[Footprint]) -> _Listings:
    def versions(one: Footprint) -> list[Version]:
        return [version for named in one.objects for version in stores.bucket.versions_before(*named)]

    return try_each(versions, footprints, stores.threads if any(one.objects for one in footprints) else 1)


def _list_in_use(stores: Stores, footprints: Sequence[Footprint]) -> _Listings:
    threads = stores.threads if any(one.in_use for one in footprints) else 1
    return try_each(lambda one: one.in_use() if one.in_use else [], footprints, threads)


def _list_placeholders(stores: Stores, footprints: Sequence[Footprint]) -> _Listings:
    """List the placeholders that are still there. A living row that a restore put at such a key stays."""

    def present(one: Footprint) -> list[_DoomedRow]:
        nonces = dict(one.placeholders)
        rows = stores.chats.get_many(nonces, (*_ROW_FIELDS, "deleted", "hidden_at", "nonce"))
        return [
            _doomed(row)
            for key, row in rows.items()
            if "deleted" in row or "hidden_at" in row or ("nonce" in row and row["nonce"] == nonces[key])
        ]

    return try_each(present, footprints, stores.threads if any(one.placeholders for one in footprints) else 1)


def _list_files(stores: Stores, footprints: Sequence[Footprint]) -> _Listings:
    def files(one: Footprint) -> Sequence[Hashable]:
        return by_user.files_in(stores, one.partition) if one.has_files and one.partition else []

    return try_each(files, footprints, stores.threads if any(one.has_files for one in footprints) else 1)


def _list_partitions(stores: Stores, footprints: Sequence[Footprint]) -> _Listings:
    def first_page(one: Footprint) -> list[_DoomedRow]:
        if one.partition is None:
            return []
        page = stores.chats.first_page(
            in_partition(one.partition, one.sort_prefix), attributes=_IN_PARTITION, limit=ROWS_PER_PAGE
        )
        return [_doomed(row | {keys.PARTITION: one.partition}) for row in page.rows]

    return try_each(first_page, footprints, stores.threads)


def _list_own_rows(stores: Stores, footprints: Sequence[Footprint]) -> _Listings:
    return _list_rows(stores, [one.own_row for one in footprints])


def _list_member_rows(stores: Stores, footprints: Sequence[Footprint]) -> _Listings:
    return _list_rows(stores, [one.member_row for one in footprints])


def _list_rows(stores: Stores, wanted: Sequence[Key | None]) -> _Listings:
    try:
        rows = stores.chats.get_many(filter(None, wanted), _ROW_FIELDS)
    except Exception as error:
        return [error] if len(wanted) == 1 else [_list_rows(stores, [key])[0] for key in wanted]
    return try_each(lambda key: [_doomed(rows[key])] if key in rows else [], wanted, 1)


def _doomed(row: Row) -> _DoomedRow:
    # A later format may point at things that this release would leave behind.
    if row.get("version", FORMAT_VERSION) not in (1, FORMAT_VERSION):
        raise UnknownVersion(f"a row is in a later format version than {FORMAT_VERSION}")
    return _DoomedRow(key_of(row), int(row.get("units", 1)), "notes_objects" in row)


def _delete_rows(stores: Stores, stop: Deadline | None, rows: Sequence[_DoomedRow]) -> dict[_DoomedRow, str]:
    if stop is not None and stop.passed:
        return dict.fromkeys(rows, erase_loop.LATER)
    stored_keys = {row: marshal_key(row.key) for row in rows}
    return stores.db.delete_batch(stores.chats.name, stored_keys, sum(row.units for row in rows))
