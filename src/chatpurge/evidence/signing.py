"""Signs a JSON document with the deployment's KMS key, as a compact JWS (RFC 7515, ES256).

Whoever holds the file will believe it. So sign only what the function has put together itself, and
never a caller's text or digest.
"""

import base64
import hashlib
import json
import textwrap
from typing import Literal

from botocore.exceptions import ClientError
from pydantic import BaseModel, Field
from pydantic_core import to_json

from chatpurge.aws.clients import error_code
from chatpurge.aws.stores import Stores
from chatpurge.core.errors import NotFound

Document = Literal["receipt", "report"]

ALGORITHM = "ES256"
# The header's `typ` is this and the kind of document, so that one kind cannot pass for another.
TYPE_PREFIX = "chatpurge-"
# Of the curve P-256.
ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551
NUMBER_BYTES = 32


class PublicKey(BaseModel):
    key_id: str = Field(description="The `kid` of the files that it verifies.")
    pem: str


def encoded(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def sign(stores: Stores, kind: Document, document: object) -> str:
    """`document` is a pydantic model, or anything else that has a JSON form."""
    payload = to_json(document)
    header, signature = sign_detached(stores, kind, payload)
    return f"{header}.{encoded(payload)}.{signature}"


def sign_detached(stores: Stores, kind: Document, payload: bytes) -> tuple[str, str]:
    """The first and last parts of the JWS, for a payload that is too large for one answer."""
    key_id = stores.config.signing_key
    header = encoded(json.dumps({"alg": ALGORITHM, "kid": key_id, "typ": TYPE_PREFIX + kind}).encode())
    # KMS accepts a message of 4,096 bytes at most.
    digest = hashlib.sha256(f"{header}.{encoded(payload)}".encode()).digest()
    answer = stores.clients["kms"].sign(
        KeyId=key_id, Message=digest, MessageType="DIGEST", SigningAlgorithm="ECDSA_SHA_256"
    )
    return header, encoded(_as_jose(answer["Signature"]))


def _as_jose(der: bytes) -> bytes:
    """KMS gives a DER sequence of two integers, each after a tag and a length. JOSE wants them bare."""
    end_of_r = 4 + der[3]
    r, s = int.from_bytes(der[4:end_of_r]), int.from_bytes(der[end_of_r + 2 :])
    # Both `s` and its negative verify. Allowing only the lower leaves no way to alter a file.
    return r.to_bytes(NUMBER_BYTES) + min(s, ORDER - s).to_bytes(NUMBER_BYTES)


def public_key(stores: Stores, key_id: str | None = None) -> PublicKey:
    """The key that signs now, or an earlier one. IAM lets the function read no other."""
    key_id = key_id or stores.config.signing_key
    try:
        der = stores.clients["kms"].get_public_key(KeyId=key_id)["PublicKey"]
    except ClientError as error:
        if error_code(error) in ("AccessDeniedException", "NotFoundException"):
            raise NotFound(f"this deployment has no signing key {key_id}") from None
        raise
    lines = textwrap.wrap(base64.b64encode(der).decode(), 64)
    pem = "\n".join(["-----BEGIN PUBLIC KEY-----", *lines, "-----END PUBLIC KEY-----\n"])
    return PublicKey(key_id=key_id, pem=pem)
