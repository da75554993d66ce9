"""One round of an attached app's sweep: expired chats, and then those that the app deleted itself."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

from chatpurge.core import clock
from chatpurge.core.paging import Cursor
from chatpurge.ledger import owners
from chatpurge.sources.mapped import deleted_chats, finding
from chatpurge.sources.mapped.app import App
from chatpurge.sources.mapped.attachment import Attachment
from chatpurge.sources.protocol import SearchPage


class _Cursor(Cursor):
    stage: Literal["expired", "roots", "deleted"] = "expired"
    position: str | None = None
    # When this round began to scan the whole table. With an `expiry_index`, it scans only if it has to find
    # out whether a tracked chat still exists.
    scan_from: int | None = None

    def text(self) -> str:
        """A JSON object, so that it can be told from the JSON list that earlier releases stored."""
        return self.model_dump_json()


def page(app: App, sources: Mapping[str, Attachment], cursor: str | None) -> SearchPage:
    attachment = app.attachment
    # A round that an earlier release began has a list for a cursor. It noted no roots, so it starts again.
    if cursor is not None and cursor.startswith("{"):
        at = _Cursor.model_validate_json(cursor)
    else:
        owners.note_scan(app.stores, app.name, table=attachment.location, account=attachment.account)
        if not attachment.enforced and attachment.account is not None:
            return SearchPage([])
        at = _Cursor(scan_from=None if app.mapping.expiry_index else clock.now())
    if not attachment.enforced:
        at = at.but(stage="expired", scan_from=None, position=at.position if at.stage == "expired" else None)

    if at.stage == "deleted":
        found, undecided = deleted_chats.sweep(app, sources, at.position)
        if undecided and at.scan_from is None:
            return SearchPage([], _Cursor(stage="roots", scan_from=clock.now()).text())
        return replace(found, cursor=found.cursor and at.but(position=found.cursor).text())
    if at.stage == "expired":
        items, position = finding.oldest(app, at.position)
    else:
        items, position = app.table.scan(at.position)
    if at.scan_from is not None:
        deleted_chats.note_roots(app, items)
    found = finding.expired_among(app, items) if at.stage == "expired" else SearchPage([])
    if position is not None:
        return replace(found, cursor=at.but(position=position).text())
    app.lookups.note_chats(found=False)
    if at.scan_from is not None:
        owners.note_scan(app.stores, app.name, noted_at=at.scan_from)
    following = at.but(stage="deleted", position=None).text()
    return replace(found, cursor=following if attachment.enforced else None)
