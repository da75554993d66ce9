"""One world: a random move under random faults, then every guarantee; at the end, all must drain.

A seed decides everything in a world, its features included. Worlds that leave features out reach corners
of the others that a crowded world would starve.
"""

import logging
import random
from collections import Counter

from tests.simulation.faults import CALL_FAULTS, RARITY, Fault
from tests.simulation.memory_world import MemoryWorld
from tests.simulation.product import clock
from tests.simulation.simulation import Simulation
from tests.simulation.steps.assumed_models import AssumedModels
from tests.simulation.steps.attached import AttachedApp
from tests.simulation.steps.attached_bucket import AttachedBucket
from tests.simulation.steps.discovery import Discovery
from tests.simulation.steps.evidence import Evidence
from tests.simulation.steps.feature import HOURS
from tests.simulation.steps.first_objects import FirstObjects
from tests.simulation.steps.functions import Functions
from tests.simulation.steps.generated_copies import GeneratedCopies
from tests.simulation.steps.lanes import Lanes
from tests.simulation.steps.large_accounts import LargeAccounts
from tests.simulation.steps.memory_sessions import MemorySessions
from tests.simulation.steps.model_calls import ModelCalls
from tests.simulation.steps.operators import Operators
from tests.simulation.steps.other_projects_key import OtherProjectsKey
from tests.simulation.steps.pipeline import Pipeline
from tests.simulation.steps.registered_chats import RegisteredChats
from tests.simulation.steps.repair import Repair
from tests.simulation.steps.reports import Reports
from tests.simulation.steps.restored_messages import RestoredMessages
from tests.simulation.steps.retention_rules import RetentionRules
from tests.simulation.steps.revisions import Revisions
from tests.simulation.steps.settings import Settings
from tests.simulation.steps.shared_copies import SharedCopies
from tests.simulation.steps.shared_rows import SharedRows
from tests.simulation.steps.stalled_writers import StalledWriters
from tests.simulation.steps.state import KeyedState
from tests.simulation.steps.store import Store
from tests.simulation.steps.user_data import UserData
from tests.simulation.steps.user_entries import UserEntries
from tests.simulation.steps.vectors import Vectors
from tests.simulation.steps.waivers import Waivers
from tests.simulation.steps.workflow import Workflow
from tests.simulation.steps.years import Years
from tests.simulation.violation import Violation, require

STEPS = 70
# In the order in which they start, each with the share of worlds that have it.
FEATURES = {
    Store: 1,
    Revisions: 0.7,
    RestoredMessages: 0.4,
    KeyedState: 0.5,
    RegisteredChats: 0.5,
    Operators: 1,
    Pipeline: 1,
    Workflow: 1,
    Reports: 1,
    AttachedApp: 0.5,
    AttachedBucket: 0.5,
    SharedRows: 0.6,
    Functions: 0.4,
    UserData: 0.4,
    Vectors: 0.4,
    MemorySessions: 0.3,
    ModelCalls: 0.4,
    Waivers: 0.5,
    FirstObjects: 0.4,
    SharedCopies: 0.5,
    GeneratedCopies: 0.4,
    OtherProjectsKey: 0.4,
    Repair: 0.4,
    Evidence: 0.5,
    Discovery: 0.5,
    Lanes: 0.4,
    AssumedModels: 0.4,
    Settings: 0.5,
    LargeAccounts: 0.5,
    UserEntries: 0.5,
    Years: 0.3,
    StalledWriters: 0.5,
    RetentionRules: 0.9,
}
# Only the eraser makes the calls that these strike, and few of them, so they strike the first.
_RARE = ("key_refused", "provider_down")
_KINDS = (*(kind for kind in CALL_FAULTS if kind not in _RARE), "crash_before", *3 * ["stalled"])
_DAY = 86400
# A step that runs the pipeline for an hour makes hundreds of calls. These faults are spread over them, so
# that second passes and parents' counts are struck as well as the first calls of a step.
_SPREAD_KINDS = (*CALL_FAULTS, "crash_before", "crash_after", "throttled")
_CALLS_BETWEEN_FAULTS = 20


