"""A hidden chat's root row and share links, which are moved to our own chats table until they are erased.

In our table the app's indexes, streams and scans cannot see them, and a hold can keep them intact. They are
the only copies, and the only way to find the rest of the chat. So they are deleted last, and only if the chat
was not hidden again since they were read.

Each hidden chat has one small row, its listing. The moved rows are stored as DynamoDB JSON, split into parts,
because a root row alone can be as large as DynamoDB allows.
"""

import base64
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from boto3.dynamodb.conditions import Attr

from chatpurge.aws.dynamo import ABSENT, Row, Write
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition, key_of
from chatpurge.core import keys
from chatpurge.core.keys import Key
from chatpurge.core.model import VERSION, Subject
from chatpurge.core.paging import Page
from chatpurge.ledger.records import UnknownVersion, new_token

PAGE = 100
# At four bytes a character, this still fits an item.
_PART_CHARACTERS = 95_000


@dataclass(frozen=True)
class Listing:
    subject: Subject
    # Changes when more rows are hidden.
    token: str


@dataclass(frozen=True)
class HiddenRows:
    # Each with the name of the rule that found it.
    rows: Sequence[tuple[str, Row]] = ()
    parts: Sequence[Key] = ()


def _key(subject: Subject) -> Key:
    return keys.hidden_chat(subject.source, subject.account, subject.id, subject.variant)


def _partition(subject: Subject) -> str:
    return keys.hidden_rows(subject.source, subject.account, subject.variant)


def _checked(row: Row) -> Row:
    if row.get("version") != VERSION:
        raise UnknownVersion(f"a hidden row is not in format version {VERSION}")
    return row


def _listing(row: Row) -> Listing:
    return Listing(Subject.model_validate_json(_checked(row)["subject"]), row["token"])


def add(
    stores: Stores, subject: Subject, rows: Sequence[tuple[str, Row]], *, first: bool = False
) -> list[Write]:
    """The writes that list the chat as hidden and store these rows beside any earlier ones.

    With `first`, they fail if the chat is listed already. They are updates because IAM lets no function put
    items into the chats table.
    """
    token = new_token()
    text = json.dumps(rows, ensure_ascii=False, default=lambda binary: base64.b64encode(binary).decode())
    listing = {"version": VERSION, "subject": subject.model_dump_json(exclude_none=True), "token": token}
    writes = [stores.chats.update(_key(subject), listing, when=ABSENT if first else None)]
    for number, start in enumerate(range(0, len(text), _PART_CHARACTERS)):
        part = text[start : start + _PART_CHARACTERS]
        key = Key(_partition(subject), f"{token}#{number:03d}")
        write = stores.chats.update(key, {"version": VERSION, "text": part})
        writes.append(Write(write.action, write.request, row_units=len(part.encode()) // 1024 + 1))
    return writes


def listings(stores: Stores, subjects: Iterable[Subject]) -> dict[Key, Listing]:
    """The listings of those subjects that are hidden here, by the key of the purge record."""
    found = map(_listing, stores.chats.get_many(map(_key, subjects)).values())
    return {listing.subject.key: listing for listing in found}


def page(stores: Stores, source: str, prefix: str, cursor: str | None) -> Page[Subject]:
    found = stores.chats.page(in_partition(keys.hidden_chats(source), prefix), limit=PAGE, cursor=cursor)
    return Page([_listing(row).subject for row in found.rows], found.cursor)


def with_id(stores: Stores, source: str, account: str, chat_id: str) -> list[Subject]:
    return _listed(stores, source, keys.hidden_prefix(account, chat_id))


def with_id_starting(stores: Stores, source: str, account: str, start: str) -> list[Subject]:
    # A key holds an id either as plain text or in base64. Two ids with a common start share their base64 only
    # for whole groups of three bytes.
    whole_steps = start.encode()[: len(start.encode()) // 3 * 3]
    spellings = ["~" + base64.urlsafe_b64encode(whole_steps).decode()]
    spellings += [start] if keys.encode(start) == start else []
    found = (one for text in spellings for one in _listed(stores, source, keys.hidden_prefix(account) + text))
    return [one for one in found if one.id.startswith(start)]


def _listed(stores: Stores, source: str, prefix: str) -> list[Subject]:
    rows = stores.chats.rows(in_partition(keys.hidden_chats(source), prefix))
    return [_listing(row).subject for row in rows]


def read(stores: Stores, subject: Subject) -> HiddenRows:
    parts = [_checked(row) for row in stores.chats.rows(in_partition(_partition(subject)))]
    rows: list[Any] = []
    for _, own in groupby(parts, lambda part: part[keys.SORT].partition("#")[0]):
        rows += json.loads("".join(part["text"] for part in own))
    return HiddenRows([(rule, row) for rule, row in rows], [key_of(part) for part in parts])


def discard(stores: Stores, listing: Listing, hidden: HiddenRows) -> None:
    """Raises `Refused` if the chat was hidden again since `listing` was read."""
    unchanged = Attr("token").eq(listing.token)
    # Parts that were written together are deleted together, because half of a JSON text could not be read.
    hidings = [list(own) for _, own in groupby(hidden.parts, lambda key: key.sk.partition("#")[0])]
    for parts in hidings[1:]:
        stores.db.commit(
            stores.chats.check(_key(listing.subject), unchanged), *map(stores.chats.delete, parts)
        )
    last = hidings[0] if hidings else []
    stores.db.commit(
        stores.chats.delete(_key(listing.subject), when=unchanged), *map(stores.chats.delete, last)
    )
