"""Turning what an app hands in into text that DynamoDB can hold, and back into an equal value.

Real chats hold values that JSON in UTF-8 cannot: bytes, NaN, the infinities, and lone UTF-16 surrogates. A
stream leaves a lone surrogate when it is cut inside an emoji. All of these are stored as valid JSON.
"""

import base64
import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from chatpurge.core import validate
from chatpurge.core.errors import InvalidInput

# Far below the depth at which reading a value back, or exporting it, would overflow the stack.
MAX_DEPTH = 100

# Matches an escaped surrogate. It also matches an escaped backslash, so that a `u` after one is left alone.
_ESCAPED_SURROGATE = re.compile(r"\\\\|\\u(d[89a-f][0-9a-f]{2})")
# An error quotes a key only if it looks like a field's name. Any other may be content.
_FIELD_NAME = re.compile(r"[A-Za-z0-9_.+-]{1,40}")

_SCALARS: tuple[type, ...] = (str, int, float, type(None))
_Path = tuple[tuple[int, object], ...]


@dataclass(frozen=True)
class _NonFinite:
    spelling: str


def allowing_non_finite(content: Any) -> Any:
    """The content in a form that `to_json` accepts with its NaN and infinities. It is read back as it was.

    Agent frameworks need this: once a tool has run and returned NaN, it is too late to refuse the value.
    """
    return _with_non_finite_as(_NonFinite, content)


def for_reading(value: object, indent: int | None = None) -> str:
    """JSON that any parser accepts, with bytes in base64, and NaN and the infinities as text."""
    text = json.dumps(_with_non_finite_as(str, value), ensure_ascii=False, indent=indent, default=in_base64)
    return with_surrogates_escaped(text)


def _with_non_finite_as(stand_in: Callable[[str], object], value: Any, depth: int = 0) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return stand_in(json.dumps(value))
    if not isinstance(value, dict | list | tuple):
        return value
    if depth > 2 * MAX_DEPTH:
        raise InvalidInput(f"content must be JSON nested at most {MAX_DEPTH} deep, and not hold itself")
    if isinstance(value, dict):
        return {key: _with_non_finite_as(stand_in, inner, depth + 1) for key, inner in value.items()}
    return [_with_non_finite_as(stand_in, inner, depth + 1) for inner in value]


def to_json(field: str, value: object, *, max_bytes: int, nonce: str | None = None) -> str:
    """Check a value and return it as JSON. With a random `nonce`, bytes are accepted and tagged with it."""

    def marked(data: object) -> dict[str, str]:
        if nonce is not None and isinstance(data, _NonFinite):
            return {f"float:{nonce}": data.spelling}
        if nonce is None or not isinstance(data, bytes | bytearray):
            raise TypeError
        return {f"base64:{nonce}": in_base64(data)}

    allowed = (*_SCALARS, bytes, bytearray, _NonFinite) if nonce else _SCALARS
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=marked)
    except (TypeError, ValueError, RecursionError):
        _check(field, value, allowed)
        raise InvalidInput(f"{field} holds a number that JSON cannot") from None
    # The size is checked before the structure, because that check is quicker.
    text = validate.text(f"{field} (as JSON)", with_surrogates_escaped(text), max_bytes=max_bytes)
    _check(field, value, allowed)
    return text


def from_json(text: str, nonce: str | None = None) -> Any:
    def unmarked(value: dict[str, Any]) -> object:
        if float_mark in value:
            return float(value[float_mark])
        return base64.b64decode(value[bytes_mark]) if bytes_mark in value else value

    bytes_mark, float_mark = f"base64:{nonce}", f"float:{nonce}"
    # Surrogates are unescaped here, because the JSON parser would join two adjacent ones into one character.
    text = _ESCAPED_SURROGATE.sub(lambda found: chr(int(found[1], 16)) if found[1] else found[0], text)
    return json.loads(text, object_hook=unmarked if nonce else None)


def in_base64(data: bytes | bytearray) -> str:
    return base64.b64encode(data).decode()


def with_surrogates_escaped(json_text: str) -> str:
    return json_text.encode(errors="backslashreplace").decode()


def printable(text: str) -> str:
    """Replace each lone surrogate with U+FFFD, so that the text can be written as UTF-8."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def check_label(field: str, value: str, *, max_bytes: int, min_bytes: int = 1) -> str:
    """A label is a title or a name."""
    shown = printable(value) if isinstance(value, str) else value
    validate.text(field, shown, max_bytes=max_bytes, min_bytes=min_bytes)
    return value


def label_fields(field: str, value: str) -> dict[str, Any]:
    """The row's fields for a label: its printable form and, if that differs, the exact text as JSON."""
    shown = printable(value)
    exact = None if shown == value else with_surrogates_escaped(json.dumps(value, ensure_ascii=False))
    return {field: shown, f"{field}_json": exact}


def label(shown: str, exact_json: str | None) -> str:
    exact: str = from_json(exact_json) if exact_json else shown
    # An older library renames only the plain field. The JSON field is then out of date, and is ignored.
    return exact if printable(exact) == shown else shown


def _check(field: str, value: object, allowed: tuple[type, ...], path: _Path = ()) -> None:
    if isinstance(value, dict | list | tuple):
        if len(path) == MAX_DEPTH:
            raise InvalidInput(f"{field} must be JSON nested at most {MAX_DEPTH} deep, and not hold itself")
        if isinstance(value, dict):
            for number, (key, inner) in enumerate(
                zip(_keys(field, value, path), value.values(), strict=True)
            ):
                _check(field, inner, allowed, (*path, (number, key)))
        else:
            for number, inner in enumerate(value):
                _check(field, inner, allowed, (*path, (number, None)))
    elif not isinstance(value, allowed):
        raise InvalidInput(f"{_place(field, path)} is of type {type(value).__name__}, which JSON cannot hold")
    elif isinstance(value, float) and not math.isfinite(value):
        raise InvalidInput(f"{_place(field, path)} is {value}, which JSON cannot hold")


def _keys(field: str, value: dict[object, object], path: _Path) -> list[str]:
    """The keys as JSON spells them."""
    spelt: dict[str, None] = {}
    for key in value:
        try:
            [name] = [key] if type(key) is str else json.loads(json.dumps({key: 0}, allow_nan=False))
        except (TypeError, ValueError):
            problem = f"has a key of type {type(key).__name__} that JSON cannot hold"
            raise InvalidInput(f"{_place(field, path)} {problem}") from None
        if name in spelt:
            problem = f"has two keys that JSON spells {_step(len(spelt), name)}, so one would be lost"
            raise InvalidInput(f"{_place(field, path)} {problem}")
        spelt[name] = None
    return list(spelt)


def _place(field: str, path: _Path) -> str:
    return field + "".join(f"[{_step(*step)}]" for step in path)


def _step(number: int, key: object) -> str:
    if not isinstance(key, str):
        return str(number)
    return repr(key) if _FIELD_NAME.fullmatch(key) else f"key number {number + 1}"
