"""What an admin's page reads beside the period: what expires soon, past changes, and deletions.

None of these operations reveals a hold. A held chat is shown as hidden and not erased yet, which is true.
"""

from collections.abc import Iterator
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Literal

from boto3.dynamodb.conditions import Attr
from boto3.dynamodb.conditions import Key as KeyCondition
from pydantic import BaseModel

from chatpurge.aws.dynamo import Row
from chatpurge.aws.parallel import each
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import Table, cursor_at, in_partition, key_of
from chatpurge.core import clock, keys, rules
from chatpurge.core.errors import NotFound
from chatpurge.core.model import CountedFrom, Kind, Reason, State
from chatpurge.core.paging import Page, collect, pages
from chatpurge.ledger import accounts, audit
from chatpurge.operations import cursors
from chatpurge.operations.call import Call
from chatpurge.operations.roles import operation
from chatpurge.purge.progress import expiring_chats, purge_progress

DAYS_AHEAD = (1, 3, 7)
CHANGES_A_PAGE = 5
DELETIONS_A_PAGE = 25
_SECONDS = 3
# Decisions are copied to the ledger within seconds. Until then, only the audit table has them.
_NOT_COPIED_YET = clock.HOUR
# A large purge can write a hundred 1 MB pages of audit rows in that hour, so only the newest few are read.
_AUDIT_PAGES = 3
# The list recounts a request's members only if it has at most this many. Otherwise it shows the stored state.
_MOST_RECOUNTED = 200
_KINDS = ("chat", "file", "folder", "request", "account")
_FIRST_ACTIONS = ("Chat Hidden", "File Hidden", "Folder Hidden", "Request Received", "Account Hidden")


class Upcoming(BaseModel):
    # Maps a number of days to how many chats expire within that time.
    within: dict[int, int]
    # True if the counts include chats of attached apps. Those include chats that have expired and are not
    # swept yet.
    in_apps: bool
    complete: bool


class Apps(BaseModel):
    """How many attached apps can hold chats of the account."""

    enforced: int
    # Nothing is deleted from these, and no count includes their chats.
    observed: int


class PeriodChange(BaseModel):
    at: datetime
    from_days: int
    to_days: int
    from_rule: CountedFrom = "creation"
    to_rule: CountedFrom = "creation"
    # The admin's user id in the app. None if the service's own staff made the change, since their ARNs are
    # not shown.
    actor: str | None


class PeriodChanges(BaseModel):
    changes: list[PeriodChange]
    cursor: str | None


class Deletion(BaseModel):
    kind: Kind
    id: str
    reason: Reason
    hidden_at: datetime | None
    state: State
    # True for a request that found nothing to delete.
    matched_nothing: bool = False
    # The kind and the id that such a request named, if it named only one.
    asked_for: tuple[Kind, str] | None = None


class Deletions(BaseModel):
    deletions: list[Deletion]
    cursor: str | None


@operation("admin")
def upcoming(call: Call, account_id: str) -> Upcoming:
    now, policy = clock.now(), accounts.read(call.stores, account_id)
    cutoffs = [rules.cutoffs(policy, now + days * clock.DAY) for days in DAYS_AHEAD]
    found = expiring_chats.by_cutoffs(call.pipeline, policy, now, cutoffs, call.deadline.at_most(_SECONDS))
    within = dict(zip(DAYS_AHEAD, found.counts, strict=True))
    return Upcoming(within=within, in_apps=any(found.in_apps), complete=found.complete)


@operation("admin")
def apps(call: Call, account_id: str) -> Apps:
    own = [one for one in call.pipeline.settings.sources.values() if one.account in (None, account_id)]
    enforced = sum(one.enforced for one in own)
    return Apps(enforced=enforced, observed=len(own) - enforced)


