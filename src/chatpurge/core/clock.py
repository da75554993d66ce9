"""Time. Stored instants are epoch milliseconds; the public surface takes and gives aware datetimes."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta

SECOND = 1000
HOUR = 3600 * SECOND
DAY = 24 * HOUR

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_invocation_ends_at: ContextVar[float] = ContextVar("invocation_ends_at", default=math.inf)


def now() -> int:
    return time.time_ns() // 1_000_000


def to_datetime(instant: int) -> datetime:
    # DynamoDB gives numbers as decimals.
    return _EPOCH + timedelta(milliseconds=int(instant))


def optional_datetime(instant: int | None) -> datetime | None:
    return None if instant is None else to_datetime(instant)


def to_instant(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(milliseconds=1)


def seconds_until(deadline: float) -> float:
    """How long is left until a deadline that is given as its `Deadline.at`."""
    return deadline - time.monotonic()


@contextmanager
def invocation(seconds: float) -> Iterator["Deadline"]:
    """Start the one deadline of a function's invocation. No `Deadline` made in this block ends later."""
    deadline = Deadline(seconds)
    token = _invocation_ends_at.set(deadline.at)
    try:
        yield deadline
    finally:
        _invocation_ends_at.reset(token)


class Deadline:
    """When to stop starting more work: after `seconds`, or at the end of the invocation if that is sooner.

    Work checks its deadline after each step and not before, so it always makes some progress.
    """

    def __init__(self, seconds: float) -> None:
        self.at = min(time.monotonic() + seconds, _invocation_ends_at.get())

    @property
    def left(self) -> float:
        return seconds_until(self.at)

    @property
    def passed(self) -> bool:
        return self.left <= 0

    def at_most(self, seconds: float) -> "Deadline":
        return Deadline(min(seconds, self.left))
