"""Every call to DynamoDB, for any table, with the retries that the SDK leaves to its callers.

A batch can succeed and yet leave some of its rows unread or undeleted. Unnoticed, that would pass for data
that is gone. So such rows are sent again, and those that are still left are reported.
"""

import random
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from boto3.dynamodb.conditions import Attr
from boto3.dynamodb.types import TypeDeserializer, TypeSerializer
from botocore.exceptions import ClientError

from chatpurge.aws.clients import Clients, error_code
from chatpurge.aws.parallel import chunks, each, try_each
from chatpurge.core.errors import ChatpurgeError, Conflict
from chatpurge.core.keys import PARTITION, SORT

Row = dict[str, Any]
Name = TypeVar("Name")
# A callback that gets the read units of each call, after the call.
Meter = Callable[[float], None]

MAX_BATCH_WRITE = 25
MAX_BATCH_GET = 100
# Half of what DynamoDB allows: a refused transaction is paid for in full, and then sent again in parts.
_PACKED_WRITES = 50
_TRIES = 8
# About 13 seconds of pauses. A conflict passes in milliseconds, but a crowd can win many in a row.
CONFLICT_TRIES = 30
_FAILED = ("ConditionalCheckFailed", "ConditionalCheckFailedException")
_CONFLICTS = ("TransactionConflict", "TransactionConflictException")
# Reasons for a cancelled transaction that mean throttling. The SDK retries only plain writes by itself.
_THROTTLES = ("ThrottlingError", "ProvisionedThroughputExceeded", "RequestLimitExceeded")

EXISTS = Attr(PARTITION).exists()
ABSENT = Attr(PARTITION).not_exists()

_serialize, _deserialize = TypeSerializer().serialize, TypeDeserializer().deserialize


def marshal(row: Mapping[str, Any]) -> Row:
    # Most values are text, which boto3's converter tries only after three other types.
    return {name: {"S": value} if type(value) is str else _serialize(value) for name, value in row.items()}


def unmarshal(item: Mapping[str, Any]) -> Row:
    return {name: value["S"] if "S" in value else _deserialize(value) for name, value in item.items()}


@dataclass(frozen=True)
class Write:
    """One action of a transaction, not yet sent."""

    action: str
    request: Row
    label: str = ""
    # Write units outside a transaction: one for each started KB, and one for each index entry changed.
    row_units: int = 1
    index_units: int = 0

    @property
    def row(self) -> str:
        """The table and key of the row. A `Put` is always to one of our own tables, whose keys are known."""
        key = self.request.get("Key") or {name: self.request["Item"][name] for name in (PARTITION, SORT)}
        return repr((self.request["TableName"], sorted(key.items())))

    def named(self, label: str) -> "Write":
        return replace(self, label=label)

    def touching_indexes(self, entries: int) -> "Write":
        return replace(self, index_units=entries)


class Refused(ChatpurgeError):
    """A write's condition did not hold, and nothing was written."""

    def __init__(self, labels: set[str]) -> None:
        super().__init__(f"a condition did not hold: {', '.join(sorted(labels))}")
        self.labels = labels


class Busy(Conflict, ClientError):
    """DynamoDB kept turning a write away. It is also a `ClientError`, which callers may be catching."""

    def __init__(self, error: ClientError, contended: set[str]) -> None:
        ClientError.__init__(self, error.response, error.operation_name)
        cause = "too many writers met on one row" if contended else "DynamoDB kept throttling a write"
        self.args = (f"{cause}; try again",)
        # The labels of the writes that met another transaction.
        self.contended = contended

    def __reduce__(self) -> tuple[Any, ...]:
        return Busy, (ClientError(self.response, self.operation_name), self.contended)


class Unprocessed(ChatpurgeError):
    """DynamoDB kept handing back part of a batch."""


def tries(count: int = _TRIES) -> Iterator[int]:
    """Count down to 0, with a growing random pause before each try but the first."""
    for attempt in range(count):
        if attempt:
            time.sleep(random.uniform(0, min(0.02 * 2**attempt, 1.0)))
        yield count - 1 - attempt


