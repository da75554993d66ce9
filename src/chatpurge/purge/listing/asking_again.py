"""Asking the stores that have not answered for a purge that is already confirmed.

That happens when somebody purges the same thing again, and when a store is added, enforced or corrected while
a request, a folder's deletion or an offboarding is open. The confirmed record is opened for one more pass,
and the eraser does the rest, under the same holds as ever. A chat or an account that an operator names again
is asked of every connection, because an app may have written to one after it answered.

The danger is that an attached app has given a purged chat's id to a new chat. A store that is told of that id
would then erase the new chat's data, so such a record stays closed, and its receipt says what was not asked.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal

from chatpurge.aws.dynamo import Refused, tries
from chatpurge.aws.parallel import each
from chatpurge.aws.table import in_partition
from chatpurge.connectors.protocol import OUT_OF_REACH
from chatpurge.core import clock, keys
from chatpurge.core.clock import Deadline
from chatpurge.core.errors import Conflict
from chatpurge.core.model import BUILTIN, Copy, Progress, PurgeRecord, Selection
from chatpurge.core.paging import Cursor, in_time
from chatpurge.deployment import known_stores, lookup_proofs
from chatpurge.deployment.context import Pipeline
from chatpurge.ledger import accounts, copies, members, records, reopening, store_proofs
from chatpurge.purge.progress import earlier_chats


class _Position(Cursor):
    stage: Literal["members", "index", "scan"] = "members"
    page: str | None = None
    # The search for living chats that have the ids on this page: a digest of the ids, the search's cursor,
    # and the ids that it has found so far.
    ids: str | None = None
    search: str | None = None
    living: tuple[str, ...] = ()


class _Unanswered:
    """Decides which of an account's confirmed purges a store has not answered for."""

    def __init__(self, pipeline: Pipeline, account: str, asked_at: int, *, is_named: bool) -> None:
        self._pipeline, self._account, self._asked_at = pipeline, account, asked_at
        self._is_named = is_named
        self._asked = known_stores.AskedStores(pipeline.terms, account)
        self._present = [one for one in pipeline.terms.present.told_stores(account) if one.enforced]

    @property
    def is_possible(self) -> bool:
        return bool(self._present)

    def why(self, record: PurgeRecord) -> Literal["not_asked", "in_doubt"] | None:
        kinds = known_stores.kinds_told(record)
        if record.state != "confirmed" or not (stores := [one for one in self._present if one.kinds & kinds]):
            return None
        if record.kind == "chat" and record.source != BUILTIN and not self._is_enforced(record.source):
            # Nobody can see whether the app has given this id to a new chat.
            return None
        if known_stores.lacking(stores, self._asked.last(record), kinds):
            return "not_asked"
        # For the reasons below, a store may well give the same answer again. So it is asked only once for
        # each request.
        if (record.confirmed_at or 0) > self._asked_at:
            return None
        lookups = {one.name: one.lookup for one in stores}
        functions = {one.name for one in stores if one.provider == "lambda"}
        answers = self._answers(record, functions | (lookups.keys() & self._ever_without_answer))
        if any(one.outcome == "waived" or one.error in known_stores.DID_NOT_LOOK for one in answers):
            return "not_asked"
        if self._is_named:
            return "in_doubt"
        if any(one.error == OUT_OF_REACH for one in answers):
            # An operator may have made the rest of the store searchable, which would not show in the
            # settings.
            return "in_doubt"
        if any(lookup_proofs.came_too_early(self._proofs, lookups[one.connection], one) for one in answers):
            return "in_doubt"
        found_at = (
            lookup_proofs.found_at(self._proofs, one.lookup, lookup_proofs.proving(one.provider, kind))
            for one in stores
            for kind in one.kinds & kinds
        )
        return "in_doubt" if any(at is None or at > (record.confirmed_at or 0) for at in found_at) else None

    def _is_enforced(self, source: str) -> bool:
        terms = self._pipeline.terms.present.sources.get(source)
        return terms is not None and terms.enforced

    @cached_property
    def _proofs(self) -> dict[str, store_proofs.Proof]:
        return store_proofs.read(self._pipeline.stores)

    @cached_property
    def _ever_without_answer(self) -> set[str]:
        usage = copies.usage(self._pipeline.stores, self._account)
        return {one.connection for one in usage if one.outcome in ("waived", "undeletable")}

    def _answers(self, record: PurgeRecord, names: set[str]) -> list[Copy]:
        prefix = record.path if record.kind == "folder" else keys.own_copies(record.path)
        outcomes = copies.all_outcomes(self._pipeline.stores, record.account, prefix) if names else ()
        return [one for one in outcomes if one.connection in names]


