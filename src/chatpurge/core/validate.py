"""Validates callers' input. Each error names the field and the limit, and never quotes content."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any

from chatpurge.core import clock
from chatpurge.core.config import Policy
from chatpurge.core.errors import InvalidInput

MAX_ID_BYTES = 128

# The Unicode categories of separators, control characters and format characters.
_INVISIBLE = ("Zs", "Zl", "Zp", "Cc", "Cf")
_TICKET = re.compile(r"[A-Za-z0-9._:/#-]{1,64}")
_HOST = re.compile(r"[A-Za-z0-9._:\[\]-]{1,259}")


def text(field: str, value: object, *, max_bytes: int, min_bytes: int = 1) -> str:
    if not isinstance(value, str):
        raise InvalidInput(f"{field} must be a string, not {type(value).__name__}")
    try:
        size = len(value.encode())
    except UnicodeEncodeError:
        raise InvalidInput.coded("not_unicode", field) from None
    if not min_bytes <= size <= max_bytes:
        raise InvalidInput.coded("wrong_length", field, low=min_bytes, high=max_bytes, size=size)
    return value


def identifier(field: str, value: object) -> str:
    return text(field, value, max_bytes=MAX_ID_BYTES)


def optional_identifier(field: str, value: object) -> str | None:
    return None if value is None else identifier(field, value)


def without_edges(identifier: str) -> str:
    """The id without the spaces and invisible characters, such as U+200B, that pasting leaves at its ends."""
    if identifier.isascii() and identifier.isprintable():
        return identifier.strip()
    invisible = (one for one in identifier if unicodedata.category(one) in _INVISIBLE)
    return identifier.strip("".join(invisible))


def choice(field: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InvalidInput.coded("not_a_choice", field, choices=", ".join(choices))
    return value


def flag(field: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise InvalidInput(f"{field} must be True or False")
    return value


def whole_number(field: str, value: object, *, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not low <= value <= high:
        raise InvalidInput.coded("out_of_range", field, low=low, high=high)
    return value


def period(days: object, policy: Policy) -> int:
    if isinstance(days, bool) or not isinstance(days, int) or days not in policy.retention_choices:
        choices = ", ".join(map(str, policy.retention_choices))
        given = days if isinstance(days, int) else type(days).__name__
        raise InvalidInput.coded("not_a_period", "retention_days", choices=choices, given=given)
    return days


def at_most_one(**given: object) -> None:
    if len(named := [name for name, value in given.items() if value is not None]) > 1:
        raise InvalidInput.coded("at_most_one", named[-1], fields=list(given))


def exactly_one(**given: object) -> None:
    if sum(value is not None for value in given.values()) != 1:
        raise InvalidInput.coded("exactly_one", fields=list(given))


def from_pydantic(problem: Mapping[str, Any]) -> InvalidInput:
    """Convert one entry of a pydantic `ValidationError`. If it wraps an `InvalidInput`, return that."""
    if isinstance(cause := problem.get("ctx", {}).get("error"), InvalidInput):
        return cause
    field = ".".join(map(str, problem["loc"])) or "body"
    return InvalidInput.coded("invalid", field, detail=problem["msg"].removeprefix("Value error, "))


def usable_year(field: str, value: datetime) -> datetime:
    # Converting a date near the year 1 or 9999 to another time zone can overflow.
    if not 1000 <= value.year <= 9000:
        raise InvalidInput.coded("wrong_year", field, year=value.year)
    return value


def past_instant(field: str, value: object, now: int) -> int:
    if not isinstance(value, datetime):
        raise InvalidInput(f"{field} must be a datetime with a time zone, not {type(value).__name__}")
    if value.utcoffset() is None:
        raise InvalidInput(f"{field} must be a datetime with a time zone, not a naive one")
    instant = clock.to_instant(value)
    if instant > now:
        raise InvalidInput.coded("in_the_future", field, now=clock.to_datetime(now).isoformat())
    return instant


def ticket(value: str) -> str:
    if not _TICKET.fullmatch(value):
        raise InvalidInput.coded("not_a_ticket", "ticket")
    return value


def host(value: object) -> str:
    # A path or a query string can hold content, and the audit table must not.
    if not isinstance(value, str) or not _HOST.fullmatch(value):
        raise InvalidInput("host must be a host name or address of up to 259 ASCII characters, not a URL")
    return value
