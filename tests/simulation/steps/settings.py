"""Deploys that change the settings under purges that are open or finished."""

from tests.simulation.model import CHATS
from tests.simulation.steps.feature import PERIODS, Feature, step
from tests.simulation.violation import require

_CONTRACT = {"source": "Our contract", "checked": "2026-05-01"}
_CATALOGUES = (
    {},
    {"openai": _CONTRACT | {"remove": ["abuse-log"]}},
    {"openai": _CONTRACT | {"copies": {"abuse-log": {"days": 3}}}},
    {"openai": _CONTRACT | {"copies": {"abuse-log": {"days": 90}}}},
)


class Settings(Feature):
    """It starts last, so that it knows the sources and connections of the other features."""

    EXPECTED = (
        *(f"changed: {name}" for name in ("sources", "connections", "backup_days", "catalogue")),
        *("changed: retention_choices", "purges let off a source", "stores added later"),
    )

    def start(self):
        self._first = {"sources": {}, "retention_choices": PERIODS} | self.product.settings
        self._first["connections"] = self._first["connections"] | self.model.never_connected

    def _deploy(self, **changes):
        with self.sim.injecting():
            # The dispatcher runs each minute, so it has recorded the settings that this deploy replaces.
            self.world.pipeline.terms.refresh()
            self.product.deploy(**changes)
        self.counts.update(f"changed: {name}" for name in changes)
        now = self._first | self.product.settings
        enforced = {name for name, source in now["sources"].items() if source["mode"] == "enforce"}
        known = {*self._first["sources"], *self._first["connections"]}
        self.model.out_of_reach = known - enforced - set(now["connections"])
        for name in self.model.never_connected.keys() & now["connections"].keys():
            del self.model.never_connected[name]
            self.counts["stores added later"] += 1
        self.sim.guarantees.receipts.read_all_again()

    @step(3, meanwhile=0)
    def change_source(self):
        for name, source in self._first["sources"].items():
            ways = [{}, {name: source | {"mode": "observe"}}] + 6 * [{name: source}] * self.is_broken
            self._deploy(sources=self.rng.choice(ways))

    @step(4, meanwhile=0, pipeline=True)
    def give_up_on_source(self):
        """A source is removed under a purge, and an operator lets the purge off."""
        if not (stored := [chat for chat in self.model.of_kind("chat") if chat.place and chat.is_stored]):
            return
        chat = self.rng.choice(stored)
        self.recover()
        with self.sim.injecting():
            self.sim.purge(chat.account, things=[chat])
        self._deploy(sources={})
        self.sim.first_pass()
        self.sim.operate("POST", "waivers", chat.account, source=chat.place)
        self.sim.first_pass()
        receipt = self.product.receipt(chat.account, "chat", chat.id)
        if (
            receipt
            and receipt["state"] != "hidden"
            and any(store.startswith("app-") for store, _ in chat.pieces)
        ):
            late = all(chat.pieces.values())
            admitted = any("waived" in (copy["note"] or "") for copy in receipt["remaining_copies"])
            require(admitted or late, f"false receipt: that of {chat} leaves out its waived source")
            self.counts["purges let off a source"] += admitted

    def observe(self, call, changes):
        for change in changes:
            if change.store == "audit" and (change.after or {}).get("action") == "Source Waived":
                self._excuse(change.after["account"], change.after["details"]["source"])
        return changes

    def _excuse(self, account, source):
        """What the app keeps need no longer go. What a purge had not reached, it will now never find."""
        for chat in self.model.of_kind(*CHATS):
            if (chat.account, chat.place) == (account, source) and chat.may_go_from is not None:
                for thing in [chat] if chat.recorded else chat.and_members():
                    thing.excused = True

    @step(2, meanwhile=0)
    def change_connection(self):
        connections = dict(self._first["connections"])
        if self.product.settings["connections"] == connections:
            del connections[self.rng.choice(list(connections))]
        self._deploy(connections=connections)

    @step(3, meanwhile=0)
    def change_terms(self):
        if self.rng.random() < 0.5:
            self._deploy(backup_days=self.rng.choice([0, 1, 7, 35]))
        else:
            self._deploy(catalogue=self.rng.choice(_CATALOGUES))

    @step(1, meanwhile=0)
    def drop_period(self):
        choices = sorted(self.rng.sample(PERIODS, 2))
        self._deploy(retention_choices=choices, default_retention_days=choices[0])

    @property
    def is_broken(self):
        return bool(self.model.out_of_reach)

    def recover(self):
        """Nothing else is put back: no other setting may keep anything from going."""
        if self.is_broken:
            self._deploy(sources=self._first["sources"], connections=self._first["connections"])

    def finish(self):
        """A waived chat is still in its app, so its copies wait for it. An operator purges it again."""
        waiting = {record[:3] for record in self.sim.open_records() if record[5] == "IdInUse"}
        missed = {copy.chat for copy in self.sim.sharing.not_found()}
        for chat in [one for one in self.model.of_kind("chat") if one.excused and one.pieces]:
            if chat.recorded and (chat in missed or (chat.account, "chat", chat.id) in waiting):
                self.sim.purge(chat.account, things=[chat])
