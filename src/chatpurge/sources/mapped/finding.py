"""Finding an attached app's chats, each with the writes that hide it.

Those writes remove rows from the app's table, so the danger is to lose a row that a hold should keep. A row
is therefore removed in the same transaction that copies it to `hidden_rows`, and only if it is unchanged. If
the app has deleted the row meanwhile, the copy is stored anyway, because the purge needs it to find the rest
of the chat.

A chat that has no root row is only listed in `hidden_rows`, and nothing is removed. A chat that the mapping
cannot read gets no writes.
"""

import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Literal

from aws_lambda_powertools import Logger

from chatpurge.aws.clients import error_code
from chatpurge.aws.dynamo import Row, marshal
from chatpurge.aws.parallel import each, try_each
from chatpurge.core import clock, keys, rules
from chatpurge.core.model import AccountPolicy, Selection
from chatpurge.core.paging import Cursor, Page, page_of
from chatpurge.ledger import accounts
from chatpurge.ledger.hiding import Target
from chatpurge.sources.mapped import (
    deleted_chats,
    hidden_rows,
    left_behind,
    table,
    unknown_users,
    unreadable_chats,
)
from chatpurge.sources.mapped.app import App
from chatpurge.sources.mapped.attachment import Attachment
from chatpurge.sources.mapped.chats import Chat
from chatpurge.sources.mapped.expressions import Scope
from chatpurge.sources.mapped.mapping import ROOT, ExpiryIndex
from chatpurge.sources.mapped.nearby_chats import note_hiding
from chatpurge.sources.mapped.table import Item
from chatpurge.sources.protocol import SearchPage

logger = Logger(child=True)

# A transaction holds 100 actions, and the purge record and its audit row are two.
_MAX_WRITES = 98
_MAX_LINKS = 90
# A transaction holds 4 MB, and each row is in it twice: as a hidden row, and as the condition of its removal.
_MAX_HIDDEN_KB = 1500

Roots = Sequence[tuple[Chat, Item]]
Selector = Callable[[Chat], bool]


class _IndexCursor(Cursor):
    # Which partition: those of `expiry_index`, and then those of `activity_index`.
    number: int = 0
    after: Row | None = None
    cutoff: int | None = None


class _SearchCursor(Cursor):
    # "parked" is how stored cursors name the hidden chats.
    stage: Literal["living", "parked", "deleted", "roots", "unmoved"] = "living"
    position: str | None = None


def policies(app: App, chats: Sequence[Chat]) -> dict[str, AccountPolicy]:
    """Creates the accounts that are new. Read the clock before calling this."""
    names = sorted({chat.account for chat in chats if chat.identified})
    found = each(lambda name: accounts.ensure(app.stores, name, attached=True), names, app.stores.threads)
    return dict(zip(names, found, strict=True))


def note_seen(app: App, roots: Sequence[tuple[Chat, Item | None]]) -> None:
    """Note two facts for receipts: that the mapping finds chats, and whether any of them has no user."""
    if roots:
        app.lookups.note_chats(found=True)
    unknown_users.note(app, [chat for chat, _ in roots])


def is_due(chat: Chat, policy: AccountPolicy, now: int) -> bool:
    """Whether the chat has expired. One that the app writes for an offboarded account is due at once."""
    dates = chat.expiry_dates
    return (
        dates is not None and rules.cutoffs(policy, now).have_passed(dates)
    ) or policy.closed_at is not None


def _may_be_idle(chat: Chat, policy: AccountPolicy, now: int) -> bool:
    """Whether the chat would perhaps have expired, if only its last activity could be read."""
    is_old = chat.created_at is not None and chat.created_at <= rules.cutoffs(policy, now).active
    return is_old and chat.active_at is None and policy.counted_from == "last_activity"


def _with_rule(target: Target, policy: AccountPolicy, now: int) -> Target:
    dates = target.dates
    if dates is None or not rules.cutoffs(policy, now).have_passed(dates):
        return target
    return replace(target, expiry=rules.end(policy, dates))