class Dynamo:
    def __init__(self, clients: Clients, threads: int, pace: Callable[[int], None] | None = None) -> None:
        self._clients = clients
        self.threads = threads
        # Blocks until this many write units may be spent.
        self.pace = pace or (lambda units: None)

    @property
    def client(self) -> Any:
        return self._clients["dynamodb"]

    def commit(self, *writes: Write, conflict_tries: int = CONFLICT_TRIES) -> None:
        """Apply all the writes or none. Raises `Refused` with the labels of the conditions that failed."""
        # A transaction pays twice for its rows, so a lone write goes without one.
        alone = len(writes) == 1 and writes[0].action != "ConditionCheck"
        throttle_tries = _TRIES
        for _ in tries(conflict_tries + throttle_tries):
            self.pace(sum(write.row_units * (1 if alone else 2) + write.index_units for write in writes))
            try:
                if alone:
                    getattr(self.client, f"{writes[0].action.lower()}_item")(**writes[0].request)
                else:
                    self.client.transact_write_items(TransactItems=[{w.action: w.request} for w in writes])
                return
            except ClientError as error:
                reasons = [reason.get("Code") for reason in error.response.get("CancellationReasons", ())]
                reasons = reasons or [error_code(error)]
                why = list(zip(writes, reasons, strict=False))
                if refused := {write.label for write, reason in why if reason in _FAILED}:
                    raise Refused(refused) from None
                contended = {write.label for write, reason in why if reason in _CONFLICTS}
                if not contended and not any(reason in _THROTTLES for reason in reasons):
                    raise
                conflict_tries -= bool(contended)
                throttle_tries -= not contended
                if not (conflict_tries and throttle_tries):
                    raise Busy(error, contended) from error

    def commit_each(self, groups: Sequence[Sequence[Write]]) -> list[Exception | None]:
        """Commit each group as a unit, in as few calls as may be. A group that fails stops no other."""
        packs: list[list[Sequence[Write]]] = []
        packed: set[str] = set()
        for group in groups:
            rows = {write.row for write in group}
            # A transaction may name a row only once.
            if not packs or len(packed) + len(rows) > _PACKED_WRITES or packed & rows:
                packs.append([])
                packed = set()
            packs[-1].append(group)
            packed |= rows

        def send(pack: list[Sequence[Write]]) -> list[Exception | None]:
            try:
                self.commit(*(write for group in pack for write in group))
            except Exception as error:
                return [error] if len(pack) == 1 else try_each(lambda group: self.commit(*group), pack, 1)
            return [None] * len(pack)

        return [result for results in each(send, packs, self.threads) for result in results]

    def commit_each_unless_refused(self, groups: Sequence[Sequence[Write]]) -> None:
        """Like `commit_each`, but a failed condition is ignored and any other failure is raised."""
        for failure in self.commit_each(groups):
            if failure is not None and not isinstance(failure, Refused):
                raise failure

    def read_page(self, table: str, meter: Meter | None = None, **options: Any) -> Row:
        """A query if there is a key condition, or else a scan. Options that are None are left out."""
        request = {name: value for name, value in options.items() if value is not None}
        if "IndexName" not in request:
            request["ConsistentRead"] = True
        operation = "query" if "KeyConditionExpression" in request else "scan"
        return self._read(operation, meter, TableName=table, **request)

    def get_many(
        self, table: str, keys: Sequence[Row], meter: Meter | None = None, **options: Any
    ) -> list[Row]:
        """Read items consistently. Those that do not exist are left out.

        One table a call: AWS does not say whether IAM judges `LeadingKeys` by table in a batch over two.
        """

        def read_some(left: Sequence[Row]) -> tuple[list[Row], list[Row]]:
            """Read at least one of the keys. Returns the items found, and the keys that are still unread."""
            for _ in tries():
                request = {"Keys": left, "ConsistentRead": True, **options}
                answer = self._read("batch_get_item", meter, RequestItems={table: request})
                unread = answer.get("UnprocessedKeys", {}).get(table, {}).get("Keys", [])
                if len(unread) < len(left):
                    return answer["Responses"].get(table, []), unread
            raise Unprocessed("DynamoDB kept leaving keys unread")

        def read(left: Sequence[Row]) -> list[Row]:
            found: list[Row] = []
            while left:
                items, left = read_some(left)
                found += items
            return found

        # A meter limits the rate by sleeping after each read, which works only if reads go one at a time.
        batches = each(read, chunks(keys, MAX_BATCH_GET), 1 if meter else self.threads)
        return [item for batch in batches for item in batch]

    def _read(self, operation: str, meter: Meter | None, **request: Any) -> Row:
        if meter is not None:
            request["ReturnConsumedCapacity"] = "TOTAL"
        answer: Row = getattr(self.client, operation)(**request)
        if meter is not None:
            used = answer.get("ConsumedCapacity", {})
            meter(sum(one.get("CapacityUnits", 1) for one in (used if isinstance(used, list) else [used])))
        return answer

    def delete_batch(self, table: str, keys: Mapping[Name, Row], units: int) -> dict[Name, str]:
        """Delete up to 25 items, and return an error code for each that DynamoDB kept handing back."""
        self.pace(units)
        left = self._write_batch(table, [{"DeleteRequest": {"Key": key}} for key in keys.values()])
        # Keys are compared by value, since DynamoDB may return the number 1.0 as 1.
        left_keys = [unmarshal(request["DeleteRequest"]["Key"]) for request in left]
        return {name: "Unprocessed" for name, key in keys.items() if left and unmarshal(key) in left_keys}

    def put_many(self, table: str, items: Sequence[Row]) -> None:
        def send(batch: Sequence[Row]) -> None:
            self.pace(len(batch))
            if self._write_batch(table, [{"PutRequest": {"Item": item}} for item in batch]):
                raise Unprocessed("DynamoDB kept leaving rows unwritten")

        each(send, chunks(items, MAX_BATCH_WRITE), self.threads)

    def _write_batch(self, table: str, requests: list[Row]) -> list[Row]:
        """Send up to 25 requests, and return those that DynamoDB kept handing back."""
        for _ in tries():
            answer = self.client.batch_write_item(RequestItems={table: requests})
            requests = answer.get("UnprocessedItems", {}).get(table, [])
            if not requests:
                break
        return requests
