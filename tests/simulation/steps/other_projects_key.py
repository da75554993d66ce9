"""The provider's connection has another project's key for a while, so every delete is answered "not found".

The purges are confirmed and their copies stay. Receipts must list those copies as not found, and the copies
must go once the key works again. Only a copy that was missed twice may need an operator's retry.
"""

from tests.simulation.memory_world import CONNECTION
from tests.simulation.model import DAY
from tests.simulation.product import clock
from tests.simulation.steps.feature import ACCOUNTS, MINUTES, USERS, Feature, step
from tests.simulation.violation import require

# OpenAI may discard a response after this long, so "not found" is then no sign of a wrong key.
_RESPONSE_LIFE = 30 * DAY
# Each deletion that works has one page of missed copies tried again, and pages here can be tiny.
_MOST_DELETIONS = 20


class OtherProjectsKey(Feature):
    EXPECTED = ("copies listed as not found", "missed copies deleted")

    def start(self):
        self._provider = self.world.provider
        self._missed_twice = set()

    def observe(self, call, changes):
        deleted = {change.key[1] for change in changes if change.store == "provider"}
        self.counts["missed copies deleted"] += len(deleted & self._provider.missed)
        for change in changes:
            row = (change.store == "ledger" and change.after) or {}
            before = change.before if row and change.before else {}
            is_new = row.get("settled_at") != before.get("settled_at")
            if is_new and row.get("outcome") == before.get("outcome") == "not_found":
                self._missed_twice.add(row.get("remote_id"))
        return changes

    @step(3, meanwhile=0, stalls=MINUTES, pipeline=True)
    def delete_with_another_projects_key(self):
        """The key stays wrong for the steps that follow."""
        self._provider.key_is_another_projects = True
        tracked = [copy.chat for copy in self.model.of_kind("copy") if copy.place == CONNECTION and copy.chat]
        chat = self.mostly_living([one for one in tracked if one.handle]) or self.pick("chat")
        with self.sim.injecting():
            self.sim.track(chat)
            self.sim.delete(chat)
        self.sim.run_for(self.rng.choice([330, 4300]))
        self._check_receipts()

    @step(3, meanwhile=0)
    def put_key_right(self):
        if self._provider.key_is_another_projects:
            self.recover()
            if self.rng.random() < 0.5:
                self.sim.retry()

    def recover(self):
        self._check_receipts()
        self._provider.key_is_another_projects = False

    def finish(self):
        """Deletions that work have to be enough. Where no account is open, none can come."""
        accounts = [one for one in ACCOUNTS if not self.sim.present(one).hidden]
        for _ in range(_MOST_DELETIONS):
            if not (left := self._left()):
                return
            if accounts and (missed := [copy for copy in left if copy.id not in self._missed_twice]):
                chat = self.sim.create_chat(accounts[0], self.new_id(accounts[0], "k"), USERS[0])
                # A deletion shows only that the key of its own connection works.
                self.sim.track(chat, connection=missed[0].place)
                self.sim.delete(chat)
            else:
                self.sim.retry()
            self.sim.first_pass()

    def _left(self):
        """A copy that has an owner again is that owner's to delete, and the general checks see to it."""
        sharing = self.sim.sharing
        return [
            copy
            for copy, missed_at in sharing.not_found().items()
            if sharing.has_no_owner(copy.id) and self._must_be_tried_again(copy, missed_at)
        ]

    def _must_be_tried_again(self, copy, missed_at):
        """A container expires by itself, and a missed copy is listed for a retry only for `receipt_days`."""
        is_old_response = copy.copy_kind == "response" and missed_at >= copy.created_at + _RESPONSE_LIFE
        is_long_ago = clock.now() >= missed_at + self.world.config.receipt_days * DAY
        return not (copy.copy_kind == "container" or is_old_response or copy.outlived_at or is_long_ago)

    def _check_receipts(self):
        for copy, missed_at in self.sim.sharing.not_found().items():
            owner = copy.owner
            if owner.kind == "account" or not owner.recorded or copy.outlived_at:
                continue
            if owner.recorded_at >= missed_at + self.world.config.receipt_days * DAY:
                # An offboarding tried the copy, and its outcome had lapsed before the chat's own purge began.
                continue
            receipt = self.product.receipt(owner.account, owner.subject_kind, owner.id)
            outcomes = [one["outcome"] for one in receipt["copies"] if one["remote_id"] == copy.id]
            lines = [one["what"].lower() for one in receipt["remaining_copies"]]
            sort = copy.copy_kind.replace("_", " ")
            require("not_found" in outcomes, f"false receipt: that of {owner} has {outcomes} for {copy}")
            is_listed = any(sort in line and "if it still exists" in line for line in lines)
            require(is_listed, f"false receipt: that of {owner} does not say that {copy} may remain")
            self.counts["copies listed as not found"] += 1

    def check_drained(self, owed):
        self._check_receipts()
        left = self._left()
        require(not left, f"nothing left: {left} stayed, though the key works again")