def oldest(app: App, cursor: str | None) -> Page[Item]:
    """A page of rows that may be the roots of expired chats."""
    index = app.mapping.expiry_index
    if index is not None and index.partition is not None:
        return _oldest_first(app, index, cursor)
    return app.table.scan(cursor, index.name if index else None)


def expired_among(app: App, items: Sequence[Item]) -> SearchPage:
    roots = app.chats(items)
    note_seen(app, roots)
    if problems := Counter(chat.problem for chat, _ in roots if chat.problem):
        fields = {"source": app.name, "problems": dict(problems)}
        logger.warning("Some chats cannot expire: see `chatpurge source plan`", extra=fields)
    now = clock.now()
    known = policies(app, [chat for chat, _ in roots])
    due = [(chat, item) for chat, item in roots if chat.identified and is_due(chat, known[chat.account], now)]
    due = due if app.attachment.enforced else []
    found = _targets(app, [(chat, item) for chat, item in due if chat.understood])
    # These are chats of a closed account whose date cannot be read. They count as errors, because nothing
    # else would raise an alarm for one that was written after the offboarding listed its members.
    unreadable = sum(not chat.understood for chat, _ in due)
    # Nothing else would tell that these chats outlast their account's rule.
    living = [chat for chat, _ in roots if chat.identified and not is_due(chat, known[chat.account], now)]
    undated = sum(_may_be_idle(chat, known[chat.account], now) for chat in living)
    if undated:
        fields = {"source": app.name, "problems": {"UnreadableActivity": undated}}
        logger.warning("Some chats cannot expire: see `chatpurge source plan`", extra=fields)
    targets = [_with_rule(one, known[one.subject.account], now) for one in found.targets]
    return SearchPage(targets, errors=found.errors + unreadable + undated * app.attachment.enforced)


def _oldest_first(app: App, by_creation: ExpiryIndex, cursor: str | None) -> Page[Item]:
    at, indexes = _IndexCursor.read(cursor), (by_creation, app.mapping.activity_index)
    partitions = [(index, value) for index in indexes if index for value in index.values]
    index, value = partitions[at.number]
    by_activity = at.number >= len(by_creation.values)
    cutoff = _latest_cutoff(app, by_activity=by_activity) if at.cutoff is None else at.cutoff
    items, after = app.table.read(
        IndexName=index.name,
        KeyConditionExpression="#p = :p",
        ExpressionAttributeNames={"#p": index.partition},
        ExpressionAttributeValues=marshal({":p": value}),
        ExclusiveStartKey=at.after,
        Limit=table.PAGE,
    )
    dates = [
        one for chat, _ in app.chats(items) if (one := chat.active_at if by_activity else chat.created_at)
    ]
    at = at.but(after=after, cutoff=cutoff)
    if after is None or (dates and min(dates) > cutoff):
        is_last_by_creation = at.number + 1 == len(by_creation.values)
        at = at.but(number=at.number + 1, after=None, cutoff=None if is_last_by_creation else cutoff)
    return Page(items, at.text() if at.number < len(partitions) else None)


def _latest_cutoff(app: App, *, by_activity: bool) -> int:
    """The date after which one of the indexes has no expired chat, in any account of the app."""
    now, account = clock.now(), app.attachment.account

    def cutoff(policy: AccountPolicy) -> int:
        cutoffs = rules.cutoffs(policy, now)
        if app.mapping.activity_index is None:
            return cutoffs.unwritten
        return cutoffs.active if by_activity else cutoffs.created

    if account is None:
        # The stored periods are read, because an account keeps its period even if the settings no longer
        # offer it. An account that no sweep has met yet has the default.
        return max(map(cutoff, [accounts.parse(app.stores, "", None), *accounts.every(app.stores)]))
    policy = accounts.read(app.stores, account)
    return cutoff(policy) if policy.closed_at is None else now + clock.DAY


