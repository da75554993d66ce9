"""Makes a signed receipt over several calls, each within the limits of the API.

The first calls each check a part of the receipt against the stores, and keep that part in the ledger, where
only our functions can write. Then one call signs what was kept, and the last calls hand it out. So no caller
supplies a byte of what is signed. A small receipt takes one call, and nothing is kept.
"""

import zlib
from collections.abc import Iterator, Sequence
from itertools import islice

from pydantic import BaseModel, Field
from pydantic_core import from_json, to_json

from chatpurge.aws.dynamo import ABSENT
from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys
from chatpurge.core.clock import Deadline
from chatpurge.core.errors import Conflict
from chatpurge.core.model import VERSION, PurgeRecord, Stored, Tally
from chatpurge.core.receipt import Item, Receipt
from chatpurge.deployment.context import Pipeline
from chatpurge.evidence import receipt_user, receipts, rereading, signing
from chatpurge.evidence.rereading import Claim
from chatpurge.ledger import holds, members, records

# A row holds 400 KB, however badly this compresses.
_ROW_BYTES = 350_000
_ROWS_AN_ANSWER = 4
# The stores were read at most this long before the signature was made.
_TIME_ALLOWED = 6 * clock.HOUR


class SignedPart(BaseModel):
    text: str = Field(description="The texts of all parts, joined, are the payload: a receipt's JSON.")
    cursor: str | None
    header: str | None = Field(None, description="On the last part: the JWS's first segment.")
    signature: str | None = Field(None, description="On the last part: the JWS's third segment.")


class _Position(Stored):
    claim: Claim
    with_holds: bool
    ends_at: int
    searched: bool = False
    cursor: str | None = None
    counted: Tally = Tally()
    # The ledger's row that was kept last. Each row names the one that was kept before it.
    kept: str | None = None
    # Only for a user's receipt: its items and its summary are kept, and only the search is left.
    written: bool = False
    # The JWS's header and signature. Once they are set, the kept rows are the rest of the payload.
    signed: tuple[str, str] | None = None


def first_part(
    pipeline: Pipeline, receipt: Receipt, record: PurgeRecord, deadline: Deadline, *, with_holds: bool
) -> SignedPart:
    claim = Claim.of(receipt, record)
    rereading.check_subject(pipeline, claim, record)
    at = _Position(claim=claim, with_holds=with_holds, ends_at=clock.now() + _TIME_ALLOWED)
    return _part(pipeline, at, [_summary(at, receipt)], deadline)


def next_part(pipeline: Pipeline, cursor: str, deadline: Deadline) -> SignedPart:
    return _part(pipeline, _resumed(cursor), [], deadline)


def part_of_user(
    pipeline: Pipeline, account: str, user: str, cursor: str | None, deadline: Deadline, *, with_holds: bool
) -> SignedPart:
    """Do one call's share of signing a user's receipt.

    The summary is complete only on the receipt's last page, so it is stored after the items.
    """
    now = clock.now()
    claim = Claim.of_user(account, user, "hidden", now)
    at = (
        _resumed(cursor)
        if cursor
        else _Position(claim=claim, with_holds=with_holds, ends_at=now + _TIME_ALLOWED)
    )
    if at.written:
        return _part(pipeline, at, [], deadline)
    page = receipt_user.receipt(pipeline, account, user, at.cursor, deadline, members.PAGE)
    rereading.check_items(pipeline, account, page.items)
    at = at.but(cursor=page.cursor)
    if page.cursor is not None:
        return _unfinished(pipeline.stores, at, [_listed(at, page.items)])
    at = at.but(claim=at.claim.but(state=page.state), written=True)
    return _part(pipeline, at, [_listed(at, page.items), _summary(at, page)], deadline)


def _resumed(cursor: str) -> _Position:
    at = _Position.model_validate_json(cursor)
    if clock.now() > at.ends_at:
        raise Conflict("this receipt was begun too long ago; ask for it again")
    return at


def _summary(at: _Position, receipt: Receipt) -> str:
    shown = receipt if at.with_holds else receipts.without_holds(receipt)
    return shown.model_copy(update={"items": [], "cursor": None}).model_dump_json()


def _listed(at: _Position, items: list[Item]) -> str:
    return to_json(items if at.with_holds else map(receipts.item_without_hold, items)).decode()


