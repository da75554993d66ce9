"""Finding data in the built-in store that has no living owner, or that is there despite its purge record.

The danger is that a repair erases living data. So it acts only on what was deleted or replaced before, and
only by opening that purge again: cooldown and holds apply as ever. Everything else is only reported.

A purge record is called a tombstone here.

The check also finds provider copies whose owner is gone, or cannot be found in any attached app.

This is the one job that reads the whole table and bucket. It runs after a restore, every `check_days`, and
when an operator asks.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Literal

from pydantic import BaseModel

from chatpurge.aws.bucket import Upload, Version
from chatpurge.aws.dynamo import Row, tries
from chatpurge.aws.parallel import each
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import key_of
from chatpurge.core import keys
from chatpurge.core.model import Cause, PurgeRecord, Subject
from chatpurge.core.paging import Page, StageCursor
from chatpurge.ledger import accounts, hiding, records, reopening, replacements
from chatpurge.ledger.hiding import Target
from chatpurge.purge.listing import ownerless_copies
from chatpurge.purge.repair import failed_writes, key_owners
from chatpurge.purge.repair.key_owners import Chain, KeyOwner
from chatpurge.purge.triggers import offboarding
from chatpurge.sources.builtin import by_user, old_content
from chatpurge.sources.builtin.rows import IDS_ONLY, ChatRow, FileRow, FolderRow, SubjectRow
from chatpurge.sources.mapped.attachment import Attachment

PAGE = 1000
_SCRATCH = re.compile(r"accounts/[^/]+/chats/[^/]+/scratch(?=/)")
_MODELS: dict[str, type[SubjectRow]] = {"chat": ChatRow, "folder": FolderRow, "file": FileRow}


class Finding(BaseModel):
    problem: Literal["under_tombstone", "no_owner", "unrecognised", "owner_unknown"]
    account_id: str | None = None
    kind: str | None = None
    id: str | None = None
    rows: int = 0
    objects: int = 0
    copies: int = 0
    repaired: bool = False


def check_page(
    stores: Stores,
    sources: Mapping[str, Attachment],
    cursor: str | None,
    repair_as: Cause | None,
    *,
    scheduled: bool = False,
) -> Page[Finding]:
    """One page of the table, of the bucket's versions, of its unfinished uploads or of the copies' owners."""
    at = StageCursor.read(cursor)
    stage, position = at.stage, at.position
    if stage == 3:
        ownerless, position = ownerless_copies.page(stores, sources, position)
        # Users of an attached app delete chats all day. The next sweep handles those, so they must not alarm.
        ownerless = [one for one in ownerless if not (scheduled and one.awaits_sweep)]
        return Page(list(map(_of_copies, ownerless)), position and at.but(position=position).text())
    if stage == 0:
        findings, position = _page_of_rows(stores, position, repair_as)
    else:
        findings, position = page_of_objects(
            stores, position, repair_as, uploads=stage == 2, scheduled=scheduled
        )
    stage += position is None
    return Page(findings, StageCursor(stage=stage, position=position).text())


def _page_of_rows(stores: Stores, cursor: str | None, repair_as: Cause | None) -> Page[Finding]:
    attributes = (*old_content.STAMP_ATTRIBUTES, "vacant")
    page = stores.chats.page(None, attributes=attributes, limit=PAGE, cursor=cursor)
    # A hidden chat of an attached app is kept here, and is that source's to check.
    own = [
        (key_owners.of_row(row), row) for row in page.rows if not row[keys.PARTITION].startswith(keys.HIDDEN)
    ]
    chains = Counter(chain for chain, _ in own)
    owners = _Owners(stores, chains)
    living = [(chain[0], row) for chain, row in own if chain and owners.is_living(chain[0])]
    # A vacant row holds only ids. If its chat has no purge to open again, there is nothing for anyone to do.
    vacant = (chain for chain, row in own if chain and "vacant" in row)
    chains -= Counter(chain for chain in vacant if owners.is_unknown(chain[0]))
    findings = _judge(stores, owners, chains, "rows", repair_as)
    if repair_as is not None:
        # A row that was copied back from a backup may have no user entry, or one that is about to lapse.
        stored = ((one.kind, owners.rows.get(one.row)) for one in {one for chain in chains for one in chain})
        by_user.reconcile(stores, [_MODELS[kind].model_validate(row).subject for kind, row in stored if row])
    return Page([*findings, *_old_content(stores, living, repair_as)], page.cursor)


def page_of_objects(
    stores: Stores, after: str | None, repair_as: Cause | None, *, uploads: bool, scheduled: bool = False
) -> Page[Finding]:
    names, after = _object_page(stores, after, uploads=uploads)
    # An operator's repair does only what its preview showed, and the preview does not list failed writes.
    if scheduled and repair_as is not None:
        failed_writes.hide(stores, names, repair_as)
    chains = Counter(map(key_owners.of_object, names))
    return Page(_judge(stores, _Owners(stores, chains), chains, "objects", repair_as), after)


def _old_content(
    stores: Stores, rows: Sequence[tuple[KeyOwner, Row]], repair_as: Cause | None
) -> list[Finding]:
    """What a revision replaced in these living chats and folders, and a restore has put back."""
    stamps: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for owner, row in rows:
        stamps[owner[:3]] += old_content.stamps(row)
    counts = stores.ledger.get_many(replacements.count_key(*name) for name in stamps)
    edited = [name for name in stamps if replacements.count_key(*name) in counts]
    if repair_as is not None:
        ages = {owner[:3]: int(row.get("created_at", 0)) for owner, row in rows if key_of(row) == owner.row}
        renewed = [name for name in edited if name in ages]
        each(lambda name: replacements.renew(stores, *name, ages[name]), renewed, stores.threads)
    notes = each(lambda name: replacements.by_stamp(stores, *name), edited, stores.threads)
    found: Counter[Subject] = Counter()
    for name, replaced in zip(edited, notes, strict=True):
        found.update(replaced[stamp] for stamp in stamps[name] if stamp in replaced)
    purges = records.read_many(stores, (revision.key for revision in found))
    # Content with an open purge needs no repair, such as content edited since the page was read.
    finished = [one for one in found if one.key not in purges or purges[one.key].state == "confirmed"]
    return [
        Finding(
            problem="under_tombstone",
            account_id=one.account,
            kind=one.kind,
            id=one.id,
            rows=found[one],
            repaired=repair_as is not None and _hide(stores, [Target(one)], repair_as),
        )
        for one in finished
    ]


def _of_copies(one: ownerless_copies.Ownerless) -> Finding:
    return Finding(
        problem="no_owner" if one.is_gone else "owner_unknown",
        account_id=one.owner.account,
        kind=one.owner.kind,
        id=one.owner.id,
        copies=one.copies,
    )


def _object_page(stores: Stores, after: str | None, *, uploads: bool) -> Page[str]:
    kind: type[Upload | Version] = Upload if uploads else Version
    entries, more = stores.bucket.entries(kind, None, after=after)
    names = sorted(entry.key for entry in entries)
    if not (more and names):
        return Page(names)
    scratch = _SCRATCH.match(names[-1])
    if scratch is None:
        return Page(names, names[-1])
    # The position goes to the caller, and what a sandbox names its files is content. So the next page
    # starts with this chat's scratch files or, if they fill a page, after them: "0" follows "/".
    before = [name for name in names if name < scratch[0] + "/"]
    return Page(before, scratch[0]) if before else Page(names, scratch[0] + "0")


class _Owners:
    """What the table and the ledger say now of the owners in one page."""

    def __init__(self, stores: Stores, chains: Iterable[Chain]) -> None:
        owners = {owner for chain in chains for owner in chain}
        # Tombstones are read before and after the rows, so a running purge is not mistaken for damage.
        self._tombstones = records.read_many(stores, (owner.tombstone for owner in owners))
        self.rows = stores.chats.get_many((owner.row for owner in owners), IDS_ONLY)
        missing = [o for o in owners if o.tombstone not in self._tombstones and not self._is_visible(o)]
        # A tombstone's TTL can end, and a new chat take its id, between the two reads. So a visible row is
        # under a tombstone only if that is still there afterwards.
        contradictory = {o.tombstone for o in owners if self._is_visible(o)} & self._tombstones.keys()
        self._tombstones = {key: one for key, one in self._tombstones.items() if key not in contradictory}
        self._tombstones |= records.read_many(
            stores, {*contradictory, *(owner.tombstone for owner in missing)}
        )
        names = list({owner.account for owner in owners})
        closed = each(lambda name: _offboarding(stores, name), names, stores.threads)
        self._closed = dict(zip(names, closed, strict=True))

    def _is_visible(self, owner: KeyOwner) -> bool:
        return owner.row in self.rows and "hidden_at" not in self.rows[owner.row]

    def is_living(self, owner: KeyOwner) -> bool:
        return self._is_visible(owner) and owner.tombstone not in self._tombstones

    def is_unknown(self, owner: KeyOwner) -> bool:
        return owner.row not in self.rows and owner.tombstone not in self._tombstones

    def is_confirmed(self, owner: KeyOwner) -> bool:
        return owner.tombstone in self._tombstones and self._tombstones[owner.tombstone].state == "confirmed"

    def fault(self, chain: Chain, counted: str) -> tuple[KeyOwner, PurgeRecord | None] | None:
        """The outermost owner that is missing, or has data despite its purge, with its tombstone if any."""
        account = chain[0].account
        closed = self._closed[account]
        # Erasing an account again reaches all its objects, but only rows that a chat or a folder lists.
        if closed and closed.state == "confirmed" and (counted == "objects" or chain[0].row in self.rows):
            return KeyOwner(account, "account", account, keys.account(account)), closed
        # An open purge will erase whatever is under it. But a hold can keep it open for years, so a
        # finished purge of something inside it, such as a folder's chat, is opened again all the same.
        is_going = closed is not None and closed.state != "confirmed"
        for owner in chain:
            record, visible = self._tombstones.get(owner.tombstone), self._is_visible(owner)
            if record is not None and (visible or record.state == "confirmed"):
                return owner, record
            is_going |= record is not None
            if not (visible or is_going) and owner.needs_row:
                return owner, None
        return None


def _offboarding(stores: Stores, account: str) -> PurgeRecord | None:
    policy = accounts.read(stores, account)
    return None if policy.closed_at is None else offboarding.current(stores, policy)


def _judge(
    stores: Stores, owners: _Owners, chains: Counter[Chain], counted: str, repair_as: Cause | None
) -> list[Finding]:
    faults: Counter[tuple[str, str, str]] = Counter()
    culprits = {}
    further_in: set[KeyOwner] = set()
    for chain, count in chains.items():
        if chain and (fault := owners.fault(chain, counted)):
            faults[fault[0][:3]] += count
            culprits[fault[0][:3]] = fault
            further_in.update(owner for owner in chain if owner != fault[0] and owners.is_confirmed(owner))
    findings = [Finding.model_validate({"problem": "unrecognised", counted: chains[()]})] * (() in chains)
    for name, (owner, record) in culprits.items():
        finding = Finding(
            problem="no_owner" if record is None else "under_tombstone",
            account_id=owner.account,
            kind=owner.kind,
            id=owner.id,
            repaired=bool(
                record and repair_as and _repair(stores, record, owners.rows.get(owner.row), repair_as)
            ),
        )
        findings.append(finding.model_copy(update={counted: faults[name]}))
    if repair_as is not None and counted == "objects":
        # A parent's purge finds its members by their rows, so it misses one that has only an object left.
        for owner in further_in:
            reopening.reopen(stores, [owner.tombstone], repair_as)
    return findings


def _repair(stores: Stores, record: PurgeRecord, row: Row | None, cause: Cause) -> bool:
    if row is None:
        return reopening.reopen(stores, [record.key], cause)
    target = _MODELS[record.kind].model_validate(row).target(stores)
    # The eraser may be writing a parent at the same time.
    for _ in tries():
        parents = reopening.of_parents(stores, [record])
        is_hidden = _hide(stores, [replace(target, writes=[*target.writes, *parents])], cause)
        if is_hidden or not parents:
            return is_hidden
    return False


def _hide(stores: Stores, targets: Sequence[Target], cause: Cause) -> bool:
    return not hiding.hide(stores, targets, cause, urgent=False).failures