class Machine:
    def __init__(self, simulation, features):
        self.sim, self.rng = simulation, simulation.rng
        self.features = {kind: kind(simulation) for kind in features}
        self.moves = {
            name: getattr(feature, name)
            for kind, feature in self.features.items()
            for name, member in vars(kind).items()
            if hasattr(member, "step")
        }
        self.made = []
        self._stalls = HOURS
        simulation.meanwhile = self._meanwhile

    def start(self):
        for feature in self.features.values():
            self.sim.features.append(feature)
            feature.start()

    def step(self):
        [name] = self.rng.choices(list(self.moves), [move.step.weight for move in self.moves.values()])
        step = self.moves[name].step
        number = self.rng.choice([0, 1, 2, 3] if step.pipeline else [0, 0, 1, 1])
        faults = [_fault(self.rng, step.pipeline) for _ in range(number)]
        self.made.append(f"{name}{[tuple(fault) for fault in faults] or ''}")
        if step.pipeline and self.rng.random() < 0.6:
            self.made[-1] += "[spread]"
            faults += _spread_faults(self.rng, 16)
        self._stalls = step.stalls
        with self.sim.injecting(*faults):
            self.moves[name]()
        self.sim.guarantees.check_changes()

    def _meanwhile(self):
        """Others act while one call is stalled."""
        fitting = {name: move.step for name, move in self.moves.items() if move.step.lasts <= self._stalls}
        weights = [step.meanwhile for step in fitting.values()]
        for name in self.rng.choices(list(fitting), weights, k=self.rng.randint(1, 3)):
            self.made[-1] += f" +{name}"
            self.moves[name]()

    def finish(self):
        """The holds go, and then the faults stop. What is still broken must alarm; once it is put right, all
        that must go goes, and nothing else."""
        sim, features = self.sim, self.features.values()
        for hold in sorted(sim.model.holds, key=lambda hold: hold.id):
            sim.release(hold)
        with sim.injecting(*_spread_faults(self.rng, 60)):
            self.features[Workflow].run_for(2 * 3600)
        sim.guarantees.check_changes()
        sim.moved_at = clock.now()
        if any(feature.is_broken for feature in features):
            self._run_for(4 * 3600)
        for feature in features:
            feature.recover()
        # A day is the longest that a record sleeps if its wake-up was lost.
        self._run_for(_DAY + sim.world.config.grace_seconds)
        for tenant in sim.model.tenants.values():
            require(tenant.grace_ends_at is None, f"it always finishes: {tenant.present} was never closed")
        owed = [thing for thing in sim.model.things if thing.must_go]
        for feature in features:
            feature.finish()
        # The first sweep may only finish a round that a crash left open.
        for _ in range(3):
            sim.sweep()
            self._run_for(_DAY)
        sim.guarantees.receipts.read_all_again()
        sim.guarantees.check_all()
        sim.guarantees.check_drained(owed)
        for feature in features:
            feature.check_drained(owed)

    def _run_for(self, seconds):
        self.features[Workflow].run_for(seconds, self.sim.check_what_is_stuck_is_overdue)
        self.sim.guarantees.check_changes()


def _fault(rng, in_pipeline):
    kind = rng.choice(_KINDS + 2 * _RARE if in_pipeline else _KINDS)
    calls = rng.choice([4, 12, 40]) if in_pipeline else rng.choice([1, 3, 8])
    if kind in ("conflict", "unprocessed", "sent_twice", "answer_lost"):
        calls = calls // 3 + 1
    # A run of ten outlasts the product's own retries.
    times = 1 if kind == "stalled" else rng.choice([1, 1, 1, 2, 10])
    return Fault(kind, 0 if kind in _RARE else rng.randrange(calls), times)


def _spread_faults(rng, number):
    calls = number * _CALLS_BETWEEN_FAULTS
    kinds = rng.choices(_SPREAD_KINDS, k=number)
    return [Fault(kind, rng.randrange(calls // RARITY[kind] + 1), rng.choice([1, 1, 2])) for kind in kinds]


def total(counts, group):
    return sum(number for name, number in counts.items() if name.startswith(f"{group}: "))


def _draw(rng):
    """A world's page size, the most days by which its TTL is late, and its features."""
    page_size, days_late = rng.choice([1000, 2, 3]), rng.choice([0, 5])
    features = [kind for kind, share in FEATURES.items() if rng.random() < share]
    # These two are the same source, with a table and without.
    features = [kind for kind in features if kind is not AttachedBucket or AttachedApp not in features]
    return page_size, days_late, [kind for kind in features if kind.NEEDS in (None, *features)]


def may_fill(seed, gap):
    """Whether the world of this seed has the features that this event needs."""
    *_, features = _draw(random.Random(seed))
    return all(kind in features for kind in FEATURES if gap in kind.EXPECTED) and (
        "function" not in gap or Functions in features
    )


def run_world(seed):
    """Returns counts of what happened. Raises `AssertionError` if a guarantee was broken."""
    with MemoryWorld(seed, overdue_seconds=900) as world:
        sim = Simulation(world, seed)
        page_size, sim.ttl.most_days_late, features = _draw(sim.rng)
        world.dynamodb.page_size = world.s3.page_size = page_size
        machine = Machine(sim, features)
        # Thousands of warnings that a purge will be tried again would bury a failure.
        logging.disable(logging.ERROR)
        try:
            machine.start()
            for _ in range(STEPS):
                machine.step()
            sim.counts["confirmed among faults"] = total(sim.counts, "confirmed")
            machine.made.append("the end")
            machine.finish()
        except (Violation, Exception, SystemExit) as problem:
            features = ", ".join(kind.__name__ for kind in machine.features)
            raise AssertionError(
                f"seed {seed}, step {len(machine.made)}: {problem}\nwith {features}\n"
                f"after {', '.join(machine.made)}"
            ) from problem
        finally:
            logging.disable(logging.NOTSET)
    return sim.counts + Counter(steps=STEPS, worlds=1)


def gaps(counts):
    """What a run was too thin in to prove anything: faults can keep erasure from ever being tried."""
    expected = [
        *(f"fault: {kind}" for kind in (*CALL_FAULTS, "stalled")),
        *(name for kind, share in FEATURES.items() if share for name in kind.EXPECTED),
        *("receipts checked", "confirmed receipts read again", "overdue checked"),
        *("lapsed: audit", "lapsed: ledger", "left and listed: provider", "left and listed: function"),
    ]
    missing = [name for name in expected if not counts[name]]
    starved = counts["confirmed among faults"] < total(counts, "confirmed") / 4
    return missing + ["purges confirmed among faults"] * starved
