"""Lists of user ids that a console session keeps, so that its pages can name the users of a request.

The ledger has only digests of users, because an id may be an e-mail address. A list is therefore encrypted
with a key that is derived from the session's token, which only the browser has. When the session ends,
nobody can read the list, even though DynamoDB removes its rows days late.
"""

import base64
import hmac
import json
import zlib
from typing import TYPE_CHECKING

from chatpurge.aws.stores import Stores
from chatpurge.core import keys
from chatpurge.ledger import sessions

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

# A DynamoDB item holds at most 400 KB.
_PART_BYTES = 300_000


def _cipher(token: str) -> "Fernet":
    # The pages import this module too, and should not wait for the package to load.
    from cryptography.fernet import Fernet

    return Fernet(base64.urlsafe_b64encode(hmac.digest(token.encode(), b"session list", "sha256")))


def _key(token: str, *names: object) -> keys.Key:
    return keys.by_token("LIST", json.dumps([token, *names]))


def keep(stores: Stores, token: str, account: str, request_id: str, ids: list[str]) -> None:
    lifetime = {keys.TTL: sessions.read(stores, token).expires_at}
    sealed = _cipher(token).encrypt(zlib.compress(json.dumps(ids).encode())).decode()
    parts = [sealed[at : at + _PART_BYTES] for at in range(0, len(sealed), _PART_BYTES)]
    # The head is written last and names its own parts, so a reader never mixes two lists.
    head = {"digest": keys.digest(sealed), "parts": len(parts)}
    for number, part in enumerate(parts):
        stores.db.commit(stores.sessions.put(_key(token, head["digest"], number), {"text": part} | lifetime))
    stores.db.commit(stores.sessions.put(_key(token, account, request_id), head | lifetime))


def read(stores: Stores, token: str, account: str, request_id: str) -> list[str]:
    sessions.read(stores, token)
    if (head := stores.sessions.get(_key(token, account, request_id))) is None:
        return []
    wanted = [_key(token, head["digest"], number) for number in range(int(head["parts"]))]
    rows = stores.sessions.get_many(wanted)
    sealed = "".join(rows[key]["text"] for key in wanted)
    return list(json.loads(zlib.decompress(_cipher(token).decrypt(sealed))))
