"""Finds a request or an offboarding by its ticket. No index has tickets, so it reads every request."""

from contextlib import suppress

from boto3.dynamodb.conditions import Attr

from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition
from chatpurge.core import keys
from chatpurge.core.clock import Deadline
from chatpurge.core.errors import Conflict, NotFound
from chatpurge.core.model import PurgeRecord
from chatpurge.ledger import id_lists, records
from chatpurge.purge.progress import purge_progress

_NAMED = 20


def is_for_user(stores: Stores, request: PurgeRecord, user: str) -> bool:
    """Whether it selected this user and no other."""
    return request.by_user and id_lists.user_digests(stores, request) == (
        keys.user_digest(request.account, user),
    )


def find(stores: Stores, account: str, ticket: str, user: str | None, deadline: Deadline) -> PurgeRecord:
    """Refuses a ticket with several requests, since one receipt would seem to cover the whole ticket."""
    found: list[PurgeRecord] = []
    requests = in_partition(keys.record(account, "request", "").pk, "request#")
    for page in stores.ledger.pages(requests, where=Attr("ticket").eq(ticket)):
        found += map(records.parse, page.rows)
        if page.cursor is not None and deadline.passed:
            raise Conflict(
                f"account {account!r} has too many requests to search; name the request or the user"
            )
    with suppress(NotFound):
        offboarding = purge_progress.find(stores, account, "account", None)
        found += [one for one in offboarding if ticket in one.tickets]
    found = [one for one in found if user is None or is_for_user(stores, one, user)]
    if not found:
        whose = "" if user is None else f" for user {user!r} alone"
        raise NotFound(f"no request of account {account!r}{whose} is on record with ticket {ticket}")
    if len(found) > 1:
        found.sort(key=lambda one: one.hidden_at or 0, reverse=True)
        names = [repr(one.id) if one.kind == "request" else "the offboarding" for one in found[:_NAMED]]
        raise Conflict(
            f"{len(found)} requests have ticket {ticket}; name one of them. Newest first: {', '.join(names)}"
        )
    return found[0]
