"""Finding chats and folders whose rows a restore has lost, by the ledger's pointers to their copies."""

from collections.abc import Iterable, Sequence

from chatpurge.aws.bucket import Upload, Version
from chatpurge.aws.dynamo import ABSENT, Row
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition
from chatpurge.core import clock, keys, rules
from chatpurge.core.model import UNKNOWN_USER, VERSION, Selection, Subject
from chatpurge.ledger import accounts, owners
from chatpurge.ledger.hiding import Target
from chatpurge.sources.protocol import SearchPage


def note_table(stores: Stores, *, has_lost: bool) -> None:
    """Record that the chats table was restored. The record stays if the stack returns to its own table."""
    noted = stores.ledger.get(keys.CHATS_TABLE)
    if noted is None:
        noted = {"version": VERSION, "table": stores.chats.name}
        stores.db.commit(stores.ledger.update(keys.CHATS_TABLE, noted))
    if not noted.get("restored") and (has_lost or noted["table"] != stores.chats.name):
        stores.db.commit(stores.ledger.update(keys.CHATS_TABLE, {"restored": True}))


def are_possible(stores: Stores) -> bool:
    noted = stores.ledger.get(keys.CHATS_TABLE)
    return noted is not None and bool(noted.get("restored") or noted["table"] != stores.chats.name)


def targets(stores: Stores, marked: Sequence[Subject], before: int | None = None) -> list[Target]:
    """The subjects in `marked` that have copies but no row. Each counts as created with its first copy."""
    lost = [one.subject for one in owners.rowless(stores, marked) if one.is_builtin]
    found = []
    for subject, tracked in zip(lost, owners.tracked(stores, lost), strict=True):
        if tracked.count and (before is None or tracked.first_at < before):
            still_lost = stores.chats.check(owners.own_row(subject), ABSENT)
            found.append(Target(subject, [] if tracked.open_record else [still_lost]))
    return found


def with_expired_objects(stores: Stores, account: str, chat_id: str) -> list[Target]:
    """The lost chat as a target to hide, if its newest object is older than the account's period.

    Until then an operator may still copy its rows back from the old table.
    """
    now, prefix = clock.now(), keys.chat_prefix(account, chat_id)
    cutoff = rules.cutoff(accounts.read(stores, account), now)
    times = [one.at for kind in (Upload, Version) for one in stores.bucket.history(kind, prefix)]
    if not times or max(times) > cutoff:
        return []
    unknown = Subject(account=account, kind="chat", id=chat_id, user=UNKNOWN_USER)
    marked = owners.rowless(stores, owners.marked_among(stores, account, [chat_id]))
    if any(not one.is_builtin for one in marked):
        # An attached app's chat has the same id, and the purge would delete its provider copies.
        return []
    subject = marked[0].subject.but(user=marked[0].subject.user or UNKNOWN_USER) if marked else unknown
    return [Target(subject, [stores.chats.check(keys.chat(account, chat_id), ABSENT)])]


def of_pointers(stores: Stores, account: str, pointers: Iterable[Row]) -> list[Subject]:
    """The chats that own these pointers. A pointer's path has the folder, even if a later marker does not."""
    folders: dict[str, str | None] = {}
    for pointer in pointers:
        ids = keys.path_ids(pointer["path"])
        if "chat" in ids:
            folders[ids["chat"]] = folders.get(ids["chat"]) or ids.get("folder")
    return [
        one.but(folder_id=folders[one.id], user=one.user or UNKNOWN_USER) if folders[one.id] else one
        for one in owners.marked_among(stores, account, folders)
    ]


def named(stores: Stores, account: str, kind: str, ids: Iterable[str]) -> list[Target]:
    return targets(stores, owners.marked_among(stores, account, ids, kind))


def in_folder(stores: Stores, account: str, folder_id: str, position: str | None) -> SearchPage:
    inside = in_partition(keys.pointers_partition(account), keys.owner_path("folder", folder_id))
    page = stores.ledger.page(inside, attributes=("path",), limit=owners.PAGE, cursor=position)
    return SearchPage(targets(stores, of_pointers(stores, account, page.rows)), page.cursor)


def matching(stores: Stores, account: str, selection: Selection, position: str | None) -> SearchPage:
    marked, position = owners.marked(stores, account, position)
    if not selection.everything:
        is_theirs = owners.digest_filter(selection, account)
        marked = [one for one in marked if one.kind == "chat" and is_theirs(one.user)]
    return SearchPage(targets(stores, marked, selection.created_before), position)
