"""A scope is what facts are wanted about: a purge, a user or an account, whether erased or still stored.

It is always given as purge records. Where the ledger has none, as for a living chat, `unstored` makes one.
So `show` says of a living chat just what its receipt will say.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypeVar, cast

from pydantic import TypeAdapter

from chatpurge.aws.stores import Stores
from chatpurge.core import clock
from chatpurge.core.facts import Fact
from chatpurge.core.model import PurgeRecord, Subject
from chatpurge.deployment.terms import Span
from chatpurge.retention import tracked_copies
from chatpurge.retention.tracked_copies import TrackedCopies

STORED_FACTS = TypeAdapter(list[Fact])

T = TypeVar("T")


class SharedReads:
    """Lets the scopes of one page share reads of the ledger, such as that of an account's waivers.

    Make it after the page's purge records were read. What it keeps is then never older than they are.
    """

    def __init__(self) -> None:
        self._known: dict[tuple[Hashable, ...], object] = {}

    def once(self, read: Callable[..., T], *arguments: Hashable) -> T:
        if (key := (read, *arguments)) not in self._known:
            self._known[key] = read(*arguments)
        return cast(T, self._known[key])


@dataclass(frozen=True)
class Scope:
    # `user` is every purge of one user taken together. `forecast` is data that is not erased yet.
    kind: Literal["purge", "user", "forecast"]
    record: PurgeRecord
    # What the record covers: a request's members, or else the record itself.
    subjects: Sequence[PurgeRecord]
    # When the last of it was erased or, in a forecast, will be. None if that is not known.
    erased_at: int | None = None
    copies: TrackedCopies = TrackedCopies()  # noqa: RUF009
    # Every subject is confirmed, and no copy is pending.
    is_done: bool = False
    reads: SharedReads = field(default_factory=SharedReads)

    @classmethod
    def read(
        cls,
        stores: Stores,
        record: PurgeRecord,
        subjects: Sequence[PurgeRecord] | None,
        erased_at: int | None,
        *,
        is_confirmed: bool,
        kind: Literal["purge", "user"] = "purge",
        reopened_at: int | None = None,
    ) -> Self:
        """Reads the subjects' copies. `subjects` is None if they are too many to read."""
        copies = tracked_copies.read(stores, record, subjects, reopened_at)
        covered = [record] if subjects is None else subjects
        return cls(kind, record, covered, erased_at, copies, is_confirmed and not copies.any_pending)

    @classmethod
    def of_each(cls, stores: Stores, account: str, purges: Sequence[PurgeRecord]) -> list[Self]:
        """A scope for each of these purges alone. They share their reads."""
        reads, tracked = SharedReads(), tracked_copies.read_each(stores, account, purges)
        scopes = []
        for one, own in zip(purges, tracked, strict=True):
            is_done = one.state == "confirmed" and not own.any_pending
            scopes.append(cls("purge", one, [one], one.erased_at, own, is_done, reads))
        return scopes

    @property
    def span(self) -> Span:
        return Span.of(self.record, *self.subjects)


def unstored(subject: Subject, **fields: Any) -> PurgeRecord:
    """The record that the subject would get if it were hidden now."""
    new = {"state": "hidden", "reason": "purged", "hidden_at": clock.now(), "erase_after": 0}
    return PurgeRecord(**dict(subject) | new | fields)


def stored_facts(request: PurgeRecord) -> list[Fact]:
    """What a request noted when it was confirmed, because it outlives the records of its members."""
    return STORED_FACTS.validate_json(request.remaining or "[]")
