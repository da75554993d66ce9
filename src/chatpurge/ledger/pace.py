"""The cap on the write units a second that purging uses, shared by every worker.

Workers draw units from counter rows, which are new each second. Bulk work may use only part of a second's
units, so a requested purge always finds some left.

One row accepts 1,000 writes a second, so many lanes have several counters, each with its share of the cap.
"""

import math
import random
import threading
import time
from contextlib import suppress

from boto3.dynamodb.conditions import Attr

from chatpurge.aws.dynamo import ABSENT, Refused
from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys

_BULK_SHARE = 0.8
_LANES_A_COUNTER = 16
# A counter's share must have room for the largest transaction.
_LEAST_SHARE = 1000
# A refused draw costs a write too, so a worker does not try every counter.
_COUNTERS_TRIED = 2


class Pacer:
    def __init__(self, unpaced: Stores, *, urgent: bool) -> None:
        self._stores = unpaced
        cap, lanes = unpaced.config.purge_write_units, max(unpaced.config.lanes, keys.FIRST_LANES)
        self._counters = max(1, min(math.ceil(lanes / _LANES_A_COUNTER), cap // _LEAST_SHARE))
        self._limit = (cap if urgent else int(cap * _BULK_SHARE)) // self._counters
        # Small enough to share a second between workers, and large enough that drawing costs little.
        self._draw = max(10, cap // (5 * lanes))
        self._lock = threading.Lock()
        self._second = 0
        self._balance = 0

    def __call__(self, units: int) -> None:
        with self._lock:
            while units > 0:
                second = clock.now() // clock.SECOND
                if second != self._second:
                    self._second, self._balance = second, 0
                # A write draws all of its units in the second in which it is sent, unless it needs more than
                # one second allows.
                wanted = min(units, self._limit - 1)
                if self._balance < wanted:
                    # The draw is itself a write.
                    self._refill(max(self._draw, wanted - self._balance + 1))
                else:
                    units -= wanted
                    self._balance -= wanted

    def _refill(self, units: int) -> None:
        room = ABSENT | Attr("used").lte(self._limit - units)
        lapse = {keys.TTL: self._second + 3600}
        for counter in random.sample(range(self._counters), min(self._counters, _COUNTERS_TRIED)):
            row = keys.pace(self._second, counter)
            with suppress(Refused):
                self._stores.db.commit(self._stores.ledger.update(row, lapse, add={"used": units}, when=room))
                self._balance += units - 1
                return
        time.sleep(max(1, (self._second + 1) * clock.SECOND - clock.now()) / clock.SECOND)
