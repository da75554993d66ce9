"""Request units, worked out from a log of calls by DynamoDB's billing rules.

A delete or a projected read is billed by the size of the stored row, which no call shows. So the meter
starts from a copy of the tables, and applies each logged write to it.
"""

import math
import re
from collections import Counter, defaultdict
from decimal import Decimal

from boto3.dynamodb.types import Binary

from chatpurge.aws.dynamo import unmarshal
from chatpurge.aws.table import key_of
from chatpurge.core import keys

INDEXES = {"chats": keys.CHATS_INDEXES, "ledger": keys.LEDGER_INDEXES, "audit": ()}
_LISTINGS = ("ListObjectVersions", "ListMultipartUploads")


def size(value):
    if isinstance(value, dict):
        return sum(
            len(name.encode()) + size(inner) + isinstance(inner, dict | list) * 3
            for name, inner in value.items()
        )
    if isinstance(value, list):
        return sum(size(inner) + 1 for inner in value)
    if isinstance(value, Binary):
        return len(bytes(value))
    if isinstance(value, Decimal):
        return math.ceil(len(value.as_tuple().digits) / 2) + 1
    return len(value.encode()) if isinstance(value, str) else 1


def write_units(*rows):
    return max(1, *(math.ceil(size(row or {}) / 1024) for row in rows))


def read_units(total_bytes, *, consistent):
    return max(1, math.ceil(total_bytes / 4096)) * (1 if consistent else 0.5)


def _index_units(index, before, after):
    def entry(row):
        present = row and index.partition in row and index.sort in row
        return [row.get(name) for name in (index.partition, index.sort, *index.include)] if present else None

    old, new = entry(before), entry(after)
    if old == new:
        return 0
    return 2 if old and new and old[:2] != new[:2] else 1


def _updated(row, request):
    """Only the plain SET, REMOVE and ADD clauses that `Table.update` writes."""
    names, values = (
        request["ExpressionAttributeNames"],
        unmarshal(request.get("ExpressionAttributeValues", {})),
    )
    row = dict(row or unmarshal(request["Key"]))
    for verb, clause in re.findall(r"(SET|REMOVE|ADD) ([^A-Z]+)", request["UpdateExpression"]):
        for name, *rest in (part.split() for part in clause.split(",")):
            if verb == "REMOVE":
                row.pop(names[name], None)
            else:
                row[names[name]] = (
                    values[rest[-1]] + row.get(names[name], 0) if verb == "ADD" else values[rest[-1]]
                )
    return row


class Meter:
    def __init__(self, rig):
        self.tables = {table: rig.rows(table) for table in INDEXES}

    def total(self, calls):
        return sum(map(self.units, calls), Counter())

    def units(self, call):
        """`writes`, `reads`, `listings` and `events`. Give it every call, in order."""
        return sum(self.by_store([call]).values(), Counter())

    def by_store(self, calls):
        """The units of each table, of its indexes, of the bucket and of the bus."""
        stores = defaultdict(Counter)
        for call in calls:
            for store, unit, amount in self._charges(call):
                stores[store] += Counter({unit: amount})
        return {store: units for store, units in stores.items() if units}

    def _charges(self, call):
        operation, params, applied = call.operation, call.params, "Error" not in call.answer
        if operation in _LISTINGS:
            yield "bucket", "listings", 1
        elif operation == "PutEvents":
            yield "bus", "events", len(params["Entries"])
        elif operation in ("PutItem", "UpdateItem", "DeleteItem"):
            yield from self._write(operation.removesuffix("Item"), params, applied)
        elif operation == "TransactWriteItems":
            for item in params["TransactItems"]:
                [(action, request)] = item.items()
                yield from self._write(action, request, applied, times=2)
        elif operation == "BatchWriteItem":
            for table, items in params["RequestItems"].items():
                for item in items:
                    [(name, request)] = item.items()
                    yield from self._write(
                        name.removesuffix("Request"), {"TableName": table, **request}, applied
                    )
        elif operation == "GetItem":
            table = params["TableName"]
            yield table, "reads", read_units(self._size(table, params["Key"]), consistent=True)
        elif operation == "BatchGetItem":
            for table, part in params["RequestItems"].items():
                yield (
                    table,
                    "reads",
                    sum(read_units(self._size(table, key), consistent=True) for key in part["Keys"]),
                )
        elif operation == "Query":
            yield params["TableName"], "reads", self._query(params, call.answer)
        elif operation not in ("DeleteObjects", "AbortMultipartUpload", "PutMetricData"):
            raise ValueError(f"no billing rule for {operation}")

    def _size(self, table, item):
        return size(self.tables[table].get(key_of(unmarshal(item)), {}))

    def _query(self, params, answer):
        items = answer.get("Items", ())
        if "IndexName" in params:
            overhead = 100
            return read_units(sum(size(unmarshal(item)) + overhead for item in items), consistent=False)
        # A projection may leave out the partition key, which is the first value of the key condition.
        partition = params["ExpressionAttributeValues"][
            re.search(r":\w+", params["KeyConditionExpression"])[0]
        ]
        keyed = [{keys.PARTITION: partition, **item} for item in items if keys.SORT in item]
        return read_units(sum(self._size(params["TableName"], item) for item in keyed), consistent=True)

    def _write(self, action, request, applied, times=1):
        table = self.tables[request["TableName"]]
        key = key_of(unmarshal(request.get("Key") or request["Item"]))
        before = after = table.get(key)
        if applied and action != "ConditionCheck":
            after = unmarshal(request["Item"]) if action == "Put" else None
            table[key] = after = _updated(before, request) if action == "Update" else after
            if after is None:
                del table[key]
        indexes = sum(_index_units(index, before, after) for index in INDEXES[request["TableName"]])
        yield request["TableName"], "writes", times * write_units(before, after)
        yield f"{request['TableName']} indexes", "writes", indexes
