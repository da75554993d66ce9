"""An empty emulator with the stack's stores, the real pipeline on it, and a log of its AWS calls."""

import gc
import threading
import time
from collections import Counter
from contextlib import contextmanager
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

import boto3

from benchmarks import workload
from chatpurge.aws.bucket import Version
from chatpurge.aws.clients import Clients
from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys
from chatpurge.core.clock import Deadline
from chatpurge.core.config import Config, Policy
from chatpurge.deployment.context import Pipeline
from chatpurge.deployment.settings import Settings
from chatpurge.ledger.pace import Pacer
from chatpurge.local import applied, bare_emulator
from chatpurge.purge.erasing import lanes
from chatpurge.purge.triggers import sweep
from tests import tables

# The pacer runs and is counted, but this is too high to bind: the baseline has no cap either.
LOOSE_CAP = 40_000
# Added to each timed call.
NETWORK_SECONDS = 0.020
BULK_LANES = [lane for lane in keys.lanes() if lane.startswith("bulk")]
# The event of botocore's with which each stage of a call ends.
_SDK_STAGES = {
    "before-call": "validating and serialising",
    "before-send": "signing",
    "before-parse": "HTTP",
    "after-call": "parsing",
}


class Call(NamedTuple):
    at: float
    operation: str
    params: dict
    answer: dict
    # Processor seconds inside the SDK, by its stage.
    cpu: dict | None = None


class Rig:
    def __init__(self, **settings):
        self.settings = Settings(**{"purge_write_units": LOOSE_CAP, **settings})
        self.config = Config(
            **self.settings.model_dump(include=set(Policy.model_fields)),
            region="us-east-1",
            chats_table="chats",
            ledger_table="ledger",
            audit_table="audit",
            bucket="files",
            bus="default",
        )
        # Fills and checks the stores. Its calls are neither delayed nor logged.
        self.admin = Stores(self.config, Clients(boto3.Session()), threads=4)
        self.delay = 0.0
        self.calls = None
        self._in_call = threading.local()
        self.session = boto3.Session()
        tables.refuse_oversize_batches(self.session)
        self.session.events.register("before-parameter-build", self._remember)
        for event in _SDK_STAGES:
            self.session.events.register(event, self._end_stage)
        self.session.events.register("before-send", self._wait)
        self.session.events.register("after-call", self._log)
        self.clients = Clients(self.session)
        self.stores = Stores(self.config, self.clients)
        # Made before any clock starts, as the script's are.
        self.clients["dynamodb"], self.clients["s3"]

    def _remember(self, params, context, **_):
        context["api_params"], context["made_at"] = params, time.time()
        self._in_call.cpu, self._in_call.since = Counter(), time.thread_time()

    def _end_stage(self, event_name, **_):
        call, now = self._in_call, time.thread_time()
        call.cpu[_SDK_STAGES[event_name.partition(".")[0]]] += now - call.since
        call.since = now

    def _wait(self, **_):
        if self.delay:
            time.sleep(self.delay)

    def _log(self, model, context, parsed, **_):
        if self.calls is not None:
            self.calls.append(
                Call(context["made_at"], model.name, context["api_params"], parsed, self._in_call.cpu)
            )

    def pipeline(self):
        """As the expire and erase functions build it for bulk work."""
        paced = Stores(self.config, self.clients, pace=Pacer(self.stores, urgent=False))
        return Pipeline(paced, self.settings)

    @contextmanager
    def measured(self, delay=0.0):
        measure = SimpleNamespace(calls=[])
        self.calls, self.delay = measure.calls, delay
        # As `timeit` does. The collector would go through the log again and again, which is nobody's work.
        gc.disable()
        started, cpu = time.perf_counter(), time.process_time()
        try:
            yield measure
        finally:
            measure.seconds, measure.cpu_seconds = time.perf_counter() - started, time.process_time() - cpu
            self.calls, self.delay = None, 0.0
            gc.enable()

    def sweep(self):
        done = sweep.sweep(self.pipeline(), Deadline(600))
        assert not done["SweepErrors"]
        return done["Hidden"]

    def erase(self, these_lanes=BULK_LANES):
        """One eraser takes each lane in turn, as its execution would. Returns the number of turns."""
        pipeline, turns = self.pipeline(), 0
        for lane in these_lanes:
            turn = lanes.Turn(lane=lane, lease="benchmark")
            while turn.more:
                time.sleep(turn.wait_seconds)
                turn, _ = lanes.run_turn(pipeline, turn)
                turns += 1
        return turns

    def rows(self, table):
        return tables.read_table(self.admin.db.client, table)

    def require_emptied(self, chats=None, state=None):
        """A figure counts only if the work was really done."""
        assert not self.rows("chats"), "rows are left"
        assert not self.admin.bucket.entries(Version, "accounts/")[0], "objects are left"
        if state is not None:
            states = [row["state"] for (pk, _), row in self.rows("ledger").items() if pk.startswith("PURGE#")]
            assert states == [state] * chats, f"not every record is {state}"


@contextmanager
def fresh_rig(**settings):
    """`rig.skip(seconds)` moves the pipeline's clock, in place of waiting out a cooldown."""
    real_now, skipped = clock.now, []

    def now():
        return real_now() + sum(skipped) * clock.SECOND

    with (
        bare_emulator() as emulator,
        applied(emulator.variables),
        mock.patch.object(clock, "now", now),
    ):
        rig = Rig(**settings)
        rig.variables, rig.skip = emulator.variables, skipped.append
        tables.create_stores(rig.admin.clients.session, rig.config)
        yield rig


@contextmanager
def due_rig(chats):
    """A rig whose chats are all due for their first pass, and must have had it in the end."""
    with fresh_rig() as rig:
        workload.fill(rig.admin, chats)
        assert rig.sweep() == chats
        rig.skip(rig.config.cooldown_seconds)
        yield rig
        rig.require_emptied(chats, "erased")
