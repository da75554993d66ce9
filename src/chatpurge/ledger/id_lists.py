"""Stores the list of chats or users for a large request, in parts of up to 1,000 ids.

A caller uploads the parts first. They purge nothing until a request with the same id is submitted.

A part holds only the digests of users, because a user id may be an e-mail address. If an outside store needs
the plain ids, those are kept in separate rows until each user has a purge record.
"""

from collections.abc import Sequence
from contextlib import suppress

from boto3.dynamodb.conditions import Attr

from chatpurge.aws.dynamo import ABSENT, Refused, Row
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition, key_of
from chatpurge.core import clock, keys, validate
from chatpurge.core.errors import Conflict, InvalidInput
from chatpurge.core.keys import Key
from chatpurge.core.model import VERSION, PurgeRecord, Selection
from chatpurge.ledger.members import SPARE

IDS_PER_PART = 1000
MAX_PARTS = 100
# Plain user ids expire after this long, unless an open request still needs them.
_USER_IDS_DAYS = 7

# The attribute in which a part stores each kind of list. Its name tells whether the part lists chats or
# users.
_ATTRIBUTES = {"chat_ids": "ids", "user_digests": "users"}


def store(
    stores: Stores,
    account: str,
    request_id: str,
    part: int,
    selection: Selection,
    user_ids: Sequence[str] | None = None,
) -> None:
    """Store the selection's `chat_ids`, or its `user_digests` and the `user_ids` that they stand for."""
    validate.whole_number("part", part, low=0, high=MAX_PARTS - 1)
    name = "chat_ids" if selection.user_digests is None else "user_digests"
    ids = [validate.identifier(f"each of {name}", one) for one in getattr(selection, name) or ()]
    if not 1 <= len(ids) <= IDS_PER_PART:
        raise InvalidInput(f"{name} must hold 1 to {IDS_PER_PART} ids, not {len(ids)}")
    digest = keys.digest(*ids)
    expires_at = (clock.now() + stores.config.receipt_days * clock.DAY) // clock.SECOND
    row = {"version": VERSION, _ATTRIBUTES[name]: ids, "digest": digest, keys.TTL: expires_at}
    # A part never changes, so nobody can widen a request after it was audited.
    same = ABSENT | (Attr("digest").eq(digest) & Attr(_ATTRIBUTES[name]).exists())
    # A request that has started never reads a new part, so accepting one would leave its ids unpurged.
    not_started = [stores.ledger.check(keys.record(account, "request", request_id), ABSENT).named("request")]
    if stored := stores.ledger.get(keys.id_list(account, request_id, part)):
        # Sending a part again must not shorten the expiry that `keep` has extended.
        row[keys.TTL], not_started = max(expires_at, stored[keys.TTL]), []
    try:
        stores.db.commit(
            stores.ledger.put(keys.id_list(account, request_id, part), row, when=same), *not_started
        )
    except Refused as refusal:
        if "request" in refusal.labels:
            if stores.ledger.get(keys.id_list(account, request_id, part)) is None:
                raise Conflict(f"request {request_id!r} has started, and takes no more ids") from None
            # The same call was made twice at once, and the other has stored the part.
            return store(stores, account, request_id, part, selection, user_ids)
        raise Conflict(f"request_id {request_id!r} was used for other ids") from None
    # This write comes last, so that a refused call cannot replace the user ids of an open request.
    if user_ids and stores.config.keeps_user_ids:
        in_clear = {"version": VERSION, "user_ids": list(user_ids), keys.TTL: _user_ids_end() // clock.SECOND}
        stores.db.commit(stores.ledger.put(keys.user_id_list(account, request_id, part), in_clear))
    return None


def refuse_further_parts(stores: Stores, account: str, request_id: str, parts: int) -> None:
    """Refuse to start a request that leaves out an uploaded part, whose ids would never be purged."""
    listing = in_partition(keys.id_list(account, request_id, 0).pk)
    last = stores.ledger.first_page(listing, attributes=Key._fields, limit=1, backwards=True).rows
    if last and (number := int(last[0][keys.SORT])) >= parts:
        raise InvalidInput(
            f"part {number} was sent under request_id {request_id!r}, and this purge would leave it out; "
            f"give id_parts {number + 1}, or another request_id"
        )


def _user_ids_end() -> int:
    return clock.now() + _USER_IDS_DAYS * clock.DAY


def _keys(account: str, request_id: str, parts: int) -> list[Key]:
    return [keys.id_list(account, request_id, part) for part in range(parts)]


def _joined(rows: list[Row], attribute: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(one for row in rows for one in row[attribute]))


def filled(stores: Stores, account: str, request_id: str, parts: int, selection: Selection) -> Selection:
    """Return the selection with the chats or users of its uploaded parts filled in."""
    if not parts:
        return selection
    wanted = _keys(account, request_id, parts)
    found = stores.ledger.get_many(wanted)
    if missing := [part for part, key in enumerate(wanted) if key not in found]:
        raise InvalidInput(f"id_parts is {parts}, but part {missing[0]} was not sent")
    rows = [found[key] for key in wanted]
    for name, attribute in _ATTRIBUTES.items():
        if all(attribute in row for row in rows):
            return selection.but(**{name: _joined(rows, attribute)})
    raise InvalidInput("the parts of one request must all hold chat_ids, or all user_ids")


def sent(stores: Stores, account: str, request_id: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The chat ids and the user digests of all uploaded parts, even if the request does not count them."""
    rows = list(stores.ledger.rows(in_partition(keys.id_list(account, request_id, 0).pk)))
    chats, users = (_joined([row for row in rows if name in row], name) for name in _ATTRIBUTES.values())
    return chats, users


def user_digests(stores: Stores, request: PurgeRecord) -> tuple[str, ...]:
    """The digests of the users that a request named: one, a list, or none if it selected in another way."""
    if request.user is not None:
        return (request.user,)
    progress = request.progress
    parts = progress.id_parts if progress and progress.users else 0
    found = stores.ledger.get_many(_keys(request.account, request.id, parts))
    return _joined([found[key] for key in sorted(found)], "users")


def keep(stores: Stores, request: PurgeRecord, keep_until: int) -> None:
    """Extend the expiry of an open request's rows.

    Its parts must last as long as its receipt. Its plain user ids must last until all members are listed.
    """
    progress, account = request.progress, request.account
    if progress is None or not progress.id_parts:
        return
    _prolong(stores, _keys(account, request.id, progress.id_parts), keep_until, keep_until + SPARE)
    if progress.whole_users and progress.phase != "counting":
        in_clear = [keys.user_id_list(account, request.id, part) for part in range(progress.id_parts)]
        _prolong(stores, in_clear, _user_ids_end() - clock.DAY, _user_ids_end())


def _prolong(stores: Stores, parts: Sequence[Key], needed_until: int, until: int) -> None:
    lapses_early = Attr(keys.TTL).lt(needed_until // clock.SECOND)
    for row in stores.ledger.rows(in_partition(parts[0].pk), attributes=(*Key._fields, keys.TTL)):
        if key_of(row) in parts and row[keys.TTL] < needed_until // clock.SECOND:
            # The condition also keeps a row from coming back that was deleted meanwhile.
            with suppress(Refused):
                stores.db.commit(
                    stores.ledger.update(key_of(row), {keys.TTL: until // clock.SECOND}, when=lapses_early)
                )


def _user_id_rows(stores: Stores, request: PurgeRecord) -> list[Row]:
    return list(stores.ledger.rows(in_partition(keys.user_id_list(request.account, request.id, 0).pk)))


def user_ids(stores: Stores, request: PurgeRecord) -> Sequence[str]:
    return _joined(_user_id_rows(stores, request), "user_ids")


def forget_user_ids(stores: Stores, request: PurgeRecord) -> None:
    for row in _user_id_rows(stores, request) if request.by_user else ():
        stores.db.commit(stores.ledger.delete(key_of(row)))
