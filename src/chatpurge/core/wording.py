"""Formats counts, lists, ids and times for English output."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(parts: Iterable[str]) -> str:
    *most, last = parts
    return f"{', '.join(most)} and {last}" if most else last


def shown(identifier: str) -> str:
    """Make an id safe to print, by quoting it if it has control characters or a space at either end.

    Otherwise an id could move the terminal's cursor or fake a line of output, and `"u1 "` would look like
    `u1`.
    """
    is_plain = identifier.isprintable() and identifier.strip() == identifier
    return identifier if is_plain else repr(identifier)


def first_few(identifiers: Sequence[str]) -> str:
    return ", ".join(map(shown, identifiers[:3])) + ", ..." * (len(identifiers) > 3)


def moment(when: datetime | str) -> str:
    when = datetime.fromisoformat(when) if isinstance(when, str) else when
    return when.astimezone(UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
