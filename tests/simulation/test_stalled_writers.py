"""Each kind of write, stalled at each of its calls while its chat is purged, with and without a crash."""

from itertools import count

import pytest

from tests.simulation.memory_world import MemoryWorld
from tests.simulation.simulation import Simulation
from tests.simulation.steps import stalled_writers
from tests.simulation.steps.revisions import Revisions
from tests.simulation.steps.stalled_writers import STALL_SECONDS, append, compressible
from tests.simulation.steps.state import KeyedState

WRITES = {
    "append": lambda sim, chat: append(sim, chat),
    "append with an id": lambda sim, chat: append(sim, chat, "m2"),
    "edit": lambda sim, chat: sim.features[0].edit(chat, "m1", compressible(sim)),
    "state": lambda sim, chat: sim.features[1]._save(chat, compressible(sim).encode(), merges=False),
}


def stalls(write, parent, **how):
    with MemoryWorld() as world:
        sim = Simulation(world)
        sim.features += [Revisions(sim), KeyedState(sim)]
        sim.create_account("acme", 28)
        folder = sim.create_folder("acme", "f1")
        chat, neighbour = sim.create_chat("acme", "c1", "u1", folder), sim.create_chat("acme", "c10", "u1")
        for one in (chat, neighbour):
            append(sim, one, "m1")
        going = folder if parent else chat
        kept = {piece[1] for thing in (neighbour, *([] if parent else [folder])) for piece in thing.pieces}
        was_struck = stalled_writers.stall(sim, lambda: WRITES[write](sim, chat), chat, going=going, **how)
        if was_struck:
            sim.guarantees.check_all()
            sim.run_for(86400)
            assert set(world.rows()) == kept
            sim.guarantees.check_drained([going])
        return was_struck


@pytest.mark.parametrize("parent", [False, True], ids=["chat", "folder"])
@pytest.mark.parametrize("write", WRITES)
def test_a_writer_that_stalls_at_any_call_leaves_nothing(write, parent):
    for at in count():
        ways = [
            {"seconds": seconds, "crash_at": crash} for seconds in STALL_SECONDS for crash in (None, 0, 1)
        ]
        if not all(stalls(write, parent, at=at, **way) for way in ways):
            break
    assert at >= 2
