"""Finding an account, a user, a chat, a request, a hold or a ticket, by one piece of text.

Every key starts with its account, so a search asks each account in turn. It goes through the accounts twice:
first for chats and requests, which are read by key in batches, and then for users and tickets, which need
queries. One call covers a limited number of accounts, and returns a cursor for the rest.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Literal

from boto3.dynamodb.conditions import Attr
from pydantic import BaseModel, Field

from chatpurge.aws.parallel import each
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import Table, in_index, in_partition
from chatpurge.core import keys, validate
from chatpurge.core.clock import Deadline
from chatpurge.core.errors import InvalidInput
from chatpurge.core.model import AccountPolicy
from chatpurge.ledger import accounts, holds, user_entries
from chatpurge.operations import cursors
from chatpurge.operations.call import PAGE_SECONDS, WORK_SECONDS, Call
from chatpurge.operations.roles import STAFF, operation

# The number of accounts in one step. A step by key makes about 30 DynamoDB calls. A step by query makes 300.
# An account whose user entries are still being filled in adds one, and one for each of its folders.
_BY_KEY_A_STEP, _BY_QUERY_A_STEP = 1000, 100
_MOST_STEPS_BY_KEY, _MOST_STEPS_BY_QUERY = 10, 3
_ENOUGH = 50
# How many folders of each account a search of all accounts looks into.
_MOST_FOLDERS = 50


class Hit(BaseModel):
    kind: Literal["account", "chat", "user", "request", "offboarding", "hold"]
    account_id: str
    id: str
    ticket: str | None = Field(None, description="Only if the ticket is what matched.")


class Found(BaseModel):
    hits: list[Hit]
    # How many accounts have been searched so far: for chats and requests, and for users and tickets.
    asked_by_key: int
    asked_by_query: int
    folders_unread: list[str] = Field(
        description="Accounts with more work folders than were searched for files of such a user."
    )
    cursor: str | None


class _Position(BaseModel):
    by_query: bool = False
    cursor: str | None = None
    asked_by_key: int = 0
    asked_by_query: int = 0


@operation(*STAFF)
def search(call: Call, text: str, account_id: str | None = None, cursor: str | None = None) -> Found:
    stores, listing = call.stores, ("search", validate.identifier("text", text), account_id)
    hits = [] if cursor else list(_holds(stores, text, account_id))
    files = _FolderFiles(
        stores, text, call.deadline.at_most(WORK_SECONDS), None if account_id else _MOST_FOLDERS
    )
    if account_id is not None:
        call.known_account(validate.identifier("account_id", account_id))
        hits += [*_by_key(stores, text, [account_id]), *_by_query(stores, text, [account_id], files)]
        return Found(hits=hits, asked_by_key=1, asked_by_query=1, folders_unread=files.unread, cursor=None)

    at = _Position.model_validate_json(cursors.unseal(stores, cursor, *listing) or "{}")
    steps_left = {False: _MOST_STEPS_BY_KEY, True: _MOST_STEPS_BY_QUERY}
    deadline = call.deadline.at_most(PAGE_SECONDS)
    while True:
        steps_left[at.by_query] -= 1
        size = _BY_QUERY_A_STEP if at.by_query else _BY_KEY_A_STEP
        names, at.cursor = accounts.list_page(stores, at.cursor, size)
        if at.by_query:
            hits += _by_query(stores, text, names, files)
            at.asked_by_query += len(names)
        else:
            hits += _by_key(stores, text, names)
            at.asked_by_key += len(names)
        is_over = at.by_query and at.cursor is None
        at.by_query = at.by_query or at.cursor is None
        if is_over or not steps_left[at.by_query] or len(hits) >= _ENOUGH or deadline.passed:
            return Found(
                hits=sorted(hits, key=lambda hit: hit.id != text),
                asked_by_key=at.asked_by_key,
                asked_by_query=at.asked_by_query,
                folders_unread=sorted(files.unread),
                cursor=None if is_over else cursors.seal(stores, at.model_dump_json(), *listing),
            )


def _holds(stores: Stores, text: str, account: str | None) -> Iterator[Hit]:
    for hold in holds.placed(stores, account):
        if text in (hold.id, hold.ticket):
            yield Hit(
                kind="hold", account_id=hold.account, id=hold.id, ticket=text if text == hold.ticket else None
            )


def _by_key(stores: Stores, text: str, names: Sequence[str]) -> Iterator[Hit]:
    only_keys = (keys.PARTITION, keys.SORT)
    living = stores.chats.get_many((keys.chat(name, text) for name in names), only_keys)
    wanted = (keys.record(name, kind, text) for name in names for kind in ("chat", "request"))
    purges = stores.ledger.get_many(wanted, only_keys)
    for name in names:
        if text.casefold() in name.casefold():
            yield Hit(kind="account", account_id=name, id=name)
        if keys.chat(name, text) in living or keys.record(name, "chat", text) in purges:
            yield Hit(kind="chat", account_id=name, id=text)
        if keys.record(name, "request", text) in purges:
            yield Hit(kind="request", account_id=name, id=text)


@dataclass
class _FolderFiles:
    """Finds a user who has only files in work folders. Without user entries, each folder is read."""

    stores: Stores
    user: str
    deadline: Deadline
    most_folders: int | None
    unread: list[str] = field(default_factory=list)

    def are_in(self, account: str) -> bool:
        table = self.stores.chats
        listing = in_partition(keys.account_partition(account), keys.FOLDER_ROWS)
        for number, folder in enumerate(table.rows(listing, attributes=("id",))):
            own = in_partition(keys.folder_partition(account, folder["id"]), keys.FILE_ROWS)
            for page in table.pages(own, where=Attr("user").eq(self.user), attributes=("id",)):
                if page.rows:
                    return True
                if number == self.most_folders or self.deadline.passed:
                    self.unread.append(account)
                    return False
        return False


def _may_be_a_ticket(text: str) -> bool:
    try:
        return bool(validate.ticket(text))
    except InvalidInput:
        return False


def _is_user(stores: Stores, policy: AccountPolicy, text: str, files: _FolderFiles) -> bool:
    account, digest = policy.account, keys.user_digest(policy.account, text)

    def is_listed(table: Table, index: keys.Index, partition: str) -> bool:
        return bool(table.first_page(in_index(index, partition), index=index, limit=1).rows)

    if policy.entries_for != stores.chats.name:
        return (
            is_listed(stores.chats, keys.BY_USER, keys.user_key(account, text))
            or is_listed(stores.ledger, keys.PURGES_BY_USER, digest)
            or files.are_in(account)
        )
    # An entry has no TTL for as long as its chat or folder file is stored.
    entries, stored = in_partition(user_entries.partition(account), f"{digest}#"), Attr(keys.TTL).not_exists()
    return is_listed(stores.ledger, keys.PURGES_BY_USER, digest) or bool(
        stores.ledger.first_page(entries, where=stored, limit=user_entries.PAGE).rows
    )


def _by_query(stores: Stores, text: str, names: Sequence[str], files: _FolderFiles) -> Iterator[Hit]:
    rows = stores.ledger.get_many(map(keys.account, names))

    def in_account(name: str) -> list[Hit]:
        is_user = _is_user(stores, accounts.parse(stores, name, rows.get(keys.account(name))), text, files)
        hits = [Hit(kind="user", account_id=name, id=text)] * is_user
        if may_be_a_ticket:
            own = in_partition(keys.record(name, "request", "").pk, "request#")
            requests = stores.ledger.rows(own, where=Attr("ticket").eq(text), attributes=("id",))
            hits += (Hit(kind="request", account_id=name, id=one["id"], ticket=text) for one in requests)
        return hits

    may_be_a_ticket = _may_be_a_ticket(text)
    yield from chain(*each(in_account, names, stores.threads))
    if not may_be_a_ticket:
        return
    latest = (keys.record(row["account"], "account", str(row.get("generation", 0))) for row in rows.values())
    for row in stores.ledger.get_many(latest).values():
        if text in (row.get("ticket"), *row.get("more_tickets", ())):
            yield Hit(kind="offboarding", account_id=row["account"], id=row["account"], ticket=text)
