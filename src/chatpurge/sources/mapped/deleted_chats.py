"""Chats that the app deleted itself, and whose provider copies are still tracked.

The danger is to mistake a living chat for a deleted one. So every search notes the root key of each tracked
chat that it reads, and a chat counts as deleted when there is no longer a row at that key.

If no root was ever found, the mapping may simply be missing it. The copies of such a chat are erased only
when the chat would have been erased anyway: when it expires, or when a request selects it.

The purge record of a deleted chat has no locator, so erasing it touches nothing in the app.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property

from chatpurge.core import clock, keys, rules
from chatpurge.core.model import PurgeRecord, Selection, Subject
from chatpurge.core.paging import page_of
from chatpurge.ledger import accounts, owners
from chatpurge.ledger.hiding import Target
from chatpurge.ledger.owners import RootNote, Rowless, Tracked
from chatpurge.sources.mapped.app import App
from chatpurge.sources.mapped.attachment import Attachment
from chatpurge.sources.mapped.chats import Chat
from chatpurge.sources.mapped.expressions import Scope
from chatpurge.sources.mapped.table import Item
from chatpurge.sources.protocol import SearchPage

# Time for the app to write a root after a tracked call, or to write it again under another key.
WRITING = clock.HOUR


def note_roots(app: App, items: Sequence[Item]) -> None:
    """Note the root key and the user of each chat among these rows that has tracked copies."""
    seen: dict[str, list[Item]] = {}
    for item in items:
        if (chat := app.recogniser.chat(item)) is not None and chat.identified:
            seen.setdefault(chat.account, []).append(item)
    for account, own in seen.items():
        if owners.any_marked(app.stores, account):
            roots = {
                chat.id: RootNote(
                    source=app.name,
                    table=app.table.name,
                    key=chat.root_key,
                    user=chat.subject.user,
                    created_at=chat.created_at,
                    earliest_at=chat.earliest_at,
                )
                for chat, _ in app.chats(own)
            }
            marked = [one for one in owners.marked_among(app.stores, account, roots) if one.user is None]
            noted = zip(marked, owners.notes(app.stores, marked), strict=True)
            owners.save_notes(
                app.stores, [(one, roots[one.id]) for one, old in noted if old != roots[one.id]]
            )


def _is_misread(chat: Chat, one: Rowless) -> bool:
    """Whether a row that reads as another chat is really this one, because the mapping has changed.

    That is assumed if the row has the same creation time, or if its key contains this chat's id.
    """
    if one.note is None or chat.id == one.subject.id:
        return False
    same_date = chat.created_at is not None and chat.created_at == one.note.created_at
    return same_date or any(one.subject.id in part for part in one.note.key)


def _is_found_among_hidden(purge: PurgeRecord | None, selection: Selection) -> bool:
    """A chat that we hid has no root in the app either, and the search of the hidden chats finds it.

    That search misses what was left behind if it selects by a user or a date, which such data may not have.
    """
    if purge is None or not purge.locator:
        return False
    return selection.chat_ids is not None or selection.everything or not Chat.of(purge).is_left_behind


class DeletedChats:
    """For one page of a search, in one account."""

    def __init__(self, app: App, sources: Mapping[str, Attachment], account: str) -> None:
        self._app = app
        self._stores = app.stores
        self._sources = sources
        self._account = account
        self._holders = {name: one for name, one in sources.items() if one.account in (None, account)}

    @cached_property
    def _scans(self) -> dict[str, owners.Scan]:
        return owners.scans(self._stores)

    @cached_property
    def _all_enforced(self) -> bool:
        return all(one.enforced for one in self._holders.values())

    @cached_property
    def _handles_unseen_chats(self) -> bool:
        """Whether this source deals with the tracked chats whose root no source has ever seen.

        The last source in the search order does, unless such a chat could be in a source that is only
        observed or was removed.
        """
        tables = {one.location for one in self._sources.values()}
        removed = any(
            name not in self._sources and scan.table not in tables and scan.account in (None, self._account)
            for name, scan in self._scans.items()
        )
        return self._all_enforced and not removed and [*self._holders][-1] == self._app.name

    def _is_own(self, note: RootNote) -> bool:
        renamed = note.source not in self._sources
        return note.table == self._app.table.name and (note.source == self._app.name or renamed)

    def _attached(self, marked: Sequence[Subject]) -> list[Rowless]:
        unowned = [one for one in marked if one.kind == "chat" and one.user is None]
        return owners.rowless(self._stores, unowned)

    def _without_root(self, candidates: Sequence[Rowless], *, named: bool) -> list[tuple[Rowless, Tracked]]:
        """The candidates whose root row is gone.

        `named` says that a request selected them by id or by user. A row that is not a chat at all, such as
        one left by a late update, then counts as gone too.
        """
        app = self._app
        places = []
        for one in candidates:
            if one.note is not None and self._is_own(one.note):
                places.append((one, one.note.key))
            elif one.note is None and self._handles_unseen_chats:
                scope: Scope = {"account": (self._account,), "chat": (one.subject.id,)}
                places.append((one, app.recogniser.root_keys(scope) or ()))
        rows = {item.key: item for item in app.table.get_many(key for _, key in places if key)}
        gone, unclear = [], []
        for one, key in places:
            chat = app.recogniser.chat(rows[key]) if key in rows else None
            is_clear = chat is not None and chat.identified and not _is_misread(chat, one)
            is_anothers = chat is not None and is_clear and chat.id != one.subject.id
            if key not in rows or is_anothers or (named and chat is None):
                gone.append(one)
            elif not is_clear and one.note is not None and not one.note.unclear:
                unclear.append((one.subject, one.note.but(unclear=True, missing_at=None)))
        owners.save_notes(self._stores, unclear)
        return list(zip(gone, owners.tracked(self._stores, [one.subject for one in gone]), strict=True))

    def _target(self, one: Rowless, tracked: Tracked) -> Target:
        if tracked.open_record is not None:
            return Target(Subject.model_validate(dict(tracked.open_record)))
        return Target(
            one.subject.but(
                source=self._app.name,
                variant=keys.digest(self._app.name, one.subject.id),
                user=one.user,
                created_at=one.note.created_at if one.note else None,
            )
        )

    def selected(self, selection: Selection, position: str | None, *, searched: bool) -> SearchPage:
        """`searched` says that every source has just looked for the whole selection."""
        marked: Sequence[Subject]
        if selection.chat_ids is not None:
            ids, position = page_of(selection.chat_ids, position, owners.PAGE)
            marked = owners.marked_among(self._stores, self._account, ids)
        else:
            marked, position = owners.marked(self._stores, self._account, position)
        is_theirs = owners.digest_filter(selection, self._account)
        candidates = [
            one for one in self._attached(marked) if is_theirs(one.selected_as) and (one.note or searched)
        ]
        before, targets = selection.created_before, []
        named = selection.chat_ids is not None or selection.by_user
        for one, tracked in self._without_root(candidates, named=named):
            created_at = (one.note and one.note.created_at) or tracked.first_at
            if selection.up_to_request:
                created_at = min(
                    created_at, tracked.first_at, (one.note and one.note.earliest_at) or created_at
                )
            # The app may be about to write the root, with a later date. A purge of its user covers it in any
            # case.
            is_new = clock.now() < tracked.first_at + WRITING
            unwritten = one.note is None and is_new and not selection.up_to_request
            in_time = before is None or (created_at < before and not unwritten)
            if tracked.count and in_time and not _is_found_among_hidden(tracked.open_record, selection):
                targets.append(self._target(one, tracked))
        return SearchPage(targets, position)

    def sweep(self, marked: Sequence[Subject]) -> tuple[list[Target], bool]:
        """The chats that are known to be deleted, and whether a table scan could decide about others."""
        candidates = self._attached(marked)
        if not candidates:
            return [], False
        now = clock.now()
        policy = accounts.read(self._stores, self._account)
        cutoffs = rules.cutoffs(policy, now) if policy.closed_at is None else rules.Cutoffs(now, now, now)
        noted_at = min(self._scans.get(name, owners.Scan()).noted_at for name in self._holders)
        targets = []
        changed: list[tuple[Subject, RootNote | None]] = []
        for one, tracked in self._without_root(candidates, named=False):
            if tracked.open_record is not None:
                continue
            if not tracked.count:
                changed += [(one.subject, None)] * (one.note is not None)
                continue
            if one.note is None:
                is_gone = tracked.first_at <= cutoffs.unwritten and noted_at >= tracked.first_at + WRITING
            else:
                # A root whose key changes can slip past one scan, so a later one must miss it too. Only
                # a chat that no activity could have kept needs no second scan.
                expired = (one.note.created_at or tracked.first_at) <= cutoffs.created
                is_gone = expired or noted_at >= (one.note.missing_at or now) + WRITING
                if one.note.missing_at is None:
                    changed.append((one.subject, one.note.but(missing_at=now)))
            if is_gone and self._all_enforced:
                targets.append(self._target(one, tracked))
        owners.save_notes(self._stores, changed)
        undecided = any(one.note is None or one.note.missing_at for one in candidates)
        return targets, undecided


def sweep(app: App, sources: Mapping[str, Attachment], cursor: str | None) -> tuple[SearchPage, bool]:
    """One page of `DeletedChats.sweep`, over every account that the source may hold."""
    if app.attachment.account is None:
        marked, cursor = owners.marked_in_any_account(app.stores, cursor)
    else:
        marked, cursor = owners.marked(app.stores, app.attachment.account, cursor)
    targets, undecided = (
        DeletedChats(app, sources, marked[0].account).sweep(marked) if marked else ([], False)
    )
    return SearchPage(targets, cursor, reason="deleted"), undecided
