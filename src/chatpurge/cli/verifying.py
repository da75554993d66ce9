"""Checks a signed file against a public key, with no AWS and no network."""

import base64
import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils
from pydantic import ValidationError

from chatpurge.core.errors import ChatpurgeError, InvalidInput
from chatpurge.core.receipt import Receipt
from chatpurge.core.wording import first_few, shown
from chatpurge.evidence.reports import Report
from chatpurge.evidence.signing import ALGORITHM, NUMBER_BYTES, ORDER, TYPE_PREFIX, encoded


class NotVerified(ChatpurgeError):
    """Nothing that the file says can be relied on."""


@dataclass(frozen=True)
class Verified:
    kind: str
    key_id: str
    payload: bytes


def verified(file: bytes, pem: bytes) -> Verified:
    key = _key(pem)
    try:
        # Mail and editors add a byte order mark or a line end, which are no part of the JWS.
        text = file.decode("utf-8-sig").strip()
        header, payload, signature = map(_decoded, text.split("."))
        fields = json.loads(header)
        algorithm, key_id, kind = (str(fields.get(name)) for name in ("alg", "kid", "typ"))
    except (ValueError, AttributeError, RecursionError):
        raise NotVerified("the file is not a signed receipt or report, or was changed") from None
    if algorithm != ALGORITHM:
        raise NotVerified(f"the file is not signed with {ALGORITHM}")
    if not _is_valid(key, signature, text.rpartition(".")[0].encode()):
        raise NotVerified(f"the file was changed, or this is not its key; it names key {shown(key_id[:64])}")
    return Verified(kind.removeprefix(TYPE_PREFIX), key_id, payload)


def facts_of(signed: Verified) -> Receipt | Report:
    """A good signature says who wrote the file. It may have been a later release, or another program."""
    refusal = f"the signature is good, but this release cannot show this {shown(signed.kind)}"
    if signed.kind not in ("receipt", "report"):
        raise ChatpurgeError(refusal)
    try:
        facts = (Receipt if signed.kind == "receipt" else Report).model_validate_json(signed.payload)
    except ValidationError as error:
        odd = [".".join(map(str, one["loc"])) or "its content" for one in error.errors()]
    else:
        if not (odd := list(_out_of_range(facts.model_dump()))):
            return facts
    raise ChatpurgeError(f"{refusal}: it does not understand {first_few(odd)}")


def _out_of_range(value: object, *place: object) -> Iterator[str]:
    """The places of the times and numbers that chatpurge never writes, and cannot put into words."""
    if isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _out_of_range(inner, *place, name)
    elif (
        (isinstance(value, datetime) and value.tzinfo is None)
        or (isinstance(value, date) and not 1970 <= value.year <= 9000)
        or (isinstance(value, int | float) and not abs(value) < 2**53)
    ):
        yield ".".join(map(str, place))


def _key(pem: bytes) -> ec.EllipticCurvePublicKey:
    try:
        key = serialization.load_pem_public_key(pem)
    except (ValueError, UnsupportedAlgorithm):
        raise InvalidInput("--key must be a PEM public key, as `chatpurge public-key` prints it") from None
    if not (isinstance(key, ec.EllipticCurvePublicKey) and isinstance(key.curve, ec.SECP256R1)):
        raise NotVerified("this is not the file's key: chatpurge signs with P-256 keys")
    return key


def _decoded(segment: str) -> bytes:
    data = base64.urlsafe_b64decode(segment + "==")
    # Decoding overlooks stray characters, and the spare bits of the last one.
    if encoded(data) != segment:
        raise ValueError("not base64url")
    return data


def _is_valid(key: ec.EllipticCurvePublicKey, signature: bytes, signed: bytes) -> bool:
    r, s = int.from_bytes(signature[:NUMBER_BYTES]), int.from_bytes(signature[NUMBER_BYTES:])
    if len(signature) != 2 * NUMBER_BYTES or s > ORDER - s:
        return False
    try:
        key.verify(utils.encode_dss_signature(r, s), signed, ec.ECDSA(hashes.SHA256()))
    except InvalidSignature:
        return False
    return True
