"""Small pieces of English."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(parts: Iterable[str]) -> str:
    *most, last = parts
    return f"{', '.join(most)} and {last}" if most else last


def shown(identifier: str) -> str:
    """An id may hold any character, and must not be able to move the cursor or forge a line.

    One with a space at an end is quoted too, so that `'u1 '` does not pass for `u1`.
    """
    is_plain = identifier.isprintable() and identifier.strip() == identifier
    return identifier if is_plain else repr(identifier)


def first_few(identifiers: Sequence[str]) -> str:
    return ", ".join(map(shown, identifiers[:3])) + ", ..." * (len(identifiers) > 3)


def moment(when: datetime | str) -> str:
    when = datetime.fromisoformat(when) if isinstance(when, str) else when
    return when.astimezone(UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
