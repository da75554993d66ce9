"""Parses dates and times as people type them.

A date that could mean two days, such as 03/04/2026, is refused, because it decides which chats are erased.
"""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import lru_cache

from chatpurge.core import validate
from chatpurge.core.errors import InvalidInput

_AGO = re.compile(r"(\d{1,5})([mhd])")
_UNITS = {"m": "minutes", "h": "hours", "d": "days"}
_DAY_AND_TIME = re.compile(r"(?P<day>.+?)(?:[T ]+(?P<time>\d\d?:\d\d.*))?")
# Seconds or milliseconds since 1970, from 2001 to 2033. No date like 20260331 matches.
_EPOCH = re.compile(r"(1\d{9})(?:(\d{3})|\.(\d{1,9}))?")
_HALF_DAY = re.compile(r"(?i)(0?[1-9]|1[0-2])(:[\d:.]+)([AP])M(.*)")
_SEPARATORS = re.compile(r"[-/.,\s年月日]+")
_ORDERS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")


@lru_cache(maxsize=4096)
def _days_meant(text: str) -> tuple[str, ...]:
    """Trying every order is slow, and a file of 100,000 rows has few different days."""
    days, spaced = [], _SEPARATORS.sub(" ", text).strip()
    for order in _ORDERS:
        with suppress(ValueError):
            days.append(str(datetime.strptime(spaced, order).replace(tzinfo=UTC).date()))
    return tuple(days)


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


def parse_latest(name: str, text: str, zone: tzinfo | None) -> datetime:
    """The latest instant that a file's cell can mean, so that no chat expires early. Errors never quote it.

    A day without a time means its end. `zone` is for a cell that names none.
    """
    text = unicodedata.normalize("NFKC", text).strip()
    if epoch := _EPOCH.fullmatch(text):
        return datetime.fromtimestamp(float(f"{epoch[1]}.{epoch[2] or epoch[3] or 0}"), UTC)
    try:
        iso = _in_iso_form(name, text)
    except InvalidInput:
        raise InvalidInput(f"{name} could be day first or month first. Write it like 2026-03-31") from None
    with suppress(ValueError):
        iso = datetime.combine(date.fromisoformat(iso), time.max).isoformat()
    try:
        when = validate.usable_year(name, datetime.fromisoformat(iso))
    except ValueError:
        raise InvalidInput(f"{name} must be written like 2026-03-31T09:30:00Z") from None
    if when.utcoffset() is not None:
        return when
    if zone is None:
        raise InvalidInput(f"{name} has no time zone. Give the file's with --timezone, such as UTC")
    # When the clocks go back, an hour comes twice.
    return max(when.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))


def _in_iso_form(flag: str, text: str) -> str:
    """Rewrite a date such as "31 Mar 2026" in ISO form. Return text in an unknown format unchanged."""
    if not (parts := _DAY_AND_TIME.fullmatch(text)):
        return text
    days = set(_days_meant(parts["day"]))
    if len(days) > 1:
        raise InvalidInput(f"{flag} {text} is ambiguous; write {' or '.join(sorted(days))}")
    if not days:
        return text
    if parts["time"] is None:
        return days.pop()
    clock = parts["time"].replace(" ", "").replace("UTC", "Z")
    if half := _HALF_DAY.fullmatch(clock):
        clock = f"{int(half[1]) % 12 + 12 * (half[3] in 'Pp')}{half[2]}{half[4]}"
    hour, _, rest = clock.partition(":")
    return f"{days.pop()}T{hour:0>2}:{rest}"
