"""For a user's receipt: what the account has whose user is unknown, and so may be that user's."""

from collections.abc import Collection
from typing import Protocol, get_args, runtime_checkable

from chatpurge.core.receipt import OfUnknownUser
from chatpurge.deployment.context import Pipeline
from chatpurge.evidence import folder_files
from chatpurge.ledger import anonymous_chats
from chatpurge.store import early_copies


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
    if pipeline.config.providers and early_copies.any_waiting(pipeline.stores, account):
        found.add("provider_copies")
    for source in pipeline.sources.values():
        if isinstance(source, _HasUnknownUsers):
            found.update(source.of_unknown_user(account))
    return [one for one in get_args(OfUnknownUser) if one in found]
