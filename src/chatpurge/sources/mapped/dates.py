"""Reading the time of a chat's creation or of its last activity.

Some text, such as a bare date, leaves the instant open. A chat then expires by the latest instant that it can
mean, so that nothing goes early. A user's purge goes by the earliest, so that it misses none of their chats.
"""

import re
import uuid
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import NamedTuple
from zoneinfo import ZoneInfo

from chatpurge.core import clock
from chatpurge.sources.mapped.expressions import Unreadable, pick, template
from chatpurge.sources.mapped.mapping import Created

_MILLISECONDS = {
    "epoch_seconds": Decimal(1000),
    "epoch_milliseconds": Decimal(1),
    "epoch_microseconds": Decimal("0.001"),
}
_CROCKFORD = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
# From 1582-10-15, where the clock of a version 1 or 6 UUID starts, to 1970, in its ticks of 100 ns.
_UUID_EPOCH = 0x01B21DD213814000
_FUTURE = 2 * clock.DAY


class Creation(NamedTuple):
    latest: int
    earliest: int


def creation(created: Created, row: dict[str, object]) -> Creation:
    instants = _instants(created, row)
    earliest, latest = min(instants), max(instants)
    if not _is_plausible(created, latest):
        raise Unreadable("ImplausibleDate")
    # The chat already exists, so a time in the future comes from a clock or a time zone that is ahead.
    return Creation(latest, earliest if earliest <= clock.now() else earliest - _FUTURE)


def last_activity(active: Created, rows: Iterable[dict[str, object]]) -> int | None:
    """The latest time in these rows, or None if it is unknown, since a guess could expire a chat in use.

    It is unknown if no row has a time, or if one has a time that cannot be read and so may be the latest.
    """
    try:
        latest = max((max(_instants(active, row)) for row in rows if _has_time(active, row)), default=None)
    except Unreadable:
        return None
    return latest if latest is not None and _is_plausible(active, latest) else None


def _has_time(active: Created, row: dict[str, object]) -> bool:
    texts = filter(None, pick(active.value, row)[0])
    return any(active.pattern is None or template(active.pattern).read(text, {}, {}) for text in texts)


def _instants(created: Created, row: dict[str, object]) -> list[int]:
    """Every instant that the row's time can mean."""
    try:
        (text,), problem = pick(created.value, row)
        if problem:
            raise ValueError
        if created.pattern is not None:
            fit = template(created.pattern).read(text, {}, {})
            if fit is None or not fit[1]:
                raise ValueError
            (text,) = fit[0]["time"]
        return _iso(text, created.zone) if created.format == "iso8601" else [_parse(created, text)]
    except (ValueError, ArithmeticError):
        raise Unreadable("UnreadableDate") from None


def _is_plausible(created: Created, instant: int) -> bool:
    plausible_from = datetime.combine(created.not_before, datetime.min.time(), UTC)
    return clock.to_instant(plausible_from) <= instant <= clock.now() + _FUTURE


def _parse(created: Created, text: str) -> int:
    if created.format == "uuid":
        return _uuid(uuid.UUID(text))
    if created.format == "ulid" and len(text) == 26:
        return sum(_CROCKFORD.index(digit) << 5 * (9 - n) for n, digit in enumerate(text[:10].upper()))
    if created.format in _MILLISECONDS and re.fullmatch(r"-?[0-9]{1,30}(\.[0-9]+)?", text):
        return int(Decimal(text) * _MILLISECONDS[created.format])
    raise ValueError


def _iso(text: str, zone: str | None) -> list[int]:
    moments = [datetime.fromisoformat(text)]
    if len(text) <= len("2026-01-01"):
        moments.append(moments[0] + timedelta(days=1, milliseconds=-1))
    if moments[0].tzinfo is not None:
        return list(map(clock.to_instant, moments))
    if zone is None:
        raise ValueError
    # When clocks go back, an hour happens twice.
    local = (moment.replace(tzinfo=ZoneInfo(zone), fold=fold) for moment in moments for fold in (0, 1))
    return list(map(clock.to_instant, local))


def _uuid(value: uuid.UUID) -> int:
    if value.version == 7:
        return value.int >> 80
    if value.version == 6:
        return ((value.int >> 80 << 12 | value.int >> 64 & 0xFFF) - _UUID_EPOCH) // 10_000
    if value.version == 1:
        return (value.time - _UUID_EPOCH) // 10_000
    raise ValueError
