"""The connectors of model providers and of the user's functions, which have a call for each subject."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from chatpurge.aws.clients import error_code
from chatpurge.aws.parallel import try_each
from chatpurge.connectors.deleting import Deleter
from chatpurge.connectors.owners import Owners
from chatpurge.connectors.protocol import Kept, Subject, SubjectKind, backups
from chatpurge.core import clock
from chatpurge.core.copies import Attempt

# The time that a `lambda` connection's function is promised. It is not called if less than this is left.
FUNCTION_SECONDS = 10
# Threads for each connection. There are fewer than for AWS, because a provider's rate limit is shared with
# the live app.
_THREADS = 8
# The kinds that users' functions are documented to receive. Do not add one by default: a function could
# misread it, and for example erase a whole chat when it is told of one edited message.
FUNCTION_KINDS = frozenset[SubjectKind]({"chat", "file", "folder", "account"})


@dataclass(frozen=True)
class _OneByOne:
    name: str
    deleter: Deleter
    threads: int

    def remaining(self, subjects: Sequence[Subject], deadline: float, owners: Owners) -> list[int | None]:
        return [None] * len(subjects)

    def _each(
        self, call: Callable[[Subject], Attempt], subjects: Sequence[Subject], start_by: float
    ) -> list[Attempt | None]:
        def in_time(subject: Subject) -> Attempt | None:
            return call(subject) if clock.seconds_until(start_by) > 0 else None

        answers = try_each(in_time, subjects, min(_THREADS, self.threads))
        return [Attempt("pending", error_code(one)) if isinstance(one, Exception) else one for one in answers]


class ProviderConnector(_OneByOne):
    kinds = frozenset[SubjectKind]({"copy"})
    # What a provider keeps depends on the model, so the retention catalogue says it.
    keeps = ()

    def erase(self, subjects: Sequence[Subject], deadline: float, owners: Owners) -> list[Attempt | None]:
        def delete(copy: Subject) -> Attempt:
            tracked_at = copy.tracked_at or datetime.now(UTC)
            return self.deleter.delete(
                self.name,
                copy.copy_kind or "",
                copy.id,
                tracked_at=tracked_at,
                deadline=deadline,
                state=copy.state,
            )

        return self._each(delete, subjects, deadline)


@dataclass(frozen=True)
class FunctionConnector(_OneByOne):
    users: bool
    backup_days: int | None = None

    @property
    def kinds(self) -> frozenset[SubjectKind]:
        return FUNCTION_KINDS.union(("user",) if self.users else ())

    @property
    def keeps(self) -> tuple[Kept, ...]:
        """The store behind a function is unknown, so its backups are listed only if `backup_days` is set."""
        return backups("Backups of this store", self.backup_days or 0, self.kinds)

    def erase(self, subjects: Sequence[Subject], deadline: float, owners: Owners) -> list[Attempt | None]:
        def notify(subject: Subject) -> Attempt:
            ids = {
                "account_id": subject.account,
                "kind": subject.kind,
                "id": subject.id,
                "chat_id": subject.chat_id,
                "folder_id": subject.folder_id,
            }
            if subject.kind == "user":
                if subject.user_id is None or subject.created_before is None:
                    return Attempt("undeletable", "UnknownUser")
                ids |= {"id": subject.user_id, "created_before": subject.created_before.isoformat()}
            return self.deleter.notify(self.name, ids, deadline=deadline)

        return self._each(notify, subjects, deadline - FUNCTION_SECONDS - 1)
