"""Listing an account's living chats, by creation or by activity."""

import heapq
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, groupby, islice, takewhile
from typing import NamedTuple

from boto3.dynamodb.conditions import Attr, ConditionBase
from botocore.exceptions import ClientError

from chatpurge.aws.clients import error_code
from chatpurge.aws.parallel import each
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import cursor_at, in_index, in_partition
from chatpurge.core import keys, validate
from chatpurge.core.errors import Gone, InvalidInput
from chatpurge.ledger import accounts
from chatpurge.sources.builtin import expiry_queues
from chatpurge.sources.builtin.rows import ACTIVITY_STEP, end_of_step
from chatpurge.store.chat import Chat, look_up_activity
from chatpurge.store.visibility import View

_PAGE = 200
# More than DynamoDB reads in one call.
_MOST_ROWS = 10_000
_CURSOR = re.compile(r"([0-9]{1,13})\.(~?[A-Za-z0-9_-]+)")


class ChatPage(list[Chat]):
    # Pass it back for the next page. None when there is no more.
    cursor: str | None = None


class _Position(NamedTuple):
    at: int
    chat_id: str

    def __str__(self) -> str:
        return f"{self.at}.{keys.encode(self.chat_id)}"


def _parse(cursor: str) -> _Position:
    # A cursor comes back from a browser, so it may be anything.
    if isinstance(cursor, str) and (parts := _CURSOR.fullmatch(cursor)):
        with suppress(ValueError):
            return _Position(int(parts[1]), validate.identifier("cursor", keys.decode(parts[2])))
    raise InvalidInput("cursor must be the cursor of an earlier page")


def chats(
    stores: Stores,
    account: str,
    user: str | None,
    folder_id: str | None,
    limit: int | None,
    cursor: str | None,
) -> ChatPage:
    page = ChatPage()
    size = _PAGE if limit is None else min(limit + 1, _PAGE)
    folders = [] if folder_id is None else [folder_id]
    after = None if cursor is None else _parse(cursor)
    if user is None and folder_id is None and accounts.read(stores, account).has_counted_activity:
        batches = _candidates_with_busy(stores, account, after, size)
    else:
        batches = _candidates(stores, account, user, folder_id, after, size)
    for candidates in batches:
        view = View(stores, account, chats=[candidate.chat_id for candidate in candidates], folders=folders)
        if folder_id is not None:
            try:
                view.folder(folder_id)
            except Gone:
                break
        unexpired = list(takewhile(lambda candidate: candidate.at > view.cutoffs.created, candidates))  # noqa: B023
        for candidate in unexpired:
            with suppress(Gone):
                row = view.chat(candidate.chat_id)
                if user is not None and row.user != user:
                    continue
                if len(page) == limit:
                    page.cursor = str(_Position(page[-1]._row.created_at, page[-1].id))
                    return page
                page.append(Chat(stores, row, view.policy))
        if len(unexpired) < len(candidates) or view.policy.closed_at is not None:
            break
    return page


def _candidates(
    stores: Stores, account: str, user: str | None, folder_id: str | None, after: _Position | None, size: int
) -> Iterator[list[_Position]]:
    # The position is rebuilt around this account's own keys, so a forged cursor reaches no other.
    where: ConditionBase | None = None
    if folder_id is not None:
        index, where = None, Attr("hidden_at").not_exists()
        if user is not None:
            where &= Attr("user").eq(user)
        listing = in_partition(keys.folder_partition(account, folder_id), keys.MEMBER_ROWS)
        start = after and keys.folder_member(account, folder_id, *after)._asdict()
    else:
        index = keys.BY_AGE if user is None else keys.BY_USER
        partition = keys.account_partition(account) if user is None else keys.user_key(account, user)
        listing = in_index(index, partition)
        start = after and keys.chat(account, after.chat_id)._asdict() | {
            index.partition: partition,
            index.sort: after.at,
        }
    cursor = cursor_at(start) if start else None
    rows = size
    # Both sizes grow while the answer is not full, so that a run of hidden chats takes few calls.
    while True:
        page = stores.chats.page(listing, index=index, where=where, limit=rows, cursor=cursor, backwards=True)
        found = (
            _Position(int(row["created_at"]), keys.decode(row[keys.SORT].split("#")[-1])) for row in page.rows
        )
        while some := list(islice(found, size)):
            yield some
            size = min(2 * size, _PAGE)
        if (cursor := page.cursor) is None:
            return
        rows = min(8 * rows, _MOST_ROWS)