def find(
    app: App,
    sources: Mapping[str, Attachment],
    account: str,
    selection: Selection,
    cursor: str | None,
    earlier: unreadable_chats.Earlier | None = None,
) -> SearchPage:
    """A page of the chats that the selection covers.

    The living chats come before the hidden ones, so that a chat that is hidden meanwhile is not missed. Last
    come the chats that the app has deleted, of which only provider copies are left.
    """
    at = _SearchCursor.read(cursor)
    selects = selector(selection, account)
    if earlier is not None:
        selects = _narrowed(app, selects, selection, earlier)
    if not app.attachment.enforced:
        return _find_hidden(app, account, selection, selects, at.position if at.stage == "parked" else None)
    if at.stage == "parked":
        found = _find_hidden(app, account, selection, selects, at.position)
        return replace(found, cursor=found.cursor or _SearchCursor(stage="deleted").text())
    if at.stage == "roots":
        items, position = app.table.scan(at.position)
        deleted_chats.note_roots(app, items)
        return SearchPage(
            [], _SearchCursor(stage="roots" if position else "unmoved", position=position).text()
        )
    if at.stage in ("deleted", "unmoved"):
        deleted = deleted_chats.DeletedChats(app, sources, account)
        found = deleted.selected(selection, at.position, searched=earlier is None)
        if found.targets and at.stage == "deleted" and _reads_one_user(app, account, selection):
            # A root that is missing from this user's partition may have moved to another user's. So the whole
            # table is read before such a chat counts as deleted.
            return SearchPage([], _SearchCursor(stage="roots").text())
        return replace(found, cursor=found.cursor and at.but(position=found.cursor).text())
    items, position = candidates(app, account, selection, at.position)
    deleted_chats.note_roots(app, items)
    seen = app.chats(items)
    note_seen(app, seen)
    if position is None:
        app.lookups.note_chats(found=False)
    roots, not_understood = [], []
    for chat, item in seen:
        selected, note = selects(chat), earlier.get(chat) if earlier else None
        if selected and chat.understood:
            roots.append((chat, item))
        elif selected or (note and _is_postdated(chat, note, selects)):
            not_understood.append(unreadable_chats.about(chat, note))
    cursor = _SearchCursor(stage="living" if position else "parked", position=position).text()
    found = _targets(app, roots)
    if earlier is None:
        left = left_behind.find(app, account, selection, selects, items, at.position)
        found = SearchPage([*found.targets, *left.targets], errors=found.errors + left.errors)
    return replace(found, cursor=cursor, not_understood=not_understood)


def _reads_one_user(app: App, account: str, selection: Selection) -> bool:
    if selection.user is None:
        return False
    scope: Scope = {"account": (account,)}
    partition = partial(app.recogniser.root_keys, partition_only=True)
    return partition(scope | {"user": (selection.user,)}) != partition(scope)


def _narrowed(
    app: App, selects: Selector, selection: Selection, earlier: unreadable_chats.Earlier
) -> Selector:
    if selection.created_before is not None and app.mapping.chat.created is not None:
        # The selection's date already excludes chats that were created after the request.
        return selects
    return lambda chat: selects(chat) and earlier.get(chat) is not None


def _is_postdated(chat: Chat, note: unreadable_chats.UnreadableChat, selects: Selector) -> bool:
    """Whether the chat escapes the request only through a false date.

    Its row existed at `seen_at`, so a later creation time cannot be true.
    """
    return (chat.created_at or 0) > note.seen_at and selects(replace(chat, created_at=None))


def selector(selection: Selection, account: str) -> Selector:
    named, is_selected_user = set(selection.chat_ids or ()), selection.user_filter(account)

    def selects(chat: Chat) -> bool:
        if chat.account != account or not is_selected_user(chat.user):
            return False
        if selection.chat_ids is not None:
            return chat.id in named
        if selection.created_before is None:
            return selection.everything or selection.by_user
        if chat.created_at is None:
            # The chat has no date. A request for its user covers it. A request by age covers it only if it is
            # unreadable, so that the request waits until the date can be read.
            return selection.by_user or not chat.understood
        if selection.up_to_request:
            return (chat.earliest_at or chat.created_at) < selection.created_before
        return chat.created_at < selection.created_before

    return selects


