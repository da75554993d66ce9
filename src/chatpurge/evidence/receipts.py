"""Receipts. Each is put together when it is asked for, and never claims more than its weakest part."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys
from chatpurge.core.copies import RemainingCopy
from chatpurge.core.model import Kind, PurgeRecord, State, Tally, WaitingOn
from chatpurge.core.receipt import READABLE_UNTIL_ERASED, Erased, Item, Receipt, Stayed, StoreAnswer
from chatpurge.deployment.context import Pipeline
from chatpurge.deployment.terms import Span
from chatpurge.evidence import folder_files, receipt_unknown_users
from chatpurge.ledger import accounts, holds, members
from chatpurge.ledger.members import Member
from chatpurge.purge.listing import asking_again
from chatpurge.purge.progress import purge_progress, unmatched_users
from chatpurge.retention import remaining_copies, store_answers

# Keeps an answer under the 6 MB that a function may return.
MOST_USERS_LISTED = 20_000

UNTRACKED = "Calls to model providers that the app did not track are not covered."
_FILES_STAY = "Files that they left in work folders stay, unless the request also took files."
EARLIER_CHATS = (
    "Chats that were erased before this request are not covered. Their provider copies and backups are on "
    f"their own receipts. {_FILES_STAY}"
)
EARLIER_CHATS_OF_USER = (
    "The user's chats that were erased before this request are not counted or listed as its items. Their "
    f"provider copies are covered, for as long as their own receipts were kept. {_FILES_STAY}"
)
REMOVED_SOURCE = (
    "Source {name} ({store}) was removed from the deployment before this erasure, and is not covered."
)
UNSEEN_CHATS = (
    "If an attached app deleted a chat before we had read it, its user is unknown, and an erasure by "
    "user does not cover its provider copies. They are erased when the chat would have expired."
)
LEFT_BY_THE_APP = "Rows and files that an app left behind when it deleted a chat itself are not covered."
NEWER_USER_DATA = "What outside stores recorded for a user after the request is not covered."
DATED_BY_WHAT_IS_LEFT = (
    "Such a chat is dated by the oldest data that it still has, and counts as new if the app has "
    "replaced it all."
)


def receipt(
    pipeline: Pipeline, account: str, kind: Kind, subject_id: str | None, cursor: str | None = None
) -> Receipt:
    stores = pipeline.stores
    pipeline.terms.refresh()
    pipeline.findings.refresh()
    known = purge_progress.find(stores, account, kind, subject_id)
    record, in_force = known[0], holds.in_force(stores, account)
    now = purge_progress.of(stores, record, in_force)
    if now.state == "confirmed" and record.confirmed_at is None and asking_again.is_behind(pipeline, record):
        # A store has come that the eraser has yet to ask.
        now = replace(now, state="erased")
    if now.state == "confirmed" and record.confirmed_at is None:
        # A request is over with its last member, a little before the eraser writes that down.
        record = record.but(confirmed_at=clock.now())
    tally = now.tally or Tally()
    reopened_at = _reopened_at(stores, record)
    erased_at = confirmed_at = None
    state, waiting_on = now.state, now.waiting_on
    is_erased = state in ("erased", "confirmed")
    if is_erased:
        erased_at = _latest(now.erased_at, *(one.erased_at for one in known))
    subjects = now.subjects if kind == "request" else known
    if kind == "request" and any(map(unmatched_users.has_lapsed, now.members or ())):
        # The request has outlived them, so their copies can no longer be listed one by one.
        subjects = None
    if record.progress is not None and now.tally is not None and kind == "request":
        record = record.but(progress=record.progress.but(tally=now.tally))
    left = remaining_copies.gather(pipeline, record, subjects, erased_at, reopened_at)
    if is_erased and left.pending:
        state, waiting_on = "erased", waiting_on or "provider"
    if state == "confirmed":
        confirmed_at = _latest(tally.last_confirmed_at, *(one.confirmed_at for one in known)) or erased_at

    remaining = left.remaining
    answers = store_answers.of(pipeline, record, subjects, left, is_done=state == "confirmed")
    unmatched = unmatched_users.of(pipeline, now)
    items, cursor = members.page(stores, record, cursor, in_force) if kind == "request" else ([], None)
    return Receipt(
        deployment=pipeline.config.name,
        issuer=pipeline.settings.issuer,
        users=(record.progress and record.progress.users) or 1 if record.by_user else None,
        issued_at=clock.to_datetime(clock.now()),
        account_id=account,
        kind=kind,
        id=subject_id or account,
        state=state,
        waiting_on=waiting_on,
        reason=record.reason,
        ticket=record.ticket,
        request_id=record.request_id,
        created_before=clock.optional_datetime(record.created_before if kind == "request" else None),
        grace_ends_at=clock.optional_datetime(record.grace_ends_at),
        hidden_at=clock.optional_datetime(record.hidden_at),
        erase_after=clock.to_datetime(record.erase_after),
        erased_at=clock.optional_datetime(erased_at),
        confirmed_at=clock.optional_datetime(confirmed_at),
        reopened_at=clock.optional_datetime(reopened_at),
        erased=Erased(
            rows=tally.rows + sum(one.rows for one in known),
            object_versions=tally.objects + sum(one.objects for one in known),
            unfinished_uploads=tally.uploads + sum(one.uploads for one in known),
        ),
        members=now.summary,
        earlier_chats=len(now.earlier) if record.by_user and now.earlier is not None else None,
        items=[item(member) for member in items],
        cursor=cursor,
        copies=left.copies,
        copies_complete=left.complete,
        stayed=Stayed(
            folder_files=folder_files.staying(stores, now),
            held=tally.outcomes.get("held", 0) or int(waiting_on == "hold"),
            of_unknown_user=receipt_unknown_users.sorts(pipeline, account) if record.by_user else [],
        ),
        remaining_copies=remaining,
        discovery=left.discovery,
        last_copy_lapses_at=last_lapse(remaining, state, waiting_on, answers),
        stores=answers,
        users_not_found=unmatched and unmatched[:MOST_USERS_LISTED],
        more_users_not_found=len((unmatched or [])[MOST_USERS_LISTED:]),
        notes=[*_notes(pipeline, record, tally), *left.assumptions],
    )


def with_user_ids(receipt: Receipt, user_ids: Iterable[str]) -> Receipt:
    """Name the users that matched nothing, from the request's list. The ledger has only digests."""
    if not receipt.users_not_found:
        return receipt
    ids = {keys.user_digest(receipt.account_id, one): one for one in user_ids}
    named = [one.model_copy(update={"user_id": ids.get(one.digest)}) for one in receipt.users_not_found]
    return receipt.model_copy(update={"users_not_found": named})


