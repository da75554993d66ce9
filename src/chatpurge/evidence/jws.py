"""Makes and checks a compact JWS (RFC 7515, ES256). PyJWT is slow to load, so import this module late.

An ECDSA signature (r, s) stays valid when `s` is negated, so anyone could make a second valid file from a
signed one. To prevent that, chatpurge writes and accepts only the lower of the two values ("low S").
"""

from collections.abc import Callable
from typing import Any

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils
from jwt import PyJWS
from jwt.algorithms import ECAlgorithm
from jwt.utils import der_to_raw_signature, raw_to_der_signature

ALGORITHM = "ES256"
# The order of the curve P-256.
ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551


def _with_low_s(der: bytes) -> bytes:
    r, s = utils.decode_dss_signature(der)
    return der_to_raw_signature(utils.encode_dss_signature(r, min(s, ORDER - s)), ec.SECP256R1())


class _LowS(ECAlgorithm):
    """The private key never leaves KMS, so the "key" that signs is a function that returns DER."""

    def prepare_key(self, key: Any) -> Any:
        return key

    def sign(self, msg: bytes, key: Any) -> bytes:
        return _with_low_s(key(msg))

    def verify(self, msg: bytes, key: Any, sig: bytes) -> bool:
        return super().verify(msg, key, sig) and sig == _with_low_s(raw_to_der_signature(sig, key.curve))


codec = PyJWS(algorithms=[])
codec.register_algorithm(ALGORITHM, _LowS(ECAlgorithm.SHA256))


def signed(payload: bytes, header: dict[str, str], sign: Callable[[bytes], bytes]) -> str:
    return codec.encode(payload, sign, ALGORITHM, header)  # type: ignore[arg-type]


def as_pem(der: bytes) -> str:
    form = (serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    return serialization.load_der_public_key(der).public_bytes(*form).decode()
