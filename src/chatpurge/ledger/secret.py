"""A secret that the functions share. It is in a partition of the ledger that the app's role cannot read."""

import secrets
from contextlib import suppress

from chatpurge.aws.dynamo import ABSENT, Refused
from chatpurge.aws.stores import Stores
from chatpurge.core import keys
from chatpurge.core.model import VERSION


def read_secret(stores: Stores, key: keys.Key) -> bytes:
    """The first caller creates the secret. If two try at once, both read the one that was stored."""
    while (row := stores.ledger.get(key)) is None:
        new = {"version": VERSION, "secret": secrets.token_hex(32)}
        with suppress(Refused):
            stores.db.commit(stores.ledger.put(key, new, when=ABSENT))
    return bytes.fromhex(row["secret"])
