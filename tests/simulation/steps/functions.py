"""`lambda` connections: the app's own stores of embeddings, behind functions that are slow or fail.

In some worlds one function looks in the wrong place until it is fixed, or only a later deploy connects it.
The stores have backups, whose number of days a deploy may lower or remove.
"""

import json
from datetime import datetime
from io import BytesIO
from itertools import count

from botocore.exceptions import ReadTimeoutError

from tests.simulation.harness import Change
from tests.simulation.model import Thing
from tests.simulation.product import clock
from tests.simulation.steps.feature import Feature, step
from tests.simulation.steps.user_data import UserData
from tests.simulation.violation import require

# A function is promised ten seconds.
_LATENCIES = (0.05, 0.05, 0.5, 2, 4, 9)
_TROUBLES = ("error", "timeout", "pending", "nonsense")


class Functions(Feature):
    EXPECTED = (
        "destroyed: function",
        "late embeddings",
        "functions that failed",
        "looks in the wrong place",
        "purged again",
        "backups listed after their days were lowered",
    )

    def start(self):
        names = [f"store{number}" for number in range(self.rng.choice([1, 2, 3, 3]))]
        self._latency = {name: self.rng.choice(_LATENCIES) for name in names}
        self.model.functions.update(names)
        self._trouble = {}
        self._entries = set()
        self._numbers = count()
        self.product.clients["lambda"] = self.sim.service(invoke=self._invoke)
        connections = {name: {"provider": "lambda", "function": name, "backup_days": 30} for name in names}
        # Each erased copy, with the days of backups that its store had then, and the time.
        self._backed_up = []
        self._misconfigured = {names[0]} if self.rng.random() < 0.3 else set()
        # The copies whose chats were purged again, once their store could erase them.
        self._asked_again = []
        if self.rng.random() < 0.3:
            self.model.never_connected[names[-1]] = connections.pop(names[-1])
            self.model.out_of_reach.add(names[-1])
        self.product.deploy(connections=self.product.settings["connections"] | connections)
        for _ in range(4):
            self.embed()

    def stored(self):
        return {("function", entry) for entry in self._entries}

    def _invoke(self, FunctionName, Payload):
        event, trouble = json.loads(Payload), self._trouble.get(FunctionName)
        self.world.advance(seconds=10 if trouble == "timeout" else self._latency[FunctionName])
        self.counts["functions that failed"] += trouble is not None
        if trouble == "timeout":
            raise ReadTimeoutError(endpoint_url=FunctionName)
        if trouble is None:
            answer = {"outcome": "deleted" if self._erase(FunctionName, event) else "not_found"}
        else:
            answer = {"outcome": "pending", "retry_after_seconds": 120} if trouble == "pending" else "done"
        return {"Payload": BytesIO(json.dumps(answer).encode()), "FunctionError": trouble == "error"}

    def _erase(self, name, event):
        """It erases what the purge of a chat names. An offboarding takes what earlier purges had to leave."""
        copies = {
            entry: self._copy(entry) for entry in self._entries if entry[:2] == (name, event["account_id"])
        }
        if event["kind"] == "account":
            found = sorted(entry for entry, copy in copies.items() if copy.excused)
        else:
            found = sorted(entry for entry in copies if ("chat", entry[2]) == (event["kind"], event["id"]))
        if name in self._misconfigured:
            self.counts["looks in the wrong place"] += len(found)
            for entry in found:
                copies[entry].excused = True
            return []
        if event["kind"] == "chat" and (days := self._backup_days(name)):
            self._backed_up += [(copies[entry], days, clock.now()) for entry in found]
        self._entries.difference_update(found)
        self.sim.observe([Change("function", entry, True, None) for entry in found])
        return found

    def _backup_days(self, name):
        return self.product.settings["connections"].get(name, {}).get("backup_days") or 0

    def _copy(self, entry):
        return self.model.owners["function", entry][0]

    def forget(self, piece):
        if piece[0] == "function":
            self._entries.remove(piece[1])
            self.sim.disown(piece)

    @step(5)
    def embed(self):
        """The job may end a while after its chat was deleted."""
        began = clock.now() - self.world.config.upload_seconds * clock.SECOND
        chats = [chat for chat in self.model.of_kind("chat") if chat.is_stored or chat.recorded]
        chats = [chat for chat in chats if (chat.may_go_from or clock.now()) > began]
        removed = self.model.out_of_reach - self.model.never_connected.keys()
        names = [name for name in self._latency if name not in removed]
        if not (chats and names):
            return
        chat = self.rng.choice([chat for chat in chats if chat.is_gone] or chats)
        name = self.rng.choice(names)
        entry = (name, chat.account, chat.id, next(self._numbers))
        copy = Thing("copy", chat.account, f"embedding{entry[3]}", chat, clock.now(), chat.user, chat, name)
        self._entries.add(entry)
        late = self.sim.guarantees.is_late(self.model.add(copy))
        self.sim.own(copy, ("function", entry), late=late)
        self.counts["late embeddings"] += late

    @step(3)
    def function_changes(self):
        if self._trouble:
            del self._trouble[self.rng.choice(list(self._trouble))]
        else:
            self._trouble[self.rng.choice(list(self._latency))] = self.rng.choice(_TROUBLES)

    @step(3, meanwhile=0, pipeline=True)
    def fix_function_after_a_purge(self):
        chats = [self._copy(one).chat for one in sorted(self._entries) if one[0] in self._misconfigured]
        for chat in [one for one in chats if not one.has_lapsed][:1]:
            self.sim.purge(chat.account, things=[chat])
            self.sim.run_for(4300)
            self._misconfigured.clear()
            self.purge_again()

    @step(3, meanwhile=0)
    def purge_again(self):
        """A store that was missing or misconfigured at the first purge has to erase the chat now."""
        unable = self.model.out_of_reach | self._misconfigured
        left = [self._copy(entry) for entry in sorted(self._entries) if entry[0] not in unable]
        # While the first purge is open, a second only joins it, and the receipt keeps the store as unproven.
        is_open = {record[:3] for record in self.sim.open_records()}
        left = [copy for copy in left if (copy.account, "chat", copy.chat.id) not in is_open]
        left = [copy for copy in left if copy.excused and copy.chat.recorded and not copy.outlived_at]
        if left := [
            copy for copy in left if not self.model.is_passed_by(copy.chat) and not copy.chat.excused
        ]:
            copy = self.rng.choice(left)
            with self.sim.injecting():
                self.sim.purge(copy.account, things=[copy.chat])
            self._asked_again.append(copy)
            self.counts["purged again"] += 1

    @step(3, meanwhile=0)
    def lower_backup_days(self):
        connections = self.product.settings["connections"]
        if not (names := list(filter(self._backup_days, self._latency))):
            return
        name = self.rng.choice(names)
        days = self.rng.choice([None, 0, self._backup_days(name) // 4])
        with self.sim.injecting():
            # The dispatcher runs each minute, so it has recorded the settings that this deploy replaces.
            self.world.pipeline.terms.refresh()
            self.product.deploy(connections=connections | {name: connections[name] | {"backup_days": days}})
        self.sim.guarantees.receipts.read_all_again()
        self._check_backups()

    def _check_backups(self):
        """A backup made just before an erasure lasts for the days that the store had then."""
        if any(isinstance(one, UserData) for one in self.sim.features):
            # That feature replaces what every function says that it keeps.
            return
        for copy, days, erased_at in self._backed_up:
            chat = copy.chat
            if not chat.recorded or copy.outlived_at:
                continue
            receipt = self.product.receipt(chat.account, "chat", chat.id)
            if receipt["state"] != "confirmed":
                continue
            ends = [
                line["lapses_at"]
                for line in receipt["remaining_copies"]
                if line["what"] == "Backups of this store" and line["holder"].endswith(f" {copy.place}")
            ]
            kept_until = clock.to_datetime(erased_at + days * clock.DAY)
            is_listed = any(end and datetime.fromisoformat(end) >= kept_until for end in ends)
            require(is_listed, f"false receipt: backups have {copy} until {kept_until}, and it says {ends}")
            self.counts["backups listed after their days were lowered"] += (
                self._backup_days(copy.place) < days
            )

    def check_drained(self, owed):
        self._check_backups()
        left = [copy for copy in self._asked_again if copy.pieces and not self.model.is_waived(copy)]
        require(not left, f"nothing left: {left} stayed, though their chats were purged again")

    @property
    def is_broken(self):
        return bool(self._trouble)

    def break_down(self):
        self._trouble[self.rng.choice(list(self._latency))] = "error"

    def recover(self):
        self._trouble.clear()
