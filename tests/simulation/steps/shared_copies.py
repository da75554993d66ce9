"""Provider copies that several chats or folders track, and batches, which no provider lets anyone delete."""

from itertools import count

from tests.simulation.harness import Call
from tests.simulation.memory_world import CONNECTION
from tests.simulation.sharing import writes_pointer
from tests.simulation.steps.feature import MINUTES, Feature, step

_KINDS = ("file", "vector_store", "conversation", "container")


class SharedCopies(Feature):
    EXPECTED = ("copies shared", "copies shared by two accounts", "copies left to another owner")

    def start(self):
        # The kind of each shared copy, by its id.
        self._kinds, self._numbers = {}, count()
        for _ in range(2):
            self.share_copy()
        self.start_batch()

    def _track(self, owner, remote_id):
        if CONNECTION in self.model.out_of_reach or owner.has_lapsed:
            return
        is_new = remote_id not in self._kinds
        kind = self._kinds.setdefault(remote_id, self.rng.choice(_KINDS))

        def tracked(_):
            # A provider never uses an id again, so tracking one that is gone brings nothing back.
            if is_new or remote_id in self.world.provider.copies:
                self.sim.sharing.add_owner(owner, kind, remote_id, call.started)

        call = Call(commits=lambda change: writes_pointer(change, remote_id), effect=tracked)
        named = {"connection": CONNECTION, "kind": kind, "remote_id": remote_id, f"{owner.kind}_id": owner.id}
        self.sim.attempt(lambda: self.world.account(owner.account).track(**named), call)

    # No claim can stop a delete that is already on its way.
    @step(4, meanwhile=0)
    def share_copy(self):
        """Mostly one that is there already."""
        there = [one for one in self._kinds if one in self.world.provider.copies]
        is_new = not there or self.rng.random() < 0.3
        remote_id = f"joint{next(self._numbers)}" if is_new else self.rng.choice(there)
        for _ in range(1 + is_new):
            self._track(self.pick("chat", "chat", "chat", "folder"), remote_id)

    @step(2, meanwhile=0, stalls=MINUTES, pipeline=True)
    def hold_one_owner_and_delete_both(self):
        held, other, remote_id = self.pick("chat"), self.pick("chat"), f"joint{next(self._numbers)}"
        with self.sim.injecting():
            for chat in (held, other):
                self._track(chat, remote_id)
            self.sim.hold(held.account, **self.rng.choice([{"chat_id": held.id}, {"user": held.user}]))
            for chat in (held, other):
                self.sim.delete(chat)
        self.sim.first_pass()

    @step(2)
    def start_batch(self):
        self.sim.start_batch(self.pick("chat", "chat", "chat", "folder"))
