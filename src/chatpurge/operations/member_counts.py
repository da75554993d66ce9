"""A purge's members, counted by what became of them. The progress page and `--wait` show these numbers.

`Members.states` cannot be shown as it is, because it counts an id that matched nothing as confirmed.
"""

from typing import NamedTuple, Self

from chatpurge.core.receipt import Members, Receipt


class MemberCounts(NamedTuple):
    # The members that are hidden and not erased yet.
    pending: int = 0
    held: int = 0
    erased: int = 0
    # Of those that are erased, at least this many are confirmed.
    confirmed: int = 0
    erased_before: int = 0
    # The chats that the app can still open.
    stored: int = 0
    unmatched: int = 0

    @classmethod
    def of(cls, members: Members | None, unmatched_users: int = 0) -> Self:
        if members is None:
            return cls()
        outcomes = members.outcomes
        # If a connection keeps per-user data, every listed user is a member, even if nothing of theirs was
        # found. Those users must not count as erased.
        empty = unmatched_users if "user" in members.kinds else 0
        erased_before, not_found = outcomes.get("already_gone", 0), outcomes.get("not_found", 0)
        return cls(
            pending=outcomes.get("pending", 0),
            held=outcomes.get("held", 0),
            erased=max(0, outcomes.get("purged", 0) - empty),
            confirmed=max(0, members.states.get("confirmed", 0) - erased_before - not_found - empty),
            erased_before=erased_before,
            stored=outcomes.get("living", 0) + outcomes.get("not_understood", 0),
            unmatched=not_found + unmatched_users,
        )

    @property
    def to_erase(self) -> int:
        return self.pending + self.held + self.erased


def is_under_way(receipt: Receipt) -> bool:
    """Whether erasure is still in progress.

    The state alone does not tell: a user's receipt says `hidden` whenever the user has chats, even if no
    purge covers them.
    """
    if receipt.kind != "user" or receipt.state != "hidden":
        return receipt.state != "confirmed"
    counts = MemberCounts.of(receipt.members)
    return counts.to_erase > counts.confirmed
