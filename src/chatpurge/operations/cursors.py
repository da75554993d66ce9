"""Encrypts the cursors that the API hands out, and refuses one that was changed or is for another listing.

A position is a key in a table or a bucket. It can belong to another account, and in an attached app it can
contain a user id or a title. So callers see it only encrypted with AES-SIV (RFC 5297), under a secret in the
ledger that only the functions can read. The listing's name and arguments are the associated data.
"""

import base64
from contextlib import suppress
from typing import TYPE_CHECKING

from chatpurge.aws.stores import Stores
from chatpurge.core import keys
from chatpurge.core.errors import InvalidInput
from chatpurge.evidence.signing import encoded
from chatpurge.ledger.secret import read_secret

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

# A position can be empty, and some versions of OpenSSL refuse to encrypt an empty text.
_PREFIX = b"@"


def _cipher(stores: Stores) -> "AESSIV":
    # The pages and the CLI import the operations too, and should not wait for this package to load.
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

    return AESSIV(read_secret(stores, keys.CURSOR_SECRET))


def seal(stores: Stores, position: str | None, *listing: object) -> str | None:
    if position is None:
        return None
    return encoded(_cipher(stores).encrypt(_PREFIX + position.encode(), [ascii(listing).encode()]))


def unseal(stores: Stores, cursor: str | None, *listing: object) -> str | None:
    if cursor is None:
        return None
    from cryptography.exceptions import InvalidTag

    cipher = _cipher(stores)
    with suppress(ValueError, InvalidTag):
        data = base64.urlsafe_b64decode(cursor + "==")
        # Decoding skips stray characters, so other texts can give the same bytes.
        if encoded(data) == cursor:
            return cipher.decrypt(data, [ascii(listing).encode()]).removeprefix(_PREFIX).decode()
    raise InvalidInput.coded("wrong_cursor", "cursor")
