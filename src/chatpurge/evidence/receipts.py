"""Assembles a receipt from how far a purge has come, and from its facts (`retention/facts.py`).

A receipt is never stored. It is put together each time that it is asked for, and claims no more than its
least advanced part.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime

from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys
from chatpurge.core.model import Kind, PurgeRecord, Tally, WaitingOn
from chatpurge.core.paging import Page
from chatpurge.core.receipt import Erased, Expired, Item, Receipt, RemainingCopy, Stayed, UserHistory
from chatpurge.deployment.context import Pipeline
from chatpurge.evidence import folder_files, receipt_unknown_users
from chatpurge.ledger import accounts, holds, members
from chatpurge.ledger.members import Member
from chatpurge.purge.listing import asking_again
from chatpurge.purge.progress import purge_progress, unmatched_users
from chatpurge.purge.progress.purge_progress import PurgeProgress
from chatpurge.retention import facts
from chatpurge.retention.scope import Scope

# Keeps an answer under the 6 MB that a function may return.
MOST_USERS_LISTED = 20_000


def receipt(
    pipeline: Pipeline, account: str, kind: Kind, subject_id: str | None, cursor: str | None = None
) -> Receipt:
    """The receipt of one purge. `receipt_user.py` makes the one that covers all of a user's purges."""
    stores = pipeline.stores
    pipeline.refresh()
    own = purge_progress.find(stores, account, kind, subject_id)
    record, in_force = own[0], holds.in_force(stores, account)
    now = purge_progress.of(stores, record, in_force)
    if now.state == "confirmed" and record.confirmed_at is None:
        if asking_again.is_behind(pipeline, record):
            # A store has been added that the eraser has yet to ask.
            now = replace(now, state="erased")
        else:
            # A request is over when its last member is, a little before the eraser writes that down.
            record = record.but(confirmed_at=clock.now())
    subjects: Sequence[PurgeRecord] | None = own
    items: Page[Item] = Page([])
    if kind == "request":
        # If the request has outlived a member's record, the copies can no longer be listed one by one.
        subjects = None if any(map(unmatched_users.has_lapsed, now.members or ())) else now.subjects
        if record.progress is not None and now.tally is not None:
            record = record.but(progress=record.progress.but(tally=now.tally))
        if cursor is None and now.members is not None and len(now.members) < members.PAGE:
            listed = now.members
        else:
            listed, cursor = members.page(stores, record, cursor, in_force)
        items = Page([item(member) for member in listed], cursor)
    is_erased, reopened_at = now.state in ("erased", "confirmed"), _reopened_at(stores, record)
    erased_at = _latest(now.erased_at, *(one.erased_at for one in own)) if is_erased else None
    scope = Scope.read(
        stores, record, subjects, erased_at, is_confirmed=now.state == "confirmed", reopened_at=reopened_at
    )
    files = folder_files.staying(stores, now)
    return assemble(
        pipeline,
        scope,
        now,
        (account, kind, subject_id or account),
        items,
        files,
        own,
        reopened_at=reopened_at,
    )


def assemble(
    pipeline: Pipeline,
    scope: Scope,
    now: PurgeProgress,
    asked_for: tuple[str, Kind, str],
    items: Page[Item],
    files_in_folders: int | None,
    own: Sequence[PurgeRecord] = (),
    *,
    reopened_at: int | None = None,
    history: UserHistory | None = None,
) -> Receipt:
    """Build the receipt from a purge's progress and facts.

    `own` are the subject's own records, whose counts and dates are not in the tally of its members.
    """
    # The app can write any field of a record. So the receipt names what was asked for, which signing checks.
    account, kind, subject_id = asked_for
    record, tally, is_user = now.record, now.tally or Tally(), scope.kind == "user"
    state, waiting_on = now.state, now.waiting_on
    erased_at = scope.erased_at if state in ("erased", "confirmed") else None
    if state in ("erased", "confirmed") and scope.copies.any_pending:
        state, waiting_on = "erased", waiting_on or "provider"
    confirmed_at = _latest(tally.last_confirmed_at, *(one.confirmed_at for one in own)) or erased_at
    found = facts.of(pipeline, scope)
    unmatched = unmatched_users.of(pipeline, now)
    names_users = record.by_user and not is_user
    return Receipt(
        deployment=pipeline.config.name,
        issuer=pipeline.settings.issuer,
        issued_at=clock.to_datetime(clock.now()),
        account_id=account,
        kind=kind,
        id=subject_id,
        user_id=subject_id if is_user else None,
        users=(record.progress and record.progress.users) or 1 if names_users else None,
        state=state,
        waiting_on=waiting_on,
        reason=record.reason,
        expired=Expired.of(record.expiry),
        ticket=record.ticket,
        request_id=record.request_id,
        created_before=clock.optional_datetime(record.created_before if kind == "request" else None),
        grace_ends_at=clock.optional_datetime(record.grace_ends_at),
        hidden_at=clock.optional_datetime(record.hidden_at),
        erase_after=clock.to_datetime(record.erase_after),
        erased_at=clock.optional_datetime(erased_at),
        confirmed_at=clock.optional_datetime(confirmed_at if scope.is_done else None),
        reopened_at=clock.optional_datetime(reopened_at),
        erased=Erased(
            rows=tally.rows + sum(one.rows for one in own),
            object_versions=tally.objects + sum(one.objects for one in own),
            unfinished_uploads=tally.uploads + sum(one.uploads for one in own),
        ),
        members=now.summary,
        earlier_chats=len(now.earlier) if names_users and now.earlier is not None else None,
        items=list(items.items),
        cursor=items.cursor,
        copies=scope.copies.listed(),
        copies_complete=scope.copies.complete,
        stayed=Stayed(
            folder_files=files_in_folders,
            held=tally.outcomes.get("held", 0) or int(waiting_on == "hold"),
            of_unknown_user=receipt_unknown_users.sorts(pipeline, account) if record.by_user else [],
        ),
        remaining_copies=[RemainingCopy.of(fact) for fact in found.remaining],
        last_copy_lapses_at=_last_lapse(found) if erased_at and not waiting_on else None,
        discovery=found.discovery,
        stores=found.stores,
        notes=[str(note) for note in found.notes],
        note_phrases=found.notes,
        history=history,
        users_not_found=unmatched and unmatched[:MOST_USERS_LISTED],
        more_users_not_found=len((unmatched or [])[MOST_USERS_LISTED:]),
    )


def with_user_ids(receipt: Receipt, user_ids: Iterable[str]) -> Receipt:
    """Name the users that matched nothing, from the request's list. The ledger has only digests."""
    if not receipt.users_not_found:
        return receipt
    ids = {keys.user_digest(receipt.account_id, one): one for one in user_ids}
    named = [one.model_copy(update={"user_id": ids.get(one.digest)}) for one in receipt.users_not_found]
    return receipt.model_copy(update={"users_not_found": named})


def _last_lapse(found: facts.Facts) -> datetime | None:
    """When the last remaining copy lapses. None unless every copy has an end and no store was missed."""
    ends = [fact.lapses_at for fact in found.remaining if fact.lapses_at is not None]
    was_missed = any(one.answer == "not_asked" and one.may_hold_data for one in found.stores)
    return None if was_missed or len(ends) < len(found.remaining) else max(ends, default=None)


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


def without_holds(receipt: Receipt) -> Receipt:
    """For a reader who may not learn of a hold. What is held then reads as not erased yet, which is true."""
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
