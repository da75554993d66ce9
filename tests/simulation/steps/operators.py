"""Operators and the account system: purges, holds and offboarding."""

from tests.simulation.model import DAY
from tests.simulation.product import clock
from tests.simulation.steps.feature import ACCOUNTS, USERS, Feature, step


class Operators(Feature):
    EXPECTED = (
        *("confirmed: account", "confirmed: request", "waited on: hold", "waited on: pause"),
        *("cancellations", "reopenings"),
    )

    @step(6)
    def purge(self):
        account, user = self.rng.choice(ACCOUNTS), self.rng.choice(USERS)
        way = self.rng.choice(["chat", "chat", "file", "folder", "user", "before", "event"])
        options = {"with_files": self.rng.random() < 0.5, "seconds": self.seconds()}
        known = [t for t in self.model.of_kind(way) if t.account == account and (t.handle or t.place)]
        if way == "event":
            self.sim.user_event(account, user)
        elif way == "before":
            self.sim.purge(account, before=clock.now() - self.rng.choice([0, DAY, 20 * DAY]), **options)
        elif known:
            things = [self.mostly_living(known) for _ in range(2 if way == "chat" else 1)]
            self.sim.purge(account, things=list(dict.fromkeys(things)), **options)
        else:
            self.sim.purge(account, user=user, **options)

    @step(3)
    def hold(self):
        stored = [chat for chat in self.model.of_kind("chat") if chat.is_stored]
        chat = self.rng.choice(stored or self.model.of_kind("chat"))
        scope = self.rng.choice([{"chat_id": chat.id}, {"chat_id": chat.id}, {"user": chat.user}, {}, None])
        if scope is None:
            self.sim.pause()
        else:
            self.sim.hold(chat.account, **scope)

    @step(4)
    def release(self):
        if self.model.holds:
            self.sim.release(self.rng.choice(sorted(self.model.holds, key=lambda hold: hold.id)))

    @step(5, meanwhile=10)
    def offboarding(self):
        """Mostly the move that fits the account's state, and the first account, so that one lives on."""
        account = ACCOUNTS[self.rng.random() < 0.15]
        tenant, sim = self.model.tenants[account], self.sim
        if tenant.events and self.rng.random() < 0.15:
            sim.account_event(account, self.rng.choice(tenant.events))
            return
        moves = [sim.account_event, sim.offboard, sim.cancel, sim.reopen]
        if tenant.present.hidden:
            weights = [1, 1, 1, 12]
        else:
            weights = [4, 2, 1, 1] if tenant.grace_ends_at is None else [1, 1, 5, 1]
        self.rng.choices(moves, weights)[0](account)

    @step(3, meanwhile=0, pipeline=True)
    def reopen_once_erased(self):
        """An account can be reopened only after its offboarding is over, which chance seldom waits for."""
        for account in [name for name, tenant in self.model.tenants.items() if tenant.present.hidden][:1]:
            self.sim.run_for(2 * 4300)
            self.sim.reopen(account)

    @step(1)
    def retry(self):
        self.sim.retry()
