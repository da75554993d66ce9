"""For a user's receipt: what the account has whose user is unknown, and so may be that user's."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Protocol, get_args, runtime_checkable

from chatpurge.aws.stores import Stores
from chatpurge.core.model import UNKNOWN_USER, Subject
from chatpurge.core.paging import may_have
from chatpurge.core.receipt import OfUnknownUser
from chatpurge.deployment.context import Pipeline
from chatpurge.evidence import folder_files
from chatpurge.ledger import anonymous_chats, records, user_entries
from chatpurge.store import early_copies

# An account with more pages of chats of unknown user than this is assumed to have an open purge of one.
_PAGES = 5


@runtime_checkable
class _HasUnknownUsers(Protocol):
    def of_unknown_user(self, account: str) -> Collection[OfUnknownUser]:
        """The sorts of which the source has at least one that is not erased."""


def sorts(pipeline: Pipeline, account: str) -> list[OfUnknownUser]:
    found: set[OfUnknownUser] = set()
    if anonymous_chats.any_stored(pipeline.stores, account):
        found.add("chats")
    if folder_files.may_be_anyones(pipeline.stores, account):
        found.add("folder_files")
    if pipeline.config.providers and (
        early_copies.any_waiting(pipeline.stores, account) or _any_late_copies(pipeline.stores, account)
    ):
        found.add("provider_copies")
    for source in pipeline.sources.values():
        if isinstance(source, _HasUnknownUsers):
            found.update(source.of_unknown_user(account))
    return [one for one in get_args(OfUnknownUser) if one in found]


def _any_late_copies(stores: Stores, account: str) -> bool:
    """Whether a copy was tracked for a chat of which nothing else is known, and its purge is still open."""

    def has_one(chats: Sequence[Subject]) -> bool:
        purges = records.read_many(stores, (chat.key for chat in chats))
        return any(one.state != "confirmed" for one in purges.values())

    return may_have(partial(user_entries.page, stores, account, UNKNOWN_USER, "chat"), has_one, _PAGES)
