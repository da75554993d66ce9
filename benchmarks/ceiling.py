"""The tables of `docs/scaling.md`: `python -m benchmarks.ceiling [CHATS]`.

The real sweep, dispatcher and erasers run side by side on the stores in memory, for some seconds of virtual
time, under the limits of a partition. What they use is counted, and multiplied up to a day.
"""

import logging
import re
import sys
from collections import Counter, defaultdict
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from unittest import mock

from benchmarks import prices, workload
from benchmarks.partitions import CALL_SECONDS, LIMITS, Partitions, keep_indexes
from benchmarks.virtual_time import Timeline
from chatpurge.aws.dynamo import marshal
from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys
from chatpurge.core.clock import Deadline
from chatpurge.core.config import Policy
from chatpurge.deployment.context import Pipeline
from chatpurge.ledger.pace import Pacer
from chatpurge.purge.erasing import lanes
from chatpurge.purge.monitoring import status
from chatpurge.purge.triggers import sweep
from tests.memory.values import item_bytes
from tests.simulation.memory_world import MemoryWorld

DAY = 86_400
A_DAY, MEMBERS = 100_000_000, 10_000_000
A_SECOND = A_DAY / DAY
FOR_THE_DAY = {"lanes": 256, "purge_write_units": 120_000, "sweep_minutes": 13}
FOR_THE_OFFBOARDING = {"lanes": 16, "purge_write_units": 20_000}
_DEFAULTS = Policy()
_BULK_SHARE = 0.8
_SWEEP_MINUTES = 12
_INVOKE_SECONDS = 0.03
_LARGE_GB, _SMALL_GB = 1769 / 1024, 0.5


class Deployment:
    def __init__(self, world, timeline):
        self.world, self.timeline = world, timeline
        self.executions, self.busy_seconds = [], Counter()
        # When each share of the sweep began and ended, and how many chats it hid.
        self.shares = []
        world.stores.clients["stepfunctions"] = SimpleNamespace(start_execution=self._start_execution)

    def fill(self, accounts, chats, **shape):
        def load(stores, rows, objects):
            for key, row in rows.items():
                self.world.dynamodb.put_item(TableName="chats", Item=marshal(row | key._asdict()))
            for key in objects:
                self.world.s3.put_object(Bucket="files", Key=key, Body=b"a,b\n")

        self.timeline.sleep(1)
        with mock.patch.multiple(workload, ACCOUNTS=accounts, _load=load):
            workload.fill(self.world.stores, chats, **shape)

    def enforce(self, *, split):
        partitions = Partitions(self.world.dynamodb, self.timeline, split=split)
        self.world.intercept = partitions.intercept
        return partitions

    def states(self):
        rows = self.world.dynamodb.tables["ledger"].values()
        return Counter(row["state"]["S"] for row in rows if "state" in row)

    def _pipeline(self, *, urgent=False):
        """That of one more process."""
        shared = self.world.stores
        paced = Stores(shared.config, shared.clients, threads=1, pace=Pacer(shared, urgent=urgent))
        pipeline = Pipeline(paced, self.world.settings)
        # As in a function that is warm.
        pipeline.terms = self.world.pipeline.terms
        return pipeline

    def _timed(self, function, work, *arguments, **options):
        began = self.timeline.now
        outcome = work(*arguments, **options)
        self.busy_seconds[function] += self.timeline.now - began
        return outcome

    def _start_execution(self, input, **_):
        def execute(turn):
            pipeline = self._pipeline(urgent=turn.lane.startswith("requested"))
            while turn.more:
                self.timeline.sleep(turn.wait_seconds)
                turn, _ = self._timed("erase", lanes.run_turn, pipeline, turn)

        self.executions.append(self.timeline.start(partial(execute, lanes.Turn.model_validate_json(input))))
        return {}

    def sweep(self):
        def side_by_side(call, items, threads):
            return self.timeline.outcomes([self.timeline.start(partial(call, item)) for item in items])

        def delegate(share):
            began = self.timeline.now
            self.timeline.sleep(_INVOKE_SECONDS)
            step = self._timed("expire", sweep.work_on, self._pipeline(), share)
            self.shares.append((began, self.timeline.now, step.hidden))
            return step

        with mock.patch.object(sweep, "try_each", side_by_side):
            return self._timed(
                "expire", sweep.sweep, self._pipeline(), Deadline(_SWEEP_MINUTES * 60), delegate=delegate
            )


