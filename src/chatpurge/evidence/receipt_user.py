"""One receipt for every chat that a user has had, however it went.

The danger is saying `confirmed` of a user who still has chats. So every source is searched before the
ledger is read: a chat that is hidden meanwhile is then seen twice, and never missed.
"""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import ConfigDict

from chatpurge.core import clock, keys, rules
from chatpurge.core.clock import Deadline
from chatpurge.core.errors import Conflict, NotFound
from chatpurge.core.keys import Key
from chatpurge.core.model import PurgeRecord, Selection, State
from chatpurge.core.paging import Cursor
from chatpurge.core.receipt import Erased, Item, Members, Receipt, Stayed, UserHistory
from chatpurge.deployment.context import Pipeline
from chatpurge.evidence import receipt_unknown_users, receipts
from chatpurge.ledger import accounts, coverage, holds, members, records
from chatpurge.ledger.members import Link, Member
from chatpurge.purge.progress import earlier_chats
from chatpurge.retention import kept_by_stores, remaining_copies, store_answers

ITEMS_A_PAGE = 5000
_STATES: tuple[State, ...] = ("hidden", "erased", "confirmed")


class _Position(Cursor):
    """How far the search of the sources has come and what it has found; then, the records listed."""

    model_config = ConfigDict(frozen=False)

    search: str | None = None
    searched: bool = False
    living: int = 0
    folder_files: int = 0
    # The index lags, so it may not know yet of a chat that the search found hidden.
    any_hidden: bool = False
    listed_up_to: str = ""


def receipt(
    pipeline: Pipeline,
    account: str,
    user: str,
    cursor: str | None,
    deadline: Deadline,
    most: int | None = None,
) -> Receipt:
    stores, now = pipeline.stores, clock.now()
    pipeline.terms.refresh()
    pipeline.findings.refresh()
    at = _Position.read(cursor)
    living, hidden = _search(pipeline, account, user, at, deadline)
    indexed = earlier_chats.indexed(stores, [keys.user_digest(account, user)])
    if indexed is None:
        raise Conflict(
            f"a user's receipt cannot be made from more than {earlier_chats.MOST:,} records, nor while an "
            "upgrade is still indexing them; ask for the receipt of a request"
        )
    known = records.read_many(stores, {*indexed, *hidden} - living.keys()).values()
    requests = sorted((one for one in known if one.kind == "request"), key=lambda one: one.hidden_at or 0)
    purges = sorted((one for one in known if one.kind != "request"), key=lambda one: one.key.sk)
    if at.searched and not (purges or at.living):
        raise NotFound(
            f"no chat of user {user!r} of account {account!r} was found, stored or erased: "
            "the id is wrong, their receipts have lapsed, or their app is only observed"
        )

    in_force = holds.in_force(stores, account)
    own = [
        Member(
            Link(kind=one.kind, id=one.id, found="taken", expires_at=0),
            one,
            members.waiting_on(one, in_force),
        )
        for one in purges
    ]
    whole = _as_request(pipeline, account, user, purges, requests)
    tally = members.count(whole, own)
    is_open = at.living or at.any_hidden or not at.searched
    state: State = "hidden" if is_open else min((one.state for one in purges), key=_STATES.index)
    waiting_on = rules.worst_wait(tally)
    erased_at = tally.last_erased_at if all(one.state != "hidden" for one in purges) else None
    left = remaining_copies.gather(pipeline, whole, purges, erased_at)
    if state != "hidden" and left.pending:
        state, waiting_on = "erased", waiting_on or "provider"

    unlisted = [one for one in own if at.searched and one.record and one.record.key.sk > at.listed_up_to]
    page = unlisted[: most or ITEMS_A_PAGE]
    if page and page[-1].record:
        at.listed_up_to = page[-1].record.key.sk
    summary = dict(tally) | {
        "total": tally.total + at.living,
        "kinds": Counter(tally.kinds) + Counter(chat=at.living),
        "outcomes": Counter(tally.outcomes) + Counter(living=at.living),
    }
    answers = store_answers.of(pipeline, whole, purges, left, is_done=state == "confirmed")
    attached = accounts.read(stores, account).attached
    return Receipt(
        deployment=pipeline.config.name,
        issuer=pipeline.settings.issuer,
        issued_at=clock.to_datetime(now),
        account_id=account,
        kind="user",
        id=user,
        user_id=user,
        state=state,
        waiting_on=waiting_on,
        reason=whole.reason,
        ticket=whole.ticket,
        request_id=whole.request_id,
        grace_ends_at=None,
        hidden_at=clock.optional_datetime(max((one.hidden_at or 0 for one in purges), default=None)),
        erase_after=clock.to_datetime(max((one.erase_after for one in purges), default=now)),
        erased_at=clock.optional_datetime(None if state == "hidden" else erased_at),
        confirmed_at=clock.optional_datetime(tally.last_confirmed_at if state == "confirmed" else None),
        reopened_at=None,
        erased=Erased(rows=tally.rows, object_versions=tally.objects, unfinished_uploads=tally.uploads),
        members=Members(**summary, complete=at.searched),
        items=[*living.values(), *map(receipts.item, page)],
        cursor=None if at.searched and len(page) == len(unlisted) else at.text(),
        copies=left.copies,
        copies_complete=left.complete,
        stayed=Stayed(
            folder_files=at.folder_files,
            held=tally.outcomes.get("held", 0),
            of_unknown_user=receipt_unknown_users.sorts(pipeline, account),
        ),
        stores=answers,
        remaining_copies=left.remaining,
        discovery=left.discovery,
        last_copy_lapses_at=receipts.last_lapse(left.remaining, state, waiting_on, answers),
        history=UserHistory(
            since=clock.to_datetime(coverage.records_since(stores, now)),
            reasons=Counter(one.reason for one in purges if one.kind == "chat"),
            tickets=sorted({one.ticket for one in known if one.ticket}),
        ),
        notes=[
            receipts.UNTRACKED,
            *([receipts.NEWER_USER_DATA] if "user" in tally.kinds else []),
            *([receipts.UNSEEN_CHATS, receipts.LEFT_BY_THE_APP] if attached else []),
            *receipts.sources_without_root_rows(pipeline, whole),
            *receipts.removed_sources(pipeline, whole.but(hidden_at=now)),
            *left.assumptions,
        ],
    )


