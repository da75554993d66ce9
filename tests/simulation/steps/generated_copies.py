"""Responses that generated a file which the app never saw. Only the stored response shows its id."""

from itertools import count

from chatpurge.connectors.generated_copies import LISTED, HasGenerated
from tests.simulation.sharing import writes_pointer
from tests.simulation.steps.feature import Feature, step
from tests.simulation.violation import require


class GeneratedCopies(Feature):
    EXPECTED = ("generated files that got a pointer",)

    def start(self):
        self._numbers = count()
        # By the id of a response, its file. A file enters the model with its first pointer.
        self._unseen = {}
        delete = self.product._delete

        def read_and_delete(connections, connection, kind, remote_id, state=None, **more):
            is_shown = connection in connections and self.world.provider.find(remote_id) is not None
            if remote_id.startswith("resp_code") and is_shown and state != LISTED:
                return HasGenerated("pending", state=LISTED, copies=(("file", f"file-of-{remote_id}"),))
            return delete(connections, connection, kind, remote_id, **more)

        self.product._delete = read_and_delete
        self.product.deploy()
        for _ in range(3):
            self.run_code_unread()

    def observe(self, call, changes):
        for response, file in list(self._unseen.items()):
            if any(writes_pointer(change, file) for change in changes):
                [copy] = [one for one in self.model.of_kind("copy") if one.id == response]
                require(copy.may_go_from is not None, f"nothing early: the living {copy} was read")
                self.sim.sharing.add_owner(copy.owner, "file", file, copy.created_at)
                self.counts["generated files that got a pointer"] += 1
                del self._unseen[response]
            else:
                went = any(one.store == "provider" and one.before == response for one in changes)
                require(not went, f"nothing left: {response} was deleted, and nothing points to {file}")
        return changes

    @step(3)
    def run_code_unread(self):
        response = f"resp_code{next(self._numbers)}"
        self._unseen[response] = f"file-of-{response}"
        self.sim.track(self.pick("chat"), response)
