"""Checks a signed file against a public key, with no AWS and no network."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from jwt import InvalidAlgorithmError, InvalidSignatureError, InvalidTokenError
from pydantic import ValidationError

from chatpurge.core.errors import ChatpurgeError, InvalidInput
from chatpurge.core.receipt import Receipt
from chatpurge.core.wording import first_few, shown
from chatpurge.evidence import jws
from chatpurge.evidence.reports import Report
from chatpurge.evidence.signing import TYPE_PREFIX


class NotVerified(ChatpurgeError):
    """Nothing that the file says can be relied on."""


@dataclass(frozen=True)
class Verified:
    kind: str
    key_id: str
    payload: bytes


def verified(file: bytes, pem: bytes) -> Verified:
    key = _key(pem)
    # Mail and editors add a byte order mark or a line end, which are no part of the JWS.
    text = file.decode("utf-8-sig", errors="replace").strip()
    try:
        # PyJWT allows padding after the signature, but a file that was changed in any way must fail.
        if text.endswith("="):
            raise InvalidTokenError
        token = jws.codec.decode_complete(text, key, [jws.ALGORITHM])
    except InvalidAlgorithmError:
        raise NotVerified(f"the file is not signed with {jws.ALGORITHM}") from None
    except InvalidSignatureError:
        named = shown(str(jws.codec.get_unverified_header(text).get("kid"))[:64])
        raise NotVerified(f"the file was changed, or this is not its key; it names key {named}") from None
    except InvalidTokenError:
        raise NotVerified("the file is not a signed receipt or report, or was changed") from None
    kind, key_id = (str(token["header"].get(name)) for name in ("typ", "kid"))
    return Verified(kind.removeprefix(TYPE_PREFIX), key_id, token["payload"])


def facts_of(signed: Verified) -> Receipt | Report:
    """Parses the payload with care, because a later release or another program may have signed it."""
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
    """Yields the path of each time or number that chatpurge would never write and cannot format."""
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
