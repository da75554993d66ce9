"""What only large deployments do: sweeps by due time, a user's entries in pages, and checks in slices."""

from tests.simulation.model import DAY
from tests.simulation.product import clock
from tests.simulation.steps.feature import ACCOUNTS, HOURS, USERS, Feature, step
from tests.simulation.violation import require


class LargeAccounts(Feature):
    EXPECTED = ("imports swept on time", "slices checked")

    def start(self):
        self.product.count_everything_as_large()

    def _create_chat(self, account, user, age=0):
        with self.sim.injecting():
            return self.sim.create_chat(account, self.new_id(account, "large"), user, None, age)

    @step(2, meanwhile=0, pipeline=True)
    def purge_a_user_whose_chat_no_index_has(self):
        account, user = self.rng.choice(ACCOUNTS), self.rng.choice(USERS)
        self._create_chat(account, user)
        self.sim.lag()
        chat = self._create_chat(account, user)
        if chat and self.rng.random() < 0.3:
            self.sim.delete(chat)
        self.sim.purge(account, user=user, seconds=self.seconds())

    @step(2, meanwhile=0, lasts=HOURS, pipeline=True)
    def import_what_expires_soon(self):
        sim, account = self.sim, self.rng.choice(ACCOUNTS)
        sim.sweep()
        sim.lag()
        chat = self._create_chat(account, USERS[0], self.model.tenants[account].days * DAY - clock.HOUR // 4)
        sim.sweep()
        # Past the expiry, and past any lease that a crash has left.
        self.world.advance(minutes=16)
        with sim.injecting():
            # The first may only finish a round that was left open.
            sim.sweep()
            sim.sweep()
        # An offboarded account's chats are its own record's to hide.
        if (
            chat
            and not chat.owner.hidden
            and not chat.active_until
            and chat.created_at + self.model.tenants[account].days * DAY <= clock.now()
        ):
            require(
                self.product.receipt(account, "chat", chat.id), f"it always finishes: {chat} is not swept"
            )
            self.counts["imports swept on time"] += 1

    @step(2, pipeline=True)
    def check_a_slice(self):
        """It must not raise the alarm for what lives, whatever happens between its reads."""
        if self.sim.attempt(lambda: self.product.check_a_slice(self.seconds())).returned:
            self.counts["slices checked"] += 1
            state = self.world.rows("ledger").get(("CHECK", "ROUND"), {})
            examples = [one for part in ("so_far", "last") for one in state.get(part, {}).get("examples", ())]
            living = {
                (thing.account, thing.kind, thing.id)
                for thing in self.model.of_kind("chat", "folder", "file")
                if thing.may_go_from is None and not thing.place
            }
            named = {(one.get("account_id"), one.get("kind"), one.get("id")) for one in examples}
            require(not named & living, f"false alarm: the check names the living {named & living}")
