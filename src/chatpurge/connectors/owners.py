"""What a connector asks the pipeline about an item that names more owners than the one being purged.

A search document or a trace can name several chats, files, folders, users or accounts. It goes with the last
of them. The connector reads the names from its store, and the pipeline knows which of them still need it.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple, Protocol

OwnerKind = Literal["chat", "file", "folder", "user", "account"]


class Owner(NamedTuple):
    account: str
    kind: OwnerKind
    # As the app writes it. For a user that is the id and not its digest.
    id: str


@dataclass(frozen=True)
class Need:
    """Why an owner still needs what it shares. By default it has a purge to come, which will delete it."""

    # The owner will have no purge, but a hold may cover it. The purge that asks waits until the hold is
    # released.
    waits_for_hold: bool = False
    # For a user who was purged: they need only what was stored from this time on.
    since: datetime | None = None


class Owners(Protocol):
    """Each method raises `breaker.Fault` if it cannot tell."""

    def needs(self, owners: Collection[Owner]) -> Mapping[Owner, Need]:
        """The owners that still need what they share. The others are left out."""

    def stored(self, chats: Collection[Owner]) -> set[Owner]:
        """Those of these chats that were created or registered, and are not erased yet. It never scans."""

    def purged(self, chats: Collection[Owner]) -> set[Owner]:
        """Those of these chats that have a purge record."""

    def has_holds(self, account: str) -> bool:
        """Whether the account has a hold. If it has none, a connector need not read its items' owners."""

    def held(self, named: Collection[Owner]) -> set[Owner]:
        """Those of these chats and users that a hold covers. An item stays while it names one."""

    def give_up(self, user: Owner, before: datetime) -> None:
        """Record that the user being purged no longer needs what was stored before `before`.

        Call this before `needs`. When two users are purged at the same time, at least one of the purges then
        sees that the other user no longer needs the item.
        """
