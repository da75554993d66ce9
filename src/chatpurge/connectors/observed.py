"""A store in `observe` mode: it can be tried, and nothing is deleted from it."""

from collections.abc import Sequence
from dataclasses import dataclass

from chatpurge.connectors.owners import Owners
from chatpurge.connectors.protocol import Connector, Subject, SubjectKind, warnings_of
from chatpurge.core.copies import Attempt


@dataclass(frozen=True)
class Observed:
    store: Connector

    # Nothing extra is listed, because each outcome already says that all of the subject's data stays.
    keeps = ()

    @property
    def kinds(self) -> frozenset[SubjectKind]:
        return self.store.kinds

    def erase(self, subjects: Sequence[Subject], deadline: float, owners: Owners) -> list[Attempt | None]:
        # The store is not asked, because an empty answer proves nothing while its settings are not yet
        # trusted.
        return [Attempt("undeletable", "Observed")] * len(subjects)

    def remaining(self, subjects: Sequence[Subject], deadline: float, owners: Owners) -> Sequence[int | None]:
        return self.store.remaining(subjects, deadline, owners)

    def warnings(self, subjects: Sequence[Subject], deadline: float) -> list[str]:
        return warnings_of(self.store, subjects, deadline)
