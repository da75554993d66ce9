"""Each kind of write, stalled at each of its calls while its chat is purged, with and without a crash."""

from itertools import count

import pytest

from tests.simulation.memory_world import MemoryWorld
from tests.simulation.simulation import Simulation
from tests.simulation.steps import stalled_writers
from tests.simulation.steps.revisions import Revisions
from tests.simulation.steps.stalled_writers import STALL_SECONDS, StalledWriters, append, compressible
from tests.simulation.steps.state import KeyedState

WRITES = {
    "append": lambda sim, chat: append(sim, chat),
    "append that makes the first vacant row": lambda sim, chat: append(sim, chat),
    "append into a vacant row": lambda sim, chat: append(sim, chat),
    "append in a new step": lambda sim, chat: append(sim, chat),
    "append through a new handle": lambda sim, chat: append(sim, chat),
    "append through an outdated handle": lambda sim, chat: append(sim, chat),
    "append with an id into a vacant row": lambda sim, chat: append(sim, chat, "m2"),
    "append with an id": lambda sim, chat: append(sim, chat, "m2"),
    "edit": lambda sim, chat: sim.features[0].edit(chat, "m1", compressible(sim)),
    "state": lambda sim, chat: sim.features[1]._save(chat, compressible(sim).encode(), merges=False),
}


def lead_up_to(write, sim, chat):
    if "first vacant" in write:
        append(sim, chat)
    elif any(words in write for words in ("vacant", "step", "handle")):
        append(sim, chat), append(sim, chat)
    if "step" in write:
        sim.world.advance(minutes=5)
    if "outdated" in write:
        append(sim, chat, handle=sim.world.account().chat(chat.id))
    elif "handle" in write:
        chat.handle = sim.world.account().chat(chat.id)


def stalls(write, parent, **how):
    with MemoryWorld() as world:
        sim = Simulation(world)
        sim.features += [Revisions(sim), KeyedState(sim), StalledWriters(sim)]
        sim.create_account("acme", 28)
        folder = sim.create_folder("acme", "f1")
        chat, neighbour = sim.create_chat("acme", "c1", "u1", folder), sim.create_chat("acme", "c10", "u1")
        for one in (chat, neighbour):
            append(sim, one, "m1")
        lead_up_to(write, sim, chat)
        going = folder if parent else chat
        kept = {piece[1] for thing in (neighbour, *([] if parent else [folder])) for piece in thing.pieces}
        was_struck = stalled_writers.stall(sim, lambda: WRITES[write](sim, chat), chat, going=going, **how)
        if was_struck:
            sim.guarantees.check_all()
            if how["crash_at"] is not None and sim.counts["late vacant rows"]:
                sim.features[2].finish()
            sim.run_for(86400)
            assert set(world.rows()) == kept
            sim.guarantees.check_drained([going])
        return was_struck


# The other ways to append are slow, since there are many calls to stall at.
_QUICK = ("append", "append with an id", "append in a new step", "edit", "state")


@pytest.mark.parametrize("parent", [False, True], ids=["chat", "folder"])
@pytest.mark.parametrize(
    "write", [one if one in _QUICK else pytest.param(one, marks=pytest.mark.slow) for one in WRITES]
)
def test_a_writer_that_stalls_at_any_call_leaves_nothing(write, parent):
    for at in count():
        ways = [
            {"seconds": seconds, "crash_at": crash} for seconds in STALL_SECONDS for crash in (None, 0, 1)
        ]
        if not all(stalls(write, parent, at=at, **way) for way in ways):
            break
    assert at >= 2


def test_a_resent_append_leaves_its_message_deleted():
    with MemoryWorld() as world:
        sim = Simulation(world)
        sim.features += [Revisions(sim), writers := StalledWriters(sim)]
        sim.create_account("acme", 28)
        sim.create_chat("acme", "c1", "u1")
        for _ in range(6):
            writers.resend_an_append()
            sim.guarantees.check_all()
        assert sim.counts["appends resent after a deletion"] == 6
