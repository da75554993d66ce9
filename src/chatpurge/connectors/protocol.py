"""What the pipeline asks of an outside store. `registry.py` makes a `Connector` of each connection.

The dangers are to erase what belongs to another owner, and to call gone what is still there. So a
connector matches ids whole (`c1` is not `c10`) and always together with the account, and it reads a store
back before it says `deleted`. Cooldowns, holds, retries and the second pass are the pipeline's business.

The ledger keeps a digest in place of a user's id. While a deployment has a connection that may need it
(`Config.keeps_user_ids`), an open purge also carries the id itself, and drops it when it is confirmed.
That is `Subject.user_id`. It can still be missing: the purge may be older than the connection, or an
earlier release of the library may have written it. A connector then tries the store's own users against
`Subject.is_user`. If it cannot list them, it answers `undeletable` with the code `UnknownUser`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, Protocol, runtime_checkable

from chatpurge.connectors.owners import Owner, OwnerKind, Owners
from chatpurge.core import keys
from chatpurge.core.copies import Attempt, Bound
from chatpurge.core.model import Stored

SubjectKind = Literal["chat", "file", "folder", "user", "account", "copy"]

# An error code for `undeletable`: part of the data is left to another owner, whose own purge will delete it.
SHARED = "SharedKey"
# An error code for `undeletable`: the store may keep a part that it does not let anybody search.
OUT_OF_REACH = "OutOfReach"
# `undeletable` is normally final. With these codes the store erased a part and may have more to erase, so
# each pass asks it again.
PARTLY_ERASED = (SHARED, OUT_OF_REACH)
# An error code for `pending`: part of the data also names a held chat or user, and is deleted after the hold
# is released.
HELD = "SharedWithHeld"


@dataclass(frozen=True)
class Subject:
    """One thing to erase. Only an account covers other subjects: each of those may be under a hold.

    - `chat`, `file`: what the store holds of it.
    - `folder`: what belongs to the folder itself or to its files, and to none of its chats.
    - `user`: what belongs to the user alone, to no chat or folder, and was made before `created_before`.
      The id stays usable, so a store that cannot date such data must not accept this kind.
    - `account`: everything of the account.
    - `copy`: one thing that the app tracked, by the store's own id for it.
    """

    account: str
    kind: SubjectKind
    # The id of the chat, file, folder or account. For a copy it is the remote id, and for a user the digest.
    id: str
    # The chat and the folder that the subject is or belongs to. For a file, the chat is the one it came from.
    chat_id: str | None = None
    folder_id: str | None = None
    # The user that the subject is, or who created the chat. Both are None if that user is unknown.
    user_id: str | None = field(default=None, repr=False)
    user_digest: str | None = None
    created_before: datetime | None = None
    # Of a chat, if its date is known.
    created_at: datetime | None = None
    # Of a copy: its kind in `kinds.KINDS`, and when it was tracked.
    copy_kind: str | None = None
    tracked_at: datetime | None = None
    # The last `Attempt.state` that this connector gave for the subject, until it gives a final outcome.
    state: str | None = None

    def is_user(self, user_id: str) -> bool:
        return self.user_digest == keys.user_digest(self.account, user_id)

    def as_owner(self) -> Owner:
        """The subject as a store's items name it. Raises for a copy, and for a user whose id is missing."""
        id = self.user_id if self.kind == "user" else self.id
        if self.kind == "copy" or id is None:
            raise ValueError(f"this {self.kind} owns nothing that a store could name")
        return Owner(self.account, self.kind, id)

    def own_names(self) -> set[Owner]:
        """The subject, and the account, folder, chat and user that it belongs to."""
        ids: dict[OwnerKind, str | None] = {
            "account": self.account,
            "folder": self.folder_id,
            "chat": self.chat_id,
            "user": self.user_id,
        }
        return {self.as_owner(), *(Owner(self.account, kind, id) for kind, id in ids.items() if id)}