def _candidates_with_busy(
    stores: Stores, account: str, after: _Position | None, size: int
) -> Iterator[list[_Position]]:
    """An account's chats, of which sweeps have moved the busy old ones to a queue of their own."""
    queues = (
        in_index(keys.BY_AGE, expiry_queues.partition(account, queue), up_to=after and after.at)
        for queue in ("created", "busy")
    )
    merged = heapq.merge(*(_newest_first(stores, keys.BY_AGE, one, _PAGE) for one in queues), reverse=True)
    # While a chat moves, the index can have it in both queues.
    found = (one for one, _ in groupby(merged) if after is None or one < after)
    while some := list(islice(found, size)):
        yield some
        size = min(2 * size, _PAGE)


def _newest_first(
    stores: Stores, index: keys.Index, entries: ConditionBase, limit: int
) -> Iterator[_Position]:
    rows = stores.chats.rows(entries, index=index, limit=limit, backwards=True)
    found = (_Position(int(row[index.sort]), keys.decode(row[keys.SORT].split("#")[-1])) for row in rows)
    # An index orders the entries of one instant as it likes.
    for _, tied in groupby(found, lambda one: one.at):
        yield from sorted(tied, reverse=True)


def by_activity(
    stores: Stores,
    account: str,
    user: str | None,
    folder_id: str | None,
    limit: int | None,
    cursor: str | None,
) -> ChatPage:
    after = None if cursor is None else _parse(cursor)
    if user is not None and folder_id is None and limit is not None:
        try:
            return _from_indexes(stores, account, user, limit, after)
        except ClientError as error:
            # After an upgrade, DynamoDB refuses the index until it has filled it.
            if error_code(error) != "ValidationException":
                raise
    every = chats(stores, account, user, folder_id, None, None)
    look_up_activity(every)
    every.sort(key=_activity, reverse=True)
    rest = [chat for chat in every if after is None or _activity(chat) < after]
    page = ChatPage(rest[:limit])
    page.cursor = str(_activity(page[-1])) if len(page) < len(rest) else None
    return page


def _activity(chat: Chat) -> _Position:
    return _Position(chat._as_fetched.last_active, chat.id)


def _from_indexes(stores: Stores, account: str, user: str, limit: int, after: _Position | None) -> ChatPage:
    """A page of a user's chats by activity. Chats that were never written to come from the index of users.

    The index of activity may round a chat's time up to five minutes, and only the chat itself has the
    exact time. So chats are read until no further entry of the index could belong on the page.
    """

    def may_follow_cursor(entry: _Position) -> bool:
        return after is None or entry < after or entry.at % ACTIVITY_STEP == 0

    def entries(index: keys.Index) -> Iterator[_Position]:
        own = in_index(index, keys.user_key(account, user), up_to=after and end_of_step(after.at))
        return filter(may_follow_cursor, _newest_first(stores, index, own, min(2 * limit + 4, _PAGE)))

    def begun(index: keys.Index) -> Iterator[_Position]:
        rest = entries(index)
        return chain(list(islice(rest, 1)), rest)

    def first_of_each_chat() -> Iterator[_Position]:
        seen = set()
        for one in heapq.merge(*each(begun, (keys.BY_ACTIVITY, keys.BY_USER), stores.threads), reverse=True):
            if one.chat_id not in seen:
                seen.add(one.chat_id)
                yield one

    found: list[tuple[_Position, Chat]] = []
    candidates, size = first_of_each_chat(), limit + 1
    while some := list(islice(candidates, min(size, _PAGE))):
        view = View(stores, account, chats=[one.chat_id for one in some])
        living = {}
        for candidate in some:
            with suppress(Gone):
                living[candidate] = Chat(stores, view.chat(candidate.chat_id), view.policy)
        look_up_activity([*living.values()])
        for candidate, chat in living.items():
            if after is None or _activity(chat) < after:
                found.append((min(candidate, _activity(chat)), chat))
        found.sort(key=lambda one: one[0], reverse=True)
        if len(found) > limit and some[-1] <= found[limit - 1][0]:
            break
        size *= 2
    # The index can lag behind the rows, so the rows decide the order within a page.
    page = ChatPage(sorted((chat for _, chat in found[:limit]), key=_activity, reverse=True))
    page.cursor = str(found[limit - 1][0]) if len(found) > limit else None
    return page
