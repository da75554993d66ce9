"""Hide expired chats. In a deployment with many lanes, the function invokes itself to work in parallel."""

import json
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import boto3
from botocore.config import Config

from chatpurge.aws import metrics
from chatpurge.core.errors import ChatpurgeError
from chatpurge.purge.triggers import sweep
from functions import wiring

if TYPE_CHECKING:
    from types_boto3_lambda import LambdaClient

# The read timeout is long, because a worker may have to wait for the write cap. The client does not retry,
# because the sweep hands out a failed worker's share again.
_WORKER_CLIENT = Config(
    connect_timeout=5, read_timeout=150, retries={"total_max_attempts": 1}, max_pool_connections=32
)


class WorkerFailed(ChatpurgeError):
    """A worker invocation failed. The worker's own log has the cause."""


@cache
def _lambda() -> "LambdaClient":
    return boto3.Session().client("lambda", config=_WORKER_CLIENT)


def _delegate(client: "LambdaClient", function_name: str, share: sweep.Share) -> sweep.Step:
    answer = client.invoke(FunctionName=function_name, Payload=json.dumps({"share": share.row()}))
    if "FunctionError" in answer:
        raise WorkerFailed
    return sweep.Step.model_validate_json(answer["Payload"].read())


@wiring.with_deadline()
def handler(event: Any, context: Any) -> dict[str, Any] | None:
    asked = event if isinstance(event, dict) else {}
    pipeline = wiring.paced_pipeline(urgent=False)
    if "share" in asked:
        return sweep.work_on(pipeline, sweep.Share.model_validate(asked["share"])).row()
    requested = bool(asked.get("requested"))
    has_workers = pipeline.config.sweep_workers > 1
    delegate = partial(_delegate, _lambda(), context.function_name) if has_workers else None
    done = sweep.sweep(pipeline, wiring.deadline(), scheduled=not requested, delegate=delegate)
    # Only scheduled runs count as a heartbeat. Otherwise an operator's runs could mask a stopped schedule.
    metrics.publish(wiring.stores(), {"SweepErrors": 0, **done, "SweepRuns": int(not requested)})
    # The chats that were just hidden are in their cooldown, so idle lanes need not be woken early for them.
    wiring.start_lanes(scheduled=True)
    return None
