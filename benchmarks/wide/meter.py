"""Counts the calls, request units and processor time of a world whose stores are in memory."""

import threading
import time
from collections import Counter

from benchmarks import metering
from tests.memory.values import Item

_SINGLE_WRITES = ("put_item", "update_item", "delete_item")


class Meter:
    def __init__(self, world):
        self._world, self._dynamodb = world, world.memory.dynamodb
        self._lock, self._answer = threading.RLock(), world.memory.answer
        world.memory.answer = self._billed
        # The command line makes its own calls with the session `admin`.
        world.session.watcher = world.admin.watcher = self
        self.has_written = False
        self.restart()

    def restart(self):
        self._used, self._operations, self._started = Counter(), Counter(), time.process_time()

    def read(self):
        seconds = time.process_time() - self._started - self._used["seconds_in_stores"]
        return {
            "calls": self._operations.total(),
            "reads": self._used["reads"],
            "writes": self._used["writes"],
            "milliseconds": round(1000 * seconds, 1),
            "operations": dict(self._operations.most_common()),
        }

    def before_call(self, operation, params):
        # `World.cli` stores the deployment's parameter before each command.
        if operation != "PutParameter":
            with self._lock:
                self._operations[operation] += 1
        return self._world.before_call(operation, params)

    def after_call(self, operation, params):
        pass

    def _billed(self, service, operation, params):
        with self._lock:
            started, self._dynamodb.changes = time.thread_time(), []
            if operation in ("query", "scan"):
                params = params | {"ReturnConsumedCapacity": "TOTAL"}
            http, answer = self._answer(service, operation, params)
            if service == "dynamodb":
                self._used["reads"] += self._reads(operation, params, answer)
                self._used["writes"] += self._writes(operation, params)
            self.has_written |= not operation.startswith(("get", "batch_get", "query", "scan", "list"))
            self._used["seconds_in_stores"] += time.thread_time() - started
            return http, answer

    def _reads(self, operation, params, answer):
        if operation in ("query", "scan"):
            return answer.get("ConsumedCapacity", {}).get("CapacityUnits", 0)
        if operation == "get_item":
            return self._item_reads(params["TableName"], params["Key"], params)
        if operation == "batch_get_item":
            parts = params["RequestItems"].items()
            return sum(self._item_reads(table, key, part) for table, part in parts for key in part["Keys"])
        return 0

    def _item_reads(self, table, key, request):
        # A projection does not make a read cheaper, so the whole item is fetched.
        item = self._dynamodb.get_item(TableName=table, Key=key).get("Item")
        size = Item.of(item).size if item else 0
        return metering.read_units(size, consistent=request.get("ConsistentRead", False))

    def _writes(self, operation, params):
        times, asked = 1, int(operation in _SINGLE_WRITES)
        if operation == "transact_write_items":
            times, asked = 2, len(params["TransactItems"])
        elif operation == "batch_write_item":
            asked = sum(map(len, params["RequestItems"].values()))
        changes = self._dynamodb.changes
        # A check, a refused write and the delete of nothing change no row, and are billed as a small one.
        rows = asked - len(changes) + sum(metering.write_units(one.before, one.after) for one in changes)
        return times * rows + sum(
            metering._index_units(index, one.before, one.after)
            for one in changes
            for index in metering.INDEXES.get(one.store, ())
        )
