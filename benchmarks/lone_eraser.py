"""Erases what is due, importing what the erase function does, and prints its own peak memory."""

import json
import resource
import sys
import time
from pathlib import Path

import boto3

from chatpurge.aws.clients import Clients
from chatpurge.aws.stores import Stores
from chatpurge.core import keys
from chatpurge.core.clock import Deadline
from chatpurge.core.config import Config
from chatpurge.deployment.context import Pipeline
from chatpurge.deployment.settings import Settings
from chatpurge.purge.erasing import lanes


def peak_megabytes():
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024**2
    # On Linux, getrusage would include what the parent held when it forked.
    line = next(
        line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM")
    )
    return int(line.split()[1]) / 1024


if __name__ == "__main__":
    config = Config.model_validate_json(sys.argv[1])
    pipeline = Pipeline(Stores(config, Clients(boto3.Session())), Settings())
    time.sleep(config.cooldown_seconds)
    started = time.perf_counter()
    passes = sum(lanes.drain(pipeline, lane, Deadline(600))["steps"] for lane in keys.lanes())
    print(
        json.dumps({"peak_mb": peak_megabytes(), "seconds": time.perf_counter() - started, "passes": passes})
    )
