"""An attached app's part of an export: the rows and objects that its mapping names."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from chatpurge.aws.dynamo import Row
from chatpurge.core import clock, keys
from chatpurge.core.errors import Conflict
from chatpurge.core.paging import pages
from chatpurge.evidence.export.archive import Archive, as_json, directory_name, file_name, json_with_list
from chatpurge.evidence.export.scope import Scope
from chatpurge.ledger import accounts
from chatpurge.sources.mapped import finding, hidden_rows
from chatpurge.sources.mapped.app import App
from chatpurge.sources.mapped.chats import Chat
from chatpurge.sources.mapped.expressions import Unreadable
from chatpurge.sources.mapped.objects import Name
from chatpurge.sources.mapped.table import Item


class AttachedExport:
    def __init__(self, app: App, scope: Scope, archive: Archive, on_chat: Callable[[], None]) -> None:
        self._app, self._stores = app, app.stores
        self._scope, self._archive, self._on_chat = scope, archive, on_chat
        self._selects = finding.selector(scope.selection, scope.account)

    def write(self) -> None:
        written = set()
        for chat, root, hidden in self._chats_with_roots():
            self._write_chat(chat, root, hidden)
            if self._scope.hold is not None:
                written.add(chat.subject.variant)
        # Hidden chats are read last, so that a chat that is hidden during the export is not missed.
        if self._scope.hold is None:
            return
        prefix = keys.hidden_prefix(self._scope.account, self._scope.chat_id)
        for subjects, _ in pages(partial(hidden_rows.page, self._stores, self._app.name, prefix)):
            for subject in subjects:
                # A hold on a user also covers chats whose user is unknown. They may be someone else's, so
                # `_selects` keeps them out of the export.
                chat = Chat.of(subject)
                if self._scope.is_held(subject) and self._selects(chat) and subject.variant not in written:
                    self._write_chat(chat, None, True)

    def _chats_with_roots(self) -> Iterator[tuple[Chat, Item, bool]]:
        """Yields each chat whose root row is still in the app's table, and whether it counts as hidden."""
        app, scope = self._app, self._scope
        for items, _ in pages(partial(finding.candidates, app, scope.account, scope.selection)):
            roots = app.as_recorded([(chat, item) for chat, item in app.chats(items) if self._selects(chat)])
            now, policy = clock.now(), accounts.read(self._stores, scope.account)
            tombstones = self._stores.ledger.get_many(chat.subject.key for chat, _ in roots)
            for chat, item in roots:
                # While a source is only observed, nothing in it expires.
                is_due = app.attachment.enforced and finding.is_due(chat, policy, now)
                hidden = is_due or chat.subject.key in tombstones
                if not hidden or scope.is_held(chat.subject):
                    yield chat, item, hidden

    def _write_chat(self, chat: Chat, root: Item | None, hidden: bool) -> None:
        app, subject = self._app, chat.subject
        self._scope.require_its_hold(self._stores)
        moved: Sequence[tuple[str, Row]] = hidden_rows.read(self._stores, subject).rows if hidden else ()
        names: dict[Name, None] = {}

        def rows() -> Iterator[bytes]:
            yield from (as_json({"rule": rule, "item": row}) for rule, row in moved)
            seen = set()
            for part in app.walk(chat, root, moved):
                names.update(dict.fromkeys(part.names))
                if part.item is not None and part.item.key not in seen:
                    seen.add(part.item.key)
                    yield as_json({"rule": part.rule, "item": part.item.stored})

        # Two root rows may have the same chat id, so the path also includes the variant.
        directory = f"sources/{directory_name(app.name)}/{directory_name(chat.id)}/{subject.variant[:12]}"
        about: dict[str, Any] = {"source": app.name, "chat_id": chat.id, "hidden": hidden}
        head = about | {"table": app.attachment.location, "user": chat.user}
        try:
            self._archive.add(f"{directory}/rows.json", json_with_list(head, "rows", rows()), **about)
        except Unreadable as error:
            raise Conflict(
                f"source {app.name}: chat {chat.id!r} cannot be read whole; see `chatpurge source plan`"
            ) from error
        objects = dict.fromkeys(one for name in names for one in app.contents(chat, name))
        for number, one in enumerate(objects, start=1):
            path = f"{directory}/objects/{number}/{file_name(one.text.rpartition('/')[2])}"
            bucket = app.objects.buckets[one.bucket]
            self._archive.add_object(path, bucket, one.text, name=f"s3://{one.bucket}/{one.text}", **about)
        self._on_chat()
