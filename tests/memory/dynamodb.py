"""DynamoDB in dictionaries. Methods take and give what the boto3 client's do."""

import time
import zlib
from typing import NamedTuple

from sortedcontainers import SortedDict

from tests.memory import expressions
from tests.memory.common import Change, Misuse, at_most, aws_error, only_known
from tests.memory.expressions import holds, projected
from tests.memory.values import Item, copied, plain, value_bytes

ITEM_BYTES = 400 * 1024
PAGE_BYTES = 1024 * 1024
TRANSACTION_BYTES = 4 * 1024 * 1024
TOKEN_SECONDS = 600
# Of a partition key and of a sort key.
KEY_BYTES = (2048, 1024)

_PARAMETERS = {
    *expressions.PARAMETERS,
    *("TableName", "IndexName", "Key", "Keys", "Item", "ConsistentRead", "Select", "Limit"),
    *("ExpressionAttributeNames", "ExpressionAttributeValues", "ExclusiveStartKey", "ScanIndexForward"),
    *("Segment", "TotalSegments", "ReturnValues", "ReturnValuesOnConditionCheckFailure"),
    "ReturnConsumedCapacity",
}


class _Index(NamedTuple):
    keys: tuple
    # None if it holds every attribute.
    included: tuple | None
    local: bool = False


def _key_names(described):
    return tuple(part["AttributeName"] for part in described["KeySchema"])


