"""Data that comes back behind the product's back, and what finds it.

No receipt can know of it until S3's event has arrived or a check has run, so it counts against receipts only
from then on.
"""

from tests.simulation.harness import Call
from tests.simulation.product import clock
from tests.simulation.steps.feature import Feature, step
from tests.simulation.violation import require


class Repair(Feature):
    EXPECTED = ("restored rows", "transfers that outlasted a purge", "repairs", "late uploads noticed")

    def start(self):
        self._backup = {}
        self.back_up()

    @step(3)
    def back_up(self):
        """Each chat's own rows, as they last were while it lived."""
        table = self.world.dynamodb.tables["chats"]
        for chat in self.model.of_kind("chat"):
            if chat.handle and chat.may_go_from is None:
                self._backup[chat] = {key: table[key] for store, key in chat.pieces if store == "chats"}

    @step(3, meanwhile=0, pipeline=True)
    def restore_and_repair(self):
        erased = [chat for chat in self._backup if not (chat.is_stored or chat.has_lapsed)]
        if not erased:
            return
        chat = self.rng.choice(erased)
        # What the app does with a chat that a restore has brought back is beyond the guarantees.
        handle, chat.handle = chat.handle, None
        table = self.world.dynamodb.tables["chats"]
        for key, item in self._backup[chat].items():
            if key not in table:
                self._unseen(chat, lambda item=item: self._put(item))
                self.counts["restored rows"] += 1
        self._repair(chat)
        chat.handle = handle

    def _put(self, item):
        self.world.send(self.world.dynamodb.put_item, {"TableName": "chats", "Item": item})

    @step(3, meanwhile=0, pipeline=True)
    def outlast_a_purge(self):
        """Mostly nobody runs a check, and S3's event alone has to bring the object to light."""
        if not self._grants_of_the_erased():
            chat = self.pick("chat")
            with self.sim.injecting():
                self.rng.choice([self.sim.issue_upload_url, self.sim.issue_sandbox_access])(chat)
                self.sim.delete(chat)
                self.sim.run_for(self.rng.choice([400, 4300]))
        if not (grants := self._grants_of_the_erased()):
            return
        thing, key, _ = grant = self.rng.choice(grants)
        self._unseen(thing, lambda: self.sim.use_grant(grant))
        self.counts["transfers that outlasted a purge"] += 1
        if self.rng.random() < 0.3:
            self._repair(thing)
            return
        if not self._deliver(key):
            with self.sim.injecting():
                require(self._deliver(key), f"it always finishes: an event about {thing} is refused")
        thing.unseen -= {piece for piece in thing.unseen if piece[0] == "files" and piece[1][0] == key}
        self.counts["late uploads noticed"] += 1

    def _grants_of_the_erased(self):
        erased = [grant for grant in self.sim.grants if grant[0].is_gone and not grant[0].is_stored]
        return [grant for grant in erased if not any(one.has_lapsed for one in grant[0].and_owners())]

    @step(1)
    def deliver_any_event(self):
        """Events come late and twice, and most are about objects that are where they should be."""
        if self.sim.grants:
            self._deliver(self.rng.choice(self.sim.grants)[1])

    def _deliver(self, key):
        return self.sim.attempt(lambda: self.product.notice_upload(key)).result

    def _unseen(self, thing, write):
        known = set(thing.pieces)
        with self.sim.injecting():
            self.sim.attempt(write, Call(thing))
        thing.came_back_at = clock.now()
        thing.unseen |= thing.pieces.keys() - known
        thing.pieces |= dict.fromkeys(thing.unseen & thing.pieces.keys(), True)

    def _repair(self, thing):
        """Mostly the schedule does it. An operator whose own check was disturbed runs it again."""
        if self.rng.random() < 0.6:
            self.sim.check_on_schedule()
        elif self.check().disturbed:
            with self.sim.injecting():
                self.check()
        # The check leaves it to an owner's open purge, which may take its time.
        if thing.owner.may_go_from is None:
            thing.unseen.clear()

    def finish(self):
        self.sim.check_on_schedule()
        for thing in self.model.things:
            thing.unseen.clear()

    @step(1, pipeline=True)
    def check(self):
        """On its own it has nothing to repair, and must not mistake a purge under way for damage."""

        def pages():
            cursor = None
            while True:
                page = self.product.api("POST", "checks", repair=True, ticket="T-1", cursor=cursor)
                self.counts["repairs"] += sum(finding["repaired"] for finding in page["findings"])
                if (cursor := page["cursor"]) is None:
                    return

        return self.sim.attempt(pages)