def candidates(app: App, account: str, selection: Selection, position: str | None) -> Page[Item]:
    """A page of rows that may be selected roots, read by key or partition if possible, or else by a scan."""
    scope: Scope = {"account": (account,)}
    if selection.chat_ids is not None:
        if app.recogniser.root_keys(scope | {"chat": ("0",)}):
            ids, position = page_of(selection.chat_ids, position, table.PAGE)
            roots = (app.recogniser.root_keys(scope | {"chat": (one,)}) for one in ids)
            return Page(app.table.get_many(filter(None, roots)), position)
        if len(selection.chat_ids) == 1:
            scope["chat"] = selection.chat_ids
    elif selection.user is not None:
        scope["user"] = (selection.user,)
    if partition := app.recogniser.root_keys(scope, partition_only=True):
        items, after = app.table.query(partition[0], after=json.loads(position) if position else None)
        return Page(items, json.dumps(after) if after else None)
    return app.table.scan(position, known=scope)


def _find_hidden(
    app: App, account: str, selection: Selection, selects: Selector, position: str | None
) -> SearchPage:
    only = selection.chat_ids[0] if selection.chat_ids and len(selection.chat_ids) == 1 else None
    subjects, position = hidden_rows.page(app.stores, app.name, keys.hidden_prefix(account, only), position)
    targets = [Target(one) for one in subjects if selects(Chat.of(one))]
    return SearchPage(targets, position and _SearchCursor(stage="parked", position=position).text())


def _targets(app: App, roots: Roots) -> SearchPage:
    roots = app.as_recorded(roots)
    hidden = hidden_rows.listings(app.stores, (chat.subject for chat, _ in roots))

    def target(root: tuple[Chat, Item]) -> Target:
        chat, item = root
        # A late write may recreate a root without its user. The earlier subject is kept, so that a hold on
        # that user still covers the chat.
        earlier = hidden.get(chat.subject.key)
        subject = earlier.subject if earlier else chat.subject
        if not app.has_root_rows:
            return Target(
                subject, hidden_rows.add(app.stores, subject, []), chat.user, dates=chat.expiry_dates
            )
        walk = app.walk(chat, item, rules=app.hidden_rules, lenient=True)
        certain = (one for one in walk if one.item and one.rule != ROOT and not one.uncertain)
        links = (one for one in certain if app.mapping.rows[one.rule].hide)
        # The walk yields a row after the rows that it points to. So the links that do not fit in this
        # transaction can still be found later.
        rows = {item.key: (ROOT, item)}
        rows |= {one.item.key: (one.rule, one.item) for one in islice(links, _MAX_LINKS) if one.item}
        moved = list(rows.values())
        while True:
            copies = [(rule, row.stored) for rule, row in moved]
            writes = hidden_rows.add(app.stores, subject, copies, first=earlier is None)
            writes += note_hiding(app, chat)
            is_small = len(moved) == 1 or sum(write.row_units for write in writes) <= _MAX_HIDDEN_KB
            if is_small and len(writes) + len(moved) <= _MAX_WRITES:
                # If the chat is not listed as hidden, a missing row was deleted by the app and not moved by
                # another worker.
                removals = (app.table.remove_if_unchanged(row, or_gone=earlier is None) for _, row in moved)
                return Target(subject, [*writes, *removals], chat.user, dates=chat.expiry_dates)
            moved.pop()

    results = try_each(target, roots, app.stores.threads)
    for error in (result for result in results if isinstance(result, Exception)):
        logger.warning("A chat could not be read", extra={"source": app.name, "error": error_code(error)})
    targets = [result for result in results if isinstance(result, Target)]
    return SearchPage(targets, errors=len(results) - len(targets))
