"""Reading the stores again before a receipt is signed.

The danger is that the app's IAM role can write any field of a purge record, including the state `confirmed`.
But that role cannot delete a row or an object version, and it cannot write a parent's links to its members, a
request's list of ids or a copy's outcome. So what a receipt claims is checked against those, and is never
trusted just because the record says it.
"""

from collections.abc import Sequence

from chatpurge.aws.parallel import each
from chatpurge.core import clock, keys
from chatpurge.core.clock import Deadline
from chatpurge.core.errors import Conflict
from chatpurge.core.model import BUILTIN, Kind, PurgeRecord, Selection, State, Stored, Subject, Tally
from chatpurge.core.paging import in_time
from chatpurge.core.receipt import Item, Receipt
from chatpurge.deployment.context import Pipeline
from chatpurge.ledger import copies, coverage, id_lists, members, prefix_reads, user_entries
from chatpurge.ledger.members import Member
from chatpurge.purge.listing import removed_sources

_ERASED = ("erased", "confirmed")


class Claim(Stored):
    """What a receipt says is gone. It is fixed at the start, since the record can change meanwhile."""

    subject: Subject
    state: State
    created_before: int | None = None
    reopened: bool = False
    # For a request: the number of members with each outcome. A request's links last as long as it does, so
    # they can be counted again.
    outcomes: dict[str, int] | None = None
    # For a request: when it was made. A chat that was created later is a different chat, even if it has an id
    # that the request names.
    asked_at: int | None = None

    @classmethod
    def of(cls, receipt: Receipt, record: PurgeRecord) -> "Claim":
        named = {"account": receipt.account_id, "kind": receipt.kind}
        named["id"] = record.id if receipt.kind == "account" else receipt.id
        subject = Subject.model_validate(record.model_dump(include=set(Subject.model_fields)))
        if subject.but(**named) != subject:
            raise _contradicted("its purge record is about something else")
        if receipt.user_id is not None:
            subject = subject.but(user=keys.user_digest(receipt.account_id, receipt.user_id))
        asked_at = clock.to_instant(receipt.hidden_at or receipt.issued_at) + 1
        reopened = receipt.reopened_at is not None
        is_counted = receipt.kind == "request" and receipt.members is not None
        # The record may narrow the search only by a date that the receipt states.
        cutoff = receipt.created_before and clock.to_instant(receipt.created_before)
        return cls(
            subject=subject,
            state=receipt.state,
            created_before=cutoff or (asked_at if record.by_user or reopened else None),
            reopened=reopened,
            outcomes=receipt.members.outcomes if is_counted and receipt.members else None,
            asked_at=asked_at if receipt.kind == "request" else None,
        )

    @classmethod
    def of_user(cls, account: str, user: str, state: State, at: int) -> "Claim":
        """The claim of a request, made at `at`, for everything that the user had created."""
        digest = keys.user_digest(account, user)
        subject = Subject(account=account, kind="request", id=digest, user=digest)
        return cls(subject=subject, state=state, created_before=at + 1)

    @property
    def is_erased(self) -> bool:
        return self.state in _ERASED

    def is_before(self, subject: Subject) -> bool:
        return self.asked_at is not None and (subject.created_at or 0) >= self.asked_at


def _contradicted(finding: str) -> Conflict:
    return Conflict(f"the receipt is not signed, because {finding}; see `chatpurge check`")


def _still_stored(subject: Subject) -> Conflict:
    return _contradicted(f"{subject.kind} {subject.id!r} is on record as erased and the stores hold it")


def check_subject(pipeline: Pipeline, claim: Claim, record: PurgeRecord) -> None:
    if not claim.is_erased or claim.subject.kind == "request" or claim.reopened:
        return
    if record.source != BUILTIN and not record.variant:
        raise _contradicted("its purge record names a source that cannot have held it")
    # The built-in store is read too, so that a forged record cannot avoid the check by naming an attached
    # app.
    bare = claim.subject.but(source=BUILTIN, variant="")
    _check_stores(pipeline, [claim.subject, bare] if claim.subject.variant else [bare])
    _check_copies(pipeline, [record.but(state=claim.state)])


def check_selection(pipeline: Pipeline, claim: Claim, cursor: str | None, deadline: Deadline) -> str | None:
    """Repeat the purge's search, to find anything that it never listed.

    Returns the cursor to continue from.
    """
    if not claim.is_erased or (selection := _selection(pipeline, claim)) is None:
        return None
    began = claim.created_before if claim.reopened else claim.asked_at
    for found in in_time(pipeline.search(claim.subject.account, selection, cursor), deadline):
        if found.errors:
            raise Conflict("a source could not be searched; try again")
        stored = [one.subject for one in found.targets]
        # A chat that was imported after the purge has an earlier date, but the purge never covered it.
        imported = set() if began is None else user_entries.stored_after(pipeline.stores, stored, began - 1)
        for subject in (*stored, *found.not_understood):
            if subject.key in imported or (selection.chat_ids and claim.is_before(subject)):
                continue
            # The state `erased` makes no claim about provider copies.
            if subject.kind != "copy" or claim.state == "confirmed":
                raise _still_stored(subject)
    return found.cursor