class Kept(Stored):
    """Something that a store keeps after a purge, and that its connector cannot delete.

    It is stored with the deployment's terms, so a receipt goes on naming it when the connection is gone.
    `what` and `note` are English for receipts, and need their Japanese in `evidence/translations/`.
    """

    # The kinds of subject whose receipts list it. A parent's receipt also lists what its members' receipts
    # do.
    after: tuple[SubjectKind, ...]
    what: str
    bound: Bound
    # Counted from the erasure. Only for the bounds `exactly`, `up_to` and `at_least`.
    days: float | None = None
    place: str = "Unknown"
    note: str | None = None
    # It belongs to the user, so a receipt leaves it out once this store has erased that user too.
    goes_with_user: bool = False


class Connector(Protocol):
    """Erases subjects from one outside store. It must be thread-safe.

    Its constructor must make no network call, because every Lambda function builds all connectors.

    A `deadline` is a value of `time.monotonic()`. One batch can mix accounts and kinds and can be of any
    size, so the connector splits it to fit its service's limits.

    Both methods raise `breaker.Fault` if the whole store fails. Its code, like `Attempt.error`, is short and
    never a service's message, which may quote content. A wrong index, field, bucket or key is a fault too,
    and must never be reported as "nothing found".
    """

    @property
    def kinds(self) -> frozenset[SubjectKind]:
        """The kinds of subject to pass to it.

        With `copy`, it gets the copies that the app tracked. With any other kind, it gets every purge of that
        kind.
        """

    @property
    def keeps(self) -> tuple[Kept, ...]:
        """What the store keeps that the connector cannot delete, such as backups."""

    def erase(self, subjects: Sequence[Subject], deadline: float, owners: Owners) -> Sequence[Attempt | None]:
        """Erase the subjects, and return an answer for each in the same order.

        It must be idempotent, because it is called again in each pass and after a crash. Where one item can
        name several owners, it asks `owners` before it deletes that item.

        - `deleted`: there was something, and a read after the delete found nothing. If the connector may not
          read the store, the store's confirmation of the delete is enough.
        - `not_found`: the store was reached, and held nothing of the subject.
        - `undeletable`: something stays, and asking again will not help.
        - `pending`: ask again, not before `retry_after_seconds`. If the store deletes in the background, the
          connector answers with the code `StillRunning` and notes in `state` that it has sent the delete.
          When it gets that state back, it reads before it sends another delete. A crash can lose a state.
        - `pending` with no error: it made progress and has more to do, and is asked again at once.
        - None: there was no time to try, and it is asked again at once.
        """

    def remaining(self, subjects: Sequence[Subject], deadline: float, owners: Owners) -> Sequence[int | None]:
        """How many items `erase` would delete for each subject, in order. It changes nothing.

        If the store allows a delete that matches nothing, the connector sends one, so that a dry run shows a
        missing permission. The count is None if the store cannot be asked, as with a model provider or a
        Lambda function.
        """


@runtime_checkable
class Advising(Protocol):
    """A connector that can tell in a dry run what would make purges slow or keep them waiting."""

    def warnings(self, subjects: Sequence[Subject], deadline: float) -> list[str]:
        """Whole sentences for the operator, with no content. It changes nothing."""


def warnings_of(connector: Connector, subjects: Sequence[Subject], deadline: float) -> list[str]:
    return connector.warnings(subjects, deadline) if isinstance(connector, Advising) else []


def backups(what: str, days: int | None, kinds: frozenset[SubjectKind]) -> tuple[Kept, ...]:
    """What a `backup_days` setting puts on receipts. None gives no end date, and 0 says there are none."""
    if days == 0:
        return ()
    return (Kept(after=tuple(sorted(kinds)), what=what, bound="up_to" if days else "unknown", days=days),)


def unasked_answer(subject: Subject, only_account: str | None) -> Attempt | None:
    """The answer for a subject that needs no search or cannot be searched for. Otherwise None."""
    if only_account not in (None, subject.account):
        return Attempt("not_found")
    if subject.kind == "user" and (subject.user_id is None or subject.created_before is None):
        return Attempt("undeletable", "UnknownUser")
    return None