@operation("admin")
def period_changes(call: Call, account_id: str, cursor: str | None = None) -> PeriodChanges:
    """Newest first."""
    stores, listing = call.stores, ("period changes", account_id)
    before = cursors.unseal(stores, cursor, *listing) or "~"

    def newest(table: Table, partition: str, since: str, most_pages: int | None = None) -> Iterator[Row]:
        if since >= before:
            return iter(())
        span = in_partition(partition) & KeyCondition(keys.SORT).between(since, before)
        read = table.pages(span, where=Attr("action").eq("Retention Changed"), backwards=True)
        rows = (row for page in islice(read, most_pages) for row in page.rows)
        return islice((row for row in rows if row[keys.SORT] != before), CHANGES_A_PAGE + 1)

    lately = keys.audit(account_id, clock.now() - _NOT_COPIED_YET, "")
    both = (
        *newest(stores.audit, *lately, _AUDIT_PAGES),
        *newest(stores.ledger, keys.history_partition(account_id), "0"),
    )
    found = sorted({row[keys.SORT]: row for row in both}.items(), reverse=True)
    following = found[CHANGES_A_PAGE - 1][0] if len(found) > CHANGES_A_PAGE else None
    changes = [_change(row) for _, row in found[:CHANGES_A_PAGE]]
    return PeriodChanges(changes=changes, cursor=cursors.seal(stores, following, *listing))


def _change(row: Row) -> PeriodChange:
    actor = row.get("actor", "")
    if actor.startswith("arn:"):
        actor = actor.partition(" for ")[2]
    return PeriodChange(at=clock.to_datetime(int(row["at"])), actor=actor or None, **row["details"])


@operation("admin")
def deletions(
    call: Call, account_id: str, view: Literal["recent", "all"] = "recent", cursor: str | None = None
) -> Deletions:
    """List the account's deletions.

    The view "recent" reads the audit trail, newest first. The view "all" lists every purge that still has a
    receipt, sorted by kind and id.
    """
    stores, listing = call.stores, ("deletions", account_id, view)
    position = cursors.unseal(stores, cursor, *listing)
    read = partial(_recent if view == "recent" else _all, stores, account_id)
    rows, position = collect(
        pages(read, position), call.deadline.at_most(_SECONDS), enough=DELETIONS_A_PAGE + 1
    )
    if len(rows) > DELETIONS_A_PAGE:
        rows, last = rows[:DELETIONS_A_PAGE], rows[DELETIONS_A_PAGE - 1]
        position = last[keys.SORT] if view == "recent" else cursor_at(key_of(last)._asdict())
    subjects = list(dict.fromkeys((row["kind"], row["id"]) for row in rows))
    found = each(lambda subject: _deletion(stores, account_id, *subject), subjects, stores.threads)
    return Deletions(deletions=list(filter(None, found)), cursor=cursors.seal(stores, position, *listing))


def _recent(stores: Stores, account: str, position: str | None) -> Page[Row]:
    begun = Attr("action").is_in(list(_FIRST_ACTIONS))
    return audit.rows_after(stores, account, position or "~", where=begun, backwards=True)


def _all(stores: Stores, account: str, position: str | None) -> Page[Row]:
    page = stores.ledger.page(
        in_partition(keys.record(account, "", "").pk),
        cursor=position,
        where=Attr("kind").is_in(list(_KINDS)),
        attributes=(keys.PARTITION, keys.SORT, "kind", "id"),
        limit=500,
    )
    return Page(page.rows, page.cursor)


def _deletion(stores: Stores, account: str, kind: Kind, subject_id: str) -> Deletion | None:
    try:
        record = purge_progress.find(stores, account, kind, None if kind == "account" else subject_id)[0]
    except NotFound:
        return None
    now = purge_progress.of(stores, record, ()) if purge_progress.size(record) <= _MOST_RECOUNTED else None
    deletion = Deletion(
        kind=kind,
        id=account if kind == "account" else subject_id,
        reason=record.reason,
        hidden_at=clock.optional_datetime(record.hidden_at),
        state=now.state if now else record.state,
    )
    if kind != "request" or now is None or now.members is None:
        return deletion
    links = [one.link for one in now.members]
    if record.reason == "deleted" and any(one.found in ("taken", "already_gone") for one in links):
        # The app deleted one chat, folder or file through the API, and that has a row of its own.
        return None
    if now.complete and now.earlier is not None and not now.earlier:
        deletion.matched_nothing = all(one.found == "not_found" for one in links)
    if deletion.matched_nothing and len(links) == 1:
        deletion.asked_for = links[0].kind, links[0].id
    return deletion