class _Schema:
    def __init__(self, definition):
        self.definition = definition
        self.keys = _key_names(definition)
        self.types = {
            one["AttributeName"]: one["AttributeType"] for one in definition["AttributeDefinitions"]
        }
        self._has_text_keys = all(self.types[name] == "S" for name in self.keys)
        # The table itself is the index None.
        self.indexes = {None: _Index(self.keys, None, local=True)}
        for kind in ("Global", "Local"):
            for index in definition.get(f"{kind}SecondaryIndexes", ()):
                projection = index["Projection"]
                included = tuple(projection.get("NonKeyAttributes", ()))
                self.indexes[index["IndexName"]] = _Index(
                    _key_names(index),
                    None if projection["ProjectionType"] == "ALL" else included,
                    kind == "Local",
                )

    def check(self, item, names):
        for name, most in zip(names, KEY_BYTES, strict=False):
            value = item.get(name)
            if value is not None and not (self.types[name] in value and 0 < value_bytes(value) <= most):
                raise aws_error("ValidationException")

    def key(self, item, *, whole_item=False):
        if not all(map(item.__contains__, self.keys)) or not (whole_item or len(item) == len(self.keys)):
            raise aws_error("ValidationException")
        texts = tuple([item[name].get("S", "") for name in self.keys])
        if self._has_text_keys and all(0 < len(text) <= min(KEY_BYTES) // 4 for text in texts):
            # Only for speed: such a key is valid whatever its characters are.
            return texts
        item = copied({name: item[name] for name in self.keys})
        self.check(item, self.keys)
        return tuple(map(plain, item.values()))


class _Write(NamedTuple):
    action: str
    request: dict
    table: str
    key: tuple


class MemoryDynamo:
    def __init__(self, changes=None):
        # Items by table name and key values. An item is replaced, never changed.
        self.tables = {}
        # A list, if given, gets a `Change` for each write.
        self.changes = changes
        # DynamoDB may end a page anywhere.
        self.page_size = 1_000_000
        # What indexes and reads without `ConsistentRead` see while they lag.
        self.behind = None
        self._schemas = {}
        # Each committed transaction, and until when its token counts.
        self._tokens = {}

    def lag(self):
        self.behind = self.behind or {name: table.copy() for name, table in self.tables.items()}

    def catch_up(self):
        self.behind = None

    # Tables

    def create_table(self, **definition):
        name = definition["TableName"]
        if name in self.tables:
            raise aws_error("ResourceInUseException")
        self._schemas[name], self.tables[name] = _Schema(definition), SortedDict()
        return {"TableDescription": self.describe_table(name)["Table"]}

    def describe_table(self, TableName):
        definition = self._schema(TableName).definition
        table = {name: definition[name] for name in ("TableName", "KeySchema", "AttributeDefinitions")}
        for part in ("GlobalSecondaryIndexes", "LocalSecondaryIndexes"):
            if part in definition:
                table[part] = [index | {"IndexStatus": "ACTIVE"} for index in definition[part]]
        if "StreamSpecification" in definition:
            table["StreamSpecification"] = definition["StreamSpecification"]
        table["TableArn"] = f"arn:aws:dynamodb:us-east-1:123456789012:table/{TableName}"
        return {"Table": table | {"TableStatus": "ACTIVE", "ItemCount": len(self.tables[TableName])}}

    def delete_table(self, TableName):
        described = self.describe_table(TableName)["Table"]
        del self.tables[TableName], self._schemas[TableName]
        return {"TableDescription": described}

    def list_tables(self):
        return {"TableNames": sorted(self.tables)}

    def _schema(self, table):
        if table not in self._schemas:
            raise aws_error("ResourceNotFoundException")
        return self._schemas[table]

    def _checked(self, request):
        only_known(request, _PARAMETERS)
        expressions.check_placeholders(request)
        return self._schema(request["TableName"])

    # Reading

    def _seen(self, request):
        tables = self.tables if request.get("ConsistentRead") else self.behind or self.tables
        return tables.get(request["TableName"], {})

    def get_item(self, **request):
        item = self._seen(request).get(self._checked(request).key(request["Key"]))
        return {} if item is None else {"Item": projected(request, item)}

    def batch_get_item(self, RequestItems, ReturnConsumedCapacity=None):
        found, places = {}, []
        for table, part in RequestItems.items():
            request = part | {"TableName": table}
            keys = list(map(self._checked(request).key, part["Keys"]))
            places += [(table, key) for key in keys]
            found[table] = [projected(part, item) for item in map(self._seen(request).get, keys) if item]
        at_most(100, places)
        return {"Responses": found, "UnprocessedKeys": {}}

    def _index(self, request):
        schema = self._checked(request)
        if request.get("IndexName") not in schema.indexes:
            raise aws_error("ValidationException")
        index = schema.indexes[request.get("IndexName")]
        if request.get("ConsistentRead") and not index.local:
            raise Misuse("a global index refuses ConsistentRead")
        return schema, index

    def query(self, **request):
        schema, index = self._index(request)
        name = index.keys[0]
        partition = expressions.equated(request, name)
        schema.check({name: partition}, [name])
        if not expressions.attributes(request, "KeyConditionExpression") <= set(index.keys):
            raise aws_error("ValidationException")
        if expressions.attributes(request, "FilterExpression") & set(index.keys):
            raise Misuse("a query's filter cannot name a key")
        table, condition = self._seen(request), request["KeyConditionExpression"]
        is_sorted = "IndexName" not in request and [schema.types[one] for one in index.keys] == ["S", "S"]
        if is_sorted and isinstance(table, SortedDict):
            # Only for speed: a query then costs what it reads, and not what the table holds.
            start = expressions.text_prefix(request) or ""
            low, high = (partition["S"], start), (partition["S"], start + "\U0010ffff")
            backwards = request.get("ScanIndexForward") is False
            if resume := request.get("ExclusiveStartKey", {}).get(index.keys[1], {}).get("S"):
                place = (partition["S"], resume)
                low, high = (low, min(high, place)) if backwards else (max(low, place), high)
            items = map(table.get, table.irange(low, high, reverse=backwards))
            if not expressions.compares_order(request) and (start or "begins_with" not in condition):
                return self._page(request, schema, index, items, is_sorted)
        elif "N" in partition:
            items, is_sorted = [item for item in dict.values(table) if name in item], False
        else:
            items, is_sorted = [item for item in dict.values(table) if item.get(name) == partition], False
        items = (item for item in items if holds(request, "KeyConditionExpression", item))
        return self._page(request, schema, index, items, is_sorted)

    def scan(self, **request):
        schema, index = self._index(request)
        segment, total = request.get("Segment", 0), request.get("TotalSegments", 1)
        if ("Segment" in request) != ("TotalSegments" in request) or segment >= total:
            raise Misuse("a scan takes a Segment below its TotalSegments, or neither")
        name = index.keys[0]
        items = [
            item
            for item in self._seen(request).values()
            if name in item and zlib.crc32(repr(plain(item[name])).encode()) % total == segment
        ]
        return self._page(request, schema, index, items)

    def _page(self, request, schema, index, items, is_sorted=False):
        order = list(dict.fromkeys(index.keys + schema.keys))

        def place(item):
            return [plain(item[name]) for name in order]

        backwards = request.get("ScanIndexForward") is False
        if not is_sorted:
            items = sorted((item for item in items if index.keys[-1] in item), key=place, reverse=backwards)
        if "ExclusiveStartKey" in request:
            start = copied(request["ExclusiveStartKey"])
            if start.keys() != set(order) or any(schema.types[name] not in start[name] for name in order):
                raise aws_error("ValidationException")
            if "KeyConditionExpression" in request and not holds(request, "KeyConditionExpression", start):
                raise aws_error("ValidationException")
            start = place(start)
            items = (item for item in items if (place(item) < start if backwards else place(item) > start))
        most = min(request.get("Limit", self.page_size), self.page_size)
        read, size, answer = [], 0, {}
        for item in items:
            if index.included is not None:
                item = {name: item[name] for name in (*order, *index.included) if name in item}
            read.append(item)
            size += Item.of(item).size
            # As on AWS, a full page has a cursor even if nothing follows it.
            if len(read) == most or size >= PAGE_BYTES:
                answer["LastEvaluatedKey"] = copied({name: item[name] for name in order})
                break
        found = [item for item in read if holds(request, "FilterExpression", item)]
        if request.get("Select") != "COUNT":
            answer["Items"] = [projected(request, item) for item in found]
        if request.get("ReturnConsumedCapacity", "NONE") != "NONE":
            units = max(1, -(-size // 4096)) / (1 if request.get("ConsistentRead") else 2)
            answer["ConsumedCapacity"] = {"TableName": request["TableName"], "CapacityUnits": units}
        return answer | {"Count": len(found), "ScannedCount": len(read)}

    # Writing

    def put_item(self, **request):
        return self._alone(self._write("Put", request))

    def update_item(self, **request):
        return self._alone(self._write("Update", request))

    def delete_item(self, **request):
        return self._alone(self._write("Delete", request))

    def _alone(self, write):
        if (refusal := self._refusal(write)) is not None:
            raise aws_error("ConditionalCheckFailedException", **refusal)
        before, (after, touched) = self._current(write), self._outcome(write)
        self._store(write, after)
        extent, _, age = write.request.get("ReturnValues", "NONE").partition("_")
        item = {"OLD": before, "NEW": after}.get(age) or {}
        item = {name: value for name, value in item.items() if extent == "ALL" or name in touched}
        return {"Attributes": copied(item)} if item else {}

    def transact_write_items(self, TransactItems, ClientRequestToken=None, ReturnConsumedCapacity=None):
        committed, until = self._tokens.get(ClientRequestToken, (None, 0))
        if time.time() < until:
            if committed != TransactItems:
                raise aws_error("IdempotentParameterMismatchException")
            return {}
        writes = [self._write(*write) for entry in TransactItems for write in entry.items()]
        at_most(100, [(write.table, write.key) for write in writes])
        reasons = [
            {"Code": "None"} if refusal is None else {"Code": "ConditionalCheckFailed", **refusal}
            for refusal in map(self._refusal, writes)
        ]
        if any(reason["Code"] != "None" for reason in reasons):
            raise aws_error("TransactionCanceledException", CancellationReasons=reasons)
        self._store_all([write for write in writes if write.action != "ConditionCheck"], TRANSACTION_BYTES)
        if ClientRequestToken:
            self._tokens[ClientRequestToken] = TransactItems, time.time() + TOKEN_SECONDS
        return {}

    def batch_write_item(self, RequestItems, ReturnConsumedCapacity=None):
        writes = [
            self._write(action.removesuffix("Request"), {"TableName": table, **request})
            for table, entries in RequestItems.items()
            for entry in entries
            for action, request in entry.items()
        ]
        at_most(25, [(write.table, write.key) for write in writes])
        self._store_all(writes, 4 * TRANSACTION_BYTES)
        return {"UnprocessedItems": {}}

    def _write(self, action, request):
        whole_item = action == "Put"
        key = self._checked(request).key(request["Item" if whole_item else "Key"], whole_item=whole_item)
        return _Write(action, request, request["TableName"], key)

    def _current(self, write):
        return self.tables[write.table].get(write.key)

    def _refusal(self, write):
        """None if the write's condition holds, or else what the error carries."""
        item = self._current(write)
        if holds(write.request, "ConditionExpression", item or {}):
            return None
        wanted = write.request.get("ReturnValuesOnConditionCheckFailure") == "ALL_OLD"
        return {"Item": copied(item)} if item and wanted else {}

    def _outcome(self, write):
        """The item that the write would leave, and the attributes that it names."""
        if write.action == "Delete":
            return None, ()
        schema = self._schemas[write.table]
        if write.action == "Put":
            item, touched = copied(write.request["Item"]), set()
        else:
            item, touched = expressions.updated(write.request, self._current(write) or write.request["Key"])
        if touched.intersection(schema.keys):
            raise Misuse("an update cannot change a key")
        for index in schema.indexes.values():
            schema.check(item, index.keys)
        item = Item(item)
        if item.size > ITEM_BYTES:
            raise aws_error("ValidationException")
        return item, touched

    def _store_all(self, writes, most_bytes):
        items = [self._outcome(write)[0] for write in writes]
        if sum(item.size for item in items if item) > most_bytes:
            raise aws_error("ValidationException")
        for write, item in zip(writes, items, strict=True):
            self._store(write, item)

    def _store(self, write, after):
        table = self.tables[write.table]
        before = table.get(write.key)
        if after is None:
            table.pop(write.key, None)
        else:
            table[write.key] = after
        if self.changes is not None and (before or after):
            rows = [item and Item.of(item).row for item in (before, after)]
            self.changes.append(Change(write.table, write.key, *rows))
