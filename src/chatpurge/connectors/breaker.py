"""Keeps a connection's outage from using up a batch's time."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

# The longest `Retry-After` that a worker sleeps through. For a longer one the purge is retried later, which
# costs nothing.
BRIEF_SECONDS = 2.0
WASTE_LIMIT_SECONDS = 6.0
OPEN_SECONDS = 2.0
MEMORY_SECONDS = 30.0


class Fault(Exception):
    """A try failed for now. It carries a code, never a provider's message: that may quote content."""

    def __init__(
        self, code: str, retry_after_seconds: float | None = None, *, cause: str | None = None
    ) -> None:
        super().__init__(code)
        self.code = code
        self.retry_after_seconds = retry_after_seconds
        # An explanation in our own words, which a dry run shows. It may name a table or a setting, and is not
        # stored.
        self.cause = cause


def seconds_left(deadline: float) -> float:
    left = deadline - time.monotonic()
    if left <= 0:
        raise Fault("OutOfTime", 1.0)
    return left


class Breaker:
    """A circuit breaker that opens on the time lost to failures, and not on their number.

    Quick failures cost little, so a few copies that always fail do not block the rest, and a repaired key
    works on the very next call.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._failures = 0
        self._wasted = 0.0
        self._failed_at = 0.0
        self._code = ""
        self._batch_deadline = 0.0
        self._pause = (0.0, "")

    @property
    def failing(self) -> bool:
        return self._failures > 0

    @contextmanager
    def guard(self, deadline: float) -> Iterator[None]:
        """Wraps the work on one copy. Raises the last fault again while the breaker is open."""
        started = time.monotonic()
        seconds_left(deadline)
        self._admit(started, deadline)
        try:
            yield
        except Fault as fault:
            with self._lock:
                self._failed_at = time.monotonic()
                self._failures += 1
                self._wasted += self._failed_at - started
                self._code, self._batch_deadline = fault.code, deadline
            raise
        with self._lock:
            self._failures, self._wasted = 0, 0.0

    def _admit(self, now: float, deadline: float) -> None:
        with self._lock:
            tripped = self._failures > 1 and self._wasted >= WASTE_LIMIT_SECONDS
            # The calls of one batch share a deadline. That batch is spared further timeouts, while
            # the next one, perhaps an operator's retry after a repair, gets through.
            new_batch = tripped and deadline != self._batch_deadline
            if now - self._failed_at >= (OPEN_SECONDS if new_batch else MEMORY_SECONDS):
                self._failures, self._wasted = 0, 0.0
            elif tripped:
                paused_for = self._pause[0] - now
                raise Fault(self._code, paused_for if paused_for > 0 else None)

    def pause(self, seconds: float, code: str) -> None:
        """Holds back every request of the connection, as `Retry-After` asks."""
        with self._lock:
            self._pause = max(self._pause, (time.monotonic() + seconds, code))

    def wait_out_pause(self, deadline: float) -> None:
        while True:
            until, code = self._pause
            wait = until - time.monotonic()
            if wait <= 0:
                return
            if wait > BRIEF_SECONDS or until >= deadline:
                raise Fault(code, wait)
            time.sleep(wait)
