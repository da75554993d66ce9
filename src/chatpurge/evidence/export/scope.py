"""What an export may read.

The danger is exporting data that its owner was told is gone. So hidden or expired data is exported only if
the hold that the export names covers it, and only while that hold is in force.
"""

from dataclasses import dataclass

from chatpurge.aws.stores import Stores
from chatpurge.core import keys, rules
from chatpurge.core.errors import Conflict
from chatpurge.core.model import Hold, Selection, Subject


@dataclass(frozen=True)
class Scope:
    account: str
    user: str | None = None
    chat_id: str | None = None
    hold: Hold | None = None

    @property
    def selection(self) -> Selection:
        chat_ids = None if self.chat_id is None else (self.chat_id,)
        return Selection(chat_ids=chat_ids, user=self.user, everything=not (chat_ids or self.user))

    def is_held(self, subject: Subject) -> bool:
        # The hold may be stored under another spelling of the account's id, such as with a trailing space.
        return self.hold is not None and rules.is_held(subject, [self.hold.but(account=self.account)])

    def require_its_hold(self, stores: Stores) -> None:
        """Raises if the hold was released, which lets erasure resume.

        Call it between reads and at the end.
        """
        if self.hold is not None and stores.ledger.get(keys.hold(self.hold.account, self.hold.id)) is None:
            raise Conflict(f"hold {self.hold.id} was released during the export")
