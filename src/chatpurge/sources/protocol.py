"""All that the pipeline knows of the places where chats live."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from chatpurge.core.clock import Deadline
from chatpurge.core.earlier_english import StoredPhrase
from chatpurge.core.facts import Fact
from chatpurge.core.keys import Key
from chatpurge.core.model import Hold, PassResult, PurgeRecord, Reason, Selection, Stored, Subject
from chatpurge.core.rules import Cutoffs
from chatpurge.ledger.hiding import Target


@dataclass(frozen=True)
class SearchPage:
    """One page of a search. Each target comes with the writes that hide it."""

    targets: Sequence[Target]
    # None after the last page. A page may be empty before that.
    cursor: str | None = None
    # Parts of the page that could not be searched. The next round tries them again.
    errors: int = 0
    # Chats that are selected and may not be hidden. Only a `Rereading` source has any.
    not_understood: Sequence[Subject] = ()
    # Why a sweep hides these.
    reason: Reason = "expired"
    # Some files may be missing, as `Selection.may_stop_early` allowed.
    stopped_early: bool = False


class SourceTerms(Stored):
    """What receipts need to know of a source. It is stored, since receipts outlast the source."""

    # What identifies the source even if it is renamed, such as its table.
    store: str
    # Its table, first, and its buckets, as discovery's findings name them.
    kept_in: tuple[str, ...] = ()
    # None if it may hold the chats of any account.
    account: str | None = None
    enforced: bool = True
    # The copies of its chats that erasing does not reach. Their days count from the erasure.
    unreachable: tuple[Fact, ...] = ()
    # What a receipt says if a purge skipped the source because it is in `observe` mode.
    if_observed: Fact | None = None
    # What a user's receipt says of it, if it cannot find a user's chats.
    if_by_user: Fact | None = None
    # What the receipt of a purge by date alone says of it, if its chats have no dates.
    if_by_date: Fact | None = None
    # What a receipt says of it when a pass has left something to another chat.
    if_shared: Fact | None = None
    # A digest of the settings by which data is looked for in each part: see `ledger/store_proofs.py`.
    # The first part is where its chats are found (its `store`); the others are buckets, as `bucket NAME`.
    lookups: dict[str, str] = {}  # noqa: RUF012
    # True if the app can still read a hidden chat, until it is erased.
    readable_until_erased: bool | None = None
    # From `assume_models`, and filled in by the pipeline: what the models keep, and the notes that name them.
    assumed: tuple[Fact, ...] = ()
    assumptions: tuple[StoredPhrase, ...] = ()
    # Where those of them that are Bedrock's are called, and so may be logged.
    bedrock_regions: tuple[str, ...] = ()


class Source(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def terms(self) -> SourceTerms: ...

    @property
    def sweep_seconds(self) -> int:
        """The least time from the start of one scheduled search for expired chats to the next."""

    def find_expired(self, cursor: str | None) -> SearchPage:
        """One page of the search for expired chats.

        It includes chats that the app deleted without a purge and that left provider copies, once the source
        is sure that they are gone.
        """

    def find(self, account: str, selection: Selection, cursor: str | None) -> SearchPage:
        """Everything selected that is not yet erased, hidden or not, by consistent reads.

        A chat of which only provider copies are left counts too.
        """

    def still_stored(self, subjects: Sequence[Subject]) -> list[Subject]:
        """The subjects that this source has not finished erasing, whatever `source` they name."""

    def erase(
        self, records: Sequence[PurgeRecord], holds: Sequence[Hold], deadline: Deadline
    ) -> dict[Key, PassResult]:
        """Destroy a bounded amount of each subject, then read back. One subject's fault stays its own.

        The caller has checked the cooldown, and that no hold covers the subjects themselves.
        """


@runtime_checkable
class Counting(Protocol):
    """A source that can count its chats by age.

    If a source cannot, whoever shortens a period is told that there may be more chats than were counted.
    """

    def count_expiring(
        self, account: str, present: Cutoffs, cutoffs: Sequence[Cutoffs], deadline: Deadline
    ) -> list[int] | None:
        """For each of the cutoffs, how many of the chats that can be read now it would expire.

        None if time ran out. A part would differ from one call to the next, and look like growth.
        """


@runtime_checkable
class Sharing(Protocol):
    """A source whose search for expired chats can be split among workers. Otherwise one process does it."""

    def share_out(self, cursor: str, workers: int) -> tuple[list[str], str]:
        """Cursors for `find_expired` that can be followed side by side, and what is left of this one."""

    def gather(self, rest: str, following: Sequence[str]) -> str:
        """One cursor again, from what was left and those that the shares' pages gave."""


@runtime_checkable
class Rereading(Protocol):
    """What a source also offers if it can meet chats that it does not understand.

    It gives each of them a `locator`, by which it knows the chat again.
    """

    def any_changed(self, not_understood: Sequence[Subject]) -> bool:
        """Whether one of them is gone or reads differently. It reads only their own rows."""

    def find_again(
        self, account: str, selection: Selection, not_understood: Sequence[Subject], cursor: str | None
    ) -> SearchPage:
        """As `find`, but for what became of these, and for no chat that came after the request."""