@contextmanager
def deployed(**settings):
    with MemoryWorld(connections={}, **settings) as world:
        world.dynamodb.changes = world.s3.changes = None
        keep_indexes(world.dynamodb)
        with Timeline(clock.now() / clock.SECOND).as_the_clock() as timeline:
            world.pipeline.terms.refresh()
            yield Deployment(world, timeline)


def steady_load(chats, share_of_the_largest, *, split=False, settings=FOR_THE_DAY):
    """All three stages at once: `chats` are hidden, as many are erased, and as many confirmed."""
    # The workload gives each entry ten chats. The sweep comes to the large account last, which is the worst.
    accounts = ["large" if n % 10 < 10 * share_of_the_largest else f"a{n}" for n in range(chats // 10)]
    # Only the first pass meets messages and files. One message puts a chat in the index of activity.
    bare = {"messages": 1, "with_files": 0}
    with deployed(cooldown_seconds=900, **settings) as deployment:
        world, timeline = deployment.world, deployment.timeline
        # What is done before `enforce` takes no time, and is not counted.
        deployment.fill(accounts, chats, age_days=32, **bare)
        world.sweep()
        timeline.sleep(world.config.cooldown_seconds + 1)
        world.erase()
        deployment.fill(accounts, chats, age_days=31)
        world.sweep()
        timeline.sleep(world.config.second_pass_seconds + 1)
        deployment.fill(accounts, chats, age_days=30, **bare)
        lanes.dispatch(world.stores, "workflow")

        partitions, began = deployment.enforce(split=split), timeline.now
        done = deployment.sweep()
        # A round's first page is not shared out, which matters in a run of seconds and not in one of minutes.
        starts, ends, counts = zip(*deployment.shares or [(began, timeline.now, chats)], strict=True)
        hiding = (max(ends) - min(starts)) * chats / sum(counts)
        timeline.outcomes(deployment.executions)
        erasing = max(execution.ended_at for execution in deployment.executions) - began

        # A figure counts only if the work was really done.
        assert deployment.states() == dict.fromkeys(("hidden", "erased", "confirmed"), chats), done
        assert len(world.dynamodb.tables["chats"]) == 2 * chats
        assert not world.s3.entries
        writes = sum(units for one, units in partitions.units.items() if one.unit == "writes")
        sweeping = _SWEEP_MINUTES / world.settings.sweep_minutes
        # Units that were saved up flatter a run of a few seconds, so these two limits are also worked out.
        fullest = max(
            units / LIMITS[one.unit] / (sweeping if one.store == "chats.by_age" else 1)
            for one, units in partitions.units.items()
        )
        capped = writes / (_BULK_SHARE * world.config.purge_write_units)
        return SimpleNamespace(
            chats=chats,
            rates=[chats / seconds for seconds in (hiding / sweeping, erasing, capped, fullest)],
            units={one: units / chats for one, units in partitions.units.items()},
            counts=Counter({name: count / chats for name, count in partitions.counts.items()}),
            busy_seconds={name: seconds / chats for name, seconds in deployment.busy_seconds.items()},
            record_bytes=_mean_bytes(world, "ledger", "PURGE#"),
            audit_bytes=_mean_bytes(world, "audit", "A#"),
            audit_rows=len(world.dynamodb.tables["audit"]) / chats / 2,
        )


def _mean_bytes(world, table, prefix):
    sizes = [
        item_bytes(row) for (pk, _), row in world.dynamodb.tables[table].items() if pk.startswith(prefix)
    ]
    return sum(sizes) / len(sizes) + 100


def offboarding(chats):
    """With waits of a second, so that hiding and both passes meet on the account's keys, as they would."""
    with deployed(cooldown_seconds=1, second_pass_seconds=1, **FOR_THE_OFFBOARDING) as deployment:
        world, timeline = deployment.world, deployment.timeline
        deployment.fill(["large"], chats, age_days=1)
        world.api("POST", "/v1/offboardings", account_id="large", ticket="T-1")
        partitions, began, listed_at = deployment.enforce(split=False), timeline.now, None
        while (states := deployment.states()) != {"confirmed": chats + 1}:
            assert timeline.now < began + 600, states
            listed_at = listed_at or (states.total() > chats and timeline.now)
            lanes.dispatch(world.stores, "workflow")
            timeline.sleep(0.25)
        seconds = timeline.now - began
        timeline.outcomes(deployment.executions)
        assert not world.dynamodb.tables["chats"]
        assert not world.s3.entries
    # The cooldown, the members' second pass and the account's own do not grow with the account.
    waits = _DEFAULTS.cooldown_seconds + 2 * _DEFAULTS.second_pass_seconds
    return SimpleNamespace(
        hiding_hours=(listed_at - began) * MEMBERS / chats / 3600,
        hours=((seconds - 3) * MEMBERS / chats + waits) / 3600,
        units={one: units / chats for one, units in partitions.units.items()},
    )


def idle_dollars(lane_count):
    """What looking at empty lanes costs in a month, from a quarter of an hour of the schedules."""
    with deployed(cooldown_seconds=900, lanes=lane_count) as deployment:
        stores, timeline = deployment.world.stores, deployment.timeline
        lanes.dispatch(stores, "workflow", scheduled=True)
        partitions, began = deployment.enforce(split=False), timeline.now
        for _ in range(15):
            timeline.sleep(60)
            lanes.dispatch(stores, "workflow", scheduled=True)
            lanes.look_for_strays(stores)
            status.overdue(stores)
        # After the sweep.
        lanes.dispatch(stores, "workflow", scheduled=True)
        # A smaller function has as much less of a processor as it is cheaper.
        used = _by(partitions.units, lambda one: one.unit)
        used["gb_seconds"] = (timeline.now - began - 900) * _LARGE_GB
        return prices.dollars(used) * 4 * 24 * 30


def _by(units, group):
    sums = Counter()
    for one, amount in units.items():
        sums[group(one)] += amount
    return sums


def _kind(partition):
    tag = re.match(r"[A-Z]+#?|bulk|requested|accounts", partition.key)
    return partition.store, "" if partition.store.endswith("by_user") or not tag else tag[0]


def _table(title, heads, rows):
    print(f"\n{title}\n\n| {' | '.join(heads)} |\n{'|---' * len(heads)}|")
    for row in rows:
        cells = (f"{cell:,.0f}" if isinstance(cell, float | int) else cell for cell in row)
        print(f"| {' | '.join(cells)} |")


def _print_partitions(run):
    kinds = defaultdict(lambda: defaultdict(list))
    for one, units in run.units.items():
        # A counter of the write cap lasts a second, and the next one takes its place.
        kinds[_kind(one)][one.unit].append((re.sub(r"PACE#\d+", "PACE#", one.key) + one.part, units))

    def cells(charges):
        by_key = Counter()
        for key, units in charges:
            by_key[key] += units
        return f"{by_key.total():.2f}", max(by_key.values(), default=0) * A_SECOND

    _table(
        f"Partitions at {A_DAY:,} a day. A partition accepts {LIMITS}",
        ("Table or index", "Key", "Writes a chat", "Busiest, a second", "Reads a chat", "Busiest, a second"),
        [(*kind, *cells(own["writes"]), *cells(own["reads"])) for kind, own in sorted(kinds.items())],
    )


def _print_quotas_and_cost(run):
    by_table = _by(run.units, lambda one: (one.store.partition(".")[0], one.unit))
    concurrency = {name: seconds * A_SECOND for name, seconds in run.busy_seconds.items()}
    # Each lane makes a turn in 30 seconds at most, of three transitions.
    transitions = 2 * FOR_THE_DAY["lanes"] * 3 / 30
    _table(
        f"Needed at {A_DAY:,} a day",
        ("What", "A second"),
        [
            *(
                (f"{table} with its indexes: {unit}", n * A_SECOND)
                for (table, unit), n in sorted(by_table.items())
            ),
            *((f"{name}: invocations busy on average", number) for name, number in concurrency.items()),
            ("state transitions", transitions),
            ("audit rows, and events", run.audit_rows * A_SECOND),
            *((f"S3 {name}", run.counts[name] * A_SECOND) for name in ("listings", "object deletes")),
        ],
    )
    a_chat = _by(run.units, lambda one: one.unit) + Counter(
        listings=run.counts["listings"],
        events=run.audit_rows,
        # `announce` sends ten events a call.
        gb_seconds=sum(run.busy_seconds.values()) * _LARGE_GB
        + run.audit_rows / 10 * 4 * CALL_SECONDS * _SMALL_GB,
        transitions=transitions / A_SECOND,
    )
    monthly = {name: prices.dollars({name: amount}) * A_DAY * 30 for name, amount in a_chat.items()}
    gigabytes = A_DAY / 1024**3
    monthly["receipts kept"] = gigabytes * run.record_bytes * _DEFAULTS.receipt_days * prices.LEDGER_GB
    monthly["audit rows kept"] = (
        gigabytes * run.audit_rows * run.audit_bytes * _DEFAULTS.audit_days * prices.AUDIT_GB
    )
    _table("Cost", ("What", "Dollars a month"), [*monthly.items(), ("total", sum(monthly.values()))])


def main(chats=3000):
    logging.disable(logging.WARNING)
    runs = {
        "Default settings, small accounts": steady_load(chats // 6, 0, settings={}),
        "Small accounts": steady_load(chats, 0),
        "One account has 60%, its keys split": steady_load(chats, 0.6, split=True),
    }
    _table(
        f"Chats a second, with {FOR_THE_DAY}",
        (
            "Run",
            "Sweep",
            "Erasers",
            "Write cap",
            "Fullest partition",
            "Million a day",
            "Throttled for each 100 chats",
        ),
        [
            (
                name,
                *run.rates,
                f"{min(run.rates) * DAY / 1e6:.1f}",
                100 * run.counts["throttled"],
            )
            for name, run in runs.items()
        ],
    )
    _print_partitions(runs["One account has 60%, its keys split"])
    _print_quotas_and_cost(runs["Small accounts"])

    leaving = offboarding(chats * 2 // 3)
    print(f"\nOffboarding {MEMBERS:,} chats with {FOR_THE_OFFBOARDING}, no key split:")
    print(f"all hidden after {leaving.hiding_hours:.1f} hours, and confirmed after {leaving.hours:.1f}.")
    print(f"DynamoDB costs ${prices.dollars(_by(leaving.units, lambda one: one.unit)) * MEMBERS:,.0f}.")
    own = {
        one: units for one, units in leaving.units.items() if re.fullmatch(r"(A|PURGE|MEMBERS)#.*", one.key)
    }
    _table(
        "The account's keys",
        ("Table or index", "Key", "Unit", "A chat", "A second over a day"),
        [(*one[:3], f"{units:.2f}", units * MEMBERS / DAY) for one, units in sorted(own.items())],
    )
    few, many = idle_dollars(keys.FIRST_LANES), idle_dollars(keys.MOST_LANES)
    print(f"\nLooking at idle lanes: ${few:.2f} a month with 4, and ${many:.2f} with 256.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
