"""A writer stalls at one of its calls while its chat is purged, for minutes or for days, and may then crash.

Nothing can clean up after such a writer, so DynamoDB itself has to refuse its row.
"""

from tests.simulation.faults import Fault
from tests.simulation.harness import Call
from tests.simulation.steps.feature import Feature, step
from tests.simulation.violation import require

# In the cooldown, after the first pass, after the last, and long after.
STALL_SECONDS = (0, 400, 4300, 3 * 86400)


def compressible(sim):
    return sim._text() + " and so on" * 200


def stall(sim, write, chat, *, at, going, seconds, crash_at=None):
    """Call number `at` of `write` waits while `going` is deleted. Returns whether it made so many calls."""
    stalled = []

    def purge():
        stalled.append(True)
        sim.delete(going)
        sim.run_for(seconds)
        stalled.append(set(chat.pieces))

    # The stalled call is counted twice, since it is sent once the stall is over.
    crash = [] if crash_at is None else [Fault("crash_after", at + 1 + crash_at)]
    sim.meanwhile, meanwhile = purge, sim.meanwhile
    try:
        with sim.injecting(Fault("stalled", at), *crash):
            write()
    finally:
        sim.meanwhile = meanwhile
    if stalled and chat.is_gone and not chat.is_stored:
        require(set(chat.pieces) <= stalled[1], f"nothing comes back: a stalled writer left a row in {chat}")
    return bool(stalled)


def append(sim, chat, message_id=None):
    text = compressible(sim)
    call = Call(
        chat, lambda one: one.store == "chats" and one.before is None, lambda _: chat.content.append(text)
    )
    sim.attempt(lambda: chat.handle.append("user", text, message_id), call, through=lambda: chat)


class StalledWriters(Feature):
    EXPECTED = ("writers that outlasted a deletion",)

    @step(3)
    def append_compressed(self):
        append(self.sim, self.pick("chat"))

    @step(2, meanwhile=0, pipeline=True)
    def stall_a_writer(self):
        chat, rng = self.pick("chat"), self.rng
        if chat.has_lapsed:
            return
        self.counts["writers that outlasted a deletion"] += stall(
            self.sim,
            lambda: append(self.sim, chat),
            chat,
            at=rng.randrange(2),
            going=rng.choice([thing for thing in chat.and_owners() if thing.handle]),
            seconds=rng.choice(STALL_SECONDS),
            crash_at=rng.choice([None, 0, 1]),
        )