def _selection(pipeline: Pipeline, claim: Claim) -> Selection | None:
    subject = claim.subject
    if subject.kind == "chat":
        return Selection(chat_ids=(subject.id,))
    if subject.kind == "account":
        return Selection(created_before=claim.created_before, everything=not claim.reopened)
    if subject.kind != "request":
        return None
    chat_ids, users = id_lists.sent(pipeline.stores, subject.account, subject.id)
    if subject.user is not None:
        users = (subject.user,)
    elif chat_ids:
        return Selection(chat_ids=chat_ids)
    if users or claim.created_before is not None:
        return Selection(user_digests=users or None, created_before=claim.created_before)
    return None


def check_members(pipeline: Pipeline, claim: Claim, parent: PurgeRecord, page: Sequence[Member]) -> None:
    # The app's role can set a record's TTL, so a missing record is no proof of erasure either.
    erased = [one for one in page if one.state in _ERASED and one.link.found != "not_found"]
    reused = _reused_ids(pipeline, parent, [one for one in erased if one.record is None])
    _check_stores(
        pipeline, [_subject(claim, one) for one in erased if (one.link.kind, one.link.id) not in reused]
    )
    _check_copies(pipeline, [one.record for one in erased if one.record is not None])


def _reused_ids(pipeline: Pipeline, parent: PurgeRecord, lapsed: Sequence[Member]) -> set[tuple[Kind, str]]:
    """Once a member's tombstone has lapsed, its id may name a new chat or folder."""
    if lapsed and members.none_has_lapsed(pipeline.stores, parent):
        lapsed = [one for one in lapsed if one.link.found == "already_gone"]
    chat_ids = tuple(one.link.id for one in lapsed if one.link.kind == "chat")
    selections = [Selection(folder_id=one.link.id) for one in lapsed if one.link.kind == "folder"]
    selections += [Selection(chat_ids=chat_ids)] if chat_ids else []
    pages = (page for selection in selections for page in pipeline.search(parent.account, selection, None))
    found = [target.subject for page in pages for target in page.targets]
    old = {(one.kind, one.id) for one in found if (one.created_at or 0) <= (parent.hidden_at or 0)}
    return {(one.kind, one.id) for one in found} - old


def check_items(pipeline: Pipeline, account: str, items: Sequence[Item]) -> None:
    """Check a user's receipt, which has no links. Purge records are read only to learn where else to look."""
    named = [(one.kind, one.id) for one in items if one.state in _ERASED]
    known = [one for one in members.records_of(pipeline.stores, account, named) if one.state in _ERASED]
    bare = [Subject(account=account, kind=kind, id=own_id) for kind, own_id in set(named)]
    _check_stores(pipeline, [*bare, *(one for one in known if one.variant or one.kind != "chat")])
    _check_copies(pipeline, known)


def _subject(claim: Claim, member: Member) -> Subject:
    place = member.record.model_dump(include={"chat_id", "folder_id", "scratch"}) if member.record else {}
    return member.link.subject(claim.subject).but(**place)


def check_count(claim: Claim, counted: Tally) -> None:
    """Compare the claim with a new count. A large parent's receipt takes its count from the record."""
    if not claim.is_erased:
        return
    allowed = {"confirmed", claim.state}
    if not set(counted.states) <= allowed or claim.outcomes not in (None, counted.outcomes):
        raise _contradicted(f"it is on record as {claim.state} and its members are not")


def _check_stores(pipeline: Pipeline, subjects: Sequence[Subject]) -> None:
    # Ask every source, and not only those that the purge records name.
    for source in pipeline.sources.values():
        for subject in source.still_stored(subjects):
            raise _still_stored(subject)
    for subject in removed_sources.still_hidden(pipeline, subjects):
        raise _still_stored(subject)


def _check_copies(pipeline: Pipeline, records: Sequence[PurgeRecord]) -> None:
    """Read the pointers and outcomes, since a receipt lists copies only if the record says it has some."""
    stores = pipeline.stores
    owners = [one for one in records if one.kind != "file"]
    if not owners:
        return
    account = owners[0].account
    confirmed = [one.path for one in owners if one.state == "confirmed"]
    untracked = [keys.own_copies(one.path) for one in owners if not (one.tracked or one.progress)]
    # Nearly all subjects have neither kind of row, and shared queries tell which ones need a closer look.
    any_pending = prefix_reads.read(stores, keys.pointers_partition(account), confirmed, most=1)
    any_outcome = prefix_reads.read(stores, keys.outcomes_partition(account), untracked, most=1)

    def has_outcomes(record: PurgeRecord) -> bool:
        """Whether any copy of this subject has an outcome.

        It ignores those of an earlier subject with this id, which outlive its record by some weeks.
        """
        found = copies.outcomes(stores, account, keys.own_copies(record.path))
        if not found:
            return False
        since = coverage.records_since(stores, min(record.hidden_at or 0, clock.now()))
        return any((copy.settled_at or 0) >= since for copy in found)

    def check(record: PurgeRecord) -> None:
        if record.state == "confirmed" and any_pending[record.path]:
            pointers = copies.all_pending(stores, account, record.path)
            if any(copy.remote_id for copy in pointers):
                raise _contradicted(f"a provider still holds a copy of {record.kind} {record.id!r}")
        is_untracked = not (record.tracked or record.progress)
        if is_untracked and any_outcome[keys.own_copies(record.path)] and has_outcomes(record):
            raise _contradicted(f"the record of {record.kind} {record.id!r} leaves out its provider copies")

    each(check, owners, stores.threads)
