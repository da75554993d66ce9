"""A writer stalls at one of its calls while its chat is purged, for minutes or for days, and may then crash.

Nothing can clean up after such a writer, so DynamoDB itself has to refuse its content. It can leave only a
vacant row. If it lives on it must open the purge again, and otherwise the scheduled check must.
"""

from contextlib import suppress

from chatpurge import Gone
from chatpurge.aws.dynamo import unmarshal
from chatpurge.core import keys
from chatpurge.store import messages
from tests.simulation.faults import Fault
from tests.simulation.guarantees import SECRET
from tests.simulation.harness import Call, piece_of
from tests.simulation.product import clock
from tests.simulation.steps.feature import Feature, step
from tests.simulation.steps.revisions import Revisions
from tests.simulation.violation import require

# In the cooldown, after the first pass, after the last, and long after.
STALL_SECONDS = (0, 400, 4300, 3 * 86400)
_IDS = {"pk", "sk", "version", "vacant", "chat_dates"}


def compressible(sim):
    return sim._text() + " and so on" * 200


def is_vacant(row):
    return row is not None and "vacant" in row


def is_new_message(change):
    return change.store == "chats" and "role" in (change.after or {}) and "role" not in (change.before or {})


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
        table = sim.world.dynamodb.tables["chats"]
        late = [one for one in set(chat.pieces) - stalled[1] if not is_vacant(table.get(one[1]))]
        require(not late, f"nothing comes back: a stalled writer left {late} in {chat}")
    return bool(stalled)


def append(sim, chat, message_id=None, handle=None):
    text, known = compressible(sim), set(chat.unseen)
    call = Call(chat, is_new_message, lambda _: chat.content.append(text))
    sim.attempt(lambda: (handle or chat.handle).append("user", text, message_id), call, through=lambda: chat)
    if not call.failed:
        # The writer has lived to see that its chat went, so it has no excuse for leaving a row unreported.
        for piece in (chat.unseen - known) & chat.pieces.keys():
            states = [row["state"] for row in _records(sim, chat)]
            require("confirmed" not in states, f"false receipt: {chat} is confirmed with {piece} left")
    return call


def _records(sim, chat):
    own = {"account": chat.account, "kind": "chat", "id": chat.id}.items()
    return [row for row in sim.world.rows("ledger").values() if "state" in row and own <= row.items()]


class StalledWriters(Feature):
    EXPECTED = ("writers that outlasted a deletion", "vacant rows filled")

    def __init__(self, simulation):
        super().__init__(simulation)
        self._others, self._late = {}, []

    @step(3)
    def append_compressed(self):
        append(self.sim, self.pick("chat"))

    @step(4)
    def append_through_several_handles(self):
        """Other backends keep handles of their own, whose idea of the chat's end goes out of date."""
        chat = self.pick("chat")
        if chat.has_lapsed:
            return
        others = self._others.setdefault(chat, [chat.handle])
        with self.sim.injecting(), suppress(Gone):
            if len(others) < 3 and not chat.is_gone:
                others.append(self.world.account(chat.account).chat(chat.id))
        for _ in range(4):
            append(self.sim, chat, handle=self.rng.choice(others))

    @step(2, meanwhile=0, pipeline=True)
    def stall_a_writer(self):
        chat, rng = self.pick("chat"), self.rng
        if chat.has_lapsed:
            return
        with self.sim.injecting():
            for _ in range(rng.choice([0, 3])):
                append(self.sim, chat)
        self.counts["writers that outlasted a deletion"] += stall(
            self.sim,
            lambda: append(self.sim, chat),
            chat,
            at=rng.randrange(4),
            going=rng.choice([thing for thing in chat.and_owners() if thing.handle]),
            seconds=rng.choice(STALL_SECONDS),
            crash_at=rng.choice([None, 0, 1]),
        )

    @step(2, meanwhile=0, pipeline=True)
    def resend_an_append(self):
        """The answer is lost, and the message is deleted or even erased before the SDK sends it again."""
        sim, chat, intercept = self.sim, self.pick("chat"), self.world.intercept
        editor = next((one for one in sim.features if isinstance(one, Revisions)), None)
        if editor is None or chat.has_lapsed:
            return

        def twice(operation, params, send):
            if operation == "put_item" and "role" in params["Item"]:
                self.world.intercept = intercept
                intercept(operation, params, send)
                row = unmarshal(params["Item"])
                if editor.delete(chat, messages.id_of(row)).returned:
                    nonces.append(row["nonce"])
                sim.run_for(self.rng.choice(STALL_SECONDS[:3]))
            return intercept(operation, params, send)

        nonces = []
        with sim.injecting():
            for _ in range(3):
                append(sim, chat)
            self.world.intercept = twice
            try:
                call = append(sim, chat)
            finally:
                self.world.intercept = intercept
        if nonces and call.returned:
            self.counts["appends resent after a deletion"] += 1
            back = [key for key, row in self.world.rows().items() if row.get("nonce") in nonces]
            back = [key for key in back if key[1].startswith(keys.MESSAGE_ROWS)]
            require(not back, f"nothing comes back: a deleted message was stored again at {back}")

    def observe(self, call, changes):
        for change in (one for one in changes if one.store == "chats"):
            self.counts["vacant rows filled"] += is_vacant(change.before) and is_new_message(change)
            if is_vacant(change.after):
                is_empty = change.after.keys() <= _IDS and SECRET not in repr(change.after)
                require(is_empty, f"nothing comes back: the vacant row {change.key} holds content")
                require(
                    not change.before or is_vacant(change.before), f"nothing lost: {change.key} was emptied"
                )
                if change.before is None and self.sim.guarantees.is_late(call.writer):
                    # No receipt can know of this row until its writer or a check has reported it.
                    call.writer.came_back_at = clock.now()
                    call.writer.unseen.add(piece_of(change))
                    self._late.append((call.writer, piece_of(change)))
                    self.counts["late vacant rows"] += 1
        return changes

    def run_schedules(self):
        if any(piece in chat.pieces for chat, piece in self._late):
            self.sim.check_on_schedule()

    def finish(self):
        self.sim.check_on_schedule()
        for chat, piece in self._late:
            chat.unseen.discard(piece)
