"""A backlog of the reference workload: speed beside the scripts, calls, and the cost of a whole purge."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple
from unittest import mock

from benchmarks import baseline, prices, workload
from benchmarks.metering import Meter, read_units, size, write_units
from benchmarks.rig import BULK_LANES, NETWORK_SECONDS, due_rig, fresh_rig
from chatpurge.aws.bucket import Bucket
from chatpurge.aws.parallel import chunks
from chatpurge.core import keys
from chatpurge.core.clock import Deadline
from chatpurge.ledger import coverage
from chatpurge.purge.erasing import lanes
from chatpurge.purge.monitoring import status
from chatpurge.purge.monitoring.outbound_events import announce

_STREAM_BATCH = 100
_SMALL_GB, _ERASER_GB = 0.5, 1.0
_MONTH_DAYS = 30
_ALARMS, _METRICS = 9, 10


def measure(chats):
    serial = _serial_script(chats)
    # In this order, a machine that drifts slower or faster favours neither side.
    (script_before, floor), life = threaded_script(chats, _in_bulk), whole_life(chats, _in_bulk)
    first_again, (script_after, _) = _first_pass(chats), threaded_script(chats, _in_bulk)

    script = _profile([script_before, script_after], chats)
    ours = _profile([life.profiles["first pass"], first_again], chats)
    return {
        "speedup": serial["ms"] / ours["ms"],
        "threaded_ratio": script["ms"] / ours["ms"],
        "calls_per_chat": ours["calls"],
        "cost_ratio": life.dollars / floor,
        "reference": {
            "chats": chats,
            "baseline_ms_per_chat": serial["ms"],
            "baseline_calls_per_chat": serial["calls"],
            "threaded_ms_per_chat": script["ms"],
            "first_pass_ms_per_chat": ours["ms"],
            "first_pass_cpu_ms_per_chat": ours["cpu_ms"],
            "second_pass_ms_per_chat": 1000 * life.profiles["second pass"].seconds / chats,
            "hide_ms_per_chat": 1000 * life.profiles["hide"].seconds / chats,
            "first_pass_calls": dict(life.profiles["first pass"].calls),
            "units_per_chat": _each(life.units(), chats),
            "dollars_per_million": {
                **{step: 1e6 * prices.dollars(life.units(step)) / chats for step in life.steps},
                "floor": 1e6 * floor / chats,
            },
        },
        "profile": {
            "time": {
                "serial script": serial,
                "threaded script": script,
                "first pass": ours,
                **{step: _profile([life.profiles[step]], chats) for step in ("second pass", "hide")},
            },
            "units": {
                step: {store: _each(units, chats) for store, units in stores.items()}
                for step, stores in life.steps.items()
            },
        },
    }


class _Spent(NamedTuple):
    """What is kept of a measurement. Its log is too large to keep."""

    seconds: float
    cpu_seconds: float
    sdk_seconds: Counter
    calls: Counter


def _spent(measured):
    sdk = Counter()
    for call in measured.calls:
        sdk.update(call.cpu)
    calls = Counter(call.operation for call in measured.calls)
    return _Spent(measured.seconds, measured.cpu_seconds, sdk, calls)


def _profile(runs, chats):
    """For one chat. Waiting is the time that the process did not spend on a processor."""
    count = chats * len(runs)
    ms, cpu_ms = (
        1000 * sum(getattr(run, name) for run in runs) / count for name in ("seconds", "cpu_seconds")
    )
    sdk_ms = _each(sum((run.sdk_seconds for run in runs), Counter()), count / 1000)
    return {
        "ms": ms,
        "ms_of_each_run": [1000 * run.seconds / chats for run in runs],
        "cpu_ms": cpu_ms,
        "cpu_ms_by_part": sdk_ms | {"the rest": cpu_ms - sum(sdk_ms.values())},
        # Threads that are in the kernel at once can add up to more than the time that passed.
        "waiting_ms": max(0.0, ms - cpu_ms),
        "calls": sum(run.calls.total() for run in runs) / count,
    }


def _each(amounts, chats):
    return {name: amount / chats for name, amount in amounts.items()}


def _serial_script(chats):
    with fresh_rig() as rig:
        roots = workload.fill(rig.admin, chats)
        with rig.measured(NETWORK_SECONDS) as run:
            baseline.purge(rig.session, rig.config, roots)
        rig.require_emptied()
    return _profile([_spent(run)], chats)


def _in_bulk(rig, chats):
    return workload.fill(rig.admin, chats)


def threaded_script(chats, fill, *, reads_back=False):
    """What it took, and the price of its bare deletes."""
    with fresh_rig() as rig:
        roots, clients = fill(rig, chats), baseline.clients(rig.session)
        floor = prices.dollars(_floor(rig.rows("chats"), chats))
        with rig.measured(NETWORK_SECONDS) as run:
            baseline.purge_on_threads(*clients, rig.config, roots, reads_back=reads_back)
        rig.require_emptied()
    return _spent(run), floor


def _first_pass(chats):
    with due_rig(chats) as rig, rig.measured(NETWORK_SECONDS) as run:
        rig.erase()
    return _spent(run)


def no_listing_shared():
    """As among many living chats, which fill a shared listing's page: it shows only its first prefix.

    Real neighbours would measure the emulator, whose listings slow down as its bucket fills.
    """
    found_empty = Bucket.found_empty

    def first_only(bucket, siblings):
        return found_empty(bucket, siblings) & {min(siblings)}

    return mock.patch.object(Bucket, "found_empty", first_only)


@dataclass
class _Life:
    """Every purge of the workload, from the sweep to the last event. Prices are in dollars."""

    # Units, by step and then by store.
    steps: dict = field(default_factory=dict)
    profiles: dict = field(default_factory=dict)
    idle: float = 0
    storage: float = 0

    def units(self, step=None):
        steps = [self.steps[step]] if step else self.steps.values()
        return sum((units for stores in steps for units in stores.values()), Counter())

    @property
    def dollars(self):
        return prices.dollars(self.units())


def whole_life(chats, fill):
    with fresh_rig() as rig:
        fill(rig, chats)
        meter = Meter(rig)
        life = _Life()

        def note(step, run, running):
            life.steps[step] = meter.by_store(run.calls) | {"functions and workflow": running}
            life.profiles[step] = _spent(run)

        with rig.measured(NETWORK_SECONDS) as run:
            assert rig.sweep() == chats
        note("hide", run, _function(run, _SMALL_GB, 1))

        for step, wait, state in (
            ("first pass", rig.config.cooldown_seconds, "erased"),
            ("second pass", rig.config.second_pass_seconds, "confirmed"),
        ):
            rig.skip(wait)
            with rig.measured(NETWORK_SECONDS) as run:
                turns = rig.erase()
            rig.require_emptied(chats, state)
            note(step, run, _function(run, _ERASER_GB, turns) + _workflow(turns))

        batches = chunks(list(rig.rows("audit").values()), _STREAM_BATCH)
        with rig.measured(NETWORK_SECONDS) as run:
            for batch in batches:
                assert announce(rig.stores, {row[keys.SORT]: row for row in batch}) is None
        note("events", run, _function(run, _SMALL_GB, len(batches), metrics=False))
        life.idle, life.storage = _idle_month(rig, meter), _storage(rig, chats)
    return life


def _floor(rows, chats):
    """The bare deletes: eventually consistent reads, no indexes, and one listing a chat."""
    by_chat = Counter()
    for (pk, sk), row in rows.items():
        by_chat[(pk if pk.startswith("C#") else sk).rpartition("#")[2]] += size(row)
    reads = sum(read_units(total, consistent=False) for total in by_chat.values())
    return Counter(reads=reads, writes=sum(map(write_units, rows.values())), listings=chats)


def _function(measured, gigabytes, invocations, *, metrics=True):
    return Counter(
        gb_seconds=measured.seconds * gigabytes, invocations=invocations, metric_calls=invocations * metrics
    )


def _workflow(turns):
    """Wait, Task and Choice a turn; the start, Succeed and the end, and dispatch's lease, an execution."""
    return Counter(transitions=3 * turns + 3 * len(BULK_LANES), writes=len(BULK_LANES))


