"""Many workers at once on a clock that only their waiting moves. One runs at a time, so a run repeats."""

import heapq
import itertools
import threading
from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock


class Timeline:
    def __init__(self, now):
        self.now = now
        self._sleepers = []
        self._order = itertools.count()

    @contextmanager
    def as_the_clock(self):
        time = SimpleNamespace(time_ns=lambda: int(self.now * 1e6) * 1000, monotonic=lambda: self.now)
        with mock.patch("chatpurge.core.clock.time", time), mock.patch("time.sleep", self.sleep):
            yield self

    def _wake_at(self, instant):
        alarm = threading.Lock()
        alarm.acquire()
        heapq.heappush(self._sleepers, (instant, next(self._order), alarm))
        return alarm

    def _hand_over(self):
        self.now, _, alarm = heapq.heappop(self._sleepers)
        alarm.release()

    def sleep(self, seconds):
        alarm = self._wake_at(self.now + seconds)
        self._hand_over()
        alarm.acquire()

    def start(self, work):
        """The worker has an `outcome`, which may be an exception, once it has `ended_at`."""
        worker, alarm = SimpleNamespace(ended_at=None, outcome=None), self._wake_at(self.now)

        def run():
            alarm.acquire()
            try:
                worker.outcome = work()
            except BaseException as error:
                worker.outcome = error
            worker.ended_at = self.now
            self._hand_over()

        threading.Thread(target=run, daemon=True).start()
        return worker

    def outcomes(self, workers):
        for worker in workers:
            while worker.ended_at is None:
                self.sleep(0.01)
            if isinstance(worker.outcome, BaseException):
                raise worker.outcome
        return [worker.outcome for worker in workers]
