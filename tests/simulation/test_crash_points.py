"""Each kind of purge, crashed before and after every one of its calls in turn.

The harness checks each deletion as it happens. The guarantees are checked at the moment of the crash, and
in the end the stores must hold exactly what the purge was not to take.
"""

from types import SimpleNamespace

import pytest

from tests.simulation.faults import Fault
from tests.simulation.memory_world import MemoryWorld
from tests.simulation.model import DAY
from tests.simulation.product import clock
from tests.simulation.simulation import Simulation
from tests.simulation.steps.revisions import Revisions


def fill(sim):
    """Every kind of owner and of data, beside neighbours whose ids are nearly the same."""
    sim.create_account("acme", 28)
    sim.create_account("acme1", 60)
    t = SimpleNamespace(account=sim.present("acme"), folder=sim.create_folder("acme", "f1"))
    t.loose = sim.create_chat("acme", "c1", "u1", age=20 * DAY)
    t.filed = sim.create_chat("acme", "c10", "u1", t.folder, age=20 * DAY)
    t.young = sim.create_chat("acme", "c100", "u10")
    t.foreign = sim.create_chat("acme1", "c1", "u1", age=20 * DAY)
    for chat in (t.loose, t.filed, t.young, t.foreign):
        sim.append(chat, large=chat is t.loose)
    t.attachment, t.folder_file = sim.attach(t.loose), sim.attach(t.filed)
    t.scratch = sim.write_scratch(t.filed)
    sim.attach(t.foreign)
    sim.issue_sandbox_access(t.loose)
    for operation in ("put_object", "delete_object", "create_multipart_upload"):
        sim.use_grant(sim.grants[-1], operation)
    for name in ("loose", "folder", "account"):
        sim.track(getattr(t, name), f"{name}_copy")
        setattr(t, f"{name}_copy", sim.model.things[-1])
    return t


def after_expiry(sim, t):
    sim.world.advance(days=8)


def once_only_the_copy_can_expire(sim, t):
    for chat in (t.loose, t.filed, t.young):
        sim.delete(chat)
    sim.run_for(5000)
    sim.world.advance(days=28)


def once_erased(sim, t):
    sim.delete(t.loose)
    sim.run_for(5000)


def before_truncating(sim, t):
    """A large message and a small one are to go, from behind a large one that stays."""
    t.revisions = Revisions(sim)
    sim.features.append(t.revisions)
    before = set(t.loose.pieces)
    for large in (True, False):
        sim.append(t.loose, large=large)
    t.first, t.second, _ = (message.id for message in t.loose.handle.messages())
    # Their ids stay used.
    t.messages = SimpleNamespace(
        pieces={one for one in set(t.loose.pieces) - before if "SEEN#" not in one[1][1]}
    )


def truncate(sim, t):
    is_done = len(t.loose.content) == 1
    return SimpleNamespace(returned=True) if is_done else t.revisions.truncate(t.loose, t.second, [t.first])


def purging(**selection):
    def purge(sim, t):
        things = [getattr(t, name) for name in selection.get("things", ())]
        return sim.purge("acme", **selection | {"things": things}, request_id="r1")

    return purge


LOOSE, FILED = "loose attachment loose_copy", "filed scratch"
FOLDER = f"folder folder_file folder_copy {FILED}"
# What comes before, what starts the purge, and all that it takes.
PURGES = {
    "expiry": (after_expiry, lambda sim, t: sim.sweep(), f"{LOOSE} {FILED}"),
    "user deletion": (None, lambda sim, t: sim.delete(t.loose), LOOSE),
    "file": (None, lambda sim, t: sim.delete(t.folder_file), "folder_file"),
    "folder": (None, lambda sim, t: sim.delete(t.folder), FOLDER),
    "account": (None, lambda sim, t: sim.offboard("acme"), f"{LOOSE} {FOLDER} young account_copy"),
    "account event": (
        None,
        lambda sim, t: sim.account_event("acme", t.now),
        f"{LOOSE} {FOLDER} young account_copy",
    ),
    "request with ids": (None, purging(things=["loose", "filed"]), f"{LOOSE} {FILED}"),
    "request with files": (None, purging(things=["filed"], with_files=True), f"{FILED} folder_file"),
    "user event": (None, lambda sim, t: sim.user_event("acme", "u1", t.now), f"{LOOSE} {FILED}"),
    "provider copy": (once_only_the_copy_can_expire, lambda sim, t: sim.sweep(), "account_copy"),
    "late track": (once_erased, lambda sim, t: sim.track(t.loose, "late"), ""),
    "revision": (before_truncating, truncate, "messages"),
}


def stored(world):
    # An edit moves its chat's times of activity and its count of revisions, and nothing else in that row.
    found = {
        ("chats", key): row | {"active_at": None, "written_at": None, "revisions": None}
        for key, row in world.rows().items()
    }
    found |= {("files", key): body for key, body in world.objects().items()}
    return found | {("provider", remote_id): True for remote_id in world.provider.copies}


def crashes(purge, fault):
    """Run one purge to its end. False if it made too few calls for the fault to strike."""
    prepare, start, taken = PURGES[purge]
    with MemoryWorld() as world:
        sim = Simulation(world)
        t = fill(sim)
        if prepare:
            prepare(sim, t)
        t.now = clock.now()
        going = {piece for name in taken.split() for piece in getattr(t, name).pieces}
        staying = {piece: data for piece, data in stored(world).items() if piece not in going}

        def struck():
            return sim.counts[f"fault: {fault.kind}"] > 0

        with sim.injecting(fault):
            answered = start(sim, t).returned
            while not struck() and sim.next_due() is not None:
                world.advance(milliseconds=max(0, sim.next_due() - clock.now()))
                sim.erase(until=struck)
        sim.guarantees.check_all()
        if not answered:
            # A caller that got no answer calls again, and the schedule sweeps again once the lease is over.
            world.advance(minutes=15)
            assert start(sim, t).returned
        sim.run_for(86400)
        assert stored(world) == staying, fault
        sim.guarantees.check_all()
        sim.guarantees.check_drained(
            sim.model.of_kind("revision") or [getattr(t, name) for name in taken.split()]
        )
        return struck()


@pytest.mark.slow
@pytest.mark.parametrize("moment", ["crash_before", "crash_after"])
@pytest.mark.parametrize("purge", PURGES)
def test_a_purge_that_crashes_at_any_call_takes_exactly_its_own(purge, moment, record_property):
    points = 0
    while crashes(purge, Fault(moment, points)):
        points += 1
    record_property("crash_points", points)
    assert points >= 15
