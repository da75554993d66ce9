"""Signs a JSON document with the deployment's KMS key, as a compact JWS (RFC 7515, ES256).

Whoever holds the file will believe it. So the API signs only documents that it has built itself, and
never a text or a digest that a caller sent.
"""

import base64
import hashlib
from typing import Literal

from botocore.exceptions import ClientError
from pydantic import BaseModel, Field
from pydantic_core import to_json

from chatpurge.aws.clients import error_code
from chatpurge.aws.stores import Stores
from chatpurge.core.errors import NotFound

Document = Literal["receipt", "report"]

# The JWS header's `typ` is this prefix plus the kind of document, so a report cannot be passed off as a
# receipt.
TYPE_PREFIX = "chatpurge-"


class PublicKey(BaseModel):
    key_id: str = Field(description="The `kid` of the files that it verifies.")
    pem: str


def encoded(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def sign(stores: Stores, kind: Document, document: object) -> str:
    """`document` is a pydantic model, or anything else that has a JSON form."""
    return _signed(stores, kind, to_json(document))


def sign_detached(stores: Stores, kind: Document, payload: bytes) -> tuple[str, str]:
    """Returns the JWS's header and signature, for a payload that is too large for one answer of the API."""
    header, _, signature = _signed(stores, kind, payload).split(".")
    return header, signature


def _signed(stores: Stores, kind: Document, payload: bytes) -> str:
    from chatpurge.evidence import jws

    key_id = stores.config.signing_key

    def by_kms(message: bytes) -> bytes:
        # KMS accepts a message of 4,096 bytes at most, so it gets the digest.
        digest = hashlib.sha256(message).digest()
        return stores.clients["kms"].sign(
            KeyId=key_id, Message=digest, MessageType="DIGEST", SigningAlgorithm="ECDSA_SHA_256"
        )["Signature"]

    return jws.signed(payload, {"kid": key_id, "typ": TYPE_PREFIX + kind}, by_kms)


def public_key(stores: Stores, key_id: str | None = None) -> PublicKey:
    """Returns the current signing key, or an earlier one. IAM lets the function read no other key."""
    from chatpurge.evidence import jws

    key_id = key_id or stores.config.signing_key
    try:
        der = stores.clients["kms"].get_public_key(KeyId=key_id)["PublicKey"]
    except ClientError as error:
        if error_code(error) in ("AccessDeniedException", "NotFoundException"):
            raise NotFound(f"this deployment has no signing key {key_id}") from None
        raise
    return PublicKey(key_id=key_id, pem=jws.as_pem(der))
