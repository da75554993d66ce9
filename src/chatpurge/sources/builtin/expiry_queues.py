"""The queues in which a sweep finds an account's expired chats, without reading the living ones.

Each queue is a partition of the index by age, so it is sorted by a row's `created_at`. A chat starts in the
queue `created`. A date other than its creation needs a reminder: a small row in the chat's own partition,
whose `created_at` is that date. The eraser deletes it with the chat's other rows.

| Queue     | Holds                                                       | Sorted by              |
|-----------|-------------------------------------------------------------|------------------------|
| `created` | Chats                                                       | Creation               |
| `ends`    | Reminders of temporary chats                                | The chat's own end     |
| `busy`    | Chats that outlived a period because they were written to   | Creation               |
| `idle`    | Reminders of those chats                                    | Activity, as last seen |

A write never moves a chat. When a sweep meets a chat that has been written to since, it moves the chat to
`busy` and sets its reminder. So a busy chat costs a sweep one read and one move in each period.

A queue only finds candidates. The chat's own row decides whether it has expired.
"""

from contextlib import suppress
from typing import Literal

from boto3.dynamodb.conditions import ConditionBase
from boto3.dynamodb.conditions import Key as KeyCondition

from chatpurge.aws.dynamo import EXISTS, Refused, Write
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_index, in_partition
from chatpurge.core import keys, rules
from chatpurge.core.config import FORMAT_VERSION
from chatpurge.core.keys import Key
from chatpurge.core.model import AccountPolicy
from chatpurge.sources.builtin.rows import IDS_ONLY, VISIBLE, ChatRow, as_read

Queue = Literal["created", "ends", "busy", "idle"]

REMINDER_ROWS = "DUE#"
# What is read of a chat whose content is not needed. In format version 1, `messages` is a count.
WITHOUT_CONTENT = (*IDS_ONLY, "version", "message_count", "messages")


def has_expired(chat: ChatRow, cutoffs: rules.Cutoffs) -> bool:
    return chat.expired_at is not None or cutoffs.have_passed(chat.expiry_dates)


def still_idle(chat: ChatRow) -> ConditionBase:
    """That the chat is visible and was not written to after it was read."""
    return as_read(VISIBLE, {"active_at": chat.active_at})


def with_activity(stores: Stores, chat: ChatRow, cutoffs: rules.Cutoffs) -> ChatRow:
    """The same row. If it only seems idle, it first gets the time of its last message as its activity.

    The first release noted no activity, so its chats would otherwise count from their creation.
    """
    is_undated = chat.active_at is None and chat.message_count > 0 and chat.hidden_at is None
    if not (is_undated and cutoffs.created < chat.created_at <= cutoffs.active):
        return chat
    messages = in_partition(keys.chat_partition(chat.account, chat.id), keys.MESSAGE_ROWS)
    last = stores.chats.first_page(messages, attributes=("created_at",), backwards=True, limit=1).rows
    active_at = max([chat.created_at, *(int(row.get("created_at", 0)) for row in last)])
    # If the row has changed, the caller's own write is refused for the same reason.
    with suppress(Refused):
        stores.db.commit(stores.chats.update(chat.key, {"active_at": active_at}, when=still_idle(chat)))
    return chat.but(active_at=active_at)


def in_use(cutoffs: rules.Cutoffs) -> tuple[Queue, ...]:
    return ("created", "ends", "busy", "idle") if cutoffs.counts_activity else ("created", "ends")


def partition(account: str, queue: Queue) -> str:
    own = keys.account_partition(account)
    return own if queue == "created" else f"{own}#{queue}"


def span(account: str, queue: Queue, after: int | None, up_to: int) -> ConditionBase:
    date = KeyCondition(keys.BY_AGE.sort)
    within = date.lte(up_to) if after is None else date.between(after + 1, max(after + 1, up_to))
    return in_index(keys.BY_AGE, partition(account, queue)) & within


def due_up_to(queue: Queue, cutoffs: rules.Cutoffs) -> int:
    """The last date in the queue whose chat may have expired."""
    return {
        "created": cutoffs.unwritten,
        "ends": cutoffs.now,
        "busy": cutoffs.created,
        "idle": cutoffs.active,
    }[queue]


def due_at(queue: Queue, policy: AccountPolicy, date: int) -> int | None:
    """When an entry with this date falls due. None if it never does under the account's present rule."""
    if queue in ("created", "ends"):
        return date if queue == "ends" else rules.expiry(policy, date)
    ends = rules.period_ends(policy, "creation" if queue == "busy" else "last_activity", date)
    return min((one.at for one in ends), default=None)


def chat_of(account: str, entry: Key) -> Key:
    """The key of the chat that an entry of any queue stands for."""
    if not entry.sk.startswith(REMINDER_ROWS):
        return entry
    return keys.chat(account, keys.decode(entry.pk.rpartition("#")[2]))


def remind(stores: Stores, chat: ChatRow, queue: Queue, date: int) -> Write:
    """Commit it with a write that requires the chat to be visible, or it could outlast the chat's purge."""
    key = Key(keys.chat_partition(chat.account, chat.id), REMINDER_ROWS + queue)
    entry = {keys.BY_AGE.partition: partition(chat.account, queue), keys.BY_AGE.sort: date}
    # This is an update because the sweep may not put rows into the chats table.
    return stores.chats.update(key, {"version": FORMAT_VERSION, **entry}).touching_indexes(2)


def postpone(stores: Stores, chat: ChatRow) -> list[Write]:
    """The writes that keep sweeps away from a busy chat until its last activity is a period old."""
    moved = {keys.BY_AGE.partition: partition(chat.account, "busy")}
    return [
        stores.chats.update(chat.key, moved, when=VISIBLE).touching_indexes(2),
        remind(stores, chat, "idle", chat.active_at or chat.created_at),
    ]


def dismiss(stores: Stores, reminder: Key) -> Write:
    """Take the reminder of a hidden chat out of its queue. A hold can keep the row itself for years."""
    return stores.chats.update(reminder, {keys.BY_AGE.partition: None}, when=EXISTS).touching_indexes(1)
