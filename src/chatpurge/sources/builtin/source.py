"""The built-in store as a source: which keys belong to which subject.

A subject's keys are its footprint, and everything under them is destroyed. A footprint that is too wide would
erase a neighbour's data. So each is made of whole, encoded ids from the subject's own purge record, and a
folder or an account is erased only once it is empty.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

from chatpurge.aws.bucket import Upload, Version
from chatpurge.aws.clients import error_code
from chatpurge.aws.parallel import each, try_each
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition
from chatpurge.core import clock, keys, rules
from chatpurge.core.clock import Deadline
from chatpurge.core.config import Config
from chatpurge.core.errors import Conflict
from chatpurge.core.facts import Fact
from chatpurge.core.keys import Key
from chatpurge.core.model import (
    BUILTIN,
    UNKNOWN_USER,
    Hold,
    PassResult,
    PurgeRecord,
    Selection,
    Subject,
    Wait,
)
from chatpurge.core.phrases import Say, text
from chatpurge.ledger import accounts, findings, open_markers, records, replacements, user_entries
from chatpurge.sources.builtin import counting, expiry, old_content, search
from chatpurge.sources.builtin.erasing import Footprint, anything_in, erase
from chatpurge.sources.builtin.rows import IDS_ONLY, FileRow
from chatpurge.sources.protocol import SearchPage, SourceTerms

# A longer name is no file's id, and could make a key too long to read.
_FILE_ID_LENGTH = 64


def footprint(stores: Stores, subject: Subject) -> Footprint:
    """The keys to erase for a subject. They come from its record, since a second pass has no rows to read."""
    account, own_id = subject.account, subject.id
    if subject.kind == "chat":
        member_row = None
        if subject.folder_id is not None and subject.created_at is not None:
            member_row = keys.folder_member(account, subject.folder_id, subject.created_at, own_id)
        prefix, partition = keys.chat_prefix(account, own_id), keys.chat_partition(account, own_id)
        return Footprint(
            prefix, partition=partition, own_row=keys.chat(account, own_id), member_row=member_row
        )
    if subject.kind == "file":
        place = (account, subject.chat_id, subject.folder_id, own_id)
        return Footprint(keys.file_prefix(*place, bool(subject.scratch)), own_row=keys.file(*place))
    if subject.kind == "folder":
        prefix, partition = keys.folder_prefix(account, own_id), keys.folder_partition(account, own_id)
        return Footprint(prefix, partition=partition, has_files=True, own_row=keys.folder(account, own_id))
    if subject.kind == "account":
        # The account's rows go with its chats and folders. This erases only objects that have no owner left.
        recheck = partial(accounts.require_still_closed, stores, subject)
        return Footprint(keys.account_prefix(account), recheck=recheck)
    if subject.kind == "revision":
        return _of_revision(stores, subject)
    return Footprint()


def _of_revision(stores: Stores, revision: Subject) -> Footprint:
    """The keys to erase for a revision. Its rows name its objects and placeholders, so they go last."""
    start = keys.revision_rows(revision.account, revision.chat_id, revision.folder_id, revision.id)
    attributes = ("object", "replaced_by", "placeholder", "nonce", "emptied", "emptied_nonce")
    rows = list(stores.chats.rows(in_partition(*start), attributes=attributes))
    replaced = replacements.of_revision(stores, revision)
    named = [row for row in (*rows, *(one.row() for one in replaced)) if "object" in row]
    emptied = {Key(start.pk, row["emptied"]): row["emptied_nonce"] for row in rows if "emptied" in row}
    # The app wrote these rows, and must not be able to aim the eraser outside the chat.
    own = keys.chat_prefix(revision.account, revision.chat_id or "")
    return Footprint(
        objects=tuple(dict.fromkeys((own + row["object"], row.get("replaced_by")) for row in named)),
        in_use=lambda: [
            *old_content.find(stores, revision, replaced),
            *old_content.still_empty(stores, emptied),
        ],
        placeholders=tuple(
            (Key(start.pk, row["placeholder"]), row.get("nonce")) for row in rows if "placeholder" in row
        ),
        partition=start.pk,
        sort_prefix=start.sk,
    )


def backups(config: Config) -> tuple[Fact, ...]:
    of_the_table = Fact(
        holder=Say.our_backups(),
        what=Say.own_backups(),
        bound="up_to",
        days=config.backup_days,
        place=text(config.region),
    )
    return (of_the_table,) if config.backup_days else ()


class BuiltinSource:
    name = BUILTIN
    sweep_seconds = 0

    def __init__(self, stores: Stores) -> None:
        self._stores = stores
        kept_in = (findings.table(stores.config.chats_table), findings.bucket(stores.config.bucket))
        self.terms = SourceTerms(store=BUILTIN, kept_in=kept_in, unreachable=backups(stores.config))

    def find_expired(self, cursor: str | None) -> SearchPage:
        return expiry.find_expired(self._stores, cursor)

    def share_out(self, cursor: str, workers: int) -> tuple[list[str], str]:
        return expiry.share_out(self._stores, cursor, workers)

    def gather(self, rest: str, following: Sequence[str]) -> str:
        return expiry.gather(rest, following)

    def find(self, account: str, selection: Selection, cursor: str | None) -> SearchPage:
        return search.Search(self._stores, account, selection).page(cursor)

    def still_stored(self, subjects: Sequence[Subject]) -> list[Subject]:
        stores, ours = self._stores, [one for one in subjects if not one.variant]
        # Only a file's purge record says which chat or folder held it, so each file is also searched by id.
        files = [one for one in ours if one.kind == "file"]
        pages = each(
            lambda one: self.find(one.account, Selection(file_id=one.id), None), files, stores.threads
        )
        placed = [one for one in ours if one.kind not in ("file", "revision") or one.chat_id or one.folder_id]
        left = anything_in(stores, [footprint(stores, one) for one in placed])
        return [*(target.subject for page in pages for target in page.targets), *compress(placed, left)]

    def count_expiring(
        self, account: str, present: rules.Cutoffs, cutoffs: Sequence[rules.Cutoffs], deadline: Deadline
    ) -> list[int] | None:
        return counting.readable(self._stores, account, present, cutoffs, deadline)

    def erase(
        self, records: Sequence[PurgeRecord], holds: Sequence[Hold], deadline: Deadline
    ) -> dict[Key, PassResult]:
        def prepare(record: PurgeRecord) -> Footprint | PassResult:
            obstacle = self._obstacle(record, holds) if record.kind in ("folder", "account") else None
            if obstacle is None and record.kind == "folder":
                recheck = partial(_require_no_held_upload, self._stores, record, holds)
                return replace(footprint(self._stores, record), recheck=recheck)
            return obstacle or footprint(self._stores, record)

        any_reads = any(record.kind in ("folder", "account", "revision") for record in records)
        prepared = try_each(prepare, records, self._stores.threads if any_reads else 1)
        free, stopped = {}, {}
        for record, answer in zip(records, prepared, strict=True):
            if isinstance(answer, Footprint):
                free[record.key] = answer
            elif isinstance(answer, PassResult):
                stopped[record.key] = answer
            else:
                stopped[record.key] = PassResult(
                    wait=Wait("error", error=error_code(answer), store="dynamodb")
                )
        erased = {record.key for record in records if record.state == "erased"}
        no_objects = [record for record in records if record.no_objects and record.key in erased]
        results = stopped | erase(self._stores, free, deadline, look_only=erased, no_objects=no_objects)
        # A late copy renews the entry of a chat whose user is unknown, also after the first pass.
        entered = [one for one in records if one.key not in erased or one.user == UNKNOWN_USER]
        self._note_erased(entered, results)
        return results

    def _note_erased(self, records: Sequence[PurgeRecord], results: dict[Key, PassResult]) -> None:
        """Let the entries of what is gone lapse. If that fails, the pass is repeated."""
        gone = [one for one in records if results[one.key].empty and user_entries.is_needed(one)]
        try:
            user_entries.note_erased(self._stores, gone)
        except Exception as error:
            wait = Wait("error", error=error_code(error), store="dynamodb")
            results |= {one.key: replace(results[one.key], empty=False, wait=wait) for one in gone}

    def _obstacle(self, parent: PurgeRecord, holds: Sequence[Hold]) -> PassResult | None:
        """Why a folder or an account must wait, if it must: a member is left, or a hold covers a file."""
        # The markers are removed first, so that no member can be created after the query below.
        open_markers.remove(self._stores, parent)
        chats = self._stores.chats
        if parent.kind == "account":
            members = in_partition(keys.account_partition(parent.account))
        else:
            members = in_partition(keys.folder_partition(parent.account, parent.id), keys.MEMBER_ROWS)
        if chats.first_page(members, attributes=(keys.SORT,), limit=1).rows:
            again = clock.now() + rules.poll_interval(self._stores.config)
            return PassResult(found=True, members_left=True, wait=Wait(None, again))
        if parent.kind == "folder" and _has_held_file(self._stores, parent, holds):
            return PassResult(found=True, wait=Wait("hold"))
        return None


def _has_held_file(stores: Stores, folder: Subject, holds: Sequence[Hold]) -> bool:
    """Whether a hold covers a file in the folder, even an upload that arrived after its row was erased."""
    if not any(hold.account == folder.account for hold in holds):
        return False
    listing = in_partition(keys.folder_partition(folder.account, folder.id), keys.FILE_ROWS)
    files = [FileRow.model_validate(row) for row in stores.chats.rows(listing, attributes=IDS_ONLY)]
    if any(rules.is_held(file.subject, holds) for file in files):
        return True
    prefix = keys.folder_prefix(folder.account, folder.id)
    rowless = {one.key for kind in (Upload, Version) for one in stores.bucket.history(kind, prefix)}
    rowless -= {file.object_key for file in files}
    # File ids need no encoding, so they can be read straight from a key.
    file_ids = {
        key.removeprefix(f"{prefix}files/").partition("/")[0][:_FILE_ID_LENGTH] or "-" for key in rowless
    }
    purges = records.read_many(stores, (keys.record(folder.account, "file", one) for one in file_ids))
    # Only a file that was purged by itself has a record of its user. Any hold might cover the other files.
    return len(purges) < len(file_ids) or any(rules.is_held(one, holds) for one in purges.values())


def _require_no_held_upload(stores: Stores, folder: Subject, holds: Sequence[Hold]) -> None:
    if _has_held_file(stores, folder, holds):
        raise Conflict("an upload that a hold may cover landed during the pass")
