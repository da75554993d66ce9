"""Lists that the console shows a page at a time: holds and the audit trail."""

from collections.abc import Iterator
from functools import partial

from pydantic import BaseModel, Field

from chatpurge.aws.parallel import each
from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys, validate
from chatpurge.core.paging import page_of, pages
from chatpurge.ledger import history
from chatpurge.ledger.audit import Entry
from chatpurge.ledger.holds import placed
from chatpurge.operations import cursors, holds, reading, schemas
from chatpurge.operations.call import PAGE_SECONDS, Call
from chatpurge.operations.roles import operation, roles_of

_A_PAGE = 20
_MOST_AUDIT_RECORDS_READ = 10_000


class Holds(BaseModel):
    holds: list[schemas.PlacedHold]
    cursor: str | None


@operation(*roles_of(holds.list_holds))
def holds_page(call: Call, account_id: str | None = None, cursor: str | None = None) -> Holds:
    stores, account = call.stores, validate.optional_identifier("account_id", account_id)
    # `placed` also finds a hold whose account id was pasted with a space.
    found = placed(stores, account)
    if account is not None and not found:
        call.known_account(account)
    page = page_of(found, cursors.unseal(stores, cursor, "holds", account), _A_PAGE)
    deadline = call.deadline.at_most(PAGE_SECONDS)
    return Holds(
        holds=each(lambda hold: holds.with_cover(call, hold, deadline), page.items, stores.threads),
        cursor=cursors.seal(stores, page.cursor, "holds", account),
    )


class AuditFilter(schemas.Body):
    account_id: schemas.Id | None = None
    since: schemas.Time | None = None
    before: schemas.Time | None = None
    # Matches one word of the action, such as `Hold` in `Hold Placed`.
    topic: str | None = None
    # Matches a whole id, user or ticket, or any part of an actor.
    about: str | None = Field(None, min_length=1, max_length=2048)

    def admits(self, entry: Entry) -> bool:
        if self.topic is not None and self.topic not in entry.action.split():
            return False
        # A filter changes nothing, so a pasted id may match both with its stray spaces and without them.
        spellings = {self.about, validate.without_edges(self.about) or self.about} if self.about else set()
        return not spellings or any(self._is_about(entry, text) for text in spellings)

    def _is_about(self, entry: Entry, text: str) -> bool:
        return (
            text in (entry.id, entry.chat_id, entry.folder_id, entry.request_id, entry.ticket)
            or text in (entry.actor or "")
            or entry.user == keys.user_digest(self.account_id or "", text)
            # A waiver that an earlier release recorded names its chat only in `details.owner`.
            or text in keys.path_ids(str((entry.details or {}).get("owner", ""))).values()
        )


class AuditSearch(schemas.Body):
    filter: AuditFilter
    most: int = Field(ge=1, le=_MOST_AUDIT_RECORDS_READ)
    cursor: str | None = None


class Entries(BaseModel):
    entries: list[schemas.AuditEntry]
    cursor: str | None


class _Position(BaseModel):
    """The position is a time and not an offset, so it stays valid when older records expire."""

    at: int
    # How many records with exactly this timestamp have already been read.
    read: int = 0


@operation(*roles_of(reading.get_audit))
def audit_page(call: Call, body: AuditSearch) -> Entries:
    """List matching audit records, oldest first. A page may be short or empty and still have a cursor."""
    stores, wanted = call.stores, body.filter
    if wanted.account_id is not None:
        call.known_account(wanted.account_id)
    listing = ("audit", wanted.model_dump_json())
    start = _Position(at=clock.to_instant(wanted.since) if wanted.since else 0)
    if (position := cursors.unseal(stores, body.cursor, *listing)) is not None:
        start = _Position.model_validate_json(position)
    end = clock.to_instant(wanted.before) if wanted.before else None
    entries: list[schemas.AuditEntry] = []
    at, deadline = start.model_copy(), call.deadline.at_most(PAGE_SECONDS)
    for number, entry in enumerate(_trail(stores, wanted.account_id, start)):
        if end is not None and entry.at >= end:
            break
        is_wanted = wanted.admits(entry)
        is_full = is_wanted and len(entries) == body.most
        if is_full or number == _MOST_AUDIT_RECORDS_READ or (number and deadline.passed):
            return Entries(entries=entries, cursor=cursors.seal(stores, at.model_dump_json(), *listing))
        at.at, at.read = entry.at, at.read + 1 if entry.at == at.at else 1
        if is_wanted:
            entries.append(schemas.AuditEntry.of(entry))
    return Entries(entries=entries, cursor=None)


def _trail(stores: Stores, account: str | None, start: _Position) -> Iterator[Entry]:
    to_skip = start.read
    for page in pages(partial(history.trail, stores, account, start.at)):
        for entry in page.items:
            if to_skip and entry.at == start.at:
                to_skip -= 1
            else:
                yield entry