def _search(
    pipeline: Pipeline, account: str, user: str, at: _Position, deadline: Deadline
) -> tuple[dict[Key, Item], set[Key]]:
    """Move `at` on. Gives the chats that no purge is erasing, and the keys of those that one is."""
    living: dict[Key, Item] = {}
    hidden: set[Key] = set()
    if at.searched:
        return living, hidden
    for found in pipeline.search(account, Selection(user=user, with_files=True), at.search):
        if found.errors:
            raise Conflict("a source could not be searched; try again")
        purges = records.read_many(pipeline.stores, (one.subject.key for one in found.targets))
        chats = list(found.not_understood)
        for target in found.targets:
            record = purges.get(target.subject.key)
            if not target.writes and record is not None and record.state != "confirmed":
                hidden.add(record.key)
                at.any_hidden |= record.state == "hidden"
            elif target.subject.kind == "file":
                at.folder_files += bool(target.writes)
            else:
                chats.append(target.subject)
        for one in chats:
            living[one.key] = Item(kind="chat", id=one.id, outcome="living", state=None, waiting_on=None)
        at.search, at.searched = found.cursor, found.cursor is None
        if deadline.passed or len(living) >= ITEMS_A_PAGE:
            break
    at.living += len(living)
    return living, hidden


def _as_request(
    pipeline: Pipeline,
    account: str,
    user: str,
    purges: Sequence[PurgeRecord],
    requests: Sequence[PurgeRecord],
) -> PurgeRecord:
    """As if one request, which is never stored, had covered them all. It has the last one's cause."""
    last = requests[-1] if requests else max(purges, key=lambda one: one.hidden_at or 0, default=None)
    return PurgeRecord(
        account=account,
        kind="request",
        id=keys.user_digest(account, user),
        user=keys.user_digest(account, user),
        reason=last.reason if last else "purged",
        ticket=last and last.ticket,
        request_id=last and last.request_id,
        state="hidden",
        hidden_at=min(filter(None, (one.hidden_at for one in purges)), default=clock.now()),
        erase_after=0,
        remaining=json.dumps(list(_left_by(pipeline, account, requests))),
    )


def _left_by(pipeline: Pipeline, account: str, requests: Sequence[PurgeRecord]) -> Iterator[dict[str, Any]]:
    """A request outlives the records of its members, and keeps what they left.

    But a later request for the whole user asks the stores that it left out, and takes the user's own data.
    """
    whole = [
        one for one in requests if one.state == "confirmed" and one.progress and one.progress.whole_users
    ]
    enforced = (one for one in pipeline.terms.present.holding(account).values() if one.enforced)
    outdated = {kept_by_stores.UNTOUCHED, *(one.if_observed.what for one in enforced if one.if_observed)}
    stores = pipeline.terms.present.stores_of(account).values()
    outdated |= {kept.what for one in stores for kept in kept_by_stores.keeps(one) if kept.goes_with_user}
    for request in requests:
        is_repeated = bool(whole) and (request.hidden_at or 0) < (whole[-1].hidden_at or 0)
        lines = json.loads(request.remaining or "[]")
        yield from (line for line in lines if not (is_repeated and line["what"] in outdated))
