"""Counting the chats of the built-in store that another retention rule, or a later time, would expire.

A count guards a change that cannot be undone, so where it is not exact it is too high and never too low.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

from boto3.dynamodb.conditions import Attr

from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition, key_of
from chatpurge.core import keys, paging
from chatpurge.core.clock import Deadline
from chatpurge.core.keys import Key
from chatpurge.core.rules import Cutoffs
from chatpurge.sources.builtin import expiry_queues
from chatpurge.sources.builtin.expiry_queues import Queue
from chatpurge.sources.builtin.rows import IDS_ONLY, ChatRow
from chatpurge.sources.builtin.search import PAGE

# So many chats of each queue are read, and all further ones are taken to expire. This is a number and not a
# time limit, because a count that differed from one call to the next would look like growth.
MOST_READ = 20_000


def readable(
    stores: Stores, account: str, present: Cutoffs, cutoffs: Sequence[Cutoffs], deadline: Deadline
) -> list[int]:
    """For each of the cutoffs, how many chats it expires that the present ones do not."""
    if all(map(present.cover, cutoffs)):
        return [0] * len(cutoffs)
    furthest = Cutoffs(*map(max, zip(present, *cutoffs, strict=True)))
    # If only creation counts, the index counts most chats by itself. The rows that are read correct it.
    by_index = not furthest.counts_activity
    counts = [_count(stores, account, "created", present.created, one) if by_index else 0 for one in cutoffs]
    candidates: list[Key] = []
    for queue in expiry_queues.in_use(furthest)[by_index:]:
        entries, unread = _entries(stores, account, queue, furthest, cutoffs)
        candidates += (expiry_queues.chat_of(account, entry) for entry in entries)
        counts = list(map(sum, zip(counts, unread, strict=True)))
    if not candidates and not any(counts):
        return counts
    deleted = {chat.key: chat for chat in _in_deleted_folders(stores, account, deadline)}
    read = map(ChatRow.model_validate, stores.chats.get_many(candidates, IDS_ONLY).values())
    for chat in ({one.key: one for one in read if one.hidden_at is None} | deleted).values():
        is_readable = chat.key not in deleted and not expiry_queues.has_expired(chat, present)
        for number, limits in enumerate(cutoffs):
            counts[number] += is_readable and expiry_queues.has_expired(chat, limits)
            counts[number] -= by_index and present.created < chat.created_at <= limits.created
    return [max(0, count) for count in counts]


def _count(stores: Stores, account: str, queue: Queue, after: int | None, cutoffs: Cutoffs) -> int:
    up_to = expiry_queues.due_up_to(queue, cutoffs)
    if after is not None and up_to <= after:
        return 0
    due = expiry_queues.span(account, queue, after, up_to)
    return sum(page.count for page in stores.chats.pages(due, index=keys.BY_AGE, count_only=True))


def _entries(
    stores: Stores, account: str, queue: Queue, furthest: Cutoffs, cutoffs: Sequence[Cutoffs]
) -> tuple[list[Key], list[int]]:
    """The queue's first entries that may be due, and for each of the cutoffs how many more there are."""
    due = expiry_queues.span(account, queue, None, expiry_queues.due_up_to(queue, furthest))
    rows = list(islice(stores.chats.rows(due, index=keys.BY_AGE), MOST_READ))

    def unread(limits: Cutoffs) -> int:
        read = sum(int(row[keys.BY_AGE.sort]) <= expiry_queues.due_up_to(queue, limits) for row in rows)
        return 0 if read < MOST_READ else _count(stores, account, queue, None, limits) - read

    return list(map(key_of, rows)), list(map(unread, cutoffs))


def _in_deleted_folders(stores: Stores, account: str, deadline: Deadline) -> Iterator[ChatRow]:
    """The chats whose folder was deleted, and that the eraser has not marked as hidden yet.

    Nobody can read these chats, but the index by age still counts them. If time runs out, some of them stay
    in the count, which is then too high and never too low.
    """
    purges = in_partition(keys.record(account, "folder", "-").pk, "folder#")
    for purge in stores.ledger.rows(purges, where=Attr("state").eq("hidden")):
        # In this phase, the eraser has marked all the folder's chats.
        if purge.get("progress", {}).get("phase") == "counting":
            continue
        members = in_partition(keys.folder_partition(account, purge["id"]), keys.MEMBER_ROWS)
        for page in paging.in_time(stores.chats.pages(members, attributes=IDS_ONLY, limit=PAGE), deadline):
            listed = (keys.chat(account, row["id"]) for row in page.rows if "hidden_at" not in row)
            chats = stores.chats.get_many(listed, IDS_ONLY).values()
            yield from (ChatRow.model_validate(chat) for chat in chats if "hidden_at" not in chat)
        if deadline.passed:
            return