def is_behind(pipeline: Pipeline, parent: PurgeRecord) -> bool:
    """Whether the parent must list its members again, because the settings have changed since it did.

    That is so if a store was added, switched to `enforce` mode, or given other settings to search by.
    """
    history, account = pipeline.terms, parent.account
    if (then := history.listed_under(parent)) >= history.number:
        return False
    if parent.kind == "request" and then < history.number_at(parent.asked_again_at or 0):
        # It was finished, and is open only to wait for one member. Nobody has asked it to erase any more.
        return False
    if known_stores.unsearched_sources(history, parent):
        return True
    # A store that is told to erase an account erases all of its members, so an account need not list them
    # again.
    return parent.kind != "account" and known_stores.lacking(
        history.told_stores(history.number, account), history.told_stores(then, account), known_stores.KINDS
    )


def catching_up(pipeline: Pipeline, parent: PurgeRecord) -> PurgeRecord:
    """The parent, set up to list its members again for the stores that were added or changed."""
    progress = (parent.progress or Progress()).but(
        phase="relisting",
        edition=pipeline.terms.number,
        new_sources=known_stores.unsearched_sources(pipeline.terms, parent),
        searched=False,
        cursor=None,
        partial=None,
    )
    return parent.but(progress=progress)


def reopen_unanswered(
    pipeline: Pipeline, parent: PurgeRecord, selection: Selection, deadline: Deadline
) -> str | None:
    """Reopen each confirmed purge that the parent covers and that some store has not answered for.

    Returns the cursor to continue from, or None when it is done.
    """
    stores, progress = pipeline.stores, parent.progress or Progress()
    asked_at = parent.asked_again_at or parent.hidden_at or 0
    # An app that is only observed may have a living chat with a named id, and the eraser may not look there.
    is_observed = any(not one.enforced for one in pipeline.terms.present.holding(parent.account).values())
    is_named = parent.reason == "purged" and selection.chat_ids is not None and not is_observed
    unanswered = _Unanswered(pipeline, parent.account, asked_at, is_named=is_named)
    if parent.kind == "account" or not unanswered.is_possible:
        return None
    at = _Position.read(progress.asking_at)
    for known, following in _pages(pipeline, parent, selection, at):
        due = [
            (one, why)
            for one, why in zip(known, each(unanswered.why, known, stores.threads), strict=True)
            if why
        ]
        # A request that names chats has just hidden every living chat with one of its ids.
        if selection.chat_ids is None or progress.new_sources is not None:
            at = _find_living(pipeline, [one for one, _ in due], at, deadline)
            if at.search is not None:
                return at.text()
        due = [(one, why) for one, why in due if not (one.kind == "chat" and one.id in at.living)]
        _link_and_reopen(pipeline, parent, selection, due, is_member=at.stage == "members")
        if following is None:
            break
        at = following
        if deadline.passed:
            return at.text()
    return None


def _pages(
    pipeline: Pipeline, parent: PurgeRecord, selection: Selection, at: _Position
) -> Iterator[tuple[list[PurgeRecord], _Position | None]]:
    """Pages of the records that the parent may cover, each with the position after it.

    The parent's members come first. A request by user or by date also covers chats that were erased earlier,
    which no source lists any more.
    """
    stores, stage, page = pipeline.stores, at.stage, at.page
    by_rule = selection.by_user or selection.created_before is not None
    is_first_listing = parent.progress is not None and parent.progress.new_sources is None
    while stage == "members":
        seen: Sequence[members.Member] = ()
        if not (is_first_listing and (by_rule or parent.kind == "folder")):
            seen, page = members.page(stores, parent, page)
        known = [one.record for one in seen if one.record is not None]
        if page is None and not by_rule:
            yield known, None
            return
        stage = stage if page else "index"
        yield known, _Position(stage=stage, page=page)

    users = selection.user_digests or ((parent.user,) if parent.user else ())
    kinds = ("chat", "file") if selection.with_files else ("chat",)

    def covered(known: Sequence[PurgeRecord]) -> list[PurgeRecord]:
        return [
            one for one in known if one.kind in kinds and _is_selected(one, parent, selection, set(users))
        ]

    if stage == "index" and users and (indexed := earlier_chats.indexed(stores, users)) is not None:
        left = sorted(key for key in indexed if key.sk > (page or "") and key.sk.partition("#")[0] in kinds)
        for start in range(0, len(left), members.PAGE):
            wanted = left[start : start + members.PAGE]
            following = _Position(stage="index", page=wanted[-1].sk) if wanted[-1] != left[-1] else None
            yield covered(list(records.read_many(stores, wanted).values())), following
        return
    everything = in_partition(parent.key.pk, "" if selection.with_files else "chat#")
    for found in stores.ledger.pages(everything, page if stage == "scan" else None, limit=members.PAGE):
        following = _Position(stage="scan", page=found.cursor) if found.cursor else None
        yield covered([records.parse(row) for row in found.rows]), following


