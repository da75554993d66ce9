"""Runs one export: the built-in store, then each attached app, then the manifest."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from chatpurge.aws.stores import Stores
from chatpurge.core import clock
from chatpurge.evidence.export import left_out
from chatpurge.evidence.export.archive import Archive
from chatpurge.evidence.export.attached_app import AttachedExport
from chatpurge.evidence.export.builtin_store import BuiltinExport
from chatpurge.evidence.export.scope import Scope
from chatpurge.sources.mapped.app import App
from chatpurge.sources.mapped.attachment import Attachment


@dataclass(frozen=True)
class Written:
    chats: int
    files: int
    bytes: int
    # How many files are listed in the manifest although their content was not found.
    missing: int
    manifest_sha256: str
    # A sentence for each omission that is specific to this export. Those of every export are not included.
    left_out: list[str]


def write(
    stores: Stores,
    scope: Scope,
    sources: Mapping[str, Attachment],
    archive: Archive,
    about: dict[str, Any],
    on_chat: Callable[[int], None] = lambda chats: None,
) -> Written:
    """Writes the export into `archive`. The fields of `about` go at the top of the manifest."""
    started_at, chats = clock.now(), 0

    def count() -> None:
        nonlocal chats
        chats += 1
        on_chat(chats)

    builtin = BuiltinExport(stores, scope, archive, count)
    builtin.write()
    for name, attachment in sources.items():
        AttachedExport(App(stores, name, attachment), scope, archive, count).write()
    scope.require_its_hold(stores)
    absent = left_out.of_export(stores, scope, builtin.encoded_values)
    particular = [one.note for one in absent if not one.is_always_so]
    # An export that found nothing has to stay empty, so that its caller can tell.
    if particular and archive.files:
        archive.add(left_out.FILE, [left_out.document(absent)], hidden=False)
    head = {
        "version": 1,
        "deployment": stores.config.name,
        **about,
        "account_id": scope.account,
        "user_id": scope.user,
        "chat_id": scope.chat_id,
        "hold_id": scope.hold and scope.hold.id,
        "started_at": clock.to_datetime(started_at).isoformat(),
        "finished_at": clock.to_datetime(clock.now()).isoformat(),
        "chats": chats,
        "left_out": [one.model_dump(exclude_none=True) for one in absent],
    }
    return Written(chats, archive.files, archive.bytes, archive.missing, archive.finish(head), particular)