def _unfinished(stores: Stores, at: _Position, lines: Sequence[str]) -> SignedPart:
    """Store these lines, and answer with a cursor. Each line is JSON: the summary, or a page of items."""
    at = _keep(stores, at, _pieces("".join(f"{line}\n" for line in lines)))
    return SignedPart(text="", cursor=at.model_dump_json(exclude_defaults=True))


def _part(pipeline: Pipeline, at: _Position, lines: list[str], deadline: Deadline) -> SignedPart:
    stores, kind = pipeline.stores, at.claim.subject.kind
    if at.signed:
        rows = list(islice(_kept(stores, at.kept), _ROWS_AN_ANSWER))
        return _handed_out(at.but(kept=rows[-1][1]), [text for text, _ in rows])
    if not at.searched:
        cursor = rereading.check_selection(pipeline, at.claim, at.cursor, deadline)
        at = at.but(cursor=cursor, searched=cursor is None)
        if cursor is not None or deadline.passed:
            return _unfinished(stores, at, lines)
    if not at.written:
        if kind == "request" or (at.claim.is_erased and kind in ("folder", "account")):
            at, items = _next_members(pipeline, at)
            lines = [*lines, _listed(at, items)]
            if at.cursor is not None:
                return _unfinished(stores, at, lines)
        rereading.check_count(at.claim, at.counted)
    return _sign(stores, at, lines)


def _next_members(pipeline: Pipeline, at: _Position) -> tuple[_Position, list[Item]]:
    stores, subject = pipeline.stores, at.claim.subject
    if (parent := records.read(stores, subject.key)) is None or parent.key != subject.key:
        raise Conflict("the purge record has changed; ask for the receipt again")
    in_force = holds.in_force(stores, subject.account)
    page, cursor = members.page(stores, parent, at.cursor, in_force)
    rereading.check_members(pipeline, at.claim, parent, page)
    items = [receipts.item(one) for one in page if subject.kind == "request"]
    return at.but(cursor=cursor, counted=members.count(parent, page, at.counted)), items


def _sign(stores: Stores, at: _Position, last_lines: Sequence[str]) -> SignedPart:
    earlier = "".join(reversed([text for text, _ in _kept(stores, at.kept)]))
    lines = [*filter(None, earlier.split("\n")), *last_lines]
    summary = from_json(lines.pop(-1 if at.written else 0))
    # A generator, so that only one page of a large request's items is parsed at a time.
    payload = to_json(summary | {"items": (item for line in lines for item in from_json(line))})
    at = at.but(kept=None, signed=signing.sign_detached(stores, "receipt", payload))
    pieces = _pieces(payload.decode())
    # The rest is kept from its end backwards, so that each row names the one to hand out after it.
    return _handed_out(_keep(stores, at, pieces[_ROWS_AN_ANSWER:][::-1]), pieces[:_ROWS_AN_ANSWER])


def _handed_out(at: _Position, pieces: Sequence[str]) -> SignedPart:
    if at.signed and at.kept is None:
        return SignedPart(text="".join(pieces), cursor=None, header=at.signed[0], signature=at.signed[1])
    return SignedPart(text="".join(pieces), cursor=at.model_dump_json(exclude_defaults=True))


def _pieces(text: str) -> list[str]:
    # A character takes up to four bytes.
    size = _ROW_BYTES if text.isascii() else _ROW_BYTES // 4
    return [text[start : start + size] for start in range(0, len(text), size)]


def _keep(stores: Stores, at: _Position, pieces: Sequence[str]) -> _Position:
    """Store the pieces in the ledger. Each row gets a random name, so a repeated call overwrites nothing."""
    for piece in pieces:
        row = {"version": VERSION, "before": at.kept, "text": zlib.compress(piece.encode())}
        row[keys.TTL] = at.ends_at // clock.SECOND + 3600
        at = at.but(kept=(name := records.new_token()))
        stores.db.commit(stores.ledger.put(keys.text_to_sign(name), row, when=ABSENT))
    return at


def _kept(stores: Stores, name: str | None) -> Iterator[tuple[str, str | None]]:
    """Each row's text, from the last that was kept to the first, with the name of the row before it."""
    while name is not None:
        if (row := stores.ledger.get(keys.text_to_sign(name))) is None:
            raise Conflict("a part of this receipt has lapsed; ask for it again")
        name = row["before"]
        yield zlib.decompress(bytes(row["text"])).decode(), name
