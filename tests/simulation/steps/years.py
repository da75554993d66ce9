"""More than a year passes. Holds stand, TTL deletes what has lapsed, and lapsed ids are used again."""

from chatpurge import Conflict
from tests.simulation.steps.feature import ACCOUNTS, USERS, Feature, step
from tests.simulation.violation import require

# The pipeline runs this often meanwhile. Rows that a receipt needs outlive it by 30 days.
_STRIDE_DAYS = 27


class Years(Feature):
    EXPECTED = (
        *("lapsed: chat", "lapsed: request", "purges open for over a year"),
        *("request ids used again", "chat ids used again", "old requests signed"),
    )

    def start(self):
        self._has_passed = False

    def _new_chat(self, account, folder=None):
        with self.sim.injecting():
            return self.sim.create_chat(account, self.new_id(account, "y"), self.rng.choice(USERS), folder)

    def _leave_a_purge_open(self):
        """One of its chats is held. The other is soon confirmed, with a batch that its receipt must list."""
        sim, account = self.sim, self.rng.choice(ACCOUNTS)
        folder = self.pick("folder", account=account) if self.rng.random() < 0.4 else None
        held, other = self._new_chat(account, folder), self._new_chat(account, folder)
        if held and other:
            with sim.injecting():
                sim.start_batch(other)
                sim.hold(account, chat_id=held.id)
                sim.purge(account, things=[folder] if folder else [held, other])

    @step(6, meanwhile=0, pipeline=True)
    def years_pass(self):
        """Once in a world, since it leaves little for the other steps to work on."""
        if self._has_passed:
            return
        self._has_passed, sim = True, self.sim
        self._leave_a_purge_open()
        sim.run_for(4300)
        waiting = {record[:3] for record in sim.open_records()}
        for _ in range(self.rng.choice([15, 17, 17, 32])):
            self.world.advance(days=_STRIDE_DAYS)
            for feature in sim.features:
                feature.run_schedules()
            sim.sweep()
            sim.run_for(4300)
            if self.rng.random() < 0.5:
                self.use_lapsed_id()
        self.counts["purges open for over a year"] += len(waiting & {one[:3] for one in sim.open_records()})
        sim.guarantees.receipts.read_all_again()
        for account in 2 * ACCOUNTS:
            self._new_chat(account)

    @step(4, meanwhile=0)
    def use_lapsed_id(self):
        chats = list(filter(self.model.may_be_used_again, self.model.of_kind("chat")))
        if chats:
            old = self.rng.choice(chats)
            new = self.sim.create_chat(old.account, old.id, old.user)
            self.counts["chat ids used again"] += new is not None
        if self.model.lapsed_requests:
            old = self.model.lapsed_requests.pop()
            if chat := self._new_chat(old.account):
                self._purge_under_used_id(chat, old.id)

    def _purge_under_used_id(self, chat, request_id):
        self.counts["request ids used again"] += 1
        if self.sim.purge(chat.account, things=[chat], request_id=request_id, refusals=(Conflict,)).returned:
            items = {
                item["id"] for item in self.product.receipt(chat.account, "request", request_id)["items"]
            }
            require(items <= {chat.id, "nobody"}, f"false receipt: {request_id} has inherited {items}")

    def _can_be_signed(self, request):
        """A later chat that is dated before the request looks like one that the request missed."""
        return not any(
            chat.is_stored and chat.created_at <= request.at < chat.entered_at and request.selects(chat)
            for chat in self.model.of_kind("chat")
            if chat.account == request.account
        )

    def check_drained(self, owed):
        """A lapsed member's id may be another chat's by now, which must not prevent a signature."""
        if self._has_passed and not any(
            thing.excused and thing.kind != "copy" for thing in self.model.things
        ):
            for request in filter(self._can_be_signed, self.model.requests[:3]):
                signed = self.product.signed_receipt(request.account, "request", request.id, 60)
                require(signed["state"] == "confirmed", f"{request.id} is signed as {signed['state']}")
                self.counts["old requests signed"] += 1
