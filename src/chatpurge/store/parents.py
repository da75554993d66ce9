"""Creating a row only while its account, folder and chat are still alive.

Writers that conflict on a parent's row check one of its markers instead: see `ledger/open_markers.py`.
"""

from collections.abc import Sequence
from typing import NamedTuple

from chatpurge.aws.dynamo import CONFLICT_TRIES, EXISTS, Busy, Refused, Write, tries
from chatpurge.aws.stores import Stores
from chatpurge.core import keys
from chatpurge.core.errors import Conflict, Gone
from chatpurge.core.keys import Key
from chatpurge.ledger import accounts, open_markers
from chatpurge.sources.builtin.rows import VISIBLE
from chatpurge.store import visibility

_MARKER = "marker"


class _Parent(NamedTuple):
    check: Write
    marker: Key


def create_under(stores: Stores, account: str, folder_ids: Sequence[str | None], *writes: Write) -> None:
    """Commit the writes. Raises `Gone` if the account or a folder is gone, or a write named `chat` fails."""
    folders = list(filter(None, dict.fromkeys(folder_ids)))
    crowded: set[str] = set()
    for left in tries(CONFLICT_TRIES):
        parents = _parents(stores, account, folders, open_markers.any_slot())
        marked = stores.ledger.get_many(parent.marker for parent in parents)
        checks = []
        for parent in parents:
            if parent.marker in marked:
                checks.append(stores.ledger.check(parent.marker, EXISTS).named(_MARKER))
                continue
            checks.append(parent.check)
            if parent.check.label in crowded:
                checks.append(open_markers.put(stores, parent.marker))
        try:
            stores.db.commit(*writes, *checks, conflict_tries=1)
        except Busy as busy:
            if not (left and busy.contended):
                raise
            crowded |= busy.contended
        except Refused as refusal:
            if went := refusal.labels & {"account", "chat", "folder"}:
                raise Gone(
                    f"the {' and the '.join(sorted(went))} went while this was being written"
                ) from None
            if _MARKER not in refusal.labels:
                raise
        else:
            if marked:
                _require_living(stores, account, folders)
            return
    raise Conflict(f"account {account!r} kept changing; try again")


def _parents(stores: Stores, account: str, folders: Sequence[str], slot: int) -> list[_Parent]:
    parents = [_Parent(accounts.still_open(stores, account), keys.open_marker(account, None, slot))]
    for folder_id in folders:
        check = stores.chats.check(keys.folder(account, folder_id), VISIBLE).named("folder")
        parents.append(_Parent(check, keys.open_marker(account, folder_id, slot)))
    return parents


def _require_living(stores: Stores, account: str, folders: Sequence[str]) -> None:
    """Raise `Gone` if a parent is hidden, which its marker does not show. Its purge erases the new row."""
    view = visibility.View(stores, account, folders=folders, ids_only=True)
    accounts.require_open(view.policy)
    for folder_id in folders:
        view.folder(folder_id)
