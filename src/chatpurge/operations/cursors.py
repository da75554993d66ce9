"""Cursors as callers see them: unreadable, and refused if changed or sent to another listing.

A position is a key in a table or a bucket. It can be another account's, and in an attached app it can
hold a user id or a title. So it is encrypted, under a secret in the ledger that only the functions read.
They have no cryptography package, hence this synthetic-IV scheme from the standard library: an HMAC of
the position and its listing is both the check and the nonce of a SHAKE-256 key stream.
"""

import base64
import hashlib
import hmac
from contextlib import suppress

from chatpurge.aws.stores import Stores
from chatpurge.core import keys
from chatpurge.core.errors import InvalidInput
from chatpurge.ledger.secret import read_secret

_TAG_BYTES = 16


def _masked(secret: bytes, tag: bytes, data: bytes) -> bytes:
    stream = hashlib.shake_256(hmac.digest(secret, b"mask" + tag, "sha256")).digest(len(data))
    return bytes(a ^ b for a, b in zip(data, stream, strict=True))


def _sealed(secret: bytes, position: bytes, listing: tuple[object, ...]) -> str:
    scope = keys.digest(*map(repr, listing)).encode()
    tag = hmac.digest(secret, b"tag" + scope + position, "sha256")[:_TAG_BYTES]
    return base64.urlsafe_b64encode(tag + _masked(secret, tag, position)).decode().rstrip("=")


def seal(stores: Stores, position: str | None, *listing: object) -> str | None:
    return (
        None
        if position is None
        else _sealed(read_secret(stores, keys.CURSOR_SECRET), position.encode(), listing)
    )


def unseal(stores: Stores, cursor: str | None, *listing: object) -> str | None:
    if cursor is None:
        return None
    secret = read_secret(stores, keys.CURSOR_SECRET)
    with suppress(ValueError):
        data = base64.urlsafe_b64decode(cursor + "==")
        position = _masked(secret, data[:_TAG_BYTES], data[_TAG_BYTES:])
        if hmac.compare_digest(_sealed(secret, position, listing).encode(), cursor.encode()):
            return position.decode()
    raise InvalidInput("cursor must be the one from the page before, with the same other arguments")
