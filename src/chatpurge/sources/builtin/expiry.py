"""Finding what has expired in the built-in store, at a cost that follows the accounts that are due."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from chatpurge.aws.dynamo import Refused
from chatpurge.aws.parallel import try_each
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_index, in_partition, key_of, position_of
from chatpurge.core import clock, keys, rules
from chatpurge.core.keys import Key
from chatpurge.core.model import VERSION, AccountPolicy, Stored, Subject
from chatpurge.core.paging import Cursor
from chatpurge.ledger import accounts, copies, sweep_times
from chatpurge.ledger.hiding import Target
from chatpurge.sources.builtin import expiry_queues, lost_chats
from chatpurge.sources.builtin.expiry_queues import Queue
from chatpurge.sources.builtin.rows import VISIBLE, ChatRow
from chatpurge.sources.builtin.search import PAGE, account_copies
from chatpurge.sources.protocol import SearchPage

# How many accounts are searched in parallel. An account with a large backlog does not delay the others.
ACCOUNTS_AT_ONCE = 25
# If fewer accounts are due, a sweep searches the next ones early. That spreads the daily searches over the
# day, and in a small deployment every sweep searches every account.
ACCOUNTS_AT_LEAST = 12
_PLACES_A_WORKER = 4
# Pages of one account that are hidden at once. More would only be throttled: its chats share an index key.
_SPANS_AN_ACCOUNT = 5
# A chat whose row a restore has lost is in no index, and is found by the ledger's pointers to its provider
# copies. One sweep reads at most this many pointers, in this many queries.
POINTERS_A_SWEEP = 2000
_STEPS_A_SWEEP = 50


class _Walk(Stored):
    """The progress of the search for lost chats. It reads all pointers, at most once a day."""

    version: int = VERSION
    started_at: int = 0
    account: str | None = None
    position: str | None = None
    after_account: str | None = None


class _Place(NamedTuple):
    """How far the search of one account has come."""

    account: str
    in_copies: bool = False
    cursor: str | None = None
    # A span of the queue's dates. Whoever searches the span of `created` that has no `up_to` then searches
    # the account's copies.
    after: int | None = None
    up_to: int | None = None
    queue: Queue = "created"


class _RoundCursor(Cursor):
    """The progress of a round, which is one search of all the accounts that are due."""

    more_accounts: bool = True
    after_account: str | None = None
    unfinished: tuple[_Place, ...] = ()
    # This stays fixed during a round, so that the round ends even if accounts keep falling due.
    due_by: int | None = None
    # True for one worker's part of a round. When such a cursor ends, the round may still go on.
    is_share: bool = False


def _with_more_accounts(stores: Stores, at: _RoundCursor, places: int, at_least: int = 0) -> _RoundCursor:
    if not at.more_accounts or len(at.unfinished) >= places:
        return at
    due_by, room = at.due_by or clock.now(), places - len(at.unfinished)
    names, after = sweep_times.due_page(stores, due_by, at.after_account, room, at_least=at_least)
    unfinished = (*at.unfinished, *map(_Place, names))
    return at.but(more_accounts=after is not None, after_account=after, due_by=due_by, unfinished=unfinished)


def share_out(stores: Stores, cursor: str, workers: int) -> tuple[list[str], str]:
    at, room = _RoundCursor.read(cursor), workers * _PLACES_A_WORKER
    places = list(at.unfinished)
    for account in dict.fromkeys(place.account for place in at.unfinished):
        own = [place for place in places if place.account == account]
        # Half of the workers' capacity is kept for the accounts that are still to come.
        more = min(_SPANS_AN_ACCOUNT - len(own), room // 2 - len(places))
        if more > 0 and (under_way := [place for place in own if place.cursor and not place.in_copies]):
            cutoffs = rules.cutoffs(accounts.read(stores, account), clock.now())
            widest = max(under_way, key=lambda place: _last(place, cutoffs) - _reached(place))
            places.remove(widest)
            places += _divided(widest, _newest(stores, widest, _last(widest, cutoffs)), more + 1)
    at = _with_more_accounts(stores, at.but(unfinished=tuple(places)), room)
    now, later = at.unfinished[:room], at.unfinished[room:]
    shares = [now[first::workers] for first in range(min(workers, len(now)))]
    texts = [_RoundCursor(more_accounts=False, unfinished=own, is_share=True).text() for own in shares]
    return texts, at.but(unfinished=later).text()


def _reached(place: _Place) -> int:
    return int(position_of(place.cursor or "")[keys.BY_AGE.sort])


def _last(place: _Place, cutoffs: rules.Cutoffs) -> int:
    return place.up_to or expiry_queues.due_up_to(place.queue, cutoffs)


def _newest(stores: Stores, place: _Place, up_to: int) -> int:
    """The date of the last entry that is due. Workers divide only the time up to that entry."""
    chats = expiry_queues.span(place.account, place.queue, None, up_to)
    rows = stores.chats.first_page(chats, index=keys.BY_AGE, limit=1, backwards=True).rows
    return int(rows[0][keys.BY_AGE.sort]) if rows else 0


def _divided(place: _Place, end: int, parts: int) -> list[_Place]:
    """Split the rest of an account's search into spans of time, with no gap and no overlap."""
    start = _reached(place)
    if end - start < parts:
        return [place]
    bounds = [*(start + (end - start) * part // parts for part in range(1, parts)), place.up_to]
    others = (place._replace(cursor=None, after=after, up_to=up_to) for after, up_to in pairwise(bounds))
    return [place._replace(up_to=bounds[0]), *others]


def gather(rest: str, following: Sequence[str]) -> str:
    places = (place for text in (rest, *following) for place in _RoundCursor.read(text).unfinished)
    return _RoundCursor.read(rest).but(unfinished=tuple(places)).text()


def find_expired(stores: Stores, cursor: str | None) -> SearchPage:
    at_least = ACCOUNTS_AT_LEAST if cursor is None else 0
    at = _with_more_accounts(stores, _RoundCursor.read(cursor), ACCOUNTS_AT_ONCE, at_least)
    places, later = at.unfinished[:ACCOUNTS_AT_ONCE], at.unfinished[ACCOUNTS_AT_ONCE:]
    results = try_each(lambda place: _search(stores, place), places, stores.threads)
    pages = [result for result in results if not isinstance(result, Exception)]
    at = at.but(unfinished=(*later, *(place for _, following in pages for place in following)))
    cursor = at.text() if at.more_accounts or at.unfinished else None
    # The search for lost chats comes last, so that it cannot delay the expired ones.
    lost = [] if cursor or at.is_share else try_each(_lost_and_expired, [stores], 1)
    failed = sum(isinstance(result, Exception) for result in (*results, *lost))
    failed += sum(found.errors for found, _ in pages)
    targets = [target for found, _ in pages for target in found.targets]
    targets += [target for own in lost if isinstance(own, list) for target in own]
    return SearchPage(targets, cursor, errors=failed)


def _lost_and_expired(stores: Stores) -> list[Target]:
    """Find expired chats whose rows a restore has lost. Before expiry, an operator may copy the rows back."""
    lost_chats.note_table(stores, has_lost=False)
    walk = _Walk.model_validate(stores.ledger.get(keys.LOST_CHATS) or {})
    if walk.account is None and walk.after_account is None:
        if clock.now() < walk.started_at + clock.DAY:
            return []
        walk = _Walk(started_at=clock.now())
    targets: list[Target] = []
    left = POINTERS_A_SWEEP
    try:
        for _ in range(_STEPS_A_SWEEP):
            account, position = walk.account, walk.position
            if account is None:
                names, after = accounts.directory_page(stores, keys.TRACKING_ACCOUNTS, walk.after_account, 1)
                account, walk = next(iter(names), None), walk.but(after_account=after)
            # The position moves on before the search, so that a failing account does not block the others.
            walk = walk.but(account=None, position=None)
            if account is not None:
                found, count = _lost_in(stores, account, position, left)
                targets += found.targets
                walk, left = walk.but(account=found.cursor and account, position=found.cursor), left - count
            if left <= 0 or (walk.account is None and walk.after_account is None):
                break
    finally:
        stores.db.commit(stores.ledger.put(keys.LOST_CHATS, walk.row()))
    if targets:
        lost_chats.note_table(stores, has_lost=True)
    return targets


def _lost_in(stores: Stores, account: str, position: str | None, limit: int) -> tuple[SearchPage, int]:
    now = clock.now()
    cutoffs = rules.cutoffs(accounts.read(stores, account), now)

    def has_expired(chat: Subject) -> bool:
        # A lost chat's first and last copies are all that is known of its creation and its activity.
        times = [one.tracked_at for one in copies.all_pending(stores, account, keys.own_copies(chat.path))]
        return bool(times) and cutoffs.have_passed(rules.Dates(min(times), max(times)))

    pointers = in_partition(keys.pointers_partition(account))
    page = stores.ledger.page(pointers, attributes=("path", "tracked_at"), limit=limit, cursor=position)
    old = (row for row in page.rows if row["tracked_at"] <= cutoffs.unwritten)
    lost = lost_chats.targets(stores, lost_chats.of_pointers(stores, account, old))
    expired = [one for one in lost if not cutoffs.counts_activity or has_expired(one.subject)]
    return SearchPage(expired, page.cursor), len(page.rows)


def _search(stores: Stores, place: _Place) -> tuple[SearchPage, list[_Place]]:
    """Search one page. Returns what has expired, and the places where the search goes on."""
    # The clock is read before the policy, or a period that has changed could be applied to a later time.
    now = clock.now()
    policy = accounts.read(stores, place.account)
    cutoffs, places = rules.cutoffs(policy, now), [place]
    if place == _Place(place.account):
        due = _due_times(stores, policy, cutoffs)
        if (soonest := min(due.values(), default=None)) is None or soonest > now:
            # An account is postponed only when it has nothing expired, because hiding a chat can still fail.
            sweep_times.put_off(stores, policy, now, soonest)
            return SearchPage([]), []
        places = [place._replace(queue=queue) for queue, at in due.items() if at <= now]
    pages = [_page(stores, policy, cutoffs, one) for one in places]
    targets = [target for found, _ in pages for target in found.targets]
    errors = sum(found.errors for found, _ in pages)
    return SearchPage(targets, errors=errors), [following for _, following in pages if following is not None]


def _page(
    stores: Stores, policy: AccountPolicy, cutoffs: rules.Cutoffs, place: _Place
) -> tuple[SearchPage, _Place | None]:
    found = SearchPage([])
    # The purge of an offboarded account hides its chats, so the sweep leaves them alone.
    if not place.in_copies and policy.closed_at is None:
        due = expiry_queues.span(place.account, place.queue, place.after, _last(place, cutoffs))
        page = stores.chats.page(due, index=keys.BY_AGE, limit=PAGE, cursor=place.cursor)
        found = _expired_among(stores, policy, cutoffs, list(map(key_of, page.rows)))
        if page.cursor is not None:
            return found, place._replace(cursor=page.cursor)
    if place.up_to is not None or place.queue != "created":
        return found, None
    up_to = cutoffs.unwritten if policy.closed_at is None else cutoffs.now
    own = account_copies(stores, place.account, up_to, place.cursor if place.in_copies else None)
    following = None if own.cursor is None else _Place(place.account, True, own.cursor)
    return replace(found, targets=[*found.targets, *own.targets]), following


def _expired_among(
    stores: Stores, policy: AccountPolicy, cutoffs: rules.Cutoffs, entries: Sequence[Key]
) -> SearchPage:
    """The expired chats among a queue's entries. The other entries are moved out of later sweeps' way."""
    chats = {entry: expiry_queues.chat_of(policy.account, entry) for entry in entries}
    # The index can lag, and knows only one of a chat's dates, so the row decides.
    rows = stores.chats.get_many(chats.values(), expiry_queues.WITHOUT_CONTENT)
    targets, moves = [], []
    for entry, key in chats.items():
        chat = ChatRow.model_validate(rows[key]) if key in rows else None
        chat = chat and expiry_queues.with_activity(stores, chat, cutoffs)
        if chat is not None and expiry_queues.has_expired(chat, cutoffs):
            targets.append(_target(stores, policy, chat))
        if chat is None or chat.hidden_at is not None:
            moves += [[expiry_queues.dismiss(stores, entry)]] if entry != key else []
        elif chat.created_at <= cutoffs.active and not expiry_queues.has_expired(chat, cutoffs):
            moves.append(expiry_queues.postpone(stores, chat))
    failures = [one for one in stores.db.commit_each(moves) if one and not isinstance(one, Refused)]
    return SearchPage(targets, errors=len(failures))


def _target(stores: Stores, policy: AccountPolicy, chat: ChatRow) -> Target:
    if chat.hidden_at is not None:
        return chat.target(stores)
    expiry = rules.end(policy, chat.expiry_dates)
    # A write that lands first keeps an idle chat. It cannot keep any other, so it must not delay those.
    when = expiry_queues.still_idle(chat) if expiry.by == "last_activity" else VISIBLE
    return Target(chat.subject, [chat.hiding(stores, when)], chat.user, expiry=expiry)


def _due_times(stores: Stores, policy: AccountPolicy, cutoffs: rules.Cutoffs) -> dict[Queue, int]:
    """When each queue's first entry falls due. The copies that only the account owns count with `created`."""
    copy_at = _oldest_copy(stores, policy.account)
    if policy.closed_at is not None:
        return {} if copy_at is None else {"created": copy_at}
    due: dict[Queue, int] = {}
    for queue in expiry_queues.in_use(cutoffs):
        entries = in_index(keys.BY_AGE, expiry_queues.partition(policy.account, queue))
        first = stores.chats.first_page(entries, index=keys.BY_AGE, limit=1).rows
        dates = [int(row[keys.BY_AGE.sort]) for row in first]
        dates += [copy_at] if queue == "created" and copy_at is not None else []
        if dates and (at := expiry_queues.due_at(queue, policy, min(dates))) is not None:
            due[queue] = at
    return due


def _oldest_copy(stores: Stores, account: str) -> int | None:
    """When the oldest copy that only the account owns was tracked.

    An account with any tracked copy is also registered here for the search for lost chats.
    """

    def first(prefix: str) -> str | None:
        pointers = in_partition(keys.pointers_partition(account), prefix)
        rows = stores.ledger.first_page(pointers, attributes=(keys.SORT,), limit=1).rows
        return rows[0][keys.SORT] if rows else None

    if first("") is None:
        return None
    if stores.ledger.get(keys.listed_account(keys.TRACKING_ACCOUNTS, account)) is None:
        accounts.add_to_directory(stores, account, keys.TRACKING_ACCOUNTS)
    own = first(keys.ACCOUNT_COPIES)
    return None if own is None else int(own.removeprefix(keys.ACCOUNT_COPIES).split("-")[0])