def last_lapse(
    remaining: list[RemainingCopy], state: State, waiting_on: WaitingOn | None, answers: Sequence[StoreAnswer]
) -> datetime | None:
    if any(one.answer == "not_asked" and one.may_hold_data for one in answers):
        return None
    ends = [copy.lapses_at for copy in remaining if copy.lapses_at is not None]
    has_end = state in ("erased", "confirmed") and waiting_on is None and len(ends) == len(remaining)
    return max(ends, default=None) if has_end else None


def _latest(*instants: int | None) -> int | None:
    return max(filter(None, instants), default=None)


def _reopened_at(stores: Stores, record: PurgeRecord) -> int | None:
    if record.kind != "account":
        return None
    policy = accounts.read(stores, record.account)
    return None if record.id == str(policy.generation) else policy.reopened_at


def item(member: Member) -> Item:
    state = None if member.link.found in ("not_found", "not_understood") else member.state
    link = member.link
    return Item(kind=link.kind, id=link.id, outcome=member.outcome, state=state, waiting_on=member.waiting_on)


def _notes(pipeline: Pipeline, record: PurgeRecord, tally: Tally) -> Iterator[str]:
    yield UNTRACKED
    if record.kind == "request":
        # Early releases did not keep the date, but every other kind of request names ids, a file or a folder.
        named = (record.progress and record.progress.id_parts) or tally.outcomes.get("not_found")
        if record.by_user:
            yield EARLIER_CHATS_OF_USER
            if "user" in tally.kinds:
                yield NEWER_USER_DATA
            if accounts.read(pipeline.stores, record.account).attached:
                yield UNSEEN_CHATS
        elif record.created_before is not None or (not named and set(tally.kinds) <= {"chat"}):
            yield EARLIER_CHATS
    by_rule = record.by_user or record.created_before is not None or record.kind == "account"
    if by_rule and accounts.read(pipeline.stores, record.account).attached:
        yield LEFT_BY_THE_APP
    yield from sources_without_root_rows(pipeline, record)
    yield from removed_sources(pipeline, record)


def sources_without_root_rows(pipeline: Pipeline, record: PurgeRecord) -> Iterator[str]:
    during = pipeline.terms.during(Span.of(record))
    if any(one.readable_until_erased for terms in during for one in terms.sources_of(record).values()):
        yield READABLE_UNTIL_ERASED
        if record.kind == "request" and (record.by_user or record.created_before is not None):
            yield DATED_BY_WHAT_IS_LEFT


def removed_sources(pipeline: Pipeline, record: PurgeRecord) -> Iterator[str]:
    for name, source in pipeline.terms.removed_before(record).items():
        yield REMOVED_SOURCE.format(name=name, store=source.store)


def without_holds(receipt: Receipt) -> Receipt:
    """For whoever may not know of a hold. What it keeps reads as not erased yet, which is true."""
    summary = receipt.members
    if summary is not None:
        outcomes = Counter(summary.outcomes)
        outcomes["pending"] += outcomes.pop("held", 0)
        waiting = {reason: count for reason, count in summary.waiting.items() if reason != "hold"}
        summary = summary.model_copy(update={"outcomes": dict(+outcomes), "waiting": waiting})
    items = list(map(item_without_hold, receipt.items))
    stayed = receipt.stayed.model_copy(update={"held": 0})
    changes = {
        "waiting_on": _unheld(receipt.waiting_on),
        "members": summary,
        "items": items,
        "stayed": stayed,
    }
    return receipt.model_copy(update=changes)


def item_without_hold(one: Item) -> Item:
    outcome = "pending" if one.outcome == "held" else one.outcome
    return one.model_copy(update={"outcome": outcome, "waiting_on": _unheld(one.waiting_on)})


def _unheld(waiting_on: WaitingOn | None) -> WaitingOn | None:
    return None if waiting_on == "hold" else waiting_on