def _is_selected(record: PurgeRecord, request: PurgeRecord, selection: Selection, users: set[str]) -> bool:
    if users and record.user not in users:
        return False
    # If the creation time is unknown, the subject existed at the latest when it was hidden.
    made_at = record.created_at or record.hidden_at or 0
    return made_at < (selection.created_before or request.hidden_at or 0)


def _find_living(
    pipeline: Pipeline, due: Sequence[PurgeRecord], at: _Position, deadline: Deadline
) -> _Position:
    """Add to `at` the ids that a living chat has now. The result has a `search` cursor if time ran out."""
    chat_ids = tuple(sorted({one.id for one in due if one.kind == "chat"}))
    if not (chat_ids and pipeline.settings.sources):
        return at.but(search=None, living=())
    if at.ids != (ids := keys.digest(*chat_ids)):
        at = at.but(ids=ids, search=None, living=())
    for found in in_time(pipeline.search(due[0].account, Selection(chat_ids=chat_ids), at.search), deadline):
        if found.errors:
            raise Conflict("a source could not be searched; try again")
        living = (*(one.subject for one in found.targets if one.writes), *found.not_understood)
        at = at.but(search=found.cursor, living=(*at.living, *(one.id for one in living)))
    return at


def _link_and_reopen(
    pipeline: Pipeline,
    parent: PurgeRecord,
    selection: Selection,
    due: Sequence[tuple[PurgeRecord, str]],
    *,
    is_member: bool,
) -> None:
    stores = pipeline.stores
    # Link before reopening, because the parent must wait for every reopened purge. If a store is only being
    # asked a second time, the subject does not count as purged by this parent.
    links: list[tuple[PurgeRecord, members.LinkedAs]] = [
        (one, "taken" if why == "not_asked" or one.request_id == parent.id else "already_gone")
        for one, why in due
        if why == "not_asked" or not is_member
    ]
    members.link(stores, parent, links, pipeline.keep_until(parent, clock.now()) + clock.DAY)
    user_id = (selection.user or parent.user_id) if stores.config.keeps_user_ids else None
    cause = parent.model_dump(include={"actor", "ticket", "request_id"})
    known = [one.but(user_id=user_id if one.user == parent.user else None) for one, _ in due]
    reopening.ask_again(stores, [_listing_again(pipeline, one) for one in known], **cause)


def _listing_again(pipeline: Pipeline, record: PurgeRecord) -> PurgeRecord:
    """The confirmed record, set up to list its members again once it is open, if it has members."""
    if record.progress is None:
        return record
    return record.but(progress=catching_up(pipeline, record.but(confirmed_at=None)).progress)


def offboard_again(pipeline: Pipeline, account: str, *, actor: str, ticket: str) -> None:
    """Reopen a confirmed offboarding, so that every connection is asked once more.

    An offboarding that is still open asks the stores that have not answered without this call.
    """
    stores = pipeline.stores
    for _ in tries():
        policy = accounts.read(stores, account)
        record = records.read(stores, keys.record(account, "account", str(policy.generation)))
        if record is None or record.state != "confirmed":
            return
        is_unsearched = known_stores.unsearched_sources(pipeline.terms, record)
        if not (is_unsearched or _Unanswered(pipeline, account, clock.now(), is_named=True).why(record)):
            return
        try:
            again = _listing_again(pipeline, record)
            stores.db.commit(*reopening.to_ask_again(stores, again, actor=actor, ticket=ticket))
        except Refused:
            continue
        return
    raise Conflict(f"account {account!r} kept changing; try again")
