"""Keeping all files of a deleted folder while a hold covers anything in that folder.

Usually the folder's own pass erases its files, and it checks this rule. But when a Lambda connector has to be
told of each file, every file has its own purge record. The danger is that such a file is erased because no
hold covers the file itself.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from chatpurge.aws.clients import error_code
from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys, rules
from chatpurge.core.keys import Key
from chatpurge.core.model import Hold, PurgeRecord, Wait
from chatpurge.core.paging import pages
from chatpurge.ledger import members, records


def kept_files(stores: Stores, due: Sequence[PurgeRecord], holds: Sequence[Hold]) -> dict[Key, Wait]:
    """What the files among these records must wait for. It reads nothing for an account without holds."""
    with_holds = {hold.account for hold in holds}
    by_folder: dict[Key, list[Key]] = defaultdict(list)
    for one in due:
        goes_with_folder = one.kind == "file" and one.reason == "folder_deleted" and one.state == "hidden"
        if goes_with_folder and one.folder_id and one.account in with_holds:
            by_folder[keys.record(one.account, "folder", one.folder_id)].append(one.key)
    waits: dict[Key, Wait] = {}
    for key, files in by_folder.items():
        try:
            wait = _wait_of(stores, records.read(stores, key), holds)
        except Exception as error:
            wait = Wait("error", error=error_code(error), store="holds")
        if wait is not None:
            waits |= dict.fromkeys(files, wait)
    return waits


def _wait_of(stores: Stores, folder: PurgeRecord | None, holds: Sequence[Hold]) -> Wait | None:
    if folder is None or folder.progress is None:
        return None
    if rules.is_held(folder, holds):
        return Wait("hold")
    if folder.progress.phase != "counting":
        # A held member may not be listed yet.
        return Wait(None, clock.now() + rules.poll_interval(stores.config))
    inside = (one for page in pages(partial(members.page, stores, folder)) for one in page.items)
    is_held = any(one.record and one.state == "hidden" and rules.is_held(one.record, holds) for one in inside)
    return Wait("hold") if is_held else None
