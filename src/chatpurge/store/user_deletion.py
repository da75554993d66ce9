"""A user's own deletion of a chat, a file or a folder.

The danger is that it cannot be undone. So it names one row by its key, reads it afresh, and only hides it.
Erasing is left to the pipeline, which waits for the cooldown and obeys holds.
"""

from chatpurge.aws.dynamo import Refused, tries
from chatpurge.aws.stores import Stores
from chatpurge.core import validate
from chatpurge.core.model import Cause
from chatpurge.ledger import hiding
from chatpurge.sources.builtin.rows import SubjectRow
from chatpurge.sources.builtin.search import targets_at


def delete(stores: Stores, row: SubjectRow, actor: str | None) -> None:
    """Deleting what is gone already does nothing."""
    cause = Cause(reason="deleted", actor=validate.optional_identifier("actor", actor))
    for left in tries():
        found = targets_at(stores, type(row), [row.key], singly=True)
        targets = [target for target in found if target.writes and row.is_same_as(target.subject)]
        failure = next(iter(hiding.hide(stores, targets, cause, urgent=True).failures.values()), None)
        if failure is None:
            return
        if not left or not isinstance(failure, Refused):
            raise failure
