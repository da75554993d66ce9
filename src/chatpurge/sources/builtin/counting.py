"""Counting the chats of the built-in store that a shorter retention period would expire."""

from collections.abc import Iterator, Sequence

from boto3.dynamodb.conditions import Attr
from boto3.dynamodb.conditions import Key as KeyCondition

from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_index, in_partition
from chatpurge.core import keys, paging
from chatpurge.core.clock import Deadline
from chatpurge.sources.builtin.rows import IDS_ONLY
from chatpurge.sources.builtin.search import PAGE


def readable(
    stores: Stores, account: str, after: int, cutoffs: Sequence[int], deadline: Deadline
) -> list[int]:
    """For each cutoff, the number of readable chats that were created after `after` and up to the cutoff."""
    indexed = [_in_index_by_age(stores, account, after, cutoff) for cutoff in cutoffs]
    gone = list(_created_in_deleted_folders(stores, account, deadline)) if any(indexed) else []
    return [
        max(0, number - sum(after < created_at <= cutoff for created_at in gone))
        for cutoff, number in zip(cutoffs, indexed, strict=True)
    ]


def _in_index_by_age(stores: Stores, account: str, after: int, up_to: int) -> int:
    if up_to <= after:
        return 0
    span = KeyCondition(keys.BY_AGE.sort).between(after + 1, up_to)
    chats = in_index(keys.BY_AGE, keys.account_partition(account)) & span
    return sum(page.count for page in stores.chats.pages(chats, index=keys.BY_AGE, count_only=True))


def _created_in_deleted_folders(stores: Stores, account: str, deadline: Deadline) -> Iterator[int]:
    """The creation times of chats whose folder was deleted, and that the eraser has not marked as hidden yet.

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
            yield from (int(chat["created_at"]) for chat in chats if "hidden_at" not in chat)
        if deadline.passed:
            return
