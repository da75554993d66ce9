"""Hide what has expired. With many lanes, it invokes itself for each share of a step."""

import json
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import boto3
from botocore.config import Config

from chatpurge.aws import metrics
from chatpurge.core.clock import Deadline
from chatpurge.core.errors import ChatpurgeError
from chatpurge.purge.triggers import sweep
from functions import wiring

if TYPE_CHECKING:
    from types_boto3_lambda import LambdaClient

# Leaves a page the time to finish within the timeout of 15 minutes.
_SECONDS = 12 * 60
# A worker may wait long for the write cap. The share of one that fails is handed out again.
_PATIENT = Config(
    connect_timeout=5, read_timeout=150, retries={"total_max_attempts": 1}, max_pool_connections=32
)


class WorkerFailed(ChatpurgeError):
    """Its own log has the cause."""


@cache
def _lambda() -> "LambdaClient":
    return boto3.Session().client("lambda", config=_PATIENT)


def _delegate(client: "LambdaClient", function_name: str, share: sweep.Share) -> sweep.Step:
    answer = client.invoke(FunctionName=function_name, Payload=json.dumps({"share": share.row()}))
    if "FunctionError" in answer:
        raise WorkerFailed
    return sweep.Step.model_validate_json(answer["Payload"].read())


def handler(event: Any, context: Any) -> dict[str, Any] | None:
    asked = event if isinstance(event, dict) else {}
    pipeline = wiring.paced_pipeline(urgent=False)
    if "share" in asked:
        return sweep.work_on(pipeline, sweep.Share.model_validate(asked["share"])).row()
    requested = bool(asked.get("requested"))
    has_workers = pipeline.config.sweep_workers > 1
    delegate = partial(_delegate, _lambda(), context.function_name) if has_workers else None
    done = sweep.sweep(pipeline, Deadline(_SECONDS), scheduled=not requested, delegate=delegate)
    # Only the schedule's runs are a heartbeat. An operator's would hide that it has stopped.
    metrics.publish(wiring.stores(), {"SweepErrors": 0, **done, "SweepRuns": int(not requested)})
    # What it hid has a cooldown before it, so quiet lanes may stay quiet.
    wiring.start_lanes(scheduled=True)
    return None
