"""Puts a signed receipt together over several calls, each within the limits of the API.

Each call checks a part of the receipt and answers with its text. The text is also kept where only the
functions can write, and the last call signs what was kept. So no caller supplies a byte of what is signed.
"""

import zlib

from pydantic import BaseModel, Field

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
# Bounds how old the reading behind a signature can be.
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
    # Names the last row of the text so far.
    kept: str | None = None
    # Of a user's receipt: all of its text is there, and only the search is left.
    written: bool = False


def first_part(
    pipeline: Pipeline, receipt: Receipt, record: PurgeRecord, deadline: Deadline, *, with_holds: bool
) -> SignedPart:
    claim = Claim.of(receipt, record)
    rereading.check_subject(pipeline, claim, record)
    at = _Position(claim=claim, with_holds=with_holds, ends_at=clock.now() + _TIME_ALLOWED)
    return _part(pipeline, at, f'{{{_summary(at, receipt)},"items":[', deadline)


def next_part(pipeline: Pipeline, cursor: str, deadline: Deadline) -> SignedPart:
    return _part(pipeline, _resumed(cursor), "", deadline)


def part_of_user(
    pipeline: Pipeline, account: str, user: str, cursor: str | None, deadline: Deadline, *, with_holds: bool
) -> SignedPart:
    """A user's summary is whole only on its last page, so here the items come first."""
    now = clock.now()
    claim = Claim.of_user(account, user, "hidden", now)
    at = (
        _resumed(cursor)
        if cursor
        else _Position(claim=claim, with_holds=with_holds, ends_at=now + _TIME_ALLOWED)
    )
    if at.written:
        return _part(pipeline, at, "", deadline)
    page = receipt_user.receipt(pipeline, account, user, at.cursor, deadline, members.PAGE)
    rereading.check_items(pipeline, account, page.items)
    text = ("" if cursor else '{"items":[') + _listed(at, page.items)
    at = at.but(cursor=page.cursor, counted=Tally(total=at.counted.total + len(page.items)))
    if page.cursor is not None:
        return _unfinished(pipeline.stores, at, text)
    at = at.but(claim=at.claim.but(state=page.state), written=True)
    return _part(pipeline, at, f"{text}],{_summary(at, page)}}}", deadline)


def _resumed(cursor: str) -> _Position:
    at = _Position.model_validate_json(cursor)
    if clock.now() > at.ends_at:
        raise Conflict("this receipt was begun too long ago; ask for it again")
    return at


def _summary(at: _Position, receipt: Receipt) -> str:
    """The JSON of all but the items, without its braces."""
    shown = receipt if at.with_holds else receipts.without_holds(receipt)
    return shown.model_copy(update={"cursor": None}).model_dump_json(exclude={"items"})[1:-1]


def _listed(at: _Position, items: list[Item]) -> str:
    shown = items if at.with_holds else map(receipts.item_without_hold, items)
    return "," * bool(at.counted.total and items) + ",".join(one.model_dump_json() for one in shown)


def _unfinished(stores: Stores, at: _Position, text: str) -> SignedPart:
    kept = _keep(stores, at.kept, text.encode(), at.ends_at)
    return SignedPart(text=text, cursor=at.but(kept=kept).model_dump_json(exclude_defaults=True))


def _part(pipeline: Pipeline, at: _Position, text: str, deadline: Deadline) -> SignedPart:
    stores = pipeline.stores
    if not at.searched:
        cursor = rereading.check_selection(pipeline, at.claim, at.cursor, deadline)
        at = at.but(cursor=cursor, searched=cursor is None)
        if cursor is not None or deadline.passed:
            return _unfinished(stores, at, text)
    if not at.written:
        kind = at.claim.subject.kind
        if kind == "request" or (at.claim.is_erased and kind in ("folder", "account")):
            at, items = _next_members(pipeline, at)
            text += items
            if at.cursor is not None:
                return _unfinished(stores, at, text)
        rereading.check_count(at.claim, at.counted)
        text += "]}"
    header, signature = signing.sign_detached(stores, "receipt", _kept(stores, at.kept) + text.encode())
    return SignedPart(text=text, cursor=None, header=header, signature=signature)


def _next_members(pipeline: Pipeline, at: _Position) -> tuple[_Position, str]:
    stores, subject = pipeline.stores, at.claim.subject
    if (parent := records.read(stores, subject.key)) is None or parent.key != subject.key:
        raise Conflict("the purge record has changed; ask for the receipt again")
    in_force = holds.in_force(stores, subject.account)
    page, cursor = members.page(stores, parent, at.cursor, in_force)
    rereading.check_members(pipeline, at.claim, parent, page)
    text = _listed(at, [receipts.item(one) for one in page if subject.kind == "request"])
    return at.but(cursor=cursor, counted=members.count(parent, page, at.counted)), text


def _keep(stores: Stores, last: str | None, text: bytes, until: int) -> str | None:
    """Each row names the one before, and has a name of its own, so a repeated call overwrites nothing."""
    for start in range(0, len(text), _ROW_BYTES):
        piece = zlib.compress(text[start : start + _ROW_BYTES])
        row = {"version": VERSION, "before": last, "text": piece, keys.TTL: until // clock.SECOND + 3600}
        last = records.new_token()
        stores.db.commit(stores.ledger.put(keys.text_to_sign(last), row, when=ABSENT))
    return last


def _kept(stores: Stores, last: str | None) -> bytes:
    pieces = []
    while last is not None:
        if (row := stores.ledger.get(keys.text_to_sign(last))) is None:
            raise Conflict("a part of this receipt has lapsed; ask for it again")
        pieces.append(zlib.decompress(bytes(row["text"])))
        last = row["before"]
    return b"".join(reversed(pieces))
