"""What can go wrong with one call to AWS or to a provider."""

from typing import NamedTuple

from tests.simulation.memory_aws import aws_error
from tests.simulation.product import Attempt
from tests.world import Crash

_WRITES = {"put_item", "update_item", "delete_item", "transact_write_items"}
_PROVIDER = "delete_copy"


class Fault(NamedTuple):
    kind: str
    # It starts at this call among those that it can strike, and strikes this many in a row.
    at: int = 0
    times: int = 1


def crash_before(operation, params, send, rng):
    raise Crash


def crash_after(operation, params, send, rng):
    try:
        send(params)
    finally:
        raise Crash


def throttled(operation, params, send, rng):
    is_s3 = "Bucket" in params
    raise aws_error("SlowDown" if is_s3 else "ProvisionedThroughputExceededException")


def answer_lost(operation, params, send, rng):
    send(params)
    if operation == _PROVIDER:
        return Attempt("pending", "Timeout")
    raise aws_error("InternalServerError")


def sent_twice(operation, params, send, rng):
    """The SDK lost the answer and tried again."""
    send(params)
    return send(params)


def conflict(operation, params, send, rng):
    if operation != "transact_write_items":
        raise aws_error("TransactionConflictException")
    reasons = [{"Code": "None"} for _ in params["TransactItems"]]
    rng.choice(reasons)["Code"] = "TransactionConflict"
    raise aws_error("TransactionCanceledException", CancellationReasons=reasons)


def _split(entries, rng):
    """Those that are done, and at least one that is not."""
    entries = rng.sample(entries, len(entries))
    cut = rng.randrange(len(entries))
    return entries[:cut], entries[cut:]


def unprocessed(operation, params, send, rng):
    table, part = rng.choice(list(params["RequestItems"].items()))
    reading = operation == "batch_get_item"
    done, left = _split(part["Keys"] if reading else part, rng)
    rest = {name: other for name, other in params["RequestItems"].items() if name != table}
    if done:
        rest[table] = part | {"Keys": done} if reading else done
    answer = send({"RequestItems": rest}) if rest else {"Responses": {}}
    if reading:
        return answer | {"UnprocessedKeys": {table: part | {"Keys": left}}}
    return {"UnprocessedItems": {table: left}}


def key_refused(operation, params, send, rng):
    done, left = _split(params["Delete"]["Objects"], rng)
    if done:
        send(params | {"Delete": {"Objects": done}})
    return {"Errors": [entry | {"Code": rng.choice(["AccessDenied", "InternalError"])} for entry in left]}


def provider_down(operation, params, send, rng):
    return Attempt("pending", "Http503", rng.choice([None, 30]))


# Each fault with the calls that it can strike.
STRIKES = {
    crash_before: lambda operation: True,
    crash_after: lambda operation: True,
    throttled: lambda operation: operation != _PROVIDER,
    answer_lost: lambda operation: not operation.startswith(("get", "batch_get", "query", "list", "scan")),
    # A transaction's token makes its repeat harmless.
    sent_twice: lambda operation: operation.startswith(("put", "update", "delete", "batch_write", "abort")),
    conflict: lambda operation: operation in _WRITES,
    unprocessed: lambda operation: operation.startswith("batch"),
    key_refused: lambda operation: operation == "delete_objects",
    provider_down: lambda operation: operation == _PROVIDER,
}
CALL_FAULTS = {fault.__name__: fault for fault in STRIKES}
# Of about this many of the pipeline's calls, a fault of each kind can strike one.
RARITY = dict.fromkeys(CALL_FAULTS, 8) | {"crash_before": 1, "crash_after": 1, "throttled": 1}
RARITY |= {"unprocessed": 4, "key_refused": 100, "provider_down": 100}
