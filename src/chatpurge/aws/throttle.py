"""Keeps one process within a service's rate limits, by sleeping."""

import math
import threading
import time
from collections.abc import Hashable, Mapping


class Throttle:
    """Safe to share between threads. Each limit has a key, such as an operation's name, and is kept apart."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # For each limit, the time until which earlier calls have used it up.
        self._used_until: dict[Hashable, float] = {}

    def wait(self, costs: Mapping[Hashable, float], *, at_most: float = math.inf, ahead: float = 0) -> bool:
        """Sleep until every one of these limits has room, and charge each its cost.

        A cost is in seconds: one call under a limit of five a second costs 0.2. The caller may run `ahead`
        of the limits by so many seconds. If it would have to sleep longer than `at_most`, nothing is charged
        and the answer is False.
        """
        with self._lock:
            now = time.time()
            self._used_until = {limit: until for limit, until in self._used_until.items() if until > now}
            start = max(self._used_until.get(limit, now) for limit in costs)
            if start - now - ahead > at_most:
                return False
            self._used_until |= {limit: start + cost for limit, cost in costs.items()}
        if start - now > ahead:
            time.sleep(start - now - ahead)
        return True

    def pay(self, seconds: float) -> None:
        """Charge a call's cost after the call. This sleeps only when more than one second is owed."""
        self.wait({None: seconds}, ahead=1 - seconds)
