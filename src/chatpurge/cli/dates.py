"""Parses dates and times as people type them.

A date that could mean two days, such as 03/04/2026, is refused, because it decides which chats are erased.
"""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

from chatpurge.core import validate
from chatpurge.core.errors import InvalidInput

_AGO = re.compile(r"(\d{1,5})([mhd])")
_UNITS = {"m": "minutes", "h": "hours", "d": "days"}
_DAY_AND_TIME = re.compile(r"(?P<day>.+?)(?:[T ]+(?P<time>\d\d?:\d\d.*))?")
_SEPARATORS = re.compile(r"[-/.,\s年月日]+")
_ORDERS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")


def parse_moment(flag: str, text: str, *, relative: bool = False) -> datetime:
    """A date without a time means midnight UTC. A time must have a time zone."""
    if relative and (ago := _AGO.fullmatch(text)):
        return datetime.now(UTC) - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
    forms = "2026-03-31 (midnight UTC) or 2026-03-31T00:00+09:00" + (
        ", or an age such as 24h or 7d" * relative
    )
    iso = _in_iso_form(flag, unicodedata.normalize("NFKC", text).strip())
    with suppress(ValueError):
        iso = f"{date.fromisoformat(iso)}T00:00Z"
    try:
        when = datetime.fromisoformat(iso)
    except ValueError:
        raise InvalidInput(f"{flag} must be written like {forms}, not {text!r}") from None
    if when.utcoffset() is None:
        raise InvalidInput(f"{flag} has a time but no time zone; write it like {forms}")
    return validate.usable_year(flag, when)


def _in_iso_form(flag: str, text: str) -> str:
    """Rewrite a date such as "31 Mar 2026" in ISO form. Return text in an unknown format unchanged."""
    if not (parts := _DAY_AND_TIME.fullmatch(text)):
        return text
    days, spaced = set(), _SEPARATORS.sub(" ", parts["day"]).strip()
    for order in _ORDERS:
        with suppress(ValueError):
            days.add(str(datetime.strptime(spaced, order).replace(tzinfo=UTC).date()))
    if len(days) > 1:
        raise InvalidInput(f"{flag} {text} is ambiguous; write {' or '.join(sorted(days))}")
    if not days:
        return text
    if parts["time"] is None:
        return days.pop()
    hour, _, rest = parts["time"].replace(" ", "").replace("UTC", "Z").partition(":")
    return f"{days.pop()}T{hour:0>2}:{rest}"
