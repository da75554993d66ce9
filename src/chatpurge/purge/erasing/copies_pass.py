"""What a pass over a subject's outside copies starts from, and what it reports back."""

from dataclasses import dataclass, field

from chatpurge.core.model import Copy, PurgeRecord, Wait


@dataclass(frozen=True)
class OwnerInPass:
    record: PurgeRecord
    # The earliest time of the current pass. A store that has answered since then is not asked again.
    pass_began: int
    members_done: bool = True
    # As in `PassResult`.
    id_in_use: str | None = None


# A copy, with the owner whose purge is to delete it.
Work = tuple[OwnerInPass, Copy]


@dataclass
class CopiesResult:
    # None only if no pointer of the subject, or of anything in it, is left.
    wait: Wait | None = None
    any: bool = False
    providers: set[str] = field(default_factory=set)
    # A copy got its outcome, or a store answered.
    moved: bool = False
    # A connection that ran out of time, and has more to do.
    behind: str | None = None

    def hold_up(self, wait: Wait) -> None:
        """Add a wait.

        The one that ends first is kept; the next step skips the copies that must wait longer.
        """
        waits = [wait] if self.wait is None else [self.wait, wait]
        self.wait = min(waits, key=lambda one: (one.reason is None, one.until or 0))

    def out_of_time(self, connection: str) -> None:
        self.behind = connection
        self.hold_up(Wait(None))

    def not_tried(self, copy: Copy) -> None:
        """Note a copy that there was no time for.

        One that has failed before does not make the purge due at once, or an outage would be retried with no
        backoff.
        """
        if copy.error is None:
            self.out_of_time(copy.connection)
        else:
            self.hold_up(Wait("provider", None, copy.error, copy.connection))
