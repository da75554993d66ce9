"""Copies that a provider will never delete, and operators who give up on them."""

from chatpurge import Gone
from tests.simulation.steps.feature import ACCOUNTS, MINUTES, Feature, step
from tests.simulation.violation import require


class Waivers(Feature):
    EXPECTED = ("waived: provider", "waived: function")

    def start(self):
        self._waiving = 0

    def observe(self, call, changes):
        for change in changes:
            row = change.after if change.store == "ledger" else None
            if row and row.get("outcome") == "waived" and row.get("remote_id"):
                waiver = (row["account"], row["connection"], row["remote_id"])
                if waiver not in self.model.waived:
                    require(self._waiving, f"{waiver} was waived unasked")
                    self._excuse(waiver, is_function=row["provider"] == "lambda")
            elif row and row.get("provider") == "lambda" and row.get("outcome") in ("deleted", "not_found"):
                # Purging again asks a waived function once more, and its answer replaces the waiver.
                self.model.waived.discard((row["account"], row["connection"], row.get("remote_id")))
        return changes

    def _excuse(self, waiver, is_function):
        self.counts[f"waived: {'function' if is_function else 'provider'}"] += 1
        self.model.waived.add(waiver)
        for copy in self.model.of_kind("copy"):
            if self.model.is_waived(copy):
                require(copy.may_go_from is not None, f"nothing else: the living {copy} was waived")
                copy.excused = True

    @step(2)
    def provider_refuses(self):
        self.sim.refused_copies.update(self.rng.choices(sorted(self.world.provider.copies) or [None], k=2))

    @step(3, meanwhile=8)
    def waive(self, account=None):
        account = account or self.rng.choice(ACCOUNTS)
        scopes = [
            {},
            {},
            {"connection": self.rng.choice(sorted(self.product.settings["connections"]) or [None])},
        ]
        if chats := [t for t in self.model.of_kind("chat") if t.account == account and t.recorded]:
            scopes.append({"chat_id": self.rng.choice(chats).id})
        self._waiving += 1
        self.sim.operate("POST", "waivers", account, refusals=(Gone,), **self.rng.choice(scopes))
        self._waiving -= 1

    @step(3, meanwhile=0, stalls=MINUTES, pipeline=True)
    def give_up(self):
        chat = self.pick("chat")
        self.sim.track(chat)
        self.sim.refused_copies.update(copy.id for copy in chat.members if copy.kind == "copy")
        for feature in self.sim.features:
            feature.break_down()
        self.sim.delete(chat)
        self.sim.first_pass()
        self.waive(chat.account)

    @property
    def is_broken(self):
        return not self.sim.refused_copies.isdisjoint(self.world.provider.copies)

    def recover(self):
        self.sim.refused_copies.clear()