def _idle_month(rig, meter):
    """The schedules with nothing to do, for the workload's accounts, and CloudWatch's fixed charges."""
    # Its first run searches the audit table, which it then does only every two weeks.
    coverage.maintain(rig.stores, Deadline(60))
    pipeline = rig.pipeline()
    with rig.measured(NETWORK_SECONDS) as dispatch:
        assert lanes.dispatch(rig.stores, "unused", scheduled=True) == 0
        pipeline.terms.refresh()
        lanes.look_for_strays(rig.stores)
        coverage.maintain(rig.stores, Deadline(60))
        assert not status.overdue(rig.stores)
    with rig.measured(NETWORK_SECONDS) as sweep:
        assert rig.sweep() == 0
        lanes.dispatch(rig.stores, "unused")
    minutes = _MONTH_DAYS * 24 * 60
    runs = ((dispatch, minutes), (sweep, minutes / rig.settings.sweep_minutes))
    each_run = _SMALL_GB, 1
    scheduled = sum(
        times * prices.dollars(meter.total(run.calls) + _function(run, *each_run) + Counter(schedules=1))
        for run, times in runs
    )
    return scheduled + _ALARMS * prices.ALARM + _METRICS * prices.METRIC + prices.DASHBOARD


def _storage(rig, chats):
    """Dollars a month for each chat a day, once receipts and audit rows have filled their windows."""

    def gigabytes(rows):
        overhead = 100
        return math.fsum(size(row) + overhead for row in rows) / chats / 1024**3

    # Notes of objects and users' entries last as long as receipts.
    lasting = re.compile("^PURGE#|#objects#|#users")
    receipts = [row for (pk, _), row in rig.rows("ledger").items() if lasting.search(pk)]
    ledger = gigabytes(receipts) * rig.config.receipt_days * prices.LEDGER_GB
    return ledger + gigabytes(rig.rows("audit").values()) * rig.config.audit_days * prices.AUDIT_GB
