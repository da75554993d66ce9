"""An account's requests, newest first, and the ids in a request that matched nothing."""

import heapq
from datetime import datetime

from pydantic import BaseModel, Field

from chatpurge.aws.table import in_partition
from chatpurge.core import clock, keys, validate
from chatpurge.core.model import PurgeRecord, State, WaitingOn
from chatpurge.core.paging import Page, collect, in_time, pages
from chatpurge.ledger import members, records
from chatpurge.operations import cursors
from chatpurge.operations.call import PAGE_SECONDS, Call
from chatpurge.operations.roles import STAFF, operation
from chatpurge.purge.progress import purge_progress

_A_PAGE = 20
_IDS_A_PAGE = 5000

# A request's sort key: the time at which it was made, and its id.
_SortKey = tuple[int, str]


class Request(BaseModel):
    id: str
    ticket: str | None
    made_at: datetime | None
    state: State
    waiting_on: WaitingOn | None
    found_nothing: bool = Field(description="Its search has ended, and left it nothing to erase.")


class Requests(BaseModel):
    """In an account with very many requests, a page can be empty and still have a cursor."""

    requests: list[Request]
    cursor: str | None


class _Position(BaseModel):
    # The last request of the previous page. This page lists only older ones.
    older_than: _SortKey | None = None
    # If a call ran out of time, these hold the table cursor at which it stopped and the newest requests so
    # far.
    read_up_to: str | None = None
    newest: list[_SortKey] = []


@operation(*STAFF)
def list_requests(call: Call, account_id: str, cursor: str | None = None) -> Requests:
    """Requests are keyed by ids that callers choose, so each page has to read the dates of them all."""
    stores, listing = call.stores, ("requests", account_id)
    call.known_account(validate.identifier("account_id", account_id))
    at = _Position.model_validate_json(cursors.unseal(stores, cursor, *listing) or "{}")
    own = in_partition(keys.record(account_id, "request", "").pk, "request#")
    dates = stores.ledger.pages(own, at.read_up_to, attributes=("id", "hidden_at"))
    for page in in_time(dates, call.deadline.at_most(PAGE_SECONDS)):
        places = ((int(row.get("hidden_at", 0)), row["id"]) for row in page.rows)
        unlisted = (one for one in places if at.older_than is None or one < at.older_than)
        at.newest, at.read_up_to = heapq.nlargest(_A_PAGE + 1, [*at.newest, *unlisted]), page.cursor
    if at.read_up_to is not None:
        return Requests(requests=[], cursor=cursors.seal(stores, at.model_dump_json(), *listing))
    shown = at.newest[:_A_PAGE]
    wanted = [keys.record(account_id, "request", request_id) for _, request_id in shown]
    found = records.read_many(stores, wanted)
    following = _Position(older_than=shown[-1]).model_dump_json() if len(at.newest) > _A_PAGE else None
    return Requests(
        requests=[_listed(found[key]) for key in wanted if key in found],
        cursor=cursors.seal(stores, following, *listing),
    )


def _listed(request: PurgeRecord) -> Request:
    progress = request.progress
    tally = progress.tally if progress and progress.phase == "counting" else None
    own = {
        "made_at": clock.optional_datetime(request.hidden_at),
        "found_nothing": tally is not None and not tally.kinds,
    }
    return Request.model_validate(dict(request) | own)


class UnmatchedIds(BaseModel):
    ids: list[str]
    cursor: str | None


@operation(*STAFF)
def list_unmatched(call: Call, account_id: str, request_id: str, cursor: str | None = None) -> UnmatchedIds:
    """The ids that a receipt lists as `not_found`, without the cost of a receipt for each page."""
    stores, listing = call.stores, ("unmatched", account_id, request_id)
    request = purge_progress.find(stores, account_id, "request", request_id)[0]

    def read(after: str | None) -> Page[str]:
        found, following = members.page(stores, request, after)
        return Page([one.link.id for one in found if one.outcome == "not_found"], following)

    all_pages = pages(read, cursors.unseal(stores, cursor, *listing))
    ids, position = collect(all_pages, call.deadline.at_most(PAGE_SECONDS), enough=_IDS_A_PAGE)
    return UnmatchedIds(ids=list(ids), cursor=cursors.seal(stores, position, *listing))
